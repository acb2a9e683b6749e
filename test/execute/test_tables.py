"""Tables of every shape, and one profile that serves many."""

import pytest

import vortex_ctypes as vx
from generate import changing_inputs, make_inputs, make_table, mixed_table, random_table
from harness import Run, same_bits
from paged_ir import Function, scoring
from reference import Table

SCORERS = pytest.mark.parametrize(
    "f", [scoring("gemv", 1), scoring("gemm", 4)], ids=["gemv", "gemm"]
)

TABLES = {
    "one page": lambda rng: make_table(rng, [1]),
    "an empty row": lambda rng: make_table(rng, [3, 0, 5]),
    "only empty rows": lambda rng: make_table(rng, [0] * 40),
    "no rows": lambda rng: make_table(rng, []),
    "empty ends": lambda rng: make_table(rng, [0] * 70 + [9] + [0] * 1100 + [40] + [0] * 33),
    "shared pages": lambda rng: make_table(rng, [40, 40, 7], pool=3),
    "skew": lambda rng: make_table(rng, [1] * 30 + [2500] + [2] * 30),
    "thousands of rows": lambda rng: make_table(rng, rng.integers(3, size=2100)),
    "a late start": lambda rng: mixed_table(rng, start=1000),
    "a late start and no pages": lambda rng: make_table(rng, [0, 0], start=4),
    "spare capacity": lambda rng: mixed_table(rng, spare=1000),
    "every length": lambda rng: make_table(rng, range(67)),
}


@SCORERS
def test_table_shapes(device, rng, f):
    for name, make in TABLES.items():
        print(name)
        device.check_random(rng, f, make(rng))


@SCORERS
@pytest.mark.seeds(1)
def test_random_tables(device, rng, f, seed):
    for _ in range(8):
        device.check_random(rng, f, random_table(rng, 400))


@SCORERS
def test_same_bits_on_every_run(device, rng, f):
    run = device.check_random(rng, f, make_table(rng, [300, 1, 0, 77]))
    [[first]] = run.results()
    for _ in range(10):
        run.update({})
        run.execute()
        assert same_bits(run.results()[0][0], first)


def test_one_profile_serves_changing_rows(device, rng):
    f = scoring("gemm", 4)
    run = Run(device, f, changing_inputs(rng, f))
    held = device.context.held_bytes
    for _ in range(8):
        run.update(changing_inputs(rng, f))
        run.execute()
        run.verify()
    assert device.context.held_bytes <= held


def test_profile_larger_than_the_table(device, rng):
    device.check_random(rng, scoring("gemv", 1), mixed_table(rng), rows=1000, pages=5000)


def test_table_owned_by_the_runtime(device, rng):
    f = scoring("gemv", 1)
    run = Run(device, f, changing_inputs(rng, f))
    table = vx.PageTable.create(device.context, [0] * 7, [], page_size=16, capacity=300)
    run.call = vx.Call(run.profile, [table, *run.operands[1:]])
    for _ in range(3):
        run.update(inputs := changing_inputs(rng, f))
        table.update(inputs["kv"].indptr, inputs["kv"].indices)
        run.execute()
        run.verify()


def test_two_tables(device, rng):
    f = scoring("gemm", 4)
    other = f.product("gemm", "other_scores", "q", "centroids", f.table("other"))
    f.returns("scores", other)
    table = mixed_table(rng)
    shorter = Table([0, 2, 2, 30], table.indices[::-1][:30])
    device.check(f, make_inputs(rng, f, table) | {"other": shorter})


def test_returning_a_table_argument(device, rng):
    f = Function()
    f.returns(f.table())
    device.check(f, {"kv": mixed_table(rng, page_size=16)})
    device.check(f, {"kv": mixed_table(rng)})
    device.check(f, {"kv": mixed_table(rng, start=5, spare=2)})
    device.check(f, {"kv": make_table(rng, [], start=5)})
