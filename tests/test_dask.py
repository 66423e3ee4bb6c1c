"""A real cluster on this machine, whose workers are killed."""

import os
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from signal import SIGKILL

import dask
import joblib
import numpy as np
import pytest
from attrs import frozen
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import koopspace as ks
from koopspace.metrics.engine import _batch, _neighbors
from tests.systems import mixed_collection

SYSTEMS = mixed_collection(np.random.default_rng(0), copies=2)
SERIES = np.random.default_rng(0).normal(size=(40, 200, 3)).cumsum(axis=1)
METRIC = ks.SGOT()
JOBS = [
    lambda: METRIC.pairwise(SYSTEMS),
    lambda: METRIC.index(SYSTEMS).query(SYSTEMS, k=3).distances,
    lambda: [fit.to_matrix() for fit in ks.fit_many(ks.ReducedRank(2), SERIES, dt=0.1)],
]
PATIENCE = 120


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(_batch, "PANEL_WIDTH", 12)
    monkeypatch.setattr(_neighbors, "_QUERY_WIDTH", 12)
    monkeypatch.setattr(_neighbors, "_CANDIDATE_WIDTH", 24)


@pytest.fixture(scope="module")
def client():
    with (
        # Or the cluster retires the place of a worker that it finds dead twice in a row.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def on_cluster(client, job):
    """The result of `job`, or a `TimeoutError` in place of a hang."""
    outcome = Future()

    def run():
        try:
            with joblib.parallel_config(backend="dask", client=client):
                outcome.set_result(job())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(PATIENCE)


def ready_workers(client, *, without=None):
    """The process ids of two workers, once a killed one has been replaced."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        ids = [nanny.pid for nanny in client.cluster.workers.values()]
        if without not in ids and None not in ids and len(client.nthreads()) == 2:
            return list(client.run(os.getpid).values())
        time.sleep(0.05)
    raise TimeoutError


@frozen
class Fatal(ks.GroundCost):
    """A cost that logs each process that uses it, and kills one of them part-way."""

    folder: Path

    def evaluate(self, pairs):
        log = self.folder / str(os.getpid())
        with log.open("a") as file:
            file.write("x")
        if log.stat().st_size == 40:
            with suppress(FileExistsError):
                (self.folder / "killed").touch(exist_ok=False)
                os.kill(os.getpid(), SIGKILL)
        return pairs.sine


def test_each_block_is_sent_once_though_a_worker_dies(client, tmp_path, monkeypatch):
    sent, getstate = [], _batch.Block.__getstate__
    monkeypatch.setattr(
        _batch.Block, "__getstate__", lambda block: sent.append(block.start) or getstate(block)
    )
    remote = on_cluster(client, lambda: ks.Wasserstein(Fatal(tmp_path)).pairwise(SYSTEMS))
    logs = {path.name for path in tmp_path.iterdir()}
    assert "killed" in logs
    assert len(logs - {"killed", str(os.getpid())}) >= 2
    assert_array_equal(remote, ks.Wasserstein(ks.Chordal()).pairwise(SYSTEMS))
    # Dask pickles a block twice to name it, and once to send it.
    assert max(map(sent.count, sent)) <= 3 < len(set(sent))


@pytest.mark.filterwarnings("error:Sending large graph")
def test_large_blocks_are_sent_without_a_warning(client):
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 kB"}):
        assert_array_equal(on_cluster(client, JOBS[0]), JOBS[0]())


def test_an_error_on_a_worker_reaches_the_caller(client):
    with pytest.raises(ks.InvalidValueError, match=r"series\[1\]"):
        on_cluster(client, lambda: ks.fit_many(ks.ReducedRank(1), [[4, 2, 1], [1]], dt=1))


def test_tasks_that_fill_the_cluster_can_start_jobs_of_their_own(client):
    def inner():
        return len(ks.fit_many(ks.ReducedRank(1), [[8, 4, 2, 1]] * 3, dt=1))

    calls = [joblib.delayed(inner)() for _ in range(4)]
    assert on_cluster(client, lambda: joblib.Parallel(batch_size=1)(calls)) == [3] * 4


@pytest.mark.parametrize("kills", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_a_worker_may_be_killed_at_any_moment(client, rng, kills):
    expected, seconds, victim = [job() for job in JOBS], [], None
    ready_workers(client)
    for job, result in zip(JOBS, expected, strict=True):
        start = time.monotonic()
        assert_array_equal(on_cluster(client, job), result)
        seconds.append(time.monotonic() - start)
    for turn in np.arange(kills) % len(JOBS):
        victim = rng.choice(ready_workers(client, without=victim))
        # Half of the kills fall in the first quarter, while the systems are being sent.
        killer = threading.Timer(rng.uniform() ** 2 * seconds[turn], os.kill, (victim, SIGKILL))
        killer.start()
        assert_array_equal(on_cluster(client, JOBS[turn]), expected[turn])
        killer.join()
    ready_workers(client, without=victim)
