"""Dense kernels that are not products of matrices, at sizes on both sides of a tile's edge."""

import numpy as np
import pytest

from dense import INTEGERS, assert_matches, random_array, run
from reference import DTYPES

SHAPES = [(1, 1), (3, 7), (37, 130), (5, 256), (0, 4), (4, 0)]


def each_source(template):
    """Yields a source and a shape: static for each shape, and one dynamic source for all."""
    for rows, columns in SHAPES:
        for r, c in ((rows, columns), ("?", "?")):
            yield template.replace("ROWS", str(r)).replace("COLUMNS", str(c)), (rows, columns)


@pytest.mark.parametrize("element", ["bf16", "f32", "i8"])
def test_transpose(device, rng, element):
    template = """
    func.func @main(%x: tensor<ROWSxCOLUMNSxT> {vortex.name = "x"},
                    %like: tensor<COLUMNSxROWSxT> {vortex.name = "like"})
        -> tensor<COLUMNSxROWSxT> {
      %y = linalg.transpose ins(%x : tensor<ROWSxCOLUMNSxT>)
          outs(%like : tensor<COLUMNSxROWSxT>) permutation = [1, 0]
      return %y : tensor<COLUMNSxROWSxT>
    }""".replace("xT>", f"x{element}>")
    for source, shape in each_source(template):
        x, like = random_array(rng, shape, element), random_array(rng, shape[::-1], element)
        (got,) = run(device, source, {"x": x, "like": like})
        assert_matches(got, x.T.astype(np.float64), element, exact=True)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_maximum_ignores_the_padding(device, rng, axis):
    template = """
    func.func @main(%x: tensor<ROWSxCOLUMNSxf32> {vortex.name = "x"},
                    %start: tensor<KEPTxf32> {vortex.name = "start"}) -> tensor<KEPTxf32> {
      %y = linalg.reduce { arith.maximumf } ins(%x : tensor<ROWSxCOLUMNSxf32>)
          outs(%start : tensor<KEPTxf32>) dimensions = [AXIS]
      return %y : tensor<KEPTxf32>
    }""".replace("KEPT", "ROWS" if axis else "COLUMNS").replace("AXIS", str(axis))
    for source, shape in each_source(template):
        x = -1 - np.abs(random_array(rng, shape, "f32"))
        start = np.full(shape[1 - axis], -9, np.float32)
        (got,) = run(device, source, {"x": x, "start": start})
        assert_matches(got, x.max(axis, initial=-9), "f32", exact=True)


def test_a_sum_of_everything(device, rng):
    template = """
    func.func @main(%x: tensor<ROWSxCOLUMNSxi32> {vortex.name = "x"},
                    %start: tensor<i32> {vortex.name = "start"}) -> tensor<i32> {
      %y = linalg.reduce { arith.addi } ins(%x : tensor<ROWSxCOLUMNSxi32>)
          outs(%start : tensor<i32>) dimensions = [0, 1]
      return %y : tensor<i32>
    }"""
    for source, shape in each_source(template):
        x = random_array(rng, shape, "i32")
        (got,) = run(device, source, {"x": x, "start": np.array(5, np.int32)})
        assert got == x.sum() + 5


def test_a_read_outside_a_tensor_gives_zero(device, rng):
    template = """
    #same = affine_map<(i, j) -> (i, j)>
    func.func @main(%ids: tensor<ROWSxCOLUMNSxi32> {vortex.name = "ids"},
                    %table: tensor<?x3xi32> {vortex.name = "table"}) -> tensor<ROWSxCOLUMNSxi32> {
      %y = linalg.generic {indexing_maps = [#same], iterator_types = ["parallel", "parallel"]}
          outs(%ids : tensor<ROWSxCOLUMNSxi32>) {
      ^bb0(%id: i32):
        %row = arith.index_cast %id : i32 to index
        %column = linalg.index 0 : index
        %element = tensor.extract %table[%row, %column] : tensor<?x3xi32>
        linalg.yield %element : i32
      } -> tensor<ROWSxCOLUMNSxi32>
      return %y : tensor<ROWSxCOLUMNSxi32>
    }"""
    table = random_array(rng, (20, 3), "i32")
    padded = np.pad(table, ((5, 5), (0, 40)))
    for source, shape in each_source(template):
        ids = rng.integers(-5, 25, shape).astype(np.int32)
        (got,) = run(device, source, {"ids": ids, "table": table})
        np.testing.assert_array_equal(got, padded[ids + 5, np.arange(shape[0])[:, None]])


@pytest.mark.seeds(12)
def test_random_einsums(device, seed):
    """Any order of axes, any of them dynamic, and any number of them summed."""
    rng = np.random.default_rng(seed)
    loops = "abcd"[: rng.integers(2, 5)]
    sizes = {loop: int(rng.choice([1, 2, 3, 8, 17, 40])) for loop in loops}
    dynamic = {loop for loop in loops if rng.random() < 0.3}
    lhs, rhs, result = (
        "".join(x for x in rng.permutation([*loops]) if rng.random() < 0.7) for _ in range(3)
    )
    lhs += "".join(loop for loop in loops if loop not in lhs + rhs)
    narrow, wide = [("bf16", "f32"), ("f32", "f32"), ("i8", "i32")][seed % 3]
    operands = {"x": (lhs, narrow), "y": (rhs, narrow), "start": (result, wide)}

    inputs, types, maps = {}, [], []
    for name, (axes, element) in operands.items():
        shape = [sizes[axis] for axis in axes]
        inputs[name] = np.asarray(rng.integers(-3, 4, shape), (DTYPES | INTEGERS)[element])
        declared = "".join("?x" if axis in dynamic else f"{sizes[axis]}x" for axis in axes)
        types.append(f"tensor<{declared}{element}>")
        maps.append(f"affine_map<({', '.join(loops)}) -> ({', '.join(axes)})>")
    iterators = ", ".join('"parallel"' if loop in result else '"reduction"' for loop in loops)
    widen = {"bf16": "extf", "f32": "bitcast", "i8": "extsi"}[narrow]
    arguments = ", ".join(
        f'%{name}: {type_} {{vortex.name = "{name}"}}'
        for name, type_ in zip(operands, types, strict=True)
    )
    source = f"""
    func.func @main({arguments}) -> {types[2]} {{
      %z = linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = [{iterators}]}}
          ins(%x, %y : {types[0]}, {types[1]}) outs(%start : {types[2]}) {{
      ^bb0(%p: {narrow}, %q: {narrow}, %sum: {wide}):
        %wide_p = arith.{widen} %p : {narrow} to {wide}
        %wide_q = arith.{widen} %q : {narrow} to {wide}
        %product = arith.mul{wide[0]} %wide_p, %wide_q : {wide}
        %next = arith.add{wide[0]} %sum, %product : {wide}
        linalg.yield %next : {wide}
      }} -> {types[2]}
      return %z : {types[2]}
    }}"""
    x, y, start = (array.astype(np.float64) for array in inputs.values())
    (got,) = run(device, source, inputs)
    np.testing.assert_array_equal(got, start + np.einsum(f"{lhs},{rhs}->{result}", x, y), source)
