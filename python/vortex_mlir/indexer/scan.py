"""Ops along a row's pages, without its reserved ones."""

from typing import Any

import numpy as np

from .. import functions
from .._arrays import NUMPY_DTYPES
from .._options import DTypeLike, dtype_name
from .._scalars import Scalar
from ..abs import FlowError, vOp, vTensor
from ..abs.tensor import element_index


class _InPlaceIfDiscarded(vOp):
    side = "indexer"

    def _record(self, values: dict[str, Any]) -> Any:
        result, x = super()._record(values), values["x"]
        x._active.replace_if_discarded(result._value, x._value)
        return result


class Softmax(_InPlaceIfDiscarded):
    """The softmax of `scale * x`. If its result is discarded, it acts in place."""

    def __init__(self, dim: int = 0, scale: float = 1.0) -> None:
        self.dim, self.scale = dim, scale

    def compute(self, x: vTensor) -> vTensor:
        return x.softmax(self.dim, self.scale)


class Normalize(_InPlaceIfDiscarded):
    """`x` over its L2 norm. If its result is discarded, it acts in place."""

    def __init__(self, dim: int = 0) -> None:
        self.dim = dim

    def compute(self, x: vTensor) -> vTensor:
        return x.map(lambda a, norm: a / functions.maximum(norm, 1e-12), x.norm(self.dim))


class Conv1d(vOp):
    """Causal and depthwise: the sum over k of `weight[k] * x[p - k]`.

    `weight` is a nested list [K, lines, columns], which is rounded to `dtype`.
    """

    side = "indexer"

    def __init__(
        self, weight: Any, dim: int = 0, dtype: DTypeLike = "bfloat16", device: object = None
    ) -> None:
        exact = np.array(weight.tolist() if hasattr(weight, "tolist") else weight, np.float32)
        self.weight = exact.astype(NUMPY_DTYPES[dtype_name(dtype, "dtype")]).astype(np.float32)
        self.dim = dim

    def compute(self, x: vTensor) -> vTensor:
        x._axis(self.dim, (0,))
        if self.weight.shape[1:] != x.shape[1:] or not self.weight.size:
            raise FlowError(
                f"'weight' must have shape [K, {x.shape[1]}, {x.shape[2]}] for {x} tiles, "
                f"but has {list(self.weight.shape)}"
            )

        def convolve(*taps: Scalar) -> Scalar:
            at = element_index(taps[0], "line") * x.shape[2] + element_index(taps[0], "column")
            terms = [
                tap * _look_up(weights.ravel().tolist(), at)
                for tap, weights in zip(taps, self.weight, strict=True)
            ]
            return sum(terms[1:], terms[0])

        return x.map(convolve, *(x.shift(k) for k in range(1, len(self.weight))))


def _look_up(constants: list[float], index: Scalar) -> Scalar | float:
    result: Scalar | float = constants[0]
    for i in range(1, len(constants)):
        if constants[i] != constants[i - 1]:
            result = functions.where(index >= i, constants[i], result)
    return result
