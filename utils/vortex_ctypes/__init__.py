"""A ctypes binding of Vortex's two C APIs, for its own tests, benchmarks and demo.

It is not public, and may change at any time. The libraries come from `$VORTEX_BUILD_DIR`, or else
from `build/` in the checkout.
"""

from .compiler import CompileError, Program
from .library import build_dir
from .runtime import (
    Array,
    Buffer,
    Call,
    Context,
    Module,
    Operand,
    PageTable,
    Parameter,
    Profile,
    Status,
    Tensor,
    VortexError,
    open_context,
)

__all__ = [
    "Array",
    "Buffer",
    "Call",
    "CompileError",
    "Context",
    "Module",
    "Operand",
    "PageTable",
    "Parameter",
    "Profile",
    "Program",
    "Status",
    "Tensor",
    "VortexError",
    "build_dir",
    "open_context",
]
