"""The tensors of a sparse decode step on a GPU, and the results to expect of them."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from cuda_graphs import LAYERS
from report import WrongResultError
from step_programs import KEPT, PARTS, SUMMARIES
from workloads import CENTROID_BYTES, GROUP, HEAD_SIZE, KV_HEADS, PAGE_SIZE, TOLERANCE, make_indptr

#: The layers whose results are compared with the reference.
CHECKED = (0, LAYERS - 1)
ATTENTION_TOLERANCE = 1e-2
PAGE_BYTES = 2 * PAGE_SIZE * HEAD_SIZE * 2
#: Layers take turns in as many pools of K and V as fit here, each with page ids of its own.
MOST_CACHE_BYTES = 16 << 30


def _expect_close(got: Any, want: Any, tolerance: float) -> None:
    error = float((got.double() - want).norm() / want.norm())
    if not error <= tolerance:
        raise WrongResultError(f"the relative error is {error:.3g}")


class StepInputs:
    """Every layer's tensors for one workload."""

    def __init__(self, workload: str) -> None:
        self.workload, self.k = workload, KEPT[workload]
        self.host_indptr = make_indptr(workload)
        self.rows, self.pages = self.host_indptr.size - 1, int(self.host_indptr[-1])
        self.lengths = np.diff(self.host_indptr)
        self.host_kept_indptr = np.cumsum([0, *self.lengths.clip(max=self.k)], dtype=np.int32)
        self.kept_pages = int(self.host_kept_indptr[-1])

        def each_layer(make: Callable[[], Any]) -> list[Any]:
            return [make() for _ in range(LAYERS)]

        def random(*shape: int, dtype: Any = torch.bfloat16) -> Any:
            return torch.randn(shape, device="cuda", dtype=dtype)

        self.indptr = each_layer(lambda: torch.from_numpy(self.host_indptr).cuda())
        self.kept_indptr = each_layer(lambda: torch.from_numpy(self.host_kept_indptr).cuda())
        self.indices = each_layer(
            lambda: torch.randperm(self.pages, device="cuda", dtype=torch.int32)
        )
        self.queries = each_layer(lambda: random(self.rows, GROUP, HEAD_SIZE))
        self.pools = [each_layer(lambda: random(self.pages, 1, HEAD_SIZE)) for _ in range(2)]
        caches = min(LAYERS, MOST_CACHE_BYTES // (self.pages * PAGE_BYTES))
        self.cache = random(caches, 2, self.pages, PAGE_SIZE, HEAD_SIZE)
        #: What `topk` gets alone, and what it keeps, which `attention` gets alone.
        self.scores = each_layer(lambda: random(self.pages, 1, 1, dtype=torch.float32))
        self.kept = [self._select(self.scores[i], i)[0] for i in range(LAYERS)]
        self._want: dict[tuple[str, int], tuple[Any, Any]] = {}

    def tokens(self, layer: int) -> Any:
        """Returns K and V."""
        return self.cache[layer % len(self.cache)].unbind()

    def count_bytes(self, part: str) -> int:
        """Returns the bytes of summaries, K and V that a part has to read."""
        formula, stages = PARTS[part]
        summaries = self.pages * CENTROID_BYTES * len(SUMMARIES.get(formula, []))
        pages = self.pages if part == "dense-attention" else self.kept_pages
        return summaries + pages * PAGE_BYTES * ("attention" in stages)

    def _score(self, formula: str, layer: int) -> Any:
        rows = torch.repeat_interleave(self.indptr[layer].diff().long(), output_size=self.pages)
        first, second = (pool[layer][self.indices[layer].long()].double() for pool in self.pools)
        q = self.queries[layer].double()[rows]
        if formula == "centroid":
            return (q.mean(1, keepdim=True) * first).sum(2, keepdim=True)
        if formula == "quest":
            return torch.maximum(q * first, q * second).sum(2, keepdim=True).amax(1, keepdim=True)
        bounds = (q * first).sum(2, keepdim=True) + 2 * (q * second).norm(dim=2, keepdim=True)
        return (bounds / 32).tanh().mean(1, keepdim=True)

    @functools.cached_property
    def padding(self) -> Any:
        """Marks the places of a [rows, longest row] matrix that lie past their row."""
        places = torch.arange(int(self.lengths.max()), device="cuda")
        return places >= self.indptr[0].diff()[:, None]

    def pad(self, values: Any, filler: float) -> Any:
        """Lays ragged values out as such a matrix."""
        matrix = values.new_full(self.padding.shape, filler)
        return matrix.masked_scatter_(~self.padding, values.flatten())

    def _select(self, scores: Any, layer: int) -> tuple[Any, Any]:
        """Returns the kept ids, and the rows whose choice does not hang on a rounding error."""
        ranked, order = self.pad(scores, -np.inf).sort(dim=1, descending=True, stable=True)
        keeps = torch.zeros_like(self.padding).scatter_(1, order[:, : self.k], True)
        margin = ranked[:, self.k - 1] - ranked[:, self.k]
        is_close = margin <= TOLERANCE * ranked[:, 0].abs()
        return self.indices[layer][keeps[~self.padding]], ~is_close

    def _attend(self, indptr: Any, indices: Any, layer: int) -> Any:
        def requests() -> Iterator[Any]:
            bounds = itertools.pairwise(indptr[::KV_HEADS].tolist())
            for q, (begin, end) in zip(self.queries[layer].split(KV_HEADS), bounds, strict=True):
                ids = indices[begin:end].long()
                k, v = (p[ids].view(KV_HEADS, -1, HEAD_SIZE).float() for p in self.tokens(layer))
                yield (q.float() @ k.mT / HEAD_SIZE**0.5).softmax(2) @ v

        return torch.cat(list(requests()))

    def _evaluate(self, part: str, layer: int) -> tuple[Any, Any]:
        """Returns a part's result, and the entries on its first axis that are certain."""
        formula, stages = PARTS[part]
        everything = slice(None)
        if part == "dense-attention":
            return self._attend(self.host_indptr, self.indices[layer], layer), everything
        scores = self._score(formula, layer) if formula else self.scores[layer]
        if stages[-1] == "scores":
            return scores, everything
        kept, is_clear = self._select(scores, layer)
        if stages[-1] == "topk":
            return kept, is_clear.repeat_interleave(self.kept_indptr[layer].diff().long())
        return self._attend(self.host_kept_indptr, kept, layer), is_clear

    def make_results(self, part: str) -> list[Any]:
        """Returns a result for each layer, which `check` fails until it is written."""
        shape, dtype, filler = {
            "scores": ((self.pages, 1, 1), torch.float32, np.nan),
            "topk": ((self.rows * self.k,), torch.int32, -1),
            "attention": ((self.rows, GROUP, HEAD_SIZE), torch.bfloat16, np.nan),
        }[PARTS[part][1][-1]]
        return [torch.full(shape, filler, device="cuda", dtype=dtype) for _ in range(LAYERS)]

    def check(self, part: str, results: list[Any], ordered: bool = True) -> None:
        for layer in CHECKED:
            if (part, layer) not in self._want:
                self._want[part, layer] = self._evaluate(part, layer)
            want, certain = self._want[part, layer]
            got, want = results[layer][: len(want)][certain], want[certain]
            if want.is_floating_point():
                is_attention = got.dtype == torch.bfloat16
                _expect_close(got, want, ATTENTION_TOLERANCE if is_attention else TOLERANCE)
            elif not (got.equal(want) if ordered else got.sort()[0].equal(want.sort()[0])):
                raise WrongResultError("the kept pages are wrong")
