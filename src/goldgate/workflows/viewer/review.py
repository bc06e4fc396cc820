"""Review in the page. Each change is saved by the code of the command that makes the same one."""

from collections import Counter
from contextlib import suppress
from typing import Any

from msgspec import Struct

from goldgate.cases.folders import labels_path
from goldgate.checks.graders import Graders
from goldgate.errors import InputError
from goldgate.reports.html_cases import filled, shown
from goldgate.reports.wording import one_line, value_text
from goldgate.store.results import Report
from goldgate.suite.spec import with_user
from goldgate.suite.suite import Suite
from goldgate.workflows.calibration.labelled import Label
from goldgate.workflows.calibration.labels import save_label
from goldgate.workflows.golden.adding import add_trial
from goldgate.workflows.golden.editing import edit_case
from goldgate.workflows.golden.review import (
    Decision,
    Located,
    find_cases,
    record_reviews,
    reviewable,
    why_pending,
)
from goldgate.workflows.viewer.forms import Field, changes_from, form_of, kind_of_check
from goldgate.workflows.viewer.project import Project, case_of

_TONES = {"proposed": "warn", "pending": "warn", "approved": "good", "rejected": "dim"}
_MOST_OF_A_STATUS = 2000


class Request(Struct, kw_only=True):
    case: str
    reviewer: str

    def __post_init__(self) -> None:
        self.reviewer = self.reviewer.strip()
        if not self.reviewer:
            raise ValueError("give your name at the top of the page")


class Decide(Request, kw_only=True):
    seen: str
    decision: Decision
    note: str = ""


class Edit(Request, kw_only=True):
    seen: str
    edits: list[Field]


class AddTrial(Request, kw_only=True):
    run: str
    trial: int
    output: str | None = None


class Mark(Request, kw_only=True):
    run: str
    trial: int
    turn: int | None = None
    check: str
    right: bool | None


def queue(suite: Suite) -> dict[str, Any]:
    """The cases that have a review, in the set's order, as the page's script draws them."""
    sizes: Counter[str] = Counter()
    entries = []
    for located in reviewable(suite):
        if status := located.entry.status:
            sizes[status] += 1
            if sizes[status] <= _MOST_OF_A_STATUS:
                entries.append(_described(located, suite))
    checks = {name: kind_of_check(name) for name in sorted(Graders(suite, import_own=False).names)}
    return {"tones": _TONES, "total": sizes.total(), "entries": entries, "checks": checks}


def decide(project: Project, request: Decide) -> dict[str, Any]:
    suite, case = project.suite(), request.case
    note = request.note.strip() or None
    record_reviews(suite, {case: request.decision}, request.reviewer, note, {case: request.seen})
    return _described(find_cases(suite, [case])[0], suite)


def edit(project: Project, request: Edit) -> dict[str, Any]:
    suite, case = project.suite(), request.case
    (located,) = find_cases(suite, [case], {case: request.seen})
    changes = changes_from(located.entry, located.golden, request.edits)
    edited = edit_case(suite, case, changes, request.reviewer, request.seen)
    return _described(located._replace(entry=edited), suite)


def add(project: Project, request: AddTrial) -> dict[str, Any]:
    case = case_of(_own_run(project, request.run), request.case)
    places = [at for at, trial in enumerate(case.trials, 1) if trial.number == request.trial]
    if not places:
        raise InputError(f"case `{case.id}` has no trial {request.trial}")
    suite = project.suite()
    saved = add_trial(suite, request.run, case.id, places[0], request.reviewer, request.output)
    return {"case": shown(saved.case.id), "file": str(saved.files[0])}


def mark(project: Project, request: Mark) -> dict[str, Any]:
    case = case_of(_own_run(project, request.run), request.case)
    path = labels_path(project.suite())
    save_label(path, case, Label(**{key: getattr(request, key) for key in Mark.__struct_fields__}))
    return {"file": str(path)}


def _own_run(project: Project, run: str) -> Report:
    report = project.report(run)
    if report.plan != project.place.name:
        raise InputError(f"run {run} is not this suite's", "serve the suite that made it")
    return report


def _described(located: Located, suite: Suite) -> dict[str, Any]:
    entry, _, golden, proposals = located
    case, review, form = entry.case, entry.review, form_of(entry, golden)
    with suppress(InputError):  # A run says what is wrong with it. Here it stays metadata.
        case = with_user(case, suite.simulator)
    said = [each.text or "" for s in form.sections for each in s.messages if each.name == "user"]
    if review is None or entry.status in ("proposed", "pending"):
        remark = why_pending(entry) if review else "never reviewed"
    else:
        remark = f"{review.status} by {review.reviewer} on {review.date}"
    logged = review and review.logged
    own = {each.path[-1] for each in form.sections[-1].checks}
    names = ("agent", "skill", "scenario", "category", "difficulty")
    return filled(
        id=shown(case.id),
        key=case.id,
        standing=entry.status,
        revision=entry.revision,
        remark=shown(remark),
        note=review and shown(review.note),
        file=f"{entry.file}:{entry.line}",
        destination=proposals and shown(str(proposals.destination)),
        labels=filled(**{name: shown(getattr(case, name)) for name in names}),
        description=shown(case.description),
        metadata=shown(case.metadata or None),
        input=one_line(said[0 if case.turns else -1] if said else "", 200),
        user=[(shown(k), shown(value_text(v))) for k, v in (case.simulated_user or {}).items()],
        form=form,
        turned=[*map(shown, case.must_fail)],
        shared=[(shown(k), shown(value_text(v))) for k, v in case.expected.items() if k not in own],
        logged=logged
        and filled(
            output=shown(logged.output),
            tools=[*map(shown, logged.tools)],
            error=shown(logged.error),
            conversations=logged.conversations,
        ),
    )
