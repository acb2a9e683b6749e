"""Runs clang-tidy in parallel, skipping files that have passed with the same content."""

import argparse
import contextlib
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vortex-tidy"


@dataclass
class Unit:
    """A source file and how it is compiled."""

    file: Path
    directory: Path
    command: list[str]


def read_units() -> dict[Path, Unit]:
    units = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        command = shlex.split(entry["command"])
        output = command.index("-o")
        del command[output : output + 2]
        file = Path(entry["file"]).resolve()
        units[file] = Unit(file, Path(entry["directory"]), command)
    return units


def digest(data: bytes) -> str:
    """Hashes data to the same value in every clone."""
    return hashlib.sha256(data.replace(bytes(ROOT), b"")).hexdigest()


@functools.cache
def digest_file(path: Path) -> str:
    return digest(path.read_bytes())


def cache_key(unit: Unit, tool: str) -> str | None:
    """Hashes all that the result depends on. None if the file cannot be preprocessed."""
    rule = subprocess.run(
        [*unit.command, "-M", "-MT", "target"], cwd=unit.directory, capture_output=True, text=True
    )
    if rule.returncode != 0:
        return None
    try:
        names = shlex.split(rule.stdout.replace("\\\n", " "))[1:]
        inputs = [unit.directory / name for name in names if not name.endswith(".pch")]
        inputs += [path for folder in unit.file.parents for path in folder.glob(".clang-tidy")]
        contents = [digest_file(path) for path in inputs]
    except (OSError, ValueError):
        return None
    version = digest_file(Path(tool))
    return digest("\0".join([version, *unit.command, *contents]).encode())


def check(unit: Unit, tool: str, options: list[str]) -> bool:
    key = cache_key(unit, tool)
    if key and (CACHE / key).exists():
        return True
    result = subprocess.run(
        [tool, *options, "--quiet", "-p", BUILD, unit.file], capture_output=True
    )
    if result.returncode != 0:
        print((result.stdout + result.stderr).decode(errors="replace"), flush=True)
        return False
    if key:
        # A cache that cannot be written only costs time.
        with contextlib.suppress(OSError):
            CACHE.mkdir(parents=True, exist_ok=True)
            (CACHE / key).touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", required=True, help="the path of clang-tidy")
    parser.add_argument("--load", type=Path, help="a plugin for clang-tidy")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("files", nargs="+", type=Path, help="headers are checked with their users")
    arguments = parser.parse_args()

    units = read_units()
    files = [file.resolve() for file in arguments.files if file.suffix != ".h"]
    for file in files:
        if file not in units:
            print(f"skipped {file}, which this configuration does not compile")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        options = [f"--load={arguments.load.resolve()}"] if arguments.load else []
        run = functools.partial(check, tool=arguments.clang_tidy, options=options)
        passed = list(pool.map(run, [units[file] for file in files if file in units]))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
