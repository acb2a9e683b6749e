"""The base class of flows."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .._arrays import NUMPY_DTYPES
from .._options import DTypeLike, dtype_name, integer
from .._trace import FlowError, Origin
from ..abs.op import Unsupported


class Field(NamedTuple):
    """A tile of the cache, for each page and KV head. The dtype is None unless it is declared."""

    lines: int
    columns: int
    dtype: str | None = None


def origin_of(method: Callable[..., Any]) -> Origin | None:
    code = getattr(inspect.unwrap(method), "__code__", None)
    return code and (code.co_filename, code.co_firstlineno)


def call(flow: "vFlow", name: str, **arguments: object) -> Any:
    """Calls a method by position, since flows differ in what they call its parameters."""
    method = getattr(flow, name)
    try:
        inspect.signature(method, follow_wrapped=False).bind(*arguments.values())
    except TypeError:
        raise FlowError(f"{name} must take ({', '.join(arguments)})", origin_of(method)) from None
    return method(*arguments.values())


class vFlow:
    """A subclass defines `forward_indexer` and, if it keeps summaries, the other two."""

    _sizes: tuple[int, int] | None = None
    _dtypes = ("bfloat16", "bfloat16")

    def create_cache(self, page_size: int, head_dim: int, /) -> Mapping[str, Any]:
        """Gives each field besides K and V its `(lines, columns)` or `(lines, columns, dtype)`."""
        return {}

    def forward_cache(self, cache: Any, loc: Any, ctx: Any, /) -> None:
        """Fills in the fields of a page that has just been completed."""

    def forward_indexer(self, q: Any, o: Any, cache: Any, ctx: Any, /) -> Any:
        """Returns a 1x1 score for each page, or ends with `topK`, `approxTopK` or `Union`."""
        raise NotImplementedError(f"{type(self).__name__} must define `forward_indexer`")

    def get_fields(self, page_size: int, head_dim: int) -> dict[str, Field]:
        """K, V and the fields of `create_cache`, checked."""
        origin = origin_of(self.create_cache)
        declared = call(self, "create_cache", page_size=page_size, head_dim=head_dim)
        if not isinstance(declared, Mapping):
            raise FlowError(f"create_cache must return a dict, but gave {declared!r}", origin)
        fields = {"k": Field(page_size, head_dim), "v": Field(page_size, head_dim)}
        for name, entry in declared.items():
            if name in fields or not isinstance(name, str) or not name.isprintable() or not name:
                raise FlowError(f"create_cache cannot declare a field named {name!r}", origin)
            try:
                lines, columns, *rest = (*entry[0], entry[1]) if _is_shape(entry[0]) else entry
                [dtype] = [dtype_name(x, "dtype") for x in rest] or [None]  # type: ignore[list-item]
                fields[name] = Field(
                    integer(lines, "lines", 1), integer(columns, "columns", 1), dtype
                )
            except (TypeError, ValueError, LookupError) as error:
                raise FlowError(
                    f"field '{name}' must be (lines, columns) or (lines, columns, dtype), "
                    f"but is {entry!r}: {error}",
                    origin,
                ) from None
        return fields

    def initialize(
        self,
        block_size: int,
        head_dim: int,
        kv_cache_dtype: DTypeLike = "bfloat16",
        q_data_type: DTypeLike = "bfloat16",
        intermediate_dtype: DTypeLike = "bfloat16",
    ) -> None:
        """Lets the two methods below be called without sizes. A layer does not need it."""
        self._sizes = block_size, head_dim
        self._dtypes = (
            dtype_name(kv_cache_dtype, "kv_cache_dtype"),
            dtype_name(intermediate_dtype, "intermediate_dtype"),
        )

    def _get_fields(self, page_size: int | None, head_dim: int | None) -> dict[str, Field]:
        if page_size is not None and head_dim is not None:
            return self.get_fields(page_size, head_dim)
        if self._sizes is None:
            raise TypeError("give page_size and head_dim, or call `initialize` first")
        return self.get_fields(*self._sizes)

    def get_cache_meta_info(
        self, page_size: int | None = None, head_dim: int | None = None
    ) -> dict[str, tuple[int, int]]:
        """The tile of each field, K and V included."""
        return {name: field[:2] for name, field in self._get_fields(page_size, head_dim).items()}

    def get_token_ratio(self, page_size: int | None = None, head_dim: int | None = None) -> float:
        """The bytes of all fields over those of K."""
        sizes = {
            name: math.prod(field[:2])
            * NUMPY_DTYPES[field.dtype or self._dtypes[name not in ("k", "v")]].itemsize
            for name, field in self._get_fields(page_size, head_dim).items()
        }
        return sum(sizes.values()) / sizes["k"]


def _is_shape(value: object) -> bool:
    return isinstance(value, tuple | list)


class vFlowMLA(Unsupported):
    """A flow over the latent cache of multi-head latent attention."""

    feature = "MLA"
