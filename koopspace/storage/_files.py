"""Saving and loading systems and results, alone or in a list or dict."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Annotated,
    Final,
    TypeAlias,
    TypeVar,
    final,
    get_args,
    get_origin,
    overload,
)

import numpy as np
from pydantic import Field, ValidationError
from pydantic_core import to_json

from koopspace import _checks as check
from koopspace._collections import Many
from koopspace.barycenters import Barycenter
from koopspace.dictionaries import BarycentricEstimator
from koopspace.errors import InvalidTypeError, InvalidValueError, SizeLimitError, StorageError
from koopspace.estimators import FittedModel
from koopspace.metrics import System
from koopspace.monitor import Baseline
from koopspace.spaces import Space
from koopspace.storage import _archive
from koopspace.storage._arrays import AnyArray, Strict
from koopspace.storage._documents import Reader, summary
from koopspace.storage._families import SPACES
from koopspace.storage._records import Builder, MeasureRecord, OperatorRecord, Recorder
from koopspace.storage._results import KIND_NAMES, ResultRecord, build, is_storable, record_of

if TYPE_CHECKING:
    from koopspace.learn import DictionaryLearning

Stored: TypeAlias = (
    "System | FittedModel | Barycenter | Baseline | BarycentricEstimator | DictionaryLearning"
)
Content = TypeVar("Content", bound="Stored | Sequence[Stored] | Mapping[str, Stored]")

MAX_BYTES: Final = 2**32
_KINDS: Final = f"{', '.join(KIND_NAMES[:-1])} or {KIND_NAMES[-1]}"


@final
class Header(Strict):
    """Everything in a file but the entries of its arrays."""

    is_list: bool
    keys: list[str] | None = None
    spaces: list[object]
    systems: list[
        Annotated[OperatorRecord | MeasureRecord | ResultRecord, Field(discriminator="type")]
    ]


def save(path: str | os.PathLike[str], obj: "Stored | Many[Stored] | Mapping[str, Stored]") -> None:
    """Write a system or a result, or a collection of them, to one .npz file with no pickle.

    The file is replaced atomically: if saving fails, an earlier file at `path` stays whole. No
    suffix is added. A kernel, feature map or cost of your own must be registered with its `Spec`.

    Parameters
    ----------
    path
        The file, in a folder that exists.
    obj
        An `Operator`, a `SpectralMeasure`, a `FittedModel`, a `Barycenter`, a `Baseline`, a fitted
        `DictionaryLearning` or a `BarycentricEstimator`; a collection of those; or a dict of them
        whose keys are text.

    Examples
    --------
    >>> from koopspace.storage import load, save
    >>> save("systems.npz", [ks.Operator.from_ode([[-1]], dt=0.1)])
    >>> load("systems.npz")
    [<Operator of rank 1, dt=0.1, on CoordinateSpace(1)>]
    """
    target, members = _path(path), _members(obj)
    recorder, records = Recorder(), []
    for name, member in members.items():
        if not is_storable(type(member)):
            raise InvalidTypeError(
                f"{name} must be an {_KINDS}, got {check.describe(member)}: write a metric or an "
                "estimator with MetricSpec.from_object or EstimatorSpec.from_object"
            )
        records.append(record_of(member, recorder))
    pools = recorder.pools.arrays()
    recorder.require_faithful(pools)
    header = {"is_list": "obj" not in members, "spaces": recorder.spaces, "systems": records}
    text = to_json(header | {"keys": list(obj)} if isinstance(obj, Mapping) else header)
    # The constructors of systems check all but the entries. Anything else is tried out first.
    are_systems = all(isinstance(member, System) for member in members.values())
    if not (are_systems and all(np.isfinite(pool).all() for pool in pools.values())):
        try:
            _content(text, pools)
        except StorageError as error:
            raise StorageError(f"obj could not be loaded again: {error}") from error
    _archive.write(target, text, pools)


def _members(obj: object) -> dict[str, object]:
    """The objects to save, under the names that errors call them."""
    if isinstance(obj, Mapping):
        for key in obj:
            check.instance(str, '"healthy"')(key, "each key of obj")
        return {f"obj[{key!r}]": member for key, member in obj.items()}
    if isinstance(obj, Iterable):
        return {f"obj[{index}]": member for index, member in enumerate(check.items(obj, "obj"))}
    return {"obj": obj}


@overload
def load(
    path: str | os.PathLike[str], *, expect: type[Content], max_bytes: int = ...
) -> Content: ...
@overload
def load(
    path: str | os.PathLike[str], *, expect: None = None, max_bytes: int = ...
) -> "Stored | list[Stored] | dict[str, Stored]": ...
def load(
    path: str | os.PathLike[str], *, expect: type | None = None, max_bytes: int = MAX_BYTES
) -> object:
    """What `save` wrote, bit for bit. Nothing in the file is imported or run.

    Parameters
    ----------
    path
        The file.
    expect
        A class that `save` takes, such as `FittedModel`, or `list[...]` or `dict[str, ...]` of
        one. Any other content is then refused, and a type checker knows the type of the result.
    max_bytes
        The largest uncompressed size to accept; the default is 4 GiB.

    Returns
    -------
    object
        A dict if a mapping was saved, and a list if any other collection was.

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
    container, kind = _expected(expect)
    try:
        content = _content(*_archive.read(source, max_bytes))
        if expect is not None:
            _require_content(content, container, kind)
    except (StorageError, SizeLimitError) as error:
        raise type(error)(f"cannot load {str(source)!r}: {error}") from error.__cause__
    return content


def _path(value: str | os.PathLike[str]) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InvalidTypeError(f'path must be a path such as "a.npz", got {check.describe(value)}')
    return Path(value)


def _content(text: bytes, pools: Mapping[str, AnyArray]) -> object:
    spaces: list[Space] = []
    members: list[object] = []
    try:
        at: tuple[str | int, ...] = ("header",)
        header = Header.model_validate_json(text)
        keys, count = header.keys, len(header.systems)
        if not header.is_list and count != 1:
            raise StorageError("systems must have one member, as is_list is false")
        if keys is not None and not len(keys) == len(set(keys)) == count:
            raise StorageError("keys must be distinct, and one for each member of systems")
        for document in header.spaces:
            at = "header", "spaces", len(spaces)
            spaces.append(Reader(pools).read(document, SPACES))
        builder = Builder(spaces, pools)
        for record in header.systems:
            at = "header", "systems", len(members)
            members.append(build(record, builder))
    except ValidationError as error:
        raise StorageError(summary(error, *at)) from error
    except (ValueError, InvalidTypeError) as error:
        raise StorageError(f"{'.'.join(map(str, at))}: {error}") from error
    if keys is not None:
        return dict(zip(keys, members, strict=True))
    return members if header.is_list else members[0]


def _expected(expect: type | None) -> tuple[object, type]:
    """`list`, `dict` or None for the container, and the class of its members."""
    container, (*key, kind) = get_origin(expect), get_args(expect) or (expect or object,)
    is_container = (container, key) in [(None, []), (list, []), (dict, [str])]
    if expect is not None and not (is_container and is_storable(kind)):
        raise InvalidValueError(
            f"expect must be {_KINDS}, or list[...] or dict[str, ...] of one of those; got "
            f"{check.describe(expect)}"
        )
    return container, kind


def _require_content(content: object, container: object, kind: type) -> None:
    members = content.values() if isinstance(content, dict) else content
    members = members if isinstance(members, Iterable) else [members]
    found = type(content) if isinstance(content, list | dict) else None
    if found is not container or not all(isinstance(member, kind) for member in members):
        forms: dict[object, str] = {None: "{}", list: "list[{}]", dict: "dict[str, {}]"}
        held = " | ".join(sorted({type(member).__name__ for member in members}))
        raise StorageError(
            f"it holds {forms[found].format(held)}, but expect is "
            f"{forms[container].format(kind.__name__)}"
        )
