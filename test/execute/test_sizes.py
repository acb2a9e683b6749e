"""Dynamic sizes that ops compute, and the conditions that they put on a call."""

import numpy as np
import pytest

import vortex_ctypes as vx
from dense import assert_matches, call, random_array


def test_dynamic_axes_merge_and_part(device, rng):
    source = """
      !tokens = tensor<?x?x16xbf16>
      func.func @main(%x: !tokens, %w: tensor<16x16xbf16>) -> tensor<?x?x16xf32> {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %batch = tensor.dim %x, %c0 : !tokens
        %length = tensor.dim %x, %c1 : !tokens
        %rows = tensor.collapse_shape %x [[0, 1], [2]] : !tokens into tensor<?x16xbf16>
        %y = vortex.matmul %rows, %w : tensor<?x16xbf16>, tensor<16x16xbf16> -> tensor<?x16xf32>
        %z = tensor.expand_shape %y [[0, 1], [2]] output_shape [%batch, %length, 16]
            : tensor<?x16xf32> into tensor<?x?x16xf32>
        return %z : tensor<?x?x16xf32>
      }"""
    x, w = random_array(rng, [3, 7, 16], "bf16"), random_array(rng, [16, 16], "bf16")
    (got,) = call(device, source, x, w)
    assert_matches(got, x.astype(np.float64) @ w.astype(np.float64), "f32")
    assert vx.Profile(device.load(source), "main", symbols=[3, 7]).workspace_bytes == 0


def test_a_dynamic_axis_is_cut_into_equal_parts(device, rng):
    source = """
      func.func @main(%x: tensor<?xf32>) -> tensor<?x4xf32> {
        %c0 = arith.constant 0 : index
        %c4 = arith.constant 4 : index
        %size = tensor.dim %x, %c0 : tensor<?xf32>
        %rows = arith.divsi %size, %c4 : index
        %y = tensor.expand_shape %x [[0, 1]] output_shape [%rows, 4]
            : tensor<?xf32> into tensor<?x4xf32>
        return %y : tensor<?x4xf32>
      }"""
    x = random_array(rng, [20], "f32")
    np.testing.assert_array_equal(call(device, source, x)[0], x.reshape(5, 4), strict=True)
    message = "the op on line 7 needs two sizes to be equal, but they are 19 and 16, since axis 0"
    with pytest.raises(vx.VortexError, match=message + " of 'arg0' has size 19"):
        call(device, source, x[:19])


def reshape(source, result, sizes):
    """`sizes` may name the constants %c0 to %c9, the scalar %n, and the sizes %a and %b."""
    constants = "".join(f"%c{i} = arith.constant {i} : index\n" for i in range(10))
    shape = f"tensor<{len(sizes)}xindex>"
    return f"""
      func.func @main(%x: tensor<{source}f32>, %other: tensor<?x?xf32>, %n: index)
          -> tensor<{result}f32> {{
        {constants}
        %a = tensor.dim %other, %c0 : tensor<?x?xf32>
        %b = tensor.dim %other, %c1 : tensor<?x?xf32>
        %shape = tensor.from_elements {", ".join(sizes)} : {shape}
        %y = tensor.reshape %x(%shape) : (tensor<{source}f32>, {shape}) -> tensor<{result}f32>
        return %y : tensor<{result}f32>
      }}"""


@pytest.mark.parametrize(
    ("source", "result", "sizes", "before", "after"),
    [
        ("?x?x", "?x?x", ["%a", "%b"], (6, 1), (2, 3)),
        ("?x6x", "2x3x", ["%c2", "%c3"], (1, 6), (2, 3)),
        ("?x", "2x?x", ["%a", "%c3"], (6,), (2, 3)),
        ("?x1x", "?x", ["%b"], (3, 1), (3,)),
        ("", "1x?x", ["%c1", "%c1"], (), (1, 1)),
        ("?x", "", [], (1,), ()),
    ],
)
def test_a_reshape_keeps_every_element(device, rng, source, result, sizes, before, after):
    function, other = reshape(source, result, sizes), np.zeros((2, 3), np.float32)
    x = random_array(rng, before, "f32")
    (got,) = call(device, function, x, other, np.array(0))
    np.testing.assert_array_equal(got, x.reshape(after), strict=True)
    if source:
        with pytest.raises(vx.VortexError, match=r"'arg[01]'"):
            call(device, function, np.concatenate([x, x]), other, np.array(0))


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("result", "sizes", "message"),
    [
        ("?x", ["%c5"], "but got (6 and 5|5 and 6)"),
        ("?x?x", ["%c5", "%c3"], "but got 6 and 15"),
        ("2x3x", ["%c3", "%c2"], "but got 3 and 2"),
        ("?x1x", ["%n", "%c1"], "to follow from the sizes of the arguments"),
    ],
)
def test_a_reshape_that_cannot_be_right_is_refused(device, result, sizes, message):
    with pytest.raises(vx.CompileError, match=message):
        device.load(reshape("6x", result, sizes))


def test_a_signed_quotient_rounds_toward_zero(device):
    source = """
      func.func @main(%x: tensor<?xf32>) -> tensor<?xi32> {
        %c0 = arith.constant 0 : index
        %c3 = arith.constant 3 : index
        %c7 = arith.constant 7 : index
        %one = arith.constant 1 : i32
        %size = tensor.dim %x, %c0 : tensor<?xf32>
        %less = arith.subi %size, %c7 : index
        %quotient = arith.divsi %less, %c3 : index
        %count = arith.addi %quotient, %c3 : index
        %y = tensor.splat %one[%count] : tensor<?xi32>
        return %y : tensor<?xi32>
      }"""
    for size in range(12):
        (got,) = call(device, source, np.zeros(size, np.float32))
        np.testing.assert_array_equal(got, np.ones(int((size - 7) / 3) + 3, np.int32), strict=True)


def repeat(step, count):
    """In `step`, # stands for its number, and @ for the next."""
    return "".join(step.replace("#", str(i)).replace("@", str(i + 1)) for i in range(count))


def square_of(step, count):
    """Views %x as a square, whose side %s@ is computed from the size %s0 of %other."""
    return f"""
      func.func @main(%x: tensor<?xf32>, %other: tensor<?xf32>) -> tensor<?x?xf32> {{
        {repeat("%c# = arith.constant # : index ", 4)}
        %s0 = tensor.dim %other, %c0 : tensor<?xf32>
        {repeat(step, count)}
        %y = tensor.expand_shape %x [[0, 1]] output_shape [%s{count}, %s{count}]
            : tensor<?xf32> into tensor<?x?xf32>
        return %y : tensor<?x?xf32>
      }}"""


HALVING = """
    %less# = arith.subi %s#, %c3 : index
    %half# = arith.divsi %less#, %c2 : index
    %s@ = arith.addi %half#, %c1 : index"""
SQUARING = """
    %square# = arith.muli %s#, %s# : index
    %s@ = arith.addi %square#, %s0 : index"""


def test_a_size_may_be_halved_several_times(device, rng):
    x, other = random_array(rng, 9, "f32"), np.zeros(127, np.float32)
    np.testing.assert_array_equal(call(device, square_of(HALVING, 5), x, other)[0], x.reshape(3, 3))
    with pytest.raises(
        vx.VortexError, match="has size 2, but the sizes of the arguments require 9"
    ):
        call(device, square_of(HALVING, 5), x[:2], other)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("count", [10, 11, 60])
def test_a_size_of_too_many_terms_is_refused(device, count):
    """With the fewest, only the product of the two sides is too long."""
    with pytest.raises(vx.CompileError, match="by a few sums, products and divisions"):
        device.load(square_of(SQUARING, count))


def test_a_long_chain_of_tied_sizes(device, rng):
    """Each step has two formulas for one size, which leads back to the argument's."""
    step = """
      %left# = tensor.pad %x# low[1] high[0]
          { ^bb0(%i: index): tensor.yield %zero : f32 } : !t to !t
      %right# = tensor.pad %x# low[0] high[1]
          { ^bb0(%i: index): tensor.yield %zero : f32 } : !t to !t
      %sum# = arith.subf %left#, %right# : !t
      %more# = tensor.dim %sum#, %c0 : !t
      %size# = arith.subi %more#, %c1 : index
      %part# = tensor.extract_slice %sum#[1] [%size#] [1] : !t to !t
      %x@ = arith.minimumf %part#, %x0 : !t"""
    source = f"""
      !t = tensor<?xf32>
      func.func @main(%x0: !t) -> !t {{
        %zero = arith.constant 0.0 : f32
        {repeat("%c# = arith.constant # : index ", 2)}
        {repeat(step, 40)}
        return %x40 : !t
      }}"""
    want = x = random_array(rng, 11, "f32")
    for _ in range(40):
        want = np.minimum(want - np.append(want[1:], np.float32(0)), x)
    np.testing.assert_array_equal(call(device, source, x)[0], want)


def test_an_inserted_slice_has_the_size_that_is_given(device, rng):
    source = """
      !t = tensor<?xf32>
      func.func @main(%x: !t, %y: !t, %like: !t) -> !t {
        %c0 = arith.constant 0 : index
        %size = tensor.dim %like, %c0 : !t
        %z = tensor.insert_slice %x into %y[1] [%size] [1] : !t into !t
        return %z : !t
      }"""
    x, y = random_array(rng, 4, "f32"), random_array(rng, 6, "f32")
    np.testing.assert_array_equal(call(device, source, x, y, x)[0], [y[0], *x, y[5]])
    with pytest.raises(vx.VortexError, match=r"'arg2' has size 4, but must match .*'arg0'"):
        call(device, source, x[:2], y, x)


def test_a_pad_must_reach_its_static_size(device, rng):
    source = """
      func.func @main(%x: tensor<?xf32>) -> tensor<12xf32> {
        %zero = arith.constant 0.0 : f32
        %padded = tensor.pad %x low[1] high[0] { ^bb0(%i: index): tensor.yield %zero : f32 }
            : tensor<?xf32> to tensor<?xf32>
        %y = tensor.cast %padded : tensor<?xf32> to tensor<12xf32>
        return %y : tensor<12xf32>
      }"""
    x = random_array(rng, 12, "f32")
    np.testing.assert_array_equal(call(device, source, x[:11])[0], [0, *x[:11]])
    with pytest.raises(vx.VortexError, match="they are 13 and 12"):
        call(device, source, x)


def test_a_condition_on_axes_that_turn_out_equal(device, rng):
    source = """
      !t = tensor<?xf32>
      func.func @main(%x: !t, %y: !t) -> (!t, tensor<?x3xf32>) {
        %c0 = arith.constant 0 : index
        %c2 = arith.constant 2 : index
        %c3 = arith.constant 3 : index
        %both = tensor.concat dim(0) %y, %y : (!t, !t) -> !t
        %all = tensor.dim %both, %c0 : !t
        %half = arith.divui %all, %c2 : index
        %even = tensor.extract_slice %both[0] [%half] [2] : !t to !t
        %sum = arith.addf %x, %even : !t
        %rows = arith.divui %half, %c3 : index
        %view = tensor.expand_shape %y [[0, 1]] output_shape [%rows, 3] : !t into tensor<?x3xf32>
        return %sum, %view : !t, tensor<?x3xf32>
      }"""
    x, y = random_array(rng, (2, 6), "f32")
    total, view = call(device, source, x, y)
    np.testing.assert_array_equal(total, x + np.tile(y, 2)[::2])
    np.testing.assert_array_equal(view, y.reshape(2, 3))
    with pytest.raises(vx.VortexError, match="they are 5 and 3"):
        call(device, source, x[:5], y[:5])


def test_a_static_reshape_may_take_any_shape_operand(device, rng):
    source = """
      func.func @main(%x: tensor<6xf32>, %shape: tensor<2xi32>) -> tensor<2x3xf32> {
        %y = tensor.reshape %x(%shape) : (tensor<6xf32>, tensor<2xi32>) -> tensor<2x3xf32>
        return %y : tensor<2x3xf32>
      }"""
    x = random_array(rng, 6, "f32")
    np.testing.assert_array_equal(call(device, source, x, np.int32([2, 3]))[0], x.reshape(2, 3))
