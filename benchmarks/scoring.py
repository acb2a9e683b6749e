#!/usr/bin/env python3
"""Times page scoring on four workloads, beside the memory's limit and a tuned Triton kernel.

On a GPU, each side replays a CUDA graph of 24 layers with inputs of their own. The sides take
turns, each result is checked first, and a time is the median of 12 replays. The peers need
PyTorch, Triton and nvcc. On the CPU, the peer is a streaming read on as many threads.
"""

import argparse
import importlib.metadata
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "utils"))

import vortex_ctypes as vx
from report import Report, cells, create_parser, print_table, run_command
from scores import FORMULAS, Variant
from workloads import CENTROID_BYTES, REQUESTS, make_indptr


def parse_options() -> argparse.Namespace:
    parser = create_parser(__doc__)
    add = parser.add_argument
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")
    add("--workloads", nargs="+", choices=REQUESTS, help="by default all, but serve on the CPU")
    add(
        "--schedule",
        action="append",
        default=[],
        metavar="'[FORMULA:] FIELDS'",
        help="also time this schedule, such as 'stages = 3' or 'gemm: mma = false, warps = 4'",
    )
    add("--formulas", nargs="+", choices=FORMULAS, help="by default all, but gemv on the CPU")
    add("--no-triton", dest="triton", action="store_false")
    add("--triton-dependent", action="store_true", help="also give Triton dependent launch")
    add("--reuse", action="store_true", help="give all layers one table and one output (GPU)")
    add("--skip", action="append", default=[], metavar="SIDE", help="leave a side out")
    return parser.parse_args()


def list_variants(formulas: list[str], schedules: list[str]) -> list[Variant]:
    variants = [Variant(formula) for formula in formulas]
    for text in schedules:
        only, _, fields = (part.strip() for part in text.rpartition(":"))
        if only and only not in FORMULAS:
            sys.exit(f"error: unknown formula '{only}'; expected one of {', '.join(FORMULAS)}")
        variants += [Variant(formula, fields) for formula in ([only] if only else formulas)]
    return sorted(dict.fromkeys(variants), key=lambda v: list(FORMULAS).index(v.formula))


def compile_all(variants: list[Variant], report: Report) -> dict[Variant, vx.Program]:
    programs = {}
    for variant in variants:
        try:
            programs[variant] = program = vx.Program(variant.source, report.target)
        except vx.CompileError as error:
            report.fail(f"compiling {variant.name}", error)
            continue
        report.compile_seconds[variant.name] = program.compile_seconds
        print(*program.diagnostics, sep="", end="")
    return programs


def print_report(report: Report, variants: list[Variant], workloads: list[str]) -> None:
    print()
    for side, chosen in report.configurations.items():
        if not side.startswith("vortex") or side in {Variant(f).name for f in FORMULAS}:
            print(f"{side}: {'; '.join(dict.fromkeys(chosen.values()))}")
    report.print_times(workloads)

    limit = "stream" if report.target == "cpu" else "gather"
    if times := report.microseconds.get(limit):
        rates = {w: make_indptr(w)[-1] * CENTROID_BYTES / t / 1e3 for w, t in times.items()}
        print_table("GB/s", workloads, {limit: cells(rates, workloads, 0)})
    pairs = {v.name: (v.name, FORMULAS[v.formula].limit.replace("gather", limit)) for v in variants}
    report.print_ratios(f"Time over the {limit} limit", pairs, workloads, worst=max)
    for suffix in ("", ", dependent launch"):
        pairs = {v.name: (f"triton {v.formula}{suffix}", v.name) for v in variants}
        report.print_ratios(f"Speed against Triton{suffix}", pairs, workloads, worst=min)
    for failure in report.failures:
        print(f"failed: {failure}")


def main() -> int:
    options = parse_options()
    os.environ["VORTEX_CACHE_DIR"] = os.devnull  # Compile times are reported.
    context = vx.open_context("cpu" if options.compile_only else options.device)
    on_gpu = context.device == "cuda"
    device = context.name if on_gpu else f"{context.name}, {context.processors} threads"
    report = Report(device, options.target or context.target, {"python": sys.version.split()[0]})
    report.failures += [f"{side}: skipped" for side in options.skip]
    formulas = options.formulas or (["gemv"] if report.target == "cpu" else list(FORMULAS))
    variants = list_variants(formulas, options.schedule)
    options.formulas = list(dict.fromkeys(variant.formula for variant in variants))
    options.workloads = options.workloads or (list(REQUESTS) if on_gpu else ["serve"])
    programs = compile_all([v for v in variants if v.name not in options.skip], report)

    with tempfile.TemporaryDirectory() as folder:
        if on_gpu:
            import cuda_graphs
            import scoring_cuda

            try:
                scoring_cuda.run(context, programs, options, Path(folder), report)
            except cuda_graphs.DeviceLostError as lost:
                cuda_graphs.restart_without(lost, report)
            if any(side.startswith("triton") for side in report.microseconds):
                report.versions["triton"] = importlib.metadata.version("triton")
        elif not options.compile_only:
            import scoring_cpu

            scoring_cpu.run(context, programs, options, Path(folder), report)

    print_report(report, variants, options.workloads)
    return report.close(options.json)


if __name__ == "__main__":
    run_command(main)
