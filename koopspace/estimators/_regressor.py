"""The extension points for estimators."""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Protocol

import attrs
import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import checked, optional
from koopspace.data import Recording, Trajectory, lag_in_samples
from koopspace.estimators._atom_values import in_pieces, with_atom_values
from koopspace.estimators._estimate import Estimate
from koopspace.estimators._model import FittedModel, build_model
from koopspace.estimators._transitions import Transitions
from koopspace.operators import Operator
from koopspace.spaces import CoordinateSpace, FeatureMap, check_feature_map
from koopspace.typing import FloatArray

_check_features = checked(optional(check_feature_map))
_check_estimate = check.instance(Estimate, "Estimate(operator)")


class Estimator(Protocol):
    """Any callable that turns a (time, channels) array, sampled every `dt` s, into an operator."""

    def __call__(self, trajectory: FloatArray, /, *, dt: float) -> Operator:
        """Estimate the transfer operator."""


@frozen(repr=False)
class Regressor(ABC):
    """Base of estimators that work on the transitions of a recording in a space of features.

    A subclass writes `regress`. It then reads every kind of recording, and has `fit`.

    Parameters
    ----------
    features
        The observables, such as a `Delay`. The default is the channels themselves.
    lag
        The operator's step in seconds, rounded to whole samples. The default is one sample.
    center
        Whether to subtract the means of the features before and after a step.

    Examples
    --------
    >>> class LeastSquares(ks.Regressor):
    ...     def regress(self, transitions, space):
    ...         step = np.linalg.lstsq(*transitions.arrays(center=self.center))[0]
    ...         return ks.Estimate(ks.Operator.from_matrix(step, dt=transitions.step, space=space))
    >>> LeastSquares().fit([16, 8, 4, 2], dt=1).forecast([4], steps=2).round(9).tolist()
    [[2.0], [1.0]]
    """

    features: FeatureMap | None = field(default=None, kw_only=True, validator=_check_features)
    lag: float | None = field(
        default=None, kw_only=True, validator=checked(optional(check.positive))
    )
    center: bool = field(default=True, kw_only=True, validator=checked(check.flag))

    @abstractmethod
    def regress(self, transitions: Transitions, space: CoordinateSpace) -> Estimate:
        """The operator for `transitions.step` seconds, where the features span `space`."""

    def __repr__(self) -> str:
        fields = sorted(attrs.fields(type(self)), key=lambda entry: entry.kw_only)
        changed = (f for f in fields if f.repr and getattr(self, f.name) != f.default)
        arguments = ", ".join(f"{f.alias}={getattr(self, f.name)!r}" for f in changed)
        return f"{type(self).__name__}({arguments})"

    def __call__(self, trajectory: Trajectory, /, *, dt: float | None = None) -> Operator:
        """The transfer operator of the system behind `trajectory`.

        Parameters
        ----------
        trajectory
            A (time, channels) or (time,) array or memory map, a frame, an xarray object or a
            `Recording`. A list of them is several trials of one system. No transition crosses
            from one trial to the next, or over a gap.
        dt
            The seconds between samples. It may be left out if `trajectory` carries a clock.

        Returns
        -------
        Operator
            The operator for one lag, on the space of the features. Its atoms carry an `amplitude`
            and other fitted values; with `debias=False`, only those of `fit(...).operator` do.
        """
        return self._operator(Recording.read(trajectory, dt))

    def fit(self, trajectory: Trajectory, /, *, dt: float | None = None) -> FittedModel:
        """The same operator, with standard errors, eigenfunctions, mode shapes and forecasts.

        Parameters
        ----------
        trajectory, dt
            As for calling the estimator, which is itself not changed.

        Returns
        -------
        FittedModel
            Printing it gives the modal table.

        Examples
        --------
        >>> x = ks.datasets.Oscillators([2.0], decay_rates=0.5).sample(5, dt=0.01, noise=0.01)
        >>> ks.ReducedRank().fit(x, dt=0.01).eigenvalues.round(1)
        array([-0.5+12.6j, -0.5-12.6j])
        """
        recording = Recording.read(trajectory, dt)
        return self._model(*self._regressed(recording), recording)

    def _model(self, estimate: Estimate, transitions: Transitions, given: Recording) -> FittedModel:
        model = build_model(estimate, transitions, self.features, given, center=self.center)
        if not len(model.eigenvalues):
            return model
        return with_atom_values(model, transitions, estimate.values)

    def _prepared(self, recording: Recording) -> Recording:
        """The samples to read: none that are interpolated, since those bias plain regression."""
        return recording.unbridged()

    @property
    def _measures_atoms(self) -> bool:
        """Whether a plain call reads the data once more, for the fitted values of its atoms."""
        return True

    def _transitions(self, recording: Recording) -> tuple[Transitions, CoordinateSpace]:
        """The data in feature space, of which nothing has been read yet, and that space."""
        channels, dt, features = recording.channels, recording.dt, self.features
        lag = lag_in_samples(self.lag, dt)
        recording = self._prepared(recording)
        transitions = Transitions.of(recording, features, channels, lag)
        transitions.require(1 + self.center)
        space = CoordinateSpace(channels) if features is None else features.space(channels, dt=dt)
        transitions.dim = space.dim
        return transitions, space.with_names(transitions.recording.names)

    def _operator(self, recording: Recording) -> Operator:
        """The operator, whose atoms carry what the recording says of them if that can be had."""
        estimate, transitions = self._regressed(recording)
        if self._measures_atoms and len(estimate.operator.spectrum()):
            with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
                return self._model(estimate, in_pieces(transitions), recording).operator
        return estimate.operator

    def _regressed(self, recording: Recording) -> tuple[Estimate, Transitions]:
        transitions, space = self._transitions(recording)
        estimate = self.regress(transitions, space)
        _check_estimate(estimate, f"the result of {type(self).__name__}.regress")
        return estimate, transitions
