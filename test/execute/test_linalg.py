"""Dense functions in plain linalg, as another compiler would hand them over."""

import numpy as np
import pytest

from dense import assert_matches, random_array, run


def tensor(shape, element):
    return f"tensor<{'x'.join([*map(str, shape), element])}>"


def maps(equation):
    """Writes the `indexing_maps` of an einsum."""
    loops = ", ".join(dict.fromkeys(filter(str.isalpha, equation[::-1])))
    operands = equation.replace("->", ",").split(",")
    each = (f"affine_map<({loops}) -> ({', '.join(axes)})>" for axes in operands)
    return f"indexing_maps = [{', '.join(each)}]"


#: The op, what it computes, and what follows its operands.
CONTRACTIONS = {
    "matmul": ("linalg.matmul", "mk,kn->mn", ""),
    "batch_matmul": ("linalg.batch_matmul", "bmk,bkn->bmn", ""),
    "matvec": ("linalg.matvec", "mk,k->m", ""),
    "transposed a": (f"linalg.contract {maps('km,kn->mn')}", "km,kn->mn", ""),
    "transposed result": (f"linalg.contract {maps('mk,nk->nm')}", "mk,nk->nm", ""),
    "shared weights": (f"linalg.contract {maps('bmk,nk->bmn')}", "bmk,nk->bmn", ""),
    "generic": (
        f"linalg.generic {{{maps('mk,nk->mn')}, "
        'iterator_types = ["parallel", "parallel", "reduction"]}',
        "mk,nk->mn",
        """{
        ^bb0(%x: bf16, %y: bf16, %sum: f32):
          %wide_x = arith.extf %x : bf16 to f32
          %wide_y = arith.extf %y : bf16 to f32
          %product = arith.mulf %wide_y, %wide_x : f32
          %next = arith.addf %product, %sum : f32
          linalg.yield %next : f32
        }""",
    ),
}


@pytest.mark.parametrize("kind", CONTRACTIONS)
def test_contractions_add_to_their_outs(device, rng, kind):
    op, equation, body = CONTRACTIONS[kind]
    sizes = {"b": 2, "m": 24, "n": 35, "k": 56}
    shapes = [[sizes[axis] for axis in axes] for axes in equation.replace("->", ",").split(",")]
    elements = ["bf16", "bf16", "f32"]
    a, b, c = map(tensor, shapes, elements)
    source = f"""
      func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
        %y = {op} ins(%a, %b : {a}, {b}) outs(%c : {c}) {body} -> {c}
        return %y : {c}
      }}"""
    arrays = [random_array(rng, *operand) for operand in zip(shapes, elements, strict=True)]
    (got,) = run(device, source, {f"arg{i}": array for i, array in enumerate(arrays)})
    x, y, start = (array.astype(np.float64) for array in arrays)
    assert_matches(got, np.einsum(equation, x, y) + start, "f32")


def test_softmax_of_a_product(device, rng):
    source = """
      !scores = tensor<21x50xf32>
      func.func @main(%q: tensor<21x32xf16>, %k: tensor<32x50xf16>) -> tensor<50x21xf32> {
        %scores = vortex.matmul %q, %k : tensor<21x32xf16>, tensor<32x50xf16> -> !scores
        %empty = tensor.empty() : !scores
        %weights = linalg.softmax dimension(1) ins(%scores : !scores) outs(%empty : !scores)
            -> !scores
        %flipped = tensor.empty() : tensor<50x21xf32>
        %y = linalg.transpose ins(%weights : !scores) outs(%flipped : tensor<50x21xf32>)
            permutation = [1, 0]
        return %y : tensor<50x21xf32>
      }"""
    q, k = random_array(rng, (21, 32), "f16"), random_array(rng, (32, 50), "f16")
    (got,) = run(device, source, {"arg0": q, "arg1": k})
    weights = np.exp(q.astype(np.float64) @ k.astype(np.float64))
    assert_matches(got, (weights / weights.sum(1, keepdims=True)).T, "f32")
