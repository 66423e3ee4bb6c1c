"""What a fitted model knows about each atom, as further columns of its operator's spectrum."""

import attrs
import numpy as np

from koopspace.data import Recording, channel_order
from koopspace.estimators._model import FittedModel
from koopspace.estimators._transitions import Transitions
from koopspace.spectra import SpectralMeasure
from koopspace.typing import Array, FloatArray

_LEVELS = (np.arange(16) + 0.5) / 16

# Longer recordings are sampled, which leaves an error of about 0.5% in a correlation or a quantile.
_MAX_ROWS = 2**15

# Eigenfunctions that are dependent to this many digits have a coupling of π/2.
_DEPENDENT = 1e-14


def with_atom_values(model: FittedModel, transitions: Transitions) -> FittedModel:
    """`model`, whose operator's atoms carry what was measured on its `transitions`."""
    spectrum = model.operator.spectrum()
    starts, sizes = spectrum.table.directions.starts, spectrum.multiplicities
    coupling, quantiles = _statistics(_eigenfunctions(model, transitions), spectrum)
    shapes = model.modes[starts].astype(complex)
    for atom in np.flatnonzero(sizes > 1).tolist():
        span = spectrum.table.directions.span(atom)
        terms = model.amplitudes[span, None] * model.modes[span]
        shapes[atom] = np.linalg.svd(terms, full_matrices=False)[2][0]
    order = channel_order(model.names, transitions.recording.names, "the model and its data")
    columns: dict[str, Array] = {
        "amplitude": np.hypot.reduceat(model.amplitudes, starts) / np.sqrt(sizes),
        "coupling": coupling,
        "value_quantiles": quantiles,
        "standard_error": model.standard_errors[starts],
        "sensor_shape": shapes if order is None else shapes[:, order],
    }
    if spectrum.partners is not None:  # rounding must not tell two conjugates apart
        first = np.minimum(np.arange(len(spectrum)), spectrum.partners)
        columns = {name: values[first] for name, values in columns.items()}
        is_second = first != np.arange(len(spectrum))
        columns["sensor_shape"][is_second] = columns["sensor_shape"][is_second].conj()
    known = {name: values for name, values in columns.items() if np.isfinite(values).all()}
    return attrs.evolve(model, operator=model.operator.with_columns(**known))


def in_pieces(transitions: Transitions) -> Transitions:
    """The same transitions in short runs, so that measuring them needs less memory than a fit."""
    reach = transitions.memory + transitions.lag
    size = max(_MAX_ROWS, 4 * reach)
    if transitions.count <= size:
        return transitions
    runs = (
        trial.cut(start, min(start + size + reach, len(trial)))
        for trial in transitions.trials
        for start in range(0, len(trial) - reach, size)
    )
    recording = Recording.of_runs(runs, like=transitions.recording)
    return attrs.evolve(transitions, recording=recording, energies={})


def _eigenfunctions(model: FittedModel, transitions: Transitions) -> Array:
    """Their (rows, modes) values at the start of each transition, or of a sample of them."""
    share, rng, parts = _MAX_ROWS / transitions.count, np.random.default_rng(0), []
    for scores, _ in transitions.values(model.operator.factors.right):
        rows = scores[: -transitions.lag]
        parts.append(rows if share >= 1 else rows[rng.random(len(rows)) < share])
    return model._eigenfunctions(np.concatenate(parts))


def _statistics(values: Array, spectrum: SpectralMeasure) -> tuple[FloatArray, FloatArray]:
    """The coupling and the quantiles of each atom, whatever basis its eigenfunctions come in."""
    stack = spectrum.table.directions
    values = values / np.sqrt(np.mean(np.abs(values) ** 2, axis=0))
    spans = {atom: stack.span(atom) for atom in np.flatnonzero(stack.ranks > 1).tolist()}
    for span in spans.values():
        values[:, span] = np.linalg.qr(values[:, span])[0] * np.sqrt(len(values))
    variances, axes = np.linalg.eigh(values.conj().T @ values / len(values))
    root = axes / np.sqrt(np.maximum(variances, _DEPENDENT))  # of the inverse correlation matrix
    squares = np.sum(np.abs(root[stack.starts]) ** 2, axis=1)
    for atom, span in spans.items():
        squares[atom] = np.linalg.norm(root[span], 2) ** 2
    powers = np.add.reduceat(np.abs(values.T) ** 2, stack.starts) / stack.ranks[:, None]
    powers.sort(axis=1)
    quantiles = np.sqrt(powers[:, (_LEVELS * len(values)).astype(int)])
    return np.arctan(np.sqrt(np.maximum(squares - 1, 0))), quantiles
