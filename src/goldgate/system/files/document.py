"""Read YAML 1.2 as values that know their lines, and convert such values to typed records.

An error can then point at the line of the value that is wrong.
"""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import msgspec

from goldgate.errors import InputError, suggest
from goldgate.system.files.json import MAX_DEPTH, too_deep
from goldgate.system.files.text import MIB, read_text

KeyPath = tuple[str | int, ...]
"""These keys and indexes lead to a value, as `("gate", "by", 0)` does."""
IsText = Callable[[KeyPath], bool]
"""This tells whether the scalar at a path stays as written, as `007` or `1.10` may have to."""
Node = Any
"""This is a node of ruamel's tree. Its `id` is `mapping`, `sequence` or `scalar`."""
T = TypeVar("T")

MAX_YAML_BYTES = 8 * MIB
_MAX_ALIASED_VALUES = 1_000_000
_TAG = "tag:yaml.org,2002:"
_BACKSLASH_FIX = "put text that holds a backslash in single quotes"
_TYPE_WORDS = {
    "object": "a mapping",
    "array": "a list",
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "null": "nothing",
}


@dataclass
class Document:
    """A document holds a file's values, and where each was written."""

    file: Path | None
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    flags: dict[KeyPath, str] = field(default_factory=dict)
    """For each value that came from the command line, this has the flag that gave it."""

    def line(self, path: KeyPath) -> int | None:
        """Return the line of this value, or of the nearest one that holds it."""
        return _nearest(self.lines, path)

    def flag(self, path: KeyPath) -> str | None:
        """Return the flag that gave this value, or the nearest one that holds it."""
        return _nearest(self.flags, path)

    def error(self, path: KeyPath, cause: str, fix: str = "") -> InputError:
        """Return an error that points at the line, or the flag, that gave this value."""
        flag = self.flag(path)
        if flag:
            return InputError(cause, fix, flag)
        return InputError(cause, fix, self.file, self.line(path))


def _nearest(known: dict[KeyPath, T], path: KeyPath) -> T | None:
    while path and path not in known:
        path = path[:-1]
    return known.get(path)


def read_yaml(
    file: Path, is_text: IsText = lambda path: False, *, several: bool = False
) -> Document:
    """Read a YAML file. Keys and dates are always text.

    With `several`, a file of several documents, separated by `---`, is a list of them.
    """
    return parse_yaml(read_text(file, MAX_YAML_BYTES), file, is_text, several=several)


def parse_yaml(
    text: str,
    file: Path | None = None,
    is_text: IsText = lambda path: False,
    *,
    several: bool = False,
) -> Document:
    """Parse YAML text as `read_yaml` parses a file. `file` is only for error messages."""
    document = Document(file)
    roots = compose(text, file)
    _refuse_alias_bomb(roots, len(text), file)
    builder = _Builder(document, is_text)
    if len(roots) == 1:
        document.data = builder.build(roots[0], ())
    elif roots and several:
        document.data = [builder.build(root, (index,)) for index, root in enumerate(roots)]
    elif roots:
        fix = "remove the `---` above"
        raise InputError("a second YAML document starts here", fix, file, _line_of(roots[1]))
    return document


def compose(text: str, file: Path | None = None) -> list[Node]:
    """Return each document that is not empty, as nodes that know their place in the text."""
    # A worker process imports this module and reads no YAML, so the import waits until here.
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError
    from ruamel.yaml.scanner import Scanner

    class ShallowScanner(Scanner):
        """This stops at the limit on nesting, since scanning takes the square of the depth."""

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
        raise too_deep().at(file) from None
    except (ValueError, AssertionError, OverflowError) as error:  # A bad escape or directive.
        line = yaml.reader.line + 1
        raise InputError(f"not valid YAML: {error}", _BACKSLASH_FIX, file, line) from error


def _syntax_error(error: Exception, text: str, file: Path | None) -> InputError:
    problem = getattr(error, "problem", None) or str(error).splitlines()[0]
    mark = getattr(error, "problem_mark", None)
    position = getattr(error, "position", 0)
    if mark:
        position = mark.index
    if re.search(r"^(<{7}|>{7}) ", text, re.MULTILINE):
        fix = "resolve the merge conflict"
    elif text.lstrip().startswith("```"):
        fix = "remove the code fence"
    elif re.search(r"^ *\xa0|^[ -]*\w+:\xa0", text, re.MULTILINE):
        fix = "replace the no-break spaces, which come from web pages, with plain ones"
    elif "escape" in problem or "hex" in problem:
        fix = _BACKSLASH_FIX
    elif "special characters" in problem:
        fix = 'write the character as an escape in double quotes, like "\\x1b"'
    else:
        fix = "indent with spaces, and quote text that holds `: ` or starts with a symbol"
    return InputError(f"not valid YAML: {problem}", fix, file, text.count("\n", 0, position) + 1)


def _refuse_alias_bomb(roots: list[Node], length: int, file: Path | None) -> None:
    """Refuse a few lines whose aliases would expand to more values than memory holds.

    Each node is measured once, however many aliases name it, so this takes linear time.
    """
    limit = length + _MAX_ALIASED_VALUES
    sizes: dict[int, int] = {}

    def size_of(node: Node, depth: int) -> int:
        if node.id == "scalar":
            # Long text counts as many values, since each copy of it is later written out.
            return 1 + len(node.value) // 32
        if depth > MAX_DEPTH:
            raise too_deep().at(file, _line_of(node))
        if id(node) not in sizes:
            children = node.value
            if node.id == "mapping":
                children = [value for _, value in node.value]
            sizes[id(node)] = 1 + sum(size_of(child, depth + 1) for child in children)
            require_room(sizes[id(node)], node)
        return sizes[id(node)]

    def require_room(size: int, node: Node) -> None:
        if size > limit:
            cause = "its aliases expand to over a million values"
            raise InputError(cause, "use fewer", file, _line_of(node))

    total = 0
    for root in roots:
        total += size_of(root, 0)
        require_room(total, root)


def _line_of(node: Node) -> int:
    return int(node.start_mark.line) + 1


def _text_of(node: Node) -> str:
    """Return a scalar's text, with the two halves in which JSON escapes an emoji joined."""
    text: str = node.value
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


class _Builder:
    """The builder turns nodes into plain values, and records each value's line in the document."""

    def __init__(self, document: Document, is_text: IsText) -> None:
        from ruamel.yaml import YAML

        self._constructor = YAML(typ="safe", pure=True).constructor
        self._document = document
        self._is_text = is_text
        self._seen: set[int] = set()
        """A node that is met again is an alias, whose line is that of its anchor."""

    def build(self, node: Node, path: KeyPath) -> Any:
        if len(path) > MAX_DEPTH:
            raise too_deep().at(self._document.file, _line_of(node))
        if id(node) not in self._seen:
            self._seen.add(id(node))
            self._document.lines.setdefault(path, _line_of(node))
        if node.id == "mapping":
            return self._mapping(node, path)
        if node.id == "sequence":
            return [self.build(item, (*path, index)) for index, item in enumerate(node.value)]
        return self._scalar(node, path)

    def _scalar(self, node: Node, path: KeyPath) -> Any:
        kind = str(node.tag).removeprefix(_TAG)
        if kind == "null":
            return None
        if kind in ("str", "timestamp", "value", "merge") or self._is_text(path):
            return _text_of(node)
        if kind == "int" and re.fullmatch(r"0\d+", node.value):
            return node.value  # As a number, a postcode would lose its leading zero.
        if kind not in ("bool", "int", "float"):
            raise self._error(node, f"the tag `{kind}` is not supported", "write a plain value")
        construct = getattr(self._constructor, f"construct_yaml_{kind}")
        try:
            return construct(node)
        except (ValueError, KeyError, IndexError):
            return node.value

    def _mapping(self, node: Node, path: KeyPath) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if str(key.tag) == f"{_TAG}merge":
                for source in self._merge_sources(key, value):
                    merged = self.build(source, path) | merged
                continue
            if key.id != "scalar":
                raise self._error(key, "a key is not text", 'quote a value like "{{input}}"')
            name = _text_of(key)
            if name in own:
                raise self._error(key, f"the key `{name}` is repeated", "keep one of them")
            if id(value) not in self._seen:
                self._document.lines[(*path, name)] = _line_of(key)
            own[name] = self.build(value, (*path, name))
        return merged | own

    def _merge_sources(self, key: Node, value: Node) -> list[Node]:
        """Return the mappings that a `<<` key names."""
        sources = [value]
        if value.id == "sequence":
            sources = value.value
        if any(source.id != "mapping" for source in sources):
            raise self._error(key, "`<<` merges only mappings", "name a mapping")
        return sources

    def _error(self, node: Node, cause: str, fix: str) -> InputError:
        return InputError(cause, fix, self._document.file, _line_of(node))


def convert(document: Document, kind: type[T]) -> T:
    """Return the document's data as `kind`, or raise an error at the line that does not fit.

    A number may be given as text, since an environment variable gives nothing else.
    """
    try:
        return msgspec.convert(document.data, kind, strict=False)
    except msgspec.ValidationError as error:
        raise _mismatch(document, document.data, kind, (), error) from None


def _mismatch(
    document: Document, value: Any, kind: Any, path: KeyPath, error: Exception
) -> InputError:
    """Find the value that msgspec refused, and say in a user's words what is wrong with it."""
    # msgspec's own message leaves out the keys of mappings, so walk down to the value at fault.
    for key, child_kind in _typed_children(document, value, kind, path):
        try:
            msgspec.convert(value[key], child_kind, strict=False)
        except msgspec.ValidationError as child_error:
            return _mismatch(document, value[key], child_kind, (*path, key), child_error)

    subject = "the file"
    if path:
        subject = f"`{_dotted(path)}`"
    # msgspec has one class of error, and tells what went wrong only in its message.
    message = re.sub(r" - at `.*`$", "", str(error))
    missing = re.match(r"Object missing required field (`.*`)", message)
    if missing:
        return document.error(path, f"{subject} has no {missing[1]}", f"add {missing[1]}")
    wrong_type = re.match(r"Expected `([^`]*)`([^,]*)", message)
    if wrong_type:
        types, limits = wrong_type.groups()
        wanted = " or ".join(_TYPE_WORDS.get(name, name) for name in types.split(" | "))
        shown = f"{value!r:.60}"
        if value is None:
            shown = "empty"
        return document.error(path, f"{subject} is {shown}", f"give {wanted}{limits}")
    if message.startswith("Invalid enum value"):
        allowed = [str(choice) for option in _options(kind) for choice in get_args(option)]
        return document.error(path, f"{subject} cannot be {value!r}", suggest(str(value), allowed))
    cause, _, fix = message.partition("; ")
    return document.error(path, f"{subject}: {cause}", fix)


def _options(kind: Any) -> list[Any]:
    """Return the types that an annotation allows, other than None."""
    if get_origin(kind) is Annotated:
        return _options(get_args(kind)[0])
    if get_origin(kind) not in (Union, UnionType):
        return [kind]
    options = []
    for part in get_args(kind):
        if part is not NoneType:
            options += _options(part)
    return options


def _typed_children(
    document: Document, value: Any, kind: Any, path: KeyPath
) -> list[tuple[Any, Any]]:
    """Return each key or index of the value, with its type. An unknown key raises InputError."""
    for option in _options(kind):
        if isinstance(value, list) and get_origin(option) is list:
            return [(index, get_args(option)[0]) for index in range(len(value))]
        if isinstance(value, dict) and get_origin(option) is dict:
            return [(key, get_args(option)[1]) for key in value]
        if isinstance(value, dict) and hasattr(option, "__struct_fields__"):
            types = {each.encode_name: each.type for each in msgspec.structs.fields(option)}
            for key in value:
                if key not in types and option.__struct_config__.forbid_unknown_fields:
                    cause = f"unknown key `{_dotted((*path, key))}`"
                    raise document.error((*path, key), cause, suggest(key, types))
            return [(key, types[key]) for key in value if key in types]
    return []


def _dotted(path: KeyPath) -> str:
    return ".".join(str(step) for step in path)
