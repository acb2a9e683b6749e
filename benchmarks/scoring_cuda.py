"""Times Vortex on a GPU, beside the gather limit and Triton."""

import ctypes
import functools
import itertools
import shutil
import statistics
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
import torch

import vortex_ctypes as vx
from cuda_graphs import (
    LAYERS,
    Candidate,
    DeviceLostError,
    begin,
    capture,
    current_stream,
    describe,
    try_candidates,
)
from report import Report, WrongResultError
from scores import FORMULAS, Variant
from workloads import GROUP, HEAD_SIZE, REPLAYS, TOLERANCE, make_indptr

TRITON_FORMULAS = ("gemv", "gemm", "quest")


class Inputs:
    """Every layer's tensors for one workload, with the results to expect."""

    def __init__(self, workload: str, formulas: set[str], reuse: bool) -> None:
        self.host_indptr = make_indptr(workload)
        self.rows, self.pages = self.host_indptr.size - 1, int(self.host_indptr[-1])

        def each_layer(make: Callable[[], Any], shared: bool = False) -> list[Any]:
            return [make()] * LAYERS if shared else [make() for _ in range(LAYERS)]

        def random(*shape: int) -> list[Any]:
            return each_layer(lambda: torch.randn(shape, device="cuda", dtype=torch.bfloat16))

        self.reuse = reuse
        self.indptr = each_layer(lambda: torch.from_numpy(self.host_indptr).cuda(), reuse)
        self.indices = each_layer(
            lambda: torch.randperm(self.pages, device="cuda", dtype=torch.int32), reuse
        )
        pool = functools.cache(lambda _number, tile: random(self.pages, *tile))
        #: For each formula, each layer's part of each pool.
        self.pools = {
            f: [pool(*numbered) for numbered in enumerate(FORMULAS[f].pools)]
            for f in sorted(formulas)
        }
        self.queries = {
            f: random(self.rows, FORMULAS[f].heads, HEAD_SIZE) for f in sorted(formulas)
        }
        self.want = {f: torch.stack([self._score(f, i) for i in range(LAYERS)]) for f in formulas}
        self.scores = {
            formula: each_layer(functools.partial(torch.empty_like, want[0].float()), reuse)
            for formula, want in self.want.items()
        }

    def _score(self, formula: str, layer: int) -> Any:
        rows = torch.repeat_interleave(self.indptr[layer].diff().long(), output_size=self.pages)
        ids = self.indices[layer].long()
        age = self.indptr[layer][rows + 1] - torch.arange(self.pages, device="cuda")
        tiles = [self.queries[formula][layer][rows], *(p[layer][ids] for p in self.pools[formula])]
        scores = FORMULAS[formula].compute(torch, age.double(), *(x.double() for x in tiles))
        return scores.reshape(self.pages, 1, -1)

    def check(self, formula: str, run: Callable[[], None]) -> None:
        for scores in self.scores[formula]:
            scores.fill_(float("nan"))
        run()
        kept = slice(-1, None) if self.reuse else slice(None)
        got, want = torch.stack(self.scores[formula][kept]), self.want[formula][kept]
        error = float(((got - want).flatten(1).norm(dim=1) / want.flatten(1).norm(dim=1)).max())
        if not error <= TOLERANCE:
            raise WrongResultError(f"the relative error is {error:.3g}")


def measure(candidates: Sequence[Candidate], replays: int) -> list[float]:
    """Replays the graphs in turn, and returns the median microseconds for a layer of each."""
    events = []
    # The first round warms up, and lets the host get ahead of the device.
    for candidate in [*candidates] * (replays + 1):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        # Otherwise this side would pay for writing back what the one before left in L2.
        candidate.graph.replay()
        start.record()
        candidate.graph.replay()
        end.record()
        events.append((start, end))
    torch.cuda.synchronize()
    times = [start.elapsed_time(end) * 1000 / LAYERS for start, end in events]
    count = len(candidates)
    return [statistics.median(times[count + i :: count]) for i in range(count)]


def vortex_candidates(
    context: vx.Context, program: vx.Program, formula: str, inputs: Inputs
) -> Iterator[Candidate]:
    module = vx.Module(context, program)
    profile = vx.Profile(module, formula, rows=inputs.rows, pages=inputs.pages)
    calls = []
    for i in range(LAYERS):
        table = vx.PageTable.view(context, describe(inputs.indptr[i]), describe(inputs.indices[i]))
        pools = [pool[i] for pool in inputs.pools[formula]]
        tensors = [inputs.queries[formula][i], *pools, inputs.scores[formula][i]]
        calls.append(vx.Call(profile, [table, *map(describe, tensors)]))
    graph = capture(lambda layer: calls[layer].execute(current_stream()))
    try:
        inputs.check(formula, graph.replay)
    finally:
        context.check()
    yield Candidate(f"{profile.workspace_bytes} B of workspace", graph, calls)


class Summaries(Protocol):
    """Each layer's page ids, and its part of each pool."""

    pages: int
    indices: list[Any]
    pools: list[list[Any]]


class Gather:
    """gather.cu, which nvcc builds in the background."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "gather.so"
        self._nvcc = None
        if nvcc := shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc"):
            major, minor = torch.cuda.get_device_capability()
            flags = ["-O3", f"-arch=sm_{major}{minor}", "-shared", "-Xcompiler=-fPIC"]
            source = Path(__file__).with_name("gather.cu")
            self._nvcc = subprocess.Popen([nvcc, *flags, str(source), "-o", str(self._path)])

    @functools.cached_property
    def _launch(self) -> Any:
        if not self._nvcc or self._nvcc.wait():
            raise RuntimeError("nvcc is missing, or did not build gather.cu")
        launch = ctypes.CDLL(str(self._path)).launchGather
        launch.restype = ctypes.c_char_p
        launch.argtypes = [ctypes.c_void_p] * 6 + [ctypes.c_int] * 5
        return launch

    def launch(self, *arguments: int) -> None:
        """Takes the arguments of `launchGather`, but for the stream."""
        if error := self._launch(*arguments[:5], current_stream(), *arguments[5:]):
            raise RuntimeError(error.decode())

    def candidates(self, pools: int, dependent: bool, inputs: Summaries) -> Iterator[Candidate]:
        processors = torch.cuda.get_device_properties(0).multi_processor_count
        word = torch.zeros(1, device="cuda", dtype=torch.int32)
        # The table lists each page once.
        want = sum(int(pool[0].view(torch.int32).sum()) for pool in inputs.pools[:pools])

        def launch(shape: tuple[int, int, int], layer: int, checksum: int = 0) -> None:
            first, second, *_ = [*(pool[layer].data_ptr() for pool in inputs.pools[:pools]), 0]
            addresses = (first, second, inputs.indices[layer].data_ptr(), checksum, word.data_ptr())
            self.launch(*addresses, inputs.pages, *shape, dependent)

        for unroll, blocks, evict in itertools.product((2, 4, 8, 16), (0, 1, 2, 4, 8), (0, 1)):
            shape = (unroll, blocks * processors, evict)
            word.zero_()
            launch(shape, 0, word.data_ptr())
            if (int(word) - want) % 2**32:
                raise WrongResultError("the checksum is wrong")
            label = f"unroll {unroll}, {blocks or 'any'} blocks/SM" + ", evict-first" * evict
            yield Candidate(label, capture(functools.partial(launch, shape)), word)


def limit_candidates(
    gather: Gather, formula: str, dependent: bool, inputs: Inputs
) -> Iterator[Candidate]:
    """Gathers a formula's pools. Each line of a tile is a page to gather.cu."""
    streamed = FORMULAS[formula].streamed
    lines = streamed[0][0]
    offsets = torch.arange(lines, device="cuda", dtype=torch.int32)
    indices = [(ids[:, None] * lines + offsets).flatten() for ids in inputs.indices]
    summaries = SimpleNamespace(
        pages=inputs.pages * lines, indices=indices, pools=inputs.pools[formula]
    )
    for candidate in gather.candidates(len(streamed), dependent, summaries):
        yield Candidate(candidate.label, candidate.graph, (candidate.needs, indices))


def triton_candidates(formula: str, dependent: bool, inputs: Inputs) -> Iterator[Candidate]:
    import triton_kernels

    def launch(plans: list[Any], chunk: int, warps: int, layer: int) -> None:
        triton_kernels.score[(len(plans[layer]),)](
            plans[layer],
            inputs.indices[layer],
            inputs.queries[formula][layer],
            inputs.pools[formula][0][layer],
            inputs.pools[formula][-1][layer],
            inputs.scores[formula][layer],
            formula,
            GROUP,
            HEAD_SIZE,
            chunk,
            dependent,
            num_warps=warps,
            **({"launch_pdl": True} if dependent else {}),
        )

    for chunk, warps in triton_kernels.CONFIGS[formula]:
        entries = [
            (row, position, end)
            for row, (begin, end) in enumerate(itertools.pairwise(inputs.host_indptr.tolist()))
            for position in range(begin, end, chunk)
        ]
        plan = torch.tensor(entries, dtype=torch.int32).cuda()
        plans = [plan if inputs.reuse else plan.clone() for _ in range(LAYERS)]
        graph = capture(functools.partial(launch, plans, chunk, warps))
        inputs.check(formula, graph.replay)
        yield Candidate(f"chunk {chunk}, {warps} warps", graph, plans)


#: Gives the configurations of one side, of which the fastest is timed.
Side = Callable[[Inputs], Iterator[Candidate]]


def make_sides(
    context: vx.Context, programs: dict[Variant, vx.Program], options: Any, folder: Path
) -> dict[str, Side]:
    sides: dict[str, Side] = {}
    for variant, program in programs.items():
        sides[variant.name] = functools.partial(
            vortex_candidates, context, program, variant.formula
        )
    hopper = torch.cuda.get_device_capability()[0] >= 9
    for formula in options.formulas:
        if not options.triton or formula not in TRITON_FORMULAS:
            continue
        sides[f"triton {formula}"] = functools.partial(triton_candidates, formula, False)
        if options.triton_dependent and hopper:
            name = f"triton {formula}, dependent launch"
            sides[name] = functools.partial(triton_candidates, formula, True)
    gather = Gather(folder)
    for formula in options.formulas:
        limit = functools.partial(limit_candidates, gather, formula, hopper)
        sides.setdefault(FORMULAS[formula].limit, limit)
    if "gemv" in options.formulas:
        sides["gather, plain launch"] = functools.partial(limit_candidates, gather, "gemv", False)
    return {name: side for name, side in sides.items() if name not in options.skip}


def tune(name: str, side: Side, inputs: Inputs) -> Candidate:
    """Returns the fastest of a side's configurations."""
    candidates = try_candidates(name, side(inputs))
    return candidates[int(np.argmin(measure(candidates, 3)))]


def run(
    context: vx.Context,
    programs: dict[Variant, vx.Program],
    options: Any,
    folder: Path,
    report: Report,
) -> None:
    sides = make_sides(context, programs, options, folder)
    begin(report)
    for workload in options.workloads:
        inputs = Inputs(workload, set(options.formulas), options.reuse)
        best = {}
        for name, side in sides.items():
            try:
                best[name] = tune(name, side, inputs)
            except DeviceLostError:
                raise
            except Exception as error:
                report.fail(f"{name} on {workload}", error)
        for name, time in zip(best, measure(list(best.values()), REPLAYS), strict=True):
            report.add(workload, name, time, best[name].label)
        report.finish(workload)
        del inputs, best
