"""`spectrum()` beside `scipy.linalg.eig`, and how often it finds the true Jordan blocks."""

import warnings
from functools import partial

import numpy as np
import scipy.linalg

import koopspace as ks
from koopspace.errors import ConditioningWarning
from tests.benchmarks.harness import Figure, Ratio, duration, interleaved
from tests.spectra.matrices import (
    birth_death,
    grcar,
    has_structure,
    in_random_basis,
    jordan,
    random_structure,
)
from tests.systems import gaussian

CASES = 1000


def spectrum(matrix):
    return ks.Operator.from_matrix(matrix, dt=1.0).spectrum()


def against_eig(work, matrices, *, target=None, repeats=3):
    ours, peer = interleaved(
        lambda: [spectrum(m) for m in matrices],
        lambda: [scipy.linalg.eig(m, left=True) for m in matrices],
        repeats=repeats,
    )
    count = len(matrices)
    return Ratio(f"{work}, against eig(left=True)", ours / count, peer / count, target)


def hard_matrices(rng, size):
    yield "Grcar", grcar(size)
    yield "birth–death chain", birth_death(size)
    yield "dense, rank 5", rng.normal(size=(size, 5)) @ rng.normal(size=(5, size))
    for name, core in [
        ("two eigenvalues", np.diag(np.repeat([0.5, 0.9], size // 2))),
        ("every eigenvalue double", np.kron(np.eye(2), rng.normal(size=(size // 2, size // 2)))),
        ("5-blocks at one eigenvalue", jordan(0.9, *[5] * (size // 5))),
    ]:
        yield name, in_random_basis(rng, core, condition=10)


def run():
    rng = np.random.default_rng(20_260)
    for real, field in [(True, "real"), (False, "complex")]:
        found = 0
        for _ in range(CASES):
            matrix, atoms = random_structure(rng, real=real)
            measure = spectrum(matrix)
            blocks = [atom.jordan_blocks for atom in measure.atoms]
            found += has_structure(np.exp(measure.eigenvalues), blocks, atoms)
        work = f"Jordan blocks up to 6, bases of condition 100, {field}"
        yield Figure(work, f"{found} of {CASES} right (target 98%)", found < 0.98 * CASES)
        generic = gaussian(rng, (1, 500, 500), real)
        yield against_eig(f"generic 500 × 500, {field}", generic, target=1 / 1.5)
    yield against_eig("generic 8 × 8", rng.normal(size=(300, 8, 8)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConditioningWarning)
        pairs = zip(hard_matrices(rng, 200), hard_matrices(rng, 400), strict=True)
        for (name, small), (_, large) in pairs:
            ratio = against_eig(name, [large], repeats=1)
            growth = ratio.ours / interleaved(partial(spectrum, small), repeats=3)[0]
            value = (
                f"{duration(ratio.ours)} at 400 × 400, {ratio.ours / ratio.peer:.1f} times eig and "
                f"{growth:.1f} times 200 × 200 (cubic is 8, quartic 16)"
            )
            yield Figure(name, value, growth > 12)
