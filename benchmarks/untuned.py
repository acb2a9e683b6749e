#!/usr/bin/env python3
"""Times the default config of random matmuls on a GPU, beside the tuner's first proposals.

This judges the cost model on shapes that it was not fitted to, so take a new seed after each fit.
The method is that of matmul.py. `--json` keeps each config's time, which is the data for a fit.
"""

import argparse
import math
import os
import random
import re
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "utils"))

import vortex_ctypes as vx
from dense_workloads import TYPES, Shape, Workload, side_name
from matmul import collect
from report import Report, create_parser, print_table, run_command

DEFAULT = side_name("")
#: A default is good if it takes at most this many times as long as the best config.
GOOD = 1.05
#: Larger products take long to time, and their best config is never in doubt.
MOST_MULTIPLIES = 2**38


class Comparison(Report):
    def finish(self, workload: str) -> None:
        """Each shape has configs of its own, so there are no columns to show."""
        print(f"{workload}: timed", flush=True)


def parse_options() -> argparse.Namespace:
    parser = create_parser(__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="picks the shapes")
    add("--shapes", type=int, default=30, metavar="COUNT", help="by default 30")
    add("--proposals", type=int, default=28, metavar="COUNT", help="for each shape; by default 28")
    add("--types", choices=TYPES, default="bf16", help="by default bf16")
    options = parser.parse_args()
    if options.compile_only and not options.target:
        parser.error("--compile-only needs a --target")
    for name in "shapes", "proposals":
        if (count := getattr(options, name)) < 1:
            parser.error(f"--{name} must be at least 1, but is {count}")
    return options


def draw_workloads(seed: int, count: int, types: str) -> list[Workload]:
    """Any number of tokens, through weights as wide and deep as those of language models."""
    rng = random.Random(seed)

    def draw(least: int, most: int, multiple: int) -> int:
        return round(math.exp(rng.uniform(math.log(least), math.log(most))) / multiple) * multiple

    workloads: dict[Workload, None] = {}
    while len(workloads) < count:
        shape = Shape(draw(1, 4096, 1), draw(512, 32768, 64), draw(512, 16384, 64))
        workload = Workload(shape, "none", types)
        if math.prod(shape) <= MOST_MULTIPLIES and workload.has_peer:
            workloads[workload] = None
    return list(workloads)


def list_proposals(workload: Workload, target: str) -> list[str]:
    """The fields of each config, in the order that the tuner would try them."""
    program = vx.Program(workload.source(""), target, propose_for="main")
    return re.findall(r"#vortex\.matmul_config<(.*)>", program.proposals)


def rank(report: Report) -> dict[str, tuple[float, str]]:
    """For each workload, worst first: the default's time over the best side's, and that side."""
    ours = {side: t for side, t in report.microseconds.items() if side.startswith(DEFAULT)}
    ratios = {
        workload: max((default / t[workload], side) for side, t in ours.items() if workload in t)
        for workload, default in ours.get(DEFAULT, {}).items()
    }
    return dict(sorted(ratios.items(), key=lambda item: item[1], reverse=True))


def print_report(report: Report) -> None:
    print(f"\n{report.device}, target {report.target}")
    if ranked := rank(report):
        rows = {
            workload: [f"{report.microseconds[DEFAULT][workload]:.1f}", f"{ratio:.3f}", side]
            for workload, (ratio, side) in ranked.items()
        }
        print_table("The default config", ["µs", "/ best", "best"], rows)
        ratios = [ratio for ratio, _ in ranked.values()]
        print(
            f"\nOver the best: {statistics.geometric_mean(ratios):.3f} ({max(ratios):.3f}); "
            f"at most {GOOD} on {sum(ratio <= GOOD for ratio in ratios)} of {len(ratios)} shapes"
        )
    for failure in report.failures:
        print(f"failed: {failure}")


def main() -> int:
    options = parse_options()
    os.environ["VORTEX_CACHE_DIR"] = os.devnull  # Hardly a program is used twice.
    context = vx.Context("cpu" if options.compile_only else "cuda")
    report = Comparison(context.name, options.target or context.target)
    workloads = draw_workloads(options.seed, options.shapes, options.types)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = {
            (workload, side_name(fields)): pool.submit(
                vx.Program, workload.source(fields), report.target
            )
            for workload in workloads
            for fields in ["", *list_proposals(workload, report.target)[: options.proposals]]
        }
        if not options.compile_only:
            import cuda_graphs
            import matmul_cuda
        programs = collect(jobs, report)
    print(f"Compiled {len(programs)} configs of {len(workloads)} shapes", flush=True)

    if not options.compile_only:
        try:
            matmul_cuda.run(context, programs, workloads, report)
        except cuda_graphs.DeviceLostError as lost:
            report.fail(f"{lost} faulted, which ends the run", lost.__cause__)

    print_report(report)
    return report.close(options.json)


if __name__ == "__main__":
    run_command(main)
