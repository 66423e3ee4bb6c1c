"""Known inputs beside N4SID, and ring-downs at random times beside PyDMD's `BOPDMD`."""

import numpy as np
import pandas as pd
import scipy.signal
from nfoursid.nfoursid import NFourSID
from pydmd import BOPDMD

import koopspace as ks
from tests.benchmarks.bench_modes import SEED, eigenvalues_of
from tests.benchmarks.harness import Figure, Ratio, best_time
from tests.estimators.structures import Structure, forced_system, slow_binary
from tests.estimators.studies import DT

BLOCK_ROWS = (5, 10, 20, 40)


def miss(found, true):
    """The largest distance from a true eigenvalue to the nearest that was found."""
    return np.abs(np.append(found, 0)[:, None] - true).min(axis=0).max()


def default_fit(recording):
    try:
        return ks.ReducedRank.from_data([recording]).fit(recording).eigenvalues
    except ks.errors.EmptySpectrumError:  # a refusal counts as a miss of every mode
        return np.zeros(0)


def n4sid(u, y, rows, order):
    frame = pd.DataFrame(np.hstack([u, y]))
    columns = list(frame)
    model = NFourSID(frame, columns[u.shape[1] :], columns[: u.shape[1]], rows)
    model.subspace_identification()
    return np.linalg.eigvals(model.system_identification(rank=order)[0].a)


def forced_record(rng, modes, inputs, outputs, samples, is_slow):
    system = forced_system(rng, modes, inputs, outputs)
    draw = (lambda: slow_binary(rng, samples, 5)) if is_slow else lambda: rng.normal(size=samples)
    u = np.column_stack([draw() for _ in range(inputs)])
    y = scipy.signal.dlsim(system, u)[1]
    return u, y + 0.1 * y.std(axis=0) * rng.normal(size=y.shape), np.linalg.eigvals(system.A)


def known_inputs(rng):
    for modes, inputs, outputs, samples, is_slow in [
        (1, 1, 1, 1000, True),
        (2, 1, 1, 3000, False),
        (2, 2, 3, 3000, True),
        (4, 2, 2, 4000, False),
    ]:
        draws = range(100 if samples < 2000 else 30)
        cases = [forced_record(rng, modes, inputs, outputs, samples, is_slow) for _ in draws]
        # Errors span decades from one system to the next, so each is set against its own peer's.
        found = [np.exp(default_fit(ks.Recording(y, 1, inputs=u))) for u, y, _ in cases]
        logs = {
            rows: np.log(
                [
                    miss(ours, true) / miss(n4sid(u, y, rows, 2 * modes), true)
                    for ours, (u, y, true) in zip(found, cases, strict=True)
                ]
            )
            for rows in BLOCK_ROWS
        }
        rows = max(logs, key=lambda rows: logs[rows].mean())
        ratio, doubt = np.exp(logs[rows].mean()), logs[rows].std() / len(cases) ** 0.5
        kind = "binary" if is_slow else "white"
        work = f"{modes} modes, {inputs} {kind} inputs, {samples:,} × {outputs}"
        value = f"{ratio:.2f} (± {doubt:.0%}) of the error of N4SID at its best, {rows} block rows"
        yield Figure(work, value, missed=ratio > 1)
        u, y, _ = cases[0]
        fit = ks.ReducedRank.from_data([ks.Recording(y, 1, inputs=u)])
        seconds = best_time(lambda: fit.fit(ks.Recording(y, 1, inputs=u)))
        yield Ratio("its time", seconds, best_time(lambda: n4sid(u, y, rows, 2 * modes)), 3)


def optimized_dmd(times, x, true, start):
    model = BOPDMD(len(true), init_alpha=start, varpro_opts_dict={"tol": 1e-9, "maxiter": 100})
    return miss(eigenvalues_of(model, x.T, times), true)


def random_times(rng):
    for noise in (0.01, 0.1, 0.3):
        errors = []
        for _ in range(60):
            poles = Structure.draw(rng, 2, 6).poles
            times, true = rng.exponential(DT, 1000).cumsum(), np.append(poles, poles.conj())
            x = (np.exp(np.outer(times, poles)) @ (rng.normal(size=(2, 6, 2)) @ [1, 1j])).real
            x += noise * x.std() * rng.normal(size=x.shape)
            ours = miss(default_fit(ks.Recording(x, times=times)), true)
            errors.append([ours, *(optimized_dmd(times, x, true, start) for start in (None, true))])
        ours, peer, helped = np.median(errors, axis=0)
        lost = np.sum(np.array(errors) > 10 * helped, axis=0)
        yield Figure(
            f"ring-down at Poisson times, {noise:.0%} noise",
            f"median error {ours:.3g}, against {peer:.3g} for BOPDMD and {helped:.3g} started at "
            f"the truth; draws of 60 with ten times that error: {lost.tolist()}",
            missed=ours > peer,
        )


def run():
    for seed, study in enumerate([known_inputs, random_times], SEED):
        yield from study(np.random.default_rng(seed))
