"""The custom ops that stand for a layer's calls under `torch.compile`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import _sharing
from .attention import SparseAttention, layers
from .indexer import Context
from .table import split_table

_library = torch.library.Library("vortex", "DEF")
_library.define("append(str layer, Tensor(a!)[] pools, Tensor k, Tensor v, Tensor loc) -> ()")
# `names` has those of the arrays, with spaces between them.
_library.define("plan(str layer, str names, Tensor[] arrays, Tensor(a!) joined) -> ()")
# `read` and `saved` are the function's pools that it only reads, and those that it writes too.
# `search` says that the table has yet to be searched for shared pages.
_library.define(
    "step(str layer, str name, Tensor q, Tensor[] read, Tensor(a!)[] saved, Tensor[] table,"
    " Tensor[] budgets, Tensor(b!)[] results, bool search=False) -> ()"
)


def _append(layer: str, pools: list[Tensor], k: Tensor, v: Tensor, loc: Tensor) -> None:
    owner = layers[layer]
    owner._append(dict(zip(owner._pools["append"], pools, strict=True)), k, v, loc)


def _plan(layer: str, names: str, values: list[Tensor], joined: Tensor) -> None:
    owner, arrays = layers[layer], dict(zip(names.split(), values, strict=True))
    requests = owner._planner.read(arrays)
    if owner._saved:
        owner._check_sharing(requests.find_shared_page())
    owner._planner.check_room(joined, requests.count, requests.pages, "budgets" in arrays)
    owner._planner.write(requests, arrays, joined)


def _step(
    layer: str,
    name: str,
    q: Tensor,
    read: list[Tensor],
    saved: list[Tensor],
    table: list[Tensor],
    budgets: list[Tensor],
    results: list[Tensor],
    search: bool = False,
) -> None:
    owner = layers[layer]
    if search:
        owner._check_sharing(_sharing.read_back(table[0], table[1], owner.num_kv_heads))
    sources = iter(read), iter(saved)
    cache = {field: next(sources[_is_saved(owner, name, field)]) for field in owner._pools[name]}
    out = tuple(results) if name == "select" else results[0]
    owner._run(name, q, cache, (*table, None)[:3], tuple(budgets), out)


def _check_append(layer: str, pools: list[Tensor], *_: Tensor) -> None:
    """Runs when a call is compiled. torch would copy a buffer of which two views are written."""
    if pools[0].is_cuda and len({pool.untyped_storage() for pool in pools}) < len(pools):
        raise ValueError(
            "under torch.compile, the pools of 'cache' cannot be views of one tensor; "
            "give such K and V to wrap_cache"
        )


_library.impl("append", _append, "CompositeExplicitAutograd")
_library.impl("plan", _plan, "CompositeExplicitAutograd")
_library.impl("step", _step, "CompositeExplicitAutograd")
torch.library.register_fake("vortex::append", _check_append, lib=_library)
torch.library.register_fake("vortex::plan", lambda *_: None, lib=_library)
torch.library.register_fake("vortex::step", lambda *_: None, lib=_library)


_plan_eagerly: Callable[..., Context] = torch.compiler.disable(SparseAttention._plan)


def _is_saved(layer: SparseAttention, name: str, field: str) -> bool:
    return name != "attend" and field in layer._saved


def append(layer: str, pools: list[Tensor], k: Tensor, v: Tensor, loc: Any) -> None:
    torch.ops.vortex.append(layer, pools, k, v, torch.as_tensor(loc, device=k.device))


def _allocate(entries: int, has_spare_room: bool, device: str) -> Tensor:
    # On the CPU the plan leaves out what a table does not list.
    make = torch.zeros if has_spare_room or device == "cpu" else torch.empty
    return make(entries, dtype=torch.int32, device=device)


def plan(
    layer: SparseAttention, arrays: dict[str, Any], capacity: int, out: Context | None
) -> Context:
    if not all(isinstance(x, Tensor | np.ndarray) for x in arrays.values()):
        return _plan_eagerly(layer, arrays, capacity, out)
    tensors = {name: torch.as_tensor(x) for name, x in arrays.items()}
    # The op refuses wrong shapes.
    if "indptr" in tensors:
        requests, pages = max(tensors["indptr"].numel() - 1, 0), tensors["indices"].numel()
    else:
        requests, pages = tensors["seq_lens"].numel(), tensors["block_table"].numel()
    if out is not None:
        pages = 0  # The op checks the room, since a table on the host may list fewer than it holds.
    ctx = layer._planner.make_room(requests, pages, "budgets" in arrays, capacity, out, _allocate)
    joined = torch.as_tensor(ctx._parts[0])
    torch.ops.vortex.plan(layer._name, " ".join(tensors), list(tensors.values()), joined)
    ctx._largest_page, ctx._shared_page = -1, None
    return ctx


def step(
    layer: SparseAttention,
    name: str,
    q: Tensor,
    pools: Any,
    table: Any,
    budgets: Any,
    out: Any,
    search: bool,
) -> Any:
    read: list[Tensor] = []
    saved: list[Tensor] = []
    for field, pool in zip(layer._pools[name], pools, strict=True):
        (saved if _is_saved(layer, name, field) else read).append(pool)
    # A plan for the CPU holds NumPy arrays, and the others may be such too.
    q = torch.as_tensor(q)
    table = [torch.as_tensor(array) for array in split_table(table) if array is not None]
    budgets = [torch.as_tensor(array) for array in budgets]
    if out is None:
        results = [x.new_empty(x.shape) for x in (table if name == "select" else [q])]
    else:
        results = list(split_table(out)) if name == "select" else [out]
        results = [torch.as_tensor(array) for array in results]
    torch.ops.vortex.step(layer._name, name, q, read, saved, table, budgets, results, search)
    return tuple(results) if name == "select" else results[0]
