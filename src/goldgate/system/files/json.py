"""Read and write JSON.

This has the reader of users' JSON, the writer of JSON that is safe to keep, and the layout of
goldgate's own documents, whose list of cases may be too long to hold in memory.
"""

import dataclasses
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from hashlib import blake2b
from math import isfinite
from typing import (
    Annotated,
    Any,
    BinaryIO,
    Literal,
    NamedTuple,
    get_args,
    get_origin,
    get_type_hints,
)

import msgspec

from goldgate.errors import InputError
from goldgate.records import Document
from goldgate.system.redaction import (
    MASK,
    NameKind,
    Redactor,
    is_secret_pair,
    kind_of_name,
    known_in,
    needs_masking,
)

MAX_DEPTH = 100
_SURROGATE = re.compile("[\ud800-\udfff]")
# Fields of goldgate's own records that say which thing is meant, or how it did.
_NEVER_MASKED = {"id", "run", "runs", "session_id", "commit", "timestamp", "hashes", "name"}
_NEVER_MASKED |= {"status", "verdict", "finding", "must_fail", "agent", "skill", "category"}
_CASES_START = b'  "cases": ['
_SPACE = re.compile(r"[ \t\r\n]*")
_SEPARATOR = re.compile(r"[ \t\r\n]*[,:]?[ \t\r\n]*")
_MERGE_CONFLICT = re.compile(r"^(<{7}|={7}|>{7})", re.MULTILINE)


def _simplify(value: Any) -> Any:
    """Return what to write for a value that JSON has no form for."""
    if isinstance(value, str):
        return str.__str__(value)  # A subclass may override `__str__`.
    for base in (int, float):
        if isinstance(value, base):
            return base(value)
    for name in ("model_dump", "tolist", "to_dict"):
        method = getattr(value, name, None)
        if callable(method):
            return method()
    return str(value)


_encode = msgspec.json.Encoder(enc_hook=_simplify).encode
_encode_sorted = msgspec.json.Encoder(enc_hook=_simplify, order="deterministic").encode


def plain(value: Any) -> Any:
    """Return the value as JSON's own types. A lone surrogate becomes U+FFFD."""
    return msgspec.json.decode(encode(value))


def encode(value: Any) -> bytes:
    """Return compact JSON for any value that an agent might return."""
    try:
        return _encode(value)
    except (UnicodeEncodeError, TypeError):
        return _encode(_mend(value))


def _mend(value: Any) -> Any:
    """Return a copy that msgspec can encode: its keys are text, and it has no lone surrogate."""
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_mend(str(key)): _mend(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_mend(item) for item in value] or value
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **_mend(msgspec.structs.asdict(value)))
    if value is None or isinstance(value, bool | int | float):
        return value
    fields = getattr(value, "__dataclass_fields__", None)
    if fields:
        return {name: _mend(getattr(value, name)) for name in fields}
    return _mend(_simplify(value))


def encode_redacted(value: Any) -> bytes:
    """Return JSON with every secret masked. Whatever is stored goes through this."""
    encoded = encode(value)
    if needs_masking(encoded):
        return encode(redact_value(value))
    return encoded


def redact_value(value: Any) -> Any:
    """Return a copy with every secret masked. A record keeps its structure and its ids."""
    redactor = Redactor(finds=True, nearby=known_in(encode(value)))
    masked = _Walk(redactor.text, redactor.is_secret).copy(value)
    if not redactor.found:
        return masked
    return _Walk(redactor.repeats_in).copy(masked)


def redact_known_value(value: Any) -> Any:
    """Return a copy with only the known secrets masked, as a hash needs it."""
    redactor = Redactor(finds=False, nearby=known_in(encode(value)))
    return _Walk(redactor.text).copy(value)


@dataclasses.dataclass
class _Walk:
    """A walk copies a value, and changes the users' texts in it."""

    change: Callable[[str], str]
    is_secret: Callable[[NameKind, str], bool] | None = None

    def copy(self, value: Any, kind: NameKind | None = None, *, by_name: bool = True) -> Any:
        """Return a copy of the value with its texts changed.

        `kind` is that of the name above the value. `by_name` is for users' own mappings.
        """
        if isinstance(value, str):
            if kind and self.is_secret and self.is_secret(kind, value):
                return MASK
            return self.change(value)
        if isinstance(value, dict):
            return self._mapping(value, kind, by_name and self.is_secret is not None)
        if isinstance(value, list | tuple):
            items = [self.copy(item, kind, by_name=by_name) for item in value]
            if by_name and self._is_secret_pair(value):
                items[1] = MASK
            return items or value  # An empty tuple of calls is not an empty list of them.
        if kind == "secret" and type(value) is int and self.copy(str(value), kind) == MASK:
            return MASK
        if value is None or isinstance(value, int | float) or value is msgspec.UNSET:
            return value
        if type(value).__module__.startswith("goldgate."):
            return self._record(value)
        return self.copy(plain(value), kind, by_name=by_name)

    def _is_secret_pair(self, items: list[Any] | tuple[Any, ...]) -> bool:
        """Return True for a name and its secret value, as HTTP libraries list a header."""
        if not self.is_secret or len(items) != 2:
            return False
        name, value = items
        if not isinstance(name, str) or not isinstance(value, str) or " " in name:
            return False
        kind = kind_of_name(name)
        return kind is not None and is_secret_pair(kind, value) and self.is_secret(kind, value)

    def _mapping(self, mapping: dict[Any, Any], above: NameKind | None, by_name: bool) -> Any:
        copy = {}
        for key, item in mapping.items():
            kind = None
            if by_name:
                name = key
                if key == "value":  # Headers and variables often come as {name, value}.
                    name = mapping.get("name", mapping.get("key"))
                if isinstance(name, str):
                    kind = kind_of_name(name)
                if above and not kind:
                    kind = "doubtful"
            copy[self.copy(key)] = self.copy(item, kind, by_name=by_name)
        return copy

    def _record(self, record: Any) -> Any:
        kind: Any = type(record)
        fields = {
            name: self.copy(getattr(record, name), by_name=is_users)
            for name, is_users in _masked_fields(kind).items()
        }
        if isinstance(record, Document) and "://" in str(record.id):  # It may be a signed link.
            fields["id"] = self.copy(record.id)
        if isinstance(record, msgspec.Struct):
            return msgspec.structs.replace(record, **fields)
        return dataclasses.replace(record, **fields)


@cache
def _masked_fields(record: Any) -> dict[str, bool]:
    """Return each field that is masked, and whether it holds a value of the user's own design.

    Only there does a key name its value. goldgate's own mappings have ids and paths for keys, and
    a case may well be called `reset-password`.
    """
    hints = get_type_hints(record)
    names = getattr(record, "__struct_fields__", None) or record.__dataclass_fields__
    parts = {name: set(_parts_of(hints[name])) for name in names if name not in _NEVER_MASKED}
    return {name: Any in each for name, each in parts.items() if each - {Literal, type(None)}}


def _parts_of(hint: Any) -> Iterator[Any]:
    """Yield the innermost types of a hint, with `Literal` for any choice of fixed words."""
    if get_origin(hint) is Literal:
        yield Literal
    elif get_origin(hint) is Annotated:
        yield from _parts_of(get_args(hint)[0])
    elif arguments := get_args(hint):
        for argument in arguments:
            yield from _parts_of(argument)
    else:
        yield hint


def strings_in(value: Any) -> Iterator[str]:
    """Yield each string inside a JSON value, but not the keys of its objects."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from strings_in(item)
    elif isinstance(value, list):
        for item in value:
            yield from strings_in(item)


def check_depth(value: Any) -> None:
    """Refuse nesting that would overflow the stack of whatever walks the value next."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        holders = [each for each in level if isinstance(each, dict | list)]
        if not holders:
            return
        level = []
        for holder in holders:
            if isinstance(holder, dict):
                level.extend(holder.values())
            else:
                level.extend(holder)
    raise too_deep()


def too_deep() -> InputError:
    return InputError(f"nested over {MAX_DEPTH} deep", "flatten it")


def content_digest(content: bytes) -> str:
    """Return a short hash of these bytes. Baselines store it, so it must not change."""
    return blake2b(content, digest_size=8).hexdigest()


def digest(value: Any) -> str:
    """Return a short hash of a JSON value, whatever its keys' order. Baselines store these."""
    try:
        encoded = _encode_sorted(value)
    except (UnicodeEncodeError, TypeError):
        encoded = _encode_sorted(_mend(value))
    return blake2b(encoded, digest_size=6).hexdigest()


def write_with_cases(stream: BinaryIO, head: Any, cases: Iterable[bytes]) -> None:
    """Write `head`, indented, and then its `cases`, one a line, for diffs and for streaming."""
    text = msgspec.json.format(encode(head), indent=2)
    stream.write(text.removesuffix(b"\n}") + b",\n" + _CASES_START)
    separator = b"\n    "
    for case in cases:
        stream.write(separator + case)
        separator = b",\n    "
    stream.write(b"\n  ]\n}\n")


def read_with_cases(stream: BinaryIO) -> tuple[dict[str, Any], Iterator[bytes] | None]:
    """Return a JSON object without its `cases`, and those, undecoded, or None if it has none.

    The layout of `write_with_cases` is streamed, so keep the stream open. Any other is read whole.
    """
    head = _head_before_cases(stream)
    if head is not None:
        start = stream.tell()
        if _one_case_a_line(stream):
            stream.seek(start)
            return head, (line.rstrip(b",\r\n") for line in stream if line.startswith(b"    {"))
    stream.seek(0)
    whole = _decode_object(stream.read())
    cases = whole.pop("cases", None)
    if cases is None:
        return whole, None
    if not isinstance(cases, list):
        raise InputError("`cases` is not a list", "restore the file as goldgate wrote it")
    return whole, (encode(case) for case in cases)


def _head_before_cases(stream: BinaryIO) -> dict[str, Any] | None:
    head = io.BytesIO()
    for line in stream:
        if line.rstrip() == _CASES_START:
            try:
                return msgspec.json.decode(head.getvalue().rstrip(b",\r\n") + b"}", type=dict)
            except (msgspec.DecodeError, UnicodeDecodeError):
                return None
        head.write(line)
    return None


def _one_case_a_line(stream: BinaryIO) -> bool:
    """Return True if the rest of the stream has a case on each line, up to its closing marks."""
    for line in stream:
        if not (line.startswith(b"    {") and line.rstrip(b",\r\n").endswith(b"}")):
            return (line + stream.read(64)).split() == [b"]", b"}"]
    return False


def _decode_object(raw: bytes) -> dict[str, Any]:
    try:
        whole = json.loads(raw)
    except (ValueError, RecursionError) as error:
        cause = f"not valid JSON: {getattr(error, 'msg', error)}"
        fix = "restore the file, or resolve its merge conflict"
        raise InputError(cause, fix, None, getattr(error, "lineno", None)) from error
    if not isinstance(whole, dict):
        raise InputError("it holds no JSON object", "name a file that goldgate wrote")
    return whole


class NotJson(InputError):
    """The text is not JSON at all, as against JSON that is refused, such as for a repeated key."""


class Located(NamedTuple):
    """This is a JSON value and its place in a text."""

    value: Any
    start: int
    end: int


def parse_json(text: str) -> Any:
    """Parse a text that is one JSON value.

    A repeated key, which would hide the first one's value, is refused. NaN and the infinities
    become None, and a lone surrogate becomes U+FFFD.
    """
    value, end = _value_at(text, len(text) - len(text.lstrip(" \t\r\n")))
    rest = text[end:].strip()
    if rest:
        fix = "keep one JSON value here, with no comma or comment after it"
        raise NotJson(f"not valid JSON: `{rest[:20]}` follows the value", fix)
    return value


def values_in(text: str) -> Iterator[Located]:
    """Yield each of the JSON values that follow one another in a text."""
    start = _skip(_SPACE, text, 0)
    while start < len(text):
        value, end = _value_at(text, start)
        yield Located(value, start, end)
        start = _skip(_SPACE, text, end)


def items_at(text: str, position: int) -> Iterator[Located]:
    """Yield the items of the valid list that starts at this position.

    For an object, this yields its keys and values in turn.
    """
    start = _skip(_SPACE, text, position + 1)
    while text[start] not in "]}":
        value, end = _value_at(text, start)
        yield Located(value, start, end)
        start = _skip(_SEPARATOR, text, end)


def members_at(text: str, position: int) -> dict[str, Located]:
    """Return the values of the valid object that starts at this position, by key."""
    parts = list(items_at(text, position))
    return {key.value: value for key, value in zip(parts[::2], parts[1::2], strict=True)}


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    assert found  # Each pattern matches the empty text too.
    return found.end()


def _value_at(text: str, start: int) -> tuple[Any, int]:
    """Return the value that starts at this position, and where it ends."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        raise NotJson(cause, _syntax_fix(text, error), None, error.lineno) from error
    except _RepeatedKey as repeated:
        line = _line_of_repeat(text, start, repeated.key)
        cause = f"the key `{repeated.key}` is repeated"
        raise InputError(cause, "keep one of them", None, line) from None
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise InputError("a number is too long", "write it as text, in quotes") from error

    # Walking the value is slow, and a glance at its text shows that most values need no walk.
    if end - start > 2 * MAX_DEPTH:
        brackets = text.count("[", start, end) + text.count("{", start, end)
        if brackets > MAX_DEPTH:
            check_depth(value)
    if text.find("\\", start, end) >= 0:
        try:
            _encode(value)
        except UnicodeEncodeError:  # An escape gave a lone surrogate.
            value = plain(value)
    return value, end


def _syntax_fix(text: str, error: json.JSONDecodeError) -> str:
    if _MERGE_CONFLICT.search(text):
        return "resolve the merge conflict"
    if text.startswith("```", error.pos):
        return "remove the code fence"
    if not text[error.pos :].strip() or error.msg.startswith("Unterminated"):
        return "the value is cut short; in JSONL each case stands whole on one line"
    return "use straight double quotes, `\\n` for a line break, no comments and no comma at the end"


def _line_of_repeat(text: str, start: int, key: str) -> int:
    """Return the line where a key stands for the second time, or else where the value starts."""
    quoted = re.escape(json.dumps(key, ensure_ascii=False))
    twice = re.compile(rf"{quoted}\s*:(?:(?!{quoted})[^{{}}])*{quoted}\s*:").search(text, start)
    position = start
    if twice:
        position = twice.end()
    return text.count("\n", 0, position) + 1


class _RepeatedKey(Exception):
    def __init__(self, key: str) -> None:
        self.key = key


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise _RepeatedKey(key)
    return members


def _finite_or_none(written: str) -> float | None:
    number = float(written)
    if isfinite(number):
        return number
    return None


_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique_keys, parse_float=_finite_or_none, parse_constant=_finite_or_none
)
