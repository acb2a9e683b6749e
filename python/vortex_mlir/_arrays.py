"""All that depends on the library of an array. The extension module calls some of it by name.

torch is never imported for the sake of a test: an array cannot be a tensor unless it already is.
"""

import math
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, TypeAlias

import ml_dtypes
import numpy as np

from . import _native

#: A NumPy array, a torch tensor, or any other array that speaks DLPack.
Array: TypeAlias = Any

#: MLIR's name for each dtype, in the order of `VortexElementType`.
MLIR_TYPES = {
    "bfloat16": "bf16",
    "float16": "f16",
    "float32": "f32",
    "float8_e4m3fn": "f8E4M3FN",
    "float8_e5m2": "f8E5M2",
    "int32": "i32",
    "int64": "i64",
    "int8": "i8",
}
FLOATS = tuple(name for name in MLIR_TYPES if "float" in name)
NUMPY_DTYPES = {name: np.dtype(getattr(ml_dtypes, name, name)) for name in MLIR_TYPES}
NUMPY_CODES = {dtype: code for code, dtype in enumerate(NUMPY_DTYPES.values())}
INT32_MAX = 2**31 - 1

_ALIGNMENT = 64
_INTEGER_LIMITS = {f"int{n}": (-(2 ** (n - 1)), 2 ** (n - 1) - 1) for n in (8, 32, 64)}


class Description:
    """The dtype, device, shape and strides of an argument that must be an array."""

    def __init__(self, value: object, name: str, dtypes: Sequence[str] = FLOATS) -> None:
        found = _native.describe(value, name)
        if found is None or found[0] not in dtypes:
            refuse_type(value, name, " or ".join(dtypes))
        self.dtype, ordinal, self.shape, self.strides = found
        self.device = "cpu" if ordinal < 0 else f"cuda:{ordinal}"


def refuse_type(value: object, name: str, dtype: str) -> NoReturn:
    if hasattr(value, "dtype"):
        actual = f"has dtype {str(value.dtype).removeprefix('torch.')}"
    else:
        actual = f"is of type {type(value).__name__}"
    raise TypeError(f"'{name}' must be an array of {dtype}, but {actual}")


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_cupy(value: object) -> bool:
    return type(value).__module__.startswith("cupy")


def has_views(array: Array) -> bool:
    """Whether its transpose is known to share its memory, as JAX's does not."""
    return isinstance(array, np.ndarray) or is_torch(array) or _is_cupy(array)


def is_compiling() -> bool:
    """Whether `torch.compile` is tracing the caller."""
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_compiling()


def import_torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise ImportError("this needs torch: pip install 'vortex-mlir[torch]'") from error
    return torch


def _namespace(array: Array) -> Any:
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    return sys.modules[type(array).__module__.partition(".")[0]]


def empty_like(like: Array | str, shape: Sequence[int], dtype: str) -> Array:
    """A new array of the library and device of `like`, or of the default library of a device."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(like, torch.Tensor):
        return like.new_empty(shape, dtype=getattr(torch, dtype))
    if isinstance(like, str) and like != "cpu":
        torch = import_torch()
        return torch.empty(shape, dtype=getattr(torch, dtype), device=like)
    if isinstance(like, str | np.ndarray) or not hasattr(like, "dtype"):
        return zeros(shape, dtype, "cpu", "numpy")
    if _is_cupy(like):
        with like.device:
            return _namespace(like).empty(shape, NUMPY_DTYPES[dtype])
    return _namespace(like).empty(shape, dtype=NUMPY_DTYPES[dtype], device=like.device)


def zeros(shape: Sequence[int], dtype: str, device: str, library: str | None = None) -> Array:
    library = library or ("numpy" if device == "cpu" else "torch")
    if library == "torch":
        torch = import_torch()
        return torch.zeros(shape, dtype=getattr(torch, dtype), device=device)
    if library != "numpy" or device != "cpu":
        raise ValueError(f"'library' must be 'torch', or 'numpy' on the CPU, but is {library!r}")
    size = math.prod(shape) * NUMPY_DTYPES[dtype].itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(NUMPY_DTYPES[dtype]).reshape(shape)


def pack(array: Array) -> Array:
    """A row-major, aligned copy."""
    if is_torch(array):
        return array.clone(memory_format=sys.modules["torch"].contiguous_format)
    if isinstance(array, np.ndarray | np.generic):
        copy = zeros(array.shape, array.dtype.name, "cpu")
        copy[...] = array
        return copy
    return array.copy()


def isolate(array: Array) -> Array:
    """The same memory, in a tensor that torch takes to share it with no other.

    `torch.compile` copies the whole of a buffer if two of its views are written.
    """
    if not is_torch(array) or is_compiling():
        return array
    torch = sys.modules["torch"]
    bits = array.detach().view(getattr(torch, f"int{8 * array.itemsize}"))
    return torch.from_dlpack(torch.utils.dlpack.to_dlpack(bits)).view(array.dtype).detach()


def reinterpret(array: Array, dtype: str) -> Array:
    """The same memory, with elements of another type of the same size."""
    return array.view(getattr(sys.modules["torch"] if is_torch(array) else np, dtype))


def to_device(array: Array, device: str, name: str) -> Array:
    """Takes a NumPy array of a type that torch knows, and does not wait for the GPU."""
    if device == "cpu":
        return array
    torch = import_torch()
    if torch.cuda.is_current_stream_capturing():
        raise ValueError(f"'{name}' is on the host, so a CUDA graph cannot capture it")
    # The driver has read memory that is not pinned by the time that the call returns.
    return torch.from_numpy(array).to(device, non_blocking=True)


def to_integers(value: Any, name: str, dtype: str) -> Array:
    """Converts a list, or an array of other integers, to `dtype` where it is.

    An entry that does not fit is refused on the host. On a GPU, where it cannot be seen without
    waiting, it becomes the nearest that does, which the kernels then find out of range.
    """
    limits = _INTEGER_LIMITS[dtype]
    if is_torch(value):
        torch = sys.modules["torch"]
        if value.dtype == getattr(torch, dtype):
            return value
        if value.dtype.is_floating_point or value.dtype.is_complex or value.dtype == torch.bool:
            refuse_type(value, name, "integers")
        if value.device.type == "cpu" and not is_compiling():
            return torch.from_numpy(to_integers(value.numpy(), name, dtype))
        return value.long().clamp(*limits).to(getattr(torch, dtype))
    if isinstance(value, list | tuple | range | int | float):
        try:
            value = np.array(value, dtype=object)
            kinds = set(map(type, value.flat))
        except ValueError:  # NumPy cannot even hold some arrays of unequal shapes.
            kinds = {list}
        if bool in kinds or not all(issubclass(kind, int | np.integer) for kind in kinds):
            raise TypeError(f"'{name}' must hold integers, in rows of one length")
    elif not isinstance(value, np.ndarray | np.generic):
        if Description(value, name, ["int32", "int64"]).dtype == dtype:
            return value
        return (value if dtype == "int64" else value.clip(*limits)).astype(dtype)
    elif value.dtype.kind not in "iu":
        refuse_type(value, name, "integers")
    if value.dtype != dtype and value.size:
        for entry in int(value.min()), int(value.max()):
            if not limits[0] <= entry <= limits[1]:
                raise ValueError(f"'{name}' holds {entry}, which does not fit in {dtype}")
    return np.asarray(value, dtype)


def convert(value: Any, name: str, dtype: str, device: str, any_integers: bool) -> Array:
    """Converts an argument that is not an array of `dtype`, if it is safe to."""
    is_plain = isinstance(value, list | tuple | range | int | float)
    if dtype in _INTEGER_LIMITS and (is_plain or any_integers):
        array = to_integers(value, name, dtype)
    elif dtype in FLOATS and isinstance(value, int | float) and device == "cpu":
        array = np.array(value, NUMPY_DTYPES[dtype])
    elif dtype == "float32" and isinstance(value, int | float):
        # Unlike a copy from the host, a fill can be captured in a graph.
        return empty_like(device, (), dtype).fill_(value)
    else:
        refuse_type(value, name, dtype)
    return to_device(array, device, name) if is_plain else array


def current_stream(array: Array) -> int | None:
    """The stream on which the library of a CUDA array works now, if it has such a thing."""
    if is_torch(array):
        return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)
    if _is_cupy(array):
        return int(sys.modules["cupy"].cuda.get_current_stream(array.device.id).ptr)
    return None


def export(array: Array, name: str) -> object:
    """A DLPack capsule whose contents are ready on `current_stream`, or on the default one."""
    try:
        if is_torch(array):
            return sys.modules["torch"].utils.dlpack.to_dlpack(array.detach())
        is_on_host = array.__dlpack_device__()[0] in (1, 3)  # Plain memory, or pinned.
        stream = {} if is_on_host else {"stream": current_stream(array) or 1}
        try:
            return array.__dlpack__(**stream, max_version=(1, 1))
        except TypeError:  # From before DLPack had versions.
            return array.__dlpack__(**stream)
    except (BufferError, RuntimeError, TypeError) as error:
        raise TypeError(f"'{name}' cannot be passed by DLPack: {error}") from error
