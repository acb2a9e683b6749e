"""The paged workloads, and what the two devices' benchmarks share."""

from dataclasses import dataclass

import numpy as np

import paged_ir
from vortex_ctypes import Array

KV_HEADS = 8
GROUP = 4
HEAD_SIZE = 128
PAGE_SIZE = 16
CENTROID_BYTES = HEAD_SIZE * 2

REPLAYS = 12
#: The most relative error of an f32 result.
TOLERANCE = 1e-5

#: The tokens of each request.
REQUESTS = {
    "serve": [32768] * 16,
    "long": [131072],
    "many": [4096] * 128,
    "skew": [round(256 * 512 ** (i / 31)) for i in range(32)],
}

#: For each formula, its query heads and its pools.
FORMULAS = {"gemv": (1, 1), "gemm": (GROUP, 1), "quest": (GROUP, 2)}


def make_indptr(workload: str) -> Array:
    pages = [-(-tokens // PAGE_SIZE) for tokens in REQUESTS[workload]]
    return np.concatenate([[0], np.repeat(pages, KV_HEADS).cumsum()]).astype(np.int32)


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
        heads, _ = FORMULAS[self.formula]
        if self.formula == "quest":
            return str(paged_ir.quest(heads, HEAD_SIZE, self.schedule))
        return str(paged_ir.scoring(self.formula, heads, HEAD_SIZE, self.schedule))
