#!/usr/bin/env python3
"""Looks for shapes on which paged kernels are slow, one axis at a time round the workload `serve`.

Each case times a centroid step that keeps a sixteenth of the pages, its scorer, its attention, and
attention over all pages. The limit of each is one streaming read of as many bytes. A CUDA graph
runs layers with inputs of their own, which L2 cannot hold, and each result is checked first.
Needs a GPU, PyTorch and nvcc.
"""

import argparse
import functools
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "utils"))

import vortex_ctypes as vx
from report import Report, create_parser, print_table, run_command
from sweep_cases import AXES, CLIFF, PARTS, SERVE, Case


def parse_options() -> argparse.Namespace:
    parser = create_parser(__doc__)
    add = parser.add_argument
    add("--axes", nargs="+", choices=AXES, default=list(AXES))
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--skip", action="append", default=[], metavar="'PART on CASE'", help="leave one out")
    return parser.parse_args()


def print_report(report: Report, cases: list[Case], parts: list[str]) -> None:
    def describe(case: Case, part: str) -> str:
        times = (report.microseconds.get(side, {}) for side in (part, f"floor {part}"))
        time, floor = (side.get(str(case)) for side in times)
        if not time or not floor:
            return "-"
        return f"{time:.1f} {floor / time:4.0%}{'!' if floor < CLIFF * time else ' '}"

    print(f"\n{report.device}, target {report.target}")
    rows = {str(case): [describe(case, part).rjust(13) for part in parts] for case in cases}
    print_table("Microseconds, share of the limit", [part.rjust(13) for part in parts], rows)
    print(f"\n! marks a share under {CLIFF:.0%}")
    for failure in report.failures:
        print(f"failed: {failure}")


def main() -> int:
    options = parse_options()
    context = vx.Context("cpu" if options.compile_only else "cuda")
    target = options.target or ("sm_90a" if options.compile_only else context.target)
    report = Report(context.name, target)
    report.failures += [f"{side}: skipped" for side in options.skip]
    cases = [SERVE, *(case for axis in options.axes for case in AXES[axis])]

    def load(source: str) -> Any:
        """The driver compiles as it loads, so that is done in parallel too."""
        program = vx.Program(source, target)
        return program if options.compile_only else vx.Module(context, program)

    with ThreadPoolExecutor(os.cpu_count()) as pool, tempfile.TemporaryDirectory() as folder:
        start = functools.cache(lambda source: pool.submit(load, source))
        modules = {
            case: {
                part: start(case.source(part))
                for part in options.parts
                if f"{part} on {case}" not in options.skip
            }
            for case in cases
        }
        if options.compile_only:
            for case, parts in modules.items():
                for part, module in parts.items():
                    if error := module.exception():
                        report.fail(f"compiling {part} on {case}", error)
            return report.close(options.json)

        import cuda_graphs
        import sweep_cuda
        from scoring_cuda import Gather

        try:
            sweep_cuda.run(context, modules, Gather(Path(folder)), report)
        except cuda_graphs.DeviceLostError as lost:
            cuda_graphs.restart_without(lost, report)

    print_report(report, cases, options.parts)
    return report.close(options.json)


if __name__ == "__main__":
    run_command(main)
