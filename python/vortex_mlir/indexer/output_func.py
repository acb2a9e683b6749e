"""The ops that end a flow. Each keeps a row's reserved pages, and lists pages in token order."""

from dataclasses import dataclass

from .._scalars import float_literal
from .._trace import Node, Trace, Value
from ..abs import FlowError, vOp, vTensor


class Output:
    """The `o` of `forward_indexer`."""


@dataclass(frozen=True)
class Selection:
    """Some of each row's pages. It stands for both a block table and its lengths."""

    value: Value
    trace: Trace

    def __repr__(self) -> str:
        return "selection"


def rank(scores: vTensor, k: int | None = None) -> Selection:
    """The `k` best pages, or as many as the layer's budget allows."""
    trace = scores._active
    assert trace.budget is not None
    if scores.shape[1:] != (1, 1):
        raise FlowError(f"expected one score for each page, as 1x1 tiles, but got {scores} tiles")
    budget = trace.budget
    attributes = [f"k = {budget.k if k is None else k}"]
    if k is None and budget.ratio:
        attributes.append(f"ratio = {float_literal(budget.ratio)} : f32")
    attributes += [f"keep_first = {budget.first}", f"keep_last = {budget.last}"]
    fixed, varying = Value(), Value()
    for result, suffix in (fixed, ""), (varying, " budgets(%budgets : tensor<?xi32>)"):
        trace.add(Node("topk", [scores._value], result, suffix, attributes))
    trace.with_budgets[fixed] = varying
    return Selection(fixed, trace)


class _Final(vOp):
    side = "indexer"

    def _check_operand(self, name: str, value: object) -> None:
        if name != "o":
            super()._check_operand(name, value)
        elif not isinstance(value, Output):
            raise FlowError(f"'o' of {type(self).__name__} must be that of forward_indexer")

    def _finish(self, selection: Selection) -> None:
        if selection.trace.selection is not None:
            raise FlowError("a flow ends with exactly one topK, approxTopK or Union, but has two")
        selection.trace.selection = selection.value


class topK(_Final):
    """Keeps the best-scoring pages. Ties go to the earlier page, and NaN ranks last."""

    operands = ("x", "o")

    def compute(self, x: vTensor, o: Output) -> Output:
        self._finish(rank(x))
        return o


class approxTopK(topK):
    """The same as `topK`: exact, whatever `tolerate_ratio` allows."""

    def __init__(self, tolerate_ratio: float = 0.0) -> None:
        if not 0 <= tolerate_ratio <= 1:
            raise FlowError(f"'tolerate_ratio' must be between 0 and 1, but is {tolerate_ratio}")
        self.tolerate_ratio = tolerate_ratio


class Union(_Final):
    """Keeps the pages that either of two results of `TopK` lists."""

    operands = ("x", "y", "o")

    def _check_operand(self, name: str, value: object) -> None:
        if name == "o":
            super()._check_operand(name, value)
        elif not (
            isinstance(value, tuple | list)
            and len(value) == 2
            and isinstance(value[0], Selection)
            and value[0] is value[1]
        ):
            raise FlowError(f"'{name}' of Union must be the pair that a TopK returned")

    def compute(self, x: tuple[Selection, ...], y: tuple[Selection, ...], o: Output) -> Output:
        union = Selection(Value(), x[0].trace)
        union.trace.add(Node("union", [x[0].value, y[0].value], union.value))
        self._finish(union)
        return o
