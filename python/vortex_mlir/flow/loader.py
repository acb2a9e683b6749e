"""Builds flows, also from files that were written for vortex_torch."""

import builtins
import importlib.abc
import importlib.util
import itertools
import os
import sys
import traceback
import types
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from .._arrays import MLIR_TYPES, import_torch
from .._trace import FILE_MODULE_PREFIX, Origin
from . import registry
from .flow import vFlow


class _AbsentTorch(types.ModuleType):
    """Stands in for torch where it is not installed: enough for annotations and dtypes."""

    def __getattr__(self, name: str) -> Any:
        if name in (*MLIR_TYPES, "float", "half"):
            return {"float": "float32", "half": "float16"}.get(name, name)
        if name in ("nn", "functional"):
            return _AbsentTorch(f"{self.__name__}.{name}")
        if name in ("dtype", "device", "Module", "Size") or name.endswith("Tensor"):
            return type(name, (), {})
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(import_torch(), name)


def _import(
    name: str, scope: Any = None, local: Any = None, fromlist: Sequence[str] = (), level: int = 0
) -> Any:
    """Imports as if the file lay in `vortex_torch/flow/`, and that package were this one."""
    if level:
        name = importlib.util.resolve_name("." * level + name, "vortex_torch.flow")
    package, dot, rest = name.partition(".")
    if package == "vortex_torch":
        name = f"vortex_mlir{dot}{rest}"
    try:
        return builtins.__import__(name, fromlist=fromlist)
    except ModuleNotFoundError:
        if package != "torch" or importlib.util.find_spec("torch"):
            raise
        return _AbsentTorch(name if fromlist else package)


def _run(module: types.ModuleType, path: str | os.PathLike[str]) -> dict[str, type]:
    code = compile(Path(path).read_bytes(), path, "exec")
    vars(module).update(
        __file__=os.fspath(path), __builtins__=vars(builtins) | {"__import__": _import}
    )
    sys.modules[module.__name__] = module
    with registry.collect() as flows:
        exec(code, vars(module))
    return flows


def load_flows(path: str | os.PathLike[str]) -> dict[str, type]:
    """Runs a Python file, and returns the flows that it registers."""
    # A dot would part a package from its module.
    place = quote(bytes(Path(path).absolute())).replace(".", "%2E")
    names = (f"{FILE_MODULE_PREFIX}{place}:{run}" for run in itertools.count())
    return _run(types.ModuleType(next(x for x in names if x not in sys.modules)), path)


class _Importer(importlib.abc.Loader):
    """Imports a module that `load_flows` named in another process, as unpickling its flows does."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.startswith(FILE_MODULE_PREFIX) else None

    def exec_module(self, module: types.ModuleType) -> None:
        _, place, _ = module.__name__.split(":")
        _run(module, os.fsdecode(unquote_to_bytes(place)))


sys.meta_path.append(_Importer())


def locate(error: BaseException) -> Origin | None:
    """The innermost line of a file from `load_flows` through which `error` passed."""
    origin = None
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").startswith(FILE_MODULE_PREFIX):
            origin = frame.f_code.co_filename, line
    return origin


def build_vflow(
    selected: str,
    init_kwargs: Mapping[str, Any] | None = None,
    user_file: str | os.PathLike[str] | None = None,
) -> vFlow:
    """Makes the flow named `selected`. The flows of `user_file` come before the built-in ones."""
    own = {} if user_file is None else load_flows(user_file)
    flow: vFlow = (own.get(selected) or registry.get(selected))(**(init_kwargs or {}))
    return flow
