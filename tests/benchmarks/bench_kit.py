"""How often chance alone fails a law under noise, and how long a whole check takes."""

import time

from koopspace import testing as kt
from tests.benchmarks.harness import Figure, duration
from tests.testing.estimator_faults import ESTIMATOR_FAULTS
from tests.testing.estimators import RIGHT, dmd, with_errors, yule_walker

SEEDS = range(0, 40_000, 200)  # a law takes up to 160 seeds in a row
SYSTEMS = [
    kt.KnownSystem([kt.Mode(-0.25 + 1j)], dim=2, dt=0.1),
    kt.KnownSystem([kt.Mode(-0.25 + 8j), kt.Mode(-0.1 + 24j)], dim=4, dt=0.1, basis=1, condition=2),
]


def failures(estimator, law, seeds):
    """On how many single examples `law` fails, and of how many."""
    recordings = [kt.KnownRecording(s, samples=120, seed=seed) for s in SYSTEMS for seed in seeds]
    count = 0
    for recording in recordings:
        try:
            kt.check_estimator(estimator, law=law, systems=recording)
        except kt.LawViolationError:
            count += 1
    return count, len(recordings)


def run():
    counts = [failures(estimator, "improves_with_more_data", SEEDS[:25]) for estimator in RIGHT]
    false, total = map(sum, zip(*counts, strict=True))
    yield Figure("right estimators that seem not to converge", f"{false} of {total}", false > 1)
    false, total = failures(with_errors, "standard_errors_cover", SEEDS[:100])
    yield Figure("right standard errors that seem not to cover", f"{false} of {total}", false > 1)
    for name in "first_chunk_only", "halfway_between_two_estimators", "errors_too_small":
        fault = ESTIMATOR_FAULTS[name]
        caught, total = failures(fault.subject, fault.law, SEEDS[:15])
        yield Figure(f"{name}, caught by one example", f"{caught} of {total}")
    for estimator in dmd, yule_walker:
        start = time.process_time()
        kt.check_estimator(estimator, examples=100)
        yield Figure(f"a check of {estimator.__name__}", duration(time.process_time() - start))
