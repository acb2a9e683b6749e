"""Reductions. The axis stays, with size 1. Axis 0 runs along a row, without its reserved pages."""

from typing import ClassVar

from ..abs import vOp, vTensor


class Reduce(vOp):
    kind: ClassVar[str]

    def __init__(self, dim: int = 1) -> None:
        self.dim = dim

    def compute(self, x: vTensor) -> vTensor:
        return x._reduce(self.kind, self.dim)


class Sum(Reduce):
    kind = "sum"


class Mean(Reduce):
    kind = "mean"


class Max(Reduce):
    kind = "max"


class Min(Reduce):
    kind = "min"


class L2Norm(Reduce):
    kind = "l2norm"
