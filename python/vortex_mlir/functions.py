"""Elementwise functions of a flow's tensors and of an epilogue's elements."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from . import _scalars
from ._scalars import Elementwise, Scalar, select

T = TypeVar("T", bound=Elementwise)


def _apply(function: Callable[..., Scalar], *operands: Any) -> Any:
    for operand in operands:
        if isinstance(operand, Elementwise):
            return operand._apply(function, *operands)
    kinds = ", ".join(type(operand).__name__ for operand in operands)
    raise TypeError(f"expected a flow's tensor or an epilogue's element, but got {kinds}")


def _unary(function: Callable[[Scalar], Scalar]) -> Callable[[T], T]:
    return partial(_apply, function)


def maximum(x: T | float, y: T | float) -> T:
    """The larger, or NaN if either is."""
    result: T = _apply(_scalars.maximum, x, y)
    return result


def minimum(x: T | float, y: T | float) -> T:
    """The smaller, or NaN if either is."""
    result: T = _apply(_scalars.minimum, x, y)
    return result


def where(condition: T, x: T | float, y: T | float) -> T:
    """`x` where `condition` is not zero, and `y` elsewhere."""
    result: T = _apply(select, condition, x, y)
    return result


def gelu(x: T, approximate: str = "none") -> T:
    """With `approximate="tanh"`, the faster form, as in torch."""
    result: T = _apply(partial(Scalar.gelu, approximate=approximate), x)
    return result


cos = _unary(Scalar.cos)
erf = _unary(Scalar.erf)
exp = _unary(Scalar.exp)
floor = _unary(Scalar.floor)
log = _unary(Scalar.log)
relu = _unary(Scalar.relu)
rsqrt = _unary(Scalar.rsqrt)
sigmoid = _unary(Scalar.sigmoid)
silu = _unary(Scalar.silu)
sin = _unary(Scalar.sin)
sqrt = _unary(Scalar.sqrt)
tanh = _unary(Scalar.tanh)
