"""`blame` as an experiment: which cases, since which commits, and the plan that searches them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import ceil, log2

from goldgate.engine.subsets import Subset
from goldgate.engine.suites import RunOptions, plan_of, written_by_goldgate
from goldgate.errors import InputError, suggest
from goldgate.plurals import first_few
from goldgate.records import GoldenExample
from goldgate.store.queries import latest_run, open_report
from goldgate.store.results import CaseReport, Report
from goldgate.suite.suite import Suite
from goldgate.workflows.causes.commits import Blaming, versions_between
from goldgate.workflows.causes.control import named_commit
from goldgate.workflows.causes.findings import Blame, Unexplained
from goldgate.workflows.causes.origins import OldCommit, failing_checks, old_commits
from goldgate.workflows.causes.searches import MOST_TRIALS, Evidence, Search, searching
from goldgate.workflows.causes.versions import Versions, refuse_built_agent, source_of, unseen_parts
from goldgate.workflows.causes.workflow import Workflow, refuse_fixed_agents
from goldgate.workflows.causes.worktrees import Source

# A dry run counts on these: the trials that a steady case takes to find its hunks, those that a
# further case takes to be tied to the same culprit, and the bisections that a hard one may need.
_TO_NARROW = 20
_TO_SHARE = 3
_MOST_BISECTIONS = 6


def blame(
    suite: Suite,
    options: RunOptions,
    good: str | None,
    cases: Sequence[str],
    run: str | None = None,
) -> Workflow[Blame]:
    """Return the search for these cases, or else for those that got worse in a run.

    `run` is a run's id or the path of its JSON report. The default is the latest run.
    """
    refuse_fixed_agents(suite)
    failed_run = latest_run(suite.runs) if run is None else open_report(suite.runs, run)
    evidence = Evidence()
    failing = _cases_to_explain(failed_run, cases, evidence)

    def present(suite: Suite, golden: Iterable[GoldenExample]) -> set[str]:
        known = {case.id for case in golden}
        for case_id in sorted(failing.keys() - known):
            raise InputError(f"the golden set has no case `{case_id}`", suggest(case_id, known))
        return set(failing)

    reference = None
    renamed = {}
    if failed_run and failed_run.baseline:
        reference, renamed = failed_run.baseline_reference, failed_run.baseline.renamed
    subset = Subset("blame", present, earlier=lambda place: failed_run)
    plan = plan_of(suite, replace(options, subset=subset, baseline=reference))
    source = source_of(suite, written_by_goldgate(suite, options.outputs))
    if good is None:
        starts = old_commits(
            plan.baseline, failing, renamed, suite, source, "--good", in_history=True
        )
    else:
        starts = dict.fromkeys(failing, OldCommit(named_commit(good, source, "--good")))
    commits = list(dict.fromkeys(start.commit for start in starts.values()))
    for commit in commits:
        _check_history(commit, source, is_baselines=good is None)
    refuse_built_agent(suite, source)

    # Each case is searched from the commit of its own trials in the baseline.
    assert source.head
    rows = {commit: versions_between(source, commit, source.head) for commit in commits}
    oldest = max(commits, key=lambda commit: len(rows[commit]))
    result = Blame(oldest, len(rows[oldest]) - 1)
    if source.today.patches:
        for row in rows.values():
            row.append(source.today)

    if unseen := list(dict.fromkeys(unseen_parts(suite, source, oldest))):
        result.notes.append(f"blame cannot see a change in {first_few(unseen, 3)}.")
    for commit in dict.fromkeys(start.commit for start in starts.values() if not start.is_exact):
        result.notes.append(
            f"The code that made the baseline's trials is in no commit of this branch, so the "
            f"search starts at {commit[:9]}, which added them."
        )
    if failed_run and (given := set(failed_run.overrides) - set(plan.origin.overrides)):
        flags = " ".join(f"--set {each}" for each in sorted(given))
        result.notes.append(f"Run {failed_run.run} had {flags}, which this search did not.")

    def search(ids: list[str]) -> Search[None]:
        for commit, row in rows.items():
            own = [case_id for case_id in ids if starts[case_id].commit == commit]
            if suite.tests and own:
                # A test that passes here without the tests before it is spared them everywhere.
                yield dict.fromkeys(own, row[0])
            yield from Blaming(evidence, source, row, result).search(own)

    def expected_trials(position: int) -> tuple[int, int]:
        usual = _TO_SHARE
        if position < len(rows):
            usual = 2 * ceil(log2(len(rows[oldest]))) + _TO_NARROW
        return usual, _MOST_BISECTIONS * MOST_TRIALS

    def finish() -> None:
        result.notes += evidence.notes_on_losses()
        done = {case for each in result.culprits for case in each.cases}
        done |= {case for each in result.unexplained for case in each.cases}
        if left := [case for case in failing if case not in done]:
            result.unexplained.append(Unexplained(left, "not_reached"))

    versions = Versions(suite, source, plan.executor)
    plan = searching(
        replace(plan, trials=1), "blame", plan.cases, versions, evidence, search, expected_trials
    )
    return Workflow(plan, evidence, result, finish)


def _cases_to_explain(
    failed_run: Report | None, named: Sequence[str], evidence: Evidence
) -> dict[str, set[str]]:
    """Return the checks that each case fails, and show the evidence the trials that failed."""
    failing: dict[str, set[str]] = {case_id: set() for case_id in named}
    if failed_run is None:
        if not named:
            fix = "run `goldgate run` first, give a JSON report with --run, or name a --case"
            raise InputError("this suite has no finished run", fix)
        return failing
    for case in failed_run.cases:
        is_wanted = case.id in failing if named else _got_worse(case, failed_run)
        if is_wanted:
            failing[case.id] = failing_checks(case.trials)
            if case.finding == "broken" or (case.status == "fail" and case.finding != "known"):
                evidence.know(case.id, case.trials)
    if not failing:
        fix = "name a case with --case, and a commit where it passed with --good"
        raise InputError(f"no case got worse in run {failed_run.run}", fix)
    return failing


def _got_worse(case: CaseReport, run: Report) -> bool:
    """Return True if the run shows the case worse. A new or edited one may never have passed."""
    if run.baseline is None:
        return case.status == "fail"
    if case.edit or case.finding in ("broken", "failing"):
        return not case.edit
    if any(violation.case == case.id for violation in run.violations):
        return run.verdict == "fail" and case.finding != "known"
    # A slice can fall with no one case shown broken. Its cases that fail now are the best lead.
    is_lead = run.verdict == "fail" and not run.baseline.broken and case.status == "fail"
    return is_lead and case.finding != "known"


def _check_history(good: str, source: Source, *, is_baselines: bool) -> None:
    fork = source.git("merge-base", good, "HEAD")
    if fork == good:
        return
    cause = f"{good[:9]} is no ancestor of HEAD"
    fix = f"give --good {fork[:9]}, where they parted" if fork else "name an ancestor with --good"
    if not fork and source.git("rev-parse", "--is-shallow-repository") == "true":
        fix = "this clone is shallow; run `git fetch --unshallow`"
    elif is_baselines:
        cause = f"the baseline's commit {cause}; it was squashed, rebased, or is on another branch"
    raise InputError(cause, fix)
