import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace.datasets import DoubleWell, OrnsteinUhlenbeck, Oscillators

pytestmark = pytest.mark.torch

SHORT = [OrnsteinUhlenbeck().sample(30, dt=0.1, rng=seed) for seed in range(3)]


def train(collection, **options):
    from koopspace.interop.torch import train_encoder

    return train_encoder(collection, **options)


def eigenvalues(features, recording, dt):
    rank = features.space(recording.shape[1], dt=dt).dim
    return ks.ReducedRank(rank, features=features)(recording, dt=dt).spectrum().eigenvalues


def test_the_encoder_finds_the_slow_process_of_a_hidden_double_well():
    well = DoubleWell(3.0)

    def record(seed):
        # The slow coordinate is bent into a fast one, and put in awkward units.
        x = well.sample(4000, dt=0.1, rng=seed)[:, 0]
        fast = OrnsteinUhlenbeck(10, diffusion=4).sample(4000, dt=0.1, rng=seed + 10)[:, 0]
        return np.column_stack([1e-3 * (x + fast**2), 500 + 20 * fast])

    encoder, unseen = train([record(0)], dim=1, dt=0.1, lag=0.3), record(1)
    truth = well.eigenvalues(1)[0].real
    assert eigenvalues(encoder, unseen[::3], 0.3)[0].real == pytest.approx(truth, rel=0.12)
    # Regression on the channels themselves takes the fast coordinate for damping.
    linear = ks.ReducedRank(2, features=ks.Standardize.from_data([unseen]), debias=False)
    assert linear(unseen[::3], dt=0.3).spectrum().eigenvalues[0].real < 5 * truth


def test_one_encoder_serves_systems_at_different_rates():
    systems = [OrnsteinUhlenbeck(1, diffusion=2**0.5), OrnsteinUhlenbeck(2, diffusion=2)]
    steps = [0.2, 0.05]
    collection = [s.sample(4000, dt=dt) for s, dt in zip(systems, steps, strict=True)]
    encoder = train(collection, dim=2, dt=steps)
    for system in systems:
        found = eigenvalues(encoder, system.sample(20_000, dt=0.1, rng=1), 0.1)
        assert_allclose(found, system.eigenvalues(2), rtol=0.06)
    rows = encoder(np.concatenate(collection), dt=1)
    assert_allclose(rows.T @ rows / len(rows), np.eye(2), atol=1e-9)
    assert_allclose(rows.mean(axis=0), 0, atol=1e-9)


def test_the_encoder_learns_dynamics_and_not_which_recording_it_is_in(rng):
    labelled = [
        np.column_stack([OrnsteinUhlenbeck().sample(500, dt=0.1, rng=rng), np.full(5000, label)])
        for label in (0, 1)
    ]
    encoder = train(labelled, dim=1, dt=0.1, iterations=200)
    for x in labelled:
        assert abs(np.corrcoef(encoder(x, dt=0.1)[:, 0], x[:, 0])[0, 1]) > 0.97


def test_trials_are_scored_together_with_no_transition_across_them(rng):
    # The first channel is fixed within a trial; the second continues into the next trial.
    levels, drift = rng.normal(size=2000), rng.normal(size=2001)
    trials = [np.array([[x, drift[i]], [x, drift[i + 1]]]) for i, x in enumerate(levels)]
    encoder = train([trials], dim=1, dt=1, hidden=[], iterations=300, learning_rate=0.05)
    slope = np.abs(encoder.weights[0][:, 0])
    assert slope[1] < 0.02 * slope[0]


def test_an_encoder_follows_a_delay():
    system, delay = Oscillators(0.7, channels=1), ks.Delay(1.0, max_frequency=2)
    collection = [system.sample(30, dt=dt, noise=0.05) for dt in (0.05, 0.02)]
    encoder = train(collection, dim=2, dt=[0.05, 0.02], after=delay, hidden=[], iterations=100)
    found = eigenvalues(delay >> encoder, system.sample(30, dt=0.01, rng=1), 0.01)
    assert_allclose(np.abs(found.imag) / (2 * np.pi), 0.7, rtol=0.01)


def test_the_seed_decides_the_encoder_whatever_the_state_of_torch():
    import torch

    options, state = {"dim": 2, "dt": 0.1, "iterations": 5}, torch.get_rng_state()
    threads, first = torch.get_num_threads(), train(SHORT, rng=1, **options)
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)
    for mode in [torch.no_grad, torch.inference_mode]:
        with mode():
            assert train(SHORT, rng=1, **options) == first
    assert train(SHORT, rng=2, **options) != first


def test_using_an_encoder_needs_no_torch():
    code = (
        "import pickle, sys, koopspace.interop; pickle.load(sys.stdin.buffer)([0.0], dt=1);"
        "assert 'torch' not in sys.modules"
    )
    encoder = train(SHORT, dim=1, dt=0.1, iterations=1)
    subprocess.run([sys.executable, "-c", code], input=pickle.dumps(encoder), check=True)


@pytest.mark.parametrize(
    ("collection", "options", "message"),
    [
        (SHORT, {"dt": None}, "dt= is required"),
        (SHORT, {"lag": 30}, r"lag=30 is 300 samples of collection\[0\]"),
        (SHORT, {"lag": 0.01}, "lag=0.01 is 0 samples"),
        (SHORT, {"batch_size": 4}, "batch_size"),
        (SHORT, {"hidden": [8, 0]}, r"hidden\[1\]"),
        (SHORT, {"learning_rate": 30}, "learning_rate"),
        ([np.ones(50)], {}, "constant"),
        ([1j * SHORT[0]], {}, "must be real"),
    ],
)
def test_bad_input_is_named(collection, options, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        train(collection, **{"dim": 2, "dt": 0.1, **options})


def test_the_encoder_reads_recordings_with_gaps_and_remembers_their_names(rng):
    x = rng.normal(size=(300, 2)).cumsum(axis=0)
    x[100] = np.nan
    named = [
        ks.Recording(x, 1, channels=["p", "q"]),
        ks.Recording(x[:, ::-1], 1, channels=["q", "p"]),
    ]
    network = train(named, dim=2, hidden=[4], iterations=3)
    assert network.channel_names == ("p", "q")
    assert network == train([[x[:100], x[101:]]] * 2, dt=1, dim=2, hidden=[4], iterations=3)
