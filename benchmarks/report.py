"""Collects and prints a benchmark's results."""

import argparse
import json
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import vortex_ctypes as vx


class WrongResultError(Exception):
    pass


@dataclass
class Report:
    device: str
    target: str
    versions: dict[str, str] = field(default_factory=dict)
    compile_seconds: dict[str, float] = field(default_factory=dict)
    #: For each layer; by side, then by workload.
    microseconds: dict[str, dict[str, float]] = field(default_factory=dict)
    configurations: dict[str, dict[str, str]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def add(self, workload: str, side: str, microseconds: float, configuration: str) -> None:
        self.microseconds.setdefault(side, {})[workload] = microseconds
        self.configurations.setdefault(side, {})[workload] = configuration

    def fail(self, what: str, error: object) -> None:
        self.failures.append(f"{what}: {str(error).strip()[:400]}")
        print(f"failed: {self.failures[-1]}", flush=True)

    def finish(self, workload: str) -> None:
        """Shows progress, with the times in the order of the final table."""
        times = (f"{t[workload]:.1f}" if workload in t else "-" for t in self.microseconds.values())
        print(f"{workload}: {' '.join(times)}", flush=True)

    def close(self, path: Path | None) -> int:
        """Writes the results as JSON if there is a path, and returns the exit status."""
        if path:
            path.write_text(json.dumps(asdict(self), indent=2) + "\n")
        return 1 if self.failures else 0

    def print_times(self, workloads: list[str]) -> None:
        versions = map(" ".join, self.versions.items())
        print(f"\n{self.device}, target {self.target}", *versions, sep=", ")
        rows = {side: cells(times, workloads, 2) for side, times in self.microseconds.items()}
        for side, seconds in self.compile_seconds.items():
            rows.setdefault(side, cells({}, workloads, 0)).append(f"{seconds:.2f} s")
        print_table("Microseconds for each layer", [*workloads, "compile"], rows)

    def print_ratios(
        self,
        title: str,
        pairs: Mapping[str, tuple[str, str]],
        workloads: list[str],
        worst: Callable[[Iterable[float]], float],
    ) -> None:
        """Prints a line for each pair of sides that ran: the first's time over the second's."""
        rows = {}
        for name, pair in pairs.items():
            over, under = (self.microseconds.get(side, {}) for side in pair)
            if values := {w: over[w] / under[w] for w in over if w in under}:
                summary = (statistics.geometric_mean(values.values()), worst(values.values()))
                rows[name] = [*cells(values, workloads, 3), *(f"{x:.3f}" for x in summary)]
        print_table(title, [*workloads, "geomean", "worst"], rows)


def cells(values: Mapping[str, float], workloads: list[str], digits: int) -> list[str]:
    return [f"{values[w]:.{digits}f}" if w in values else "-" for w in workloads]


def print_table(title: str, columns: list[str], rows: Mapping[str, list[str]]) -> None:
    if not rows:
        return
    width = max(map(len, [title, *rows]))
    print()
    for name, cells in [(title, columns), *rows.items()]:
        print(name.ljust(width), *(cell.rjust(8) for cell in cells))


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Has the options of every benchmark that makes a `Report`."""
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--target", help="compile for this target rather than the device's own")
    add("--compile-only", action="store_true", help="stop after compiling; needs no GPU")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    return parser


def run_command(main: Callable[[], int]) -> None:
    try:
        sys.exit(main())
    except (vx.VortexError, FileNotFoundError) as error:
        sys.exit(f"error: {error}")
    except vx.CompileError as error:
        sys.exit(str(error).strip())
