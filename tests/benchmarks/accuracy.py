"""The accuracy of `SpectralClassifier()` on sets of the UEA and UCR archives.

    KOOPSPACE_DATA=folder python -m tests.benchmarks.accuracy

The folder holds `<set>.npz` with `X` (series, time, channels), `y`, and `n_train`, the number of
rows at the front that are the archive's own training part.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedShuffleSplit

from koopspace.learn import SpectralClassifier

# The accuracy of HIVE-COTE 2 on the archive's split, as published: for the UEA sets in
# aeon-toolkit/multiverse, results/multiverse/accuracy_mean.csv, and for the UCR sets in aeon,
# testing/example_results_files/classification/accuracy/HC2_accuracy.csv.
GROUPS = {
    "Training rows guided the design": {
        "Handwriting": 0.585, "JapaneseVowels": None, "Libras": 0.928, "LSST": 0.674,
        "OSULeaf": 0.967, "PLAID": None, "RacketSports": 0.901,
    },
    "Held out, multivariate": {
        "AtrialFibrillation": 0.2, "BasicMotions": 1.0, "Cricket": 1.0, "ERing": 0.989,
        "StandWalkJump": 0.333,
    },
    "Held out, univariate": {
        "ACSF1": 0.91, "ArrowHead": 0.869, "Coffee": 1.0, "GunPoint": 1.0,
        "ItalyPowerDemand": 0.970, "PickupGestureWiimoteZ": None, "PigCVP": 0.952, "Trace": 1.0,
    },
}  # fmt: skip
SIX = ["BasicMotions", "Cricket", "ERing", "Handwriting", "Libras", "RacketSports"]
SETS = [*SIX, "StandWalkJump", "AtrialFibrillation", "JapaneseVowels"]


def load(name):
    if "KOOPSPACE_DATA" not in os.environ:
        sys.exit(f"set KOOPSPACE_DATA to a folder that holds {name}.npz")
    return dict(np.load(Path(os.environ["KOOPSPACE_DATA"]) / f"{name}.npz"))


def splits(y):
    """Ten stratified splits of all the rows, each with 30% held out."""
    return list(StratifiedShuffleSplit(10, test_size=0.3, random_state=0).split(y, y))


def row(*cells):
    """Print one row of a Markdown table."""
    shown = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(shown), "|", flush=True)


def header(*cells):
    row(*cells)
    print("|" + "---|" * len(cells))


def score(X, y, train, test):
    return SpectralClassifier(n_jobs=1).fit(X[train], y[train]).score(X[test], y[test])


def archive_splits():
    header("Set", "`SpectralClassifier()`", "HIVE-COTE 2", "CPU time")
    for group, published in GROUPS.items():
        pairs = []
        for name, peer in published.items():
            data, start = load(name), time.process_time()
            first_test = int(data["n_train"])
            ours = score(data["X"], data["y"], slice(first_test), slice(first_test, None))
            row(name, ours, peer or "", f"{time.process_time() - start:.1f} s")
            pairs += [(ours, peer)] if peer else []
        row(f"**{group}**: mean where both are known", *np.mean(pairs, axis=0), "")


def ten_splits():
    header("Set", "Ten splits")
    means = []
    for name in SIX:
        data = load(name)
        means.append(np.mean([score(data["X"], data["y"], *split) for split in splits(data["y"])]))
        row(name, means[-1])
    row("**Mean**", np.mean(means))


if __name__ == "__main__":
    archive_splits()
    print()
    ten_splits()
