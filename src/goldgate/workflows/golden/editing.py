"""Edit a case where it stands in the user's own file."""

from contextlib import closing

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
from goldgate.cases.rows import Row
from goldgate.checks.graders import Graders
from goldgate.errors import InputError, suggest
from goldgate.records import GoldenExample
from goldgate.suite.suite import Suite
from goldgate.system.files.document import parse_yaml
from goldgate.system.files.yaml_edits import dump_yaml
from goldgate.system.user_code import EventLoop
from goldgate.workflows.golden.census import UNCOUNTED
from goldgate.workflows.golden.metadata import MetadataEdit, root_of
from goldgate.workflows.golden.references import conflicts_of
from goldgate.workflows.golden.review import find_cases

EDITABLE = FIELDS - {"id", "agent", REVIEW_FIELD}


def edit_case(suite: Suite, case_id: str, changes: Row, editor: str, seen: str) -> Entry:
    """Give these fields new values, or none with None. `seen` is the revision that was edited.

    A proposed case stays proposed, and one that was reviewed is pending again.
    """
    for field in sorted(changes.keys() - EDITABLE):
        raise InputError(f"`{field}` cannot be edited", suggest(field, EDITABLE))
    with curating(suite):
        ((entry, position, golden, proposals),) = find_cases(suite, [case_id], {case_id: seen})
        fields = {key: new for key, new in changes.items() if repr(new) != repr(entry.row.get(key))}
        if not fields:
            return entry
        if "expected" in fields:
            match = (golden.pair_columns if entry.pair else golden.columns).match
            fields["expected"] = as_checks(fields["expected"], match) or None
        case = _sound_case(suite, entry.row | fields, case_id)
        if not label(entry.row, "id") and derive_id(entry.row | fields) != derive_id(entry.row):
            fields["id"] = case_id  # It came from the input, and the baseline knows the case by it.
        review = entry.review and msgspec.structs.replace(entry.review, editor=editor)
        if review:
            fields[REVIEW_FIELD] = msgspec.to_builtins(review)
        texts = texts_with_fields(entry, position, fields, golden)
        if not proposals and (root := root_of(suite, entry.file)):
            edit = MetadataEdit(suite, root)
            if entry.status not in UNCOUNTED:
                edit.count(entry.case, entry.folder, -1)
            if not (review and review.is_proposal):
                edit.count(case, entry.folder, 1)
            edit.update()
            texts |= edit.texts
        save(texts, suite.dataset_paths)
        return find_cases(suite, [case_id])[0].entry


def editable_text(entry: Entry) -> str:
    """The fields that can be edited, as YAML."""
    return dump_yaml({field: value for field, value in entry.row.items() if field in EDITABLE})


def changes_in(text: str, entry: Entry) -> Row:
    """What an edited `editable_text` says. A field that it no longer has is cleared."""
    fields = parse_yaml(text, None, Columns().is_text).data
    if not isinstance(fields, dict):
        raise InputError("this is not a mapping", "keep fields like `input:` and `expected:`")
    return dict.fromkeys(entry.row.keys() & EDITABLE) | fields


def _sound_case(suite: Suite, row: Row, case_id: str) -> GoldenExample:
    """The row as a case, unless a run would refuse it or no reply could pass it."""
    graders = Graders(suite, import_own=False)
    golden = GoldenSet(suite, graders)
    golden.entries(missing_ok=True)  # This reads the checks that the suite gives every case.
    with closing(EventLoop()) as loop:
        try:
            case = build_case(row, case_id, golden.prepare)
            check_gradable(case)
            for conflict in loop.run(conflicts_of(graders, case)):
                raise conflict
        except InputError as error:
            raise InputError(f"case `{case_id}`: {error.cause}", error.fix) from error
        finally:
            loop.run(graders.close())
    return case
