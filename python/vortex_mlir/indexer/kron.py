"""Kronecker products."""

from collections.abc import Sequence

from ..abs import vOp, vTensor


class Kron(vOp):
    """On each axis in `dim`, element `i * size_y + j` is `x[i] * y[j]`. Other axes broadcast."""

    operands = ("x", "y")

    def __init__(self, dim: int | Sequence[int] = (1, 2)) -> None:
        self.dim = tuple(dim) if isinstance(dim, Sequence) else (dim,)

    def compute(self, x: vTensor, y: vTensor) -> vTensor:
        for axis in sorted({x._axis(dim, (1, 2)) for dim in self.dim}):
            if x.shape[axis] > 1 and y.shape[axis] > 1:
                x, y = x.repeat_interleave(y.shape[axis], axis), y.tile(x.shape[axis], axis)
        return x * y
