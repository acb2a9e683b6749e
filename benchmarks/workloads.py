"""The paged workloads, and what the two devices' benchmarks share."""

from dataclasses import dataclass, field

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


class WrongResultError(Exception):
    pass


@dataclass
class Report:
    device: str
    target: str
    versions: dict[str, str] = field(default_factory=dict)
    compile_seconds: dict[str, float] = field(default_factory=dict)
    #: For each layer; by side, then by workload.
    microseconds: dict[str, dict[str, float]] = field(default_factory=dict)
    configurations: dict[str, dict[str, str]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def add(self, workload: str, side: str, microseconds: float, configuration: str) -> None:
        self.microseconds.setdefault(side, {})[workload] = microseconds
        self.configurations.setdefault(side, {})[workload] = configuration

    def fail(self, what: str, error: object) -> None:
        self.failures.append(f"{what}: {str(error).strip()[:400]}")
        print(f"failed: {self.failures[-1]}", flush=True)

    def finish(self, workload: str) -> None:
        """Shows progress, with the times in the order of the final table."""
        times = (f"{t[workload]:.1f}" if workload in t else "-" for t in self.microseconds.values())
        print(f"{workload}: {' '.join(times)}", flush=True)
