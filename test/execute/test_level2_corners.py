"""Level-2 bodies and schedules that are valid, but far from what the ops produce."""

import numpy as np
import pytest

import vortex_ctypes as vx
from generate import make_inputs, mixed_table
from harness import Run
from paged_ir import Function, Linalg, Tiles

# Such kernels may spill, which is no fault of theirs.
pytestmark = pytest.mark.usefixtures("may_spill")


@pytest.fixture
def may_spill(device):
    device.assemble_programs = lambda: None


def level2(inputs, outputs, lines, schedule=""):
    """Each tile is given as its lines and columns of f32. `q` is batched."""
    f = Function()
    f.table()
    for name, tile in inputs.items():
        f.argument(name, Tiles("batched" if name == "q" else "paged", *tile, "f32"))
    results = {name: Tiles("ragged", *tile, "f32") for name, tile in outputs.items()}
    f.rows(list(inputs), results, lines, schedule=schedule)
    return f.returns(*outputs)


def pages(axes, **sizes):
    body = Linalg(**sizes)
    body.declare("k.tile", axes, "f32")
    return body


def check(device, rng, f, reference, exact=True):
    device.check_random(rng, f, mixed_table(rng), reference, exact=exact)


@pytest.mark.parametrize(
    "schedule",
    [
        "tile = [1, 1, 1], stages = 16",
        "tile = [1, 8, 64], lanes = 1, warps = 1, stages = 1",
        "tile = [64, 1, 4], lanes = 2, warps = 3, stages = 3",
        "tile = [2, 4, 32], lanes = 4, warps = 32, stages = 4",
        "tile = [4, 2, 16], lanes = 32, stages = 16, blocks = 3",
    ],
)
def test_extreme_schedules(device, rng, schedule):
    body = pages("pd", g=3, d=40)
    body.declare("q.tile", "gd", "f32")
    body.contract("out.tile", "pg", "k.tile", "q.tile")
    f = level2({"q": (3, 40), "k": (1, 40)}, {"out": (1, 3)}, body.lines, schedule)
    check(device, rng, f, lambda q, k: [(q * k).sum(2)])


@pytest.mark.parametrize("element", ["i8", "i64", "index"])
@pytest.mark.parametrize(
    ("combiner", "start", "reduce"), [("maxsi", -99, np.max), ("minsi", 99, np.min)]
)
def test_integer_reductions(device, rng, element, combiner, start, reduce):
    body = pages("pd", d=11)
    narrow = {"i8": "trunci", "i64": "extsi", "index": "index_cast"}[element]
    widen = {"i8": "extsi", "i64": "trunci", "index": "index_cast"}[element]
    step = [
        "%word = arith.fptosi %a : f32 to i32",
        f"%term = arith.{narrow} %word : i32 to {element}",
        f"%value = arith.{combiner} %acc, %term : {element}",
    ]
    body.generic("best", "p", ["k.tile"], step, start=str(start), element=element)
    body.lines += [
        "%empty = tensor.empty(%pages) : tensor<?xf32>",
        f"%out.tile = linalg.map ins(%best : tensor<?x{element}>) outs(%empty : tensor<?xf32>)",
        f"(%x: {element}, %unused: f32) {{",
        f"  %word = arith.{widen} %x : {element} to i32",
        "  %value = arith.sitofp %word : i32 to f32",
        "  linalg.yield %value : f32",
        "}",
    ]
    f = level2({"k": (1, 11)}, {"out": (1, 1)}, body.lines)
    check(device, rng, f, lambda k: [reduce(k, 2)])


@pytest.mark.parametrize(("columns", "schedule"), [(8, "tile = [8, 8]"), (8, ""), (11, "")])
@pytest.mark.parametrize("term", ["one", "position"])
def test_sum_of_terms_that_ignore_the_input(device, rng, term, columns, schedule):
    body = pages("pd", d=columns)
    step = [
        "%one = arith.constant 1.0 : f32",
        "%index = linalg.index 1 : index",
        "%word = arith.index_cast %index : index to i32",
        "%position = arith.sitofp %word : i32 to f32",
        f"%value = arith.addf %acc, %{term} : f32",
    ]
    body.generic("out.tile", "p", ["k.tile"], step, start="0.0")
    f = level2({"k": (1, columns)}, {"out": (1, 1)}, body.lines, schedule)
    total = columns if term == "one" else sum(range(columns))
    check(device, rng, f, lambda k: [np.full(len(k), total)])


def test_index_of_pages_counts_from_the_start_of_the_range(device, rng):
    """Rows may be cut anywhere, so only the sum with `%from` has a meaning."""
    body = pages("p")
    step = [
        "%index = linalg.index 0 : index",
        "%position = arith.addi %index, %from : index",
        "%word = arith.index_cast %position : index to i32",
        "%value = arith.sitofp %word : i32 to f32",
    ]
    body.generic("out.tile", "p", ["k.tile"], step)
    f, table = level2({"k": (1, 1)}, {"out": (1, 1)}, body.lines, "tile = [2]"), mixed_table(rng)
    run = Run(device, f, make_inputs(rng, f, table))
    run.execute()
    positions = table.tiles("ragged")
    np.testing.assert_array_equal(run.results()[0][0][positions].ravel(), positions)


def test_integer_division_ignores_padding(device, rng):
    body = pages("pd", d=5)
    step = [
        "%word = arith.fptosi %a : f32 to i32",
        "%hundred = arith.constant 100 : i32",
        "%quotient = arith.divsi %hundred, %word : i32",
        "%value = arith.sitofp %quotient : i32 to f32",
    ]
    body.generic("out.tile", "pd", ["k.tile"], step)
    f, table = level2({"k": (1, 5)}, {"out": (1, 5)}, body.lines), mixed_table(rng)
    k = rng.integers(1, 9, (table.indices.max() + 1, 1, 5)).astype(np.float32)
    device.check(f, {"kv": table, "k": k}, lambda k: [100 // k], exact=True)


def test_tensors_without_axes(device, rng):
    body = pages("pd", d=6)
    body.declare("q.tile", "", "f32")
    body.generic("square", "", ["q.tile"], ["%value = arith.mulf %a, %a : f32"])
    body.generic("out.tile", "pd", ["k.tile", "square"], ["%value = arith.addf %a, %b : f32"])
    f = level2({"q": (1, 1), "k": (1, 6)}, {"out": (1, 6)}, body.lines)
    check(device, rng, f, lambda q, k: [k + q * q])


@pytest.mark.parametrize("schedule", ["", "tile = [2, 2, 4]"])
def test_reduction_to_a_tensor_without_axes(device, rng, schedule):
    body = pages("p", i=3, j=6)
    body.declare("q.tile", "ij", "f32")
    body.sum("total", "", "q.tile")
    body.generic("out.tile", "p", ["k.tile", "total"], ["%value = arith.addf %a, %b : f32"])
    f = level2({"q": (3, 6), "k": (1, 1)}, {"out": (1, 1)}, body.lines, schedule)
    check(device, rng, f, lambda q, k: [k + q.sum((1, 2), keepdims=True)])


@pytest.mark.parametrize("schedule", ["", "tile = [2, 4]"])
def test_two_results_of_one_op(device, rng, schedule):
    lines = """
      %zero = arith.constant 0.0 : f32
      %empty = tensor.empty(%pages) : tensor<?xf32>
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
      %sum.tile, %max.tile = linalg.reduce ins(%k.tile, %k.tile : tensor<?x9xf32>, tensor<?x9xf32>)
          outs(%zeros, %zeros : tensor<?xf32>, tensor<?xf32>) dimensions = [1]
        (%a: f32, %b: f32, %sum: f32, %max: f32) {
          %new_sum = arith.addf %sum, %a : f32
          %new_max = arith.maximumf %b, %max : f32
          linalg.yield %new_sum, %new_max : f32, f32
        }""".splitlines()
    f = level2({"k": (1, 9)}, {"sum": (1, 1), "max": (1, 1)}, lines, schedule)
    check(device, rng, f, lambda k: [k.sum(2), k.max(2).clip(0)])


def test_named_ops(device, rng):
    lines = """
      %e0 = tensor.empty(%pages) : tensor<?x5x3xf32>
      %wide = linalg.broadcast ins(%k.tile : tensor<?x5xf32>) outs(%e0 : tensor<?x5x3xf32>)
          dimensions = [2]
      %e1 = tensor.empty(%pages) : tensor<3x?x5xf32>
      %turned = linalg.transpose ins(%wide : tensor<?x5x3xf32>) outs(%e1 : tensor<3x?x5xf32>)
          permutation = [2, 0, 1]
      %square = linalg.map { arith.mulf }
          ins(%turned, %turned : tensor<3x?x5xf32>, tensor<3x?x5xf32>) outs(%e1 : tensor<3x?x5xf32>)
      %one = arith.constant 1.0 : f32
      %e2 = tensor.empty(%pages) : tensor<?x3xf32>
      %ones = linalg.fill ins(%one : f32) outs(%e2 : tensor<?x3xf32>) -> tensor<?x3xf32>
      %out.tile = linalg.contract indexing_maps = [affine_map<(p, g, d) -> (g, p, d)>,
          affine_map<(p, g, d) -> (g, d)>, affine_map<(p, g, d) -> (p, g)>]
          ins(%square, %q.tile : tensor<3x?x5xf32>, tensor<3x5xf32>)
          outs(%ones : tensor<?x3xf32>) -> tensor<?x3xf32>""".splitlines()
    f = level2({"q": (3, 5), "k": (1, 5)}, {"out": (1, 3)}, lines)
    check(device, rng, f, lambda q, k: [(k * k * q).sum(2) + 1])


def test_chain_of_diamonds(device, rng):
    body, last = pages("pij", i=4, j=4), "k.tile"
    for i in range(40):
        body.generic(f"negated{i}", "pij", [last], ["%value = arith.negf %a : f32"])
        name = f"x{i}" if i < 39 else "out.tile"
        body.generic(name, "pji", [last, f"negated{i}"], ["%value = arith.maximumf %a, %b : f32"])
        body.declare(last := name, "pij", "f32")
    f = level2({"k": (4, 4)}, {"out": (4, 4)}, body.lines)
    check(device, rng, f, lambda k: [np.abs(k)])


def test_chain_of_reductions_in_loops(device, rng):
    """Each maximum is needed inside the loops of all later ones."""
    body, last, depth = pages("pd", d=6), "k.tile", 14
    for i in range(depth):
        body.max(f"max{i}", "p", last)
        name = f"x{i}" if i < depth - 1 else "out.tile"
        body.generic(name, "pd", [f"max{i}", last], ["%value = arith.subf %a, %b : f32"])
        last = name

    def reference(k):
        for _ in range(depth):
            k = k.max(2, keepdims=True) - k
        return [k]

    schedule = f"tile = {[1] + [4] * (depth + 1)}"
    check(device, rng, level2({"k": (1, 6)}, {"out": (1, 6)}, body.lines, schedule), reference)


def test_rows_that_store_nothing(device):
    f = Function()
    f.table()
    f.argument("k", Tiles("paged", 1, 8))
    f.rows(["k"], {}, [])
    program = vx.Program(str(f), device.target)
    assert [p.access for p in vx.Module(device.context, program).parameters("main")] == ["read"] * 2


@pytest.mark.parametrize("schedule", ["", "tile = [2, 8, 8], stages = 3"])
def test_transpose_in_place(device, rng, schedule):
    body = pages("pij", i=6, j=6)
    body.generic("turned", "pji", ["k.tile"], ["%value = arith.negf %a : f32"])
    tiles = Tiles("paged", 6, 6, "f32")
    f = Function()
    f.table()
    f.argument("k", tiles)
    store = (
        "tile.store paged %turned, %k.memory[%kv, %row, %from, %to]"
        f" : {tiles.tensor}, {tiles.memref}, {f.table_type}"
    )
    f.rows(["k"], {}, [*body.lines, store], schedule=schedule)
    table = mixed_table(rng)
    table.indices[:] = rng.permutation(len(table.indices))
    k = rng.standard_normal((len(table.indices), 6, 6), np.float32)
    run = Run(device, f, {"kv": table, "k": k})
    run.execute()
    want, used = k.copy(), table.tiles("paged")
    want[used] = -k[used].transpose(0, 2, 1)
    run.verify_arguments({"kv": table, "k": want})
