"""Operators and measures as the records in a file's header. docs/storage.md defines each entry."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Literal, TypeAlias, final

import numpy as np
from attrs import frozen
from pydantic import Field, JsonValue

from koopspace import _checks as check
from koopspace._frozen import restore
from koopspace.errors import StorageError
from koopspace.metrics import System
from koopspace.operators import Operator
from koopspace.spaces import CoordinateSpace, Factors, Space, Vectors
from koopspace.spectra import AtomColumns, Atoms, MapStack, SpectralMeasure
from koopspace.storage._arrays import AnyArray, Count, Document, Placed, Pools, Strict
from koopspace.storage._documents import Reader, Writer, require_faithful
from koopspace.storage._families import SPACES, Family

Positive: TypeAlias = Annotated[float, Field(gt=0)]
Blocks: TypeAlias = Annotated[list[Annotated[int, Field(gt=0, lt=2**31)]], Field(min_length=1)]


@final
class VectorsRecord(Strict):
    """Vectors: coordinates in an orthonormal basis, or coefficients on `points`."""

    columns: Placed
    points: Placed | None = None


@final
class Nilpotent(Strict):
    """The matrix of N for one atom."""

    atom: Count
    matrix: Placed


@final
class MeasureRecord(Strict):
    """A spectral measure."""

    type: Literal["measure"]
    space: Count
    dt: Positive | None
    eigenvalues: Placed
    jordan_blocks: list[Blocks]
    right: VectorsRecord
    left: VectorsRecord
    norms: Placed
    nilpotents: list[Nilpotent]
    masses: Placed
    conjugates: list[Count] | None
    columns: dict[str, Placed] = {}  # noqa: RUF012 (pydantic copies the default)


@final
class OperatorRecord(Strict):
    """An operator."""

    type: Literal["operator"]
    space: Count
    dt: Positive
    right: VectorsRecord
    core: Placed
    left: VectorsRecord
    precision: Positive
    biorthogonal: bool
    generator: Placed | None = None
    spectrum: MeasureRecord | None = None


@final
class Recorder:
    """Turns systems into records, collecting their spaces and arrays on the way."""

    def __init__(self) -> None:
        self.pools = Pools()
        self._writer = Writer(partial(self.pools.place, merge_equal=True))
        self._by_identity: dict[int, int] = {}
        self._by_document: dict[str, int] = {}
        self._documents: list[tuple[object, Document, Family]] = []
        self.spaces: list[JsonValue] = []

    def record(self, system: System) -> Document:
        """The record of `system`, which the caller must keep alive."""
        return self._operator(system) if isinstance(system, Operator) else self._measure(system)

    def document(self, value: object, family: Family, name: str) -> Document:
        """The document of an object that has a spec, which errors call `name`."""
        document = self._writer.write(value, family, (name,))
        self._documents.append((value, document, family))
        return document

    def require_faithful(self, arrays: Mapping[str, AnyArray]) -> None:
        """Check that each space and other document reads back from `arrays`."""
        for value, document, family in self._documents:
            require_faithful(value, document, family, Reader(arrays))

    def _space(self, space: Space) -> int:
        if id(space) not in self._by_identity:
            document = self._writer.write(space, SPACES, ("space",))
            index = self._by_document.setdefault(repr(document), len(self.spaces))
            if index == len(self.spaces):
                self.spaces.append(document)
                self._documents.append((space, document, SPACES))
            self._by_identity[id(space)] = index
        return self._by_identity[id(space)]

    def _columns(self, vectors: Vectors) -> Document:
        record: Document = {"columns": self.pools.place(vectors.array)}
        if vectors.points is not None:
            record["points"] = self.pools.place(vectors.points)
        return record

    def _operator(self, operator: Operator) -> Document:
        record: Document = {
            "type": "operator",
            "space": self._space(operator.space),
            "dt": operator.dt,
            "right": self._columns(operator.factors.right),
            "core": self.pools.place(operator.factors.core),
            "left": self._columns(operator.factors.left),
            "precision": operator.precision,
            "biorthogonal": operator.is_biorthogonal,
        }
        if operator.generator_core is not None:
            record["generator"] = self.pools.place(operator.generator_core)
        if operator.given_spectrum is not None:
            record["spectrum"] = self._measure(operator.given_spectrum)
        return record

    def _measure(self, measure: SpectralMeasure) -> Document:
        table, place = measure.table, self.pools.place
        record: Document = {
            "type": "measure",
            "space": self._space(measure.space),
            "dt": measure.dt,
            "eigenvalues": place(table.eigenvalues),
            "jordan_blocks": [list(map(int, blocks)) for blocks in table.jordan_blocks],
            "right": self._columns(table.directions.right),
            "left": self._columns(table.directions.left),
            "norms": place(table.norms),
            "nilpotents": [
                {"atom": int(i), "matrix": place(n)} for i, n in table.nilpotents.items()
            ],
            "masses": place(measure.masses),
            "conjugates": None if measure.partners is None else measure.partners.tolist(),
        }
        if table.columns.names:  # a file without them stays one that every reader opens
            record["columns"] = {name: place(array) for name, array in table.columns.items()}
        return record


@final
@frozen
class Builder:
    """Turns records back into systems, refusing any whose parts do not fit together."""

    spaces: Sequence[Space]
    pools: Mapping[str, AnyArray]

    def build(self, record: OperatorRecord | MeasureRecord) -> System:
        """The system of `record`."""
        return self._operator(record) if record.type == "operator" else self._measure(record)

    def _operator(self, record: OperatorRecord) -> Operator:
        right = self._vectors(record, "right")
        left = right if record.left == record.right else self._vectors(record, "left")
        shape = len(right), len(left)
        generator, spectrum = record.generator, record.spectrum
        _require(
            not record.biorthogonal or shape[0] == shape[1], "biorthogonal needs a square core"
        )
        _require(record.biorthogonal or generator is None, "generator needs biorthogonal factors")
        _require(
            spectrum is None or (spectrum.space, spectrum.dt) == (record.space, record.dt),
            "spectrum must have the operator's space and dt",
        )
        fields: dict[str, object] = {
            "factors": Factors(right, self.array(record.core, "core", shape), left),
            "dt": record.dt,
            "precision": record.precision,
            "is_biorthogonal": record.biorthogonal,
            "generator_core": generator and self.array(generator, "generator", shape),
            "given_spectrum": spectrum and self._measure(spectrum),
        }
        return restore(Operator, fields)  # a constructor would round them anew

    def _measure(self, record: MeasureRecord) -> SpectralMeasure:
        blocks = tuple(map(tuple, record.jordan_blocks))
        ranks, shape = list(map(sum, blocks)), (len(blocks),)
        right, left = (self._vectors(record, side, sum(ranks)) for side in ("right", "left"))
        eigenvalues = self.array(record.eigenvalues, "eigenvalues", shape, "complex128")
        norms = self.array(record.norms, "norms", shape, "float64")
        masses = self.array(record.masses, "masses", shape, "float64")
        check.masses(masses, "masses", size=len(blocks), of="atoms")
        _require(bool((norms > 0).all()), "norms must be positive")
        defective = [nilpotent.atom for nilpotent in record.nilpotents]
        _require(
            defective == sorted(set(defective)) and max(defective, default=-1) < len(blocks),
            "nilpotents must name atoms of the measure, in rising order",
        )
        cores = [self.array(n.matrix, "nilpotent", 2 * (ranks[n.atom],)) for n in record.nilpotents]
        directions = MapStack(right, left, np.array(ranks, np.intp))
        _require_unit_length(directions)
        partners = None
        if record.conjugates is not None:
            _require_conjugates(record.conjugates, eigenvalues.tolist(), ranks)
            partners = np.array(record.conjugates, np.intp)
        arrays = tuple(
            self.array(placed, f"columns.{name}", (len(blocks), None)[: max(len(placed.shape), 1)])
            for name, placed in record.columns.items()
        )
        columns = AtomColumns(tuple(record.columns), arrays)
        table = Atoms(
            eigenvalues, directions, norms, tuple(defective), tuple(cores), blocks, columns
        )
        return SpectralMeasure(table, masses, record.dt, partners)

    def _vectors(
        self, record: OperatorRecord | MeasureRecord, side: str, count: int | None = None
    ) -> Vectors:
        _require(record.space < len(self.spaces), "space must be a position in spaces")
        space, vectors = self.spaces[record.space], record.right if side == "right" else record.left
        if isinstance(space, CoordinateSpace):
            _require(vectors.points is None, "only vectors of a kernel space have points")
            return Vectors(space, self.array(vectors.columns, side, (space.dim, count)))
        if vectors.points is None:
            raise StorageError(f"{side} needs points, as its space is a kernel space")
        points = self.array(vectors.points, f"{side}.points", (None, None), "float64")
        return Vectors(space, self.array(vectors.columns, side, (len(points), count)), points)

    def array(
        self,
        placed: Placed,
        name: str,
        shape: tuple[int | None, ...],
        dtype: str | None = None,
        *,
        is_finite: bool = True,
    ) -> AnyArray:
        """The array, if it has `shape` (None is any size) and `dtype` (None is real or complex)."""
        fits = len(shape) == len(placed.shape) and all(
            wanted is None or wanted == size
            for wanted, size in zip(shape, placed.shape, strict=True)
        )
        if not fits or placed.dtype == "int64" or (dtype and placed.dtype != dtype):
            sizes = ", ".join("any" if size is None else str(size) for size in shape)
            raise StorageError(
                f"{name} must be {dtype or 'float64 or complex128'} of shape [{sizes}], got "
                f"{placed.dtype} of shape {placed.shape}"
            )
        return placed.read(self.pools, is_finite=is_finite)


def _require(holds: bool, requirement: str) -> None:
    if not holds:
        raise StorageError(requirement)


def _require_unit_length(directions: MapStack) -> None:
    """Plain eigenvectors in place of unit projectors would give wrong angles and no error."""
    if directions.right.space.has_coordinates and len(
        directions.ranks
    ):  # a Gram matrix is too dear here
        lengths = np.concatenate([directions.right.norms(), directions.norms])
        _require(
            bool(np.abs(lengths - 1).max() < 1e-6),
            "each column of right, and each atom's block of left, must have norm 1",
        )


def _require_conjugates(partners: list[int], eigenvalues: list[complex], ranks: list[int]) -> None:
    paired = sorted(partners) == list(range(len(ranks))) and all(
        (partners[j], ranks[j], eigenvalues[j].conjugate()) == (i, ranks[i], eigenvalues[i])
        for i, j in enumerate(partners)
    )
    _require(paired, "conjugates must pair atoms with conjugate eigenvalues")
