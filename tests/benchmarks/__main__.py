"""`python -m tests.benchmarks [name ...]` runs `bench_<name>.py`, or all of them."""

import importlib
import sys
from pathlib import Path

from tests.benchmarks.harness import report

if __name__ == "__main__":
    available = sorted(
        p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py")
    )
    missed = 0
    for name in sys.argv[1:] or available:
        print(f"## {name}", flush=True)
        missed += report(importlib.import_module(f"tests.benchmarks.bench_{name}").run())
    sys.exit(1 if missed else 0)
