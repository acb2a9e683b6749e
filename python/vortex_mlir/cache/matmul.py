"""Ops that the cache shares with the indexer."""

from ..abs.op import Unsupported
from ..indexer.matmul import GeMM

__all__ = ["GeMM", "LearnedDescriptor"]


class LearnedDescriptor(Unsupported):
    """A summary made with learned weights."""
