"""Functions of several ops: temporaries, workspace, and the order of reads and writes."""

import pytest

from generate import chain, make_inputs, make_table, mixed_table
from paged_ir import Function, Tiles, scoring
from reference import Table

MEGABYTE = 1 << 20


@pytest.mark.parametrize("temporary", ["f32", "bf16", "f8E4M3FN"])
def test_a_temporary_is_rounded_to_its_type(device, rng, temporary):
    f, table = chain(temporary), mixed_table(rng, start=2)
    inputs = make_inputs(rng, f, table, integers=True)
    inputs["q"] *= inputs["q"].dtype.type(7)  # Makes sums that bf16 cannot hold.
    run = device.check(f, inputs, exact=True)
    assert run.profile.workspace_bytes <= len(table.indices) * 4 * 8 * 4 + 256


def test_a_batched_temporary(device, rng):
    f = Function()
    f.table()
    w, q = f.argument("w", Tiles("batched", 16, 24)), f.argument("q", Tiles("batched", 3, 24))
    projected = f.product("gemm", "projected", w, q)
    scores = f.product("gemm", "scores", projected, f.argument("k", Tiles("paged", 2, 16)))
    device.check_random(rng, f.returns(scores), mixed_table(rng))


def test_a_result_is_also_an_operand(device, rng):
    f = chain("f32")
    f.returns("logits", f.product("gemm", "gram", "logits", "logits"), "mixed")
    device.check_random(rng, f, mixed_table(rng), exact=True)


def test_scoring_needs_little_workspace(device, rng):
    for f in (scoring("gemv", 1), scoring("gemm", 4)):
        run = device.check_random(rng, f, mixed_table(rng), rows=1024, pages=262144)
        assert run.profile.workspace_bytes < MEGABYTE


def test_reads_and_fills_of_a_pool_keep_their_order(device, rng):
    """Rows share pages, so running the ops together page by page would give other results."""
    f = Function(page_size=4)
    f.table()
    q, k = f.argument("q", Tiles("batched", 2, 32)), f.argument("k", Tiles("paged", 4, 32))
    f.product("gemm", "before", q, k)
    f.fill(k, 2.0, tail=True)
    f.product("gemm", "between", q, k)
    f.fill(k, 3.0, f.table("some"))
    f.fill(k, -1.0, "some")
    f.returns("before", "between", f.product("gemm", "after", q, k))
    table = make_table(rng, [150, 0, 3, 90, 1], page_size=4, pool=40)
    some = Table([0, 5, 20], table.indices[:20])
    device.check(f, make_inputs(rng, f, table, integers=True) | {"some": some}, exact=True)
