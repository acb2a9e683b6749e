"""Tests of the package that Python finds. Those that take `device` run on the CPU and on a GPU."""

import os
import zlib
from pathlib import Path

import numpy as np
import pytest

pytest.register_assert_rewrite("engine")


def pytest_configure(config):
    os.environ["VORTEX_CACHE_DIR"] = str(config.rootpath / "build" / "test" / "cache")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cuda(torch):
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("cuda")


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.originalname.encode()))


@pytest.fixture
def real_model():
    """The folder of a small model. Tests download nothing: `scripts/test --models` does."""
    pytest.importorskip("transformers")
    from huggingface_hub import try_to_load_from_cache

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    weights = try_to_load_from_cache(name, "model.safetensors")
    if not isinstance(weights, str):
        pytest.skip(f"{name} has not been downloaded")
    return str(Path(weights).parent)
