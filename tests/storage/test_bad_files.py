import io
import json
import tracemalloc
import zipfile
from itertools import product

import numpy as np
import pytest

import koopspace as ks
from koopspace.storage import load, save
from tests.storage.catalogue import assert_identical, kernel_operator
from tests.systems import rotation

JORDAN = ks.Operator.from_ode([[-0.2, 1], [0, -0.2]], dt=0.1)
SAVED = [
    JORDAN,
    JORDAN.spectrum(),
    ks.Operator.from_matrix(0.9 * rotation(1), dt=1).resample(0.5),
    kernel_operator(np.random.default_rng(0), ks.KernelSpace(ks.GaussianKernel(1.0))),
]


@pytest.fixture
def path(tmp_path):
    save(tmp_path / "a.npz", SAVED)
    return tmp_path / "a.npz"


def rewrite(path, writer=np.savez, **changes):
    with np.load(path) as file:
        members = {**file, **changes}
    writer(path, **{name: array for name, array in members.items() if array is not None})


def edit_header(path, where, value):
    with np.load(path) as file:
        node = header = json.loads(file["header"].tobytes())
    *steps, last = (int(key) if key.isdigit() else key for key in where.split("."))
    for key in steps:
        node = node[key]
    node[last] = value
    rewrite(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8))


def test_a_file_cut_at_any_point_is_refused(path):
    whole = path.read_bytes()
    for size in [*range(0, len(whole), 37), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(ks.StorageError, match=r"a\.npz.*truncated"):
            load(path)


@pytest.mark.parametrize("writer", [np.savez, np.savez_compressed])
def test_a_changed_byte_is_refused_or_changes_nothing(path, writer):
    rewrite(path, writer)
    whole, refused = path.read_bytes(), 0
    for position in range(0, len(whole), 11):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        path.write_bytes(damaged)
        try:
            assert_identical(load(path), SAVED)
        except (ks.StorageError, ks.SizeLimitError):
            refused += 1
    assert refused > len(whole) // 22


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"koopspace": None}, "not a koopspace file"),
        ({"koopspace": np.array([3]), "header": None}, "version 3.*upgrade koopspace"),
        ({"float64": None}, "must hold exactly"),
        ({"extra": np.ones(1)}, "must hold exactly"),
        ({"float64": np.array([print], object)}, "float64 must be a flat array"),
        ({"float64": np.ones((2, 2))}, "float64 must be a flat array"),
        ({"float64": np.ones(3)}, "ends at entry 4 of float64, which has 3"),
        ({"complex128": np.array([1j, np.nan])}, "entry 1 of the complex128 arrays"),
        ({"header": np.frombuffer(b"{", np.uint8)}, "header: Invalid JSON"),
    ],
)
def test_foreign_newer_and_pickled_contents_are_refused(path, changes, message):
    rewrite(path, **changes)
    with pytest.raises(ks.StorageError, match=message):
        load(path)


@pytest.mark.parametrize("is_rezipped", [False, True])
def test_a_damaged_array_header_is_refused(path, is_rezipped):
    """Zipping it again gives the damage a right checksum, and lets it through to NumPy's parser."""
    save(path, ks.Operator.from_matrix(np.eye(40), dt=1))  # longer than zipfile reads ahead
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    good = members["float64.npy"][:128]
    for position, byte in product(range(good.index(b"}") + 1), b"(\0'"):
        if (bad := good[:position] + bytes([byte]) + good[position + 1 :]) == good:
            continue
        path.write_bytes(whole.replace(good, bad))
        if is_rezipped:
            with zipfile.ZipFile(path, "w") as archive:
                for name, content in members.items():
                    archive.writestr(name, content.replace(good, bad))
        with pytest.raises(ks.StorageError, match=None if is_rezipped else "CRC"):
            load(path)


def test_infinity_is_refused_in_a_system(path):
    with np.load(path) as file:
        rewrite(path, float64=np.full_like(file["float64"], np.inf))
    with pytest.raises(ks.StorageError, match="holds inf, not finite"):
        load(path)


def test_a_plain_array_file_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.ones(3))
    with pytest.raises(ks.StorageError, match=r"no \.npz file"):
        load(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("where", "value", "message"),
    [
        ("is_list", False, "must have one member"),
        ("keys", ["a", "a", "b", "c"], "keys must be distinct"),
        ("keys", ["a"], "one for each member"),
        ("colour", 1, "header.colour: Extra"),
        ("spaces.0.dim", 3, r"systems.0: right must be .* shape \[3, any\]"),
        ("spaces.0.type", "os.system", "spaces.0.type: must be one of"),
        ("spaces.1.kernel.length_scale", -1, "spaces.1.kernel.length_scale: .*positive"),
        ("systems.0.space", 2, "systems.0: space must be a position"),
        ("systems.0.space", 1, "right needs points"),
        ("systems.3.space", 0, "only vectors of a kernel space"),
        ("systems.0.dt", float("nan"), r"systems.0.operator.dt: .*finite"),
        ("systems.0.dt", 0, "dt: .*greater than 0"),
        ("systems.0.core.shape", [4], "core must be"),
        ("systems.0.core.dtype", "int64", "core must be float64 or complex128"),
        ("systems.0.core.start", -1, "core.start"),
        ("systems.0.core.start", 10**15, "ends at entry"),
        ("systems.0.generator.shape", [1, 2], "generator must be"),
        ("systems.0.biorthogonal", False, "generator needs biorthogonal"),
        ("systems.0.left.columns.shape", [2, 1], "square core"),
        ("systems.1.jordan_blocks", [[3]], r"right must be .* shape \[2, 3\]"),
        ("systems.1.jordan_blocks", [[1], [1]], "eigenvalues must be"),
        ("systems.1.jordan_blocks", [[]], "jordan_blocks.0"),
        ("systems.1.nilpotents.0.atom", 1, "nilpotents must name atoms"),
        ("systems.1.nilpotents.0.matrix.shape", [1, 1], "nilpotent must be"),
        ("systems.1.masses.start", 1, "masses are all zero"),  # entry 1 is a zero of the identity
        ("systems.1.norms.start", 1, "norms must be positive"),
        ("systems.1.left.columns.start", 0, "must have norm 1"),
        ("systems.2.spectrum.conjugates", [0, 1], "conjugates must pair"),
        ("systems.2.spectrum.conjugates", [5, 0], "conjugates must pair"),
        ("systems.2.spectrum.dt", 3, "operator's space and dt"),
        ("systems.3.left.points.shape", [11, 2], r"left must be .* shape \[11, any\]"),
    ],
)
def test_an_inconsistent_header_is_refused_with_the_path(path, where, value, message):
    edit_header(path, where, value)
    with pytest.raises(ks.StorageError, match=message):
        load(path)


def refusal_and_peak_bytes(path, **options):
    tracemalloc.start()
    try:
        with pytest.raises(ks.KoopspaceError) as caught:
            load(path, **options)
        return str(caught.value), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_file_past_the_limit_is_refused_before_it_is_unpacked(path):
    rewrite(path, np.savez_compressed, int64=np.zeros(2_000_000, np.int64))
    message, peak = refusal_and_peak_bytes(path, max_bytes=10**7)
    assert "above max_bytes=10,000,000" in message
    assert peak < 10**6
    assert_identical(load(path), SAVED)


def test_a_shape_that_the_bytes_do_not_bear_out_allocates_nothing(path):
    rewrite(path, int64=None)
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "<i8", "fortran_order": False, "shape": (10**8,)}
    )
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("int64.npy", claim.getvalue())
    message, peak = refusal_and_peak_bytes(path)
    assert "declares int64 of shape (100000000,)" in message
    assert peak < 10**6
