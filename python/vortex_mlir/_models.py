"""Reads the attention of a Hugging Face model, and swaps its implementation."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from ._options import integers

try:
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.integrations.sdpa_attention import sdpa_attention_forward
    from transformers.masking_utils import sdpa_mask
except ImportError as error:
    raise ImportError("this needs transformers: pip install 'vortex-mlir[transformers]'") from error

#: Attention that a flow cannot stand in for, by the field of a config or the argument that asks.
_UNSUPPORTED = {
    "sliding_window": "a sliding window",
    "attention_chunk_size": "chunked attention",
    "attn_logit_softcapping": "soft-capped logits",
    "softcap": "soft-capped logits",
    "s_aux": "attention sinks",
    "position_bias": "a position bias",
    "kv_lora_rank": "MLA",
    "is_encoder_decoder": "cross-attention",
    "num_kv_shared_layers": "layers that share a cache",
}

CACHE_NAMES = ("cache", "past_key_values")

dense_attention = sdpa_attention_forward


def refuse_unsupported(get: Callable[[str], Any]) -> None:
    for name, feature in _UNSUPPORTED.items():
        value = get(name)
        if value is not None and not (isinstance(value, int) and value == 0):
            raise NotImplementedError(f"models with {feature} ({name}) are not supported yet")


def find_sparse_layers(model: Any, dense_layers: Iterable[int]) -> dict[int, dict[str, Any]]:
    """For each layer that is not left dense, the sizes that `SparseAttention` takes."""
    if not hasattr(model, "get_decoder"):
        raise TypeError(
            f"'model' must be a model of transformers, but is of type {type(model).__name__}"
        )
    config = model.config.get_text_config(decoder=True)
    kinds = set(getattr(config, "layer_types", None) or ())
    # A config may give a window that no layer uses.
    refuse_unsupported(
        lambda name: (
            None
            if name == "sliding_window" and kinds == {"full_attention"}
            else getattr(config, name, None)
        )
    )
    if others := kinds - {"full_attention"}:
        raise NotImplementedError(
            f"layers of type {', '.join(sorted(others))} are not supported yet"
        )

    count = config.num_hidden_layers
    modules = {
        module.layer_idx: module
        for module in model.get_decoder().modules()
        if all(hasattr(module, name) for name in ("layer_idx", "scaling", "head_dim"))
    }
    if set(modules) != set(range(count)):
        raise NotImplementedError(f"{type(model).__name__} does not have Llama-style attention")
    dense = {index % count for index in integers(dense_layers, "dense_layers", -count, count - 1)}
    heads = config.num_attention_heads
    return {
        index: {
            "num_qo_heads": heads,
            "num_kv_heads": getattr(config, "num_key_value_heads", None) or heads,
            "head_dim": module.head_dim,
            "scale": module.scaling,
        }
        for index, module in modules.items()
        if index not in dense
    }


def check_options(options: Iterable[str], *decided: str) -> None:
    """Refuses the options of `SparseAttention` that a model decides, and those of `decided`."""
    sizes = "num_qo_heads", "num_kv_heads", "group_size", "head_dim"
    if given := {*sizes, "scale", "dtype", "device", *decided}.intersection(options):
        raise TypeError(f"'{min(given)}' cannot be given: it follows from the other arguments")


def find_cache_name(model: Any) -> str:
    """The cache's name among a model's arguments and outputs, which transformers has changed."""
    parameters = inspect.signature(model.get_decoder().forward).parameters
    for name in CACHE_NAMES:
        if name in parameters:
            return name
    raise NotImplementedError(f"{type(model).__name__} takes no {' or '.join(CACHE_NAMES)}")


def register_attention(name: str, function: Callable[..., Any]) -> None:
    AttentionInterface.register(name, function)
    AttentionMaskInterface.register(name, sdpa_mask)


def set_attention(model: Any, name: str) -> str:
    """Returns the name of the implementation that the model had."""
    previous: str = model.config._attn_implementation
    model.set_attn_implementation(name)
    if model.config._attn_implementation != name:
        raise NotImplementedError(
            f"{type(model).__name__} does not use transformers' attention interface"
        )
    return previous
