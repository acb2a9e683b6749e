#!/usr/bin/env python3
"""Decodes with a model of Llama 3 8B's shape and random weights, sparsely and densely.

Needs a GPU, PyTorch and the vortex_mlir package. A step is one CUDA graph: planning, the whole
model, and choosing the next token.
"""

import argparse
import itertools
import statistics
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

import vortex_mlir as vx

VOCABULARY, WIDTH, HIDDEN = 128256, 4096, 14336
HEADS, KV_HEADS, HEAD_DIM, PAGE_SIZE = 32, 8, 128, 16
FLOWS = {"Quest": "gqa_quest_sparse_attention", "centroids": "block_sparse_attention"}

Attention = Callable[[int, Tensor, Tensor, Tensor], Tensor]


def random(*shape: int, scale: float = 1.0) -> Tensor:
    return torch.empty(shape, dtype=torch.bfloat16, device="cuda").normal_(std=scale)


class Model:
    def __init__(self, layers: int) -> None:
        shapes = [
            ((HEADS + 2 * KV_HEADS) * HEAD_DIM, WIDTH),
            (WIDTH, WIDTH),
            (2 * HIDDEN, WIDTH),
            (WIDTH, HIDDEN),
        ]
        self.layers = [[random(n, k, scale=k**-0.5) for n, k in shapes] for _ in range(layers)]
        self.embedding = random(VOCABULARY, WIDTH)
        self.head = random(VOCABULARY, WIDTH, scale=WIDTH**-0.5)
        self.gain = torch.ones(WIDTH, dtype=torch.bfloat16, device="cuda")
        self.frequencies = 500000.0 ** -(torch.arange(0, HEAD_DIM, 2, device="cuda") / HEAD_DIM)

    def step(self, tokens: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        angles = (positions[:, None] * self.frequencies)[:, None]
        cos = torch.cat([angles.cos(), angles.cos()], -1).bfloat16()
        sin = torch.cat([-angles.sin(), angles.sin()], -1).bfloat16()
        x = self.embedding[tokens]
        for index, (qkv, output, gate_and_up, down) in enumerate(self.layers):
            heads = (self.norm(x) @ qkv.T).unflatten(1, (-1, HEAD_DIM))
            qk, v = heads.split([HEADS + KV_HEADS, KV_HEADS], 1)
            qk = torch.addcmul(qk * cos, qk.roll(HEAD_DIM // 2, -1), sin)
            x = x + attention(index, qk[:, :HEADS], qk[:, HEADS:], v).flatten(1) @ output.T
            gate, up = (self.norm(x) @ gate_and_up.T).chunk(2, 1)
            x = x + (functional.silu(gate) * up) @ down.T
        return (self.norm(x) @ self.head.T).argmax(1)

    def norm(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, [WIDTH], self.gain)


class Requests:
    """Random K and V in vLLM's layout, with each request's pages shuffled."""

    def __init__(self, layers: int, count: int, tokens: int) -> None:
        pages = tokens // PAGE_SIZE
        self.pools = [
            random(2, count * pages, PAGE_SIZE, KV_HEADS, HEAD_DIM) for _ in range(layers)
        ]
        order = torch.rand(count, pages, device="cuda").argsort(1)
        self.table = order + torch.arange(count, device="cuda")[:, None] * pages
        self.lengths = torch.full((count,), tokens, device="cuda")
        # Each step takes the last slot again, and so also pays for summarising a page.
        self.slots = self.table[:, -1] * PAGE_SIZE + PAGE_SIZE - 1

    def attend_with_torch(self, index: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """A request's pages are full and side by side, and attention ignores their order."""
        pool = self.pools[index]
        pool.flatten(1, 2)[:, self.slots] = torch.stack([k, v])
        keys, values = pool.view(2, len(q), -1, KV_HEADS, HEAD_DIM).transpose(2, 3)
        out = functional.scaled_dot_product_attention(q[:, :, None], keys, values, enable_gqa=True)
        return out[:, :, 0]

    def use_vortex(self, flow: str, kept: int, dense: bool) -> Attention:
        layer = vx.SparseAttention(
            flow,
            num_qo_heads=HEADS,
            num_kv_heads=KV_HEADS,
            head_dim=HEAD_DIM,
            page_size=PAGE_SIZE,
            topk_val=kept - 2,
            device="cuda",
        )
        caches = [layer.wrap_cache(*pool) for pool in self.pools]
        for cache, pool in zip(caches, self.pools, strict=True):
            k, v = pool.flatten(1, 2).clone()
            layer.append(cache, k, v, torch.arange(len(k), device="cuda"))
        plans = {}

        def attend(index: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            if index == 0:
                plans["ctx"] = layer.plan(block_table=self.table, seq_lens=self.lengths)
            layer.append(caches[index], k, v, self.slots)
            return (layer.attend if dense else layer.decode)(q, caches[index], plans["ctx"])

        q, k, v = (random(len(self.slots), n, HEAD_DIM) for n in (HEADS, KV_HEADS, KV_HEADS))
        got = attend(0, q, k, v).float()
        table = plans["ctx"].table if dense else layer.select(q, caches[0], plans["ctx"])
        ids = torch.tensor(table.tolist(), device="cuda")
        keys, values = (
            pool[ids // KV_HEADS, :, ids % KV_HEADS].flatten(1, 2).float() for pool in self.pools[0]
        )
        logits = q.float().view(len(ids), -1, HEAD_DIM) @ keys.mT * HEAD_DIM**-0.5
        want = (logits.softmax(-1) @ values).view_as(got)
        if not (got - want).norm() <= 1e-2 * want.norm():
            raise SystemExit(f"{flow} gives a wrong result")
        return attend


def time_step(model: Model, requests: Requests, attention: Attention) -> float:
    """The median seconds of a dozen replays."""
    tokens = torch.randint(VOCABULARY, requests.lengths.shape, device="cuda")
    model.step(tokens, requests.lengths - 1, attention)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tokens.copy_(model.step(tokens, requests.lengths - 1, attention))
    events = [torch.cuda.Event(enable_timing=True) for _ in range(13)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    vx.check("cuda")
    return statistics.median(float(a.elapsed_time(b)) / 1e3 for a, b in itertools.pairwise(events))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--requests", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=32768, help="in each request")
    parser.add_argument("--kept", type=int, default=128, help="pages for each KV head")
    options = parser.parse_args()
    if options.tokens % PAGE_SIZE:
        parser.error(f"--tokens must be a multiple of {PAGE_SIZE}")

    torch.manual_seed(0)
    model = Model(options.layers)
    requests = Requests(options.layers, options.requests, options.tokens)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Attention | Step, ms | Tokens per second |\n|---|---|---|")

    def report(name: str, attention: Attention) -> None:
        seconds = time_step(model, requests, attention)
        print(f"| {name} | {seconds * 1e3:.2f} | {options.requests / seconds:.0f} |", flush=True)

    report("None", lambda index, q, k, v: q)
    report("Dense, PyTorch", requests.attend_with_torch)
    report("Dense, Vortex", requests.use_vortex(FLOWS["centroids"], options.kept, dense=True))
    for name, flow in FLOWS.items():
        report(f"Sparse, {name}", requests.use_vortex(flow, options.kept, dense=False))


if __name__ == "__main__":
    main()
