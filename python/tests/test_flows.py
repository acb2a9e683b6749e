"""Flows choose the pages that NumPy chooses, over decode steps that complete pages."""

import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vortex_mlir as vx
from engine import Engine, Row, assert_close, get, softmax
from vortex_mlir.flow.baselines import BestPages, RecentPages

FILES = Path(__file__).parent / "flows"
EMPTY_ROWS = {"dense_kv_indptr": [0, 0, 0], "dense_kv_indices": []}


def middle_softmax(row, logits):
    return np.concatenate([logits[: row.first], softmax(logits[row.first :], 0)])


def sub_blocks(row):
    return row.k.reshape(-1, 16, row.k.shape[2])


def running_average(row):
    score = 0.5 * row.state + row.centroid()
    row.state[:] = row.round(score)
    return score


BUILT_IN = {
    "block_sparse_attention": Row.centroid,
    "gqa_block_sparse_attention": lambda r: middle_softmax(r, 0.09 * r.centroids @ r.q.T).max(1),
    "gqa_quest_sparse_attention": Row.quest,
    "lserve_sparse_attention": lambda r: r.quest(sub_blocks(r)).reshape(len(r.k), -1).max(1),
    "lserve_centroid_sparse_attention": lambda r: (
        (r.round(sub_blocks(r).mean(1)) @ r.q.mean(0)).reshape(len(r.k), -1).max(1)
    ),
    "masked_quest_sparse_attention": lambda r: r.quest(r.k[..., 8:], r.q[:, 8:]),
    "centered_block_sparse_attention": lambda r: r.centroid() - r.centroid()[r.first :].mean(),
    "running_avg_block_sparse": running_average,
    "venergy_gated_centroid": lambda r: r.centroid() * r.round(np.linalg.norm(r.v, axis=2).mean(1)),
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in(name, device, rng):
    sizes = {"page_size": 32, "lengths": (300, 63, 0, 191)} if "lserve" in name else {}
    Engine(name, BUILT_IN[name], device, rng, **sizes).prefill().run(4)


@pytest.mark.parametrize("budgets", [None, [9, 0, 0, 1]])
def test_save_writes_only_the_ranked_pages_of_long_rows(budgets, device, rng):
    options = {"lengths": (150, 50, 0, 79), "topk_val": 3, "topk_ratio": 0.3, "reserved_eos": 2}
    engine = Engine("running_avg_block_sparse", running_average, device, rng, **options)
    engine.cache["running_score"][:] = 7.0
    engine.prefill().run(3, budgets)
    got = get(engine.cache["running_score"]).reshape(-1, 2)
    want = np.full_like(got, 7.0)
    for request, length in enumerate(engine.lengths):
        for head in range(2):
            state = engine.states.get((request, head), np.zeros(12))
            want[engine.table[request, : length // 16], head] = state[: length // 16]
    np.testing.assert_allclose(got, want, rtol=1e-2, atol=1e-6)


def in_place(row):
    logits = row.centroids @ row.q.T
    return middle_softmax(row, 9 * logits / np.linalg.norm(logits[row.first :], axis=0)).max(1)


def either(row):
    peaks = row.k.reshape(len(row.k), 2, 8, -1).max(2)
    return row.centroid(), (peaks @ row.q.T).max((1, 2))


def change(row):
    before, row.state[:] = row.state.copy(), row.centroid()
    return row.state - before


def smoothed(row):
    scores = np.where(np.arange(len(row.k)) < row.first, 0, row.centroid())
    return np.convolve(scores, [1, 0.5, 0.25])[: len(scores)]


@pytest.mark.parametrize(
    ("file", "name", "arguments", "score"),
    [
        ("first_generation", "block_sparse_attention", None, Row.centroid),
        ("first_generation", "in_place", {"scale": 9.0}, in_place),
        ("current", "either", None, either),
        ("current", "change", None, change),
        ("current", "smoothed", None, smoothed),
    ],
)
def test_files_of_vortex_torch(file, name, arguments, score, device, rng):
    flow = vx.flow.build_vflow(name, arguments, user_file=FILES / f"{file}.py")
    assert inspect.getfile(type(flow)).endswith(f"{file}.py")
    Engine(flow, score, device, rng).prefill().run()


def test_a_file_needs_no_torch_and_leaves_built_in_flows_alone(monkeypatch):
    for name in "torch", "torch.nn", "torch.nn.functional":
        monkeypatch.setitem(sys.modules, name, None)
    flow = vx.flow.build_vflow("block_sparse_attention", user_file=FILES / "first_generation.py")
    assert "vortex.gemv" in make_layer(flow).mlir()
    assert vx.flow.registry.get("block_sparse_attention") is vx.flow.algorithms.BlockSparseAttention
    assert vx.flow.registry.has("in_place")
    assert "vortex_torch" not in sys.modules


def test_another_process_unpickles_a_flow_from_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = Path("größe: 1.0%.py")
    file.write_bytes((FILES / "current.py").read_bytes())
    flows = [vx.flow.build_vflow("smoothed", user_file=file) for _ in range(2)]
    script = (
        "import pickle, sys\n"
        "flow, layer = pickle.load(sys.stdin.buffer)\n"
        "from test_flows import make_layer\n"
        "assert make_layer(flow).mlir() == layer.mlir()"
    )
    data = pickle.dumps((flows[0], make_layer(flows[1])))
    subprocess.run([sys.executable, "-c", script], input=data, cwd=FILES.parent, check=True)


def test_torch_functions_of_q_are_traced(torch):
    class Flow(vx.flow.algorithms.BlockSparseAttention):
        def forward_indexer(self, q, o, cache, ctx):
            return cache["centroids"] @ torch.mean(q, dim=1, keepdim=True).mT

    assert make_layer(Flow()).mlir() == make_layer("block_sparse_attention").mlir()


def run_alone(function, q):
    class Op(vx.abs.vOp):
        def compute(self, x):
            return function(x)

    op, ctx = Op(), vx.indexer.Context(**EMPTY_ROWS)
    op.profile(vx.abs.as_vtensor(q), ctx)
    op.execute(vx.abs.as_vtensor(q), ctx)
    return op.output_buffer


@pytest.mark.parametrize(
    "function",
    [
        "torch.norm(q, dim=-1, keepdim=True) * q + q.norm(2, 1, keepdim=True)",
        "F.softmax(q, dim=-1) + F.relu(q) - F.silu(q) + F.gelu(q, approximate='tanh')",
        "torch.max(q, -q.sign()) + q.max(dim=1, keepdim=True)[0] * torch.min(q, 2, True).values",
        "q.sum(dim=1, keepdim=True, dtype=torch.float32)",
        "q.sum(axis=2, keepdims=True) * q.mean(axis=(1, 2), keepdims=True)",
        "q.mean(dim=1).unsqueeze(1) + q.pow(2).sum((1, 2), keepdim=True) / q.size(-1)",
        "torch.where(q > 0, torch.sin(q), torch.mul(q.square(), 2)).clamp_min(0.5).detach()",
    ],
)
def test_what_torch_does_to_q_is_what_a_flow_does(function, torch, rng):
    function = eval(f"lambda q: {function}", {"torch": torch, "F": torch.nn.functional})
    q = rng.standard_normal((2, 4, 8), np.float32)
    assert_close(run_alone(function, q), get(function(torch.from_numpy(q))), 1e-5)


@pytest.mark.parametrize(
    "function",
    [
        "np.exp(q) + np.tanh(q) * np.sqrt(np.abs(q)) - np.negative(np.square(q))",
        "np.maximum(q, 0.5) - np.minimum(0.25, q) + np.subtract(q, q * q) + np.power(q, 2)",
        "(two + q) * (two - q) + two * q + two / (q * q + 1) + two**q",
        "two // (q * q + 0.3) + two % (q * q + 0.3)",
        "np.minimum(q % np.inf, 7) + q // np.inf + np.maximum(two % (q * np.inf), -5)",
        "np.sum(q, axis=1, keepdims=True) * np.mean(q, 2, keepdims=True)",
        "(two < 3 * q) * 1 + (two <= 4 * q) * 2 + (two > 5 * q) * 4 + (two >= 6 * q) * 8",
        "(two == np.floor(3 * q)) * 1 + (two != np.floor(2 * q)) * 2",
        "np.bitwise_and(q > 0, q < 1) * 1 + np.bitwise_or(q > 1, q < -1) * 2",
    ],
)
def test_what_numpy_does_to_q_is_what_a_flow_does(function, rng):
    function = eval(f"lambda q: {function}", {"np": np, "two": np.float32(2)})
    q = rng.standard_normal((2, 4, 8), np.float32)
    assert_close(run_alone(function, q), function(q), 1e-5)


def test_what_torch_would_compute_otherwise_is_refused(torch):
    flow = vx.flow.vFlow()
    for function in lambda q: q.to(torch.int32), lambda q: q.norm(1, 2), torch.fft.fft:
        flow.forward_indexer = lambda q, o, cache, ctx, function=function: function(q)
        with pytest.raises(vx.FlowError, match=r"cast to torch\.int32|'p' is 1|'fft_fft' cannot"):
            make_layer(flow)
    flow.forward_indexer = lambda q, o, cache, ctx: torch.add(q, q, alpha=2)
    with pytest.raises(vx.FlowError, match=r"torch's 'add' cannot be traced: .* 'alpha'"):
        make_layer(flow)


def test_a_field_that_was_read_keeps_its_value_when_it_is_assigned(device, rng):
    class Flow(vx.flow.algorithms.RunningAvgBlockSparse):
        def forward_indexer(self, q, o, cache, ctx):
            before = cache["running_score"]
            cache["running_score"] = score = cache["centroids"].dot(q.mean(1))
            return score - before

    Engine(Flow(), change, device, rng, dtype="float32").prefill().run()


@pytest.mark.parametrize(
    ("place", "score"),
    [(0, BUILT_IN["gqa_block_sparse_attention"]), (1, lambda r: (r.centroids @ r.q.T).max(1))],
    ids=["on the transpose", "on the original"],
)
def test_an_op_in_place_between_two_transposes(place, score, rng):
    class Flow(vx.flow.algorithms.BlockSparseAttention):
        def forward_indexer(self, q, o, cache, ctx):
            logits = cache["centroids"].dot(q * 100)
            transposed = logits.mT
            vx.indexer.Softmax(0, 0.09 / 100)([transposed, logits][place], ctx=ctx)
            return transposed.mT.max(2)

    Engine(Flow(), score, "cpu", rng, lengths=[150] * 8).prefill().run(1)


def test_an_op_in_place_changes_its_own_operand_alone():
    def twice_transposed(q, cache, ctx):
        return (x := cache["running_score"] + 1).mT.mT, x

    def loaded_twice(q, cache, ctx):
        cache["running_score"] = 0
        return (vx.indexer.Load()(cache["running_score"], ctx=ctx) for _ in range(2))

    class Flow(vx.flow.algorithms.RunningAvgBlockSparse):
        def create_cache(self, block_size, head_dim):
            return super().create_cache(block_size, head_dim)

        def forward_indexer(self, q, o, cache, ctx):
            changed, other = make_pair(q, cache, ctx)
            vx.indexer.Softmax()(changed, ctx=ctx)
            return other

    for make_pair in twice_transposed, loaded_twice:  # noqa: B007
        assert "softmax" not in make_layer(Flow()).mlir()


def test_an_op_acts_in_place_on_the_queries():
    class Flow(vx.flow.algorithms.BlockSparseAttention):
        def forward_indexer(self, q, o, cache, ctx):
            vx.indexer.Normalize(2)(q, ctx=ctx)
            return (q @ cache["centroids"].mT).max(1)

    program = make_layer(Flow()).mlir()
    assert "l2norm" in program
    assert "transpose" not in program


def test_a_flow_is_traced_once_when_its_layer_is_made(rng):
    signs = [-1, 1]

    class Flow(vx.flow.algorithms.BlockSparseAttention):
        def forward_indexer(self, q, o, cache, ctx):
            return cache["centroids"].dot(q.mean(1)) * signs.pop()

    Engine(Flow(), Row.centroid, "cpu", rng).prefill().run(2, budgets=[2, 1, 1, 2])


def test_a_tile_that_the_compiler_refuses_names_the_line(rng):
    flow = vx.flow.vFlow()
    flow.forward_indexer = lambda q, o, cache, ctx: q.tile(2**20, 2).max(2).max(1)
    with pytest.raises(vx.CompileError, match=r"test_flows\.py:\d+: .* 4x33554432"):
        Engine(flow, None, "cpu", rng).prefill().run(1)


def test_baselines(device, rng):
    Engine(RecentPages(), lambda row: np.arange(len(row.k)), device, rng).prefill().run(2)

    def weight(row):
        k, _ = engine.stored(0, int(not np.array_equal(row.k[0], engine.stored(0, 0)[0][:16])))
        weights = softmax(row.q @ k.T * 32**-0.5, 1).sum(0)
        return weights[: row.k.shape[0] * 16].reshape(-1, 16).sum(1)

    engine = Engine(BestPages(), weight, device, rng, lengths=[150], topk_val=3)
    engine.prefill().run()


def make_layer(flow, **options):
    return vx.SparseAttention(
        flow, num_kv_heads=2, group_size=4, head_dim=32, device="cpu", **options
    )


@pytest.mark.parametrize(
    ("indexer", "message"),
    [
        (lambda q, o, cache, ctx: q * cache["k"], "cannot broadcast batched 4x32 and paged 16x32"),
        (lambda q, o, cache, ctx: cache["max"], r"no field 'max', only \['k', 'v'\]"),
        (lambda q, o, cache, ctx: cache["k"].dot(q), "must return 1x1 scores.* ragged 16x4"),
        (lambda q, o, cache, ctx: None, "or end with topK"),
        (lambda q, o, cache, ctx: cache.update(k=q), "cannot store batched 4x32 tiles in"),
        (lambda q, o, cache, ctx: cache.get("max", q), "must return 1x1 scores.* batched 4x32"),
        (lambda q, o, cache, ctx: vx.indexer.TopK(1)(q.sum((1, 2)), ctx), r"returned \(selection,"),
        (lambda q, o, cache, ctx: q @ cache["k"], "cannot multiply batched 4x32 by paged 16x32"),
        (lambda q, o, cache, ctx: q.sum(3), r"among \(0, 1, 2\) for batched 4x32 tiles, but is 3"),
        (lambda q, o, cache, ctx: q.sum(), r"among \(0, 1, 2\) for batched 4x32 .* is None"),
        (lambda q, o, cache, ctx: q.sum(axis=1, keepdims=False), "4x32 tiles always keeps its"),
        (lambda q, o, cache, ctx: cache["k"].__setitem__(..., 0), "16x32 tiles cannot be assigned"),
        (lambda q, o, cache, ctx: q.max(1, group=3), "groups of 3 do not divide axis 1 of batched"),
        (lambda q, o, cache, ctx: q.reshape(-1, 3, 3), "cannot reshape batched 4x32"),
        (lambda q, o, cache, ctx: max(q, 0), r"4x32 tiles have no truth value.* vx\.maximum"),
        (lambda q, o, cache, ctx: q.index("line") & 1, "'&' cannot work on the bits of floats"),
        (lambda q, o, cache, ctx: np.sum(q, 1, dtype=np.int32), "'dtype' is .*int32"),
        (lambda q, o, cache, ctx: np.max(q, 1, initial=0), "4x32 tiles takes no 'initial'"),
        (lambda q, o, cache, ctx: q.sum(1, axis=2), "takes 'dim' or 'axis', but got both"),
        (lambda q, o, cache, ctx: q.norm(1, axis=2), "only the L2 norm is supported, but 'p' is 1"),
        (lambda q, o, cache, ctx: q.to("int32"), "4x32 tiles cannot be cast to int32"),
        (lambda q, o, cache, ctx: q.to("bool"), "4x32 tiles cannot be cast to bool"),
        (lambda q, o, cache, ctx: np.where(q > 0, q, 0), "4x32 tiles are not an array"),
        (lambda q, o, cache, ctx: np.arctan(q), "NumPy's 'arctan' cannot be traced"),
        (lambda q, o, cache, ctx: np.add.reduce(q), "NumPy's 'add' cannot be traced"),
        (lambda q, o, cache, ctx: np.exp(q, out=np.ones(1)), "NumPy's 'exp' cannot be traced"),
        (lambda q, o, cache, ctx: np.ones(32) * q, "or a number, but got ndarray"),
        (lambda q, o, cache, ctx: q * np.ones(32), "or a number, but got ndarray"),
        (lambda q, o, cache, ctx: vx.indexer.GeMV()(q, cache["k"], ctx=ctx), "4x32 and paged 16"),
        (lambda q, o, cache, ctx: vx.indexer.GeMM()(q, ctx=ctx), r"GeMM takes \(x, y, ctx\)"),
        (lambda q, o, cache, ctx: vx.indexer.Sum()(q), "needs its context"),
        (lambda q, o, cache, ctx: vx.indexer.topK()(q, o, ctx=ctx), "1x1 .* got batched 4x32"),
        (lambda q, o, cache, ctx: vx.indexer.Save()(q, cache["k"], ctx=ctx), "4x32 .* paged 16x32"),
        (lambda q, o, cache, ctx: vx.cache.Fill()(cache["k"], ctx=ctx), "works only in the cache"),
        (lambda q, o, cache, ctx: [vx.indexer.Softmax()(q, ctx), q.sum((1, 2))][1], "discarded"),
    ],
)  # fmt: skip
def test_an_error_names_the_line_and_the_shapes(indexer, message):
    flow = vx.flow.vFlow()
    flow.forward_indexer = indexer
    with pytest.raises(vx.FlowError, match=message) as error:
        make_layer(flow)
    assert str(error.value).startswith(f"{__file__}:{indexer.__code__.co_firstlineno}: ")
    assert "lambda q, o, cache, ctx" in str(error.value)
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)


@pytest.mark.parametrize("flow", ["block_sparse_attention", "gqa_quest_sparse_attention"])
def test_a_flow_that_fuses_has_no_remarks(flow, rng):
    assert Engine(flow, None, "cpu", rng).prefill().layer.remarks == []


@pytest.mark.parametrize(
    "fields", [{"k": (1, 1)}, {"x": (0, 1)}, {"x": 3}, {"x": (1, 1, "int8")}, []]
)
def test_bad_fields(fields):
    flow = vx.flow.build_vflow("block_sparse_attention")
    flow.create_cache = lambda page_size, head_dim: fields
    with pytest.raises(vx.FlowError, match=r"test_flows\.py.*(field|create_cache)"):
        make_layer(flow)


@pytest.mark.parametrize(
    ("name", "method", "message"),
    [
        ("create_cache", lambda: {}, r"take \(page_size, head_dim\)"),
        ("forward_cache", lambda cache: None, r"take \(cache, loc, ctx\)"),
        ("forward_indexer", lambda q, cache: q, r"take \(q, o, cache, ctx\)"),
        ("forward_cache", lambda cache, *_: {"centroids": cache["k"].mean(1)}, "write fields"),
    ],
)
def test_bad_methods(name, method, message):
    flow = vx.flow.build_vflow("block_sparse_attention")
    setattr(flow, name, method)
    with pytest.raises(
        vx.FlowError, match=f":{method.__code__.co_firstlineno}: {name} must {message}"
    ):
        make_layer(flow)


def test_a_field_may_have_any_name(rng):
    name = 'größe "1"} %k\\'

    class Flow(vx.flow.vFlow):
        def create_cache(self, page_size, head_dim):
            return {name: (1, head_dim)}

        def forward_cache(self, cache, loc, ctx):
            cache[name] = cache["k"].mean(1)

        def forward_indexer(self, q, o, cache, ctx):
            return (q.mean(1) * cache[name]).sum(2)

    Engine(Flow(), Row.centroid, "cpu", rng).prefill().run(1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: vx.flow.build_vflow("quest_mla"), "MLA"),
        (lambda: vx.flow.build_vflow("latent", user_file=FILES / "current.py"), "vFlowMLA"),
        (lambda: vx.indexer.Parameter([[1.0]]), "Parameter.*learned weights"),
        (lambda: vx.cache.LearnedDescriptor(), "LearnedDescriptor"),
        (lambda: vx.indexer.FactorScore(), "FactorScore"),
        (lambda: make_layer("block_sparse_attention", block_size=8), "blocks smaller than pages"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(make, message):
    with pytest.raises(NotImplementedError, match=message):
        make()


def test_the_registry_and_the_sizes_of_a_flow():
    assert set(BUILT_IN) <= set(vx.flow.registry.list_keys())
    with pytest.raises(ValueError, match=r"no flow 'quest', only .*gqa_quest_sparse_attention"):
        vx.flow.build_vflow("quest")
    with pytest.raises(ValueError, match="built-in"):
        vx.flow.register("block_sparse_attention")(RecentPages)
    flow = vx.flow.build_vflow("gqa_quest_sparse_attention")
    assert flow.get_cache_meta_info(16, 8) == {
        "k": (16, 8),
        "v": (16, 8),
        "max": (1, 8),
        "min": (1, 8),
    }
    flow.initialize(16, 8, "float8_e4m3fn", "bfloat16", "bfloat16")
    assert flow.get_token_ratio() == 2.25
