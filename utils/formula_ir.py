"""Writes the text of functions that are made of maps, reductions and stores."""

import ast
import struct
from dataclasses import dataclass, field
from typing import Any

from paged_ir import Function, Op, Tiles, _attribute

#: What an expression calls the elements of a map's operands.
ELEMENTS = "abcdef"
INDICES = ("line", "column", "position", "pages", "tokens")
_OPERATORS = {ast.Add: "addf", ast.Sub: "subf", ast.Mult: "mulf", ast.Div: "divf"}
_COMPARISONS = {ast.Lt: "olt", ast.Gt: "ogt", ast.Eq: "oeq"}
_ARITH = {"maximumf", "minimumf", "maxnumf", "minnumf", "negf", "remf"}


@dataclass(frozen=True)
class FormulaOp(Op):
    attributes: dict[str, Any] = field(default_factory=dict)


class _Region:
    """Turns an expression such as `where(column < 8, 0, exp(a) * b)` into ops on f32. Functions
    have the names of `arith` and `math` ops."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def _add(self, text: str) -> str:
        self.lines.append(f"%e.{len(self.lines)} = {text}")
        return f"%e.{len(self.lines) - 1}"

    def build(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(int() | float() as number):
                bits = struct.pack(">f", number).hex().upper()
                return self._add(f"arith.constant 0x{bits} : f32")
            case ast.Name(name) if name in INDICES:
                index = self._add(f"vortex.index {name} : index")
                integer = self._add(f"arith.index_cast {index} : index to i32")
                return self._add(f"arith.sitofp {integer} : i32 to f32")
            case ast.Name(name):
                return f"%e.{name}" if name in ELEMENTS else f"%{name}"
            case ast.UnaryOp(ast.USub(), x):
                return self._add(f"arith.negf {self.build(x)} : f32")
            case ast.BinOp(x, operator, y):
                name = _OPERATORS[type(operator)]
                return self._add(f"arith.{name} {self.build(x)}, {self.build(y)} : f32")
            case ast.Compare(x, [operator], [y]):
                name = _COMPARISONS[type(operator)]
                return self._add(f"arith.cmpf {name}, {self.build(x)}, {self.build(y)} : f32")
            case ast.Call(ast.Name(name), arguments):
                dialect = "arith" if name in _ARITH else "math"
                op = "arith.select" if name == "where" else f"{dialect}.{name}"
                return self._add(f"{op} {', '.join(map(self.build, arguments))} : f32")
        raise ValueError(f"cannot write '{ast.unparse(node)}'")


@dataclass
class Formula(Function):
    #: Whether each op keeps a kernel of its own.
    unfused: bool = False

    def map(
        self,
        name: str,
        expression: str,
        *inputs: str,
        table: str = "kv",
        element: str = "f32",
        schedule: str = "",
    ) -> str:
        types = [self.tiles(value) for value in inputs]
        format_ = "batched" if all(t.format == "batched" for t in types) else "ragged"
        lines, columns = max(t.lines for t in types), max(t.columns for t in types)
        self.types[name] = Tiles(format_, lines, columns, element)
        self.ops.append(FormulaOp("map", inputs, table, (name,), 0, {"expression": expression}))
        region = _Region()
        value = region.build(ast.parse(expression, mode="eval").body)
        self._lines += [
            f"%{name} = vortex.map {', '.join(f'%{x}' for x in inputs)} over %{table}"
            f"{_attribute(schedule)} : {', '.join(map(str, types))}, {self.table_type}"
            f" -> {self.types[name]} {{",
            f"^bb0({', '.join(f'%e.{letter}: f32' for letter in ELEMENTS[: len(inputs)])}):",
            *(f"  {line}" for line in [*region.lines, f"vortex.yield {value} : f32"]),
            "}",
        ]
        return name

    def reduce(
        self,
        name: str,
        kind: str,
        x: str,
        axis: int,
        *,
        table: str = "kv",
        element: str = "f32",
        schedule: str = "",
    ) -> str:
        """Reduces the lines (axis 1) or the columns (axis 2) of each tile."""
        tiles = self.tiles(x)
        format_ = "batched" if tiles.format == "batched" else "ragged"
        shape = (1, tiles.columns) if axis == 1 else (tiles.lines, 1)
        self.types[name] = Tiles(format_, *shape, element)
        self.ops.append(FormulaOp("reduce", (x,), table, (name,), 0, {"kind": kind, "axis": axis}))
        self._lines.append(
            f"%{name} = vortex.reduce {kind} %{x} axis {axis} over %{table}{_attribute(schedule)}"
            f" : {tiles}, {self.table_type} -> {self.types[name]}"
        )
        return name

    def store(self, value: str, pool: str, table: str = "kv") -> None:
        self.ops.append(FormulaOp("store", (value, pool), table))
        self._lines.append(
            f"vortex.store %{value}, %{pool} over %{table}"
            f" : {self.types[value]}, {self.types[pool]}, {self.table_type}"
        )

    def __str__(self) -> str:
        text = super().__str__()
        return text.replace(" {\n", " attributes {vortex.unfused} {\n", 1) if self.unfused else text


def quest(heads: int, head_size: int = 128, schedule: str = "") -> Formula:
    """Quest's score: the best head's bound on a page's logits."""
    f = Formula("quest")
    f.table()
    f.argument("q", Tiles("batched", heads, head_size))
    f.argument("high", Tiles("paged", 1, head_size))
    f.argument("low", Tiles("paged", 1, head_size))
    f.map("terms", "maximumf(a * b, a * c)", "q", "high", "low")
    f.reduce("bounds", "sum", "terms", 2)
    f.returns(f.reduce("scores", "max", "bounds", 1, schedule=schedule))
    return f


def centroid(heads: int, head_size: int = 128, schedule: str = "") -> Formula:
    """Scores each page's centroid against the mean of a row's queries."""
    f = Formula("centroid")
    f.table()
    f.argument("q", Tiles("batched", heads, head_size))
    f.argument("centroids", Tiles("paged", 1, head_size))
    f.reduce("mean", "mean", "q", 1)
    f.returns(f.product("gemv", "scores", "mean", "centroids", schedule=schedule))
    return f
