"""Random functions of paged ops over random tables: fused, unfused and by NumPy."""

import pytest

from formulas import unfused
from generate import make_inputs, make_table, pick
from harness import Run
from random_chains import Chain, JoinedChain
from reference import evaluate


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
        chain.verify(run, values)


@pytest.mark.devices("emulated", "cuda")
@pytest.mark.seeds(4)
def test_random_joined_steps(device, rng, seed):
    chain = JoinedChain(rng, length=rng.integers(3, 9))
    print(chain.f)
    rows = int(pick(rng, [0.02, 0.2, 0.9, 3.1]) * device.context.processors)
    lengths = [pick(rng, [0, 1, 2, 5, 19, 40]) for _ in range(rows)]
    table = make_table(rng, [*lengths, 60], page_size=4, start=pick(rng, [0, 3]), pool=50)
    inputs = make_inputs(rng, chain.f, table, integers=True)
    run = Run(device, chain.f, inputs)
    run.execute()
    chain.verify(run, evaluate(chain.f, inputs))
