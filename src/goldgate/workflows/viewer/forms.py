"""A golden case as texts that a person can edit, and those edits as the case's fields."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any, Literal

from msgspec import Struct

from goldgate.cases.cases import Entry, GoldenSet
from goldgate.cases.cells import check_cell
from goldgate.cases.fields import as_checks
from goldgate.cases.rows import Row
from goldgate.errors import InputError
from goldgate.reports.case_blocks import is_chat
from goldgate.reports.html_cases import shown
from goldgate.reports.wording import printable, value_text
from goldgate.suite.check_keys import CHECK_KEYS
from goldgate.system.files.json import parse_json
from goldgate.system.redaction import MASK

Kind = Literal["text", "lines", "json", "cell"]
"""How a text is read: as it is, as an item a line, as JSON, or as a table's cell would be."""
Path = tuple[str | int, ...]
_LABELS = ("description", "category", "difficulty", "skill", "scenario")


class Field(Struct):
    path: Path
    """From the case's row to the value."""
    text: str | None
    """In an edit, None removes the value."""
    kind: Kind = "text"
    name: str = ""


class Section(Struct):
    """A turn, or the case as a whole."""

    title: str
    messages: list[Field]
    checks: list[Field]
    path: Path
    """Of its `expected`."""


class Form(Struct):
    sections: list[Section]
    labels: list[Field]


def kind_of_check(name: str) -> Kind:
    value = CHECK_KEYS[name].value if name in CHECK_KEYS else None
    return "lines" if value == "list" else "text" if value == "text" else "cell"


def form_of(entry: Entry, golden: GoldenSet) -> Form:
    row = _spelt_out(entry, golden)

    def section(title: str, part: Row, path: Path) -> Section:
        place = (*path, "expected")
        checks = [_check((*place, name), value) for name, value in part["expected"].items()]
        return Section(title, [*_messages((*path, "input"), part.get("input"))], checks, place)

    turns = enumerate(row.get("turns") or ())
    sections = [section(f"Turn {at + 1}", turn, ("turns", at)) for at, turn in turns]
    whole = row | {"input": None} if sections else row
    sections.append(section("The whole conversation" if sections else "", whole, ()))
    labels = [Field((name,), shown(getattr(entry.case, name)), name=name) for name in _LABELS]
    return Form(sections, labels)


def changes_from(entry: Entry, golden: GoldenSet, edits: Sequence[Field]) -> Row:
    """The new value of each field of the row that the edits touch. All else stays as written."""
    row, form = _spelt_out(entry, golden), form_of(entry, golden)
    places = {section.path for section in form.sections}
    texts = {each.path for s in form.sections for each in (*s.messages, *form.labels)}
    for edit in edits:
        is_check = edit.path[:-1] in places and isinstance(edit.path[-1], str)
        if not is_check and (edit.path not in texts or edit.text is None):
            raise InputError(f"the case has nothing to edit at {list(edit.path)}")
        holder: Any = row
        for key in edit.path[:-1]:
            holder = holder[key]
        if edit.text is None:
            holder.pop(edit.path[-1], None)
        else:
            holder[edit.path[-1]] = _value(edit, _unspelt(edit.text, holder.get(edit.path[-1])))
    for turn in row.get("turns") or ():
        if not turn["expected"]:
            del turn["expected"]
    fields = {str(edit.path[0]) for edit in edits}
    return {name: row[name] if name == "input" else row[name] or None for name in fields}


def _spelt_out(entry: Entry, golden: GoldenSet) -> Row:
    """A copy of the row, in which each turn is a mapping, and each `expected` one of checks."""
    row = deepcopy(entry.row)
    if turns := row.get("turns"):
        row["turns"] = [{"input": turn} if isinstance(turn, str) else turn for turn in turns]
    for part in (row, *(row.get("turns") or ())):
        part["expected"] = as_checks(part.get("expected"), golden.columns.match)
    return row


def _messages(path: Path, input: Any) -> Iterator[Field]:
    if is_chat(input):
        for at, message in enumerate(input):
            for key, name in (("content", shown(message["role"])), ("tool_calls", "calls")):
                if message.get(key) is not None:
                    yield _field((*path, at, key), message[key], name)
    elif input is not None:
        yield _field(path, input, "user")


def _field(path: Path, value: Any, name: str) -> Field:
    return Field(path, shown(value), "text" if isinstance(value, str) else "json", name)


def _check(path: Path, value: Any) -> Field:
    name = str(path[-1])
    items = value if isinstance(value, list) else [value]
    is_lines = all(isinstance(each, str) and each.splitlines() == [each.strip()] for each in items)
    if kind_of_check(name) == "lines" and is_lines:
        return Field(path, shown("\n".join(items)), "lines", shown(name))
    return _field(path, value, shown(name))


def _unspelt(text: str, old: Any) -> str:
    """A page spells out the control codes of a value, and an edit must not save them so."""
    for character in set(value_text(old).replace("\r\n", "")):
        text = text.replace(printable(character), character)
    return text


def _value(edit: Field, text: str) -> Any:
    name = str(edit.path[-1])
    if MASK in text:
        fix = "edit it in the file, or take the secret out"
        raise InputError(f"`{name}` has a masked secret, which saving would lose", fix)
    try:
        if edit.kind == "json":
            return parse_json(text)
        if edit.kind == "cell":
            return check_cell(name, text)
    except InputError as error:
        raise InputError(f"`{name}`: {error.cause}", error.fix) from error
    return [*filter(None, map(str.strip, text.splitlines()))] if edit.kind == "lines" else text
