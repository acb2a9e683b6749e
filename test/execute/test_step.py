"""Whole decode steps: score, select, attend."""

import numpy as np
import pytest

import vortex_ctypes as vx
from cuda_driver import Driver
from formulas import count_launches
from generate import make_inputs, make_table, mixed_table, token_major
from harness import Run, expect_contained, same_bits
from paged_ir import Tiles
from reference import Table
from replay import check_replays_as_rows_grow
from selection_ir import Rule, SelectingFunction

RULE = Rule(5, 0.1, 1, 1)


def step(formula, *results, rule=RULE, size=32):
    f = SelectingFunction(page_size=8)
    f.table()
    q = f.argument("q", Tiles("batched", 4, size))
    high, low = (f.argument(name, Tiles("paged", 1, size)) for name in ("high", "low"))
    if formula == "centroid":
        f.product("gemv", "scores", f.reduce("mean", "mean", q, 1), high)
    else:
        f.map("terms", "maximumf(a * b, a * c)", q, high, low)
        f.reduce("scores", "max", f.reduce("bounds", "sum", "terms", 2), 1)
    k, v = f.argument("k", Tiles("paged", 8, size)), f.argument("v", token_major(8, size, heads=2))
    f.attention("out", q, k, v, table=f.topk("kept", "scores", rule))
    return f.returns(*results)


def step_inputs(rng, f, table):
    """Scores are exact, so no rounding error changes what is kept."""
    exact = make_inputs(rng, f, table, integers=True)
    return make_inputs(rng, f, table) | {name: exact[name] for name in ("q", "high", "low")}


@pytest.mark.parametrize(
    "f", [step("centroid", "out"), step("quest", "kept", "out")], ids=["centroid", "quest"]
)
def test_step(device, rng, f):
    run = device.check(f, step_inputs(rng, f, mixed_table(rng, page_size=8)))
    first = run.results()[-1][0]
    run.update({})
    run.execute()
    assert same_bits(run.results()[-1][0], first)


def test_a_bad_page_that_is_kept(device, rng):
    f, table = step("centroid", "out"), mixed_table(rng, page_size=8)
    inputs = step_inputs(rng, f, table)
    table.indices[table.indptr[4] - 1] = 2**31 - 1
    expect_contained(Run(device, f, inputs, unchecked=True), str(2**31 - 1))


@pytest.mark.devices("cpu")
def test_kernels_and_workspace(device):
    f = step("quest", "out", rule=Rule(30, schedule="warps = 16"))
    assert count_launches(f, "sm_90a") == 3
    small, large = (
        vx.Profile(device.load(f), f.name, rows=8, pages=pages).workspace_bytes
        for pages in (2**12, 2**20)
    )
    assert large - small == 4 * (2**20 - 2**12)


@pytest.mark.devices("cuda", "cuda-sm_80")
@pytest.mark.parametrize("rows", [6, 600])
def test_replay_as_rows_grow(device, rng, rows):
    f = step("quest", "kept", "out")
    check_replays_as_rows_grow(device, rng, f, step_inputs, rows, evenness=0.3)


@pytest.mark.devices("cuda")
def test_attention_starts_while_the_kept_rows_still_change(device, rng):
    """A few small blocks select from many rows, so attention finds the last replay's table."""
    rows, length, most = 600, 200, 24
    f = SelectingFunction(page_size=8)
    f.table()
    scores = f.argument("scores", Tiles("ragged", 1, 1, "f32"))
    q = f.argument("q", Tiles("batched", 4, 16))
    k, v = (f.argument(name, Tiles("paged", 8, 16)) for name in "kv")
    rule = Rule(most, keep_last=1, schedule="warps = 1, blocks = 1")
    f.returns(f.attention("out", q, k, v, table=f.topk("kept", scores, rule, budgets=f.budgets())))

    even, uneven = np.full(rows, most), rng.integers(0, most + 1, rows)
    swapped = np.concatenate([uneven[:-50], uneven[:-51:-1]])
    table = make_table(rng, [length] * rows, page_size=8)
    inputs = make_inputs(rng, f, table) | {"budgets": even.astype(np.int32)}
    driver, run = Driver(), Run(device, f, inputs)
    with driver.stream() as stream:
        graph = driver.capture(stream, lambda: run.call.execute(stream.value))
        for budgets in (even, even, uneven, uneven, swapped, even // 2, 0 * even):
            grown = Table(table.indptr, table.indices, rng.integers(1, 9, rows))
            run.update({"kv": grown, "budgets": budgets.astype(np.int32)})
            driver.call("cuGraphLaunch", graph, stream)
            device.context.synchronize(stream.value)
            run.verify()
        driver.call("cuGraphExecDestroy", graph)
