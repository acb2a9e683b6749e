"""Elementwise functions of a flow's tensors and of an epilogue's elements."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ._scalars import Elementwise, Scalar, primitive, select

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
    result: T = _apply(partial(primitive, "arith.maximumf"), x, y)
    return result


def minimum(x: T | float, y: T | float) -> T:
    """The smaller, or NaN if either is."""
    result: T = _apply(partial(primitive, "arith.minimumf"), x, y)
    return result


def where(condition: T, x: T | float, y: T | float) -> T:
    """`x` where `condition` is not zero, and `y` elsewhere."""
    result: T = _apply(select, condition, x, y)
    return result


cos = _unary(partial(primitive, "math.cos"))
erf = _unary(partial(primitive, "math.erf"))
exp = _unary(partial(primitive, "math.exp"))
floor = _unary(partial(primitive, "math.floor"))
log = _unary(partial(primitive, "math.log"))
rsqrt = _unary(partial(primitive, "math.rsqrt"))
sin = _unary(partial(primitive, "math.sin"))
sqrt = _unary(partial(primitive, "math.sqrt"))
tanh = _unary(partial(primitive, "math.tanh"))

relu = _unary(lambda x: maximum(x, 0.0))
sigmoid = _unary(lambda x: 1.0 / (1.0 + exp(-x)))
silu = _unary(lambda x: x / (1.0 + exp(-x)))


def gelu(x: T, approximate: str = "none") -> T:
    """With `approximate="tanh"`, the faster form, as in torch."""
    forms: dict[str, Callable[[Scalar], Scalar]] = {
        "none": lambda x: 0.5 * x * (1.0 + erf(x * 0.5**0.5)),
        "tanh": lambda x: 0.5 * x * (1.0 + tanh(x * (0.7978845608 + 0.0356774081 * x * x))),
    }
    if approximate not in forms:
        raise ValueError(f"'approximate' must be 'none' or 'tanh', but is {approximate!r}")
    return x._apply(forms[approximate], x)
