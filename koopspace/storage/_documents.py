"""Objects as documents: `{"type": name}` and the arguments of the constructor.

The form of each class is derived from it: the names and defaults from its constructor, and the
types from its fields of the same names.
"""

import dataclasses
import inspect
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import cache, reduce
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Final,
    Literal,
    Union,
    cast,
    final,
    get_args,
    get_origin,
    get_type_hints,
)

import attrs
import numpy as np
import pydantic
from attrs import frozen
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    Field,
    GetJsonSchemaHandler,
    JsonValue,
    RootModel,
    Tag,
    ValidationError,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from koopspace import _checks as check
from koopspace.errors import InvalidTypeError, StorageError
from koopspace.storage._arrays import AnyArray, Document, Inline, Placed, Strict
from koopspace.storage._families import HOLD_CODE, WITH_BASE, Family, family_of

MAX_DEPTH: Final = 64
"""How many objects may lie one inside another."""

_SCALARS: Final = bool, int, float, str, NoneType


@final
@frozen
class Reader:
    """Builds objects from documents. Arrays come from `pools` if there are any, or are inline."""

    pools: Mapping[str, AnyArray] | None = None
    depth: int = 0

    def read(self, document: object, family: Family) -> Any:  # noqa: ANN401
        """The member of `family` that `document` describes, or a `ValidationError`."""
        if isinstance(document, RootModel):  # a spec inside a document
            document = document.root
        elif isinstance(document, family.base or cast("type", Callable)):  # or the object itself
            try:
                document = document_of(document, family)
            except StorageError as error:
                raise _invalid(str(error), document) from error
        if not isinstance(document, dict):
            raise _invalid(
                f'a {family.title} must be an object with a "type", or what '
                f"{family.title}Spec.from_object takes; got {check.describe(document)}",
                document,
            )
        if self.depth >= MAX_DEPTH:
            raise _invalid(f"objects are nested more than {MAX_DEPTH} deep", "...")
        name = document.get("type")
        if not isinstance(name, str) or name not in family.members:
            message = (
                f"must be one of {', '.join(family.members)}, got {check.describe(name)}; a class "
                f"of your own needs {family.title}Spec.register first"
            )
            raise _invalid(message, name, "type")
        form = form_of(family.classes[name], name)
        given = form.model.model_validate(document, context=Reader(self.pools, self.depth + 1))
        try:
            return form.build(given)
        except (ValueError, TypeError, OverflowError) as error:
            # Our messages begin with the argument at fault.
            at = set(re.findall(r"^\w+", str(error))) & form.fields.keys()
            raise _invalid(str(error), document, *at) from error

    def array(self, document: object) -> AnyArray:
        """The array that `document` holds or points to."""
        if isinstance(document, np.ndarray):
            return document
        if self.pools is None:
            return Inline.model_validate(document).read()
        return Placed.model_validate(document).read(self.pools)


def _invalid(message: str, value: object, *path: str) -> ValidationError:
    """An error that pydantic extends with the path through the documents around it."""
    context = {"error": StorageError(message)}
    return ValidationError.from_exception_data(
        "document", [{"type": "value_error", "loc": path, "input": value, "ctx": context}]
    )


def summary(error: ValidationError, *prefix: str | int) -> str:
    """The first fault in `error`, after its path."""
    first = error.errors()[0]
    path = ".".join(map(str, (*prefix, *first["loc"])))
    return f"{path}{path and ': '}{first['msg'].removeprefix('Value error, ')}"


@final
@frozen
class Writer:
    """Describes objects as documents. `array` gives the document of an array."""

    array: Callable[[AnyArray], Document] = Inline.write

    def write(self, value: object, family: Family, path: tuple[str, ...] = ()) -> Document:
        """The document of `value`, which errors place at `path`."""
        if len(path) >= MAX_DEPTH:
            raise StorageError(f"objects are nested more than {MAX_DEPTH} deep: simplify them")
        if (name := family.name_of(type(value))) is None:
            raise _no_spec(value, family, ".".join(path))
        document: Document = {"type": name}
        for key, field in form_of(family.classes[name], name).fields.items():
            document[key] = self._field(getattr(value, field.attribute), field, (*path, key))
        return document

    def _field(self, value: object, field: "_Field", path: tuple[str, ...]) -> JsonValue:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray):
            return self.array(value)
        if isinstance(value, tuple | list):
            return [self._field(member, field, path) for member in value]
        if not field.families:
            raise StorageError(
                f"{'.'.join(path)} is {check.describe(value)}, which its annotation does not allow"
            )
        known = (family for family in field.families if family.name_of(type(value)))
        return self.write(value, next(known, field.families[0]), path)


def _no_spec(value: object, family: Family, path: str) -> StorageError:
    register = f"{family.title}Spec.register"
    if isinstance(value, HOLD_CODE) or inspect.isroutine(value):
        cause = f"it holds code, and documents hold data; write it as a class and use {register}"
    elif family.base and not isinstance(value, family.base):
        cause = f"it is not a {family.base.__name__}"
    else:
        cause = f"pass its class {type(value).__name__} to {register}"
    return StorageError(f"{path}{path and ': '}{check.describe(value)} has no spec: {cause}")


def document_of(value: object, family: Family) -> Document:
    """The document of `value`, with its arrays inline."""
    document = Writer().write(value, family)
    require_faithful(value, document, family, Reader())
    return document


def require_faithful(value: object, document: Document, family: Family, reader: Reader) -> None:
    """Refuse to hand out a `document` that would not read back equal to `value`."""
    try:
        rebuilt = reader.read(document, family)
    except ValidationError as error:
        raise StorageError(f"{check.describe(value)} has no spec: {summary(error)}") from error
    try:
        is_equal = bool(rebuilt == value)
    except ValueError:  # the truth value of an array
        is_equal = False
    if not is_equal:
        raise StorageError(
            f"{check.describe(value)} does not equal its rebuilt copy: its classes must compare by "
            "value, also in their arrays, and keep their arguments as given"
        )


@final
@frozen
class _Field:
    attribute: str
    families: tuple[Family, ...]
    is_variadic: bool


@final
@frozen
class Form:
    """How one class is written down: a pydantic `model` of its constructor's arguments."""

    kind: type
    model: type[BaseModel]
    fields: dict[str, _Field]

    def build(self, given: BaseModel) -> object:
        """The object. Arguments that the document leaves out keep the constructor's defaults."""
        keys = [key for key in self.fields if _inner(key) in given.model_fields_set]
        values = {key: getattr(given, _inner(key)) for key in keys}
        rest = [item for key in keys if self.fields[key].is_variadic for item in values.pop(key)]
        return self.kind(*rest, **values)


def _inner(key: str) -> str:
    """The model's own name for an argument, which might otherwise shadow one of its methods."""
    return f"argument_{key}"


@cache
def form_of(kind: type, name: str) -> Form:
    """The form of an attrs class or dataclass, under the tag `name`."""
    if attrs.has(kind):
        attributes = {field.alias: field.name for field in attrs.fields(kind)}
    elif dataclasses.is_dataclass(kind):
        attributes = {field.name: field.name for field in dataclasses.fields(kind)}
    else:
        raise InvalidTypeError(f"{name} must be a frozen dataclass or attrs class to have a spec")
    hints = get_type_hints(kind, localns={base.__name__: base for base in WITH_BASE})
    fields: dict[str, _Field] = {}
    arguments: dict[str, Any] = {_inner("type"): (Literal[name], Field(alias="type"))}
    for key, parameter in inspect.signature(kind).parameters.items():
        if key == "type" or attributes.get(key) not in hints:
            raise InvalidTypeError(
                f"{name} has no spec: its argument {key} needs an annotated field of the same "
                'name, which must not be "type"'
            )
        families: list[Family] = []
        annotation = _annotation(hints[attributes[key]], families, f"{name}.{key}")
        arguments[_inner(key)] = annotation, _model_field(key, parameter.default, annotation)
        is_variadic = parameter.kind is parameter.VAR_POSITIONAL
        fields[key] = _Field(attributes[key], tuple(families), is_variadic)
    doc = (kind.__doc__ or name).strip().partition("\n\n")[0]
    return Form(
        kind, pydantic.create_model(name, __base__=Strict, __doc__=doc, **arguments), fields
    )


def _model_field(key: str, default: object, annotation: object) -> object:
    if default is inspect.Parameter.empty:
        return Field(alias=key)
    # A default only informs the JSON Schema, so one that is no JSON value is left out of it.
    if type(default) in _SCALARS and (default is not None or NoneType in get_args(annotation)):
        return Field(default, alias=key)
    return Field(default_factory=tuple, alias=key)


def _annotation(hint: Any, families: list[Family], where: str) -> Any:  # noqa: ANN401
    """What pydantic validates for a field of type `hint`. The families in it join `families`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint in _SCALARS or (origin is Literal and all(type(a) in _SCALARS for a in arguments)):
        return hint
    if np.ndarray in (hint, origin) or origin is NDArray:  # NumPy 2.5 makes it a `type` alias
        return Annotated[object, _ArraySlot()]
    if family := family_of(hint):
        families.append(family)
        return Annotated[object, Slot(family, hint if family.base else object), Tag(family.title)]
    if origin is Sequence:
        origin, arguments = tuple, (*arguments, ...)
    if origin not in (Union, UnionType, tuple, list):
        raise InvalidTypeError(
            f"{where} has no spec: its type is {hint}, and a document holds numbers, text, arrays, "
            "tuples, and objects that have specs"
        )
    parts = tuple(a if a is ... else _annotation(a, families, where) for a in arguments)
    if origin in (Union, UnionType):
        return reduce(operator.or_, parts)
    # JSON has lists and no tuples. A tag names one choice of a union in the path of an error.
    return Annotated[origin[parts], pydantic.Strict(False), Tag("list")]


@final
@frozen
class _ArraySlot:
    def __get_pydantic_core_schema__(self, source: object, handler: object) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(
            lambda value, info: info.context.array(value)
        )

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return handler(core_schema.chain_schema([Inline.__pydantic_core_schema__]))


_described: Final[ContextVar[tuple[Family, ...]]] = ContextVar("described", default=())


@final
@frozen
class Slot:
    """A field that holds a `kind` from `family`, whose members are looked up at each use."""

    family: Family
    kind: type = object

    def __get_pydantic_core_schema__(self, source: object, handler: object) -> CoreSchema:
        def read(value: object, info: core_schema.ValidationInfo) -> object:
            built = cast("Reader", info.context).read(value, self.family)
            if not isinstance(built, self.kind):
                raise StorageError(f"must be a {self.kind.__name__}, got {type(built).__name__}")
            return built

        return core_schema.with_info_plain_validator_function(read)

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        name = f"koopspace.{self.family.title}"
        reference = core_schema.definition_reference_schema(name)
        if self.family in _described.get():  # a sum of costs is a cost
            return handler(reference)
        forms = {tag: form_of(kind, tag) for tag, kind in self.family.members.items()}
        union = core_schema.tagged_union_schema(
            {tag: form.model.__pydantic_core_schema__ for tag, form in forms.items()},
            "type",
            ref=name,
        )
        token = _described.set((*_described.get(), self.family))
        try:
            return handler(core_schema.definitions_schema(reference, [union]))
        finally:
            _described.reset(token)
