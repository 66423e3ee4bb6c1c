"""The built-in ground costs: one on eigenvalues, and five on the angle θ between shapes."""

import math
from collections.abc import Callable
from typing import ClassVar, cast, final

import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._arrays import namespace, power
from koopspace._checks import checked
from koopspace.costs._base import GroundCost, quotient
from koopspace.costs._declarations import ALL_SYMMETRIES, Gap, Reads, Slopes, Symmetry
from koopspace.costs._laws import NO_LAWS, PSEUDOMETRIC, Law
from koopspace.spectra import AtomArray, AtomPairs, SpectralAtom
from koopspace.typing import BoolArray, FloatArray


class GeometricCost(GroundCost):
    """A built-in cost that grows with the gaps between two atoms, and reads nothing else.

    Its formula runs in any array namespace, and has a finite derivative everywhere. It leaves
    `pairs.xp` unread, as reading that would tell a loss that a user's cost around it does so too.
    """

    __slots__ = ()

    _needs_checking: ClassVar[bool] = False

    @property
    def symmetries(self) -> Symmetry:
        """All of them."""
        return ALL_SYMMETRIES


@final
@frozen(kw_only=True)
class EigenvalueDistance(GeometricCost):
    """√(s_r² ΔRe λ² + s_i² ΔIm λ²), in 1/s.

    Parameters
    ----------
    real_scale
        s_r, which weights decay rates.
    imag_scale
        s_i, which weights angular frequencies. 1 / 2π measures them in Hz.
    jordan
        Whether to add s_r² ‖N/√m − N'/√m'‖² under the root. That term is unbounded and depends on
        the basis; the shape costs tell Jordan parts apart without it.

    Examples
    --------
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> ks.Wasserstein(ks.EigenvalueDistance(real_scale=0.5))(a, b)
    1.0
    """

    real_scale: float = field(default=1.0, validator=checked(check.non_negative))
    imag_scale: float = field(default=1.0, validator=checked(check.non_negative))
    jordan: bool = field(default=False, validator=checked(check.flag))

    @property
    def laws(self) -> Law:
        """A pseudometric that separates whatever it gives a positive scale."""
        eigenvalues = Law.SEPARATES_EIGENVALUES if self.real_scale and self.imag_scale else NO_LAWS
        nilpotents = Law.SEPARATES_NILPOTENTS if self.real_scale and self.jordan else NO_LAWS
        return PSEUDOMETRIC | eigenvalues | nilpotents

    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The distance."""
        source, target = pairs.source.eigenvalue, pairs.target.eigenvalue
        if self.real_scale != 1 or self.imag_scale != 1:
            source, target = (
                self.real_scale * side.real + 1j * self.imag_scale * side.imag
                for side in (source, target)
            )
        gap = abs(cast("FloatArray", source - target))
        if self.jordan and pairs.geometry.has_nilpotents:
            return power(gap**2 + (self.real_scale * pairs.nilpotent_gap) ** 2, 0.5)
        return gap

    def slopes(self, pairs: AtomPairs) -> Slopes:
        """Each gap over the distance, times the square of its scale."""
        inverse = quotient(np.ones(1), self.evaluate(pairs))
        difference = pairs.source.eigenvalue - pairs.target.eigenvalue
        slopes = {
            Gap.REAL: self.real_scale * difference.real * inverse * self.real_scale,
            Gap.IMAG: self.imag_scale * difference.imag * inverse * self.imag_scale,
        }
        if self.jordan and pairs.geometry.has_nilpotents:
            slopes[Gap.NILPOTENT] = (
                self.real_scale * pairs.nilpotent_gap * inverse * self.real_scale
            )
        return slopes

    @property
    def reads(self) -> Reads:
        """The eigenvalues, and the nilpotent gap if `jordan`."""
        return Reads.EIGENVALUES | Reads.NILPOTENTS if self.jordan else Reads.EIGENVALUES


class _AngleCost(GeometricCost):
    """A function of the angle θ between two shapes exp(N) P."""

    __slots__ = ()

    @property
    def laws(self) -> Law:
        """A pseudometric that separates projectors and Jordan parts: a shape determines both."""
        return PSEUDOMETRIC | Law.SEPARATES_PROJECTORS | Law.SEPARATES_NILPOTENTS

    @property
    def reads(self) -> Reads:
        """The angle between the shapes."""
        return Reads.PROJECTORS


@final
@frozen
class ProjectorDistance(_AngleCost):
    """√2 sin θ: the shape term of Germain et al., arXiv:2509.24920.

    Examples
    --------
    >>> a = ks.Operator.from_factors([0.5, 0], [1, 0], dt=1)
    >>> b = ks.Operator.from_factors([0.25, 0.25], [1, 1], dt=1)  # the same λ, with θ = 60°
    >>> round(ks.Wasserstein(ks.ProjectorDistance())(a, b), 4)
    1.2247
    """

    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The cost."""
        return math.sqrt(2) * pairs.sine

    def slopes(self, pairs: AtomPairs) -> Slopes:
        """Its derivative in θ."""
        return {Gap.ANGLE: math.sqrt(2) * pairs.cosine}


@final
@frozen
class Chordal(_AngleCost):
    """sin θ.

    Examples
    --------
    >>> a = ks.Operator.from_factors([0.5, 0], [1, 0], dt=1)
    >>> b = ks.Operator.from_factors([0.25, 0.25], [1, 1], dt=1)  # the same λ, with θ = 60°
    >>> round(ks.Wasserstein(ks.Chordal())(a, b), 4)
    0.866
    """

    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The cost."""
        return pairs.sine

    def slopes(self, pairs: AtomPairs) -> Slopes:
        """Its derivative in θ."""
        return {Gap.ANGLE: pairs.cosine}


@final
@frozen
class Geodesic(_AngleCost):
    """θ itself, in radians.

    Examples
    --------
    >>> a = ks.Operator.from_factors([0.5, 0], [1, 0], dt=1)
    >>> b = ks.Operator.from_factors([0.25, 0.25], [1, 1], dt=1)  # the same λ, with θ = 60°
    >>> round(ks.Wasserstein(ks.Geodesic())(a, b), 4)
    1.0472
    """

    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The cost."""
        return pairs.angle

    def slopes(self, pairs: AtomPairs) -> Slopes:
        """Its derivative in θ."""
        return {Gap.ANGLE: 1.0}


@final
@frozen
class Procrustes(_AngleCost):
    """2 sin(θ/2): the distance between unit shapes at their best relative phase.

    Examples
    --------
    >>> a = ks.Operator.from_factors([0.5, 0], [1, 0], dt=1)
    >>> b = ks.Operator.from_factors([0.25, 0.25], [1, 1], dt=1)  # the same λ, with θ = 60°
    >>> round(ks.Wasserstein(ks.Procrustes())(a, b), 4)
    1.0
    """

    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The cost."""
        return pairs.sine * (2 / (1 + pairs.cosine)) ** 0.5

    def slopes(self, pairs: AtomPairs) -> Slopes:
        """Its derivative in θ."""
        return {Gap.ANGLE: np.sqrt((1 + pairs.cosine) / 2)}


@final
@frozen(kw_only=True)
class Martin(_AngleCost):
    """√(−log max(cos² θ, eps)). It breaks the triangle inequality.

    This compares two atoms. `MartinDistance` is the classical distance between whole systems.

    Parameters
    ----------
    eps
        The floor of cos² θ, which keeps orthogonal shapes a finite distance apart.

    Examples
    --------
    >>> a = ks.Operator.from_factors([0.5, 0], [1, 0], dt=1)
    >>> b = ks.Operator.from_factors([0.25, 0.25], [1, 1], dt=1)  # the same λ, with θ = 60°
    >>> round(ks.Wasserstein(ks.Martin())(a, b), 4)
    1.1774
    """

    eps: float = field(
        default=1e-12,
        validator=checked(check.number_where(lambda x: 0 < x < 1, "above 0 and below 1")),
    )

    @property
    def laws(self) -> Law:
        """Symmetric, zero on the diagonal, and separates shapes."""
        return super().laws & ~Law.TRIANGLE

    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The cost."""
        # −log cos² θ = log(1 + tan² θ), and the second form keeps its digits at small angles.
        xp = namespace(pairs.sine)
        squares = xp.log1p(pairs.sine**2 / xp.maximum(pairs.cosine**2, self.eps))
        return power(xp.minimum(squares, -math.log(self.eps)), 0.5)

    def slopes(self, pairs: AtomPairs) -> Slopes:
        """Its derivative in θ."""
        slope = quotient(pairs.sine, pairs.cosine * self.evaluate(pairs))
        return {Gap.ANGLE: np.where(pairs.cosine**2 > self.eps, slope, 0.0)}


@final
@frozen(repr=False)
class FunctionCost(GroundCost):
    """A cost from a plain function of two atoms: fully general, and one Python call for each pair.

    Parameters
    ----------
    function
        Takes the source and the target `SpectralAtom`, and returns a non-negative number.
    claims
        The laws that the function obeys.
    domain
        Says whether the function is meant for an atom. By default it is for all.

    Examples
    --------
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> cost = ks.FunctionCost(lambda x, y: abs(1 / x.decay_rate - 1 / y.decay_rate))
    >>> round(ks.Wasserstein(cost)(a, b), 4)
    0.6667
    """

    function: Callable[[SpectralAtom, SpectralAtom], float] = field(
        validator=checked(check.function)
    )
    claims: Law = field(
        default=NO_LAWS, kw_only=True, validator=checked(check.instance(Law, "Law.SYMMETRIC"))
    )
    domain: Callable[[SpectralAtom], bool] | None = field(
        default=None, kw_only=True, validator=checked(check.optional(check.function))
    )

    def __repr__(self) -> str:
        claims = " | ".join(f"Law.{law.name}" for law in self.claims)
        name, domain = (getattr(f, "__name__", f) for f in (self.function, self.domain or ""))
        options = f"{claims and f', claims={claims}'}{domain and f', domain={domain}'}"
        return f"FunctionCost({name}{options})"

    @property
    def laws(self) -> Law:
        """The claims."""
        return self.claims

    @property
    def reads(self) -> Reads:
        """Whole atoms."""
        return Reads.ATOMS

    def in_domain(self, atoms: AtomArray) -> BoolArray | bool:
        """Where `domain` holds."""
        return self.domain is None or np.vectorize(self.domain, otypes=[bool])(atoms.atom)

    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The function's value on each pair."""
        values = np.frompyfunc(self.function, 2, 1)(pairs.source.atom, pairs.target.atom)
        return np.array(np.asarray(values).tolist())
