"""Flows as they are written for today's vortex_torch."""

import torch
import vortex_torch.indexer as ops
from vortex_torch.cache import Fill, MaxInterleave
from vortex_torch.cache.reduce import Mean as CMean
from vortex_torch.flow import register, vFlow, vFlowMLA
from vortex_torch.indexer.save_load import Load, Save


class Base(vFlow):
    def create_cache(self, block_size: int, head_dim: int):
        return {"centroids": (1, head_dim), "peaks": (2, head_dim), "state": (1, 1, "float32")}

    def forward_cache(self, cache, loc: torch.Tensor, ctx):
        CMean(dim=1)(cache["k"], cache["centroids"], loc=loc, ctx=ctx)
        peaks = MaxInterleave(dim=1, k=ctx.block_size // 2)(cache["k"], None, loc=loc, ctx=ctx)
        ops.Add_Mul(alpha=0.0, beta=2.0)(peaks, cache["peaks"], loc=loc, ctx=ctx)
        Fill(alpha=0.0)(cache["state"], loc=loc, ctx=ctx)

    def score(self, q, cache, ctx):
        return ops.GeMM()(ops.Mean(dim=1)(q, ctx=ctx), cache["centroids"], ctx=ctx)


@register("either")
class Either(Base):
    def forward_indexer(self, q, o, cache, ctx):
        peaks = ops.Kron(dim=1)(q, cache["peaks"], ctx=ctx)
        peak = ops.Max(dim=1)(ops.Sum(dim=2)(peaks, ctx=ctx), ctx=ctx)
        table, lengths = ops.TopK(2)(self.score(q, cache, ctx), ctx=ctx)
        ops.Union()((table, lengths), ops.TopK(k=2)(peak, ctx=ctx), o, ctx=ctx)


@register("change")
class Change(Base):
    """Loads after it saves, and still sees the step before."""

    def forward_indexer(self, q, o, cache, ctx):
        score = self.score(q, cache, ctx)
        Save()(score, cache["state"], ctx=ctx)
        change = ops.Add(alpha=1.0, beta=-1.0)(score, Load()(cache["state"], ctx=ctx), ctx=ctx)
        ops.approxTopK(tolerate_ratio=0.5)(change, o, ctx=ctx)


@register("smoothed")
class Smoothed(Base):
    def forward_indexer(self, q, o, cache, ctx):
        smooth = ops.Conv1d([[[1.0]], [[0.5]], [[0.25]]], dtype=torch.bfloat16)
        ops.topK()(smooth(self.score(q, cache, ctx), ctx=ctx), o, ctx=ctx)


@register("latent")
class Latent(vFlowMLA):
    pass
