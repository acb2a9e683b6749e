"""Elementwise ops of two operands. Axes of size 1 broadcast."""

import operator
from collections.abc import Callable
from typing import Any, ClassVar

from .. import functions
from ..abs import vOp, vTensor


class Elementwise_Binary(vOp):
    operands = ("x", "y")
    function: ClassVar[Callable[..., Any]]

    def __init__(self, alpha: float = 1.0, beta: float = 1.0) -> None:
        """Only `Add` uses `alpha` and `beta`."""
        self.alpha, self.beta = alpha, beta

    def compute(self, x: vTensor, y: vTensor) -> vTensor:
        return x.map(type(self).function, y)


class Add(Elementwise_Binary):
    """`alpha * x + beta * y`."""

    def compute(self, x: vTensor, y: vTensor) -> vTensor:
        return x.map(lambda a, b: a * self.alpha + b * self.beta, y)


class Multiply(Elementwise_Binary):
    function = operator.mul


class Maximum(Elementwise_Binary):
    function = functions.maximum


class Minimum(Elementwise_Binary):
    function = functions.minimum


class Where(Elementwise_Binary):
    """0 where a comparison of `x` with `y` holds, and -1e30 elsewhere."""

    def compute(self, x: vTensor, y: vTensor) -> vTensor:
        return x.map(lambda a, b: functions.where(type(self).function(a, b), 0.0, -1e30), y)


class WhereEqual(Where):
    function = operator.eq


class WhereNotEqual(Where):
    function = operator.ne


class WhereGreater(Where):
    function = operator.gt


class WhereGreaterEqual(Where):
    function = operator.ge


class WhereLess(Where):
    function = operator.lt


class WhereLessEqual(Where):
    function = operator.le
