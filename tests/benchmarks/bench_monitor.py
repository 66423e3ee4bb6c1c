"""False alarms, detections and speed of `koopspace.monitor`.

KOOPSPACE_DATA names the folder of the public data. KOOPSPACE_CLASP may name a Python that has
`claspy`. `python -m tests.benchmarks.bench_monitor steel_frame` runs one part.
"""

import sys
import warnings

import numpy as np

import koopspace as ks
from koopspace.monitor import Baseline, change_points, track
from tests.benchmarks.accuracy import load
from tests.benchmarks.clasp import clasp
from tests.benchmarks.harness import Figure, Ratio, cpu_timed, report
from tests.monitor import studies
from tests.monitor.studies import DT

CHANGES, DRAWS, TOLERANCE = ("frequency", "damping", "shape"), 10, 300


def false_alarms():
    rng = np.random.default_rng(2028)
    for name, kind in studies.STATIONARY.items():
        share = np.mean(
            [v.p_value < 0.05 for v in studies.verdicts(kind, rng, baselines=30, each=10)]
        )
        yield Figure(
            f"false alarms in 300 tests, {name}", f"{share:.1%}", not 0.02 <= share <= 0.07
        )


def false_changes():
    rng = np.random.default_rng(2029)
    for name, draw in studies.UNCHANGING.items():
        share = np.mean([len(change_points(draw(rng), dt=DT)) > 0 for _ in range(100)])
        yield Figure(f"a change in 100 records of {name}", f"{share:.0%}", share > 0.07)


def steel_frame():
    """Each record against the seven others. A longer step lowers every frequency alike."""
    data, drops = load("WeimarFrame"), np.array([0, 1e-6, 1e-5, 1e-4, 1e-3, 0.01])
    records, dt, alarms = data["X"][:, :, 3:], float(data["dt"]), []
    for index, record in enumerate(records):
        baseline = Baseline.from_data(np.delete(records, index, axis=0), dt=dt)
        alarms.append([baseline.test(record, dt=dt / (1 - drop)).p_value < 0.05 for drop in drops])
    counts = np.sum(alarms, axis=0)
    yield Figure("steel frame, false alarms", f"{counts[0]} of {len(records)}", counts[0] > 1)
    found = ", ".join(f"{drop:.4%} in {n}" for drop, n in zip(drops[1:], counts[1:], strict=True))
    yield Figure("steel frame, drops found", found, counts[-1] < len(records))


def resting_eeg():
    data = load("RestingEEG")
    joint, dt = len(data["eyes_open"]), float(data["dt"])
    rows = change_points(np.vstack([data["eyes_open"], data["eyes_closed"]]), dt=dt).indices
    missed = studies.errors(rows, [joint], 1 / dt) > 0
    yield Figure(f"EEG joined at row {joint}, changes", str(rows.tolist()), missed)


def segmentation():
    """Alternate names in sorted order. No series of the second half had a part in the design."""
    data = load("Segmentation")
    names = sorted(name for name in data if not name.endswith("_changes"))
    series = {name: data[name] for name in names}
    peer = clasp(series)
    change_points(series[names[0]], dt=1)
    for title, half in ("design half", names[::2]), ("held-out half", names[1::2]):
        found, seconds = cpu_timed(lambda h=half: [change_points(series[n], dt=1) for n in h])
        ours, theirs = (
            np.mean(
                [
                    studies.covering(data[f"{n}_changes"], rows, len(series[n]))
                    for n, rows in zip(half, lists, strict=True)
                ]
            )
            for lists in ([f.indices for f in found], [peer[name]["changes"] for name in half])
        )
        yield Figure(
            f"covering, {title}", f"{ours:.3f} against ClaSP's {theirs:.3f}", ours <= theirs
        )
        slow = sum(peer[name]["seconds"] for name in half)
        yield Ratio(f"change_points, {title}", seconds, slow, target=20)
        more = cpu_timed(lambda f=found: [each.transports for each in f])[1]
        yield Ratio("the same, with every transport", seconds + more, slow)


def changing_records():
    rng = np.random.default_rng(2027)
    return {f"{kind} {i}": studies.changing(kind, rng) for kind in CHANGES for i in range(DRAWS)}


def many_channels():
    """The kernel method gets the best of four penalties for each kind, or else the true count."""
    import ruptures

    records = changing_records()
    peer = clasp({name: x for name, (x, _) in records.items()})
    for kind in CHANGES:
        errors = []
        for name in (f"{kind} {i}" for i in range(DRAWS)):
            x, row = records[name]
            kernel = ruptures.KernelCPD("rbf", min_size=100).fit(x / x.std(axis=0))
            found = [change_points(x, dt=DT).indices, peer[name]["changes"]]
            found += [kernel.predict(pen=penalty)[:-1] for penalty in (1, 3, 10, 30)]
            found.append(kernel.predict(n_bkps=1)[:-1])
            errors.append([studies.errors(rows, [row], TOLERANCE) for rows in found])
        ours, theirs, *kernels = np.sum(errors, axis=0)
        counts = f"{ours}, against {theirs} for ClaSP and {min(kernels)} for ruptures"
        yield Figure(f"errors in {DRAWS} changes of {kind}", counts, ours >= min(theirs, *kernels))


def tracking():
    """The peer fits one window in ten, and its median time stands for each window."""
    rng = np.random.default_rng(2027)
    for channels, samples in (1, 50_000), (4, 50_000), (4, 10_000):
        x = studies.ambient(rng, 10**6, studies.HERTZ, 0.02, studies.SHAPES[:, :channels])
        fit, ours, peer = ks.ReducedRank.from_data([x[:samples]], dt=DT), [], []
        for _ in range(2):
            tracks, seconds = cpu_timed(lambda x=x, n=samples: track(x, dt=DT, window=n * DT))
            ours.append(seconds)
            each = [
                cpu_timed(lambda w=w, f=fit: f(w, dt=DT))[1] for w in np.split(x, len(x) // samples)
            ]
            peer.append(np.median(each) * len(tracks))
        work = f"track, 10⁶ × {channels}, {len(tracks)} windows of {samples:,}"
        yield Ratio(work, min(ours), min(peer), target=5)


def run(*parts):
    everything = false_alarms, false_changes, steel_frame, resting_eeg, segmentation
    with warnings.catch_warnings(action="ignore", category=ks.KoopspaceWarning):
        for part in (*everything, many_channels, tracking):
            if part.__name__ in parts or not parts:
                yield from part()


if __name__ == "__main__":
    report(run(*sys.argv[1:]))
