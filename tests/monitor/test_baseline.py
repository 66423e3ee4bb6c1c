import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace import storage
from koopspace.monitor import Baseline
from koopspace.monitor._comparison import on_a_line
from koopspace.monitor._prediction import chances
from tests.monitor import studies
from tests.monitor.studies import DT, HERTZ, SHAPES, ambient, beam


@pytest.fixture(scope="module")
def baseline():
    rng = np.random.default_rng(1)
    return Baseline.from_data([beam(rng) for _ in range(5)])


def strongest(verdict):
    finding = verdict.findings[0]
    assert verdict.p_value == finding.p_value < 0.01
    return finding.kind, finding.mode and round(finding.mode.frequency)


def test_with_one_earlier_record_the_chance_is_that_of_welchs_test():
    estimates = on_a_line(np.array([[0.0, 1.3]]), np.array([[0.09, 0.16]]))
    size = estimates.freedom[0, 0] + 1
    deviations = np.sqrt(size * estimates.variances[0])
    welch = scipy.stats.ttest_ind_from_stats(
        0, deviations[0], size, 1.3, deviations[1], size, equal_var=False
    )
    assert_allclose(chances(estimates, estimates.of(slice(1))), welch.pvalue)


def test_where_records_vary_far_more_than_their_errors_it_is_students_prediction_interval(rng):
    values = np.append(rng.normal(size=8), 3.0)
    estimates = on_a_line(values[None], np.full((1, 9), 1e-4))
    t = (values[-1] - values[:-1].mean()) / (values[:-1].std(ddof=1) * np.sqrt(1 + 1 / 8))
    expected = 2 * scipy.stats.t.sf(t, 7)
    assert_allclose(chances(estimates, estimates.of(slice(8))), expected, rtol=0.05)


def test_the_mode_that_changed_is_named_with_how_it_changed(baseline, rng):
    shifted = baseline.test(beam(rng, scale=np.array([1, 0.97, 1])))
    assert strongest(shifted) == ("frequency", 5)
    assert shifted.findings[0].change == pytest.approx(-0.15, abs=0.05)
    assert {round(f.mode.frequency) for f in shifted.responsible(level=0.01) if f.mode} == {5}
    assert "frequency" in str(shifted).splitlines()[2]
    damped = baseline.test(beam(rng, damping=[0.02, 0.02, 0.05]))
    assert strongest(damped) == ("decay rate", 8)
    assert damped.findings[0].change == pytest.approx(0.03 * 2 * np.pi * 8, rel=0.35)
    bent = ambient(rng, 5000, HERTZ, 0.02, SHAPES + np.eye(3, 4) * [[0], [0.3], [0]])
    assert strongest(baseline.test(bent, dt=DT)) == ("shape", 5)


def test_a_small_shift_of_all_frequencies_is_found_in_their_mean(baseline, rng):
    verdict = baseline.test(beam(rng, 20_000, scale=0.99))
    (common,) = (f for f in verdict.responsible(level=0.01) if f.kind == "all frequencies")
    assert common.change == pytest.approx(-0.01, abs=0.003)


def test_modes_that_vanish_or_appear_are_found(baseline, rng):
    assert strongest(baseline.test(beam(rng, gain=np.array([1, 0, 1])))) == ("vanished", 5)
    more = ambient(rng, 5000, [*HERTZ, 10.5], 0.02, [*SHAPES, [1, -1, 1, -1]])
    verdict = baseline.test(more, dt=DT)
    assert strongest(verdict)[0] == "appeared"
    assert abs(verdict.transport.appeared[0].atom.frequency) == pytest.approx(10.5, abs=0.1)


def test_a_record_with_no_mode_is_not_healthy(baseline, rng):
    with pytest.warns(ks.KoopspaceWarning):
        assert baseline.test(rng.normal(size=(5000, 4)), dt=DT).p_value < 0.05


def test_other_lengths_rates_and_forces_are_no_change(baseline, rng):
    verdicts = [baseline.test(studies.other_conditions(rng)) for _ in range(10)]
    assert sum(verdict.p_value < 0.05 for verdict in verdicts) <= 1
    assert strongest(
        baseline.test(beam(rng, 9000, dt=0.01, gain=3, scale=np.array([1, 1, 1.03])))
    ) == ("frequency", 8)


def test_a_mode_above_the_nyquist_frequency_has_not_vanished(baseline, rng):
    slow = ambient(rng, 1500, HERTZ[:2], 0.02, SHAPES[:2], dt=0.07)
    assert baseline.test(slow, dt=0.07).p_value > 0.01


def test_variation_between_healthy_records_is_allowed_for(baseline, rng):
    varied = Baseline.from_data([beam(rng, scale=scale) for scale in np.linspace(0.97, 1.03, 6)])
    warm = beam(rng, scale=0.975)
    assert baseline.test(warm).p_value < 1e-3
    assert varied.test(warm).p_value > 0.2
    assert varied.test(beam(rng, scale=0.85)).p_value < 0.01


def test_drift_within_one_long_record_is_allowed_for(rng):
    parts = [beam(rng, scale=scale).trials[0].values for scale in (0.985, 0.995, 1.005, 1.015)]
    baseline = Baseline.from_data(np.vstack(parts), dt=DT)
    assert len(baseline.parts) == 4
    assert baseline.test(beam(rng, scale=1.015)).p_value > 0.05


def test_a_ring_down_is_not_cut_into_parts(rng):
    baseline = Baseline.from_data(studies.ring_down(rng))
    assert not baseline.parts
    assert baseline.test(studies.ring_down(rng, scale=1.003)).p_value < 1e-3


def test_a_given_metric_is_what_is_tested(rng):
    records = [beam(rng, channels=2) for _ in range(4)]
    only_frequency = ks.Wasserstein(ks.EigenvalueDistance(real_scale=0))
    baseline = Baseline.from_data(records, metric=only_frequency)
    assert baseline.test(beam(rng, channels=2, damping=0.05)).p_value > 0.05
    verdict = baseline.test(beam(rng, channels=2, scale=np.array([1, 1.05, 1])))
    assert strongest(verdict) == ("cost", 5)
    assert verdict.findings[0].change == pytest.approx(2 * np.pi * 0.25, rel=0.2)


def test_names_units_and_gaps_change_nothing(rng):
    scales = 1, 1, 1, np.array([1, 1.04, 1])  # with no change, most p-values are 1 in any case
    arrays = [beam(rng, 3000, channels=2, scale=scale).trials[0].values for scale in scales]
    expected = Baseline.from_data(np.array(arrays[:3]), dt=DT).test(arrays[3], dt=DT)
    frames = [pd.DataFrame(x * [1e3, 1e-3], columns=["a", "b"]) for x in arrays]
    named = Baseline.from_data(iter([frames[0], frames[1][["b", "a"]], frames[2]]), dt=DT)
    named = pickle.loads(pickle.dumps(named))
    found = named.test(frames[3][["b", "a"]], dt=DT)
    assert_allclose(*([f.p_value for f in v.findings] for v in (found, expected)), rtol=1e-3)
    frames[3].iloc[1000:1100] = np.nan
    gapped = named.test(frames[3], dt=DT)
    assert strongest(gapped) == strongest(expected) == ("frequency", 5)
    assert gapped.findings[0].change == pytest.approx(expected.findings[0].change, rel=0.1)
    with pytest.raises(ks.KoopspaceError, match=r"\bc\b"):
        named.test(frames[3].rename(columns={"b": "c"}), dt=DT)


@pytest.mark.parametrize("estimator", [None, ks.ReducedRank(2, features=ks.Delay(0.3))])
def test_numbered_columns_and_nested_lists_change_nothing(estimator, rng):
    x, new = (ambient(rng, 2000, [2.0], 0.03, [[1, 0.5]]) for _ in range(2))
    expected = Baseline.from_data(x, dt=DT, estimator=estimator).test(new, dt=DT).p_value
    for healthy, other in [
        (pd.DataFrame(x), pd.DataFrame(new)[[1, 0]]),
        (x.tolist(), new.tolist()),
    ]:
        verdict = Baseline.from_data(healthy, dt=DT, estimator=estimator).test(other, dt=DT)
        assert verdict.p_value == pytest.approx(expected)


def test_rounding_is_no_change():
    tones = ks.datasets.Oscillators([1.0, 2.5], decay_rates=0.1)
    baseline = Baseline.from_data([tones.sample(10, dt=DT, rng=seed) for seed in (0, 1)], dt=DT)
    assert baseline.test(3 * tones.sample(7, dt=DT, rng=2), dt=DT).p_value > 0.5
    assert baseline.test(tones.sample(7, dt=DT, rng=2), dt=DT * (1 + 1e-4)).p_value < 1e-3


def test_bad_arguments_are_named(baseline, rng):
    x = beam(rng, 600)
    for call, message in [
        (lambda: Baseline.from_data([]), "empty"),
        (lambda: Baseline.from_data(x, estimator=len), "estimator must be"),
        (lambda: Baseline.from_data(x, metric=ks.HilbertSchmidt()), "metric must be"),
        (lambda: Baseline.from_data([x, beam(rng, 600, channels=2)]), r"healthy\[1\] has 2"),
        (lambda: baseline.test(beam(rng, 600, channels=2)), "recording has 2 channels"),
        (lambda: baseline.test(np.ones((600, 4))), "dt= is required"),
        (lambda: Baseline(estimator=ks.ReducedRank(), systems=()), "systems is empty"),
        (
            lambda: Baseline(estimator=baseline.estimator, systems=(baseline.estimator(x),)),
            "from_data",
        ),
    ]:
        with pytest.raises(ks.KoopspaceError, match=message):
            call()


@pytest.mark.slow
@pytest.mark.parametrize("kind", studies.STATIONARY)
def test_false_alarms_are_near_their_level(kind, rng):
    verdicts = studies.verdicts(studies.STATIONARY[kind], rng, baselines=100, each=1)
    p_values = np.array([verdict.p_value for verdict in verdicts])
    # Each bound is three binomial standard deviations from the level, so no baseline is shared.
    assert np.mean(p_values < 0.05) <= 0.115
    assert 0.08 <= np.mean(p_values < 0.2) <= 0.32


def test_the_quarters_of_a_lone_record_are_read_in_the_estimators_order(rng):
    frame = pd.DataFrame(ambient(rng, 4000, [2.0], 0.03, [[1, 1]]) * [1, 30], columns=["a", "b"])
    estimator = ks.ReducedRank.from_data([frame], dt=DT)
    given, swapped = (
        Baseline.from_data(x, dt=DT, estimator=estimator).parts[0]
        for x in (frame, frame[["b", "a"]])
    )
    assert_allclose(swapped.to_matrix(), given.to_matrix(), atol=1e-9)


def test_the_values_of_a_dict_are_records(rng):
    days = {day: ambient(rng, 1000, [2.0], 0.03, [[1]]) for day in ("Monday", "Tuesday")}
    assert len(Baseline.from_data(days.values(), dt=DT).systems) == 2


@pytest.mark.parametrize("estimator", [None, ks.ReducedRank(2, features=ks.Delay(0.2))], ids=repr)
def test_a_bare_array_is_in_the_order_of_the_healthy_frames(estimator, rng, tmp_path):
    x, new = (pd.DataFrame(ambient(rng, 2000, [2.0], 0.03, [[1, 0.5]]))[[1, 0]] for _ in range(2))
    storage.save(tmp_path / "b.npz", Baseline.from_data(x, dt=DT, estimator=estimator))
    baseline = storage.load(tmp_path / "b.npz", expect=Baseline)
    values = [baseline.test(y, dt=DT).p_value for y in (new, new.to_numpy(), new[[0, 1]])]
    assert values == pytest.approx([values[0]] * 3)
    assert values[0] > 0.01
