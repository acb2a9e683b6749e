"""Ops: objects that a flow makes once and calls on its tensors, and that also run alone."""

from typing import TYPE_CHECKING, Any, ClassVar

from .._arrays import Array
from .._trace import FORMAT, FlowError
from .context_base import ContextBase
from .tensor import vTensor

if TYPE_CHECKING:
    from .._alone import Kernel


class vOp:
    """An op. A subclass names its operands and says what it computes from them.

    In the indexer it is called as `op(*operands, ctx=ctx)`. On the cache's side it is called as
    `op(*operands, output, loc=loc, ctx=ctx)`, where `output` is a field, or None for a temporary.
    """

    operands: ClassVar[tuple[str, ...]] = ("x",)
    #: "indexer" or "cache", if the op has no meaning on the other side.
    side: ClassVar[str | None] = None
    has_output: ClassVar[bool] = True

    #: Where `execute` leaves the result. `profile` allocates it.
    output_buffer: Array | None = None
    _kernel: "Kernel | None" = None

    def compute(self, *operands: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `compute`")

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        ctx, values = self._bind(arguments, named)
        if ctx._trace is not None:
            return self._record(values)
        run = self.profile if ctx.mode == "profile" else self.execute
        return run(**values, ctx=ctx)

    def profile(self, *arguments: Any, **named: Any) -> Any:
        """Checks operands from `as_vtensor`, compiles the op, and allocates `output_buffer`."""
        from .._alone import Kernel

        ctx, values = self._bind(arguments, named)
        if ctx._trace is not None:
            return self._record(values)
        self._kernel = Kernel(self, values, ctx)
        self.output_buffer = self._kernel.buffer
        return self._kernel.get_result(values)

    def execute(self, *arguments: Any, **named: Any) -> Any:
        """Runs the op into `output_buffer`, on operands like those that it was profiled with."""
        ctx, values = self._bind(arguments, named)
        if ctx._trace is not None:
            return self._record(values)
        if self._kernel is None:
            raise RuntimeError(f"{type(self).__name__}.execute was called before `profile`")
        self._kernel.run(values, ctx)
        return self._kernel.get_result(values)

    def _bind(
        self, arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[ContextBase, dict[str, Any]]:
        op = type(self).__name__
        if "ctx" not in named and arguments:
            arguments, named = arguments[:-1], named | {"ctx": arguments[-1]}
        ctx = named.pop("ctx", None)
        if not isinstance(ctx, ContextBase):
            raise FlowError(f"{op} needs its context, as `ctx=ctx`")
        if self.side not in (None, ctx.name):
            raise FlowError(
                f"{op} works only in the {self.side}, but was given the {ctx.name}'s ctx"
            )
        names = list(self.operands)
        if ctx.name == "cache":
            names += ["output", "loc"] if self.has_output else ["loc"]
        if len(arguments) > len(names) or set(named) != set(names[len(arguments) :]):
            raise FlowError(f"in the {ctx.name}, {op} takes ({', '.join(names)}, ctx)")
        values = dict(zip(names, arguments, strict=False)) | named
        return ctx, {name: values[name] for name in names}

    def _check_operand(self, name: str, value: object) -> None:
        if not isinstance(value, vTensor) or value.data is not None:
            raise FlowError(
                f"'{name}' of {type(self).__name__} must be a tensor of the flow, "
                f"but is of type {type(value).__name__}"
            )

    def _record(self, values: dict[str, Any]) -> Any:
        for name in self.operands:
            self._check_operand(name, values[name])
        result = self.compute(*(values[name] for name in self.operands))
        output = values.get("output")
        if output is None:
            return result
        is_temporary = isinstance(output, vTensor) and output._format is FORMAT.RAGGED
        if is_temporary and output.shape == result.shape:
            output._value = result._value
        else:
            result._write(output)
        return output


class Unsupported:
    """The base of what flows of the original library may name, but cannot use yet."""

    feature: ClassVar[str] = "learned weights"

    def __init__(self, *arguments: Any, **named: Any) -> None:
        name = next(c.__name__ for c in type(self).__mro__ if Unsupported in c.__bases__)
        raise NotImplementedError(f"{name}: flows with {self.feature} are not supported yet")


class Parameter(Unsupported):
    """A learned constant."""
