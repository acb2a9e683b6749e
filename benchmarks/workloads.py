"""The paged workloads, and what the two devices' benchmarks share."""

import numpy as np

from vortex_ctypes import Array

KV_HEADS = 8
GROUP = 4
HEAD_SIZE = 128
PAGE_SIZE = 16
CENTROID_BYTES = HEAD_SIZE * 2

REPLAYS = 12
#: The most relative error of an f32 result.
TOLERANCE = 1e-5

#: The tokens of each request.
REQUESTS = {
    "serve": [32768] * 16,
    "long": [131072],
    "many": [4096] * 128,
    "skew": [round(256 * 512 ** (i / 31)) for i in range(32)],
}
#: Parts of `serve` that are too short to keep memory busy. They count in no summary.
FEW_REQUESTS = {"one": [32768], "two": [32768] * 2, "four": [32768] * 4}


def make_indptr(workload: str) -> Array:
    pages = [-(-tokens // PAGE_SIZE) for tokens in (REQUESTS | FEW_REQUESTS)[workload]]
    return np.concatenate([[0], np.repeat(pages, KV_HEADS).cumsum()]).astype(np.int32)
