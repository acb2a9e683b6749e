"""Selects pages by sorting each row, and compares tables exactly."""

import itertools

import numpy as np

from reference import Table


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


def evaluate_selections(function, inputs):
    """Returns every table by name. Scores must be among the `inputs`, as must the tables that
    are not selections; an operand of a union among those must not repeat an id in a row."""
    tables, places = dict(inputs), {}

    def locate(name, owner):
        if name == owner:
            return [np.arange(n) for n in np.diff(tables[owner].indptr)]
        if name in places:
            outer = locate(function.selections[name].table, owner)
            return [row[own] for row, own in zip(outer, places[name], strict=True)]
        rows = (np.split(t.indices, t.indptr)[1:-1] for t in (tables[owner], tables[name]))
        return [np.flatnonzero(np.isin(ids, own)) for ids, own in zip(*rows, strict=True)]

    for name, selection in function.selections.items():
        table = tables[selection.table]
        if selection.rule:
            scores, *budgets = (inputs[operand] for operand in selection.operands)
            format_ = function.tiles(selection.operands[0]).format
            places[name] = choose_all(table, scores, format_, selection.rule, *budgets)
        else:
            sides = (locate(operand, selection.table) for operand in selection.operands)
            places[name] = [np.union1d(a, b) for a, b in zip(*sides, strict=True)]
        tables[name] = subtable(table, places[name], function.page_size)
    return tables


def assert_same_table(arrays, want, name="table"):
    """`arrays` are a result's, which were all ones before the call."""
    __tracebackhide__ = True
    indptr, indices, last_page_len = arrays
    np.testing.assert_array_equal(indptr, want.indptr, f"{name}.indptr")
    np.testing.assert_array_equal(indices[: indptr[-1]], want.indices, f"{name}.indices")
    np.testing.assert_array_equal(last_page_len, want.last_page_len, f"{name}.last_page_len")
    assert (indices[indptr[-1] :] == -1).all(), f"{name}: wrote past its last page"


def verify_selections(run):
    """Checks each result that is a selection, and returns every table."""
    tables = evaluate_selections(run.function, run.inputs)
    for name, arrays in zip(run.function.results, run.results(), strict=True):
        if name in run.function.selections:
            assert_same_table(arrays, tables[name], name)
    return tables
