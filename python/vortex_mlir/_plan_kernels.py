"""Writes the plan of arrays that are on a GPU, in a launch or two.

Each entry is computed alone. The arrays cannot be checked without waiting, so a bad entry stays bad
for the step's kernels to find.
"""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from . import _native
from ._arrays import INT32_MAX, MLIR_TYPES, Array, Description, import_torch, is_torch, to_device
from ._operands import Argument, Readable
from ._scalars import Operand, Region, Scalar, primitive, select
from .compiler import Module

#: The search for an entry's request is unrolled, so more requests than this get a longer one.
USUAL_REQUESTS = 4096


def _clip(x: Operand, least: Operand = -1, most: Operand = INT32_MAX) -> Scalar:
    above = primitive("arith.maxsi", x, least, type="index")
    return primitive("arith.minsi", above, most, type="index")


def _divide(x: Scalar, divisor: Operand) -> tuple[Scalar, Scalar]:
    """The quotient and remainder, if neither operand is negative."""
    quotient = primitive("arith.divui", x, divisor, type="index")
    return quotient, x - quotient * divisor


class _Printer:
    """Prints the function, whose `index` arithmetic is traced from Python."""

    def __init__(
        self, dtypes: Mapping[str, str], heads: int, page_size: int, most_requests: int
    ) -> None:
        self._heads, self._page_size, self._most_requests = heads, page_size, most_requests
        self._arguments = {
            name: Argument(name, dtype, (None,) * (2 if name == "block_table" else 1))
            for name, dtype in dtypes.items()
        }
        self._tensors = dict(self._arguments)
        self._body = Region()

    def print(self) -> str:
        if "indptr" in self._arguments:
            requests, pages = self._size("indptr") - 1, self._size("indices")
        else:
            requests = self._size("block_table")
            pages = requests * self._size("block_table", 1)
        if "seq_lens" in self._arguments:
            self._sum_counts(requests + 1)

        rows = requests * self._heads
        size = rows * (3 if "budgets" in self._arguments else 2) + 1 + pages * self._heads
        type = self._generate("joined", "int32", size, self._compute_entry).type
        arguments = (
            f'%{x.name}: {x.type} {{vortex.name = "{x.name}"}}' for x in self._arguments.values()
        )
        result = f'({type} {{vortex.name = "out"}})'
        lines = [*self._body.lines, f"return %joined : {type}"]
        return "\n".join([f"func.func @plan({', '.join(arguments)}) -> {result} {{", *lines, "}"])

    # Tensors

    def _size(self, name: str, axis: int = 0, region: Region | None = None) -> Scalar:
        region = region or self._body
        text = f"tensor.dim %{name}, {region.get(axis, 'index')} : {self._tensors[name].type}"
        return region.emit(text, "index")

    def _read(self, name: str, *indices: Scalar) -> Scalar:
        return Readable(indices[0].region, self._tensors[name])[indices]

    def _generate(
        self, name: str, dtype: str, size: Scalar, compute: Callable[[Scalar], Scalar]
    ) -> Argument:
        """Makes a vector of integers."""
        result = self._tensors[name] = Argument(name, dtype, (None,))
        region, type = Region("e"), MLIR_TYPES[dtype]
        value = compute(Scalar(region, "%i", "index"))
        element = region.emit(f"arith.index_cast {value.name} : index to {type}", type).name
        self._body.lines += [
            f"%{name} = tensor.generate {size.name} {{",
            "^bb0(%i: index):",
            *region.lines,
            f"tensor.yield {element} : {type}",
            f"}} : {result.type}",
        ]
        return result

    def _sum_counts(self, size: Scalar) -> None:
        """Makes `%sums`, the indptr of a block table."""
        lengths, region = self._tensors["seq_lens"], Region("e")
        sums = self._generate("zeros", "int64", size, lambda i: i * 0).type
        type = MLIR_TYPES[lengths.dtype]
        length = region.emit(f"arith.index_cast %length : {type} to index", "index")
        count = select(length < 0, -1, self._count_pages(length))
        stop, request = (region.emit(f"linalg.index {loop} : index", "index") for loop in (0, 1))
        term = select(request < stop, count, 0)
        self._body.lines += [
            '%sums = linalg.generic {iterator_types = ["parallel", "reduction"],',
            "    indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>]}",
            f"    ins(%seq_lens : {lengths.type}) outs(%zeros : {sums}) {{",
            f"^bb0(%length: {type}, %sum: i64):",
            *region.lines,
            f"%term = arith.index_cast {term.name} : index to i64",
            "%next = arith.addi %sum, %term : i64",
            "linalg.yield %next : i64",
            f"}} -> {sums}",
        ]
        self._tensors["sums"] = Argument("sums", "int64", (None,))

    # Elements

    def _count_pages(self, length: Scalar) -> Scalar:
        length = _clip(length, 0, INT32_MAX * self._page_size)
        return _divide(length + (self._page_size - 1), self._page_size)[0]

    def _count_before(self, request: Scalar) -> Scalar:
        """The pages of the requests before this one."""
        if "sums" in self._tensors:
            return self._read("sums", request)
        return _clip(self._read("indptr", request)) - _clip(self._read("indptr", request * 0))

    def _compute_entry(self, index: Scalar) -> Scalar:
        source = "sums" if "sums" in self._tensors else "indptr"
        requests = self._size(source, 0, index.region) - 1
        if "budgets" not in self._arguments:
            return self._compute_table(index, requests)
        rows = requests * self._heads
        table = self._compute_table(_clip(index - rows, 0, 2**62), requests)
        return select(index < rows, self._compute_budget(index), table)

    def _compute_table(self, index: Scalar, requests: Scalar) -> Scalar:
        rows = requests * self._heads
        page = self._compute_page(_clip(index - rows * 2 - 1, 0, 2**62), requests)
        length = self._compute_last_page_len(_clip(index - rows - 1, 0, rows))
        rest = select(index <= rows * 2, length, page)
        return _clip(select(index <= rows, self._compute_indptr(_clip(index, 0, rows)), rest))

    def _compute_indptr(self, row: Scalar) -> Scalar:
        request, head = _divide(row, self._heads)
        before = self._count_before(request)
        return before * self._heads + head * (self._count_before(request + 1) - before)

    def _compute_last_page_len(self, row: Scalar) -> Operand:
        request, _ = _divide(row, self._heads)
        if "seq_lens" in self._tensors:
            return (self._read("seq_lens", request) - 1) % self._page_size + 1
        if "last_page_len" in self._tensors:
            return self._read("last_page_len", request)
        return self._page_size

    def _compute_page(self, entry: Scalar, requests: Scalar) -> Scalar:
        request, step = entry * 0, self._most_requests
        while step := step // 2:
            later = request + step
            has_begun = self._count_before(later) * self._heads <= entry
            request = select((later < requests) & has_begun, later, request)
        before = self._count_before(request)
        count = _clip(self._count_before(request + 1) - before, 1)
        head, position = _divide(_clip(entry - before * self._heads, 0), count)
        if "block_table" in self._tensors:
            page = self._read("block_table", request, position)
            room = self._size("block_table", 1, entry.region)
        else:
            position += _clip(self._read("indptr", request))
            page, room = self._read("indices", position), self._size("indices", 0, entry.region)
        is_listed = (position >= 0) & (position < room) & (head < self._heads)
        return select(is_listed, _clip(page) * self._heads + head, -1)

    def _compute_budget(self, row: Scalar) -> Scalar:
        return _clip(self._read("budgets", _divide(row, self._heads)[0]), 0)


@functools.cache
def _get_variants(*_: object) -> _native.Variants:
    """Takes all that decides the function but the arrays' dtypes."""
    return _native.Variants(())


@functools.cache
def _compile(source: str, device: str) -> _native.Function:
    """Graphs may run the function, so it is kept for ever."""
    return Module(source, device, None, "plan", {})["plan"]._native


def _move(array: Array, name: str, device: str) -> Array:
    """Makes a tensor on the GPU of an array that may be on the host, or of another library."""
    if Description(array, name, ["int32", "int64"]).device != "cpu":
        return array if is_torch(array) else import_torch().from_dlpack(array)
    array = array if isinstance(array, np.ndarray) else np.from_dlpack(array)
    return to_device(array.copy(), device, name)


def write(
    arrays: Mapping[str, Array],
    joined: Array,
    requests: int,
    heads: int,
    page_size: int,
    device: str,
) -> None:
    """Takes arguments that `_native.Requests` has checked, and a vector of their plan's size."""
    most = USUAL_REQUESTS if requests <= USUAL_REQUESTS else 2**31
    variants = _get_variants(heads, page_size, most, device, *arrays)
    if variants.call(tuple(arrays.values()), None, (), (joined,), -1):
        return
    values = tuple(_move(array, name, device) for name, array in arrays.items())
    while not variants.call(values, None, (), (joined,), -1):
        dtypes = {name: f"int{8 * x.itemsize}" for name, x in zip(arrays, values, strict=True)}
        source = _Printer(dtypes, heads, page_size, most).print()
        variants.add(values, None, (), _compile(source, device))
