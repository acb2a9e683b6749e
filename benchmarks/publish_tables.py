"""Turns the benchmarks' reports into the tables of the performance page."""

import json
import re
import statistics
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dense_workloads import GROUPS, PEER, Shape, Workload
from scores import FORMULAS
from sweep_cases import CLIFF
from sweep_cases import PARTS as SWEEP_PARTS
from workloads import FEW_REQUESTS, REQUESTS


@dataclass
class Measured:
    """What the page needs of a `Report`. A part that has not been measured is empty."""

    device: str = ""
    date: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    microseconds: dict[str, dict[str, float]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def times(self, side: str) -> dict[str, float]:
        return self.microseconds.get(side, {})

    def ratios(self, over: str, under: str, cases: Iterable[str] = REQUESTS) -> dict[str, float]:
        """One side's time over another's, in those of the cases where both ran."""
        first, second = self.times(over), self.times(under)
        return {c: first[c] / second[c] for c in cases if c in first and c in second}


class Reports(dict[str, Measured]):
    def __missing__(self, part: str) -> Measured:
        return Measured()


def read_reports(path: Path) -> Reports:
    keys = ("device", "date", "versions", "microseconds", "failures")
    reports = json.loads(path.read_text()).items()
    return Reports({part: Measured(**{k: r[k] for k in keys}) for part, r in reports})


@dataclass(frozen=True)
class Contest:
    """Vortex's speed in some cases, which is the peer's time over its own."""

    name: str
    peer: str
    speeds: dict[str, float]


STEPS = {
    "centroid-step": "Centroid step",
    "quest-step": "Quest step",
    "attention": "Attention over the kept pages",
    "dense-attention": "Attention over all pages",
}
MAIN_SHAPES = GROUPS["large"] + GROUPS["small"]


def dense_speeds(
    report: Measured, shapes: Sequence[Shape], epilogue: str = "none", types: str = "bf16"
) -> dict[str, float]:
    return report.ratios(PEER, "vortex", (str(Workload(s, epilogue, types)) for s in shapes))


def list_contests(reports: Reports) -> list[Contest]:
    step, scoring, matmul = reports["step"], reports["scoring"], reports["matmul"]
    contests = [
        Contest(
            name,
            "Triton and FlashInfer" if part.endswith("step") else "FlashInfer",
            step.ratios(f"peer {part}", f"vortex {part}"),
        )
        for part, name in STEPS.items()
    ]
    contests += [
        Contest(f"Scores by {name}", "Triton", scoring.ratios(f"triton {name}", f"vortex {name}"))
        for name in FORMULAS
    ]
    dense = {
        "Matmul, large": dense_speeds(matmul, GROUPS["large"]),
        "Matmul, small": dense_speeds(matmul, GROUPS["small"]),
        "Matmul, odd sizes": dense_speeds(matmul, GROUPS["odd"]),
        "Matmul, bias and GELU": dense_speeds(matmul, MAIN_SHAPES, "gelu"),
        "Matmul, fp8": dense_speeds(matmul, MAIN_SHAPES, types="fp8"),
        "Matmul, layers of models": dense_speeds(reports["models"], GROUPS.get("models", [])),
    }
    contests += [Contest(name, PEER, speeds) for name, speeds in dense.items()]
    return [contest for contest in contests if contest.speeds]


def list_all_contests(reports: Reports) -> list[Contest]:
    """Adds code for an older chip, which the chart leaves out."""
    speeds = dense_speeds(reports["sm_80"], MAIN_SHAPES)
    older = [Contest("Matmul, as `sm_80` code", PEER, speeds)] if speeds else []
    return list_contests(reports) + older


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    if len(lines) == 1:
        return "Not measured."
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def cells(values: Mapping[str, float], cases: Iterable[str], digits: int = 1) -> list[str]:
    return [f"{values[case]:.{digits}f}" if case in values else "" for case in cases]


def summarise(ratios: Mapping[str, float], worst: Callable[[Iterable[float]], float]) -> str:
    if not ratios:
        return ""
    return f"{statistics.geometric_mean(ratios.values()):.2f} ({worst(ratios.values()):.2f})"


def setup_table(reports: Reports) -> str:
    parts: dict[tuple[str, str, str], list[str]] = {}
    for part, report in reports.items():
        versions = ", ".join(f"{k} {v}" for k, v in report.versions.items() if k != "python")
        parts.setdefault((report.device, versions, report.date), []).append(f"`{part}`")
    rows = [[", ".join(names), *setup] for setup, names in parts.items()]
    table = format_table(["Parts", "Card", "Versions", "Measured"], rows)
    failures = [f"- {text.splitlines()[0]}" for r in reports.values() for text in r.failures]
    return "\n".join([table, *["", "These failed:", ""] * bool(failures), *failures])


def summary_table(reports: Reports) -> str:
    rows = [
        [c.name, c.peer, str(len(c.speeds)), summarise(c.speeds, min)]
        for c in list_all_contests(reports)
    ]
    return format_table(["", "Against", "Cases", "Speed (worst)"], rows)


def losses_table(reports: Reports) -> str:
    rows = []
    for contest in list_all_contests(reports):
        ranked = sorted(contest.speeds.items(), key=lambda item: item[1])
        if lost := [f"{case}: {speed:.2f}" for case, speed in ranked if round(speed, 2) < 1]:
            rows.append([contest.name, f"{len(lost)} of {len(ranked)}", "; ".join(lost)])
    return format_table(["", "Slower in", "Speed"], rows) if rows else "No case is slower."


def scoring_table(reports: Reports) -> str:
    report, rows = reports["scoring"], []
    for limit in dict.fromkeys(score.limit for score in FORMULAS.values()):
        names = [name for name, score in FORMULAS.items() if score.limit == limit]
        labels = {limit: f"*Limit: {limit}*"} | {
            f"{who.lower()} {name}": f"{who} `{name}`"
            for name in names
            for who in ("Vortex", "Triton")
        }
        for side, label in labels.items():
            if times := report.times(side):
                over = summarise(report.ratios(side, limit), max) * (side != limit)
                rows.append([label, *cells(times, REQUESTS), over])
    return format_table(["µs", *REQUESTS, "Over the limit (worst)"], rows)


def step_table(reports: Reports, name: str = "step", cases: Collection[str] = REQUESTS) -> str:
    report, rows = reports[name], []
    for part, title in STEPS.items():
        labels = {"vortex": f"**{title}**", "peer": "The peers", "floor": "*Byte floor*"}
        for side, label in labels.items():
            if times := report.times(f"{side} {part}"):
                over = report.ratios(f"{side} {part}", f"floor {part}", cases)
                rows.append([label, *cells(times, cases), summarise(over, max) * (side != "floor")])
    return format_table(["µs", *cases, "Over the floor (worst)"], rows)


def few_table(reports: Reports) -> str:
    return step_table(reports, "few", FEW_REQUESTS)


def dense_table(report: Measured, shapes: Sequence[Shape], kinds: Mapping[str, list[str]]) -> str:
    """`kinds` has the epilogue and the types of each group of columns."""
    rows = []
    for shape in shapes:
        row = []
        for kind in kinds.values():
            case = [str(Workload(shape, *kind))]
            times = (cells(report.times(side), case)[0] for side in (PEER, "vortex"))
            row += ["; ".join(filter(None, times))]
            row += cells(report.ratios(PEER, "vortex", case), case, 2)
        if any(row):
            rows.append([" x ".join(map(str, shape)), *row])
    header = [title for name in kinds for title in (f"{name}, µs: {PEER}; Vortex", "Speed")]
    return format_table(["M x N x K", *header], rows)


def matmul_table(reports: Reports) -> str:
    kinds = {"bf16": ["none"], "Bias and GELU": ["gelu"], "fp8": ["none", "fp8"]}
    return dense_table(reports["matmul"], MAIN_SHAPES + GROUPS["odd"], kinds)


def models_table(reports: Reports) -> str:
    return dense_table(reports["models"], GROUPS.get("models", []), {"bf16": ["none"]})


def sweep_table(reports: Reports) -> str:
    report = reports["sweep"]

    def describe(case: str, part: str) -> str:
        share = report.ratios(f"floor {part}", part, [case]).get(case)
        if share is None:
            return ""
        text = f"{report.times(part)[case]:.1f} ({share:.0%})"
        return f"**{text}**" if share < CLIFF else text

    cases = dict.fromkeys(case for times in report.microseconds.values() for case in times)
    rows = [[f"`{case}`", *(describe(case, part) for part in SWEEP_PARTS)] for case in cases]
    return format_table(["µs (share of the limit)", *SWEEP_PARTS], rows)


TABLES = {
    "setup": setup_table,
    "summary": summary_table,
    "losses": losses_table,
    "scoring": scoring_table,
    "step": step_table,
    "few": few_table,
    "matmul": matmul_table,
    "models": models_table,
    "sweep": sweep_table,
}


def fill(page: str, reports: Reports) -> str:
    """Rewrites all between each `<!-- table NAME -->` and the `<!-- end -->` that follows."""

    def replace(match: re.Match[str]) -> str:
        name = match[1]
        if name not in TABLES:
            raise ValueError(f"unknown table '{name}'; expected one of {', '.join(TABLES)}")
        if match[2] != "end":
            raise ValueError(f"the table '{name}' has no <!-- end -->")
        return f"<!-- table {name} -->\n{TABLES[name](reports)}\n<!-- end -->"

    return re.sub(r"<!-- table (\S+) -->.*?(?:<!-- (.*?) -->|\Z)", replace, page, flags=re.DOTALL)
