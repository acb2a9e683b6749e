"""The scoring formulas: each as a Vortex function, and as array code that checks it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import formula_ir
import paged_ir
from paged_ir import Tiles
from shape_ir import Shaping
from workloads import GROUP, HEAD_SIZE

LINE = (1, HEAD_SIZE)
#: A summary for each half of a page.
HALVES = (2, HEAD_SIZE)


@dataclass(frozen=True)
class Score:
    heads: int
    #: The tile of each pool.
    pools: tuple[tuple[int, int], ...]
    #: Takes the heads, the head size and a schedule.
    build: Callable[[int, int, str], paged_ir.Function]
    #: Takes NumPy or PyTorch, each page's distance from its row's end, and [pages, lines, columns]
    #: arrays of the queries and of each pool.
    compute: Callable[..., Any]

    @property
    def streamed(self) -> tuple[tuple[int, int], ...]:
        """The pools that count towards the memory's limit."""
        return tuple(tile for tile in self.pools if tile[1] == HEAD_SIZE)

    @property
    def limit(self) -> str:
        """The name of the side that only gathers those."""
        pools = ", two pools" * (len(self.streamed) == 2)
        return "gather" + pools + ", two lines" * (self.streamed[0] == HALVES)


def _start(name: str, heads: int, head_size: int, **pools: tuple[int, int]) -> Shaping:
    f = Shaping(name)
    f.table()
    f.argument("q", Tiles("batched", heads, head_size))
    for pool, tile in pools.items():
        f.argument(pool, Tiles("paged", *tile))
    return f


def _gated(heads: int, head_size: int, schedule: str) -> paged_ir.Function:
    f = _start("gated", heads, head_size, centroids=LINE, energy=(1, 1))
    f.product("gemv", "logits", f.reduce("mean", "mean", "q", 1), "centroids")
    return f.returns(f.map("scores", "a * b", "logits", "energy", schedule=schedule))


def _lserve(heads: int, head_size: int, schedule: str) -> paged_ir.Function:
    f = _start("lserve", heads, head_size, high=HALVES, low=HALVES)
    queries = f.repeat("queries", "q", 1, 2, interleave=True)
    highs, lows = f.repeat("highs", "high", 1, heads), f.repeat("lows", "low", 1, heads)
    f.reduce("bounds", "sum", f.map("terms", "maximumf(a * b, a * c)", queries, highs, lows), 2)
    return f.returns(f.reduce("scores", "max", "bounds", 1, schedule=schedule))


def _optimist(heads: int, head_size: int, schedule: str) -> paged_ir.Function:
    """The best head's logit, a bonus for keys that vary where the queries look, and a penalty for
    age."""
    f = _start("optimist", heads, head_size, centroids=LINE, spread=LINE)
    f.reduce("best", "max", f.product("gemm", "logits", "q", "centroids"), 2)
    f.map("reach", "a * b", f.reduce("size", "l2norm", "q", 1), "spread")
    f.reduce("bonus", "l2norm", "reach", 2)
    expression = "a + 4 * tanh(b / 32) - log1p(pages - position)"
    return f.returns(f.map("scores", expression, "best", "bonus", schedule=schedule))


def _compute_logits(xp: Any, age: Any, q: Any, centroids: Any) -> Any:
    return (q * centroids).sum(2)


def _compute_centroid(xp: Any, age: Any, q: Any, centroids: Any) -> Any:
    return (q.mean(1) * centroids[:, 0]).sum(1)


def _compute_gated(xp: Any, age: Any, q: Any, centroids: Any, energy: Any) -> Any:
    return _compute_centroid(xp, age, q, centroids) * energy[:, 0, 0]


def _compute_bound(xp: Any, age: Any, q: Any, high: Any, low: Any) -> Any:
    terms = xp.maximum(q[:, :, None] * high[:, None], q[:, :, None] * low[:, None])
    return xp.amax(terms.sum(3), (1, 2))


def _compute_optimist(xp: Any, age: Any, q: Any, centroids: Any, spread: Any) -> Any:
    bonus = xp.sqrt(((q * q).sum(1) * spread[:, 0] ** 2).sum(1))
    return xp.amax((q * centroids).sum(2), 1) + 4 * xp.tanh(bonus / 32) - xp.log1p(age)


FORMULAS = {
    "gemv": Score(1, (LINE,), functools.partial(paged_ir.scoring, "gemv"), _compute_logits),
    "gemm": Score(GROUP, (LINE,), functools.partial(paged_ir.scoring, "gemm"), _compute_logits),
    "centroid": Score(GROUP, (LINE,), formula_ir.centroid, _compute_centroid),
    "gated": Score(GROUP, (LINE, (1, 1)), _gated, _compute_gated),
    "quest": Score(GROUP, (LINE, LINE), formula_ir.quest, _compute_bound),
    "lserve": Score(GROUP, (HALVES, HALVES), _lserve, _compute_bound),
    "optimist": Score(GROUP, (LINE, LINE), _optimist, _compute_optimist),
}


@dataclass(frozen=True)
class Variant:
    """A Vortex function to time. An empty schedule is the compiler's own."""

    formula: str
    schedule: str = ""

    @property
    def name(self) -> str:
        return f"vortex {self.formula}" + (f" <{self.schedule}>" if self.schedule else "")

    @property
    def source(self) -> str:
        score = FORMULAS[self.formula]
        return str(score.build(score.heads, HEAD_SIZE, self.schedule))
