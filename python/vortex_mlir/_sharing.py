"""Finds a page that a plan from the host lists twice, which a flow that uses `Save` refuses.

The search costs more than the rest of a large plan, and any layer may take another's plan. So plans
are searched from when the process makes its first such layer. An earlier one is read back if need
be.
"""

import numpy as np

from . import _native
from ._arrays import Array, import_torch, is_torch
from .indexer import Context

#: A plan's `_shared_page` if there was no need to look for one.
UNKNOWN = -1

is_needed = False


def search(requests: _native.Requests) -> int | None:
    """The `_shared_page` of their plan."""
    return requests.find_shared_page() if is_needed or not requests.is_on_host else UNKNOWN


def get_shared_page(ctx: Context) -> int | None:
    """The least page that `ctx` is known to list twice."""
    if ctx._shared_page == UNKNOWN:
        ctx._shared_page = read_back(ctx.dense_kv_indptr, ctx.dense_kv_indices, ctx.num_kv_heads)
    return ctx._shared_page


def read_back(indptr: Array, ids: Array, heads: int | None) -> int | None:
    """The least page that a plan's table lists twice."""
    if is_torch(ids) and ids.is_cuda and import_torch().cuda.is_current_stream_capturing():
        raise ValueError(
            "'ctx' is older than this layer, so its pages must be checked on the host, which a "
            "CUDA graph cannot capture; plan again"
        )
    indptr, ids = (x.cpu().numpy() if is_torch(x) else x for x in (indptr, ids))
    listed, counts = np.unique(ids[: indptr[-1]], return_counts=True)
    shared = listed[counts > 1]
    return int(shared[0]) // (heads or 1) if shared.size else None
