"""The Triton peers.

Each program takes one chunk of one row, from a plan that the host makes outside the timing. So
skewed rows cost Triton no idle programs.
"""

import triton
import triton.language as tl

#: The (chunk, warps) pairs to try.
CONFIGS = {
    "gemv": [(16, 1), (32, 2), (32, 4), (64, 2), (64, 4), (128, 4), (128, 8)],
    "gemm": [(16, 1), (32, 1), (32, 2), (64, 2), (64, 4), (128, 4), (128, 8)],
    "quest": [(8, 1), (16, 1), (16, 2), (32, 4), (64, 4)],
}
CONFIGS["centroid"] = CONFIGS["gemv"]


@triton.jit
def score(
    plan: tl.tensor,
    indices: tl.tensor,
    queries: tl.tensor,
    first_pool: tl.tensor,
    second_pool: tl.tensor,
    scores: tl.tensor,
    formula: tl.constexpr,
    group: tl.constexpr,
    head_size: tl.constexpr,
    chunk: tl.constexpr,
    dependent: tl.constexpr,
    padded: tl.constexpr = False,
) -> None:
    """An entry of the plan is a row, a first position and the row's end. With `padded`, a fourth
    number says how much further on than its positions the row's scores lie."""
    if dependent:
        tl.extra.cuda.gdc_wait()
        tl.extra.cuda.gdc_launch_dependents()
    if padded:
        entry = plan + tl.program_id(0) * 4
        scores += tl.load(entry + 3)
    else:
        entry = plan + tl.program_id(0) * 3
    row = tl.load(entry)
    positions = tl.load(entry + 1) + tl.arange(0, chunk)
    live = positions < tl.load(entry + 2)
    columns = tl.arange(0, head_size)
    ids = tl.load(indices + positions, mask=live, other=0).to(tl.int64)
    offsets = ids[:, None] * head_size + columns[None, :]
    first = tl.load(first_pool + offsets, mask=live[:, None], other=0.0)

    if formula == "gemv":
        query = tl.load(queries + row * head_size + columns).to(tl.float32)
        tl.store(scores + positions, tl.sum(first.to(tl.float32) * query[None, :], 1), mask=live)
    elif formula == "centroid":
        places = (row * group + tl.arange(0, group)[:, None]) * head_size + columns[None, :]
        query = tl.sum(tl.load(queries + places).to(tl.float32), 0) / group
        tl.store(scores + positions, tl.sum(first.to(tl.float32) * query[None, :], 1), mask=live)
    elif formula == "gemm":
        # `tl.dot` takes no fewer than 16 heads.
        heads = tl.arange(0, 16)[None, :]
        places = (row * group + heads) * head_size + columns[:, None]
        wide = tl.load(queries + places, mask=heads < group, other=0.0)
        mask = live[:, None] & (heads < group)
        tl.store(scores + positions[:, None] * group + heads, tl.dot(first, wide), mask=mask)
    else:
        high = first.to(tl.float32)
        low = tl.load(second_pool + offsets, mask=live[:, None], other=0.0).to(tl.float32)
        best = tl.full((chunk,), float("-inf"), tl.float32)
        for head in tl.static_range(group):
            q = tl.load(queries + (row * group + head) * head_size + columns).to(tl.float32)
            best = tl.maximum(best, tl.sum(tl.maximum(q[None, :] * high, q[None, :] * low), 1))
        tl.store(scores + positions, best, mask=live)
