"""`map`, `reduce` inside a tile and `store`, one op at a time."""

import itertools

import numpy as np
import pytest

from formula_ir import Formula
from formulas import FUNCTIONS, REDUCTIONS, formula
from generate import ELEMENTS, make_inputs, make_table, mixed_table, token_major
from harness import Run
from paged_ir import Tiles
from reference import Table


def test_operands_of_every_format_broadcast(device, rng):
    f = formula(q=("batched", 3, 1), k=("paged", 1, 20, "f16"), s=("ragged", 1, 1, "f32"))
    f.argument("all", Tiles("paged", 3, 20, "f8E4M3FN"))
    f.returns(f.map("y", "a * b + c - d", "q", "k", "s", "all"))
    device.check_random(rng, f, mixed_table(rng, start=2), exact=True)


@pytest.mark.parametrize("element", ELEMENTS[:2] + ELEMENTS[3:])
def test_a_result_is_rounded_once_and_fp8_saturates(device, rng, element):
    f = formula(x=("paged", 2, 9, "f32"))
    f.returns(f.map("y", "a * a * a * a * 257", "x", element=element))
    device.check_random(rng, f, mixed_table(rng), exact=True)


@pytest.mark.parametrize("lengths", [False, True])
def test_a_map_knows_where_it_is(device, rng, lengths):
    f = formula(page_size=4, x=("paged", 3, 5), s=("paged", 1, 1), q=("batched", 1, 1))
    f.returns(
        f.map("place", "line + 4 * column + 32 * position", "x"),
        f.map("size", "line + column + tokens + 1000 * pages", "s"),
        f.map("rows", "tokens + 1000 * pages", "q"),
    )
    table = mixed_table(rng, page_size=4 * lengths, start=3)
    device.check_random(rng, f, table, exact=True)


def test_a_completed_page_is_a_row_of_its_own(device, rng):
    f = Formula(page_size=4)
    f.completed_pages("done", f.slots(), kv_heads=2)
    pool = f.argument("pool", Tiles("paged", 1, 2, "f32"))
    f.store(
        f.map("y", "a + position + 10 * pages + 100 * tokens", pool, table="done"), pool, "done"
    )
    inputs = {"loc": np.array([3, 4, -1, 11]), "pool": np.ones((6, 1, 2), np.float32)}
    device.check(f, inputs, exact=True)


def test_a_map_uses_scalars_from_outside(device, rng):
    f = formula(x=("paged", 1, 3))
    f.argument("gain", "f32")
    f.returns(f.map("y", "a * (gain + 1)", "x"), f.map("z", "gain", "x"))
    inputs = make_inputs(rng, f, mixed_table(rng))
    device.check(f, inputs | {"gain": np.array(3, np.float32)}, exact=True)


BINARY = ["atan2", "copysign", "maximumf", "maxnumf", "minimumf", "minnumf", "powf", "remf"]
PREDICATES = ["isfinite", "isinf", "isnan", "isnormal"]
CALLS = [
    *(f"{name}(a)" for name in FUNCTIONS if name not in [*BINARY, *PREDICATES, "fma", "where"]),
    *(f"{name}(a, b)" for name in BINARY),
    *(f"where({name}(a), 1, 0)" for name in PREDICATES),
]


@pytest.mark.parametrize("part", range(4))
def test_math_functions_hold_over_all_of_f32(device, rng, part):
    edges = [0, 1e-30, 1e-4, 0.5, 1, 1.0001, 2, 3, np.pi, 9.5, 80, 1e7, 3e38, np.inf, np.nan]
    pairs = list(itertools.product([*edges, *np.negative(edges)], repeat=2))
    wide = rng.standard_normal((124, 2)) * 10.0 ** rng.integers(-1, 3, (124, 2))
    x, y = np.concatenate([pairs, wide]).astype(np.float32).T.reshape(2, -1, 1, 2)
    f = formula(x=("paged", 1, 2, "f32"), y=("paged", 1, 2, "f32"))
    f.unfused, calls = True, CALLS[part::4]
    f.returns(*(f.map(f"f{i}", call, "x", "y") for i, call in enumerate(calls)))
    run = Run(device, f, {"kv": Table([0, len(x)], range(len(x))), "x": x, "y": y})
    run.execute()
    for call, [got] in zip(calls, run.results(), strict=True):
        with np.errstate(all="ignore"):
            want = eval(call, FUNCTIONS | {"a": np.float64(x), "b": np.float64(y)})
            want = want.astype(np.float32)
        wrong = ~np.isclose(got, want, rtol=1e-5, atol=1e-37, equal_nan=True)
        assert not wrong.any(), (call, np.c_[x[wrong], y[wrong], got[wrong], want[wrong]][:8])


@pytest.mark.parametrize(
    "tiles",
    [
        Tiles("paged", 16, 128),
        Tiles("ragged", 7, 9, "f32"),
        Tiles("batched", 5, 1, "f16"),
        Tiles("paged", 1, 1, "f8E5M2"),
        token_major(3, 40, "f8E4M3FN", heads=2),
    ],
    ids=str,
)
@pytest.mark.parametrize("axis", [1, 2])
def test_reductions(device, rng, tiles, axis):
    f = formula(x=tiles)
    f.returns(*(f.reduce(kind, kind, "x", axis) for kind in REDUCTIONS))
    device.check_random(rng, f, make_table(rng, [3, 0, 18]))


@pytest.mark.parametrize("axis", [1, 2])
def test_extremes_pass_nan_on_and_never_take_padding(device, rng, axis):
    f = formula(x=("paged", 5, 7))
    f.map("below", "-1 - absf(a)", "x")
    f.map("above", "1 + absf(a)", "x")
    f.returns(f.reduce("high", "max", "below", axis), f.reduce("low", "min", "above", axis))
    inputs = make_inputs(rng, f, mixed_table(rng), integers=True)
    inputs["x"][::3, 4, 2] = np.nan
    inputs["x"][1::3] = np.inf
    device.check(f, inputs, exact=True)


@pytest.mark.parametrize("format_", ["batched", "ragged", "paged"])
def test_a_store_rounds_to_its_pool(device, rng, format_):
    f = formula(x=(format_, 3, 12, "f32"), y=("paged", 3, 12), z=token_major(3, 12, "f8E4M3FN", 2))
    f.store("x", "y")
    f.store("x", "z")
    inputs = make_inputs(rng, f, mixed_table(rng))
    inputs["x"] *= 300
    device.check(f, inputs, exact=True)
