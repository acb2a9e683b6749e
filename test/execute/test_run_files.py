"""The file conventions of vortex-run."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from test_tools import expect_error, expect_success, tool

SOURCE = """
!table = !vortex.page_table<page_size = 4>
!query = !vortex.vtensor<?x1x3xf32, batched>
!pool = !vortex.vtensor<?x4x3xf32, paged, heads = 2, strides = [24, 3, 6]>
!scores = !vortex.vtensor<?x4x1xf32, ragged>

func.func @score(%kv: !table {vortex.name = "kv"}, %q: !query, %pool: !pool) -> !scores {
  %scores = vortex.gemm %q, %pool over %kv : !query, !pool, !table -> !scores
  return %scores : !scores
}

func.func @reset(%loc: tensor<?xi64> {vortex.name = "loc"}, %pool: !pool)
    -> (!table {vortex.name = "done"}) {
  %done = vortex.completed_pages %loc {kv_heads = 2} : tensor<?xi64> -> !table
  vortex.fill %pool with -1.0 over %done : !pool, !table
  return %done : !table
}
"""

#: [page, token, head, dim]
POOL = np.arange(72, dtype=np.float32).reshape(3, 4, 2, 3)


def run(device, folder, function, inputs):
    source = folder / "deux fonctions é.mlir"
    source.write_text(SOURCE)
    save_file(inputs, folder / "in", metadata={"made by": "a test"})
    files = [f"--inputs={folder / 'in'}", f"--outputs={folder / 'out'}"]
    return tool("vortex-run", source, f"--device={device.name}", f"--function={function}", *files)


def score_inputs(indices):
    return {
        "kv.indptr": np.array([0, 2, 3], np.int64),
        "kv.indices": np.array(indices, np.int64),
        "arg1": np.eye(3, dtype=np.float32)[:2, None],
        "arg2": POOL,
        "extra": np.array([True]),
        "empty": np.zeros((0, 2), np.float16),
    }


@pytest.mark.devices("cpu", "cuda")
def test_results_have_their_live_length(device, tmp_path):
    expect_success(run(device, tmp_path, "score", score_inputs([5, 0, 2, 99, -1])))
    outputs = load_file(tmp_path / "out")
    assert list(outputs) == ["result0"]
    want = np.stack([POOL[2, :, 1, :1], POOL[0, :, 0, :1], POOL[1, :, 0, 1:2]])
    np.testing.assert_array_equal(outputs["result0"], want, strict=True)


@pytest.mark.devices("cpu")
def test_wide_page_ids_do_not_wrap(device, tmp_path):
    done = run(device, tmp_path, "score", score_inputs([0, 2**32 + 1, 2]))
    expect_error(done, "entry 1 of 'kv.indices' is 4294967297, which does not fit in 32 bits")


@pytest.mark.devices("cpu", "cuda")
def test_written_pools_and_result_tables(device, tmp_path):
    inputs = {"loc": np.array([2, 11, -1], np.int32), "arg1": POOL}
    expect_success(run(device, tmp_path, "reset", inputs))
    outputs = load_file(tmp_path / "out")
    want = POOL.copy()
    want[2] = -1
    np.testing.assert_array_equal(outputs["arg1"], want, strict=True)
    assert outputs["done.indptr"].tolist() == [0, 0, 0, 1, 2, 2, 2]
    assert outputs["done.indices"].tolist() == [4, 5]
    assert outputs["done.last_page_len"][2:4].tolist() == [4, 4]


@pytest.mark.devices("cpu", "cuda")
def test_huge_slots_write_no_output(device, tmp_path):
    inputs = {"loc": np.array([2**33 + 3], np.int64), "arg1": POOL}
    expect_error(run(device, tmp_path, "reset", inputs), "slot 8589934595|page id 429496729[67]")
    assert not (tmp_path / "out").exists()
