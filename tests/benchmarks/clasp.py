"""ClaSP's change points and CPU time, from a process of its own.

`claspy` pins an older NumPy than ours. KOOPSPACE_CLASP names a Python that has it, if this one has
not.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def clasp(series):
    """The "changes" and "seconds" of each named series."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "series.npz", **series)
        command = [os.environ.get("KOOPSPACE_CLASP", sys.executable), "-I", __file__, path]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def _segmented(x):
    from claspy.segmentation import BinaryClaSPSegmentation

    start = time.process_time()
    found = BinaryClaSPSegmentation(n_jobs=1).fit_predict(x.astype(float))
    return {"changes": found.tolist(), "seconds": time.process_time() - start}


if __name__ == "__main__":
    steps = np.arange(1500)
    noise = np.random.default_rng(0).normal(0, 0.1, 1500)
    _segmented(np.sin(steps * (0.3 + 0.4 * (steps >= 700))) + noise)  # the first call compiles
    print(json.dumps({name: _segmented(x) for name, x in np.load(sys.argv[1]).items()}))
