"""Describe a skill run, or the history of runs, as a page."""

from collections.abc import Iterator
from typing import Literal

from goldgate.plurals import count
from goldgate.records import Usage, Verdict
from goldgate.reports import wording
from goldgate.reports.page import (
    VERDICT_TONES,
    Abridged,
    Block,
    Bullets,
    Code,
    Detail,
    Fields,
    Heading,
    Outcome,
    Page,
    Table,
    Text,
    Trend,
)
from goldgate.reports.text import plain_text
from goldgate.reports.wording import Row, one_line, table
from goldgate.skills.criteria import ADHERENCE
from goldgate.skills.report import (
    ArmResult,
    EvalResult,
    MeanUsage,
    Movement,
    PastRun,
    SkillReport,
    TestRun,
    ToolUse,
    TrialResult,
)
from goldgate.skills.scoring import points, signed
from goldgate.stats.paired import Paired

_MOST_CHARACTERS = 20_000
_STATUSES: dict[Verdict, Literal["passed", "failed", "error"]] = {
    "pass": "passed",
    "fail": "failed",
    "inconclusive": "error",
}


def describe(report: SkillReport) -> Page:
    blocks: list[Block] = []
    for result in report.evals:
        blocks += [Heading(f"{result.name}: {result.verdict}"), *_eval_blocks(result, report)]
    if len(report.evals) > 1 and not report.mock:
        blocks += _overview(report)
    spent = [("agent", report.usage), ("judge", report.grading_usage)]
    rows = [(name, _usage(usage)) for name, usage in spent if usage]
    if rows:
        blocks += [Heading("Spent"), Fields(rows)]
    if report.notes:
        blocks += [Heading("Notes"), Bullets(report.notes)]
    skills = dict.fromkeys(name for result in report.evals for name in result.skills)
    return Page(
        title=f"skill {wording.some_of(list(skills), 4)}",
        subtitle=_subtitle(report),
        data=report,
        verdict=report.verdict,
        reasons=report.reasons,
        blocks=blocks,
        outcomes=lambda: map(_outcome, report.evals),
    )


def _subtitle(report: SkillReport) -> str:
    trials = count(report.trials, "trial")
    most = max(len(result.context.trials) for result in report.evals)
    if most > report.trials:
        trials = f"up to {most} trials"
    subtitle = f"agent {report.model}, judge {report.judge}, {trials} an arm"
    if report.flow == "skill-bench":
        subtitle += ", in skill-bench's flow"
    return subtitle


def describe_past(runs: list[PastRun], notes: list[str]) -> Page:
    verdicts = {True: Text("pass", "good"), False: Text("fail", "bad"), None: Text("-")}
    rows: list[Row] = [
        {
            "when": run.timestamp[:16].replace("T", " "),
            "skill and eval": one_line(f"{'+'.join(run.skill_names)} on {run.eval_name}", 60),
            "baseline": points(run.baseline_total),
            "context": points(run.context_total),
            "delta": _delta(run.context_total - run.baseline_total),
            "verdict": verdicts[run.verdict],
            "agent": Text(one_line(run.model or "", 30), "dim"),
        }
        for run in runs
    ]
    blocks: list[Block] = []
    reasons = []
    if runs:
        blocks.append(table(rows))
    else:
        reasons.append("`goldgate skill run` adds each one that a real model ran.")
    if notes:
        blocks += [Heading("Notes"), Bullets(notes)]
    return Page(
        title=f"History of {count(len(runs), 'graded eval')}",
        reasons=reasons,
        data={"schema": 1, "runs": runs, "notes": notes},
        blocks=blocks,
    )


def _eval_blocks(result: EvalResult, report: SkillReport) -> Iterator[Block]:
    yield _dimensions(result)
    if report.mock:
        return
    yield Fields(list(_facts(result)))
    if result.trend and len(report.evals) == 1:
        yield _trend_chart(result, result.trend)
    yield _trials(result)


def _dimensions(result: EvalResult) -> Table:
    def row(name: str, top: float, before: float | None, after: float | None) -> Row:
        delta = None
        if before is not None and after is not None:
            delta = after - before
        return {
            "dimension": name,
            "max": points(top),
            "baseline": points(before),
            "context": points(after),
            "delta": _delta(delta),
        }

    rows = [
        row(_label(name, result), top, *(arm.scores.get(name) for _, arm in result.arms))
        for name, top in result.max_scores.items()
    ]
    rows.append(row("total", result.max_total, result.baseline_total, result.context_total))
    if rest := result.without_skill_adherence:
        label = f"without {ADHERENCE}"
        rows.append(row(label, rest.max_total, rest.baseline_total, rest.context_total))
    return table(rows)


def _label(name: str, result: EvalResult) -> str:
    """A statement's number says nothing, so its text is shown."""
    number = name.removeprefix("expectation_")
    if number.isdigit():
        return one_line(f"{number}. {result.descriptions[name]}", 60)
    return name


def _delta(delta: float | None) -> Text:
    shown = round(delta or 0, 2)
    if shown > 0:
        return Text(signed(delta), "good")
    if shown < 0:
        return Text(signed(delta), "bad")
    return Text(signed(delta))


def _facts(result: EvalResult) -> Iterator[tuple[str, str | Text]]:
    if result.delta is not None:
        yield "delta", _noise(result.delta, result.interval, result.within_noise)
    if rest := result.without_skill_adherence:
        yield f"without {ADHERENCE}", _noise(rest.delta, rest.interval, rest.within_noise)
    totals = [(n, ", ".join(points(each.total) for each in arm.trials)) for n, arm in result.arms]
    yield "trials", "; ".join(f"{name} {shown or 'none'}" for name, shown in totals)
    yield "the skill adds", _extra(result.extra)
    if tests := _tests(result):
        yield "tests", tests
    for name, arm in result.arms:
        if stops := [each.evidence.stopped for each in arm.trials if each.evidence.stopped]:
            share = f"{len(stops)} of {len(arm.trials)} {name} trials"
            yield "stopped early", Text(f"{share}: {', '.join(dict.fromkeys(stops))}", "warn")
    if trend := result.trend:
        since = f"since the run of {trend.earlier[-1].timestamp[:10]}"
        if trend.changed:
            since += f"; it had another {' and '.join(trend.changed)}"
        yield "trend", f"baseline {trend.baseline}, context {trend.context} {since}"


def _noise(delta: float, interval: tuple[float, float] | None, within: bool | None) -> Text:
    if interval is None:
        return Text(f"{signed(delta)}; one trial an arm cannot tell it from noise", "warn")
    text = f"{signed(delta)}, 95% interval {signed(interval[0])} to {signed(interval[1])}"
    if interval[0] == interval[1]:
        text += " (the trials did not vary)"
    if within:
        return Text(f"{text}: within noise", "warn")
    return Text(text)


def _extra(extra: MeanUsage) -> str:
    tokens = "unknown"
    if extra.tokens is not None:
        tokens = f"{extra.tokens:+z,.0f}"
    time = "unknown time"
    if extra.seconds is not None:
        time = f"{extra.seconds:+z.1f} s"
    if extra.cost_usd is None:
        cost = "unknown cost"
    elif extra.cost_usd < 0:
        cost = "-" + wording.dollars(-extra.cost_usd)
    else:
        cost = "+" + wording.dollars(extra.cost_usd)
    return f"{tokens} tokens, {time} and {cost} a trial"


def _tests(result: EvalResult) -> str:
    command, parts = "", []
    for name, arm in result.arms:
        runs = [each.evidence.tests for each in arm.trials if each.evidence.tests]
        if ran := [each for each in runs if each.passed is not None]:
            command = ran[0].command
            parts.append(f"{name} {sum(bool(each.passed) for each in ran)} of {len(ran)}")
    if not parts:
        return ""
    return f"{command}: passed in {', '.join(parts)}"


def _trend_chart(result: EvalResult, trend: Movement) -> Trend:
    labels = [run.timestamp[:19].replace("T", " ") for run in trend.earlier]
    return Trend(
        [*labels, "this run"],
        {
            "baseline": [*(run.baseline_total for run in trend.earlier), result.baseline_total],
            "context": [*(run.context_total for run in trend.earlier), result.context_total],
        },
    )


def _overview(report: SkillReport) -> Iterator[Block]:
    yield Heading("All evals")
    evals: list[Row] = []
    for each in report.evals:
        verdict: str = each.verdict
        if each.within_noise:
            verdict += ", within noise"
        evals.append(
            {
                "eval": each.name,
                "baseline": points(each.baseline_total),
                "context": points(each.context_total),
                "delta": _delta(each.delta),
                "verdict": Text(verdict, VERDICT_TONES[each.verdict]),
            }
        )
    yield table(evals)
    if report.paired:
        rows: list[tuple[str, str | Text]] = [("paired test", _paired(report.paired))]
        if rest := report.paired_without_skill_adherence:
            rows.append((f"without {ADHERENCE}", _paired(rest)))
        worse: str | Text = "none"
        if report.worse:
            worse = Text(", ".join(report.worse), "bad")
        yield Fields([*rows, ("made worse", worse)])


def _paired(test: Paired) -> Text:
    delta, low, high = (signed(100 * share) for share in (test.delta, *test.interval))
    text = (
        f"{delta} percentage points over {test.n} evals, 95% interval "
        f"{low} to {high}, {test.test} p = {wording.p_value(test.p_value)}"
    )
    if test.significant:
        return Text(text)
    return Text(f"{text}: within noise", "warn")


def _usage(usage: Usage) -> str:
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    return f"{tokens}, cost {wording.dollars(usage.cost_usd)}"


def _outcome(result: EvalResult) -> Outcome:
    return Outcome(
        result.name,
        _STATUSES[result.verdict],
        "; ".join(result.reasons),
        plain_text([_dimensions(result), Fields(list(_facts(result)))]),
        group="+".join(result.skills),
        seconds=sum(each.seconds or 0 for _, arm in result.arms for each in arm.trials),
    )


def _trials(result: EvalResult) -> Abridged:
    """Describe the trials in brief for a log, and in full for the HTML page."""
    short = list(_opinions(result))
    for name, arm in result.arms:
        short += _failed_test(name, arm)
    whole = [
        Detail(f"{name} trial {number}", _remark(trial, result), list(_in_full(trial)))
        for name, arm in result.arms
        for number, trial in enumerate(arm.trials, 1)
    ]
    return Abridged(short, whole)


def _opinions(result: EvalResult) -> Iterator[Block]:
    """Say why the judge scored each arm's middle trial as it did."""
    rows = []
    for name, arm in result.arms:
        judged = [each for each in arm.trials if each.overall_reasoning.strip()]
        if judged:
            middle = sorted(judged, key=lambda each: each.total or 0)[(len(judged) - 1) // 2]
            rows.append((f"judge on {name}", one_line(middle.overall_reasoning, 300)))
    if rows:
        yield Fields(rows)


def _failed_test(name: str, arm: ArmResult) -> Iterator[Block]:
    tests = (each.evidence.tests for each in arm.trials)
    if failed := next((each for each in tests if each and not each.passed), None):
        lines = failed.output.splitlines()
        if len(lines) > 8:
            lines = [lines[0], "...", *lines[-6:]]
        tail = "\n".join(wording.clip(line, 200) for line in lines)
        yield Detail(f"{name} tests", Text(_test_state(failed), "bad"), [Code(tail)])


def _test_state(tests: TestRun) -> str:
    return {True: "passed", False: "failed", None: "not run"}[tests.passed]


def _remark(trial: TrialResult, result: EvalResult) -> Text:
    if trial.total is None:
        return Text("ungraded", "warn")
    text = f"{points(trial.total)} of {points(result.max_total)}"
    if trial.error:
        return Text(f"{text}: the agent failed", "bad")
    return Text(text)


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
        yield table(
            {"dimension": name, "score": points(trial.scores[name]), "why": why}
            for name, why in trial.reasoning.items()
        )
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
    call = one_line(f"{step.tool} {wording.value_text(step.arguments)}", 300)
    return f"{call}\n{wording.clip(step.observation, 600)}"
