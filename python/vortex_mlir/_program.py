"""Traces a flow, and wraps it in the functions of a decode step."""

import inspect
import numbers
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, replace
from typing import Any

from . import cache as cache_ops
from . import indexer
from ._arrays import FLOATS, MLIR_TYPES, Array, Description
from ._scalars import float_literal
from ._trace import FORMAT, Budget, FlowError, Node, Printer, Trace, Value
from .abs import vTensor
from .flow.flow import call, origin_of, vFlow
from .indexer.output_func import Output

FUNCTIONS = ("append", "select", "attend", "decode")


@dataclass(frozen=True)
class Shapes:
    """What a layer's kernels are compiled for, besides the flow and the pools' layouts."""

    kv_heads: int
    group_size: int
    head_dim: int
    page_size: int
    dtype: str
    kv_dtype: str
    scale: float | None
    #: Whether K and V are stored divided by scales.
    is_scaled: bool


@dataclass(frozen=True)
class Layout:
    """A pool's dtype and, unless it is packed, the strides of a page, a head and a line."""

    dtype: str
    strides: tuple[int, ...] | None = None


class _Cache(MutableMapping[str, Any]):
    """The `cache` that a flow sees. Assigning to a field writes it."""

    def __init__(self, fields: Mapping[str, vTensor]) -> None:
        self._fields = dict(fields)

    def __getitem__(self, name: str) -> vTensor:
        if name not in self._fields:
            raise FlowError(f"the cache has no field {name!r}, only {list(self._fields)}")
        return self._fields[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self._fields.get(name, default)

    def __setitem__(self, name: str, value: Any) -> None:
        earlier = self[name]
        if value is earlier:
            return
        # As with a dict, whoever holds the field from before keeps what it was.
        field = self._fields[name] = vTensor(earlier._value, earlier._trace, earlier.dtype)
        earlier._value = earlier.clone()._value
        if isinstance(value, numbers.Real) and field._active.budget is None:
            cache_ops.Fill(float(value)).compute(field)
        elif isinstance(value, numbers.Real):
            field.map(lambda _: value)._write(field)
        elif not isinstance(value, vTensor):
            raise FlowError(f"field '{name}' takes a tensor or a number, but got {value!r}")
        else:
            value._write(field)

    def __delitem__(self, name: str) -> None:
        raise FlowError(f"field {name!r} cannot be deleted")

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)


class Program:
    """A flow, traced once for one layer."""

    def __init__(self, flow: vFlow, shapes: Shapes, budget: Budget) -> None:
        self.shapes = shapes
        self.fields = flow.get_fields(shapes.page_size, shapes.head_dim)
        #: The layouts of `create_cache`.
        self.layouts = {
            name: Layout(field.dtype or (shapes.kv_dtype if name in ("k", "v") else shapes.dtype))
            for name, field in self.fields.items()
        }
        self._q = Value(FORMAT.BATCHED, shapes.group_size, shapes.head_dim, "q")
        self._pools = {
            name: Value(FORMAT.PAGED, *field[:2], _name_in_ir(name, i))
            for i, (name, field) in enumerate(self.fields.items())
        }
        self._upkeep = self._trace_cache(flow)
        self._indexer = self._trace_indexer(flow, budget)
        self._choice, _ = self._get_choice(has_budgets=False)
        #: The fields that choosing pages writes.
        self.saved = self._find_pools(
            [replace(x, operands=x.operands[-1:]) for x in self._choice if not x.result]
        )

    def _make_cache(self, trace: Trace) -> _Cache:
        return _Cache(
            {name: vTensor(x, trace, self.layouts[name].dtype) for name, x in self._pools.items()}
        )

    def _trace_cache(self, flow: vFlow) -> list[Node]:
        shapes, trace = self.shapes, Trace(None)
        ctx = cache_ops.Context(
            _trace=trace,
            page_size=shapes.page_size,
            head_dim=shapes.head_dim,
            head_num=shapes.kv_heads,
        )
        result = call(flow, "forward_cache", cache=self._make_cache(trace), loc=object(), ctx=ctx)
        nodes = trace.finish([])
        if result is not None and not nodes:
            raise FlowError(
                "forward_cache must write fields, as `cache[name] = x`, but only returned a value",
                origin_of(flow.forward_cache),
            )
        return nodes

    def _trace_indexer(self, flow: vFlow, budget: Budget) -> Trace:
        shapes, trace = self.shapes, Trace(budget)
        # Only this name tells the generations of flow files apart.
        parameters = inspect.signature(flow.create_cache).parameters
        trace.loads_see_old_values = "block_size" in parameters
        ctx = indexer.Context(
            _trace=trace,
            page_size=shapes.page_size,
            head_dim=shapes.head_dim,
            num_kv_heads=shapes.kv_heads,
            group_size=shapes.group_size,
            num_qo_heads=shapes.kv_heads * shapes.group_size,
            topk_val=budget.k,
            topk_ratio=budget.ratio,
            page_reserved_bos=budget.first,
            page_reserved_eos=budget.last,
        )
        q, o = vTensor(self._q, trace, shapes.dtype), Output()
        scores = call(flow, "forward_indexer", q=q, o=o, cache=self._make_cache(trace), ctx=ctx)
        if trace.selection is None:
            origin = origin_of(flow.forward_indexer)
            if not isinstance(scores, vTensor) or scores.shape[1:] != (1, 1):
                raise FlowError(
                    "forward_indexer must return 1x1 scores or end with topK, approxTopK or Union, "
                    f"but returned {scores!r}",
                    origin,
                )
            traced = len(trace.nodes)
            indexer.topK()(scores, o, ctx=ctx)
            for node in trace.nodes[traced:]:
                node.origin = origin or node.origin
        return trace

    def _get_choice(self, has_budgets: bool) -> tuple[list[Node], Value]:
        """The ops that choose pages, and the table of those that they keep."""
        trace, kept = self._indexer, self._indexer.selection
        assert kept is not None
        if has_budgets:
            kept = trace.with_budgets.get(kept, kept)
        return trace.finish([kept], has_budgets), kept

    def _find_pools(self, nodes: list[Node], *always: str) -> tuple[str, ...]:
        used = {value for node in nodes for value in node.operands}
        return tuple(name for name, value in self._pools.items() if value in used or name in always)

    def get_pools(self, function: str) -> tuple[str, ...]:
        """The fields that a function takes, in order."""
        if function == "select":
            return self._find_pools(self._choice)
        nodes = {"append": self._upkeep, "attend": [], "decode": self._choice}
        return self._find_pools(nodes[function], "k", "v")

    def find_layout(self, name: str, pool: Array) -> Layout:
        """Checks the array that is given for a field."""
        (lines, columns, declared), heads = self.fields[name], self.shapes.kv_heads
        label = f'cache["{name}"]'
        is_fixed = declared or name in ("k", "v")
        dtypes = [self.layouts[name].dtype] if is_fixed else FLOATS
        found = Description(pool, label, dtypes)
        if found.shape[1:] == (lines, columns):
            return Layout(found.dtype)
        if found.shape[1:] != (heads, lines, columns):
            raise ValueError(
                f"'{label}' must have shape [pages * {heads}, {lines}, {columns}] or "
                f"[pages, {heads}, {lines}, {columns}], but has {list(found.shape)}"
            )
        # The stride of an axis of size 1 may be anything.
        packed = heads * lines * columns, lines * columns, columns, 1
        sizes = max(found.shape[0], 2 if found.strides[0] > 0 else 1), heads, lines, columns
        strides = tuple(
            stride if size > 1 else default
            for stride, size, default in zip(found.strides, sizes, packed, strict=True)
        )
        if strides[3] != 1 or min(strides) < 1:
            raise ValueError(
                f"'{label}' must have contiguous lines and positive strides, since a pool is never "
                f"copied, but its strides are {list(found.strides)}"
            )
        return Layout(found.dtype, None if strides == packed else strides[:3])

    def print(
        self,
        functions: tuple[str, ...],
        layouts: Mapping[str, Layout],
        has_budgets: bool = False,
        slot_type: str = "i64",
        is_strided: bool = False,
    ) -> tuple[str, dict[int, str]]:
        """Returns MLIR text, and the line of Python behind each of its lines.

        If `is_strided`, each call gives the strides of the queries, and of the new tokens.
        """
        printer, element = Printer(self.shapes.page_size), MLIR_TYPES[self.shapes.dtype]
        any_strides = f", heads = {self.shapes.kv_heads}, strides = [?, ?, ?]"
        printer.define(self._q, element, any_strides if is_strided else "")
        tokens = f"tensor<?x{self.shapes.kv_heads}x{self.shapes.head_dim}x{element}>"
        if is_strided:
            lines = Value(FORMAT.BATCHED, 1, self.shapes.head_dim, "tokens")
            printer.define(lines, element, any_strides)
            tokens = lines.type
        for function in functions:
            arguments = []
            for name in self.get_pools(function):
                pool, layout = self._pools[name], layouts[name]
                strides = layout.strides and (
                    f", heads = {self.shapes.kv_heads}, strides = {list(layout.strides)}"
                )
                printer.define(pool, MLIR_TYPES[layout.dtype], strides or "")
                arguments.append((pool.name, pool.type, f'cache["{name}"]'))
            if self.shapes.is_scaled and function != "select":
                arguments += [(name, "f32", name) for name in ("k_scale", "v_scale")]
            if function == "append":
                self._print_append(printer, arguments, tokens, f"tensor<?x{slot_type}>")
            else:
                self._print_step(printer, function, arguments, has_budgets)
            printer.line("}")
        return printer.finish()

    def _print_append(
        self, printer: Printer, pools: list[tuple[str, str, str]], tokens: str, slots: str
    ) -> None:
        shapes = self.shapes
        new = [("new_k", tokens, "k"), ("new_v", tokens, "v"), ("loc", slots, "loc")]
        printer.begin("append", [*new, *pools], "")
        for name in "k", "v":
            scale = f" scale(%{name}_scale : f32)" if shapes.is_scaled else ""
            printer.line(
                f"  vortex.append %new_{name}, %{name}, %loc{scale} : {tokens}, !{name}, {slots}"
            )
        if self._upkeep:
            printer.line(
                f"  %completed = vortex.completed_pages %loc {{kv_heads = {shapes.kv_heads}}}"
                f" : {slots} -> !table"
            )
            printer.nodes(self._upkeep, "%completed")
        printer.line("  return")

    def _print_step(
        self, printer: Printer, function: str, pools: list[tuple[str, str, str]], has_budgets: bool
    ) -> None:
        shapes, table = self.shapes, "%kv"
        arguments = [("kv", "!table", "kept" if function == "attend" else "ctx"), ("q", "!q", "q")]
        arguments += pools
        if has_budgets:
            arguments.append(("budgets", "tensor<?xi32>", "budgets"))
        if has_budgets and self.saved:
            limits = self._indexer.limits
            printer.define(limits)
            arguments.append((limits.name, limits.type, "limits"))
        result = "!table", "kept"
        if function != "select":
            printer.define(replace(self._q, name="out"), MLIR_TYPES[shapes.dtype])
            result = "!out", "out"
        printer.begin(function, arguments, f'{result[0]} {{vortex.name = "{result[1]}"}}')
        if function != "attend":
            nodes, kept = self._get_choice(has_budgets)
            printer.nodes(nodes, "%kv")
            table = printer.name(kept)
        if function == "select":
            printer.line(f"  return {table} : !table")
            return
        scales = " k_scale(%k_scale : f32) v_scale(%v_scale : f32)" if shapes.is_scaled else ""
        scale = "" if shapes.scale is None else f" {{scale = {float_literal(shapes.scale)} : f32}}"
        printer.line(
            f"  %out = vortex.attention %q, %k, %v{scales} over {table}{scale}"
            " : !q, !k, !v, !table -> !out"
        )
        printer.line("  return %out : !out")


def _name_in_ir(field: str, index: int) -> str:
    if field in ("k", "v"):
        return field
    return f"cache_{field}" if field.isascii() and field.isidentifier() else f"cache{index}"
