"""Records the ops of a flow, and prints them in the vortex dialect."""

import enum
import linecache
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import TypeAlias

#: A file and a line of Python.
Origin: TypeAlias = tuple[str, int]

#: Modules of this package whose lines count as the user's.
_FLOW_MODULES = ("vortex_mlir.flow.algorithms", "vortex_mlir.flow.baselines")
#: Starts the name of the module of each flow file, whose lines are the user's too.
FILE_MODULE_PREFIX = "vortex_mlir.file:"
_LIBRARIES = ("vortex_mlir", "collections", "numpy", "torch")


class FORMAT(enum.Enum):
    """Which tile an op touches: the row's, the position's, or the page's."""

    BATCHED = 0
    RAGGED = 1
    PAGED = 2


def find_origin() -> Origin:
    """The file and line of the innermost caller outside this package."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if module.startswith((*_FLOW_MODULES, FILE_MODULE_PREFIX)):
            break
        if module.partition(".")[0] not in _LIBRARIES:
            break
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


class FlowError(ValueError):
    """A flow breaks a rule. The message starts with the line that does."""

    def __init__(self, message: str, origin: Origin | None = None) -> None:
        file, line = origin or find_origin()
        source = linecache.getline(file, line).strip()
        super().__init__(f"{file}:{line}: {message}" + (f"\n    {source}" if source else ""))
        self._arguments = message, (file, line)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self._arguments, vars(self)


@dataclass(eq=False)
class Value:
    """Tiles, or with no format a page table. Only an argument has a name before it is printed."""

    format: FORMAT | None = None
    lines: int = 0
    columns: int = 0
    name: str = ""

    def __str__(self) -> str:
        return f"{self.format.name.lower()} {self.lines}x{self.columns}" if self.format else "table"

    @property
    def type(self) -> str:
        """The alias of its type."""
        if self.format is None:
            return "!table"
        if self.name:
            return f"!{self.name}"
        return f"!{self.format.name.lower()}_{self.lines}x{self.columns}"

    def define_type(self, element: str = "f32", layout: str = "") -> str:
        assert self.format is not None
        tile = f"?x{self.lines}x{self.columns}x{element}"
        return f"{self.type} = !vortex.vtensor<{tile}, {self.format.name.lower()}{layout}>"


@dataclass
class Node:
    """Printed as `vortex.OP OPERANDS SUFFIX over TABLE {ATTRIBUTES} : TYPES {REGION}`."""

    op: str
    operands: list[Value]
    result: Value | None
    suffix: str = ""
    attributes: Sequence[str] = ()
    region: Sequence[str] = ()
    origin: Origin = field(default_factory=find_origin)


@dataclass(frozen=True)
class Budget:
    """How many pages a row keeps."""

    k: int = 0
    ratio: float = 0.0
    first: int = 0
    last: int = 0


class Trace:
    """The ops over one table: a step's pages, or the pages that new tokens complete."""

    def __init__(self, budget: Budget | None) -> None:
        #: None for the cache's side.
        self.budget = budget
        #: A plan may give each row its k, as `%budgets` and as the bits of these tiles.
        self.limits = Value(FORMAT.BATCHED, 1, 1, "limits")
        #: For such a plan, the result that takes the place of each one that depends on k.
        self.with_budgets: dict[Value, Value] = {}
        self.nodes: list[Node] = []
        self.selection: Value | None = None
        #: Whether `Load` sees a field as it was before this step's `Save`, and those values.
        self.loads_see_old_values = False
        self.before_save: dict[Value, Value] = {}
        self._in_place: dict[Value, Value] = {}

    def add(self, node: Node) -> None:
        self.nodes.append(node)

    def replace_if_discarded(self, result: Value, operand: Value) -> None:
        """If nothing uses `result`, later ops read it in place of `operand`."""
        self._in_place[result] = operand

    def finish(self, results: Iterable[Value], has_budgets: bool = False) -> list[Node]:
        """The ops that `results` and the writes depend on."""
        live = set(results)
        used = live | {value for node in self.nodes for value in node.operands}
        current = dict(self.with_budgets) if has_budgets else {}
        nodes = []
        for node in self.nodes:
            nodes.append(replace(node, operands=[current.get(x, x) for x in node.operands]))
            if node.result in self._in_place and node.result not in used:
                operand = self._in_place[node.result]
                if operand.format is not node.result.format:
                    raise FlowError(
                        f"the result is discarded, but its {node.result} tiles cannot replace "
                        f"{operand} tiles in place; assign it",
                        node.origin,
                    )
                current[operand] = node.result
        _bypass_double_transposes(nodes)

        kept = []
        for node in reversed(nodes):
            if node.result is None or node.result in live:
                live.update(node.operands)
                kept.append(node)
        return kept[::-1]


def _bypass_double_transposes(nodes: Iterable[Node]) -> None:
    """Lets ops read the original instead, as `x @ y.mT` then reads `y`."""
    once: dict[Value, Value] = {}
    twice: dict[Value, Value] = {}
    for node in nodes:
        node.operands = [twice.get(x, x) for x in node.operands]
        if node.result is None:
            # The original may be the field that this writes.
            once, twice = {}, {}
        elif node.op == "transpose":
            once[node.result] = operand = node.operands[0]
            if operand in once:
                twice[node.result] = once[operand]


class Printer:
    """Builds MLIR text, and remembers which line of Python made each of its lines."""

    def __init__(self, page_size: int) -> None:
        table = f"!table = !vortex.page_table<page_size = {page_size}>"
        self._types: dict[str, tuple[str, Origin | None]] = {"!table": (table, None)}
        self._lines: list[tuple[str, Origin | None]] = []
        self._names: dict[Value, str] = {}

    def define(
        self, value: Value, element: str = "f32", layout: str = "", origin: Origin | None = None
    ) -> None:
        self._types.setdefault(value.type, (value.define_type(element, layout), origin))

    def line(self, text: str, origin: Origin | None = None) -> None:
        self._lines.append((text, origin))

    def name(self, value: Value) -> str:
        return f"%{value.name}" if value.name else self._names[value]

    def begin(self, function: str, arguments: Sequence[tuple[str, str, str]], results: str) -> None:
        """Each argument has its name in the IR, its type, and the name that errors give it."""
        self._names.clear()
        self.line(f"func.func @{function}(")
        for i, (name, type, label) in enumerate(arguments):
            quoted = "".join(
                chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:02X}"
                for byte in label.encode()
            )
            end = "," if i + 1 < len(arguments) else f"){results and f' -> ({results})'} {{"
            self.line(f'    %{name}: {type} {{vortex.name = "{quoted}"}}{end}')

    def nodes(self, nodes: Iterable[Node], table: str) -> None:
        for node in nodes:
            operands = ", ".join(map(self.name, node.operands))
            attributes = f" {{{', '.join(node.attributes)}}}" if node.attributes else ""
            types = ", ".join(value.type for value in node.operands)
            text = f"vortex.{node.op} {operands}{node.suffix} over {table}{attributes}"
            text += f" : {types}, !table"
            if node.result is not None:
                if node.result.format is not None:
                    self.define(node.result, origin=node.origin)
                self._names[node.result] = f"%{len(self._names)}"
                text = f"{self._names[node.result]} = {text} -> {node.result.type}"
            lines = [f"{text} {{", *node.region, "}"] if node.region else [text]
            for line in lines:
                self.line(f"  {line}", node.origin)

    def finish(self) -> tuple[str, dict[int, str]]:
        lines = [*self._types.values(), ("", None), *self._lines]
        origins = {i: f"{at[0]}:{at[1]}" for i, (_, at) in enumerate(lines, 1) if at}
        return "".join(f"{text}\n" for text, _ in lines), origins
