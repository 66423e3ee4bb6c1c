"""The numbers behind a picture of a mode."""

from typing import Literal, TypeAlias, get_args

import numpy as np

from koopspace import _checks as check
from koopspace.data import Names, channel_order
from koopspace.errors import InvalidValueError
from koopspace.estimators import steps_of
from koopspace.features import Delay, Standardize
from koopspace.spaces import FeatureMap, KernelSpace, Space, Vectors, domain_of
from koopspace.spectra import SpectralAtom
from koopspace.typing import Array, FloatArray

Kind: TypeAlias = Literal["state mode", "eigenfunction"]


def mode_shape(
    atom: SpectralAtom, *, kind: Kind = "state mode", column: int | None = None
) -> Array:
    """The entries of an atom's state mode, or the coefficients of its eigenfunction.

    The Koopman operator acts on observables, so for x[k+1] = A x[k] it is T = Aᵀ. A **state mode**
    v, with A v = ν v, is a pattern that moves in the data: the conjugate of a **left** vector of T.
    An **eigenfunction** φ(x) = wᵀ x, with Aᵀ w = ν w, measures how much of that pattern a state
    holds: it is a **right** vector of T.

    Parameters
    ----------
    atom
        One of `operator.spectrum().atoms`.
    kind
        Which of the two.
    column
        For an atom of multiplicity m > 1, which of the m vectors that span its invariant subspace.
        That basis is arbitrary.

    Returns
    -------
    Array
        One entry for each coordinate of the space, or for a state mode in a kernel space, of the
        kernel's points. A final `Delay` or `Standardize` is taken out of a state mode, leaving one
        entry for each channel, in its own units. The largest modulus is 1, and the first entry to
        reach 0.9 is real and positive.

    Examples
    --------
    >>> from koopspace import plot
    >>> system = ks.datasets.Oscillators([1.0, 2.0]).operator(dt=0.1)
    >>> atom = system.spectrum().atoms[0]
    >>> abs(plot.mode_shape(atom)).round(3)
    array([1., 1., 1., 1.])
    """
    vector = _vector(atom, kind, column)
    if kind == "eigenfunction":
        if not atom.space.has_coordinates:
            raise InvalidValueError(
                "an eigenfunction in a kernel space has no coordinates: draw its values with "
                "plot.eigenfunction(atom, states)"
            )
        return _normalized(vector.coefficients[:, 0])
    # Entry c of the mode is ⟨left, xᶜ⟩, the part of the observable xᶜ that this atom carries.
    entries = vector.dual_coefficients[:, 0].conj()
    if isinstance(atom.space, KernelSpace):
        entries = entries @ atom.space.points_of(vector)
    for step, inputs in _undone_steps(atom.space):
        if isinstance(step, Standardize):
            entries = entries * step.scale
        else:  # every delayed copy of a mode is a multiple of one pattern over the channels
            entries = np.linalg.svd(entries.reshape(-1, inputs), full_matrices=False).Vh[0]
    return _normalized(entries)


def eigenfunction_values(
    atom: SpectralAtom, states: FloatArray, names: Names, column: int | None
) -> Array:
    """The eigenfunction at each row of `states`, whose columns have `names`, scaled as a shape."""
    vector = _vector(atom, "eigenfunction", column)
    domain = domain_of(atom.space)
    if domain is not None and domain.summands:
        raise InvalidValueError(
            "atom belongs to a direct sum of feature spaces: take it from one of the summed systems"
        )
    channels = vector.input_dim
    if domain is not None and domain.channels is not None:
        channels = domain.channels
    if states.shape[1] != channels:
        raise InvalidValueError(
            f"states has {states.shape[1]} columns, but the system has {channels} channels: put "
            "one state in each row"
        )
    order = channel_order(names, atom.space.names, "states and the system")
    rows = states if order is None else states[:, order]
    if domain is not None and domain.features is not None:
        dt = domain.dt or check.EPS**0.5  # a step at which any window spans several samples
        if domain.features.memory(dt=dt):
            raise InvalidValueError(
                f"under {domain.features!r} an eigenfunction depends on past states too: "
                "draw its coefficients with plot.mode(atom, kind='eigenfunction')"
            )
        rows = check.real_array(domain.features(rows, dt=dt), "the features of states")
    return _normalized(vector.values(rows)[:, 0])


def has_channels(space: Space) -> bool:
    """Whether the entries of a state mode are the recorded channels, and not features of them."""
    domain = domain_of(space)
    if domain is None:
        return True
    return not domain.summands and len(_undone_steps(space)) == len(steps_of(domain.features))


def _vector(atom: SpectralAtom, kind: Kind, column: int | None) -> Vectors:
    check.instance(SpectralAtom, "operator.spectrum().atoms[0]")(atom, "atom")
    check.one_of(*get_args(Kind))(kind, "kind")
    index = 0 if column is None else check.count(column, "column", minimum=0)
    if index >= atom.multiplicity or (column is None and atom.multiplicity > 1):
        raise InvalidValueError(
            f"atom has multiplicity {atom.multiplicity}, and as many vectors: pass a column from 0 "
            f"to {atom.multiplicity - 1}, not column={column}"
        )
    return (atom.left if kind == "state mode" else atom.right).take(slice(index, index + 1))


def _undone_steps(space: Space) -> list[tuple[FeatureMap, int]]:
    """The scalings and delays that end the features, last first, and each one's input columns."""
    if (domain := domain_of(space)) is None:
        return []
    undone: list[tuple[FeatureMap, int]] = []
    columns = domain.dim
    for step in reversed(steps_of(domain.features)):
        if isinstance(step, Delay):
            columns //= (
                step.cosines or step.memory(dt=check.positive(domain.dt, "the space's dt")) + 1
            )
        elif not isinstance(step, Standardize):
            break
        undone.append((step, columns))
    return undone


def _normalized(values: Array) -> Array:
    """Without the arbitrary factor of an eigenvector, so that like modes get like pictures."""
    sizes = np.abs(values)
    if not sizes.any():
        return values
    # The first large entry sets the phase: the very largest is often one of a tie.
    anchor = np.argmax(sizes >= 0.9 * sizes.max())
    return np.asarray(values / sizes.max() / (values[anchor] / sizes[anchor]))
