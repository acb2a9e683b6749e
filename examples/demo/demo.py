"""Compiles score.mlir, and finds the pages of a real prompt that its closing question needs.

The queries and centroids come from SmolLM2-135M-Instruct, by Hugging Face (Apache-2.0), by way of
make_data.py.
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
TOLERANCE = 1e-5


@dataclass
class Outcome:
    #: [rows, pages, heads]
    scores: vx.Array
    error: float
    seconds: float


def score(
    context: vx.Context,
    module: vx.Module,
    function: str,
    queries: vx.Array,
    pool: vx.Array,
    ids: vx.Array,
) -> Outcome:
    """`ids` has each row's pages."""
    rows, pages = ids.shape
    indptr = np.arange(rows + 1) * pages
    table = vx.PageTable.create(context, indptr, ids.ravel(), page_size=PAGE_SIZE)
    result = context.empty((ids.size, 1, queries.shape[1]), np.float32)
    profile = vx.Profile(module, function, rows=rows, pages=ids.size)
    call = vx.Call(profile, [table, context.upload(queries), context.upload(pool), result])
    call.execute()
    context.synchronize()

    scores = context.download(result).reshape(rows, pages, -1)
    want = np.stack(
        [pool[ids[row], 0].astype(float) @ queries[row].astype(float).T for row in range(rows)]
    )
    error = float(np.linalg.norm(scores - want) / np.linalg.norm(want))
    return Outcome(scores, error, statistics.median(call.time(repeats=8, samples=5)))


def score_prompt(context: vx.Context, module: vx.Module) -> Outcome:
    with safe_open(HERE / "data.safetensors", "numpy") as file:
        about = file.metadata()
        queries, centroids = file.get_tensor("queries"), file.get_tensor("centroids")
    kv_heads, pages, head_size = centroids.shape

    # An engine's pages lie anywhere in its pool.
    ids = np.random.default_rng(0).permutation(kv_heads * pages).reshape(kv_heads, pages)
    pool = np.empty((ids.size, 1, head_size), centroids.dtype)
    pool[ids, 0] = centroids
    outcome = score(context, module, "small", queries, pool, ids)

    print(f"\nModel:  {about['model']} (Apache-2.0), layer {about['layer']}")
    print(f"Prompt: a logbook of {about['tokens']} tokens in {pages} full pages, which ends")
    print(f'        "{about["question"]}"')
    print(f'Answer: "{about["answer_start"]}..." The next word needs these pages most:\n')
    texts, means = json.loads(about["pages"]), outcome.scores.mean(axis=(0, 2))
    print("  rank  page   score  text")
    for rank, page in enumerate(np.argsort(-means)[:5], 1):
        print(f"  {rank:4}  {page:4}  {means[page]:6.1f}  {' '.join(texts[page].split())}")
    print(f"\n  The median page scores {np.median(means):.1f}.")
    print(f"  Relative error against NumPy: {outcome.error:.1e}")
    print(f"  Time: {outcome.seconds * 1e6:.1f} us for {pool.nbytes / 1e3:.0f} kB of centroids")
    return outcome


def score_batch(context: vx.Context, module: vx.Module, requests: int) -> Outcome:
    rng, kv_heads, tokens = np.random.default_rng(0), 8, 32768
    rows, pages = requests * kv_heads, tokens // PAGE_SIZE

    def random(*shape: int) -> vx.Array:
        return rng.standard_normal(shape, np.float32).astype(ml_dtypes.bfloat16)

    pool = np.resize(random(8191, 1, 128), (rows * pages, 1, 128))
    ids = rng.permutation(rows * pages).reshape(rows, pages)
    outcome = score(context, module, "large", random(rows, 4, 128), pool, ids)

    print(f"\nAt serving size: {requests} x {tokens} tokens, {kv_heads} KV heads, random data")
    print(f"  Relative error against NumPy: {outcome.error:.1e}")
    print(
        f"  Time: {outcome.seconds * 1e6:.1f} us for {pool.nbytes / 1e6:.0f} MB of centroids,"
        f" or {pool.nbytes / outcome.seconds / 1e9:.0f} GB/s"
    )
    return outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--quick", action="store_true", help="use one request at serving size")
    options = parser.parse_args()

    context = vx.open_context(options.device)
    source = HERE / "score.mlir"
    program = vx.Program(source.read_text(), context.target, name=str(source))
    module = vx.Module(context, program)
    units = "multiprocessors" if context.device == "cuda" else "threads"
    print(f"Device: {context.name}, {context.processors} {units}")
    print(f"Compiled {source.name} for {context.target} in {program.compile_seconds:.2f} s")

    # 64 requests are several times the size of a cache.
    requests = 1 if options.quick else 64
    outcomes = [score_prompt(context, module), score_batch(context, module, requests)]
    if not all(outcome.error <= TOLERANCE for outcome in outcomes):
        sys.exit(f"error: the scores are further than {TOLERANCE} from NumPy's")


if __name__ == "__main__":
    try:
        main()
    except (vx.VortexError, vx.CompileError, FileNotFoundError) as error:
        sys.exit(f"error: {error}")
