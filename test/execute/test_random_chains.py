"""Random functions of paged ops over random tables: fused, unfused and by NumPy."""

import numpy as np
import pytest

import shapes  # noqa: F401
from formulas import unfused
from generate import make_inputs, make_table, pick
from harness import Run
from random_chains import Chain
from reference import assert_close, assert_tiles_close, evaluate
from selection_reference import assert_same_table


def verify(run, chain, values):
    # By value, since NumPy leaves open which zero is the larger.
    for name, [buffer] in zip(chain.f.arguments[1:], run.memory[1:], strict=False):
        assert_close(buffer.read().reshape(values[name].shape), values[name], name, exact=True)
    for name, arrays in zip(chain.f.results, run.results(), strict=True):
        if name == "kept":
            assert_same_table(arrays, values[name])
            continue
        got, want = arrays[0][values[name].written], values[name].values[values[name].written]
        if name == "out":
            assert_tiles_close(got, want, name, values[name].limit)
        elif name in chain.inexact:
            # A difference is no better than the values that it is taken of.
            size = max(np.abs(values[x].values).max(initial=0) for x in chain.inexact[name])
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * max(size, 1), err_msg=name)
        else:
            assert_close(got, want, name, exact=True)


@pytest.mark.seeds(8)
def test_random_chains(device, rng, seed):
    chain = Chain(rng, length=rng.integers(3, 11))
    print(chain.f)
    lengths = [pick(rng, [0, 1, 2, 5, 19, 40]) for _ in range(rng.integers(1, 5))]
    shared = None if chain.stores else pick(rng, [None, 5])
    table = make_table(rng, [*lengths, 3], page_size=4, start=pick(rng, [0, 3]), pool=shared)
    inputs = make_inputs(rng, chain.f, table, integers=True)
    values = evaluate(chain.f, inputs)
    for function in (unfused(chain.f), chain.f):
        run = Run(device, function, inputs)
        run.execute()
        verify(run, chain, values)
