"""Classification at sampling rates that training never saw, and of bearings from short segments.

KOOPSPACE_DATA=folder python -m tests.benchmarks.accuracy_rates
"""

import warnings

import attrs
import numpy as np
from scipy.signal import resample_poly

import koopspace as ks
from koopspace.learn import KNeighborsClassifier, SpectralClassifier
from tests.benchmarks.accuracy import header, load, row

FACTORS = 1, 2, 4


def decimation():
    data = load("Cricket")
    X, y, first_test, rate = data["X"], data["y"], data["n_train"], float(data["sampling_rate"])
    slower = {q: resample_poly(X, 1, q, axis=1, padtype="line") for q in FACTORS}
    header("Trained at 184 Hz, tested at", *(f"{rate / q:g} Hz" for q in FACTORS))

    classifier = SpectralClassifier(n_jobs=1).fit(X[:first_test], y[:first_test], dt=1 / rate)
    scores = (
        classifier.score(slower[q][first_test:], y[first_test:], dt=q / rate) for q in FACTORS
    )
    row("`SpectralClassifier()`", *scores)

    by_hand = ks.ReducedRank(8, ridge=0.1, features=ks.Delay(1.5, max_frequency=2.0))
    for name, estimator, metric in [
        ("no settings", ks.ReducedRank.from_data(X[:first_test], dt=1 / rate), None),
        ("by hand, `debias=False`", attrs.evolve(by_hand, debias=False), ks.SGOT.balanced(rate)),
        ("by hand", by_hand, ks.SGOT.balanced(rate)),
    ]:
        train = ks.fit_many(estimator, X[:first_test], dt=1 / rate, n_jobs=1)
        neighbour = KNeighborsClassifier(1, metric=metric, n_jobs=1).fit(train, y[:first_test])
        tests = (
            ks.fit_many(estimator, slower[q][first_test:], dt=q / rate, n_jobs=1) for q in FACTORS
        )
        row(f"Nearest neighbour, {name}", *(neighbour.score(t, y[first_test:]) for t in tests))


def bearings():
    record, rate = load("CWRUBearing")["X"], 12_000

    def segments(stretch, length):
        X = stretch.swapaxes(0, 1).reshape(-1, length, 2)
        return X, np.repeat(range(4), len(X) // 4)

    header("Segment", "Test segments", "`SpectralClassifier()`", "Nearest neighbour")
    estimator = ks.ReducedRank(8, features=ks.Delay(16 / rate))
    for length in 600, 240:
        # The first second trains and the last two test, with two seconds between them.
        (X, y), (unseen, truth) = (segments(r, length) for r in (record[:rate], record[3 * rate :]))
        train, test = (ks.fit_many(estimator, part, dt=1 / rate, n_jobs=1) for part in (X, unseen))
        neighbour = KNeighborsClassifier(metric=ks.SGOT.balanced(rate), n_jobs=1)
        row(
            f"{1000 * length // rate} ms",
            len(truth),
            SpectralClassifier(n_jobs=1).fit(X, y).score(unseen, truth),
            neighbour.fit(train, y).score(test, truth),
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", ks.FilteredModesWarning)
    decimation()
    print()
    bearings()
