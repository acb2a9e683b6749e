"""The dense tensors of a generated function, and traced reads of their elements."""

import numbers
from typing import Any, NamedTuple, NoReturn

from ._arrays import FLOATS, MLIR_TYPES
from ._scalars import Elementwise, Region, Scalar


class Argument(NamedTuple):
    """An argument or a result of a function."""

    name: str
    dtype: str
    #: None for a dynamic size.
    shape: tuple[int | None, ...]

    @property
    def type(self) -> str:
        sizes = "".join(f"{'?' if size is None else size}x" for size in self.shape)
        return f"tensor<{sizes}{MLIR_TYPES[self.dtype]}>"


class Readable(Elementwise):
    """A tensor that a region may index. A read outside it gives zero."""

    def __init__(self, region: Region, argument: Argument) -> None:
        self._region, self._argument = region, argument

    def __repr__(self) -> str:
        name, _, shape = self._argument
        return f"the whole of '{name}', which must be indexed along its {len(shape)} axes"

    def _apply(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(f"expected a traced element, but got {self}")

    # Python would take it as true, and iterate by indexing until a read failed.
    __bool__ = __iter__ = _apply

    def __getitem__(self, index: Any) -> Scalar:
        region, argument = self._region, self._argument
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) != len(argument.shape):
            raise IndexError(
                f"'{argument.name}' has {len(argument.shape)} axes, but got {len(indices)} indices"
            )
        constants = [i for i in indices if not isinstance(i, Scalar)]
        if not all(isinstance(i, numbers.Integral) and int(i) >= 0 for i in constants):
            raise IndexError(f"'{argument.name}' takes traced or non-negative integers as indices")
        place = ", ".join(region.get(i, "index") for i in indices)
        type = MLIR_TYPES[argument.dtype]
        element = region.emit(f"tensor.extract %{argument.name}[{place}] : {argument.type}", type)
        if argument.dtype not in FLOATS:
            return region.emit(f"arith.index_cast {element.name} : {type} to index", "index")
        if type == "f32":
            return element
        return region.emit(f"arith.extf {element.name} : {type} to f32", "f32")
