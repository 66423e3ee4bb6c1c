"""The step of a pipeline that turns raw series into operators."""

from collections.abc import Sequence
from typing import Self, cast, final

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from koopspace import _checks as check
from koopspace.data import Names, Recording, Steps, first_labels
from koopspace.estimators import Estimator, fit_many
from koopspace.learn._estimator import OPERATOR_COLUMN, SeriesEstimator, numbered
from koopspace.learn._series import RawSeries, read_series, unpadded_length
from koopspace.learn._sklearn import FrameOutput


@final
class OperatorTransformer(FrameOutput, SeriesEstimator):
    """Fit one operator to each raw series, or one for each of several views.

    The result is an array of objects, shaped (series,), or (series, views) for a `ViewSum`.

    Parameters
    ----------
    estimator
        Any `Estimator`, or a list with one for each view. Its fields are nested parameters, such
        as `estimator__rank` and `estimator__features__window`.
    dt
        The seconds between samples. Series with their own rates carry them in a time index or a
        `Recording`, or are given `dt=` in each call.
    channels_first
        Whether each series is (channels, time), as in aeon, and not (time, channels).
    trim
        Whether to cut a constant tail of three or more samples, as padding. NaN is always left out.
    n_jobs
        The number of workers, as in joblib.

    Examples
    --------
    >>> from koopspace.learn import OperatorTransformer
    >>> series = [ks.datasets.Oscillators([hertz]).sample(10, dt=0.1) for hertz in (0.5, 1)]
    >>> operators = OperatorTransformer(ks.ReducedRank(2), dt=0.1).fit_transform(series)
    >>> np.round([operator.spectrum().frequencies.max() for operator in operators], 3)
    array([0.5, 1. ])
    """

    n_channels_: int
    channel_names_: Names

    def __init__(
        self,
        estimator: Estimator | Sequence[Estimator],
        *,
        dt: float | None = None,
        channels_first: bool = False,
        trim: bool = False,
        n_jobs: int | None = -1,
    ) -> None:
        self.estimator: Estimator | Sequence[Estimator] = estimator
        self.dt: float | None = dt
        self.channels_first: bool = channels_first
        self.trim: bool = trim
        self.n_jobs: int | None = n_jobs

    def __sklearn_tags__(self) -> object:
        tags = cast("Tags", super().__sklearn_tags__())
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags

    def fit(self, X: RawSeries, y: object = None, *, dt: Steps = None) -> Self:
        """Note the number and names of the channels. Nothing else is learnt."""
        self._note(self._read(X, dt, needs_dt=False))
        return self

    def fit_transform(
        self, X: RawSeries, y: object = None, *, dt: Steps = None
    ) -> NDArray[np.object_]:
        """`fit`, then `transform`."""
        collection = self._read(X, dt)
        operators = self._operators(collection)
        self._note(collection)
        return operators

    def transform(self, X: RawSeries, *, dt: Steps = None) -> NDArray[np.object_]:
        """The operators of `X`. `dt`, one number or one for each series, replaces `self.dt`."""
        check_is_fitted(self)
        return self._operators(self._read(X, dt, self.n_channels_, self.channel_names_))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """The one name "operator", or view0, view1 and so on."""
        check_is_fitted(self)
        if isinstance(self.estimator, Sequence):
            return numbered("view", len(self.estimator))
        return np.array([OPERATOR_COLUMN], object)

    def _note(self, collection: Sequence[Recording]) -> None:
        self.n_channels_, self.channel_names_ = collection[0].channels, first_labels(collection)

    def _read(
        self,
        X: RawSeries,
        dt: Steps,
        channels: int | None = None,
        names: Names = None,
        *,
        needs_dt: bool = True,
    ) -> list[Recording]:
        return read_series(
            X,
            check.optional(check.positive)(self.dt, "dt") if dt is None else dt,
            channels_first=self.channels_first,
            channels=channels,
            names=names,
            needs_dt=needs_dt,
        )

    def _operators(self, collection: Sequence[Recording]) -> NDArray[np.object_]:
        is_trimmed = check.flag(self.trim, "trim")
        values = [
            series.trimmed(unpadded_length) if is_trimmed else series for series in collection
        ]
        views = self.estimator if isinstance(self.estimator, Sequence) else [self.estimator]
        operators = np.empty((len(values), check.count(len(views), "the number of views")), object)
        for column, estimator in enumerate(views):
            operators[:, column] = fit_many(estimator, values, n_jobs=self.n_jobs)
        return operators if views is self.estimator else operators[:, 0]
