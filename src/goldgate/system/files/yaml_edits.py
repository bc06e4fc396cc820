"""Write YAML, and change one value of a user's file while every other character stays.

ruamel says where each value starts and ends, and the new value's text is put in that place.
Loading and dumping the file with ruamel's round trip would not do. It drops a comment above `---`
and the comments that follow a replaced value, respells `True` and `~`, and indents every line anew.
"""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from goldgate.errors import InputError
from goldgate.system.files.document import KeyPath, Node, compose, parse_yaml
from goldgate.system.files.json import plain

# Many other tools read YAML 1.1, which takes these words for true or false.
_OLD_BOOLEANS = re.compile(r"y|n|yes|no|on|off", re.IGNORECASE)


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=_style_for(text))


_Representer.add_representer(str, _Representer.represent_text)


def _style_for(text: str) -> str | None:
    """Choose double quotes or a block for this text. None leaves the choice to ruamel."""
    lines = text.split("\n")
    if _OLD_BOOLEANS.fullmatch(text) or not all(line.isprintable() for line in lines):
        return '"'
    if len(lines) == 1:
        if text.startswith(("?", ":")):
            return '"'
        return None
    has_trailing_space = any(line.endswith(" ") for line in lines)
    if has_trailing_space or text.startswith((" ", "\n")) or text.endswith("\n\n"):
        return '"'
    return "|"


def dump_yaml(value: Any, *, flow: bool = False) -> str:
    """Write a mapping or a list as YAML, in its own order, with long text as a block."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = flow
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 2**30
    stream = io.StringIO()
    yaml.dump(value, stream)
    return stream.getvalue()


class _Items(list[Any]):
    """These are several values that take the place of one item of a list."""


def add_items(text: str, path: KeyPath, items: Sequence[Any], file: Path | None = None) -> str:
    """Return the text with these items added to a list. `path` ends in the list's length."""
    return set_value(text, path, _Items(items), file)


def set_value(text: str, path: KeyPath, value: Any, file: Path | None = None) -> str:
    """Return the text with this value at this path. An index past a list's end adds an item.

    The result is parsed again, and refused unless that one value is all that has changed.
    """
    roots = compose(text, file)
    if not roots:
        edited = with_final_newline(text) + dump_yaml(_nested(path, value))
    elif len(roots) == 1:
        edited = _set(text, roots[0], path, value)
    elif isinstance(path[0], int) and path[0] < len(roots):
        edited = _set(text, roots[path[0]], path[1:], value)
    else:
        edited = add_documents(text, _as_items(value))
    wanted = _changed(parse_yaml(text, file, several=True).data, path, value)
    with suppress(InputError):
        if plain(parse_yaml(edited, file, several=True).data) == plain(wanted):
            return edited
    name = ".".join(str(step) for step in path)
    fix = "write that part without anchors and aliases, or make the change by hand"
    raise InputError(f"cannot set `{name}` without changing something else", fix, file)


def remove_item(text: str, path: KeyPath, file: Path | None = None) -> str:
    """Return the text without the item of a list, or the document, at this path."""
    *outer, index = path
    assert isinstance(index, int)
    roots = compose(text, file)
    if len(roots) > 1:
        items = list(roots)
        marker = "---"
    else:
        holder = roots[0]
        for step in outer:
            _, child = _child(holder, step)
            assert child is not None
            holder = child
        items = holder.value
        marker = "-"
        if len(items) == 1 and (outer or _is_flow(holder)):
            if not outer:
                return text[: holder.start_mark.index] + "[]" + text[holder.end_mark.index :]
            return set_value(text, tuple(outer), [], file)
        if _is_flow(holder):
            if index == 0:
                return text[: items[0].start_mark.index] + text[items[1].start_mark.index :]
            return text[: _end(text, items[index - 1])] + text[_end(text, items[index]) :]

    start = items[index].start_mark.index
    marker_at = text.rfind(marker, 0, start)
    if marker_at >= 0 and not text[marker_at + len(marker) : start].strip():
        start = marker_at
    start = text.rfind("\n", 0, start) + 1
    return text[:start] + text[_line_end(text, _end(text, items[index])) + 1 :]


def add_documents(text: str, values: Sequence[Any]) -> str:
    """Return the text with each of these values after it, as a document of its own."""
    return with_final_newline(text) + "".join("---\n" + dump_yaml(value) for value in values)


def with_final_newline(text: str) -> str:
    """Return the text with its last line ended, so that another line can follow."""
    if not text or text.endswith("\n"):
        return text
    return text + "\n"


def _set(text: str, node: Node, path: KeyPath, value: Any) -> str:
    step, rest = path[0], path[1:]
    key, child = _child(node, step)
    if child is None:
        return _append(text, node, _nested(path, value))
    if rest and child.id != "scalar" and child.value:
        return _set(text, child, rest, value)

    value = _nested(rest, value)
    start, end = child.start_mark.index, _end(text, child)
    is_written = start < end  # A key may have nothing after its colon.
    stays_scalar = child.id == "scalar" and not isinstance(value, dict | list)
    if key is None or (is_written and (stays_scalar or _is_flow(node))):
        return text[:start] + _inline(value) + text[end:]

    # The key is written again together with its value.
    start = key.start_mark.index
    if _is_flow(node):
        end = max(end, key.end_mark.index)
        return text[:start] + _inline_members({step: value}) + text[end:]
    if not is_written:
        end = text.index(":", key.end_mark.index) + 1
    line_end = _line_end(text, end)
    lines = _indented({step: value}, key.start_mark.column).lstrip().split("\n")
    lines[0] += text[end:line_end]  # A comment beside the old value moves beside the key.
    return text[:start] + "\n".join(lines) + text[line_end:]


def _append(text: str, node: Node, addition: Any) -> str:
    """Add the members of a mapping, or the items of a list, at the end of this node."""
    if _is_flow(node) and not node.value:
        at = node.end_mark.index - 1
        return text[:at] + _inline_members(addition) + text[at:]
    if _is_flow(node):
        last = node.value[-1]
        if node.id == "mapping":
            _, last = last
        at = _end(text, last)
        return text[:at] + ", " + _inline_members(addition) + text[at:]
    column = node.start_mark.column
    if node.id == "mapping":
        first_key, _ = node.value[0]
        column = first_key.start_mark.column
    at = _line_end(text, _end(text, node))
    return text[:at] + "\n" + _indented(addition, column) + (text[at:] or "\n")


def _child(node: Node, step: str | int) -> tuple[Node | None, Node | None]:
    """Return the nodes of a key and its value. An item of a list has no key."""
    if node.id == "mapping":
        for key, value in node.value:
            if key.value == step:
                return key, value
    elif node.id == "sequence" and isinstance(step, int) and step < len(node.value):
        return None, node.value[step]
    return None, None


def _end(text: str, node: Node) -> int:
    """Return where the node's own text ends. ruamel's mark runs on over the comments below."""
    end: int = node.end_mark.index
    if node.id == "scalar":
        if node.style in ("|", ">") and text[end - 1] == "\n":
            return end - 1
        return end
    if _is_flow(node):
        return end
    parts = node.value
    if node.id == "mapping":
        parts = node.value[-1]
    # An alias has the marks of its anchor, and an empty value has those of the next key.
    written = [part for part in parts if part.start_mark.index < part.end_mark.index]
    return max((_end(text, part) for part in written), default=end)


def _is_flow(node: Node) -> bool:
    """Return True for a mapping or a list that is written in brackets."""
    return bool(getattr(node, "flow_style", False))


def _line_end(text: str, position: int) -> int:
    found = text.find("\n", position)
    if found < 0:
        return len(text)
    return found


def _inline(value: Any) -> str:
    if isinstance(value, dict | list):
        return dump_yaml(value, flow=True).strip()
    return _inline_members([value])


def _inline_members(collection: Any) -> str:
    """Write a mapping or a list on one line, without the brackets around it."""
    return _inline(collection)[1:-1]


def _indented(value: Any, column: int) -> str:
    block = dump_yaml(value).removesuffix("\n")
    return re.sub("^(?=.)", " " * column, block, flags=re.MULTILINE)


def _as_items(value: Any) -> list[Any]:
    if isinstance(value, _Items):
        return list(value)
    return [value]


def _nested(path: KeyPath, value: Any) -> Any:
    """Wrap the value in the mappings and lists that the path names."""
    for step in reversed(path):
        if isinstance(step, int):
            value = _as_items(value)
        else:
            value = {step: value}
    return value


def _changed(data: Any, path: KeyPath, value: Any) -> Any:
    """Return a copy of the data with this value at this path."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(step, str):
        if not isinstance(data, dict):
            data = {}
        return {**data, step: _changed(data.get(step), rest, value)}
    if not isinstance(data, list):
        data = []
    old = None
    if step < len(data):
        old = data[step]
    return [*data[:step], *_as_items(_changed(old, rest, value)), *data[step + 1 :]]
