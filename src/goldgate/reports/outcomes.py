"""A run as tests, for JUnit and pytest: one a case, and one for the gate."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from goldgate.reports.case_blocks import case_blocks, failure_reasons, remark, telling_trial
from goldgate.reports.failures import case_detail, examples, why_it_failed, with_telling_slices
from goldgate.reports.page import Code, Outcome, Text
from goldgate.reports.text import plain_text
from goldgate.reports.wording import one_line
from goldgate.store.results import CaseReport, Report

_STATES: dict[str, Literal["failed", "error"]] = {
    "fail": "failed",
    "ungraded": "error",
    "inconclusive": "error",
}


def run_outcomes(report: Report) -> Iterator[Outcome]:
    group = suite_name(report)
    for case in report.cases:
        yield case_outcome(report, case, f"{group}.{case.agent or 'cases'}")
    yield gate_outcome(report, group)


def case_outcome(report: Report, case: CaseReport, group: str = "") -> Outcome:
    """A failure that the gate tolerates is `skipped`, so that it shows but fails no build."""
    seconds = sum(trial.latency_s or 0 for trial in case.trials if not trial.is_replayed)
    if case.status == "pass" and case.finding != "broken":
        return Outcome(case.id, "passed", group=group, seconds=seconds)
    reasons = "; ".join(failure_reasons(telling_trial(case)))
    message = one_line(f"{remark(case).text}: {reasons}", 300)
    if case.status == "ungraded":
        tolerated = report.verdict == "pass"
    else:
        tolerated = report.verdict != "fail" or case.finding in ("known", "flaky")
    if tolerated:
        return Outcome(case.id, "skipped", f"tolerated by the gate: {message}", "", group, seconds)
    rerun = Code(command(report, "run", *rerun_options(report, case)))
    details = plain_text([remark(case), *case_blocks(case), Text("Rerun it:"), rerun])
    state = _STATES["ungraded" if case.status == "ungraded" else "fail"]
    return Outcome(case.id, state, message, details, group, seconds)


def rerun_options(report: Report, case: CaseReport) -> list[str]:
    """Return the options of `run` for this case alone. To be replayed, it needs its baseline."""
    options = ["--only", f"id={case.id}"]
    if case.is_replayed:
        options += ["--baseline", report.baseline_reference or "current"]
    return options


def gate_outcome(report: Report, group: str = "") -> Outcome:
    if report.verdict == "pass":
        return Outcome("gate", "passed", group=group)
    found = with_telling_slices(report).baseline
    drops = found.regressions if found else []
    lines = [*report.reasons, *(f"{r.field} {r.value}: {r.explanation}" for r in drops[:20])]
    message, details = "; ".join(report.reasons), "\n".join(lines)
    if why := [*why_it_failed(report), *(case_detail(report, case) for case in examples(report))]:
        details += f"\n\n{plain_text(why, spaced=True)}"
    return Outcome("gate", _STATES[report.verdict], message, details, group)


def suite_name(report: Report) -> str:
    """A suite in the current folder has that folder's name, where it is still there to ask."""
    if report.plan and not report.suite.endswith((".yaml", ".yml", ".json")):
        return report.plan
    path = Path(report.suite)
    path = path.resolve() if path.is_file() else path
    name = path.parent.name if path.stem == "goldgate" else path.stem.removesuffix(".goldgate")
    return name or "goldgate"


def command(report: Report, verb: str, *options: str) -> str:
    """A command on the run's suite, with its `--set`s, quoted for a shell."""
    path = Path(report.suite or ".")
    suite = str(path.parent if path.name == "goldgate.yaml" else path)
    place = [] if suite == "." else [f"./{suite}" if suite.startswith("-") else suite]
    settings = [word for setting in report.overrides for word in ("--set", setting)]
    words = [*place, *(settings if verb != "view" else ()), *options]
    return " ".join(["goldgate", verb, *map(_quote, words)])


def _quote(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # Reports spell out control codes, and this form makes bash and zsh read them back.
    escaped = (char if char.isprintable() and char not in "\\'" else _code(char) for char in word)
    return f"$'{''.join(escaped)}'"


def _code(char: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in char.encode(errors="replace"))
