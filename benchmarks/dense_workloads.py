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


@dataclass(frozen=True)
class Workload:
    """A bf16 matmul. The epilogue "gelu" adds a bias, and applies the tanh form of GELU."""

    shape: Shape
    epilogue: str

    @property
    def fused(self) -> bool:
        return self.epilogue == "gelu"

    def __str__(self) -> str:
        return "x".join(map(str, self.shape)) + " gelu" * self.fused

    def source(self, config: str) -> str:
        start, epilogue = ("row", "gelu") if self.fused else ("", "")
        matmul = Matmul(
            *self.shape,
            result="bf16",
            start=start,
            start_type="bf16",
            epilogue=epilogue,
            config=config,
        )
        return str(matmul)


def side_name(config: str) -> str:
    return f"vortex <{config}>" if config else "vortex"
