"""ClaSP's change points and CPU time, which are slow to get and so can be recorded.

`python tests/benchmarks/clasp.py series.npz record.json` runs in any environment that has `claspy`,
and adds each series that the record lacks.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np


def clasp(series, path=None):
    """The "changes" and "seconds" of each named series: from the record at `path`, or anew."""
    record = json.loads(Path(path).read_text()) if path and Path(path).exists() else {}
    if missing := [name for name in series if name not in record]:
        from claspy.segmentation import BinaryClaSPSegmentation

        steps = np.arange(1500)
        noise = np.random.default_rng(0).normal(0, 0.1, 1500)
        # The first call compiles.
        BinaryClaSPSegmentation(n_jobs=1).fit_predict(
            np.sin(steps * (0.3 + 0.4 * (steps >= 700))) + noise
        )
        for name in missing:
            start = time.process_time()
            found = BinaryClaSPSegmentation(n_jobs=1).fit_predict(series[name].astype(float))
            record[name] = {"changes": found.tolist(), "seconds": time.process_time() - start}
            if path:
                Path(path).write_text(json.dumps(record))
    return record


if __name__ == "__main__":
    clasp(np.load(sys.argv[1]), sys.argv[2])
