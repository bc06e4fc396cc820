"""Describe one case in a few lines: how it stands, why it fails, and what its output was."""

from collections.abc import Sequence
from typing import Any

from goldgate.baselines.cases import TEST_CHECK
from goldgate.baselines.outputs import typical_trial
from goldgate.plurals import count
from goldgate.records import CheckResult, Reply, Trial
from goldgate.reports.failing_steps import (
    earlier_output,
    failing_turn,
    is_same,
    output_at,
    steps_of,
    wanted_output,
)
from goldgate.reports.page import Block, Diff, Fields, Text, Tone
from goldgate.reports.wording import clip, one_line, some_of, value_text
from goldgate.store.results import CaseReport
from goldgate.traces.transcript import Step, is_chat, transcript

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
_MOST_STEPS = 4
_MOST_DIFF_LINES = 8
_CONTEXT = (" ", "@@", "diff ", "index ", "--- a/", "--- /dev/null")
_Row = tuple[str, str | Text]


def standing(case: CaseReport) -> str:
    """Return one word for a case: what the gate found, or else the case's status."""
    did_pass = case.status == "pass" or (case.before and case.before.mostly_passed)
    if case.status == "ungraded" or (case.finding == "known" and did_pass):
        return case.status
    return case.finding or case.status


def remark(case: CaseReport) -> Text:
    """Return the standing with its evidence, as in `broken: passed 0 of 10 trials`."""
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


def telling_trial(case: CaseReport, sides: Sequence[CaseReport] = ()) -> Trial | None:
    """Return the trial that shows best why the case stands as it does.

    It stands against its baseline, or else among these `sides`, of which it is one.
    """
    if not case.trials:
        return None
    scores = {round(side.score, 6) for side in sides if side.score is not None}
    if len(scores) > 1 and case.score is not None:
        is_good = round(case.score, 6) == max(scores)
    elif sides:
        is_good = case.status == "pass"
    else:
        is_good = standing(case) in ("pass", "fixed")
    return typical_trial(case.trials, worst=not is_good)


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


def is_test(case: CaseReport) -> bool:
    """Return True for a test of a suite of tests. Its output is what it printed."""
    if case.expected.keys() != {TEST_CHECK}:
        return False
    # An agent's case may have a check of the user's own by that name.
    return case.input == case.id or case.metadata.get("file") == case.category


def input_text(case: CaseReport, indent: int = 0) -> str:
    """Return a case's input. With no `indent`, a list of messages is given by its last one."""
    if not indent and is_chat(case.input) and (last := case.input[-1].get("content")):
        return value_text(last)
    if not case.turns:
        return value_text(case.input, indent)
    return "\n".join(f"turn {n}: {value_text(turn.input)}" for n, turn in enumerate(case.turns, 1))


def output_diff(case: CaseReport, trial: Trial) -> Diff | None:
    """Set the failing turn's output against the baseline's, or else against the expected one."""
    if not trial.replied:
        return None
    turn = failing_turn(case, trial)
    earlier, output = earlier_output(case, turn), output_at(trial, turn)
    if earlier is not None and not is_same(earlier, output):
        return _diff(earlier, output, "before", "after", trial.passed)
    if wanted := wanted_output(case, trial):
        return _diff(wanted.expected, wanted.got, "expected", "got", trial.passed)
    return None


def _diff(old: Any, new: Any, old_label: str, new_label: str, is_right: bool) -> Diff:
    tones: tuple[Tone, Tone] = ("bad", "good") if is_right else ("good", "bad")
    return Diff(value_text(old, indent=2), value_text(new, indent=2), old_label, new_label, tones)


def case_blocks(case: CaseReport) -> list[Block]:
    trial = telling_trial(case)
    if is_test(case):
        return [Fields(_test_rows(case, trial))]
    turn = failing_turn(case, trial) if trial else None
    rows: list[_Row] = []
    if turn:
        rows.append((f"turn {turn}", one_line(value_text(case.turns[turn - 1].input), 240)))
    else:
        rows.append(("input", one_line(input_text(case), 240)))
    if trial:
        rows += _telling_steps(case, trial, turn)
    reasons = failure_reasons(trial)
    rows += [("reason", _shorten(reason)) for reason in reasons[:4]]
    if len(reasons) > 4:
        rows.append(("reason", f"and {len(reasons) - 4} more"))
    if trial is None:
        return [Fields(rows)]
    diff = output_diff(case, trial)
    if not diff:
        earlier = earlier_output(case, turn)
        if trial.replied or trial.output:
            output = one_line(Reply(output_at(trial, turn)).text, 300)
            rows.append(("output", output or Text("(empty)", "dim")))
        elif earlier is not None:
            rows.append(("before", one_line(value_text(earlier), 300)))
    if any(check.name == "final_state" and not check.passed for check in trial.checks):
        rows.append(("state", one_line(value_text(_checked_state(case, trial)), 300)))
    if trial.diff is not None and not trial.passed:
        rows.append(("changes", _changes(trial.diff)))
    if diff:
        return [Fields(rows), diff]
    return [Fields(rows)]


def _test_rows(case: CaseReport, trial: Trial | None) -> list[_Row]:
    """Return a test's parameters, why it failed, and the two ends of what it printed."""
    rows: list[_Row] = []
    if isinstance(case.input, dict) and case.input.get("parameters"):
        rows.append(("input", one_line(value_text(case.input["parameters"]), 240)))
    if trial:
        rows += _telling_steps(case, trial, None)
    rows += [("reason", _shorten(reason)) for reason in failure_reasons(trial)]
    if trial and trial.output:
        # pytest starts with an E the lines of a traceback that repeat the reason.
        printed = value_text(trial.output).splitlines()
        lines = [line for line in printed if line.strip() and not line.startswith("E ")]
        rows.append(("output", _shorten("\n".join(lines))))
    return rows


def _telling_steps(case: CaseReport, trial: Trial, turn: int | None) -> list[_Row]:
    """Return the steps that failed checks point at, the failed calls, and what was said last."""
    if trial.passed:
        return []
    steps = transcript(case, trial)
    chosen = {at for check in trial.checks if not check.passed for at in steps_of(check, steps)}
    chosen = {at for at in chosen if steps[at].kind != "assistant"}
    calls = [at for at, step in enumerate(steps) if step.call and turn in (None, step.turn)]
    chosen.update(at for at in calls if (call := steps[at].call) and call.error)
    if not chosen and not trial.replied:
        chosen.update(calls[-1:])
    if not case.turns and steps and steps[-1].turn > 1:  # A simulated user's last message.
        chosen.update([at for at, step in enumerate(steps) if step.kind == "user"][-1:])
    rows = [_step_row(steps[at]) for at in sorted(chosen)[:_MOST_STEPS]]
    more = len(chosen) - len(rows)
    if more:
        rows.append(("", Text(f"and {count(more, 'more step')}", "dim")))
    return rows


def _step_row(step: Step) -> _Row:
    if step.documents:
        return "found", some_of([document.id for document in step.documents])
    call = step.call
    if not call:
        return f"turn {step.turn}", one_line(value_text(step.content), 240)
    text = f"{one_line(call.name, 60)} {one_line(value_text(call.arguments), 120)}"
    if call.error:
        return "call", f"{text} failed: {one_line(call.error, 120)}"
    if call.result is not None:
        text += f" -> {one_line(value_text(call.result), 120)}"
    return "call", text


def _checked_state(case: CaseReport, trial: Trial) -> Any:
    """Return the parts of the final state that its check names, or else all of it."""
    paths = value_text(case.expected.get("final_state"))
    if not isinstance(trial.state, dict):
        return trial.state
    return {key: value for key, value in trial.state.items() if key in paths} or trial.state


def _changes(diff: str) -> str | Text:
    """Return the start of a workspace's diff, without its context."""
    lines = [line for line in clip(diff, 20_000).splitlines() if not line.startswith(_CONTEXT)]
    shown = [clip(line, 160) for line in lines[:_MOST_DIFF_LINES]]
    if len(lines) > len(shown):
        shown.append("...")
    return "\n".join(shown) or Text("(no file was changed)", "dim")


def _shorten(reason: str) -> str:
    """Cut a long reason to its first line and its last ones, which say the most of a traceback."""
    lines = clip(reason, 20_000).strip().split("\n")
    if len(lines) > 5:
        lines = [lines[0], "...", *lines[-3:]]
    return "\n".join(clip(line, 300) for line in lines)
