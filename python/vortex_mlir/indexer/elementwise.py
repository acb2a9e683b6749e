"""Elementwise ops of one operand."""

from .. import functions
from .._scalars import Scalar
from ..abs import vOp, vTensor


class Elementwise(vOp):
    def __init__(self, alpha: float = 0.0, beta: float = 1.0) -> None:
        self.alpha, self.beta = alpha, beta

    def compute(self, x: vTensor) -> vTensor:
        return x.map(self.element)

    def element(self, x: Scalar) -> Scalar:
        """`beta * x + alpha`, unless a subclass says otherwise."""
        scaled = x if self.beta == 1 else x * self.beta
        return scaled if self.alpha == 0 else scaled + self.alpha


class Add_Mul(Elementwise):
    """`beta * x + alpha`."""


class Abs(Elementwise):
    """`abs(beta * x + alpha)`."""

    def element(self, x: Scalar) -> Scalar:
        return abs(super().element(x))


class Log(Elementwise):
    """`log(beta * x + alpha)`."""

    def element(self, x: Scalar) -> Scalar:
        return functions.log(super().element(x))


class Exp(Elementwise):
    """`exp(beta * x + alpha)`."""

    def element(self, x: Scalar) -> Scalar:
        return functions.exp(super().element(x))


class _Activation(Elementwise):
    def __init__(self, alpha: float = 0.0, beta: float = 0.0) -> None:
        super().__init__(alpha, beta)


class Relu(_Activation):
    """`x` if `x >= alpha`, else `beta`."""

    def element(self, x: Scalar) -> Scalar:
        return functions.where(x >= self.alpha, x, float(self.beta))


class Sigmoid(_Activation):
    """`1 / (1 + exp(beta * x + alpha))`. The usual sigmoid has `beta=-1`."""

    def element(self, x: Scalar) -> Scalar:
        return 1.0 / (1.0 + functions.exp(super().element(x)))


class Silu(_Activation):
    """`x / (1 + exp(beta * x + alpha))`. The usual SiLU has `beta=-1`."""

    def element(self, x: Scalar) -> Scalar:
        return x / (1.0 + functions.exp(super().element(x)))
