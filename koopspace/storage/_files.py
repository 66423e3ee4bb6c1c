"""Saving and loading operators, measures and lists of them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Final, TypeVar, get_args, get_origin, overload

from pydantic import ValidationError
from pydantic_core import to_json

from koopspace import _checks as check
from koopspace.errors import InvalidTypeError, InvalidValueError, SizeLimitError, StorageError
from koopspace.metrics import System
from koopspace.operators import Operator
from koopspace.spaces import Space
from koopspace.spectra import SpectralMeasure
from koopspace.storage import _archive
from koopspace.storage._documents import Reader, summary
from koopspace.storage._families import SPACES
from koopspace.storage._records import Builder, Header, Recorder

Content = TypeVar("Content", Operator, SpectralMeasure, list[Operator], list[SpectralMeasure])

MAX_BYTES: Final = 2**32
_KINDS: Final = Operator, SpectralMeasure, list[Operator], list[SpectralMeasure]


def save(path: str | os.PathLike[str], obj: System | Iterable[System]) -> None:
    """Write an operator, a measure or a collection of them to one .npz file, with no pickle.

    The file is replaced atomically: if saving fails, an earlier file at `path` stays whole. No
    suffix is added. A kernel or feature map of your own must be registered with its `Spec`.

    Parameters
    ----------
    path
        The file, in a folder that exists.
    obj
        An operator, a spectral measure, or a collection of them.

    Examples
    --------
    >>> from koopspace.storage import load, save
    >>> save("systems.npz", [ks.Operator.from_ode([[-1]], dt=0.1)])
    >>> load("systems.npz")
    [<Operator of rank 1, dt=0.1, on CoordinateSpace(1)>]
    """
    target = _path(path)
    systems = check.items(obj, "obj") if isinstance(obj, Iterable) else (obj,)
    recorder, records = Recorder(), []
    for index, system in enumerate(systems):
        if not isinstance(system, Operator | SpectralMeasure):
            raise InvalidTypeError(
                f"{'obj' if system is obj else f'obj[{index}]'} must be an Operator or a "
                f"SpectralMeasure, got {check.describe(system)}: metrics and estimators are "
                "written with MetricSpec and EstimatorSpec"
            )
        records.append(recorder.record(system))
    pools = recorder.pools.arrays()
    for name, pool in pools.items():
        _archive.require_finite(pool, name)
    header = {
        "is_list": isinstance(obj, Iterable),
        "spaces": recorder.spaces(pools),
        "systems": records,
    }
    _archive.write(target, to_json(header), pools)


@overload
def load(
    path: str | os.PathLike[str], *, expect: type[Content], max_bytes: int = ...
) -> Content: ...
@overload
def load(
    path: str | os.PathLike[str], *, expect: None = None, max_bytes: int = ...
) -> System | list[System]: ...
def load(
    path: str | os.PathLike[str], *, expect: type | None = None, max_bytes: int = MAX_BYTES
) -> object:
    """What `save` wrote, bit for bit. Nothing in the file is imported or run.

    Parameters
    ----------
    path
        The file.
    expect
        `Operator`, `SpectralMeasure`, `list[Operator]` or `list[SpectralMeasure]`. Any other
        content is then refused, and a type checker knows the type of the result.
    max_bytes
        The largest uncompressed size to accept; the default is 4 GiB.

    Returns
    -------
    Operator, SpectralMeasure or list
        A list if a collection was saved.

    Raises
    ------
    StorageError
        If the file is truncated, damaged, foreign, inconsistent or of a newer version.
    SizeLimitError
        If it declares more than `max_bytes`.

    Examples
    --------
    >>> from koopspace.storage import load, save
    >>> save("system.npz", ks.Operator.from_matrix([[0.5]], dt=0.1))
    >>> load("system.npz", expect=ks.Operator).to_matrix()
    array([[0.5]])
    """
    source, max_bytes = _path(path), check.count(max_bytes, "max_bytes")
    if expect is not None and expect not in _KINDS:
        raise InvalidValueError(
            "expect must be Operator, SpectralMeasure, list[Operator] or list[SpectralMeasure], "
            f"got {check.describe(expect)}"
        )
    try:
        systems, is_list = _read(source, max_bytes)
        if expect is not None:
            _require_content(systems, is_list, expect)
    except (StorageError, SizeLimitError) as error:
        raise type(error)(f"cannot load {str(source)!r}: {error}") from error.__cause__
    return systems if is_list else systems[0]


def _path(value: str | os.PathLike[str]) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InvalidTypeError(f'path must be a path such as "a.npz", got {check.describe(value)}')
    return Path(value)


def _read(path: Path, max_bytes: int) -> tuple[list[System], bool]:
    text, pools = _archive.read(path, max_bytes)
    spaces: list[Space] = []
    systems: list[System] = []
    try:
        at: tuple[str | int, ...] = ("header",)
        header = Header.model_validate_json(text)
        if not header.is_list and len(header.systems) != 1:
            raise StorageError("systems must have one member, as is_list is false")
        for document in header.spaces:
            at = "header", "spaces", len(spaces)
            spaces.append(Reader(pools).read(document, SPACES))
        builder = Builder(spaces, pools)
        for record in header.systems:
            at = "header", "systems", len(systems)
            systems.append(builder.build(record))
    except ValidationError as error:
        raise StorageError(summary(error, *at)) from error
    except ValueError as error:
        raise StorageError(f"{'.'.join(map(str, at))}: {error}") from error
    return systems, header.is_list


def _require_content(systems: list[System], is_list: bool, expect: type) -> None:
    wants_list = get_origin(expect) is list
    member = get_args(expect)[0] if wants_list else expect
    if wants_list != is_list or not all(isinstance(system, member) for system in systems):
        held = " | ".join(sorted({type(system).__name__ for system in systems}))
        found, wanted = (
            f"list[{name}]" if listed else name
            for name, listed in ((held, is_list), (member.__name__, wants_list))
        )
        raise StorageError(f"it holds {found}, but expect is {wanted}")
