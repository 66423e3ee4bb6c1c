"""Workers: how many, on which back end, and how they stop."""

import signal
import threading
import time

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import koopspace as ks
from koopspace import learn
from koopspace._blas import _thread_pools, one_blas_thread
from koopspace._jobs import job_count, run_jobs
from koopspace.metrics.engine import _batch, _neighbors, _pairwise

SYSTEMS = [ks.Operator.from_ode([[0, 1], [-k, -0.2]], dt=0.1) for k in range(1, 41)]


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(_batch, "PANEL_WIDTH", 8)
    monkeypatch.setattr(_neighbors, "_QUERY_WIDTH", 8)
    monkeypatch.setattr(_neighbors, "_CANDIDATE_WIDTH", 2)


class Calling(ks.GroundCost):
    def __init__(self, hook):
        self.hook = hook

    def evaluate(self, pairs):
        self.hook()
        return pairs.sine


def fit_many(hook, **options):
    ks.fit_many(lambda x, dt: hook() or SYSTEMS[0], [[4, 2, 1]] * 1280, dt=1, **options)


def pairwise(hook, **options):
    ks.Wasserstein(Calling(hook)).pairwise(SYSTEMS, **options)


def query(hook, **options):
    ks.Wasserstein(Calling(hook)).index(SYSTEMS).query(SYSTEMS[:12], **options)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_jobs_give_blas_its_threads_back():
    _thread_pools.cache_clear()  # other tests may have loaded further libraries
    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before != {1}


def test_workers_wait_for_a_slow_caller():
    started = []
    with run_jobs(started.append, [(job,) for job in range(500)], n_jobs=2) as results:
        next(results)
        time.sleep(0.2)
        assert len(started) < 50
        assert len(list(results)) == 499
    assert sorted(started) == list(range(500))


@pytest.mark.parametrize(
    ("given", "configured", "expected"),
    [(None, None, 1), (None, 3, 3), (2, 1, 2), (-2, 1, -2), (-1, None, -1), (-1, 1, 1)],
)
def test_the_number_of_jobs_follows_joblib(given, configured, expected):
    with joblib.parallel_config(**({"n_jobs": configured} if configured else {})):
        assert job_count(given, "n_jobs") == expected
        assert given == -1 or joblib.Parallel(given).n_jobs == expected


@pytest.mark.parametrize("job", [fit_many, pairwise, query])
@pytest.mark.parametrize(
    ("options", "config", "is_serial"),
    [
        ({"n_jobs": None}, {}, True),
        ({}, {"n_jobs": 1}, True),
        ({"n_jobs": 2}, {"backend": "sequential"}, True),
        ({"n_jobs": None}, {"n_jobs": 2}, False),
        ({"n_jobs": 2}, {"n_jobs": 1}, False),
    ],
)
def test_a_serial_job_stays_on_the_callers_thread(job, options, config, is_serial):
    threads = set()
    with joblib.parallel_config(**config):
        job(lambda: threads.add(threading.get_ident()), **options)
    assert (threads == {threading.get_ident()}) == is_serial


def test_estimators_take_none_for_the_number_of_jobs():
    for kind in learn.KNeighborsClassifier, learn.KMedoids, learn.MDS, learn.DictionaryLearning:
        assert kind(n_jobs=None).fit(SYSTEMS[:6], [0, 1] * 3).n_jobs is None


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("backend", ["multiprocessing", "loky", "threading"])
def test_every_back_end_gives_the_same_results(backend, rng):
    series = [0.8 ** np.arange(30) + 0.01 * rng.normal(size=30) for _ in range(8)]
    metric, fit = ks.SGOT(), ks.ReducedRank(1)

    def results():
        fitted = ks.fit_many(fit, series, dt=1)
        found = metric.index(SYSTEMS).query(SYSTEMS, k=2)
        return metric.pairwise(fitted), metric.pairwise(SYSTEMS), found.distances

    expected = results()
    with joblib.parallel_config(backend=backend, n_jobs=2):
        for found, wanted in zip(results(), expected, strict=True):
            assert_array_equal(found, wanted)


@pytest.mark.parametrize("job", [fit_many, pairwise, query])
def test_ctrl_c_stops_the_workers_within_their_batches(job):
    calls, noticed = [], threading.Event()

    def interrupt(*details):
        noticed.set()
        raise KeyboardInterrupt

    def hook():
        if threading.current_thread() is not threading.main_thread():
            calls.append(time.sleep(0.02))
            if len(calls) == 2:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                noticed.wait(10)

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            job(hook, n_jobs=2)
    finally:
        signal.signal(signal.SIGINT, previous)
    time.sleep(0.1)
    assert len(calls) < 15  # a batch of fits has 21, and one of queries 40


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_blas_has_its_threads_back_while_the_traceback_is_kept(monkeypatch, n_jobs):
    def interrupted(items, **options):
        yield next(items)
        raise KeyboardInterrupt  # in the caller's own code, and not while it waits

    monkeypatch.setattr(_pairwise, "with_progress", interrupted)
    _thread_pools.cache_clear()
    with threadpool_limits(2, "blas"):
        before, threads = blas_threads(), threading.active_count()
        with pytest.raises(KeyboardInterrupt) as kept:
            ks.SGOT().pairwise(SYSTEMS, n_jobs=n_jobs)
        assert kept.tb is not None
        assert blas_threads() == before != {1}
        assert threading.active_count() <= threads
