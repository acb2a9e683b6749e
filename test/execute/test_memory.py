"""Where operands may lie: huge pools, strided inputs, and other devices."""

import dataclasses
import mmap

import numpy as np
import pytest

import vortex_ctypes as vx
from generate import make_inputs, make_table, mixed_table, random_tiles
from harness import Run
from paged_ir import Function, Tiles, scoring
from reference import DTYPES, Table, assert_close
from test_append import appending
from test_attention import attention


class SparseMemory:
    """Gigabytes of zeros. On the host, only what is touched takes up room."""

    def __init__(self, context, size):
        if context.device == "cuda":
            buffer = vx.Buffer(context, size)
            self.address, self.read, self.write = buffer.address, buffer.read, buffer.write
        else:
            self._bytes = np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)
            self.address = self._bytes.ctypes.data

    def read(self, offset, size):
        return self._bytes[offset : offset + size].copy()

    def write(self, array, offset):
        self._bytes[offset : offset + array.nbytes] = array.ravel().view(np.uint8)


@pytest.mark.parametrize(("heads", "element"), [(1, "bf16"), (4, "f8E4M3FN")])
def test_pool_over_4_gib(device, rng, heads, element):
    f = Function()
    f.table()
    q = f.argument("q", Tiles("batched", heads, 128))
    pool = f.argument("pool", Tiles("paged", 1, 128, element))
    f.returns(f.product("gemm", "scores", q, pool))
    f.fill(pool, 2.0)

    dtype = DTYPES[element]
    page_bytes = 128 * dtype.itemsize
    ids = [limit // page_bytes + side for limit in (2**31, 2**32) for side in (-1, 0)]
    pages = random_tiles(rng, 4, f.tiles(pool))
    memory = SparseMemory(device.context, (ids[-1] + 1) * page_bytes)
    for page, values in zip(ids, pages, strict=True):
        memory.write(values, page * page_bytes)

    queries = random_tiles(rng, 4, f.tiles(q))
    run = Run(device, f, {"kv": Table(range(5), ids), "q": queries, "pool": pages})
    run.operands[2] = vx.Tensor(memory.address, device.context.device, dtype, (ids[-1] + 1, 1, 128))
    run.call = vx.Call(run.profile, run.operands)
    run.execute()
    want = pages.astype(float) @ queries.astype(float).transpose(0, 2, 1)
    assert_close(run.results()[0][0], want.astype(np.float32), "scores")
    for page in ids:
        assert (memory.read(page * page_bytes, page_bytes).view(dtype) == 2).all()
    assert not memory.read(0, page_bytes).any()


def test_append_and_attention_in_a_pool_over_4_gib(device, rng):
    """One token goes to the last page below 2^31 elements, and one to the first page above."""
    pool, dtype = Tiles("paged", 16, 128), DTYPES["bf16"]
    page_bytes = 16 * 128 * dtype.itemsize
    ids = [2**32 // page_bytes + side for side in (-1, 0)]
    memory = SparseMemory(device.context, (ids[-1] + 1) * page_bytes)
    huge = vx.Tensor(memory.address, device.context.device, dtype, (ids[-1] + 1, 16, 128))
    small = np.zeros((1, 16, 128), dtype)

    tokens = random_tiles(rng, 2, Tiles("batched", 1, 128))
    inputs = {"loc": np.array(ids) * 16, "new_k": tokens, "k": small}
    run = Run(device, appending(pool, 1), inputs, tokens=2)
    vx.Call(run.profile, [*run.operands[:2], huge]).execute()

    # Over a single token, attention gives that token.
    inputs = {"kv": Table(range(3), ids, [1, 1]), "k": small, "v": small}
    queries = random_tiles(rng, 2, Tiles("batched", 4, 128))
    run = Run(device, attention(4, 128), inputs | {"q": queries})
    run.call = vx.Call(run.profile, [*run.operands[:2], huge, huge, *run.operands[4:]])
    run.execute()
    assert_close(run.results()[0][0], tokens.repeat(4, 1).astype(np.float32), "out")
    assert not memory.read(0, page_bytes).any()


def test_strided_queries(device, rng):
    """The queries are columns 0 to 63 of 192, and then every other column."""
    f = scoring("gemm", 2, 64)
    for strides in ((2 * 192, 192, 1), (257, 128, 2)):
        device.check_random(rng, f, mixed_table(rng), strides={"q": strides})


def refuse(run, position, match, **changes):
    operands = list(run.operands)
    operands[position] = dataclasses.replace(operands[position], **changes)
    with pytest.raises(vx.VortexError, match=match):
        vx.Call(run.profile, operands).execute()
    run.device.context.synchronize()
    run.verify_untouched()


def with_any_strides(f, heads):
    """The text of `f`, in which each call gives the strides of `q`."""
    packed = str(f.types["q"])
    return str(f).replace(packed, f"{packed[:-1]}, heads = {heads}, strides = [?, ?, ?]>")


@pytest.mark.parametrize("f", [scoring("gemm", 4, 64), attention(4, 64)], ids=["gemm", "attention"])
def test_kernels_take_the_strides_of_queries(device, rng, f):
    inputs = make_inputs(rng, f, make_table(rng, (3, 0, 1, 21, 0, 5)))
    for strides in (None, (4 * 192, 192, 1), (64, 6 * 64, 1)):
        device.check(f, inputs, source=with_any_strides(f, 3), strides={"q": strides})


@pytest.mark.devices("cpu", "cuda")
def test_strides_that_kernels_cannot_take_are_refused(device, rng):
    f = scoring("gemm", 4, 64)
    inputs = make_inputs(rng, f, make_table(rng, (3, 0, 1, 21, 0, 5)))
    run = Run(device, f, inputs, source=with_any_strides(f, 3), strides={"q": None})
    for strides in ((256, 60, 1), (-256, 64, 1), (512, 128, 2)):
        refuse(run, 1, "'q' must have contiguous lines, .* multiples of 8", strides=strides)
    refuse(run, 1, "'q' has 3 tiles, but 'kv' has 6 rows", shape=(1, 3, 4, 64))
    refuse(run, 1, r"'q' must have shape \[\?, 3, 4, 64\], or", shape=(3, 2, 4, 64))


@pytest.mark.devices("cpu", "cuda")
def test_misfit_operands_are_refused_by_name(device, rng):
    f = scoring("gemm", 4)
    run = Run(device, f, make_inputs(rng, f, mixed_table(rng)), strides={"q": None})
    other = {"cpu": "cuda", "cuda": "cpu"}[device.name]
    refuse(run, 1, "(?is)(?=.*'q')(?=.*cpu)(?=.*cuda)", device=other)
    refuse(run, 1, "(?s)(?=.*'q')(?=.*8)(?=.*9)", shape=(8, 4, 128))
    refuse(run, 1, "(?s)(?=.*'q')(?=.*64)(?=.*128)", shape=(9, 4, 64))
    refuse(run, 1, "(?s)(?=.*'q')(?=.*bf16)(?=.*\\bf16)", dtype=np.float16)
    refuse(run, 2, "'centroids'", shape=(8, 1, 128), strides=(256, 256, 2))
    refuse(run, 2, "(?s)(?=.*'centroids')(?=.*align)", address=run.operands[2].address + 1)
    if device.name == "cpu":  # Only there can the host see how long the table is.
        refuse(run, 3, "'scores'", shape=(5, 1, 4))
