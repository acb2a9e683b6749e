"""Ops that the cache shares with the indexer."""

from ..indexer.reduce import L2Norm, Max, Mean, Min, Sum

__all__ = ["L2Norm", "Max", "Mean", "Min", "Sum"]
