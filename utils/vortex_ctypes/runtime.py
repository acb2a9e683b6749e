"""Binds vortex-c/Runtime.h. A stream is the integer value of a `CUstream`."""

import enum
from collections.abc import Sequence
from ctypes import byref, c_double, c_int64, c_void_p, pointer
from dataclasses import dataclass
from typing import Any, Self

import ml_dtypes
import numpy as np
import numpy.typing as npt

from . import runtime_abi as abi
from .compiler import Program
from .library import Handle
from .runtime_abi import api

Array = npt.NDArray[Any]

# In the order of the C constants.
_DEVICES = ("cpu", "cuda")
_KINDS = ("table", "batched", "ragged", "paged", "slots", "dense", "scalar")
_ACCESSES = ("read", "read_write", "result")
_DTYPES: tuple[np.dtype[Any], ...] = (
    np.dtype(ml_dtypes.bfloat16),
    np.dtype(np.float16),
    np.dtype(np.float32),
    np.dtype(ml_dtypes.float8_e4m3fn),
    np.dtype(ml_dtypes.float8_e5m2),
    np.dtype(np.int32),
    np.dtype(np.int64),
    np.dtype(np.int8),
)


class Status(enum.IntEnum):
    INVALID_ARGUMENT = 1
    BAD_DATA = 2
    OUT_OF_MEMORY = 3
    UNAVAILABLE = 4
    SYSTEM = 5


class VortexError(Exception):
    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


def _check(status: int) -> None:
    if status:
        raise VortexError(Status(status), api().vortexGetLastError().decode(errors="replace"))


def _create(function: Any, *arguments: Any) -> int | None:
    handle = c_void_p()
    _check(function(*arguments, byref(handle)))
    return handle.value


@dataclass(frozen=True)
class Tensor:
    """Describes memory on a device. `strides` are in elements; None means packed."""

    address: int
    device: str
    dtype: npt.DTypeLike
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    #: Keeps the memory alive.
    owner: object = None

    @classmethod
    def of(cls, array: Array) -> Self:
        """Views a NumPy array in place. One of rank 0 serves as a scalar, on any device."""
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return cls(array.ctypes.data, "cpu", array.dtype, array.shape, strides, array)

    def describe(self) -> abi.Tensor:
        vector = c_int64 * len(self.shape)
        return abi.Tensor(
            data=self.address,
            device=_DEVICES.index(self.device),
            elementType=_DTYPES.index(np.dtype(self.dtype)),
            rank=len(self.shape),
            shape=vector(*self.shape),
            strides=None if self.strides is None else vector(*self.strides),
        )


class Context(Handle):
    def __init__(self, device: str = "cpu", threads: int = 0) -> None:
        options = abi.ContextOptions(device=_DEVICES.index(device), threads=threads)
        handle = _create(api().vortexContextCreate, byref(options))
        super().__init__(handle, api().vortexContextDestroy)
        info = self._info()
        self.device = device
        self.name: str = info.name.decode()
        self.target: str = info.target.decode()
        self.processors: int = info.processors
        self.cache_bytes: int = info.cacheBytes

    def _info(self) -> abi.ContextInfo:
        info = abi.ContextInfo()
        _check(api().vortexContextGetInfo(self.handle, byref(info)))
        return info

    @property
    def held_bytes(self) -> int:
        return int(self._info().heldBytes)

    def check(self) -> None:
        _check(api().vortexContextCheck(self.handle))

    def synchronize(self, stream: int = 0) -> None:
        _check(api().vortexContextSynchronize(self.handle, stream))

    def empty(self, shape: tuple[int, ...], dtype: npt.DTypeLike) -> Tensor:
        buffer = Buffer(self, int(np.prod(shape)) * np.dtype(dtype).itemsize)
        return Tensor(buffer.address, self.device, dtype, shape, owner=buffer)

    def upload(self, array: Array) -> Tensor:
        buffer = Buffer(self, array.nbytes)
        buffer.write(array)
        return Tensor(buffer.address, self.device, array.dtype, array.shape, owner=buffer)

    def download(self, tensor: Tensor) -> Array:
        """Reads a tensor that `empty` or `upload` made."""
        if not isinstance(tensor.owner, Buffer):
            raise TypeError("the tensor is not in one of the runtime's buffers")
        return tensor.owner.read().view(tensor.dtype).reshape(tensor.shape)


def open_context(device: str) -> Context:
    """Like `Context`, but "auto" picks CUDA where it is available and the CPU otherwise."""
    try:
        return Context("cuda" if device == "auto" else device)
    except VortexError as error:
        if device != "auto" or error.status != Status.UNAVAILABLE:
            raise
        return Context("cpu")


class Buffer(Handle):
    def __init__(self, context: Context, size: int) -> None:
        handle = _create(api().vortexBufferCreate, context.handle, size)
        super().__init__(handle, api().vortexBufferDestroy)
        self.size = size
        self.address: int = api().vortexBufferGetData(handle) or 0

    def write(self, array: Array, offset: int = 0) -> None:
        packed = np.ascontiguousarray(array)
        _check(api().vortexBufferWrite(self.handle, offset, packed.ctypes.data, packed.nbytes, 0))

    def read(self, offset: int = 0, size: int | None = None) -> npt.NDArray[np.uint8]:
        data = np.empty(self.size - offset if size is None else size, np.uint8)
        _check(api().vortexBufferRead(self.handle, offset, data.ctypes.data, data.size, 0))
        return data


class _HostTable:
    def __init__(self, *arrays: npt.ArrayLike | None) -> None:
        self.arrays = [None if a is None else np.ascontiguousarray(a, np.int32) for a in arrays]
        indptr, indices, last_page_len = self.arrays
        assert indptr is not None
        assert indices is not None
        self.data = abi.PageTableData(
            rows=indptr.size - 1,
            indptr=indptr.ctypes.data,
            numIndices=indices.size,
            indices=indices.ctypes.data,
            lastPageLen=None if last_page_len is None else last_page_len.ctypes.data,
        )


class PageTable(Handle):
    @classmethod
    def create(
        cls,
        context: Context,
        indptr: npt.ArrayLike,
        indices: npt.ArrayLike,
        last_page_len: npt.ArrayLike | None = None,
        *,
        page_size: int,
        capacity: int = 0,
    ) -> Self:
        """Validates a table and copies it to the device."""
        host = _HostTable(indptr, indices, last_page_len)
        create = api().vortexPageTableCreate
        handle = _create(create, context.handle, byref(host.data), page_size, capacity)
        return cls(handle, api().vortexPageTableDestroy)

    @classmethod
    def view(
        cls, context: Context, indptr: Tensor, indices: Tensor, last_page_len: Tensor | None = None
    ) -> Self:
        """Makes a table of vectors that are already on the device."""
        tensors = (indptr, indices, last_page_len)
        described = [tensor and byref(tensor.describe()) for tensor in tensors]
        handle = _create(api().vortexPageTableCreateView, context.handle, *described)
        return cls(handle, api().vortexPageTableDestroy, tensors)

    def update(
        self,
        indptr: npt.ArrayLike,
        indices: npt.ArrayLike,
        last_page_len: npt.ArrayLike | None = None,
    ) -> None:
        host = _HostTable(indptr, indices, last_page_len)
        _check(api().vortexPageTableUpdate(self.handle, byref(host.data), 0))


Operand = Tensor | PageTable


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str
    access: str
    dtype: np.dtype[Any]
    tile: tuple[int, int]
    alignment: int
    page_size: int
    #: For each axis of a dense parameter: its size, and its symbol; -1 where there is none.
    shape: tuple[int, ...] = ()
    symbols: tuple[int, ...] = ()
    divisors: tuple[int, ...] = ()
    #: The symbol of a scalar that gives a number of K partitions.
    partitions_symbol: int = -1


class Module(Handle):
    def __init__(self, context: Context, program: Program) -> None:
        handle = _create(api().vortexModuleLoad, context.handle, program.image)
        super().__init__(handle, api().vortexModuleDestroy, program)

    def find(self, function: str) -> int:
        index = c_int64()
        _check(api().vortexModuleFindFunction(self.handle, function.encode(), byref(index)))
        return index.value

    def parameters(self, function: str) -> list[Parameter]:
        """Returns the function's arguments, then its results."""
        index, signature = self.find(function), abi.FunctionInfo()
        _check(api().vortexModuleGetFunctionInfo(self.handle, index, byref(signature)))
        parameters = []
        for position in range(signature.numArguments + signature.numResults):
            info = abi.ParameterInfo()
            _check(api().vortexModuleGetParameterInfo(self.handle, index, position, byref(info)))
            parameters.append(
                Parameter(
                    name=info.name.decode(),
                    kind=_KINDS[info.kind],
                    access=_ACCESSES[info.access],
                    dtype=_DTYPES[info.elementType],
                    tile=(info.lines, info.columns),
                    alignment=info.alignment,
                    page_size=info.pageSize,
                    shape=tuple(info.shape[: info.rank]),
                    symbols=tuple(info.symbols[: info.rank]),
                    divisors=tuple(info.divisors[: info.rank]),
                    partitions_symbol=info.partitionsSymbol,
                )
            )
        return parameters

    def symbols(self, function: str, arguments: Sequence[Operand]) -> list[int]:
        """Returns the smallest capacities of the size symbols that admit `arguments`."""
        parameters = self.parameters(function)
        used = (s for p in parameters for s in (p.partitions_symbol, *p.symbols))
        values = [0] * (1 + max(used, default=-1))
        for parameter, argument in zip(parameters, arguments, strict=False):
            if not isinstance(argument, Tensor):
                continue
            if parameter.partitions_symbol >= 0:
                values[parameter.partitions_symbol] = max(int(np.asarray(argument.owner)), 1)
            axes = zip(parameter.symbols, parameter.divisors, argument.shape, strict=False)
            for symbol, divisor, size in axes:
                if symbol >= 0 and divisor == 1:
                    values[symbol] = max(values[symbol], size)
        return values


def _describe(operands: Sequence[Operand]) -> Any:
    return (abi.Operand * len(operands))(
        *(
            abi.Operand(tensor=pointer(operand.describe()))
            if isinstance(operand, Tensor)
            else abi.Operand(table=operand.handle)
            for operand in operands
        )
    )


class Profile(Handle):
    def __init__(
        self,
        module: Module,
        function: str,
        *,
        rows: int = 0,
        pages: int = 0,
        tokens: int = 0,
        symbols: Sequence[int] = (),
        strided_inputs: bool = False,
        defer_checks: bool = False,
    ) -> None:
        flags = int(strided_inputs) | int(defer_checks) << 1
        options = abi.ProfileOptions(rows=rows, pages=pages, tokens=tokens, flags=flags)
        options.numSymbols, options.symbols = len(symbols), (c_int64 * len(symbols))(*symbols)
        self._results = [p for p in module.parameters(function) if p.access == "result"]
        create = api().vortexProfileCreate
        handle = _create(create, module.handle, module.find(function), byref(options))
        super().__init__(handle, api().vortexProfileDestroy, module)
        self.workspace_bytes: int = api().vortexProfileGetWorkspaceBytes(handle)

    def result_size(self, result: int) -> tuple[int, int]:
        """Returns the rows and the tiles that a result needs room for."""
        size = abi.ResultSize()
        _check(api().vortexProfileGetResultSize(self.handle, result, byref(size)))
        return size.rows, size.tiles

    def result_shape(
        self, result: int, arguments: Sequence[Operand] | None = None
    ) -> tuple[int, ...]:
        """Returns the shape of a dense result for `arguments`, or else at the capacities."""
        shape = (c_int64 * abi.MAX_RANK)()
        given = (None, 0) if arguments is None else (_describe(arguments), len(arguments))
        _check(api().vortexProfileGetResultShape(self.handle, result, *given, shape))
        return tuple(shape[: len(self._results[result].shape)])


class Call:
    """A profile with its operands, marshalled once so that executing costs little."""

    def __init__(self, profile: Profile, operands: Sequence[Operand]) -> None:
        self._profile, self._operands = profile, list(operands)
        self._arguments = (profile.handle, _describe(operands), len(operands))

    def execute(self, stream: int = 0) -> None:
        _check(api().vortexProfileExecute(*self._arguments, stream))

    def time(self, repeats: int, samples: int) -> list[float]:
        """Returns the seconds for one execution, in each of `samples` runs."""
        seconds = (c_double * samples)()
        _check(api().vortexProfileTime(*self._arguments, repeats, seconds, samples))
        return list(seconds)
