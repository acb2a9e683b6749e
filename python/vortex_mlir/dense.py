"""Dense matmul, as a Python function."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _native, functions
from ._arrays import FLOATS, MLIR_TYPES, Array, Description
from ._epilogue import trace_epilogue
from ._operands import Argument
from ._options import DTypeLike, dtype_name, integer, integers
from .compiler import Function, Module, PathLike, Tuning
from .tuning import tune

_CONFIG_LISTS = ("block", "warp", "mma", "cluster")
_CONFIG_FIELDS = (*_CONFIG_LISTS, "stages", "k_partitions", "tile_order")
_ALL_TYPES = tuple(MLIR_TYPES)
_PURE = (functions.gelu, functions.relu, functions.sigmoid, functions.silu, functions.tanh)
_MOST_RECENT = 4096

#: The results of `_specialise`, by the options and the operands' dtypes, shapes and strides.
_recent: dict[object, tuple[Function, bool]] = {}
#: Most calls have no time to look at the file, so none does but the first.
_read_tuning = functools.cache(Tuning.read)


def _format_config(config: Mapping[str, Any]) -> str:
    if not isinstance(config, Mapping) or not set(config) <= set(_CONFIG_FIELDS):
        raise ValueError(
            f"'config' must be a dict with keys among {_CONFIG_FIELDS}: got {config!r}"
        )
    fields = [
        f"{key} = {(integers if key in _CONFIG_LISTS else integer)(value, key)}"
        for key, value in config.items()
    ]
    return f"config = #vortex.matmul_config<{', '.join(fields)}>"


@functools.cache
def _print(
    arguments: tuple[Argument, ...],
    results: tuple[Argument, ...],
    attributes: str,
    epilogue: str,
) -> str:
    keywords = {"scale_a": "scale_a", "scale_b": "scale_b", "bias": "start"}
    extras = "".join(
        f" {keywords[x.name]}(%{x.name} : {x.type})" for x in arguments if x.name in keywords
    )
    inputs = ", ".join(f'%{x.name}: {x.type} {{vortex.name = "{x.name}"}}' for x in arguments)
    outputs = ", ".join(f'{x.type} {{vortex.name = "{x.name}"}}' for x in results)
    names, types = ", ".join(f"%{x.name}" for x in results), ", ".join(x.type for x in results)
    return (
        f"func.func @matmul({inputs}) -> ({outputs}) {{\n"
        f"  {names} = vortex.matmul %a, %b{extras} {{{attributes}}}"
        f" : {arguments[0].type}, {arguments[1].type} -> {types}{epilogue}\n"
        f"  return {names} : {types}\n}}\n"
    )


@functools.cache
def _compile(source: str, device: str, tuning: Tuning | None) -> Function:
    """Keeps every function, since a captured graph may run it."""
    origins = dict.fromkeys(range(1, source.count("\n") + 1), "matmul")
    return Module(source, device, None, "matmul", origins, tuning)["matmul"]


def matmul(
    a: Array,
    b: Array,
    *,
    transpose_b: bool = False,
    bias: Array | None = None,
    scale_a: Array | float | None = None,
    scale_b: Array | float | None = None,
    epilogue: Callable[..., Any] | None = None,
    operands: Sequence[Array] = (),
    out_dtype: DTypeLike | None = None,
    requantize: bool = False,
    stage_dtype: DTypeLike | None = None,
    config: Mapping[str, Any] | None = None,
    static_m: bool = False,
    tuning: PathLike | None = None,
    tune_seconds: float | None = None,
    out: Any = None,
) -> Any:
    """Computes `epilogue(a @ b * scale_a * scale_b + bias)` in one kernel, where `a` is.

    `a` is M x K, and `b` is K x N, or N x K with `transpose_b`. Both may have a batch axis.
    A scale is a number, or float32 with an entry for each row of `a` or column of the result.
    `bias` is a row or a whole matrix.

    `epilogue` is traced, and takes `(sum)`, `(row, column, sum)` or `(batch, row, column, sum)`,
    then each of `operands`, which it may index. It computes in float32.

    The result has `out_dtype`, which defaults to that of `out`, or else to that of the inputs: to
    bfloat16 for fp8 or scaled int8, and to int32 for plain int8. `requantize` returns an int8 or
    fp8 result with its scales, one for each row and 128 columns. `stage_dtype` ("bfloat16",
    "float16" or "tf32") lets float32 inputs reach the tensor cores. `config` has the fields of
    `#vortex.matmul_config`.

    One compile serves every M, unless `static_m` asks for a kernel that is made for this one. Such
    a kernel takes its config from the file `tuning`. With `tune_seconds`, the call first searches
    for that long, and saves the fastest config there. The file is read at the first call that names
    it, and again only after such a search.
    """
    if not isinstance(operands, list | tuple):
        raise TypeError(f"'operands' must be a list, but is of type {type(operands).__name__}")
    values = [a, b, *(x for x in (scale_a, scale_b, bias) if x is not None), *operands]
    options = transpose_b, epilogue, out_dtype, requantize, stage_dtype, static_m, tuning
    # What a user's epilogue computes may change between calls, so it is traced each time.
    key = found = None
    if (epilogue is None or epilogue in _PURE) and not (config or requantize or len(operands)):
        arrays = a, b, scale_a, scale_b, bias, out
        key = (
            options,
            *(x if x is None else _native.describe(x, "operand") or type(x) for x in arrays),
        )
        found = _recent.get(key)
    if found is None or tune_seconds is not None:
        found = _specialise(
            a, b, scale_a, scale_b, bias, operands, config, out, *options, tune_seconds
        )
        if len(_recent) >= _MOST_RECENT:
            _recent.clear()
        if key:
            _recent[key] = found
    function, is_swapped = found
    if is_swapped:
        values[1] = b.swapaxes(-1, -2)
    return function(*values, out=out)


def _specialise(
    a: Array,
    b: Array,
    scale_a: Any,
    scale_b: Any,
    bias: Any,
    operands: Sequence[Array],
    config: Mapping[str, Any] | None,
    out: Any,
    transpose_b: bool,
    epilogue: Callable[..., Any] | None,
    out_dtype: DTypeLike | None,
    requantize: bool,
    stage_dtype: DTypeLike | None,
    static_m: bool,
    tuning: PathLike | None,
    tune_seconds: float | None,
) -> tuple[Function, bool]:
    """Checks a call. Returns its function, and whether that takes `b` with its axes swapped."""
    if tuning is None and tune_seconds is not None:
        raise ValueError("'tune_seconds' needs 'tuning', the file for its result")
    if tuning is not None and (not static_m or config is not None):
        raise ValueError("'tuning' needs 'static_m' and no 'config': it has a config for each M")
    left, right = Description(a, "a", _ALL_TYPES), Description(b, "b", _ALL_TYPES)
    rank = len(left.shape)
    if (
        rank not in (2, 3)
        or len(right.shape) != rank
        or left.shape[:-2] != right.shape[:-2]
        or left.shape[-1] != right.shape[-1 if transpose_b else -2]
    ):
        raise ValueError(
            "'a' and 'b' must be matrices, or equal batches of them, that agree on K, but have "
            f"shapes {list(left.shape)} and {list(right.shape)}"
        )
    n = right.shape[-2 if transpose_b else -1]
    # Such as `weight.T`, which then needs no copy.
    is_swapped = not transpose_b and right.strides[-2] == 1 != right.strides[-1]
    shape_of_b = right.shape[:-3:-1] if is_swapped else right.shape[-2:]
    rows = tuple(size if static_m else None for size in left.shape[:-1])
    arguments = [
        Argument("a", left.dtype, (*rows, left.shape[-1])),
        Argument("b", right.dtype, (*rows[:-1], *shape_of_b)),
    ]

    def add(name: str, value: Any, dtypes: Sequence[str], forms: Sequence[Sequence[int]]) -> None:
        """Each form lists the axes of the result that the operand may span."""
        shape: tuple[int, ...] = ()
        dtype = "float32"
        if not isinstance(value, int | float):
            found = Description(value, name, dtypes)
            shape, dtype = found.shape, found.dtype
        full, declared = (*left.shape[:-1], n), (*rows, n)
        shapes = {tuple(full[axis] for axis in form): form for form in forms}
        if shape not in shapes:
            wanted = " or ".join(str(list(shape)) for shape in shapes)
            raise ValueError(f"'{name}' must have shape {wanted}, but has {list(shape)}")
        arguments.append(Argument(name, dtype, tuple(declared[axis] for axis in shapes[shape])))

    batch = [0] if rank == 3 else []
    if scale_a is not None:
        add("scale_a", scale_a, ["float32"], [[], [-2], [*batch, -2]])
    if scale_b is not None:
        add("scale_b", scale_b, ["float32"], [[], [-1], [*batch, -1]])
    is_integer = left.dtype == right.dtype == "int8" and scale_a is None and scale_b is None
    if bias is not None:
        add("bias", bias, ["int32"] if is_integer else FLOATS, [[-1], [-2, -1], [*batch, -2, -1]])

    traced = ""
    if epilogue is not None:
        for i, operand in enumerate(operands):
            found = Description(operand, f"operand{i}", _ALL_TYPES)
            arguments.append(Argument(f"operand{i}", found.dtype, (None,) * len(found.shape)))
        read = arguments[len(arguments) - len(operands) :]
        traced = trace_epilogue(epilogue, read, rank, "i32" if is_integer else "f32")
    elif len(operands):
        raise ValueError("'operands' are for an epilogue to read, but there is none")

    if requantize and out is not None and (not isinstance(out, list | tuple) or len(out) != 2):
        raise TypeError("with 'requantize', 'out' must be a pair: the result and its scales")
    if out_dtype is not None:
        dtype = dtype_name(out_dtype, "out_dtype", _ALL_TYPES)
    elif out is not None:
        dtype = Description(out[0] if requantize else out, "out", _ALL_TYPES).dtype
    elif requantize:
        dtype = "int8"
    elif is_integer:
        dtype = "float32" if traced else "int32"
    else:
        wide = {left.dtype, right.dtype} & {"bfloat16", "float16", "float32"}
        dtype = "float32" if len(wide) > 1 else next(iter(wide), "bfloat16")
    results = [Argument("out", dtype, (*rows, n))]
    if requantize:
        results.append(Argument("scales", "float32", (*rows, -(-n // 128))))

    attributes = ["transpose_b"] if transpose_b or is_swapped else []
    if stage_dtype is not None:
        stage = dtype_name(stage_dtype, "stage_dtype", ["bfloat16", "float16", "float32", "tf32"])
        attributes.append(f"stage_type = {MLIR_TYPES.get(stage, stage)}")
    if config is not None:
        attributes.append(_format_config(config))
    source = _print(tuple(arguments), tuple(results), ", ".join(attributes), traced)
    if tuning is not None and tune_seconds is not None:
        sizes = [size for x in operands for size in Description(x, "operand", _ALL_TYPES).shape]
        tune(source, tuning, left.device, seconds=tune_seconds, sizes=sizes)
        _read_tuning.cache_clear()
        _recent.clear()
    file = None if tuning is None else _read_tuning(Path(tuning).absolute())
    return _compile(source, left.device, file), is_swapped
