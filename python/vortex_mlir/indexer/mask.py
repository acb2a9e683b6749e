"""Masks."""

from .. import functions
from .._scalars import Scalar
from ..abs import FlowError, vOp, vTensor
from ..abs.tensor import count, element_index


class MaskSlice(vOp):
    """In the shape of `x`: `alpha` in `start:end` of axis `dim`, and `beta` elsewhere."""

    def __init__(
        self, start: int, end: int, dim: int, alpha: float = 1.0, beta: float = 0.0
    ) -> None:
        self.start, self.end, self.dim = count(start, "start"), count(end, "end"), dim
        self.alpha, self.beta = float(alpha), float(beta)

    def compute(self, x: vTensor) -> vTensor:
        axis = x._axis(self.dim, (1, 2))
        if not self.start <= self.end <= x.shape[axis]:
            raise FlowError(f"{self.start}:{self.end} is not a slice of axis {axis} of {x} tiles")

        def mask(element: Scalar) -> Scalar:
            i = element_index(element, "line" if axis == 1 else "column")
            return functions.where((i >= self.start) & (i < self.end), self.alpha, self.beta)

        return x.map(mask)
