"""The loss beside POT's PyTorch back end: forward and backward, from matrices to their gradient."""

from functools import partial

import numpy as np
import torch
from ot import sgot

import koopspace as ks
from koopspace.interop import pot
from koopspace.interop.torch import Eigenpairs, TensorOperator, spectral_loss
from tests.benchmarks.harness import Ratio, interleaved


def modes(matrices):
    values, right = torch.linalg.eig(matrices.mT)
    return values, right, torch.linalg.inv(right).mH


def one_by_one(module, matrices, target):
    if matrices.ndim == 2:
        return module.sgot_metric(*modes(matrices), *target)
    return sum(one_by_one(module, matrix, target) for matrix in matrices)


def from_matrices(matrices, target):
    return spectral_loss(TensorOperator.from_ode(matrices), Eigenpairs(*target)).sum()


def from_eigenpairs(matrices, target):
    return spectral_loss(Eigenpairs(*modes(matrices)), Eigenpairs(*target)).sum()


def with_weights(matrices, target):
    weights = torch.ones(matrices.shape[:-1], dtype=matrices.dtype, requires_grad=True)
    return spectral_loss(Eigenpairs(*modes(matrices), weights=weights), Eigenpairs(*target)).sum()


def decomposition_alone(matrices, target):
    return sum(part.abs().sum() for part in modes(matrices))


LOSSES = {
    "from matrices": from_matrices,
    "from eigenpairs": from_eigenpairs,
    "with weights": with_weights,
    "interop.pot": partial(one_by_one, pot),
    "eig and inv alone": decomposition_alone,
}


def backward(loss, matrices, target, calls):
    for _ in range(calls):
        torch.autograd.grad(loss(matrices, target), matrices)


def all_against_all(matrices, target):
    operators = TensorOperator.from_ode(matrices)
    return spectral_loss(operators, operators, pairwise=True).sum()


def larger_jobs(rng):
    matrices = torch.tensor(rng.normal(size=(100, 8, 8)), requires_grad=True)
    losses, target = (all_against_all, partial(one_by_one, sgot)), modes(matrices[0].detach() + 1)
    ours, peer = interleaved(*(partial(backward, loss, matrices, target, 1) for loss in losses))
    yield Ratio("100 against 100 of dimension 8, for each pair", ours / 100**2, peer / 100)

    series = ks.datasets.Oscillators([0.5, 1.2], channels=3).sample(10, dt=0.01)
    series = series + 0.1 * rng.normal(size=(64, *series.shape))
    fit = ks.ReducedRank(4, features=ks.Delay(1.0, max_frequency=3), debias=False)
    fixed, tensor = fit(series[0], dt=0.01), torch.tensor(series, requires_grad=True)

    def fitted(x, target):
        return spectral_loss(
            TensorOperator.from_trajectories(x, estimator=fit, dt=0.01), target
        ).sum()

    ours, peer = interleaved(
        partial(backward, fitted, tensor, fixed, 1),
        lambda: [ks.SGOT()(fit(x, dt=0.01), fixed) for x in series],
    )
    yield Ratio("64 trajectories of 1,000 × 3, beside NumPy's fits with no gradient", ours, peer)


def run():
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    warm = [ks.Operator.from_matrix(m, dt=1) for m in rng.normal(size=(200, 9, 9))]
    ks.SGOT().pairwise(warm)  # loads the compiled solver, as half a second of training does
    for count, dim, target in (1, 8, 1), (64, 8, 15), (1024, 8, None), (1, 64, 1), (64, 64, None):
        matrices = torch.tensor(rng.normal(size=(count, dim, dim)).squeeze(), requires_grad=True)
        fixed, calls = modes(torch.tensor(rng.normal(size=(dim, dim)))), 20 if count == 1 else 1
        losses = [partial(one_by_one, sgot), *LOSSES.values()]
        works = (partial(backward, loss, matrices, fixed, calls) for loss in losses)
        peer, *times = interleaved(*works, repeats=9 if count * dim < 1000 else 2)
        for name, ours in zip(LOSSES, times, strict=True):
            goal = target if name.startswith("from") else None
            yield Ratio(f"{count} of dimension {dim}, {name}", ours / calls, peer / calls, goal)
    yield from larger_jobs(rng)
