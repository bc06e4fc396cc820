"""One case in a few lines: how it stands, why it fails, and what its output was."""

from typing import Any

from goldgate.plurals import count
from goldgate.records import CheckResult, Reply, Trial
from goldgate.reports.page import Block, Diff, Fields, Text, Tone
from goldgate.reports.wording import clip, one_line, value_text
from goldgate.store.results import CaseReport

STANDING_TONES: dict[str, Tone] = {
    "broken": "bad",
    "failing": "bad",
    "fail": "bad",
    "ungraded": "warn",
    "flaky": "warn",
    "known": "dim",
    "fixed": "good",
    "pass": "good",
}
# The checks whose value is the output itself, so that the two can be set side by side.
_WHOLE_OUTPUT_CHECKS = ("equals", "decision", "reference", "similar")


def standing(case: CaseReport) -> str:
    """One word: what the gate found, or else the case's status."""
    if case.status == "ungraded" or (case.finding == "known" and case.status == "pass"):
        return case.status
    return case.finding or case.status


def remark(case: CaseReport) -> Text:
    """The standing with its evidence, as in `broken: passed 0 of 10 trials (baseline: 5 of 5)`."""
    word = standing(case)
    graded = [trial for trial in case.trials if trial.score is not None]
    text = {"known": "known failure", "fail": "failed", "pass": "passed"}.get(word, word)
    if case.edit:
        text += f" ({case.edit} case)"
    if graded and (len(graded) > 1 or case.before):
        text += f": passed {sum(trial.passed for trial in graded)} of {count(len(graded), 'trial')}"
    if case.before:
        text += f" (baseline: {case.before.passed} of {case.before.trials})"
    return Text(text, STANDING_TONES[word])


def telling_trial(case: CaseReport) -> Trial | None:
    """The trial that shows best why the case stands as it does."""
    wanted = standing(case) in ("pass", "fixed")
    alike = (trial for trial in case.trials if trial.passed == wanted and trial.score is not None)
    return next(alike, case.trials[0] if case.trials else None)


def failure_reasons(trial: Trial | None) -> list[str]:
    if trial is None:
        return ["no trial was run"]
    reasons = [trial.error] if trial.error else []
    reasons += [_check_reason(check) for check in trial.checks if not check.passed]
    if trial.truncated and not trial.passed:
        reasons.append("the reply was cut off at the model's token limit")
    return reasons


def _check_reason(check: CheckResult) -> str:
    turn = f"turn {check.turn}, " if check.turn else ""
    return f"{turn}{check.name}: {check.reason or 'failed'}"


def input_text(case: CaseReport, indent: int = 0) -> str:
    if not case.turns:
        return value_text(case.input, indent)
    return "\n".join(f"turn {n}: {value_text(turn.input)}" for n, turn in enumerate(case.turns, 1))


def output_diff(case: CaseReport, trial: Trial) -> Diff | None:
    """The output against the baseline's, or else against what a failed check expects."""
    if not trial.replied:
        return None
    if case.before and case.before.output is not None and case.before.output != trial.output:
        return _diff(case.before.output, trial.output, "before", "after")
    for check in trial.checks:
        if check.passed or check.turn or check.name in case.must_fail:
            continue
        wanted, got = case.expected.get(check.name), trial.output
        if check.name == "json" and isinstance(wanted, dict) and isinstance(got, dict):
            return _diff(wanted, {key: got[key] for key in wanted if key in got}, "expected", "got")
        if check.name in _WHOLE_OUTPUT_CHECKS and isinstance(wanted, str) and isinstance(got, str):
            return _diff(wanted, got, "expected", "got")
    return None


def _diff(old: Any, new: Any, old_label: str, new_label: str) -> Diff:
    return Diff(value_text(old, indent=2), value_text(new, indent=2), old_label, new_label)


def case_blocks(case: CaseReport) -> list[Block]:
    trial = telling_trial(case)
    reasons = failure_reasons(trial)
    label, asked, reply = _exchange(case, trial)
    rows: list[tuple[str, str | Text]] = [(label, one_line(asked, 240))]
    rows += [("reason", _shorten(reason)) for reason in reasons[:4]]
    if len(reasons) > 4:
        rows.append(("reason", f"and {len(reasons) - 4} more"))
    diff = output_diff(case, trial) if trial and reply is trial else None
    if reply and not diff:
        rows.append(("output", one_line(reply.text, 300) or Text("(empty)", "dim")))
    return [Fields(rows), diff] if diff else [Fields(rows)]


def _exchange(case: CaseReport, trial: Trial | None) -> tuple[str, str, Reply | None]:
    """A label, the input and its reply. Of a conversation, the first turn that failed."""
    if trial is None or not trial.replied:
        return "input", input_text(case), None
    turn = next((check.turn for check in trial.checks if check.turn and not check.passed), None)
    if turn is None:
        return "input", input_text(case), trial
    # The trial's own output is the last turn's, and only that has one from before.
    reply = trial.turns[turn - 1] if turn < len(trial.turns) else trial
    return f"turn {turn}", value_text(case.turns[turn - 1].input), reply


def _shorten(reason: str) -> str:
    """Of a traceback, the first line and the last ones say the most."""
    lines = clip(reason, 20_000).strip().split("\n")
    kept = lines if len(lines) <= 5 else [lines[0], "...", *lines[-3:]]
    return "\n".join(clip(line, 300) for line in kept)
