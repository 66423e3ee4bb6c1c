import numpy as np
import scipy.signal
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace import plot


def test_the_curves_are_the_true_gain_and_phase_and_reach_the_top_of_a_sharp_peak(rng):
    top, bottom, push = [0, 1], np.poly(0.9995 * np.exp([1j, -1j])), rng.normal(size=3000)
    recording = ks.Recording(scipy.signal.lfilter(top, bottom, push), dt=0.1, inputs=push)
    model = ks.ReducedRank(features=ks.Delay(0.5)).fit(recording)
    (gain,), (phase,) = (
        plot.frequency_response(model, part=p).lines for p in ("magnitude", "phase")
    )
    true = scipy.signal.freqz(top, bottom, gain.get_xdata(), fs=10)[1]
    assert_allclose(gain.get_ydata() * np.exp(1j * np.radians(phase.get_ydata())), true, rtol=1e-5)
    assert gain.get_ydata().max() > 0.99 / (2 * np.sin(1) * 0.0005)
