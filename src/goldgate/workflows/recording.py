"""Record the suite's next baseline: afresh, with more trials, or from two branches' baselines."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

from goldgate.baselines.aggregates import skill_scores
from goldgate.baselines.cases import baseline_case, metadata_hash
from goldgate.baselines.code import CodeVersion, code_changes
from goldgate.baselines.draft import BaselineDraft, drafting
from goldgate.baselines.files import Baseline, BaselineFolder
from goldgate.baselines.outputs import typical_trial
from goldgate.baselines.pooling import Accepted, accepted, fair_trials, slide
from goldgate.baselines.provenance import differences, other_suite
from goldgate.engine.experiment import Experiment
from goldgate.engine.plan import Plan
from goldgate.engine.resume import present_code, timestamp
from goldgate.engine.roster import masked
from goldgate.engine.scheduler import Progress
from goldgate.engine.subsets import NothingToRun
from goldgate.engine.suites import RunOptions, plan_of, written_by_goldgate
from goldgate.errors import InputError, Unavailable
from goldgate.gate.findings import Provenance
from goldgate.gate.scores import hashes_of, slice_fields, slice_name
from goldgate.gate.spending import LATENCY
from goldgate.plurals import count, first_few, format_change
from goldgate.records import GoldenExample
from goldgate.store.results import CaseReport, Report
from goldgate.suite.suite import Suite
from goldgate.system.git import require_trusted
from goldgate.system.layout import state_folder
from goldgate.system.processes import locked

BASELINE_TRIALS = 5
_MANY_ERRORS = 0.1
_ANEW = "record it afresh with `goldgate baseline update`"


class Update(NamedTuple):
    """How `baseline update` was asked to go about it."""

    version: str | None = None
    from_run: Report | None = None
    changed: bool = False
    outputs: bool = False
    allow_errors: bool = False


@dataclass
class Recorder:
    suite: Suite
    options: RunOptions
    experiment: Experiment
    warn: Callable[[str], object]
    progress: Progress | None = None

    def __post_init__(self) -> None:
        require_trusted(self.suite.folder)  # The baseline would name no commit.
        self.folder = BaselineFolder(self.suite.folder / self.suite.baselines)
        self._fields = slice_fields(self.suite.gate.by)
        self._held_against: list[Baseline] = []

    def update(self, update: Update) -> Baseline:
        """Run the cases, or take an earlier run, and write the next version."""
        self.folder.next_version(update.version)  # Refuse a taken one before paying for any call.
        current = self._current()
        for note in other_suite(current, self.suite):
            self.warn(note)
        return self._record(update, [current] if current and update.changed else [])

    def merge(self, update: Update) -> Baseline:
        """Settle git's conflict between two baselines, and record one for the merged code."""
        sides = self._held_against = self.folder.settle_conflicts()
        code = present_code(self._plan())
        return self._record(update, [each for each in sides if not self._changes(each, code)])

    def extend(self, version: str | None, runs: Sequence[Report]) -> Baseline:
        """Add these runs' trials to the current baseline, or else new ones."""
        self.folder.next_version(version)
        old = self._current()
        if old is None or not old.has_cases or not old.code:
            cause = "this baseline does not record its code" if old else "there is no baseline"
            raise InputError(f"{cause}, so no trials can be added", _ANEW)
        if any(spec.recorded for spec in self.suite.agent_specs):
            raise InputError("recorded outputs would only be counted twice", _ANEW)
        asked = None
        if not runs:
            # Gated, since whatever would fail a build must not become the norm.
            plan = replace(self._plan(gated=True), purpose="extension", reports=None)
            self._require_same(old, "the suite", present_code(plan), self._plan().cases)
            runs, asked = [self._run(plan)], plan.trials
        with drafting(self._fields) as draft:
            head = self._extend(draft, old, runs, asked)
            return self._write(head, version, draft, [*old.outputs()] or None)

    def accepted(self, new: Baseline) -> list[Accepted]:
        """The new baseline against the last, and against the oldest that compares with it."""
        found = [each for old in self._held_against if (each := accepted(new, old))]
        shown = {new.version, *(each.version for each in found)}
        for old in self.folder.readable():
            if old.version in shown:
                break
            if oldest := accepted(new, old):
                return [*found, oldest]
        return found

    def _current(self) -> Baseline | None:
        current = self.folder.current()
        self._held_against = [current] if current else []
        return current

    def _plan(
        self, keep: Callable[[GoldenExample], bool] | None = None, *, gated: bool = False
    ) -> Plan:
        trials = self.options.trials
        trials = max(BASELINE_TRIALS, self.suite.trials) if trials is None else trials
        options = replace(self.options, trials=trials, gated=gated, keep=keep)
        return replace(plan_of(self.suite, options), purpose="baseline")

    def _run(self, plan: Plan) -> Report:
        report = self.experiment.run(plan, self.progress)
        if report.verdict == "inconclusive":
            raise Unavailable(
                f"no baseline was recorded: {'; '.join(report.reasons)}\n"
                "  fix: the same command with --resume runs just the trials that are missing"
            )
        return report

    def _record(self, update: Update, sources: Sequence[Baseline]) -> Baseline:
        """A case that one of the `sources` has, as it is now, is taken over from there."""
        with drafting(self._fields, sources) as draft:
            return self._record_in(draft, update, sources)

    def _record_in(
        self, draft: BaselineDraft, update: Update, sources: Sequence[Baseline]
    ) -> Baseline:
        report = update.from_run
        if report:
            _check_fit(report)
            made_on = CodeVersion(report.commit, report.provenance.code), report.dirty
        else:
            plan = self._plan(lambda case: not draft.take_over(masked(case), hashes_of(case)))
            made_on = present_code(plan), plan.origin.tree.dirty
            try:
                report = self._run(plan)
            except NothingToRun:
                if not draft.has_taken_over:
                    raise
            for note in plan.origin.notes():
                self.warn(note)
        kept = [each for each in sources if draft.has_taken_over]
        provenance = _provenance(report, kept)
        tools = self._add_run(draft, report, provenance, update.allow_errors) if report else set()
        code, dirty = made_on
        head = draft.head(provenance, timestamp(), self.suite.path.name, code.commit, dirty)
        head.runs = [*([report.run] if report else ()), *(r for old in kept for r in old.runs)]
        if all(old.tools is not None for old in kept):
            head.tools = sorted({*tools, *(name for old in kept for name in old.tools or ())})
        head.code = report.provenance.code if report else dict(code.parts or {})
        if changes := [name for old in kept for name in self._changes(old, code)]:
            head.code = None
            if kept[0].code:
                self.warn(
                    f"{first_few(changes, 3)} changed since baseline {kept[0].version}, so the "
                    "trials that were kept are those of other code."
                )
        self._warn_of_lost_skills(head)
        outputs = _outputs(report, kept, draft) if update.outputs else None
        return self._write(head, update.version, draft, outputs)

    def _extend(
        self, draft: BaselineDraft, old: Baseline, runs: Sequence[Report], asked: int | None
    ) -> Baseline:
        """Draft the old trials followed by those of the runs, and return the head."""
        for case in old.cases():
            draft.add(case)
        tools, taken = {*(old.tools or ())}, [*old.runs]
        for run in runs:
            _check_fit(run)
            if run.run in taken or run.purpose == "regrade":
                raise InputError(f"the trials of run {run.run} would count twice", "leave it out")
            code = CodeVersion(run.commit, run.provenance.code)
            self._require_same(old, f"run {run.run}", code, run.cases)
            for note in differences(old, run.provenance):
                raise InputError(f"run {run.run} is unlike the baseline. {note}", _ANEW)
            for line in fair_trials(run, self._fields, asked):
                if run.baseline is None:  # Nothing has held its spending against a baseline.
                    line.spent = {}
                if run.provenance.machine != old.machine:
                    line.spent.pop(LATENCY, None)
                draft.add_trials(line)
            tools |= {call.name for c in run.cases for t in c.trials for call in t.tool_calls}
            taken.insert(0, run.run)
        self._require_no_worse(old, runs, tools)
        head = draft.head(old, timestamp(), self.suite.path.name, old.commit, old.dirty)
        head.runs, head.tools = taken, None if old.tools is None else sorted(tools)
        return head

    def _add_run(
        self, draft: BaselineDraft, report: Report, provenance: Provenance, allow_errors: bool
    ) -> set[str]:
        """Take in the run's trials, and return the tools that were called in them."""
        errors: Counter[str] = Counter()
        tools: set[str] = set()
        trials = passes = 0
        for case in report.cases:
            rounds = case.trials[: case.rounds]  # Retries are no fair sample.
            line = baseline_case(case, rounds, self._fields, report.run)
            if report.provenance.machine != provenance.machine:
                line.spent.pop(LATENCY, None)
            draft.add(line)
            tools.update(call.name for trial in case.trials for call in trial.tool_calls)
            errors.update(f"{trial.error:.300}" for trial in rounds if not trial.replied)
            trials, passes = trials + len(rounds), passes + sum(line.passed)
        if errors.total() >= _MANY_ERRORS * trials:
            found = f"{errors.total():,} of {count(trials, 'trial')} ended in an error"
            found += f", most often: {errors.most_common(1)[0][0]}"
            if not passes and 2 * errors.total() > trials and not allow_errors:
                fix = (
                    "any agent would pass such a baseline, so mend this one, or add --allow-errors"
                )
                raise InputError(f"no baseline was recorded: no trial passed, and {found}", fix)
            self.warn(f"{found}. The gate will take those failures as known.")
        return tools

    def _warn_of_lost_skills(self, head: Baseline) -> None:
        for old in self._held_against:
            lost = sorted(skill_scores(old).keys() - skill_scores(head).keys())
            if lost and not old.has_cases:
                self.warn(
                    f"Baseline {old.version} has scores for {first_few([s for _, s in lost], 5)}, "
                    "and the new one has none, since no case has those skills. "
                    "`goldgate golden label` gives cases their skills."
                )

    def _changes(self, baseline: Baseline, code: CodeVersion) -> list[str]:
        suite = self.suite
        ignored = [*written_by_goldgate(suite, self.options.outputs), *suite.dataset_paths]
        ignored += [] if suite.code else [suite.path]  # Its settings are among the parts.
        return [
            *code_changes(CodeVersion(baseline.commit, baseline.code), code, suite.folder, ignored)
        ]

    def _require_same(
        self,
        old: Baseline,
        what: str,
        code: CodeVersion,
        cases: Iterable[GoldenExample | CaseReport],
    ) -> None:
        if changes := self._changes(old, code):
            changed = first_few(changes, 5)
            cause = f"{what} has other code than baseline {old.version}: {changed} changed"
            raise InputError(cause, f"undo the change, or {_ANEW}")
        had = {(line.id, line.hashes, line.metadata_hash) for line in old.cases()}
        has = {
            (case.id, case.true_hashes(), metadata_hash(case.example()))
            if isinstance(case, CaseReport)
            else (case.id, hashes_of(case), metadata_hash(masked(case)))
            for case in cases
        }
        if ids := sorted({case_id for case_id, *_ in had ^ has}):
            cause = f"{what} does not have baseline {old.version}'s cases: see {first_few(ids, 5)}"
            raise InputError(cause, "first run `goldgate baseline update --changed`")

    def _require_no_worse(self, old: Baseline, runs: Sequence[Report], tools: set[str]) -> None:
        """The same code may meet a model that has drifted, which must not become the norm."""
        reasons = [reason for run in runs if run.verdict == "fail" for reason in run.reasons]
        found = slide(runs, old, self.suite.gate)
        reasons += [
            f"{slice_name(drop.key)} dropped {format_change(drop.baseline, drop.current)}"
            for drop in found.drops
        ]
        reasons += [f"the case {case} lost most of its passes" for case in found.broken]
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
        draft: BaselineDraft,
        outputs: Iterable[tuple[str, Any]] | None,
    ) -> Baseline:
        with locked(state_folder(self.suite.folder) / "baselines.lock"):
            head.version = self.folder.next_version(version)
            # By each version's own file, since `current.json` is about to be replaced.
            self._held_against = [*map(self.folder.kept_copy, self._held_against)]
            return self.folder.write(head, draft.lines(), outputs)


def _check_fit(report: Report) -> None:
    if report.is_partial:
        limit = report.subset or "--only"
        fix = "use a run of the whole golden set"
        raise InputError(f"run {report.run} was limited by {limit}, so it is no baseline", fix)
    fix = "complete it with `goldgate run --resume`"
    if report.counts.ungraded or report.counts.ungraded_trials:
        raise InputError(f"run {report.run} has ungraded trials, so it is no baseline", fix)
    if report.counts.skipped_trials:
        raise InputError(f"run {report.run} stopped early, so it is no baseline", fix)


def _provenance(report: Report | None, kept: Sequence[Baseline]) -> Provenance:
    sources = [*kept, *([report.provenance] if report else ())]
    merged = Provenance(
        **{name: getattr(sources[-1], name) for name in Provenance.__struct_fields__}
    )
    merged.graders = {name: each for source in sources for name, each in source.graders.items()}
    merged.prompts = {name: each for source in sources for name, each in source.prompts.items()}
    merged.models = sorted({model for source in sources for model in source.models})
    merged.check_revision = min(source.check_revision for source in sources)
    if machines := {each.machine for each in kept if each.machine}:
        merged.machine = machines.pop() if len(machines) == 1 else None
    return merged


def _outputs(
    report: Report | None, sources: Sequence[Baseline], draft: BaselineDraft
) -> Iterator[tuple[str, Any]]:
    old = (
        (new_id, output)
        for source in sources
        for key, output in source.outputs()
        if (new_id := draft.new_id(source, key)) is not None
    )
    new = (
        (case.id, typical_trial(case.trials).output) for case in (report.cases if report else ())
    )
    return chain(old, new)
