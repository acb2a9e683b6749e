"""The dense workloads."""

from dataclasses import dataclass
from typing import NamedTuple

from dense_ir import Matmul

PEER = "cuBLAS"
EPILOGUES = ["none", "gelu", "fast-gelu", "erf-gelu", "silu"]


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
    # Layers of real models, for a decode batch or a prefill chunk of M tokens.
    "models": [
        # Llama 3 8B: QKV, output, gate and up, down, vocabulary.
        Shape(1, 6144, 4096),
        Shape(512, 6144, 4096),
        Shape(64, 4096, 4096),
        Shape(32, 28672, 4096),
        Shape(8, 4096, 14336),
        Shape(16, 128256, 4096),
        # Llama 3 70B: QKV, gate and up, down.
        Shape(128, 10240, 8192),
        Shape(256, 57344, 8192),
        Shape(1024, 8192, 28672),
        # Llama 3.2 1B: QKV, gate and up, down.
        Shape(4, 3072, 2048),
        Shape(2048, 16384, 2048),
        Shape(256, 2048, 8192),
        # Qwen2.5 7B: QKV, gate and up, down, vocabulary.
        Shape(48, 4608, 3584),
        Shape(3000, 4608, 3584),
        Shape(192, 37888, 3584),
        Shape(640, 3584, 18944),
        Shape(96, 152064, 3584),
        # Qwen2.5 0.5B: QKV, down.
        Shape(16, 1152, 896),
        Shape(8192, 1152, 896),
        Shape(32, 896, 4864),
        # Mistral NeMo: QKV, output, down.
        Shape(24, 6144, 5120),
        Shape(1536, 5120, 4096),
        Shape(384, 5120, 14336),
        # Mixtral's router.
        Shape(2048, 8, 4096),
        # DeepSeek-V3: compressed KV, an expert's down.
        Shape(128, 576, 7168),
        Shape(320, 7168, 2048),
        # Phi-3 mini: QKV, vocabulary.
        Shape(777, 9216, 3072),
        Shape(2, 32064, 3072),
        # GPT-2: up, vocabulary.
        Shape(4096, 3072, 768),
        Shape(1024, 50257, 768),
    ],
}
DEFAULT_GROUPS = ["large", "small", "odd"]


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
    """A matmul. An epilogue adds a bias, and applies an activation.

    "gelu" is the tanh form. In "fast-gelu" the `tanh` may be approximate, as it is in cuBLAS.
    """

    shape: Shape
    epilogue: str
    types: str = "bf16"

    @property
    def fused(self) -> bool:
        return self.epilogue != "none"

    @property
    def activation(self) -> str:
        return self.epilogue.removeprefix("fast-")

    @property
    def has_peer(self) -> bool:
        """Only bf16 is timed with an epilogue, or at sizes that cuBLAS refuses for bytes."""
        m, n, k = self.shape
        aligned = n % 16 == k % 16 == 0 and (self.types != "i8" or m > 16)
        return self.types == "bf16" or (aligned and not self.fused)

    def __str__(self) -> str:
        types = "" if self.types == "bf16" else f" {self.types}"
        return "x".join(map(str, self.shape)) + f" {self.epilogue}" * self.fused + types

    def source(self, config: str, dynamic_m: bool = False) -> str:
        start, epilogue = ("row", self.activation) if self.fused else ("", "")
        types = TYPES[self.types]
        matmul = Matmul(
            *self.shape,
            dynamic="m" * dynamic_m,
            a=types.a,
            b=types.b,
            result=types.result,
            stage_type=types.stage_type,
            scale_a="tensor" * types.scaled,
            scale_b="tensor" * types.scaled,
            start=start,
            start_type="bf16",
            epilogue=epilogue,
            approximate=self.epilogue == "fast-gelu",
            config=config,
        )
        return str(matmul)


def side_name(config: str) -> str:
    return f"vortex <{config}>" if config else "vortex"
