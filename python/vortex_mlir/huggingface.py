"""Makes a Hugging Face model decode with a flow."""

import contextvars
import functools
import uuid
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, Self

from . import _models  # isort: split

import torch
from torch import Tensor
from transformers.cache_utils import CacheLayerMixin, DynamicCache, DynamicLayer

from .attention import SparseAttention
from .flow import build_vflow, vFlow
from .indexer import Context

__all__ = ["FlowHandle", "use_flow"]

_ATTENTION = "vortex"
#: Marks the attention of each layer that decodes with a flow.
_IS_SPARSE = "_vortex_is_sparse"
_is_in_chunks = contextvars.ContextVar("is_in_chunks", default=False)


def _prefill(
    original: Callable[..., Any], ids: Tensor, config: Any, *rest: Any, **named: Any
) -> Any:
    """Wraps `generate`'s reading of a prompt, since a chunk of one token looks like a step."""
    token = _is_in_chunks.set(config.prefill_chunk_size is not None)
    try:
        return original(ids, config, *rest, **named)
    finally:
        _is_in_chunks.reset(token)


def _is_step(new: int, earlier: int) -> bool:
    """Whether a call with so many tokens of each request decodes, rather than reads a prompt."""
    return new == 1 and earlier > 0 and not _is_in_chunks.get()


class _Batch:
    """Where the tokens of a batch lie. Page i of request r is page `i * requests + r` of each pool.

    Padding takes no room, so a request has the same pages in a batch as it has alone.
    """

    def __init__(self, requests: int, page_size: int, owner: uuid.UUID) -> None:
        self.page_size = page_size
        #: Stands for the call of `use_flow`.
        self.owner = owner
        self.lengths = torch.zeros(requests, dtype=torch.int64)
        #: The slot of each token so far, or -1 for padding.
        self.slots = torch.zeros((requests, 0), dtype=torch.int64)
        self._on_device: dict[str, tuple[Tensor, Context | None]] = {}
        self._new = 0

    @property
    def pages_each(self) -> int:
        return max(-(-int(self.lengths.max()) // self.page_size), 1)

    def advance(self, requests: int, new: int, mask: Tensor | None) -> None:
        """Places `new` tokens of each request, but for those that `mask` calls padding."""
        if requests != len(self.lengths):
            raise ValueError(f"the cache has {len(self.lengths)} requests, but got {requests}")
        if mask is not None and getattr(mask, "ndim", None) != 2:
            raise NotImplementedError("a flow supports only an attention_mask of [batch, tokens]")
        mask = torch.ones(requests, new) if mask is None else mask.cpu()
        earlier, is_token = mask[:, :-new].bool(), mask[:, -new:].bool()
        if earlier.shape == self.slots.shape and not torch.equal(earlier, self.slots >= 0):
            raise NotImplementedError("with a flow, attention_mask cannot change for cached tokens")
        self._new = new
        position = self.lengths[:, None] + is_token.cumsum(1) - 1
        page = position // self.page_size * requests + torch.arange(requests)[:, None]
        slots = torch.where(is_token, page * self.page_size + position % self.page_size, -1)
        self.slots = torch.cat([self.slots, slots], 1)
        self.lengths = self.lengths + is_token.sum(1)
        self._on_device = {}

    def get_step(self, layer: SparseAttention) -> tuple[Tensor, Context | None]:
        """The slots of the new tokens and, unless they are a prompt, the plan."""
        if layer.device not in self._on_device:
            ctx = None
            if _is_step(self._new, self.slots.shape[1] - self._new):
                pages = torch.arange(self.pages_each * len(self.lengths))
                ctx = layer.plan(
                    block_table=pages.view(self.pages_each, -1).T, seq_lens=self.lengths
                )
            loc = self.slots[:, -self._new :].flatten().to(layer.device)
            self._on_device[layer.device] = loc, ctx
        return self._on_device[layer.device]


class _Pages:
    """What a decode step's attention is given in place of keys and values."""

    def __init__(self, decode: Callable[[Tensor], Tensor]) -> None:
        self.decode = decode

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            "models that work on keys or values between the cache and attention are not supported"
        )

    __getattr__ = __getitem__ = __torch_function__


class _PagedLayer(CacheLayerMixin):  # type: ignore[misc]
    """One layer of a transformers cache, kept in pages with the flow's summaries."""

    is_sliding = False
    supports_early_init = False

    def __init__(self, batch: _Batch, make_layer: Callable[[Any, Any], SparseAttention]) -> None:
        super().__init__()
        self.batch, self._make_layer = batch, make_layer
        self._seen = self._pages = 0

    def lazy_initialization(self, key_states: Tensor, value_states: Tensor) -> None:
        self._dtype = key_states.dtype
        self._layer = self._make_layer(self._dtype, key_states.device)
        self._cache = self._layer.create_cache(0, "torch")
        self.is_initialized = True

    def update(
        self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any
    ) -> tuple[Any, Any]:
        """Returns all keys and values for a prompt, and `_Pages` for a decode step."""
        if self._seen + key_states.shape[2] != self.batch.slots.shape[1]:
            raise ValueError(
                "the cache is out of step: its flow has been removed, or an earlier call failed"
            )
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        needed = self.batch.pages_each * len(self.batch.lengths)
        if needed > self._pages:
            self._grow(needed + needed // 8)
        loc, ctx = self.batch.get_step(self._layer)
        # Under autocast, queries, keys and values need not have one dtype.
        k, v = (x.transpose(1, 2).flatten(0, 1).to(self._dtype) for x in (key_states, value_states))
        self._layer.append(self._cache, k, v, loc)
        earlier, self._seen = self._seen, self._seen + key_states.shape[2]
        if ctx is not None:
            pages = _Pages(functools.partial(self._decode, ctx))
            return pages, pages
        if not earlier:
            return key_states, value_states
        slots = self.batch.slots[:, :earlier].clamp(min=0).to(loc.device)
        return self._prepend("k", slots, key_states), self._prepend("v", slots, value_states)

    def _grow(self, pages: int) -> None:
        larger = self._layer.create_cache(pages, "torch")
        for name, pool in self._cache.items():
            larger[name][: len(pool)] = pool
        self._cache, self._pages = larger, pages

    def _prepend(self, name: str, slots: Tensor, new: Tensor) -> Tensor:
        layer = self._layer
        pool = self._cache[name].unflatten(0, (self._pages, layer.num_kv_heads))
        old = pool[slots // layer.page_size, :, slots % layer.page_size].to(new.dtype)
        return torch.cat([old.transpose(1, 2) * getattr(layer, f"{name}_scale"), new], 2)

    def _decode(self, ctx: Context, query: Tensor) -> Tensor:
        return self._layer.decode(query[:, :, 0].to(self._dtype), self._cache, ctx)[:, None]

    def get_seq_length(self) -> int:
        return self._seen

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self._seen + query_length, 0

    def get_max_length(self) -> int:
        return -1

    def _refuse(self, *_: Any) -> NoReturn:
        raise NotImplementedError(
            "a flow's cache cannot be reordered, cropped or reset yet, "
            "so beam search and assisted generation are not supported"
        )

    reorder_cache = crop = reset = batch_repeat_interleave = batch_select_indices = _refuse


def _attend(module: Any, query: Tensor, key: Any, *arguments: Any, **options: Any) -> Any:
    _models.refuse_unsupported(options.get)
    if isinstance(key, _Pages):
        return key.decode(query), None
    if _is_step(query.shape[2], key.shape[2] - query.shape[2]) and hasattr(module, _IS_SPARSE):
        raise NotImplementedError(
            f"{type(module).__name__} decodes from a cache that the flow was not given, "
            "so it would attend densely"
        )
    return _models.dense_attention(module, query, key, *arguments, **options)


# Registered here, since an unpickled model names it without a call of `use_flow`.
_models.register_attention(_ATTENTION, _attend)


class _Hook:
    """Runs before the decoder: gives its cache pages, and places the new tokens in them."""

    def __init__(
        self, model: Any, flow: vFlow, dense_layers: Iterable[int], options: dict[str, Any]
    ) -> None:
        self.sparse = _models.find_sparse_layers(model, dense_layers)
        self._flow, self._options, self._id = flow, options, uuid.uuid4()
        self._cache_name = _models.find_cache_name(model)
        self._layers: dict[tuple[Any, ...], SparseAttention] = {}
        # Faults of the flow and of the options show now, rather than inside `generate`.
        for index in self.sparse:
            self._page_size = self._get_layer(index, model.dtype, model.device).page_size

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _get_layer(self, index: int, dtype: Any, device: Any) -> SparseAttention:
        key = dtype, device, *self.sparse[index].values()
        if key not in self._layers:
            self._layers[key] = SparseAttention(
                self._flow, dtype=dtype, device=device, **self.sparse[index], **self._options
            )
        return self._layers[key]

    def _convert(self, cache: Any, requests: int) -> None:
        if type(cache) is not DynamicCache or cache.offloading or cache.get_seq_length():
            raise NotImplementedError(
                f"a flow needs an empty DynamicCache, or one that it filled, but got a "
                f"{type(cache).__name__} of {int(cache.get_seq_length())} tokens"
            )
        batch = _Batch(requests, self._page_size, self._id)
        cache.layers += [DynamicLayer() for _ in range(max(self.sparse) + 1 - len(cache.layers))]
        for index in self.sparse:
            cache.layers[index] = _PagedLayer(batch, functools.partial(self._get_layer, index))

    def __call__(self, decoder: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if "vortex_attention" in named:  # `evaluate` brings its own flows.
            return None
        if len(arguments) > 1:
            raise TypeError("with a flow, give all arguments but input_ids by keyword")
        cache = next((named[x] for x in _models.CACHE_NAMES if named.get(x) is not None), None)
        if cache is None:
            use_cache = named.get("use_cache")
            if not (decoder.config.use_cache if use_cache is None else use_cache):
                return None
            cache = named[self._cache_name] = DynamicCache(config=decoder.config)
        inputs = [*arguments, named.get("input_ids"), named.get("inputs_embeds")]
        shape = next((x.shape[:2] for x in inputs if x is not None), None)
        if not self.sparse or shape is None:
            return None
        if not any(isinstance(layer, _PagedLayer) for layer in cache.layers):
            self._convert(cache, shape[0])
        batch = next(layer.batch for layer in cache.layers if isinstance(layer, _PagedLayer))
        if batch.owner != self._id:
            raise ValueError(f"'{self._cache_name}' was filled under an earlier call of use_flow")
        attention = decoder.config._attn_implementation
        if attention != _ATTENTION and _is_step(shape[1], batch.slots.shape[1]):
            raise ValueError(
                f"a flow decodes with its own attention, but the model's was set to '{attention}' "
                "after use_flow; remove the flow, or call use_flow again"
            )
        batch.advance(shape[0], shape[1], named.get("attention_mask"))
        return arguments, named


class FlowHandle:
    """Undoes `use_flow`, by `remove` or at the end of a `with` block."""

    def __init__(self, model: Any, hook: _Hook) -> None:
        self._model, decoder = model, model.get_decoder()
        self._previous = _models.set_attention(model, _ATTENTION)
        self._hook = decoder.register_forward_pre_hook(hook, with_kwargs=True)
        sparse = [x for x in decoder.modules() if getattr(x, "layer_idx", None) in hook.sparse]
        #: Each attribute that is added, with its object.
        self._added: list[tuple[Any, str, object]] = [
            (model, "_vortex_flow", self),
            *((x, _IS_SPARSE, True) for x in sparse),
        ]
        self._added += [
            (x, "_prefill", functools.partial(_prefill, x._prefill))
            for x in model.modules()
            if hasattr(type(x), "_prefill")
        ]
        for owner, name, value in self._added:
            setattr(owner, name, value)

    def remove(self) -> None:
        if getattr(self._model, "_vortex_flow", None) is self:
            self._hook.remove()
            if self._model.config._attn_implementation == _ATTENTION:
                self._model.set_attn_implementation(self._previous)
            for owner, name, _ in self._added:
                vars(owner).pop(name, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def use_flow(
    model: Any, flow: vFlow | str, *, dense_layers: Iterable[int] = (), **options: Any
) -> FlowHandle:
    """Makes a Llama- or Qwen-style model attend to the pages that `flow` keeps, when it decodes.

    Prompts are attended to densely, and so is everything in `dense_layers`. `options` are those of
    `SparseAttention`, such as `topk_val`. A second call replaces the first.
    """
    built = build_vflow(flow) if isinstance(flow, str) else flow
    _models.check_options(options)
    hook = _Hook(model, built, dense_layers, options)
    if earlier := getattr(model, "_vortex_flow", None):
        earlier.remove()
    return FlowHandle(model, hook)
