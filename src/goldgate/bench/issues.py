"""The issues of a tracker's export, and the rows that could not be used."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from goldgate.bench.dates import read_dates
from goldgate.bench.tasks import TRIAGE, Label, Task, priority_key
from goldgate.cases.cells import number_in
from goldgate.cases.tables import read_table
from goldgate.errors import InputError, suggest

# Headers without case, spaces or punctuation, the most telling first.
_HEADERS = {
    "id": ("issuekey", "key", "issueid", "id"),
    "title": ("summary", "title"),
    "description": ("descriptiontext", "description", "body"),
    "acceptance_criteria": ("acceptancecriteria",),
    "created": ("created", "creationdate", "createdat"),
    "priority": ("priority", "priorityname"),
    "story_points": ("storypoints", "storypoint", "storypointestimate", "points"),
}


@dataclass(frozen=True)
class Issue:
    id: str
    title: str
    description: str = ""
    label: Label = ""
    acceptance_criteria: str = ""
    created: float | None = None
    line: int = 0

    @property
    def text(self) -> str:
        return "\n".join(filter(None, (self.title, self.description, self.acceptance_criteria)))


class LeftOut(Struct):
    line: int
    id: str
    reason: str


def read_issues(
    path: Path, task: Task, priorities: Mapping[str, str], columns: Mapping[str, str]
) -> tuple[list[Issue], list[LeftOut]]:
    """Every usable issue in the file's order, and every other row with its reason."""
    rows = list(_read_fields(path, task, columns))
    dates = read_dates([row["created"] for _, row in rows])
    issues, left_out = [], []
    for (line, row), created in zip(rows, dates, strict=True):
        try:
            if not row["title"]:
                raise ValueError("no title")
            label = read_label(task, row[task.field], priorities)
        except ValueError as reason:
            left_out.append(LeftOut(line, row["id"], str(reason)))
            continue
        text = f"{row['title']}\n{row['description']}".encode(errors="replace")
        issue_id = row["id"] or sha256(text).hexdigest()[:12]
        criteria = row["acceptance_criteria"]
        issues.append(
            Issue(issue_id, row["title"], row["description"], label, criteria, created, line)
        )
    # Which copy of an id stays must not depend on the order of the rows.
    kept: dict[str, Issue] = {}
    for issue in sorted(issues, key=lambda issue: (issue.text, str(issue.label))):
        if kept.setdefault(issue.id, issue) is not issue:
            left_out.append(LeftOut(issue.line, issue.id, "repeats the id of another row"))
    left_out.sort(key=lambda row: row.line)
    return [issue for issue in issues if kept[issue.id] is issue], left_out


def read_label(task: Task, cell: str, priorities: Mapping[str, str]) -> Label:
    """A class, or story points as they are, Fibonacci or not. A ValueError says why not."""
    return _priority(cell, priorities) if task is TRIAGE else _points(cell)


def _points(cell: str) -> int | float:
    if not cell:
        raise ValueError("no story points")
    if (points := number_in(cell)) is None or not 0 <= points < 1e9:
        raise ValueError(f"story points `{cell[:40]}` are no number of 0 or more")
    return int(points) if points.is_integer() else points


def _priority(cell: str, priorities: Mapping[str, str]) -> str:
    if not cell:
        raise ValueError("no priority")
    if (name := priority_key(cell)) not in priorities:
        raise ValueError(f"priority `{cell[:40]}` is not in the priority map")
    return priorities[name]


def _read_fields(
    path: Path, task: Task, columns: Mapping[str, str]
) -> Iterator[tuple[int, dict[str, str]]]:
    for field in columns:
        if field not in _HEADERS:
            raise InputError(f"`{field}` is no field of an issue", suggest(field, _HEADERS))
    wanted = {
        field: [columns[field]] if field in columns else _HEADERS[field] for field in _HEADERS
    }
    rows = read_table(path, [name for names in wanted.values() for name in names])
    line, header = next(rows, (None, []))
    if not header:
        raise InputError("it is empty", "export the issues as CSV, with a header row", path)
    found = [_plain(cell) for cell in header]
    # A field may have several columns: Jira repeats a header where two fields share a name.
    places = {
        field: [at for name in names for at, cell in enumerate(found) if cell == _plain(name)]
        for field, names in wanted.items()
    }
    if missing := [
        field for field in {"title": "", task.field: "", **columns} if not places[field]
    ]:
        names = " or ".join(f"`{columns.get(field, field)}`" for field in missing)
        start = ", ".join(cell[:30] for cell in list(dict.fromkeys(header))[:12])
        fix = f"export that field, or name its column: --column {missing[0]}=HEADER"
        raise InputError(f"there is no column for {names} among {start}", fix, path, line)
    for line, cells in rows:
        yield line, {field: _first_filled(cells, at) for field, at in places.items()}


def _plain(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.casefold()).removeprefix("customfield")


def _first_filled(cells: list[str], places: list[int]) -> str:
    return next(filter(None, (cells[at].strip() for at in places)), "")
