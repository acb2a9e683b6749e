"""The built-in flows. Each scores a page from summaries that were made when it filled."""

from collections.abc import MutableMapping
from typing import Any, TypeAlias

from .. import functions as vx
from ..abs import FlowError, vTensor
from .flow import vFlow
from .registry import register

Cache: TypeAlias = MutableMapping[str, Any]
Tiles: TypeAlias = dict[str, tuple[int, int]]

#: The tokens of a sub-block, in LServe's flows.
SUB_BLOCK = 16


def _sub_blocks(page_size: int) -> int:
    if page_size % SUB_BLOCK:
        raise FlowError(f"LServe needs pages of a multiple of {SUB_BLOCK} tokens, not {page_size}")
    return page_size // SUB_BLOCK


@register("block_sparse_attention")
class BlockSparseAttention(vFlow):
    """The mean query times the page's mean key."""

    def create_cache(self, page_size: int, head_dim: int) -> Tiles:
        return {"centroids": (1, head_dim)}

    def forward_cache(self, cache: Cache, loc: Any, ctx: Any) -> None:
        cache["centroids"] = cache["k"].mean(1)

    def forward_indexer(self, q: vTensor, o: Any, cache: Cache, ctx: Any) -> Any:
        return cache["centroids"].dot(q.mean(1))


@register("gqa_block_sparse_attention")
class GQABlockSparseAttention(BlockSparseAttention):
    """The largest share that any head gives the page, by a softmax over centroids."""

    def forward_indexer(self, q: vTensor, o: Any, cache: Cache, ctx: Any) -> Any:
        return cache["centroids"].dot(q).softmax(0, scale=0.09).max(2)


@register("centered_block_sparse_attention")
class CenteredBlockSparseAttention(BlockSparseAttention):
    """The heads' mean score, less its mean over the row."""

    def forward_indexer(self, q: vTensor, o: Any, cache: Cache, ctx: Any) -> Any:
        score = cache["centroids"].dot(q).mean(2)
        return score - score.mean(0)


@register("running_avg_block_sparse")
class RunningAvgBlockSparse(BlockSparseAttention):
    """The centroid's score, plus half of the page's score at the step before."""

    def create_cache(self, page_size: int, head_dim: int) -> Tiles:
        return super().create_cache(page_size, head_dim) | {"running_score": (1, 1)}

    def forward_cache(self, cache: Cache, loc: Any, ctx: Any) -> None:
        super().forward_cache(cache, loc, ctx)
        cache["running_score"] = 0.0

    def forward_indexer(self, q: vTensor, o: Any, cache: Cache, ctx: Any) -> Any:
        score = 0.5 * cache["running_score"] + super().forward_indexer(q, o, cache, ctx)
        cache["running_score"] = score
        return score


@register("venergy_gated_centroid")
class VEnergyGatedCentroid(BlockSparseAttention):
    """The centroid's score, times the mean length of the page's values."""

    def create_cache(self, page_size: int, head_dim: int) -> Tiles:
        return super().create_cache(page_size, head_dim) | {"v_energy": (1, 1)}

    def forward_cache(self, cache: Cache, loc: Any, ctx: Any) -> None:
        super().forward_cache(cache, loc, ctx)
        cache["v_energy"] = cache["v"].norm(2).mean(1)

    def forward_indexer(self, q: vTensor, o: Any, cache: Cache, ctx: Any) -> Any:
        return super().forward_indexer(q, o, cache, ctx) * cache["v_energy"]


@register("gqa_quest_sparse_attention")
class GQAQuestSparseAttention(vFlow):
    """Quest: an upper bound on any head's logit for any key of the page."""

    def create_cache(self, page_size: int, head_dim: int) -> Tiles:
        return {"max": (1, head_dim), "min": (1, head_dim)}

    def forward_cache(self, cache: Cache, loc: Any, ctx: Any) -> None:
        cache["max"] = cache["k"].max(1)
        cache["min"] = cache["k"].min(1)

    def forward_indexer(self, q: vTensor, o: Any, cache: Cache, ctx: Any) -> Any:
        # The sum of max(q * max, q * min), as two products, which run on tensor cores.
        bounds = cache["max"].dot(vx.maximum(q, 0.0)) + cache["min"].dot(vx.minimum(q, 0.0))
        return bounds.max(2)


@register("masked_quest_sparse_attention")
class MaskedQuestSparseAttention(GQAQuestSparseAttention):
    """Quest without the first 8 features."""

    def forward_indexer(self, q: vTensor, o: Any, cache: Cache, ctx: Any) -> Any:
        return super().forward_indexer(vx.where(q.index("column") < 8, 0.0, q), o, cache, ctx)


@register("lserve_sparse_attention")
class LServeSparseAttention(GQAQuestSparseAttention):
    """Quest's bound for each sub-block, of which the largest counts."""

    def create_cache(self, page_size: int, head_dim: int) -> Tiles:
        return dict.fromkeys(["max", "min"], (_sub_blocks(page_size), head_dim))

    def forward_cache(self, cache: Cache, loc: Any, ctx: Any) -> None:
        cache["max"] = cache["k"].max(1, group=SUB_BLOCK)
        cache["min"] = cache["k"].min(1, group=SUB_BLOCK)

    def forward_indexer(self, q: vTensor, o: Any, cache: Cache, ctx: Any) -> Any:
        return super().forward_indexer(q, o, cache, ctx).max(1)


@register("lserve_centroid_sparse_attention")
class LServeCentroidSparseAttention(vFlow):
    """The mean query times the best of the sub-blocks' mean keys."""

    def create_cache(self, page_size: int, head_dim: int) -> Tiles:
        return {"centroids": (_sub_blocks(page_size), head_dim)}

    def forward_cache(self, cache: Cache, loc: Any, ctx: Any) -> None:
        cache["centroids"] = cache["k"].mean(1, group=SUB_BLOCK)

    def forward_indexer(self, q: vTensor, o: Any, cache: Cache, ctx: Any) -> Any:
        return cache["centroids"].dot(q.mean(1)).max(1)
