"""version-2-baseline.npz holds `baseline()`, as first written. It must never be rewritten."""

from pathlib import Path

import pytest

import koopspace as ks
from koopspace.monitor import Baseline
from koopspace.storage import load, save
from tests.storage.catalogue import assert_identical

FIXTURE = Path(__file__).with_name("version-2-baseline.npz")


def record(hertz, seed, dt=0.05):
    system = ks.datasets.Oscillators([2, hertz], decay_rates=0.3, diffusion=1, channels=1)
    return ks.Recording(system.sample(300, dt=dt, noise=0.1, rng=seed), dt)


def baseline():
    return Baseline.from_data(record(5, 0))


def at_two_rates():
    fit = ks.ReducedRank(4, features=ks.Delay(1.0, max_frequency=8))
    healthy = [record(5, 0), record(5, 1, dt=0.025)]
    return Baseline.from_data(healthy, estimator=fit, metric=ks.SOT())


@pytest.mark.parametrize("build", [baseline, at_two_rates])
def test_a_loaded_baseline_gives_the_same_verdict(tmp_path, build):
    save(tmp_path / "a.npz", original := build())
    loaded, new = load(tmp_path / "a.npz", expect=Baseline), record(4.98, 2)
    assert_identical(loaded, original)
    assert loaded.test(new).p_value == original.test(new).p_value


def test_the_fixture_still_tells_a_change_from_none():
    loaded = load(FIXTURE, expect=Baseline)
    assert loaded.test(record(4.7, 2)).p_value < 0.01 < loaded.test(record(5, 2)).p_value
