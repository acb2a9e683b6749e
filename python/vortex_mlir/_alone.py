"""Runs one op outside a flow, as a function of its own."""

from typing import Any

from . import cache, indexer
from ._arrays import MLIR_TYPES, Array, Description, empty_like
from ._options import integer
from ._trace import FORMAT, Budget, FlowError, Printer, Trace, Value
from .abs import ContextBase, as_vtensor, vOp, vTensor
from .compiler import Module
from .indexer.output_func import Output, topK
from .table import PageTable


class Kernel:
    """An op that is compiled for the formats, tiles and dtypes of its operands."""

    def __init__(self, op: vOp, values: dict[str, Any], ctx: ContextBase) -> None:
        ctx.assert_created()
        self._name = type(op).__name__
        self._selects = isinstance(op, topK)
        if isinstance(op, indexer.TopK | indexer.Union):
            raise NotImplementedError(f"{self._name} works only inside a flow")
        trace = Trace(ctx._get_budget() if isinstance(ctx, indexer.Context) else None)
        if self._selects and trace.budget == Budget():
            raise FlowError(
                f"{self._name} would keep no page, as topk_val, topk_ratio and the reserved pages "
                "of 'ctx' are all 0; set them, since a plan does not have its layer's"
            )
        tensors = self._get_tensors(values)
        self._formats = {name: x._format for name, x in tensors.items()}
        traced = {
            name: vTensor(Value(x._format, *x.shape[1:], name), trace, x.dtype)
            for name, x in tensors.items()
        }
        result = op._record(values | traced | ({"o": Output()} if self._selects else {}))
        value = trace.selection
        if isinstance(result, vTensor) and result._format is not FORMAT.PAGED:
            value = result._value

        printer = Printer(integer(ctx.page_size, "page_size", 1))
        for x in traced.values():
            if x._value.name:
                printer.define(x._value, MLIR_TYPES[x.dtype])
        arguments = [(name, f"!{name}", name) for name in tensors]
        results = "" if value is None else f'{value.type} {{vortex.name = "output_buffer"}}'
        if isinstance(ctx, cache.Context):
            printer.begin("op", [("loc", "tensor<?xi64>", "loc"), *arguments], results)
            heads = integer(ctx.head_num, "head_num", 1)
            printer.line(
                f"  %kv = vortex.completed_pages %loc {{kv_heads = {heads}}}"
                " : tensor<?xi64> -> !table"
            )
            rows = pages = heads * max(len(values["loc"]), ctx.max_new_tokens_per_batch)
        else:
            assert isinstance(ctx, indexer.Context)
            printer.begin("op", [("kv", "!table", "ctx"), *arguments], results)
            table = ctx.table
            rows, pages = table.rows, max(len(table.indices), ctx.max_num_pages)
        printer.nodes(trace.finish([value] if value else []), "%kv")
        printer.line(f"  return {printer.name(value)} : {value.type}" if value else "  return")
        printer.line("}")
        source, origins = printer.finish()
        like = tensors["x"].data
        self._function = Module(source, Description(like, "x").device, None, "op", origins)["op"]

        self.buffer: Array | None = None
        self._format = value.format if value else None
        if value is not None and value.format is not None:
            tiles = rows if value.format is FORMAT.BATCHED else pages
            self.buffer = empty_like(like, (tiles, value.lines, value.columns), "float32")
            ctx.add_aux_memory(self.buffer)

    def _get_tensors(self, values: dict[str, Any]) -> dict[str, vTensor]:
        tensors = {}
        for name, value in values.items():
            if name == "loc" or (name == "o" and self._selects):
                continue
            if name == "output" and value is None:
                continue
            if not isinstance(value, vTensor) or value.data is None:
                raise TypeError(
                    f"'{name}' of {self._name} must come from as_vtensor(array, format)"
                )
            if name == "output" and value._format is not FORMAT.PAGED:
                raise FlowError(f"'output' of {self._name} must be paged or None, but is {value}")
            tensors[name] = value
        return tensors

    def run(self, values: dict[str, Any], ctx: ContextBase) -> None:
        tensors = self._get_tensors(values)
        formats = {name: x._format for name, x in tensors.items()}
        if formats != self._formats:
            raise FlowError(f"{self._name} was profiled for {self._formats}, but got {formats}")
        first = ctx.table if isinstance(ctx, indexer.Context) else values["loc"]
        result = self._function(first, *(x.data for x in tensors.values()), out=self.buffer)
        if isinstance(result, PageTable):
            ids, places = result.indices[: int(result.indptr[-1])], values["o"]
            if len(Description(places, "o", ["int32"]).shape) != 1 or len(places) < len(ids):
                raise ValueError(f"'o' must be a vector of at least {len(ids)} page ids")
            places[: len(ids)] = ids
            ctx.create(sparse_kv_indptr=result.indptr, sparse_kv_indices=places)

    def get_result(self, values: dict[str, Any]) -> Any:
        """The buffer as a tensor that another op can take, or else what the op writes."""
        if self._format is not None:
            return as_vtensor(self.buffer, self._format)
        return values.get("output") if "output" in values else values.get("o", values["x"])
