"""What a fitted model knows about each atom, as further columns of its operator's spectrum."""

import math

import attrs
import numpy as np

from koopspace.data import Recording
from koopspace.estimators._model import FittedModel, in_order
from koopspace.estimators._transitions import Transitions
from koopspace.spectra import SpectralMeasure
from koopspace.typing import Array, FloatArray, IntArray

_LEVELS = (np.arange(16) + 0.5) / 16

MAX_VALUES = 2**15
"""The eigenfunctions of a longer recording are read at a sample of its times."""

_STRETCHES = 32

# Eigenfunctions that are dependent to this many digits have a coupling of π/2.
_DEPENDENT = 1e-14

# A shear within this many standard errors of zero is zero.
_CLEAR = 2.5
# This share of its frequency is added to the width of a line, since a limit cycle has none.
_LEAST_WIDTH = 0.02
# A mode keeps time if its phase over the whole recording is known to so many radians.
_STEADY_PHASE = 0.3


def with_atom_values(
    model: FittedModel, transitions: Transitions, values: Array | None
) -> FittedModel:
    """`model`, whose atoms carry what was measured on its `transitions`, or in these `values`."""
    runs = _eigenfunctions(model, transitions) if values is None else [values]
    values, ends = np.concatenate(runs), np.cumsum([len(run) for run in runs]) - 1
    spectrum = model.operator.spectrum()
    starts, sizes = spectrum.table.directions.starts, spectrum.multiplicities
    coupling, quantiles = _statistics(values, spectrum)
    # Such a phase leaves no room for a change of frequency, and sensor noise would feign one.
    duration = transitions.count * transitions.recording.dt
    keeps_time = np.abs(model.standard_errors[starts].imag) * duration < _STEADY_PHASE
    shapes = model.modes[starts].astype(complex)
    for atom in np.flatnonzero(sizes > 1).tolist():
        span = spectrum.table.directions.span(atom)
        terms = model.amplitudes[span, None] * model.modes[span]
        shapes[atom] = np.linalg.svd(terms, full_matrices=False)[2][0]
    columns: dict[str, Array] = {
        "amplitude": np.hypot.reduceat(model.amplitudes, starts) / np.sqrt(sizes),
        "coupling": coupling,
        "value_quantiles": quantiles,
        "shear": np.where(keeps_time, 0, _shear(values, ends, spectrum)),
        "standard_error": model.standard_errors[starts],
        "sensor_shape": in_order(shapes, model.names, transitions.recording.names),
    }
    if spectrum.partners is not None:  # rounding must not tell two conjugates apart
        first = np.minimum(np.arange(len(spectrum)), spectrum.partners)
        columns = {name: column[first] for name, column in columns.items()}
        is_second = first != np.arange(len(spectrum))
        columns["sensor_shape"][is_second] = columns["sensor_shape"][is_second].conj()
    known = {name: column for name, column in columns.items() if np.isfinite(column).all()}
    return attrs.evolve(model, operator=model.operator.with_columns(**known))


def in_pieces(transitions: Transitions) -> Transitions:
    """The same transitions in short runs, so that measuring them needs less memory than a fit."""
    return _pieces(transitions, MAX_VALUES, share=1.0)


def _pieces(transitions: Transitions, rows: int, share: float) -> Transitions:
    """Runs of about `rows` transitions, of which a `share` is kept at even intervals."""
    if transitions.count <= MAX_VALUES:
        return transitions
    reach = transitions.memory + transitions.lag
    size = max(rows, 4 * reach)
    runs = [(run, at) for run in transitions.trials for at in range(0, len(run) - reach, size)]
    count = math.ceil(share * len(runs))
    kept = (runs[(2 * index + 1) * len(runs) // (2 * count)] for index in range(count))
    cuts = (run.cut(start, min(start + size + reach, len(run))) for run, start in kept)
    recording = Recording.of_runs(cuts, like=transitions.recording)
    return attrs.evolve(transitions, recording=recording, energies={})


def _eigenfunctions(model: FittedModel, transitions: Transitions) -> list[Array]:
    """Runs of their (rows, modes) values at the start of each transition, or of a sample."""
    sample = _pieces(transitions, MAX_VALUES // _STRETCHES, MAX_VALUES / transitions.count)
    chunks = sample.values(model.operator.factors.right)
    # The model has rescaled them, and a Jordan part is given in the spectrum's own scales.
    unmixing = model.operator.spectrum().left.inner(model.operator.factors.right)
    scales = np.diag(unmixing @ model._eigenfunctions.matrix)
    return [model._eigenfunctions(rows[: -sample.lag]) / scales for rows, _ in chunks]


def _statistics(values: Array, spectrum: SpectralMeasure) -> tuple[FloatArray, FloatArray]:
    """The coupling and the quantiles of each atom, whatever basis its eigenfunctions come in."""
    stack = spectrum.table.directions
    peaks = np.abs(values).max(axis=0)  # the squares themselves could overflow
    sizes = peaks * np.sqrt(np.mean(np.abs(values / peaks) ** 2, axis=0))
    values, within = values / sizes, np.zeros(len(spectrum))
    spans = {atom: stack.span(atom) for atom in np.flatnonzero(stack.ranks > 1).tolist()}
    for atom, span in spans.items():
        basis, triangle = np.linalg.qr(values[:, span])
        values[:, span] = basis * np.sqrt(len(values))
        if (nilpotent := spectrum.table.nilpotents.get(atom)) is not None:
            # Two modes that one feeds at the rate ‖N‖ have tan(coupling) = ‖N‖ / their gap. Those
            # in a Jordan block were too near to be told apart, so their decay rate stands for it.
            triangle = triangle * (sizes[span] / sizes[span].max())
            feed = np.linalg.norm(triangle @ nilpotent @ np.linalg.pinv(triangle), 2)
            within[atom] = math.tan(math.atan2(feed, abs(spectrum.decay_rates[atom])))
    variances, axes = np.linalg.eigh(values.conj().T @ values / len(values))
    root = axes / np.sqrt(np.maximum(variances, _DEPENDENT))  # of the inverse correlation matrix
    squares = np.sum(np.abs(root[stack.starts]) ** 2, axis=1)
    for atom, span in spans.items():
        squares[atom] = np.linalg.norm(root[span], 2) ** 2
    powers = np.add.reduceat(np.abs(values.T) ** 2, stack.starts) / stack.ranks[:, None]
    powers.sort(axis=1)
    quantiles = np.sqrt(powers[:, (_LEVELS * len(values)).astype(int)])
    return np.arctan(np.sqrt(np.maximum(squares - 1, 0) + within**2)), quantiles


def _shear(values: Array, ends: IntArray, spectrum: SpectralMeasure) -> FloatArray:
    """How each simple oscillation speeds up as it swells, in widths of its line, as an angle.

    A step is fitted as z ↦ z (a + b u), where u is |z|² at unit variance. Then Im(b / a) is the
    further turn for one unit of u, and the angle of a is the turn of the eigenvalue itself. No step
    starts at the `ends` of runs.
    """
    shear = np.zeros(len(spectrum))
    turns = (spectrum.multiplicities == 1) & (spectrum.eigenvalues.imag != 0)
    if not turns.any() or len(starts := np.delete(np.arange(len(values)), ends)) < 2:
        return shear
    z, eigenvalues = values.T[spectrum.table.directions.starts[turns]], spectrum.eigenvalues[turns]
    z = z / np.abs(z).max(axis=1, keepdims=True)
    now = z.take(starts, axis=1)
    power, products = np.abs(now) ** 2, z.take(starts + 1, axis=1) * now.conj()
    total = power.sum(axis=1)
    swell = power - (np.vecdot(power, power) / total)[:, None]
    a = products.sum(axis=1) / total
    # ā stands for 1 / a, so that rows which do not follow each other give zero.
    turned = (products * a.conj()[:, None]).imag
    spread = np.vecdot(power, swell**2) + _DEPENDENT * total
    slope = np.vecdot(swell, turned) / spread
    scores = swell * (turned - slope[:, None] * power * swell)
    chance = _CLEAR**2 * np.vecdot(scores, scores) / spread**2
    # Breiman's garrote: linear systems get zero, and not noise that would blur their distances.
    slope *= np.maximum(slope**2 - chance, 0) / np.maximum(slope**2, 1e-300)
    widths = np.abs(np.angle(a)) * (np.abs(eigenvalues.real / eigenvalues.imag) + _LEAST_WIDTH)
    shear[turns] = np.arctan2(slope * power.std(axis=1) * np.sign(eigenvalues.imag), widths)
    return shear
