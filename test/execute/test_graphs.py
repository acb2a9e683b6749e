"""Streams and CUDA graphs, driven through the CUDA driver as an engine would."""

import contextlib
import ctypes
import gc
from ctypes import byref, c_uint64, c_void_p

import pytest

from generate import chain, changing_inputs
from harness import Run
from paged_ir import scoring

pytestmark = pytest.mark.devices("cuda", "cuda-sm_80")

NON_BLOCKING = 1
#: The mode in which any allocation or synchronisation fails the capture.
CAPTURE_GLOBAL = 0


class Driver:
    def __init__(self):
        self._library = ctypes.CDLL("libcuda.so.1")

    def call(self, name, *arguments):
        status = getattr(self._library, name)(*arguments)
        assert status == 0, f"{name} gave {status}"

    def get(self, name, *arguments):
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle

    @contextlib.contextmanager
    def primary_context(self):
        self.call("cuCtxPushCurrent_v2", self.get("cuDevicePrimaryCtxRetain", 0))
        try:
            yield
        finally:
            self.get("cuCtxPopCurrent_v2")
            self.call("cuDevicePrimaryCtxRelease_v2", 0)

    def capture(self, stream, enqueue):
        graph = c_void_p()
        gc.collect()  # Or it might free an earlier test's buffers during the capture.
        self.call("cuStreamBeginCapture_v2", stream, CAPTURE_GLOBAL)
        try:
            enqueue()
        finally:
            self.call("cuStreamEndCapture", stream, byref(graph))
        executable = self.get("cuGraphInstantiateWithFlags", graph, c_uint64(0))
        self.call("cuGraphDestroy", graph)
        return executable


@pytest.mark.parametrize("f", [scoring("gemv", 1), chain("f32")], ids=["gemv", "chain"])
def test_replay_sees_new_inputs_and_row_lengths(device, rng, f):
    driver, run = Driver(), Run(device, f, changing_inputs(rng, f, capacity=5000))
    with driver.primary_context():
        first, second = (driver.get("cuStreamCreate", NON_BLOCKING) for _ in range(2))
        run.call.execute(first.value)
        device.context.synchronize(first.value)
        run.verify()

        run.update({})
        graph = driver.capture(second, lambda: [run.call.execute(second.value) for _ in range(3)])
        driver.call("cuCtxSynchronize")
        run.verify_untouched()
        for _ in range(5):
            run.update(changing_inputs(rng, f, capacity=5000))
            driver.call("cuGraphLaunch", graph, second)
            device.context.synchronize(second.value)
            run.verify()

        driver.call("cuGraphExecDestroy", graph)
        for stream in (first, second):
            driver.call("cuStreamDestroy_v2", stream)


def test_the_current_context_is_left_alone(device, rng):
    driver, f = Driver(), scoring("gemv", 1)
    assert driver.get("cuCtxGetCurrent").value is None
    device.check(f, changing_inputs(rng, f))
    assert driver.get("cuCtxGetCurrent").value is None
    with driver.primary_context():
        before = driver.get("cuCtxGetCurrent").value
        device.check(f, changing_inputs(rng, f))
        assert driver.get("cuCtxGetCurrent").value == before
