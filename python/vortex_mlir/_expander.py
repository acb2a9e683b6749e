"""The kernel that repeats a large table from the host for each KV head.

It has a point for each entry of each piece. Expander.h says what a piece is.
"""

import functools

from . import _native
from ._operands import Argument, Readable
from ._scalars import Region, Scalar, select
from .compiler import Module

_PIECES = Argument("pieces", "int32", (None, 8))
_ENTRIES = Argument("entries", "int32", (None,))
_PLAN = "memref<?xi32>"


def _write_point(region: Region) -> None:
    piece, index = (region.emit(f"linalg.index {loop} : index", "index") for loop in (0, 1))
    fields: list[Scalar] = [Readable(region, _PIECES)[piece, field] for field in range(7)]
    source, destination, count, pitch, copies, scale, first = fields
    # Outside an array, nothing is read or stored.
    is_listed = index < count
    entry = Readable(region, _ENTRIES)[select(is_listed, source + index, -1)] * scale + first
    for copy in range(_native.Expander.PIECE_COPIES):
        place = select(is_listed & (copies > copy), destination + pitch * copy + index, -1)
        value = region.emit(f"arith.index_cast {(entry + copy).name} : index to i32", "i32")
        region.lines.append(f"memref.store {value.name}, %plan[{place.name}] : {_PLAN}")


def _print() -> str:
    region, points = Region(), f"tensor<?x{_native.Expander.PIECE_ENTRIES}xi8>"
    _write_point(region)
    lines = [
        f"func.func @expand(%pieces: {_PIECES.type}, %entries: {_ENTRIES.type}, %plan: {_PLAN}) {{",
        "%axis = arith.constant 0 : index",
        "%nothing = arith.constant 0 : i8",
        f"%count = tensor.dim %pieces, %axis : {_PIECES.type}",
        f"%points = tensor.empty(%count) : {points}",
        '%done = linalg.generic {iterator_types = ["parallel", "parallel"],',
        f"    indexing_maps = [affine_map<(i, j) -> (i, j)>]}} outs(%points : {points}) {{",
        "^bb0(%point: i8):",
        *region.lines,
        "linalg.yield %nothing : i8",
        f"}} -> {points}",
        "return",
        "}",
    ]
    return "\n".join(lines)


@functools.cache
def get_expander(device: str) -> _native.Expander:
    return _native.Expander(Module(_print(), device, None, "expand", {})["expand"]._native)
