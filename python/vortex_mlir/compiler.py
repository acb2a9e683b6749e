"""Compiles MLIR text, and calls its functions with arrays."""

import functools
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from . import _native
from ._options import device_name, text
from .table import PageTable

_ERROR, _WARNING, _REMARK = range(3)


class CompileError(ValueError):
    """The compiler refused a program. The message holds its diagnostics."""


PathLike = str | os.PathLike[str]


class Tuning(NamedTuple):
    """A tuning file, as it was when it was read."""

    name: str
    contents: bytes

    @classmethod
    def read(cls, path: PathLike | None) -> "Tuning | None":
        if path is None:
            return None
        return cls(text(str(path), "tuning"), Path(path).read_bytes())


@functools.cache
def get_context(device: str) -> _native.Context:
    return _native.Context(-1 if device == "cpu" else int(device.removeprefix("cuda:")))


def choose_device(device: object) -> str:
    if device != "auto":
        return device_name(device)
    try:
        get_context(name := device_name("cuda"))
    except RuntimeError:
        return "cpu"
    return name


def check(device: object = "auto") -> None:
    """Raises `ValueError` if a finished kernel met a bad page id, slot or table. Does not wait."""
    get_context(choose_device(device)).check()


class Function:
    """A compiled function. Arguments go by position, or by their `vortex.name`."""

    def __init__(self, native: _native.Function, device: str) -> None:
        self.name = native.name
        self._native = native
        self._on_host = device == "cpu"
        self._arguments = native.parameters[: native.num_arguments]
        self._results = native.parameters[native.num_arguments :]
        self._has_tables = any(is_table for _, is_table in native.parameters)

    def __call__(self, /, *arguments: Any, out: Any = None, **named: Any) -> Any:
        """Returns the result, a tuple of several, or None. `out` gives their places likewise."""
        if named or len(arguments) != len(self._arguments):
            arguments = self._bind(arguments, named)
        places = None if out is None else self._list_places(out)
        if not self._has_tables:
            results = self._native.call(arguments, places)
        else:
            results = self._native.call(
                _unwrap(arguments, self._arguments, optional=False),
                places and _unwrap(places, self._results, optional=True),
            )
            for i, (_, is_table) in enumerate(self._results):
                if places and places[i] is not None:
                    results[i] = places[i]
                elif is_table:
                    results[i] = PageTable._of_result(results[i], self._on_host)
        return results[0] if len(results) == 1 else tuple(results) or None

    def _bind(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        names = [name for name, _ in self._arguments]
        if len(arguments) > len(names) or set(named) != set(names[len(arguments) :]):
            given = [*names[: len(arguments)], *["..."] * (len(arguments) - len(names)), *named]
            raise TypeError(
                f"'{self.name}' takes ({', '.join(names)}), but was given ({', '.join(given)})"
            )
        return (*arguments, *(named[name] for name in names[len(arguments) :]))

    def _list_places(self, out: Any) -> tuple[Any, ...]:
        places = tuple(out) if isinstance(out, tuple | list) else (out,)
        if len(places) != len(self._results):
            raise TypeError(
                f"'{self.name}' has {len(self._results)} results, but 'out' has {len(places)}"
            )
        return places

    def __repr__(self) -> str:
        return f"<vortex function {self.name}({', '.join(name for name, _ in self._arguments)})>"


def _unwrap(
    values: tuple[Any, ...], parameters: list[tuple[str, bool]], optional: bool
) -> tuple[Any, ...]:
    return tuple(
        table_parts(value, name) if is_table and not (optional and value is None) else value
        for value, (name, is_table) in zip(values, parameters, strict=True)
    )


def table_parts(table: object, name: str) -> tuple[Any, ...]:
    if not isinstance(table, PageTable):
        raise TypeError(f"'{name}' must be a PageTable, but is of type {type(table).__name__}")
    return table._parts


class Module:
    """Compiled functions, as attributes or by `module[name]`."""

    def __init__(
        self,
        source: str,
        device: str,
        target: str | None,
        name: str,
        origins: Mapping[int, str],
        tuning: Tuning | None = None,
    ) -> None:
        """`origins` has the place in Python of lines of `source`."""
        context = get_context(device)
        tuning = tuning or Tuning("", b"")
        source, name = text(source, "source"), text(name, "name")
        target = context.target if target is None else text(target, "target")
        program = _native.Program(source, target, name, context.name, *tuning)
        messages: dict[int, list[str]] = {_ERROR: [], _WARNING: [], _REMARK: []}
        for severity, line, message, whole in program.diagnostics:
            is_traced = line in origins and not whole.startswith(f"{tuning.name}:")
            messages[severity].append(f"{origins[line]}: {message}" if is_traced else whole)
        if program.failed:
            raise CompileError("".join(messages[_ERROR]).rstrip())
        for message in messages[_WARNING]:
            warnings.warn(message, stacklevel=3)

        self.device = device
        #: Why any code misses a fast path.
        self.remarks = messages[_REMARK]
        #: Empty on the CPU.
        self.ptx = program.ptx
        #: Whether the code came from the kernel cache.
        self.cached = program.cached
        self._native = _native.Module(context, program)
        natives = (_native.Function(self._native, i, 0) for i in range(self._native.num_functions))
        self._functions = {native.name: Function(native, device) for native in natives}

    def __getitem__(self, name: str) -> Function:
        if name not in self._functions:
            raise KeyError(f"there is no function '{name}', only {list(self._functions)}")
        return self._functions[name]

    def __getattr__(self, name: str) -> Function:
        functions = self.__dict__.get("_functions", {})
        if name not in functions:
            raise AttributeError(f"there is no function '{name}', only {list(functions)}")
        self.__dict__[name] = self[name]
        return self[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._functions})


def compile(
    source: str,
    device: object = "auto",
    *,
    target: str | None = None,
    name: str = "<source>",
    tuning: PathLike | None = None,
) -> Module:
    """Compiles the functions in MLIR text.

    `device` is "cpu", "cuda", "cuda:N", or "auto" for a GPU if there is one. `target` replaces the
    device's best, such as "sm_80" on an H100. `name` is the file name in diagnostics. `tuning` is a
    file that `tune` has written.
    """
    return Module(source, choose_device(device), target, str(name), {}, Tuning.read(tuning))
