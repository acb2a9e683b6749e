"""Every operand type and shape is staged, on both back ends."""

from dataclasses import replace

import numpy as np
import pytest

from dense import DenseRun, check, make_inputs, run, verify
from dense_ir import EPILOGUES, SCALES, STARTS, Matmul
from generate import pick
from ptx import compile_ptx
from reference import round_to

E4, E5 = "f8E4M3FN", "f8E5M2"

#: The inputs and stage type, and what wgmma and mma.sync multiply. FMAs have no such type.
TYPES = [
    ("bf16", "bf16", "", "bf16.bf16", "bf16.bf16"),
    (E4, E4, "", "e4m3.e4m3", "f16.f16"),
    (E5, E4, "", "e5m2.e4m3", "f16.f16"),
    (E4, E5, "bf16", "f16.f16", "f16.f16"),
    ("i8", "i8", "", "s8.s8", "s8.s8"),
    ("bf16", "i8", "", "bf16.bf16", "bf16.bf16"),
    ("f16", "i8", "", "f16.f16", "f16.f16"),
    (E4, "bf16", "", "bf16.bf16", "bf16.bf16"),
    ("f32", "f32", "tf32", "tf32.tf32", "tf32.tf32"),
    ("f32", "f32", "bf16", "bf16.bf16", "bf16.bf16"),
    ("bf16", "f16", "", "tf32.tf32", "tf32.tf32"),
    ("f32", "f32", "", "", ""),
    ("f16", "f32", "", "", ""),
]


def name_of(types):
    return "-".join(filter(None, types[:3]))


each_type = pytest.mark.parametrize("types", TYPES, ids=name_of)
layouts = pytest.mark.parametrize("transpose_b", [True, False], ids=["nk", "kn"])


def typed(types, *sizes, **fields):
    a, b, stage_type = types[:3]
    fields.setdefault("result", "i32" if a == b == "i8" else "f32")
    return Matmul(*sizes, a=a, b=b, stage_type=stage_type, **fields)


@each_type
def test_each_type_has_its_instruction(types):
    matmul = typed(types, 256, 256, 256)
    hopper, ampere = compile_ptx(matmul, "sm_90a"), compile_ptx(matmul, "sm_80")

    for text, instruction, operands in zip(
        (hopper, ampere), ("wgmma.mma_async", "mma.sync"), types[3:], strict=True
    ):
        assert (instruction in text) == bool(operands)
        assert operands in text
        assert "cp.async" in text


@each_type
@layouts
def test_edges(device, rng, types, transpose_b):
    sizes = (37, 48, 160) if device.name == "emulated" else (200, 304, 1200)
    check(device, rng, typed(types, *sizes, transpose_b=transpose_b))


@pytest.mark.parametrize(
    "fields",
    [
        {"m": 1},
        {"n": 1},
        {"k": 1},
        {"m": 1, "n": 1, "batch": 1},
        {"dynamic": "k"},
        {"dynamic": "n", "transpose_b": False},
        {"dynamic": "bk", "batch": 2, "transpose_b": False},
        {"n": 43, "transpose_b": False},
    ],
    ids=lambda fields: ",".join(f"{name}={value}" for name, value in fields.items()),
)
def test_awkward_shapes_stay_on_the_tensor_cores(device, rng, fields):
    matmul = replace(Matmul(21, 40, 136, start="matrix", epilogue="causal"), **fields)
    if device.name == "cpu":
        assert "wgmma.mma_async" in compile_ptx(matmul, "sm_90a")
    check(device, rng, matmul, exact=True)


@layouts
@pytest.mark.parametrize("types", [TYPES[1], TYPES[5], TYPES[-2]], ids=name_of)
def test_dynamic_lines_may_or_may_not_be_aligned(device, rng, types, transpose_b):
    largest = typed(types, 20, 48, 160, dynamic="nk", transpose_b=transpose_b)
    function = DenseRun(device, largest, make_inputs(rng, largest))
    for n, k in [(48, 160), (47, 160), (48, 131), (5, 7), (16, 0), (32, 16)]:
        matmul = replace(largest, n=n, k=k)
        inputs = make_inputs(rng, matmul, integers=True)
        verify(matmul, inputs, function(inputs), exact=True)


@pytest.mark.devices("cuda", "cuda-sm_80")
@pytest.mark.parametrize(
    "block", ["128, 256, 128", "128, 128, 256", "64, 256, 256", "64, 128, 128", "64, 16, 256"]
)
def test_long_fp8_sums_keep_their_precision(device, rng, block):
    # Left in the tensor cores' accumulator, positive terms would lose several percent.
    config = f"block = [{block}], k_partitions = 1"
    matmul = Matmul(130, 264, 16384, a=E4, b=E4, config=config)
    inputs = {name: round_to(rng.random((n, matmul.k)), E4) for name, n in (("a", 130), ("b", 264))}
    verify(matmul, inputs, run(device, matmul, inputs))


@pytest.mark.devices("cpu", "cuda", "cuda-sm_80")
def test_integer_sums_wrap(device):
    matmul = Matmul(2, 2, 140_000, a="i8", b="i8", result="i32", config="k_partitions = 1")
    inputs = dict.fromkeys("ab", np.full((2, matmul.k), -128, np.int8))
    assert (run(device, matmul, inputs)[0] == 128 * 128 * matmul.k - 2**32).all()


@pytest.mark.parametrize("half", ["bf16", "f16"])
def test_every_i8_is_widened_exactly(device, half):
    matmul = Matmul(32, 8, 32, a=half, b="i8")
    inputs = {"a": round_to(np.eye(32), half), "b": np.arange(-128, 128, dtype=np.int8)}
    inputs["b"] = inputs["b"].reshape(8, 32)
    verify(matmul, inputs, run(device, matmul, inputs), exact=True)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"transpose_b": False},
        {"b": "bf16"},
        {"dynamic": "mnk"},
        {"config": "k_partitions = 2"},
        {"config": "block = [32, 64, 32]"},
        {"m": 1},
        {"m": 1, "n": 1, "k": 1},
        {"n": 43, "k": 43},
    ],
    ids=str,
)
@pytest.mark.parametrize("side", "ab")
def test_tf32_rounds_ties_to_even(device, rng, side, fields):
    matmul = replace(Matmul(72, 72, 72, a="f32", b="f32", stage_type="tf32"), **fields)
    inputs = make_inputs(rng, matmul)
    # Times the identity, the result shows each element as the multiplier saw it.
    other = "b" if side == "a" else "a"
    inputs[other] = np.eye(*inputs[other].shape, dtype=inputs[other].dtype)
    if inputs[side].dtype == np.float32:
        bits = inputs[side].view(np.uint32)
        bits[:] = bits >> 13 << 13 | rng.choice(np.uint32([0xFFF, 0x1000, 0x1001]), bits.shape)
    verify(matmul, inputs, run(device, matmul, inputs), exact=True)


@pytest.mark.parametrize("bits", [0x7FC00000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_tf32_keeps_a_nan(device, bits):
    matmul = Matmul(8, 8, 32, a="f32", b="f32", stage_type="tf32")
    inputs = {name: np.ones((8, 32), np.float32) for name in "ab"}
    inputs["a"].view(np.uint32)[3, 5] = bits
    assert np.isnan(run(device, matmul, inputs)[0]).any(axis=1).tolist() == [
        i == 3 for i in range(8)
    ]


def random_config(rng, types):
    """Gives a config that every GPU obeys, on whichever back end."""
    fields = [f"k_partitions = {pick(rng, [1, 2, 3])}", f"stages = {pick(rng, [2, 3])}"]
    depth = pick(rng, [32, 64, 128] if types[0] in (E4, E5, "i8") else [32, 64])
    fields.append(f"block = [{pick(rng, [16, 32, 64])}, 64, {depth}]")
    return ", ".join(field for field in fields if rng.random() < 0.5)


@pytest.mark.seeds(12)
def test_random_staged_programs(device, rng, seed):
    sizes = [1, 7, 16, 40, 64, 96] + [129, 272, 515] * (device.name != "emulated")
    types, batch = pick(rng, TYPES), pick(rng, [None, None, 2])
    scales = ["", *SCALES] if types[1] in (E4, E5, "i8") else [""]
    matmul = typed(
        types,
        *(pick(rng, sizes) for _ in range(3)),
        batch,
        dynamic="".join(axis for axis in "bmnk" if rng.random() < 0.3),
        result=pick(rng, ["f32", "bf16", "f16"]),
        transpose_b=pick(rng, [True, False]),
        start=pick(rng, ["", *STARTS]),
        scale_a=pick(rng, scales),
        scale_b=pick(rng, scales[1:] if types[1] == "i8" else scales),
        epilogue=pick(rng, ["", *EPILOGUES]),
        config="" if batch else random_config(rng, types),
    )
    inputs = make_inputs(rng, matmul)
    verify(matmul, inputs, run(device, matmul, inputs))
