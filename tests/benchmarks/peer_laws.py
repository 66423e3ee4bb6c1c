"""Other libraries' estimators against each law: `python -m tests.benchmarks.peer_laws`.

It prints the manual's table transposed, and with `-v` every failure. Each peer is told the
numerical rank of the data, and keeps its other defaults unless its name says otherwise.
"""

import sys
from contextlib import redirect_stdout
from importlib.metadata import version

import numpy as np
import pydmd
from deeptime import decomposition
from hypothesis import strategies as st
from kooplearn.linear_model import Ridge
from statsmodels.tsa.api import VAR

import koopspace as ks
from koopspace import testing as kt
from koopspace.interop import from_deeptime, from_kooplearn, from_pydmd
from tests.benchmarks.accuracy import header, row


def rank(x):
    return int(np.linalg.matrix_rank(x, rtol=1e-10))


def by_pydmd(kind, *, total=False, **options):
    def estimator(x, *, dt):
        tlsq = {"tlsq_rank": rank(x)} if total else {}
        return from_pydmd(kind(svd_rank=rank(x), **tlsq, **options).fit(x.T), dt=dt)

    return estimator


def optimized_dmd(x, *, dt):
    with np.errstate(over="raise"):  # otherwise LAPACK is handed infinities, and may never return
        model = pydmd.BOPDMD(svd_rank=rank(x)).fit(x.T, dt * np.arange(len(x)))
    return from_pydmd(model, dt=dt)


optimized_dmd.rank = 8  # with 24 modes, a fit that diverges takes minutes


def by_kooplearn(**options):
    def estimator(x, *, dt):
        return from_kooplearn(Ridge(n_components=rank(x), **options).fit(x), dt=dt)

    return estimator


def deeptime_dmd(x, *, dt):
    return from_deeptime(decomposition.DMD(rank=rank(x)).fit((x[:-1], x[1:])), dt=dt)


def vamp(x, *, dt):
    return from_deeptime(decomposition.VAMP(lagtime=1, dim=rank(x)).fit(x), dt=dt)


def var(x, *, dt):
    return ks.Operator.from_state_matrix(VAR(x).fit(1).coefs[0], dt=dt)


PEERS = {
    "koopspace `ReducedRank()`": ks.ReducedRank(),
    "PyDMD `DMD`": by_pydmd(pydmd.DMD),
    "PyDMD `DMD(tlsq_rank=)`": by_pydmd(pydmd.DMD, total=True),
    "PyDMD `FbDMD`": by_pydmd(pydmd.FbDMD),
    "PyDMD `HankelDMD(d=3)`": by_pydmd(pydmd.HankelDMD, d=3),
    "PyDMD `SubspaceDMD`": by_pydmd(pydmd.SubspaceDMD),
    "PyDMD `BOPDMD`": optimized_dmd,
    "kooplearn `Ridge`": by_kooplearn(),
    "deeptime `DMD`": deeptime_dmd,
    "deeptime `VAMP`": vamp,
    "statsmodels `VAR(1)`": var,
}


MILD = kt.linear_systems(dim=st.sampled_from([2, 4]), dt=0.1, max_frequency=1)


def report_on(estimator, **options):
    try:
        with redirect_stdout(None):  # BOPDMD prints when it diverges
            return kt.check_estimator(estimator, report_all=True, **options)
    except kt.LawViolationError as failure:
        return failure.report


def cell(report, law):
    if law == "improves_with_more_data" and law in report.passed:
        return "".join(
            kind[0].upper() for kind in ("process", "sensor") if kind in report.notes[law]
        )
    return "✗" if law in report.failed else "✓" if law in report.passed else "–"


if __name__ == "__main__":
    numbers = {law: number for number, law in enumerate(kt.ESTIMATOR_LAWS, 1)}
    header("Estimator", *numbers.values(), "Fails on mild data")
    for name, estimator in PEERS.items():
        report, mild = (
            report_on(estimator, examples=50),
            report_on(estimator, systems=MILD, examples=10),
        )
        failures = ", ".join(str(numbers[law]) for law in mild.failed) or "none"
        row(name, *(cell(report, law) for law in numbers), failures)
        if "-v" in sys.argv:
            print(*report.failed.values(), *report.refused, *mild.failed.values(), sep="\n\n")
    for name in "pydmd", "kooplearn", "deeptime", "statsmodels":
        print(name, version(name))
