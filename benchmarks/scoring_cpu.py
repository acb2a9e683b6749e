"""Times Vortex on the CPU, beside a threaded streaming read of the same bytes."""

import ctypes
import itertools
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

import vortex_ctypes as vx
from report import Report, WrongResultError
from scores import FORMULAS, LINE, Variant
from workloads import CENTROID_BYTES, HEAD_SIZE, REPLAYS, TOLERANCE, make_indptr

MEGABYTE = 1 << 20
MAX_LAYERS = 24


class Inputs:
    """Enough layers to defeat the cache. They hold equal values, each in memory of its own."""

    def __init__(self, context: vx.Context, workload: str, pools: int) -> None:
        self.context, self.rng = context, np.random.default_rng(0)
        self.indptr = make_indptr(workload)
        self.rows, self.pages = self.indptr.size - 1, int(self.indptr[-1])
        self.bytes = self.pages * CENTROID_BYTES
        cache = max(context.cache_bytes, 64 * MEGABYTE)
        self.layers = min(MAX_LAYERS, max(4, -(-6 * cache // self.bytes)))
        self.indices = [self.rng.permutation(self.pages) for _ in range(self.layers)]
        self.values = [self.random(self.pages, 1, HEAD_SIZE) for _ in range(pools)]
        self.pools = [[context.upload(v) for v in self.values] for _ in range(self.layers)]

    def random(self, *shape: int) -> vx.Array:
        return self.rng.standard_normal(shape, np.float32).astype(ml_dtypes.bfloat16)

    def score(self, formula: str, queries: vx.Array, layer: int) -> vx.Array:
        rows, score = [], FORMULAS[formula]
        for q, (begin, end) in zip(queries, itertools.pairwise(self.indptr), strict=True):
            ids = self.indices[layer][begin:end]
            tiles = [q[None], *(pool[ids] for pool in self.values[: len(score.pools)])]
            age = np.arange(end - begin, 0, -1)
            rows.append(score.compute(np, age, *(x.astype(np.float64) for x in tiles)).ravel())
        return np.concatenate(rows)


def vortex_side(program: vx.Program, formula: str, inputs: Inputs) -> tuple[Callable[[], Any], str]:
    context, heads, pools = inputs.context, FORMULAS[formula].heads, len(FORMULAS[formula].pools)
    module = vx.Module(context, program)
    profile = vx.Profile(module, formula, rows=inputs.rows, pages=inputs.pages)
    queries = inputs.random(inputs.rows, heads, HEAD_SIZE)
    poison = np.full((inputs.pages, *module.parameters(formula)[-1].tile), np.nan, np.float32)
    calls = []
    for indices, tensors in zip(inputs.indices, inputs.pools, strict=True):
        table = vx.PageTable.create(context, inputs.indptr, indices, page_size=16)
        scores = context.upload(poison)
        calls.append(vx.Call(profile, [table, context.upload(queries), *tensors[:pools], scores]))

    def run_layers() -> None:
        for call in calls:
            call.execute()

    run_layers()
    want = inputs.score(formula, queries, -1)
    error = np.linalg.norm(context.download(scores).ravel() - want) / np.linalg.norm(want)
    if not error <= TOLERANCE:
        raise WrongResultError(f"the relative error is {error:.3g}")
    return run_layers, f"{profile.workspace_bytes} B of workspace"


def build_stream_read(folder: Path) -> Any:
    path, source = folder / "stream.so", Path(__file__).with_name("stream.c")
    flags = ["-O3", "-march=native", "-pthread", "-shared", "-fPIC"]
    # scripts/build installs clang-22, which provides no `cc`.
    compiler = os.environ.get("CC") or shutil.which("cc") or "clang-22"
    subprocess.run([compiler, *flags, source, "-o", path], check=True)
    read = ctypes.CDLL(str(path)).streamRead
    read.restype, read.argtypes = ctypes.c_uint64, [ctypes.c_void_p] * 2 + [ctypes.c_int64] * 3
    return read


def stream_side(
    read: Any, pools: int, inputs: Inputs, gather: bool = False
) -> tuple[Callable[[], Any], str]:
    addresses = [tensor.address for tensors in inputs.pools for tensor in tensors[:pools]]
    buffers = (ctypes.c_void_p * len(addresses))(*addresses)
    size = inputs.bytes // MEGABYTE * MEGABYTE

    # Whole megabytes of pages, in the table's order.
    orders = [ids[ids < size // CENTROID_BYTES].astype(np.int32) for ids in inputs.indices]

    def run_layers() -> int:
        tables = (ctypes.c_void_p * len(orders))(*(order.ctypes.data for order in orders))
        threads = inputs.context.processors
        return int(read(buffers, tables if gather else None, len(buffers), size, threads))

    words = [values.ravel().view(np.uint64)[: size // 8] for values in inputs.values[:pools]]
    if run_layers() != sum(int(w.sum()) for w in words) * inputs.layers % 2**64:
        raise WrongResultError("the checksum is wrong")
    return run_layers, f"{inputs.layers} layers"


def run(
    context: vx.Context,
    programs: dict[Variant, vx.Program],
    options: Any,
    folder: Path,
    report: Report,
) -> None:
    read = build_stream_read(folder)
    for workload in options.workloads:
        pools = max(len(FORMULAS[formula].pools) for formula in options.formulas)
        inputs = Inputs(context, workload, pools)
        sides = {
            "stream": stream_side(read, 1, inputs),
            "gather": stream_side(read, 1, inputs, gather=True),
        }
        if pools == 2:
            sides["stream, two pools"] = stream_side(read, 2, inputs)
        for variant, program in programs.items():
            if set(FORMULAS[variant.formula].pools) != {LINE}:
                report.fail(variant.name, "on the CPU, only pools of one line are timed")
                continue
            try:
                sides[variant.name] = vortex_side(program, variant.formula, inputs)
            except (vx.VortexError, WrongResultError) as error:
                report.fail(f"{variant.name} on {workload}", error)
        times: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(REPLAYS):
            for name, (run_layers, _label) in sides.items():
                time.sleep(0.005)  # Lets the other side's threads stop spinning.
                start = time.perf_counter()
                run_layers()
                times[name].append((time.perf_counter() - start) * 1e6 / inputs.layers)
        for name, (_run_layers, label) in sides.items():
            report.add(workload, name, statistics.median(times[name]), label)
        report.finish(workload)
