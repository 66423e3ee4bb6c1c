"""The default estimator with no settings, beside PyDMD, pyOMA2 and kooplearn at their best."""

import contextlib
import io
import logging
import os
import warnings
from unittest import mock

import numpy as np
from pydmd import BOPDMD
from pydmd.preprocessing import hankel_preprocessing
from pyoma2.functions import ssi

import koopspace as ks
from tests.benchmarks.accuracy import load
from tests.benchmarks.bench_estimators import ridge_multipliers, ringing
from tests.benchmarks.harness import Figure, Ratio, best_time
from tests.estimators import studies
from tests.estimators.structures import FLAWED, Structure, flawed_record, laboratory_record
from tests.estimators.studies import DT

SEED = 20270103  # no threshold was chosen on these draws
MOST_POLES = 6
BLOCK_ROWS, SPARE_ORDERS = (5, 10, 20, 40, 80), (0, 2, 8)


@contextlib.contextmanager
def quiet():
    logging.disable(logging.INFO)
    with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")
        yield


def finite_lstsq(matrix, *args, solve=np.linalg.lstsq, **options):
    if not np.isfinite(matrix).all():  # on which LAPACK may never return
        raise np.linalg.LinAlgError
    return solve(matrix, *args, **options)


def eigenvalues_of(model, x, times):
    """Those of a `BOPDMD`, or zeros if it diverged."""
    with quiet(), contextlib.redirect_stdout(io.StringIO()):
        try:
            with mock.patch("numpy.linalg.lstsq", finite_lstsq):
                model.fit(x, t=times)
        except np.linalg.LinAlgError:
            return np.zeros(MOST_POLES)
    return model.eigs


def optimized_dmd(delays, *, from_truth=False):
    """`BOPDMD` at the true rank. `from_truth` starts it at the true poles, which no user has."""

    def fit(record):
        x, poles = record.values.T, record.structure.poles
        start = np.append(poles, poles.conj()) if from_truth else None
        options = {"init_alpha": start, "use_proj": not from_truth}
        model = BOPDMD(2 * len(poles), varpro_opts_dict={"tol": 1e-9, "maxiter": 100}, **options)
        model = model if delays == 1 else hankel_preprocessing(model, d=delays)
        return eigenvalues_of(model, x, DT * np.arange(x.shape[1] - delays + 1)), None

    return fit


def covariance_ssi(cases):
    """The least error over the bound among the settings, and that setting."""
    scores = {}
    for rows in BLOCK_ROWS:
        with quiet():
            hankels = {
                id(r): ssi.build_hank(r.values.T, r.values.T, rows, "cov")[0] for r, _ in cases
            }
            order = 2 * len(cases[0][1])
            most = min(order + max(SPARE_ORDERS), (rows - 1) * cases[0][0].values.shape[1])
            steps = {key: ssi.SSI_fast(hankel, rows, most)[1] for key, hankel in hankels.items()}
        for spare in (spare for spare in SPARE_ORDERS if order + spare <= most):

            def fit(record):
                return np.log(np.linalg.eigvals(steps[id(record)][order + spare]) + 0j) / DT, None

            scores[f"{rows} block rows, order {order + spare}"] = studies.score(
                cases, fit
            ).over_bound
    best = min(scores, key=scores.get)
    return scores[best], best


def summary(work, ours, peers, bound):
    rivals = "; ".join(f"{name} {value:.3f}" for name, value in peers.items())
    value = f"{ours.over_bound:.3f} of the bound ({rivals}); intervals cover {ours.coverage:.1%}"
    is_behind = ours.over_bound > min(next(iter(peers.values())), bound)
    return Figure(work, value, missed=is_behind or not 0.92 <= ours.coverage <= 0.98)


def ring_downs(rng):
    for modes, channels in [(2, 1), (3, 8)]:
        for noise in (0.01, 0.1, 0.3):
            size = {"structures": 100, "draws": 1, "modes": modes, "channels": channels}
            cases = studies.records("ring-down", rng, noise=noise, **size)
            peers = {
                "BOPDMD at its best delay": min(
                    studies.score(cases, optimized_dmd(delays)).over_bound
                    for delays in ((4, 10, 30) if channels == 1 else (2, 4, 10))
                ),
                "started at the truth": studies.score(
                    cases, optimized_dmd(-(-2 * modes // channels), from_truth=True)
                ).over_bound,
            }
            work = f"ring-down, {modes} modes, {channels} channels, {noise:.0%} noise"
            yield summary(work, studies.score(cases, studies.default_fit), peers, 1.2)


def ambient_records(rng):
    for modes, channels in [(2, 1), (3, 3), (6, 4)]:
        for noise in (0.02, 0.3):
            size = {"structures": 10, "draws": 12, "modes": modes, "channels": channels}
            cases = studies.records("ambient", rng, noise=noise, **size)
            error, setting = covariance_ssi(cases)
            work = f"ambient, {modes} modes, {channels} channels, {noise:.0%} noise"
            ours = studies.score(cases, studies.default_fit)
            yield summary(work, ours, {f"covariance SSI, {setting},": error}, 1.5)


def ranks(rng):
    for setting in studies.RANK_SETTINGS | studies.HARD_RANK_SETTINGS:
        share = studies.right_rank(setting, 200, rng)
        yield Figure(f"rank, {setting}", f"right in {share:.1%}", missed=share < 0.95)


def flawed_records(rng):
    for flaw in FLAWED:
        cases = [flawed_record(flaw, rng) for _ in range(100)]
        result = studies.score([(case, np.ones(2)) for case in cases], studies.default_fit)
        value = f"rank right in {result.right_rank:.0%}; intervals cover {result.coverage:.1%}"
        yield Figure(flaw, value, missed=result.right_rank < 0.95)


def steel_frame():
    data = load("WeimarFrame")
    is_found, damping, extra = studies.steel_frame(data)
    ratios = damping / data["damping_ratio"]
    yield Figure(
        "WeimarFrame",
        f"{is_found.sum()} of {is_found.size} modes within 0.5%; extra modes {extra.tolist()}; "
        f"median damping {np.nanmedian(ratios):.2f} of the reference, and by mode "
        f"{np.nanmedian(ratios, axis=0).round(2).tolist()}",
        missed=is_found.mean() < 0.97 or abs(np.nanmedian(ratios) - 1) > 0.2 or extra.max() > 1,
    )


def ssi_with_uncertainty(x, dt, rows, order):
    """At the one order given, without the lower ones that a stabilisation diagram would need."""
    with quiet():
        hankel, spread = ssi.build_hank(x.T, x.T, rows, "cov", calc_unc=True)
        observability, steps, readouts, *_ = ssi.SSI_fast(hankel, rows, order)
        return ssi.SSI_poles(
            observability, steps, readouts, order, dt, calc_unc=True, H=hankel, T=spread
        )


def speeds(rng):
    small = Structure.draw(rng, 3, 3).ambient(rng, 5000, DT, 0.1).values
    for x, dt, rows, order in [(small, DT, 20, 6), (laboratory_record(rng)[1], 1 / 64, 40, 40)]:
        fit = ks.ReducedRank.from_data([x], dt=dt)
        peer = best_time(lambda: ssi_with_uncertainty(x, dt, rows, order), repeats=2)
        work = (
            f"{x.shape[0]:,} × {x.shape[1]}, against pyOMA2 at {rows} block rows and order {order}"
        )
        yield Ratio(f"fit with errors, {work}", best_time(lambda: fit.fit(x, dt=dt)), peer, 3)
        whole = best_time(lambda: ks.ReducedRank.from_data([x], dt=dt).fit(x, dt=dt))
        yield Ratio("the same with from_data", whole, peer)
    x, fit = ringing(1200, 6), ks.ReducedRank(8, features=ks.Delay(50 * DT))
    with quiet():
        peer = best_time(lambda: ridge_multipliers(x, 50, 8), repeats=10)
    ours = best_time(lambda: fit.fit(x, dt=DT), repeats=10)
    yield Ratio("fit with errors, 1,200 × 6, 50 delays, against kooplearn Ridge", ours, peer, 2)
    for samples in (200, 2000, 20_000):
        record = Structure.draw(rng, 3, 8, damping=(1 / samples, 10 / samples)).ring_down(
            rng, samples, DT, 0.1
        )
        fit, dmd = ks.ReducedRank.from_data([record.values], dt=DT), optimized_dmd(2)
        ours = best_time(lambda: fit.fit(record.values, dt=DT))
        yield Ratio(
            f"ring-down of {samples:,} × 8, against BOPDMD", ours, best_time(lambda: dmd(record))
        )


def run():
    for seed, study in enumerate(
        [speeds, ring_downs, ambient_records, ranks, flawed_records], SEED
    ):
        yield from study(np.random.default_rng(seed))
    if "KOOPSPACE_DATA" in os.environ:
        yield from steel_frame()
