"""`vortex.matmul`: sizes, types, layouts, start values, scales and epilogues."""

from dataclasses import replace

import numpy as np
import pytest

import vortex_ctypes as vx
from dense import DenseRun, check, evaluate, make_inputs, run, verify
from dense_ir import EPILOGUES, SCALES, STARTS, Matmul
from generate import pick
from harness import same_bits
from reference import round_to

layouts = pytest.mark.parametrize("transpose_b", [True, False], ids=["nk", "kn"])
#: Emulated lanes would take too long.
large = pytest.mark.devices("cpu", "cuda", "cuda-sm_80")


def test_odd_matmul(device):
    a, b = np.arange(6, dtype=np.float16).reshape(2, 3), np.arange(12, dtype=np.float16)
    matmul = Matmul(2, 4, 3, a="f16", b="f16", result="f16", transpose_b=False)
    (got,) = run(device, matmul, {"a": a, "b": b.reshape(3, 4)})
    assert got.tolist() == [[20, 23, 26, 29], [56, 68, 80, 92]]


@pytest.mark.parametrize(
    ("m", "n", "k"),
    [
        (1, 1, 1),
        (1, 40, 64),
        (40, 1, 64),
        (9, 7, 1),
        (0, 8, 8),
        (8, 0, 8),
        (5, 8, 0),
        (67, 35, 131),
    ],
)
def test_static_sizes(device, rng, m, n, k):
    check(device, rng, Matmul(m, n, k, start="row"), exact=True)


@layouts
def test_one_profile_serves_all_smaller_sizes(device, rng, transpose_b):
    largest = Matmul(70, 72, 136, dynamic="mnk", transpose_b=transpose_b, start="row")
    function = DenseRun(device, largest, make_inputs(rng, largest))
    sizes = [(70, 72, 136), (1, 1, 1), (0, 8, 8), (8, 0, 8), (5, 8, 0), (33, 17, 71), (16, 64, 64)]
    for m, n, k in sizes:
        matmul = replace(largest, m=m, n=n, k=k)
        inputs = make_inputs(rng, matmul, integers=True)
        verify(matmul, inputs, function(inputs), exact=True)


@large
def test_no_row_count_needs_another_compile(device, rng):
    largest = Matmul(128, 256, 256, dynamic="m")
    inputs = make_inputs(rng, largest, integers=True)
    function = DenseRun(device, largest, inputs)
    (whole,) = function(inputs)
    verify(largest, inputs, [whole], exact=True)
    for m in range(1, 128):
        np.testing.assert_array_equal(function(inputs | {"a": inputs["a"][:m]})[0], whole[:m])


@large
@layouts
@pytest.mark.parametrize(
    "matmul",
    [
        Matmul(384, 512, 640, result="bf16"),
        Matmul(391, 520, 584, dynamic="m", start="row"),
        Matmul(263, 257, 323, a="f16", b="f16", result="f16"),
        Matmul(150, 264, 200, batch=3, dynamic="bm"),
        Matmul(2200, 2312, 72, result="bf16"),
    ],
    ids=["whole tiles", "edges", "odd pitches", "batched", "several waves"],
)
def test_many_tiles(device, rng, matmul, transpose_b):
    check(device, rng, replace(matmul, transpose_b=transpose_b), exact=True)


@pytest.mark.parametrize("batch", [0, 1, 3])
def test_batches(device, rng, batch):
    matmul = Matmul(19, 24, 40, batch, dynamic="b" * (batch != 1), start="batch")
    check(device, rng, matmul, exact=True)


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        ("bf16", "bf16", "bf16"),
        ("f16", "f16", "f32"),
        ("f32", "f32", "f32"),
        ("bf16", "f16", "f8E4M3FN"),
        ("f8E4M3FN", "f8E4M3FN", "f32"),
        ("f8E5M2", "f8E4M3FN", "bf16"),
        ("i8", "i8", "i32"),
        ("bf16", "i8", "f32"),
    ],
)
def test_types(device, rng, a, b, result):
    check(device, rng, Matmul(37, 48, 96, a=a, b=b, result=result))


@pytest.mark.parametrize("stage_type", ["", "tf32", "bf16", "f16"])
def test_f32_is_rounded_only_to_the_stage_type(device, rng, stage_type):
    # Times the identity, the result shows each element as the multiplier saw it.
    matmul = Matmul(20, 32, 32, a="f32", b="f32", stage_type=stage_type)
    inputs = make_inputs(rng, matmul) | {"b": np.eye(32, dtype=np.float32)}
    verify(matmul, inputs, run(device, matmul, inputs), exact=True)


def test_integer_sums_are_exact_past_f32(device):
    matmul = Matmul(3, 8, 1101, a="i8", b="i8", result="i32")
    inputs = {"a": np.full((3, 1101), 127, np.int8), "b": np.full((8, 1101), -127, np.int8)}
    assert (run(device, matmul, inputs)[0] == -127 * 127 * 1101).all()


def test_non_finite_elements_stay_in_their_rows_and_columns(device, rng):
    # K ends inside a tile, so a read past the end of a row would meet the next row's NaN.
    matmul = Matmul(21, 19, 40)
    inputs = make_inputs(rng, matmul, integers=True)
    inputs["a"][5, 0], inputs["b"][7, 0] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        verify(matmul, inputs, run(device, matmul, inputs), exact=True)


@pytest.mark.parametrize(("start", "start_type"), [("row", "bf16"), ("matrix", "f32")])
def test_start_values(device, rng, start, start_type):
    check(device, rng, Matmul(35, 42, 48, 2, start=start, start_type=start_type))


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("width", [32, 80, 256])
@pytest.mark.parametrize(("start", "start_type"), [("matrix", "bf16"), ("batch", "f16")])
def test_residuals_of_16_bits(device, rng, width, start, start_type):
    if device.target != "sm_90a":
        pytest.skip("the configs are for wgmma")
    matmul = Matmul(150, 296, 64, 2, dynamic="m", start=start, start_type=start_type)
    check(device, rng, replace(matmul, config=f"block = [128, {width}, 64]"))


@pytest.mark.parametrize(
    ("a", "b", "scale_a", "scale_b"),
    [
        ("i8", "i8", "line", "line"),
        ("f8E4M3FN", "f8E4M3FN", "tensor", "tensor"),
        ("f16", "i8", "", "line"),
    ],
)
def test_scales(device, rng, a, b, scale_a, scale_b):
    matmul = Matmul(35, 40, 64, a=a, b=b, scale_a=scale_a, scale_b=scale_b)
    inputs = make_inputs(rng, matmul)
    verify(matmul, inputs, run(device, matmul, inputs))


def test_scales_come_before_the_start_value_and_the_epilogue(device):
    matmul = Matmul(1, 2, 1, scale_a="tensor", scale_b="line", start="row", epilogue="relu")
    inputs = {"a": round_to([[3]], "bf16"), "b": round_to([[5], [7]], "bf16")}
    numbers = {"scale_a": 2, "scale_b": [10, -1], "start": [1, 40]}
    inputs |= {name: np.array(value, np.float32) for name, value in numbers.items()}
    assert run(device, matmul, inputs)[0].tolist() == [[301, 0]]


@pytest.mark.parametrize("epilogue", EPILOGUES)
def test_epilogues(device, rng, epilogue):
    check(device, rng, Matmul(75, 88, 40, dynamic="m", start="row", epilogue=epilogue))


@pytest.mark.parametrize("epilogue", ["gelu", "erf-gelu", "silu"])
def test_activations_hold_for_each_element(device, epilogue):
    sizes = np.concatenate([np.linspace(0, 100, 801), np.logspace(-30, 12, 200), [np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)[:, None]
    matmul = Matmul(len(x), 8, 1, a="f32", b="f32", epilogue=epilogue)
    inputs = {"a": x, "b": np.ones((8, 1), np.float32)}
    (got,) = run(device, matmul, inputs)
    with np.errstate(all="ignore"):
        want = evaluate(matmul, inputs)
        # In f32, 1 + tanh and 1 + erf cancel. exp overflows where SiLU is nearly subnormal.
        slack = 2e-36 if epilogue == "silu" else 3e-7 * np.abs(x)
        is_close = np.abs(got - want) <= 1e-5 * np.abs(want) + slack
    is_finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~is_finite], want[~is_finite])
    assert not x[(is_finite & ~is_close).any(axis=1)].tolist()


def test_an_approximate_tanh(device, rng):
    matmul = Matmul(75, 88, 40, result="bf16", start="row", epilogue="gelu", approximate=True)
    check(device, rng, matmul)


def test_the_epilogue_sees_the_unrounded_sum(device):
    # 257 is not a bf16: rounded before the start value is added, the sum would leave 0.
    matmul = Matmul(1, 8, 257, result="bf16", start="row", epilogue="relu")
    inputs = {name: round_to(np.ones((n, 257)), "bf16") for name, n in (("a", 1), ("b", 8))}
    (got,) = run(device, matmul, inputs | {"start": np.full(8, -256, np.float32)})
    assert (got == 1).all()


@pytest.mark.parametrize("result", ["i8", "f8E4M3FN"])
def test_requantised_results(device, rng, result):
    matmul = Matmul(19, 200, 32, dynamic="m", result=result, requantise=True)
    inputs = make_inputs(rng, matmul)
    inputs["a"][3] = 0
    verify(matmul, inputs, run(device, matmul, inputs))


@pytest.mark.parametrize(
    "matmul",
    [
        Matmul(150, 400, 64, result="f8E4M3FN", requantise=True),
        Matmul(70, 144, 64, 2, dynamic="m", result="i8", requantise=True),
        Matmul(70, 176, 64, result="f8E5M2", config="block = [64, 176, 64]"),
        Matmul(70, 300, 64, dynamic="n", result="f8E4M3FN", config="block = [128, 256, 64]"),
    ],
    ids=["fp8", "i8", "overlapping", "unaligned"],
)
def test_results_of_bytes_leave_in_whole_lines(device, rng, matmul):
    if device.name in ("emulated", "cuda-sm_80"):
        matmul = replace(matmul, config="")
    check(device, rng, matmul)


@large
def test_split_k_gives_the_same_bits_each_time(device, rng):
    matmul = Matmul(4, 128, 4096, a="f16", b="f16", config="k_partitions = 8")
    inputs = make_inputs(rng, matmul)
    function = DenseRun(device, matmul, inputs)
    (first,) = function(inputs)
    verify(matmul, inputs, [first])
    assert all(same_bits(function(inputs)[0], first) for _ in range(99))


@pytest.mark.devices("cpu", "cuda")
def test_sizes_that_disagree_or_pass_the_profile_are_refused(device, rng):
    matmul = Matmul(8, 16, 24, dynamic="mk")
    inputs = make_inputs(rng, matmul)
    function = DenseRun(device, matmul, inputs)
    with pytest.raises(vx.VortexError, match=r"(?=.*\b23\b)(?=.*\b24\b)(?=.*'b')"):
        function(inputs | {"b": inputs["b"][:, :23]})
    with pytest.raises(vx.VortexError, match=r"(?=.*\b9\b)(?=.*\b8\b)(?=.*'a')"):
        function(make_inputs(rng, replace(matmul, m=9)))
    verify(matmul, inputs, function(inputs))


@pytest.mark.devices("cpu")
def test_an_epilogue_that_ignores_the_sum_cannot_change_the_shape(device):
    matmul = Matmul(7, 8, 8, dynamic="m", a="f32", b="f32", epilogue="gate")
    source = str(matmul).replace("yield %value", "yield %factor")
    inputs = {name: np.ones((m, 8), np.float32) for name, m in (("a", 7), ("b", 8), ("gate", 9))}
    with pytest.raises(vx.VortexError, match=r"(?=.*\b9\b)(?=.*\b7\b)(?=.*'gate')"):
        run(device, source, inputs)
    assert run(device, source, inputs | {"gate": inputs["a"]})[0].shape == (7, 8)


@pytest.mark.seeds(12)
def test_random_programs(device, rng, seed):
    m, n, k = (pick(rng, [1, 2, 7, 8, 16, 31, 40, 64, 72, 129]) for _ in range(3))
    halves, bytes_ = ["bf16", "f16"], ["f8E4M3FN", "f8E5M2", "i8"]
    a = pick(rng, [*halves, *halves, "f32", *bytes_])
    b = pick(rng, [a, a, "i8"]) if a in halves else a
    scales = list(SCALES) if b in bytes_ else [""]
    matmul = Matmul(
        *(m, n, k, pick(rng, [None, None, 2])),
        dynamic="".join(axis for axis in "bmnk" if rng.random() < 0.3),
        a=a,
        b=b,
        result=pick(rng, ["f32", "bf16", "f16"]),
        transpose_b=pick(rng, [True, False]),
        start=pick(rng, ["", *STARTS]),
        scale_a=pick(rng, ["", *scales]),
        scale_b=pick(rng, scales),
        epilogue=pick(rng, ["", *EPILOGUES]),
    )
    check(device, rng, matmul)
