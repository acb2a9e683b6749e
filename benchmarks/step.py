#!/usr/bin/env python3
"""Times a sparse decode step and its parts on a GPU, beside the byte floor and the peer stack.

Each side replays a CUDA graph of 24 layers with inputs of their own. The sides take turns, each
result is checked first, and a time is the median of 12 replays. The floors need PyTorch and nvcc,
and the peer stack also Triton and FlashInfer, which compiles for minutes on its first use.
"""

import argparse
import importlib.metadata
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "utils"))

import vortex_ctypes as vx
from report import Report, create_parser, run_command
from step_programs import PARTS, SUMMARIES, StepVariant
from workloads import FEW_REQUESTS, REQUESTS

STAGES = ("scores", "topk", "attention")


def parse_options() -> argparse.Namespace:
    parser = create_parser(__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=REQUESTS | FEW_REQUESTS, default=list(REQUESTS))
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add(
        "--schedule",
        action="append",
        default=[],
        metavar="'STAGE: FIELDS'",
        help=f"also time each part with this schedule for one of {', '.join(STAGES)}",
    )
    add("--no-peers", dest="peers", action="store_false")
    add("--no-floors", dest="floors", action="store_false")
    add("--skip", action="append", default=[], metavar="SIDE", help="leave a side out")
    add("--print", action="store_true", help="print the first workload's functions, and stop")
    return parser.parse_args()


def list_variants(parts: list[str], schedules: list[str]) -> list[StepVariant]:
    choices = [("", "")]
    for text in schedules:
        stage, _, fields = (piece.strip() for piece in text.partition(":"))
        if stage not in STAGES:
            sys.exit(f"error: unknown stage '{stage}'; expected one of {', '.join(STAGES)}")
        choices.append((stage, fields))
    return [
        StepVariant(part, stage, fields)
        for part in parts
        for stage, fields in dict.fromkeys(choices)
        if not stage or stage in PARTS[part][1]
    ]


def compile_all(
    variants: list[StepVariant], workloads: list[str], report: Report
) -> dict[tuple[StepVariant, str], vx.Program]:
    sources = {(v, workload): v.source(workload) for v in variants for workload in workloads}
    with ThreadPoolExecutor(4) as pool:
        jobs = {s: pool.submit(vx.Program, s, report.target) for s in set(sources.values())}
    programs = {}
    for (variant, workload), source in sources.items():
        try:
            programs[variant, workload] = program = jobs[source].result()
        except vx.CompileError as error:
            if workload == workloads[0]:
                report.fail(f"compiling {variant.name}", error)
            continue
        if workload == workloads[0]:
            report.compile_seconds[variant.name] = program.compile_seconds
            print(*program.diagnostics, sep="", end="")
    return programs


def print_report(report: Report, variants: list[StepVariant], workloads: list[str]) -> None:
    print()
    for side, chosen in report.configurations.items():
        if "<" not in side:
            print(f"{side}: {'; '.join(dict.fromkeys(chosen.values()))}")
    report.print_times(workloads)
    limits = {
        v.name: (v.name, f"gather of {len(SUMMARIES[PARTS[v.part][0]])}")
        for v in variants
        if PARTS[v.part][1] == ("scores",)
    }
    report.print_ratios("Time over the gather limit", limits, workloads, worst=max)
    floors = {v.name: (v.name, f"floor {v.part}") for v in variants}
    report.print_ratios("Time over the byte floor", floors, workloads, worst=max)
    peers = {v.name: (f"peer {v.part}", v.name) for v in variants}
    report.print_ratios("Speed against the peers", peers, workloads, worst=min)
    for failure in report.failures:
        print(f"failed: {failure}")


def main() -> int:
    options = parse_options()
    os.environ["VORTEX_CACHE_DIR"] = os.devnull  # Compile times are reported.
    variants = list_variants(options.parts, options.schedule)
    if options.print:
        print(*(v.source(options.workloads[0]) for v in variants), sep="// -----\n", end="")
        return 0
    context = vx.Context("cpu" if options.compile_only else "cuda")
    target = options.target or ("sm_90a" if options.compile_only else context.target)
    report = Report(context.name, target, {"python": sys.version.split()[0]})
    report.failures += [f"{side}: skipped" for side in options.skip]

    with tempfile.TemporaryDirectory() as folder:
        if options.compile_only:
            compile_all(variants, options.workloads, report)
        else:
            import cuda_graphs
            import step_cuda
            from scoring_cuda import Gather

            gather = Gather(Path(folder)) if options.floors else None
            programs = compile_all(variants, options.workloads, report)
            try:
                step_cuda.run(context, programs, options, gather, report)
            except cuda_graphs.DeviceLostError as lost:
                cuda_graphs.restart_without(lost, report)
    for module, package in (("triton_kernels", "triton"), ("flashinfer", "flashinfer-python")):
        if module in sys.modules:
            report.versions[package] = importlib.metadata.version(package)

    print_report(report, variants, options.workloads)
    return report.close(options.json)


if __name__ == "__main__":
    run_command(main)
