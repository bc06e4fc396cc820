"""Turn a document into a typed record, or point at the line that does not fit."""

import re
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import msgspec

from goldgate.errors import InputError, suggest
from goldgate.system.files.document import Document, KeyPath

T = TypeVar("T")

_TYPE_WORDS = {
    "object": "a mapping",
    "array": "a list",
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "null": "nothing",
}


def convert(document: Document, kind: type[T]) -> T:
    """The document's data as `kind`. Numbers may be given as text, as variables give them."""
    try:
        return msgspec.convert(document.data, kind, strict=False)
    except msgspec.ValidationError as error:
        raise _explain(document, document.data, kind, (), error) from None


def _explain(
    document: Document, value: Any, kind: Any, path: KeyPath, error: Exception
) -> InputError:
    # msgspec's own message drops the keys of mappings, so walk down to the value at fault.
    for key, child_kind in _children(document, value, kind, path):
        try:
            msgspec.convert(value[key], child_kind, strict=False)
        except msgspec.ValidationError as child_error:
            return _explain(document, value[key], child_kind, (*path, key), child_error)
    message = re.sub(r" - at `.*`$", "", str(error))
    name = ".".join(map(str, path))
    subject = f"`{name}`" if name else "the file"
    if missing := re.match(r"Object missing required field (`.*`)", message):
        return document.error(path, f"{subject} has no {missing[1]}", f"add {missing[1]}")
    if wrong := re.match(r"Expected `([^`]*)`([^,]*)", message):
        wanted = " or ".join(_TYPE_WORDS.get(each, each) for each in wrong[1].split(" | "))
        shown = "empty" if value is None else f"{value!r:.60}"
        return document.error(path, f"{subject} is {shown}", f"give {wanted}{wrong[2]}")
    if message.startswith("Invalid enum value"):
        options = [str(each) for option in _options(kind) for each in get_args(option)]
        return document.error(path, f"{subject} cannot be {value!r}", suggest(str(value), options))
    cause, _, fix = message.partition("; ")
    return document.error(path, f"{subject}: {cause}", fix)


def _options(kind: Any) -> list[Any]:
    if get_origin(kind) is Annotated:
        return _options(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [each for part in get_args(kind) if part is not NoneType for each in _options(part)]
    return [kind]


def _children(document: Document, value: Any, kind: Any, path: KeyPath) -> list[tuple[Any, Any]]:
    for option in _options(kind):
        if isinstance(value, list) and get_origin(option) is list:
            return [(index, get_args(option)[0]) for index in range(len(value))]
        if isinstance(value, dict) and get_origin(option) is dict:
            return [(key, get_args(option)[1]) for key in value]
        if isinstance(value, dict) and hasattr(option, "__struct_fields__"):
            fields = {each.encode_name: each.type for each in msgspec.structs.fields(option)}
            for key in value:
                if key not in fields and option.__struct_config__.forbid_unknown_fields:
                    name = ".".join(map(str, (*path, key)))
                    raise document.error(
                        (*path, key), f"unknown key `{name}`", suggest(key, fields)
                    )
            return [(key, fields[key]) for key in value if key in fields]
    return []
