"""The page of the cases under review, and the acts on them.

Each act is saved by the code of the command that does the same, and comes with its own undoing.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from goldgate.cases.cases import Entry
from goldgate.checks.graders import Graders
from goldgate.errors import InputError
from goldgate.records import Trial
from goldgate.reports.html_cases import filled, shown
from goldgate.reports.wording import one_line, value_text
from goldgate.suite.spec import with_user
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest
from goldgate.workflows.golden.adding import stamp_of
from goldgate.workflows.golden.editing import edit_case, undo_edit
from goldgate.workflows.golden.proposals import proposals_of
from goldgate.workflows.golden.references import open_graders
from goldgate.workflows.golden.review import (
    Decision,
    Located,
    find_cases,
    is_from_log,
    record_reviews,
    reopened,
    replace_review,
    reviewable,
    state_in_words,
)
from goldgate.workflows.viewer.forms import Field, changes_from, form_of, usable_checks
from goldgate.workflows.viewer.project import Done, Project, Request

_TONES = {"proposed": "warn", "pending": "warn", "approved": "good", "rejected": "dim"}
_MOST_OF_A_STATUS = 2000
_CASES_SAMPLED = 200


class OnCase(Request, kw_only=True):
    seen: str
    """This is the revision of the case that the reviewer was shown."""


class Decide(OnCase, kw_only=True):
    decision: Decision
    note: str = ""


class Edit(OnCase, kw_only=True):
    edits: list[Field]


def queue(project: Project, known: str | None = None) -> dict[str, Any]:
    """Return the cases that have a review, as the page's script draws them.

    If the files still have the `known` stamp, return only that.
    """
    suite = project.suite()
    files = [*suite.dataset_paths, *(proposals.file for proposals in proposals_of(suite))]
    stamp = digest([stamp_of(file) for file in files])
    if stamp == known:
        return {"stamp": stamp}

    sizes: Counter[str] = Counter()
    decided_by: Counter[str] = Counter()
    in_use: set[str] = set()
    entries = []
    with open_graders(suite) as (graders, _):
        for located in reviewable(suite):
            case, status, review = located.entry.case, located.entry.status, located.entry.review
            in_use.update(case.expected, *(turn.expected for turn in case.turns))
            if status is None or review is None:
                continue
            sizes[status] += 1
            if status in ("approved", "rejected"):
                decided_by[shown(review.reviewer)] += 1
            if sizes[status] <= _MOST_OF_A_STATUS:
                entries.append(_described(located, suite, graders))
        checks = usable_checks(suite, graders, _latest_trials(project), in_use)
    return {
        "stamp": stamp,
        "tones": _TONES,
        "total": sizes.total(),
        "waiting": sizes["proposed"] + sizes["pending"],
        "reviewers": decided_by.most_common(),
        "entries": entries,
        "checks": checks,
    }


def decide(project: Project, request: Decide) -> Done:
    suite, case_id = project.suite(), request.case
    before = _as_seen(suite, request)
    note = request.note.strip() or None
    decisions = {case_id: request.decision}
    record_reviews(suite, decisions, request.reviewer, note, {case_id: request.seen})
    return _after_decision(project, before)


def reopen(project: Project, request: OnCase) -> Done:
    suite = project.suite()
    before = _as_seen(suite, request)
    replace_review(suite, request.case, reopened(before.entry), request.seen)
    return _after_decision(project, before)


def edit(project: Project, request: Edit) -> Done:
    suite = project.suite()
    before = _as_seen(suite, request)
    row, match = before.entry.row, before.golden.columns.match
    with open_graders(suite) as (graders, _):
        changes = changes_from(row, match, form_of(row, match, graders), request.edits)
        edited = edit_case(suite, request.case, changes, request.reviewer, request.seen)
        answer = _described(before._replace(entry=edited), suite, graders)
    return Done(answer, lambda: undo_edit(project.suite(), before.entry, edited.revision))


def _as_seen(suite: Suite, request: OnCase) -> Located:
    (located,) = find_cases(suite, [request.case], {request.case: request.seen})
    return located


def _after_decision(project: Project, before: Located) -> Done:
    suite, case_id = project.suite(), before.entry.case.id
    (after,) = find_cases(suite, [case_id])
    earlier = before.entry.review or reopened(before.entry)
    with open_graders(suite) as (graders, _):
        answer = _described(after, suite, graders)
    seen = after.entry.revision
    return Done(answer, lambda: replace_review(project.suite(), case_id, earlier, seen))


def _latest_trials(project: Project) -> Iterator[Trial]:
    """Yield some trials of the latest run, which show what the agent reports."""
    for report in project.history(project.place.name, 1):
        for case in islice(report.cases, _CASES_SAMPLED):
            yield from case.trials[:1]


def _described(located: Located, suite: Suite, graders: Graders) -> dict[str, Any]:
    entry, _, golden, proposals = located
    case, review = entry.case, entry.review
    form = form_of(entry.row, golden.columns.match, graders)
    with suppress(InputError):  # A run says what is wrong with it. Here it stays metadata.
        case = with_user(case, suite.simulator)

    said = []
    for section in form.sections:
        said += [field.text or "" for field in section.messages if field.name == "user"]
    question = ""
    if said:
        question = said[0] if case.turns else said[-1]
    own_checks = {field.path[-1] for field in form.sections[-1].checks}
    shared_checks = {name: value for name, value in case.expected.items() if name not in own_checks}
    names = ("agent", "skill", "scenario", "category", "difficulty")
    logged = None
    if review and review.logged:
        logged = filled(
            output=shown(review.logged.output),
            tools=[shown(name) for name in review.logged.tools],
            error=shown(review.logged.error),
            conversations=review.logged.conversations,
        )
    return filled(
        id=shown(case.id),
        key=case.id,
        standing=entry.status,
        revision=entry.revision,
        remark=shown(_remark(entry)),
        note=review and shown(review.note),
        file=f"{entry.file}:{entry.line}",
        destination=proposals and shown(str(proposals.destination)),
        fromLog=is_from_log(located) or None,
        labels=filled(**{name: shown(getattr(case, name)) for name in names}),
        description=shown(case.description),
        metadata=shown(case.metadata or None),
        input=one_line(question, 200),
        user=_as_pairs(case.simulated_user or {}),
        form=form,
        turned=[shown(name) for name in case.must_fail],
        shared=_as_pairs(shared_checks),
        logged=logged,
    )


def _remark(entry: Entry) -> str:
    """Return who last did what to the case."""
    if entry.review and entry.review.editor:
        return f"{state_in_words(entry)}; last edited by {entry.review.editor}"
    return state_in_words(entry)


def _as_pairs(mapping: dict[str, Any]) -> list[tuple[str, str]]:
    return [(shown(key), shown(value_text(value))) for key, value in mapping.items()]
