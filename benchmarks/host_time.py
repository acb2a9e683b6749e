#!/usr/bin/env python3
"""Times the host's share of calls to the Python package. Needs a GPU and PyTorch."""

import functools
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "utils"))

import numpy as np
import torch

import vortex_mlir as vx
from workloads import PAGE_SIZE, REQUESTS

BURST = 100
ROUNDS = 41


def time_calls(calls: Sequence[Callable[[], object]]) -> list[float]:
    """Median microseconds of each. They take turns, so a slow spell of the host picks on none.

    A burst is too short to fill the GPU's queue.
    """
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, own in zip(calls, samples, strict=True):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(BURST):
                call()
            own.append((time.perf_counter() - start) / BURST)
    return [statistics.median(own) * 1e6 for own in samples]


def main() -> None:
    layer = vx.SparseAttention(
        "gqa_quest_sparse_attention", num_kv_heads=8, group_size=4, head_dim=128, device="cuda"
    )
    cache, loc = layer.create_cache(512), torch.arange(8, device="cuda")
    table = torch.arange(512, dtype=torch.int32, device="cuda").view(8, 64)
    lengths, budgets = (table.new_full([8], n) for n in (1024, 20))
    csr = torch.arange(0, 513, 64).to(table), table.flatten(), table.new_full([8], 16)
    on_host = [array.cpu().numpy() for array in csr]
    ctx, limited = layer.plan(*csr), layer.plan(*csr, budgets=budgets)
    q, k, a = (torch.randn(8, n, 128, device="cuda").bfloat16() for n in (32, 8, 128))
    kept, out, matrix = layer.select(q, cache, ctx), torch.empty_like(q), a[0]
    strided_q, strided_k, strided_v = a[:, :48].split([32, 8, 8], dim=1)
    padded = {"block_table": table.cpu().numpy(), "seq_lens": lengths.cpu().numpy()}
    replaced = layer.plan(*on_host)
    calls: dict[str, Callable[[], object]] = {
        "append": lambda: layer.append(cache, k, k, loc),
        "append with strided k and v": lambda: layer.append(cache, strided_k, strided_v, loc),
        "plan": lambda: layer.plan(*csr),
        "plan of a block table": lambda: layer.plan(block_table=table, seq_lens=lengths),
        "plan with budgets": lambda: layer.plan(*csr, budgets=budgets),
        "plan of a block table with budgets": lambda: layer.plan(
            block_table=table, seq_lens=lengths, budgets=budgets
        ),
        "plan from NumPy arrays": lambda: layer.plan(*on_host),
        "plan from a NumPy block table": lambda: layer.plan(**padded),
        "plan from NumPy arrays, with out=": lambda: layer.plan(*on_host, out=replaced),
        "select": lambda: layer.select(q, cache, ctx),
        "select with a strided q": lambda: layer.select(strided_q, cache, ctx),
        "attend": lambda: layer.attend(q, cache, kept),
        "attend with a strided q": lambda: layer.attend(strided_q, cache, kept),
        "decode": lambda: layer.decode(q, cache, ctx),
        "decode with out=": lambda: layer.decode(q, cache, ctx, out=out),
        "decode with budgets": lambda: layer.decode(q, cache, limited),
        "decode with a strided q": lambda: layer.decode(strided_q, cache, ctx),
        "vx.matmul": lambda: vx.matmul(matrix, matrix),
        "torch.add, for comparison": lambda: torch.add(q, q),
    }
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Call | Host time, µs |\n|---|---|")
    for name, median in zip(calls, time_calls(list(calls.values())), strict=True):
        print(f"| {name} | {median:.1f} |")

    print("\n| Requests | Pages | plan from NumPy arrays | with out= | from the GPU |")
    print("|---|---|---|---|---|")
    for name, tokens in {"8 x 4096": [4096] * 8, **REQUESTS, "64 x 32768": [32768] * 64}.items():
        indptr = np.cumsum([0, *(-(-count // PAGE_SIZE) for count in tokens)], dtype=np.int32)
        ids = np.random.default_rng(0).permutation(indptr[-1]).astype(np.int32)
        plan = functools.partial(layer.plan, indptr, ids)
        plans = [
            plan,
            functools.partial(plan, out=plan()),
            functools.partial(layer.plan, *(torch.from_numpy(x).cuda() for x in (indptr, ids))),
        ]
        print(f"| {name} | {len(ids)} |", *(f"{median:.1f} |" for median in time_calls(plans)))

    for _ in range(2):
        start = time.perf_counter()
        module = vx.compile(layer.mlir(), "cuda")
        source = "the cache" if module.cached else "MLIR"
        print(f"\nA layer's four functions from {source}: {time.perf_counter() - start:.3f} s")


if __name__ == "__main__":
    main()
