"""Run one check over judged outputs, as a plan that calls no agent."""

import random
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from goldgate.agents.replies import as_reply
from goldgate.checks.graders import Graders
from goldgate.checks.values import as_texts
from goldgate.engine.executor import Executor, GradingExecutor
from goldgate.engine.experiment import Experiment
from goldgate.engine.plan import Plan
from goldgate.engine.resume import fingerprint
from goldgate.engine.scheduler import Progress
from goldgate.engine.suites import RunOptions, executor_of
from goldgate.engine.trials import unanswered
from goldgate.errors import AgentFailure, InputError
from goldgate.records import GoldenExample, Trial, Usage
from goldgate.store.results import Report
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest
from goldgate.system.git import WorkTree
from goldgate.system.layout import RunFolder
from goldgate.workflows.calibration.agreement import Interval, Verdicts, kappa, rate
from goldgate.workflows.calibration.labelled import Labelled, read_labelled

_ONE_AT_A_TIME = ("must_mention", "equals", "decision", "number")


@dataclass(frozen=True, kw_only=True)
class CalibrationOptions:
    check: str
    human: str = "human"
    """This is the field that holds people's verdicts."""
    threshold: float | None = None
    sample: int | None = None
    seed: int = 0
    resume: bool = False
    progress: Progress | None = None


class Disagreement(msgspec.Struct):
    id: str
    line: int
    human: bool
    check: bool
    input: Any
    expected: Any
    output: Any
    reason: str


class Calibration(msgspec.Struct, kw_only=True):
    """`false_pass` and `false_fail` are counts. Their rates are of the rows that could be one."""

    check: str
    grader: str
    file: str
    n: int
    agreement: float | None
    agreement_interval: Interval
    kappa: float | None
    kappa_interval: Interval | None
    false_pass: int
    false_pass_rate: float | None
    false_pass_interval: Interval
    false_fail: int
    false_fail_rate: float | None
    false_fail_interval: Interval
    human_passes: int
    unlabelled: int
    disputed: list[str]
    """These rows are left out, since the people who marked them disagree."""
    ungraded: int
    errors: list[str]
    """This says why rows are ungraded, each cause once."""
    usage: Usage | None
    disagreements: list[Disagreement]


def calibrate(path: Path, suite: Suite, options: CalibrationOptions) -> Calibration:
    """`suite` gives the judge, the local models and own checks. Its agent and cases are unused."""
    key = options.check
    graders = Graders(suite, import_own=False)
    if not graders.is_own(key):
        graders[key]  # Refuses an unknown check before the file is read.
    if options.threshold is not None and key != "similar":
        raise InputError("--threshold is for `similar`", "put it in the check's own value")
    everything = read_labelled(path, options.human, key)
    labelled = [row for row in everything if row.human is not None]
    rows = {row.case.id: row for row in _sample(labelled, options)}
    disputed = [row.case.id for row in everything if row.is_disputed]
    if not rows and disputed:
        fix = "settle one in `goldgate view --serve`"
        raise InputError("the reviewers disagree on every verdict that they marked", fix, path)
    if not rows:
        raise InputError("no row has a verdict", f"fill in `{options.human}`", path)
    cases = [_case(row, suite, graders, options, path) for row in rows.values()]

    grader = executor_of(suite, RunOptions(in_worker=True), graders)
    plan = Plan(
        place=RunFolder(suite.folder, f"calibrate-{re.sub(r'[^A-Za-z0-9_]', '-', key)}"),
        cases=cases,
        executor=GradingExecutor(grader, partial(_grade_row, grader, rows, key), only_check=key),
        concurrency=suite.concurrency,
        checks_of=lambda case: (
            name for value in case.expected[key] for name in graders.names_in({key: value})
        ),
        identity={
            "the outputs": digest([[row.reply.output, row.reply.trace] for row in rows.values()]),
            **fingerprint(suite, WorkTree()),
        },
    )
    with Experiment(resume=options.resume) as experiment:
        report = experiment.run(plan, options.progress)
    summary = _summarise(report, rows, key)
    return Calibration(
        check=key,
        grader=report.provenance.graders.get(key, ""),
        file=str(path),
        unlabelled=len(everything) - len(labelled) - len(disputed),
        disputed=disputed,
        usage=report.grading_usage,
        **summary,
    )


async def _grade_row(
    grader: Executor, rows: Mapping[str, Labelled], key: str, case: GoldenExample, number: int
) -> Trial:
    """Grade a row's output against each of its values in turn, until one passes."""
    row = rows[case.id]
    try:
        reply = as_reply(row.reply, asked=case.input)
    except AgentFailure as error:
        return unanswered(number, str(error))
    for value in case.expected[key]:
        asked = replace(case, expected=row.case.expected | {key: value})
        trial = await grader.run(asked, number, [reply])
        if trial.passed or trial.score is None:
            break
    return trial


def _sample(rows: list[Labelled], options: CalibrationOptions) -> list[Labelled]:
    if options.sample is None or options.sample >= len(rows):
        return rows
    chosen = random.Random(options.seed).sample(range(len(rows)), options.sample)
    return [rows[index] for index in sorted(chosen)]


def _case(
    row: Labelled, suite: Suite, graders: Graders, options: CalibrationOptions, path: Path
) -> GoldenExample:
    """Return the row as a case whose check has a list of values, any of which may pass."""
    key = options.check
    try:
        values = _values(key, suite.expected | row.case.expected, key in suite.checks)
        if options.threshold is not None:
            texts = [value["text"] if isinstance(value, dict) else value for value in values]
            values = [{"text": text, "threshold": options.threshold} for text in texts]
        prepared = [each for value in values for each in graders.prepare({key: value}).values()]
        if not prepared:
            raise InputError(f"the row has nothing for `{key}` to check", "give it a value")
    except InputError as error:
        raise error.at(path, row.line) from error
    return replace(row.case, expected={key: prepared})


def _values(key: str, expected: dict[str, Any], is_own: bool) -> list[Any]:
    """Return the check's own value, or else the accepted answers in the form that it takes."""
    if key in expected:
        return [expected[key]]
    if is_own:
        return [expected.get("answers", True)]
    if "answers" not in expected:
        fix = f"give `expected` a `{key}`, or a list of `answers`"
        raise InputError(f"the row has nothing for `{key}` to check", fix)
    answers = as_texts(expected["answers"])
    if key == "similar":
        return [answers]
    if key in _ONE_AT_A_TIME:
        return answers
    if key == "regex":
        return ["|".join(map(re.escape, answers))]
    if key == "reference":
        return [" or ".join(answers)]
    if key == "rubric":
        return [f"The reply gives this answer, in any words: {' or '.join(answers)}"]
    raise InputError(f"`answers` cannot stand in for `{key}`", f"give `expected` a `{key}`")


def _summarise(report: Report, rows: dict[str, Labelled], key: str) -> dict[str, Any]:
    verdicts, disagreements, errors = [], [], []
    for case in report.cases:
        row = rows[case.id]
        if case.status == "ungraded":
            errors += [trial.error for trial in case.trials if trial.error]
            continue
        passed, human = case.status == "pass", bool(row.human)
        verdicts.append(Verdicts(passed, human, digest(case.input) if case.input else case.id))
        if passed != human:
            trial, values = case.trials[0], case.expected[key]
            reason = trial.error or trial.checks[0].reason or ""
            expected = values[0] if len(values) == 1 else values
            output = row.reply.output
            disagreements.append(
                Disagreement(case.id, row.line, human, passed, case.input, expected, output, reason)
            )
    agreement = rate(verdicts, lambda each: each.check == each.human)
    false_pass = rate([each for each in verdicts if not each.human], lambda each: each.check)
    false_fail = rate([each for each in verdicts if each.human], lambda each: not each.check)
    kappa_value, kappa_interval = kappa(verdicts, agreement)
    return {
        "n": len(verdicts),
        "agreement": agreement.value,
        "agreement_interval": agreement.interval,
        "kappa": kappa_value,
        "kappa_interval": kappa_interval,
        "false_pass": false_pass.hits,
        "false_pass_rate": false_pass.value,
        "false_pass_interval": false_pass.interval,
        "false_fail": false_fail.hits,
        "false_fail_rate": false_fail.value,
        "false_fail_interval": false_fail.interval,
        "human_passes": false_fail.of,
        "ungraded": len(rows) - len(verdicts),
        "errors": list(dict.fromkeys(errors))[:5],
        "disagreements": disagreements,
    }
