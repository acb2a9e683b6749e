"""Traces arithmetic on single elements into the region of a map or an epilogue."""

import inspect
import math
import numbers
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn, Self, TypeAlias, TypeVar

import numpy as np

from ._trace import FlowError

Operand: TypeAlias = "Scalar | float"
T = TypeVar("T", bound="Elementwise")

BRANCH_ADVICE = "use vx.where, vx.maximum or vx.minimum"

#: The methods that stand for functions of torch with other names.
_TORCH_NAMES = {
    "add": "__add__",
    "clip": "clamp",
    "div": "__truediv__",
    "linalg_vector_norm": "norm",
    "matmul": "__matmul__",
    "mul": "__mul__",
    "neg": "__neg__",
    "sub": "__sub__",
}

#: The same for NumPy's ufuncs, with the method that takes their operands in the other order.
_NUMPY_NAMES = {
    "absolute": ("abs", None),
    "add": ("__add__", "__radd__"),
    "bitwise_and": ("__and__", "__rand__"),
    "bitwise_or": ("__or__", "__ror__"),
    "bitwise_xor": ("__xor__", "__rxor__"),
    "divide": ("__truediv__", "__rtruediv__"),
    "equal": ("__eq__", "__eq__"),
    "floor_divide": ("__floordiv__", "__rfloordiv__"),
    "greater": ("__gt__", "__lt__"),
    "greater_equal": ("__ge__", "__le__"),
    "invert": ("__invert__", None),
    "left_shift": ("__lshift__", "__rlshift__"),
    "less": ("__lt__", "__gt__"),
    "less_equal": ("__le__", "__ge__"),
    "maximum": ("maximum", "maximum"),
    "minimum": ("minimum", "minimum"),
    "multiply": ("__mul__", "__rmul__"),
    "negative": ("__neg__", None),
    "not_equal": ("__ne__", "__ne__"),
    "power": ("__pow__", "__rpow__"),
    "remainder": ("__mod__", "__rmod__"),
    "right_shift": ("__rshift__", "__rrshift__"),
    "subtract": ("__sub__", "__rsub__"),
}


def float_literal(value: float) -> str:
    """The nearest f32, as MLIR writes it."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if not np.isfinite(single):
        return f"0x{int(single.view(np.uint32)):08X}"
    if single == 0 or 1e-4 <= abs(single) < 1e6:
        return np.format_float_positional(single, trim="0")
    return np.format_float_scientific(single, trim="0")


class Region:
    """The ops of a block. Its values are f32, index, or i1."""

    def __init__(self, prefix: str = "t") -> None:
        """`prefix` starts the names of its values, and differs from that of a block round it."""
        self._prefix = prefix
        self.lines: list[str] = []

    def emit(self, text: str, type: str) -> "Scalar":
        name = f"%{self._prefix}{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return Scalar(self, name, type)

    def get(self, value: Operand, type: str = "f32") -> str:
        """The name of `value`, converted to `type`."""
        if not isinstance(value, Scalar):
            if not isinstance(value, numbers.Real):
                raise TypeError(f"expected a number or a traced element, but got {value!r}")
            if type == "i1":
                return self.emit(f"arith.constant {'true' if value else 'false'}", type).name
            literal = float_literal(value) if type == "f32" else int(value)
            return self.emit(f"arith.constant {literal} : {type}", type).name
        if value.region is not self:
            raise ValueError("an element was used outside the function that it was given to")
        if value.type == type:
            return value.name
        if type == "i1":
            return compare("ne", value, 0).name
        if value.type == "i1":
            choices = f"{self.get(1, type)}, {self.get(0, type)}"
            return self.emit(f"arith.select {value.name}, {choices} : {type}", type).name
        if type == "index":
            raise TypeError("an index must be an integer, but is a floating-point number")
        wide = self.emit(f"arith.index_cast {value.name} : index to i64", "i64")
        return self.emit(f"arith.sitofp {wide.name} : i64 to f32", type).name


def _region(*operands: Operand) -> Region:
    return next(operand.region for operand in operands if isinstance(operand, Scalar))


def _type_of(x: Operand) -> str:
    if isinstance(x, Scalar):
        return x.type
    if isinstance(x, bool):
        return "i1"
    return "index" if isinstance(x, numbers.Integral) and abs(x) < 2**63 else "f32"


def _common_type(a: Operand, b: Operand) -> str:
    """A truth value counts as an integer beside one."""
    types = _type_of(a), _type_of(b)
    return "index" if "index" in types and "f32" not in types else "f32"


def primitive(op: str, *operands: Operand, type: str = "f32") -> "Scalar":
    region = _region(*operands)
    return region.emit(f"{op} {', '.join(region.get(x, type) for x in operands)} : {type}", type)


def arithmetic(on_floats: str, on_integers: str, a: Operand, b: Operand) -> "Scalar":
    type = _common_type(a, b)
    return primitive(f"arith.{on_floats if type == 'f32' else on_integers}", a, b, type=type)


maximum = partial(arithmetic, "maximumf", "maxsi")
minimum = partial(arithmetic, "minimumf", "minsi")


def compare(test: str, a: Operand, b: Operand) -> "Scalar":
    type = _common_type(a, b)
    if type == "index":
        op = f"arith.cmpi {'' if test in ('eq', 'ne') else 's'}{test},"
    else:
        op = f"arith.cmpf {'u' if test == 'ne' else 'o'}{test},"
    result = primitive(op, a, b, type=type)
    return Scalar(result.region, result.name, "i1")


def select(condition: Operand, a: Operand, b: Operand) -> "Scalar":
    region, type = _region(condition, a, b), _common_type(a, b)
    names = f"{region.get(condition, 'i1')}, {region.get(a, type)}, {region.get(b, type)}"
    return region.emit(f"arith.select {names} : {type}", type)


def _trace(x: Operand, region: Region, type: str) -> "Scalar":
    return Scalar(region, region.get(x, type), type)


def _is_positive_number(x: Operand) -> bool:
    return isinstance(x, numbers.Real) and 0 < float(x) < math.inf


def _floor_divide(a: Operand, b: Operand) -> "Scalar":
    if _common_type(a, b) == "f32":
        quotient = primitive("math.floor", primitive("arith.divf", a, b))
        if _is_positive_number(b):
            return quotient
        # An infinite divisor leaves only the sign of a negative quotient.
        return select((quotient == 0) & (primitive("arith.mulf", a, b) < 0), -1.0, quotient)
    if _is_positive_number(b):
        return primitive("arith.floordivsi", a, b, type="index")
    b = _trace(b, _region(a, b), "index")
    may_trap = (b == 0) | (b == -1)
    quotient = primitive("arith.floordivsi", a, select(may_trap, 1, b), type="index")
    return select(may_trap, a * b, quotient)


def _remainder(a: Operand, b: Operand) -> "Scalar":
    quotient = _floor_divide(a, b)
    rest = a - quotient * b
    if _is_positive_number(b):
        return rest
    return select(quotient == 0, a, rest) if rest.type == "f32" else select(b == 0, 0, rest)


def _power(a: Operand, b: Operand) -> "Scalar":
    if not isinstance(b, Scalar) and b in (2, 3):
        type = _common_type(a, b)
        x = _trace(a, _region(a), type)
        return x * x if b == 2 else x * (x * x)
    if not isinstance(b, Scalar) and b == 0.5:
        return primitive("math.sqrt", a)
    return primitive("math.powf", a, b)


def _negate(x: "Scalar") -> "Scalar":
    return 0 - x if x.type == "index" else primitive("arith.negf", x)


def _sign(x: "Scalar") -> "Scalar":
    one = 1 if x.type == "index" else 1.0
    return select(x > 0, one, select(x < 0, -one, 0 * one))


def _require_integers(symbol: str, a: Operand, b: Operand) -> None:
    if "f32" in map(_type_of, (a, b)):
        kinds = {"f32": "a float", "index": "an integer", "i1": "a truth value"}
        raise FlowError(
            f"'{symbol}' cannot work on the bits of floats, but got {kinds[_type_of(a)]} and "
            f"{kinds[_type_of(b)]}; use //, % or a comparison"
        )


def _bitwise(op: str, symbol: str, a: Operand, b: Operand) -> "Scalar":
    """Logical unless an operand is an integer, since a flow's masks are floats."""
    if "index" not in map(_type_of, (a, b)):
        return primitive(f"arith.{op}", a, b, type="i1")
    _require_integers(symbol, a, b)
    return primitive(f"arith.{op}", a, b, type="index")


def _shift(symbol: str, a: Operand, b: Operand) -> "Scalar":
    """A distance outside 0 to 63, which MLIR leaves undefined, shifts every bit out."""
    _require_integers(symbol, a, b)
    distance = primitive("arith.minui", _trace(b, _region(a, b), "index"), 63, type="index")
    if symbol == ">>":
        return primitive("arith.shrsi", a, distance, type="index")
    return select(distance == b, primitive("arith.shli", a, distance, type="index"), 0)


def _math(name: str) -> Callable[[T], T]:
    return _unary(partial(primitive, f"math.{name}"))


def _unary(function: Callable[..., "Scalar"]) -> Callable[[T], T]:
    return lambda x: x._apply(function, x)


def _binary(function: Callable[..., "Scalar"]) -> Callable[[T, Any], T]:
    return lambda x, y: x._apply(function, x, y)


def _reflected(function: Callable[..., "Scalar"]) -> Callable[[T, Any], T]:
    return lambda x, y: x._apply(function, y, x)


class Elementwise:
    """Operators and elementwise methods, for whatever can apply a function of elements."""

    def _apply(self, function: Callable[..., "Scalar"], *operands: Any) -> Self:
        raise NotImplementedError

    __add__ = __radd__ = _binary(partial(arithmetic, "addf", "addi"))
    __mul__ = __rmul__ = _binary(partial(arithmetic, "mulf", "muli"))
    __sub__ = _binary(partial(arithmetic, "subf", "subi"))
    __rsub__ = _reflected(partial(arithmetic, "subf", "subi"))
    __truediv__ = _binary(partial(primitive, "arith.divf"))
    __rtruediv__ = _reflected(partial(primitive, "arith.divf"))
    __floordiv__ = _binary(_floor_divide)
    __rfloordiv__ = _reflected(_floor_divide)
    __mod__ = _binary(_remainder)
    __rmod__ = _reflected(_remainder)
    __pow__ = pow = _binary(_power)
    __rpow__ = _reflected(_power)
    __neg__ = _unary(_negate)
    __pos__ = _unary(lambda x: x)
    __abs__ = abs = _unary(
        lambda x: maximum(x, -x) if x.type == "index" else primitive("math.absf", x)
    )

    __lt__ = _binary(partial(compare, "lt"))
    __le__ = _binary(partial(compare, "le"))
    __gt__ = _binary(partial(compare, "gt"))
    __ge__ = _binary(partial(compare, "ge"))
    __eq__: Any = _binary(partial(compare, "eq"))
    __ne__: Any = _binary(partial(compare, "ne"))
    __hash__ = object.__hash__
    __and__ = __rand__ = _binary(partial(_bitwise, "andi", "&"))
    __or__ = __ror__ = _binary(partial(_bitwise, "ori", "|"))
    __xor__ = __rxor__ = _binary(partial(_bitwise, "xori", "^"))
    __invert__ = _unary(lambda x: x ^ (-1 if x.type == "index" else True))
    __lshift__ = _binary(partial(_shift, "<<"))
    __rlshift__ = _reflected(partial(_shift, "<<"))
    __rshift__ = _binary(partial(_shift, ">>"))
    __rrshift__ = _reflected(partial(_shift, ">>"))

    cos = _math("cos")
    erf = _math("erf")
    exp = _math("exp")
    floor = _unary(lambda x: x if x.type == "index" else primitive("math.floor", x))
    log = _math("log")
    rsqrt = _math("rsqrt")
    sin = _math("sin")
    sqrt = _math("sqrt")
    tanh = _math("tanh")

    maximum = clamp_min = _binary(maximum)
    minimum = clamp_max = _binary(minimum)
    relu = _unary(lambda x: x.maximum(0))
    sigmoid = _unary(lambda x: 1.0 / (1.0 + (-x).exp()))
    sign = _unary(_sign)
    silu = _unary(lambda x: x / (1.0 + (-x).exp()))
    square = _unary(lambda x: x**2)

    def clamp(self, min: float | None = None, max: float | None = None) -> Self:
        low = self if min is None else self.maximum(min)
        return low if max is None else low.minimum(max)

    def gelu(self, approximate: str = "none") -> Self:
        forms: dict[str, Callable[[Scalar], Scalar]] = {
            "none": lambda x: 0.5 * x * (1.0 + (x * 0.5**0.5).erf()),
            "tanh": lambda x: 0.5 * x * (1.0 + (x * (0.7978845608 + 0.0356774081 * x * x)).tanh()),
        }
        if approximate not in forms:
            raise ValueError(f"'approximate' must be 'none' or 'tanh', but is {approximate!r}")
        return self._apply(forms[approximate], self)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        """Traces a function of torch as the method of that name."""
        name, x = function.__name__, args[0] if args else None
        if name in ("max", "min") and len(args) == 2 and isinstance(args[1], Elementwise):
            name += "imum"
        if name == "where" and isinstance(x, cls):
            return x._apply(select, *args)
        method = getattr(x, _TORCH_NAMES.get(name, name), None) if isinstance(x, cls) else None
        if not callable(method):
            raise FlowError(f"torch's '{name}' cannot be traced; use operators, or those of vx")
        # torch passes these on even where the caller left them out.
        unset = ("_stacklevel", 3), ("dtype", None), ("inplace", False), ("out", None)
        options = dict(option for option in (kwargs or {}).items() if option not in unset)
        try:
            inspect.signature(method).bind(*args[1:], **options)
        except TypeError as error:
            raise FlowError(f"this use of torch's '{name}' cannot be traced: {error}") from None
        return method(*args[1:], **options)

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *inputs: Any, **options: Any) -> Any:
        """Traces a ufunc likewise. The operators of NumPy's scalars come here too."""
        names = _NUMPY_NAMES.get(ufunc.__name__, (ufunc.__name__, None))
        name = names[inputs[0] is not self]
        if how != "__call__" or options or not name or not hasattr(Elementwise, name):
            raise FlowError(
                f"this use of NumPy's '{ufunc.__name__}' cannot be traced; "
                "use operators, or the functions of vx"
            )
        others = inputs[1:] if inputs[0] is self else inputs[:1]
        # A comparison passes its scalar as an array without axes.
        return getattr(self, name)(*(x[()] if isinstance(x, np.ndarray) else x for x in others))


class Scalar(Elementwise):
    """One element of a traced computation."""

    def __init__(self, region: Region, name: str, type: str) -> None:
        self.region, self.name, self.type = region, name, type

    def __bool__(self) -> NoReturn:
        raise TypeError(f"a traced element has no truth value yet; {BRANCH_ADVICE}")

    def __float__(self) -> NoReturn:
        raise TypeError("a traced element is not a number yet; use the functions of vx, as vx.exp")

    def _apply(self, function: Callable[..., "Scalar"], *operands: Any) -> Any:
        return function(*operands)
