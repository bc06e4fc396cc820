"""Write YAML, and change one value of a user's file while every other character stays."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.representer import SafeRepresenter

from goldgate.errors import InputError
from goldgate.system.files.document import KeyPath, compose, parse_yaml
from goldgate.system.files.json import plain

# Words that YAML 1.1, which many other tools read, takes for true or false.
_OLD_FLAGS = re.compile(r"y|n|yes|no|on|off", re.IGNORECASE)


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        lines = text.split("\n")
        style: str | None
        if not all(map(str.isprintable, lines)) or _OLD_FLAGS.fullmatch(text):
            style = '"'
        elif len(lines) > 1:
            tidy = text[0] not in " \n" and not text.endswith("\n\n") and " \n" not in text + "\n"
            style = "|" if tidy else '"'
        else:
            style = '"' if text.startswith(("?", ":")) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_Representer.add_representer(str, _Representer.represent_text)


def dump_yaml(value: Any, *, flow: bool = False) -> str:
    """A mapping or list as YAML, in its own order, with text of several lines as a block."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = flow
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 2**30
    stream = io.StringIO()
    yaml.dump(value, stream)
    return stream.getvalue()


class _Items(list[Any]):
    """Several values that take the place of one item of a list."""


def add_items(text: str, path: KeyPath, items: Sequence[Any], file: Path | None = None) -> str:
    """The text with these items added to a list. `path` ends in the index one past its end."""
    return set_value(text, path, _Items(items), file)


def set_value(text: str, path: KeyPath, value: Any, file: Path | None = None) -> str:
    """The text with this value at this path. An index one past a list's end adds an item."""
    roots = compose(text, file)
    if not roots:
        edited = _ended(text) + dump_yaml(_wrapped(path, value))
    elif len(roots) == 1:
        edited = _set(text, roots[0], path, value)
    elif isinstance(path[0], int) and path[0] < len(roots):
        edited = _set(text, roots[path[0]], path[1:], value)
    else:
        edited = _ended(text) + "".join("---\n" + dump_yaml(each) for each in _listed(value))
    wanted = _with(parse_yaml(text, file, several=True).data, path, value)
    try:
        if plain(parse_yaml(edited, file, several=True).data) == plain(wanted):
            return edited
    except InputError:
        pass
    name = ".".join(map(str, path))
    fix = "write that part without anchors and aliases, or make the change by hand"
    raise InputError(f"cannot set `{name}` without changing something else", fix, file)


def _set(text: str, node: Node, path: KeyPath, value: Any) -> str:
    step, rest = path[0], path[1:]
    key, child = _child(node, step)
    if child is None:
        return _add(text, node, _wrapped(path, value))
    is_filled = isinstance(child, MappingNode | SequenceNode) and child.value
    if rest and is_filled:
        return _set(text, child, rest, value)
    value = _wrapped(rest, value)
    start, end = child.start_mark.index, _end(text, child)
    is_scalar = isinstance(child, ScalarNode) and not isinstance(value, dict | list)
    if key is None or (start < end and (is_scalar or _is_flow(node))):
        return text[:start] + _inline(value) + text[end:]
    start = key.start_mark.index
    if _is_flow(node):
        return text[:start] + _inline({step: value})[1:-1] + text[max(end, key.end_mark.index) :]
    first, _, others = _indented({step: value}, key.start_mark.column).lstrip().partition("\n")
    if child.start_mark.index >= end:  # No value is written, only `key:`.
        end = text.index(":", key.end_mark.index) + 1
    line_end = _line_end(text, end)
    comment = text[end:line_end]
    return text[:start] + first + comment + "\n" * bool(others) + others + text[line_end:]


def _add(text: str, node: Node, addition: Any) -> str:
    if _is_flow(node):
        last = _last(node)
        at = _end(text, last) if last else node.end_mark.index - 1
        return text[:at] + ", " * bool(last) + _inline(addition)[1:-1] + text[at:]
    at = _line_end(text, _end(text, node))
    column = (node.value[0][0] if isinstance(node, MappingNode) else node).start_mark.column
    return text[:at] + "\n" + _indented(addition, column) + (text[at:] or "\n")


def _child(node: Node, step: str | int) -> tuple[Node | None, Node | None]:
    if isinstance(node, MappingNode):
        return next((pair for pair in node.value if pair[0].value == step), (None, None))
    has_it = isinstance(node, SequenceNode) and isinstance(step, int) and step < len(node.value)
    return None, node.value[step] if has_it else None


def _last(node: Node) -> Node | None:
    if not node.value:
        return None
    last: Node = node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1]
    return last


def _end(text: str, node: Node) -> int:
    """Where the node's own text ends. A block's mark runs on over the comments below it."""
    end: int = node.end_mark.index
    if isinstance(node, ScalarNode):
        return end - (node.style in ("|", ">") and text[end - 1] == "\n")
    if _is_flow(node):
        return end
    parts = node.value[-1] if isinstance(node, MappingNode) else node.value
    # An alias has the marks of its anchor, and an empty value those of the next key.
    written = [part for part in parts if part.start_mark.index < part.end_mark.index]
    return max((_end(text, part) for part in written), default=end)


def _is_flow(node: Node) -> bool:
    return bool(getattr(node, "flow_style", False))


def _line_end(text: str, position: int) -> int:
    found = text.find("\n", position)
    return len(text) if found < 0 else found


def _ended(text: str) -> str:
    return text if not text or text.endswith("\n") else text + "\n"


def _inline(value: Any) -> str:
    if isinstance(value, dict | list):
        return dump_yaml(value, flow=True).strip()
    return dump_yaml([value], flow=True).strip()[1:-1]


def _indented(value: Any, column: int) -> str:
    lines = dump_yaml(value).removesuffix("\n").split("\n")
    return "\n".join(" " * column + line if line else "" for line in lines)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, _Items) else [value]


def _wrapped(path: KeyPath, value: Any) -> Any:
    for step in reversed(path):
        value = _listed(value) if isinstance(step, int) else {step: value}
    return value


def _with(data: Any, path: KeyPath, value: Any) -> Any:
    if not path:
        return value
    step = path[0]
    if isinstance(step, int):
        items = data if isinstance(data, list) else []
        old = items[step] if step < len(items) else None
        return [*items[:step], *_listed(_with(old, path[1:], value)), *items[step + 1 :]]
    members = data if isinstance(data, dict) else {}
    return {**members, step: _with(members.get(step), path[1:], value)}
