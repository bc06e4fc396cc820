"""Edit a case where it stands in the user's own file, or take it out."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from goldgate.cases.cases import Entry, GoldenSet
from goldgate.cases.columns import FIELDS, Columns
from goldgate.cases.editing import curating, save, texts_with_fields
from goldgate.cases.fields import (
    REVIEW_FIELD,
    as_checks,
    build_case,
    check_gradable,
    derive_id,
    label,
)
from goldgate.cases.removing import text_without_case
from goldgate.cases.rows import Row
from goldgate.errors import InputError, suggest
from goldgate.records import GoldenExample
from goldgate.suite.suite import Suite
from goldgate.system.files.document import parse_yaml
from goldgate.system.files.yaml_edits import dump_yaml
from goldgate.system.processes import folders_locked
from goldgate.workflows.golden.census import UNCOUNTED
from goldgate.workflows.golden.metadata import MetadataEdit, root_of
from goldgate.workflows.golden.references import conflicts_of, open_graders
from goldgate.workflows.golden.review import Located, find_cases

EDITABLE = FIELDS - {"id", "agent", REVIEW_FIELD}


def edit_case(suite: Suite, case_id: str, changes: Row, editor: str, seen: str) -> Entry:
    """Give these fields new values, or none with None. `seen` is the revision that was edited.

    An approved case is pending again. Any other keeps its state.
    """
    for field in sorted(changes.keys() - EDITABLE):
        raise InputError(f"`{field}` cannot be edited", suggest(field, EDITABLE))
    with curating(suite):
        (located,) = find_cases(suite, [case_id], {case_id: seen})
        entry, golden = located.entry, located.golden
        fields = _changed(entry, changes)
        if not fields:
            return entry
        if "expected" in fields:
            columns = golden.pair_columns if entry.pair else golden.columns
            fields["expected"] = as_checks(fields["expected"], columns.match) or None
        case = _sound_case(suite, entry.row | fields, case_id)
        if not label(entry.row, "id") and derive_id(entry.row | fields) != derive_id(entry.row):
            fields["id"] = case_id  # It came from the input, and the baseline knows the case by it.
        if entry.review:
            review = msgspec.structs.replace(entry.review, editor=editor)
            fields[REVIEW_FIELD] = msgspec.to_builtins(review)
        return _save_fields(suite, located, fields, case)


def undo_edit(suite: Suite, before: Entry, seen: str) -> Entry:
    """Make a case what it was before an edit. `seen` is the revision that the edit made."""
    case_id = before.case.id
    with curating(suite):
        (located,) = find_cases(suite, [case_id], {case_id: seen})
        fields = _changed(located.entry, {field: before.row.get(field) for field in EDITABLE})
        if fields.get("expected") is not None:
            fields["expected"] = as_checks(fields["expected"], located.golden.columns.match)
        if before.review:
            fields[REVIEW_FIELD] = msgspec.to_builtins(before.review)
        return _save_fields(suite, located, fields, before.case)


def remove_case(suite: Suite, case_id: str, seen: str) -> None:
    """Take a case out of the set, unless it has been edited or reviewed since revision `seen`."""
    with curating(suite):
        ((entry, position, golden, _),) = find_cases(suite, [case_id], {case_id: seen})
        texts = {}
        if not entry.pair:
            texts = text_without_case(entry, position, golden.columns, {})
        texts |= _recounted(suite, entry, None)
        save(texts, suite.dataset_paths)
        if entry.pair:
            with folders_locked(suite.dataset_paths, shared=False):
                for file in (entry.pair.input, entry.pair.output, entry.pair.details):
                    if file:
                        file.unlink()


def _changed(entry: Entry, fields: Row) -> Row:
    """Return the fields whose values differ. Comparing by repr tells 1 from 1.0 and from True."""
    return {key: new for key, new in fields.items() if repr(new) != repr(entry.row.get(key))}


def _save_fields(suite: Suite, located: Located, fields: Row, edited: GoldenExample) -> Entry:
    texts = texts_with_fields(located.entry, located.position, fields, located.golden)
    if not located.proposals:
        texts |= _recounted(suite, located.entry, edited)
    save(texts, suite.dataset_paths)
    return find_cases(suite, [edited.id])[0].entry


def _recounted(suite: Suite, entry: Entry, successor: GoldenExample | None) -> Mapping[Path, str]:
    """Return the metadata's new texts, for a case that gives way to this one, or to none."""
    root = root_of(suite, entry.file)
    if root is None:
        return {}
    edit = MetadataEdit(suite, root)
    if entry.status not in UNCOUNTED:
        edit.count(entry.case, entry.folder, -1)
        if successor:
            edit.count(successor, entry.folder, 1)
    edit.update()
    return edit.texts


def editable_text(entry: Entry) -> str:
    """Return the fields that can be edited, as YAML."""
    return dump_yaml({field: value for field, value in entry.row.items() if field in EDITABLE})


def changes_in(text: str, entry: Entry) -> Row:
    """Return the fields in an edited `editable_text`. One that it has lost is cleared."""
    fields = parse_yaml(text, None, Columns().is_text).data
    if not isinstance(fields, dict):
        raise InputError("this is not a mapping", "keep fields like `input:` and `expected:`")
    return dict.fromkeys(entry.row.keys() & EDITABLE) | fields


def _sound_case(suite: Suite, row: Row, case_id: str) -> GoldenExample:
    """Return the row as a case, unless a run would refuse it or no reply could pass it."""
    with open_graders(suite) as (graders, loop):
        golden = GoldenSet(suite, graders)
        golden.entries(missing_ok=True)  # This reads the checks that the suite gives every case.
        try:
            case = build_case(row, case_id, golden.prepare)
            check_gradable(case)
            for conflict in loop.run(conflicts_of(graders, case)):
                raise conflict
        except InputError as error:
            raise InputError(f"case `{case_id}`: {error.cause}", error.fix) from error
    return case
