"""The `json` and `schema` checks, and how JSON is found in a text and compared."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from json import JSONDecoder
from typing import Any, NoReturn

from goldgate.checks.grader import Grader
from goldgate.checks.values import from_cell, listing, naming_parts, quote
from goldgate.errors import InputError
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.suite import Suite
from goldgate.system.files.json import plain

ABSENT = object()
"""This stands for a value that is not there, which is not the same as a null."""

_FENCE = re.compile(r"^[ \t]*```([^\n`]*)\n(.*?)(?:```[ \t\r]*$|\Z)", re.MULTILINE | re.DOTALL)
_OPENING = re.compile(r"""\{\s*(?:["'}]|\w+\s*:)|\[\s*(?:[-\d"'\[\]{]|true|false|null)""")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.?)*+"?|[\[\]{}]', re.DOTALL)
_ROUNDING = 1e-10
_ROUNDING_AT_ZERO = 1e-12


def json(suite: Suite) -> Grader:
    def check(case: GoldenExample, reply: Reply, wanted: Any) -> CheckResult:
        try:
            given = json_of(reply)
            return naming_parts(listing(differences(wanted, given)), unmet_paths(wanted, given))
        except ValueError as error:
            return naming_parts(listing([str(error)]), unmet_paths(wanted, ABSENT))

    return Grader(check, _prepare_values)


def schema(suite: Suite) -> Grader:
    from goldgate.checks.schemas import Schemas  # jsonschema is slow to import.

    schemas = Schemas()

    def check(case: GoldenExample, reply: Reply, wanted: dict[str, Any]) -> CheckResult:
        try:
            value = json_of(reply)
        except ValueError as error:
            return listing([str(error)])
        result = listing(schemas.problems(wanted, value))
        if result.passed:
            return result
        unmet = list(schemas.unmet(wanted, value))
        if "type" in unmet:  # A value of another type has none of the properties.
            return result
        return naming_parts(result, unmet)

    return Grader(check, schemas.prepare)


def json_of(reply: Reply) -> Any:
    """Return the reply's JSON value. Raise ValueError, with a reason to show, if it has none."""
    if isinstance(reply.output, str):
        return find_json(reply.output)
    return plain(reply.output)


def find_json(text: str) -> Any:
    """Return the JSON in a text: all of it, a code fence, or an object or list among sentences.

    Of several, the longest counts, since prose has brackets too, as in "see [1]". Nothing is
    repaired, and no part of broken JSON is taken for the whole. Raises ValueError without any.
    """
    with suppress(ValueError):
        return _decode(text)
    fences = _FENCE.findall(text)
    marked = [body for language, body in fences if language.strip().lower() == "json"]
    for body in sorted(marked or [body for _, body in fences], key=len, reverse=True):
        with suppress(ValueError):
            return _decode(body)
    longest = max(_bracketed(text), key=len, default=None)
    if longest is None:
        raise ValueError(f"the reply holds no JSON: {quote(text)}")
    return _decode(longest)


def differences(wanted: Any, given: Any, path: str = "$", *, whole: bool = False) -> Iterator[str]:
    """Yield where `given` departs from `wanted`.

    Its objects may have more keys, unless `whole` is set or an empty object is wanted.
    """
    if isinstance(wanted, dict) and isinstance(given, dict):
        for key, value in wanted.items():
            if key in given:
                yield from differences(value, given[key], f"{path}.{key}", whole=whole)
            else:
                yield f"{path}.{key} is missing"
        if whole or not wanted:
            yield from (f"{path}.{key} is not expected" for key in given if key not in wanted)
    elif isinstance(wanted, list) and isinstance(given, list) and len(wanted) == len(given):
        for index, value in enumerate(wanted):
            yield from differences(value, given[index], f"{path}[{index}]", whole=whole)
    elif is_tolerance(wanted) and all(_is_number(each) for each in (given, *wanted.values())):
        if not is_near(given, wanted["value"], wanted["tolerance"]):
            yield f"{path}: expected {wanted['value']} within {wanted['tolerance']}, got {given}"
    elif _is_number(wanted) and _is_number(given):
        if not is_near(given, wanted):
            yield f"{path}: expected {quote(wanted)}, got {quote(given)}"
    elif wanted != given or isinstance(wanted, bool) != isinstance(given, bool):
        yield f"{path}: expected {quote(wanted)}, got {quote(given)}"


def unmet_paths(wanted: Any, given: Any, path: str = "$") -> Iterator[str]:
    """Yield the path of each innermost wanted value that `given` lacks.

    A missing object counts as each of its values, so none of them is lost when it comes back.
    """
    if isinstance(wanted, dict) and wanted and not is_tolerance(wanted):
        if not isinstance(given, dict):
            given = {}
        for key, value in wanted.items():
            yield from unmet_paths(value, given.get(key, ABSENT), f"{path}.{key}")
    elif isinstance(wanted, list) and wanted:
        if not isinstance(given, list) or len(given) != len(wanted):
            given = [ABSENT] * len(wanted)
        for index, value in enumerate(wanted):
            yield from unmet_paths(value, given[index], f"{path}[{index}]")
    elif given is ABSENT or any(differences(wanted, given)):
        yield path


def is_tolerance(value: Any) -> bool:
    """Return True if the value has the form `{value, tolerance}`."""
    return isinstance(value, dict) and value.keys() == {"value", "tolerance"}


def is_near(given: float, wanted: float, tolerance: float = 0) -> bool:
    """Return True if two numbers differ by at most the tolerance, apart from rounding error."""
    # These are decimals, since in floating point 1.1 is further than 0.1 from 1.
    found, target = Decimal(str(given)), Decimal(str(wanted))
    if not (found.is_finite() and target.is_finite()):
        return given == wanted
    excess = abs(found - target) - Decimal(str(tolerance))
    if excess <= 0:
        return True
    if found == found.to_integral_value() or abs(target) >= 2**53:
        return False  # A whole number may be an id or a count, and has no rounding error.
    if target == 0:
        return excess <= _ROUNDING_AT_ZERO
    # The error of a sum grows with its terms. Its cap keeps two close timestamps apart.
    size = abs(float(target))
    return excess <= max(_ROUNDING * min(size, 1), 2 * math.ulp(size))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _prepare_values(value: Any) -> Any:
    value = from_cell(value)
    if not isinstance(value, dict | list):
        fix = 'give the values that the reply must hold, such as {"status": "ok"}'
        raise InputError(f"{quote(value)} is not a mapping or a list", fix)
    if not value:
        raise InputError("it is empty, so it checks nothing", "add a value, or use `schema`")
    return plain(value)


def _bracketed(text: str) -> Iterator[str]:
    """Yield each outermost stretch that opens like JSON, up to its closing bracket or the end."""
    end = 0
    while opening := _OPENING.search(text, end):
        depth, end = 0, len(text)
        for token in _STRING_OR_BRACKET.finditer(text, opening.start()):
            if token[0] in ("[", "{"):
                depth += 1
            elif token[0] in ("]", "}"):
                depth -= 1
            if depth == 0:
                end = token.end()
                break
        yield text[opening.start() : end]


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is no JSON value")


_DECODER = JSONDecoder(parse_constant=_refuse_constant)


def _decode(text: str) -> Any:
    try:
        return _DECODER.decode(text.strip().removeprefix("\ufeff"))
    except RecursionError:
        raise ValueError("the reply's JSON nests too deep") from None
    except ValueError as error:
        raise ValueError(f"the reply's JSON is not valid: {error}") from None
