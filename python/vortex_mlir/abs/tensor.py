"""The tensors of a flow. Each method adds ops to the trace."""

import math
import numbers
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from .. import functions
from .._arrays import INT32_MAX, Array, Description
from .._scalars import BRANCH_ADVICE, Elementwise, Region, Scalar, float_literal
from .._trace import FORMAT, FlowError, Node, Trace, Value

Dims: TypeAlias = int | Sequence[int]

_INDICES = ("line", "column", "position", "pages", "tokens")


def count(value: Any, name: str, least: int = 0) -> int:
    """Checks an integer that a flow gives to an op."""
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= INT32_MAX:
        raise FlowError(f"'{name}' must be an integer of at least {least}, but is {value!r}")
    return int(value)


class vTensor(Elementwise):
    """A run of tiles, of shape `(-1, lines, columns)`.

    Axis 0 runs along a row's pages, and axes 1 and 2 lie inside a tile. Operators broadcast axes of
    size 1, and reductions keep their axis. Results are float32.
    """

    def __init__(
        self, value: Value, trace: Trace | None, dtype: str = "float32", data: Array | None = None
    ) -> None:
        self._value, self._trace, self.dtype = value, trace, dtype
        #: The array of a tensor from `as_vtensor`, or from an op that ran alone.
        self.data = data

    @property
    def _format(self) -> FORMAT:
        assert self._value.format is not None
        return self._value.format

    @property
    def shape(self) -> tuple[int, int, int]:
        tiles = -1 if self.data is None else self.data.shape[0]
        return tiles, self._value.lines, self._value.columns

    padded_shape = shape

    ndim = 3

    def dim(self) -> int:
        return self.ndim

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[self._axis(dim)]

    def __repr__(self) -> str:
        return str(self._value)

    # Recording

    @property
    def _active(self) -> Trace:
        if self._trace is None:
            raise FlowError("operators and methods work only inside a flow; use an op's `execute`")
        return self._trace

    def _record(
        self,
        op: str,
        operands: Sequence["vTensor"],
        tile: Sequence[int],
        format: FORMAT | None = None,
        **parts: Any,
    ) -> "vTensor":
        if any(x._trace is not self._active for x in operands):
            raise FlowError("a tensor cannot leave the call of the flow that made it; use a field")
        if format is None:
            is_batched = all(x._format is FORMAT.BATCHED for x in operands)
            format = FORMAT.BATCHED if is_batched else FORMAT.RAGGED
        result = Value(format, tile[0], tile[1])
        self._active.add(Node(op, [x._value for x in operands], result, **parts))
        return vTensor(result, self._trace)

    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        tensors = list({id(x): x for x in operands if isinstance(x, vTensor)}.values())
        for x in operands:
            if not isinstance(x, vTensor | numbers.Real):
                raise FlowError(f"expected a flow's tensor or a number, but got {type(x).__name__}")
        tile = [max(x.shape[axis] for x in tensors) for axis in (1, 2)]
        if any(x.shape[axis] not in (1, tile[axis - 1]) for x in tensors for axis in (1, 2)):
            raise FlowError(f"cannot broadcast {' and '.join(map(repr, tensors))} tiles")
        region = Region()
        elements = {id(x): Scalar(region, f"%x{i}", "f32") for i, x in enumerate(tensors)}
        result = region.get(function(*(elements.get(id(x), x) for x in operands)))
        header = f"^bb0({', '.join(f'{x.name}: f32' for x in elements.values())}):"
        body = [f"  {line}" for line in [*region.lines, f"vortex.yield {result} : f32"]]
        return self._record("map", tensors, tile, region=[header, *body])

    def __bool__(self) -> NoReturn:
        raise FlowError(f"{self} tiles have no truth value yet; {BRANCH_ADVICE}")

    def _axis(self, dim: Any, allowed: Sequence[int] = (0, 1, 2)) -> int:
        axis = int(dim) % 3 if isinstance(dim, numbers.Integral) and -3 <= int(dim) < 3 else -1
        if axis not in allowed:
            raise FlowError(
                f"'dim' must be among {tuple(allowed)} for {self} tiles, but is {dim!r}"
            )
        return axis

    def _skips(self, reserved: bool) -> list[str]:
        """The attributes of an op along the row."""
        budget = self._active.budget
        if budget is None:
            raise FlowError(f"the cache sees one page at a time, so {self} tiles have no axis 0")
        return [] if reserved else [f"skip_first = {budget.first}", f"skip_last = {budget.last}"]

    def _reduce(
        self,
        kind: str,
        dim: Dims | None = None,
        keepdim: bool = True,
        group: int | None = None,
        reserved: bool = False,
        *,
        axis: Any = None,
        keepdims: bool = True,
        dtype: Any = None,
        **others: Any,
    ) -> "vTensor":
        """`axis` and `keepdims` are NumPy's names."""
        if dtype is not None and "float" not in str(dtype):
            raise FlowError(f"a reduction of {self} tiles is in float32, but 'dtype' is {dtype}")
        if refused := [name for name, x in others.items() if name != "out" or x is not None]:
            raise FlowError(f"a reduction of {self} tiles takes no '{refused[0]}'")
        if dim is not None and axis is not None:
            raise FlowError(f"a reduction of {self} tiles takes 'dim' or 'axis', but got both")
        dim, keepdim = axis if dim is None else dim, keepdim and keepdims
        if isinstance(dim, tuple | list) and dim:
            result = self
            for axis in sorted({self._axis(each) for each in dim}, reverse=True):
                result = result._reduce(kind, axis, keepdim, group, reserved)
            return result
        axis, tile = self._axis(dim, (0, 1, 2) if group is None else (1, 2)), list(self.shape[1:])
        if not keepdim:
            raise FlowError(f"a reduction of {self} tiles always keeps its axis")
        op, suffix = f"reduce {kind}", f" axis {axis}"
        if axis == 0:
            skips = self._skips(reserved)
            return self._record(op, [self], tile, FORMAT.BATCHED, suffix=suffix, attributes=skips)
        size = tile[axis - 1]
        if group is not None and size % count(group, "group", 1):
            raise FlowError(f"groups of {group} do not divide axis {axis} of {self} tiles")
        tile[axis - 1] = size // (group or size)
        attributes = [f"group = {group}"] if tile[axis - 1] > 1 else []
        return self._record(op, [self], tile, suffix=suffix, attributes=attributes)

    def _write(self, field: object) -> None:
        """Stores to a field: in the indexer, only the pages that a long row ranks."""
        trace = self._active
        if not isinstance(field, vTensor) or field._format is not FORMAT.PAGED:
            raise FlowError(f"only a field of the cache can be written, but got {field!r}")
        if field.shape[1:] != self.shape[1:]:
            raise FlowError(f"cannot store {self} tiles in a field of {field} tiles")
        value = self
        if budget := trace.budget:
            if field._value not in trace.before_save:
                trace.before_save[field._value] = field.clone()._value

            def choose(new: Scalar, old: Scalar, k: Any) -> Scalar:
                pages = element_index(new, "pages")
                if isinstance(k, Scalar):
                    bits = k.region.emit(f"arith.bitcast {k.name} : f32 to i32", "i32")
                    k = k.region.emit(f"arith.sitofp {bits.name} : i32 to f32", "f32")
                    k = functions.minimum(k, budget.k)
                is_ranked = pages > k + (budget.first + budget.last)
                is_ranked &= element_index(new, "position") < pages - budget.last
                if budget.ratio:
                    is_ranked &= pages > pages * budget.ratio
                return functions.where(is_ranked, new, old)

            value = self._apply(choose, self, field, budget.k)
            varying = self._apply(choose, self, field, vTensor(trace.limits, trace))
            trace.with_budgets[value._value] = varying._value
        trace.add(Node("store", [value._value, field._value], None))

    # Elementwise

    def map(self, function: Callable[..., Any], *others: "vTensor | float") -> "vTensor":
        """Applies a function of single elements to this tensor and `others`."""
        result: vTensor = self._apply(function, self, *others)
        return result

    def index(self, kind: str) -> "vTensor":
        """Each element's "line", "column" or "position", or its row's "pages" or "tokens"."""
        if kind not in _INDICES:
            raise FlowError(f"'kind' must be among {_INDICES}, but is {kind!r}")
        if kind == "position" and self._format is FORMAT.BATCHED:
            raise FlowError(f"{self} tiles have no position")
        return self.map(lambda x: element_index(x, kind))

    def clone(self) -> "vTensor":
        return self.map(lambda x: x)

    # Reductions. Each takes `dim`, which may be several, then `group=` to reduce runs of that many
    # inside the tile, or `reserved=True` to include a row's reserved pages in axis 0.

    def sum(self, dim: Dims | None = None, keepdim: bool = True, **options: Any) -> "vTensor":
        return self._reduce("sum", dim, keepdim, **options)

    def mean(self, dim: Dims | None = None, keepdim: bool = True, **options: Any) -> "vTensor":
        return self._reduce("mean", dim, keepdim, **options)

    def max(self, dim: Dims | None = None, keepdim: bool = True, **options: Any) -> "vTensor":
        return _Extremes(self._reduce("max", dim, keepdim, **options)._value, self._trace)

    def min(self, dim: Dims | None = None, keepdim: bool = True, **options: Any) -> "vTensor":
        return _Extremes(self._reduce("min", dim, keepdim, **options)._value, self._trace)

    def norm(self, *arguments: Any, p: object = 2, **options: Any) -> "vTensor":
        """The L2 norm, as `norm(dim)` or as torch's `norm(2, dim)`."""
        has_second = len(arguments) > 1 and not isinstance(arguments[1], bool)
        if has_second or (arguments and ("dim" in options or "axis" in options)):
            p, arguments = arguments[0], arguments[1:]
        if p not in (2, "fro"):
            raise FlowError(f"only the L2 norm is supported, but 'p' is {p!r}")
        return self._reduce("l2norm", *arguments, **options)

    amax, amin = max, min

    def softmax(self, dim: int = 0, scale: float = 1.0, *, reserved: bool = False) -> "vTensor":
        """Of `scale * self`. Along the row, reserved pages give zero unless `reserved`."""
        if not isinstance(scale, numbers.Real) or float_literal(scale).startswith("0x"):
            raise FlowError(f"'scale' must be a finite number, but is {scale!r}")
        if self._axis(dim) != 0:
            scaled = self * scale
            terms = (scaled - scaled.max(dim)).exp()
            return terms / terms.sum(dim)
        attributes = [f"scale = {float_literal(scale)} : f32", *self._skips(reserved)]
        return self._record("softmax", [self], self.shape[1:], FORMAT.RAGGED, attributes=attributes)

    # Products and rearrangements

    def dot(self, other: "vTensor") -> "vTensor":
        """Each line of this tile times each line of `other`: `self @ other.mT`."""
        if not isinstance(other, vTensor) or other.shape[2] != self.shape[2]:
            raise FlowError(f"a product needs lines of one length, but got {other!r} and {self}")
        tile = self.shape[1], other.shape[1]
        return self._record("gemv" if tile == (1, 1) else "gemm", [other, self], tile)

    def __matmul__(self, other: "vTensor") -> "vTensor":
        if not isinstance(other, vTensor) or other.shape[1] != self.shape[2]:
            raise FlowError(f"cannot multiply {self} by {other!r} tiles")
        return self.dot(other.mT)

    @property
    def mT(self) -> "vTensor":
        """Each tile, transposed."""
        return self._record("transpose", [self], self.shape[:0:-1])

    T = mT

    def transpose(self, dim0: int = 1, dim1: int = 2) -> "vTensor":
        return self if self._axis(dim0, (1, 2)) == self._axis(dim1, (1, 2)) else self.mT

    def reshape(self, *shape: Any) -> "vTensor":
        """Regroups each tile in row-major order, as `(-1, lines, columns)`."""
        sizes = tuple(shape[0]) if len(shape) == 1 and isinstance(shape[0], Sequence) else shape
        tile = [count(size, "shape", 1) for size in sizes[1:]]
        if len(sizes) != 3 or sizes[0] != -1 or math.prod(tile) != math.prod(self.shape[1:]):
            raise FlowError(
                f"cannot reshape {self} tiles to {sizes}; expected (-1, lines, columns)"
            )
        return self._record("reshape", [self], tile)

    view = reshape

    def tile(self, repeats: int, dim: int) -> "vTensor":
        """Lines (or columns) `a b` become `a b a b`."""
        return self._repeat(repeats, dim, [])

    def repeat_interleave(self, repeats: int, dim: int) -> "vTensor":
        """Lines (or columns) `a b` become `a a b b`."""
        return self._repeat(repeats, dim, ["interleave"])

    def _repeat(self, repeats: int, dim: int, attributes: Sequence[str]) -> "vTensor":
        axis, tile = self._axis(dim, (1, 2)), list(self.shape[1:])
        tile[axis - 1] *= count(repeats, "repeats", 1)
        return self._record("repeat", [self], tile, suffix=f" axis {axis}", attributes=attributes)

    def shift(self, distance: int, *, reserved: bool = False) -> "vTensor":
        """The tile `distance` pages earlier, or zero. Reserved pages count only if `reserved`."""
        suffix, skips = f" by {count(distance, 'distance', -INT32_MAX)}", self._skips(reserved)
        return self._record(
            "shift", [self], self.shape[1:], FORMAT.RAGGED, suffix=suffix, attributes=skips
        )

    # What flows of the first generation do to `q` with torch. Precision is not theirs to choose.

    def to(self, *arguments: Any, **options: Any) -> "vTensor":
        for value in *arguments, options.get("dtype"):
            # Where torch is not installed, its dtypes are their names.
            is_whole = re.search("int|long|short|bool", str(value))
            if not getattr(value, "is_floating_point", not is_whole):
                raise FlowError(f"{self} tiles cannot be cast to {value}; use `floor`")
        return self

    contiguous = detach = bfloat16 = half = to

    def unsqueeze(self, dim: int) -> "vTensor":
        """Restores the axis that torch would have dropped in a reduction."""
        if self.shape[self._axis(dim, (1, 2))] != 1:
            raise FlowError(f"{self} tiles cannot have another axis")
        return self

    @property
    def values(self) -> "vTensor":
        return self

    def __getattr__(self, name: str) -> Any:
        # In the class body, this name would hide the type from annotations.
        if name == "float":
            return self.to
        raise AttributeError(f"a flow's tensor has no attribute '{name}'")

    # A tensor with an array reads as that array.

    def __getitem__(self, index: Any) -> Array:
        if self.data is None:
            raise FlowError(
                f"{self} tiles cannot be indexed; mask them with `index` and `vx.where`"
            )
        return self.data[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.data is None:
            raise FlowError(f"{self} tiles cannot be assigned in part; use `cache[name] = x`")
        self.data[index] = value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.data is None:
            raise FlowError(f"{self} tiles are not an array; use methods, or the functions of vx")
        return np.array(self.data, dtype, copy=copy)


class _Extremes(vTensor):
    """The result of `max` or `min`, which in torch is a pair that starts with the values."""

    def __getitem__(self, index: Any) -> Array:
        return self if isinstance(index, int) and index == 0 else super().__getitem__(index)


def element_index(element: Scalar, kind: str) -> Scalar:
    return element.region.emit(f"vortex.index {kind} : index", "index")


def as_vtensor(x: Array, _format: FORMAT = FORMAT.BATCHED) -> vTensor:
    """Gives a format to an array of shape [tiles, lines, columns], without copying it."""
    if isinstance(x, vTensor):
        if x.data is None:
            return x
        x = x.data
    found = Description(x, "x")
    if len(found.shape) != 3 or 0 in found.shape[1:]:
        raise ValueError(
            f"'x' must have shape [tiles, lines, columns], but has {list(found.shape)}"
        )
    return vTensor(Value(FORMAT(_format), *found.shape[1:]), None, found.dtype, x)
