"""The gradient of a transport distance in one system's eigenvalues and vectors."""

from typing import Final, Literal, final

import attrs
import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays
from koopspace.errors import InvalidValueError
from koopspace.gradients._modes import Modes, split_unknowns
from koopspace.gradients._problem import Problem, seconds_in
from koopspace.gradients._span import Span
from koopspace.metrics import (
    SGOT,
    PerSample,
    PhysicalTime,
    System,
    TransportMetric,
    check_transport_metric,
    spectrum_of,
)
from koopspace.spaces import Vectors
from koopspace.typing import ComplexArray

_SGOT: Final[TransportMetric] = SGOT()


@final
@frozen(eq=False, kw_only=True)
class DistanceGradient(HoldsArrays):
    """A distance, and its derivatives in the spectrum of one of the two systems.

    Each is ∂/∂Re + i ∂/∂Im, as in PyTorch: a change δ moves the distance by Re ⟨gradient, δ⟩. Each
    atom is taken as `SpectralAtom.from_vectors` takes it, so its vectors may move freely.

    Attributes
    ----------
    distance
        `metric(a, b)`.
    eigenvalues
        For `measure.eigenvalues`, in seconds.
    right, left
        For `measure.right` and `measure.left`.
    nilpotents
        For each atom's `nilpotent_core`, in seconds.
    """

    distance: float
    eigenvalues: ComplexArray
    right: Vectors
    left: Vectors
    nilpotents: tuple[ComplexArray, ...]


def distance_gradient(
    a: System,
    b: System,
    /,
    *,
    metric: TransportMetric = _SGOT,
    with_respect_to: Literal["a", "b"] = "a",
) -> DistanceGradient:
    """`metric(a, b)` and its gradient in the spectrum of `a` or of `b`: the one `barycenter` uses.

    Where the optimal plan is not unique it is the gradient under one of them. A gap that is zero
    contributes nothing, so the gradient is finite everywhere, and zero at distance zero.

    Parameters
    ----------
    a, b
        Operators or spectral measures in one space.
    metric
        Any transport metric under `PhysicalTime` or `PerSample`.
    with_respect_to
        Which of the two systems moves.

    Returns
    -------
    DistanceGradient
        The distance, and its derivatives in the eigenvalues, vectors and nilpotent parts.

    Examples
    --------
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> gradient = ks.distance_gradient(a, b)
    >>> gradient.distance, gradient.eigenvalues.real
    (1.0, array([0.5]))
    """
    check_transport_metric(metric, "metric")
    check.one_of("a", "b")(with_respect_to, "with_respect_to")
    swapped = with_respect_to == "b"
    moving, fixed = (metric.measure(a, name="a"), metric.measure(b, name="b"))[
        :: -1 if swapped else 1
    ]
    moving.space.require_same(fixed.space, "a and b")
    distance = metric(a, b)
    given = spectrum_of(b if swapped else a, with_respect_to)
    if not isinstance(metric.normalization, PhysicalTime | PerSample):
        raise InvalidValueError(
            f"the derivative of {metric.normalization!r} is not known: take the gradient between "
            "the measures metric.measure(system), under PhysicalTime()"
        )
    time_unit = seconds_in(metric, given.dt)
    kept = np.isin(given.eigenvalues * time_unit, moving.eigenvalues)

    span = Span.of([moving.table, fixed.table], real=False, whole=moving.space.has_coordinates)
    problem = Problem(
        metric=metric,
        span=attrs.evolve(span, tables=span.tables[1:]),
        measures=[fixed],
        weights=np.ones(1),
        dt=given.dt,
        masses=given.masses[kept],
        swapped=swapped,
    )
    modes = Modes.of(span.tables[0])
    _, derivatives = problem.derivatives(modes, problem.match(modes), 0.0)
    on_right, on_left, on_core, on_values = split_unknowns(
        derivatives.gradient * (0.5 / (distance or np.inf))
    )

    # From the unit projectors of `Modes` to P = F (Gᴴ F)⁻¹ Gᴴ and N = F n (Gᴴ F)⁻¹ Gᴴ.
    layout, (right, left, _) = modes.layout, modes.dual_form()
    norms = moving.table.norms[layout.atom]
    on_core = on_core * norms / np.sqrt(layout.sizes)[layout.atom] * time_unit
    on_left = on_left / norms
    inward = layout.same_atom * (left.conj().T @ on_left)
    on_right, on_left = on_right - left @ inward.conj().T, on_left - right @ inward

    columns = np.eye(len(given.right))[np.repeat(kept, given.multiplicities)]
    eigenvalues = np.zeros(len(given), complex)
    eigenvalues[kept] = on_values[layout.starts] * time_unit
    cores = columns.T @ on_core @ columns
    spans = map(given.table.directions.span, range(len(given)))
    return DistanceGradient(
        distance=distance,
        eigenvalues=eigenvalues,
        right=span.lift(on_right @ columns),
        left=span.lift(on_left @ columns),
        nilpotents=tuple(cores[within, within] for within in spans),
    )
