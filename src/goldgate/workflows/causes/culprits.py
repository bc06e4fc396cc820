"""`blame` as an experiment: which cases, since which commit, and the plan that searches them."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil, log2

from goldgate.engine.subsets import Subset
from goldgate.engine.suites import RunOptions, plan_of, written_by_goldgate
from goldgate.errors import InputError, suggest
from goldgate.plurals import first_few
from goldgate.store.queries import list_reports
from goldgate.store.results import CaseReport, Report
from goldgate.suite.suite import Suite
from goldgate.workflows.causes.commits import Blaming, versions_between
from goldgate.workflows.causes.control import baseline_commit, named_commit
from goldgate.workflows.causes.results import Blame, Unexplained
from goldgate.workflows.causes.searches import MOST_TRIALS, Evidence, searching
from goldgate.workflows.causes.versions import Versions, refuse_built_agent, source_of, unseen_parts
from goldgate.workflows.causes.workflow import Workflow, refuse_fixed_agents
from goldgate.workflows.causes.worktrees import Source

# For a dry run: what a steady case takes, and how many bisections a hard one may need.
_TO_NARROW, _TO_SHARE, _MOST_BISECTIONS = 20, 3, 6


def blame(
    suite: Suite, options: RunOptions, good: str | None, cases: Sequence[str]
) -> Workflow[Blame]:
    """Without `cases`, those that got worse in the latest run."""
    refuse_fixed_agents(suite)
    latest = next(iter(list_reports([suite.runs], 1)), None)
    evidence, ids = Evidence(), dict.fromkeys(cases)
    if latest is None and not cases:
        fix = "run `goldgate run` first, or name a case with --case"
        raise InputError("this suite has no finished run", fix)
    for case in latest.cases if latest else ():
        if latest and (case.id in ids if cases else _got_worse(case, latest)):
            ids[case.id] = None
            if case.status == "fail" or case.finding == "broken":
                evidence.know(case.id, case.trials)
    if latest and not ids:
        fix = "name a case with --case, and a commit where it passed with --good"
        raise InputError(f"no case got worse in the latest run, {latest.run}", fix)

    def present(known: set[str]) -> set[str]:
        for case in ids.keys() - known:
            raise InputError(f"the golden set has no case `{case}`", suggest(case, known))
        return {*ids}

    subset = Subset("blame", lambda _, golden: present({case.id for case in golden}))
    reference = latest.baseline_reference if latest else None
    plan = plan_of(suite, replace(options, subset=subset, baseline=reference))
    source = source_of(suite, written_by_goldgate(suite, options.outputs))
    if good is None:
        start = baseline_commit(plan.baseline, source, "--good")
    else:
        start = named_commit(good, source, "--good")
    _check_history(start, suite, source, is_baselines=good is None)
    refuse_built_agent(suite, source)
    assert source.head
    row = versions_between(source, start, source.head)
    result = Blame(start, len(row) - 1)
    row += [source.today] * bool(source.today.patches)
    if unseen := [*dict.fromkeys(unseen_parts(suite, source, start))]:
        result.notes.append(f"blame cannot see a change in {first_few(unseen, 3)}.")

    if latest and (given := {*latest.overrides} - {*plan.origin.overrides}):
        flags = " ".join(f"--set {each}" for each in sorted(given))
        result.notes.append(f"The latest run had {flags}, which this search did not.")

    def finish() -> None:
        done = {case for each in result.culprits for case in each.cases}
        done |= {case for each in result.unexplained for case in each.cases}
        if left := [case for case in ids if case not in done]:
            result.unexplained.append(Unexplained(left, "not_reached"))

    usual = 2 * ceil(log2(len(row))) + _TO_NARROW
    plan = searching(
        replace(plan, trials=1),
        "blame",
        plan.cases,
        Versions(suite, source, plan.executor),
        evidence,
        Blaming(evidence, source, row, result).search,
        lambda position: (_TO_SHARE if position else usual, _MOST_BISECTIONS * MOST_TRIALS),
    )
    return Workflow(plan, evidence, result, finish)


def _got_worse(case: CaseReport, run: Report) -> bool:
    """A new or edited case never passed, as far as is known."""
    if run.baseline is None:
        return case.status == "fail"
    if case.edit or case.finding in ("broken", "failing"):
        return not case.edit
    if any(violation.case == case.id for violation in run.violations):
        return run.verdict == "fail" and case.finding != "known"
    # A slice can fall with no one case shown broken. Its cases that fail now are the best lead.
    is_lead = run.verdict == "fail" and not run.baseline.broken and case.status == "fail"
    return is_lead and case.finding != "known"


def _check_history(good: str, suite: Suite, source: Source, *, is_baselines: bool) -> None:
    fork = source.git("merge-base", good, "HEAD")
    if fork == good:
        return
    cause = f"{good[:9]} is no ancestor of HEAD"
    fix = f"give --good {fork[:9]}, where they parted" if fork else "name an ancestor with --good"
    if not fork and source.git("rev-parse", "--is-shallow-repository") == "true":
        fix = "this clone is shallow; run `git fetch --unshallow`"
    elif is_baselines:
        cause = f"the baseline's commit {cause}; it was squashed, rebased, or is on another branch"
        current = (suite.folder / suite.baselines / "current.json").resolve()
        if recorded := source.git("log", "-1", "--format=%h", "--", str(current)):
            fix = f"give --good {recorded}, which committed this branch's baseline"
    raise InputError(cause, fix)
