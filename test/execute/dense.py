"""Runs functions of dense tensors, and evaluates a `dense_ir.Matmul` in float64."""

import math
from types import SimpleNamespace

import ml_dtypes
import numpy as np

import vortex_ctypes as vx
from dense_ir import SCALE_GROUP
from harness import Guarded, poisoned, same_bits
from reference import DTYPES, assert_close, round_to

INTEGERS = {"i8": np.dtype(np.int8), "i32": np.dtype(np.int32)}

#: The most relative error of an f32 result, and of one that went through tf32 or fp8.
LIMIT, COARSE_LIMIT = 1e-4, 1e-3


class DenseRun:
    """A profiled function with its operands on the device, each inside guard bands.

    It is profiled for `inputs`, and can then run on these or on smaller ones.
    """

    def __init__(self, device, source, inputs, name="main"):
        self.device = device
        module = device.load(source)
        parameters = module.parameters(name)
        self.arguments = [p for p in parameters if p.access != "result"]
        self.results = parameters[len(self.arguments) :]
        symbols = module.symbols(name, [vx.Tensor.of(inputs[p.name]) for p in self.arguments])
        self.profile = vx.Profile(module, name, symbols=symbols)

    def _place(self, parameter, array):
        if parameter.kind == "scalar":
            return SimpleNamespace(tensor=vx.Tensor.of(array), read=lambda: array)
        return Guarded(self.device, array, alignment=parameter.alignment)

    def __call__(self, inputs):
        """Returns the arguments that the function writes, then its results."""
        memory = [self._place(p, inputs[p.name]) for p in self.arguments]
        arguments = [buffer.tensor for buffer in memory]
        for index, parameter in enumerate(self.results):
            shape = self.profile.result_shape(index, arguments)
            memory.append(self._place(parameter, poisoned(shape, parameter.dtype)))
        vx.Call(self.profile, [buffer.tensor for buffer in memory]).execute()
        self.device.context.synchronize()
        outputs = []
        for parameter, buffer in zip(self.arguments + self.results, memory, strict=True):
            if parameter.access == "read":
                assert same_bits(buffer.read(), inputs[parameter.name]), f"{parameter.name} changed"
            else:
                outputs.append(buffer.read())
        return outputs


def run(device, source, inputs, name="main"):
    return DenseRun(device, source, inputs, name)(inputs)


def call(device, source, *arrays):
    return run(device, source, {f"arg{i}": array for i, array in enumerate(arrays)})


def random_array(rng, shape, element, scale=1.0):
    if element in INTEGERS:
        return rng.integers(-128, 128, shape).astype(INTEGERS[element])
    return round_to(rng.standard_normal(shape) * scale, element)


def make_inputs(rng, matmul, *, integers=False):
    """With `integers`, every sum is exact in f32, in whichever order it is added."""
    inputs = {}
    for name, (axes, element) in matmul.arguments.items():
        shape = matmul.shape(axes)
        if integers and element not in INTEGERS:
            inputs[name] = round_to(rng.integers(-3, 4, shape), element)
        else:
            # Sums of the order of 1 do not swamp the start value, or saturate an activation.
            scale = max(matmul.k, 1) ** -0.5 if name == "b" else 0.01 if "scale" in name else 1
            inputs[name] = random_array(rng, shape, element, scale)
    return inputs


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def _stage(array, stage_type):
    if stage_type == "tf32":
        # Ten bits of fraction are left, rounded to nearest even.
        fraction, exponent = np.frexp(array.astype(np.float64))
        return np.ldexp(np.rint(fraction * 2**11), exponent - 11)
    if stage_type in DTYPES:
        array = round_to(array, stage_type)
    return array.astype(np.float64)


def evaluate(matmul, inputs):
    """Returns what the epilogue yields, unrounded."""
    a, b = (_stage(inputs[name], matmul.stage_type) for name in "ab")
    values = a @ (b.swapaxes(-1, -2) if matmul.transpose_b else b)
    for name, axis in (("scale_a", -1), ("scale_b", -2)):
        if name in inputs:
            values = values * np.expand_dims(np.atleast_1d(inputs[name]), axis)
    if matmul.start:
        values = values + inputs["start"].astype(np.float64)
    return {
        "": lambda: values,
        "relu": lambda: np.maximum(values, 0),
        "gelu": lambda: gelu(values),
        "erf-gelu": lambda: values / 2 * (1 + np.vectorize(math.erf, "d")(values / np.sqrt(2))),
        "silu": lambda: values * np.exp(-np.logaddexp(0, -values)),
        "causal": lambda: np.where(np.tri(matmul.m, matmul.n, dtype=bool), values, -1),
        "gate": lambda: values * inputs["gate"],
    }[matmul.epilogue]()


def assert_matches(got, want, element, *, exact=False, limit=LIMIT):
    __tracebackhide__ = True
    if element in INTEGERS:
        np.testing.assert_array_equal(got, want.astype(INTEGERS[element]), strict=True)
    else:
        assert_close(got, round_to(want, element), "the result", exact, f32_limit=limit)


def _verify_requantised(got, scales, want, element, limit):
    largest = 127 if element == "i8" else float(ml_dtypes.finfo(DTYPES[element]).max)
    starts = np.arange(0, want.shape[-1], SCALE_GROUP)
    peaks = np.maximum.reduceat(np.abs(want), starts, axis=-1)
    want_scales = np.where(peaks > 0, peaks / largest, 1)
    assert scales.shape == want_scales.shape
    np.testing.assert_allclose(scales, want_scales, rtol=limit)
    want = want / np.repeat(want_scales, SCALE_GROUP, axis=-1)[..., : want.shape[-1]]
    if element == "i8":
        assert (got.dtype, got.shape) == (np.int8, want.shape)
        np.testing.assert_allclose(got, want, rtol=0, atol=1)
    else:
        assert_matches(got, want, element, limit=limit)


def verify(matmul, inputs, outputs, *, exact=False):
    coarse = matmul.stage_type == "tf32" or "f8" in matmul.a + matmul.b
    want, limit = evaluate(matmul, inputs), COARSE_LIMIT if coarse else LIMIT
    if matmul.requantise:
        _verify_requantised(*outputs, want, matmul.result, limit)
    else:
        (got,) = outputs
        assert_matches(got, want, matmul.result, exact=exact, limit=limit)


def check(device, rng, matmul, *, exact=False):
    inputs = make_inputs(rng, matmul, integers=exact)
    verify(matmul, inputs, run(device, matmul, inputs), exact=exact)
