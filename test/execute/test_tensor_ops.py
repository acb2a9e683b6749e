"""The ops that other compilers put round their linalg: slices, constants, calls and the like."""

import numpy as np
import pytest

import vortex_ctypes as vx
from dense import assert_matches, call, random_array


def test_constants_and_calls(device, rng):
    weights, bias = rng.integers(-3, 4, (8, 3)).astype(np.float32), np.float32([1, 2, 4])
    source = f"""
      func.func private @layer(%x: tensor<?x8xf32>) -> tensor<?x3xf32> {{
        %w = arith.constant dense<{weights.tolist()}> : tensor<8x3xf32>
        %b = arith.constant dense_resource<bias> : tensor<3xf32>
        %y = vortex.matmul %x, %w start(%b : tensor<3xf32>)
            : tensor<?x8xf32>, tensor<8x3xf32> -> tensor<?x3xf32>
        return %y : tensor<?x3xf32>
      }}
      func.func @main(%x: tensor<?x8xf32>) -> tensor<?x3xf32> {{
        %y = call @layer(%x) : (tensor<?x8xf32>) -> tensor<?x3xf32>
        %z = arith.mulf %y, %y : tensor<?x3xf32>
        return %z : tensor<?x3xf32>
      }}
      {{-# dialect_resources: {{builtin: {{bias: "0x04000000{bias.tobytes().hex()}"}}}} #-}}"""
    x = random_array(rng, [5, 8], "f32")
    (got,) = call(device, source, x)
    assert_matches(got, (x.astype(np.float64) @ weights + bias) ** 2, "f32")


def test_slices_pads_and_joins(device, rng):
    source = """
      !t = tensor<?x6xf32>
      func.func @main(%x: !t, %y: tensor<?x?xf32>, %at: index)
          -> (tensor<?x3xf32>, tensor<6xf32>, tensor<?x9xf32>, !t, !t) {
        %c0 = arith.constant 0 : index
        %c2 = arith.constant 2 : index
        %fill = arith.constant 7.0 : f32
        %rows = tensor.dim %x, %c0 : !t
        %rest = arith.subi %rows, %c2 : index
        %odd = tensor.extract_slice %x[2, 1] [%rest, 3] [1, 2] : !t to tensor<?x3xf32>
        %row = tensor.extract_slice %x[%at, 0] [1, 6] [1, 1] : !t to tensor<6xf32>
        %padded = tensor.pad %x low[1, 2] high[3, 1] {
        ^bb0(%i: index, %j: index):
          tensor.yield %fill : f32
        } : !t to tensor<?x9xf32>
        %joined = tensor.concat dim(0) %x, %y : (!t, tensor<?x?xf32>) -> !t
        %patched = tensor.insert_slice %odd into %x[0, 0] [%rest, 3] [1, 2]
            : tensor<?x3xf32> into !t
        return %odd, %row, %padded, %joined, %patched
            : tensor<?x3xf32>, tensor<6xf32>, tensor<?x9xf32>, !t, !t
      }"""
    x, y, at = random_array(rng, [7, 6], "f32"), random_array(rng, [3, 6], "f32"), np.array(4)
    patched = x.copy()
    patched[:5, ::2] = x[2:, 1::2]
    padded = np.pad(x, ((1, 3), (2, 1)), constant_values=7)
    wanted = x[2:, 1::2], x[4], padded, np.concatenate([x, y]), patched
    for got, want in zip(call(device, source, x, y, at), wanted, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
    with pytest.raises(vx.VortexError, match=r"too small: axis 0 of 'result0' would have size -1"):
        call(device, source, x[:1], y, at)
    with pytest.raises(vx.VortexError, match=r"'arg1' must have shape \[\?, 6\]"):
        call(device, source, x, y[:, :5].copy(), at)


@pytest.mark.parametrize(
    ("element", "dtype", "convert"),
    [("i1", np.bool_, "uitofp"), ("i16", np.int16, "sitofp"), ("f64", np.float64, "truncf")],
)
def test_resources_of_types_that_no_argument_has(device, element, dtype, convert):
    values = np.array([-3, 1, 0, 5]).astype(dtype)
    source = f"""
      func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
        %k = arith.constant dense_resource<k> : tensor<4x{element}>
        %v = arith.{convert} %k : tensor<4x{element}> to tensor<4xf32>
        %y = arith.addf %v, %x : tensor<4xf32>
        return %y : tensor<4xf32>
      }}
      {{-# dialect_resources: {{builtin: {{k: "0x08000000{values.tobytes().hex()}"}}}} #-}}"""
    np.testing.assert_array_equal(call(device, source, np.ones(4, np.float32))[0], values + 1)


@pytest.mark.parametrize(
    ("predicate", "combine"),
    [("ogt", "arith.maximumf %x, %best"), ("oge", "arith.select %beats, %x, %best")],
    ids=["first", "last"],
)
def test_argmax(device, rng, predicate, combine):
    source = f"""
      #row = affine_map<(i, j) -> (i)>
      func.func @main(%in: tensor<5x?xf32>) -> (tensor<5xf32>, tensor<5xi64>) {{
        %lowest = arith.constant dense<0xFF800000> : tensor<5xf32>
        %none = arith.constant dense<-1> : tensor<5xi64>
        %y:2 = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>, #row, #row],
                               iterator_types = ["parallel", "reduction"]}}
            ins(%in : tensor<5x?xf32>) outs(%lowest, %none : tensor<5xf32>, tensor<5xi64>) {{
        ^bb0(%x: f32, %best: f32, %at: i64):
          %j = linalg.index 1 : index
          %here = arith.index_cast %j : index to i64
          %beats = arith.cmpf {predicate}, %x, %best : f32
          %value = {combine} : f32
          %index = arith.select %beats, %here, %at : i64
          linalg.yield %value, %index : f32, i64
        }} -> (tensor<5xf32>, tensor<5xi64>)
        return %y#0, %y#1 : tensor<5xf32>, tensor<5xi64>
      }}"""
    x = rng.integers(-9, 0, (5, 150)).astype(np.float32)
    x[1, 3], x[2], x[3] = np.nan, -np.inf, np.nan
    best, at = np.full(5, -np.inf, np.float32), np.full(5, -1)
    for j, column in enumerate(x.T):
        beats = column > best if predicate == "ogt" else column >= best
        best = np.maximum(column, best) if predicate == "ogt" else np.where(beats, column, best)
        at[beats] = j
    for got, want in zip(call(device, source, x), (best, at), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
