"""`goldgate accept`: take changes into the baseline, and measure only the cases that need it.

Trials that were made for one purpose never replace the history of something else. A case that is
measured for a new check keeps the trials of its other checks, an edited check keeps its own if it
lost most of its passes, and a case that is locked in as fixed keeps those of any check that got
worse. A case with another input is treated as if all its checks were edited.

Where the fresh trials show a loss that chance hardly explains, the case is refused, so its edit
goes on keeping runs from passing. So is a new case or check that does much worse than a removed
one, since it may be that one under another name. Only `--case` can take in a regression.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from goldgate.baselines.cases import (
    BaselineCase,
    baseline_case,
    case_hashes,
    check_trials,
    fallen_parts,
    fields_of,
    fingerprint_of,
    is_worse,
    masked,
    metadata_hash,
)
from goldgate.baselines.files import BASELINE_SCHEMA, Acceptance, Baseline
from goldgate.baselines.lines import Lines, temporary_lines
from goldgate.baselines.outputs import typical_trial
from goldgate.baselines.provenance import tree_hash
from goldgate.baselines.standard import Match, Matcher, looser_settings
from goldgate.checks.graders import mean_score
from goldgate.engine.resume import present_code, timestamp
from goldgate.engine.roster import Roster
from goldgate.engine.subsets import Subset
from goldgate.engine.wording import changes_in_words
from goldgate.errors import InputError, suggest
from goldgate.gate.findings import Loosened, Provenance
from goldgate.gate.guards import lost_most, mostly_failed
from goldgate.gate.scores import count_of, input_hash, is_solid, new_breaches, shared
from goldgate.gate.slices import LATENCY
from goldgate.plurals import count, first_few
from goldgate.records import CheckResult, GoldenExample
from goldgate.reports import wording
from goldgate.reports.page import Block, Bullets, Page, Text
from goldgate.stats.evidence import Count, case_evidence
from goldgate.store.database import new_run_id
from goldgate.store.queries import latest_run
from goldgate.store.results import Report
from goldgate.suite.check_keys import CHECK_REVISION
from goldgate.system.files.json import encode
from goldgate.system.processes import locked
from goldgate.system.redaction import redact
from goldgate.workflows.recording import Health, Recorder, not_code, provenance_fields

_MOST_SHOWN = 20
_MOST_LISTED = 1000
_EVIDENCE_TO_REFUSE = 10
"""A fall from 8 of 8 to 3 of 8 just reaches this, as does one from 3 of 8 to none."""


class Request(NamedTuple):
    """With no cases and without `fixed`, this asks for the changes to the standard."""

    cases: Sequence[str] = ()
    fixed: bool = False
    reason: str | None = None


class Measured(Struct, gc=False):
    """This says how one case did for an acceptance, beside what the baseline had."""

    id: str
    passed: int
    trials: int
    passed_before: int | None = None
    trials_before: int | None = None


class Outcome(Struct, kw_only=True):
    """This says what `accept` did. Its JSON is the command's JSON."""

    schema: int = 1
    version: str
    file: str | None = None
    """This is None if there was nothing to accept."""
    reason: str | None = None
    agent_calls: int = 0
    loosened: list[Loosened] = field(default_factory=list)
    """These changes to the standard were taken in."""
    measured: list[Measured] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    """These cases keep their trials under another id, other labels or fewer checks."""
    settings: list[str] = field(default_factory=list)
    """These keys of `gate:` were recorded."""
    setting_values: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """By its name, this is the old and the new value of each loosened setting."""
    not_better: list[str] = field(default_factory=list)
    """These cases looked fixed, but did no better in fresh trials."""
    still_worse: list[str] = field(default_factory=list)
    """Each of these, as `CASE: CHECK`, did worse than its history, which it keeps."""
    refused: list[str] = field(default_factory=list)
    """These cases did so much worse that nothing of them was taken in."""
    not_removed: list[str] = field(default_factory=list)
    """These removed cases stay in the baseline, since a refused new case may be one of them."""
    unaccepted: list[Loosened] = field(default_factory=list)
    """These changes to the standard are left for a plain `accept`."""


def accept(recorder: Recorder, request: Request) -> Outcome:
    """Write one acceptance onto the current baseline, unless there is nothing to accept."""
    recorder.folder.require_folder()
    baseline = recorder.folder.current()
    fix = "record one with `goldgate baseline update`"
    if baseline is None:
        raise InputError("there is no baseline to accept a change into", fix)
    if not baseline.has_cases:
        raise InputError(f"baseline {baseline.version} lists no cases", fix)
    with temporary_lines() as lines, temporary_lines() as histories, temporary_lines() as gone:
        return _Accepting(recorder, request, baseline, lines, histories, gone).run()


class _Accepting:
    def __init__(
        self,
        recorder: Recorder,
        request: Request,
        baseline: Baseline,
        lines: Lines,
        histories: Lines,
        gone: Lines,
    ) -> None:
        self._recorder = recorder
        self._suite = recorder.suite
        self._baseline = baseline
        self._takes_standard = not request.cases and not request.fixed
        self._named = set(request.cases)
        self._fixed = self._found_fixed() if request.fixed else set()
        self._plan = recorder.plan("acceptance")
        self._outcome = Outcome(version=baseline.version)
        if request.reason:
            self._outcome.reason = redact(request.reason)

        self._lines = lines
        """These are the acceptance's own lines."""
        self._removed: list[str] = []
        self._old_ids: dict[str, str] = {}
        """For each case that is taken over with no new trials, this is its id in the baseline."""
        self._to_measure: dict[str, tuple[str, ...]] = {}
        """For each case that needs trials, these are the checks that keep their history."""
        self._new_inputs: set[str] = set()
        """These cases of the baseline are asked something else, so only a fall keeps history."""
        self._histories = histories
        """This holds the old line of each such case, under the case's id of today."""
        self._gone = gone
        """This holds the line of each case that was removed, unless the user named it."""
        self._changes: dict[str, tuple[Loosened, ...]] = {}
        """For each case that needs trials, these are its changes to the standard."""
        self._renamed: dict[str, str] = {}
        """For each such case that has another id in the baseline, this is that id."""
        self._replayable: dict[str, str] = {}
        """This names the recording of each such case that is measured only for its checks' sake."""
        self._tools: set[str] = set()

    def run(self) -> Outcome:
        # Most acceptances make no live call, so the agent has to load without its keys.
        plan = dataclasses.replace(self._plan, keys=self._baseline.keys)
        standard = plan.standard
        assert standard
        roster = Roster(plan.fields, None)
        preparing = self._recorder.experiment.prepare(plan, roster, None, will_grade=False)
        with preparing as (_, loaded), temporary_lines() as old:
            for line in self._baseline.cases():
                old.put(line)
            graders = {name: loaded.graders.get(name, "") for name in roster.checks}
            self._sort(Matcher(self._baseline, standard, graders).match(old))

        settings = standard.settings()
        self._outcome.setting_values = looser_settings(self._baseline.gate, settings)
        looser = [Loosened("gate", name) for name in self._outcome.setting_values]
        changes = {}
        if self._takes_standard:
            self._outcome.loosened += looser
            for name, value in settings.items():
                if name not in self._baseline.gate or self._baseline.gate[name] != value:
                    changes[name] = value
            self._outcome.settings = list(changes)
        else:
            self._outcome.unaccepted += looser

        tree = plan.origin.tree
        provenance = Provenance(
            graders=loaded.graders,
            check_revision=CHECK_REVISION,
            code=dict(present_code(plan).parts or {}),
        )
        tree_then = tree_hash(self._suite.folder, tree, not_code(self._suite))
        report = None
        if self._to_measure:
            report = self._measure()
            provenance = report.provenance
        if not (len(self._lines) or self._removed or changes):
            return self._outcome
        self._require_some_pass()
        keys = []
        if report:
            keys = self._recorder.write_recordings(report, self._lines, self._subset())

        acceptance = Acceptance(
            **provenance_fields(provenance),
            schema=BASELINE_SCHEMA,
            version=self._baseline.version,
            timestamp=timestamp(),
            commit=tree.commit,
            dirty=tree.dirty,
            tree=tree_then,
            runs=[report.run] if report else [],
            tools=sorted(self._tools),
            gate=changes,
            keys=keys,
            id=self._next_id(),
            reason=self._outcome.reason,
            loosened=self._outcome.loosened[:_MOST_LISTED],
            removed=sorted(case_id for case_id in self._removed if case_id not in self._lines),
            onto=self._baseline.identity,
        )
        self._write(acceptance, report)
        return self._outcome

    def _found_fixed(self) -> set[str]:
        latest = latest_run(self._suite.runs)
        if latest is None or latest.baseline is None:
            cause = "the latest run was held against no baseline, so it found nothing fixed"
            raise InputError(cause, "first run `goldgate run`")
        return set(latest.baseline.fixed)

    def _sort(self, matches: Iterator[Match]) -> None:
        """Decide for each case whether it is removed, taken over, measured or left alone."""
        taken: dict[Loosened, None] = {}
        left: dict[Loosened, None] = {}
        known = set()
        for match in matches:
            subject = match.case or match.old
            assert subject
            if self._named:
                known.add(subject.id)
            loosened = dict.fromkeys(match.loosened())
            if not self._takes_standard and subject.id not in self._named:
                left.update(loosened)
                if subject.id in self._fixed and match.old and not loosened:
                    self._plan_trials(match)
                continue
            taken.update(loosened)
            if match.case is None:
                assert match.old
                self._removed.append(subject.id)
                if self._takes_standard:
                    self._gone.put(match.old)
            elif match.old is None or subject.id in self._named or not self._take_over(match):
                self._plan_trials(match)
        for case_id in sorted(self._named - known):
            raise InputError(f"the golden set has no case `{case_id}`", suggest(case_id, known))
        self._outcome.loosened = [each for each in taken if each not in left]
        self._outcome.unaccepted = list(left)

    def _plan_trials(self, match: Match) -> None:
        assert match.case
        self._to_measure[match.case.id] = shared(match.kept)
        if match.has_new_input:
            self._new_inputs.add(match.case.id)
        if match.old:
            self._changes[match.case.id] = shared(tuple(match.loosened()))
            self._histories.put(replace(match.old, id=match.case.id))
            if match.old.recording and self._takes_standard and not match.has_new_input:
                self._replayable[match.case.id] = match.old.recording
            if match.old.id != match.case.id:
                self._renamed[match.case.id] = match.old.id

    def _take_over(self, match: Match) -> bool:
        """Bring a line up to date with no new trials. Return False if it cannot be done."""
        case, old = match.case, match.old
        assert case and old
        if match.has_new_input or match.added or match.edited or match.graders:
            return False
        hashes = case_hashes(case, self._suite.folder)
        hidden = masked(case)
        line = replace(
            old,
            id=case.id,
            input_hash=input_hash(hashes),
            expected_hash=hashes.removeprefix(input_hash(hashes)),
            fields=fields_of(hidden, self._recorder.fields),
            fingerprint=fingerprint_of(case),
        )
        if old.checks:  # Format 1 has no place for these.
            line.metadata_hash = metadata_hash(hidden)
            line.never_fail = hidden.metadata.get("never_fail")
        if match.removed and not self._drop_checks(line, case, match.kept):
            return False
        if line != old:
            self._lines.put(line)
            self._old_ids[case.id] = old.id
            self._outcome.updated.append(case.id)
        if case.id != old.id:
            self._removed.append(old.id)
        return True

    def _drop_checks(self, line: BaselineCase, case: GoldenExample, kept: Sequence[str]) -> bool:
        """Work a case's trials out from the checks that are left, or else return False."""
        by_check = {name: line.marks_by(name) for name in kept}
        # A conversation's score weighs a check by the turns that have it, which no line tells.
        if not kept or case.turns or not line.has_same_trials(kept):
            return False
        whole = []
        for trial in zip(*by_check.values(), strict=True):
            results = [
                CheckResult(score, passed, name=name)
                for name, (score, passed) in zip(kept, trial, strict=True)
            ]
            score = mean_score(self._plan.checks, results)
            whole.append((round(score, 6), all(passed for _, passed in trial)))
        line.scores = tuple(score for score, _ in whole)
        line.passed = tuple(passed for _, passed in whole)
        line.checks = {
            name: check_trials(line.checks[name].hash, marks, tuple(whole), line.parts_by(name))
            for name, marks in by_check.items()
        }
        return True

    def _subset(self) -> Subset:
        return Subset("accept", lambda suite, cases: self._to_measure)

    def _measure(self) -> Report:
        plan = self._recorder.plan("acceptance", subset=self._subset())
        report = self._recorder.run(
            self._recorder.recording(plan, self._baseline, self._replayable)
        )
        self._outcome.agent_calls = report.counts.agent_calls
        health = Health()
        removals = _Removals(self._gone)
        for case in report.cases:
            trials = case.trials[: case.rounds]
            line = baseline_case(case, trials, self._recorder.fields, report.run)
            old = self._histories.get(case.id)
            measured = Measured(case.id, sum(line.passed), len(line.passed))
            if old:
                measured.passed_before, measured.trials_before = sum(old.passed), len(old.passed)
            self._outcome.measured.append(measured)

            kept = self._to_measure[case.id]
            if case.id not in self._named:
                health.add(trials)
            if self._takes_standard and self._refuses(line, old, removals):
                continue
            if old is None or self._starts_again(line, old):
                self._tools.update(call.name for trial in trials for call in trial.tool_calls)
                self._put_measured(line)
                continue
            if case.id in self._fixed and not _is_better(line, old):
                self._outcome.not_better.append(case.id)
                continue
            if case.id in self._fixed:
                kept = _worse_checks(line, old)
            else:
                kept += tuple(name for name in _fallen_checks(line, old) if name not in kept)
            self._keep_history(line, old, kept, report.provenance)
            self._put_measured(line)

        if outage := health.outage():
            fix = "mend the agent first, or record a case as it is with `goldgate accept --case ID`"
            raise InputError(f"nothing was accepted: {outage}", fix)
        self._leave_refused_changes(removals)
        return report

    def _refuses(self, line: BaselineCase, old: BaselineCase | None, removals: "_Removals") -> bool:
        """Return True if the fresh trials show a loss, and then leave the case as it was."""
        if old is None:
            if not removals.doubt(line):
                return False
        else:
            lost = list(_clearly_lost_checks(line, old))
            if not lost:
                return False
            self._outcome.still_worse += [f"{line.id}: {name}" for name in lost]
            if line.id in self._renamed:  # Another case may have taken its old id.
                self._old_ids[line.id] = self._renamed[line.id]
                self._put_measured(old)
        self._outcome.refused.append(line.id)
        return True

    def _leave_refused_changes(self, removals: "_Removals") -> None:
        """Take the changes of the refused cases out of the acceptance, so that runs list them."""
        outcome = self._outcome
        left = {change for each in outcome.refused for change in self._changes.get(each, ())}
        staying = removals.doubted_ids()
        left.update(Loosened("case_removed", case_id) for case_id in staying)
        outcome.loosened = [change for change in outcome.loosened if change not in left]
        outcome.not_removed = sorted(staying)
        self._removed = [case_id for case_id in self._removed if case_id not in staying]
        # Where ids have shifted and another case has its id, a line stays under the new case's.
        for new_id, old in removals.suspects.items():
            if old.id in self._lines:
                self._lines.put(replace(old, id=new_id))

    def _starts_again(self, line: BaselineCase, old: BaselineCase) -> bool:
        """Return True if the fresh trials replace all of the case's history."""
        if line.id in self._named:
            return True
        if line.id not in self._new_inputs:
            return False
        return not _has_fallen(line, old)

    def _put_measured(self, line: BaselineCase) -> None:
        self._lines.put(line)
        if line.id in self._renamed:
            self._removed.append(self._renamed[line.id])

    def _keep_history(
        self, line: BaselineCase, old: BaselineCase, kept: Sequence[str], now: Provenance
    ) -> None:
        """Put the old trials of the kept checks, and the old breaches and costs, into a line."""
        for name in kept:
            fresh = line.marks_by(name)
            history = old.marks_by(name)
            # Format 1 has only the whole case's trials, and no check did worse than those.
            if not history and is_worse(fresh, old.marks()):
                history = old.marks()
            says_the_same = len({*fresh, *history}) == 1 and len(fresh) >= len(history)
            was_replayed = line.id in self._replayable and fresh == history
            is_as_good = (says_the_same or was_replayed) and not fallen_parts(line, old, name)
            if not history or is_as_good:
                continue
            has_fallen = lost_most(count_of(history), count_of(fresh))
            has_fallen = has_fallen or _lost_a_part(line, old, name)
            parts = old.parts_by(name)
            line.checks[name] = check_trials(line.checks[name].hash, history, line.marks(), parts)
            line.checks[name].run = next(iter(self._baseline.origin_of(old, name).runs), "")
            if has_fallen or (is_solid(history) and not is_solid(fresh)):
                self._outcome.still_worse.append(f"{line.id}: {name}")

        if "tools" in (*self._to_measure[line.id], *kept, *old.checks):
            if old.breached is None:
                if is_solid(old.marks_by("tools") or old.marks()):
                    line.breached = ()
            elif line.id in self._fixed:
                breaches = set(line.breached or ())
                line.breached = tuple(sorted(breaches - new_breaches(breaches, old.breached)))
            else:
                line.breached = old.breached
        if old.errors is not None and line.errors is not None:
            line.errors = min(old.errors, line.errors)
        if line.id in self._new_inputs:
            return  # Another question rightly takes other steps, and costs another amount.
        if self._baseline.origin_of(old).machine != now.machine:
            old.spent.pop(LATENCY, None)
        line.spent |= old.spent
        if line.steps is None:
            line.steps = old.steps

    def _require_some_pass(self) -> None:
        if any(any(line.passed) for line in self._lines):
            return
        removed = set(self._removed)
        for line in self._baseline.cases():
            if any(line.passed) and line.id not in removed and line.id not in self._lines:
                return
        cause = "nothing was accepted: no trial of the baseline would pass"
        raise InputError(cause, "such a baseline guards nothing, so mend the agent or the checks")

    def _next_id(self) -> str:
        """Return an id that sorts after the others, even if their machine's clock was ahead."""
        new = new_run_id()
        latest = max((each.id for each in self._baseline.acceptances), default="")
        if new > latest:
            return new
        return f"{latest}_{new[-4:]}"

    def _write(self, acceptance: Acceptance, report: Report | None) -> None:
        folder = self._recorder.folder
        with locked(self._recorder.lock):
            current = folder.current()
            if current is None or current.identity != self._baseline.identity:
                cause = f"baseline {self._baseline.version} was replaced in the meantime"
                raise InputError(cause, "run the command again")
            ids = {*self._removed, *(line.id for line in self._lines)}
            acceptance.follows = current.acceptances_of(ids)
            outputs = None
            if next(current.outputs(), None):
                outputs = self._outputs(current, report)
            file = folder.write(acceptance, self._lines.encoded(), outputs)
        self._outcome.file = str(file)

    def _outputs(self, baseline: Baseline, report: Report | None) -> Iterator[tuple[str, Any]]:
        new_ids = {old: new for new, old in self._old_ids.items()}
        for old_id, output in baseline.outputs():
            if old_id in new_ids:
                yield new_ids[old_id], output
        refused = set(self._outcome.refused)
        for case in report.cases if report else ():
            if case.id in self._lines and case.id not in refused:
                yield case.id, typical_trial(case.trials).output


class _Removals:
    """This holds new cases against the removed ones, which they may be under another name."""

    def __init__(self, gone: Lines) -> None:
        self.suspects: dict[str, BaselineCase] = {}
        """By a new case's id, this is a removed case that did much better."""
        self._doubted: set[bytes] = set()
        self._lines: dict[bytes, BaselineCase] = {}
        """One line stands for all those that had the same results."""
        self._ids: dict[bytes, list[str]] = {}
        for line in gone:
            checks = {name: replace(each, hash=None) for name, each in line.checks.items()}
            results = encode([line.passed, checks, line.breached, line.errors])
            self._lines.setdefault(results, line)
            self._ids.setdefault(results, []).append(line.id)

    def doubt(self, new: BaselineCase) -> bool:
        """Return True if the new case does much worse than a removed one, and note those."""
        if all(new.passed):
            return False
        for results, old in self._lines.items():
            before, now = count_of(old.marks()), count_of(new.marks())
            if _fails_in_its_place(before, now) or _has_fallen(new, old):
                self._doubted.add(results)
                self.suspects.setdefault(new.id, old)
        return new.id in self.suspects

    def doubted_ids(self) -> set[str]:
        return {case_id for results in self._doubted for case_id in self._ids[results]}


def _fails_in_its_place(before: Count, now: Count) -> bool:
    """Return True if a removed case or check mostly passed, and a new one mostly fails."""
    passes, failures = before
    return passes > failures and mostly_failed(now)


def _has_fallen(new: BaselineCase, old: BaselineCase) -> bool:
    crashes_anew = old.errors == 0 and bool(new.errors)
    return crashes_anew or any(_fallen_checks(new, old))


def _clearly_lost_checks(new: BaselineCase, old: BaselineCase) -> Iterator[str]:
    """Yield the checks that fell by more than chance explains, or fail in a removed one's place."""
    removed = [count_of(old.marks_by(name)) for name in old.checks if name not in new.checks]
    for name in new.checks:
        now = count_of(new.marks_by(name))
        if old.checks and name not in old.checks:
            if any(_fails_in_its_place(before, now) for before in removed):
                yield name
            continue
        # Format 1 has only the whole case's trials, and does not say which checks are new.
        counts = [(count_of(old.marks_by(name) or old.marks()), now)]
        if any(_is_clear_loss(*each) for each in counts + fallen_parts(new, old, name)):
            yield name


def _is_clear_loss(before: Count, now: Count) -> bool:
    return lost_most(before, now) and case_evidence(before, now, 1.0) > _EVIDENCE_TO_REFUSE


def _worse_checks(new: BaselineCase, old: BaselineCase) -> tuple[str, ...]:
    worse = []
    for name in new.checks:
        if is_worse(new.marks_by(name), old.marks_by(name)) or fallen_parts(new, old, name):
            worse.append(name)
    return tuple(worse)


def _lost_a_part(new: BaselineCase, old: BaselineCase, check: str) -> bool:
    return any(lost_most(before, now) for before, now in fallen_parts(new, old, check))


def _fallen_checks(new: BaselineCase, old: BaselineCase) -> Iterator[str]:
    """Yield the checks that lost most of their passes or have a new breach, edited or not.

    A check may fall because an edit made it or its input harder, or because the agent got worse.
    Its trials cannot tell which, so that is left to the person who names the case.
    """
    has_new_breach = new_breaches(new.breached or (), old.breached or ())
    for name in new.checks:
        if old.checks and name not in old.checks:
            continue
        before, now = count_of(old.marks_by(name) or old.marks()), count_of(new.marks_by(name))
        has_fallen = lost_most(before, now) or _lost_a_part(new, old, name)
        if has_fallen or (name == "tools" and has_new_breach):
            yield name


def _is_better(new: BaselineCase, old: BaselineCase) -> bool:
    """Return True if the case did better and not worse as a whole, or by one of several checks."""
    if is_worse(old.marks(), new.marks()) and not is_worse(new.marks(), old.marks()):
        return True
    if len(old.checks) < 2:
        return False
    return any(is_worse(old.marks_by(name), new.marks_by(name)) for name in old.checks)


def describe_outcome(outcome: Outcome) -> Page:
    blocks: list[Block] = []
    if outcome.loosened:
        blocks.append(Bullets(_in_words(outcome.loosened, outcome)))
    if outcome.measured:
        cases, calls = count(len(outcome.measured), "case"), count(outcome.agent_calls, "call")
        blocks.append(Text(f"Measured {cases}, in {calls}."))
        worst = sorted(outcome.measured, key=lambda each: each.passed / each.trials)
        rows = [_row(each) for each in worst[:_MOST_SHOWN]]
        blocks.append(wording.table(rows))
    if outcome.updated:
        blocks.append(Text(f"Updated with no calls: {wording.some_of(outcome.updated)}."))
    if outcome.settings and not outcome.loosened:
        blocks.append(Text(f"Recorded the gate's settings: {first_few(outcome.settings, 3)}."))
    if outcome.not_better:
        ids = wording.some_of(outcome.not_better)
        blocks.append(Text(f"No better in fresh trials, and so left as they were: {ids}.", "warn"))
    refused = set(outcome.refused)
    held = [each for each in outcome.still_worse if each.rpartition(": ")[0] not in refused]
    if held:
        text = (
            f"Worse than before, and so still held to the earlier trials: {wording.some_of(held)}. "
            "If that is meant, run `goldgate accept --case ID`."
        )
        blocks.append(Text(text, "warn"))
    if refused:
        blocks.append(Text(refusal(outcome), "warn"))
    if outcome.unaccepted:
        left = "; ".join(_in_words(outcome.unaccepted, outcome))
        blocks.append(Text(f"Left for a plain `goldgate accept`: {left}.", "warn"))
    if outcome.file is None:
        title = f"Nothing to accept into baseline {outcome.version}"
        if refused:
            title = f"Nothing was accepted into baseline {outcome.version}"
        return Page(title=title, data=outcome, blocks=blocks)
    blocks.append(Text(f"Review and commit {outcome.file}.", "dim"))
    title = f"Accepted into baseline {outcome.version}"
    if refused:
        title = f"Accepted in part into baseline {outcome.version}"
    return Page(title=title, data=outcome, blocks=blocks)


def refusal(outcome: Outcome) -> str:
    """Say which cases were refused, and how to go on."""
    text = f"Worse than before, and not accepted: {wording.some_of(outcome.refused)}. "
    if outcome.not_removed:
        text += (
            "A new case may be a removed one under another name, so the baseline keeps "
            f"{wording.some_of(outcome.not_removed)}. "
        )
    return text + (
        "Mend the agent, or take the loss in with `goldgate accept --case ID`. "
        "Then run `goldgate accept` again."
    )


def _row(case: Measured) -> wording.Row:
    before = "-"
    if case.trials_before:
        before = f"{case.passed_before} of {case.trials_before}"
    return {
        "case": case.id,
        "passed before": before,
        "passed now": f"{case.passed} of {case.trials}",
    }


def _in_words(changes: Sequence[Loosened], outcome: Outcome) -> list[str]:
    kinds: dict[tuple[str, bool], list[Loosened]] = {}
    for change in changes:
        kinds.setdefault((change.kind, change.edited), []).append(change)
    return [changes_in_words(alike, outcome.setting_values) for alike in kinds.values()]
