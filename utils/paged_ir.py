"""Writes the text of paged functions, for Vortex's own tests and benchmarks."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Tiles:
    """A `!vortex.vtensor` type."""

    format: str
    lines: int
    columns: int
    element: str = "bf16"
    heads: int = 0
    strides: tuple[int, ...] = ()

    def __str__(self) -> str:
        layout = f", heads = {self.heads}, strides = {list(self.strides)}" if self.heads else ""
        return f"!vortex.vtensor<?x{self._tile}, {self.format}{layout}>"

    @property
    def _tile(self) -> str:
        return f"{self.lines}x{self.columns}x{self.element}"

    @property
    def memref(self) -> str:
        if self.heads:
            return f"memref<?x{self.heads}x{self._tile}, strided<{[*self.strides, 1]}>>"
        return f"memref<?x{self._tile}>"

    @property
    def tensor(self) -> str:
        """The type of these tiles at level 2, which leaves out axes of size 1."""
        axes = [] if self.format == "batched" else ["?"]
        axes += [str(size) for size in (self.lines, self.columns) if size != 1]
        return f"tensor<{'x'.join([*axes, self.element])}>"


@dataclass(frozen=True)
class Op:
    """What an evaluator needs to know of an op. Values are named without their `%`."""

    kind: str
    operands: tuple[str, ...]
    table: str = ""
    results: tuple[str, ...] = ()
    #: The value of a fill, or the KV heads of `completed_pages`.
    number: float = 0


@dataclass
class Function:
    """Builds a function. Each method that makes a value takes its name, and returns it."""

    name: str = "main"
    page_size: int = 16
    arguments: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    types: dict[str, Tiles | str] = field(default_factory=dict)
    ops: list[Op] = field(default_factory=list)
    _lines: list[str] = field(default_factory=list)

    @property
    def table_type(self) -> str:
        return f"!vortex.page_table<page_size = {self.page_size}>"

    def tiles(self, value: str) -> Tiles:
        tiles = self.types[value]
        assert isinstance(tiles, Tiles)
        return tiles

    def argument(self, name: str, type_: Tiles | str) -> str:
        self.arguments.append(name)
        self.types[name] = type_
        return name

    def table(self, name: str = "kv") -> str:
        return self.argument(name, self.table_type)

    def slots(self, name: str = "loc", element: str = "i64") -> str:
        return self.argument(name, f"tensor<?x{element}>")

    def completed_pages(self, name: str, slots: str, kv_heads: int) -> str:
        self.types[name] = self.table_type
        self.ops.append(Op("completed_pages", (slots,), results=(name,), number=kv_heads))
        self._lines.append(
            f"%{name} = vortex.completed_pages %{slots} {{kv_heads = {kv_heads}}}"
            f" : {self.types[slots]} -> {self.table_type}"
        )
        return name

    def product(
        self,
        kind: str,
        name: str,
        x: str,
        y: str,
        table: str = "kv",
        *,
        element: str = "f32",
        schedule: str = "",
    ) -> str:
        """Adds a `gemv` or a `gemm`."""
        first, second = self.tiles(x), self.tiles(y)
        format_ = "batched" if first.format == second.format == "batched" else "ragged"
        self.types[name] = Tiles(format_, second.lines, first.lines, element)
        self.ops.append(Op(kind, (x, y), table, (name,)))
        self._lines.append(
            f"%{name} = vortex.{kind} %{x}, %{y} over %{table}{_attribute(schedule)}"
            f" : {first}, {second}, {self.table_type} -> {self.types[name]}"
        )
        return name

    def fill(
        self, pool: str, value: float, table: str = "kv", *, tail: bool = False, schedule: str = ""
    ) -> None:
        kind = "fill_tail" if tail else "fill"
        self.ops.append(Op(kind, (pool,), table, number=value))
        bits = struct.pack(">f", value).hex().upper()
        self._lines.append(
            f"vortex.{kind} %{pool} with 0x{bits} over %{table}{_attribute(schedule)}"
            f" : {self.types[pool]}, {self.table_type}"
        )

    def rows(
        self,
        inputs: Sequence[str],
        outputs: Mapping[str, Tiles],
        body: Sequence[str],
        table: str = "kv",
        *,
        schedule: str = "",
    ) -> None:
        """Adds level-2 IR. `body` gets each input x as the tensor `%x.tile`, and `%pages` as
        their number, and defines `%y.tile` for each ragged output y."""
        self.types.update(outputs)
        self.ops.append(Op("rows", tuple(inputs), table, tuple(outputs)))
        before, gathers, stores, after = [], [], [], []
        for name in inputs:
            tiles = self.tiles(name)
            where = "%row" if tiles.format == "batched" else "%row, %from, %to"
            before.append(f"%{name}.memory = tile.to_memref %{name} : {tiles} -> {tiles.memref}")
            gathers.append(
                f"%{name}.tile = tile.gather {tiles.format} %{name}.memory[%{table}, {where}]"
                f" : {tiles.memref}, {self.table_type} -> {tiles.tensor}"
            )
        for name, tiles in outputs.items():
            before.append(
                f"%{name}.memory = tile.alloc ragged %{table} : {self.table_type} -> {tiles.memref}"
            )
            stores.append(
                f"tile.store ragged %{name}.tile, %{name}.memory[%{table}, %row, %from, %to]"
                f" : {tiles.tensor}, {tiles.memref}, {self.table_type}"
            )
            after.append(f"%{name} = tile.to_vtensor %{name}.memory : {tiles.memref} -> {tiles}")
        inside = ["%pages = arith.subi %to, %from : index", *gathers, *body, *stores]
        self._lines += [
            *before,
            f"tile.rows %{table}{_attribute(schedule)} : {self.table_type} {{",
            "^bb0(%row: index, %from: index, %to: index):",
            *(f"  {line}" for line in inside),
            "}",
            *after,
        ]

    def returns(self, *results: str) -> "Function":
        self.results = list(results)
        return self

    def __str__(self) -> str:
        def named(value: str, suffix: str = "") -> str:
            return f'{self.types[value]} {{vortex.name = "{value}{suffix}"}}'

        arguments = ",\n    ".join(f"%{name}: {named(name)}" for name in self.arguments)
        header, end = f"func.func @{self.name}({arguments})", "return"
        if self.results:
            results = [named(name, "_out" * (name in self.arguments)) for name in self.results]
            header += f"\n    -> ({', '.join(results)})"
            end += f" {', '.join(f'%{name}' for name in self.results)}"
            end += f" : {', '.join(str(self.types[name]) for name in self.results)}"
        return "\n  ".join([f"{header} {{", *self._lines, end]) + "\n}\n"


def _attribute(schedule: str) -> str:
    return f" {{schedule = #vortex.schedule<{schedule}>}}" if schedule else ""


class Linalg:
    """Writes `linalg.generic` ops in the notation of `einsum`. The axis `p` runs over pages."""

    def __init__(self, **sizes: int) -> None:
        self.lines: list[str] = []
        self._sizes = sizes
        self._values: dict[str, tuple[str, str]] = {}

    def declare(self, name: str, axes: str, element: str) -> None:
        self._values[name] = (axes, element)

    def _type(self, name: str) -> str:
        axes, element = self._values[name]
        sizes = ["?" if axis == "p" else str(self._sizes[axis]) for axis in axes]
        return f"tensor<{'x'.join([*sizes, element])}>"

    def generic(
        self,
        name: str,
        axes: str,
        inputs: Sequence[str],
        body: Sequence[str],
        *,
        start: str = "",
        element: str = "f32",
    ) -> None:
        """`body` gets the elements as `%a`, `%b` and `%c`, widened to f32, and defines `%value`.
        A reduction begins at `start`, and has its running value in `%acc`."""
        self.declare(name, axes, element)
        indexed = [self._values[value][0] for value in inputs]
        loops = list(dict.fromkeys(axes + "".join(indexed)))
        maps = [f"affine_map<({', '.join(loops)}) -> ({', '.join(a)})>" for a in [*indexed, axes]]
        iterators = ['"parallel"' if loop in axes else '"reduction"' for loop in loops]

        result, init = self._type(name), f"%{name}.empty"
        self.lines.append(f"{init} = tensor.empty({'%pages' if 'p' in axes else ''}) : {result}")
        if start:
            init = f"%{name}.init"
            self.lines += [
                f"%{name}.start = arith.constant {start} : {element}",
                f"{init} = linalg.fill ins(%{name}.start : {element})"
                f" outs(%{name}.empty : {result}) -> {result}",
            ]
        arguments, widen = [], []
        for letter, value in zip("abc", inputs, strict=False):
            if (narrow := self._values[value][1]) == "f32":
                arguments.append(f"%{letter}: f32")
            else:
                arguments.append(f"%{letter}.narrow: {narrow}")
                widen.append(f"%{letter} = arith.extf %{letter}.narrow : {narrow} to f32")
        self.lines += [
            f"%{name} = linalg.generic {{indexing_maps = [{', '.join(maps)}],",
            f"    iterator_types = [{', '.join(iterators)}]}}",
            f"    ins({', '.join(f'%{value}' for value in inputs)}"
            f" : {', '.join(map(self._type, inputs))}) outs({init} : {result}) {{",
            f"^bb0({', '.join(arguments)}, %acc: {element}):",
            *(f"  {line}" for line in [*widen, *body, f"linalg.yield %value : {element}"]),
            f"}} -> {result}",
        ]

    def sum(self, name: str, axes: str, value: str) -> None:
        self.generic(name, axes, [value], ["%value = arith.addf %acc, %a : f32"], start="0.0")

    def max(self, name: str, axes: str, value: str) -> None:
        body = ["%value = arith.maximumf %acc, %a : f32"]
        self.generic(name, axes, [value], body, start="0xFF800000")

    def contract(self, name: str, axes: str, x: str, y: str) -> None:
        body = ["%term = arith.mulf %a, %b : f32", "%value = arith.addf %acc, %term : f32"]
        self.generic(name, axes, [x, y], body, start="0.0")


def scoring(kind: str, heads: int, head_size: int = 128, schedule: str = "") -> Function:
    """Scores each page's centroid against each of a row's queries, by `gemv` or `gemm`."""
    f = Function(kind)
    f.table()
    q = f.argument("q", Tiles("batched", heads, head_size))
    centroids = f.argument("centroids", Tiles("paged", 1, head_size))
    return f.returns(f.product(kind, "scores", q, centroids, schedule=schedule))


def quest(heads: int, head_size: int = 128, schedule: str = "") -> Function:
    """Quest's score at level 2: the best head's bound on a page's logits."""
    f = Function("quest")
    f.table()
    f.argument("q", Tiles("batched", heads, head_size))
    f.argument("high", Tiles("paged", 1, head_size))
    f.argument("low", Tiles("paged", 1, head_size))
    body = Linalg(g=heads, d=head_size)
    for name, axes in (("q", "gd"), ("high", "pd"), ("low", "pd")):
        body.declare(f"{name}.tile", axes, "bf16")
    body.generic(
        "terms",
        "pgd",
        ["q.tile", "high.tile", "low.tile"],
        [
            "%up = arith.mulf %a, %b : f32",
            "%down = arith.mulf %a, %c : f32",
            "%value = arith.maximumf %up, %down : f32",
        ],
    )
    body.sum("bounds", "pg", "terms")
    body.max("scores.tile", "p", "bounds")
    outputs = {"scores": Tiles("ragged", 1, 1, "f32")}
    f.rows(["q", "high", "low"], outputs, body.lines, schedule=schedule)
    return f.returns("scores")
