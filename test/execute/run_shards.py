"""Runs the executing tests in parallel processes, optionally under compute-sanitizer.

A test that crashes its process, hangs, or loses the GPU costs only itself: its shard starts again
after it. Unknown options go to pytest; give their values after an equals sign.
"""

import argparse
import collections
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
MOST_FAILURES_SHOWN = 25
FINE = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


class Shard:
    def __init__(self, index, folder, options, pytest_options):
        self.options = options
        self.log, self.journal = Path(folder, f"{index}.log"), Path(folder, f"{index}.jsonl")
        self.journal.write_text("")
        self.command = [sys.executable, "-m", "pytest", "-v", "--tb=short", HERE / options.tests]
        self.command += ["-p", "no:cacheprovider", f"--shard={index}/{options.jobs}"]
        self.command += [f"--journal={self.journal}", *pytest_options]
        if options.sanitizer:
            self.findings = Path(tempfile.mkdtemp(dir=folder))
            sanitizer = [*sanitizer_command(options.sanitizer), f"--log-file={self.findings}/%p"]
            self.command = [*sanitizer, *self.command, "--no-guards", "-m", "not plain_driver"]
        self.process = None
        self.problems = []

    def entries(self):
        return [json.loads(line) for line in self.journal.read_text().splitlines()]

    def run(self):
        while True:
            before = len(self.entries())
            status = self.run_once()
            entries = self.entries()[before:]
            if status is None:
                self.problems.append("ran out of time")
            elif not entries or status == pytest.ExitCode.USAGE_ERROR:
                self.problems.append(f"did not start:\n{self.log.read_text()[-1500:]}")
            elif entries[-1]["outcome"] != "finished":
                continue
            elif status not in FINE and not any(e["outcome"] == "failed" for e in entries):
                self.problems.append(f"ended with status {status}")
            return

    def run_once(self):
        environment = os.environ | {
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONUNBUFFERED": "1",
        }
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, env=environment, stdout=log, stderr=log, process_group=0
            )
        try:
            return self.process.wait(max(0, self.options.deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            self.stop()
            return None

    def stop(self):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def read_findings(self):
        """Anything but the banner and a count of zero is a problem, and so is no count."""
        text = "".join(path.read_text(errors="replace") for path in self.findings.iterdir())
        with self.log.open("a") as log:
            log.write(text)
        lines = [line.lstrip("= ") for line in text.splitlines()]
        lines = [line for line in lines if line not in ("", "COMPUTE-SANITIZER")]
        if not lines or not all(re.match(r"\w+ SUMMARY: 0 ", line) for line in lines):
            self.problems.append("is not clean:\n  " + "\n  ".join(lines[:6]))


def sanitizer_command(tool):
    cuda = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=cuda)
    if not program:
        sys.exit("error: compute-sanitizer is missing")
    command = [program, f"--tool={tool}", "--print-limit=20", "--show-backtrace=device"]
    return command + ["--padding=1024"] * (tool == "memcheck")


def summarise(shards, seconds):
    """Prints the outcome, and returns whether it is a success."""
    tests = {}
    for entry in (entry for shard in shards for entry in shard.entries() if entry["test"]):
        if tests.get(entry["test"], {}).get("outcome") != "failed":
            tests[entry["test"]] = entry
    bad = sorted((name, e) for name, e in tests.items() if e["outcome"] in ("failed", "crashed"))
    for name, entry in bad[:MOST_FAILURES_SHOWN]:
        detail = " ".join(entry["detail"].split())[:200]
        print(f"{entry['outcome']}: {name.partition('::')[2]} {detail}")
    problems = [(i, problem) for i, shard in enumerate(shards) for problem in shard.problems]
    for index, problem in problems[:4]:
        print(f"shard {index} {problem}")

    counts = collections.Counter(entry["outcome"] for entry in tests.values())
    parts = [f"{count} {outcome}" for outcome, count in sorted(counts.items())] or ["no tests"]
    if problems:
        parts.append(f"problems in {len(dict(problems))} of {len(shards)} shards")
    elif shards[0].options.sanitizer:
        parts.append(f"{shards[0].options.sanitizer} clean")
    print(f"{', '.join(parts)} in {seconds:.0f} s")
    return bool(tests) and not bad and not problems


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--tests", default="", metavar="FILE", help="one file of this folder")
    parser.add_argument("--sanitizer", choices=["memcheck", "racecheck", "synccheck"])
    parser.add_argument("--seconds", type=float, default=3600, help="limits the whole run")
    parser.add_argument("--logs", type=Path, help="gets a .log with all of pytest's output")
    options, pytest_options = parser.parse_known_args()

    start = time.monotonic()
    options.deadline = start + options.seconds
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        shards = [Shard(i, folder, options, pytest_options) for i in range(options.jobs)]
        try:
            list(pool.map(Shard.run, shards))
        finally:
            options.deadline = 0
            for shard in shards:
                shard.stop()
        for shard in shards if options.sanitizer else []:
            shard.read_findings()
        success = summarise(shards, time.monotonic() - start)
        if options.logs or not success:
            path = Path(options.logs or tempfile.mkdtemp(), f"{options.sanitizer or 'suite'}.log")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"".join(shard.log.read_bytes() for shard in shards))
            print(f"The full output is in {path}")
    return 0 if success else 1


if __name__ == "__main__":
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    sys.exit(main())
