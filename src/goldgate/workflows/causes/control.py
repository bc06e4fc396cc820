"""`run --control`: the suspect cases again, by turns on the old code and on today's."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from goldgate.baselines.provenance import INPUT
from goldgate.engine.plan import Plan
from goldgate.engine.resume import file_digest
from goldgate.engine.roster import Roster
from goldgate.engine.suites import RunOptions, written_by_goldgate
from goldgate.errors import InputError
from goldgate.gate.control import MOST_PAIRS, Outcome, Pairs, suspects_of
from goldgate.gate.guards import Standing
from goldgate.gate.policy import Gate
from goldgate.gate.scores import CaseScores
from goldgate.gate.verdict import Decision
from goldgate.plurals import count, first_few
from goldgate.store.database import RunStore, decode_trial
from goldgate.store.results import Control, Report
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest
from goldgate.workflows.causes.origins import OldCommit, failing_checks, old_commits
from goldgate.workflows.causes.searches import Evidence, Search, searching
from goldgate.workflows.causes.versions import (
    IN_PLACE,
    Versions,
    comes_with_tests,
    refuse_built_agent,
    source_of,
    unseen_parts,
)
from goldgate.workflows.causes.worktrees import Source, Version

_DEPENDENCIES = re.compile(
    r"(requirements|constraints)[\w.-]*\.(txt|in)|pyproject\.toml|setup\.(py|cfg)|Pipfile|Gemfile"
    r"|package(-lock)?\.json|pnpm-lock\.yaml|environment\.ya?ml|.+\.lockb?"
)
_AGENT_SETTINGS = {
    f"the suite's `{key}`" for key in ("agent", "agents", "timeout_s", "environment")
}


def named_commit(reference: str, source: Source, flag: str) -> str:
    if not (commit := source.find(reference)):
        fix = "name a commit, branch or tag; in a shallow clone, run `git fetch --unshallow` first"
        raise InputError(f"{flag} {reference} is no commit of the suite's repository", fix)
    return commit


def with_control(plan: Plan, suite: Suite, options: RunOptions, reference: str | None) -> Plan:
    if options.cluster:
        raise InputError("--control runs on this machine", "drop it, or --cluster")
    outputs = written_by_goldgate(suite, options.outputs)
    commit = reference and named_commit(reference, source_of(suite, outputs), "--control-ref")
    return replace(plan, control=ControlRun(suite, outputs, commit))


@dataclass(frozen=True)
class ControlRun:
    suite: Suite
    outputs: Sequence[Path]
    commit: str | None
    """The old code for every case, in the place of the commits that the baseline names."""
    most_trials = 2 * MOST_PAIRS

    def __call__(
        self,
        run: Callable[[Plan], Report],
        plan: Plan,
        gate: Gate,
        decision: Decision,
        roster: Roster,
        store: RunStore,
    ) -> Control | None:
        """Run the control of a failed run, and have the decision take it in."""
        suspects = suspects_of(gate, decision)
        if not suspects:
            why = "No case failed anew"
            if gate.replayed:
                why = "No live case failed anew, and no provider has a part in a replayed one"
            decision.notes.append(f"{why}, so the control had nothing to run.")
            return None
        ids = [case.id for case in suspects]
        evidence = Evidence()
        failing = {}
        for case in suspects:
            _, _, bodies = next(store.cases(case.position, case.position))
            trials = [decode_trial(body) for body in bodies]
            evidence.know(case.id, trials)
            if gate.standings.of(case) >= Standing.UNSETTLED:
                evidence.know_baseline(case)
            failing[case.id] = failing_checks(trials)
        source = source_of(self.suite, self.outputs)
        try:
            commits = self._old_commits(plan, gate, failing, source)
            old = {case: Version(commits[case].commit) for case in ids}
            labels = list(dict.fromkeys(version.label for version in old.values()))
            refuse_built_agent(self.suite, source)
            pairs = Pairs(
                gate,
                decision,
                suspects,
                lambda case: (evidence.count(old[case], case), evidence.count(IN_PLACE, case)),
                {case: evidence.rates[case] for case in ids if evidence.losses[case]},
            )
            nested = searching(
                replace(plan, baseline=None, scope=nullcontext, inputs=()),
                "control",
                [roster.case(case.position) for case in suspects],
                Versions(self.suite, source, plan.executor, is_loaded=True),
                evidence,
                lambda _: _alternate(evidence, pairs, old),
                lambda _: (0, self.most_trials),
            )
            report = run(replace(nested, purpose=f"control {digest([*labels, ids])}"))
            distinct = {id(each): each for each in commits.values()}
            unseen = {
                key: list(dict.fromkeys(self._unseen(plan, source, each)))
                for key, each in distinct.items()
            }
        except (InputError, OSError) as error:  # The run's own verdict must not be lost to it.
            why = str(error).replace("\n  fix:", ". Fix:")
            decision.warnings.append(f"The control could not be run: {why}.")
            commit = self.commit or (plan.baseline and plan.baseline.commit)
            if not commit:
                return None
            return Control(commit, unclear=ids)

        outcomes = {case: pairs.outcome(case) for case in ids}
        control = Control(labels[0])
        unexcused = {}
        for case in suspects:
            hidden = unseen[id(commits[case.id])]
            if cause := _why_unexcused(case, evidence, old[case.id], hidden):
                unexcused[case.id] = cause
            if outcomes[case.id] == "change":
                control.change.append(case.id)
            elif outcomes[case.id] == "both" and not cause:
                control.both.append(case.id)
            else:
                control.unclear.append(case.id)
        pairs.weigh(first_few([label[:9] for label in labels], 3), control.both, unexcused)
        decision.notes += _notes(evidence, old, outcomes, unexcused, report)
        return control

    def _old_commits(
        self, plan: Plan, gate: Gate, failing: Mapping[str, set[str]], source: Source
    ) -> dict[str, OldCommit]:
        if self.commit:
            return dict.fromkeys(failing, OldCommit(self.commit, origin=plan.baseline))
        renamed = gate.reference.renamed if gate.reference else {}
        return old_commits(plan.baseline, failing, renamed, self.suite, source, "--control-ref")

    def _unseen(self, plan: Plan, source: Source, commit: OldCommit) -> Iterator[str]:
        """Name what the old code gets from today, and is known or likely to have changed."""
        old = Version(commit.commit)
        if not commit.is_exact:
            yield f"the code between the baseline's trials and {old.label[:9]}"
        yield from unseen_parts(self.suite, source, old.label)
        for name in sorted(source.changed_since(old)):
            if _DEPENDENCIES.fullmatch(Path(name).name):
                yield f"the installed libraries, as {name} changed"
            elif comes_with_tests(source.root / name, self.suite, plan.executor):
                yield f"{name}, which changed and is among the tests"
        then = (commit.origin and commit.origin.code) or {}
        given = {f"the suite's `{key.partition('.')[0]}`" for key in self.suite.overrides}
        if not then:
            return
        for name in sorted({*then, *plan.identity}):
            is_setting = name.startswith("the variable ") or name in given & _AGENT_SETTINGS
            if is_setting and then.get(name) != plan.identity.get(name):
                yield f"{name}, which changed"
        folder = self.suite.folder.resolve()
        inputs = [name.removeprefix(INPUT) for name in then if name.startswith(INPUT)]
        for name in inputs:
            path = (folder / name).resolve()
            if source.ignores(path) and file_digest(path) not in (then[INPUT + name], "absent"):
                yield f"{name}, which git ignores and which changed"


def _alternate(evidence: Evidence, pairs: Pairs, old: Mapping[str, Version]) -> Search[None]:
    """Ask for one side at a time, so that no trial waits while the other side is being loaded."""

    def trials(version: Version, case: str) -> int:
        return sum(evidence.count(version, case) or ())

    while due := pairs.due():
        old_is_due = [case for case in due if trials(old[case], case) <= trials(IN_PLACE, case)]
        if old_is_due:
            yield {case: old[case] for case in old_is_due}
        else:
            yield dict.fromkeys(due, IN_PLACE)


def _why_unexcused(
    case: CaseScores, evidence: Evidence, old: Version, unseen: Sequence[str]
) -> str | None:
    """Say why it would excuse nothing if the old code did no better on this case."""
    if unseen:
        return f"the control cannot see a change in {first_few(unseen, 3)}"
    passes, failures = evidence.count(IN_PLACE, case.id) or (0, 0)
    faults = evidence.new_faults(case.id, old, IN_PLACE)
    if faults and failures > passes:
        return f"only today's code fails with {first_few(faults, 3)}"
    if case.edit:
        return "a new or edited case is not known to have ever passed"
    return None


def _notes(
    evidence: Evidence,
    old: Mapping[str, Version],
    outcomes: Mapping[str, Outcome | None],
    unexcused: Mapping[str, str],
    report: Report,
) -> Iterator[str]:
    def those(outcome: Outcome | None) -> list[str]:
        return [case for case, each in outcomes.items() if each == outcome]

    yield f"The control made {count(report.counts.agent_calls, 'more call')}, in run {report.run}."
    yield from evidence.notes_on_losses()
    by_cause = defaultdict(list)
    for case in those("both"):
        if case in unexcused:
            by_cause[unexcused[case]].append(case)
    for why, cases in by_cause.items():
        yield f"The old code fails {first_few(cases, 5)} too, but that excuses nothing: {why}."
    if passing := those("neither"):
        yield f"In the control, today's code passed {first_few(passing, 5)} again."
    if unjudged := [case for case in those(None) if evidence.count(old[case], case) is None]:
        problem = evidence.problems.get(old[unjudged[0]].label, "")
        yield f"The old code could not be judged on {first_few(unjudged, 5)}: {problem:.300}"
    if report.counts.skipped_trials:
        yield f"The control {report.reasons[0]}."
