#!/usr/bin/env python3
"""Makes the tables of docs/performance.md, and the README's chart.

`measure` runs benchmarks on a GPU, and keeps their reports in docs/performance.json. The reports
of parts that are not named stay as they are. `render` needs only that file and Matplotlib.
"""

import argparse
import datetime
import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "utils"))

#: For each part, the benchmark that measures it.
PARTS = {
    "scoring": "scoring.py --device cuda",
    "step": "step.py --parts attention centroid-step quest-step dense-attention",
    "few": "step.py --parts attention centroid-step --workloads one two four",
    "matmul": "matmul.py",
    "models": "matmul.py --shapes models --epilogues none --types bf16",
    "sm_80": "matmul.py --target sm_80 --shapes 4096x4096x4096 --epilogues none --types bf16",
    "sweep": "sweep.py",
}
DEFAULT_PARTS = ["scoring", "step", "matmul"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", help="the folder to work in")
    commands = parser.add_subparsers(dest="command", required=True)
    measure = commands.add_parser("measure", help="run benchmarks, and keep their reports")
    measure.add_argument(
        "parts", nargs="*", help=f"among {', '.join(PARTS)}; by default {', '.join(DEFAULT_PARTS)}"
    )
    keep = commands.add_parser("keep", help="keep a report that a part's benchmark has written")
    keep.add_argument("part", choices=PARTS)
    keep.add_argument("report", type=Path, help="the file that was given to --json")
    commands.add_parser("render", help="rewrite the tables and the chart")
    options = parser.parse_args()
    if unknown := set(getattr(options, "parts", ())) - set(PARTS):
        parser.error(f"unknown part '{min(unknown)}'; expected one of {', '.join(PARTS)}")
    return options


def keep(results: Path, part: str, path: Path) -> bool:
    """Replaces a part's report, and returns whether the new one is free of failures."""
    report = json.loads(path.read_text())
    if not isinstance(report, dict) or not report.get("microseconds"):
        raise ValueError(f"the report of '{part}' has no times")
    report["date"] = datetime.date.today().isoformat()
    for times in report["microseconds"].values():
        times.update({workload: round(value, 3) for workload, value in times.items()})
    reports: dict[str, Any] = json.loads(results.read_text()) if results.exists() else {}
    reports[part] = report
    ordered = {name: reports[name] for name in PARTS if name in reports}
    results.write_text(json.dumps(ordered, indent=1) + "\n")
    return not report["failures"]


def measure(results: Path, part: str) -> bool:
    script, *arguments = shlex.split(PARTS[part])
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.json"
        command = [sys.executable, str(ROOT / "benchmarks" / script), *arguments, f"--json={path}"]
        subprocess.run(command, check=False)
        try:
            passed = keep(results, part, path)
        except (FileNotFoundError, ValueError):
            print(f"== {part}: measured nothing, so any earlier report stays", flush=True)
            return False
    print(f"== {part}: {time.monotonic() - start:.0f} s" + ", with failures" * (not passed))
    sys.stdout.flush()
    return passed


def render(docs: Path, results: Path) -> None:
    import publish_chart
    import publish_tables

    reports = publish_tables.read_reports(results)
    page = docs / "performance.md"
    page.write_text(publish_tables.fill(page.read_text(), reports))
    publish_chart.draw(reports, docs / "performance.png")


def main() -> int:
    options = parse_options()
    results = options.docs / "performance.json"
    if options.command == "render":
        render(options.docs, results)
        return 0
    if options.command == "keep":
        return 0 if keep(results, options.part, options.report) else 1
    options.docs.mkdir(parents=True, exist_ok=True)
    failed = [part for part in options.parts or DEFAULT_PARTS if not measure(results, part)]
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
