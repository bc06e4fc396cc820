"""`golden import`: read another tool's file, and add its cases to one of ours."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import msgspec

from goldgate.cases.cases import GoldenSet
from goldgate.cases.editing import curating, save, text_with_cases, writable_format
from goldgate.cases.fields import ANY_REPLY, UNMARKED_ANY_REPLY
from goldgate.cases.rows import Row
from goldgate.checks.graders import Graders
from goldgate.errors import InputError, suggest
from goldgate.plurals import first_few
from goldgate.reports.page import Block, Bullets, Heading, Page, Text
from goldgate.reports.wording import table
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest
from goldgate.workflows.importers.drafts import ImportedCase, Importing, Omission
from goldgate.workflows.importers.tools import READERS, choose_tool

_NOTHING_LEFT = "none of its assertions came over, so it would check nothing"
_SHOWN_PLACES = 5


class Imported(msgspec.Struct, kw_only=True):
    tool: str
    source: str
    destination: str
    cases: int
    """This many cases were written."""
    already_there: int
    assertions: int
    carried: int
    not_carried: list[Omission]
    notes: list[str]


def import_cases(
    source: Path, tool: str | None, to: Path | None, suite: Suite | None, importing: Importing
) -> Imported:
    """Add the source's cases to the file `to`, or else to the suite's. Nothing is overwritten."""
    graders = Graders(suite or Suite(path=source))
    names, importing.has_groups = graders.names, graders.has_groups
    if importing.match and importing.match not in names:
        raise InputError(f"--match {importing.match} is no check", suggest(importing.match, names))
    tool = choose_tool(source, tool, importing)
    destination = to or usual_destination(suite)
    if destination.resolve() == source.resolve():
        raise InputError("the import would change its own source", "name another file", source)
    writable_format(destination)
    drafts = list(READERS[tool](source, importing))
    rows = list(_rows(drafts, importing))
    if not rows:
        # A case that is left out only follows from what was left out before it.
        causes = [each for each in importing.omissions if each.why != _NOTHING_LEFT]
        commonest = Counter(each.why for each in causes).most_common(3)
        reasons = (f"{next(e.what for e in causes if e.why == why)}: {why}" for why, _ in commonest)
        fix = (
            "; ".join(dict.fromkeys(reasons))
            or f"check that it is a file of {tool}, with tests in it"
        )
        raise InputError("no case could be imported", fix, source)
    if suite and not is_part(destination, suite):
        importing.note(f"list {destination} under `dataset` in {suite.path} to run these cases")
        suite = None
    with curating(suite) if suite else nullcontext():
        golden = GoldenSet(suite or Suite(path=Path(), dataset=str(destination)))
        new = _new_rows(rows, golden, source.stem)
        if new:
            save({destination: text_with_cases(destination, new, golden.columns)})
    _note_needs(new, importing)
    return Imported(
        tool=tool,
        source=str(source),
        destination=str(destination),
        cases=len(new),
        already_there=len(rows) - len(new),
        assertions=sum(draft.assertions for draft in drafts),
        carried=sum(draft.carried for draft in drafts),
        not_carried=importing.omissions,
        notes=importing.notes,
    )


def describe_import(result: Imported) -> Page:
    summary = f"Cases written to {result.destination}: {result.cases:,}."
    if result.already_there:
        summary += f" Already there: {result.already_there:,}."
    summary += f" Assertions carried over: {result.carried:,} of {result.assertions:,}."
    blocks: list[Block] = [Text(summary)]
    places: dict[tuple[str, str], dict[str, None]] = {}
    for each in result.not_carried:
        place = f"{Path(each.file).name}:{each.line}" if each.line else Path(each.file).name
        places.setdefault((each.what, each.why), {})[place] = None
    if places:
        rows = [
            {"what": what, "why": why, "where": first_few(list(where), _SHOWN_PLACES)}
            for (what, why), where in places.items()
        ]
        blocks += [Heading("Not carried over"), table(rows)]
    if result.notes:
        blocks += [Heading("Notes"), Bullets(result.notes)]
    return Page(
        title=f"Import from {result.tool}", subtitle=result.source, data=result, blocks=blocks
    )


def usual_destination(suite: Suite | None) -> Path:
    if suite is None or not suite.dataset:
        return (suite.folder if suite else Path()) / "golden.jsonl"
    first = suite.dataset_paths[0]
    if first.is_dir() or ".xls" in first.name:
        return suite.folder / "imported.jsonl"
    return first


def is_part(file: Path, suite: Suite) -> bool:
    return any(file.resolve() == path.resolve() for path in suite.dataset_paths)


def _rows(drafts: Iterable[ImportedCase], importing: Importing) -> Iterator[Row]:
    for draft in drafts:
        if draft.assertions and not draft.is_checked:
            importing.omit(draft.place, "the case", _NOTHING_LEFT, draft.input)
            continue
        if not draft.is_checked:
            draft.metadata["needs_check"] = True
            importing.note(
                "a case with no assertion in the source has `needs_check` in its metadata, "
                "and no run passes until you give it a real check or remove it"
            )
        row: Row = {}
        if draft.id:
            row["id"] = draft.id
        if draft.turns:
            row["turns"] = draft.turns
        else:
            row["input"] = draft.input
        row["expected"] = draft.expected if draft.is_checked else ANY_REPLY
        if draft.description:
            row["description"] = draft.description
        if draft.metadata:
            row["metadata"] = draft.metadata
        yield row


def _new_rows(rows: list[Row], golden: GoldenSet, source_name: str) -> list[Row]:
    """Return the rows that the set does not have yet, under ids that it does not use."""
    ids, known = set(), set()
    for entry in golden.entries(missing_ok=True):
        ids.add(entry.case.id)
        known.add(_likeness(entry.row.get("turns") or entry.case.input, entry.row.get("expected")))
    new = [r for r in rows if _likeness(r.get("turns") or r["input"], r["expected"]) not in known]
    for row in new:
        if wanted := row.get("id"):
            count = 1
            while row["id"] in ids:
                row["id"] = f"{source_name}-{wanted}" + (f"-{count}" if count > 1 else "")
                count += 1
            ids.add(row["id"])
    return new


def _likeness(input: Any, expected: Any) -> str:
    """Return what a case shares with itself in a table, which holds its numbers as text."""
    if expected == UNMARKED_ANY_REPLY:
        expected = ANY_REPLY
    if isinstance(expected, dict):
        expected = {
            key: str(value) if isinstance(value, int | float) else value
            for key, value in expected.items()
        }
    return digest([input, expected or None])


def _note_needs(rows: list[Row], importing: Importing) -> None:
    keys = {
        key for row in rows for part in (row, *row.get("turns", ())) for key in part["expected"]
    }
    if keys & {"rubric", "reference"} and not importing.has_judge:
        importing.note("`rubric` and `reference` need a `judge` in the suite")
    if "similar" in keys:
        importing.note("`similar` needs the extra: pip install 'goldgate[semantic]'")
