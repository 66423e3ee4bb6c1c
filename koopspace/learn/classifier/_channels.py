"""The units of the channels, and which of them the views read when there are many."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np
from attrs import frozen
from sklearn.utils.extmath import randomized_svd

from koopspace._frozen import HoldsArrays
from koopspace._jobs import run_jobs
from koopspace.learn.classifier._distance import power_sums
from koopspace.learn.classifier._embedding import Embedding
from koopspace.learn.classifier._samples import Samples, leading
from koopspace.learn.classifier._view import MANY_CHANNELS, View, separate_views, windows
from koopspace.typing import FloatArray, IntArray

# A channel is kept if it stands out from the median channel by this share of the best one's lead.
_LEAST_LEAD = 0.25


@final
@frozen(eq=False)
class Channels(HoldsArrays):
    """Standardises series. Of many channels, it keeps the principal axes and then the best ones.

    Attributes
    ----------
    offset, scale
        Each channel's median, and its mean deviation, which is infinite if it is constant.
    mixing
        The matrix from standardised channels to the columns that views read, if there are many.
    """

    offset: FloatArray
    scale: FloatArray
    mixing: FloatArray | None = None

    @staticmethod
    def from_data(collection: Sequence[Samples], targets: FloatArray, n_jobs: int) -> "Channels":
        """For series like these, whose classes are the one-hot `targets`."""
        offset = np.median([np.median(x.values.astype(float), axis=0) for x in collection], axis=0)
        scale = np.mean([np.abs(x.values - offset).mean(axis=0) for x in collection], axis=0)
        units = Channels(offset, np.where(scale > 1e-13 * np.abs(offset), scale, np.inf))
        if len(scale) <= MANY_CHANNELS:
            return units
        pooled = np.concatenate([units(x).values for x in leading(collection)], dtype=np.float64)
        found = randomized_svd(pooled, MANY_CHANNELS, random_state=0)[2]
        axes = np.zeros((len(scale), MANY_CHANNELS))  # a few samples have fewer axes than this
        axes[:, : len(found)] = found.T
        blocks = (slice(at, at + MANY_CHANNELS) for at in range(0, len(scale), MANY_CHANNELS))
        jobs = ((units._only(block, collection), targets) for block in blocks)
        with run_jobs(_relevance, jobs, n_jobs=n_jobs) as results:
            relevance = np.concatenate(list(results))
        lead = relevance - np.median(relevance)
        best = np.argsort(-lead, kind="stable")[:MANY_CHANNELS]
        best = best[lead[best] >= _LEAST_LEAD * lead.max()]
        return attrs.evolve(units, mixing=np.hstack([axes, np.arange(len(scale))[:, None] == best]))

    def __call__(self, series: Samples) -> Samples:
        """`series`, with the columns that views read."""
        values = (series.values - self.offset) / self.scale
        return attrs.evolve(series, values=values if self.mixing is None else values @ self.mixing)

    def columns(self, view: View) -> IntArray:
        """Those of the columns that `view` reads."""
        if self.mixing is None:
            return np.arange(len(self.scale))
        every = np.arange(self.mixing.shape[1])
        return every[:MANY_CHANNELS] if view.channels == "all" else every[MANY_CHANNELS:]

    def _only(self, block: slice, collection: Sequence[Samples]) -> list[Samples]:
        units = Channels(self.offset[block], self.scale[block])
        return [units(attrs.evolve(x, values=x.values[:, block])) for x in collection]


def _relevance(collection: Sequence[Samples], targets: FloatArray) -> FloatArray:
    """How well each channel's own operators separate the classes, in the view that does it best."""
    columns, scores = np.arange(collection[0].values.shape[1]), []
    members = targets / np.sqrt(np.maximum(targets.sum(axis=0), 1))
    for view in separate_views(windows(collection, stretch=False)):
        operators = Embedding.from_data(view, columns, collection).operators(collection)
        entries = operators.reshape(*operators.shape[:2], -1)
        entries = np.concatenate([entries, power_sums(operators)], axis=-1)
        entries -= entries.mean(axis=0)
        between = np.sum(np.tensordot(members.T, entries, 1) ** 2, axis=0)
        explained = between / (np.sum(entries**2, axis=0) + 1e-12)
        # Squares, so that a few telling entries are not lost among the many that chance explains.
        scores.append(np.mean(explained**2, axis=-1))
    return np.asarray(np.max(scores, axis=0))
