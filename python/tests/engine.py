"""A small serving engine in NumPy, which checks each step of a layer against float64."""

import ml_dtypes
import numpy as np

import vortex_mlir as vx


def dtype_of(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def put(array, device, library=None):
    """A NumPy array on the CPU and a torch tensor on a GPU, unless `library` is "torch"."""
    if device == "cpu" and library != "torch":
        return array
    import torch

    bits = torch.from_numpy(
        np.ascontiguousarray(array).reshape(-1).view(f"i{array.itemsize}").copy()
    )
    return bits.view(getattr(torch, array.dtype.name)).reshape(array.shape).to(device)


def get(array):
    """As float64."""
    if hasattr(array, "detach"):
        array = array.detach().cpu().double().numpy()
    return np.asarray(array).astype(np.float64)


def assert_close(got, want, limit):
    got = get(got)
    assert got.shape == want.shape
    assert np.linalg.norm(got - want) <= limit * np.linalg.norm(want)


def softmax(x, axis):
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


class Engine:
    """Serves requests whose pages are shuffled.

    `score(row)` is the reference: it returns a score for each complete page of a `Row`.
    """

    def __init__(self, flow, score, device, rng, lengths=(150, 31, 0, 95), room=12, **options):
        self.options = {
            "num_kv_heads": 2,
            "group_size": 4,
            "head_dim": 32,
            "page_size": 16,
            "topk_val": 2,
            "topk_ratio": 0.0,
            "reserved_bos": 1,
            "reserved_eos": 1,
            "dtype": "bfloat16",
        } | options
        self.layer = layer = vx.SparseAttention(flow, device=device, **self.options)
        self.score, self.device, self.rng, self.library = score, device, rng, None
        self.table = rng.permutation(len(lengths) * room).reshape(-1, room)
        self.cache = layer.create_cache(self.table.size)
        self.prompts, self.lengths = lengths, [0] * len(lengths)
        shape = 2, len(lengths), room * layer.page_size, layer.num_kv_heads, layer.head_dim
        self.tokens = self.random(*shape)
        self.states = {}

    def random(self, *shape):
        return self.rng.standard_normal(shape).astype(dtype_of(self.layer.dtype))

    def put(self, array):
        return put(array, self.device, self.library)

    def take_tokens(self, counts):
        """Returns the k, v and loc of each request's next tokens."""
        size = self.layer.page_size
        request = np.repeat(np.arange(len(counts)), counts)
        at = np.concatenate(
            [np.arange(n, n + c) for n, c in zip(self.lengths, counts, strict=True)]
        )
        self.lengths = [n + c for n, c in zip(self.lengths, counts, strict=True)]
        loc = self.table[request, at // size] * size + at % size
        return *map(self.put, self.tokens[:, request, at]), self.put(loc)

    def prefill(self):
        self.layer.append(self.cache, *self.take_tokens(self.prompts))
        return self

    def advance(self):
        """Returns q, k, v and loc for one more token of each request that has any."""
        layer = self.layer
        self.q = self.random(
            len(self.lengths), layer.num_kv_heads * layer.group_size, layer.head_dim
        )
        return self.put(self.q), *self.take_tokens([min(n, 1) for n in self.lengths])

    def csr(self):
        size = self.layer.page_size
        counts = [-(-n // size) for n in self.lengths]
        indices = np.concatenate([row[:n] for row, n in zip(self.table, counts, strict=True)])
        return np.cumsum([0, *counts]), indices, [(n - 1) % size + 1 for n in self.lengths]

    def run(self, steps=3, budgets=None):
        """Alternates between `select` with `attend`, and `decode`."""
        for step in range(steps):
            q, k, v, loc = self.advance()
            self.layer.append(self.cache, k, v, loc)
            ctx = self.layer.plan(*self.csr(), budgets=budgets)
            if step % 2:
                self.check(self.layer.decode(q, self.cache, ctx), budgets=budgets)
            else:
                kept = self.layer.select(q, self.cache, ctx)
                self.check(self.layer.attend(q, self.cache, kept), kept, budgets)

    def check(self, out, kept=None, budgets=None):
        layer, pages, want = self.layer, [], np.zeros(self.q.shape)
        for request, length in enumerate(self.lengths):
            for head in range(layer.num_kv_heads):
                heads = slice(head * layer.group_size, (head + 1) * layer.group_size)
                q, (k, v) = get(self.q[request, heads]), self.stored(request, head)
                positions = self.choose(request, head, q, k, v, budgets and budgets[request])
                pages.append((self.table[request, positions] * layer.num_kv_heads + head).tolist())
                is_kept = np.isin(np.arange(length) // layer.page_size, positions)
                if length:
                    logits = q @ k[is_kept].T * layer.k_scale * layer.head_dim**-0.5
                    want[request, heads] = softmax(logits, 1) @ v[is_kept] * layer.v_scale
        if kept is not None:
            assert kept.tolist() == pages
        assert_close(out, want, 1e-5 if layer.kv_dtype == "float32" else 1e-2)

    def stored(self, request, head):
        layer, tokens = self.layer, self.tokens[:, request, : self.lengths[request], head]
        scales = np.float32([layer.k_scale, layer.v_scale])[:, None, None]
        return get((tokens.astype(np.float32) / scales).astype(dtype_of(layer.kv_dtype)))

    def choose(self, request, head, q, k, v, budget):
        options, size = self.options, self.layer.page_size
        first, last, n = options["reserved_bos"], options["reserved_eos"], -(-len(k) // size)
        k_val = options["topk_val"] if budget is None else np.clip(budget, 0, options["topk_val"])
        count = max(k_val + first + last, int(np.float32(n) * np.float32(options["topk_ratio"])))
        if n <= count:
            return list(range(n))
        k, v = (x[: (n - last) * size].reshape(n - last, size, -1) for x in (k, v))
        state = self.states.setdefault((request, head), np.zeros(self.table.shape[1]))
        row = Row(q, k, v, state[: n - last], first, self.layer.dtype)
        scores = self.score(row)
        best = set()
        for each in scores if isinstance(scores, tuple) else [scores]:
            best |= set(first + np.argsort(-each[first:], kind="stable")[: count - first - last])
        return [*range(first), *sorted(best), *range(n - last, n)]


class Row:
    """q is [heads, D]. k and v are [pages, tokens, D], without the reserved last pages."""

    def __init__(self, q, k, v, state, first, dtype):
        self.q, self.k, self.v, self.state, self.first = q, k, v, state, first
        #: Rounds as a field does.
        self.round = lambda x: get(x.astype(np.float32).astype(dtype_of(dtype)))
        self.centroids = self.round(k.mean(1))

    def quest(self, k=None, q=None):
        k, q = self.k if k is None else k, self.q if q is None else q
        return np.maximum(q * k.max(1)[:, None], q * k.min(1)[:, None]).sum(2).max(1)

    def centroid(self):
        return self.centroids @ self.q.mean(0)
