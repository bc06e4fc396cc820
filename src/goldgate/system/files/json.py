"""JSON that is safe to keep, and documents with a list of cases too long to hold in memory."""

import dataclasses
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from hashlib import blake2b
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
from goldgate.system.redaction import MASK, Redactor, known_in, needs_masking
from goldgate.system.secret_shapes import NameKind, kind_of_name

MAX_DEPTH = 100
_SURROGATE = re.compile("[\ud800-\udfff]")
# Fields of goldgate's own records that say which thing is meant, or how it did.
_NEVER_MASKED = {"id", "run", "runs", "session_id", "commit", "timestamp", "hashes", "name"}
_NEVER_MASKED |= {"status", "verdict", "finding", "must_fail", "agent", "skill", "category"}
_CASES_START = b'  "cases": ['


def _simplify(value: Any) -> Any:
    """What to write for a value that JSON has no form for."""
    for base in (str, int, float):
        if isinstance(value, base):
            return str.__str__(value) if base is str else base(value)
    for method in ("model_dump", "tolist", "to_dict"):
        if callable(convert := getattr(value, method, None)):
            return convert()
    return str(value)


_encode = msgspec.json.Encoder(enc_hook=_simplify).encode
_encode_sorted = msgspec.json.Encoder(enc_hook=_simplify, order="deterministic").encode


def plain(value: Any) -> Any:
    """The value as JSON's own types. A lone surrogate becomes U+FFFD."""
    return msgspec.json.decode(encode(value))


def encode(value: Any) -> bytes:
    """Compact JSON for any value that an agent might return."""
    try:
        return _encode(value)
    except (UnicodeEncodeError, TypeError):
        return _encode(_mend(value))


def _mend(value: Any) -> Any:
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_mend(str(key)): _mend(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_mend(item) for item in value] if value else value
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **_mend(msgspec.structs.asdict(value)))
    if value is None or isinstance(value, bool | int | float):
        return value
    if fields := getattr(value, "__dataclass_fields__", None):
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
    """Copies a value, and changes the users' texts in it."""

    change: Callable[[str], str]
    is_secret: Callable[[NameKind, str], bool] | None = None

    def copy(self, value: Any, kind: NameKind | None = None, *, by_name: bool = True) -> Any:
        """`kind` is that of the name above the value. `by_name` is for users' own mappings."""
        if isinstance(value, str):
            if kind and self.is_secret and self.is_secret(kind, value):
                return MASK
            return self.change(value)
        if isinstance(value, dict):
            return self._mapping(value, kind, by_name and self.is_secret is not None)
        if isinstance(value, list | tuple):
            items = [self.copy(item, kind, by_name=by_name) for item in value]
            return items or value  # An empty tuple of calls is not an empty list of them.
        if kind == "secret" and type(value) is int and self.copy(str(value), kind) == MASK:
            return MASK
        if value is None or isinstance(value, int | float) or value is msgspec.UNSET:
            return value
        if type(value).__module__.startswith("goldgate."):
            return self._record(value)
        return self.copy(plain(value), kind, by_name=by_name)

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
        fields = {
            name: self.copy(getattr(record, name), by_name=is_users)
            for name, is_users in _masked_fields(type(record)).items()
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


def check_depth(value: Any) -> None:
    """Refuse nesting that would overflow the stack of whatever walks the value next."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        holders = [each for each in level if isinstance(each, dict | list)]
        if not holders:
            return
        level = [
            item for each in holders for item in (each.values() if type(each) is dict else each)
        ]
    raise too_deep()


def too_deep() -> InputError:
    return InputError(f"nested over {MAX_DEPTH} deep", "flatten it")


def digest(value: Any) -> str:
    """A short hash of a JSON value, whatever the order of its keys. Baselines store these."""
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
    """A JSON object without its `cases`, and those, undecoded; None where it has none.

    The layout of `write_with_cases` is streamed, so keep the stream open. Any other is read whole.
    """
    if (head := _head_before_cases(stream)) is not None:
        start = stream.tell()
        if _one_case_a_line(stream):
            stream.seek(start)
            return head, (line.rstrip(b",\r\n") for line in stream if line.startswith(b"    {"))
    stream.seek(0)
    raw = stream.read()
    whole = _decode_object(raw)
    cases = whole.pop("cases", None)
    if cases is not None and not isinstance(cases, list):
        raise InputError("`cases` is not a list", "restore the file as goldgate wrote it")
    return whole, None if cases is None else map(encode, cases)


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
    for line in stream:
        if not (line.startswith(b"    {") and line.rstrip(b",\r\n").endswith(b"}")):
            return (line + stream.read(64)).split() == [b"]", b"}"]
    return False


def _decode_object(raw: bytes) -> dict[str, Any]:
    try:
        whole = json.loads(raw)
    except (ValueError, RecursionError) as error:
        cause = f"not valid JSON: {getattr(error, 'msg', error)}"
        fix = "restore the file; `goldgate baseline merge` mends a baseline with conflict marks"
        raise InputError(cause, fix, None, getattr(error, "lineno", None)) from error
    if not isinstance(whole, dict):
        raise InputError("it holds no JSON object", "name a file that goldgate wrote")
    return whole


_decode = msgspec.json.Decoder().decode


_SPACE = re.compile(r"[ \t\n]*")


_CONFLICT = re.compile(r"^(<{7}|={7}|>{7})", re.MULTILINE)


class Located(NamedTuple):
    """A JSON value and where it stands in a text."""

    value: Any
    start: int
    end: int


def parse_json(text: str) -> Any:
    """One JSON value. A repeated key, which would hide the first one's value, is refused."""
    try:
        value = _decode(text)
        # A value that lost a key encodes with fewer colons. Counting is cheaper than a hook.
        sound = text.count(":") == _encode(value).count(b":") and "\\u003" not in text
    except (ValueError, RecursionError):
        sound = False
    if not sound:
        value, _, end = _value_at(text, _skip(_SPACE, text, 0))
        if text[end:].strip():
            fix = "keep one JSON value here, with no comma or comment after it"
            raise InputError(f"not valid JSON: `{text[end:].strip()[:20]}` follows the value", fix)
    elif len(text) > 2 * MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH:
        check_depth(value)
    return value


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _value_at(text: str, position: int) -> Located:
    """The slow reader: it explains errors, and takes the NaN and lone surrogates of Python's."""
    try:
        value, end = _DECODER.raw_decode(text, position)
        check_depth(value)
        return Located(plain(value), position, end)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        raise InputError(cause, _fix_for(text, error), None, error.lineno) from error
    except _RepeatedKey as error:
        key = re.escape(json.dumps(error.args[0], ensure_ascii=False))
        twice = re.compile(rf"{key}\s*:(?:(?!{key})[^{{}}])*{key}\s*:").search(text, position)
        line = text.count("\n", 0, twice.end() if twice else position) + 1
        cause = f"the key `{error.args[0]}` is repeated"
        raise InputError(cause, "keep one of them", None, line) from None
    except RecursionError:
        raise too_deep() from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError("a number is too long", "write it as text, in quotes") from error


def _fix_for(text: str, error: json.JSONDecodeError) -> str:
    if _CONFLICT.search(text):
        return "resolve the merge conflict"
    if text.startswith("```", error.pos):
        return "remove the code fence"
    if not text[error.pos :].strip() or error.msg.startswith("Unterminated"):
        return "the value is cut short; in JSONL each case stands whole on one line"
    return "use straight double quotes, `\\n` for a line break, no comments and no comma at the end"


class _RepeatedKey(Exception):
    pass


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise _RepeatedKey(key)
        members[key] = value
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)
