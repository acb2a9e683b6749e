#!/usr/bin/env python3
"""Times the cache step on a GPU: appending K and V, and summarising the pages that they complete.

The floor is a plain copy of the same tokens by PyTorch, which this script needs.
"""

import argparse
import functools
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "utils"))

import vortex_ctypes as vx
from cuda_graphs import LAYERS, begin, capture, current_stream, describe
from paged_ir import Tiles
from report import Report, WrongResultError, print_table
from shape_ir import Shaping
from workloads import HEAD_SIZE, KV_HEADS, PAGE_SIZE, REPLAYS

POOL_PAGES = 2048
#: The requests, and the new tokens of each. The last of them completes a page.
WORKLOADS = {"1": (1, 1), "128": (128, 1), "32768": (1, 32768)}
#: The reductions of its keys that each flow keeps for a page.
FLOWS = {"append": [], "centroid": ["mean"], "quest": ["max", "min"]}
REDUCTIONS = {"mean": torch.mean, "max": torch.amax, "min": torch.amin}


def make_function(kinds: list[str], schedule: str) -> Shaping:
    """The schedule is for the last kernel."""
    f = Shaping(page_size=PAGE_SIZE)
    f.slots("loc")
    for pool in ("k", "v"):
        tokens = f.tokens(f"new_{pool}", KV_HEADS, HEAD_SIZE)
        f.argument(pool, Tiles("paged", PAGE_SIZE, HEAD_SIZE))
        f.append(tokens, pool, schedule="" if kinds else schedule)
    done = f.completed_pages("completed", "loc", KV_HEADS)
    for kind in kinds:
        summary = f.reduce(f"{kind}.new", kind, "k", 1, table=done, schedule=schedule)
        f.store(summary, f.argument(kind, Tiles("paged", 1, HEAD_SIZE)), done)
    return f


def make_layer(requests: int, tokens: int) -> dict[str, Any]:
    slots = torch.randperm(POOL_PAGES)[:, None] * PAGE_SIZE + torch.arange(PAGE_SIZE)
    layer = {"loc": slots.view(requests, -1)[:, -tokens:].flatten().contiguous().cuda()}
    options: dict[str, Any] = {"dtype": torch.bfloat16, "device": "cuda"}
    for pool in ("k", "v"):
        layer[f"new_{pool}"] = torch.randn(requests * tokens, KV_HEADS, HEAD_SIZE, **options)
    for pool, lines in ({"k": PAGE_SIZE, "v": PAGE_SIZE} | dict.fromkeys(REDUCTIONS, 1)).items():
        layer[pool] = torch.zeros(POOL_PAGES * KV_HEADS, lines, HEAD_SIZE, **options)
    return layer


def check(layer: dict[str, Any], kinds: list[str]) -> None:
    pages, lines = layer["loc"] // PAGE_SIZE, layer["loc"] % PAGE_SIZE

    def by_page(pool: str) -> Any:
        return layer[pool].unflatten(0, (POOL_PAGES, KV_HEADS))

    for pool in ("k", "v"):
        if not torch.equal(by_page(pool)[pages, :, lines], layer[f"new_{pool}"]):
            raise WrongResultError(pool)
    for kind in kinds:
        want = REDUCTIONS[kind](by_page("k")[pages.unique()].float(), 2, keepdim=True)
        if (by_page(kind)[pages.unique()] - want).norm() > 5e-3 * want.norm():
            raise WrongResultError(kind)


def measure(launch: Callable[[int], object]) -> float:
    """Returns the microseconds for one layer."""
    graph, times = capture(launch), []
    for _ in range(REPLAYS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3 / LAYERS)
    return float(statistics.median(times))


def time_copy(layers: list[dict[str, Any]]) -> float:
    def launch(index: int) -> None:
        for pool in ("k", "v"):
            new = layers[index][f"new_{pool}"].flatten()
            layers[index][pool].flatten()[: len(new)].copy_(new)

    return measure(launch)


@functools.cache
def load(context: vx.Context, source: str) -> vx.Module:
    return vx.Module(context, vx.Program(source, context.target))


def time_flow(
    context: vx.Context, layers: list[dict[str, Any]], kinds: list[str], schedule: str
) -> float:
    f = make_function(kinds, schedule)
    module = load(context, str(f))
    profile = vx.Profile(module, f.name, tokens=len(layers[0]["loc"]))
    calls = [vx.Call(profile, [describe(layer[x]) for x in f.arguments]) for layer in layers]
    for pool in ("k", "v", *kinds):
        layers[-1][pool].zero_()
    microseconds = measure(lambda index: calls[index].execute(current_stream()))
    check(layers[-1], kinds)
    return microseconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--also", nargs=2, action="append", default=[], metavar=("FLOW", "SCHEDULE")
    )
    options = parser.parse_args()

    context = vx.Context("cuda")
    begin(Report(context.name, context.target))
    sides = [(name, kinds, "") for name, kinds in FLOWS.items()]
    sides += [(f"{name} <{schedule}>", FLOWS[name], schedule) for name, schedule in options.also]
    times = []
    for shape in WORKLOADS.values():
        layers = [make_layer(*shape) for _ in range(LAYERS)]
        times.append([time_copy(layers), *(time_flow(context, layers, *s[1:]) for s in sides)])
    names = ["copy", *(side[0] for side in sides)]
    rows = {n: [f"{t:.1f}" for t in row] for n, row in zip(names, np.transpose(times), strict=True)}
    print(context.name)
    print_table("us for each layer, by new tokens", list(WORKLOADS), rows)


if __name__ == "__main__":
    main()
