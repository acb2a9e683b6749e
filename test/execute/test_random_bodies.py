"""Random graphs of linalg ops under random schedules. Small integers keep every result exact."""

import re

import numpy as np
import pytest

import vortex_ctypes as vx
from generate import mixed_table
from paged_ir import Function, Linalg, Tiles

AXES = {"k": "pid", "q": "gd"}


def choose(rng, options):
    return options[rng.integers(len(options))]


def align(array, axes, wanted):
    """Reorders the axes as in `wanted`, with a size of 1 for those that the array lacks."""
    array = np.einsum(f"{axes}->{''.join(a for a in wanted if a in axes)}", array)
    return np.expand_dims(array, [i for i, a in enumerate(wanted) if a not in axes])


def random_body(rng, sizes):
    """Returns the ops, the axes of the last one, and a function that evaluates them."""
    body, axes, steps = Linalg(**sizes), {f"{n}.tile": a for n, a in AXES.items()}, []
    for name, value_axes in axes.items():
        body.declare(name, value_axes, "bf16")
    last, count = "k.tile", rng.integers(1, 5)
    for i in range(count):
        name, other = "out.tile" if i == count - 1 else f"x{i}", choose(rng, list(axes))
        loops = "".join(dict.fromkeys(axes[last] + axes[other]))
        kept = "p" + "".join(rng.permutation(list(loops[1:]))[: rng.integers(0, 3)])
        is_sum = i == 0 and kept != loops and rng.random() < 0.7
        if len(kept) == len(loops):
            body.generic(name, kept, [last, other], ["%value = arith.subf %a, %b : f32"])
            is_sum = False
        elif is_sum:
            body.contract(name, kept, last, other)
        else:
            step = ["%term = arith.subf %a, %b : f32", "%value = arith.maximumf %acc, %term : f32"]
            body.generic(name, kept, [last, other], step, start="0xFF800000")
        steps.append((name, last, other, kept + "".join(a for a in loops if a not in kept), is_sum))
        axes[last := name] = kept

    def evaluate(k, q):
        values, held = {"k.tile": k, "q.tile": q}, axes | {"q.tile": "pgd"}
        for name, x, y, loops, is_sum in steps:
            x, y = (align(values[v], held[v], loops) for v in (x, y))
            reduced = tuple(range(len(axes[name]), len(loops)))
            values[name] = (x * y).sum(reduced) if is_sum else (x - y).max(reduced)
        return [values["out.tile"]]

    return body.lines, axes[last], evaluate


def count_tile_sizes(function):
    """The compiler says how many it wants."""
    with pytest.raises(vx.CompileError) as error:
        vx.Program(str(function), "cpu")
    return int(re.search(r"expected (\d+) tile sizes", str(error.value))[1])


@pytest.mark.seeds(6)
def test_random_body(device, seed):
    device.assemble_programs = lambda: None  # Such kernels may spill.
    rng = np.random.default_rng(seed)
    sizes = {
        "i": choose(rng, [2, 3, 8]),
        "g": choose(rng, [2, 5, 8]),
        "d": choose(rng, [6, 16, 24]),
    }
    lines, axes, evaluate = random_body(rng, sizes)
    tile = [1, 1, *(sizes[axis] for axis in axes[1:])][-2:]

    def build(schedule):
        f = Function()
        f.table()
        f.argument("k", Tiles("paged", sizes["i"], sizes["d"]))
        f.argument("q", Tiles("batched", sizes["g"], sizes["d"]))
        f.rows(["k", "q"], {"out": Tiles("ragged", *tile, "f32")}, lines, schedule=schedule)
        return f.returns("out")

    schedule = f"lanes = {choose(rng, [1, 2, 4, 8, 32])}, stages = {choose(rng, [0, 1, 3])}"
    if seed % 2:
        count = count_tile_sizes(build(f"tile = {[1] * 32}"))
        schedule += f", tile = {[choose(rng, [1, 2, 4, 8]) for _ in range(count)]}"
    device.check_random(rng, build(schedule), mixed_table(rng), evaluate, exact=True)
