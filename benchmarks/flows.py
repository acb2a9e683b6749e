#!/usr/bin/env python3
"""Times `SparseAttention.decode` for each built-in flow, beside a streaming read of its bytes.

Needs a GPU, PyTorch, nvcc and the vortex_mlir package.
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "utils"))

import torch

import vortex_mlir as vx
from cuda_graphs import Candidate, capture
from report import WrongResultError
from scoring_cuda import Gather, measure
from step_cuda import fastest, floor_candidates
from step_inputs import ATTENTION_TOLERANCE
from step_programs import KEPT
from workloads import GROUP, HEAD_SIZE, KV_HEADS, PAGE_SIZE, REPLAYS, REQUESTS

WORKLOADS = ("serve", "long")
#: The layers take turns in this many caches, whose pages are several times what L2 holds.
CACHES = 8


class Case(NamedTuple):
    flow: str
    group: int = GROUP
    kv_dtype: str = "bfloat16"
    layout: str = "HND"

    def __str__(self) -> str:
        own = self._asdict().items()
        changes = [f"{k}={v}" for k, v in own if self._field_defaults.get(k, v) != v]
        return f"`{' '.join([self.flow, *changes])}`"

    def make_layer(self, workload: str, device: str) -> vx.SparseAttention:
        return vx.SparseAttention(
            self.flow,
            num_kv_heads=KV_HEADS,
            group_size=self.group,
            head_dim=HEAD_SIZE,
            topk_val=KEPT[workload] - 2,
            kv_dtype=self.kv_dtype,
            device=device,
        )


CASES = [
    Case("block_sparse_attention"),
    Case("block_sparse_attention", layout="NHD"),
    Case("block_sparse_attention", kv_dtype="float8_e4m3fn", layout="NHD"),
    Case("gqa_block_sparse_attention"),
    Case("centered_block_sparse_attention"),
    Case("running_avg_block_sparse"),
    Case("venergy_gated_centroid"),
    Case("gqa_quest_sparse_attention"),
    Case("gqa_quest_sparse_attention", group=8),
    Case("gqa_quest_sparse_attention", group=16),
    Case("masked_quest_sparse_attention"),
    Case("lserve_sparse_attention"),
    Case("lserve_centroid_sparse_attention"),
]


def make_cache(layer: vx.SparseAttention, pages: int, layout: str) -> dict[str, Any]:
    """Every field is random, as [pages, heads, lines, columns]."""
    cache = {}
    for name, field in layer.create_cache(pages, "torch").items():
        values = torch.randn_like(field, dtype=torch.bfloat16).to(field.dtype)
        cache[name] = values.unflatten(0, (pages, KV_HEADS))
        if name in ("k", "v") and layout == "NHD":
            cache[name] = values.view(pages, PAGE_SIZE, KV_HEADS, -1).swapaxes(1, 2)
    return cache


def make_queries(layer: vx.SparseAttention, requests: int) -> Any:
    shape = requests, KV_HEADS * layer.group_size, HEAD_SIZE
    return torch.randn(shape, dtype=torch.bfloat16, device=layer.device)


def compile_case(case: Case, workload: str, device: str) -> vx.SparseAttention:
    layer = case.make_layer(workload, device)
    cache = make_cache(layer, 2, case.layout if device == "cuda" else "HND")
    layer.decode(make_queries(layer, 1), cache, layer.plan([0, 2], [0, 1]))
    return layer


def time_case(
    case: Case, workload: str, layers: dict[str, vx.SparseAttention], gather: Gather
) -> list[float]:
    """Microseconds of a step, and of the stream."""
    layer, requests = layers["cuda"], len(REQUESTS[workload])
    length = REQUESTS[workload][0] // PAGE_SIZE
    caches = [make_cache(layer, requests * length, case.layout) for _ in range(CACHES)]
    ids = torch.randperm(requests * length, dtype=torch.int32, device="cuda")
    ctx = layer.plan(torch.arange(requests + 1).to(ids) * length, ids)
    q = make_queries(layer, requests)

    # The CPU decodes the first request too. A near tie may change the pages of one KV head.
    own = {name: field[ids[:length]].cpu().contiguous() for name, field in caches[0].items()}
    want = layers["cpu"].decode(q[:1].cpu(), own, layers["cpu"].plan([0, length], range(length)))
    out = layer.decode(q, caches[0], ctx)
    got, want = (x[0].view(KV_HEADS, -1).float().cpu() for x in (out, want))
    errors = (got - want).norm(dim=1) / want.norm(dim=1)
    if (errors <= ATTENTION_TOLERANCE).sum() < KV_HEADS - 1:
        raise WrongResultError(f"{case} on {workload} has the errors {errors.tolist()}")

    size = sum(
        field.nbytes * KEPT[workload] // length if name in ("k", "v") else field.nbytes
        for name, field in caches[0].items()
    )
    memory = torch.randint(2**31, (CACHES * size // 4,), dtype=torch.int32, device="cuda")
    step = Candidate("", capture(lambda i: layer.decode(q, caches[i % CACHES], ctx, out=out)))
    return measure([step, fastest(list(floor_candidates(gather, size, memory)))], REPLAYS)


def main() -> None:
    torch.manual_seed(0)
    torch.cuda.set_stream(torch.cuda.Stream())
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        gather = Gather(Path(folder))
        keys = [(c, w, device) for c in CASES for w in WORKLOADS for device in ("cuda", "cpu")]
        compiled = dict(zip(keys, pool.map(lambda key: compile_case(*key), keys), strict=True))
        print(f"{torch.cuda.get_device_name()}\n")
        print("| µs (share of the limit) |", *(f"{w} |" for w in WORKLOADS))
        print("|---" * (1 + len(WORKLOADS)) + "|")
        for case in CASES:
            cells = []
            for workload in WORKLOADS:
                layers = {device: compiled[case, workload, device] for device in ("cuda", "cpu")}
                step, stream = time_case(case, workload, layers, gather)
                cells.append(f"{step:.1f} ({stream / step:.0%}) |")
            print(f"| {case} |", *cells, flush=True)


if __name__ == "__main__":
    main()
