"""Public recordings, against what is known of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from tests.estimators import studies


def test_a_steel_frame_needs_no_settings(public_data):
    data = public_data("WeimarFrame")
    is_found, damping, extra = studies.steel_frame(data)
    assert is_found.mean() >= 0.97
    assert np.nanmedian(damping / data["damping_ratio"]) == pytest.approx(1, abs=0.2)
    assert np.nanmax(damping) / np.nanmin(damping) < 1.05  # the frame has one damping ratio
    assert extra.max() <= 1


@pytest.mark.parametrize("months", [12, 24, 48])
def test_el_nino_has_one_period_and_lifetime_under_any_window(months, public_data):
    model = ks.ReducedRank(features=ks.Delay(months)).fit(public_data("Climate")["nino3"], dt=1)
    (mode,) = model.to_frame().itertuples()
    assert 38 < 1 / mode.frequency < 47
    assert 9 < 1 / mode.decay_rate < 19


def test_the_alpha_rhythm_has_its_damping(public_data):
    x = public_data("RestingEEG")["eyes_closed"][:, 61]
    table = ks.ReducedRank.from_data([x], dt=1 / 160).fit(x, dt=1 / 160).to_frame()
    alpha = table.loc[table.amplitude.idxmax()]
    assert alpha.frequency == pytest.approx(10, abs=0.1)
    assert 2.1 < alpha.decay_rate < 2.5


def test_the_cylinder_wake_sheds_at_its_strouhal_number(public_data):
    x = public_data("CylinderWakeRe100")["X"].reshape(150, -1)
    shedding = ks.ReducedRank(2)(x, dt=0.1).spectrum().frequencies.max()
    assert shedding == pytest.approx(0.15, abs=0.003)
    # A periodic wake has its harmonics at whole multiples, which a blended mode would miss.
    found = ks.ReducedRank()(x, dt=0.1).spectrum().frequencies
    assert np.abs(found - 2 * shedding).min() < 5e-4


def test_alanine_dipeptide_is_between_tica_and_its_long_lag_limit(public_data):
    from deeptime.decomposition import TICA

    data = public_data("AlanineDipeptide")
    angles = np.hstack([np.sin(data["X"]), np.cos(data["X"])])
    runs = np.split(angles, data["lengths"].cumsum()[:-1])
    plain, debiased = (
        1 / ks.ReducedRank(2, lag=10, **options)(runs, dt=1).spectrum().decay_rates
        for options in ({"debias": False, "ridge": 1e-9}, {})
    )
    assert_allclose(plain, TICA(lagtime=10).fit_fetch(runs).timescales(2), rtol=0.03)
    assert_allclose(plain, [197, 5.9], rtol=0.03)
    assert 197 < debiased[0] < 250


def test_a_robot_arm_has_its_two_lightly_damped_modes(public_data):
    data = public_data("RobotArm")
    recording = ks.Recording(data["y"], dt=1, inputs=data["u"])
    table = ks.ReducedRank.from_data([recording]).fit(recording).to_frame()
    modes = table.iloc[np.abs(table.frequency.to_numpy()[:, None] - [0.058, 0.127]).argmin(axis=0)]
    assert_allclose(modes.frequency, [0.058, 0.127], atol=5e-4)
    assert_allclose(modes.damping_ratio, [0.0025, 0.0046], rtol=0.2)


@pytest.fixture
def ice_core(public_data):
    data = public_data("Climate")
    return ks.Recording(data["edc_deuterium"][::-1], times=-data["edc_age_yr"][::-1] / 1000)


def test_an_ice_core_at_its_own_ages_has_its_two_strong_orbital_lines(ice_core):
    table = ks.ReducedRank.from_data([ice_core]).fit(ice_core).to_frame()
    assert_allclose(sorted(1 / table.frequency[table.frequency > 0]), [41, 100], rtol=0.05)


def test_regression_on_an_ice_core_shows_three_orbital_periods(ice_core):
    estimator = ks.ReducedRank(10, features=ks.Delay(200, max_frequency=1 / 15), debias=False)
    frequencies = estimator(ice_core).spectrum().frequencies
    for period in (100, 41, 23):
        assert np.abs(frequencies * period - 1).min() < 0.05
