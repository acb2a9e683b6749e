"""Linear layers and size checks, in the forms that a frontend such as torch-mlir gives them."""

import numpy as np
import pytest

import vortex_ctypes as vx
from dense import DenseRun, assert_matches, call, random_array
from harness import Guarded
from reference import round_to

LAYER = """
  #same = affine_map<(b, m, n) -> (b, m, n)>
  !x = tensor<?x?x32xbf16>
  !y = tensor<?x?x24xf32>
  func.func @main(%x: !x, %w: tensor<24x32xbf16>, %bias: tensor<24xf32>, %residual: !y) -> !y {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0.0 : f32
    %batch = tensor.dim %x, %c0 : !x
    %tokens = tensor.dim %x, %c1 : !x
    %empty = tensor.empty(%batch, %tokens) : !y
    %matrix = tensor.empty() : tensor<32x24xbf16>
    %turned = linalg.transpose ins(%w : tensor<24x32xbf16>) outs(%matrix : tensor<32x24xbf16>)
        permutation = [1, 0]
    {product}
    %biased = linalg.generic {{
        indexing_maps = [#same, affine_map<(b, m, n) -> (n)>, #same],
        iterator_types = ["parallel", "parallel", "parallel"]}}
        ins(%product, %bias : !y, tensor<24xf32>) outs(%empty : !y) {{
    ^bb0(%sum: f32, %b: f32, %unused: f32):
      %value = arith.addf %sum, %b : f32
      linalg.yield %value : f32
    }} -> !y
    %square = linalg.mul ins(%biased, %biased : !y, !y) outs(%empty : !y) -> !y
    %y = linalg.add ins(%residual, %square : !y, !y) outs(%empty : !y) -> !y
    return %y : !y
  }}"""

PRODUCTS = {
    "repeated weights": """
    %each = tensor.empty(%batch) : tensor<?x32x24xbf16>
    %repeated = linalg.broadcast ins(%turned : tensor<32x24xbf16>)
        outs(%each : tensor<?x32x24xbf16>) dimensions = [0]
    %zeros = linalg.fill ins(%zero : f32) outs(%empty : !y) -> !y
    %product = linalg.batch_matmul ins(%x, %repeated : !x, tensor<?x32x24xbf16>)
        outs(%zeros : !y) -> !y""",
    "flattened rows": """
    %flat = tensor.collapse_shape %x [[0, 1], [2]] : !x into tensor<?x32xbf16>
    %rows = tensor.dim %flat, %c0 : tensor<?x32xbf16>
    %room = tensor.empty(%rows) : tensor<?x24xf32>
    %zeros = linalg.fill ins(%zero : f32) outs(%room : tensor<?x24xf32>) -> tensor<?x24xf32>
    %sums = linalg.matmul ins(%flat, %turned : tensor<?x32xbf16>, tensor<32x24xbf16>)
        outs(%zeros : tensor<?x24xf32>) -> tensor<?x24xf32>
    %product = tensor.expand_shape %sums [[0, 1], [2]] output_shape [%batch, %tokens, 24]
        : tensor<?x24xf32> into !y""",
}


def positional(*arrays):
    return {f"arg{i}": array for i, array in enumerate(arrays)}


@pytest.mark.parametrize("form", PRODUCTS)
def test_a_layer_of_three_axes_needs_no_workspace(device, rng, form):
    x, w = random_array(rng, (2, 9, 32), "bf16"), random_array(rng, (24, 32), "bf16")
    bias, residual = random_array(rng, 24, "f32"), random_array(rng, (2, 9, 24), "f32")
    inputs = positional(x, w, bias, residual)
    function = DenseRun(device, LAYER.format(product=PRODUCTS[form]), inputs)
    assert function.profile.workspace_bytes == 0
    want = (x.astype(np.float64) @ w.astype(np.float64).T + bias) ** 2 + residual
    assert_matches(function(inputs)[0], want, "f32")
    with pytest.raises(vx.VortexError, match="'arg3'"):
        function(inputs | {"arg3": residual[:, :8]})


#: Each ties the rows of %s to those of %x, but no kernel loads the two side by side.
TIES = {
    "unit axis": """
      %y = linalg.generic {
          indexing_maps = [affine_map<(i, j) -> (i, 0)>, affine_map<(i, j) -> (i, j)>],
          iterator_types = ["parallel", "parallel"]} ins(%s : !s) outs(%x : !x) {
      ^bb0(%a: f32, %b: f32):
        %product = arith.mulf %a, %b : f32
        linalg.yield %product : f32
      } -> !x""",
    "concat": """
      %both = tensor.concat dim(1) %x, %s : (!x, !s) -> tensor<?x7xf32>
      %y = tensor.extract_slice %both[0, 1] [%rows, 6] [1, 1] : tensor<?x7xf32> to !x""",
    "assertion": """
      %others = tensor.dim %s, %c0 : !s
      %agree = arith.cmpi eq, %rows, %others : index
      cf.assert %agree, "mismatched sizes"
      %y = arith.negf %x : !x""",
}


@pytest.mark.parametrize("tie", TIES)
def test_sizes_that_must_agree_are_checked(device, rng, tie):
    source = f"""
      !x = tensor<?x6xf32>
      !s = tensor<?x1xf32>
      func.func @main(%x: !x, %s: !s) -> !x {{
        %c0 = arith.constant 0 : index
        %rows = tensor.dim %x, %c0 : !x
        {TIES[tie]}
        return %y : !x
      }}"""
    x, s = random_array(rng, (37, 6), "f32"), random_array(rng, (37, 1), "f32")
    function = DenseRun(device, source, positional(x, s))
    want = {"unit axis": x * s, "concat": np.hstack([x, s])[:, 1:], "assertion": -x}[tie]
    np.testing.assert_array_equal(function(positional(x, s))[0], want)
    with pytest.raises(vx.VortexError, match=r"(?=.*\b37\b)(?=.*\b5\b)(?=.*'arg1')"):
        function(positional(x, s[:5]))


def test_uniform_weights_are_staged(device, rng):
    source = """
      func.func @main(%a: tensor<21x32xf16>) -> tensor<21x8xf32> {
        %b = arith.constant dense<2.0> : tensor<32x8xf16>
        %y = vortex.matmul %a, %b {config = #vortex.matmul_config<stages = 3>}
            : tensor<21x32xf16>, tensor<32x8xf16> -> tensor<21x8xf32>
        return %y : tensor<21x8xf32>
      }"""
    inputs = positional(random_array(rng, (21, 32), "f16"))
    (got,) = DenseRun(device, source, inputs)(inputs)
    assert_matches(got, inputs["arg0"] @ np.full((32, 8), 2.0), "f32")


def test_a_projection_is_appended_to_a_pool(device, rng):
    source = """
      !pool = !vortex.vtensor<?x16x8xf32, paged>
      !tokens = tensor<?x2x8xf32>
      func.func @main(%x: tensor<?x70xf16>, %w: tensor<70x16xf16>, %pool: !pool,
                      %loc: tensor<?xi64>) {
        %c0 = arith.constant 0 : index
        %rows = tensor.dim %x, %c0 : tensor<?x70xf16>
        %flat = vortex.matmul %x, %w {config = #vortex.matmul_config<k_partitions = 2>}
            : tensor<?x70xf16>, tensor<70x16xf16> -> tensor<?x16xf32>
        %heads = tensor.expand_shape %flat [[0], [1, 2]] output_shape [%rows, 2, 8]
            : tensor<?x16xf32> into !tokens
        %tokens = math.absf %heads : !tokens
        vortex.append %tokens, %pool, %loc : !tokens, !pool, tensor<?xi64>
        return
      }"""
    x, w = rng.integers(-3, 4, (3, 70)), rng.integers(-3, 4, (70, 16))
    pool, slots = np.zeros((4, 16, 8), np.float32), np.array([17, 3, 31])
    arrays = [round_to(x, "f16"), round_to(w, "f16"), pool, slots]
    memory = [Guarded(device, array, alignment=16) for array in arrays]
    profile = vx.Profile(device.load(source), "main", tokens=3, symbols=[3])
    vx.Call(profile, [buffer.tensor for buffer in memory]).execute()
    device.context.synchronize()
    pool.reshape(2, 2, 16, 8)[slots // 16, :, slots % 16] = abs(x @ w).reshape(3, 2, 8)
    np.testing.assert_array_equal(memory[2].read(), pool)


def test_a_product_may_be_repeated_along_an_axis(device, rng):
    a, b, c = "tensor<20x32xf32>", "tensor<32x24xf32>", "tensor<8x20x24xf32>"
    source = f"""
      func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
        %y = linalg.generic {{
            indexing_maps = [affine_map<(i, m, n, k) -> (m, k)>, affine_map<(i, m, n, k) -> (k, n)>,
                             affine_map<(i, m, n, k) -> (i, m, n)>],
            iterator_types = ["parallel", "parallel", "parallel", "reduction"]}}
            ins(%a, %b : {a}, {b}) outs(%c : {c}) {{
        ^bb0(%x: f32, %w: f32, %sum: f32):
          %product = arith.mulf %x, %w : f32
          %next = arith.addf %product, %sum : f32
          linalg.yield %next : f32
        }} -> {c}
        return %y : {c}
      }}"""
    x, w, start = (random_array(rng, s, "f32") for s in [(20, 32), (32, 24), (8, 20, 24)])
    inputs = positional(x, w, start)
    (got,) = DenseRun(device, source, inputs)(inputs)
    assert_matches(got, x.astype(np.float64) @ w.astype(np.float64) + start, "f32")


@pytest.mark.parametrize("rows", ["?", "1"])
def test_a_reduction_may_keep_its_axis(device, rng, rows):
    """The result's map has a zero for that axis. So has that of an argmax."""
    source = f"""
      #all = affine_map<(i, j) -> (i, j)>
      #kept = affine_map<(i, j) -> (i, 0)>
      !x = tensor<{rows}x45xf32>
      !y = tensor<{rows}x1xf32>
      !at = tensor<{rows}x1xi64>
      func.func @main(%x: !x, %like: !y, %none: !at) -> (!y, !at) {{
        %lowest = arith.constant -7.0 : f32
        %start = linalg.fill ins(%lowest : f32) outs(%like : !y) -> !y
        %sums = linalg.generic {{indexing_maps = [#all, #kept],
                                iterator_types = ["parallel", "reduction"]}}
            ins(%x : !x) outs(%start : !y) {{
        ^bb0(%term: f32, %sum: f32):
          %next = arith.addf %term, %sum : f32
          linalg.yield %next : f32
        }} -> !y
        %best:2 = linalg.generic {{indexing_maps = [#all, #kept, #kept],
                                  iterator_types = ["parallel", "reduction"]}}
            ins(%x : !x) outs(%start, %none : !y, !at) {{
        ^bb0(%term: f32, %most: f32, %at: i64):
          %j = linalg.index 1 : index
          %here = arith.index_cast %j : index to i64
          %value = arith.maximumf %term, %most : f32
          %beats = arith.cmpf ogt, %term, %most : f32
          %index = arith.select %beats, %here, %at : i64
          linalg.yield %value, %index : f32, i64
        }} -> (!y, !at)
        return %sums, %best#1 : !y, !at
      }}"""
    x = random_array(rng, (1 if rows == "1" else 19, 45), "f32")
    sums, at = call(device, source, x, x[:, :1].copy(), np.full((len(x), 1), -1))
    assert_matches(sums, x.sum(1, np.float64, keepdims=True) - 7, "f32")
    np.testing.assert_array_equal(at, x.argmax(1, keepdims=True), strict=True)


def test_an_embedding_may_assert_its_bounds(device, rng):
    source = """
      func.func @main(%table: tensor<11x8xf32>, %ids: tensor<4xi64>) -> tensor<4x8xf32> {
        %size = arith.constant 11 : index
        %empty = tensor.empty() : tensor<4x8xf32>
        %y = linalg.generic {
            indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
            iterator_types = ["parallel", "parallel"]}
            ins(%ids : tensor<4xi64>) outs(%empty : tensor<4x8xf32>) {
        ^bb0(%id: i64, %unused: f32):
          %row = arith.index_cast %id : i64 to index
          %column = linalg.index 1 : index
          %inside = arith.cmpi slt, %row, %size : index
          cf.assert %inside, "no such token"
          %element = tensor.extract %table[%row, %column] : tensor<11x8xf32>
          linalg.yield %element : f32
        } -> tensor<4x8xf32>
        return %y : tensor<4x8xf32>
      }"""
    table, ids = random_array(rng, (11, 8), "f32"), np.array([10, 0, 11, 3])
    (got,) = call(device, source, table, ids)
    np.testing.assert_array_equal(got, np.vstack([table, np.zeros(8)])[ids])


def test_sizes_may_be_computed_as_integers(device, rng):
    """A view is a reshape to a list of sizes, and a broadcast takes the greater of two."""
    source = """
      !x = tensor<?x6xf32>
      !y = tensor<?x3xf32>
      func.func @main(%x: !x, %other: !x) -> (!y, tensor<2xi64>) {
        %c0 = arith.constant 0 : index
        %zero = arith.constant 0 : i64
        %two = arith.constant 2 : i64
        %three = arith.constant 3 : i64
        %first = tensor.dim %x, %c0 : !x
        %second = tensor.dim %other, %c0 : !x
        %rows = arith.maxui %first, %second : index
        %empty = tensor.empty(%rows) : !x
        %sum = linalg.add ins(%x, %other : !x, !x) outs(%empty : !x) -> !x
        %number = arith.index_cast %rows : index to i64
        %is_given = arith.cmpi sge, %number, %zero : i64
        cf.assert %is_given, "a negative size"
        %is_inferred = arith.cmpi slt, %number, %zero : i64
        %given = arith.select %is_inferred, %three, %number : i64
        %twice = arith.muli %given, %two : i64
        %shape = tensor.from_elements %twice, %three : tensor<2xi64>
        %y = tensor.reshape %sum(%shape) : (!x, tensor<2xi64>) -> !y
        return %y, %shape : !y, tensor<2xi64>
      }"""
    x, other = random_array(rng, (2, 7, 6), "f32")
    got, shape = call(device, source, x, other)
    np.testing.assert_array_equal(got, (x + other).reshape(14, 3), strict=True)
    np.testing.assert_array_equal(shape, [14, 3])
    with pytest.raises(vx.VortexError, match="'arg1'"):
        call(device, source, x, other[:5])


def test_both_factors_may_join_a_batch_with_heads(device, rng):
    source = """
      !heads = tensor<?x2x8x8xf32>
      !flat = tensor<?x8x8xf32>
      func.func @main(%q: !heads, %k: !heads) -> !flat {
        %left = tensor.collapse_shape %q [[0, 1], [2], [3]] : !heads into !flat
        %right = tensor.collapse_shape %k [[0, 1], [2], [3]] : !heads into !flat
        %y = vortex.matmul %left, %right : !flat, !flat -> !flat
        return %y : !flat
      }"""
    q, k = random_array(rng, (2, 3, 2, 8, 8), "f32")
    (got,) = call(device, source, q, k)
    assert_matches(got, (q.astype(np.float64) @ k).reshape(6, 8, 8), "f32")
    with pytest.raises(vx.VortexError, match=r"they are 6 and 4, since .*'arg0'.*'arg1'"):
        call(device, source, q, k[:2])


def test_an_epilogue_may_call_a_function(device, rng):
    source = """
      func.func private @square(%x: f32) -> f32 {
        %y = arith.mulf %x, %x : f32
        return %y : f32
      }
      func.func @main(%a: tensor<5x16xf16>, %b: tensor<16x8xf16>) -> tensor<5x8xf32> {
        %y = vortex.matmul %a, %b : tensor<5x16xf16>, tensor<16x8xf16> -> tensor<5x8xf32> epilogue {
        ^bb0(%row: index, %column: index, %sum: f32):
          %square = func.call @square(%sum) : (f32) -> f32
          vortex.yield %square : f32
        }
        return %y : tensor<5x8xf32>
      }"""
    a, b = random_array(rng, (5, 16), "f16"), random_array(rng, (16, 8), "f16")
    assert_matches(call(device, source, a, b)[0], (a.astype(np.float64) @ b) ** 2, "f32")


def test_a_view_may_infer_a_size_beside_a_dynamic_one(device, rng):
    source = """
      !x = tensor<?x?x6xf32>
      func.func @main(%x: !x) -> tensor<?x4x?xf32> {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c4 = arith.constant 4 : index
        %c6 = arith.constant 6 : index
        %batch = tensor.dim %x, %c0 : !x
        %tokens = tensor.dim %x, %c1 : !x
        %rows = arith.muli %batch, %tokens : index
        %all = arith.muli %rows, %c6 : index
        %given = arith.muli %batch, %c4 : index
        %rest = arith.divsi %all, %given : index
        %shape = tensor.from_elements %batch, %c4, %rest : tensor<3xindex>
        %y = tensor.reshape %x(%shape) : (!x, tensor<3xindex>) -> tensor<?x4x?xf32>
        return %y : tensor<?x4x?xf32>
      }"""
    x = random_array(rng, (3, 10, 6), "f32")
    np.testing.assert_array_equal(call(device, source, x)[0], x.reshape(3, 4, -1), strict=True)
    with pytest.raises(vx.VortexError, match="they are 162 and 156"):
        call(device, source, x[:, :9].copy())
