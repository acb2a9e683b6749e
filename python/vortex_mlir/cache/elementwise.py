"""Ops that the cache shares with the indexer."""

from ..indexer.elementwise import Abs, Add_Mul, Exp, Log, Relu, Sigmoid, Silu

__all__ = ["Abs", "Add_Mul", "Exp", "Log", "Relu", "Sigmoid", "Silu"]
