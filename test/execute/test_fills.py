"""`fill`, `fill_tail` and `completed_pages`. The harness compares every bit of each pool."""

import numpy as np
import pytest

from generate import (
    ELEMENTS,
    fill,
    make_inputs,
    make_table,
    mixed_table,
    over_completed,
    pick,
    random_pool,
    random_table,
    random_tiles,
    reset,
    token_major,
)
from paged_ir import Tiles
from reference import Table, completed_pages


@pytest.mark.parametrize(
    ("pool", "value"),
    [
        (Tiles("paged", 16, 128, "bf16"), 1.00390625),  # A tie.
        (Tiles("paged", 1, 1, "f32"), -np.inf),
        (Tiles("paged", 3, 5, "f16"), -0.0),
        (Tiles("paged", 2, 7, "f8E4M3FN"), 1000.0),
        (token_major(4, 32, "f8E5M2", heads=2), -1e9),
    ],
    ids=["bf16", "f32", "f16", "f8E4M3FN", "f8E5M2"],
)
def test_fill(device, rng, pool, value):
    f = fill(pool, value)
    for table in (mixed_table(rng, start=3), make_table(rng, [9, 9], pool=4), make_table(rng, [])):
        device.check_random(rng, f, table)


@pytest.mark.parametrize(
    "pool",
    [
        Tiles("paged", 16, 128),
        Tiles("paged", 1, 8),
        Tiles("paged", 5, 1, "f8E5M2"),
        token_major(4, 72),
    ],
    ids=["16x128", "1x8", "5x1", "strided"],
)
def test_fill_tail(device, rng, pool):
    f = fill(pool, 0.25, tail=True)
    table = make_table(rng, [2, 0, 1] * pool.lines, start=1)
    device.check_random(rng, f, table)  # Every page is full.
    table.last_page_len = np.int32([[n, 99, n] for n in range(1, pool.lines + 1)]).ravel()
    device.check_random(rng, f, table)


@pytest.mark.seeds(4)
def test_random_fills(device, rng, seed):
    shape = (
        pick(rng, [1, 2, 3, 7, 16, 64]),
        pick(rng, [1, 3, 8, 20, 64, 129]),
        pick(rng, ELEMENTS),
    )
    pool = random_pool(rng, *shape) if rng.random() < 0.5 else Tiles("paged", *shape)
    f = fill(pool, float(np.float32(rng.normal())), tail=bool(seed % 2))
    print(f)
    for _ in range(2):
        device.check_random(rng, f, random_table(rng, 60, page_size=f.page_size))


def random_slots(rng, tokens, page_size, dtype=np.int64):
    slots = rng.permutation(tokens + 2 * page_size)[:tokens]
    return np.where(rng.random(tokens) < 0.2, -rng.integers(1, 40, tokens), slots).astype(dtype)


@pytest.mark.parametrize(
    ("page_size", "kv_heads", "element"), [(4, 2, "i32"), (1, 1, "i64"), (3, 5, "i64")]
)
def test_fill_over_completed_pages(device, rng, page_size, kv_heads, element):
    f = reset(page_size, kv_heads, element)
    for tokens in (0, 1, 13, 300):
        loc = random_slots(rng, tokens, page_size, element.replace("i", "int"))
        state = random_tiles(rng, (tokens // page_size + 3) * kv_heads, f.tiles("state"))
        device.check(f, {"loc": loc, "state": state})


def test_padding_slots_complete_nothing(device, rng):
    """Slot -1 must not stand for slot 79, which would end a page."""
    f = reset(16, 1)
    inputs = {
        "loc": np.int64([78, -1, -17, -(2**63)]),
        "state": random_tiles(rng, 5, f.tiles("state")),
    }
    device.check(f, inputs).verify_untouched()


@pytest.mark.parametrize("x_format", ["batched", "ragged"])
def test_gemm_over_completed_pages(device, rng, x_format):
    """The result has a tile for each row, and those of empty rows are not written."""
    f = over_completed(4, 2)
    x, y = f.argument("x", Tiles(x_format, 2, 64)), f.argument("y", Tiles("paged", 4, 64))
    f.returns(f.product("gemm", "result", x, y, "completed"))
    for loc in (np.int64([6, 7, 8, 19, -1]), random_slots(rng, 90, 4), np.int64([0, 1])):
        inputs = make_inputs(rng, f, completed_pages(loc, 4, 2))
        # The pool holds the pages of unfinished slots too.
        inputs["y"] = random_tiles(rng, 50, f.tiles(y))
        device.check(f, inputs | {"loc": loc})


@pytest.mark.parametrize("element", ["i32", "i64"])
def test_returning_completed_pages(device, rng, element):
    f = over_completed(4, 3, element).returns("completed")
    for tokens in (0, 1, 11, 700):
        device.check(f, {"loc": random_slots(rng, tokens, 4, element.replace("i", "int"))})


def test_fill_tail_over_completed_pages_changes_nothing(device, rng):
    f = over_completed(4, 2)
    f.fill(f.argument("k", Tiles("paged", 4, 8)), 1.0, "completed", tail=True)
    inputs = make_inputs(rng, f, Table([0, 10], range(10))) | {"loc": np.int64([3, 4, 19])}
    device.check(f, inputs).verify_untouched()
