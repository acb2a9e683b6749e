"""Chains of ops that share kernels: their results, their launches and their workspace."""

import numpy as np
import pytest

import ptx
from fold_ir import Folding
from formula_ir import Formula, centroid, quest
from formulas import count_launches, formula, unfused
from generate import make_inputs, make_table, mixed_table, random_tiles
from paged_ir import Tiles
from reference import Table


def check(device, f, inputs, launches=1, exact=True):
    """Checks `f` with fusion and without. One launch needs no workspace."""
    device.check(unfused(f), inputs, exact=exact)
    run = device.check(f, inputs, exact=exact)
    assert launches > 1 or run.profile.workspace_bytes == 0
    if device.name == "cpu":
        assert count_launches(f) == launches


def check_integers(device, rng, f, launches=1, table=None):
    check(device, f, make_inputs(rng, f, table or mixed_table(rng), integers=True), launches)


@pytest.mark.parametrize("make", [quest, centroid])
def test_scoring_is_one_launch(device, rng, make):
    f = make(4)
    check(device, f, make_inputs(rng, f, mixed_table(rng, start=1)), exact=False)


@pytest.mark.parametrize("heads", [5, 6, 7, 20])
def test_odd_groups_with_negative_scores(device, rng, heads):
    f = quest(heads, 32)
    f.returns("scores", f.reduce("best", "max", f.product("gemm", "logits", "q", "high"), 2))
    inputs = make_inputs(rng, f, make_table(rng, [19, 0, 2]), integers=True)
    for name, sign in (("q", 1), ("high", -1), ("low", -1)):
        inputs[name] = (sign * (np.abs(inputs[name]) + 1)).astype(inputs[name].dtype)
    run = device.check(f, inputs, exact=True)
    assert all((scores < 0).all() for [scores] in run.results())


@pytest.mark.parametrize("element", ["bf16", "f16", "f8E4M3FN"])
def test_fused_temporaries_are_rounded(device, rng, element):
    f = formula(q=("batched", 2, 16), k=("paged", 1, 16))
    f.map("queries", "a * 1025", "q", element=element)
    f.map("terms", "a * b / 64 + 1", "queries", "k", element=element)
    f.returns(f.map("y", "a", f.reduce("sums", "sum", "terms", 2, element=element)))
    check_integers(device, rng, f)


@pytest.mark.parametrize("element", ["bf16", "f16"])
@pytest.mark.parametrize(
    "factor", ["absf(a)", "where(column < 8, 0.0, -a)", "maximumf(a, 0.1)", "a * 1.001"]
)
def test_a_factor_made_of_the_queries_keeps_its_precision(device, rng, factor, element):
    f = formula(q=("batched", 16, 128, element), k=("paged", 1, 128, element))
    f.returns(f.product("gemm", "logits", f.map("factors", factor, "q"), "k"))
    check(device, f, make_inputs(rng, f, mixed_table(rng)), exact=False)


@pytest.mark.parametrize("quotient", ["exp(a) / (1 + exp(a))", "(exp(a) - 1) / (exp(a) + 1)"])
def test_a_quotient_of_exponentials_holds_until_they_overflow(device, quotient):
    f = formula(x=("paged", 1, 64, "f32"))
    f.returns(f.map("y", quotient, "x"))
    x = np.linspace(85, 88.7, 64, dtype=np.float32).reshape(1, 1, 64)
    device.check(f, {"kv": Table([0, 1], [0]), "x": x})


def test_sixteen_heads_without_tensor_cores(device, rng):
    check_integers(device, rng, quest(16))


def test_a_fused_product_is_rounded_before_its_sum(device, rng):
    f = formula(x=("paged", 1, 2, "f32"), y=("paged", 1, 2, "f32"))
    f.returns(f.reduce("sum", "sum", f.map("products", "a * b", "x", "y"), 2))
    x = np.full((1, 1, 2), 1 + 2.0**-12, np.float32)
    check(device, f, {"kv": Table([0, 1], [0]), "x": x, "y": x * np.float32([1, -1])})


def test_contractions_in_a_chain_reach_the_tensor_cores(device, rng):
    f = formula(q=("batched", 7, 40), k=("paged", 2, 40))
    f.map("queries", "a + 1", "q", element="bf16")
    f.product("gemm", "logits", "queries", f.map("keys", "a - 1", "k", element="bf16"))
    f.returns(f.reduce("best", "max", "logits", 2))
    check_integers(device, rng, f)
    assert "mma.sync" in ptx.compile_ptx(f, "sm_80")


def test_work_on_rows_of_every_shape(device, rng):
    f = formula(q=("batched", 4, 24), w=("batched", 16, 24), k=("paged", 1, 16))
    f.reduce("mean", "mean", f.product("gemm", "projected", "w", "q"), 1)
    f.map("scale", "a + pages", f.reduce("peak", "max", "mean", 2))
    f.returns(f.map("y", "a + b", f.product("gemv", "scores", "mean", "k"), "scale"))
    check_integers(device, rng, f)


def test_much_work_on_rows_keeps_its_launch(device, rng):
    f = formula(q=("batched", 1, 128), w=("batched", 96, 128), k=("paged", 1, 96))
    f.returns(f.product("gemv", "scores", f.product("gemm", "projected", "w", "q"), "k"))
    check_integers(device, rng, f, 2, make_table(rng, [5, 0, 2]))


@pytest.mark.parametrize("tile", [(1, 1), (3, 5), (40, 130)])
def test_running_state_is_updated_in_place(device, rng, tile):
    f = formula(x=("paged", *tile), state=("paged", *tile, "f32"))
    f.store(f.map("next", "0.5 * a + b", "state", "x"), "state")
    f.returns("next", f.reduce("total", "sum", "state", 2))
    check_integers(device, rng, f, table=make_table(rng, [3, 0, 9]))


@pytest.mark.parametrize(("tile", "launches"), [((3, 5), 1), ((40, 130), 2)])
def test_a_pool_is_read_before_it_is_overwritten(device, rng, tile, launches):
    f = formula(state=("paged", *tile, "f32"))
    f.store(f.map("next", "a - b", "state", f.reduce("high", "max", "state", 1)), "state")
    check_integers(device, rng, f, launches, make_table(rng, [3, 0, 9]))


def test_two_pools_swap(device, rng):
    f = formula(x=("paged", 2, 8), y=("paged", 2, 8))
    f.map("old", "a", "x")
    f.store("y", "x")
    f.store("old", "y")
    check_integers(device, rng, f)


def test_a_read_sees_the_last_store_in_the_type_of_its_pool(device, rng):
    f = formula(x=("paged", 1, 8), y=("paged", 1, 8, "f8E5M2"))
    f.store(f.map("first", "a * 11", "x"), "y")
    f.map("between", "a", "y")
    f.store(f.map("second", "a * 13", "x"), "y")
    f.returns("between", f.map("after", "a", "y"))
    check_integers(device, rng, f, table=mixed_table(rng, pool=9))


def test_a_fill_waits_for_the_reads_of_shared_pages(device, rng):
    f = formula(x=("paged", 1, 8))
    f.returns(f.map("before", "a", "x"))
    f.fill("x", 5.0)
    check_integers(device, rng, f, 2, mixed_table(rng, pool=3))


def test_all_summaries_of_completed_pages_are_one_launch(device, rng):
    f = Formula(page_size=16)
    f.completed_pages("done", f.slots(), kv_heads=2)
    k, v = (f.argument(name, Tiles("paged", 16, 128)) for name in ("k", "v"))
    for kind in ("mean", "max", "min"):
        summary = f.reduce(f"k_{kind}", kind, k, 1, table="done")
        f.store(summary, f.argument(kind, Tiles("paged", 1, 128)), "done")
    peaks = f.reduce("peaks", "max", v, 2, table="done")
    energy = f.argument("energy", Tiles("paged", 1, 1, "f32"))
    f.store(f.reduce("mean_peak", "mean", peaks, 1, table="done"), energy, "done")
    f.fill(f.argument("state", Tiles("paged", 1, 1, "f32")), 0.0, "done")
    inputs = {name: random_tiles(rng, 8, f.tiles(name), True) for name in f.arguments[1:]}
    check(device, f, inputs | {"loc": np.array([15, 16, -1, 63])})


def test_a_softmax_cuts_its_chain_at_the_logits(device, rng):
    f = Folding()
    f.table()
    q, c = f.argument("q", Tiles("batched", 4, 32)), f.argument("c", Tiles("paged", 1, 32))
    f.along_row("weights", "softmax", f.product("gemm", "logits", q, c), scale=0.09)
    f.returns(f.reduce("scores", "max", "weights", 2))
    check(device, f, make_inputs(rng, f, mixed_table(rng)), launches=2, exact=False)


def test_a_chain_continues_past_an_op_on_another_table(device, rng):
    f = formula(x=("paged", 1, 8), other=("paged", 1, 8))
    f.map("twice", "2 * a", "x")
    f.fill("other", 1.0, f.table("some"))
    f.returns(f.reduce("sum", "sum", "twice", 2))
    inputs = make_inputs(rng, f, mixed_table(rng), integers=True) | {"some": Table([0, 2], [4, 1])}
    check(device, f, inputs, launches=2)


@pytest.mark.devices("cpu", "cuda")
def test_a_chain_of_200_ops_is_cut(device, rng):
    f, x = formula(x=("paged", 2, 4)), "x"
    for i in range(100):
        x = f.map(f"x{i}", "b - a", x, f.reduce(f"high{i}", "max", x, 1 + i % 2))
    device.check_random(rng, f.returns(x), mixed_table(rng), exact=True)
    assert 1 < count_launches(f) <= 16


def test_a_remark_names_the_limit_on_ops():
    f, x = formula(x=("paged", 1, 1)), "x"
    for i in range(50):
        x = f.map(f"x{i}", "a * a", x)
    assert "starts a new kernel: a kernel holds at most 48 ops on tiles" in ptx.remarks(
        f.returns(x)
    )


def test_a_remark_names_the_limit_on_buffers():
    f = formula()
    for i in range(25):
        f.fill(f.argument(f"pool{i}", Tiles("paged", 1, 1)), 1.0)
    assert "starts a new kernel: a kernel accesses at most 24 buffers" in ptx.remarks(f)
