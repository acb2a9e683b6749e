"""Resetting a page's state."""

from .._scalars import float_literal
from .._trace import Node
from ..abs import FORMAT, FlowError, vOp, vTensor


class Fill(vOp):
    """Sets a field's whole tile to `alpha`, for each page that is completed."""

    side = "cache"
    has_output = False

    def __init__(self, alpha: float = 0.0) -> None:
        self.alpha = float(alpha)

    def compute(self, x: vTensor) -> vTensor:
        if x._format is not FORMAT.PAGED:
            raise FlowError(f"Fill needs a field of the cache, but got {x} tiles")
        x._active.add(Node("fill", [x._value], None, f" with {float_literal(self.alpha)}"))
        return x
