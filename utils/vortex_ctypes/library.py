"""Finds and opens the shared libraries."""

import ctypes
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar


def build_dir() -> Path:
    default = Path(__file__).resolve().parents[2] / "build"
    return Path(os.environ.get("VORTEX_BUILD_DIR", default)).resolve()


def open_library(name: str, prototypes: Mapping[str, tuple[Any, ...]]) -> ctypes.CDLL:
    """`prototypes` gives each function's result type, then the types of its arguments."""
    path = build_dir() / "lib" / f"lib{name}.so"
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: run scripts/build, or set VORTEX_BUILD_DIR")
    library = ctypes.CDLL(str(path))
    for symbol, (result, *arguments) in prototypes.items():
        function = getattr(library, symbol)
        function.restype, function.argtypes = result, arguments
    return library


class Sized(ctypes.Structure):
    """A struct that starts with its own size, as all of Vortex's do."""

    _fields_: ClassVar[Sequence[tuple[str, Any]]] = (("size", ctypes.c_size_t),)

    def __init__(self, **fields: Any) -> None:
        super().__init__(size=ctypes.sizeof(self), **fields)


class Handle:
    """Owns a C object, and keeps alive whatever that object depends on."""

    def __init__(self, handle: int | None, destroy: Callable[[Any], Any], *needs: object) -> None:
        self.handle = handle
        # `needs` is let go only once the object is destroyed.
        weakref.finalize(self, lambda _needs: destroy(handle), needs)
