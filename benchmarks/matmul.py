#!/usr/bin/env python3
"""Times `A x transpose(B)` on a GPU, beside cuBLAS through PyTorch.

Each side replays a CUDA graph of several layers, with so many inputs of their own that L2 serves
nothing. Each result is checked first. The sides take turns in bursts of three replays, with rests
that keep the card under its power limit, and a time is the median of all replays.
"""

import argparse
import itertools
import os
import re
import statistics
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "utils"))

import vortex_ctypes as vx
from dense_workloads import (
    DEFAULT_GROUPS,
    EPILOGUES,
    GROUPS,
    PEER,
    TYPES,
    Shape,
    Workload,
    side_name,
)
from report import Report, create_parser, print_table, run_command


def parse_shapes(text: str) -> list[Shape]:
    if text in GROUPS:
        return GROUPS[text]
    if not re.fullmatch(r"[1-9]\d*(x[1-9]\d*){2}", text):
        raise argparse.ArgumentTypeError(f"expected MxNxK or {', '.join(GROUPS)}, not '{text}'")
    return [Shape(*map(int, text.split("x")))]


def parse_options() -> argparse.Namespace:
    parser = create_parser(__doc__)
    add = parser.add_argument
    add(
        "--shapes",
        nargs="+",
        type=parse_shapes,
        default=[GROUPS[name] for name in DEFAULT_GROUPS],
        metavar="SHAPE",
        help=f"MxNxK, or a group: {', '.join(GROUPS)}; by default all but the last",
    )
    add(
        "--epilogues",
        nargs="+",
        choices=EPILOGUES,
        default=["none", "gelu"],
        help="by default none and gelu; each activation follows a bias, and fast-gelu approximates",
    )
    add(
        "--types",
        nargs="+",
        choices=TYPES,
        default=["bf16", "fp8"],
        help="by default bf16 and fp8; the peer of i8-weights reads them in bf16",
    )
    add(
        "--config",
        action="append",
        default=[],
        metavar="'FIELDS'",
        help="also time this config, such as 'block = [128, 256, 64], stages = 4'",
    )
    add("--dynamic-m", action="store_true", help="compile without knowing the number of rows")
    add("--skip", action="append", default=[], metavar="SIDE", help="leave a side out")
    options = parser.parse_args()
    if options.compile_only and not options.target:
        parser.error("--compile-only needs a --target")
    return options


def collect(
    jobs: dict[tuple[Workload, str], Future[vx.Program]], report: Report
) -> dict[tuple[Workload, str], vx.Program]:
    programs = {}
    for (workload, side), job in jobs.items():
        try:
            programs[workload, side] = program = job.result()
        except vx.CompileError as error:
            report.fail(f"compiling {side} on {workload}", str(error).partition("\n")[0])
            continue
        slowest = max(program.compile_seconds, report.compile_seconds.get(side, 0))
        report.compile_seconds[side] = slowest
        for diagnostic in program.diagnostics:
            print(f"{side} on {workload}:", diagnostic.partition("\n")[0])
    return programs


def print_report(report: Report, sides: list[str], workloads: list[Workload]) -> None:
    versions = map(" ".join, report.versions.items())
    print(f"\n{report.device}, target {report.target}", *versions, sep=", ")
    labels = {side: f"#{number}" for number, side in enumerate(sides)}
    for side, seconds in report.compile_seconds.items():
        print(f"{labels[side]}: {side}, compiled in at most {seconds:.2f} s")

    def time(side: str, workload: Workload) -> float | None:
        return report.microseconds.get(side, {}).get(str(workload))

    def speed(side: str, workload: Workload) -> float | None:
        theirs, ours = time(PEER, workload), time(side, workload)
        return theirs / ours if theirs and ours else None

    def cell(value: float | None, digits: int) -> str:
        return f"{value:.{digits}f}" if value else "-"

    rows = {
        str(w): [cell(time(side, w), 1) for side in [PEER, *sides]]
        + [cell(speed(side, w), 3) for side in sides]
        for w in workloads
        if report.microseconds
    }
    columns = [PEER, *labels.values(), *(f"speed {label}" for label in labels.values())]
    print_table("Microseconds for each layer", columns, rows)

    groups = {
        name: [Workload(shape, "none") for shape in shapes] for name, shapes in GROUPS.items()
    }
    aligned = GROUPS["large"] + GROUPS["small"]
    groups |= {name: [Workload(shape, name) for shape in aligned] for name in EPILOGUES[1:]}
    groups |= {name: [Workload(s, "none", name) for s in aligned] for name in list(TYPES)[1:]}
    rows = {}
    for name, members in groups.items():
        for side in sides:
            if speeds := [value for w in members if (value := speed(side, w))]:
                figures = [cell(f(speeds), 3) for f in (statistics.geometric_mean, min)]
                rows[f"{name} {labels[side]}"] = [*figures, f"{len(speeds)} of {len(members)}"]
    print_table(f"Speed against {PEER}", ["geomean", "worst", "shapes"], rows)
    for failure in report.failures:
        print(f"failed: {failure}")


def main() -> int:
    options = parse_options()
    os.environ["VORTEX_CACHE_DIR"] = os.devnull  # Compile times are reported.
    context = vx.Context("cpu" if options.compile_only else "cuda")
    report = Report(context.name, options.target or context.target)
    report.failures += [f"{side}: skipped" for side in options.skip]
    shapes = dict.fromkeys(shape for group in options.shapes for shape in group)
    workloads = [
        workload
        for types, epilogue, shape in itertools.product(options.types, options.epilogues, shapes)
        if (workload := Workload(shape, epilogue, types)).has_peer
    ]
    configs = {side_name(fields): fields for fields in ["", *options.config]}

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = {
            (workload, side): pool.submit(
                vx.Program, workload.source(fields, options.dynamic_m), report.target
            )
            for workload in workloads
            for side, fields in configs.items()
            if side not in options.skip
        }
        if not options.compile_only:
            import cuda_graphs
            import matmul_cuda
        programs = collect(jobs, report)

    if not options.compile_only:
        try:
            matmul_cuda.run(context, programs, workloads, report)
        except cuda_graphs.DeviceLostError as lost:
            cuda_graphs.restart_without(lost, report)

    print_report(report, list(configs), workloads)
    return report.close(options.json)


if __name__ == "__main__":
    run_command(main)
