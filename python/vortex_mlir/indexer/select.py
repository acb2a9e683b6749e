"""Selections that do not end a flow."""

from ..abs import vOp, vTensor
from ..abs.tensor import count
from .output_func import Selection, Union, rank

__all__ = ["TopK", "Union"]


class TopK(vOp):
    """The reserved pages and the `k` best others, as a pair for `Union`."""

    side = "indexer"

    def __init__(self, k: int) -> None:
        self.k = count(k, "k")

    def compute(self, x: vTensor) -> tuple[Selection, Selection]:
        selection = rank(x, self.k)
        return selection, selection
