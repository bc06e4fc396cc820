"""From a change that breaks a case to the few hunks, or lines, that do."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from goldgate.workflows.causes.edits import Edit, by_line
from goldgate.workflows.causes.searches import Evidence, Search, bisect, is_bad
from goldgate.workflows.causes.worktrees import Version

_MOST_CAUSES = 4
_MOST_PRUNED = 24
_Build = Callable[[Sequence[Edit]], Version]


class Guilty(NamedTuple):
    edits: list[Edit]
    reverted: list[Edit]
    """Reverting these edits was seen to mend the case. There may be none."""
    without: Version
    within: Version
    """These two versions differ in those edits alone. The case passes in `without`."""


def narrow(
    evidence: Evidence, case: str, before: Version, after: Version, edits: Sequence[Edit]
) -> Search[Guilty]:
    """`edits` lead from `before`, which is good, to `after`, which is bad."""

    def with_hunks(some: Sequence[Edit]) -> Version:
        return after if len(some) == len(edits) else before.plus(some)

    hunks = yield from _guilty(evidence, case, edits, with_hunks, with_hunks)
    lines = [line for hunk in hunks.edits for line in by_line(hunk)]
    if len(lines) == len(hunks.edits):
        return hunks
    others = _without(edits, hunks.edits)

    def alone(some: Sequence[Edit]) -> Version:
        return with_hunks(hunks.edits) if len(some) == len(lines) else before.plus(some)

    def with_others(some: Sequence[Edit]) -> Version:
        if some and len(some) < len(lines):
            return before.plus([*others, *some])
        return after if some else with_hunks(others)

    found = yield from _guilty(evidence, case, lines, alone, with_others)
    if found.reverted:
        return found
    # Half a hunk of code may fail for a reason of its own, unless its lines are only reworded.
    if found.edits and all(line.old and line.new for line in found.edits):
        return hunks._replace(edits=found.edits)
    return hunks


def _guilty(
    evidence: Evidence,
    case: str,
    edits: Sequence[Edit],
    alone: _Build,
    in_change: _Build,
) -> Search[Guilty]:
    """Find edits that break the case `alone`, until the change mends without them."""

    def reverting(some: Sequence[Edit]) -> Version:
        return in_change(_without(edits, some))

    found: list[Edit] = []
    inseparable: list[Edit] = []
    causes: list[list[Edit]] = []
    while len(causes) < _MOST_CAUSES:
        enough = yield from _enough(evidence, case, _without(edits, found), alone)
        if not enough:
            break
        causes.append((yield from _pruned(evidence, case, enough, alone, bad=True)))
        found, inseparable = found + causes[-1], inseparable + enough
        still_bad = yield from is_bad(evidence, case, reverting(found))
        if still_bad is False:
            # Reverting an earlier cause did not mend it, which is also what a fluke looks like.
            for cause in causes[:-1]:
                if (yield from is_bad(evidence, case, reverting(_without(found, cause)))) is False:
                    found = _without(found, cause)
            return Guilty(found, found, reverting(found), in_change(edits))
        if still_bad is None:  # The rest of the change does not run without them.
            still_bad = yield from is_bad(evidence, case, reverting(inseparable))
            if still_bad is False:
                reverted = yield from _pruned(evidence, case, inseparable, reverting, bad=False)
                return Guilty(found, reverted, reverting(reverted), in_change(edits))
        if still_bad is None:
            break
    return Guilty(found, [], alone([]), alone(found or edits))


def _enough(
    evidence: Evidence, case: str, edits: Sequence[Edit], alone: _Build
) -> Search[list[Edit]]:
    """Find edits that break the case together.

    One bisection finds the last edit that is needed, the next one the last of those before it
    that is needed too, and so on.
    """
    needed: list[Edit] = []
    while edits:
        row = [alone([*edits[:size], *needed]) for size in range(len(edits) + 1)]
        # The whole row is known to end badly, and one edit is mostly enough.
        prior = [len(edits) if needed else 0.05, *[1] * len(edits), 0.05]
        places, _, is_sure = yield from bisect(evidence, case, row, prior=prior)
        if not is_sure or places.stop > len(row):
            return [*edits, *needed] if needed else []
        first = max(places.start, 1) - 1
        needed = [*edits[first : places.stop - 1], *needed]
        edits = edits[:first]
    return needed


def _pruned(
    evidence: Evidence, case: str, edits: list[Edit], version_of: _Build, *, bad: bool
) -> Search[list[Edit]]:
    """Drop each edit without which the version stays bad, or stays good.

    Such an edit is only there because the versions in between would not run.
    """
    size = len(edits) + 1
    while 1 < len(edits) < min(size, _MOST_PRUNED):
        size, stuck = len(edits), []
        for edit in edits:
            if rest := _without(edits, [edit]):
                found = yield from is_bad(evidence, case, version_of(rest))
                if found is bad:
                    edits = rest
                elif found is None:
                    stuck.append(edit)
        # Some edits run only together, such as the two halves of a rename.
        rest = _without(edits, stuck)
        if len(stuck) < 2 or not rest:
            continue
        if (yield from is_bad(evidence, case, version_of(rest))) is bad:
            edits = rest
    return edits


def _without(edits: Sequence[Edit], some: Sequence[Edit]) -> list[Edit]:
    keys = {edit.key for edit in some}
    return [edit for edit in edits if edit.key not in keys]
