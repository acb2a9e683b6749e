"""Evaluates attention, softmax and reductions along a row in float64."""

import numpy as np

from formulas import REDUCTIONS
from reference import DTYPES, EVALUATORS, Result, round_to

ATTENTION_LIMIT = 1e-2


def _rows(function, table, values, name):
    """Yields each row's tiles. As on a device, a page outside its pool reads as zeros."""
    value = values[name].values if isinstance(values[name], Result) else values[name]
    ids = table.tiles(function.tiles(name).format)
    for own in np.split(ids, table.indptr[1:-1] - table.indptr[0])[: table.rows]:
        inside = (own >= 0) & (own < len(value))
        tiles = np.zeros((len(own), *value.shape[1:]))
        tiles[inside] = value[own[inside]].astype(np.float64)
        yield tiles


def _define(function, table, values, name, tiles, limit=None):
    type_ = function.tiles(name)
    written = np.arange(table.rows) if type_.format == "batched" else table.tiles("ragged")
    result = np.zeros(
        (table.extent(type_.format), type_.lines, type_.columns), DTYPES[type_.element]
    )
    result[written] = round_to(np.reshape(tiles, (-1, *result.shape[1:])), type_.element)
    values[name] = Result(result, written, limit)


def _softmax(x):
    """Returns the softmax along the first axis, and the log-sum-exp."""
    top = x.max(axis=0, initial=np.finfo(np.float32).min)
    weights = np.exp(x - top)
    return weights / weights.sum(axis=0), top + np.log(weights.sum(axis=0))


def _attention(function, op, values):
    table, (q, k, v), size = values[op.table], op.operands, function.page_size
    queries = values[q].values if isinstance(values[q], Result) else values[q]
    scale = op.attributes["scale"] or queries.shape[2] ** -0.5
    k_scale, v_scale = (float(values.get(op.attributes[x], 1)) for x in ("k_scale", "v_scale"))
    results = []
    pages = zip(_rows(function, table, values, k), _rows(function, table, values, v), strict=True)
    for row, (keys, vectors) in enumerate(pages):
        last = size if table.last_page_len is None else table.last_page_len[row]
        used = max(len(keys) * size - size + last, 0)
        keys, vectors = (x.reshape(-1, x.shape[2])[:used] for x in (keys, vectors))
        weights, log_sum = _softmax(keys @ queries[row].astype(np.float64).T * scale * k_scale)
        results.append((weights.T @ vectors * v_scale, log_sum))
    for index, name in enumerate(op.results):
        # Only weights of 16 bits need the wider limit.
        limit = ATTENTION_LIMIT if index == 0 and function.tiles(v).element != "f32" else None
        _define(function, table, values, name, [x[index] for x in results], limit)


def _along_row(function, op, values):
    table, kind, results = values[op.table], op.attributes["kind"], []
    for tiles in _rows(function, table, values, op.operands[0]):
        part = slice(op.attributes["skip_first"], max(len(tiles) - op.attributes["skip_last"], 0))
        if kind == "softmax":
            weights = np.zeros_like(tiles)
            weights[part] = _softmax(tiles[part] * np.float32(op.attributes["scale"] or 1))[0]
            results += list(weights)
        elif len(tiles[part]):
            results.append(REDUCTIONS[kind](tiles[part], axis=0))
        else:
            results.append(np.zeros(tiles.shape[1:]))
    _define(function, table, values, op.results[0], results)


EVALUATORS.update(attention=_attention, along_row=_along_row)
