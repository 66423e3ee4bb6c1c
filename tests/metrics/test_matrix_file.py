"""Matrices on disk: resuming, and everything that could pass for a result."""

import errno
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType

import attrs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import koopspace as ks
from koopspace.metrics.engine import _batch
from koopspace.metrics.engine._fingerprint import Fingerprint
from tests.systems import mixed_collection


class Watched(ks.GroundCost):
    """A cost that calls `hook` for each tile, through a library where no fingerprint looks."""

    scale = 1.0
    laws = ks.Law.SYMMETRIC

    def evaluate(self, pairs):
        ks.hook()
        return self.scale * pairs.sine


@pytest.fixture(autouse=True)
def _no_hook(monkeypatch):
    monkeypatch.setattr(ks, "hook", lambda: None, raising=False)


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

    monkeypatch.setattr(ks, "hook", hook)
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
    monkeypatch.setattr(_batch, "PANEL_WIDTH", 8)
    first, calls, total = part_way(
        monkeypatch, lambda: np.array(metric.pairwise(fresh(), out=path)), list
    )
    before = path.read_bytes()
    assert_array_equal(metric.pairwise(fresh(), out=path), first)
    assert len(calls) < 1.5 * total
    for other in [
        lambda: metric.pairwise([*fresh()[:-1], 0.5 * fresh()[-1]], out=path),
        lambda: metric.pairwise(fresh()[:3], out=path),
        lambda: attrs.evolve(metric, p=2).pairwise(fresh(), out=path),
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
            yield from [np.float32(x), partial(max, x), Path(str(x)), pd.Series([0, x])]
            yield from [Plain(x).method, lambda y=x: y, (lambda y: lambda: y)(x)]

    def fingerprint(value):
        found = Fingerprint(value)
        return found.contents, *found.settings.items()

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


def test_a_second_job_on_one_path_is_refused(systems, tmp_path, monkeypatch):
    metric, path, refusals = ks.Wasserstein(Watched()), tmp_path / "d.npy", []
    (tmp_path / "link").symlink_to(path)

    def intrude():
        for name in path, tmp_path / "link":
            with pytest.raises(ks.StorageError, match="another job is writing") as caught:
                metric.pairwise(systems, out=name)
            refusals.append(caught)

    expected, _, _ = part_way(monkeypatch, lambda: metric.pairwise(systems), intrude)
    assert_array_equal(metric.pairwise(systems, out=path, n_jobs=1), expected)
    assert len(refusals) == 2


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_job_whose_file_is_deleted_gives_no_matrix(systems, tmp_path, monkeypatch, is_replaced):
    metric, path = ks.Wasserstein(Watched()), tmp_path / "d.npy"

    def delete():
        content = (partial := tmp_path / "d.npy.partial").read_bytes()
        partial.unlink()
        if is_replaced:
            partial.write_bytes(content)

    expected, _, _ = part_way(monkeypatch, lambda: metric.pairwise(systems), delete)
    with pytest.raises(ks.StorageError, match="deleted or replaced"):
        metric.pairwise(systems, out=path, n_jobs=1)
    assert not path.exists()
    assert_array_equal(metric.pairwise(systems, out=path), expected)


@pytest.mark.parametrize(
    ("name", "start"), [("d.npy", 0), ("d.npy", 4096), ("d.npy.partial", 8192)]
)
def test_damaged_entries_are_computed_again(systems, tmp_path, monkeypatch, name, start):
    metric, path, systems = ks.Wasserstein(Watched()), tmp_path / "d.npy", systems * 2
    expected, calls, total = part_way(
        monkeypatch, lambda: np.array(metric.pairwise(systems, out=path)), list
    )
    whole = path.read_bytes()
    assert start + 4096 < expected.nbytes
    path.rename(tmp_path / name).write_bytes(whole[:start] + bytes(4096) + whole[start + 4096 :])
    assert_array_equal(metric.pairwise(systems, out=path), expected)
    assert_array_equal(np.load(path), expected)
    assert len(calls) < 1.7 * total


def test_no_damage_gives_a_wrong_matrix(tmp_path, rng):
    few, path = mixed_collection(rng)[:4], tmp_path / "d.npy"
    expected = np.array(ks.SGOT().pairwise(few, out=path))
    whole, repaired = path.read_bytes(), 0
    for at in range(0, len(whole), 3):
        flipped = whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        for damaged in flipped, whole[:at], whole[:at] + whole[at + 8 :]:
            path.write_bytes(damaged)
            with suppress(ks.StorageError):
                assert_array_equal(ks.SGOT().pairwise(few, out=path), expected)
                assert_array_equal(np.load(path), expected)
                repaired += 1
    assert repaired > 80


def test_no_systems_give_an_empty_file(tmp_path):
    for _ in range(2):
        assert ks.SGOT().pairwise([], out=tmp_path / "d.npy").shape == (0, 0)


def test_a_disk_with_no_room_is_refused_before_any_work(systems, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    monkeypatch.setattr(ks, "hook", interrupt)
    with pytest.raises(OSError, match="has 1,000 free") as caught:
        ks.Wasserstein(Watched()).pairwise(systems, out=tmp_path / "d.npy")
    assert caught.value.errno == errno.ENOSPC
    assert not list(tmp_path.iterdir())


def test_a_disk_that_fills_on_the_way_raises_and_the_job_resumes(systems, tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    metric, path = ks.Wasserstein(Watched()), tmp_path / "d.npy"
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    fill_up = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1000, limits[1]))
    expected, calls, total = part_way(monkeypatch, lambda: metric.pairwise(systems), fill_up)
    try:
        with pytest.raises(OSError, match="too large"):
            metric.pairwise(systems, out=path, n_jobs=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    calls.clear()
    assert_array_equal(metric.pairwise(systems, out=path), expected)
    assert len(calls) < total / 2


USER_MODULE = """
import functools, logging, sys, threading
import numpy as np
import koopspace as ks
import settings
from koopspace.metrics.engine import _batch

LIMIT, BAND, TABLE = 1000.0, [1000.0], np.full(3, 1000.0)
CACHE, CALLS, LOCK, LOG = {}, 0, threading.Lock(), logging.getLogger("costs")
source = object()  # only the name of an attribute below

@functools.cache
def helper():
    return min([LIMIT for _ in "x"])

class Mine(ks.GroundCost):
    cap = 1000.0

    def evaluate(self, pairs):
        global CALLS
        with LOCK:
            CALLS += 1
            CACHE[CALLS] = LOG.debug("tile")
        limit = min(helper(), BAND[0], TABLE[1], self.cap, settings.LIMIT, 1000.5)
        return np.minimum(np.abs(pairs.source.decay_rate - pairs.target.decay_rate), limit)

def run(path):
    # Only the distances to one system in the middle reach a limit.
    systems = [ks.Operator.from_ode([[-k - 2000 * (k == 20)]], dt=1e-3) for k in range(40)]
    return ks.Wasserstein(Mine()).pairwise(systems, out=path, n_jobs=1)
"""


@pytest.fixture
def user_module(monkeypatch):
    """Define the module afresh, as a new process would, after one edit of its text."""
    monkeypatch.setattr(_batch, "PANEL_WIDTH", 8)

    def define(old="", new="", limit=1000.0):
        settings, module = ModuleType("settings"), ModuleType("mine")
        settings.LIMIT = limit
        monkeypatch.setitem(sys.modules, "settings", settings)
        exec(USER_MODULE.replace(old, new), vars(module))
        return module

    return define


@pytest.mark.parametrize(
    ("edit", "name"),
    [
        (("= 1000.0, [", "= 900.0, ["), "LIMIT"),
        (("[1000.0]", "[900.0]"), "BAND"),
        (("3, 1000.0", "3, 900.0"), "TABLE"),
        (("cap = 1000.0", "cap = 900.0"), "Mine.cap"),
        (("1000.5", "900.5"), "Mine.evaluate"),
        (("min([LIMIT", "min([LIMIT - 1"), "helper"),
        (("", "", 900.0), "settings.LIMIT"),
    ],
)
def test_a_change_in_what_a_users_cost_reads_is_named(user_module, tmp_path, edit, name):
    before = user_module().run(tmp_path / "d.npy")
    assert 0 < np.mean(before != user_module(*edit).run(None)) < 0.05
    with pytest.raises(ks.StorageError, match=f"since {name} has changed"):
        user_module(*edit).run(tmp_path / "d.npy")


def test_a_users_caches_counters_and_comments_are_no_change(user_module, tmp_path):
    first = user_module()
    expected, total = np.array(first.run(tmp_path / "d.npy")), first.CALLS
    for module in first, first, user_module("\nclass", "\nsource = 1  # a note\n\nclass"):
        before = module.CALLS
        assert_array_equal(module.run(tmp_path / "d.npy"), expected)
        assert module.CALLS - before <= 2 < total


def test_what_no_fingerprint_sees_is_caught_by_repeating_steps(systems, tmp_path, monkeypatch):
    metric = ks.Wasserstein(ks.FunctionCost(lambda a, b: float(os.getenv("COST"))))
    monkeypatch.setenv("COST", "1")
    metric.pairwise(systems[:3], out=tmp_path / "d.npy")
    monkeypatch.setenv("COST", "2")
    with pytest.raises(ks.StorageError, match="another metric: delete"):
        metric.pairwise(systems[:3], out=tmp_path / "d.npy")


def test_another_process_finishes_the_job_of_a_killed_one(user_module, tmp_path):
    (tmp_path / "settings.py").write_text("LIMIT = 1000.0")
    (tmp_path / "job.py").write_text(
        USER_MODULE.replace("CALLS += 1", "CALLS += 1; sys.check(CALLS)")
        + "import os; _batch.PANEL_WIDTH = 8\n"
        + "sys.check = lambda calls: calls > int(sys.argv[1]) and os._exit(9)\n"
        + "run('d.npy')"
    )
    whole = user_module()
    expected, allowed = whole.run(None), str(whole.CALLS * 3 // 4)
    for code in 9, 0:
        assert subprocess.run([sys.executable, "job.py", allowed], cwd=tmp_path).returncode == code
    assert_array_equal(np.load(tmp_path / "d.npy"), expected)
    assert [path.name for path in tmp_path.glob("*d.npy*")] == ["d.npy"]
    assert not list(tmp_path.glob(".*"))
