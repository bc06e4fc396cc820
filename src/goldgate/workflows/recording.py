"""Record the next version of a suite's baseline, afresh or with more trials."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from goldgate.baselines.aggregates import skill_scores
from goldgate.baselines.cases import baseline_case, case_hashes, masked, metadata_hash
from goldgate.baselines.files import BASELINE_SCHEMA, RECORDINGS, Baseline, BaselineFolder
from goldgate.baselines.lines import Lines, temporary_lines
from goldgate.baselines.outputs import typical_trial
from goldgate.baselines.pooling import Accepted, accepted, fair_trials, slide
from goldgate.baselines.provenance import (
    CodeVersion,
    code_changes,
    differences,
    other_suite,
    tree_hash,
)
from goldgate.engine.experiment import Experiment
from goldgate.engine.plan import Plan
from goldgate.engine.resume import present_code, timestamp, trials_to_resume
from goldgate.engine.scheduler import Progress
from goldgate.engine.subsets import Subset
from goldgate.engine.suites import RunOptions, plan_of, written_by_goldgate
from goldgate.errors import InputError, Unavailable
from goldgate.gate.findings import Provenance
from goldgate.gate.scores import slice_fields, slice_name
from goldgate.gate.slices import LATENCY
from goldgate.plurals import count, first_few, format_change
from goldgate.records import Trial
from goldgate.store.results import Report
from goldgate.suite.suite import Suite
from goldgate.system.git import WorkTree, require_trusted
from goldgate.system.layout import state_folder
from goldgate.system.processes import locked

BASELINE_TRIALS = 8
_MANY_ERRORS = 0.1
_ANEW = "record it afresh with `goldgate baseline update`"


class Update(NamedTuple):
    """These are the options of `baseline update` that say how to go about it."""

    version: str | None = None
    from_run: Report | None = None
    outputs: bool = False
    allow_errors: bool = False


class Recorded(NamedTuple):
    """This is a new version, compared with the last one and the oldest one that is like it."""

    baseline: Baseline
    accepted: list[Accepted]


@dataclass
class Health:
    """These counts tell whether trials were made while the agent or its tools were down."""

    trials: int = 0
    passes: int = 0
    errors: Counter[str] = field(default_factory=Counter)
    tools: set[str] = field(default_factory=set)
    tool_errors: Counter[str] = field(default_factory=Counter)
    working_calls: int = 0
    passes_with_calls: int = 0
    failures_with_calls: int = 0

    def add(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            self.trials += 1
            self.passes += trial.passed
            if not trial.replied:
                self.errors[f"{trial.error:.300}"] += 1
            for call in trial.tool_calls:
                self.tools.add(call.name)
                if call.error is None:
                    self.working_calls += 1
                else:
                    self.tool_errors[f"{call.name}: {call.error:.300}"] += 1
            if trial.tool_calls and trial.passed:
                self.passes_with_calls += 1
            elif trial.tool_calls:
                self.failures_with_calls += 1

    def many_errors(self) -> str | None:
        """Say how many trials ended in an error, if they are enough to mention."""
        if not self.errors or self.errors.total() < _MANY_ERRORS * self.trials:
            return None
        return (
            f"{self.errors.total():,} of {count(self.trials, 'trial')} ended in an error, "
            f"most often: {self.errors.most_common(1)[0][0]}"
        )

    def outage(self) -> str | None:
        """Say why the trials look like an outage and not like the agent, if they do."""
        if not self.passes and 2 * self.errors.total() > self.trials:
            return f"no trial passed, and {self.many_errors()}"
        # Cases that are about failing tools, and pass, are no outage.
        if not self.working_calls and self.failures_with_calls > self.passes_with_calls:
            return (
                f"every tool call failed, most often with {self.tool_errors.most_common(1)[0][0]}"
            )
        return None


@dataclass
class Recorder:
    """This runs a suite's cases for its baseline, and writes the versions."""

    suite: Suite
    options: RunOptions
    experiment: Experiment
    warn: Callable[[str], object]
    progress: Progress | None = None

    def __post_init__(self) -> None:
        require_trusted(self.suite.folder)  # Otherwise the baseline would name no commit.
        self.folder = BaselineFolder(self.suite.folder / self.suite.baselines)
        self.fields = slice_fields(self.suite.gate.by)
        self.lock = state_folder(self.suite.folder) / "baselines.lock"

    def plan(self, purpose: str, **changes: Any) -> Plan:
        """Return a plan that only measures, unless `changes` to the options say otherwise."""
        trials = self.options.trials
        if trials is None and self.experiment.resume:
            trials = trials_to_resume(self.suite.runs, purpose)
        if trials is None:
            trials = max(BASELINE_TRIALS, self.suite.trials)
        options = replace(self.options, trials=trials, gated=False, live=True)
        options = replace(options, **changes)
        return replace(plan_of(self.suite, options), purpose=purpose, reports=None)

    def recording(
        self, plan: Plan, baseline: Baseline | None = None, names: dict[str, str] | None = None
    ) -> Plan:
        """Return the plan, made to keep its trials' calls if the suite has `replay`.

        The cases in `names` are replayed from those recordings of the baseline, where they can be.
        """
        if not self.suite.replay_spec:
            return plan
        from goldgate.workflows.recorded_calls import with_recording

        return with_recording(plan, baseline, names or {})

    def write_recordings(
        self, report: Report, lines: Lines, subset: Subset | None = None
    ) -> list[str]:
        """Give the lines of this run their recordings. Return the variables that held the keys."""
        if not self.suite.replay_spec:
            return []
        from goldgate.workflows.recorded_calls import RecordedCalls

        calls = RecordedCalls(report, lines)
        calls.write(self.experiment, self.plan(report.purpose, subset=subset))
        for warning in calls.warnings():
            self.warn(warning)
        return sorted(calls.keys)

    def run(self, plan: Plan) -> Report:
        report = self.experiment.run(plan, self.progress)
        if report.verdict != "inconclusive":
            return report
        fix = "the same command with --resume runs just the trials that are missing"
        if report.baseline and report.baseline.loosened:
            fix = "first run `goldgate accept`"
        raise Unavailable(f"nothing was recorded: {'; '.join(report.reasons)}\n  fix: {fix}")

    def update(self, update: Update) -> Recorded:
        """Run the cases, or take an earlier run, and write the next version."""
        self.folder.next_version(update.version)  # Refuse a taken one before paying for any call.
        current = self.folder.current()
        for note in other_suite(current, self.suite):
            self.warn(note)

        plan = self.plan("baseline", is_new_baseline=True)
        report = update.from_run
        tree = None
        if report is None:
            tree = tree_hash(self.suite.folder, plan.origin.tree, not_code(self.suite))
            report = self.run(self.recording(plan))
            for note in plan.origin.notes():
                self.warn(note)
        else:
            _check_fit(report)
            if not report.dirty:
                tree = tree_hash(self.suite.folder, WorkTree(report.commit), not_code(self.suite))

        with temporary_lines() as lines:
            health = Health()
            for case in report.cases:
                rounds = case.trials[: case.rounds]  # Retries are no fair sample.
                lines.put(baseline_case(case, rounds, self.fields, report.run))
                health.add(rounds)
            self._check_health(health, update.allow_errors)

            head = self._head(report.provenance, lines)
            head.commit, head.dirty, head.tree = report.commit, report.dirty, tree
            head.runs = [report.run]
            head.tools = sorted(health.tools)
            assert plan.standard
            head.gate = plan.standard.settings()
            if update.from_run is None:
                head.keys = self.write_recordings(report, lines)
            elif self.suite.replay_spec:
                self.warn("--from-run records no calls, so every case will run live.")
            self._warn_of_lost_skills(current, head)
            outputs = None
            if update.outputs:
                outputs = ((case.id, typical_trial(case.trials).output) for case in report.cases)
            return self._write(head, update.version, lines, outputs)

    def extend(self, version: str | None, runs: Sequence[Report]) -> Recorded:
        """Add these runs' trials to the current baseline, or else new ones."""
        self.folder.next_version(version)
        old = self.folder.current()
        if old is None:
            raise InputError("there is no baseline, so no trials can be added", _ANEW)
        if not old.has_cases or not old.code:
            cause = "this baseline does not record its code, so no trials can be added"
            raise InputError(cause, _ANEW)
        if any(spec.recorded for spec in self.suite.agent_specs):
            raise InputError("recorded outputs would only be counted twice", _ANEW)
        asked = None
        if not runs:
            # It is gated, since whatever would fail a build must not become the norm.
            plan = self.plan("extension", gated=True)
            assert plan.standard
            cases = (
                (case.id, case_hashes(case, self.suite.folder), metadata_hash(masked(case)))
                for case in plan.standard.cases
            )
            self._require_same(old, "the suite", present_code(plan), cases)
            runs, asked = [self.run(plan)], plan.trials

        with temporary_lines() as lines:
            for case in old.cases():
                lines.put(case)
            tools = set(old.tools or ())
            taken = old.all_runs()
            for run in runs:
                if run.run in taken or run.purpose == "regrade":
                    cause = f"the trials of run {run.run} would count twice"
                    raise InputError(cause, "leave it out")
                self._add_trials(lines, old, run, asked)
                for reported in run.cases:
                    for trial in reported.trials:
                        tools.update(call.name for call in trial.tool_calls)
                taken.insert(0, run.run)
            self._require_no_worse(old, runs, tools)

            head = self._head(old, lines)
            head.commit, head.dirty, head.tree = old.commit, old.dirty, old.tree
            head.runs, head.gate, head.keys = taken, old.gate, old.keys
            head.graders = runs[-1].provenance.graders
            if old.tools is not None:
                head.tools = sorted(tools)
            return self._write(head, version, lines, list(old.outputs()) or None)

    def _check_health(self, health: Health, allow_errors: bool) -> None:
        fault = health.outage()
        if fault is None and not health.passes:
            fault = "no trial passed"
        if fault and not allow_errors:
            fix = "such a baseline guards nothing, so mend the agent first, or add --allow-errors"
            raise InputError(f"no baseline was recorded: {fault}", fix)
        if errors := health.many_errors():
            self.warn(f"{errors}. The gate will take those failures as known.")

    def _add_trials(self, lines: Lines, old: Baseline, run: Report, asked: int | None) -> None:
        _check_fit(run)
        cases = ((case.id, case.true_hashes(), metadata_hash(case.example())) for case in run.cases)
        code = CodeVersion(run.commit, run.provenance.code)
        self._require_same(old, f"run {run.run}", code, cases)
        for note in differences(old, run.provenance):
            raise InputError(f"run {run.run} is unlike the baseline. {note}", _ANEW)
        for later in fair_trials(run, self.fields, asked):
            if run.baseline is None:  # Nothing has held its spending against a baseline.
                later.spent = {}
            if run.provenance.machine != old.machine:
                later.spent.pop(LATENCY, None)
            earlier = lines.get(later.id)
            assert earlier
            if old.origin_of(earlier).machine != old.machine:
                earlier.spent.pop(LATENCY, None)
            lines.put(earlier.followed_by(later))

    def _head(self, provenance: Provenance, lines: Lines) -> Baseline:
        head = Baseline(
            **provenance_fields(provenance),
            schema=BASELINE_SCHEMA,
            version="",
            timestamp=timestamp(),
            suite=self.suite.path.name,
            scores={},
        )
        head.set_totals(lines)
        return head

    def _warn_of_lost_skills(self, old: Baseline | None, new: Baseline) -> None:
        if old is None or old.has_cases:
            return
        lost = [skill for _, skill in sorted(skill_scores(old).keys() - skill_scores(new).keys())]
        if lost:
            self.warn(
                f"Baseline {old.version} has scores for {first_few(lost, 5)}, and the new one has "
                "none, since no case has those skills. `goldgate golden label` gives cases their "
                "skills."
            )

    def _require_same(
        self,
        old: Baseline,
        what: str,
        code: CodeVersion,
        cases: Iterable[tuple[str, str, str | None]],
    ) -> None:
        """Refuse other code or other cases. Each case is its id, its hashes and its metadata's."""
        had = set()
        origins = {}
        for line in old.cases():
            origin = old.origin_of(line)
            origins[id(origin)] = origin
            had.add((line.id, line.hashes, line.metadata_hash))

        ignored = [*not_code(self.suite), *self.options.outputs]
        if not self.suite.code:
            ignored.append(self.suite.path)  # Its settings are among the parts of the code.
        for origin in origins.values():
            then = CodeVersion(origin.commit, origin.code)
            if changes := list(code_changes(then, code, self.suite.folder, ignored)):
                changed = first_few(changes, 5)
                cause = f"{what} has other code than baseline {old.version}: {changed} changed"
                raise InputError(cause, f"undo the change, or {_ANEW}")

        if ids := sorted({case_id for case_id, _, _ in had.symmetric_difference(cases)}):
            cause = f"{what} does not have baseline {old.version}'s cases: see {first_few(ids, 5)}"
            raise InputError(cause, "first run `goldgate accept`")

    def _require_no_worse(self, old: Baseline, runs: Sequence[Report], tools: set[str]) -> None:
        """The same code may meet a model that has drifted, which must not become the norm."""
        reasons = [reason for run in runs if run.verdict == "fail" for reason in run.reasons]
        found = slide(runs, old, self.suite.gate)
        reasons += [f"the case {case} lost most of its passes" for case in found.broken]
        for drop in found.drops:
            change = format_change(drop.baseline, drop.current)
            reasons.append(f"{slice_name(drop.key)} dropped {change}")
        if self.suite.gate.new_tools == "fail" and old.tools is not None:
            reasons += [f"they call the new tool {name}" for name in sorted(tools - {*old.tools})]
        if reasons:
            cause = f"the further trials are worse than baseline {old.version}: {reasons[0]}"
            raise InputError(cause, f"look for what changed outside the code, or {_ANEW}")
        for warning in dict.fromkeys(each for run in runs for each in run.warnings):
            self.warn(f"The baseline takes this in: {warning}")

    def _write(
        self,
        head: Baseline,
        version: str | None,
        lines: Lines,
        outputs: Iterable[tuple[str, Any]] | None,
    ) -> Recorded:
        with locked(self.lock):
            head.version = self.folder.next_version(version)
            comparisons = self._compare(lines)
            baseline = self.folder.write_version(head, lines.encoded(), outputs)
            if (self.folder.path / RECORDINGS).is_dir():
                from goldgate.baselines.recordings import remove_recordings

                kept = {line.recording for line in lines if line.recording}
                remove_recordings(self.folder.path, kept)
            return Recorded(baseline, comparisons)

    def _compare(self, lines: Lines) -> list[Accepted]:
        """Compare the lines with the current baseline, and with the oldest one that is like it."""
        current = self.folder.current()
        comparisons = []
        if current and (latest := accepted(lines, current)):
            comparisons.append(latest)
        for old in self.folder.readable():
            if current and old.version == current.version:
                break
            if oldest := accepted(lines, old):
                comparisons.append(oldest)
                break
        return comparisons


def provenance_fields(provenance: Provenance) -> dict[str, Any]:
    return {name: getattr(provenance, name) for name in Provenance.__struct_fields__}


def not_code(suite: Suite) -> list[Path]:
    """Return the files and folders that are no part of the agent: the cases, and goldgate's own."""
    home = suite.folder.resolve()
    cases = [path for path in suite.dataset_paths if not home.is_relative_to(path.resolve())]
    return [*written_by_goldgate(suite, ()), *cases]


def _check_fit(report: Report) -> None:
    if report.is_partial:
        limit = report.subset or "--only"
        fix = "use a run of the whole golden set"
        raise InputError(f"run {report.run} was limited by {limit}, so it is no baseline", fix)
    if report.replayed_cases:
        cause = f"run {report.run} replayed the baseline's own trials, so it is no fresh evidence"
        raise InputError(cause, "use a run of `goldgate run --live`")
    fix = "complete it with `goldgate run --resume`"
    if report.counts.ungraded or report.counts.ungraded_trials:
        raise InputError(f"run {report.run} has ungraded trials, so it is no baseline", fix)
    if report.counts.skipped_trials:
        raise InputError(f"run {report.run} stopped early, so it is no baseline", fix)
