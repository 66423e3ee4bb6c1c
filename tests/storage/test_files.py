import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given

import koopspace as ks
from koopspace.storage import KernelSpec, load, save
from koopspace.testing import operators, spectral_measures
from tests.storage.catalogue import assert_identical, kernel_operator, systems
from tests.systems import simple_system, step


@pytest.fixture
def path(tmp_path):
    return tmp_path / "systems.npz"


def assert_same_in_effect(loaded, original):
    assert_identical(loaded, original)
    assert_identical(ks.SGOT().measure(loaded), ks.SGOT().measure(original))
    assert ks.SGOT()(loaded, original) == 0.0


@pytest.mark.parametrize("index", range(len(systems())))
def test_a_loaded_system_is_identical_to_the_saved_one(path, index):
    save(path, systems()[index])
    assert_same_in_effect(load(path), systems()[index])


@given(operators() | spectral_measures(weighted=True))
def test_any_system_is_identical_after_loading(tmp_path_factory, system):
    path = tmp_path_factory.getbasetemp() / "drawn.npz"
    save(path, system)
    assert_same_in_effect(load(path), system)


def test_a_collection_keeps_its_order_and_may_mix_everything(path):
    save(str(path), iter(systems()))
    assert_identical(load(str(path)), systems())
    for short in [], [step([[0.5]])]:
        save(path, tuple(short))
        assert_identical(load(path), short)


def test_systems_without_atoms_are_kept(path):
    zero = step([[0.5]]) - step(np.ones((1, 1))) * 0.5
    nothing = [zero, zero.spectrum(), zero.resample(2)]
    save(path, nothing)
    assert_identical(load(path), nothing)


def test_equal_spaces_become_one_object_whose_arrays_are_stored_once(path, rng):
    landmarks = rng.normal(size=(4, 5000))
    spaces = [
        ks.CoordinateSpace(
            4, features=ks.Nystroem(ks.GaussianKernel(1.0), landmarks), channels=5000
        )
        for _ in range(20)
    ]
    save(path, [step(rng.normal(size=(4, 4)), space=space) for space in spaces])
    loaded = load(path, expect=list[ks.Operator])
    assert len({id(operator.space) for operator in loaded}) == 1
    assert loaded[0].space == spaces[0]
    with np.load(path, allow_pickle=False) as file:
        assert file["header"].nbytes < 10_000
        assert landmarks.size < file["float64"].size < 1.1 * landmarks.size


def test_a_registered_kernel_is_saved_and_is_needed_to_load(path, rng):
    @dataclass(frozen=True)
    class Cosine(ks.Kernel):
        period: float

        def __call__(self, x, y, /):
            return np.cos((x[:, None] - y) / self.period).prod(axis=2)

    operator = kernel_operator(rng, ks.KernelSpace(Cosine(2.0)))
    with pytest.raises(ks.StorageError, match=r"^space\.kernel: .*KernelSpec\.register"):
        save(path, operator)
    assert not path.exists()
    KernelSpec.register(Cosine)
    try:
        save(path, operator)
        assert_same_in_effect(load(path), operator)
    finally:
        del KernelSpec._family.classes["Cosine"]
    with pytest.raises(ks.StorageError, match=r"spaces\.0\.kernel\.type: .*KernelSpec\.register"):
        load(path)


@pytest.mark.parametrize(
    "expect", [ks.Operator, ks.SpectralMeasure, list[ks.Operator], list[ks.SpectralMeasure]]
)
def test_expect_lets_only_that_content_through(path, expect):
    one = step([[0.5]])
    contents = {
        ks.Operator: one,
        ks.SpectralMeasure: one.spectrum(),
        list[ks.Operator]: [one],
        list[ks.SpectralMeasure]: [one.spectrum()],
        None: [one, one.spectrum()],
    }
    for kind, content in contents.items():
        save(path, content)
        if kind == expect:
            assert_identical(load(path, expect=expect), content)
        else:
            with pytest.raises(ks.StorageError, match=r"it holds .*, but expect is"):
                load(path, expect=expect)


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_whole_and_nothing_else(path, monkeypatch, failure):
    def fail(descriptor):
        os.ftruncate(descriptor, 100)
        raise failure

    save(path, step([[0.5]]))
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        save(path, step([[0.7]]))
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


KILLED_SAVE = """
import os, sys
import koopspace as ks
from koopspace.storage import save
os.fsync = lambda descriptor: os._exit(9)  # no `finally` runs
save(sys.argv[1], ks.Operator.from_matrix([[0.7]], dt=1))
"""


def test_the_next_save_clears_what_a_killed_one_left(path):
    save(path, first := step([[0.5]]))
    assert subprocess.run([sys.executable, "-c", KILLED_SAVE, path]).returncode == 9
    assert len(list(path.parent.iterdir())) > 1
    assert_identical(load(path), first)
    save(path, first)
    assert list(path.parent.iterdir()) == [path]


def test_saves_to_one_path_take_turns(path):
    def save_and_load(index):
        save(path, [step([[0.5]])] * index)
        return len(load(path))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save_and_load, range(1, 41))) <= set(range(1, 41))
    assert list(path.parent.iterdir()) == [path]


def test_a_dict_keeps_its_keys(path):
    for named in {"b": step([[0.5]]), "θ / a": step([[0.7]]), "": step([[0.1]])}, {}:
        save(path, named)
        assert_identical(load(path, expect=dict[str, ks.Operator]), named)
        with pytest.raises(ks.StorageError, match=r"holds dict\[str, .*expect is list\[Operator"):
            load(path, expect=list[ks.Operator])


def test_saving_keeps_the_name_the_mode_and_a_link(tmp_path, rng):
    target, link = tmp_path / ("no suffix" * 28), tmp_path / "link"
    save(target, step([[0.5]]))
    target.chmod(0o640)
    link.symlink_to(target)
    save(link, operator := simple_system(rng, 3, 2))
    assert link.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert_identical(load(target), operator)


def test_bad_arguments_are_refused_before_anything_is_written(path):
    one = step([[0.5]])
    coded = step([[0.5]], space=ks.FunctionFeatures(np.sin).space(1, dt=1))
    broken = ks.Operator(factors=one.factors.with_core(np.full((1, 1), np.nan)), dt=1)
    for arguments, message in [
        ((path, ks.SGOT()), "^obj must be an Operator"),
        ((path, [one, [one]]), r"^obj\[1\] must be an Operator"),
        ((path, {"a": [one]}), r"^obj\['a'\] must be an Operator"),
        ((path, {1: one}), "^each key of obj must be of type str"),
        ((path, ks.ReducedRank()), r"EstimatorSpec\.from_object"),
        ((path, [one, coded]), r"^space\.features: .*holds code"),
        ((path, broken), "nan, not finite"),
        ((one, path), "^path must be a path"),
        ((path.parent, one), "must name a file"),
        ((path / "missing" / "a.npz", one), "folder that exists"),
    ]:
        with pytest.raises(ks.KoopspaceError, match=message):
            save(*arguments)
    assert not list(path.parent.iterdir())
    with pytest.raises(FileNotFoundError):
        load(path)
    for expect in list, ks.SGOT, dict[int, ks.Operator], tuple[ks.Operator], "Operator":
        with pytest.raises(ks.InvalidValueError, match="expect must be"):
            load(path, expect=expect)
