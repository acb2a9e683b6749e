"""A `#vortex.matmul_config` is obeyed, or refused with the rule and both numbers."""

import re
from dataclasses import replace

import pytest

import ptx
import vortex_ctypes as vx
from dense import check
from dense_ir import Matmul
from ptx import compile_ptx

HOPPER = [
    "block = [128, 256, 64], stages = 4",
    "block = [128, 128, 64], stages = 2",
    "block = [64, 128, 128], stages = 3",
    "block = [64, 16, 64], stages = 8",
]
MMA_SYNC = [
    "block = [128, 128, 32], warp = [64, 64, 32], mma = [16, 8, 16], stages = 3",
    "block = [64, 64, 64], warp = [32, 32, 64], mma = [16, 8, 16], stages = 2",
    "block = [32, 64, 32], warp = [16, 32, 32], mma = [16, 8, 16], stages = 4",
]


def edges(config, **fields):
    """Has several tiles, a partial one on each axis, and more steps than any ring has slots."""
    return Matmul(200, 296, 600, dynamic="m", start="row", config=config, **fields)


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize(
    ("config", "transpose_b"), [*((c, True) for c in HOPPER), *((c, False) for c in HOPPER[:-1])]
)
def test_hopper_configs(device, rng, config, transpose_b):
    if device.name == "cuda" and device.target != "sm_90a":
        pytest.skip("no Hopper GPU")
    result = "bf16" if transpose_b else "f32"
    check(device, rng, edges(config, transpose_b=transpose_b, result=result), exact=True)


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("cluster", [[2, 1], [1, 2], [2, 2], [8, 1], [2, 4]], ids=str)
@pytest.mark.parametrize(
    ("fields", "config"),
    [
        # Whole blocks of a cluster lie past the edge.
        ({"result": "bf16"}, HOPPER[0]),
        ({"m": 5, "dynamic": "", "transpose_b": False}, HOPPER[1]),
        ({"batch": 3}, HOPPER[2]),
        ({}, f"{HOPPER[2]}, k_partitions = 3"),
        # Each cluster takes several tiles.
        ({"m": 1700, "n": 1100}, "block = [64, 64, 64], tile_order = 3"),
    ],
    ids=["edges", "short", "batch", "split", "persistent"],
)
def test_clusters(device, rng, cluster, fields, config):
    if device.target != "sm_90a":
        pytest.skip("no Hopper GPU")
    check(device, rng, replace(edges(f"{config}, cluster = {cluster}"), **fields), exact=True)


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("cluster", [[1, 1], [2, 1]], ids=str)
@pytest.mark.parametrize("stages", [3, 5, 6, 7, 9])
def test_a_ring_of_any_size_runs_on_from_tile_to_tile(device, rng, stages, cluster):
    if device.target != "sm_90a":
        pytest.skip("no Hopper GPU")
    config = f"block = [128, 32, 64], stages = {stages}, cluster = {cluster}"
    check(device, rng, Matmul(1100, 1100, 700, dynamic="m", config=config), exact=True)


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("width", [48, 80, 144, 192, 240])
@pytest.mark.parametrize(
    "fields",
    [
        {"result": "bf16"},
        {"result": "f16", "n": 297, "epilogue": "causal"},
        {"dynamic": "mn", "batch": 2, "epilogue": "gate"},
        {"a": "i8", "b": "i8", "result": "i32", "k": 1200},
        # Each block takes several tiles, of more steps than the ring has slots or of fewer.
        {"result": "bf16", "m": 3300, "n": 2600},
        {"result": "bf16", "m": 3300, "n": 2601, "k": 128},
    ],
    ids=["bf16", "odd", "dynamic", "i8", "persistent", "shallow"],
)
def test_widths_that_are_no_power_of_two(device, rng, width, fields):
    if device.target != "sm_90a":
        pytest.skip("no Hopper GPU")
    depth = 128 if "a" in fields else 64
    check(device, rng, replace(edges(f"block = [128, {width}, {depth}]"), **fields), exact=True)


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("dynamic", ["", "mn"])
@pytest.mark.parametrize("config", [HOPPER[0], HOPPER[2], f"{HOPPER[2]}, k_partitions = 2"])
@pytest.mark.parametrize(("m", "n"), [(1, 5), (129, 257), (144, 272), (255, 511)])
def test_edges_load_only_their_own_lines(device, rng, m, n, config, dynamic):
    if device.target != "sm_90a":
        pytest.skip("no Hopper GPU")
    check(device, rng, Matmul(m, n, 600, batch=2, dynamic=dynamic, config=config), exact=True)


@pytest.mark.parametrize(
    ("config", "transpose_b"), [*((c, True) for c in MMA_SYNC), (MMA_SYNC[0], False)]
)
def test_mma_sync_configs(device, rng, config, transpose_b):
    matmul = edges(config, transpose_b=transpose_b)
    if device.name == "emulated":
        matmul = replace(matmul, m=133, n=72, k=168)
    check(device, rng, matmul, exact=True)


@pytest.mark.parametrize(("transpose_b", "config"), [(True, "k_partitions = 2"), (False, "")])
def test_an_odd_k_is_repacked(device, rng, transpose_b, config):
    matmul = Matmul(37, 72, 131, dynamic="m", transpose_b=transpose_b, config=config)
    assert "wgmma.mma_async" in compile_ptx(matmul, "sm_90a")
    check(device, rng, matmul, exact=True)


@pytest.mark.parametrize("partitions", [3, 16])
def test_the_epilogue_follows_the_sum_of_partitions(device, rng, partitions):
    # K divides unevenly by 3, and leaves some of 16 partitions empty.
    matmul = Matmul(
        20, 40, 200, start="row", epilogue="relu", config=f"k_partitions = {partitions}"
    )
    check(device, rng, matmul, exact=True)


@pytest.mark.skipif(not ptx.PTXAS, reason="no ptxas")
@pytest.mark.parametrize("config", ["", *HOPPER, "block = [128, 160, 64]", MMA_SYNC[0]])
def test_the_config_picks_the_instruction(config):
    text = compile_ptx(edges(config, result="bf16", epilogue="gelu"), "sm_90a")
    assert ("wgmma.mma_async" in text) == (config not in MMA_SYNC)
    assert ("mma.sync" in text) == (config in MMA_SYNC)
    if config and config not in MMA_SYNC:
        columns = re.search(r"block = \[\d+, (\d+)", config)[1]
        assert f"m64n{columns}k16" in text
    ptx.assemble(text, "sm_90a")


@pytest.mark.skipif(not ptx.PTXAS, reason="no ptxas")
@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_the_chosen_config_fits_a_small_chip(element):
    ptx.assemble(compile_ptx(Matmul(4096, 4096, 4096, a=element, b=element), "sm_86"), "sm_86")


def test_many_stages_are_made_short_enough_to_fit():
    assert "mma.sync" in compile_ptx(Matmul(16, 4096, 4096, config="stages = 16"), "sm_86")


@pytest.mark.parametrize(
    ("target", "element", "config", "need", "limit"),
    [
        ("sm_86", "bf16", "block = [128, 128, 64], stages = 4", 131072, 101376),
        ("sm_86", "f32", "block = [128, 128, 32], stages = 4", 131072, 101376),
        ("sm_86", "f32", "block = [256, 256, 64]", 262144, 101376),
        ("sm_90a", "bf16", "block = [128, 256, 64], stages = 8", 393216, 232448),
    ],
)
def test_too_much_shared_memory_is_refused(target, element, config, need, limit):
    matmul = Matmul(4096, 4096, 4096, a=element, b=element, config=config)
    with pytest.raises(vx.CompileError, match=rf":\d+:\d+: error: .*\b{limit}\b") as error:
        compile_ptx(matmul, target)
    # The rings are not all that a kernel keeps there.
    assert int(re.search(r"needs (\d+) bytes", str(error.value))[1]) >= need


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"a": "f32", "b": "f32", "config": "mma = [16, 8, 8]"}, "exact f32"),
        ({"a": "i8", "b": "i8", "result": "i32", "config": "mma = [16, 8, 16]"}, "16, 8, 32"),
        ({"config": f"{MMA_SYNC[0]}, cluster = [2, 1]"}, "cluster.*takes only"),
        ({"config": HOPPER[-1], "transpose_b": False}, r"\[64, 16, 64\].*\[64, 64, 64\]"),
        ({"config": "block = [64, 72, 64]"}, "multiple of 16"),
        ({"config": "block = [64, 192, 64]", "transpose_b": False}, "power of two"),
    ],
    ids=["f32", "i8", "cluster", "narrow K x N", "width", "width of K x N"],
)
def test_a_gpu_never_ignores_a_config(fields, reason):
    matmul = replace(Matmul(256, 256, 256, config=HOPPER[0]), **fields)
    with pytest.raises(vx.CompileError, match=rf":\d+:\d+: error: .*config.*({reason})"):
        compile_ptx(matmul, "sm_90a")
