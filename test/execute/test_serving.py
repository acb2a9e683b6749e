"""What a server does to the runtime: many threads, allocations that fail, and a long life."""

import ctypes
import gc
import mmap
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_uint32, c_uint64
from pathlib import Path

import numpy as np
import pytest

import vortex_ctypes as vx
from cuda_driver import Driver
from generate import make_table, mixed_table
from harness import Device, Run, same_bits
from reference import Table
from test_step import step, step_inputs

STEP = step("quest", "kept", "out")


def another(device):
    context = vx.Context(device.context.device, threads=2)
    return Device(device.name, context, device.target, device.guards)


def make_run(device, rng):
    return Run(device, STEP, step_inputs(rng, STEP, mixed_table(rng, page_size=8)))


@pytest.mark.devices("cpu", "cuda")
def test_two_contexts_on_two_threads_and_streams(device, rng):
    def serve(rng, stream):
        own = another(device)
        for _ in range(5):
            run = make_run(own, rng)
            for _ in range(20):
                run.call.execute(stream)
            own.context.synchronize(stream)
            run.verify()

    with ThreadPoolExecutor(2) as threads:
        if device.name == "cpu":
            list(threads.map(serve, rng.spawn(2), [0, 0]))
            return
        driver = Driver()
        with driver.stream() as first, driver.stream() as second:
            list(threads.map(serve, rng.spawn(2), [first.value, second.value]))


@pytest.mark.devices("cuda")
@pytest.mark.plain_driver
def test_a_stalled_stream_does_not_hold_up_another_context(device, rng):
    driver, stalled, free = Driver(), make_run(device, rng), make_run(another(device), rng)

    def finish(run, stream):
        run.call.execute(stream.value)
        run.device.context.synchronize(stream.value)

    with driver.stream() as first, driver.stream() as second, ThreadPoolExecutor(2) as threads:
        memory = driver.get("cuMemHostAlloc", c_uint64(4), 2)  # Mapped for the device.
        gate = c_uint32.from_address(memory.value)
        gate.value = 0
        gc.collect()  # Freeing device memory would wait for the stalled stream.
        driver.call("cuStreamWaitValue32_v2", first, memory, 1, 0)
        waiting = threads.submit(finish, stalled, first)
        try:
            threads.submit(finish, free, second).result(timeout=30)
            assert not waiting.done()
        finally:
            gate.value = 1
        waiting.result()
        driver.call("cuMemFreeHost", memory)
    stalled.verify()
    free.verify()


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("on_another_thread", [False, True])
@pytest.mark.plain_driver
def test_handles_come_and_go_during_a_capture(device, rng, on_another_thread):
    """The captured stream is a blocking one, so any use of the default stream would spoil it."""
    driver, run = Driver(), make_run(device, rng)
    program = vx.Program(str(STEP), device.target)

    def come_and_go():
        context = vx.Context("cuda")
        table = vx.PageTable.create(context, [0, 2], [5, 3], page_size=8)
        profile = vx.Profile(vx.Module(context, program), STEP.name, rows=4, pages=64)
        assert context.held_bytes > profile.workspace_bytes > 0
        del table, profile
        assert context.held_bytes == 0

    def enqueue():
        run.call.execute(stream.value)
        threads.submit(come_and_go).result() if on_another_thread else come_and_go()
        run.call.execute(stream.value)

    with driver.stream(flags=0) as stream, ThreadPoolExecutor(1) as threads:
        graph = driver.capture(stream, enqueue)
        driver.call("cuGraphLaunch", graph, stream)
        device.context.synchronize(stream.value)
        driver.call("cuGraphExecDestroy", graph)
    run.verify()


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.plain_driver
def test_a_failed_allocation_leaves_the_context_usable(device, rng):
    run = make_run(device, rng)
    gc.collect()
    held = device.context.held_bytes
    with pytest.raises(vx.VortexError, match=f"cannot allocate {2**50} bytes") as caught:
        vx.Buffer(device.context, 2**50)
    assert caught.value.status == vx.Status.OUT_OF_MEMORY
    assert device.context.held_bytes == held
    run.execute()
    run.verify()


def measure_process():
    """Its address space, in which CUDA maps all device memory too, and its resident memory."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return np.array(Path("/proc/self/statm").read_text().split()[:2], int) * mmap.PAGESIZE


@pytest.mark.devices("cuda", "cuda-sm_80")
@pytest.mark.plain_driver
def test_100000_replays_with_changing_rows(device, rng):
    """Each replay takes the next of some tables from device memory, and leaves its output there."""
    rows, capacity, context = 24, 3000, device.context
    whole = Table([0] * rows + [capacity], np.arange(capacity), [8] * rows)
    driver, run = Driver(), Run(device, STEP, step_inputs(rng, STEP, whole))
    tables = []
    for pages in np.geomspace(1, capacity, 13).astype(int):
        lengths = rng.multinomial(pages, rng.dirichlet([0.3] * rows))
        table = make_table(rng, lengths, page_size=8)
        tables.append(Table(table.indptr, rng.permutation(capacity), table.last_page_len))
    stored = [[context.upload(v) for v in (t.indptr, t.indices, t.last_page_len)] for t in tables]
    out = run.memory[-1][0].tensor
    outputs = [context.empty(out.shape, out.dtype) for _ in tables]

    def replay(index):
        for vector, source in zip(run.memory[0], stored[index], strict=True):
            driver.copy(vector.tensor, source, stream)
        driver.call("cuGraphLaunch", graph, stream)
        driver.copy(outputs[index], out, stream)

    def verify(index):
        run.update({"kv": tables[index]})
        replay(index)
        context.synchronize(stream.value)
        run.verify()
        return context.download(outputs[index])

    with driver.stream() as stream:
        graph = driver.capture(stream, lambda: run.call.execute(stream.value))
        wanted = [verify(index) for index in range(len(tables))]
        memory = []
        for checkpoint in range(10):
            for index in rng.integers(len(tables), size=10_000).tolist():
                replay(index)
            context.synchronize(stream.value)
            assert all(map(same_bits, map(context.download, outputs), wanted))
            verify(checkpoint)
            memory.append([*measure_process(), context.held_bytes])
        driver.call("cuGraphExecDestroy", graph)

    growth = np.subtract(memory[-1], memory[1]).tolist()
    print("bytes of growth in address space, resident memory and held memory:", growth)
    assert max(growth[:2]) <= 2**20, memory
    assert growth[2] == 0, memory
