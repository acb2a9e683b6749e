"""Tuning from Python. The search itself is that of vortex-run, and has tests of its own."""

import numpy as np
import pytest

import vortex_mlir as vx
from engine import Engine

SELECT = """
!table = !vortex.page_table<page_size = 4>
!scores = !vortex.vtensor<?x1x1xf32, ragged>
func.func @select(%kv: !table, %scores: !scores) -> !table {
  %kept = vortex.topk %scores over %kv {k = 2} : !scores, !table -> !table
  return %kept : !table
}"""


def force(path, line):
    """Replaces the choices of a file's one entry, since which of them wins is up to the clock."""
    lines = [x for x in path.read_text().splitlines() if not x.startswith("kernel")]
    path.write_text("\n".join([*lines, line]))


def test_a_function_is_tuned_and_compiled(device, tmp_path, capsys):
    path = tmp_path / "-a $file.tuning"
    module = vx.tune(SELECT, path, device, rows=2, pages=64, seconds=600)
    assert "out of candidates, with 6 timed and 0 dropped" in capsys.readouterr().err
    assert "of 64 pages in 2 even rows" in path.read_text()
    assert module.select.name == "select"

    force(path, "kernel 0 (selection): #vortex.schedule<blocks = 3>")
    [remark] = vx.compile(SELECT, device, tuning=path).remarks
    assert "kernel is tuned: #vortex.schedule<blocks = 3>" in remark
    with pytest.warns(UserWarning, match="file.tuning:3:1: warning: skipping a stale tuning entry"):
        assert not vx.compile(SELECT.replace("k = 2", "k = 3"), device, tuning=path).remarks


@pytest.mark.parametrize("layout", [None, "NHD"])
def test_a_layer_uses_its_tuning(layout, tmp_path, rng):
    path = tmp_path / "layer.tuning"
    shapes = {"num_kv_heads": 2, "group_size": 1, "head_dim": 16, "page_size": 4, "topk_val": 2}

    def make(**options):
        flow = "block_sparse_attention"
        return vx.SparseAttention(flow, **shapes, dtype="float32", device="cpu", **options)

    plain = make()
    pools = (np.zeros((8, 4, 2, 16), np.float32) for _ in "kv")
    cache = plain.wrap_cache(*pools) if layout else plain.create_cache(8)
    q, k, v = (rng.standard_normal((n, 2, 16), np.float32) for n in (1, 32, 32))
    plain.append(cache, k, v, np.arange(32))
    ctx = plain.plan(block_table=[list(range(8))], seq_lens=[32])
    want = plain.decode(q, cache, ctx)

    plain.tune(path, requests=3, tokens=30, cache=layout and cache, seconds=0.01, progress=False)
    assert "of 48 pages in 6 even rows" in path.read_text()
    force(path, "kernel 0 (paged): #vortex.schedule<blocks = 3>")
    tuned = make(tuning=path)
    np.testing.assert_allclose(tuned.decode(q, cache, ctx), want, rtol=1e-5, atol=1e-6)
    assert any("kernel is tuned" in remark for remark in tuned.remarks)

    tuned = make(tuning=path)
    strided = q.repeat(2, axis=1)[:, ::2]
    np.testing.assert_allclose(tuned.decode(strided, cache, ctx), want, rtol=1e-5, atol=1e-6)
    assert any("kernel is tuned" in remark for remark in tuned.remarks)


@pytest.mark.parametrize("flow", ["block_sparse_attention", "running_avg_block_sparse"])
@pytest.mark.parametrize("method", ["decode", "append"])
def test_budgets_and_int32_slots_can_be_tuned_for(method, flow, tmp_path, rng):
    path = tmp_path / "layer.tuning"
    options = {"method": method, "budgets": True, "loc_dtype": np.int32, "progress": False}
    Engine(flow, None, "cpu", rng).layer.tune(path, requests=99, tokens=64, seconds=0.01, **options)
    force(path, "kernel 99 (paged): #vortex.schedule<blocks = 3>")

    engine = Engine(flow, None, "cpu", rng, tuning=path).prefill()
    layer, (q, k, v, loc) = engine.layer, engine.advance()
    arguments = {
        "append": (engine.cache, k, v, loc.astype(np.int32)),
        "decode": (q, engine.cache, layer.plan(*engine.csr(), budgets=[1] * 4)),
    }
    with pytest.warns(UserWarning, match="it names kernel 99"):
        getattr(layer, method)(*arguments[method])


@pytest.mark.filterwarnings("error")
def test_a_matmul_reads_its_file_again_only_after_a_search(tmp_path):
    path, a = tmp_path / "matmul.tuning", np.ones((8, 8), np.float32)
    options = {"static_m": True, "tuning": path}
    path.write_text("vortex tuning, version 1\n")
    vx.matmul(a, a, **options)
    path.write_text("vortex tuning, version 1\n\ngarbage\n")
    vx.matmul(a[:4], a, **options)
    with pytest.warns(UserWarning, match="damaged"):
        vx.matmul(a[:2], a, **options, tune_seconds=0.01)
    with pytest.warns(UserWarning, match="damaged"):
        vx.matmul(a, a, **options)


def test_a_matmul_uses_its_tuning(tmp_path, rng):
    path = tmp_path / "matmul.tuning"
    a, b = rng.standard_normal((2, 16, 16), np.float32)
    got = vx.matmul(a, b, static_m=True, tuning=path, tune_seconds=0.01)
    np.testing.assert_allclose(got, a @ b, atol=1e-4)

    other = path.rename(tmp_path / "other.tuning")
    force(other, "kernel 7 (dense): #vortex.schedule<blocks = 3>")
    with pytest.warns(UserWarning, match="other.tuning:8:1: .* it names kernel 7"):
        np.testing.assert_array_equal(vx.matmul(a, b, static_m=True, tuning=other), got)
    with pytest.raises(ValueError, match="'tuning' needs 'static_m'"):
        vx.matmul(a, b, tuning=other)
    with pytest.raises(ValueError, match="'tune_seconds' needs 'tuning'"):
        vx.matmul(a, b, static_m=True, tune_seconds=1)


def test_bad_requests_are_refused(tmp_path):
    path = tmp_path / "notes.txt"
    with pytest.raises(FileNotFoundError):
        vx.compile(SELECT, "cpu", tuning=path)
    with pytest.raises(vx.CompileError):
        vx.tune(SELECT[:-1], path, "cpu")
    with pytest.raises(ValueError, match="'seconds' must be positive"):
        vx.tune(SELECT, path, "cpu", seconds=0)
    with pytest.raises(ValueError, match="'seconds' must be between"):
        vx.tune(SELECT, path, "cpu", seconds=10**400)
    with pytest.raises(ValueError, match="'seconds' must be positive, but is -2"):
        vx.tune(SELECT, path, "cpu", seconds=type("Number", (), {"__float__": lambda _: -2.0})())
    for wrong in {"source": path}, {"seconds": "1"}, {"sizes": 4}:
        with pytest.raises(TypeError, match=f"'{next(iter(wrong))}' must be"):
            vx.tune(**{"source": SELECT, "path": path, "device": "cpu"} | wrong)
    other = SELECT[SELECT.index("func.func") :].replace("@select", "@other")
    with pytest.raises(RuntimeError, match="choose one with function=: "):
        vx.tune(SELECT + other, path, "cpu", progress=False)
    path.write_text("Not a tuning file")
    with pytest.raises(RuntimeError, match="expected 'vortex tuning, version 1'"):
        vx.tune(SELECT, path, "cpu", progress=False)
    assert path.read_text() == "Not a tuning file"
