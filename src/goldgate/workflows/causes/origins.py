"""Find the commit whose code made a case's trials in the baseline, for a control or for blame.

A baseline's cases may have been accepted at different commits, so each has its own. The recorded
commit may also have had edits on top, or have been squashed away. Then the commit that added the
baseline's file stands in, and the hash of its content tells whether it is the very same code.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from goldgate.baselines.files import Acceptance, Baseline, Head
from goldgate.baselines.provenance import tree_hash
from goldgate.errors import InputError
from goldgate.records import Trial
from goldgate.suite.suite import Suite
from goldgate.system.git import WorkTree
from goldgate.workflows.causes.worktrees import Source
from goldgate.workflows.recording import not_code


class OldCommit(NamedTuple):
    commit: str
    is_exact: bool = True
    """This is False if the commit may differ from the code that made the trials."""
    origin: Head | None = None
    """This is the version or the acceptance that recorded those trials."""


def failing_checks(trials: Iterable[Trial]) -> set[str]:
    return {result.name for trial in trials for result in trial.checks if not result.passed}


def old_commits(
    baseline: Baseline | None,
    failing: Mapping[str, Collection[str]],
    renamed: Mapping[str, str],
    suite: Suite,
    source: Source,
    flag: str,
    *,
    in_history: bool = False,
) -> dict[str, OldCommit]:
    """Return the old commit of each case, given the checks that it fails.

    `renamed` gives a case's id in the baseline, where that differs. `flag` is how the user names a
    commit instead. With `in_history`, an ancestor of HEAD is preferred to a commit that is exact.
    """
    if source.head is None:
        raise InputError("the suite is in no git repository with a commit", "commit it")
    if baseline is None:
        fix = f"name a commit where the cases passed with {flag}"
        raise InputError("this run has no baseline to take the old commit from", fix)

    origins: dict[str, Head] = dict.fromkeys(failing, baseline.base)
    ids = {renamed.get(case, case): case for case in failing}
    for line in baseline.cases():
        if case := ids.get(line.id):
            # A check that kept its trials through an acceptance passed at an older commit.
            heads = [baseline.origin_of(line, name) for name in failing[case]]
            origins[case] = min(heads, key=_age, default=baseline.origin_of(line))

    commits: dict[int, OldCommit] = {}
    for origin in origins.values():
        if id(origin) not in commits:
            commits[id(origin)] = _commit_of(origin, suite, source, flag, in_history)
    return {case: commits[id(origin)] for case, origin in origins.items()}


def _age(head: Head) -> str:
    return head.id if isinstance(head, Acceptance) else ""


def _commit_of(
    origin: Head, suite: Suite, source: Source, flag: str, in_history: bool
) -> OldCommit:
    def content_of(commit: str) -> str | None:
        return tree_hash(suite.folder, WorkTree(commit), not_code(suite))

    recorded = source.find(origin.commit) if origin.commit else None
    if recorded and origin.dirty and (not origin.tree or content_of(recorded) != origin.tree):
        recorded = None
    if recorded and (not in_history or source.git("merge-base", recorded, "HEAD") == recorded):
        return OldCommit(recorded, True, origin)

    is_shallow = source.git("rev-parse", "--is-shallow-repository") == "true"
    if added := _commit_that_added(origin, source):
        content = content_of(recorded) if recorded else origin.tree
        is_exact = content is not None and content_of(added) == content
        # The first commit of a shallow clone only seems to add every file.
        if is_exact or not is_shallow:
            return OldCommit(added, is_exact, origin)
    if recorded:
        return OldCommit(recorded, True, origin)

    name = f"baseline {origin.version}"
    if isinstance(origin, Acceptance):
        name = f"the acceptance {origin.id}"
    fix = f"commit your work with the baseline, or name a commit where the cases passed with {flag}"
    if is_shallow and origin.commit:
        fix = "run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"
        cause = f"the commit of {name}, {origin.commit[:9]}, is not in this shallow clone"
    elif not origin.commit:
        cause = f"{name} names no commit"
    elif origin.dirty:
        cause = f"{name} was recorded from a dirty tree, whose changes are in no commit"
    else:
        cause = f"the commit of {name}, {origin.commit[:9]}, is not in this repository"
    raise InputError(cause, fix)


def _commit_that_added(origin: Head, source: Source) -> str | None:
    place = origin.source.place
    path = (place.folder / f"{origin.stem}.json").resolve()
    log = ["log", "-1", "--format=%H", "--no-renames", "--diff-filter=A", place.commit or "HEAD"]
    return source.git(*log, "--", f":(literal){path}") or None
