import numpy as np
import pytest
from matplotlib.collections import LineCollection
from matplotlib.patches import FancyArrowPatch
from matplotlib.transforms import Affine2D
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace import plot
from koopspace.datasets import Oscillators
from tests.systems import rotation, step


def places(cloud):
    return sorted(np.round(cloud.get_offsets(), 9).tolist())


def areas(cloud):
    """What each marker covers, in points², by the shoelace formula."""
    x, y = 1e-3 * cloud.get_paths()[0].to_polygons(Affine2D().scale(1e3))[0].T
    return cloud.get_sizes() * abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def arrows(ax):
    return [patch for patch in ax.patches if isinstance(patch, FancyArrowPatch)]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_atoms_stand_at_their_frequency_and_decay_rate(two):
    ax = plot.atoms(two)
    assert places(ax.collections[0]) == [[-2, 0.15], [-0.6, 0.4], [0.6, 0.4], [2, 0.15]]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("frequency (Hz)", "decay rate (1/s)")


def test_another_time_unit_is_never_called_hertz(two):
    ax = plot.atoms(two, time_unit="ps")
    assert (ax.get_xlabel(), ax.get_ylabel()) == (
        "frequency (cycles per ps)",
        "decay rate (per ps)",
    )


def test_area_is_in_proportion_to_weight_whatever_the_marker(two):
    weights = np.array([1, 2, 3, 4])
    ax = plot.atoms([two.spectrum().with_weights(weights)] * 6)
    ratios = np.array([areas(cloud) / weights for cloud in ax.collections])
    assert_allclose(ratios, ratios[0, 0], rtol=5e-3)


def test_systems_with_one_label_share_a_style(three, two):
    ax = plot.atoms(iter([three, two, three]), labels=["x", "y", "x"])
    assert legend(ax) == ["x", "y"]
    assert [len(cloud.get_offsets()) for cloud in ax.collections] == [12, 4]


def test_a_crowd_without_labels_is_one_cloud(two):
    (cloud,) = plot.atoms([two] * 11).collections
    assert len(cloud.get_offsets()) == 44


def test_a_second_call_adds_a_style_and_a_legend_entry(three, two):
    ax = plot.atoms(two, labels="later", ax=plot.atoms(three, labels="earlier"))
    assert legend(ax) == ["earlier", "later"]
    assert len({tuple(cloud.get_edgecolor()[0]) for cloud in ax.collections}) == 2


@pytest.mark.parametrize("count", [8, 25])
def test_a_long_legend_covers_no_atom_and_fits_the_figure(rng, count):
    systems = [
        Oscillators(rng.uniform(0.2, 4, 6), decay_rates=rng.uniform(0.1, 1, 6)).operator(dt=0.1)
        for _ in range(count)
    ]
    ax = plot.atoms(systems, labels=[f"run {index}" for index in range(count)])
    ax.figure.canvas.draw()
    box = ax.get_legend().get_window_extent()
    centres = np.concatenate([cloud.get_offsets() for cloud in ax.collections])
    assert box.count_contains(ax.transData.transform(centres)) == 0
    assert ax.figure.bbox.count_contains(box.corners()) == 4


def test_rounding_errors_of_undamped_modes_are_not_magnified():
    ax = plot.atoms([step(rotation(0.3) * (1 + 1e-15)), step(rotation(0.5) * (1 - 1e-15))])
    assert np.ptp(ax.get_ylim()) > 1e-3


def test_the_unit_disc_shows_the_eigenvalues_of_the_matrix():
    ax = plot.unit_disc(step([[0, -0.5, 0], [0.5, 0, 0], [0, 0, -0.9]], dt=0.2))
    assert places(ax.collections[0]) == [[-0.9, 0], [0, -0.5], [0, 0.5]]
    assert "0.2 s" in ax.get_xlabel()
    assert ax.get_xlim()[0] < -1 < 1 < ax.get_xlim()[1]


@pytest.mark.parametrize(("dt", "multiplier"), [(None, 0.9), (3.0, 0.729)])
def test_the_unit_disc_shows_all_systems_over_one_step(dt, multiplier):
    ax = plot.unit_disc([step([[0.81]], dt=2.0), step([[0.9]], dt=1.0)], dt=dt)
    assert [places(cloud) for cloud in ax.collections] == [[[multiplier, 0]]] * 2


def test_each_move_is_an_arrow_as_wide_as_its_mass(three, two):
    plan = ks.SGOT().transport(three, two)
    ax = plot.transport(plan, show_costs=True)
    for arrow, text, move in zip(arrows(ax), ax.texts, plan.moves, strict=True):
        ends = [(atom.frequency, atom.decay_rate) for atom in (move.source, move.target)]
        assert_allclose(arrow._posA_posB, ends)
        assert arrow.get_linewidth() == pytest.approx(2 * move.mass / plan.plan.max())
        assert float(text.get_text()) == pytest.approx(move.cost, rel=5e-3)


def test_a_metric_that_works_per_sample_gets_axes_per_sample(three, two):
    metric = ks.SGOT(normalization=ks.PerSample())
    plots = (
        plot.transport(metric.transport(three, two)),
        plot.interpolation([three, two], metric=metric),
    )
    for ax in plots:
        assert ax.get_xlabel() == "frequency (cycles per sample)"
        assert ax.dataLim.xmax == pytest.approx(0.25)


def test_an_unmatched_atom_gets_no_arrow():
    a, b = step(np.diag([0.9, 0.1])), step(np.diag([0.8, 0.5]))
    (arrow,) = arrows(plot.transport(ks.SGOT(mass=0.5).transport(a, b)))
    assert_allclose(arrow._posA_posB, [(0, -np.log(0.9)), (0, -np.log(0.8))])


@pytest.mark.filterwarnings("error")
def test_a_plan_that_moves_nothing_can_be_drawn(two):
    ax = plot.transport(ks.SGOT().transport(two, two), show_costs=True)
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.texts] == ["0"] * 4


def test_tracks_follow_modes_whose_order_changes():
    rates = [(0.1, 0.4), (0.2, 0.3), (0.3, 0.2), (0.4, 0.1)]
    path = [Oscillators([1.0, 2.0], decay_rates=pair).operator(dt=0.1) for pair in rates]
    tracks, cloud = plot.interpolation(path, positions=[2, 4, 6, 9]).collections
    assert isinstance(tracks, LineCollection)
    segments = np.array(tracks.get_segments())
    assert segments.shape == (12, 2, 2)
    assert_allclose(segments[:, 0, 0], segments[:, 1, 0])
    assert_allclose(cloud.get_array(), np.repeat([2, 4, 6, 9], 4))


def test_unmatched_modes_are_labelled_and_have_no_arrow():
    a, b = (Oscillators(hertz).operator(dt=0.05) for hertz in ([1.0, 2.0], [1.1]))
    ax = plot.transport(ks.SOT(unmatched=2).transport(a, b))
    assert len(arrows(ax)) == 2
    assert [text.get_text() for text in ax.texts] == ["vanished"] * 2
    assert_allclose([abs(text.xy[0]) for text in ax.texts], 2)
    assert not arrows(
        plot.transport(ks.SOT(unmatched=0.1).transport(a, b), ax=ax.figure.add_subplot())
    )
