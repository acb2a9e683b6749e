"""Collects and prints a benchmark's results."""

from collections.abc import Mapping
from dataclasses import dataclass, field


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


def print_table(title: str, columns: list[str], rows: Mapping[str, list[str]]) -> None:
    if not rows:
        return
    width = max(map(len, [title, *rows]))
    print()
    for name, cells in [(title, columns), *rows.items()]:
        print(name.ljust(width), *(cell.rjust(8) for cell in cells))
