"""The manual's three short costs in `pairwise`, beside the cheapest built-in one and `SGOT()`."""

from functools import partial

import koopspace as ks
from tests.benchmarks.bench_pairwise import collection
from tests.benchmarks.harness import Ratio, interleaved
from tests.test_docs import BLOCK, ROOT

NAMES = "DampingRatio", "Octaves", "Hyperbolic"


def manual_costs():
    """The classes as docs/costs.md defines them."""
    blocks = BLOCK.findall((ROOT / "docs" / "costs.md").read_text(encoding="utf-8"))
    (code,) = (block for _, block in blocks if "class Hyperbolic" in block)
    names = {}
    exec("import numpy as np, koopspace as ks\n" + code.partition("assert")[0], names)
    return [names[name]() for name in NAMES]


def run():
    metrics = [ks.SOT(), ks.SGOT(), *map(ks.Wasserstein, manual_costs())]
    for count, dim, rank in (1000, 16, 4), (600, 100, 8):
        systems = collection(count, dim, [rank])[1]
        sot, sgot, *times = interleaved(*(partial(m.pairwise, systems, n_jobs=1) for m in metrics))
        for name, ours in zip(NAMES, times, strict=True):
            work = f"{name}, {count} systems of rank {rank}"
            yield Ratio(f"{work}, beside SOT()", ours, sot)
            yield Ratio(f"{work}, beside SGOT()", ours, sgot, 1)
