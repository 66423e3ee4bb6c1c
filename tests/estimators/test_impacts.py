"""Structures that are struck again and again, and so ring freely for most of a record."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from tests.estimators.reference import assert_within_errors, with_conjugates
from tests.estimators.structures import Structure, flawed_record

FIT = ks.ReducedRank(features=ks.Delay(0.5))


def struck(structure, rng, *, noise):
    """A blow every 10 s, of any strength, in a force that is otherwise faint."""
    blows = np.ones(12_000)
    blows[137::500] = 10 ** rng.uniform(3, 4.5, 24)
    return structure.ambient(rng, len(blows), 0.02, noise, gusts=blows)


@pytest.mark.parametrize("seed", range(3))
def test_the_stretches_between_impacts_give_the_damping_within_a_percent(seed):
    rng = np.random.default_rng(seed)
    structure = Structure.draw(rng, 6, 2, damping=(0.002, 0.003))
    values = struck(structure, rng, noise=1e-3).values
    values[-3:] += values.std() * rng.normal(size=(3, 2))  # as at the edge of a filter
    eigenvalues = FIT(values, dt=0.02).spectrum().eigenvalues
    assert len(eigenvalues) == 12
    assert np.abs(structure.misses(eigenvalues)[1] / structure.poles.real).max() < 0.01


def test_a_mode_that_is_over_soon_after_each_impact_is_kept(rng):
    poles = 2 * np.pi * np.array([2.0, 5.0, 15.0]) * (1j - np.array([0.003, 0.003, 0.02]))
    structure = Structure(poles, rng.normal(size=(3, 2)))
    model = FIT.fit(struck(structure, rng, noise=0.05).values, dt=0.02)
    assert_within_errors(model, with_conjugates(poles), 4)


def test_amplitudes_include_the_moments_after_each_impact(rng):
    poles = 2 * np.pi * np.array([2.0, 5.0, 11.0]) * (1j - 0.008)
    record = struck(structure := Structure(poles, np.ones((3, 1))), rng, noise=0.01)
    model = FIT.fit(record.values, dt=0.02)
    amplitudes = model.amplitudes[structure.misses(model.eigenvalues)[0]]
    assert_allclose(2**0.5 * amplitudes, record.paths.real.std(axis=0), rtol=0.1)


def test_the_accidental_peaks_of_a_burst_do_not_keep_it_in_the_fit():
    rng = np.random.default_rng(9)
    records = (flawed_record("a burst", rng) for _ in range(7))
    assert [len(FIT(record.values, dt=0.02).spectrum()) for record in records] == [4] * 7
