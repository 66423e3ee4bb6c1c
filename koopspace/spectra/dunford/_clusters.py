"""One eigenvalue or two? Finding the computed eigenvalues that rounding has split.

Rounding errors of size `noise` move the mean of a group of eigenvalues with projector P by up to
its *error bound* t = noise · ‖P‖. They scatter the members of a Jordan block of size k much
further, onto a ring of radius noise^(1/k), and each member alone then has a huge t.

So each round joins neighbours whose error bounds overlap, and computes t for the new group. Once a
group holds a whole block, its t is small again, and it stops growing.

The distinct eigenvalues of a strongly non-normal matrix have overlapping bounds too. A group
therefore counts as one eigenvalue only if its matrix, less the mean, is nilpotent within t, and
if it is well separated from all other eigenvalues.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from koopspace._linalg import components
from koopspace.spectra.dunford._schur import Eigensystem, SchurForm, Subspace, real_subspace
from koopspace.typing import Array, BoolArray, ComplexArray, FloatArray, IntArray

# Neighbours on the ring of a scattered block are up to 2π times their first-order error apart,
# and that error is at most about half of t.
REACH = 4.0

# When a group is well separated, in shares of the distance from its mean to the nearest other
# eigenvalue. A narrow group may have a fairly large t, and a wide one only a tiny t. Two neighbours
# in a row of n evenly spaced, ill-conditioned eigenvalues must fail: they have a radius of 1/3
# and a t near 1/n.
_MAX_NARROW_RADIUS = 0.1
_MAX_ERROR_IF_NARROW = 1e-2
_MAX_ERROR_IF_WIDE = 1e-6

# Up to this condition number, inverting the right vectors leaves the left ones half their digits.
_INVERTIBLE = 1e8


class Cluster(NamedTuple):
    """Eigenvalues that count as one: their positions and values, and the error t of their mean."""

    members: IntArray
    values: ComplexArray
    subspace: Subspace
    error: float
    is_real: bool  # the matrix is real, and the members are closed under conjugation
    is_resolved: bool = True  # rounding cannot move the mean as far as another eigenvalue
    is_joined: bool = False  # the members are distinct, and were joined on request

    @property
    def mean(self) -> complex:
        """The mean of the members, as a float if the cluster is real."""
        return float(self.values.real.mean()) if self.is_real else complex(self.values.mean())


def trace_free(matrix: Array) -> Array:
    """The matrix less the mean of its eigenvalues."""
    remainder: Array = matrix - matrix.diagonal().mean() * np.eye(len(matrix))
    return remainder


def distances(values: ComplexArray) -> FloatArray:
    """|vᵢ − vⱼ|, infinite on the diagonal."""
    gaps = np.abs(values[:, None] - values)
    gaps.flat[:: len(values) + 1] = np.inf
    return gaps


def _components(linked: BoolArray, conjugates: IntArray | None) -> IntArray:
    """`components`, where a link between two eigenvalues also joins their conjugates."""
    if conjugates is not None:
        linked = linked | linked[np.ix_(conjugates, conjugates)]
    return components(linked)


def _new_groups(schur: SchurForm, labels: IntArray, before: IntArray) -> Iterator[IntArray]:
    """The members of each group that has grown; of two conjugate groups, the upper one only."""
    for label in np.unique(labels[labels != before]):
        members = (labels == label).nonzero()[0]
        if (
            schur.conjugates is None
            or schur.is_real(members)
            or schur.values[members].imag.sum() > 0
        ):
            yield members


def find_clusters(schur: SchurForm, radii: FloatArray, noise: float, norm: float) -> list[Cluster]:
    """The repeated eigenvalues of a matrix of 2-norm `norm`, given each eigenvalue's own t.

    Of two conjugate clusters only the upper one is listed. A round costs O(n³) at most, and halves
    the number of clusters that have a neighbour within reach.
    """
    size = len(radii)
    centres, radii, labels = schur.values.copy(), radii.copy(), np.arange(size)
    clusters: dict[int, Cluster] = {}
    linked = distances(centres) <= 2 * noise
    for round_ in range(2 * size.bit_length() + 8):
        before, labels = labels, _components(linked, schur.conjugates)
        for members in _new_groups(schur, labels, before):
            radius, cluster = _examine(schur, members, noise, norm, equal=round_ == 0)
            schur.assign(radii, members, radii[members].max() if radius is None else radius)
            schur.assign(centres, members, schur.values[members].mean())
            if cluster is not None:
                # A smaller cluster inside this one may be listed by its conjugate.
                conjugates = members if schur.conjugates is None else schur.conjugates[members]
                for member in (*members, *conjugates):
                    clusters.pop(member, None)
                clusters[members[0]] = cluster
        together = labels[:, None] == labels
        linked = _nearest_within_reach(np.where(together, np.inf, distances(centres)), radii)
        if not linked.any():
            break
        linked |= together
    return list(clusters.values())


def _nearest_within_reach(gaps: FloatArray, radii: FloatArray) -> BoolArray:
    # Pairs in which each is within the other's bound go first. Otherwise the huge bounds of a
    # scattered block would take in an accurate eigenvalue beside it.
    near = gaps <= REACH * np.minimum(radii[:, None], radii)
    if not near.any():
        near = gaps <= radii[:, None] + radii
    nearest: BoolArray = near & (gaps == np.where(near, gaps, np.inf).min(axis=1)[:, None])
    return nearest


def _examine(
    schur: SchurForm, members: IntArray, noise: float, norm: float, *, equal: bool
) -> tuple[float | None, Cluster | None]:
    """A group's t, if it was worth computing, and the group as a cluster, if it is one.

    `equal` says that the members agree to rounding, so that nothing could tell them apart.
    """
    values = schur.values[members]
    mean = values.mean()
    offsets = values - mean
    clearance = np.abs(np.delete(schur.values, members) - mean).min(initial=4 * norm + 2 * noise)
    narrow = np.abs(offsets).max() <= _MAX_NARROW_RADIUS * clearance
    credible = max(noise, clearance * (_MAX_ERROR_IF_NARROW if narrow else _MAX_ERROR_IF_WIDE))
    # Most groups fail the test on tr D² even with the largest t and ‖D‖ that they could have.
    largest = 2 * norm * np.sqrt(len(members))
    if not equal and abs((offsets**2).sum()) > credible * (2 * largest + credible):
        return None, None
    subspace = schur.subspace(members)
    radius = noise * subspace.condition
    resolved = bool(radius < clearance)
    # A group that is not well separated gets no allowance for its conditioning.
    error = radius if radius <= credible or (equal and resolved) else noise
    if equal or (resolved and _is_nilpotent(subspace.core, error)):
        return radius, Cluster(members, values, subspace, error, schur.is_real(members), resolved)
    return radius, None


def _is_nilpotent(core: Array, error: float) -> bool:
    """Whether D = core − mean has |tr Dᵏ| ≤ k t ‖D‖ ‖D‖₂^(k−2), as a perturbed nilpotent must."""
    block = trace_free(core)
    gain = np.linalg.norm(block, 2) + error
    orders = np.arange(2, min(len(core), 32) + 1)
    traces = ((block.diagonal() / gain) ** orders[:, None]).sum(axis=1)
    bound = orders * (error / gain) * (np.linalg.norm(block) + error / 2) / gain
    return bool((np.abs(traces) <= bound).all())


def join_clusters(
    schur: SchurForm, clusters: list[Cluster], close: BoolArray, noise: float
) -> list[Cluster]:
    """The clusters that result if each two eigenvalues marked in `close` count as one too."""
    together = np.zeros_like(close)
    for cluster in clusters:
        together[cluster.members[0], cluster.members] = True
    before = _components(together, schur.conjugates)
    labels = _components(together | close, schur.conjugates)
    grown = labels[labels != before]
    result = [cluster for cluster in clusters if labels[cluster.members[0]] not in grown]
    for members in _new_groups(schur, labels, before):
        subspace = schur.subspace(members)
        values, error = schur.values[members], noise * subspace.condition
        result.append(
            Cluster(members, values, subspace, error, schur.is_real(members), is_joined=True)
        )
    return result


def with_bases(
    schur: SchurForm, system: Eigensystem, clusters: list[Cluster]
) -> tuple[Eigensystem, list[Cluster]]:
    """`system` with each cluster's bases in its members' columns, made real where they can be."""
    clusters = [
        c._replace(subspace=real_subspace(c.subspace)) if c.is_real else c for c in clusters
    ]
    right, left, conditions = system.right.copy(), system.left.copy(), system.conditions.copy()
    for cluster in clusters:
        schur.assign(right, cluster.members, cluster.subspace.right)
        schur.assign(left, cluster.members, cluster.subspace.left)
        schur.assign(conditions, cluster.members, cluster.subspace.condition)
    if conditions.max() <= _INVERTIBLE:
        # Each subspace is exact for its own rounding of T. Beside a long Jordan block those
        # disagree in the first digit, and the projectors would not sum to I.
        left = np.linalg.inv(right).conj().T
        real = ~right.imag.any(axis=0) & (schur.conjugates is not None)
        left[:, real] = left[:, real].real
    return Eigensystem(system.values, right, left, conditions), clusters
