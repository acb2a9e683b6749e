"""One suite for every device: tests that take `device` run once on each."""

import faulthandler
import functools
import json
import os
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

pytest.register_assert_rewrite("command_line", "harness", "ptx", "reference")

# These teach `reference.evaluate` their kinds of op.
import folds  # noqa: E402, F401
import selection_reference  # noqa: E402, F401
import shapes  # noqa: E402, F401
import vortex_ctypes as vx  # noqa: E402
from harness import Device  # noqa: E402

#: The kind of context, and the target; None stands for the context's own.
DEVICES = {
    "cpu": ("cpu", "cpu"),
    "emulated": ("cpu", "emulated"),
    "cuda": ("cuda", None),
    "cuda-sm_80": ("cuda", "sm_80"),
}


def pytest_addoption(parser):
    add = parser.getgroup("vortex").addoption
    add(
        "--device",
        default=",".join(DEVICES),
        help="devices to test, with commas between; tests that need none count as cpu",
    )
    add(
        "--seeds",
        type=int,
        default=int(os.environ.get("VORTEX_TEST_SEEDS", "1")),
        help="multiplies the number of random programs (also $VORTEX_TEST_SEEDS)",
    )
    add("--first-seed", type=int, default=0, help="the seed of each test's first random program")
    add("--require-gpu", action="store_true", help="fail, rather than skip, without a GPU")
    add("--no-guards", action="store_true", help="give buffers their exact size, for memcheck")
    add("--test-seconds", type=float, default=300, help="end the process if a test takes longer")
    add("--shard", default="0/1", metavar="I/N", help="run every Nth test, starting at I")
    add("--journal", type=Path, help="record outcomes here, and leave out the tests it lists")


def selected_devices(config):
    names = config.getoption("device").split(",")
    if unknown := set(names) - set(DEVICES):
        raise pytest.UsageError(f"unknown device {unknown}; expected some of {list(DEVICES)}")
    return names


def pytest_configure(config):
    os.environ["VORTEX_CACHE_DIR"] = str(config.rootpath / "build" / "test" / "cache")
    config.addinivalue_line("markers", "seeds(count): run for `count` values of `seed`")
    config.addinivalue_line("markers", "devices(*names): run only on these devices")
    config.addinivalue_line("markers", "plain_driver: a sanitizer would change what is tested")


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("seeds"):
        first, times = map(metafunc.config.getoption, ("first_seed", "seeds"))
        metafunc.parametrize("seed", range(first, first + marker.args[0] * times))
    if "device" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("devices")
        metafunc.parametrize("device", only.args if only else list(DEVICES), indirect=True)


def parameters_of(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def device_name(item):
    return parameters_of(item).get("device", "cpu")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    index, count = map(int, config.getoption("shard").split("/"))
    journal, done = config.getoption("journal"), set()
    if journal and journal.exists():
        done = {json.loads(line)["test"] for line in journal.read_text().splitlines()}
    # Sorted, so that each shard gets an equal share of each device.
    chosen = sorted(
        (i for i in items if device_name(i) in selected_devices(config)), key=device_name
    )
    kept = [item for item in chosen[index::count] if item.nodeid not in done]
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept


def record(config, test, outcome, detail=""):
    if journal := config.getoption("journal"):
        with journal.open("a") as file:
            print(json.dumps({"test": test, "outcome": outcome, "detail": detail}), file=file)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    record(item.config, item.nodeid, "crashed")  # Stands unless a later entry replaces it.
    seconds = item.config.getoption("test_seconds")
    faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__)
    try:
        return (yield)
    finally:
        faulthandler.cancel_dump_traceback_later()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed:
        record(item.config, item.nodeid, "failed", call.excinfo.exconly() if call.excinfo else "")
    elif report.skipped or report.when == "call":
        record(item.config, item.nodeid, report.outcome)
    return report


def pytest_sessionfinish(session):
    if not session.shouldstop:
        record(session.config, "", "finished")


@functools.cache
def open_context(kind):
    # An odd number of threads, whatever the machine, so that work splits the same uneven way.
    return vx.Context(kind, threads=3 if kind == "cpu" else 0)


@pytest.fixture
def device(request):
    kind, target = DEVICES[request.param]
    try:
        context = open_context(kind)
    except vx.VortexError as error:
        if error.status != vx.Status.UNAVAILABLE or request.config.getoption("require_gpu"):
            raise
        pytest.skip("no GPU")
    guards = not request.config.getoption("no_guards")
    device = Device(request.param, context, target or context.target, guards)
    yield device
    try:
        context.synchronize()
    except vx.VortexError as error:
        if error.status == vx.Status.BAD_DATA:
            raise
        # After a fault, CUDA refuses all work in this process.
        request.session.shouldstop = f"the device is lost: {error}"
    if device.name == "emulated":
        device.assemble_programs()


@pytest.fixture
def rng(request):
    """Seeded by the test's name and parameters, but the same on every device."""
    parameters = {k: v for k, v in parameters_of(request.node).items() if k != "device"}
    return np.random.default_rng(zlib.crc32(f"{request.node.originalname}{parameters}".encode()))
