"""The check of an estimator."""

from collections.abc import Iterable
from numbers import Integral
from typing import Final, Literal, TypeAlias, cast, get_args

from hypothesis import strategies as st

from koopspace import _checks as check
from koopspace.estimators import Estimator
from koopspace.testing._draws import MOST_MODES, Draws
from koopspace.testing._estimator_laws import EstimatorTrial
from koopspace.testing._noise import Demand, Noise
from koopspace.testing._recordings import KnownRecording
from koopspace.testing._report import Report
from koopspace.testing._runner import Search, call
from koopspace.testing._survey import survey
from koopspace.typing import Seed

EstimatorLaw: TypeAlias = Literal[
    "returns_an_operator",
    "leaves_its_input_alone",
    "stays_real",
    "recovers_eigenvalues",
    "finds_no_spurious_modes",
    "recovers_mode_shapes",
    "repeatable",
    "keeps_one_space",
    "respects_dt",
    "agrees_across_sampling_rates",
    "agrees_across_initial_conditions",
    "follows_a_rotation_of_the_channels",
    "same_for_any_array_type",
    "allows_a_constant_channel",
    "improves_with_more_data",
    "chooses_the_rank_under_noise",
    "standard_errors_cover",
]
"""The name of a law that `check_estimator` tries."""

ESTIMATOR_LAWS: Final[tuple[EstimatorLaw, ...]] = get_args(EstimatorLaw)
"""The names of the laws that `check_estimator` tries."""

# Each example of these takes dozens of long fits.
_UNDER_NOISE: Final = {
    "improves_with_more_data": 3,
    "chooses_the_rank_under_noise": 2,
    "standard_errors_cover": 2,
}
# These change the data in a way that only a well-conditioned example, as the first are, can bear.
_LIMITS: Final = _UNDER_NOISE | {"same_for_any_array_type": 3, "allows_a_constant_channel": 3}


def _recording(value: object) -> KnownRecording:
    check.instance(KnownRecording, "the examples of linear_systems()")(value, "systems")
    return cast("KnownRecording", value)


def _rank(estimator: Estimator, rank: object) -> int | Literal["auto"] | None:
    """The argument `rank`, or else the estimator's attribute if it has such a value."""
    value = getattr(estimator, "rank", None) if rank is None else rank
    if isinstance(value, str) and value == "auto":
        return "auto"
    if rank is None and not (isinstance(value, Integral) and int(value) > 0):
        return None
    return check.count(value, 'rank, unless it is "auto",')


def check_estimator(
    estimator: Estimator,
    *,
    law: EstimatorLaw | None = None,
    skip: Iterable[EstimatorLaw] = (),
    report_all: bool = False,
    noise: Noise | None = None,
    rank: int | Literal["auto"] | None = None,
    exact: bool | None = None,
    systems: st.SearchStrategy[KnownRecording] | KnownRecording | None = None,
    eigenvalue_tolerance: float | None = None,
    shape_tolerance: float | None = None,
    examples: int | None = None,
    rng: Seed = 0,
) -> Report:
    """Search for a linear system that `estimator` gets wrong.

    The laws are `ESTIMATOR_LAWS`. A wrong answer or a crash is a failure. An estimator may decline
    a kind of data by raising `ValueError`, `TypeError` or `NotImplementedError`, which the report
    lists. The errors and the other options are those of `check_ground_cost`.

    Parameters
    ----------
    estimator
        Any callable `(trajectory, *, dt) -> Operator`.
    noise
        What it must converge under: "process", "sensor", or "both", which means each of them and
        the two at once. By default either will do, and the report's `notes` say which.
    rank
        The most modes that it keeps on purpose, or "auto" if it claims to find their number under
        noise. The default is its attribute `rank`; without one, it must find up to 24.
    exact
        Whether it must be exact on a short recording with no noise. With False it is given long
        stationary ones. So it is by default if its error vanishes as a clean recording grows and
        comes from shrinkage or from autocovariances, as in Yule–Walker. The `notes` then say so.
    systems
        A strategy such as `linear_systems(dim=3)`, or one `KnownRecording`. The default has real
        and complex modes up to the Nyquist frequency, some of which grow, at awkward rates and
        scales. An estimator that is exact to 1e-12 also gets a very faint mode, a very light
        damping and a Jordan block. Nonlinear features get one oscillation.
    eigenvalue_tolerance
        The largest error in an eigenvalue, in 1/s. The default is 2e-5 / dt, or more on
        ill-conditioned data; 0.04 / dt if it is not exact; and 0.005 / dt in nonlinear features.
    shape_tolerance
        The largest relative error in a projector or an eigenfunction: 0.01, 0.25 and 0.2 in those
        three cases, or more between close modes.

    Returns
    -------
    Report
        Which laws passed, and which did not apply.

    Examples
    --------
    >>> from koopspace.testing import check_estimator
    >>> def least_squares(x, *, dt):
    ...     return ks.Operator.from_matrix(np.linalg.lstsq(x[:-1], x[1:])[0], dt=dt)
    >>> check_estimator(least_squares, examples=3).notes["improves_with_more_data"]
    'under process noise'
    """
    check.function(estimator, "estimator")
    check.optional(check.one_of(*get_args(Noise)))(noise, "noise")
    exact, tolerance = check.optional(check.flag)(exact, "exact"), check.optional(check.positive)
    tolerances = {
        "eigenvalue_tolerance": tolerance(eigenvalue_tolerance, "eigenvalue_tolerance"),
        "shape_tolerance": tolerance(shape_tolerance, "shape_tolerance"),
    }
    stated = _rank(estimator, rank)
    most = min(stated, MOST_MODES) if isinstance(stated, int) else MOST_MODES
    draws, demand = Draws(survey(estimator, rank=most, exact=exact), most), Demand(noise)
    subject = getattr(estimator, "__name__", repr(estimator))

    def source(name: str, recording: KnownRecording) -> list[str]:
        demanded = demand.option if name in _UNDER_NOISE else None
        return [
            "from koopspace.testing import KnownRecording, KnownSystem, Mode, check_estimator",
            f"truth = {recording.truth!r}",
            f"recording = {repr(recording).replace(repr(recording.truth), 'truth')}",
            call(
                "check_estimator",
                "estimator",
                law=repr(name),
                systems="recording",
                noise=demanded and repr(demanded),
                rank=rank and repr(stated),
                exact=exact,
                **tolerances,
            ),
        ]

    search: Search[KnownRecording] = Search(
        subject=f"{subject}, given {draws.description}" if systems is None else subject,
        laws=ESTIMATOR_LAWS,
        trial=lambda recording: EstimatorTrial(
            estimator=estimator,
            recording=draws.suited(recording),
            survey=draws.survey,
            demand=demand,
            rank=stated,
            **tolerances,
        ),
        source=lambda name, recording: source(name, draws.suited(recording)),
        limits=_LIMITS,
        corners=draws.corners if systems is None else (),
    )
    cases = draws.mixtures if systems is None else systems
    cases = cases.map(_recording) if isinstance(cases, st.SearchStrategy) else _recording(cases)
    return search.run(cases, law=law, skip=skip, report_all=report_all, examples=examples, rng=rng)
