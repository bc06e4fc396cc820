"""JSON Schemas that are checked before any call, and that never reach the network."""

import json
import re
from collections.abc import Iterator
from datetime import datetime, time
from functools import lru_cache, partial
from typing import Annotated, Any

import msgspec
from jsonschema import (
    Draft202012Validator,
    FormatChecker,
    SchemaError,
    ValidationError,
    validators,
)
from jsonschema.exceptions import best_match
from jsonschema_specifications import REGISTRY as DRAFTS  # type: ignore[import-untyped]
from referencing import Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from goldgate.checks.patterns import TimedSearch
from goldgate.checks.values import from_cell, quote, shorten
from goldgate.errors import InputError, suggest
from goldgate.system.files.json import plain

_NOTES = frozenset({"$schema", "$id", "$comment", "$defs", "definitions", "title", "description"})
# jsonschema checks the other formats loosely, or only where further packages happen to be
# installed, and a verdict must be the same on every machine.
_LIBRARY_FORMATS = ("date", "uuid", "ipv4", "ipv6", "regex")
_TIME_FORMATS = {"date-time": datetime, "time": time}
_HOST_LABEL = r"(?!-)[A-Za-z0-9-]{1,63}+(?<!-)"
_AMOUNT = r"[0-9]++(?:[.,][0-9]++)?"
_FORMAT_PATTERNS = {
    "email": r'(?:[^@\s"]++|"[^"]*+")@[^@\s]++',
    "hostname": rf"(?!.{{255}}){_HOST_LABEL}(?:\.{_HOST_LABEL})*+\.?",
    "uri": r"[A-Za-z][A-Za-z0-9+.-]*+:(?:[A-Za-z0-9_.~:/?#\[\]@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})*+",
    "duration": (
        rf"-?P(?=.)(?:{_AMOUNT}Y)?(?:{_AMOUNT}M)?(?:{_AMOUNT}W)?(?:{_AMOUNT}D)?"
        rf"(?:T(?=.)(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}S)?)?"
    ),
}


class Schemas:
    """Compiles each schema once, however many cases give it."""

    def __init__(self) -> None:
        self._search = TimedSearch()
        self._validator = lru_cache(maxsize=256)(self._compile)

    def prepare(self, value: Any) -> Any:
        value = from_cell(value)
        if not isinstance(value, dict):
            fix = 'give the schema itself, such as {"type": "object", "required": ["id"]}'
            raise InputError(f"{quote(value)} is not a JSON Schema", fix)
        value = plain(value)
        self._validator(json.dumps(value))
        return value

    def problems(self, schema: dict[str, Any], value: Any) -> Iterator[str]:
        for error in self._validator(json.dumps(schema)).iter_errors(value):
            nearest = best_match([error])
            message = nearest.message.replace(repr(nearest.instance), quote(nearest.instance), 1)
            yield f"{nearest.json_path}: {shorten(message, 200)}"

    def unmet(self, schema: dict[str, Any], value: Any) -> Iterator[str]:
        """Yield the outermost properties at fault, or the keywords that the whole value fails.

        It goes no deeper, since a fault further in is seen only once those around it are mended.
        """
        for error in self._validator(json.dumps(schema)).iter_errors(value):
            keys = [step for step in error.absolute_path if isinstance(step, str)]
            if keys:
                yield f"$.{keys[0]}"
            elif error.validator == "required":
                yield from (
                    f"$.{key}" for key in error.validator_value if key not in error.instance
                )
            else:
                yield str(error.validator)

    def _compile(self, text: str) -> Any:
        schema = json.loads(text)
        if not isinstance(schema.get("$schema", ""), str):
            raise InputError("`$schema` is not text", "give the address of a draft, or remove it")
        draft = validators.validator_for(schema, default=Draft202012Validator)
        try:
            draft.check_schema(schema)
        except SchemaError as error:
            cause = f"not a valid JSON Schema at {error.json_path}: {shorten(error.message, 200)}"
            raise InputError(cause, "mend the schema") from None
        if not schema.keys() & draft.VALIDATORS.keys():
            unknown = sorted(schema.keys() - _NOTES)
            fix = suggest(unknown[0], draft.VALIDATORS) if unknown else "add `type`"
            raise InputError("it has no keyword of JSON Schema, so any JSON fits it", fix)
        resource = specification_with(draft.META_SCHEMA["$schema"]).create_resource(schema)
        _resolve_references(resource, DRAFTS.resolver_with_root(resource))
        timed = validators.extend(draft, {"pattern": self._pattern})  # type: ignore[no-untyped-call]
        # With no registry of ours, jsonschema would fetch what a $ref names.
        return timed(schema, registry=DRAFTS, format_checker=_format_checker())

    def _pattern(self, _: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not self._search(pattern, value):
            yield ValidationError(f"{value!r} does not match /{pattern}/")


def _format_checker() -> FormatChecker:
    checker = FormatChecker(_LIBRARY_FORMATS)
    for name, kind in _TIME_FORMATS.items():
        checker.checks(name, raises=msgspec.ValidationError)(partial(_is_zoned_time, kind))
    for name, pattern in _FORMAT_PATTERNS.items():
        checker.checks(name)(partial(_fits, pattern))
    return checker


def _is_zoned_time(kind: Any, value: object) -> bool:
    """Raise an error for a text that is no RFC 3339 time. A format allows any other value."""
    if isinstance(value, str):
        msgspec.convert(value, Annotated[kind, msgspec.Meta(tz=True)])
    return True


def _fits(pattern: str, value: object) -> bool:
    return not isinstance(value, str) or re.fullmatch(pattern, value) is not None


def _resolve_references(resource: Resource[Any], resolver: Any) -> None:
    keywords = resource.contents if isinstance(resource.contents, dict) else {}
    for keyword in keywords.keys() & {"$ref", "$dynamicRef"}:
        try:
            resolver.lookup(keywords[keyword])
        except Unresolvable:
            raise InputError(
                f"{keyword} {quote(keywords[keyword])} is not in this schema",
                "put it under `$defs` and refer to `#/$defs/NAME`; nothing is ever fetched",
            ) from None
    for part in resource.subresources():
        _resolve_references(part, resolver.in_subresource(part))
