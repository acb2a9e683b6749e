"""Products. The first operand is the transposed one."""

from ..abs import FlowError, vOp, vTensor
from ..abs.op import Unsupported


class GeMM(vOp):
    """`y @ x.T`: Nx x K and Ny x K tiles give Ny x Nx."""

    operands = ("x", "y")

    def compute(self, x: vTensor, y: vTensor) -> vTensor:
        return y.dot(x)


class GeMV(GeMM):
    """The dot product of two 1 x D tiles."""

    def compute(self, x: vTensor, y: vTensor) -> vTensor:
        if x.shape[1] != 1 or y.shape[1] != 1:
            raise FlowError(f"GeMV needs tiles of one line, but got {x} and {y}; use GeMM")
        return y.dot(x)


class FactorScore(Unsupported):
    """A score from learned factors."""
