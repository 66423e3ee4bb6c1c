"""version-2.npz holds `contents()`, as version 2 was first written. It must never be rewritten."""

from pathlib import Path

import numpy as np

import koopspace as ks
from koopspace.storage import load, save
from tests.storage import test_version_1

FIXTURE = Path(__file__).with_name("version-2.npz")
MATRIX = np.array([[0.8, -0.5], [0.2, 0.7]])
NAMES = "θ", "q"


def contents():
    points, kernel = np.array([[0.0, 1], [1, 0]]), ks.GaussianKernel(1.5)
    features = (
        ks.Standardize([1, 2], [3, 4], channel_names=NAMES)
        >> ks.Network([np.eye(2)], [[0, 1]], channel_names=NAMES)
        >> ks.Nystroem(kernel, points, channel_names=NAMES)
    )
    plain, featured = (
        ks.Operator.from_matrix(MATRIX, dt=0.1, space=space.with_names(NAMES))
        for space in (ks.CoordinateSpace(2), features.space(2, dt=0.1))
    )
    bump = ks.KernelSpace(kernel, names=NAMES).vectors([0.5, 0.25], points)
    measure = plain.spectrum().with_columns(pitch=[3, 4])
    return [plain, featured, ks.Operator.from_factors(bump, bump, dt=0.1), measure]


def test_names_are_kept_in_the_fixture_and_in_a_new_file(tmp_path):
    save(tmp_path / "new.npz", contents())
    for systems in load(FIXTURE), load(tmp_path / "new.npz"):
        for loaded, built in zip(systems, contents(), strict=True):
            assert (loaded.space, loaded.space.names) == (built.space, NAMES)
            assert ks.SGOT()(loaded, built) < 1e-6
        np.testing.assert_array_equal(systems[0].to_matrix(), MATRIX)
        assert [step.channel_names for step in systems[1].space.features.steps] == [NAMES] * 3
        assert systems[3].table.columns["pitch"].tolist() == [3, 4]


def test_files_of_version_1_open_as_unnamed():
    assert {system.space.names for system in load(test_version_1.FIXTURE)} == {None}
