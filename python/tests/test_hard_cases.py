"""Small inputs of kinds that often break attention, top-k and JIT libraries."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import vortex_mlir as vx
from engine import Engine, Row, assert_close, dtype_of, get, put, softmax

QUEST = "gqa_quest_sparse_attention"
NAN, INF = float("nan"), float("inf")
BF16 = dtype_of("bfloat16")


def make_layer(device, flow=QUEST, **options):
    sizes = {"num_kv_heads": 1, "group_size": 4, "head_dim": 32, "page_size": 4}
    return vx.SparseAttention(flow, device=device, **sizes | options)


def random(rng, *shape):
    return rng.standard_normal(shape).astype(BF16)


def snapshot(cache):
    return {name: get(pool) for name, pool in cache.items()}


def attend(q, k, v):
    return softmax(get(q) @ get(k).T * q.shape[-1] ** -0.5, 1) @ get(v)


def test_empty_rows(device, rng):
    layer = make_layer(device)
    cache, q, (k, v) = layer.create_cache(8), random(rng, 3, 4, 32), random(rng, 2, 32, 1, 32)
    layer.append(cache, put(k, device), put(v, device), list(range(32)))
    out = put(np.full(q.shape, NAN, BF16), device)
    layer.decode(put(q, device), cache, layer.plan([0, 3, 3, 8], list(range(8))), out=out)
    assert not get(out)[1].any()
    for row, tokens in (0, slice(12)), (2, slice(12, 32)):
        assert_close(out[row], attend(q[row], k[tokens, 0], v[tokens, 0]), 1e-2)
    assert layer.decode(put(q[:0], device), cache, layer.plan([0], [])).shape == (0, 4, 32)


def test_padding_slots(device, rng):
    layer = make_layer(device, page_size=16)
    shapes = {name: pool.shape for name, pool in layer.create_cache(5).items()}
    cache = {name: put(random(rng, *shape), device) for name, shape in shapes.items()}
    want, (k, v) = snapshot(cache), random(rng, 2, 2, 1, 32)
    layer.append(cache, put(k, device), put(v, device), [78, -1])
    want["k"][4, 14], want["v"][4, 14] = get(k[0, 0]), get(v[0, 0])
    np.testing.assert_equal(snapshot(cache), want)


def test_stale_tails(device, rng):
    layer, outputs = make_layer(device, topk_val=1), []
    q, k, v = (put(random(rng, *shape, 32), device) for shape in [(1, 4), (13, 1), (13, 1)])
    for stale in NAN, 0:
        cache = layer.create_cache(4)
        for pool in cache.values():
            pool[...] = stale
        layer.append(cache, k, v, list(range(13)))
        outputs.append(get(layer.decode(q, cache, layer.plan([0, 4], [0, 1, 2, 3], [1]))))
    assert outputs[0].any()
    assert outputs[0].tobytes() == outputs[1].tobytes()


@pytest.mark.parametrize("group_size", [5, 6, 7, 20])
def test_odd_groups_with_negative_scores(group_size, device, rng):
    engine = Engine(QUEST, Row.quest, device, rng, group_size=group_size)
    engine.tokens[0] = -abs(engine.tokens[0])
    engine.random = lambda *shape: abs(random(rng, *shape))
    engine.prefill().run(2)


def test_huge_slots(device, rng):
    layer = make_layer(device, num_kv_heads=2)
    cache, token = layer.create_cache(2), put(random(rng, 1, 2, 32), device)

    def append():
        layer.append(cache, token, token, put(np.int64([2**33 + 3]), device))
        snapshot(cache)  # Waits, so that no kernel is left to report to a later test.
        vx.check(device)

    with pytest.raises(ValueError, match="outside the pool"):
        append()
    assert not any(pool.any() for pool in snapshot(cache).values())


def test_fp8_scales(device):
    scales = {"kv_dtype": "float8_e4m3fn", "k_scale": 0.25, "v_scale": 0.5, "scale": 1.0}
    layer = make_layer(device, group_size=1, head_dim=1, page_size=2, dtype="float32", **scales)
    cache, q = layer.create_cache(1), put(np.ones((1, 1, 1), np.float32), device)
    tokens = put(np.float32([1, 0]).reshape(2, 1, 1), device)
    layer.append(cache, tokens, tokens, [0, 1])
    assert [get(cache[name]).ravel().tolist() for name in "kv"] == [[4, 0], [2, 0]]
    ctx = layer.plan([0, 1], [0])
    for out in (
        layer.decode(q, cache, ctx),
        layer.attend(q, cache, ctx),
        layer.attend(q, cache, layer.select(q, cache, ctx)),
    ):
        assert get(out).item() == pytest.approx(0.731, abs=5e-4)


class Given(vx.flow.vFlow):
    """Takes each page's score from the cache."""

    def create_cache(self, page_size, head_dim):
        return {"score": (1, 1)}

    def forward_cache(self, cache, loc, ctx):
        cache["score"] = cache["k"].max(1).max(2)

    def forward_indexer(self, q, o, cache, ctx):
        return cache["score"] * 1.0


@pytest.mark.parametrize(
    ("scores", "k", "want"),
    [
        ([1, 5, 5, 5, 0], 2, [1, 2]),
        ([1] * 4096, 8, list(range(8))),
        ([NAN, 2, NAN, 1, NAN], 3, [0, 1, 3]),
        ([NAN] * 5, 3, [0, 1, 2]),
        ([-INF, -INF], 2, [0, 1]),
    ],
    ids=["ties", "all equal", "nan", "all nan", "-inf"],
)
def test_ties_and_non_finite_scores(scores, k, want, device):
    """A layer always keeps the newest page too, so one follows those that are ranked."""
    layer, newest = make_layer(device, Given(), topk_val=k, reserved_bos=0), len(scores)
    cache, q = layer.create_cache(newest + 1), put(np.zeros((1, 4, 32), BF16), device)
    cache["score"] = put(np.array([*scores, 0], BF16).reshape(-1, 1, 1), device)
    ctx = layer.plan([0, newest + 1], list(range(newest + 1)))
    for _ in range(100):
        assert layer.select(q, cache, ctx).tolist() == [[*want, newest]]


def test_split_k(device, rng):
    a, b = (
        put(rng.standard_normal(s).astype(np.float16), device) for s in [(4, 4096), (4096, 128)]
    )
    first, *others = (get(vx.matmul(a, b, config={"k_partitions": 8})) for _ in range(100))
    assert_close(first, get(a) @ get(b), 5e-3)
    assert all(other.tobytes() == first.tobytes() for other in others)


GROWING = f"""
import sys, numpy as np, vortex_mlir as vx
from engine import Engine, Row, put
device, rng = sys.argv[1], np.random.default_rng(0)
engine = Engine("{QUEST}", Row.quest, device, rng, page_size=4, room=64).prefill()
engine.run(12)
for n in range(1, 9):
    engine.layer.plan(put(np.arange(n + 1), device), put(np.arange(n), device))
b = put(np.ones((256, 256), np.float16), device)
assert sum((vx.matmul(b[:m], b) != 256).sum() for m in range(1, 129)) == 0
"""


def test_changing_sizes_compile_each_function_once(device, tmp_path, monkeypatch, request):
    monkeypatch.setenv("VORTEX_CACHE_DIR", str(tmp_path))
    entries = []
    for _ in range(2):
        subprocess.run([sys.executable, "-c", GROWING, device], check=True, cwd=request.path.parent)
        entries.append({path: path.stat().st_ino for path in tmp_path.glob("llvmcache-*")})
    plans = ["plan from the host", "plan from the GPU"] if device == "cuda" else []
    assert len(entries[0]) == len(["append", *plans, "select", "attend", "decode", "matmul"])
    assert entries[0] == entries[1]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_can_call_what_another_thread_was_running_at_the_fork():
    ones, stop = np.ones((512, 512), np.float32), threading.Event()
    vx.matmul(ones, ones)

    def multiply():
        while not stop.is_set():
            vx.matmul(ones, ones)

    thread = threading.Thread(target=multiply)
    thread.start()
    try:
        for _ in range(4):
            time.sleep(0.02)
            if not (child := os.fork()):
                try:
                    signal.alarm(20)
                    os._exit(int((vx.matmul(ones, ones) != 512).any()))
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        thread.join()
