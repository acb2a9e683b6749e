"""Times dense matmuls on a GPU, beside cuBLAS."""

import functools
import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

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
from dense_workloads import PEER, TYPES, Workload
from report import Report, WrongResultError

BURST = 3
ROUNDS = 5
#: A side that has run for this long gets no more turns.
MOST_MICROSECONDS = 200_000
#: The most relative error of a result that is not a bf16, and of one that is.
TOLERANCES = {"i8": 0, "f32": 1e-4, "tf32": 1e-3}
BF16_TOLERANCE = 5e-3
DTYPES = {
    "bf16": torch.bfloat16,
    "f8E4M3FN": torch.float8_e4m3fn,
    "f32": torch.float32,
    "i8": torch.int8,
    "i32": torch.int32,
}
#: Each works in place.
ACTIVATIONS = {
    "gelu": functools.partial(torch.ops.aten.gelu_, approximate="tanh"),
    "erf-gelu": torch.ops.aten.gelu_,
    "silu": torch.ops.aten.silu_,
}
#: A graph's layers hold this many times the bytes of L2, unless that takes more than `LAYERS`.
CACHE_MULTIPLE = 8


class Inputs:
    """Every layer's tensors for one workload, with the results to expect."""

    def __init__(self, workload: Workload, cache_bytes: int) -> None:
        m, n, k = workload.shape
        types = TYPES[workload.types]
        layer_bytes = (m * DTYPES[types.a].itemsize + n * DTYPES[types.b].itemsize) * k
        layers = -(-CACHE_MULTIPLE * cache_bytes // layer_bytes)
        self.layers, self.fused = min(max(layers, 2), LAYERS), workload.fused
        self.types, self.activation = workload.types, workload.activation

        def random(element: str, *shape: int, scale: float = 1) -> list[Any]:
            def draw() -> Any:
                if element == "i8":
                    return torch.randint(-127, 128, shape, device="cuda")
                return torch.randn(shape, device="cuda") * scale

            return [draw().to(DTYPES[element]) for _ in range(self.layers)]

        # As in a model, the sums are of the order of 1.
        self.a, self.bias = random(types.a, m, k), random("bf16", n)
        self.b = random(types.b, n, k, scale=1 if types.scaled else k**-0.5)
        self.scales = [torch.tensor(x, device="cuda") for x in (0.5, 2 * k**-0.5)] * types.scaled
        self.want = [self._evaluate(layer) for layer in range(self.layers)]
        self.results = [torch.empty_like(want, dtype=DTYPES[types.result]) for want in self.want]

    def _evaluate(self, layer: int) -> Any:
        sums = self.a[layer].double() @ self.b[layer].double().T
        for scale in self.scales:
            sums *= scale
        if self.fused:
            ACTIVATIONS[self.activation](sums.add_(self.bias[layer]))
        return sums.float()

    def capture_checked(self, launch: Callable[[int], object]) -> Any:
        graph = capture(launch, self.layers)
        for result in self.results:
            result.fill_(float("nan") if result.is_floating_point() else -1)
        graph.replay()
        pairs = zip(self.results, self.want, strict=True)
        errors = [(got.float() - want).norm() / want.norm() for got, want in pairs]
        error = float(torch.stack(errors).max())
        if not error <= TOLERANCES.get(self.types, BF16_TOLERANCE):
            raise WrongResultError(f"the relative error is {error:.3g}")
        return graph


def vortex_candidates(
    context: vx.Context, loading: Future[vx.Module], inputs: Inputs
) -> Iterator[Candidate]:
    scales = [[scale] * inputs.layers for scale in inputs.scales]
    tensors = [inputs.a, inputs.b, *scales, *[inputs.bias] * inputs.fused, inputs.results]
    layers = [list(map(describe, layer)) for layer in zip(*tensors, strict=True)]
    module = loading.result()
    profile = vx.Profile(module, "main", symbols=module.symbols("main", layers[0]))
    calls = [vx.Call(profile, operands) for operands in layers]
    try:
        graph = inputs.capture_checked(lambda layer: calls[layer].execute(current_stream()))
    finally:
        context.check()
    yield Candidate(f"{profile.workspace_bytes} B of workspace", graph, calls)


def cublas_candidates(inputs: Inputs) -> Iterator[Candidate]:
    a, b, bias, results = inputs.a, [b.T for b in inputs.b], inputs.bias, inputs.results
    torch.backends.cuda.matmul.allow_tf32 = inputs.types == "tf32"
    if inputs.types == "i8-weights":
        b = [weights.bfloat16() for weights in b]

    def plain(i: int) -> None:
        torch.mm(a[i], b[i], out=results[i])

    def fused(i: int) -> None:
        torch._addmm_activation(bias[i], a[i], b[i], use_gelu=True, out=results[i])

    def unfused(i: int) -> None:
        torch.addmm(bias[i], a[i], b[i], out=results[i])
        ACTIVATIONS[inputs.activation](results[i])

    def scaled(i: int) -> None:
        torch._scaled_mm(a[i], b[i], *inputs.scales, out_dtype=torch.bfloat16, out=results[i])

    def integer(i: int) -> None:
        torch._int_mm(a[i], b[i], out=results[i])

    alone = {"fp8": scaled, "i8": integer}.get(inputs.types, plain)
    for launch in {"none": [alone], "gelu": [fused, unfused]}.get(inputs.activation, [unfused]):
        yield Candidate(launch.__name__, inputs.capture_checked(launch), b)


def measure(candidates: Sequence[Candidate], layers: int) -> list[float]:
    """Replays the graphs in alternating bursts. Returns each one's median microseconds a layer."""
    times: list[list[float]] = [[] for _ in candidates]
    events = [torch.cuda.Event(enable_timing=True) for _ in range(BURST + 1)]
    for turn in range(ROUNDS):
        # No side always follows the same one.
        for index in list(range(len(candidates)))[:: -1 if turn % 2 else 1]:
            if sum(times[index]) * layers > MOST_MICROSECONDS:
                continue
            events[0].record()
            for event in events[1:]:
                candidates[index].graph.replay()
                event.record()
            torch.cuda.synchronize()
            milliseconds = [start.elapsed_time(end) for start, end in itertools.pairwise(events)]
            times[index] += [value * 1000 / layers for value in milliseconds]
            time.sleep(min(sum(milliseconds), 20) / 1000)
    return [statistics.median(values) for values in times]


def run(
    context: vx.Context,
    programs: dict[tuple[Workload, str], vx.Program],
    workloads: list[Workload],
    report: Report,
) -> None:
    begin(report)
    for workload in workloads:
        inputs = Inputs(workload, context.cache_bytes)
        sides = {PEER: functools.partial(cublas_candidates, inputs)}
        # The driver assembles each module as it loads, which takes longer than timing it.
        with ThreadPoolExecutor() as pool:
            for (other, name), program in programs.items():
                if other == workload:
                    loading = pool.submit(vx.Module, context, program)
                    sides[name] = functools.partial(vortex_candidates, context, loading, inputs)
        entries = []
        for name, side in sides.items():
            try:
                entries += [(name, candidate) for candidate in try_candidates(name, side())]
            except DeviceLostError:
                raise
            except Exception as error:
                report.fail(f"{name} on {workload}", error)
        times = measure([candidate for _, candidate in entries], inputs.layers)
        for name in sides:
            pairs = zip(entries, times, strict=True)
            if timed := [(value, c.label) for (other, c), value in pairs if other == name]:
                report.add(str(workload), name, *min(timed))
        report.finish(str(workload))
        del inputs, sides, entries
