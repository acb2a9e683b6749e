"""Writes the text of dense matmuls, for Vortex's own tests and benchmarks."""

from dataclasses import dataclass

#: The axes of each way to give a start value or a scale. `b` stands for the batch.
STARTS = {"row": "n", "matrix": "mn", "batch": "bmn"}
SCALES = {"tensor": "", "line": "{}", "batch": "b{}"}

#: How many columns of a requantised result share a scale.
SCALE_GROUP = 128

#: Each computes the `f32` %value from %sum, %row and %column.
EPILOGUES = {
    "relu": """
    %zero = arith.constant 0.0 : f32
    %value = arith.maximumf %sum, %zero : f32""",
    "gelu": """
    %half = arith.constant 0.5 : f32
    %linear = arith.constant 0.7978845608 : f32
    %cubic = arith.constant 0.0356774081 : f32
    %square = arith.mulf %sum, %sum : f32
    %factor = math.fma %square, %cubic, %linear : f32
    %inner = arith.mulf %sum, %factor : f32
    %tanh = math.tanh %inner{flags} : f32
    %halved = arith.mulf %sum, %half : f32
    %value = math.fma %halved, %tanh, %halved : f32""",
    "erf-gelu": """
    %one = arith.constant 1.0 : f32
    %half = arith.constant 0.5 : f32
    %root = arith.constant 1.414213562 : f32
    %inner = arith.divf %sum, %root : f32
    %erf = math.erf %inner : f32
    %factor = arith.addf %one, %erf : f32
    %halved = arith.mulf %sum, %half : f32
    %value = arith.mulf %halved, %factor : f32""",
    "silu": """
    %one = arith.constant 1.0 : f32
    %negated = arith.negf %sum : f32
    %power = math.exp %negated : f32
    %divisor = arith.addf %one, %power : f32
    %value = arith.divf %sum, %divisor : f32""",
    "causal": """
    %masked = arith.constant -1.0 : f32
    %visible = arith.cmpi ule, %column, %row : index
    %value = arith.select %visible, %sum, %masked : f32""",
    "gate": """
    %factor = tensor.extract %gate[%row, %column] : {gate}
    %value = arith.mulf %sum, %factor : f32""",
}


@dataclass(frozen=True)
class Matmul:
    """A function `@main` of one `vortex.matmul`. Axes are named b (the batch), m, n and k."""

    m: int
    n: int
    k: int
    batch: int | None = None
    #: The axes whose sizes are known only at run time.
    dynamic: str = ""
    a: str = "bf16"
    b: str = "bf16"
    result: str = "f32"
    transpose_b: bool = True
    stage_type: str = ""
    start: str = ""
    start_type: str = ""
    scale_a: str = ""
    scale_b: str = ""
    epilogue: str = ""
    #: Whether the epilogue's `tanh` has `fastmath<afn>`.
    approximate: bool = False
    requantise: bool = False
    #: The fields of a `#vortex.matmul_config`.
    config: str = ""

    @property
    def sum_type(self) -> str:
        """The type of `sum * scale_a * scale_b + start`."""
        return "i32" if self.a == self.b == "i8" and not self.scale_a + self.scale_b else "f32"

    @property
    def arguments(self) -> dict[str, tuple[str, str]]:
        """The axes and the element type of each argument."""
        arguments = {"a": ("bmk", self.a), "b": ("bnk" if self.transpose_b else "bkn", self.b)}
        for name, kind, axis in (("scale_a", self.scale_a, "m"), ("scale_b", self.scale_b, "n")):
            if kind:
                arguments[name] = (SCALES[kind].format(axis), "f32")
        if self.start:
            arguments["start"] = (STARTS[self.start], self.start_type or self.sum_type)
        if self.epilogue == "gate":
            arguments["gate"] = ("mn", "f32")
        return arguments

    def shape(self, axes: str) -> tuple[int, ...]:
        """Leaves out the batch axis if there is none. `g` counts the groups of scales."""
        groups = -(-self.n // SCALE_GROUP)
        sizes = {"b": self.batch, "m": self.m, "n": self.n, "k": self.k, "g": groups}
        return tuple(size for axis in axes if (size := sizes[axis]) is not None)

    def _type(self, axes: str, element: str) -> str:
        sizes = [
            "?" if axis.replace("g", "n") in self.dynamic else str(size)
            for axis in axes
            for size in self.shape(axis)
        ]
        return f"tensor<{'x'.join([*sizes, element])}>"

    def __str__(self) -> str:
        types = {name: self._type(*argument) for name, argument in self.arguments.items()}
        results = [self._type("bmn", self.result), *[self._type("bmg", "f32")] * self.requantise]
        values = ", ".join(["%y", "%scales"][: len(results)])
        op = f"{values} = vortex.matmul %a, %b"
        for name in ("scale_a", "scale_b", "start"):
            op += f" {name}(%{name} : {types[name]})" if name in types else ""
        attributes = ["transpose_b"] * self.transpose_b
        attributes += [f"stage_type = {self.stage_type}"] * bool(self.stage_type)
        attributes += [f"config = #vortex.matmul_config<{self.config}>"] * bool(self.config)
        op += f" {{{', '.join(attributes)}}}" if attributes else ""
        op += f"\n      : {types['a']}, {types['b']} -> {', '.join(results)}"
        if self.epilogue:
            op += " epilogue {\n  ^bb0(%row: index, %column: index, %sum: f32):"
            flags = " fastmath<afn>" * self.approximate
            op += EPILOGUES[self.epilogue].format(flags=flags, **types)
            op += "\n    vortex.yield %value : f32\n  }"
        arguments = ", ".join(
            f'%{n}: {type_} {{vortex.name = "{n}"}}' for n, type_ in types.items()
        )
        return (
            f"func.func @main({arguments})\n    -> ({', '.join(results)}) {{\n"
            f"  {op}\n  return {values} : {', '.join(results)}\n}}\n"
        )
