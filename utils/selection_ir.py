"""Writes the text of functions that select pages."""

import struct
from dataclasses import dataclass, field

from fold_ir import Folding
from paged_ir import Op


@dataclass(frozen=True)
class Rule:
    """The attributes of a `vortex.topk`."""

    k: int
    ratio: float = 0
    keep_first: int = 0
    keep_last: int = 0
    schedule: str = ""

    def __str__(self) -> str:
        fields = [
            f"k = {self.k}",
            f"ratio = 0x{struct.pack('>f', self.ratio).hex().upper()} : f32",
            f"keep_first = {self.keep_first}",
            f"keep_last = {self.keep_last}",
        ]
        if self.schedule:
            fields.append(f"schedule = #vortex.schedule<{self.schedule}>")
        return f"{{{', '.join(fields)}}}"


@dataclass(frozen=True)
class Selection:
    """A `topk` of scores and perhaps budgets, or without a rule, a `union` of two tables."""

    operands: tuple[str, ...]
    table: str
    rule: Rule | None = None


@dataclass
class SelectingFunction(Folding):
    selections: dict[str, Selection] = field(default_factory=dict)

    def budgets(self, name: str = "budgets") -> str:
        return self.argument(name, "tensor<?xi32>")

    def topk(self, name: str, scores: str, rule: Rule, table: str = "kv", budgets: str = "") -> str:
        operands = (scores, budgets) if budgets else (scores,)
        return self._select("topk", name, Selection(operands, table, rule))

    def union(self, name: str, a: str, b: str, table: str = "kv") -> str:
        return self._select("union", name, Selection((a, b), table))

    def _select(self, kind: str, name: str, selection: Selection) -> str:
        self.types[name] = self.table_type
        self.selections[name] = selection
        self.ops.append(Op(kind, selection.operands, selection.table, (name,)))
        listed = selection.operands[: 1 if selection.rule else 2]
        values = ", ".join(f"%{value}" for value in listed)
        for budgets in selection.operands[len(listed) :]:
            values += f" budgets(%{budgets} : {self.types[budgets]})"
        types = ", ".join(str(self.types[value]) for value in listed)
        self._lines.append(
            f"%{name} = vortex.{kind} {values} over %{selection.table} {selection.rule or ''}"
            f" : {types}, {self.table_type} -> {self.table_type}"
        )
        return name
