"""Makes a Hugging Face model decode with a flow."""

import functools
import weakref
from collections.abc import Callable, Container, Iterable
from typing import Any, NoReturn, Self

from . import _models  # isort: split

import torch
from torch import Tensor
from transformers.cache_utils import CacheLayerMixin, DynamicCache, DynamicLayer

from .attention import SparseAttention
from .flow import build_vflow, vFlow
from .indexer import Context

__all__ = ["FlowHandle", "use_flow"]

#: The attention of each layer that decodes with a flow.
_sparse_modules: weakref.WeakSet[Any] = weakref.WeakSet()


class _Batch:
    """Where the tokens of a batch lie. Page i of request r is page `i * requests + r` of each pool.

    Padding takes no room, so a request has the same pages in a batch as it has alone.
    """

    def __init__(self, requests: int, page_size: int, owner: object) -> None:
        self.page_size = page_size
        #: Stands for the call of `use_flow`. A function, which a deep copy of the cache shares.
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
            if self._new == 1 and self.slots.shape[1] > 1:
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
    if query.shape[2] == 1 < key.shape[2] and module in _sparse_modules:
        raise NotImplementedError(
            f"{type(module).__name__} decodes from a cache that the flow was not given, "
            "so it would attend densely"
        )
    return _models.dense_attention(module, query, key, *arguments, **options)


class FlowHandle:
    """Undoes `use_flow`, by `remove` or at the end of a `with` block."""

    def __init__(self, model: Any, hook: Callable[..., Any], sparse: Container[int]) -> None:
        self._model, modules = model, model.get_decoder().modules()
        self._modules = [x for x in modules if getattr(x, "layer_idx", None) in sparse]
        self._previous = _models.set_attention(model, "vortex", _attend)
        self._hook = model.get_decoder().register_forward_pre_hook(hook, with_kwargs=True)
        _sparse_modules.update(self._modules)
        model._vortex_flow = self

    def remove(self) -> None:
        if getattr(self._model, "_vortex_flow", None) is self:
            self._hook.remove()
            _sparse_modules.difference_update(self._modules)
            self._model.set_attn_implementation(self._previous)
            del self._model._vortex_flow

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
    sparse = _models.find_sparse_layers(model, dense_layers)
    cache_name = _models.find_cache_name(model)

    @functools.cache
    def make_layer(dtype: Any, device: Any, /, **sizes: Any) -> SparseAttention:
        return SparseAttention(built, dtype=dtype, device=device, **sizes, **options)

    # Faults of the flow and of the options show now, rather than inside `generate`.
    page_sizes = [make_layer(model.dtype, model.device, **x).page_size for x in sparse.values()]

    def convert(cache: Any, requests: int) -> None:
        if type(cache) is not DynamicCache or cache.offloading or cache.get_seq_length():
            raise NotImplementedError(
                f"a flow needs an empty DynamicCache, or one that it filled, but got a "
                f"{type(cache).__name__} of {int(cache.get_seq_length())} tokens"
            )
        batch = _Batch(requests, page_sizes[0], convert)
        cache.layers += [DynamicLayer() for _ in range(max(sparse) + 1 - len(cache.layers))]
        for index, sizes in sparse.items():
            cache.layers[index] = _PagedLayer(batch, functools.partial(make_layer, **sizes))

    def before_forward(decoder: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if "vortex_attention" in named:  # `evaluate` brings its own flows.
            return None
        if len(arguments) > 1:
            raise TypeError("with a flow, give all arguments but input_ids by keyword")
        cache = next((named[x] for x in _models.CACHE_NAMES if named.get(x) is not None), None)
        if cache is None:
            use_cache = named.get("use_cache")
            if not (decoder.config.use_cache if use_cache is None else use_cache):
                return None
            cache = named[cache_name] = DynamicCache(config=decoder.config)
        inputs = [*arguments, named.get("input_ids"), named.get("inputs_embeds")]
        shape = next((x.shape[:2] for x in inputs if x is not None), None)
        if not sparse or shape is None:
            return None
        if not any(isinstance(layer, _PagedLayer) for layer in cache.layers):
            convert(cache, shape[0])
        batch = next(layer.batch for layer in cache.layers if isinstance(layer, _PagedLayer))
        if batch.owner is not convert:
            raise ValueError(f"'{cache_name}' was filled under an earlier call of use_flow")
        batch.advance(shape[0], shape[1], named.get("attention_mask"))
        return arguments, named

    if earlier := getattr(model, "_vortex_flow", None):
        earlier.remove()
    return FlowHandle(model, before_forward, sparse)
