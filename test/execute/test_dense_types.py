"""Element types that only a dense function's own ops see, and the rare ops on the usual ones."""

import ml_dtypes
import numpy as np
import pytest

import vortex_ctypes as vx
from dense import call, random_array
from reference import DTYPES, round_to


def elementwise(inputs, result, body, shape="5x?"):
    """A function whose `body` computes %y from %x0, %x1 and so on."""
    types = [f"tensor<{shape}x{element}>" for element in inputs]
    tensors = ", ".join(f"%in{i}" for i in range(len(inputs)))
    return f"""
      !y = tensor<{shape}x{result}>
      func.func @main({", ".join(f"%in{i}: {type_}" for i, type_ in enumerate(types))}) -> !y {{
        %c1 = arith.constant 1 : index
        %columns = tensor.dim %in0, %c1 : {types[0]}
        %empty = tensor.empty(%columns) : !y
        %out = linalg.map ins({tensors} : {", ".join(types)}) outs(%empty : !y)
            ({", ".join(f"%x{i}: {e}" for i, e in enumerate(inputs))}, %unused: {result}) {{
          {body}
          linalg.yield %y : {result}
        }}
        return %out : !y
      }}"""


@pytest.mark.parametrize("element", ["f8E4M3FN", "f8E5M2"])
@pytest.mark.parametrize("combiner", ["maximumf", "minimumf", "maxnumf", "minnumf"])
def test_the_extreme_of_fp8(device, rng, combiner, element):
    """One of these types has no infinity to pad with."""
    source = f"""
      !x = tensor<3x?x{element}>
      !y = tensor<3x{element}>
      func.func @main(%x: !x, %start: !y) -> !y {{
        %y = linalg.reduce {{ arith.{combiner} }} ins(%x : !x) outs(%start : !y) dimensions = [1]
        return %y : !y
      }}"""
    sign, extreme = (-1, np.max) if "max" in combiner else (1, np.min)
    x = round_to(sign * rng.uniform(1, 99, (3, 37)), element)
    (got,) = call(device, source, x, round_to([sign * 448] * 3, element))
    np.testing.assert_array_equal(got.astype(np.float32), extreme(x.astype(np.float32), axis=1))


@pytest.mark.parametrize("element", ["bf16", "f16", "f8E4M3FN", "f8E5M2"])
def test_f64_is_rounded_once(device, element):
    """Each sum lies on a tie, or so near it that f32 would move it there."""
    body = f"""
      %tie = arith.extf %x0 : f32 to f64
      %nudge = arith.extf %x1 : bf16 to f64
      %sum = arith.addf %tie, %nudge : f64
      %y = arith.truncf %sum : f64 to {element}"""
    step = float(ml_dtypes.finfo(DTYPES[element]).eps)
    ties = 1 + step * np.array([[0.5], [1.5], [0.5], [1.5], [2.5]])
    signs = np.array([[1], [1], [-1], [-1], [1]])
    nudges = np.array([-1, 0, 1]) * 2.0**-40
    steps = np.array([[0, 0, 1], [1, 2, 2], [0, 0, 1], [1, 2, 2], [2, 2, 3]])
    arrays = round_to(np.tile(signs * ties, 3), "f32"), round_to(signs * nudges, "bf16")
    (got,) = call(device, elementwise(["f32", "bf16"], element, body), *arrays)
    np.testing.assert_array_equal(got.astype(np.float64), signs * (1 + step * steps))


@pytest.mark.parametrize("element", ["bf16", "f16"])
def test_f64_keeps_what_is_not_finite(device, element):
    body = f"""
      %wide = arith.extf %x0 : {element} to f64
      %square = arith.mulf %wide, %wide : f64
      %cube = arith.mulf %square, %wide : f64
      %y = arith.truncf %cube : f64 to {element}"""
    limits = ml_dtypes.finfo(DTYPES[element])
    x = np.tile([np.nan, np.inf, -np.inf, float(limits.max), -float(limits.tiny), -2], (5, 1))
    (got,) = call(device, elementwise([element], element, body), round_to(x, element))
    want = np.tile([np.nan, np.inf, -np.inf, np.inf, -0.0, -8], (5, 1))
    np.testing.assert_array_equal(got.astype(np.float64), want)
    assert np.signbit(got[:, 4].astype(np.float32)).all()


@pytest.mark.parametrize("element", ["bf16", "f16", "f8E4M3FN", "f8E5M2"])
def test_narrow_floats_widen_to_f64(device, rng, element):
    body = f"""
      %wide = arith.extf %x0 : {element} to f64
      %y = arith.bitcast %wide : f64 to i64"""
    x = random_array(rng, (5, 21), element)
    (got,) = call(device, elementwise([element], "i64", body), x)
    np.testing.assert_array_equal(got.view(np.float64), x.astype(np.float64))


@pytest.mark.parametrize("element", ["bf16", "f16", "f8E4M3FN"])
def test_only_rounding_to_nearest_may_be_asked_for(device, rng, element):
    def narrow(mode):
        return elementwise(["f32"], element, f"%y = arith.truncf %x0 {mode} : f32 to {element}")

    x = random_array(rng, (5, 21), "f32")
    (got,) = call(device, narrow("to_nearest_even"), x)
    np.testing.assert_array_equal(got, round_to(x, element))
    with pytest.raises(vx.CompileError) as refusal:
        call(device, narrow("upward"), x)
    assert str(refusal.value).count("'to_nearest_even' in a kernel, but got 'upward'") == 1


def unsigned(number):
    return number % 2**32


INTEGER_OPS = {
    "%y = math.absi %x0 : i32": lambda x, _: abs(x),
    "%y = math.ctlz %x0 : i32": lambda x, _: 32 - unsigned(x).bit_length(),
    "%y = math.cttz %x0 : i32": lambda x, _: (x & -x).bit_length() - 1 if x else 32,
    "%y = math.ctpop %x0 : i32": lambda x, _: unsigned(x).bit_count(),
    "%low, %y = arith.mulsi_extended %x0, %x1 : i32": lambda x, y: x * y >> 32,
    "%low, %y = arith.mului_extended %x0, %x1 : i32": lambda x, y: unsigned(x) * unsigned(y) >> 32,
    "%sum, %carry = arith.addui_extended %x0, %x1 : i32, i1\n"
    "%y = arith.extui %carry : i1 to i32": lambda x, y: unsigned(x) + unsigned(y) >> 32,
}


@pytest.mark.parametrize("body", INTEGER_OPS, ids=lambda body: body.split("= ")[1].split()[0])
def test_integer_ops(device, rng, body):
    x, y = rng.integers(-(2**31), 2**31, (2, 5, 37), dtype=np.int32)
    x >>= rng.integers(0, 32, x.shape, dtype=np.int32)
    x[0, :2] = 0, -(2**31)
    (got,) = call(device, elementwise(["i32", "i32"], "i32", body), x, y)
    want = np.vectorize(INTEGER_OPS[body], otypes=[np.int64])(x.astype(object), y.astype(object))
    np.testing.assert_array_equal(got, want.astype(np.int32))


#: How to make a type from an i32 and back, how to combine it, and what that does to numbers.
TEMPORARIES = {
    "i1": ("trunci", "extui", "xori", lambda x: x.sum(0) % 2),
    "i16": ("trunci", "extsi", "minsi", lambda x: x.min(0)),
    "index": ("index_cast", "index_cast", "maxsi", lambda x: x.max(0)),
    "f64": ("sitofp", "fptosi", "addf", lambda x: x.sum(0)),
}


@pytest.mark.parametrize("element", TEMPORARIES)
def test_any_type_passes_between_kernels(device, rng, element):
    """The reduction's result is read at computed places, and so must be in memory."""
    there, back, combiner, reduce = TEMPORARIES[element]
    start = [0.0] * 6 + [1.0] if element == "f64" else [0] * 6 + [1]
    source = f"""
      !x = tensor<?x7xi32>
      !wide = tensor<?x7x{element}>
      !row = tensor<7x{element}>
      func.func @main(%x: !x, %ids: tensor<9xi32>) -> tensor<9xi32> {{
        %start = arith.constant dense<{start}> : !row
        %wide = arith.{there} %x : !x to !wide
        %row = linalg.reduce {{ arith.{combiner} }} ins(%wide : !wide) outs(%start : !row)
            dimensions = [0]
        %y = linalg.map ins(%ids : tensor<9xi32>) outs(%ids : tensor<9xi32>)
            (%id: i32, %unused: i32) {{
          %at = arith.index_cast %id : i32 to index
          %element = tensor.extract %row[%at] : !row
          %number = arith.{back} %element : {element} to i32
          linalg.yield %number : i32
        }}
        return %y : tensor<9xi32>
      }}"""
    x, ids = random_array(rng, (41, 7), "i32"), np.int32([6, 0, 5, 1, 4, 2, 3, 6, 0])
    (got,) = call(device, source, x, ids)
    np.testing.assert_array_equal(got, reduce(np.vstack([x, start]))[ids])
