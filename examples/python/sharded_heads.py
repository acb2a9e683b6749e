"""Shards the KV heads of a sparse attention layer over the ranks of torch.distributed.

    torchrun --nproc-per-node=2 examples/python/sharded_heads.py

Each KV head chooses its own pages, so the ranks exchange nothing but their results. They use NCCL
if there is a GPU for each, and otherwise gloo on the CPU.
"""

import argparse
import os

import torch
import torch.distributed as dist

import vortex_mlir as vx

KV_HEADS, GROUP_SIZE, HEAD_DIM, PAGE_SIZE = 8, 4, 64, 16
REQUESTS, PROMPT, STEPS = 2, 254, 4
PAGES = -(-(PROMPT + STEPS) // PAGE_SIZE)


def decode(device: str, rank: int, ranks: int) -> torch.Tensor:
    """Returns [steps, requests, query heads, head size] on every rank."""
    # Stands for the projections, of which a model's rank computes only its own heads.
    torch.manual_seed(0)
    k, v = torch.randn(2, PROMPT + STEPS, REQUESTS, KV_HEADS, HEAD_DIM)
    q = torch.randn(STEPS, REQUESTS, KV_HEADS * GROUP_SIZE, HEAD_DIM)
    q, k, v = (x.chunk(ranks, dim=2)[rank].to(device) for x in (q, k, v))

    layer = vx.SparseAttention(
        "gqa_quest_sparse_attention",
        num_kv_heads=KV_HEADS // ranks,
        group_size=GROUP_SIZE,
        head_dim=HEAD_DIM,
        page_size=PAGE_SIZE,
        topk_val=4,
        dtype="float32",
        device=device,
    )
    # All ranks have the same block table, and their own pools.
    cache = layer.create_cache(REQUESTS * PAGES, "torch")
    table = torch.arange(REQUESTS * PAGES, device=device).view(REQUESTS, PAGES)
    slots = torch.arange(PROMPT + STEPS, device=device)[:, None] + table[:, 0] * PAGE_SIZE
    layer.append(cache, *(x[:PROMPT].flatten(0, 1) for x in (k, v, slots)))

    steps = []
    for step, token in enumerate(range(PROMPT, PROMPT + STEPS)):
        layer.append(cache, k[token], v[token], slots[token])
        ctx = layer.plan(block_table=table, seq_lens=[token + 1] * REQUESTS)
        own = layer.decode(q[step], cache, ctx)
        parts = [torch.empty_like(own) for _ in range(ranks)]
        dist.all_gather(parts, own)
        steps.append(torch.cat(parts, dim=1))
    return torch.stack(steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", help="a file for the result, which torch.load reads")
    options = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("run this under torchrun")
    if KV_HEADS % int(os.environ["WORLD_SIZE"]):
        parser.error(f"{os.environ['WORLD_SIZE']} ranks cannot share {KV_HEADS} KV heads equally")

    device = "cpu"
    if torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"]):
        device = f"cuda:{os.environ['LOCAL_RANK']}"
        torch.cuda.set_device(device)
    dist.init_process_group("gloo" if device == "cpu" else "nccl")
    out = decode(device, dist.get_rank(), dist.get_world_size()).cpu()
    if dist.get_rank() == 0:
        print(f"{dist.get_world_size()} ranks with {dist.get_backend()}: norm {out.norm():.4f}")
        if options.output:
            torch.save(out, options.output)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
