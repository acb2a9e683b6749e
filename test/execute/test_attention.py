"""`attention`: shapes, element types, layouts, and rows that many workers share."""

import numpy as np
import pytest

import ptx
import vortex_ctypes as vx
from fold_ir import Folding
from generate import make_inputs, make_table, mixed_table, pick, random_pool, token_major
from harness import Run, same_bits
from paged_ir import Tiles
from reference import DTYPES, Table


def attention(heads=4, size=32, page_size=16, element="bf16", *, q=None, k=None, v=None, **options):
    f = Folding(page_size=page_size)
    f.table()
    f.argument("q", Tiles("batched", heads, size, q or element.replace("f8E4M3FN", "bf16")))
    f.argument("k", k or Tiles("paged", page_size, size, element))
    f.argument("v", v or f.types["k"])
    for name in ("k_scale", "v_scale"):
        if name in options:
            options[name] = f.argument(name, options[name])
    f.attention("out", "q", "k", "v", log_sum_exp="lse", element="f32", **options)
    return f.returns("out", "lse")


def with_stale_tails(inputs, stale=np.nan):
    table, inputs = inputs["kv"], inputs | {pool: inputs[pool].copy() for pool in "kv"}
    for row in np.flatnonzero(np.diff(table.indptr)):
        for pool in "kv":
            inputs[pool][table.indices[table.indptr[row + 1] - 1], table.last_page_len[row] :] = (
                stale
            )
    return inputs


def check(device, rng, f, lengths=(3, 0, 1, 21, 0, 5), **scales):
    table = make_table(rng, lengths, page_size=f.page_size, start=1)
    return device.check(f, with_stale_tails(make_inputs(rng, f, table)) | scales)


@pytest.mark.parametrize(
    ("heads", "size", "page_size"),
    [
        (4, 128, 16),
        (1, 64, 16),
        (7, 72, 1),
        (5, 8, 3),
        (20, 64, 64),
        (8, 256, 4),
        (64, 128, 16),
        (2, 1, 5),
        (6, 33, 8),
    ],
)
def test_shapes(device, rng, heads, size, page_size):
    check(device, rng, attention(heads, size, page_size))


@pytest.mark.skipif(not ptx.PTXAS, reason="no ptxas")
@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(("heads", "size"), [(4, 256), (16, 128), (16, 224)])
def test_a_large_state_stays_in_registers(heads, size, target):
    ptx.assemble(ptx.compile_ptx(attention(heads, size), target), target)


@pytest.mark.devices("cpu", "cuda", "cuda-sm_80")
def test_the_largest_shape(device, rng):
    check(device, rng, attention(64, 256))


@pytest.mark.parametrize(
    ("q", "k", "v"),
    [
        ("f16", "f16", "f16"),
        ("f32", "f32", "f32"),
        ("f32", "bf16", "bf16"),
        ("bf16", "f8E4M3FN", "f8E4M3FN"),
        ("f16", "f8E5M2", "f32"),
    ],
)
def test_element_types(device, rng, q, k, v):
    check(device, rng, attention(4, 128, 8, k, q=q, v=Tiles("paged", 8, 128, v)))


@pytest.mark.parametrize("columns", [1, 24, 128])
def test_v_has_another_width(device, rng, columns):
    check(device, rng, attention(3, 64, v=Tiles("paged", 16, columns), scale=0.2))


def test_an_engines_own_layout(device, rng):
    check(device, rng, attention(4, 64, k=token_major(16, 64, heads=2)))


def test_empty_rows_give_zeros(device, rng):
    (out,), (lse,) = check(device, rng, attention(), [3, 0, 5]).results()
    assert not out[1].any()
    assert (lse[1] == -np.inf).all()
    check(device, rng, attention(), [0, 0])
    check(device, rng, attention(), [])


def test_stale_tails_change_no_bit(device, rng):
    f = attention(page_size=4)
    inputs = make_inputs(rng, f, Table([0, 4], [2, 0, 3, 1], [1]))
    first, second = (device.check(f, with_stale_tails(inputs, x)).results() for x in (np.nan, 0))
    assert same_bits(first[0][0], second[0][0])


@pytest.mark.parametrize("heads", [5, 6, 7, 20])
def test_padding_never_wins_against_negative_scores(device, rng, heads):
    f = attention(heads, scale=4.0)
    inputs = make_inputs(rng, f, make_table(rng, [1, 2, 9], page_size=16))
    device.check(
        f, inputs | {"q": abs(inputs["q"]), "k": -abs(inputs["k"]) - inputs["k"].dtype.type(1)}
    )


@pytest.mark.parametrize("scale_type", ["f32", "tensor<f32>"])
def test_fp8_scales(device, rng, scale_type):
    scales = {"k_scale": np.array(0.25, np.float32), "v_scale": np.array(0.5, np.float32)}
    types = dict.fromkeys(scales, scale_type)
    fp8 = DTYPES["f8E4M3FN"]
    inputs = {
        "kv": Table([0, 1], [0]),
        "q": np.ones((1, 1, 1), DTYPES["bf16"]),
        "k": np.array([[[4], [0]]], fp8),
        "v": np.array([[[2], [0]]], fp8),
    }
    # One head takes FMA. Eight heads, padded with zeros to a size of 16, take the tensor cores.
    for heads, size in (1, 1), (8, 16):
        padded = {name: np.pad(inputs[name], [(0, 0), (0, 0), (0, size - 1)]) for name in "qkv"}
        padded["q"] = padded["q"].repeat(heads, 1)
        f = attention(heads, size, 2, "f8E4M3FN", scale=1.0, **types)
        out = device.check(f, inputs | padded | scales).results()[0][0]
        assert out[0, :, 0] == pytest.approx([0.731] * heads, abs=5e-4 if heads == 1 else 2e-3)
    check(device, rng, attention(4, 64, 16, "f8E4M3FN", **types), **scales)


@pytest.mark.parametrize(
    "schedule", ["", "stages = 0", "warps = 3, blocks = 4, stages = 1", "mma = false"]
)
def test_long_rows_give_the_same_bits_every_time(device, rng, schedule):
    if device.target == "cpu" and "warps" in schedule:
        schedule = "blocks = 7"
    f, pages = attention(page_size=8, schedule=schedule), 60 * device.context.processors
    table = make_table(
        rng, [pages, 2, 0, pages // 3, *rng.integers(4, size=40)], page_size=8, pool=300
    )
    run = device.check(f, make_inputs(rng, f, table))
    first = run.results()[0][0]
    for _ in range(3):
        run.update({})
        run.execute()
        assert same_bits(run.results()[0][0], first)


def test_a_bad_table_does_not_spoil_the_next_call(device, rng):
    f, pages = attention(page_size=4), 40 * device.context.processors
    good = make_table(rng, [pages // 4] * 4 + [0] * 60, page_size=4, pool=50)
    run = Run(device, f, make_inputs(rng, f, good), unchecked=True)
    for _ in range(4):
        run.update({"kv": Table(rng.integers(-9, pages + 9, 65), good.indices, good.last_page_len)})
        with pytest.raises(vx.VortexError) as caught:
            run.execute()
        assert caught.value.status == vx.Status.BAD_DATA
        run.results()
        run.update({"kv": good})
        run.execute()
        run.verify()


@pytest.mark.parametrize("bad", [-1, 2**31 - 1, 1000])
def test_a_page_outside_the_pool_reads_as_zeros(device, rng, bad):
    f, table = attention(), mixed_table(rng, page_size=16)
    inputs = make_inputs(rng, f, table)
    table.indices[30] = bad
    run = Run(device, f, inputs, unchecked=True)
    with pytest.raises(vx.VortexError, match=f" {bad}\\b"):
        run.execute()
    run.verify()


@pytest.mark.seeds(4)
def test_random_attention(device, rng, seed):
    page_size, size = pick(rng, [1, 2, 7, 16, 32]), pick(rng, [16, 40, 64, 96])
    element = pick(rng, ["bf16", "f16", "f8E4M3FN", "f32"])
    k, v = (random_pool(rng, page_size, n, element) for n in (size, pick(rng, [size, 48])))
    f = attention(int(rng.integers(1, 18)), size, page_size, element, k=k, v=v)
    check(device, rng, f, rng.integers(12, size=rng.integers(1, 9)))


@pytest.mark.parametrize("rows_for_each_processor", [0.25, 1, 7.9, 20])
def test_rows_of_one_length(device, rng, rows_for_each_processor):
    """These line up with the shares of workers or of blocks, or nearly."""
    rows = max(int(rows_for_each_processor * device.context.processors), 1)
    f, table = attention(page_size=8), make_table(rng, [32] * rows, page_size=8, pool=100)
    device.check(f, make_inputs(rng, f, table))
