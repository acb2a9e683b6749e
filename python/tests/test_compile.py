"""`vx.compile`, `vx.matmul` and `vx.PageTable`."""

import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from safetensors import deserialize

import vortex_mlir as vx
from engine import assert_close, dtype_of, get, put

CASES = Path(__file__).resolve().parents[2] / "examples" / "cases"
SCORE = """
!table = !vortex.page_table<page_size = 16>
!q = !vortex.vtensor<?x1x64xbf16, batched>
!pool = !vortex.vtensor<?x1x64xbf16, paged>
!scores = !vortex.vtensor<?x1x1xf32, ragged>
func.func @score(%kv: !table {vortex.name = "kv"}, %q: !q {vortex.name = "q"},
                 %pool: !pool {vortex.name = "pool"}) -> (!scores {vortex.name = "scores"}) {
  %scores = vortex.gemv %q, %pool over %kv : !q, !pool, !table -> !scores
  return %scores : !scores
}
"""
TABLE = vx.PageTable([0, 2, 3], [4, 0, 2, 1])


def random(rng, *shape, dtype="bfloat16"):
    values = rng.integers(-9, 9, shape) if "int" in dtype else rng.standard_normal(shape)
    return values.astype(dtype_of(dtype))


def scores_of(q, pool):
    return (get(q)[[0, 0, 1]] * get(pool)[[4, 0, 2]]).sum(2, keepdims=True)


def load(path):
    names = {"BF16": "bfloat16", "F32": "float32", "F64": "float64", "I64": "int64"}
    return {
        key: np.frombuffer(x["data"], dtype_of(names[x["dtype"]])).reshape(x["shape"]).copy()
        for key, x in deserialize(path.read_bytes())
    }


@pytest.mark.parametrize("library", ["default", "torch"])
def test_results_are_of_the_kind_that_came_in(library, device, rng, request):
    if library == "torch":
        request.getfixturevalue("torch")
    module = vx.compile(SCORE, device)
    q, pool = (put(random(rng, n, 1, 64), device, library) for n in (2, 5))
    scores = module.score(TABLE, q, pool=pool)
    assert type(scores) is type(q)
    assert_close(scores, scores_of(q, pool), 1e-5)
    out = put(np.zeros((3, 1, 1), np.float32), device, library)
    table = vx.PageTable(*(put(np.int64(x), device, library) for x in TABLE.arrays[:2]))
    assert module["score"](table, q, pool, out=out) is out
    assert_close(out, get(scores), 0)


def test_results_are_new_arrays_of_jax_too(rng):
    jax = pytest.importorskip("jax")
    score, pool = vx.compile(SCORE, "cpu").score, random(rng, 5, 1, 64)
    queries = [random(rng, 2, 1, 64) for _ in range(2)]
    with jax.default_device(jax.devices("cpu")[0]):
        results = [score(TABLE, jax.numpy.asarray(q), pool) for q in queries]
    for q, scores in zip(queries, results, strict=True):
        assert isinstance(scores, jax.Array)
        assert_close(np.asarray(scores), scores_of(q, pool), 1e-5)


def test_written_pools_and_dense_tensors(device):
    for case, function, output in ("reset", "reset", "state"), ("linear", "linear_linalg", "y"):
        module = vx.compile((CASES / f"{case}.mlir").read_text(), device)
        inputs = {k: put(x, device) for k, x in load(CASES / f"{case}.inputs.safetensors").items()}
        result = module[function](**inputs)
        want = load(CASES / f"{case}.expected.safetensors")[output]
        assert_close(inputs.get(output, result), get(want), 1e-4)


@pytest.mark.parametrize("bits", [8, 32, 64])
def test_an_integer_scalar_is_a_python_number(bits):
    fill = vx.compile(
        f"""func.func @fill(%x: i{bits} {{vortex.name = "x"}}) -> tensor<2xi{bits}> {{
          %filled = tensor.splat %x : tensor<2xi{bits}>
          return %filled : tensor<2xi{bits}>
        }}""",
        "cpu",
    ).fill
    least = -(2 ** (bits - 1))
    assert fill(least).tolist() == [least, least]
    with pytest.raises(ValueError, match=f"'x' holds {-least}, which does not fit in int{bits}"):
        fill(-least)
    with pytest.raises(TypeError, match="'x' must hold integers"):
        fill(1.5)


def test_strided_inputs_are_copied_and_pools_are_not(device, rng):
    score = vx.compile(SCORE, device).score
    wide, pool = put(random(rng, 2, 1, 192), device), put(random(rng, 5, 1, 128), device)
    packed = put(random(rng, 5, 1, 64), device)
    for q in wide[:, :, :64], wide[:, :, 1:129:2]:
        assert_close(score(TABLE, q, packed), scores_of(q, packed), 1e-5)
    with pytest.raises(ValueError, match=r"'pool' must have strides.*never copied"):
        score(TABLE, q, pool[:, :, ::2])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"q": np.zeros((2, 1, 64))}, TypeError, "'q' must be an array of bfloat16.*float64"),
        ({"pool": np.zeros((5, 1, 64), np.float32)}, TypeError, "'pool' .* float32"),
        ({"q": None}, TypeError, "'q' .* NoneType"),
        ({"q": "text"}, TypeError, "'q' .* str"),
        ({"q": np.zeros(3, [("a", "i2")])}, TypeError, "'q' must be an array of bfloat16"),
        ({"q": np.zeros((2, 64), dtype_of("bfloat16"))}, ValueError, r"'q' must have shape"),
        ({"q": np.zeros((), dtype_of("bfloat16"))}, ValueError, r"'q' must have shape"),
        ({"q": np.zeros([1] * 9, dtype_of("bfloat16"))}, ValueError, "'q' has 9 axes"),
        ({"kv": ([0, 1], [0])}, TypeError, "'kv' must be a PageTable"),
        ({"kv": None}, TypeError, "'kv' must be a PageTable"),
        ({"kv": vx.PageTable([0, 1], [5])}, ValueError, "page id 5 of 'kv' is outside"),
        ({"kv": vx.PageTable([0, 2, 1], [0, 1])}, ValueError, "indptr falls"),
        ({"kv": vx.PageTable([0, 9], [0])}, ValueError, "indptr ends at 9"),
        ({"out": np.broadcast_to(np.float32(0), (3, 1, 1))}, ValueError, "'scores' .* read-only"),
        ({"out": np.zeros((2, 1, 1), np.float32)}, ValueError, "'scores' has 2 tiles"),
        ({"k": 1}, TypeError, r"'score' takes \(kv, q, pool\)"),
    ],
)
def test_bad_arguments(change, error, message, rng):
    arguments = {"kv": TABLE, "q": random(rng, 2, 1, 64), "pool": random(rng, 5, 1, 64)}
    with pytest.raises(error, match=message):
        vx.compile(SCORE, "cpu").score(**arguments | change)


@pytest.mark.parametrize(
    ("arrays", "error", "message"),
    [
        (([0, 1], np.int64([2**32 + 1])), ValueError, "'indices' holds 4294967297"),
        (([0, 1], [2**70]), ValueError, "'indices' holds"),
        (([0, 1], [0.5]), TypeError, "'indices' must hold integers"),
        ((np.float32([0, 1]), [0]), TypeError, "'indptr' .* float32"),
        (([[0, 1]], [0]), ValueError, "'indptr' must be a vector"),
        (([], []), ValueError, "'indptr' .* empty"),
        (([0, 1], [0], [1, 1]), ValueError, "'last_page_len' .* 1 rows, but has 2"),
    ],
)
def test_bad_tables(arrays, error, message):
    with pytest.raises(error, match=message):
        vx.PageTable(*arrays)


def test_diagnostics_become_exceptions():
    with pytest.raises(vx.CompileError, match=r"in\.mlir:8:13: error: .*columns"):
        vx.compile(SCORE.replace("64xbf16, paged", "32xbf16, paged"), "cpu", name="in.mlir")
    with pytest.raises(ValueError, match="'device' must be"):
        vx.compile(SCORE, "tpu")
    with pytest.raises(AttributeError, match=r"only \['score'\]"):
        vx.compile(SCORE, "cpu").scores  # noqa: B018


def test_text_arguments():
    with pytest.raises(TypeError, match="'target' must be a string"):
        vx.compile(SCORE, "cpu", target=90)
    with pytest.raises(vx.CompileError, match=r"caf\\udce9\.mlir:1:1"):
        vx.compile("nonsense // \udce9", "cpu", name="caf\udce9.mlir")


def test_threads_share_a_function(rng):
    score, pool = vx.compile(SCORE, "cpu").score, random(rng, 5, 1, 64)
    queries = random(rng, 64, 2, 1, 64)
    with ThreadPoolExecutor(4) as threads:
        for q, got in zip(
            queries, threads.map(lambda q: score(TABLE, q, pool), queries), strict=True
        ):
            assert_close(got, scores_of(q, pool), 1e-5)


def test_mixed_devices_are_refused(cuda, rng):
    q, pool = random(rng, 2, 1, 64), put(random(rng, 5, 1, 64), cuda)
    with pytest.raises(ValueError, match="'q' is on cpu, 'pool' is on cuda:0"):
        vx.compile(SCORE, cuda).score(TABLE, q, pool)
    with pytest.raises(ValueError, match="'q' is on cpu, 'pool' is on cuda:0"):
        vx.compile(SCORE, "cpu").score(TABLE, q, pool)


def test_bad_data_on_the_device_is_reported_later(cuda, torch, rng):
    q, pool = (put(random(rng, n, 1, 64), cuda) for n in (1, 5))
    table = vx.PageTable(*(torch.tensor(x, device=cuda) for x in ([0, 1], [2**32])))
    assert not vx.compile(SCORE, cuda).score(table, q, pool).any()
    with pytest.raises(ValueError, match="outside the pool"):
        vx.check(cuda)


def test_beside_triton_jax_and_cupy(cuda, torch, rng):
    jnp, cupy = pytest.importorskip("jax.numpy"), pytest.importorskip("cupy")
    pytest.importorskip("triton")
    a = random(rng, 32, 32, dtype="float16")
    doubled = torch.compile(lambda x: x + x)(put(a, cuda))
    for x, to_host in (
        (doubled, get),
        (jnp.asarray(a) * 2, get),
        (cupy.asarray(a) * 2, cupy.asnumpy),
    ):
        product = vx.matmul(x, x)
        assert type(product) is type(x)
        assert_close(to_host(product), 4 * get(a) @ get(a), 5e-3)


def test_an_epilogue_may_use_methods_and_torch(torch):
    a, functional = torch.linspace(-1, 1, 16).view(4, 4), torch.nn.functional
    for epilogue in functional.gelu, torch.relu, lambda x: functional.silu(x).clamp(max=0.5).exp():
        assert_close(vx.matmul(a, a, epilogue=epilogue), get(epilogue(a @ a)), 1e-4)


@pytest.mark.parametrize(
    "index",
    [
        "(j & 3) + 4 * (i | j) + (5 ^ j) + (~j & 6) + ((i < 2) & j)",
        "(j << 2) + (1 << i) + (j >> 1) + (99 >> j) + (1 << j + 64) + (-j >> i - 70)",
        "abs(i - j) + xp.minimum(j, 3) + xp.maximum(i, j) + (-j + 7) + j**2 + (j > i)",
        "40 + j // (i - 2) + 3 * (j % (i - 2)) + 9 // (j + 1) + j // -2 + j % -3",
        "np.sign(i - j) + xp.floor(j) + np.square(i) + 2 * xp.where(~(i < j) ^ (j < 2), i, j) + 1",
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_an_epilogue_computes_with_integers_as_numpy_does(index, device):
    index = eval(f"lambda i, j, xp: {index}", {"np": np})
    a, b = (put(np.zeros(shape, np.float32), device) for shape in [(5, 1), (1, 8)])
    table = put(np.arange(256, dtype=np.float32), device)
    got = vx.matmul(a, b, epilogue=lambda i, j, _, t: t[index(i, j, vx)], operands=[table])
    assert get(got).tolist() == index(*np.indices((5, 8)), np).tolist()


def test_odd_matmul(device):
    a, b = (
        put(np.arange(m * n, dtype=np.float16).reshape(m, n), device) for m, n in [(2, 3), (3, 4)]
    )
    assert get(vx.matmul(a, b)).tolist() == [[20, 23, 26, 29], [56, 68, 80, 92]]


@pytest.mark.parametrize("m", [1, 9])
def test_matmul_with_bias_epilogue_and_config(device, rng, m):
    x, w, residual = (put(random(rng, *shape), device) for shape in [(m, 64), (48, 64), (m, 48)])
    bias = put(random(rng, 48, dtype="float32"), device)
    linear = get(x) @ get(w).T + get(bias)
    gelu = linear * (1 + np.vectorize(math.erf)(linear / 2**0.5)) / 2
    assert_close(vx.matmul(x, w.T, bias=bias, epilogue=vx.gelu, static_m=True), gelu, 5e-3)
    got = vx.matmul(
        x,
        w,
        transpose_b=True,
        bias=bias,
        epilogue=lambda row, column, total, r: vx.where(column <= row, total, 0) + r[row, column],
        operands=[residual],
        out_dtype="float32",
        config={"block": (64, 64, 32), "mma": [16, 8, 16], "stages": 3},
    )
    assert_close(got, np.tril(linear) + get(residual), 1e-4)


@pytest.mark.parametrize("m", [1, 5])
def test_quantised_and_batched_matmul(device, rng, m):
    a, b = (put(random(rng, *shape, dtype="int8"), device) for shape in [(2, m, 32), (2, 32, 16)])
    product, scale = get(a) @ get(b), put(random(rng, 2, m, dtype="float32"), device)
    assert_close(vx.matmul(a, b), product, 0)
    want = product * get(scale)[..., None] * 0.5
    assert_close(vx.matmul(a, b, scale_a=scale, scale_b=0.5, out_dtype=np.float32), want, 1e-4)
    codes, scales = vx.matmul(a, b, scale_a=scale, scale_b=0.5, requantize=True)
    assert (abs(get(codes) - want / get(scales)) <= 1).all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"transpose_b": True}, ValueError, r"\[4, 8\] and \[8, 2\]"),
        (
            {"bias": np.zeros(3, np.float32)},
            ValueError,
            r"'bias' must have shape \[2\] or \[4, 2\]",
        ),
        ({"scale_a": np.zeros(4)}, TypeError, "'scale_a' .* float64"),
        ({"config": {"tile": 4}}, ValueError, "'config'"),
        ({"config": {"stages": "2>"}}, TypeError, "'stages' must be an integer"),
        ({"config": {"stages": [2]}}, TypeError, "'stages' must be an integer"),
        ({"config": {"block": 64}}, TypeError, "'block' must be a list of integers, but is 64"),
        ({"config": {"stages": 0}}, vx.CompileError, "stages"),
        ({"epilogue": lambda row, total: total}, TypeError, "'epilogue' must take"),
        ({"epilogue": lambda total: None}, TypeError, "expected a number or a traced element"),
        ({"epilogue": lambda total: math.exp(total)}, TypeError, r"vx\.exp"),
        ({"epilogue": lambda total: max(total, 0)}, TypeError, r"vx\.maximum"),
        ({"epilogue": lambda total: total >> 1}, vx.FlowError, "'>>' .* a float and an integer"),
        ({"epilogue": "gelu"}, TypeError, "'epilogue' must be a function"),
        ({"out_dtype": "float64"}, TypeError, "'out_dtype'"),
        ({"operands": np.zeros(2)}, TypeError, "'operands' must be a list"),
        ({"requantize": True, "out": ()}, TypeError, "'out' must be a pair"),
        ({"config": {"block": np.array([1.5, 2, 3])}}, TypeError, "'block' must be an integer"),
    ],
)
def test_bad_matmul(options, error, message):
    with pytest.raises(error, match=message):
        vx.matmul(np.zeros((4, 8), np.float32), np.zeros((8, 2), np.float32), **options)


def test_an_operand_takes_numpy_integers_as_indices():
    a, y = np.zeros((2, 2), np.float32), np.float32([1, 2, 4])
    got = vx.matmul(a, a, epilogue=lambda s, y: sum(y[i] for i in np.arange(4)), operands=[y])
    assert (got == 7).all()


@pytest.mark.parametrize(
    "epilogue",
    [
        lambda s, x: s * x,
        lambda s, x: 2 * x,
        lambda s, x: x,
        lambda s, x: s * sum(x),
        lambda s, x: s if x else 0,
    ],
)
def test_an_operand_must_be_indexed(epilogue):
    a = np.zeros((2, 2), np.float32)
    with pytest.raises(TypeError, match="'operand0', which must be indexed along its 2 axes"):
        vx.matmul(a, a, epilogue=epilogue, operands=[a])


def test_sizes_cause_one_compile_and_a_second_process_none(tmp_path, monkeypatch):
    script = (
        "import sys, numpy as np, vortex_mlir as vx\n"
        "b = np.ones((256, 256), np.float16)\n"
        "for m in range(129): assert (vx.matmul(b[:m], b) == np.full((m, 256), 256)).all()\n"
        "assert 'torch' not in sys.modules"
    )
    monkeypatch.setenv("VORTEX_CACHE_DIR", str(tmp_path))
    entries = []
    for _ in range(2):
        subprocess.run([sys.executable, "-c", script], check=True)
        entries.append([path.stat().st_ino for path in tmp_path.glob("llvmcache-*")])
    assert len(entries[0]) == 1
    assert entries[0] == entries[1]
    assert [vx.compile(SCORE, "cpu").cached for _ in range(2)] == [False, True]
