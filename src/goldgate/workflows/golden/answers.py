"""The reply that a new case starts from: the current agent's, or one that a run stored."""

from collections.abc import Sequence
from contextlib import closing

from goldgate.cases.fields import REVIEW_FIELD
from goldgate.cases.rows import Row
from goldgate.checks.exact import decision_of
from goldgate.checks.graders import Graders
from goldgate.engine.executor import Uses
from goldgate.engine.suites import RunOptions, executor_of
from goldgate.errors import InputError, suggest
from goldgate.records import GoldenExample, Reply, Trial
from goldgate.store.queries import open_report
from goldgate.store.results import CaseReport
from goldgate.suite.spec import with_user
from goldgate.suite.suite import Suite
from goldgate.system.redaction import redact
from goldgate.system.user_code import EventLoop


def one_trial(suite: Suite, case: GoldenExample, replies: Sequence[Reply] | None = None) -> Trial:
    """Ask the agent, or grade these replies. It is not stored, so it is no run of the suite."""
    case = with_user(case, suite.simulator)
    executor = executor_of(suite, RunOptions(in_worker=True))
    checks = {*Graders(suite, import_own=False).used_by(case)}
    with closing(EventLoop()) as loop:
        try:
            executor.load(Uses([] if replies else [case.agent], checks))
            return loop.run(executor.run(case, 1, replies))
        finally:
            loop.run(executor.close())


def ask_agent(suite: Suite, case: GoldenExample) -> Trial:
    """Make one trial with no checks."""
    unchecked = GoldenExample(case.id, case.input, {}, agent=case.agent, metadata=case.metadata)
    return one_trial(suite, unchecked)


def stored_trial(suite: Suite, run: str, case_id: str | None, number: int) -> tuple[Row, Trial]:
    """Return a case of a run or JSON report as a row, and one of its trials.

    Of the case's checks, the row has those that the trial failed.
    """
    report = open_report(suite.runs, run)
    cases = report.cases
    if case_id is None and len(cases) != 1:
        raise InputError(f"the run has {len(cases):,} cases", "choose one with --case ID")
    case = next((each for each in cases if case_id in (None, each.id)), None)
    if case is None:
        known = (each.id for each in cases)
        raise InputError(f"the run has no case `{case_id}`", suggest(case_id or "", known))
    if number > len(case.trials):
        cause = f"case `{case.id}` has no trial {number}"
        raise InputError(cause, f"give --trial from 1 to {len(case.trials)}")
    trial = case.trials[number - 1]
    row = fields_of(case, report.run)
    for result in trial.checks:
        if result.passed or result.in_doubt or result.name in case.must_fail:
            continue
        part, expected = row, case.expected
        if result.turn:
            part, expected = row["turns"][result.turn - 1], case.turns[result.turn - 1].expected
        part.setdefault("expected", {})[result.name] = expected[result.name]
    return row, trial


def proposed_output(reply: Reply, match: str) -> str:
    """Return what to offer as the known-good output, for the check that it will stand for."""
    text = decision_of(reply) if match == "decision" else reply.text
    return tidy(redact(text))


def tidy(output: str) -> str:
    """Return the output as a text file would give it back."""
    text = output.encode(errors="replace").decode().replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\ufeff").rstrip("\n")


def fields_of(case: CaseReport, run: str) -> Row:
    """Return the row of a new case that asks what this one did. It has no checks."""
    row: Row = {"input": case.input}
    if case.turns:
        row = {"turns": [{"input": turn.input} for turn in case.turns]}
    for name in ("agent", "skill", "scenario", "category", "difficulty", "description", "metadata"):
        if getattr(case, name):
            row[name] = getattr(case, name)
    if case.simulated_user is not None:
        row["metadata"] = case.metadata | {"simulated_user": case.simulated_user}
    row[REVIEW_FIELD] = {"from_run": run, "from_case": case.id}
    return row
