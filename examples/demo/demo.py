"""Runs a whole step of sparse attention on a real prompt, and times it beside dense attention.

The queries, keys and values come from SmolLM2-135M-Instruct, by Hugging Face (Apache-2.0), by way
of make_data.py.
"""

import argparse
import json
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors import safe_open

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "utils"))

import vortex_ctypes as vx  # noqa: E402

PAGE_SIZE = 16
TOLERANCE = 1e-2


@dataclass
class Outcome:
    #: [rows, pages kept]: their positions in the row.
    kept: vx.Array
    #: [rows, query heads, head size]
    sparse: vx.Array
    dense: vx.Array
    sparse_seconds: float
    dense_seconds: float

    def print_times(self) -> None:
        print(
            f"  Time: {self.sparse_seconds * 1e6:.1f} us to score, select and attend;"
            f" {self.dense_seconds * 1e6:.1f} us for dense attention"
            f" ({self.dense_seconds / self.sparse_seconds:.1f}x)"
        )


def load(context: vx.Context, name: str) -> vx.Module:
    program = vx.Program((HERE / name).read_text(), context.target, name=str(HERE / name))
    print(f"\nCompiled {name} for {context.target} in {program.compile_seconds:.2f} s")
    return vx.Module(context, program)


def decode(
    context: vx.Context,
    module: vx.Module,
    ids: vx.Array,
    tokens: int,
    queries: vx.Array,
    pools: list[vx.Tensor],
) -> Outcome:
    """`ids` has each row's pages, and `pools` are the keys, values and centroids."""
    rows, pages = ids.shape
    indptr, last = np.arange(rows + 1) * pages, np.full(rows, (tokens - 1) % PAGE_SIZE + 1)
    table = vx.PageTable.create(context, indptr, ids.ravel(), last, page_size=PAGE_SIZE)
    inputs: list[vx.Operand] = [table, context.upload(queries), *pools]
    out = context.empty(queries.shape, queries.dtype)
    kept = [context.empty((size,), np.int32) for size in (rows + 1, ids.size, rows)]

    def run(function: str, operands: list[vx.Operand]) -> tuple[vx.Array, float]:
        call = vx.Call(vx.Profile(module, function, rows=rows, pages=ids.size), operands)
        call.execute()
        context.synchronize()
        return context.download(out).astype(float), statistics.median(call.time(4, 5))

    sparse, sparse_seconds = run("sparse", [*inputs, out, vx.PageTable.view(context, *kept)])
    dense, dense_seconds = run("dense", [*inputs[:-1], out])
    kept_ids = context.download(kept[1])[: context.download(kept[0])[-1]].reshape(rows, -1)
    positions = [np.flatnonzero(np.isin(*pair)) for pair in zip(ids, kept_ids, strict=True)]
    return Outcome(np.stack(positions), sparse, dense, sparse_seconds, dense_seconds)


def weigh(queries: vx.Array, keys: vx.Array) -> vx.Array:
    """Returns each query's softmax over the keys."""
    logits = queries.astype(float) @ keys.astype(float).T / np.sqrt(keys.shape[1])
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def check_row(outcome: Outcome, row: int, weights: vx.Array, values: vx.Array) -> float:
    """Returns the larger error against NumPy of a row's sparse and dense results."""
    kept = weights * np.isin(np.arange(len(values)) // PAGE_SIZE, outcome.kept[row])
    errors = []
    for got, part in ((outcome.sparse, kept), (outcome.dense, weights)):
        want = part / part.sum(axis=1, keepdims=True) @ values.astype(float)
        errors.append(np.linalg.norm(got[row] - want) / np.linalg.norm(want))
    return float(np.max(errors))


def run_prompt(context: vx.Context) -> float:
    module = load(context, "step.mlir")
    with safe_open(HERE / "data.safetensors", "numpy") as file:
        about = file.metadata()
        queries, keys, values = map(file.get_tensor, ("queries", "keys", "values"))
    texts = json.loads(about["pages"])
    (tokens, kv_heads, head_size), pages = keys.shape, len(texts)

    # An engine's pages lie anywhere in its pool.
    order = np.random.default_rng(0).permutation(pages)
    slots = (order[:, None] * PAGE_SIZE + np.arange(PAGE_SIZE)).ravel()[:tokens]
    pools = [
        context.upload(np.zeros((pages * kv_heads, lines, head_size), keys.dtype))
        for lines in (PAGE_SIZE, PAGE_SIZE, 1)
    ]
    new = [context.upload(array) for array in (slots, keys, values)]
    vx.Call(vx.Profile(module, "cache", tokens=tokens), [*new, *pools]).execute()
    ids = order * kv_heads + np.arange(kv_heads)[:, None]
    outcome = decode(context, module, ids, tokens, queries, pools)

    weights = [weigh(queries[head], keys[:, head]) for head in range(kv_heads)]
    shares = np.add.reduceat(np.mean(weights, axis=1), np.arange(0, tokens, PAGE_SIZE), axis=1)
    is_kept = np.stack([np.isin(np.arange(pages), row) for row in outcome.kept])
    held = (shares * is_kept).mean(axis=0)
    error = np.max([check_row(outcome, h, weights[h], values[:, h]) for h in range(kv_heads)])

    print(f"Model:  {about['model']} (Apache-2.0), layer {about['layer']}")
    print(f"Prompt: a logbook of {tokens} tokens in {pages} pages, which ends")
    print(f'        "{about["question"]}"')
    print(f'Answer: "{about["answer_start"]}..." For the next word, these pages are kept:\n')
    print("  page  KV heads  weight  text")
    for page in np.flatnonzero(is_kept.any(axis=0)):
        heads, text = f"{is_kept[:, page].sum()} of {kv_heads}", " ".join(texts[page].split())
        print(f"  {page:4}  {heads:>8}  {held[page]:6.1%}  {text}")
    print(
        f"\n  Each KV head keeps {outcome.kept.shape[1]} of {pages} pages,"
        f" which hold {held.sum():.0%} of the attention weight."
    )
    print(f"  Relative error against NumPy: {error:.1e}")
    outcome.print_times()
    return float(error)


def run_batch(context: vx.Context, requests: int) -> float:
    module = load(context, "serving.mlir")
    rng, kv_heads, tokens = np.random.default_rng(0), 8, 32768
    rows, pages = requests * kv_heads, tokens // PAGE_SIZE

    def random(*shape: int) -> vx.Array:
        return rng.standard_normal(shape, np.float32).astype(ml_dtypes.bfloat16)

    # The pools repeat a few thousand pages, which is quicker to make and no quicker to read.
    keys, values, queries = random(2039, 16, 128), random(2039, 16, 128), random(rows, 4, 128)
    centroids = keys.astype(np.float32).mean(axis=1, keepdims=True).astype(keys.dtype)
    pools = [
        context.upload(np.resize(tiles, (rows * pages, *tiles.shape[1:])))
        for tiles in (keys, values, centroids)
    ]
    ids = rng.permutation(rows * pages).reshape(rows, pages)
    outcome = decode(context, module, ids, tokens, queries, pools)
    k, v = (tiles[ids[-1] % len(tiles)].reshape(tokens, -1) for tiles in (keys, values))
    error = check_row(outcome, -1, weigh(queries[-1], k), v)

    print(f"At serving size: {requests} x {tokens} tokens, {kv_heads} KV heads, random data")
    print(f"  Each KV head keeps {outcome.kept.shape[1]} of {pages} pages.")
    print(f"  Relative error of the last row against NumPy: {error:.1e}")
    outcome.print_times()
    return error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--quick", action="store_true", help="use one request at serving size")
    options = parser.parse_args()

    context = vx.open_context(options.device)
    is_gpu = context.device == "cuda"
    units = "multiprocessors" if is_gpu else "threads"
    print(f"Device: {context.name}, {context.processors} {units}")

    # A request has 134 MB of keys and values.
    requests = 1 if options.quick else 16 if is_gpu else 4
    errors = [run_prompt(context), run_batch(context, requests)]
    if not all(error <= TOLERANCE for error in errors):
        sys.exit(f"error: the results are further than {TOLERANCE} from NumPy's")


if __name__ == "__main__":
    try:
        main()
    except (vx.VortexError, vx.CompileError, FileNotFoundError) as error:
        sys.exit(f"error: {error}")
