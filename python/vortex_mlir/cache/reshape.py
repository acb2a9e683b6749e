"""Ops that the cache shares with the indexer."""

from ..indexer.reshape import Reshape

__all__ = ["Reshape"]
