"""The acts on a stored trial: make a case of it, and mark the verdicts of its checks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from goldgate.cases.folders import labels_path
from goldgate.cases.rows import Row
from goldgate.checks.graders import Graders
from goldgate.errors import InputError
from goldgate.records import Reply, Trial
from goldgate.reports.html_cases import filled, shown
from goldgate.store.results import CaseReport, Report
from goldgate.suite.suite import Suite
from goldgate.workflows.calibration.labelled import Label
from goldgate.workflows.calibration.labels import labels_in, save_label
from goldgate.workflows.golden import trial_cases
from goldgate.workflows.golden.editing import remove_case
from goldgate.workflows.golden.references import open_graders
from goldgate.workflows.golden.review import find_cases
from goldgate.workflows.viewer.forms import Field, changes_from, check_field, form_of, usable_checks
from goldgate.workflows.viewer.project import Done, Project, Request, case_of

_RUNS_SEARCHED = 10
_MATCH = "equals"
"""A stored case names each of its checks, so no plain value stands for this one."""


class OnTrial(Request, kw_only=True):
    run: str
    trial: int


class NewCase(OnTrial, kw_only=True):
    edits: tuple[Field, ...] = ()
    is_right: bool = False
    """The person says that the trial's reply is right, so the case must pass on it."""
    good_is_wrong: bool = False
    """The person says that the reply which passed before is wrong too."""


class Mark(OnTrial, kw_only=True):
    turn: int | None = None
    check: str
    right: bool | None


@dataclass(frozen=True)
class _Start:
    """A new case starts from these."""

    suite: Suite
    row: Row
    trial: Trial
    good: trial_cases.GoodReply | None


def start_case(project: Project, request: OnTrial) -> Done:
    """Return the form of a new case, and the replies that it will be tried on."""
    start = _start(project, request)
    suite, trial, good = start.suite, start.trial, start.good
    has_failed = trial_cases.has_failed(trial)
    with open_graders(suite) as (graders, _):
        replies: list[Reply] = [trial]
        if good:
            replies.append(good.reply)
        form = form_of(start.row, _MATCH, graders)
        in_use = {field.name for section in form.sections for field in section.checks}
        answer = {
            "form": form,
            "checks": usable_checks(suite, graders, replies, in_use),
            "turned": start.row.get("must_fail"),
            "failed": has_failed,
            "trial": _described(trial),
        }
        if good:
            answer["good"] = _described(good.reply) | {"source": good.source}
            answer["answer"] = _answer_field(suite, good.reply, graders)
        elif not has_failed:  # The page offers this one only once the person says it is right.
            answer["answer"] = _answer_field(suite, trial, graders)
    return Done(answer)


def try_case(project: Project, request: NewCase) -> Done:
    """Return how the new case would grade the stored replies. Nothing is saved."""
    start = _start(project, request)
    return Done(_tried(start, _edited_row(start, request), request))


def add_case(project: Project, request: NewCase) -> Done:
    start = _start(project, request)
    row = _edited_row(start, request)
    objection = _tried(start, row, request)["objection"]
    if objection:
        raise InputError(f"nothing was saved: {objection}", "change its checks")
    saved = trial_cases.save_case(start.suite, row, request.reviewer)
    case_id = saved.case.id
    seen = find_cases(start.suite, [case_id])[0].entry.revision
    answer = {"case": shown(case_id), "file": str(saved.files[0])}
    return Done(answer, lambda: remove_case(project.suite(), case_id, seen))


def mark(project: Project, request: Mark) -> Done:
    case = case_of(_own_run(project, request.run), request.case)
    path = labels_path(project.suite())
    label = Label(**{name: getattr(request, name) for name in Mark.__struct_fields__})
    earlier = save_label(path, case, label)
    return Done({"file": str(path)}, lambda: save_label(path, case, replace(label, right=earlier)))


def marks(project: Project, run: str) -> list[Label]:
    """Return everyone's marks on the run's verdicts."""
    return [replace(label, reply=None) for label in labels_in(labels_path(project.suite()), run)]


def _own_run(project: Project, run: str) -> Report:
    report = project.report(run)
    if report.plan != project.place.name:
        raise InputError(f"run {run} is not this suite's", "serve the suite that made it")
    return report


def _start(project: Project, request: OnTrial) -> _Start:
    report = _own_run(project, request.run)
    case = case_of(report, request.case)
    trial = _trial_of(case, request.trial)
    if not trial.replied and trial.score is None:
        raise InputError(f"the trial shows nothing about the agent: {trial.error}", "run it again")
    good = None
    # Where the case's checks passed a wrong reply, their passing another does not make it good.
    if trial_cases.has_failed(trial):
        good = trial_cases.find_good_reply(case, _other_runs(project, report))
    suite = project.suite()
    return _Start(suite, trial_cases.starting_row(suite, report.run, case), trial, good)


def _trial_of(case: CaseReport, number: int) -> Trial:
    for trial in case.trials:
        if trial.number == number:
            return trial
    raise InputError(f"case `{case.id}` has no trial {number}")


def _other_runs(project: Project, own: Report) -> Iterator[Report]:
    for report in reversed(project.history(own.plan, _RUNS_SEARCHED)):
        if report.run != own.run:
            yield report


def _edited_row(start: _Start, request: NewCase) -> Row:
    with open_graders(start.suite) as (graders, _):
        form = form_of(start.row, _MATCH, graders)
    for section in form.sections:
        section.messages = []  # The stored replies say nothing about other messages.
    row = start.row | changes_from(start.row, _MATCH, form, request.edits)
    if "must_fail" in row:
        kept = set(row["expected"] or ())
        for turn in row.get("turns", ()):
            kept.update(turn.get("expected", ()))
        row["must_fail"] = [name for name in row["must_fail"] if name in kept] or None
    return row


def _tried(start: _Start, row: Row, request: NewCase) -> dict[str, Any]:
    good = start.good.reply if start.good else None
    proof = trial_cases.try_case(start.suite, row, start.trial, good)
    is_right = request.is_right and not trial_cases.has_failed(start.trial)
    answer: dict[str, Any] = {
        "objection": proof.objection(is_right=is_right, good_is_wrong=request.good_is_wrong)
    }
    for name, outcome in (("trial", proof.trial), ("good", proof.good)):
        if outcome:
            answer[name] = {"status": outcome.status, "reason": shown(outcome.reason)}
    return answer


def _answer_field(suite: Suite, reply: Reply, graders: Graders) -> Field | None:
    check = trial_cases.check_for_answer(suite, reply)
    if check is None:
        return None
    name, value = check
    return check_field(("expected", name), value, graders)


def _described(reply: Reply) -> dict[str, Any]:
    tools = [shown(call.name) for call in reply.tool_calls]
    return filled(output=shown(reply.output), tools=tools)
