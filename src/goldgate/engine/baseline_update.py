"""Record a run as the suite's next baseline."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from goldgate.baselines.files import AgentScores, Baseline, BaselineCase, BaselineFolder
from goldgate.baselines.outputs import typical_output
from goldgate.baselines.provenance import other_suite
from goldgate.engine.experiment import Experiment
from goldgate.engine.resume import timestamp
from goldgate.engine.roster import NothingToRun, masked
from goldgate.engine.scheduler import Progress
from goldgate.engine.suites import RunOptions, plan_of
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
from goldgate.plurals import count
from goldgate.records import GoldenExample
from goldgate.store.results import Report
from goldgate.suite.spec import Suite
from goldgate.system.files.json import digest
from goldgate.system.files.locks import locked
from goldgate.system.git import inspect_work_tree
from goldgate.system.layout import state_folder

BASELINE_TRIALS = 5
_MANY_ERRORS = 0.1


class Update(NamedTuple):
    """How `baseline update` was asked to go about it."""

    version: str | None = None
    from_run: Report | None = None
    changed: bool = False
    outputs: bool = False
    allow_errors: bool = False


def record(
    suite: Suite,
    options: RunOptions,
    update: Update,
    experiment: Experiment,
    warn: Callable[[str], object],
    progress: Progress | None = None,
) -> Baseline:
    """Run the cases, or take an earlier run, and write the next version."""
    folder = BaselineFolder(suite.folder / suite.baselines)
    folder.next_version(update.version)  # Refuse a taken version before paying for any call.
    for note in other_suite(folder.current(), suite):
        warn(note)
    fields = slice_fields(suite.gate.by)
    previous = folder.current() if update.changed else None
    lines = _Lines(previous, fields)
    report = update.from_run
    if report:
        _check_fit(report)
    else:
        trials = max(BASELINE_TRIALS, suite.trials) if options.trials is None else options.trials
        keep = lines.needs_trials if previous else None
        plan = plan_of(suite, replace(options, trials=trials, gated=False, keep=keep))
        try:
            report = _complete(experiment.run(replace(plan, purpose="baseline"), progress))
        except NothingToRun:
            if not lines.cases:
                raise
        for note in plan.origin.notes():
            warn(note)
    kept = {case.id for case in lines.cases}
    if report and (doubt := lines.add_run(report, update.allow_errors)):
        warn(doubt)
    lines.cases.sort(key=lambda case: case.id)
    baseline = _head(suite, report, previous if kept else None, lines.cases, fields)
    outputs = _outputs(report, previous, kept) if update.outputs else None
    with locked(state_folder(suite.folder) / "baselines.lock"):
        baseline.version = folder.next_version(update.version)
        return folder.write(baseline, lines, outputs)


class _Lines:
    """The cases of the baseline that is being made."""

    def __init__(self, previous: Baseline | None, fields: tuple[str, ...]) -> None:
        self.cases: list[CaseScores] = []
        self._fields = fields
        self._metadata: dict[str, str] = {}
        self._known = {
            old.id: (old.input_hash + old.expected_hash, old.metadata_hash, old.marks())
            for old in (previous.cases() if previous else ())
        }

    def needs_trials(self, case: GoldenExample) -> bool:
        """For `--changed`. A case that the last baseline has, as it is now, is taken over."""
        hashes, metadata, marks = self._known.pop(case.id, ("", None, ()))
        stored = masked(case)
        if (hashes, metadata) != (hashes_of(case), _metadata_hash(stored)):
            return True
        self._add(stored, hashes, marks)
        return False

    def add_run(self, report: Report, allow_errors: bool) -> str | None:
        """Take in the run's trials. Returns a warning where many ended in an error."""
        errors: Counter[str] = Counter()
        trials = passes = 0
        for case in report.cases:
            # Retries stop at the first pass, so only the rounds are a fair sample.
            rounds = case.trials[: case.rounds]
            marks: Marks = shared(tuple((round(t.score or 0, 6), t.passed) for t in rounds))
            self._add(case.example(), case.true_hashes(), marks)
            errors.update(f"{trial.error:.300}" for trial in rounds if not trial.replied)
            trials, passes = trials + len(rounds), passes + sum(trial.passed for trial in rounds)
        if errors.total() < _MANY_ERRORS * trials:
            return None
        found = f"{errors.total():,} of {count(trials, 'trial')} ended in an error"
        found += f", most often: {errors.most_common(1)[0][0]}"
        if not passes and 2 * errors.total() > trials and not allow_errors:
            fix = "any agent would pass such a baseline, so mend this one, or add --allow-errors"
            raise InputError(f"no baseline was recorded: no trial passed, and {found}", fix)
        return f"{found}. The gate will take those failures as known."

    def __iter__(self) -> Iterator[BaselineCase]:
        for case in self.cases:
            scores, passed = zip(*graded(case.marks), strict=True)
            values = {f: value for f, value in zip(self._fields, case.labels, strict=True) if value}
            half = len(case.hashes) // 2
            hashes = case.hashes[:half], case.hashes[half:]
            yield BaselineCase(
                case.id, *hashes, values, scores, passed, self._metadata.get(case.id)
            )

    def _add(self, case: GoldenExample, hashes: str, marks: Marks) -> None:
        labels = labels_of(case, self._fields)
        self.cases.append(CaseScores(case.id, labels, hashes, marks=marks, rounds=len(marks)))
        if metadata := _metadata_hash(case):
            self._metadata[case.id] = metadata


def _metadata_hash(case: GoldenExample) -> str | None:
    return digest(case.metadata) if case.metadata else None


def _complete(report: Report) -> Report:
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
        provenance["check_revision"] = previous.check_revision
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
    for ((agent, skill), marks), alike in Counter((c.labels[:2], c.marks) for c in cases).items():
        skills = tallies.setdefault(agent or DEFAULT_AGENT, {})
        skills.setdefault(skill, Counter())[Pair((), graded(marks))] += alike
    for agent, skills in sorted(tallies.items()):
        named = {skill: _score(tally) for skill, tally in skills.items() if skill}
        yield (
            agent,
            AgentScores(_score(sum(skills.values(), Counter())), dict(sorted(named.items()))),
        )


def _outputs(
    report: Report | None, previous: Baseline | None, kept: set[str]
) -> Iterator[tuple[str, Any]]:
    old = ((key, output) for key, output in (previous.outputs() if previous else ()) if key in kept)
    new = ((case.id, typical_output(case.trials)) for case in (report.cases if report else ()))
    return chain(old, new)
