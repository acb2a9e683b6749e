"""Searches for the fastest schedules, by running the package's own copy of `vortex-run`."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import _native
from ._options import integer, integers, real
from .compiler import Module, PathLike, Tuning, choose_device

#: A flag that stands for an argument of `tune`.
_FLAG = re.compile(r"(?<!\S)--(function|target|rows|pages|tokens|sizes)\b=?")


def _select_gpu(device: str) -> dict[str, str]:
    """An environment in which `device` is the first GPU."""
    if device == "cpu":
        return dict(os.environ)
    ordinal, visible = device.removeprefix("cuda:"), os.environ.get("CUDA_VISIBLE_DEVICES")
    name = visible.split(",")[int(ordinal)] if visible else ordinal
    return {**os.environ, "CUDA_VISIBLE_DEVICES": name}


def _run(command: Sequence[str], device: str, progress: bool) -> None:
    lines = []
    with subprocess.Popen(
        command,
        env=_select_gpu(device),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
    ) as process:
        assert process.stderr is not None
        try:
            for line in process.stderr:
                lines.append(line)
                if progress:
                    print(line, end="", file=sys.stderr, flush=True)
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        errors = [line.partition("error: ")[2].strip() for line in lines if "error: " in line]
        message = _FLAG.sub(r"\1=", "\n".join(errors))
        raise RuntimeError(message or f"the tuner ended with status {process.returncode}")


def tune(
    source: str,
    path: PathLike,
    device: object = "auto",
    *,
    function: str | None = None,
    target: str | None = None,
    seconds: float = 60,
    rows: int = 8,
    pages: int = 1024,
    tokens: int = 64,
    sizes: Sequence[int] = (),
    progress: bool = True,
) -> Module:
    """Tunes a function of MLIR text, saves the result in the tuning file, and compiles with it.

    The inputs are random. Each table has `pages` in all, in `rows` rows of one length. `tokens` is
    the number of slots, and `sizes` are the dynamic sizes of dense tensors. The search runs in a
    process of its own, and shows its progress on standard error.
    """
    seconds = real(seconds, "seconds")
    if seconds <= 0:
        raise ValueError(f"'seconds' must be positive, but is {seconds:g}")
    name = choose_device(device)
    flags = {
        "tuning": Path(path).absolute(),
        "tune-seconds": seconds,
        "device": name.partition(":")[0],
        "function": function,
        "target": target,
        "rows": integer(rows, "rows"),
        "pages": integer(pages, "pages"),
        "tokens": integer(tokens, "tokens"),
        "sizes": ",".join(map(str, integers(sizes, "sizes"))) or None,
    }
    # A faulty program raises the same error as anywhere else.
    Module(source, name, target, "<source>", {})
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".mlir") as file:
        file.write(source)
        file.flush()
        command = [str(Path(_native.__file__).with_name("vortex-run")), "--tune", "--even-rows"]
        command += [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
        _run([*command, file.name], name, progress)
    return Module(source, name, target, "<source>", {}, Tuning.read(path))
