"""Each op, run alone against NumPy."""

import numpy as np
import pytest

import vortex_mlir as vx
from engine import assert_close, get, put, softmax
from vortex_mlir import cache, indexer
from vortex_mlir.abs import FORMAT, as_vtensor

INDPTR, INDICES = [0, 6, 6, 10], [7, 2, 9, 0, 4, 11, 5, 1, 8, 3]


@pytest.fixture
def ctx():
    return indexer.Context(
        dense_kv_indptr=INDPTR, dense_kv_indices=INDICES, block_reserved_bos=1, page_reserved_eos=1
    )


def run(op, *operands):
    op.profile(*operands)
    buffer = op.output_buffer
    assert op.execute(*operands).data is buffer
    return buffer


def along_rows(function, x):
    """Applies `function` to the pages of each row that are not reserved."""
    return np.concatenate([function(x[1:5]), function(x[7:9])])


WEIGHT = np.arange(48).reshape(2, 4, 6) // 5 / 4
MASK = np.where((np.arange(6) >= 1) & (np.arange(6) < 4), 2.0, -1.0)

UNARY = [
    (indexer.Sum(2), lambda x: x.sum(2, keepdims=True)),
    (indexer.Mean(), lambda x: x.mean(1, keepdims=True)),
    (indexer.Max(2), lambda x: x.max(2, keepdims=True)),
    (indexer.Min(1), lambda x: x.min(1, keepdims=True)),
    (indexer.L2Norm(2), lambda x: np.linalg.norm(x, axis=2, keepdims=True)),
    (indexer.Relu(0.25, -3), lambda x: np.where(x >= 0.25, x, -3)),
    (indexer.Sigmoid(0.5, -1), lambda x: 1 / (1 + np.exp(0.5 - x))),
    (indexer.Silu(), lambda x: x / 2),
    (indexer.Add_Mul(1, 3), lambda x: 3 * x + 1),
    (indexer.Abs(0.5), lambda x: abs(x + 0.5)),
    (indexer.Log(9, 2), lambda x: np.log(2 * x + 9)),
    (indexer.Exp(beta=2), lambda x: np.exp(2 * x)),
    (indexer.MaskSlice(1, 4, 2, 2, -1), lambda x: 0 * x + MASK),
    (indexer.Reshape(-1, 8, 3), lambda x: x.reshape(-1, 8, 3)),
    (indexer.Transpose(), lambda x: x.swapaxes(1, 2)),
    (indexer.Load(), lambda x: x),
    (cache.MeanInterleave(2, 3), lambda x: x.reshape(-1, 4, 2, 3).mean(3)),
    (indexer.Mean(0), lambda x: np.stack([x[1:5].mean(0), 0 * x[0], x[7:9].mean(0)])),
]
ALONG_ROWS = [
    (indexer.Softmax(0, 0.5), lambda x: softmax(0.5 * x, 0)),
    (indexer.Normalize(), lambda x: x / np.linalg.norm(x, axis=0)),
    (indexer.Conv1d(WEIGHT), lambda x: WEIGHT[0] * x + WEIGHT[1] * np.concat([0 * x[:1], x[:-1]])),
]
BINARY = [
    (indexer.GeMM(), lambda x, y: y @ x.swapaxes(1, 2)),
    (indexer.Add(2, -1), lambda x, y: 2 * x - y),
    (indexer.Multiply(), np.multiply),
    (indexer.Maximum(), np.maximum),
    (indexer.Minimum(), np.minimum),
    (indexer.WhereEqual(), lambda x, y: np.where(x == y, 0, -1e30)),
    (indexer.WhereNotEqual(), lambda x, y: np.where(x != y, 0, -1e30)),
    (indexer.WhereGreater(), lambda x, y: np.where(x > y, 0, -1e30)),
    (indexer.WhereGreaterEqual(), lambda x, y: np.where(x >= y, 0, -1e30)),
    (indexer.WhereLess(), lambda x, y: np.where(x < y, 0, -1e30)),
    (indexer.WhereLessEqual(), lambda x, y: np.where(x <= y, 0, -1e30)),
    (indexer.Kron(), lambda x, y: np.stack([np.kron(a, b) for a, b in zip(x, y, strict=True)])),
]


def name_of(value):
    return type(value).__name__ if isinstance(value, vx.abs.vOp) else ""


@pytest.mark.parametrize(("op", "reference"), UNARY, ids=name_of)
def test_unary(op, reference, ctx, device, rng):
    pool = rng.standard_normal((12, 4, 6), np.float32)
    got = run(op, as_vtensor(put(pool, device), FORMAT.PAGED), ctx)
    assert_close(got, reference(get(pool)[INDICES]), 1e-5)


@pytest.mark.parametrize(("op", "reference"), ALONG_ROWS, ids=name_of)
def test_along_rows(op, reference, ctx, device, rng):
    x = rng.standard_normal((10, 4, 6), np.float32)
    got = get(run(op, as_vtensor(put(x, device), FORMAT.RAGGED), ctx))
    assert_close(along_rows(lambda y: y, got), along_rows(reference, get(x)), 1e-5)


@pytest.mark.parametrize(("op", "reference"), BINARY, ids=name_of)
def test_binary(op, reference, ctx, device, rng):
    x, y = (rng.integers(-2, 3, shape).astype(np.float32) for shape in [(3, 1, 6), (12, 4, 6)])
    got = run(op, as_vtensor(put(x, device)), as_vtensor(put(y, device), FORMAT.PAGED), ctx)
    assert_close(
        got, reference(get(x)[np.repeat([0, 1, 2], np.diff(INDPTR))], get(y)[INDICES]), 1e-5
    )


def test_operators_and_methods(ctx, device, rng):
    def formula(x, xp, column):
        y = xp.where((x > 0) & ~(column % 2 == 1) | (x < -1), 2 / (1 + x**2), -x)
        return 1 - y + xp.tanh(abs(x) ** 0.5) * (column // 4) + 2**x

    class Formula(vx.abs.vOp):
        def compute(self, x):
            return formula(x, vx, x.index("column")).clamp(-1, 3).softmax(2)

    x = rng.standard_normal((10, 4, 6), np.float32)
    got = run(Formula(), as_vtensor(put(x, device), FORMAT.RAGGED), ctx)
    assert_close(got, softmax(formula(get(x), np, np.arange(6)).clip(-1, 3), 2), 1e-5)


def test_ops_chain_and_follow_the_mode_of_their_context():
    ctx = indexer.Context(topk_val=1, page_reserved_bos=1, page_reserved_eos=1, max_num_pages=16)
    ctx.dense_kv_indptr, ctx.dense_kv_indices = [0, 4, 8], [10, 4, 14, 6, 11, 5, 15, 7]
    pool, o = np.zeros((16, 1, 2), np.float32), np.full(7, -1, np.int32)
    pool[[10, 4, 14, 11, 5, 15], 0] = [(1, 0), (0, 1), (2, 2), (3, 1), (1, 4), (2, 0)]
    x, y = as_vtensor(np.float32([[[1, 2]], [[-1, 1]]])), as_vtensor(pool, FORMAT.PAGED)
    gemv, topk = indexer.GeMV(), indexer.topK()
    with pytest.raises(RuntimeError, match=r"GeMV\.execute was called before `profile`"):
        gemv.execute(x, y, ctx)
    for enter in ctx.profile, ctx.execute:
        assert o.max() == -1
        enter()
        topk(gemv(x, y, ctx=ctx), o, ctx=ctx)
    assert gemv.output_buffer.shape == (16, 1, 1)
    assert gemv.output_buffer.ravel()[:8].tolist() == [1, 2, 6, 0, -2, 3, -2, 0]
    assert o.tolist() == [10, 14, 6, 11, 5, 7, -1]


def test_a_selection_on_a_plan_needs_a_budget():
    shapes = {"num_kv_heads": 1, "group_size": 1, "head_dim": 4, "device": "cpu"}
    ctx = vx.SparseAttention("block_sparse_attention", **shapes).plan([0, 3], [4, 5, 6])
    x, o = as_vtensor(np.float32([1, 3, 2]).reshape(3, 1, 1), FORMAT.RAGGED), np.zeros(1, np.int32)
    topk = indexer.topK()
    with pytest.raises(vx.FlowError, match="topK would keep no page, as topk_val"):
        topk.profile(x, o, ctx)
    ctx.topk_val = 1
    topk.profile(x, o, ctx)
    assert topk.execute(x, o, ctx).tolist() == [5]


def test_cache_ops_act_on_completed_pages(device, rng):
    ctx, loc = cache.Context(page_size=4, head_num=2), [6, 7, 8, 19, -1]
    keys = rng.standard_normal((10, 4, 3), np.float32)
    arrays = keys, np.zeros((10, 1, 3), np.float32), np.zeros((10, 2, 3), np.float32)
    k, means, state = (as_vtensor(put(x, device), FORMAT.PAGED) for x in arrays)
    for op, operands in [(cache.Mean(), (k, means)), (cache.Fill(0.5), (state,))]:
        op.profile(*operands, loc, ctx)
        assert not get(operands[-1].data).any()
        op.execute(*operands, loc, ctx)
    completed = np.isin(np.arange(10), [2, 3, 8, 9])[:, None, None]
    assert_close(means.data, completed * keys.mean(1, keepdims=True), 1e-6)
    assert_close(state.data, completed * np.full((2, 3), 0.5), 0)


def test_bad_operands(ctx):
    x, y = np.zeros((3, 1, 4), np.float32), np.zeros((12, 1, 6), np.float32)
    with pytest.raises(vx.FlowError, match="batched 1x4 and paged 1x6"):
        indexer.GeMV().profile(as_vtensor(x), as_vtensor(y, FORMAT.PAGED), ctx)
    with pytest.raises(TypeError, match="'x' of Sum must come from as_vtensor"):
        indexer.Sum().profile(x, ctx)
    with pytest.raises(ValueError, match="lacks dense_kv_indptr"):
        indexer.Sum().profile(as_vtensor(x), indexer.Context())
