"""Regrouping a tile."""

from ..abs import vOp, vTensor


class Reshape(vOp):
    """`Reshape(-1, lines, columns)` regroups each tile in row-major order."""

    def __init__(self, *shape: int) -> None:
        self.shape = shape

    def compute(self, x: vTensor) -> vTensor:
        return x.reshape(*self.shape)
