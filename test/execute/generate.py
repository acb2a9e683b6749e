"""Makes seeded tables, inputs and small programs."""

import numpy as np

from paged_ir import Function, Tiles
from reference import DTYPES, Table, round_to

FORMATS = ["batched", "ragged", "paged"]
ELEMENTS = list(DTYPES)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def make_table(rng, lengths, *, page_size=None, start=0, spare=0, pool=None):
    """Lists distinct pages, or with `pool`, pages drawn from that many. The `start` entries
    before the first row and the `spare` ones after the last are not valid ids."""
    pages = int(np.sum(lengths))
    ids = rng.integers(pool, size=pages) if pool else rng.permutation(pages + 3)[:pages]
    indices = np.concatenate([np.full(start, -7), ids, np.full(spare, 2**30)])
    last_page_len = rng.integers(1, page_size + 1, len(lengths)) if page_size else None
    return Table(start + np.cumsum([0, *lengths]), indices, last_page_len)


def mixed_table(rng, **options):
    """Has empty rows, and rows both shorter and longer than any step of a worker."""
    return make_table(rng, [3, 0, 1, 70, 17, 0, 0, 33, 8], **options)


def long_table(rng, processors):
    """Has enough pages for each worker to go round a ring of several stages."""
    return make_table(rng, [processors * 1000, 5, 0, processors * 555 + 1], pool=500)


def random_table(rng, most_pages, page_size=None):
    rows = rng.integers(2, max(3, most_pages // 4))
    weights = rng.random(rows) ** pick(rng, [1, 8]) * (rng.random(rows) < 0.8)
    weights[rng.integers(rows)] += 0.1
    pages = rng.integers(most_pages // 2, most_pages + 1)
    return make_table(
        rng,
        rng.multinomial(pages, weights / weights.sum()),
        page_size=page_size,
        start=pick(rng, [0, 0, 5]),
        spare=pick(rng, [0, 9]),
        pool=pick(rng, [None, None, 7]),
    )


def random_tiles(rng, count, tiles, integers=False):
    """Sums and products of the small `integers` are exact in f32, in any order."""
    shape = (count, tiles.lines, tiles.columns)
    values = rng.integers(-4, 5, shape) if integers else rng.standard_normal(shape)
    return round_to(values, tiles.element)


def make_inputs(rng, function, table, integers=False):
    """Draws every tensor argument. Tiles that the table does not reach hold NaN."""
    inputs = {"kv": table} if "kv" in function.arguments else {}
    for name in function.arguments:
        if not isinstance(tiles := function.types[name], Tiles):
            continue
        if tiles.format == "batched":
            inputs[name] = random_tiles(rng, table.rows, tiles, integers)
            continue
        reached = table.tiles(tiles.format)
        count = table.extent("ragged") if tiles.format == "ragged" else reached.max(initial=0) + 2
        count += -count % max(tiles.heads, 1)
        inputs[name] = random_tiles(rng, count, tiles, integers)
        inputs[name][np.setdiff1d(np.arange(count), reached)] = np.nan
    return inputs


def token_major(lines, columns, element="bf16", heads=8):
    """A [page, token, head, dim] pool."""
    line = heads * columns
    return Tiles("paged", lines, columns, element, heads, (lines * line, columns, line))


def random_pool(rng, lines, columns, element):
    """A strided pool with heads inside or outside its lines, and gaps."""
    heads, padded = pick(rng, [1, 2, 3, 8]), columns + pick(rng, [0, 0, 1, 8])
    head, line = pick(rng, [(padded, heads * padded), (lines * padded, padded)])
    page = heads * lines * padded + pick(rng, [0, 0, 3, 64])
    return Tiles("paged", lines, columns, element, heads, (page, head, line))


def product(x, y, element="f32", schedule=""):
    """One `gemm`, or one `gemv` if that fits."""
    f = Function()
    f.table()
    kind = "gemv" if x.lines == y.lines == 1 else "gemm"
    operands = f.argument("x", x), f.argument("y", y)
    return f.returns(f.product(kind, "result", *operands, element=element, schedule=schedule))


def fill(pool, value, *, tail=False, schedule=""):
    f = Function(page_size=pool.lines if tail else 16)
    f.table()
    f.fill(f.argument("pool", pool), value, tail=tail, schedule=schedule)
    return f


def chain(temporary):
    """Logits of a page's keys, mixed over the heads by a second product."""
    f = Function()
    f.table()
    q, k = f.argument("q", Tiles("batched", 8, 32)), f.argument("k", Tiles("paged", 4, 32))
    logits = f.product("gemm", "logits", q, k, element=temporary)
    weights = f.argument("weights", Tiles("batched", 2, 8))
    return f.returns(f.product("gemm", "mixed", weights, logits))


def over_completed(page_size, kv_heads, element="i64"):
    f = Function(page_size=page_size)
    f.completed_pages("completed", f.slots("loc", element), kv_heads)
    return f


def reset(page_size, kv_heads, element="i64"):
    f = over_completed(page_size, kv_heads, element)
    f.fill(f.argument("state", Tiles("paged", 2, 3, "f32")), 0.5, "completed")
    return f


def changing_inputs(rng, f, rows=6, capacity=300):
    """Inputs of fixed sizes, with other row lengths each time."""
    lengths = rng.multinomial(rng.integers(20, capacity + 1), rng.dirichlet([0.5] * rows))
    table = Table(np.cumsum([0, *lengths]), rng.permutation(capacity))
    return make_inputs(rng, f, Table([0] * rows + [capacity], table.indices)) | {"kv": table}
