"""Evaluates paged functions in float64, and compares results within the accuracy limits."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from paged_ir import Tiles

DTYPES = {
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f16": np.dtype(np.float16),
    "f32": np.dtype(np.float32),
    "f8E4M3FN": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8E5M2": np.dtype(ml_dtypes.float8_e5m2),
}

#: The most relative error, by the bytes of an element. fp8 has only a limit for each element.
LIMITS = {4: 1e-5, 2: 5e-3}

#: Other modules' kinds of op. Each takes the function, the op, and the values to add to.
EVALUATORS = {}


@dataclass
class Table:
    indptr: np.ndarray
    indices: np.ndarray
    last_page_len: np.ndarray | None = None
    #: As for `completed_pages`, whose ragged values have a tile for each row.
    tile_for_each_row: bool = False

    def __post_init__(self):
        self.indptr = np.asarray(self.indptr, np.int32)
        self.indices = np.asarray(self.indices, np.int32)
        if self.last_page_len is not None:
            self.last_page_len = np.asarray(self.last_page_len, np.int32)

    @property
    def rows(self):
        return len(self.indptr) - 1

    def tiles(self, format_):
        """Returns the tile that each listed page stands for."""
        positions = np.arange(self.indptr[0], self.indptr[-1])
        if format_ == "paged":
            return self.indices[positions]
        if format_ == "batched" or self.tile_for_each_row:
            return np.repeat(np.arange(self.rows), np.diff(self.indptr))
        return positions

    def extent(self, format_):
        """Returns how many tiles a batched or ragged value has room for."""
        return self.rows if format_ == "batched" or self.tile_for_each_row else len(self.indices)


@dataclass
class Result:
    """A batched or ragged value, of which only the tiles in `written` exist."""

    values: np.ndarray
    written: np.ndarray
    #: If set, the most relative error of each tile, in place of the usual limits.
    limit: float | None = None


def round_to(values, element):
    dtype = DTYPES[element]
    with np.errstate(all="ignore"):
        values = np.asarray(values, np.float64)
        if dtype.itemsize == 1:
            largest = float(ml_dtypes.finfo(dtype).max)
            values = np.clip(values, -largest, largest)
        return values.astype(np.float32).astype(dtype)


def completed_pages(slots, page_size, kv_heads):
    lengths, indices = [], []
    for slot in slots.tolist():
        complete = slot >= 0 and (slot + 1) % page_size == 0
        lengths += [int(complete)] * kv_heads
        indices += [slot // page_size * kv_heads + head for head in range(kv_heads) if complete]
    return Table(np.cumsum([0, *lengths]), indices, tile_for_each_row=True)


def _multiply(x, y):
    return [np.einsum("pjk,pik->pij", x, y)]


def _per_page(function, op, values, body):
    table = values[op.table]
    each_row = function.tiles(op.results[0]).format == "batched"

    def select(name):
        return np.arange(table.rows) if each_row else table.tiles(function.tiles(name).format)

    # Pages that read the same tiles are evaluated once, which keeps long rows cheap.
    keys = 0
    for name in op.operands:
        distinct, numbers = np.unique(select(name), return_inverse=True)
        keys = keys * len(distinct) + numbers
    _, first, copies = np.unique(keys, return_index=True, return_inverse=True)

    def gather(name):
        value = values[name].values if isinstance(values[name], Result) else values[name]
        ids = select(name)[first]
        inside = (ids >= 0) & (ids < len(value))
        tiles = np.zeros((len(ids), *value.shape[1:]))
        tiles[inside] = value[ids[inside]].astype(np.float64)
        return tiles

    for name, tiles in zip(op.results, body(*map(gather, op.operands)), strict=True):
        type_ = function.tiles(name)
        shape = (type_.lines, type_.columns)
        result = np.zeros((table.extent(type_.format), *shape), DTYPES[type_.element])
        result[select(name)] = round_to(tiles.reshape(-1, *shape), type_.element)[copies]
        values[name] = Result(result, select(name))


def _fill(function, op, values):
    table, pool = values[op.table], values[op.operands[0]]
    value = round_to(op.number, function.tiles(op.operands[0]).element)
    if op.kind == "fill":
        writes = [(page, 0) for page in table.tiles("paged")]
    elif table.last_page_len is None:
        writes = []
    else:
        rows = np.flatnonzero(np.diff(table.indptr))
        writes = [(table.indices[table.indptr[r + 1] - 1], table.last_page_len[r]) for r in rows]
        writes = [(page, line) for page, line in writes if line >= 1]
    for page, first_line in writes:
        if 0 <= page < len(pool):
            pool[page, first_line:] = value


def evaluate(function, inputs, body=None):
    """Returns every value of the function by name, with the pools as it leaves them.

    `body` does for level-2 IR what that IR does: it maps [pages, lines, columns] arrays to a list
    of the same. As on a device, a page outside its pool reads as zeros and is not written.
    """
    values = {
        name: value.copy() if isinstance(function.types[name], Tiles) else value
        for name, value in inputs.items()
    }
    with np.errstate(all="ignore"):
        for op in function.ops:
            if op.kind == "completed_pages":
                slots = values[op.operands[0]]
                values[op.results[0]] = completed_pages(slots, function.page_size, op.number)
            elif op.kind in ("fill", "fill_tail"):
                _fill(function, op, values)
            elif op.kind in EVALUATORS:
                EVALUATORS[op.kind](function, op, values)
            else:
                _per_page(function, op, values, body if op.kind == "rows" else _multiply)
    return values


def assert_close(got, want, name, exact=False, f32_limit=LIMITS[4]):
    __tracebackhide__ = True
    assert (got.dtype, got.shape) == (want.dtype, want.shape), name
    dtype, info = want.dtype, ml_dtypes.finfo(want.dtype)
    with np.errstate(all="ignore"):
        got, want = got.astype(np.float64), want.astype(np.float64)
        finite = np.isfinite(want)
        right = (got == want) | (np.isnan(got) & np.isnan(want))
        if not exact and finite.any():
            # A norm hides one bad element among many, so each must also be within one step of
            # its type, beyond what summing in f32 explains.
            binade = 2 ** np.floor(np.log2(np.maximum(np.abs(want), float(info.smallest_normal))))
            slack = f32_limit * np.linalg.norm(want[finite]) * (dtype.itemsize == 4)
            slack = max(slack, f32_limit * np.abs(want[finite]).max())
            right |= finite & (np.abs(got - want) <= binade * float(info.eps) + slack)
    if not right.all():
        first = tuple(np.argwhere(~right)[0].tolist())
        raise AssertionError(
            f"{name}: {(~right).sum()} of {right.size} elements are wrong ({np.isnan(got).sum()} "
            f"are NaN); the first, at {first} of {got.shape}, is {got[first]}, not {want[first]}"
        )
    if limit := (LIMITS | {4: f32_limit}).get(dtype.itemsize):
        error, size = np.linalg.norm(got[finite] - want[finite]), np.linalg.norm(want[finite])
        assert error <= limit * size, f"{name}: the relative error is {error / size:.3g}"


def assert_tiles_close(got, want, name, limit):
    __tracebackhide__ = True
    got, want = got.astype(np.float64), want.astype(np.float64)
    errors, sizes = (np.linalg.norm(x, axis=(1, 2)) for x in (got - want, want))
    wrong = np.flatnonzero(~(errors <= limit * sizes))
    assert not wrong.size, f"{name}: tiles {wrong} have errors {errors[wrong]} of {sizes[wrong]}"
