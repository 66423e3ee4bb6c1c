import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace import monitor, plot
from tests.monitor.studies import DT, ambient


@pytest.fixture(scope="module")
def tracks():
    gains = np.column_stack([np.ones(6000), np.arange(6000) > 3000])
    x = ambient(np.random.default_rng(0), 6000, [2.0, 6.0], 0.02, [[1], [1]], gain=gains)
    return monitor.track(x, dt=DT, window=30, overlap=0.75)


@pytest.mark.parametrize("quantity", ["frequency", "damping_ratio", "decay_rate"])
def test_each_mode_is_a_line_in_its_band(tracks, quantity):
    ax, table = plot.tracks(tracks, quantity=quantity), tracks.to_frame()
    assert len(ax.lines) == 2
    for (_, rows), line, band in zip(table.groupby("mode"), ax.lines, ax.collections, strict=True):
        drawn = line.get_xydata()
        assert_allclose(drawn[np.isfinite(drawn[:, 1])], rows[["time", quantity]])
        top = max(path.vertices[:, 1].max() for path in band.get_paths())
        assert top == pytest.approx((rows[quantity] + 1.96 * rows[f"{quantity}_error"]).max())
    assert np.isnan(ax.lines[1].get_ydata()[0])


def test_bad_arguments_are_named(tracks):
    with pytest.raises(ks.InvalidValueError, match="quantity must be"):
        plot.tracks(tracks, quantity="damping")
    with pytest.raises(ks.InvalidTypeError, match="result must be"):
        plot.tracks(tracks.to_frame())
