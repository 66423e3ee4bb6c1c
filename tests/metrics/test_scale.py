"""Matrices on disk, interruptions, and a real cluster."""

import os
import shutil
import signal
import threading
import time
from pathlib import Path

import joblib
import numpy as np
import pytest
from attrs import frozen
from numpy.testing import assert_allclose, assert_array_equal

import koopspace as ks
from koopspace.metrics.engine import _batch, _matrix_file
from koopspace.metrics.engine._fingerprint import fingerprint
from tests.systems import mixed_collection


class Watched(ks.GroundCost):
    """A cost that calls `hook` for each tile."""

    hook = staticmethod(lambda: None)
    scale = 1.0
    laws = ks.Law.SYMMETRIC

    def evaluate(self, pairs):
        self.hook()
        return self.scale * pairs.sine


@pytest.fixture
def systems(rng, monkeypatch):
    monkeypatch.setattr(_batch, "PANEL_WIDTH", 12)
    return mixed_collection(rng, copies=2)


def interrupt():
    raise KeyboardInterrupt


def part_way(monkeypatch, job, action):
    """Run `job`, and arrange for `action` three quarters of the way through its next run.

    Returns the result, the list that counts calls of the cost, and their number in a whole run.
    """
    calls, total = [], None

    def hook():
        calls.append(1)
        if total and len(calls) == total + 3 * total // 4:
            action()

    monkeypatch.setattr(Watched, "hook", staticmethod(hook))
    result, total = job(), len(calls)
    return result, calls, total


@pytest.mark.parametrize("rectangular", [False, True])
def test_an_interrupted_matrix_resumes(systems, tmp_path, monkeypatch, rectangular):
    metric, path = ks.Wasserstein(Watched()), tmp_path / "d.npy"
    sides = (systems[:20], systems) if rectangular else (systems,)
    expected, calls, total = part_way(monkeypatch, lambda: metric.pairwise(*sides), interrupt)
    with pytest.raises(KeyboardInterrupt):
        metric.pairwise(*sides, out=path, n_jobs=1)
    assert not path.exists()
    with pytest.raises(ks.StorageError, match="other systems or another metric"):
        ks.SGOT().pairwise(*sides, out=path)
    calls.clear()
    result = metric.pairwise(*sides, out=str(path))
    assert len(calls) < total / 2
    assert isinstance(result, np.memmap)
    assert_array_equal(result, expected)
    assert_array_equal(np.load(path), expected)
    assert list(tmp_path.iterdir()) == [path]


def test_a_finished_matrix_is_reused_only_for_the_same_job(tmp_path, monkeypatch):
    def fresh():
        return mixed_collection(np.random.default_rng(1))

    metric, path = ks.Wasserstein(Watched(), weighting=lambda m: m.weights), tmp_path / "d.npy"
    first, before = metric.pairwise(fresh(), out=path), path.read_bytes()
    assert_array_equal(metric.pairwise(fresh(), out=path), first)
    for other in [
        lambda: metric.pairwise([*fresh()[:-1], 0.5 * fresh()[-1]], out=path),
        lambda: metric.pairwise(fresh()[:3], out=path),
        lambda: ks.Wasserstein(Watched(), p=2).pairwise(fresh(), out=path),
        lambda: (monkeypatch.setattr(Watched, "scale", 2.0), metric.pairwise(fresh(), out=path)),
    ]:
        with pytest.raises(ks.StorageError, match="other systems or another metric"):
            other()
    assert path.read_bytes() == before


def test_a_job_is_told_from_another_by_anything_that_its_inputs_hold():
    class Plain:
        def __init__(self, value):
            self.value = value

        def method(self):
            return self.value

    def inputs():
        for x in 1, 2:
            yield from [x, x + 0.5, x * 1j, str(x), bytes(x), ks.Law(x), (np.sin, np.cos)[x - 1]]
            yield from [[x], {"key": x}, {x: "value"}, {x, 9}, ks.SGOT(p=x), Plain(x)]
            yield from [np.full(3, x), np.zeros((x, 2 // x)), np.array([None, x])]
            yield from [Plain(x).method, lambda y=x: y, (lambda y: lambda: y)(x)]

    first, again = ([fingerprint(value) for value in inputs()] for _ in range(2))
    assert first == again
    assert len(set(first)) == len(first)
    assert fingerprint({0, 8}) == fingerprint({8, 0})  # equal sets that iterate in other orders


def test_a_matrix_that_was_cut_into_other_tiles_starts_again(systems, tmp_path, monkeypatch):
    metric, path = ks.Wasserstein(Watched()), tmp_path / "d.npy"
    expected, _, _ = part_way(monkeypatch, lambda: metric.pairwise(systems), interrupt)
    with pytest.raises(KeyboardInterrupt):
        metric.pairwise(systems, out=path, n_jobs=1)
    monkeypatch.setattr(_batch, "PANEL_WIDTH", 18)
    assert_allclose(metric.pairwise(systems, out=path), expected, atol=1e-12)


@pytest.mark.parametrize("content", [b"", b"notes" * 100])
def test_a_foreign_file_is_left_alone(systems, tmp_path, content):
    (path := tmp_path / "d.npy").write_bytes(content)
    with pytest.raises(ks.StorageError, match="not a matrix from pairwise"):
        ks.SGOT().pairwise(systems, out=path)
    assert path.read_bytes() == content


def test_a_path_that_can_hold_no_file_is_named(systems, tmp_path):
    with pytest.raises(ks.StorageError, match="no folder"):
        ks.SGOT().pairwise(systems, out=tmp_path / "missing" / "d.npy")
    with pytest.raises(ks.StorageError, match="not a matrix from pairwise"):
        ks.SGOT().pairwise(systems, out=tmp_path)


def test_progress_is_saved_on_the_way_in_case_of_a_crash(systems, tmp_path, monkeypatch):
    """A copy of the file, taken part-way, is what a killed process would leave."""
    metric = ks.Wasserstein(Watched())
    monkeypatch.setattr(_matrix_file, "_CHECKPOINT_SECONDS", 0.0)
    expected, calls, total = part_way(
        monkeypatch,
        lambda: metric.pairwise(systems),
        lambda: shutil.copy(tmp_path / "d.npy.partial", tmp_path / "copy.npy.partial"),
    )
    metric.pairwise(systems, out=tmp_path / "d.npy", n_jobs=1)
    calls.clear()
    assert_array_equal(metric.pairwise(systems, out=tmp_path / "copy.npy"), expected)
    assert len(calls) < total / 2


def test_an_array_is_filled(systems):
    out = np.empty((len(systems), len(systems)))
    assert ks.SGOT().pairwise(systems, out=out) is out
    assert_array_equal(out, ks.SGOT().pairwise(systems))


def test_ctrl_c_leaves_the_remaining_tiles_undone(systems, monkeypatch):
    calls = []

    def hook():
        calls.append(time.sleep(0.01))
        if len(calls) == 5:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    monkeypatch.setattr(Watched, "hook", staticmethod(hook))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        ks.Wasserstein(Watched()).pairwise(systems, n_jobs=2)
    signal.signal(signal.SIGINT, previous)
    time.sleep(0.3)
    stopped_at = len(calls)
    ks.Wasserstein(Watched()).pairwise(systems, n_jobs=1)
    assert stopped_at < (len(calls) - stopped_at) / 2


@frozen
class Fatal(ks.GroundCost):
    """A cost that logs each process that uses it, and kills one of them part-way."""

    folder: Path

    def evaluate(self, pairs):
        log = self.folder / str(os.getpid())
        with log.open("a") as file:
            file.write("x")
        if log.stat().st_size == 40:
            try:
                (self.folder / "killed").touch(exist_ok=False)
            except FileExistsError:
                pass
            else:
                os.kill(os.getpid(), signal.SIGKILL)
        return pairs.sine


def test_a_dask_cluster_gives_the_local_result_though_a_worker_dies(
    systems, tmp_path, monkeypatch, rng
):
    from distributed import Client, LocalCluster

    sent, getstate = [], _batch.Block.__getstate__
    monkeypatch.setattr(
        _batch.Block, "__getstate__", lambda block: sent.append(block.start) or getstate(block)
    )
    series, fit = rng.normal(size=(8, 200, 3)).cumsum(axis=1), ks.ReducedRank(rank=2)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**options) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        fitted = ks.fit_many(fit, series, dt=0.1)
        remote = ks.Wasserstein(Fatal(tmp_path)).pairwise(systems)
    logs = {path.name for path in tmp_path.iterdir()}
    assert "killed" in logs
    assert len(logs - {"killed", str(os.getpid())}) >= 2
    assert_array_equal(remote, ks.Wasserstein(ks.Chordal()).pairwise(systems))
    # Dask pickles a block twice to name it and once to send it; the failure may repeat that.
    assert max(map(sent.count, sent)) <= 6 < len(set(sent))
    assert max(ks.SGOT()(a, fit(x, dt=0.1)) for a, x in zip(fitted, series, strict=True)) < 1e-10
