"""State that a page carries from one step to the next."""

from ..abs import FORMAT, FlowError, vOp, vTensor


class Load(vOp):
    """Copies a field's tiles."""

    side = "indexer"

    def compute(self, x: vTensor) -> vTensor:
        if x._format is not FORMAT.PAGED:
            raise FlowError(f"Load needs a field of the cache, but got {x} tiles")
        trace = x._active
        if trace.loads_see_old_values and x._value in trace.before_save:
            x = vTensor(trace.before_save[x._value], trace)
        return x.clone()


class Save(vOp):
    """Writes `x` to the field `o`, except in a row within its budget and in reserved last pages."""

    operands = ("x", "o")
    side = "indexer"

    def compute(self, x: vTensor, o: vTensor) -> vTensor:
        x._write(o)
        return o
