"""Measures how well flows choose pages for a real model and text."""

import copy
import functools
import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _models  # isort: split

import torch
from torch import Tensor
from tqdm import tqdm

from ._options import integer, integers, real
from .attention import SparseAttention
from .flow import vFlow
from .flow.baselines import BestPages, RecentPages

__all__ = ["Result", "evaluate", "format_table", "plot"]

DENSE, RECENT, BEST = "dense", "first and recent pages", "truly best pages"


@dataclass(frozen=True)
class Result:
    flow: str
    #: The pages that a KV head may keep, besides the reserved ones. None for dense attention.
    budget: int | None
    #: The share of dense attention's weight on the kept pages, over steps, heads and sparse layers.
    weight_kept: float
    #: How often the likeliest next token is that of dense decoding.
    agreement: float
    #: The mean KL divergence from dense decoding's next-token distribution, in nats.
    divergence: float
    #: Scoring, selecting and attending in all sparse layers, for one token.
    step_seconds: float


class _Run:
    """The attention of one flow at one budget, for a text's last tokens.

    The rest of the model takes those tokens at once. Only attention takes them one by one, as
    decoding would, which gives the same numbers far sooner.
    """

    def __init__(self, layers: Mapping[int, SparseAttention], tokens: range) -> None:
        self._layers, self._tokens = layers, tokens
        layer = next(iter(layers.values()))
        self._pages = -(-tokens.stop // layer.page_size)
        table = torch.arange(self._pages)[None]
        self._plans = [layer.plan(block_table=table, seq_lens=[i + 1]) for i in tokens]
        self._last_steps: list[tuple[SparseAttention, Tensor, Any]] = []
        self.weights_kept: list[float] = []

    def attend(self, index: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        layer, first = self._layers[index], self._tokens.start
        q, k, v = (x[0].transpose(0, 1).contiguous() for x in (query, key, value))
        cache, loc = layer.create_cache(self._pages, "torch"), torch.arange(len(k), device=k.device)
        layer.append(cache, k[:first], v[:first], loc[:first])
        out = torch.empty_like(q)
        is_kept = q.new_zeros((len(q), self._pages * layer.num_kv_heads), dtype=torch.bool)
        for step, ctx in enumerate(self._plans):
            new, row = slice(first + step, first + step + 1), slice(step, step + 1)
            layer.append(cache, k[new], v[new], loc[new])
            kept = layer.select(q[row], cache, ctx)
            out[row] = layer.attend(q[row], cache, kept)
            is_kept[step, kept.indices[: int(kept.indptr[-1])]] = True
        self._last_steps.append((layer, q[-1:], cache))

        grouped = q.unflatten(1, (layer.num_kv_heads, -1)).float()
        logits = torch.einsum("shgd,thd->shgt", grouped, k.float()) * scale
        logits.masked_fill_((loc > loc[first:, None])[:, None, None], -torch.inf)
        is_kept = is_kept.unflatten(1, (self._pages, -1)).mT[:, :, loc // layer.page_size]
        self.weights_kept.append(float((logits.softmax(-1).mean(2) * is_kept).sum(-1).mean()))
        return out[None]

    def time_step(self, dense: bool) -> float:
        calls = [
            functools.partial(layer.attend if dense else layer.decode, q, cache, self._plans[-1])
            for layer, q, cache in self._last_steps
        ]
        device = self._last_steps[0][1].device
        if device.type == "cpu":
            return _time(calls)
        with torch.cuda.device(device):
            _time(calls, rounds=1)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                _time(calls, rounds=1)
            return _time([lambda: (graph.replay(), torch.cuda.synchronize())])


def _time(calls: Sequence[Callable[[], object]], rounds: int = 9) -> float:
    """The sum of each call's best time, which other work on the machine hardly moves."""
    best = [math.inf] * len(calls)
    for _ in range(rounds):
        for i, call in enumerate(calls):
            start = time.perf_counter()
            call()
            best[i] = min(best[i], time.perf_counter() - start)
    return sum(best)


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, *rest: Any, **options: Any
) -> Any:
    _models.refuse_unsupported(options.get)
    sparse_attention = options.pop("vortex_attention", None)
    out = sparse_attention and sparse_attention(module, query, key, value)
    if out is not None:
        return out, None
    return _models.dense_attention(module, query, key, value, *rest, **options)


def evaluate(
    model: Any,
    tokens: Sequence[int] | Tensor,
    flows: Mapping[str, vFlow | str] | Iterable[str],
    budgets: Sequence[int] = (2, 4, 8, 16, 32),
    *,
    steps: int = 64,
    dense_layers: Iterable[int] = (),
    baselines: bool = True,
    progress: bool = True,
    **options: Any,
) -> list[Result]:
    """Decodes the last `steps` of `tokens` with each flow at each budget, after a dense prompt.

    `flows` lists registered names, or is a dict of flows by any names.
    Every run is fed the text's own tokens. `options` go to `SparseAttention`. The first result is
    that of dense attention.
    """
    _models.check_options(options, "topk_val")
    sizes = _models.find_sparse_layers(model, dense_layers)
    if isinstance(tokens, str):
        raise TypeError("'tokens' must be the ids that a tokenizer gives, but is a string")
    ids = torch.atleast_2d(torch.as_tensor(tokens, device=model.device))
    if ids.ndim != 2 or len(ids) != 1:
        raise ValueError(f"'tokens' must be those of one text, but have shape {list(ids.shape)}")
    count = ids.shape[1]
    if not isinstance(flows, Mapping):
        flows = {name: name for name in ([flows] if isinstance(flows, str) else flows)}
    if unnamed := [name for name in flows if not isinstance(name, str)]:
        raise TypeError(f"'flows' must be names, or a dict by names, but has {unnamed[0]!r}")
    if taken := {DENSE, *([RECENT, BEST] if baselines else [])} & set(flows):
        raise ValueError(f"a flow cannot be named '{taken.pop()}', as a baseline is")
    if integer(steps, "steps", 1) >= count:
        raise ValueError(f"'steps' must be below the {count} tokens, but is {steps}")
    budgets = integers(budgets, "budgets")
    if not budgets:
        raise ValueError("'budgets' must hold at least one number of pages")
    if not sizes:
        raise ValueError("'dense_layers' leaves no layer to evaluate")
    names = [*flows, RECENT, BEST] if baselines else list(flows)
    if not names:
        raise ValueError("there is no flow to evaluate")

    def get_flow(name: str, scale: float) -> vFlow | str:
        if name in flows:
            return flows[name]
        # A flow sees the keys as they are stored.
        k_scale = real(options.get("k_scale", 1), "k_scale")
        return RecentPages() if name == RECENT else BestPages(scale * k_scale)

    @functools.cache
    def make_layer(name: str, budget: int, **size: Any) -> SparseAttention:
        flow, place = get_flow(name, size["scale"]), {"dtype": model.dtype, "device": model.device}
        return SparseAttention(flow, topk_val=budget, **place, **size, **options)

    layers = {
        (name, budget): {i: make_layer(name, budget, **size) for i, size in sizes.items()}
        for name in names
        for budget in budgets
    }
    first, total = count - steps, len(names) * len(budgets) * len(sizes)
    cache_name = _models.find_cache_name(model)
    _models.register_attention("vortex_evaluate", _attend)
    previous = _models.set_attention(model, "vortex_evaluate")
    try:
        with (
            torch.no_grad(),
            tqdm(total=total, desc="prompt", unit="layer", disable=not progress) as bar,
        ):
            output = model(ids[:, :first], use_cache=True, logits_to_keep=1, vortex_attention=None)

            def predict(run: _Run | None) -> Tensor:
                def attend(module: Any, *qkv: Tensor) -> Tensor | None:
                    if run is None or module.layer_idx not in sizes:
                        return None
                    bar.update()
                    return run.attend(module.layer_idx, qkv[0], qkv[1], qkv[2], module.scaling)

                cache = {cache_name: copy.deepcopy(output[cache_name])}
                logits = model(ids[:, first:], **cache, vortex_attention=attend).logits
                return logits[0].float().log_softmax(-1)

            dense = predict(None)
            results: list[Result] = []
            for name in names:
                for budget in budgets:
                    bar.set_description(f"{name}, {budget} pages")
                    run = _Run(layers[name, budget], range(first, count))
                    sparse = predict(run)
                    if not run.weights_kept:
                        raise NotImplementedError(
                            f"{type(model).__name__} drops its attention's arguments"
                        )
                    if not results:
                        results.append(
                            Result(DENSE, None, 1.0, 1.0, 0.0, run.time_step(dense=True))
                        )
                    agreement = float((sparse.argmax(-1) == dense.argmax(-1)).float().mean())
                    divergence = float((dense.exp() * (dense - sparse)).sum(-1).mean())
                    weight, seconds = statistics.fmean(run.weights_kept), run.time_step(dense=False)
                    results.append(Result(name, budget, weight, agreement, divergence, seconds))
            return results
    finally:
        model.set_attn_implementation(previous)


def format_table(results: Sequence[Result]) -> str:
    """A Markdown table."""
    rows = [("Flow", "Budget, pages", "Weight kept", "Agreement", "KL, nats", "Step time, ms")]
    rows += [
        (
            x.flow,
            "all" if x.budget is None else str(x.budget),
            f"{x.weight_kept:.1%}",
            f"{x.agreement:.1%}",
            f"{max(x.divergence, 0):.3f}",
            f"{x.step_seconds * 1e3:.3f}",
        )
        for x in results
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def plot(results: Sequence[Result], path: Any, title: str = "") -> None:
    """Draws each measure against the budget, in the format that `path` ends with."""
    from matplotlib.figure import Figure

    measures: dict[str, Callable[[Result], float]] = {
        "Attention weight kept, %": lambda x: 100 * x.weight_kept,
        "Same next token as dense, %": lambda x: 100 * x.agreement,
        "Attention time of a step, ms": lambda x: 1e3 * x.step_seconds,
    }
    styles: dict[str, dict[str, Any]] = {
        DENSE: {"color": "gray", "linewidth": 1},
        RECENT: {"color": "gray", "linestyle": ":", "marker": "."},
        BEST: {"color": "black", "linestyle": "--", "marker": "."},
    }
    budgets = sorted({x.budget for x in results if x.budget is not None})
    figure = Figure(figsize=(11, 3.9), layout="constrained")
    for axes, (label, measure) in zip(figure.subplots(1, 3), measures.items(), strict=True):
        for name in dict.fromkeys(x.flow for x in results):
            points = {x.budget: measure(x) for x in results if x.flow == name}
            values = [points.get(budget, points.get(None)) for budget in budgets]
            axes.plot(values, label=name, **styles.get(name, {"marker": "o"}))
        axes.set_xticks(range(len(budgets)), map(str, budgets))
        axes.set(title=label, xlabel="Pages kept, besides the reserved ones")
        axes.grid(alpha=0.3)
    axes.set_ylim(bottom=0)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    figure.suptitle(title, parse_math=False)
    figure.savefig(path, dpi=110)
