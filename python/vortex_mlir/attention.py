"""A layer of attention that decodes over the pages that a flow chooses."""

import hashlib
import inspect
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _arrays, _native, _sharing
from ._arrays import Array, Description, is_compiling
from ._options import DTypeLike, dtype_name, integer, real
from ._planning import Planner
from ._program import FUNCTIONS, Layout, Program, Shapes
from .compiler import Module, PathLike, Tuning, choose_device, table_parts
from .flow import build_vflow, vFlow
from .indexer import Context
from .table import PageTable
from .tuning import tune

#: By source and device. Equal layers share code and workspace, which a captured graph may use for
#: as long as the process runs.
_compiled: dict[tuple[str, str, int, Tuning | None], tuple[Module, _native.Function]] = {}
#: The layers that the custom ops call, by a name that equal layers share.
layers: weakref.WeakValueDictionary[str, "SparseAttention"] = weakref.WeakValueDictionary()


class SparseAttention:
    """Decode attention over the pages that `flow` chooses, separately for each KV head.

    A row of n pages keeps `max(topk_val + reserved_bos + reserved_eos, int(n * topk_ratio))` of
    them, or all if it has no more. The first `reserved_bos` and last `reserved_eos` always stay.

    Give `group_size`, the query heads of each KV head, or `num_qo_heads`. `dtype` is that of
    queries, new tokens, results and summaries. K and V are stored as `kv_dtype`, divided by
    `k_scale` and `v_scale`. `scale` multiplies the logits, and defaults to `head_dim ** -0.5`.
    `tuning` is a file that `tune` has written.

    The layer holds no cache, so one serves every layer of a model. Each method compiles on its
    first call, and then runs on the current stream without waiting for the GPU.
    """

    def __init__(
        self,
        flow: vFlow | str,
        *,
        num_kv_heads: int,
        head_dim: int,
        group_size: int | None = None,
        num_qo_heads: int | None = None,
        page_size: int = 16,
        topk_val: int = 30,
        topk_ratio: float = 0.0,
        reserved_bos: int = 1,
        reserved_eos: int = 1,
        dtype: DTypeLike = "bfloat16",
        kv_dtype: DTypeLike | None = None,
        k_scale: float = 1.0,
        v_scale: float = 1.0,
        scale: float | None = None,
        block_size: int | None = None,
        device: object = "auto",
        tuning: PathLike | None = None,
    ) -> None:
        self.flow = build_vflow(flow) if isinstance(flow, str) else flow
        if not isinstance(self.flow, vFlow):
            raise TypeError(f"'flow' must be a name or an instance of vFlow, but is {flow!r}")
        self.num_kv_heads = integer(num_kv_heads, "num_kv_heads", 1, 65536)
        self.group_size = _find_group_size(self.num_kv_heads, group_size, num_qo_heads)
        self.head_dim = integer(head_dim, "head_dim", 1)
        self.page_size = integer(page_size, "page_size", 1)
        if block_size is not None and (
            integer(block_size, "block_size", 1, self.page_size) < self.page_size
        ):
            raise NotImplementedError(
                f"blocks smaller than pages are not supported yet: block_size is {block_size}, "
                f"but page_size is {page_size}"
            )
        self.dtype = dtype_name(dtype, "dtype")
        self.kv_dtype = self.dtype if kv_dtype is None else dtype_name(kv_dtype, "kv_dtype")
        self.device = choose_device(device)
        least = float(np.finfo(np.float32).tiny)
        scales = real(k_scale, "k_scale", least), real(v_scale, "v_scale", least)
        self.k_scale, self.v_scale = scales
        self._scales = tuple(np.array(x, np.float32) for x in scales if scales != (1, 1))
        scale = None if scale is None else real(scale, "scale")

        # The newest page has no summary until it is full, so it cannot be ranked.
        integer(reserved_eos, "reserved_eos", 1)
        budget = Context(
            topk_val=topk_val,
            topk_ratio=topk_ratio,
            page_reserved_bos=reserved_bos,
            page_reserved_eos=reserved_eos,
        )._get_budget()
        sizes = self.num_kv_heads, self.group_size, self.head_dim, self.page_size
        shapes = Shapes(*sizes, self.dtype, self.kv_dtype, scale, bool(self._scales))
        self._program = Program(self.flow, shapes, budget)
        self._pools = {function: self._program.get_pools(function) for function in FUNCTIONS}
        self._planner = Planner(self.num_kv_heads, self.page_size, self.device)
        self._tuning = Tuning.read(tuning)
        self._saved = self._program.saved
        self.__setstate__({})

    def __setattr__(self, name: str, value: object) -> None:
        if name in _OPTIONS and hasattr(self, "_program"):
            raise AttributeError(f"'{name}' is fixed when a layer is made; make another layer")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_variants": None, "_stand_in": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also sets what holds in one process alone."""
        vars(self).update(state)
        _sharing.is_needed |= bool(self._saved)
        self._remarks: list[str] = []
        self._reset()

    def _reset(self) -> None:
        """Forgets the compiled functions, and finds the layer that runs under `torch.compile`.

        Compiled code holds the name, so it serves every equal layer. They share a copy, which lives
        as long as any of them and is never tuned anew.
        """
        program, scales = self._program, (self.k_scale, self.v_scale)
        identity = self.mlir(), program.fields, program.shapes, scales, self.device, self._tuning
        self._name = hashlib.sha256(repr(identity).encode()).hexdigest()
        self._variants = self._make_variants()
        copy = object.__new__(SparseAttention)
        vars(copy).update(self.__getstate__(), _variants=self._make_variants(), _remarks=[])
        self._stand_in = layers.setdefault(self._name, copy)

    @property
    def remarks(self) -> list[str]:
        """Why any code that has been compiled so far misses a fast path."""
        return list(dict.fromkeys(self._remarks + self._stand_in._remarks))

    def __deepcopy__(self, memo: object) -> "SparseAttention":
        return self

    def mlir(self) -> str:
        """The traced program, for a cache from `create_cache`."""
        return self._program.print(FUNCTIONS, self._program.layouts)[0]

    # The cache

    def create_cache(self, num_pages: int, library: str | None = None) -> dict[str, Array]:
        """Each field, as zeros of shape [num_pages * num_kv_heads, lines, columns].

        `library` is "torch" or "numpy". The default is torch on a GPU, and NumPy on the CPU.
        """
        return self._create_fields(integer(num_pages, "num_pages"), library, {})

    def wrap_cache(self, k: Array, v: Array, layout: str = "NHD") -> dict[str, Array]:
        """A cache that uses an engine's K and V pools in place, with zeroed summaries.

        The pools are [pages, tokens, heads, head_dim] for "NHD", as in vLLM and FlashInfer, or
        [pages, heads, tokens, head_dim] for "HND". Only `append` makes the summary of a page.
        """
        if layout not in ("NHD", "HND"):
            raise ValueError(f"'layout' must be 'NHD' or 'HND', but is {layout!r}")
        sizes = {"N": self.page_size, "H": self.num_kv_heads, "D": self.head_dim}
        wanted, pools = [sizes[axis] for axis in layout], {"k": k, "v": v}
        for name, pool in pools.items():
            shape = list(Description(pool, name, [self.kv_dtype]).shape)
            if shape[1:] != wanted or shape[0] != k.shape[0]:
                raise ValueError(
                    f"'{name}' must have shape {[*k.shape[:1], *wanted]}, but has {shape}"
                )
            if layout == "NHD" and not _arrays.has_views(pool):
                raise TypeError(
                    f"with layout 'NHD', '{name}' must be an array of NumPy, torch or CuPy, but is "
                    f"of type {type(pool).__name__}, whose transpose may be a copy; use 'HND'"
                )
            pools[name] = _arrays.isolate(pool.swapaxes(1, 2) if layout == "NHD" else pool)
        return self._create_fields(k.shape[0], "torch" if _arrays.is_torch(k) else None, pools)

    def _create_fields(
        self, pages: int, library: str | None, given: dict[str, Array]
    ) -> dict[str, Array]:
        return given | {
            name: _arrays.zeros(
                (pages * self.num_kv_heads, field.lines, field.columns),
                self._program.layouts[name].dtype,
                self.device,
                library,
            )
            for name, field in self._program.fields.items()
            if name not in given
        }

    def append(self, cache: Mapping[str, Array], k: Array, v: Array, loc: Array) -> None:
        """Stores new tokens, and runs `forward_cache` on each page that they complete.

        `k` and `v` are [tokens, num_kv_heads, head_dim]. `loc` has each token's slot, which is
        `page * page_size + line`, or a negative number for padding.
        """
        if is_compiling():
            from . import _torch_ops

            _torch_ops.append(self._name, list(self._get_pools("append", cache)), k, v, loc)
        else:
            self._append(cache, k, v, loc)

    def _append(self, cache: Mapping[str, Array], k: Array, v: Array, loc: Array) -> None:
        variants, new = self._variants["append"], (k, v, loc)
        while variants.call(new, cache, self._scales, None, -1) is None:
            is_strided = _native.is_strided(k, "k") or _native.is_strided(v, "v")
            function = self._compile("append", getattr(loc, "itemsize", 8) == 4, is_strided, cache)
            variants.add(new, cache, self._scales, function)

    # Planning

    def plan(
        self,
        indptr: Array = None,
        indices: Array = None,
        last_page_len: Array = None,
        *,
        block_table: Array = None,
        seq_lens: Array = None,
        budgets: Array = None,
        capacity: int = 0,
        out: Context | None = None,
    ) -> Context:
        """Describes one step's requests, new tokens included, for every layer.

        Give FlashInfer's `indptr`, `indices` and `last_page_len`, or a padded `block_table` with
        `seq_lens`. `budgets` gives each request its own `topk_val`, up to the layer's.

        Lists and arrays on the host are checked at once. Tensors on the GPU are read without
        waiting, so the call can be captured in a graph. To plan outside a graph instead, make the
        first plan with a `capacity` in pages, and later ones with that plan as `out`.
        """
        if indptr is None and indices is None and last_page_len is None:
            is_whole = block_table is not None and seq_lens is not None
            arrays = {"block_table": block_table, "seq_lens": seq_lens}
        else:
            is_whole = indptr is not None and indices is not None
            is_whole = is_whole and block_table is None and seq_lens is None
            arrays = {"indptr": indptr, "indices": indices}
        if not is_whole:
            raise TypeError(
                "plan takes indptr, indices and last_page_len, or block_table and seq_lens"
            )
        if last_page_len is not None:
            arrays["last_page_len"] = last_page_len
        if budgets is not None:
            arrays["budgets"] = budgets
        capacity = integer(capacity, "capacity", 0, _arrays.INT32_MAX // self.num_kv_heads)
        if is_compiling():
            from . import _torch_ops

            return _torch_ops.plan(self, arrays, capacity, out)
        return self._plan(arrays, capacity, out)

    def _plan(self, arrays: dict[str, Array], capacity: int, out: Context | None) -> Context:
        planner = self._planner
        requests = planner.read(arrays)
        shared = _sharing.search(requests)
        if self._saved:
            self._check_sharing(shared)
        ctx = planner.make_room(requests.count, requests.pages, "budgets" in arrays, capacity, out)
        planner.write(requests, arrays, ctx._parts[0])
        ctx._largest_page, ctx._shared_page = requests.largest_page, shared
        return ctx

    def _check_sharing(self, shared_page: int | None) -> None:
        if shared_page is not None:
            raise ValueError(
                f"the flow uses Save on '{self._saved[0]}', so requests cannot have shared pages, "
                f"but page {shared_page} is listed more than once"
            )

    def _open(self, ctx: Context) -> tuple[Array, ...]:
        """Checks a plan against this layer, and returns its table."""
        if not isinstance(ctx, Context):
            raise TypeError(f"'ctx' must come from `plan`, but is of type {type(ctx).__name__}")
        if ctx.num_kv_heads != self.num_kv_heads or ctx.page_size != self.page_size:
            raise ValueError(
                f"'ctx' is for {ctx.num_kv_heads} KV heads and pages of {ctx.page_size}, but the "
                f"layer has {self.num_kv_heads} and {self.page_size}"
            )
        return ctx._parts

    # A step

    def select(
        self, q: Array, cache: Mapping[str, Array], ctx: Context, *, out: PageTable | None = None
    ) -> PageTable:
        """The pages that the flow keeps, with a row for each (request, KV head).

        `q` is [requests, query heads, head_dim]. The ids are `page * num_kv_heads + head`.
        """
        parts = self._step(
            "select", q, cache, ctx, None if out is None else table_parts(out, "out")
        )
        return out or PageTable._of_result(parts, self.device == "cpu" and not is_compiling())

    def attend(
        self,
        q: Array,
        cache: Mapping[str, Array],
        kept: PageTable | Context,
        *,
        out: Array | None = None,
    ) -> Array:
        """Attention over the pages of `kept`. A plan in its place gives dense attention."""
        return self._step("attend", q, cache, kept, out)

    def decode(
        self, q: Array, cache: Mapping[str, Array], ctx: Context, *, out: Array | None = None
    ) -> Array:
        """`select` and `attend` in one call. The result has the shape of `q`."""
        return self._step("decode", q, cache, ctx, out)

    def _step(self, name: str, q: Array, cache: Mapping[str, Array], pages: Any, out: Any) -> Any:
        budgets: tuple[Array, ...] = ()
        search = False
        if name == "attend" and not isinstance(pages, Context):
            table, largest = table_parts(pages, "kept"), -1
        else:
            table, largest = self._open(pages), pages._largest_page
        if name != "attend":
            if pages._budgets is not None:
                budgets = (
                    (pages._budgets, pages._get_limits()) if self._saved else (pages._budgets,)
                )
            if self._saved:
                # Compiled code cannot read a plan back, so it leaves that to its op.
                search = pages._shared_page == _sharing.UNKNOWN and is_compiling()
                if not search:
                    self._check_sharing(_sharing.get_shared_page(pages))
        if is_compiling():
            from . import _torch_ops

            pools = self._get_pools(name, cache)
            return _torch_ops.step(self, name, q, pools, table, budgets, out, search)
        return self._run(name, q, cache, table, budgets, out, largest)

    def _run(
        self, name: str, q: Array, cache: Any, table: Any, budgets: Any, out: Any, largest: int = -1
    ) -> Any:
        variants = self._variants[name]
        after = budgets if name == "select" else self._scales + budgets
        while (results := variants.call((table, q), cache, after, (out,), largest)) is None:
            function = self._compile(name, bool(budgets), _native.is_strided(q, "q"), cache)
            variants.add((table, q), cache, after, function)
        return results[0]

    # Compiling

    def tune(
        self,
        path: PathLike,
        *,
        requests: int,
        tokens: int,
        method: str = "decode",
        cache: Mapping[str, Array] | None = None,
        budgets: bool = False,
        loc_dtype: DTypeLike = "int64",
        seconds: float = 60,
        progress: bool = True,
    ) -> None:
        """Tunes a method for `requests` requests of `tokens` tokens each, and saves the result in a
        tuning file, which the layer uses from then on.

        For "attend", `tokens` are those that are kept, and for "append" those that are new. The
        inputs are random. `cache` gives only its layout, which is otherwise that of `create_cache`.
        `budgets` says that plans will have budgets, and `loc_dtype` is that of `append`'s slots.
        """
        if method not in FUNCTIONS:
            raise ValueError(f"'method' must be one of {FUNCTIONS}, but is {method!r}")
        rows = integer(requests, "requests", 1) * self.num_kv_heads
        pages = rows * -(-integer(tokens, "tokens", 1) // self.page_size)
        if not isinstance(budgets, bool):
            raise TypeError(f"'budgets' must be True or False, but is {budgets!r}")
        has_int32_slots = dtype_name(loc_dtype, "loc_dtype", ["int32", "int64"]) == "int32"
        option = has_int32_slots if method == "append" else budgets and method != "attend"
        layouts = self._program.layouts if cache is None else self._find_layouts(method, cache)
        source, _ = self._print(method, option, False, layouts)
        sizes: dict[str, Any] = {"rows": rows, "pages": pages}
        if method == "append":
            sizes = {"tokens": requests * tokens}
        tune(source, path, self.device, seconds=seconds, progress=progress, **sizes)
        self._tuning = Tuning.read(path)
        self._reset()

    def _get_pools(self, function: str, cache: Mapping[str, Array]) -> tuple[Array, ...]:
        try:
            return tuple([cache[name] for name in self._pools[function]])
        except KeyError as error:
            raise ValueError(f"'cache' lacks the field {error}") from None
        except (TypeError, IndexError):
            raise TypeError(
                f"'cache' must be a dict, but is of type {type(cache).__name__}"
            ) from None

    def _compile(
        self, name: str, option: bool, is_strided: bool, cache: Mapping[str, Array]
    ) -> _native.Function:
        """`option` says whether `append` has int32 slots, or whether a step has budgets."""
        source, origins = self._print(name, option, is_strided, self._find_layouts(name, cache))
        shared = source, self.device, self.num_kv_heads, self._tuning
        if shared not in _compiled:
            module = Module(source, self.device, None, name, origins, self._tuning)
            _compiled[shared] = module, _native.Function(module._native, 0, self.num_kv_heads)
        module, function = _compiled[shared]
        self._remarks += module.remarks
        return function

    def _make_variants(self) -> dict[str, _native.Variants]:
        return {name: _native.Variants(fields) for name, fields in self._pools.items()}

    def _find_layouts(self, name: str, cache: Mapping[str, Array]) -> dict[str, Layout]:
        fields = zip(self._pools[name], self._get_pools(name, cache), strict=True)
        return {field: self._program.find_layout(field, pool) for field, pool in fields}

    def _print(
        self, name: str, option: bool, is_strided: bool, layouts: Mapping[str, Layout]
    ) -> tuple[str, dict[int, str]]:
        has_budgets, slots = option and name != "append", "i32" if option else "i64"
        return self._program.print((name,), layouts, has_budgets, slots, is_strided)


_OPTIONS = frozenset(inspect.signature(SparseAttention).parameters)


def _find_group_size(kv_heads: int, group_size: int | None, query_heads: int | None) -> int:
    if query_heads is None:
        if group_size is None:
            raise TypeError("give 'group_size' or 'num_qo_heads'")
        return integer(group_size, "group_size", 1)
    size, rest = divmod(integer(query_heads, "num_qo_heads", 1), kv_heads)
    if rest or group_size not in (None, size):
        groups = "equal groups" if group_size is None else f"groups of {group_size}"
        raise ValueError(f"{query_heads} query heads do not make {groups} for {kv_heads} KV heads")
    return size
