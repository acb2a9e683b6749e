"""Ops that the cache shares with the indexer."""

from ..indexer.elementwise_binary import (
    Add,
    Maximum,
    Minimum,
    Multiply,
    WhereEqual,
    WhereGreater,
    WhereGreaterEqual,
    WhereLess,
    WhereLessEqual,
    WhereNotEqual,
)

__all__ = [
    "Add",
    "Maximum",
    "Minimum",
    "Multiply",
    "WhereEqual",
    "WhereGreater",
    "WhereGreaterEqual",
    "WhereLess",
    "WhereLessEqual",
    "WhereNotEqual",
]
