"""Record a run as the suite's next baseline."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from goldgate.baselines.files import AgentScores, Baseline, BaselineCase, BaselineFolder
from goldgate.baselines.outputs import typical_output
from goldgate.engine.options import RunOptions
from goldgate.engine.roster import NothingToRun, as_stored
from goldgate.engine.run import run_suite_async
from goldgate.engine.session import timestamp
from goldgate.errors import InputError, Unavailable
from goldgate.gate.findings import Provenance
from goldgate.gate.scores import (
    DEFAULT_AGENT,
    OVERALL,
    CaseScores,
    Marks,
    Pair,
    Tally,
    current_mean,
    graded,
    hashes_of,
    labels_of,
    shared,
    slice_fields,
    statuses,
    tally_slices,
)
from goldgate.records import GoldenExample
from goldgate.store.database import state_folder
from goldgate.store.results import Report
from goldgate.suite.spec import Suite
from goldgate.system.files.locks import locked
from goldgate.system.git import inspect_work_tree

BASELINE_TRIALS = 5


class Update(NamedTuple):
    """How `baseline update` was asked to go about it."""

    version: str | None = None
    from_run: Report | None = None
    changed: bool = False
    outputs: bool = False


async def update_baseline(suite: Suite, options: RunOptions, update: Update) -> Baseline:
    """Run the cases, or take an earlier run, and write the next version."""
    folder = BaselineFolder(suite.folder / suite.baselines)
    folder.next_version(update.version)  # Refuse a taken version before paying for any call.
    fields = slice_fields(suite.gate.by)
    previous = folder.current() if update.changed else None
    unchanged = _Unchanged(previous, fields)
    report = update.from_run
    if report:
        _check_fit(report)
    else:
        report = await _measure(suite, options, unchanged if previous else None)
    cases = unchanged.cases + list(_scores_of(report, fields) if report else ())
    cases.sort(key=lambda case: case.id)
    baseline = _head(suite, report, previous, cases, fields)
    outputs = None
    if update.outputs:
        outputs = _outputs(report, previous, {case.id for case in unchanged.cases})
    with locked(state_folder(suite.path) / "baselines.lock"):
        baseline.version = folder.next_version(update.version)
        return folder.write(baseline, (_line(case, fields) for case in cases), outputs)


class _Unchanged:
    """For `--changed`: a filter that takes over the cases which the last baseline has."""

    def __init__(self, previous: Baseline | None, fields: tuple[str, ...]) -> None:
        self.cases: list[CaseScores] = []
        self._fields = fields
        self._known = {
            old.id: (old.input_hash + old.expected_hash, old.marks())
            for old in (previous.cases() if previous else ())
        }

    def __call__(self, case: GoldenExample) -> bool:
        case = as_stored(case)
        hashes, marks = self._known.pop(case.id, ("", ()))
        if hashes != hashes_of(case):
            return True
        labels = labels_of(case, self._fields)
        self.cases.append(CaseScores(case.id, labels, hashes, marks=marks, rounds=len(marks)))
        return False


async def _measure(suite: Suite, options: RunOptions, keep: _Unchanged | None) -> Report | None:
    trials = options.trials or max(BASELINE_TRIALS, suite.trials)
    options = replace(options, trials=trials, gated=False, keep=keep, purpose="baseline")
    try:
        report = await run_suite_async(suite, options)
    except NothingToRun:
        if keep and keep.cases:
            return None
        raise
    if report.verdict != "pass":
        raise Unavailable(
            f"no baseline was recorded: {'; '.join(report.reasons)}\n"
            "  fix: the same command with --resume runs just the trials that are missing"
        )
    return report


def _check_fit(report: Report) -> None:
    if report.only:
        fix = "use a run of the whole golden set"
        raise InputError(f"run {report.run} was limited by --only, so it is no baseline", fix)
    fix = "complete it with `goldgate run --resume`"
    if report.counts.ungraded or report.counts.ungraded_trials:
        raise InputError(f"run {report.run} has ungraded trials, so it is no baseline", fix)
    if report.counts.skipped_trials:
        raise InputError(f"run {report.run} stopped early, so it is no baseline", fix)


def _scores_of(report: Report, fields: tuple[str, ...]) -> Iterator[CaseScores]:
    for case in report.cases:
        example = case.example()
        # Retries stop at the first pass, so only the rounds are a fair sample.
        marks: Marks = shared(
            tuple((round(t.score or 0, 6), t.passed) for t in case.trials[: case.rounds])
        )
        labels = labels_of(example, fields)
        yield CaseScores(case.id, labels, hashes_of(example), 0, marks, len(marks))


def _head(
    suite: Suite,
    report: Report | None,
    previous: Baseline | None,
    cases: list[CaseScores],
    fields: tuple[str, ...],
) -> Baseline:
    overall = tally_slices(cases, fields)[OVERALL]
    source = report.provenance if report else previous
    provenance = {name: getattr(source, name) for name in Provenance.__struct_fields__}
    if report and previous:
        provenance["graders"] = previous.graders | report.provenance.graders
        provenance["models"] = sorted({*previous.models, *report.provenance.models})
        provenance["prompts"] = previous.prompts | report.provenance.prompts
    made_on = report or inspect_work_tree(suite.folder, [suite.folder / suite.baselines])
    return Baseline(
        **provenance,
        version="",
        timestamp=timestamp(),
        suite=suite.path.name,
        commit=made_on.commit,
        dirty=made_on.dirty,
        runs=([report.run] if report else []) + (previous.runs if previous else []),
        score=_score(overall),
        pass_rate=round(statuses(overall)["pass"] / len(cases), 6),
        case_count=len(cases),
        scores=dict(_by_agent(cases)),
    )


def _score(tally: Tally) -> float:
    return round(current_mean(tally, "score") or 0, 6)


def _by_agent(cases: list[CaseScores]) -> Iterator[tuple[str, AgentScores]]:
    tallies: dict[str, dict[str | None, Tally]] = {}
    for ((agent, skill), marks), count in Counter((c.labels[:2], c.marks) for c in cases).items():
        skills = tallies.setdefault(agent or DEFAULT_AGENT, {})
        skills.setdefault(skill, Counter())[Pair((), graded(marks))] += count
    for agent, skills in sorted(tallies.items()):
        named = {skill: _score(tally) for skill, tally in skills.items() if skill}
        yield (
            agent,
            AgentScores(_score(sum(skills.values(), Counter())), dict(sorted(named.items()))),
        )


def _line(case: CaseScores, fields: tuple[str, ...]) -> BaselineCase:
    scores, passed = zip(*graded(case.marks), strict=True)
    values = {field: value for field, value in zip(fields, case.labels, strict=True) if value}
    half = len(case.hashes) // 2
    return BaselineCase(case.id, case.hashes[:half], case.hashes[half:], values, scores, passed)


def _outputs(
    report: Report | None, previous: Baseline | None, kept: set[str]
) -> Iterator[tuple[str, Any]]:
    old = ((key, output) for key, output in (previous.outputs() if previous else ()) if key in kept)
    new = ((case.id, typical_output(case.trials)) for case in (report.cases if report else ()))
    return chain(old, new)
