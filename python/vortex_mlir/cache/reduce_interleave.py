"""Reductions of each run of `k` consecutive lines or columns."""

from ..abs import vTensor
from ..indexer.reduce import Reduce


class ReduceInterleave(Reduce):
    def __init__(self, dim: int = 1, k: int = 2) -> None:
        super().__init__(dim)
        self.k = k

    def compute(self, x: vTensor) -> vTensor:
        return x._reduce(self.kind, self.dim, group=self.k)


class MeanInterleave(ReduceInterleave):
    kind = "mean"


class MaxInterleave(ReduceInterleave):
    kind = "max"


class MinInterleave(ReduceInterleave):
    kind = "min"


class L2NormInterleave(ReduceInterleave):
    kind = "l2norm"
