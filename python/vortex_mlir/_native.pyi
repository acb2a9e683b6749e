"""The C API, bound in python/native. An ordinal of -1 stands for the CPU."""

from collections.abc import Sequence
from typing import Any, ClassVar

def describe(value: object, name: str) -> tuple[str, int, tuple[int, ...], tuple[int, ...]] | None:
    """An array's dtype (empty if Vortex lacks it), ordinal, shape and strides in elements."""

def is_strided(value: object, name: str) -> bool:
    """Whether `value` is an array of three axes and contiguous lines that is not packed."""

class Context:
    name: str
    target: str
    def __init__(self, ordinal: int, /) -> None: ...
    def check(self) -> None: ...

class Program:
    failed: bool
    cached: bool
    ptx: str
    #: The severity, line, message and text of each.
    diagnostics: list[tuple[int, int, str, str]]
    def __init__(
        self,
        source: str,
        target: str,
        file_name: str,
        chip: str,
        tuning_name: str,
        tuning: bytes,
        /,
    ) -> None: ...

class Module:
    num_functions: int
    def __init__(self, context: Context, program: Program, /) -> None: ...

class Function:
    name: str
    num_arguments: int
    #: The name of each argument and result, and whether it is a page table.
    parameters: list[tuple[str, bool]]
    def __init__(self, module: Module, index: int, kv_heads: int, /) -> None: ...
    def call(self, arguments: tuple[Any, ...], results: Sequence[Any] | None) -> list[Any]: ...

class Variants:
    """Functions for arguments of different types and layouts. Variants.h has the details."""

    def __init__(self, fields: tuple[str, ...], /) -> None: ...
    def call(
        self,
        before: tuple[Any, ...],
        cache: object,
        after: tuple[Any, ...],
        results: Sequence[Any] | None,
        largest_page: int,
    ) -> list[Any] | None: ...
    def add(
        self, before: tuple[Any, ...], cache: object, after: tuple[Any, ...], function: Function
    ) -> None: ...

class Expander:
    """A planning kernel for tables that come from the host. Expander.h has the details."""

    PIECE_ENTRIES: ClassVar[int]
    PIECE_COPIES: ClassVar[int]
    def __init__(self, function: Function, /) -> None: ...

class Requests:
    """The checked arguments of a plan. Requests.h has the details."""

    is_on_host: bool
    count: int
    pages: int
    largest_page: int
    def __init__(
        self, arguments: dict[str, Any], context: Context, heads: int, page_size: int, /
    ) -> None: ...
    def find_shared_page(self) -> int | None: ...
    def write(self, joined: Any, expander: Expander | None, /) -> None: ...
