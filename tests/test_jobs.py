import time

from threadpoolctl import threadpool_info, threadpool_limits

from koopspace._blas import _thread_pools, one_blas_thread
from koopspace._jobs import run_jobs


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
    results = run_jobs(started.append, [(job,) for job in range(500)], n_jobs=2)
    next(results)
    time.sleep(0.2)
    assert len(started) < 50
    assert len(list(results)) == 499
    assert sorted(started) == list(range(500))
