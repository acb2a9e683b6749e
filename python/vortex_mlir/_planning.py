"""Turns a table with a row for each request into one with a row for each (request, KV head).

`_native.Requests` checks the arguments, and writes the plan if they are all on the host: by itself,
or through `_expander` if they are many. Otherwise `_plan_kernels` does. A plan is one vector that
joins any budgets, indptr, last_page_len and indices.
"""

import functools
from collections.abc import Callable, Mapping

from . import _native, _plan_kernels
from ._arrays import Array, empty_like, zeros
from ._expander import get_expander
from .compiler import get_context
from .indexer import Context

#: Writing this many copies of ids, for the KV heads after the first, costs about as much host time
#: as the launch that would spare them.
MOST_REPEATED_IDS = 4096


def _describe(requests: object, heads: object, page_size: object, has_budgets: bool) -> str:
    budgets = "with" if has_budgets else "without"
    return f"{requests} requests of {heads} KV heads in pages of {page_size}, {budgets} budgets"


class Planner:
    """Makes the plans of one layer."""

    def __init__(self, heads: int, page_size: int, device: str) -> None:
        self._heads, self._page_size, self._device = heads, page_size, device

    def __reduce__(self) -> tuple[type, tuple[int, int, str]]:
        return Planner, (self._heads, self._page_size, self._device)

    @functools.cached_property
    def _context(self) -> _native.Context:
        return get_context(self._device)

    @functools.cached_property
    def _expander(self) -> _native.Expander | None:
        """The kernel, if it could spare the host any work."""
        return get_expander(self._device) if self._device != "cpu" and self._heads > 1 else None

    @functools.cached_property
    def _allocate(self) -> Callable[[int], Array]:
        """torch makes a tensor like another sooner than one from a dtype and a device."""
        if self._device == "cpu":
            return lambda entries: zeros((entries,), "int32", "cpu")
        allocate: Callable[[int], Array] = empty_like(self._device, (0,), "int32").new_empty
        return allocate

    def read(self, arrays: dict[str, Array]) -> _native.Requests:
        """Checks the arguments of `SparseAttention.plan`, and converts them in place."""
        return _native.Requests(arrays, self._context, self._heads, self._page_size)

    def make_room(
        self,
        requests: int,
        pages: int,
        has_budgets: bool,
        capacity: int,
        out: Context | None,
        allocate: Callable[[int, bool, str], Array] | None = None,
    ) -> Context:
        """Returns `out` if it can take such a plan, or else a new one that is yet to be written."""
        room = max(pages, capacity)
        kind = requests, self._heads, self._page_size, has_budgets
        if out is None:
            entries = self._count_entries(requests, room, has_budgets)
            if allocate:
                joined = allocate(entries, capacity > pages, self._device)
            elif capacity > pages:
                joined = zeros((entries,), "int32", self._device)
            else:
                joined = self._allocate(entries)
            return Context._of_plan(joined, *kind)

        if not isinstance(out, Context):
            raise TypeError(f"'out' must come from `plan`, but is of type {type(out).__name__}")
        if not isinstance(out._parts[1], int):
            raise ValueError("'out' must come from `plan`, but its arrays were given by hand")
        given = out.batch_size, out.num_kv_heads, out.page_size, out._budgets is not None
        if given != kind:
            raise ValueError(f"'out' has {_describe(*given)}, but the plan has {_describe(*kind)}")
        self.check_room(out._parts[0], requests, room, has_budgets)
        return out

    def check_room(self, joined: Array, requests: int, pages: int, has_budgets: bool) -> None:
        """Raises unless the array of a plan for `requests` can list so many pages."""
        spare = joined.shape[0] - self._count_entries(requests, pages, has_budgets)
        if spare < 0:
            most = pages + spare // self._heads
            raise ValueError(f"'out' has room for {most} pages, not for {pages}")

    def write(self, requests: _native.Requests, arrays: Mapping[str, Array], joined: Array) -> None:
        """Starts `joined` with the plan of `requests`, which were read from `arrays`."""
        if requests.is_on_host:
            # A small plan compiles it too, so that none stalls when its requests have grown.
            expander = self._expander
            is_large = requests.pages * (self._heads - 1) > MOST_REPEATED_IDS
            requests.write(joined, expander if is_large else None)
            return
        entries = self._count_entries(requests.count, requests.pages, "budgets" in arrays)
        place = joined if joined.numel() == entries else joined[:entries]
        _plan_kernels.write(
            arrays, place, requests.count, self._heads, self._page_size, self._device
        )

    def _count_entries(self, requests: int, pages: int, has_budgets: bool) -> int:
        return (requests * (3 if has_budgets else 2) + pages) * self._heads + 1
