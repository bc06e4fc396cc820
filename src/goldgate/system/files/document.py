"""Read YAML as values that know their lines, and convert such values to typed records."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import msgspec

from goldgate.errors import InputError, suggest
from goldgate.system.files.json import MAX_DEPTH
from goldgate.system.files.text import MIB, read_text

KeyPath = tuple[str | int, ...]
T = TypeVar("T")


@dataclass
class Document:
    """A file's values, and where each was written."""

    file: Path | None
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    flags: dict[KeyPath, str] = field(default_factory=dict)
    """The flag that gave a value, for those that are not the file's."""

    def line(self, path: KeyPath) -> int | None:
        """The line of this value, or of the nearest one that holds it."""
        return _nearest(self.lines, path)

    def flag(self, path: KeyPath) -> str | None:
        """The flag that gave this value, or the nearest one that holds it."""
        return _nearest(self.flags, path)

    def error(self, path: KeyPath, cause: str, fix: str = "") -> InputError:
        if flag := self.flag(path):
            return InputError(cause, fix, flag)
        return InputError(cause, fix, self.file, self.line(path))


def _nearest(known: dict[KeyPath, T], path: KeyPath) -> T | None:
    while path and path not in known:
        path = path[:-1]
    return known.get(path)


Node = Any
"""A node of ruamel's tree. Its `id` is `mapping`, `sequence` or `scalar`."""

MAX_YAML_BYTES = 8 * MIB
_MAX_ALIASED_VALUES = 1_000_000
_TAG = "tag:yaml.org,2002:"


def read_yaml(
    file: Path, is_text: Callable[[KeyPath], bool] = lambda path: False, *, several: bool = False
) -> Document:
    """Read a file. A scalar for whose path `is_text` holds stays as written: `007`, `1.10`.

    With `several`, a file of several documents, parted by `---`, is a list of them.
    """
    return parse_yaml(read_text(file, MAX_YAML_BYTES), file, is_text, several=several)


def parse_yaml(
    text: str,
    file: Path | None = None,
    is_text: Callable[[KeyPath], bool] = lambda path: False,
    *,
    several: bool = False,
) -> Document:
    """As `read_yaml`, for text at hand. Keys and dates are always text."""
    document = Document(file)
    roots = compose(text, file)
    builder = _Builder(document, is_text, len(text))
    if len(roots) == 1:
        document.data = builder.build(roots[0], ())
    elif roots and several:
        document.data = [builder.build(root, (index,)) for index, root in enumerate(roots)]
    elif roots:
        line = roots[1].start_mark.line + 1
        raise InputError("a second YAML document starts here", "remove the `---` above", file, line)
    return document


def compose(text: str, file: Path | None = None) -> list[Node]:
    """The documents that are not empty, as nodes that know their place in the text."""
    # A worker process imports this module and reads no YAML, so the import waits until here.
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError
    from ruamel.yaml.scanner import Scanner

    class ShallowScanner(Scanner):
        """Stops at the limit on nesting, since scanning takes time with the square of the depth."""

        def fetch_flow_collection_start(self, TokenClass: Any, to_push: str) -> None:
            if self.flow_level > MAX_DEPTH:
                raise RecursionError
            super().fetch_flow_collection_start(TokenClass, to_push)

    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = ShallowScanner
    try:
        with warnings.catch_warnings(action="ignore"):
            return [root for root in yaml.compose_all(text) if root.tag != f"{_TAG}null"]
    except YAMLError as error:
        raise _syntax_error(error, text, file) from error
    except RecursionError:
        raise InputError(f"nested over {MAX_DEPTH} deep", "flatten it", file) from None
    except (ValueError, AssertionError, OverflowError) as error:  # A bad escape or directive.
        fix = "put text that holds a backslash in single quotes"
        line = yaml.reader.line + 1
        raise InputError(f"not valid YAML: {error}", fix, file, line) from error


def _syntax_error(error: Exception, text: str, file: Path | None) -> InputError:
    problem = getattr(error, "problem", None) or str(error).splitlines()[0]
    mark = getattr(error, "problem_mark", None)
    line = text.count("\n", 0, mark.index if mark else getattr(error, "position", 0)) + 1
    fix = "indent with spaces, and quote text that holds `: ` or starts with a symbol"
    if re.search(r"^(<{7}|>{7}) ", text, re.MULTILINE):
        fix = "resolve the merge conflict"
    elif text.lstrip().startswith("```"):
        fix = "remove the code fence"
    elif re.search(r"^ *\xa0|^[ -]*\w+:\xa0", text, re.MULTILINE):
        fix = "replace the no-break spaces, which come from web pages, with plain ones"
    elif "escape" in problem or "hex" in problem:
        fix = "put text that holds a backslash in single quotes"
    elif "special characters" in problem:
        fix = 'write the character as an escape in double quotes, like "\\x1b"'
    return InputError(f"not valid YAML: {problem}", fix, file, line)


def _text(node: Node) -> str:
    """JSON, which is YAML too, escapes an emoji as two halves. A lone half becomes U+FFFD."""
    text: str = node.value
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


class _Builder:
    def __init__(self, document: Document, is_text: Callable[[KeyPath], bool], size: int) -> None:
        from ruamel.yaml import YAML

        self._constructor = YAML(typ="safe", pure=True).constructor
        self._document = document
        self._is_text = is_text
        self._values_left = size + _MAX_ALIASED_VALUES
        self._seen: set[int] = set()

    def build(self, node: Node, path: KeyPath) -> Any:
        # Long text counts as many values, since each copy of it is later written out.
        self._values_left -= 1 + (len(node.value) // 32 if isinstance(node.value, str) else 0)
        if self._values_left < 0:
            raise self._error(node, "its aliases expand to over a million values", "use fewer")
        if len(path) > MAX_DEPTH:
            raise self._error(node, f"nested over {MAX_DEPTH} deep", "flatten it")
        if id(node) not in self._seen:
            self._seen.add(id(node))
            self._document.lines.setdefault(path, node.start_mark.line + 1)
        if node.id == "mapping":
            return self._mapping(node, path)
        if node.id == "sequence":
            return [self.build(item, (*path, index)) for index, item in enumerate(node.value)]
        kind = str(node.tag).removeprefix(_TAG)
        if kind == "null":
            return None
        if kind in ("str", "timestamp", "value", "merge") or self._is_text(path):
            return _text(node)
        if kind == "int" and re.fullmatch(r"0\d+", node.value):
            return node.value  # Such as a postcode, whose zero a number would lose.
        if kind not in ("bool", "int", "float"):
            raise self._error(node, f"the tag `{kind}` is not supported", "write a plain value")
        try:
            return getattr(self._constructor, f"construct_yaml_{kind}")(node)
        except (ValueError, KeyError, IndexError):
            return node.value

    def _mapping(self, node: Node, path: KeyPath) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if str(key.tag) == f"{_TAG}merge":
                for source in value.value if value.id == "sequence" else [value]:
                    if source.id != "mapping":
                        raise self._error(key, "`<<` merges only mappings", "name a mapping")
                    merged = self.build(source, path) | merged
                continue
            if not isinstance(key.value, str):
                raise self._error(key, "a key is not text", 'quote a value like "{{input}}"')
            name = _text(key)
            if name in own:
                raise self._error(key, f"the key `{name}` is repeated", "keep one of them")
            if id(value) not in self._seen:
                self._document.lines[(*path, name)] = key.start_mark.line + 1
            own[name] = self.build(value, (*path, name))
        return merged | own

    def _error(self, node: Node, cause: str, fix: str) -> InputError:
        return InputError(cause, fix, self._document.file, node.start_mark.line + 1)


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
