"""`SparseAttention`: layouts, budgets, bad input, graphs and `torch.compile`."""

import pickle

import numpy as np
import pytest

import vortex_mlir as vx
from engine import Engine, Row, assert_close, dtype_of, get, put, softmax
from test_flows import running_average
from vortex_mlir._arrays import zeros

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


def test_pools_of_jax_are_never_copied(rng):
    jax = pytest.importorskip("jax")
    layer = Engine(QUEST, None, "cpu", rng, dtype="float32").layer
    k, v = (jax.numpy.zeros((3, 2, 16, 32), device=jax.devices("cpu")[0]) for _ in "kv")
    assert layer.wrap_cache(k, v, "HND")["k"] is k
    with pytest.raises(TypeError, match=r"'k' must be an array of NumPy, .* use 'HND'"):
        layer.wrap_cache(k.swapaxes(1, 2), v.swapaxes(1, 2))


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


def test_a_plan_gives_dense_attention(engine):
    layer, cache = engine.prefill().layer, engine.cache
    q, k, v, loc = engine.advance()
    layer.append(cache, k, v, loc)
    k, v = engine.stored(0, 1)
    want = softmax(get(q)[0, 4:] @ k.T * 32**-0.5, 1) @ v
    assert_close(layer.attend(q, cache, layer.plan(*engine.csr()))[0, 4:], want, 1e-2)


def test_no_requests(engine):
    layer, none = engine.layer, engine.put(engine.random(0, 2, 32))
    layer.append(engine.cache, none, none, [])
    q = engine.put(engine.random(0, 8, 32))
    assert tuple(layer.decode(q, engine.cache, layer.plan([0], [], [])).shape) == (0, 8, 32)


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
        ("block_size", 32, ValueError),
    ],
)
def test_bad_options(name, value, error, rng):
    with pytest.raises(error, match=f"'{name}' must be"):
        Engine(QUEST, None, "cpu", rng, **{name: value})


@pytest.mark.parametrize("name", ["v_scale", "topk_val", "flow"])
def test_options_are_fixed(name, rng):
    with pytest.raises(AttributeError, match=f"'{name}' is fixed when a layer is made"):
        setattr(Engine(QUEST, None, "cpu", rng).layer, name, 5)


def test_a_layer_can_be_pickled(engine):
    engine.prefill().run(1)
    engine.layer = pickle.loads(pickle.dumps(engine.layer))
    engine.run(2)


def test_query_heads_must_divide():
    with pytest.raises(ValueError, match=r"7 query heads .* 2 KV heads"):
        vx.SparseAttention(QUEST, num_qo_heads=7, num_kv_heads=2, head_dim=8, device="cpu")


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


def test_equal_layers_share_compiled_code(torch, rng):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    @torch.compile(fullgraph=True, backend=backend)
    def decode(layer, q, cache, ctx):
        return layer.decode(q, cache, ctx)

    # Each layer outlives the one before it.
    for options in [{}] * 10 + [{"v_scale": 2.0}, {"v_scale": 4.0}, {"topk_val": 3}]:
        engine = Engine(QUEST, Row.quest, "cpu", rng, **options)
        layer, engine.library = engine.layer, "torch"
        cache = engine.cache = layer.create_cache(48, "torch")
        q, k, v, loc = engine.prefill().advance()
        layer.append(cache, k, v, loc)
        engine.check(decode(layer, q, cache, layer.plan(*engine.csr())))
    assert len(graphs) == 4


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
