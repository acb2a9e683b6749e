"""Ops that the cache shares with the indexer."""

from ..indexer.mask import MaskSlice

__all__ = ["MaskSlice"]
