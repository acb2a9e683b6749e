"""What the two sides of a flow share: tensors, ops and contexts."""

from .._trace import FORMAT, FlowError
from .context_base import ContextBase
from .op import Parameter, vOp
from .tensor import as_vtensor, vTensor

__all__ = ["FORMAT", "ContextBase", "FlowError", "Parameter", "as_vtensor", "vOp", "vTensor"]
