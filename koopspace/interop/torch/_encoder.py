"""Learning one nonlinear feature map for a collection, with the VAMP-2 score."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import final

import numpy as np
import torch
from attrs import frozen
from numpy.typing import NDArray

from koopspace import _checks as check
from koopspace.data import (
    Collection,
    Recording,
    Steps,
    nearest_whole,
    read_collection,
    real_rows,
    trial_chunks,
)
from koopspace.errors import InvalidValueError
from koopspace.features import Network, Standardize
from koopspace.spaces import FeatureMap
from koopspace.typing import FloatArray, IntArray, Seed

# Added to each covariance, as a share of the mean variance of the features.
_RIDGE = 1e-4
_SYSTEMS_IN_BATCH = 8

_step_size = check.number_where(lambda rate: 0 < rate <= 1, "above 0 and at most 1")


def train_encoder(
    collection: Collection,
    *,
    dim: int,
    dt: Steps = None,
    lag: float | None = None,
    after: FeatureMap | None = None,
    hidden: Iterable[int] = (32, 32),
    iterations: int = 500,
    batch_size: int = 1024,
    learning_rate: float = 1e-2,
    rng: Seed = 0,
) -> Network:
    """Train one network whose `dim` outputs are as predictable as possible in every recording.

    Adam maximises the VAMP-2 score ‖C_xx^(−1/2) C_xy C_yy^(−1/2)‖² of the centred features (Mardt,
    Pasquali, Wu and Noé, 2018), averaged over recordings. Each recording has its own covariances,
    so the encoder gains nothing by telling them apart, and opposite dynamics do not cancel.

    Parameters
    ----------
    collection
        A list of recordings, or a (series, time, channels) array. A member that is itself a list
        holds trials of one system, which are scored together.
    dim
        The number of features.
    dt
        The seconds between samples: one number, or one for each recording. It may be left out for
        pandas objects with a time index.
    lag
        How far ahead to predict, in seconds, rounded to whole samples. The default is the largest
        `dt`. A lag near the time scales of interest separates slow processes from fast ones best.
    after
        A map to apply first, such as a `Delay`. Use the result as `after >> encoder`.
    hidden
        The widths of the hidden layers.
    iterations, batch_size, learning_rate
        The number of steps, the transitions in each, and the first step size, which falls to zero.
    rng
        The seed. PyTorch's own random state is neither read nor changed.

    Returns
    -------
    Network
        A plain NumPy feature map, whose outputs have mean 0 and covariance I over the collection.

    Examples
    --------
    >>> from koopspace.interop.torch import train_encoder
    >>> series = ks.datasets.VanDerPol().sample(20, dt=0.1)
    >>> train_encoder([series], dim=3, dt=0.1, hidden=[8], iterations=5)
    Network(<2 → 8 → 3>)
    """
    widths = [
        check.count(width, f"hidden[{index}]")
        for index, width in enumerate(check.items(hidden, "hidden"))
    ]
    dim, iterations = check.count(dim, "dim"), check.count(iterations, "iterations")
    # A covariance from few transitions makes any features look predictable.
    least = 16 * dim
    batch_size = check.count(batch_size, f"batch_size, for dim={dim},", minimum=least)
    learning_rate = _step_size(learning_rate, "learning_rate")
    random = check.generator(rng, "rng")
    pairs = _Pairs.of(
        read_collection(collection, after=after, dt=dt, needs_dt=True),
        after,
        check.optional(check.positive)(lag, "lag"),
    )
    systems = min(len(pairs.lags), _SYSTEMS_IN_BATCH, batch_size // least)

    with _training_mode():
        layers = [_layer(*shape, random) for shape in pairwise([pairs.rows.shape[1], *widths, dim])]
        optimizer = torch.optim.Adam([part for layer in layers for part in layer], learning_rate)
        for iteration in range(iterations):
            optimizer.param_groups[0]["lr"] = learning_rate * (1 - iteration / iterations)
            optimizer.zero_grad()
            features = torch.from_numpy(pairs.draw(systems, batch_size // systems, random))
            for index, (weight, bias) in enumerate(layers):
                features = (features.tanh() if index else features) @ weight + bias
            torch.autograd.backward(-_vamp_score(features.double()))
            optimizer.step()
    weights, biases = zip(
        *((w.detach().numpy(), b.detach().numpy()) for w, b in layers), strict=True
    )
    return _with_scalings(Network(weights, biases), pairs)


@final
@frozen(eq=False)
class _Pairs:
    """The transitions of a collection: system s goes from `rows[starts[s]]` on by `lags[s]` rows.

    The rows have been through `scaling`.
    """

    rows: FloatArray
    starts: Sequence[IntArray]
    lags: Sequence[int]
    scaling: Standardize

    @staticmethod
    def of(
        recordings: Sequence[Recording], after: FeatureMap | None, lag: float | None
    ) -> "_Pairs":
        lag = lag or max(recording.dt for recording in recordings)
        lags = [nearest_whole(lag / recording.dt) for recording in recordings]
        chunks: list[FloatArray] = []
        starts, end = [], 0
        for index, (recording, steps) in enumerate(zip(recordings, lags, strict=True)):
            spans = []
            for trial in recording.trials:
                begin = end
                for chunk in trial_chunks(trial, after=after, dt=recording.dt):
                    chunks.append(real_rows(chunk, trial.name))
                    end += len(chunk)
                spans.append(np.arange(begin, max(begin, end - steps)))
            starts.append(np.concatenate(spans))
            if steps < 1 or len(starts[-1]) < 2:
                raise InvalidValueError(
                    f"lag={lag:g} is {steps} samples of collection[{index}], which leaves it no "
                    f"transitions to learn from: give a lag in seconds, from dt={recording.dt:g} "
                    "to well under the length of the series"
                )
        rows = np.concatenate(chunks)
        if not np.ptp(rows, axis=0).any():
            raise InvalidValueError("collection is constant, so it has no dynamics to learn")
        scaling = Standardize.from_data(recordings, after=after)
        rows -= scaling.offset.real
        rows /= scaling.scale
        return _Pairs(rows, starts, lags, scaling)

    def draw(self, systems: int, size: int, random: np.random.Generator) -> NDArray[np.float32]:
        """(2, systems, size, channels) rows: before and after `size` transitions of each system."""
        chosen = random.choice(len(self.lags), systems, replace=False)
        before = np.array([random.choice(self.starts[system], size) for system in chosen])
        after = before + np.array([[self.lags[system]] for system in chosen])
        return np.asarray(self.rows[np.array([before, after])], np.float32)


@contextmanager
def _training_mode() -> Iterator[None]:
    """Gradients on and one CPU thread, whatever the caller has set.

    Threads only slow products this small, and would make the result depend on the machine.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.device("cpu"):
            yield
    finally:
        torch.set_num_threads(threads)


def _layer(inputs: int, outputs: int, random: np.random.Generator) -> tuple[torch.Tensor, ...]:
    weight = random.normal(scale=1 / math.sqrt(inputs), size=(inputs, outputs))
    # With zero biases a network of tanh is an odd function, and is slow to learn an even one.
    bias = random.normal(scale=0.5, size=outputs)
    return tuple(torch.tensor(x, dtype=torch.float32, requires_grad=True) for x in (weight, bias))


def _vamp_score(features: torch.Tensor) -> torch.Tensor:
    """The mean score of (2, systems, transitions, dim) features before and after the lag."""
    size, dim = features.shape[-2:]
    # The variance over all systems: features that barely move within each one must not score.
    ridge = _RIDGE * features.reshape(-1, dim).var(dim=0).mean() + 1e-30
    centred = (features - features.mean(dim=2, keepdim=True)) / math.sqrt(size)
    covariances = centred.mT @ centred + ridge * torch.eye(dim, dtype=features.dtype)
    before, after = torch.linalg.cholesky(covariances)
    whitened = torch.linalg.solve_triangular(before, centred[0].mT @ centred[1], upper=False)
    score: torch.Tensor = torch.linalg.solve_triangular(after, whitened.mT, upper=False)
    return score.square().sum() / len(score)


def _with_scalings(network: Network, pairs: _Pairs) -> Network:
    """`network`, with the scaling of its inputs and a whitening of its outputs folded in."""
    pieces = np.array_split(pairs.rows, math.ceil(len(pairs.rows) / 2**14))
    outputs = np.concatenate([network(piece, dt=1) for piece in pieces])
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(outputs.T, bias=True)))
    # Outputs that depend on the others stay small: their remainder is rounding.
    whitener = axes / np.sqrt(np.maximum(variances, 1e-10 * variances[-1]))
    weights, biases = list(network.weights), list(network.biases)
    weights[-1], biases[-1] = weights[-1] @ whitener, (biases[-1] - outputs.mean(axis=0)) @ whitener
    weights[0] = weights[0] / pairs.scaling.scale[:, None]
    biases[0] = biases[0] - pairs.scaling.offset.real @ weights[0]
    return Network(weights, biases, channel_names=pairs.scaling.channel_names)
