"""Make a case of a stored trial, and show that it tells a wrong reply from a right one.

The new case starts with the checks of the trial's own case, so it keeps those that caught a fault.
Before it is saved it grades the trial again, and a trial of the same case that is known to be good.
No agent is called.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from goldgate.cases.cases import GoldenSet
from goldgate.cases.rows import Row
from goldgate.checks.graders import Graders
from goldgate.checks.structured import json_of
from goldgate.errors import InputError, Unavailable
from goldgate.records import GoldenExample, Reply, Trial
from goldgate.reports.wording import value_text
from goldgate.store.results import CaseReport, Report
from goldgate.suite.suite import Suite
from goldgate.system.redaction import MASK
from goldgate.workflows.golden.adding import Draft, Saved
from goldgate.workflows.golden.answers import fields_of, one_trial, proposed_output
from goldgate.workflows.golden.references import TEXT_CHECKS, open_graders

_CHECKS_OF_OUTPUT = TEXT_CHECKS | {"similar", "reference", "rubric"}


class GoodReply(NamedTuple):
    """This reply to the case passed its checks."""

    source: str
    """This says in words where the reply is from."""
    reply: Reply


class Outcome(NamedTuple):
    """This is how the new case grades one stored reply."""

    status: Literal["pass", "fail", "unknown"]
    reason: str = ""


@dataclass(frozen=True)
class Proof:
    """This is how the new case grades the trial, and the good reply if one is known."""

    trial: Outcome
    good: Outcome | None

    def objection(self, *, is_right: bool, good_is_wrong: bool) -> str | None:
        """Return why the case must not be saved, given what the person says of the two replies."""
        if self.trial.status == "unknown":
            return "the case cannot grade this trial, so nothing shows that it works"
        if is_right and self.trial.status == "fail":
            return "the case fails on this trial, which you say is right"
        if not is_right and self.trial.status == "pass":
            return "the case passes on this trial, so it would not catch the fault"
        if self.good and self.good.status != "pass" and not good_is_wrong:
            return "the case does not pass on the good reply, so a mended agent might fail it"
        return None


def has_failed(trial: Trial) -> bool:
    """Return True if the trial was graded, and did not pass."""
    return trial.score is not None and not trial.passed


def starting_row(suite: Suite, run: str, case: CaseReport) -> Row:
    """Return the row of a new case that asks and checks what this one did."""
    row = fields_of(case, run)
    if case.hashes and MASK in value_text(row):
        cause = f"the run keeps case `{case.id}` with a secret masked"
        raise InputError(cause, "copy the case in its own file")
    for written, turn in zip(row.get("turns", ()), case.turns, strict=True):
        if turn.expected:
            written["expected"] = turn.expected
    with open_graders(suite) as (graders, _):
        shared = GoldenSet(suite, graders).prepare(suite.expected, False)
    # The suite gives its own checks to the new case too.
    row["expected"] = {}
    for name, value in case.expected.items():
        if name not in shared or shared[name] != value:
            row["expected"][name] = value
    if case.must_fail:
        row["must_fail"] = list(case.must_fail)
    return row


def find_good_reply(case: CaseReport, other_runs: Iterable[Report]) -> GoodReply | None:
    """Return a reply that passed this very case: in its run, in another, or in the baseline."""
    for trial in case.trials:
        if trial.passed:
            return GoodReply(f"trial {trial.number} of this run", trial)
    for report in other_runs:
        other = next((each for each in report.cases if each.id == case.id), None)
        if other and other.true_hashes() == case.true_hashes():
            for trial in other.trials:
                if trial.passed:
                    return GoodReply(f"run {report.run}", trial)

    before = case.before
    if before is None or case.edit:
        return None
    checks = set(case.expected).union(*(turn.expected for turn in case.turns))
    if before.trial and before.trial.passed and "trace" not in checks:  # Its trace is left out.
        return GoodReply("the baseline", before.trial)
    is_one_turn = not case.turns and case.simulated_user is None
    always_passed = before.passed == before.trials
    if before.output is not None and always_passed and is_one_turn and checks <= _CHECKS_OF_OUTPUT:
        return GoodReply("the baseline", Reply(before.output))
    return None


def check_for_answer(suite: Suite, reply: Reply) -> tuple[str, Any] | None:
    """Return a check, and its value, that asks for the answer of a reply which is right."""
    if not reply.text.strip() or MASK in reply.text:
        return None
    if reply.text.lstrip().startswith(("{", "[")):
        try:
            value = json_of(reply)
        except ValueError:
            value = None
        if value:
            return "json", value
    name = "equals"
    if suite.match in ("equals", "decision", "similar", "reference"):
        name = suite.match
    elif suite.judge:
        name = "reference"
    return name, proposed_output(reply, name)


def try_case(suite: Suite, row: Row, trial: Trial, good: Reply | None) -> Proof:
    """Grade the stored replies by a new case. Refuse a case that could not be saved."""
    with open_graders(suite) as (graders, loop):
        case = loop.run(_draft(suite, graders, row).check(None))
    if good is None:
        return Proof(_outcome(suite, case, trial), None)
    return Proof(_outcome(suite, case, trial), _outcome(suite, case, good))


def save_case(suite: Suite, row: Row, author: str) -> Saved:
    """Add the row to the set, as a case that waits for review."""
    with open_graders(suite) as (graders, loop):
        draft = _draft(suite, graders, row)
        loop.run(draft.check(None))
        return draft.save(None, author)


def _draft(suite: Suite, graders: Graders, row: Row) -> Draft:
    # The row has all its checks, so no output stands for one and any `match` will do.
    return Draft(suite, graders, row, "equals", None)


def _outcome(suite: Suite, case: GoldenExample, reply: Reply) -> Outcome:
    replies = [reply]
    if isinstance(reply, Trial):
        if not reply.replied:
            status: Literal["fail", "unknown"] = "fail" if has_failed(reply) else "unknown"
            return Outcome(status, f"the agent gave no reply: {reply.error}")
        replies = reply.turns or replies
    try:
        graded = one_trial(suite, case, replies)
    except Unavailable as error:
        return Outcome("unknown", str(error))
    if graded.passed:
        return Outcome("pass")
    failed = [result for result in graded.checks if not result.passed]
    reasons = []
    for result in failed:
        place = f"turn {result.turn}, " if result.turn else ""
        reasons.append(f"{place}{result.name}: {result.reason}")
    # A check that lacks its evidence would fail a mended agent too.
    if all(result.in_doubt for result in failed):
        return Outcome("unknown", graded.error or "\n".join(reasons))
    return Outcome("fail", "\n".join(reasons))
