"""Kernels that are written with the stage ops, in shapes that the compiler never makes."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

import vortex_ctypes as vx
from dense import assert_matches, run
from reference import round_to

on_lanes = pytest.mark.devices("emulated", "cuda", "cuda-sm_80")

#: The last of the four steps along K is partial, and so is the one tile on both other axes.
M, N, K = 50, 56, 200


def kernel(body, slots):
    """One block of four warps, each with 16 rows. `body` computes %sums, and may use %zeros."""
    constants = "\n".join(
        f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 4, 5, 16, 64, 128, 192, 256)
    )
    return f"""
    !ring = memref<{slots}x1x64x64xbf16, #gpu.address_space<workgroup>>
    !a = memref<?x{K}xbf16>
    !sums = vector<16x64xf32>
    func.func @main(%a: !a {{vortex.name = "a"}}, %b: !a {{vortex.name = "b"}},
                    %c: memref<?x{N}xf32> {{vortex.name = "c"}},
                    %log: memref<?xi32> {{vortex.name = "log"}}) {{
      {constants}
      %size = memref.dim %log, %c0 : memref<?xi32>
      tile.kernel max_workers %c4 attributes {{schedule = #vortex.schedule<warps = 4>}} {{
      ^bb0(%worker: index, %workers: index):
        %left = tile.stage_ring : !ring
        %right = tile.stage_ring : !ring
        %warp = arith.remui %worker, %c4 : index
        %row = arith.muli %warp, %c16 : index
        %zeros = arith.constant dense<0.0> : !sums
        {body}
        tile.save %sums, %c at [%row, %c0] : !sums, memref<?x{N}xf32>
      }}
      return
    }}"""


def fill(ring, step, k, part=""):
    source = {"left": "a", "right": "b"}[ring]
    return (
        f"tile.fill_stage %{ring}[%{step}] from %{source} at [%c0, %{k}] {part} : !ring from !a\n"
    )


def fills(step, k, part=""):
    return fill("left", step, k, part) + fill("right", step, k, part)


def matmul(result, acc, step, right_step=None, listener=""):
    return f"""%{result} = tile.stage_matmul %left[%{step}], %right[%{right_step or step}]
        at [%row, %c0] into %{acc} {{transpose_b}} : !ring, !ring into !sums {listener}\n"""


def loop(result, start, first, end, body, k="k"):
    """`body` adds to %acc, for the 64 columns from %k, and calls the result %next."""
    return f"""%{result} = scf.for %{k} = %{first} to %{end} step %c64
        iter_args(%acc = %{start}) -> !sums {{ {body} scf.yield %next : !sums }}\n"""


def on(event, body=""):
    return f"tile.on_event {event} {{ ^bb0(%index: index, %total: index): {body} }}\n"


# Every step names slot 0, so a back end that fills ahead has to choose its own.
STEP = fills("c0", "k") + matmul("next", "acc", "c0")
FILL_IN_PARTS = on("left_loaded", fills("c1", "c64", "part %index of %total"))
LOAD = f"%start = tile.load %c at [%row, %c0] : memref<?x{N}xf32> -> !sums\n"


@dataclass
class Case:
    body: str
    want: object
    #: Whether sm_90a code uses wgmma, and whether sm_80 code fills ahead.
    wgmma: bool
    ahead: bool
    slots: int = 3


def product(a, b, first=0, end=K):
    return a[:, first:end] @ b[:, first:end].T


CASES = {
    "no loop": Case(
        fills("c5", "c64") + matmul("sums", "zeros", "c5"),
        lambda a, b, c: product(a, b, 64, 128),
        wgmma=True,
        ahead=False,
    ),
    "loaded start": Case(
        LOAD + loop("sums", "start", "c0", "c256", STEP),
        lambda a, b, c: c + product(a, b),
        wgmma=True,
        ahead=True,
    ),
    "two slots": Case(
        loop("sums", "zeros", "c0", "c192", STEP),
        lambda a, b, c: product(a, b, 0, 192),
        wgmma=True,
        ahead=True,
        slots=2,
    ),
    "one slot": Case(
        loop("sums", "zeros", "c0", "c256", STEP),
        lambda a, b, c: product(a, b),
        wgmma=False,
        ahead=False,
        slots=1,
    ),
    "two matmuls in a step": Case(
        loop(
            "sums",
            "zeros",
            "c0",
            "c256",
            fills("k", "k") + matmul("half", "acc", "k") + matmul("next", "half", "k"),
        ),
        lambda a, b, c: 2 * product(a, b),
        wgmma=True,
        ahead=True,
    ),
    # The log's size is 128, so the middle loop does not run.
    "several loops": Case(
        loop("first", "zeros", "c0", "size", STEP)
        + loop("second", "first", "c128", "size", STEP)
        + fills("c1", "c128")
        + matmul("third", "second", "c1")
        + loop("sums", "third", "c192", "c256", STEP),
        lambda a, b, c: product(a, b),
        wgmma=True,
        ahead=True,
    ),
    "sums scaled in each step": Case(
        loop(
            "sums",
            "zeros",
            "c0",
            "c128",
            "%twice = arith.addf %acc, %acc : !sums\n"
            + fills("c0", "k")
            + matmul("next", "twice", "c0"),
        ),
        lambda a, b, c: 2 * product(a, b, 0, 64) + product(a, b, 64, 128),
        wgmma=True,
        ahead=True,
    ),
    "a stationary operand": Case(
        fill("left", "c2", "c0")
        + loop(
            "sums",
            "zeros",
            "c0",
            "c192",
            fill("right", "k", "k") + matmul("next", "acc", "c2", "k"),
        ),
        lambda a, b, c: sum(a[:, :64] @ b[:, k : k + 64].T for k in (0, 64, 128)),
        wgmma=False,
        ahead=False,
    ),
    "crossed slots": Case(
        fills("c0", "c0") + fills("c1", "c64") + matmul("sums", "zeros", "c3", "c1"),
        lambda a, b, c: a[:, :64] @ b[:, 64:128].T,
        wgmma=False,
        ahead=False,
    ),
    "a listener that fills": Case(
        fills("c0", "c0")
        + matmul("first", "zeros", "c0", listener=f"listener {{ {FILL_IN_PARTS} }}")
        + matmul("sums", "first", "c1"),
        lambda a, b, c: product(a, b, 0, 128),
        wgmma=False,
        ahead=False,
    ),
}


def run_kernel(device, rng, source):
    a, b, c = (rng.integers(-3, 4, shape) for shape in [(M, K), (N, K), (M, N)])
    inputs = {"a": round_to(a, "bf16"), "b": round_to(b, "bf16"), "c": round_to(c, "f32")}
    return (a, b, c), run(device, source, inputs | {"log": np.zeros(128, np.int32)})


@on_lanes
@pytest.mark.parametrize("name", CASES)
def test_written_stages(device, rng, name):
    case = CASES[name]
    inputs, (got,) = run_kernel(device, rng, kernel(case.body, case.slots))
    assert_matches(got, case.want(*inputs), "f32", exact=True)


@pytest.mark.parametrize("name", CASES)
def test_the_back_end_does_what_it_can(name):
    case = CASES[name]
    source = kernel(case.body, case.slots)
    hopper, ampere = (vx.Program(source, target, ptx_only=True) for target in ("sm_90a", "sm_80"))
    assert ("wgmma.mma_async" in hopper.ptx) == case.wgmma
    assert "griddepcontrol.wait" in hopper.ptx
    # A fill that does not run ahead waits for its own copies at once.
    groups = len(re.findall(r"cp\.async\.commit_group", ampere.ptx))
    assert (groups > len(re.findall(r"cp\.async\.wait_group", ampere.ptx))) == case.ahead


EVENTS = ["begin", "left_loaded", "right_loaded", "matmul_done", "finish"]


def log_event(kind):
    """The first lane appends a word of the kind, the index and the total. Word 0 counts them."""
    return f"""
    %lane = gpu.lane_id
    %thread = arith.ori %lane, %worker : index
    %first = arith.cmpi eq, %thread, %c0 : index
    scf.if %first {{
      %one = arith.constant 1 : i32
      %count = memref.load %log[%c0] : memref<?xi32>
      %more = arith.addi %count, %one : i32
      memref.store %more, %log[%c0] : memref<?xi32>
      %at = arith.index_cast %more : i32 to index
      %kind = arith.constant {kind << 16} : index
      %high = arith.muli %index, %c256 : index
      %both = arith.addi %high, %total : index
      %all = arith.addi %both, %kind : index
      %word = arith.index_cast %all : index to i32
      memref.store %word, %log[%at] : memref<?xi32>
    }}"""


@on_lanes
def test_events_come_in_order(device, rng):
    handlers = "".join(on(event, log_event(kind)) for kind, event in enumerate(EVENTS))
    body = fills("c0", "c0") + matmul("sums", "zeros", "c0", listener=f"listener {{ {handlers} }}")
    (a, b, _), (got, log) = run_kernel(device, rng, kernel(body, 2))
    assert_matches(got, product(a, b, 0, 64), "f32", exact=True)

    events = [(EVENTS[word >> 16], word >> 8 & 255, word & 255) for word in log[1 : 1 + log[0]]]

    def loads(depth):
        rights = [("right_loaded", 4 * depth + n, 16) for n in range(4)]
        return [("left_loaded", depth, 4), *rights]

    def products(depth):
        return [("matmul_done", 8 * depth + n, 32) for n in range(8)]

    # Each depth is loaded before the one in front of it is multiplied.
    steady = [event for depth in range(3) for event in loads(depth + 1) + products(depth)]
    assert events == [("begin", 0, 1), *loads(0), *steady, *products(3), ("finish", 0, 1)]


@pytest.mark.parametrize("slots", [1, 3])
def test_a_listener_costs_nothing_but_its_own_code(slots):
    def compile_with(listener):
        step = fills("c0", "k") + matmul("next", "acc", "c0", listener=listener)
        source = kernel(loop("sums", "zeros", "c0", "c256", step), slots)
        return vx.Program(source, "sm_80", ptx_only=True).ptx

    plain = compile_with("")
    assert compile_with(f"listener {{ {''.join(map(on, EVENTS))} }}") == plain
    assert compile_with(f"listener {{ {on('finish', log_event(0))} }}") != plain
