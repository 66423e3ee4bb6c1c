"""Every domain object survives pickle and deepcopy, and is still immutable afterwards."""

import copy
import enum
import pickle
from functools import cache

import attrs
import numpy as np
import pydantic
import pytest

import koopspace as ks
from koopspace import datasets
from koopspace.learn import two_sample_test
from tests.storage.catalogue import (
    assert_identical,
    configured,
    kernel_operator,
    parts,
    public_classes,
    systems,
)
from tests.systems import simple_system

COPIERS = {
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
    "pickle 5": lambda value: pickle.loads(pickle.dumps(value, protocol=5)),
    "deepcopy": copy.deepcopy,
    "copy": copy.copy,
}


def frequency_gap(a, b):
    return abs(a.frequency - b.frequency)


@cache
def everything():
    rng, metric, fit = np.random.default_rng(0), ks.SGOT(), ks.ReducedRank(2)
    a, b, reports = simple_system(rng, 4, 2), simple_system(rng, 4, 3), []
    oscillators = datasets.Oscillators([0.5], channels=2, diffusion=0.1)
    in_kernel = [kernel_operator(rng, ks.KernelSpace(ks.GaussianKernel(1.0)))]
    series = oscillators.sample(20, dt=0.1)
    return [
        *(value for values in configured().values() for value in values),
        *systems(),
        ks.FunctionCost(frequency_gap, claims=ks.Law.SYMMETRIC),
        ks.Reads.EIGENVALUES | ks.Reads.ATOMS,
        ks.Symmetry.CONJUGATION,
        ks.Recording(series, dt=0.1, channels=["x", "y"]),
        ks.FunctionFeatures(lambda rows: rows**2),
        ks.AtomPairs.between(a.spectrum(), b.spectrum()),
        metric.transport(a, b),
        metric.transport(a, b).moves[0],
        metric.index([a, b]).query([a], k=1),
        fit.fit(series, dt=0.1),
        ks.Recording(series, times=np.arange(200) ** 1.2, channels=["a", "b"], inputs=series),
        ks.Estimate(fit(series, dt=0.1), standard_errors=[0.1, 0.1]),
        ks.noise_floor(fit, series, dt=0.1, metric=metric),
        ks.barycenter([a, simple_system(rng, 4, 2)], callback=reports.append),
        reports[0],
        ks.distance_gradient(a, b),
        ks.SGOT(unmatched=1).transport(a, b).appeared[0],
        ks.compress(ks.barycenter(in_kernel), points=8, moves=1),
        two_sample_test([a, b], [b, a], permutations=9),
        oscillators,
        datasets.LinearSystem([[-1.0]], readout=[[1.0], [2.0]]),
        datasets.OrnsteinUhlenbeck(),
        datasets.DoubleWell(),
        datasets.VanDerPol(),
        datasets.Lorenz(),
    ]


def test_every_public_class_is_tried():
    assert public_classes(ks, datasets) - set(map(type, parts(everything()))) == set()


@pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)
def test_a_copy_is_identical_and_immutable(copier):
    for original in everything():
        duplicate = copier(original)
        assert_identical(duplicate, original)
        if type(original).__eq__ is not object.__eq__:
            assert (duplicate, hash(duplicate)) == (original, hash(original))
        for part in parts(duplicate):
            assert not isinstance(part, list | dict | set), f"{original!r} holds a mutable {part!r}"
            if attrs.has(type(part)):
                with pytest.raises(AttributeError):
                    setattr(part, next((f.name for f in attrs.fields(type(part))), "other"), None)
            elif type(part).__module__.startswith("koopspace"):
                assert isinstance(part, enum.Enum), f"{type(part)} is not a frozen class"


@pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)
def test_a_copied_system_is_at_zero_from_its_original(copier):
    for original in systems():
        assert ks.SGOT()(copier(original), original) == 0.0


@pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)
def test_a_copied_index_finds_the_same_neighbours(rng, copier):
    collection = [simple_system(rng, 4, 2) for _ in range(5)]
    index = ks.SGOT().index(collection)
    assert_identical(copier(index).query(collection, k=2), index.query(collection, k=2))


@pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)
def test_a_copied_spec_is_equal_and_frozen(copier):
    for kind, values in configured().items():
        duplicate = copier(kind.from_object(values[0]))
        assert duplicate.build() == values[0]
        with pytest.raises(pydantic.ValidationError, match="frozen"):
            duplicate.root = {}
