"""The ops of `forward_cache`, which run once for each page that a new token completes."""

from .context import Context, get_ctx
from .elementwise import Abs, Add_Mul, Exp, Log, Relu, Sigmoid, Silu
from .elementwise_binary import (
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
from .fill import Fill
from .mask import MaskSlice
from .matmul import GeMM, LearnedDescriptor
from .reduce import L2Norm, Max, Mean, Min, Sum
from .reduce_interleave import L2NormInterleave, MaxInterleave, MeanInterleave, MinInterleave
from .reshape import Reshape

__all__ = [
    "Abs",
    "Add",
    "Add_Mul",
    "Context",
    "Exp",
    "Fill",
    "GeMM",
    "L2Norm",
    "L2NormInterleave",
    "LearnedDescriptor",
    "Log",
    "MaskSlice",
    "Max",
    "MaxInterleave",
    "Maximum",
    "Mean",
    "MeanInterleave",
    "Min",
    "MinInterleave",
    "Minimum",
    "Multiply",
    "Relu",
    "Reshape",
    "Sigmoid",
    "Silu",
    "Sum",
    "WhereEqual",
    "WhereGreater",
    "WhereGreaterEqual",
    "WhereLess",
    "WhereLessEqual",
    "WhereNotEqual",
    "get_ctx",
]
