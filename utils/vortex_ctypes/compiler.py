"""Binds vortex-c/Compiler.h."""

import ctypes
import functools
import time
from ctypes import c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from .library import Handle, Sized, open_library


class _Diagnostic(Sized):
    _fields_ = (
        ("severity", c_int32),
        ("line", c_uint32),
        ("column", c_uint32),
        ("message", c_char_p),
        ("text", c_char_p),
    )


_Callback = ctypes.CFUNCTYPE(None, ctypes.POINTER(_Diagnostic), c_void_p)


class _Options(Sized):
    _fields_ = (
        ("target", c_char_p),
        ("fileName", c_char_p),
        ("onDiagnostic", _Callback),
        ("userData", c_void_p),
        ("output", c_int32),
        ("remarks", c_int32),
        ("flags", c_uint64),
        ("tuning", c_char_p),
        ("tuningLength", c_size_t),
        ("tuningName", c_char_p),
        ("chip", c_char_p),
        ("proposeFor", c_char_p),
    )


@functools.cache
def _api() -> ctypes.CDLL:
    return open_library(
        "VortexCompiler",
        {
            "vortexCompile": (c_void_p, c_char_p, c_size_t, c_void_p),
            "vortexProgramGetPtx": (c_char_p, c_void_p),
            "vortexProgramGetImage": (c_void_p, c_void_p),
            "vortexProgramGetProposals": (c_char_p, c_void_p),
            "vortexProgramDestroy": (None, c_void_p),
        },
    )


class CompileError(Exception):
    """Holds the compiler's diagnostics, as a terminal would show them."""


class Program(Handle):
    """The result of compiling MLIR text for one target."""

    def __init__(
        self,
        source: str,
        target: str = "cpu",
        *,
        name: str = "<source>",
        ptx_only: bool = False,
        propose_for: str | None = None,
    ) -> None:
        #: Warnings and remarks.
        self.diagnostics: list[str] = []
        diagnostics = self.diagnostics

        def collect(diagnostic: Any, _user_data: int) -> None:
            diagnostics.append(diagnostic.contents.text.decode(errors="replace"))

        options = _Options(
            target=target.encode(),
            fileName=name.encode(),
            onDiagnostic=_Callback(collect),
            output=int(ptx_only),
            remarks=1,
            proposeFor=propose_for and propose_for.encode(),
        )
        api, text = _api(), source.encode()
        start = time.perf_counter()
        handle = api.vortexCompile(text, len(text), ctypes.byref(options))
        self.compile_seconds = time.perf_counter() - start
        if not handle:
            raise CompileError("".join(diagnostics))
        super().__init__(handle, api.vortexProgramDestroy)
        #: Empty unless the target is a GPU.
        self.ptx: str = (api.vortexProgramGetPtx(handle) or b"").decode()
        self.image: int | None = api.vortexProgramGetImage(handle)
        #: With `propose_for`, the program has no code but this tuning file, for that function.
        self.proposals: str = (api.vortexProgramGetProposals(handle) or b"").decode()
