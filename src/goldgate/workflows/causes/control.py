"""`run --control`: the suspect cases again, by turns on the old code and on today's."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path

from goldgate.baselines.files import Baseline
from goldgate.baselines.provenance import INPUT
from goldgate.engine.plan import Plan
from goldgate.engine.resume import file_digest
from goldgate.engine.roster import Roster
from goldgate.engine.suites import RunOptions, written_by_goldgate
from goldgate.errors import InputError
from goldgate.gate.policy import Gate
from goldgate.gate.scores import count_of
from goldgate.gate.verdict import Decision, suspects_of, weigh_control
from goldgate.plurals import count, first_few
from goldgate.stats.bisection import Bisection, Rates
from goldgate.store.database import RunStore, decode_trial
from goldgate.store.results import Control, Report
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest
from goldgate.workflows.causes.searches import Evidence, Search, searching
from goldgate.workflows.causes.versions import (
    IN_PLACE,
    Versions,
    refuse_built_agent,
    source_of,
    unseen_parts,
)
from goldgate.workflows.causes.worktrees import Source, Version

MOST_ROUNDS = 15
"""Each is a trial of the old code and one of the new."""
# By the place of the change: the fewest rounds, and the probability, that show it. To excuse a
# failure takes more than to leave it standing.
_SHOWN = {"both": (3, 0.998), "change": (2, 0.98), "unclear": (2, 0.98)}
_PRESUMED = (2, 0)
"""The old code's passes and failures on a case that the baseline lacks."""
_DEPENDENCIES = re.compile(
    r"(requirements|constraints)[\w.-]*\.(txt|in)|pyproject\.toml|setup\.(py|cfg)|Pipfile|Gemfile"
    r"|package(-lock)?\.json|pnpm-lock\.yaml|environment\.ya?ml|.+\.lockb?"
)
_AGENT_SETTINGS = {
    f"the suite's `{key}`" for key in ("agent", "agents", "timeout_s", "environment")
}


def baseline_commit(baseline: Baseline | None, source: Source, flag: str) -> str:
    """The commit whose code the baseline measured. `flag` is how the user names one instead."""
    if source.head is None:
        raise InputError("the suite is in no git repository with a commit", "commit it")
    other = f"name a commit where the cases passed with {flag}"
    anew = f"{other}, or commit your work and run `goldgate baseline update`"
    if baseline is None:
        raise InputError("this run has no baseline to take the old commit from", other)
    name = f"baseline {baseline.version}"
    if not baseline.commit:
        raise InputError(f"{name} names no commit", anew)
    if baseline.dirty:
        cause = f"{name} was recorded from a dirty tree, with uncommitted changes"
        raise InputError(f"{cause}, so its code is in no commit", anew)
    if commit := source.find(baseline.commit):
        return commit
    cause = f"the commit of {name}, {baseline.commit[:9]}, is not in this"
    if source.git("rev-parse", "--is-shallow-repository") == "true":
        fix = "run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"
        raise InputError(f"{cause} shallow clone", fix)
    raise InputError(f"{cause} repository; it may have been squashed or rebased away", anew)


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
    """In the place of the baseline's."""
    most_trials = 2 * MOST_ROUNDS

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
        if not (suspects := suspects_of(gate)):
            decision.notes.append("No case failed anew, so the control had nothing to run.")
            return None
        evidence, ids = Evidence(), [case.id for case in suspects]
        for case in suspects:
            evidence.rates[case.id] = Rates(count_of(case.before) if case.before else _PRESUMED)
            _, _, trials = next(store.cases(case.position, case.position))
            evidence.know(case.id, map(decode_trial, trials))
        source = source_of(self.suite, self.outputs)
        commit = self.commit or (plan.baseline and plan.baseline.commit)
        try:
            old = Version(self.commit or baseline_commit(plan.baseline, source, "--control-ref"))
            refuse_built_agent(self.suite, source)
            nested = searching(
                replace(plan, baseline=None, scope=nullcontext, inputs=()),
                "control",
                [roster.case(case.position) for case in suspects],
                Versions(self.suite, source, plan.executor, is_loaded=True),
                evidence,
                lambda ids: _alternate(evidence, ids, old),
                lambda _: (0, self.most_trials),
            )
            report = run(replace(nested, purpose=f"control {digest([old.label, ids])}"))
            unseen = [*dict.fromkeys(self._unseen(plan, source, old))]
        except (InputError, OSError) as error:  # The run's own verdict must not be lost to it.
            why = str(error).replace("\n  fix:", ". Fix:")
            decision.warnings.append(f"The control could not be run: {why}.")
            return Control(commit, unclear=ids) if commit else None
        control = Control(old.label)
        found = {case: _finding(evidence, case, old) for case in ids}
        control.change = [case for case in ids if found[case] == "change"]
        unexcused: defaultdict[str, list[str]] = defaultdict(list)
        for case in (case for case in suspects if found[case.id] == "both"):
            if unseen:
                why = f"the control cannot see a change in {first_few(unseen, 3)}"
            elif faults := evidence.new_faults(case.id, old, IN_PLACE):
                why = f"only today's code fails with {first_few(faults, 3)}"
            elif case.edit:
                why = "a new or edited case is not known to have ever passed"
            else:
                control.both.append(case.id)
                continue
            unexcused[why].append(case.id)
        control.unclear = [*filterfalse({*control.change, *control.both}.__contains__, ids)]
        weigh_control(gate, decision, old.label[:9], control.change, control.both)
        decision.notes += _notes(evidence, old, found, unexcused, report)
        return control

    def _unseen(self, plan: Plan, source: Source, old: Version) -> Iterator[str]:
        """What the old code gets from today, and is known or likely to have changed."""
        yield from unseen_parts(self.suite, source, old.label)
        for name in sorted(source.changed_since(old)):
            if _DEPENDENCIES.fullmatch(Path(name).name):
                yield f"the installed libraries, as {name} changed"
        then = (plan.baseline and plan.baseline.code) or {}
        given = {f"the suite's `{key.partition('.')[0]}`" for key in self.suite.overrides}
        for name in sorted({*then, *plan.identity} if then else ()):
            is_setting = name.startswith("the variable ") or name in given & _AGENT_SETTINGS
            if is_setting and then.get(name) != plan.identity.get(name):
                yield f"{name}, which changed"
        folder = self.suite.folder.resolve()
        for name in (name.removeprefix(INPUT) for name in then if name.startswith(INPUT)):
            path = (folder / name).resolve()
            if source.ignores(path) and file_digest(path) not in (then[INPUT + name], "absent"):
                yield f"{name}, which git ignores and which changed"


def _alternate(evidence: Evidence, cases: list[str], old: Version) -> Search[None]:
    while True:
        due = {}
        for case in cases:
            before, now = evidence.count(old, case), evidence.count(IN_PLACE, case)
            if before and now and sum(now) < MOST_ROUNDS and not _finding(evidence, case, old):
                due[case] = old if sum(before) <= sum(now) else IN_PLACE
        if not due:
            return
        # One side at a time, so that no trial waits while the other side is being loaded.
        yield {case: version for case, version in due.items() if version is old} or due


def _finding(evidence: Evidence, case: str, old: Version) -> str | None:
    """`unclear` is for a case that today's code passes after all."""
    counts = [evidence.count(old, case), evidence.count(IN_PLACE, case)]
    rounds = min(sum(each or ()) for each in counts)
    good, bad = evidence.rates[case]
    # What the baseline says of a case that it mostly failed cannot tell the old code from the new.
    chances = Bisection(counts, Rates(good if good[0] > good[1] else (0, 0), bad)).chances
    for (finding, (fewest, sure)), chance in zip(_SHOWN.items(), chances, strict=True):
        if rounds >= fewest and chance >= sure:
            return finding
    return None


def _notes(
    evidence: Evidence,
    old: Version,
    found: dict[str, str | None],
    unexcused: dict[str, list[str]],
    report: Report,
) -> Iterator[str]:
    def those(finding: str | None) -> list[str]:
        return [case for case, each in found.items() if each == finding]

    yield f"The control made {count(evidence.calls, 'more call')}, in run {report.run}."
    for why, cases in unexcused.items():
        yield f"The old code fails {first_few(cases, 5)} too, but that excuses nothing: {why}."
    if passing := those("unclear"):
        yield f"In the control, today's code passed {first_few(passing, 5)} again."
    if unjudged := [case for case in those(None) if evidence.count(old, case) is None]:
        problem = evidence.problems.get(old.label, "")
        yield f"The old code could not be judged on {first_few(unjudged, 5)}: {problem:.300}"
    if report.counts.skipped_trials:
        yield f"The control {report.reasons[0]}."
