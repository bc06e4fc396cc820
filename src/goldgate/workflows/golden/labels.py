"""`golden label`: give many cases a skill, or another field, in one step."""

from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from goldgate.cases.cases import GoldenSet
from goldgate.cases.editing import curating, save, text_with_field
from goldgate.errors import InputError, suggest
from goldgate.plurals import count
from goldgate.reports.page import Block, Fields, Page, Text
from goldgate.reports.wording import some_of
from goldgate.suite.suite import Suite
from goldgate.workflows.golden.review import with_positions


def label_cases(suite: Suite, rules: Mapping[str, Sequence[str]]) -> Page:
    """`rules` has each field's `VALUE=PATTERN`s. The first that a case's id matches holds."""
    with curating(suite):
        golden = GoldenSet(suite)
        entries = [*with_positions(golden)]
        ids = [entry.case.id for entry, _ in entries]
        values = {field: _values(each, ids) for field, each in rules.items()}
        texts: dict[Path, str] = {}
        # From the end, so that a row which grows moves no row that is still to be changed.
        for entry, position in reversed(entries):
            for field, by_id in values.items():
                value = by_id.get(entry.case.id)
                if value and value != getattr(entry.case, field):
                    texts |= text_with_field(entry, position, field, value, golden.columns, texts)
        save(texts, suite.dataset_paths)
    blocks: list[Block] = []
    for field, by_id in values.items():
        blocks.append(
            Fields([(f"{field} {v}", count(n, "case")) for v, n in Counter(by_id.values()).items()])
        )
        if rest := [
            e.case.id for e, _ in entries if not (by_id.get(e.case.id) or getattr(e.case, field))
        ]:
            blocks.append(Text(f"Still with no {field}: {some_of(rest)}", "warn"))
    labelled = len({case_id for by_id in values.values() for case_id in by_id})
    data = {"labels": values, "files": sorted(map(str, texts))}
    return Page(title=f"Labelled {count(labelled, 'case')}", data=data, blocks=blocks)


def _values(rules: Sequence[str], ids: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for rule in rules:
        value, _, pattern = (part.strip() for part in rule.partition("="))
        if not value or not pattern:
            raise InputError(f"`{rule}` is no rule", "write VALUE=PATTERN, like 'refund=returns/*'")
        # A pattern also names everything under it, so that an agent's folder is one.
        forms = (pattern, f"{pattern.rstrip('/')}/*")
        matched = [each for each in ids if any(fnmatchcase(each, form) for form in forms)]
        if not matched:
            raise InputError(f"no case's id matches `{pattern}`", suggest(pattern, ids))
        values = dict.fromkeys(matched, value) | values
    return values
