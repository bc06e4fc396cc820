"""What happened in an eval's trials: in brief for a log, and in full for the HTML page."""

from collections.abc import Iterator

from goldgate.reports import wording
from goldgate.reports.page import Abridged, Block, Code, Detail, Fields, Table, Text
from goldgate.skills.attempt import TestRun, ToolUse
from goldgate.skills.results import ArmResult, EvalResult, TrialResult
from goldgate.skills.scoring import points

_MOST_CHARACTERS = 20_000


def trial_blocks(result: EvalResult) -> Abridged:
    short = [*_opinions(result), *(b for name, arm in result.arms for b in _failed_test(name, arm))]
    whole = [
        Detail(f"{name} trial {number}", _remark(trial, result), list(_in_full(trial)))
        for name, arm in result.arms
        for number, trial in enumerate(arm.trials, 1)
    ]
    return Abridged(short, whole)


def _opinions(result: EvalResult) -> Iterator[Block]:
    """Why the judge scored each arm's middle trial as it did."""
    rows = []
    for name, arm in result.arms:
        judged = [each for each in arm.trials if each.overall_reasoning.strip()]
        if judged:
            middle = sorted(judged, key=lambda each: each.total or 0)[(len(judged) - 1) // 2]
            rows.append((f"judge on {name}", wording.one_line(middle.overall_reasoning, 300)))
    if rows:
        yield Fields(rows)


def _failed_test(name: str, arm: ArmResult) -> Iterator[Block]:
    tests = (each.evidence.tests for each in arm.trials)
    if failed := next((each for each in tests if each and not each.passed), None):
        lines = failed.output.splitlines()
        shown = lines if len(lines) <= 8 else [lines[0], "...", *lines[-6:]]
        tail = "\n".join(wording.clip(line, 200) for line in shown)
        yield Detail(f"{name} tests", Text(_test_state(failed), "bad"), [Code(tail)])


def _test_state(tests: TestRun) -> str:
    return {True: "passed", False: "failed", None: "not run"}[tests.passed]


def _remark(trial: TrialResult, result: EvalResult) -> Text:
    if trial.total is None:
        return Text("ungraded", "warn")
    text = f"{points(trial.total)} of {points(result.max_total)}"
    return Text(f"{text}: the agent failed", "bad") if trial.error else Text(text)


def _in_full(trial: TrialResult) -> Iterator[Block]:
    evidence = trial.evidence
    facts = [
        ("error", trial.error),
        ("stopped by", evidence.stopped),
        ("judge", trial.overall_reasoning),
    ]
    if rows := [(name, text) for name, text in facts if text]:
        yield Fields(rows)
    if trial.reasoning:
        marks = [[name, points(trial.scores[name]), why] for name, why in trial.reasoning.items()]
        yield Table(["dimension", "score", "why"], marks)
    texts = {
        "Tool calls": "\n\n".join(map(_step, evidence.steps)),
        "Answer": trial.answer,
        "Changes": evidence.diff,
    }
    if tests := evidence.tests:
        texts[f"Tests: {_test_state(tests)}"] = f"$ {tests.command}\n{tests.output}"
    for label, text in texts.items():
        if text.strip():
            yield Text(label, "dim")
            yield Code(wording.clip(text, _MOST_CHARACTERS))


def _step(step: ToolUse) -> str:
    call = wording.one_line(f"{step.tool} {wording.value_text(step.arguments)}", 300)
    return f"{call}\n{wording.clip(step.observation, 600)}"
