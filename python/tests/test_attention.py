"""`SparseAttention`: layouts, plans, budgets, bad input, graphs and `torch.compile`."""

import pickle

import numpy as np
import pytest

import vortex_mlir as vx
from engine import Engine, Row, assert_close, dtype_of, get, put, softmax
from test_flows import running_average
from vortex_mlir import _plan_kernels
from vortex_mlir._arrays import zeros
from vortex_mlir._plan_kernels import USUAL_REQUESTS

QUEST = "gqa_quest_sparse_attention"


@pytest.fixture
def engine(device, rng):
    return Engine(QUEST, Row.quest, device, rng)


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": "float32", "group_size": 7, "num_kv_heads": 1, "head_dim": 24},
        {"kv_dtype": "float8_e4m3fn", "k_scale": 0.25, "v_scale": 0.5},
        {"dtype": "float16", "topk_ratio": 0.6, "reserved_bos": 0, "reserved_eos": 2},
    ],
)
def test_options(options, device, rng):
    Engine(QUEST, Row.quest, device, rng, **options).prefill().run(2)


def test_each_request_has_its_own_budget(device, rng):
    Engine(QUEST, Row.quest, device, rng, topk_val=4).prefill().run(2, budgets=[99, 0, 1, -3])


@pytest.mark.parametrize("layout", ["NHD", "HND"])
def test_an_engines_pools_are_used_in_place(layout, engine):
    tile = (16, 2, 32) if layout == "NHD" else (2, 16, 32)
    pool = engine.put(np.zeros((48, 2, *tile), dtype_of("bfloat16")))
    summaries = engine.put(np.zeros((48, 2, 3, 32), np.float32))
    engine.cache = engine.layer.wrap_cache(pool[:, 0], pool[:, 1], layout)
    engine.cache["max"] = summaries[:, :, 1:2]
    engine.prefill().run(2)
    page = get(pool[engine.table[0, 0]])
    assert_close(page if layout == "NHD" else page.swapaxes(1, 2), get(engine.tokens[:, 0, :16]), 0)
    assert get(summaries)[:, :, 1].any()
    assert not get(summaries)[:, :, ::2].any()


#: For an array of [n, heads, d], the shape of a larger one and the view of it that holds the array.
VIEWS = {
    "fused": lambda n, h, d: ((n, h + 4, d), lambda x: x[:, 3 : h + 3]),
    "interleaved": lambda n, h, d: ((n, h, 3, d), lambda x: x[:, :, 1]),
    "by head": lambda n, h, d: ((h, n, d), lambda x: x.swapaxes(0, 1)),
    "misaligned": lambda n, h, d: ((n, h, d + 1), lambda x: x[..., 1:]),
    "every other column": lambda n, h, d: ((n, h, 2 * d), lambda x: x[..., ::2]),
}


def embed(array, kind, engine):
    """A strided copy, among NaNs."""
    shape, take = VIEWS[kind](*array.shape)
    whole = zeros(shape, engine.layer.dtype, engine.layer.device)
    whole[...] = float("nan")
    take(whole)[...] = array
    return take(whole)


@pytest.mark.parametrize("kind", VIEWS)
@pytest.mark.parametrize(
    ("flow", "score", "options"),
    [
        (QUEST, Row.quest, {}),
        (QUEST, Row.quest, {"dtype": "float32", "group_size": 1, "num_kv_heads": 3, "head_dim": 6}),
        ("running_avg_block_sparse", running_average, {"head_dim": 128}),
    ],
)
def test_strided_queries_and_tokens(flow, score, options, kind, device, rng, monkeypatch):
    if kind not in ("misaligned", "every other column"):
        monkeypatch.delattr("vortex_mlir._arrays.pack")
    engine = Engine(flow, score, device, rng, **options)
    layer, cache = engine.layer, engine.cache
    k, v, loc = engine.take_tokens(engine.prompts)
    layer.append(cache, embed(k, kind, engine), embed(v, "fused", engine), loc)
    for step in range(2):
        q, k, v, loc = engine.advance()
        layer.append(cache, k, embed(v, kind, engine), loc.tolist())
        q, ctx = embed(q, kind, engine), layer.plan(*engine.csr())
        if step:
            engine.check(layer.decode(q, cache, ctx))
        else:
            kept, out = layer.select(q, cache, ctx), engine.put(0 * engine.q)
            assert layer.attend(q, cache, kept, out=out) is out
            engine.check(out, kept)


def test_other_strides_cause_no_compile(engine, monkeypatch):
    layer, cache = engine.prefill().layer, engine.cache
    q, ctx = engine.put(engine.random(4, 8, 32)), layer.plan(*engine.csr())
    want = get(layer.decode(q, cache, ctx))
    assert_close(layer.decode(embed(q, "fused", engine), cache, ctx), want, 0)
    monkeypatch.delattr(vx.SparseAttention, "_compile")
    for kind in "interleaved", "by head":
        assert_close(layer.decode(embed(q, kind, engine), cache, ctx), want, 0)


def test_strides_may_be_zero_or_negative(rng):
    engine = Engine(QUEST, Row.quest, "cpu", rng).prefill()
    q, ctx = engine.random(4, 8, 32), engine.layer.plan(*engine.csr())
    for engine.q in q[::-1], q[:, ::-1], np.broadcast_to(q[:1, :1], q.shape):
        engine.check(engine.layer.decode(engine.q, engine.cache, ctx))


def test_strided_arguments_are_checked(engine):
    layer, cache, wide = engine.layer, engine.cache, engine.put(engine.random(2, 20, 32))
    k, q, ctx = wide[:, :2], wide[:, :8], layer.plan([0, 1, 2], [0, 1])
    for slots in [1], [1, 2, 3]:
        with pytest.raises(ValueError, match=f"'k' has size 2, but 'loc' has {len(slots)} slots"):
            layer.append(cache, k, k, slots)
    with pytest.raises(ValueError, match=r"'v' must have shape \[tokens, 2, 32\].* \[2, 8, 32\]"):
        layer.append(cache, k, q, [1, 2])
    with pytest.raises(ValueError, match=r"'q' has 2 requests .* has 2 rows"):
        layer.decode(q, cache, layer.plan([0, 1], [0]))
    assert not any(get(pool).any() for pool in cache.values())

    lines = wide.reshape(40, 32)
    with pytest.raises(ValueError, match=r"'out' is written, .* overlap 'q'"):
        layer.decode(q, cache, ctx, out=lines[8:24].reshape(2, 8, 32))
    # The gap between two requests' queries is free.
    wide = engine.put(engine.random(2, 24, 32))
    assert not get(layer.decode(wide[:, :8], cache, ctx, out=wide[0, 8:].reshape(2, 8, 32))).any()


def test_a_selection_serves_as_out_and_in_a_compiled_function(engine, torch):
    layer, engine.library = engine.layer, "torch"
    cache = engine.cache = layer.create_cache(48, "torch")
    q, k, v, loc = engine.prefill().advance()
    layer.append(cache, k, v, loc)
    ctx = layer.plan(*engine.csr())
    kept = layer.select(-q, cache, ctx)
    assert layer.select(q, cache, ctx, out=kept) is kept
    with pytest.raises(ValueError, match=r"'out' must have 2 rows .* has 8"):
        layer.select(q[:1], cache, layer.plan([0, 1], [0]), out=kept)
    engine.check(torch.compile(layer.attend, fullgraph=True, backend="eager")(q, cache, kept), kept)


def test_out_must_not_overlap_an_argument(engine):
    layer, cache, q = engine.layer, engine.cache, engine.put(engine.random(1, 8, 32))
    ctx = layer.plan([0, 5], [0, 1, 2, 3, 4])
    for out, name in (q, "'q'"), (cache["v"][3:4, :8], 'cache."v"'):
        with pytest.raises(ValueError, match=f"'out' is written, .* overlap .?{name}"):
            layer.decode(q, cache, ctx, out=out)
    with pytest.raises(ValueError, match="must not overlap 'ctx'"):
        layer.select(q, cache, ctx, out=ctx.table)


@pytest.mark.parametrize("lines", [slice(0, 2), slice(0, 4, 2)])
def test_new_tokens_must_not_lie_in_their_pool(engine, lines):
    k, v = (engine.put(engine.random(4, 16, 2, 32)) for _ in range(2))
    cache = engine.layer.wrap_cache(k, v)
    with pytest.raises(ValueError, match=r"is written, .* overlap 'k'"):
        engine.layer.append(cache, k[0, lines], v[0, lines], [1, 2])


def test_k_and_v_must_not_be_one_pool(engine):
    pool, new = engine.put(engine.random(4, 16, 2, 32)), engine.put(engine.random(1, 2, 32))
    with pytest.raises(ValueError, match=r'"k"\].* is written, .* overlap .*"v"'):
        engine.layer.append(engine.layer.wrap_cache(pool, pool), new, new, [1])


def test_rows_of_unequal_shapes_are_named(engine):
    with pytest.raises(TypeError, match="'block_table' must hold integers"):
        engine.layer.plan(block_table=[np.zeros((2, n), int) for n in (2, 3)], seq_lens=[1, 1])


def test_a_compiled_plan_needs_room_only_for_the_pages_in_use(torch, rng):
    shapes = {"num_kv_heads": 2, "group_size": 4, "head_dim": 32, "dtype": "float32"}
    layer = vx.SparseAttention(QUEST, **shapes, device="cpu")
    cache = layer.wrap_cache(*rng.standard_normal((2, 8, 16, 2, 32), np.float32))
    table, q = torch.arange(8).view(2, 4), rng.standard_normal((2, 8, 32), np.float32)
    ctx = layer.plan(block_table=table, seq_lens=[17, 1], capacity=4)

    @torch.compile(fullgraph=True, backend="aot_eager")
    def step(lengths):
        return layer.decode(q, cache, layer.plan(block_table=table, seq_lens=lengths, out=ctx))

    got = step(torch.tensor([17, 17]))
    assert ctx.table.tolist()[0] == [0, 2]
    np.testing.assert_array_equal(got, layer.decode(q, cache, ctx))
    with pytest.raises(ValueError, match="room for 4 pages, not for 5"):
        step(torch.tensor([33, 17]))


def test_a_plan_gives_dense_attention(engine):
    layer, cache = engine.prefill().layer, engine.cache
    q, k, v, loc = engine.advance()
    layer.append(cache, k, v, loc)
    k, v = engine.stored(0, 1)
    want = softmax(get(q)[0, 4:] @ k.T * 32**-0.5, 1) @ v
    assert_close(layer.attend(q, cache, layer.plan(*engine.csr()))[0, 4:], want, 1e-2)


def test_every_form_of_plan_gives_one_table(engine):
    layer = engine.layer
    table, lengths = np.int32([[5, 2, 7], [-1, -1, -1], [1, 4, 99]]), np.int32([33, 0, 32])
    csr = [np.int64(x) for x in ([1, 4, 4, 6], [0, 5, 2, 7, 1, 4, 0], [1, 0, 16])]
    plans = [
        layer.plan(*csr),
        layer.plan(*map(engine.put, csr)),
        layer.plan(block_table=table.tolist(), seq_lens=lengths),
        layer.plan(block_table=engine.put(table), seq_lens=engine.put(lengths)),
        layer.plan(*csr, out=layer.plan([0, 0, 0, 0], [], capacity=5)),
        layer.plan(*map(engine.put, csr), out=layer.plan(*map(engine.put, csr), capacity=9)),
    ]
    for ctx in plans:
        assert ctx.table.tolist() == [[10, 4, 14], [11, 5, 15], [], [], [2, 8], [3, 9]]
        assert get(ctx.kv_last_page_len)[[0, 1, 4, 5]].tolist() == [1, 1, 16, 16]


@pytest.mark.parametrize("is_padded", [False, True])
def test_plans_of_random_requests(is_padded, device, rng):
    layer = Engine(QUEST, None, device, rng, num_kv_heads=3).layer
    for requests, width in (
        (0, 3),
        (1, 1),
        (5, 9),
        (300, 4),
        *((USUAL_REQUESTS + n, 2) for n in (0, 9)),
    ):
        lengths = rng.integers(0, width * 16 + 1, requests)
        counts, last = -(-lengths // 16), np.int32((lengths - 1) % 16 + 1)
        table = rng.integers(0, 1000, (requests, width), np.int32)
        arrays = {"block_table": table, "seq_lens": lengths}
        rows = [row[:count] for row, count in zip(table, counts, strict=True)]
        if not is_padded:
            indices = np.concatenate([[-5, -5], *rows, [-5]])
            arrays = {"indptr": np.cumsum([2, *counts]), "indices": indices, "last_page_len": last}
        arrays["budgets"] = rng.choice([-(2**40), -1, 0, 3, 2**40], requests)
        budgets = arrays["budgets"].clip(0, 2**31 - 1)
        plans = [
            layer.plan(**arrays),
            layer.plan(**arrays, capacity=40),
            layer.plan(**{name: x[::-1].copy(order="F")[::-1] for name, x in arrays.items()}),
            layer.plan(**arrays | {"budgets": put(arrays["budgets"], device)}),
            plan_by_kernels(arrays, layer),
        ]
        for ctx in plans:
            assert ctx.table.tolist() == [(x * 3 + h).tolist() for x in rows for h in range(3)]
            assert ctx.kv_last_page_len.tolist() == last.repeat(3).tolist()
            assert ctx._budgets[: 3 * requests].tolist() == budgets.repeat(3).tolist()


def plan_by_kernels(arrays, layer):
    """What `plan` does with tensors on a GPU."""
    arrays = {name: put(np.asarray(array), layer.device) for name, array in arrays.items()}
    if layer.device != "cpu":
        return layer.plan(**arrays)
    requests = len(arrays["indptr"]) - 1 if "indptr" in arrays else len(arrays["seq_lens"])
    pages = arrays.get("indices", arrays.get("block_table")).size
    ctx = layer._planner.make_room(requests, pages, "budgets" in arrays, 0, None)
    _plan_kernels.write(arrays, ctx._parts[0], requests, layer.num_kv_heads, 16, "cpu")
    return ctx


@pytest.mark.parametrize(
    "arrays",
    [
        {"block_table": [[2**32 + 1, 0]], "seq_lens": [1]},
        {"block_table": [[-1, 0]], "seq_lens": [1]},
        {"block_table": [[0, 1]], "seq_lens": [33]},
        {"block_table": [[0, 1]], "seq_lens": [2**62]},
        {"block_table": [[0, 1]], "seq_lens": [-1]},
        {"indptr": [0, 3], "indices": [0, 1]},
        {"indptr": [2, 1], "indices": [0, 1]},
        {"indptr": [-1, 1], "indices": [0, 1]},
        {"indptr": [0, 1], "indices": [0], "last_page_len": [2**32 + 1]},
    ],
)
def test_a_bad_entry_survives_the_planning_kernels(arrays, engine):
    ctx = plan_by_kernels(arrays, engine.layer)

    def attend():
        get(engine.layer.attend(engine.put(engine.random(1, 8, 32)), engine.cache, ctx))
        vx.check(engine.device)

    with pytest.raises(ValueError, match=r"page|indptr"):
        attend()


@pytest.mark.parametrize("name", ["seq_lens", "budgets"])
@pytest.mark.parametrize("value", [[1, 1, 1], [[1], [1]], [1.0, 1.0]])
def test_arrays_on_the_device_are_checked_too(name, value, engine):
    arrays = {"block_table": [[0], [1]], "seq_lens": [1, 1], "budgets": [1, 1], name: value}
    with pytest.raises((TypeError, ValueError), match=f"'{name}' must"):
        engine.layer.plan(**{key: engine.put(np.array(x)) for key, x in arrays.items()})


def test_no_requests(engine):
    layer, none = engine.layer, engine.put(engine.random(0, 2, 32))
    layer.append(engine.cache, none, none, [])
    q = engine.put(engine.random(0, 8, 32))
    assert tuple(layer.decode(q, engine.cache, layer.plan([0], [], [])).shape) == (0, 8, 32)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"indptr": [0, 2, 1], "indices": [0, 1]}, ValueError, "'indptr' must not fall"),
        ({"indptr": [0, 3], "indices": [0, 1]}, ValueError, "within the 2 indices"),
        ({"indptr": [0, 1], "indices": [-1]}, ValueError, "page id -1"),
        ({"indptr": [0, 1], "indices": [2**31]}, ValueError, "page id 2147483648"),
        ({"indptr": [0, 1], "indices": [0], "last_page_len": [17]}, ValueError, "entry 0 is 17"),
        ({"indptr": [0, 1], "indices": [0], "budgets": [1, 1]}, ValueError, "'budgets' must have"),
        ({"block_table": [[0]], "seq_lens": [17]}, ValueError, "'seq_lens' .* entry 0 is 17"),
        ({"block_table": [0], "seq_lens": [1]}, ValueError, "'block_table' must be a matrix"),
        ({"block_table": [[0], [1, 2]], "seq_lens": [1, 1]}, TypeError, "'block_table'"),
        ({"block_table": [[0]], "seq_lens": [True]}, TypeError, "'seq_lens' must hold integers"),
        ({"indptr": [0], "indices": [], "capacity": 2.5}, TypeError, "'capacity'"),
        ({"indptr": [0], "indices": [], "capacity": 2**31}, ValueError, "'capacity'"),
        ({"block_table": [[0]]}, TypeError, "block_table and seq_lens"),
    ],
)
def test_bad_plans(arguments, error, message, rng):
    with pytest.raises(error, match=message):
        Engine(QUEST, None, "cpu", rng).layer.plan(**arguments)


@pytest.mark.parametrize("dtype", ["int32", "int64", "int16", ">i4"])
def test_a_bad_plan_leaves_out_as_it_was(dtype, engine):
    def plan(**arrays):
        engine.layer.plan(**{name: np.array(x, dtype) for name, x in arrays.items()}, out=ctx)

    ctx = engine.layer.plan([0, 1, 2], [4, 5], capacity=3)
    csr = {"indptr": [0, 1, 2], "indices": [0, 1]}
    padded = {"block_table": [[0, -7], [1, -8]], "seq_lens": [1, 1]}
    cases = [
        (csr | {"indptr": []}, "'indptr' must have one more entry than there are requests"),
        (csr | {"indptr": [-1, 1, 2]}, "'indptr' must lie within the 2 indices, but entry 0 is -1"),
        (csr | {"indptr": [0, 2, 1]}, "'indptr' must not fall, but entry 2 is 1"),
        (csr | {"indices": 3}, r"'indices' must be a vector, but has shape \[\]"),
        (csr | {"last_page_len": [1]}, "an entry for each of the 2 requests, but has 1"),
        (csr | {"last_page_len": [1, 0]}, "between 1 and the page size 16, but entry 1 is 0"),
        (csr | {"budgets": [1, 1]}, "without budgets, but the plan has .* with budgets"),
        ({"indptr": [0, 2, 4], "indices": [0, 1, 2, 3]}, "room for 3 pages, not for 4"),
        (padded | {"seq_lens": [1, -1]}, "between 0 and the 32 tokens .* entry 1 is -1"),
        (padded | {"seq_lens": [17, 17]}, "'block_table' lists page id -8, which is outside"),
    ]
    for arrays, message in cases:
        with pytest.raises(ValueError, match=message):
            plan(**arrays)
    assert ctx.table.tolist() == [[8], [9], [10], [11]]
    plan(**padded)
    assert ctx.table.tolist() == [[0], [1], [2], [3]]


def test_a_plan_must_fit_in_32_bits(rng):
    layer = Engine(QUEST, None, "cpu", rng).layer
    with pytest.raises(ValueError, match="'indices' must list at most 1073741823 pages"):
        layer.plan([0, 2**30], np.broadcast_to(0, 2**30))


def test_bad_arguments_write_nothing(engine):
    layer, cache, good = engine.layer, engine.cache, engine.put(engine.random(1, 2, 32))
    wrong = engine.put(np.ones((1, 2, 32), np.float32))
    columns = engine.put(engine.random(48, 2, 16, 64))[..., ::2]
    cases = [
        ((cache, good, wrong, [15]), TypeError, "'v' must be an array of bfloat16"),
        ((cache, good, good[:, :1], [15]), ValueError, "'v' must have shape"),
        ((cache, good, good, [14, 15]), ValueError, "'k'.*'loc'|'loc'.*'k'"),
        ((cache, good, good, wrong[0, 0, :1]), TypeError, "'loc'"),
        ((cache | {"min": None}, good, good, [15]), TypeError, r'cache\["min"\]'),
        ((cache | {"min": good}, good, good, [15]), ValueError, r'cache\["min"\].* shape'),
        ((cache | {"v": columns}, good, good, [15]), ValueError, r'cache\["v"\].* contiguous'),
        (({"k": cache["k"]}, good, good, [15]), ValueError, "lacks the field 'v'"),
    ]
    if engine.device == "cpu":
        cases.append(((cache, good, good, [2**33 + 3]), ValueError, "slot 8589934595 of 'loc'"))
    for arguments, error, message in cases:
        with pytest.raises(error, match=message):
            layer.append(*arguments)
    assert not any(get(pool).any() for pool in cache.values())

    ctx, q = layer.plan([0, 1], [0], [1]), engine.put(engine.random(2, 8, 32))
    with pytest.raises(ValueError, match=r"'q' must have shape \[requests, 8, 32\].* \[1, 2, 32\]"):
        layer.decode(good, cache, ctx)
    with pytest.raises(ValueError, match="'q' has 2 requests"):
        layer.decode(q, cache, ctx)
    with pytest.raises(ValueError, match=r'page id 7 .* outside .cache\["min"\]., which has 7'):
        layer.decode(q[:1], cache | {"min": cache["min"][:14]}, layer.plan([0, 1], [7], [1]))


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("topk_ratio", "half", TypeError),
        ("topk_ratio", float("nan"), ValueError),
        ("k_scale", np.ones(2), TypeError),
        ("v_scale", 1e-60, ValueError),
        ("scale", 1e60, ValueError),
    ],
)
def test_bad_options(name, value, error, rng):
    with pytest.raises(error, match=f"'{name}' must be"):
        Engine(QUEST, None, "cpu", rng, **{name: value})


def test_a_plan_replaces_the_budgets_too(device, rng):
    engine = Engine("running_avg_block_sparse", running_average, device, rng).prefill()
    layer = engine.layer
    ctx = layer.plan([0] * 5, [], budgets=[0] * 4, capacity=48)
    for budgets in [2, 0, 0, 1], [0, 1, 1, 9]:
        q, k, v, loc = engine.advance()
        layer.append(engine.cache, k, v, loc)
        layer.plan(*engine.csr(), budgets=budgets, out=ctx)
        engine.check(layer.decode(q, engine.cache, ctx), budgets=budgets)


def test_a_plan_replaces_only_one_of_its_page_size(rng):
    small, large = (Engine(QUEST, None, "cpu", rng, page_size=size).layer for size in (8, 16))
    with pytest.raises(ValueError, match=r"'out' has .* pages of 8.* pages of 16"):
        large.plan([0, 1], [0], out=small.plan([0, 1], [0]))


@pytest.mark.filterwarnings("error")
def test_a_plan_from_jax(engine):
    jax = pytest.importorskip("jax")
    with jax.default_device(jax.devices(engine.device)[0]):
        ctx = engine.layer.plan(jax.numpy.array([0, 2]), jax.numpy.array([3, 1]))
    assert ctx.table.tolist() == [[6, 2], [7, 3]]


def test_a_layer_can_be_pickled(engine):
    engine.prefill().run(1)
    engine.layer = pickle.loads(pickle.dumps(engine.layer))
    engine.run(2)


def test_query_heads_must_divide():
    with pytest.raises(ValueError, match=r"7 query heads .* 2 KV heads"):
        vx.SparseAttention(QUEST, num_qo_heads=7, num_kv_heads=2, head_dim=8, device="cpu")


@pytest.mark.parametrize("far", [9, 2**29])
def test_save_refuses_shared_pages(far, rng):
    saving = Engine("running_avg_block_sparse", None, "cpu", rng)
    saving.layer.plan([0, 2, 4], [3, 67, far, 2])
    shared = [0, 3, 6], [far, 3, 1, far, 3, 2]
    with pytest.raises(ValueError, match=r"Save on 'running_score'.* page 3"):
        saving.layer.plan(*shared)
    ctx = Engine(QUEST, None, "cpu", rng).layer.plan(*shared)
    with pytest.raises(ValueError, match="shared pages"):
        saving.layer.decode(saving.random(2, 8, 32), saving.cache, ctx)


def test_the_printed_program_compiles(rng):
    module = vx.compile(Engine(QUEST, None, "cpu", rng).layer.mlir(), "cpu")
    assert {"append", "select", "attend", "decode"} <= set(dir(module))


@pytest.mark.parametrize(
    ("flow", "score"), [(QUEST, Row.quest), ("running_avg_block_sparse", running_average)]
)
def test_torch_compile_has_no_graph_break(flow, score, device, torch, rng):
    engine = Engine(flow, score, device, rng)
    layer, engine.library = engine.layer, "torch"
    pool = engine.put(np.zeros((2, 48, 16, 2, 32), dtype_of("bfloat16")))
    cache = engine.cache = layer.wrap_cache(*pool)
    budgets = [1, 2, 2, 2]
    table, each = engine.prefill().put(engine.table), engine.put(np.int32(budgets))

    @torch.compile(fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager")
    def step(q, k, v, loc, lengths, ctx):
        layer.append(cache, k, v, loc)
        if ctx is not None:
            return layer.decode(q, cache, ctx), None
        kept = layer.select(q, cache, layer.plan(block_table=table, seq_lens=lengths, budgets=each))
        return layer.attend(q, cache, kept), kept

    for planned in False, True, False, True:
        inputs = engine.advance()
        ctx = layer.plan(*engine.csr(), budgets=budgets) if planned else None
        result = step(*inputs, engine.put(np.int32(engine.lengths)), ctx)
        engine.check(*result, budgets=budgets)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_compiled_function_plans_into_out(dynamic, engine, torch):
    layer, engine.library = engine.layer, "torch"
    ctx = layer.plan([0, 0, 0], [], capacity=8)
    plan = torch.compile(
        lambda *csr: layer.plan(*csr, out=ctx), fullgraph=True, dynamic=dynamic, backend="aot_eager"
    )
    plan(engine.put(np.int32([0, 1, 3])), engine.put(np.int64([4, 2, 0])))
    assert ctx.table.tolist() == [[8], [9], [4, 0], [5, 1]]
    from_lists = torch.compile(lambda: layer.plan([0, 2], [1, 3]), backend="eager")
    assert from_lists().table.tolist() == [[2, 6], [3, 7]]


def test_compiling_refuses_pools_that_torch_would_copy(torch):
    from vortex_mlir import _torch_ops

    with torch._subclasses.FakeTensorMode():
        pool, other = (torch.empty(2, 4, 16, 32, device="cuda") for _ in range(2))
        _torch_ops.append("layer", [pool, other], other, other, other)
        with pytest.raises(ValueError, match="wrap_cache"):
            _torch_ops.append("layer", [pool, pool.detach()], other, other, other)


def test_a_graph_replays_new_inputs_from_another_stream(cuda, torch, rng):
    engine = Engine(QUEST, Row.quest, cuda, rng, topk_val=3).prefill()
    layer, table = engine.layer, engine.put(engine.table)

    def advance():
        return *engine.advance(), engine.put(np.int32(engine.lengths)), put(np.int32(budgets), cuda)

    def step(q, k, v, loc, lengths, each):
        layer.append(engine.cache, k, v, loc)
        return layer.decode(
            q, engine.cache, layer.plan(block_table=table, seq_lens=lengths, budgets=each)
        )

    budgets, graph = [3, 3, 3, 3], torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        inputs = advance()
        engine.check(step(*inputs), budgets=budgets)
    with torch.cuda.graph(graph):
        out = step(*inputs)
    for budgets in [1, 0, 0, 2], [2, 2, 2, 0], [0, 1, 1, 3]:
        for old, new in zip(inputs, advance(), strict=True):
            old.copy_(new)
        graph.replay()
        engine.check(out, budgets=budgets)


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_graph_refuses_what_is_on_the_host(cuda, torch, rng):
    engine = Engine(QUEST, None, cuda, rng).prefill()
    _, k, v, loc = engine.advance()
    slots = loc.tolist()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        with pytest.raises(ValueError, match="'loc' is on the host"):
            engine.layer.append(engine.cache, k, v, slots)
        with pytest.raises(ValueError, match="'indptr' is on the host"):
            engine.layer.plan(*engine.csr())


def test_a_plan_from_the_host_does_not_wait_for_the_gpu(cuda, torch, rng):
    layer = Engine(QUEST, None, cuda, rng).layer
    layer.plan([0, 1], [0])
    torch.cuda._sleep(1_000_000_000)
    plans = [layer.plan([0, 1], [page]) for page in range(20)]
    assert not torch.cuda.current_stream().query()
    assert [ctx.table.tolist()[0] for ctx in plans] == [[2 * page] for page in range(20)]


def test_plans_in_flight_keep_their_own_pages(cuda, torch, rng):
    layer, stalled = Engine(QUEST, None, cuda, rng).layer, torch.cuda.Stream()
    stalled.wait_stream(torch.cuda.current_stream())
    pages, plans = np.arange(30_000), []
    with torch.cuda.stream(stalled):
        torch.cuda._sleep(500_000_000)
    for step in range(24):
        with torch.cuda.stream(stalled if step % 3 else None):
            plans.append(layer.plan([0, 1 + 1000 * step], pages))
        pages += 1
    torch.cuda.synchronize()
    for step, ctx in enumerate(plans):
        assert ctx.table.tolist()[0] == list(range(2 * step, 2 * (1001 * step + 1), 2))


def test_calls_run_on_the_current_stream(cuda, torch, rng):
    engine = Engine(QUEST, Row.quest, cuda, rng).prefill()
    q, k, v, loc = engine.advance()
    engine.layer.append(engine.cache, k, v, loc)
    ctx, late = engine.layer.plan(*engine.csr()), torch.zeros_like(q)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        engine.layer.decode(late, engine.cache, ctx)
        torch.cuda._sleep(50_000_000)
        engine.check(engine.layer.decode(late.copy_(q), engine.cache, ctx))
