"""Turn a case into texts that a person can edit, and those edits back into the case's fields."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from importlib.util import find_spec
from typing import Any, Literal

from msgspec import Struct

from goldgate.cases.cells import check_cell
from goldgate.cases.fields import as_checks, label
from goldgate.cases.rows import Row
from goldgate.checks.graders import Graders
from goldgate.errors import InputError
from goldgate.records import Reply
from goldgate.reports.html_cases import shown
from goldgate.reports.wording import printable, value_text
from goldgate.suite.check_keys import CHECK_KEYS
from goldgate.suite.suite import Suite
from goldgate.system.files.json import parse_json
from goldgate.system.redaction import MASK
from goldgate.traces.transcript import is_chat
from goldgate.workflows.viewer import structures

Kind = Literal["text", "lines", "json", "cell", "fields", "tools"]
"""A text is read as it is, as an item a line, as JSON, or as a table's cell would be. For the last
two kinds, it is the JSON of a group of boxes, which `structures` writes and reads."""
Path = tuple[str | int, ...]

_LABELS = ("description", "category", "difficulty", "skill", "scenario")
_CHECKS_WITH_FIELDS = ("json", "final_state")
_CHECKS_OF_ANY_REPLY = (
    "must_mention",
    "must_not_mention",
    "answers",
    "equals",
    "decision",
    "number",
    "regex",
    "json",
    "schema",
    "max_latency_s",
)


class Field(Struct):
    """A field is one value of a case, as text."""

    path: Path
    """This leads from the case's row to the value."""
    text: str | None
    """In an edit, None removes the value."""
    kind: Kind = "text"
    name: str = ""


class Section(Struct):
    """A section is a turn, or the case as a whole."""

    title: str
    messages: list[Field]
    checks: list[Field]
    path: Path
    """This leads to the section's `expected`."""


class Form(Struct):
    sections: list[Section]
    labels: list[Field]


def usable_checks(
    suite: Suite, graders: Graders, replies: Iterable[Reply], in_use: Collection[str] = ()
) -> dict[str, Kind]:
    """Return the checks that the editor offers, each with the kind of its value.

    A check that needs more than a text is offered only where something shows that it can run: the
    suite's settings, what these stored replies hold, or another case that has it.
    """
    names = {*_CHECKS_OF_ANY_REPLY, *in_use, *suite.checks}
    if suite.judge:
        names |= {"rubric", "reference"}
    if suite.environment:
        names.add("final_state")
    if suite.workspace:
        names.add("command_passes")
    if find_spec("sentence_transformers"):
        names.add("similar")
    for reply in replies:
        evidence = {
            "tools": reply.reports_tools,
            "final_state": reply.state is not None,
            "retrieved": bool(reply.documents),
            "grounded": bool(reply.documents and suite.judge),
            "max_tokens": reply.usage is not None,
            "max_cost_usd": reply.usage is not None and reply.usage.cost_usd is not None,
        }
        names.update(name for name, is_there in evidence.items() if is_there)

    usable = {}
    for name in sorted(names & graders.names):
        with suppress(InputError):
            if not graders.is_own(name):
                graders[name]  # This raises if the suite lacks what the check needs.
            usable[name] = _kind_of(name, graders)
    return usable


def form_of(row: Row, match: str, graders: Graders) -> Form:
    """Return the form of a case's row, in which a plain `expected` stands for the check `match`."""
    row = _spelt_out(row, match)

    def section(title: str, input: Any, expected: Row, path: Path) -> Section:
        place = (*path, "expected")
        checks = [check_field((*place, name), value, graders) for name, value in expected.items()]
        return Section(title, list(_messages((*path, "input"), input)), checks, place)

    sections = []
    for at, turn in enumerate(row.get("turns") or ()):
        sections.append(section(f"Turn {at + 1}", turn["input"], turn["expected"], ("turns", at)))
    if sections:
        sections.append(section("The whole conversation", None, row["expected"], ()))
    else:
        sections.append(section("", row.get("input"), row["expected"], ()))
    labels = [Field((name,), shown(label(row, name)), name=name) for name in _LABELS]
    return Form(sections, labels)


def check_field(path: Path, value: Any, graders: Graders) -> Field:
    """Return the field of the check whose name ends this path."""
    name = str(path[-1])
    kind = _kind_of(name, graders)
    if kind == "tools":
        with suppress(InputError):  # A rule that cannot be read is shown as it is written.
            rule = graders.prepare({name: value})[name]
            return Field(path, structures.tools_text(rule), kind, name)
    if kind == "fields" and structures.has_fields(value):
        return Field(path, structures.fields_text(value), kind, name)
    if kind == "lines":
        items = value if isinstance(value, list) else [value]
        if all(isinstance(each, str) and each.splitlines() == [each.strip()] for each in items):
            return Field(path, shown("\n".join(items)), kind, shown(name))
    return _field(path, value, shown(name))


def changes_from(row: Row, match: str, form: Form, edits: Sequence[Field]) -> Row:
    """Return the new value of each field of the row that the edits touch."""
    row = _spelt_out(row, match)
    check_places = {section.path for section in form.sections}
    text_paths = {field.path for field in form.labels}
    for section in form.sections:
        text_paths.update(field.path for field in section.messages)

    for edit in edits:
        is_check = edit.path[:-1] in check_places and isinstance(edit.path[-1], str)
        if not is_check and (edit.path not in text_paths or edit.text is None):
            raise InputError(f"the case has nothing to edit at {list(edit.path)}")
        *outer, key = edit.path
        holder: Any = row
        for step in outer:
            holder = holder[step]
        if edit.text is None:
            holder.pop(key, None)
        else:
            holder[key] = _value(edit, _unspelt(edit, holder.get(key)))
    for turn in row.get("turns") or ():
        if not turn["expected"]:
            del turn["expected"]

    changes = {}
    for edit in edits:
        name = str(edit.path[0])
        changes[name] = row[name]
        if name != "input" and not row[name]:
            changes[name] = None
    return changes


def _kind_of(name: str, graders: Graders) -> Kind:
    if name not in CHECK_KEYS or graders.is_own(name):
        return "cell"
    if name == "tools":
        return "tools"
    if name in _CHECKS_WITH_FIELDS:
        return "fields"
    kinds: dict[str, Kind] = {"list": "lines", "text": "text"}
    return kinds.get(CHECK_KEYS[name].value, "cell")


def _spelt_out(row: Row, match: str) -> Row:
    """Return a copy of the row in which each turn is a mapping, and each `expected` has checks."""
    row = deepcopy(row)
    turns = row.get("turns") or []
    for at, turn in enumerate(turns):
        if isinstance(turn, str):
            turns[at] = {"input": turn}
    for part in (row, *turns):
        part["expected"] = as_checks(part.get("expected"), match)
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
    if isinstance(value, str):
        return Field(path, shown(value), "text", name)
    return Field(path, shown(value), "json", name)


def _unspelt(edit: Field, old: Any) -> str:
    """Return the edit's text with the control codes that the page spelt out as they were."""
    text = edit.text or ""
    if edit.kind in ("fields", "tools"):  # These show such a value as JSON, which reads back.
        return text
    for character in set(value_text(old).replace("\r\n", "")):
        text = text.replace(printable(character), character)
    return text


def _value(edit: Field, text: str) -> Any:
    name = str(edit.path[-1])
    if MASK in text:
        fix = "edit it in the file, or take the secret out"
        raise InputError(f"`{name}` has a masked secret, which saving would lose", fix)
    try:
        match edit.kind:
            case "json":
                return parse_json(text)
            case "cell" if name in CHECK_KEYS:
                return check_cell(name, text)
            case "cell":  # A table would hand the user's own check a number as text.
                return structures.value_in(text)
            case "fields":
                return structures.read_fields(text)
            case "tools":
                return structures.read_tools(text)
            case "lines":
                return [line.strip() for line in text.splitlines() if line.strip()]
    except InputError as error:
        raise InputError(f"`{name}`: {error.cause}", error.fix) from error
    return text
