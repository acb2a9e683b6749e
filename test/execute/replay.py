"""Replays a step as a CUDA graph, as an engine would."""

import numpy as np

from cuda_driver import Driver
from generate import make_table
from harness import Run
from reference import Table


def check_replays_as_rows_grow(device, rng, f, make_inputs, rows, evenness):
    """The less `evenness`, the fewer rows take most of the new pages."""
    capacity = 12_000
    ids = rng.permutation(capacity)
    whole = make_inputs(rng, f, Table([0] * rows + [capacity], ids, [f.page_size] * rows))
    driver, run = Driver(), Run(device, f, whole)
    with driver.stream() as stream:
        graph = driver.capture(stream, lambda: [run.call.execute(stream.value) for _ in range(3)])
        lengths, shares = np.zeros(rows, int), rng.dirichlet([evenness] * rows)
        for growth in (0, 10, 40, 950, 11_000):
            lengths += rng.multinomial(growth, shares)
            grown = make_table(rng, lengths, page_size=f.page_size)
            run.update({"kv": Table(grown.indptr, ids, grown.last_page_len)})
            driver.call("cuGraphLaunch", graph, stream)
            device.context.synchronize(stream.value)
            run.verify()
        driver.call("cuGraphExecDestroy", graph)
