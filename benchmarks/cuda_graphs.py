"""Captures the sides of a GPU benchmark as CUDA graphs, and survives a side that faults."""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import ml_dtypes
import numpy as np
import torch

import vortex_ctypes as vx
from report import Report

LAYERS = 24


class DeviceLostError(Exception):
    """The named side faulted, after which CUDA refuses all work in this process."""


def restart_without(lost: DeviceLostError, report: Report) -> NoReturn:
    report.fail(f"{lost} faulted; starting again without it", lost.__cause__)
    os.execv(sys.executable, [sys.executable, *sys.argv, f"--skip={lost}"])


def begin(report: Report) -> None:
    report.versions.update(torch=torch.__version__, cuda=str(torch.version.cuda))
    torch.manual_seed(0)
    # The default stream cannot be captured.
    torch.cuda.set_stream(torch.cuda.Stream())


def describe(tensor: Any) -> vx.Tensor:
    dtypes = {
        torch.bfloat16: ml_dtypes.bfloat16,
        torch.float8_e4m3fn: ml_dtypes.float8_e4m3fn,
        torch.float32: np.float32,
        torch.int8: np.int8,
        torch.int32: np.int32,
        torch.int64: np.int64,
    }
    return vx.Tensor(
        tensor.data_ptr(), "cuda", dtypes[tensor.dtype], tuple(tensor.shape), owner=tensor
    )


def current_stream() -> int:
    return int(torch.cuda.current_stream().cuda_stream)


def capture(launch: Callable[[int], object], layers: int = LAYERS) -> Any:
    """Returns a graph that runs `launch` for each layer."""
    launch(0)  # Compiles and loads, which a capture must not.
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(capture_error_mode="relaxed")
    try:
        for layer in range(layers):
            launch(layer)
    finally:
        graph.capture_end()
    return graph


@dataclass
class Candidate:
    """One configuration of a side, captured and checked."""

    label: str
    graph: Any
    #: Whatever the graph refers to.
    needs: object = None


def try_candidates(name: str, side: Iterator[Candidate]) -> list[Candidate]:
    """Returns a side's configurations up to the first that fails, if any does."""
    candidates: list[Candidate] = []
    try:
        candidates.extend(side)
    except Exception as error:
        try:
            torch.cuda.synchronize()
        except RuntimeError:
            raise DeviceLostError(name) from error
        if not candidates:
            raise
        print(f"{name}: tuning stopped after {candidates[-1].label}: {error}", flush=True)
    return candidates
