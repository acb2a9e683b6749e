"""`gemv` and `gemm`: formats, shapes, element types and schedules."""

import numpy as np
import pytest

from generate import (
    ELEMENTS,
    FORMATS,
    long_table,
    make_inputs,
    make_table,
    mixed_table,
    pick,
    product,
    random_pool,
    random_table,
    token_major,
)
from paged_ir import Tiles
from reference import DTYPES, Table, round_to


def queries(lines, columns, element="bf16"):
    return Tiles("batched", lines, columns, element)


def pool(lines, columns, element="bf16"):
    return Tiles("paged", lines, columns, element)


@pytest.mark.parametrize("y_format", FORMATS)
@pytest.mark.parametrize("x_format", FORMATS)
def test_format_pairs(device, rng, x_format, y_format):
    f = product(Tiles(x_format, 3, 32), Tiles(y_format, 5, 32))
    device.check_random(rng, f, mixed_table(rng, start=2))
    device.check_random(rng, f, make_table(rng, [0, 0]))


@pytest.mark.parametrize(
    ("x_lines", "y_lines", "columns"),
    [
        (1, 1, 1),
        (1, 1, 72),
        (1, 1, 4096),
        (4, 1, 4096),
        (7, 1, 128),
        (20, 1, 64),
        (1, 16, 128),
        (4, 16, 128),
        (5, 3, 7),
        (9, 17, 1),
        (64, 128, 256),
    ],
)
def test_shapes(device, rng, x_lines, y_lines, columns):
    f = product(queries(x_lines, columns), pool(y_lines, columns))
    small = y_lines * columns <= 2048
    device.check_random(rng, f, mixed_table(rng) if small else make_table(rng, [2, 0, 3]))


@pytest.mark.parametrize(
    ("x_element", "y_element"),
    [
        *((element, element) for element in ELEMENTS[1:]),
        ("bf16", "f16"),
        ("f32", "bf16"),
        ("bf16", "f8E4M3FN"),
        ("f16", "f8E5M2"),
    ],
)
def test_element_types(device, rng, x_element, y_element):
    f = product(queries(4, 64, x_element), pool(2, 64, y_element))
    device.check_random(rng, f, mixed_table(rng))


@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_wide_operand_keeps_its_range_beside_f16(device, rng, element):
    f = product(queries(4, 64, element), pool(2, 64, "f16"))
    inputs = make_inputs(rng, f, mixed_table(rng))
    for scale in (1e20, 1e-20):
        device.check(f, inputs | {"x": round_to(inputs["x"].astype(float) * scale, element)})


@pytest.mark.parametrize("element", [e for e in ELEMENTS if e != "f32"])
def test_results_round_to_nearest_even(device, element):
    """Multiplies by one each finite value of the type, each tie, and the f32s beside the ties."""
    dtype = DTYPES[element]
    patterns = np.arange(256**dtype.itemsize // 2).astype(f"u{dtype.itemsize}")
    with np.errstate(invalid="ignore"):
        values = patterns.view(dtype).astype(np.float64)
    values = values[np.isfinite(values) & ((values == 0) | (values > 1e-30))]
    ties = ((values[:-1] + values[1:]) / 2).astype(np.float32)[:: len(values) // 500 | 1]
    beyond = [465, 1e3, 61440, 65519, 65520, 1e30, np.inf, np.nan]
    cases = np.float32([*ties, *np.nextafter(ties, 0), *np.nextafter(ties, np.inf), *beyond])
    cases = np.concatenate([cases, -cases, values[:: len(values) // 500 | 1]], dtype=np.float32)
    y = np.resize(cases, (-(-len(cases) // 6), 6, 1))
    inputs = {"kv": Table([0, len(y)], range(len(y))), "x": np.ones((1, 1, 1), np.float32), "y": y}
    device.check(product(queries(1, 1, "f32"), pool(6, 1, "f32"), element), inputs, exact=True)


@pytest.mark.parametrize("element", ["bf16", "f8E4M3FN"])
def test_sums_round_once(device, rng, element):
    """The sums are exact in f32, and most are not in the result's type."""
    f = product(queries(4, 256), pool(2, 256), element)
    inputs = make_inputs(rng, f, mixed_table(rng), integers=True)
    inputs["x"] = round_to(inputs["x"].astype(float) * 3, "bf16")
    device.check(f, inputs, exact=True)


@pytest.mark.parametrize("heads", [1, 4])
@pytest.mark.parametrize("element", ["f8E4M3FN", "f8E5M2"])
def test_every_fp8_bit_pattern(device, element, heads):
    patterns = np.arange(256)
    y = np.zeros((256, 1, 64), np.uint8)
    y[patterns, 0, patterns * 5 % 64] = patterns
    inputs = {
        "kv": Table([0, 256], patterns),
        "x": np.ones((1, heads, 64), DTYPES["bf16"]),
        "y": y.view(DTYPES[element]),
    }
    device.check(product(queries(heads, 64), pool(1, 64, element)), inputs, exact=True)


@pytest.mark.parametrize(("heads", "columns"), [(1, 128), (4, 72)])
def test_non_finite_values_stay_in_their_page_or_row(device, rng, heads, columns):
    f, table = product(queries(heads, columns), pool(1, columns)), mixed_table(rng)
    inputs = make_inputs(rng, f, table)
    inputs["y"][table.indices[[0, 20]], 0, 0] = np.nan
    inputs["y"][table.indices[[3, 40]], 0, -1] = np.inf
    inputs["x"][4, -1, 0] = np.nan
    inputs["x"][1] = np.nan  # An empty row.
    device.check(f, inputs)


@pytest.mark.parametrize(
    "y",
    [
        token_major(16, 128),
        token_major(1, 64, "f8E4M3FN", heads=3),
        Tiles("paged", 3, 40, "f16", 2, (301, 150, 43)),
    ],
    ids=["token-major", "fp8", "unaligned"],
)
def test_strided_pools(device, rng, y):
    device.check_random(rng, product(queries(4, y.columns), y), mixed_table(rng))


@pytest.mark.parametrize(
    "schedule",
    [
        *(f"stages = {stages}" for stages in (0, 1, 2, 4)),
        "mma = false",
        "mma = false, stages = 3, lanes = 8",
        "mma = false, stages = 0, lanes = 32",
        "warps = 1, blocks = 3",
        "warps = 3",
        "tile = [32, 8, 64]",
        "tile = [4, 2, 128], mma = false",
    ],
)
def test_schedules(device, rng, schedule):
    f = product(queries(4, 128), pool(1, 128), schedule=schedule)
    device.check_random(rng, f, mixed_table(rng))
    device.check_random(rng, f, long_table(rng, device.context.processors))


@pytest.mark.seeds(16)
def test_random_programs(device, rng, seed):
    lines = [1, 1, 1, 2, 3, 4, 5, 8, 13, 16, 17, 33]
    columns = pick(rng, [1, 2, 3, 8, 15, 16, 24, 31, 48, 64, 72, 96, 100, 128, 130, 256, 576])
    common = pick(rng, ["bf16", *ELEMENTS])

    def operand(formats):
        shape = (pick(rng, lines), columns, pick(rng, [common, common, pick(rng, ELEMENTS)]))
        format_ = pick(rng, formats)
        strided = format_ == "paged" and rng.random() < 0.4
        return random_pool(rng, *shape) if strided else Tiles(format_, *shape)

    x, y = operand(["batched", *FORMATS]), operand(["paged", *FORMATS])
    f = product(x, y, pick(rng, ["f32", "f32", *ELEMENTS]))
    print(f)
    most_pages = int(np.clip(500_000 // (x.lines * y.lines * columns), 12, 200))
    for _ in range(2):
        device.check_random(rng, f, random_table(rng, most_pages))
