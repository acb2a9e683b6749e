"""Writes the text of ops that reduce along a row: attention, softmax and `reduce` on axis 0."""

from dataclasses import dataclass

from formula_ir import Formula, FormulaOp
from paged_ir import Tiles


def _attributes(schedule: str, **numbers: float | None) -> str:
    fields = [
        f"{name} = {value:.9e} : f32" if isinstance(value, float) else f"{name} = {value}"
        for name, value in numbers.items()
        if value is not None
    ]
    fields += [f"schedule = #vortex.schedule<{schedule}>"] if schedule else []
    return f" {{{', '.join(fields)}}}" if fields else ""


@dataclass
class Folding(Formula):
    def attention(
        self,
        name: str,
        q: str,
        k: str,
        v: str,
        *,
        table: str = "kv",
        scale: float | None = None,
        k_scale: str = "",
        v_scale: str = "",
        log_sum_exp: str = "",
        element: str = "bf16",
        schedule: str = "",
    ) -> str:
        """`log_sum_exp` names a second result."""
        heads = self.tiles(q).lines
        results = {name: Tiles("batched", heads, self.tiles(v).columns, element)}
        if log_sum_exp:
            results[log_sum_exp] = Tiles("batched", heads, 1, "f32")
        self.types.update(results)
        scales = {"k_scale": k_scale, "v_scale": v_scale}
        self.ops.append(
            FormulaOp("attention", (q, k, v), table, tuple(results), 0, {"scale": scale, **scales})
        )
        self._lines.append(
            f"{', '.join(f'%{x}' for x in results)} = vortex.attention %{q}, %{k}, %{v}"
            + "".join(f" {key}(%{x} : {self.types[x]})" for key, x in scales.items() if x)
            + f" over %{table}{_attributes(schedule, scale=scale)}"
            f" : {', '.join(str(self.types[x]) for x in (q, k, v))}, {self.table_type}"
            f" -> {', '.join(map(str, results.values()))}"
        )
        return name

    def along_row(
        self,
        name: str,
        kind: str,
        x: str,
        *,
        table: str = "kv",
        scale: float | None = None,
        skip_first: int = 0,
        skip_last: int = 0,
        element: str = "f32",
        schedule: str = "",
    ) -> str:
        """`kind` is `softmax`, or a kind of reduction."""
        tiles, is_softmax = self.tiles(x), kind == "softmax"
        format_ = "ragged" if is_softmax else "batched"
        self.types[name] = Tiles(format_, tiles.lines, tiles.columns, element)
        numbers = {"scale": scale, "skip_first": skip_first, "skip_last": skip_last}
        self.ops.append(FormulaOp("along_row", (x,), table, (name,), 0, {"kind": kind, **numbers}))
        self._lines.append(
            f"%{name} = vortex.{f'softmax %{x}' if is_softmax else f'reduce {kind} %{x} axis 0'}"
            f" over %{table}{_attributes(schedule, **numbers)}"
            f" : {tiles}, {self.table_type} -> {self.types[name]}"
        )
        return name
