"""Writes the text of functions that rearrange tiles, and that append tokens."""

from dataclasses import dataclass, replace
from typing import Any

from formula_ir import Formula, FormulaOp
from paged_ir import Tiles, _attribute


@dataclass
class Shaping(Formula):
    """A result has its operand's element type, unless `element` gives another."""

    def _unary(
        self,
        kind: str,
        name: str,
        x: str,
        text: str,
        result: Tiles,
        table: str,
        **attributes: Any,
    ) -> str:
        self.types[name] = result
        self.ops.append(FormulaOp(kind, (x,), table, (name,), 0, attributes))
        self._lines.append(
            f"%{name} = vortex.{text} : {self.types[x]}, {self.table_type} -> {result}"
        )
        return name

    def _result(self, x: str, lines: int, columns: int, element: str) -> Tiles:
        tiles = self.tiles(x)
        format_ = "batched" if tiles.format == "batched" else "ragged"
        return Tiles(format_, lines, columns, element or tiles.element)

    def _resized(self, x: str, axis: int, size: int, element: str) -> Tiles:
        tiles = self.tiles(x)
        shape = (size, tiles.columns) if axis == 1 else (tiles.lines, size)
        return self._result(x, *shape, element)

    def size(self, x: str, axis: int) -> int:
        return self.tiles(x).lines if axis == 1 else self.tiles(x).columns

    def transpose(self, name: str, x: str, *, table: str = "kv", element: str = "") -> str:
        result = self._result(x, self.size(x, 2), self.size(x, 1), element)
        return self._unary("transpose", name, x, f"transpose %{x} over %{table}", result, table)

    def reshape(
        self,
        name: str,
        x: str,
        lines: int,
        *,
        table: str = "kv",
        element: str = "",
        schedule: str = "",
    ) -> str:
        result = self._result(x, lines, self.size(x, 1) * self.size(x, 2) // lines, element)
        text = f"reshape %{x} over %{table}{_attribute(schedule)}"
        return self._unary("reshape", name, x, text, result, table)

    def repeat(
        self,
        name: str,
        x: str,
        axis: int,
        count: int,
        *,
        interleave: bool = False,
        table: str = "kv",
        element: str = "",
    ) -> str:
        result = self._resized(x, axis, self.size(x, axis) * count, element)
        text = f"repeat %{x} axis {axis} over %{table}" + " {interleave}" * interleave
        how = {"axis": axis, "count": count, "interleave": interleave}
        return self._unary("repeat", name, x, text, result, table, **how)

    def shift(
        self,
        name: str,
        x: str,
        distance: int,
        *,
        skips: tuple[int, int] = (0, 0),
        table: str = "kv",
        element: str = "",
    ) -> str:
        result = replace(self._resized(x, 1, self.size(x, 1), element), format="ragged")
        text = f"shift %{x} by {distance} over %{table}"
        text += f" {{skip_first = {skips[0]}, skip_last = {skips[1]}}}"
        return self._unary("shift", name, x, text, result, table, distance=distance, skips=skips)

    def reduce_groups(
        self,
        name: str,
        kind: str,
        x: str,
        axis: int,
        group: int,
        *,
        table: str = "kv",
        element: str = "f32",
    ) -> str:
        result = self._resized(x, axis, self.size(x, axis) // group, element)
        text = f"reduce {kind} %{x} axis {axis} over %{table} {{group = {group}}}"
        how = {"reduction": kind, "axis": axis, "group": group}
        return self._unary("reduce_groups", name, x, text, result, table, **how)

    def tokens(self, name: str, heads: int, head_size: int, element: str = "bf16") -> str:
        return self.argument(name, f"tensor<?x{heads}x{head_size}x{element}>")

    def append(
        self, tokens: str, pool: str, slots: str = "loc", *, scale: str = "", schedule: str = ""
    ) -> None:
        self.ops.append(FormulaOp("append", (tokens, pool, slots, *filter(None, [scale]))))
        scaled = f" scale(%{scale} : {self.types[scale]})" if scale else ""
        self._lines.append(
            f"vortex.append %{tokens}, %{pool}, %{slots}{scaled}{_attribute(schedule)}"
            f" : {self.types[tokens]}, {self.types[pool]}, {self.types[slots]}"
        )
