"""Transposing a tile."""

from ..abs import vOp, vTensor


class Transpose(vOp):
    """Swaps axes 1 and 2."""

    def compute(self, x: vTensor) -> vTensor:
        return x.mT
