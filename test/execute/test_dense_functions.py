"""Dense functions whose kernels need views, windows, branches or copies."""

import numpy as np

from dense import assert_matches, call, random_array


def test_reshapes_and_unit_axes_are_views(device, rng):
    source = """
      func.func @main(%x: tensor<?x2x3xf32>, %s: tensor<?x1xf32>) -> tensor<?x3x2xf32> {
        %c0 = arith.constant 0 : index
        %rows = tensor.dim %x, %c0 : tensor<?x2x3xf32>
        %flat = tensor.collapse_shape %x [[0], [1, 2]] : tensor<?x2x3xf32> into tensor<?x6xf32>
        %y = linalg.generic {
            indexing_maps = [affine_map<(i, j) -> (i, 0)>, affine_map<(i, j) -> (i, j)>],
            iterator_types = ["parallel", "parallel"]}
            ins(%s : tensor<?x1xf32>) outs(%flat : tensor<?x6xf32>) {
        ^bb0(%a: f32, %b: f32):
          %product = arith.mulf %a, %b : f32
          linalg.yield %product : f32
        } -> tensor<?x6xf32>
        %z = tensor.expand_shape %y [[0], [1, 2]] output_shape [%rows, 3, 2]
            : tensor<?x6xf32> into tensor<?x3x2xf32>
        return %z : tensor<?x3x2xf32>
      }"""
    x, s = random_array(rng, [37, 2, 3], "f32"), random_array(rng, [37, 1], "f32")
    (got,) = call(device, source, x, s)
    np.testing.assert_array_equal(got, (x.reshape(37, 6) * s).reshape(37, 3, 2))


def test_a_window_adds_to_its_start(device, rng):
    source = """
      func.func @main(%x: tensor<40xf32>, %k: tensor<3xf32>, %c: tensor<38xf32>) -> tensor<38xf32> {
        %y = linalg.conv_1d ins(%x, %k : tensor<40xf32>, tensor<3xf32>)
            outs(%c : tensor<38xf32>) -> tensor<38xf32>
        return %y : tensor<38xf32>
      }"""
    x, k, c = (random_array(rng, [size], "f32") for size in (40, 3, 38))
    (got,) = call(device, source, x, k, c)
    assert_matches(got, np.correlate(x.astype(np.float64), k) + c, "f32")


def test_an_epilogue_may_branch(device, rng):
    source = """
      func.func @main(%a: tensor<?x8xf32>, %b: tensor<8x9xf32>) -> tensor<?x9xf32> {
        %y = vortex.matmul %a, %b : tensor<?x8xf32>, tensor<8x9xf32> -> tensor<?x9xf32> epilogue {
        ^bb0(%row: index, %column: index, %sum: f32):
          %below = arith.cmpi ult, %column, %row : index
          %element = scf.if %below -> f32 {
            %input = tensor.extract %a[%row, %column] : tensor<?x8xf32>
            scf.yield %input : f32
          } else {
            scf.yield %sum : f32
          }
          vortex.yield %element : f32
        }
        return %y : tensor<?x9xf32>
      }"""
    a, b = random_array(rng, [7, 8], "f32"), random_array(rng, [8, 9], "f32")
    (got,) = call(device, source, a, b)
    want = np.triu(a.astype(np.float64) @ b) + np.tril(np.pad(a, ((0, 0), (0, 1))), -1)
    assert_matches(got, want, "f32")


def test_each_result_has_its_own_memory(device, rng):
    source = """
      !t = tensor<?x?xf32>
      func.func @main(%x: !t) -> (!t, !t, !t) {
        %y = linalg.negf ins(%x : !t) outs(%x : !t) -> !t
        return %y, %x, %y : !t, !t, !t
      }"""
    x = random_array(rng, [5, 11], "f32")
    for got, want in zip(call(device, source, x), (-x, x, -x), strict=True):
        np.testing.assert_array_equal(got, want)


def test_an_epilogue_reads_a_tensor_as_long_as_a_slice(device, rng):
    source = """
      !rows = tensor<?x8xf32>
      func.func @main(%x: !rows, %w: tensor<8x8xf32>, %gate: !rows) -> !rows {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %all = tensor.dim %x, %c0 : !rows
        %rest = arith.subi %all, %c1 : index
        %a = tensor.extract_slice %x[1, 0] [%rest, 8] [1, 1] : !rows to !rows
        %y = vortex.matmul %a, %w : !rows, tensor<8x8xf32> -> !rows epilogue {
        ^bb0(%row: index, %column: index, %sum: f32):
          %factor = tensor.extract %gate[%row, %column] : !rows
          %value = arith.mulf %sum, %factor : f32
          vortex.yield %value : f32
        }
        return %y : !rows
      }"""
    x, w, gate = (random_array(rng, [rows, 8], "f32") for rows in (6, 8, 5))
    (got,) = call(device, source, x, w, gate)
    assert_matches(got, x[1:].astype(np.float64) @ w * gate, "f32")


def test_a_body_may_apply_an_affine_map(device, rng):
    source = """
      func.func @main(%x: tensor<12xf32>, %shift: index) -> tensor<12xf32> {
        %y = tensor.generate {
        ^bb0(%i: index):
          %at = affine.apply affine_map<(i)[shift] -> ((i * 5 + shift) mod 12)>(%i)[%shift]
          %element = tensor.extract %x[%at] : tensor<12xf32>
          tensor.yield %element : f32
        } : tensor<12xf32>
        return %y : tensor<12xf32>
      }"""
    x = random_array(rng, 12, "f32")
    (got,) = call(device, source, x, np.array(-7))
    np.testing.assert_array_equal(got, x[(np.arange(12) * 5 - 7) % 12])
