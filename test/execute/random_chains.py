"""Draws functions of paged ops.

Inputs are small integers, and most ops keep them integers that f32 holds, so most results are
exact whatever the order of a sum, and any missing rounding shows. An *inexact* value stays f32,
and never meets a comparison, a selection or a pool.
"""

from dataclasses import dataclass

import numpy as np

import shapes  # noqa: F401
from generate import ELEMENTS, FORMATS, pick, random_pool
from paged_ir import Tiles
from reference import assert_close, assert_tiles_close
from selection_ir import Rule, SelectingFunction
from selection_reference import assert_same_table
from shape_ir import Shaping

SHAPES = [(1, 1), (1, 4), (4, 1), (1, 32), (2, 32), (4, 32), (3, 5), (7, 1), (1, 24), (6, 24)]
#: Below this, f16 does not overflow, and a sum of a tile's products is exact.
LARGEST = 2**15
#: Each expression, and a bound on it from those of its operands.
EXACT_MAPS = {
    "a * b": lambda a, b: a * b,
    "a - 3 * b": lambda a, b: a + 3 * b,
    "maximumf(a * b, -a)": lambda a, b: a * b + a,
    "where(a < b, 67 * a, b + 1)": lambda a, b: 67 * a + b + 1,
    "where(column < 3, a, b) + line": lambda a, b: a + b + 64,
    "a + b + tokens - pages": lambda a, b: a + b + 512,
    "minimumf(a, position) - b": lambda a, b: a + b,
}
SMOOTH_MAPS = ["a + b", "maximumf(a, b)", "a - tanh(b)", "b + exp(-absf(a))"]


@dataclass
class Anything(Shaping, SelectingFunction):
    pass


class Chain:
    def __init__(self, rng, length):
        self.rng, self.f = rng, Anything(page_size=4)
        self.f.table()
        #: A bound on the magnitude of each value that later ops may use.
        self.bounds = {}
        #: For each inexact value, the inexact values that went into it, and itself.
        self.inexact = {}
        self.pools, self.stores = [], False
        self.draw(length)

    def draw(self, length):
        rng = self.rng
        self.add_argument(*pick(rng, SHAPES), "paged")
        steps = [self.map] * 4 + [self.reduce] * 3 + [self.gemm, self.store] * 2
        steps += [self.rearrange] * 2 + [self.shift, self.softmax, self.fold]
        while len(self.f.ops) < length:
            pick(rng, steps)(self.pick_value())
        used = {x for op in self.f.ops for x in op.operands}
        made = [x for op in self.f.ops for x in op.results]
        self.f.returns(*(x for x in made if x not in used or rng.random() < 0.1))
        if rng.random() < 0.3:
            self.attend(self.pick_value())

    def name(self):
        return f"v{len(self.f.types)}"

    def add_argument(self, lines, columns, format_=None):
        format_, element = format_ or pick(self.rng, FORMATS), self.pick_element("bf16")
        tiles = Tiles(format_, lines, columns, element)
        if format_ == "paged" and self.rng.random() < 0.2:
            tiles = random_pool(self.rng, lines, columns, element)
        name = self.f.argument(self.name(), tiles)
        self.bounds[name] = 4
        self.pools += [name] * (format_ == "paged")
        return name

    def pick_element(self, usual="f32", *operands):
        if any(x in self.inexact for x in operands):
            return "f32"
        return pick(self.rng, [usual] * 5 + ELEMENTS)

    def pick_value(self):
        """Mostly a recent one."""
        names = list(self.bounds)
        return names[-min(self.rng.geometric(0.5), len(names))]

    def pick_partner(self, fits, lines, columns):
        known = [x for x in self.bounds if fits(self.f.tiles(x))]
        if known and self.rng.random() < 0.6:
            return pick(self.rng, known)
        return self.add_argument(lines, columns)

    def note(self, name, bound, *operands, exact=True):
        # Rounding to fp8 may go up by a quarter.
        self.bounds[name] = bound * (1 if self.f.tiles(name).element == "f32" else 1.25)
        sources = set().union(*(self.inexact.get(x, ()) for x in operands))
        if sources or not exact:
            self.inexact[name] = sources | {name}
        return name

    def map(self, x):
        tiles, rng = self.f.tiles(x), self.rng
        shape = [pick(rng, [n, n, 1 if n > 1 else 3]) for n in (tiles.lines, tiles.columns)]

        def fits(other):
            sizes = ((other.lines, tiles.lines), (other.columns, tiles.columns))
            return all(m == n or 1 in (m, n) for m, n in sizes)

        operands = [x, self.pick_partner(fits, *shape)][:: pick(rng, [1, -1])]
        bounds = [self.bounds[y] for y in operands]
        if any(y in self.inexact for y in operands) or rng.random() < 0.05:
            name = self.f.map(self.name(), pick(rng, SMOOTH_MAPS), *operands)
            self.note(name, sum(bounds) + 1, *operands, exact=False)
            return
        expression = pick(rng, list(EXACT_MAPS))
        if "position" in expression and {self.f.tiles(y).format for y in operands} == {"batched"}:
            return
        if (bound := EXACT_MAPS[expression](*bounds)) > LARGEST:
            expression, bound = "maximumf(minimumf(a - b, 9), -9)", 9
        self.note(
            self.f.map(self.name(), expression, *operands, element=self.pick_element()), bound
        )

    def pick_reduction(self, x, count):
        """Returns a kind, an element type, a bound, and whether it is exact."""
        kind = pick(self.rng, ["sum", "max", "min"] * 3 + ["mean", "l2norm"])
        if self.bounds[x] * count > LARGEST:
            kind = "max"
        exact = kind not in ("mean", "l2norm")
        bound = self.bounds[x] * (count if kind in ("sum", "l2norm") else 1)
        return kind, self.pick_element("f32", x) if exact else "f32", bound, exact

    def pick_divisor(self, number):
        return pick(self.rng, [n for n in range(1, number + 1) if number % n == 0])

    def reduce(self, x):
        axis = pick(self.rng, [1, 2])
        size = self.f.size(x, axis)
        kind, element, bound, exact = self.pick_reduction(x, size)
        if self.rng.random() < 0.25:
            group = self.pick_divisor(size)
            name = self.f.reduce_groups(self.name(), kind, x, axis, group, element=element)
        else:
            name = self.f.reduce(self.name(), kind, x, axis, element=element)
        self.note(name, bound, x, exact=exact)

    def gemm(self, x):
        depth = self.f.size(x, 2)
        y = self.pick_partner(lambda t: t.columns == depth, pick(self.rng, [1, 4, 9]), depth)
        bound = self.bounds[x] * self.bounds[y] * depth
        if bound <= LARGEST and self.f.size(x, 1) * self.f.size(y, 1) <= 256:
            operands, element = [x, y][:: pick(self.rng, [1, -1])], self.pick_element("f32", x, y)
            self.note(self.f.product("gemm", self.name(), *operands, element=element), bound, x, y)

    def store(self, x):
        if x in self.inexact:
            return
        shape = self.f.size(x, 1), self.f.size(x, 2)
        fitting = [p for p in self.pools if (self.f.size(p, 1), self.f.size(p, 2)) == shape]
        pool = pick(self.rng, [*fitting, None]) or self.add_argument(*shape, "paged")
        if self.rng.random() < 0.15:
            self.f.fill(pool, 3.0)
        else:
            self.f.store(x, pool)
            self.stores = True
        del self.bounds[pool]
        self.note(pool, max(self.bounds.get(x, LARGEST / 2), 4))

    def rearrange(self, x):
        f, rng, size = self.f, self.rng, self.f.size(x, 1) * self.f.size(x, 2)
        kind = pick(rng, ["transpose", "reshape", "repeat"])
        if kind == "repeat" and size <= 128:
            how = pick(rng, [1, 2]), pick(rng, [2, 3])
            name = f.repeat(self.name(), x, *how, interleave=pick(rng, [False, True]))
        elif kind == "reshape":
            name = f.reshape(self.name(), x, self.pick_divisor(size))
        else:
            name = f.transpose(self.name(), x)
        self.note(name, self.bounds[x], x)

    def pick_skips(self):
        return {key: pick(self.rng, [0, 0, 1, 2]) for key in ("skip_first", "skip_last")}

    def shift(self, x):
        distance, skips = pick(self.rng, [-2, 0, 1]), tuple(self.pick_skips().values())
        self.note(self.f.shift(self.name(), x, distance, skips=skips), self.bounds[x], x)

    def softmax(self, x):
        scale = 2.0 ** -int(self.bounds[x]).bit_length()
        name = self.f.along_row(self.name(), "softmax", x, scale=4 * scale, **self.pick_skips())
        self.note(name, 1, x, exact=False)

    def fold(self, x):
        kind, element, bound, exact = self.pick_reduction(x, 64)
        name = self.f.along_row(self.name(), kind, x, element=element, **self.pick_skips())
        self.note(name, bound, x, exact=exact)

    def attend(self, x):
        """Ends with the pages that `x` ranks highest, and attention over them."""
        f = self.f
        if x in self.inexact or f.tiles(x).format == "batched":
            return
        scores = f.reduce("scores", "max", f.reduce("lowest", "min", x, 1), 2)
        f.topk("kept", scores, Rule(k=3, keep_last=1))
        q = f.argument("q", Tiles("batched", 3, 16))
        k, v = (f.argument(name, Tiles("paged", f.page_size, 16)) for name in ("k", "v"))
        f.results += ["kept", f.attention("out", q, k, v, table="kept", scale=0.05)]

    def verify(self, run, values):
        # By value, since NumPy leaves open which zero is the larger.
        for name, [buffer] in zip(self.f.arguments[1:], run.memory[1:], strict=False):
            assert_close(buffer.read().reshape(values[name].shape), values[name], name, exact=True)
        for name, arrays in zip(self.f.results, run.results(), strict=True):
            if name == "kept":
                assert_same_table(arrays, values[name])
                continue
            got, want = arrays[0][values[name].written], values[name].values[values[name].written]
            if name == "out":
                assert_tiles_close(got, want, name, values[name].limit)
            elif name in self.inexact:
                # A difference is no better than the values that it is taken of.
                size = max(np.abs(values[x].values).max(initial=0) for x in self.inexact[name])
                np.testing.assert_allclose(
                    got, want, rtol=0, atol=1e-5 * max(size, 1), err_msg=name
                )
            else:
                assert_close(got, want, name, exact=True)


class JoinedChain(Chain):
    """Ops on a few numbers for each page, up to a selection that only attention reads."""

    def draw(self, length):
        f, rng = self.f, self.rng
        probe = f.argument("probe", Tiles("batched", pick(rng, [1, 4, 8]), 16))
        f.product("gemm", "logits", probe, f.argument("summary", Tiles("paged", 1, 16)))
        self.bounds = {"logits": 256}
        while len(f.ops) < length:
            pick(rng, [self.centre] * 3 + [self.shift, self.reduce, self.map])(self.pick_value())
        ragged = [x for x in self.bounds if f.tiles(x).format == "ragged" and x not in self.inexact]
        f.returns(*(x for x in ragged if rng.random() < 0.1 and x not in f.arguments))
        self.attend(ragged[-1])
        f.results.remove("kept")

    def centre(self, x):
        whole = self.f.along_row(
            self.name(), pick(self.rng, ["max", "min"]), x, **self.pick_skips()
        )
        self.note(self.f.map(self.name(), "a - b", x, whole), 2 * self.bounds[x], x)
