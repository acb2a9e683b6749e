"""Two flows to judge others by. They are not registered."""

from typing import Any

from .. import functions as vx
from ..abs import vTensor
from .algorithms import Cache, Tiles
from .flow import vFlow


class RecentPages(vFlow):
    """The reserved first pages and the most recent ones, whatever the query."""

    def create_cache(self, page_size: int, head_dim: int) -> Tiles:
        return {"unused": (1, 1)}

    def forward_indexer(self, q: vTensor, o: Any, cache: Cache, ctx: Any) -> Any:
        return cache["unused"].index("position")


class BestPages(vFlow):
    """The pages that get the most attention, summed over heads. It reads every key."""

    def __init__(self, scale: float | None = None) -> None:
        self.scale = scale

    def forward_indexer(self, q: vTensor, o: Any, cache: Cache, ctx: Any) -> Any:
        logits = cache["k"].dot(q) * (self.scale or ctx.head_dim**-0.5)
        token = logits.index("position") * ctx.page_size + logits.index("line")
        logits = vx.where(token < logits.index("tokens"), logits, -1e30)
        peak = logits.max(1)
        log_weight = peak + (logits - peak).exp().sum(1).log()
        return log_weight.softmax(0, reserved=True).sum(2)
