"""Steps whose attention selects for itself, as on Hopper and in the emulator.

The number of rows decides between clusters of 8, 4 and 2 blocks, single blocks, and small ones.
"""

import numpy as np
import pytest

from formulas import count_launches
from generate import make_inputs, make_table
from harness import Run, expect_contained, same_bits
from paged_ir import Tiles
from random_chains import Anything
from reference import Table
from replay import check_replays_as_rows_grow
from selection_ir import Rule, SelectingFunction

pytestmark = pytest.mark.devices("emulated", "cuda")

PAGE_SIZE = 8
RULE = Rule(70, keep_first=1, keep_last=2)


def step(rule=RULE, heads=4, size=32, *, width=128, budgets=False, **attention):
    """With summaries of the default `width`, a block takes over the last 256 pages of its row."""
    f = SelectingFunction(page_size=PAGE_SIZE)
    f.table()
    probe = f.argument("probe", Tiles("batched", 1, width))
    f.product("gemv", "scores", probe, f.argument("summary", Tiles("paged", 1, width)))
    kept = f.topk("kept", "scores", rule, budgets=f.budgets() if budgets else "")
    return attend(f, kept, heads, size, **attention)


def attend(f, kept, heads=4, size=32, **attention):
    q = f.argument("q", Tiles("batched", heads, size))
    k, v = (f.argument(name, Tiles("paged", PAGE_SIZE, size)) for name in "kv")
    f.attention("out", q, k, v, table=kept, **attention)
    return f.returns("out", *filter(None, [attention.get("log_sum_exp")]))


def step_along_row(chain):
    """`chain` makes the scores from four heads' logits."""
    f = Anything(page_size=PAGE_SIZE)
    f.table()
    probe = f.argument("probe", Tiles("batched", 4, 128))
    f.product("gemm", "logits", probe, f.argument("summary", Tiles("paged", 1, 128)))
    return attend(f, f.topk("kept", chain(f, "logits"), RULE))


def centre(f, x, name="centred"):
    return f.map(name, "a - b", x, f.along_row(f"{name}_top", "max", x, skip_last=1))


def best_centred(f, x):
    return f.reduce("scores", "max", centre(f, x), 2)


def softmax(f, x):
    return f.along_row("scores", "softmax", f.reduce("best", "max", x, 2), scale=1e-3)


def neighbours(f, x):
    return f.reduce("scores", "sum", f.map("both", "a - b", x, f.shift("before", x, 1)), 2)


def narrowing(f, x):
    """Its temporaries take turns in the workspace, with tiles of three sizes."""
    x = f.reduce_groups("pairs", "max", centre(f, x, "wide"), 2, 2)
    return centre(f, f.reduce("best", "min", centre(f, x, "narrow"), 2), "scores")


def fold_of_a_pool(f, x):
    """What the fold takes is never stored."""
    sums = f.along_row("sums", "max", f.reduce_groups("parts", "sum", "summary", 2, 32))
    return f.reduce("scores", "max", f.map("centred", "a - b", x, sums), 2)


def step_inputs(rng, f, table):
    """Scores are exact, so no rounding error changes what is kept."""
    exact = make_inputs(rng, f, table, integers=True)
    scoring = {name: exact[name] for name in ("probe", "summary") if name in exact}
    return make_inputs(rng, f, table) | scoring


def uneven_table(rng, rows):
    """Its first rows end round what is kept and what a block takes over."""
    lengths = [300, 0, 74, 73, 1, 257, 256, 129, *rng.integers(0, 12, rows)][:rows]
    return make_table(rng, lengths, page_size=PAGE_SIZE, start=5)


def check_twice(device, f, inputs):
    run = device.check(f, inputs)
    first = run.results()[0][0]
    run.update({})
    run.execute()
    assert same_bits(run.results()[0][0], first)


@pytest.mark.parametrize("rows_per_processor", [0.01, 0.15, 0.4, 0.9, 1.5, 3.1])
def test_every_launch_shape(device, rng, rows_per_processor):
    rows = int(np.ceil(rows_per_processor * device.context.processors))
    f = step()
    check_twice(device, f, step_inputs(rng, f, uneven_table(rng, rows)))


@pytest.mark.parametrize("rows_per_processor", [0.01, 0.4, 0.9, 3.1])
@pytest.mark.parametrize(
    ("chain", "kernels"),
    [(best_centred, 3), (softmax, 3), (neighbours, 3), (fold_of_a_pool, 3), (narrowing, 5)],
)
def test_blocks_take_the_work_along_their_row(device, rng, rows_per_processor, chain, kernels):
    f = step_along_row(chain)
    assert count_launches(f, "sm_90a") == kernels
    rows = int(np.ceil(rows_per_processor * device.context.processors))
    check_twice(device, f, step_inputs(rng, f, uneven_table(rng, rows)))


@pytest.mark.parametrize("rows", [3, 100])
def test_work_along_a_long_row_gives_its_results(device, rng, rows):
    f = step_along_row(best_centred).returns("out", "centred", "centred_top")
    table = make_table(rng, [9000] + [2] * (rows - 1), page_size=PAGE_SIZE, pool=500)
    check_twice(device, f, step_inputs(rng, f, table))


def test_no_rows(device, rng):
    f = step()
    device.check(f, step_inputs(rng, f, make_table(rng, [], page_size=PAGE_SIZE)))


@pytest.mark.parametrize("rows", [5, 300])
@pytest.mark.parametrize(
    ("heads", "size"), [(1, 8), (1, 64), (3, 5), (7, 96), (16, 128), (20, 64), (4, 256)]
)
def test_shapes_of_the_state(device, rng, rows, heads, size):
    f = step(heads=heads, size=size, width=8, log_sum_exp="sums")
    assert count_launches(f, "sm_90a") <= 3
    device.check(f, step_inputs(rng, f, uneven_table(rng, rows)))


@pytest.mark.parametrize("rows", [4, 300])
@pytest.mark.parametrize("k", [1, 40, 4096])
def test_rows_longer_than_the_registers_hold(device, rng, rows, k):
    f = SelectingFunction(page_size=PAGE_SIZE)
    f.table()
    scores = f.argument("scores", Tiles("ragged", 1, 1, "f32"))
    attend(f, f.topk("kept", scores, Rule(k)), size=16)
    assert count_launches(f, "sm_90a") == 2
    lengths = [8192, 20_000, 4097, 8193] + [1] * (rows - 4)
    table = make_table(rng, lengths, page_size=PAGE_SIZE, pool=500)
    inputs = make_inputs(rng, f, table)
    inputs["scores"][rng.random(len(inputs["scores"])) < 0.1] = np.nan
    inputs["scores"][8192:28_192] = np.round(inputs["scores"][8192:28_192])
    check_twice(device, f, inputs)


@pytest.mark.parametrize("rows", [9, 100])
def test_budgets(device, rng, rows):
    f = step(Rule(70), budgets=True)
    budgets = np.resize(np.int32([0, 5, 70, 1, 99, -3, 17]), rows)
    device.check(f, step_inputs(rng, f, uneven_table(rng, rows)) | {"budgets": budgets})


@pytest.mark.parametrize("rows", [9, 100, 300])
def test_each_page_of_a_running_state_is_updated_once(device, rng, rows):
    f = SelectingFunction(page_size=PAGE_SIZE)
    f.table()
    probe = f.argument("probe", Tiles("batched", 1, 512))
    summary = f.argument("summary", Tiles("paged", 1, 512))
    f.store(f.map("next", "a + b", summary, probe, element="bf16"), summary)
    attend(f, f.topk("kept", f.reduce("scores", "sum", "next", 2), RULE))
    device.check(f, step_inputs(rng, f, uneven_table(rng, rows)))


@pytest.mark.parametrize("rows", [9, 100])
def test_attention_sees_what_scoring_wrote_to_its_pool(device, rng, rows):
    f = SelectingFunction(page_size=PAGE_SIZE)
    f.table()
    q = f.argument("q", Tiles("batched", 4, 32))
    k, v, summary = (f.argument(n, Tiles("paged", PAGE_SIZE, 32)) for n in ("k", "v", "summary"))
    f.store(summary, v)
    f.reduce("scores", "sum", f.reduce("lines", "sum", summary, 2), 1)
    f.returns(f.attention("out", q, k, v, table=f.topk("kept", "scores", RULE)))
    device.check(f, step_inputs(rng, f, uneven_table(rng, rows)))


BOTH_STEPS = pytest.mark.parametrize(
    "f", [step(), step_along_row(best_centred)], ids=["plain", "along the row"]
)


@BOTH_STEPS
@pytest.mark.parametrize("rows", [9, 100, 300])
def test_bad_tables_are_contained(device, rng, rows, f):
    table = uneven_table(rng, rows)
    inputs = step_inputs(rng, f, table)
    ids, bounds = table.indices.copy(), table.indptr.copy()
    ids[table.indptr[1] - 1] = 2**31 - 1
    rng.shuffle(bounds)
    for bad, match in (
        (Table(table.indptr, ids, table.last_page_len), str(2**31 - 1)),
        (Table(bounds, table.indices, table.last_page_len), "indptr"),
        (Table(table.indptr, table.indices, table.last_page_len + PAGE_SIZE), "last_page_len"),
    ):
        expect_contained(Run(device, f, inputs | {"kv": bad}, unchecked=True), match)


@pytest.mark.devices("cuda")
@BOTH_STEPS
@pytest.mark.parametrize("rows", [6, 100, 600])
def test_replay_as_rows_grow(device, rng, rows, f):
    check_replays_as_rows_grow(device, rng, f, step_inputs, rows, evenness=0.1)
