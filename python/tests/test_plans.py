"""`SparseAttention.plan`: every form of table, wherever it is checked and expanded."""

from unittest import mock

import numpy as np
import pytest

import vortex_mlir as vx
from engine import Engine, Row, get, put
from test_flows import running_average
from vortex_mlir import _expander, _plan_kernels, _planning, _sharing
from vortex_mlir._plan_kernels import USUAL_REQUESTS

QUEST = "gqa_quest_sparse_attention"


@pytest.fixture
def engine(device, rng):
    return Engine(QUEST, Row.quest, device, rng)


@pytest.fixture(params=["on the host", "by a kernel"])
def expansion(request, monkeypatch):
    """Has tables from the host repeated for each head in one way, on any device and at any size."""
    choose = _expander.get_expander if request.param == "by a kernel" else lambda _: None
    monkeypatch.setattr(_planning.Planner, "_expander", property(lambda x: choose(x._device)))
    monkeypatch.setattr(_planning, "MOST_REPEATED_IDS", -1)
    # Layers of earlier tests would have every id read and checked beforehand.
    monkeypatch.setattr(_sharing, "is_needed", False)


def test_rows_of_unequal_shapes_are_named(engine):
    with pytest.raises(TypeError, match="'block_table' must hold integers"):
        engine.layer.plan(block_table=[np.zeros((2, n), int) for n in (2, 3)], seq_lens=[1, 1])


@pytest.mark.usefixtures("expansion")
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


@pytest.mark.usefixtures("expansion")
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
@pytest.mark.usefixtures("expansion")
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


@pytest.mark.parametrize("heads", [1, 7, 8, 9, 40])
@pytest.mark.usefixtures("expansion")
def test_long_rows_of_many_heads(heads, device, rng):
    shapes = {"num_kv_heads": heads, "group_size": 1, "head_dim": 32}
    layer = vx.SparseAttention(QUEST, **shapes, device=device)
    rows = [rng.integers(0, 10**6, count) for count in (256, 0, 257, 1, 255, 1300, 512)]
    indptr, ids = np.cumsum([0, *map(len, rows)]), np.concatenate(rows)
    ctx = layer.plan(indptr, ids, capacity=len(ids) + 300)
    assert ctx.table.tolist() == [(x * heads + h).tolist() for x in rows for h in range(heads)]
    assert not get(ctx.dense_kv_indices)[len(ids) * heads :].any()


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
@pytest.mark.usefixtures("expansion")
def test_bad_plans(arguments, error, message, rng):
    with pytest.raises(error, match=message):
        Engine(QUEST, None, "cpu", rng).layer.plan(**arguments)


@pytest.mark.parametrize("dtype", ["int32", "int64", "int16", ">i4"])
@pytest.mark.usefixtures("expansion")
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
        (
            {"block_table": [[-7, 0], [1, -8]], "seq_lens": [1, 17]},
            "'block_table' lists page id -8, which is outside",
        ),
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


@pytest.mark.usefixtures("expansion")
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


@pytest.mark.parametrize("far", [9, 2**29])
@pytest.mark.usefixtures("expansion")
def test_save_refuses_shared_pages(far, rng):
    saving = Engine("running_avg_block_sparse", None, "cpu", rng)
    saving.layer.plan([0, 2, 4], [3, 67, far, 2])
    shared = [0, 3, 6], [far, 3, 1, far, 3, 2]
    with pytest.raises(ValueError, match=r"Save on 'running_score'.* page 3"):
        saving.layer.plan(*shared)
    ctx = Engine(QUEST, None, "cpu", rng).layer.plan(*shared)
    with pytest.raises(ValueError, match="shared pages"):
        saving.layer.decode(saving.random(2, 8, 32), saving.cache, ctx)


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


@pytest.mark.usefixtures("expansion")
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
        layer.plan([0, len(pages)], pages)
        torch.cuda._sleep(2_000_000_000)
    for step in range(24):
        with torch.cuda.stream(stalled if step % 3 else None):
            plans.append(layer.plan([0, 1 + 1000 * step], pages))
        pages += 1
    assert not stalled.query()
    torch.cuda.synchronize()
    for step, ctx in enumerate(plans):
        assert ctx.table.tolist()[0] == list(range(2 * step, 2 * (1001 * step + 1), 2))


@pytest.mark.usefixtures("expansion")
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_every_id_of_a_long_row_is_checked(dtype, engine):
    pages, limit = np.arange(100, dtype=dtype), (2**31 - 1) // 2
    ctx = engine.layer.plan([0, 3, 100], pages)
    wide = [2**32, 2**32 + 5, -(2**32), -(2**63)] if dtype == np.int64 else []
    for bad in -1, limit, 2**31 - 1, -(2**31), *wide:
        for position in 0, 3, 40, 99:
            wrong = pages.copy()
            wrong[position] = bad
            for ids in wrong, wrong.repeat(2)[::2]:
                with pytest.raises(ValueError, match=f"page id {bad}, which"):
                    engine.layer.plan([0, 3, 100], ids, out=ctx)
    assert ctx.table.tolist()[2] == list(range(6, 200, 2))
    pages[50] = limit - 1
    assert engine.layer.plan([0, 100], pages).table.tolist()[1][50] == 2 * limit - 1


@pytest.mark.usefixtures("expansion")
def test_a_plan_knows_its_largest_page(engine):
    ctx, q = engine.layer.plan([0, 2, 3], [1, 48, 0]), engine.put(engine.random(2, 8, 32))
    with pytest.raises(ValueError, match="page id 48 of the plan is outside"):
        engine.layer.decode(q, engine.cache, ctx)
    engine.layer.plan([0, 0, 0], [], out=ctx)
    assert not get(engine.layer.decode(q, engine.cache, ctx)).any()


def test_a_table_that_grows_needs_no_compile(engine, monkeypatch):
    plan, planner = engine.layer.plan, engine.layer._planner
    if engine.device == "cpu":
        planner._expander = _expander.get_expander("cpu")
    plan([0, 1], [0])
    monkeypatch.delattr(_expander, "Module")
    for pages in 1, _planning.MOST_REPEATED_IDS + 1, 70_000, 20_000:
        ids = np.arange(pages)[::-1]
        requests = mock.Mock(is_on_host=True, pages=pages)
        planner.write(requests, {}, None)
        _, expander = requests.write.call_args.args
        assert (expander is None) == (pages == 1)
        assert plan([0, pages], ids).table.tolist() == [(2 * ids + h).tolist() for h in (0, 1)]


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_plan_may_be_older_than_the_first_layer_that_saves(
    is_compiled, engine, request, monkeypatch
):
    monkeypatch.setattr(_sharing, "is_needed", False)
    shared = engine.layer.plan([0, 3, 6], [9, 3, 1, 9, 3, 2], capacity=9)
    apart = engine.layer.plan([0, 1, 2], [0, 3], capacity=9)
    assert shared._shared_page == apart._shared_page == _sharing.UNKNOWN

    saving = Engine("running_avg_block_sparse", None, engine.device, engine.rng)
    assert engine.layer.plan([0, 2], [4, 4])._shared_page == 4
    decode = saving.layer.decode
    if is_compiled:
        torch = request.getfixturevalue("torch")
        decode = torch.compile(decode, fullgraph=True, backend="aot_eager")
        saving.library, saving.cache = "torch", saving.layer.create_cache(48, "torch")
    q = saving.put(saving.random(2, 8, 32))
    with pytest.raises(ValueError, match="page 3 is listed more than once"):
        decode(q, saving.cache, shared)
    assert not get(decode(q, saving.cache, apart)).any()
    assert is_compiled or apart._shared_page is None
