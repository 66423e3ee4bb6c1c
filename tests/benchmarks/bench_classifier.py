"""CPU time of `SpectralClassifier` to fit and predict on the archive's split, beside its peers.

Each classifier runs in a process of its own, after a small fit that loads any compiled code.
`KOOPSPACE_DATA` names the folder of the sets. A peer is timed if its variable is set:

- `KOOPSPACE_RELEASE`, a folder that holds the `koopspace` package of commit 1003d5b;
- `AEON_PYTHON`, the interpreter of an environment with aeon, for MiniRocket.
"""

import os
import subprocess
import sys
from pathlib import Path

from tests.benchmarks.harness import Figure, Ratio, duration

ROOT = Path(__file__).parents[2]
OURS = "from koopspace.learn import SpectralClassifier as Classifier"
MINIROCKET = """
from aeon.classification.convolution_based import MiniRocketClassifier as Classifier
X = np.ascontiguousarray(X.swapaxes(1, 2))
"""
PROGRAM = """
import time
import numpy as np
data = np.load({path!r})
X, y, n = data["X"], data["y"], int(data["n_train"])
{setup}
few = slice(0, n, n // 40)
Classifier(n_jobs=1).fit(X[few], y[few]).predict(X[few])
cpu, wall = time.process_time(), time.perf_counter()
Classifier(n_jobs={n_jobs}).fit(X[:n], y[:n]).predict(X[n:])
print(time.process_time() - cpu, time.perf_counter() - wall)
"""


def seconds(name, setup=OURS, *, python=sys.executable, folder=ROOT, n_jobs=1):
    """CPU and wall time, with the `koopspace` that lies in `folder`."""
    path = str(Path(os.environ["KOOPSPACE_DATA"], f"{name}.npz").resolve())
    program = PROGRAM.format(path=path, setup=setup, n_jobs=n_jobs)
    output = subprocess.check_output([python, "-c", program], cwd=folder, text=True)
    return tuple(map(float, output.split()))


def run():
    if "KOOPSPACE_DATA" not in os.environ:
        yield Figure("SpectralClassifier", "not timed, as KOOPSPACE_DATA is not set")
        return
    for name in "Libras", "Handwriting", "LSST":
        ours, _ = seconds(name)
        if release := os.environ.get("KOOPSPACE_RELEASE"):
            yield Ratio(f"{name}, against the release", ours, seconds(name, folder=release)[0], 5)
        if aeon := os.environ.get("AEON_PYTHON"):
            peer, _ = seconds(name, MINIROCKET, python=aeon)
            yield Ratio(f"{name}, against MiniRocket", ours, peer)
        cpu, wall = seconds(name, n_jobs=-1)
        yield Figure(f"{name}, on all cores", f"{duration(wall)}, and {duration(cpu)} of CPU")
