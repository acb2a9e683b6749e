"""The dense workloads."""

from dataclasses import dataclass
from typing import NamedTuple

from dense_ir import Matmul

PEER = "cuBLAS"
EPILOGUES = ["none", "gelu"]


class Shape(NamedTuple):
    m: int
    n: int
    k: int


GROUPS = {
    "large": [
        Shape(2048, 2048, 2048),
        Shape(4096, 4096, 4096),
        Shape(8192, 8192, 8192),
        Shape(4096, 14336, 4096),
        Shape(4096, 4096, 14336),
    ],
    "small": [
        Shape(1024, 1024, 1024),
        Shape(16, 4096, 4096),
        Shape(16, 14336, 4096),
        Shape(128, 4096, 14336),
        Shape(256, 256, 65536),
    ],
    "odd": [Shape(4095, 4097, 4099)],
}


class Types(NamedTuple):
    a: str
    b: str
    result: str
    stage_type: str = ""
    #: Whether each input has a scale for the whole tensor.
    scaled: bool = False


TYPES = {
    "bf16": Types("bf16", "bf16", "bf16"),
    "fp8": Types("f8E4M3FN", "f8E4M3FN", "bf16", scaled=True),
    "i8": Types("i8", "i8", "i32"),
    "i8-weights": Types("bf16", "i8", "bf16"),
    "tf32": Types("f32", "f32", "f32", "tf32"),
    "f32": Types("f32", "f32", "f32"),
}


@dataclass(frozen=True)
class Workload:
    """A matmul. The epilogue "gelu" adds a bias, and applies the tanh form of GELU."""

    shape: Shape
    epilogue: str
    types: str = "bf16"

    @property
    def fused(self) -> bool:
        return self.epilogue == "gelu"

    @property
    def has_peer(self) -> bool:
        """Only bf16 is timed with an epilogue, or at sizes that cuBLAS refuses for bytes."""
        m, n, k = self.shape
        aligned = n % 16 == k % 16 == 0 and (self.types != "i8" or m > 16)
        return self.types == "bf16" or (aligned and not self.fused)

    def __str__(self) -> str:
        types = "" if self.types == "bf16" else f" {self.types}"
        return "x".join(map(str, self.shape)) + " gelu" * self.fused + types

    def source(self, config: str) -> str:
        start, epilogue = ("row", "gelu") if self.fused else ("", "")
        types = TYPES[self.types]
        matmul = Matmul(
            *self.shape,
            a=types.a,
            b=types.b,
            result=types.result,
            stage_type=types.stage_type,
            scale_a="tensor" * types.scaled,
            scale_b="tensor" * types.scaled,
            start=start,
            start_type="bf16",
            epilogue=epilogue,
            config=config,
        )
        return str(matmul)


def side_name(config: str) -> str:
    return f"vortex <{config}>" if config else "vortex"
