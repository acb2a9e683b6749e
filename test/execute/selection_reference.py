"""Selects pages by sorting each row, and compares tables exactly."""

import itertools

import numpy as np

import folds  # noqa: F401
from reference import EVALUATORS, Result, Table, evaluate


def choose(scores, rule, budget=None):
    """Returns the positions that one row keeps."""
    n = len(scores)
    k = rule.k if budget is None else min(max(int(budget), 0), rule.k)
    count = max(k + rule.keep_first + rule.keep_last, int(np.float32(n) * np.float32(rule.ratio)))
    if count >= n:
        return np.arange(n)
    first, last = rule.keep_first, n - rule.keep_last
    with np.errstate(invalid="ignore"):
        # A stable sort puts NaN last, and takes -0 and +0 as equal.
        order = np.argsort(-scores[first:last].astype(np.float64), kind="stable")
    best = np.sort(order[: count - rule.keep_first - rule.keep_last])
    return np.concatenate([np.arange(first), first + best, np.arange(last, n)])


def choose_all(table, scores, format_, rule, budgets=None):
    listed = scores.reshape(-1)[table.tiles(format_)]
    bounds = itertools.pairwise((table.indptr - table.indptr[0]).tolist())
    return [
        choose(listed[begin:end], rule, None if budgets is None else budgets[row])
        for row, (begin, end) in enumerate(bounds)
    ]


def subtable(table, positions, page_size):
    """Returns the table of the given positions of each row."""
    lengths = np.diff(table.indptr)
    ends_alike = [n == 0 or n - 1 in row[-1:] for n, row in zip(lengths, positions, strict=True)]
    given = page_size if table.last_page_len is None else table.last_page_len
    rows = [table.indices[begin + row] for begin, row in zip(table.indptr, positions, strict=False)]
    return Table(
        np.cumsum([0, *map(len, positions)]),
        np.concatenate([np.zeros(0, np.int32), *rows]),
        np.where(ends_alike, given, page_size),
    )


def _define(function, op, values, positions):
    values[op.results[0], "positions"] = positions
    values[op.results[0]] = subtable(values[op.table], positions, function.page_size)


def _topk(function, op, values):
    scores, *budgets = (values[name] for name in op.operands)
    scores = scores.values if isinstance(scores, Result) else scores
    format_, rule = function.tiles(op.operands[0]).format, function.selections[op.results[0]].rule
    _define(function, op, values, choose_all(values[op.table], scores, format_, rule, *budgets))


def _union(function, op, values):
    """An operand that is an argument must come from rows that repeat no id."""

    def locate(name):
        if name == op.table:
            return [np.arange(n) for n in np.diff(values[name].indptr)]
        if name in function.selections:
            outer = locate(function.selections[name].table)
            return [row[own] for row, own in zip(outer, values[name, "positions"], strict=True)]
        rows = (np.split(t.indices, t.indptr)[1:-1] for t in (values[op.table], values[name]))
        return [np.flatnonzero(np.isin(ids, own)) for ids, own in zip(*rows, strict=True)]

    sides = zip(*map(locate, op.operands), strict=True)
    _define(function, op, values, [np.union1d(a, b) for a, b in sides])


EVALUATORS.update(topk=_topk, union=_union)


def assert_same_table(arrays, want, name="table"):
    """`arrays` are a result's, which were all ones before the call."""
    __tracebackhide__ = True
    indptr, indices, last_page_len = arrays
    np.testing.assert_array_equal(indptr, want.indptr, f"{name}.indptr")
    np.testing.assert_array_equal(indices[: indptr[-1]], want.indices, f"{name}.indices")
    np.testing.assert_array_equal(last_page_len, want.last_page_len, f"{name}.last_page_len")
    assert (indices[indptr[-1] :] == -1).all(), f"{name}: wrote past its last page"


def verify_selections(run):
    """Stricter than `Run.verify`, for a function whose results are all selections."""
    values = evaluate(run.function, run.inputs)
    for name, arrays in zip(run.function.results, run.results(), strict=True):
        assert_same_table(arrays, values[name], name)
