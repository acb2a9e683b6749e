"""Checks the arguments that are not arrays. Each function returns its value in a plain form."""

import math
import operator
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._arrays import FLOATS, INT32_MAX, MLIR_TYPES

#: A name such as "bfloat16", or a dtype of NumPy or torch.
DTypeLike: TypeAlias = Any

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_ALIASES = {mlir: name for name, mlir in MLIR_TYPES.items()} | {
    "fp16": "float16",
    "fp32": "float32",
}


def dtype_name(dtype: DTypeLike, name: str, allowed: Sequence[str] = FLOATS) -> str:
    given = getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    given = _ALIASES.get(given, given)
    if given not in allowed:
        raise TypeError(f"'{name}' must be one of {', '.join(allowed)}, but is {given}")
    return given


def device_name(device: object) -> str:
    """Returns "cpu" or "cuda:N". Plain "cuda" is torch's current device, or else the first."""
    name = str(device)
    if name == "cuda":
        torch = sys.modules.get("torch")
        return f"cuda:{torch.cuda.current_device() if torch and torch.cuda.is_initialized() else 0}"
    if not re.fullmatch(r"cpu|cuda:(0|[1-9][0-9]{0,5})", name):
        raise ValueError(f"'device' must be 'auto', 'cpu', 'cuda' or 'cuda:N', but is {name!r}")
    return name


def text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"'{name}' must be a string, but is of type {type(value).__name__}")
    # A name from the file system may hold what UTF-8 cannot.
    return value.encode(errors="backslashreplace").decode()


def integer(value: Any, name: str, least: int = 0, most: int = INT32_MAX) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"'{name}' must be an integer, but is {value!r}") from None
    if not least <= number <= most:
        raise ValueError(f"'{name}' must be between {least} and {most}, but is {number}")
    return number


def integers(values: Any, name: str, least: int = 0, most: int = INT32_MAX) -> list[int]:
    if not isinstance(values, Iterable):
        raise TypeError(f"'{name}' must be a list of integers, but is {values!r}")
    return [integer(value, name, least, most) for value in values]


def real(value: Any, name: str, least: float = -_FLOAT32_MAX, most: float = _FLOAT32_MAX) -> float:
    """Also takes an array of one element, as a checkpoint's scale is."""
    if not hasattr(value, "__float__") or math.prod(getattr(value, "shape", ())) != 1:
        raise TypeError(f"'{name}' must be a number, but is {value!r}")
    number = value.item() if hasattr(value, "item") else value
    if not isinstance(number, int):  # An integer may be too large for a float.
        number = float(number)
    if not least <= number <= most:
        raise ValueError(f"'{name}' must be between {least:g} and {most:g}, but is {number}")
    return float(number)
