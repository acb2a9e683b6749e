"""The peer stack: Triton scores, then FlashInfer's top-k and attention.

Work lists and plans are made on the host, outside the timing. So are the ids of rows that keep
every page, which FlashInfer's top-k would pad.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from cuda_graphs import LAYERS, Candidate, capture
from step_inputs import StepInputs
from step_programs import PARTS
from workloads import GROUP, HEAD_SIZE, PAGE_SIZE

#: Runs one stage of a layer.
Launch = Callable[[int], object]


class Peers:
    """The stages of one workload. A whole step uses the best configuration of each."""

    def __init__(self, inputs: StepInputs, fastest: Callable[[list[Candidate]], Candidate]) -> None:
        self.inputs, self._fastest = inputs, fastest
        self._scorers: dict[str, tuple[tuple[int, int], Candidate]] = {}

    def _scorer(self, formula: str, config: tuple[int, int], scores: list[Any]) -> Launch:
        """Writes the scores as a matrix with a line for each row."""
        import triton_kernels

        inputs, (chunk, warps) = self.inputs, config
        entries = [
            (row, position, end, row * scores[0].shape[1] - begin)
            for row, (begin, end) in enumerate(itertools.pairwise(inputs.host_indptr.tolist()))
            for position in range(begin, end, chunk)
        ]
        plan = torch.tensor(entries, dtype=torch.int32).cuda()
        return lambda layer: triton_kernels.score[(len(plan),)](
            plan,
            inputs.indices[layer],
            inputs.queries[layer],
            *(pool[layer] for pool in inputs.pools),
            scores[layer],
            formula,
            GROUP,
            HEAD_SIZE,
            chunk,
            dependent=False,
            padded=True,
            num_warps=warps,
        )

    def _selector(self, scores: list[Any], kept: list[Any]) -> Launch:
        import flashinfer

        inputs = self.inputs
        # In every workload the short rows come first.
        short = int(np.sum(inputs.lengths <= inputs.k))
        start, end = int(inputs.host_indptr[short]), inputs.kept_pages
        lengths = inputs.indptr[0].diff()[short:].clone()
        tables = [inputs.pad(indices, 0)[short:] for indices in inputs.indices]
        for ids, indices in zip(kept, inputs.indices, strict=True):
            ids[:start] = indices[:start]
        outs = [ids[start:end].view(-1, inputs.k) for ids in kept]
        return lambda layer: flashinfer.top_k_page_table_transform(
            scores[layer][short:], tables[layer], lengths, inputs.k, out=outs[layer]
        )

    @functools.cached_property
    def _workspace(self) -> Any:
        return torch.zeros(128 << 20, device="cuda", dtype=torch.uint8)

    def _attender(self, cores: bool, indptr: Any, indices: list[Any], outs: list[Any]) -> Launch:
        import flashinfer

        inputs, wrappers = self.inputs, []
        full = torch.full((inputs.rows,), PAGE_SIZE, dtype=torch.int32)
        for ids in indices:
            wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(
                self._workspace, "NHD", use_tensor_cores=cores
            )
            table = (torch.from_numpy(indptr), ids[: indptr[-1]], full)
            wrapper.plan(*table, GROUP, 1, HEAD_SIZE, PAGE_SIZE, q_data_type=torch.bfloat16)
            wrappers.append(wrapper)
        return lambda layer: wrappers[layer].run(
            inputs.queries[layer],
            tuple(pool.unsqueeze(2) for pool in inputs.tokens(layer)),
            out=outs[layer],
        )

    def _tune_scorer(self, formula: str) -> tuple[tuple[int, int], Candidate]:
        import triton_kernels

        if formula in self._scorers:
            return self._scorers[formula]
        inputs, configs, candidates = self.inputs, triton_kernels.CONFIGS[formula], []
        scores = [inputs.pad(values, 0) for values in inputs.scores]
        for config in configs:
            launch = self._scorer(formula, config, scores)
            for matrix in scores:
                matrix.fill_(np.nan)
            graph = capture(launch)
            graph.replay()
            ragged = [matrix[~inputs.padding].view(-1, 1, 1) for matrix in scores]
            inputs.check(f"{formula}-scores", ragged)
            candidates.append(Candidate("chunk {}, {} warps".format(*config), graph, launch))
        best = self._fastest(candidates)
        return self._scorers.setdefault(formula, (configs[candidates.index(best)], best))

    def candidates(self, part: str) -> Iterator[Candidate]:
        inputs, (formula, stages) = self.inputs, PARTS[part]
        if stages == ("scores",):
            yield self._tune_scorer(formula)[1]
            return

        launches: list[Launch] = []
        scores = [inputs.pad(values, 0) for values in inputs.scores]
        if formula:
            # As in Vortex's workspace, all layers' scores take turns in one place.
            scores = [scores[0]] * LAYERS
            launches.append(self._scorer(formula, self._tune_scorer(formula)[0], scores))
        indptr, indices = inputs.host_kept_indptr, inputs.kept
        if "topk" in stages:
            indices = inputs.make_results("topk")
            launches.append(self._selector(scores, indices))
        if part == "dense-attention":
            indptr, indices = inputs.host_indptr, inputs.indices

        for cores in (True, False) if "attention" in stages else (None,):
            results, own, label = indices, list(launches), "top_k_page_table_transform"
            if cores is not None:
                results, label = inputs.make_results(part), f"use_tensor_cores={cores}"
                own.append(self._attender(cores, indptr, indices, results))
            graph = capture(functools.partial(_run_all, own))
            graph.replay()
            inputs.check(part, results, ordered=False)
            yield Candidate(label, graph, own)


def _run_all(launches: list[Launch], layer: int) -> None:
    for launch in launches:
        launch(layer)
