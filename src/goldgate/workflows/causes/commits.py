"""The search for each case's culprit: its commit, its hunks, and the other cases that it broke."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from goldgate.plurals import count
from goldgate.system.redaction import redact
from goldgate.workflows.causes.edits import Edit, carried_over, with_renames
from goldgate.workflows.causes.findings import Blame, Culprit, Hunk, Reason, Unexplained
from goldgate.workflows.causes.hunks import Guilty, narrow
from goldgate.workflows.causes.searches import Change, Evidence, Search, bisect, is_bad, together
from goldgate.workflows.causes.worktrees import Source, Version

_SAME_CULPRIT = 0.95
_MOST_DIFF_LINES = 40


def versions_between(source: Source, good: str, tip: str) -> list[Version]:
    """List `good` and the commits after it. A merged branch is its merge commit here."""
    listed = source.git("rev-list", "--parents", "--ancestry-path", f"{good}..{tip}") or ""
    parents = {commit: rest for commit, *rest in map(str.split, listed.splitlines())}
    commits = [tip]
    while commits[-1] in parents:  # `good` itself may have been merged in.
        commits.append(next(p for p in parents[commits[-1]] if p in parents or p == good))
    return [Version(commit) for commit in reversed(commits)]


class _Place(NamedTuple):
    """This has the last good version, and those that may be the first bad one."""

    before: Version
    suspects: Sequence[Version]
    probability: float


class Blaming:
    """This fills in the result as it goes, so that a search which is stopped keeps what it has."""

    def __init__(
        self, evidence: Evidence, source: Source, row: list[Version], result: Blame
    ) -> None:
        self._evidence, self._source, self._row, self._result = evidence, source, row, result

    def search(self, cases: list[str]) -> Search[None]:
        evidence, today = self._evidence, self._row[-1]
        # With no run to go by, today's code shows which failure is to be looked for.
        unknown = [case for case in cases if not any(evidence.rates[case].bad)]
        if due := {case: today for case in unknown if evidence.count(today, case) == (0, 0)}:
            yield due
        for case in unknown:
            evidence.take_as_bad(case, today)
        pending = sorted(cases, key=self._fall, reverse=True)
        while pending:
            explained = yield from self._explain(pending[0], pending[1:])
            pending = [case for case in pending if case not in explained]

    def _fall(self, case: str) -> float:
        """Return how far a case fell. The furthest tells versions apart in the fewest trials."""
        good, bad = (
            (passes + 1) / (passes + fails + 2) for passes, fails in self._evidence.rates[case]
        )
        return good - bad

    def _explain(self, case: str, others: list[str]) -> Search[set[str]]:
        evidence, row = self._evidence, self._row
        change = yield from bisect(evidence, case, row)
        while place := _place_in(row, change):
            place = yield from self._inside_merges(case, place)
            edits = self._edits(place.before, place.suspects[-1])
            guilty = yield from narrow(evidence, case, place.before, place.suspects[-1], edits)
            # The hunks' trials bear on the commit too, and may have cleared it.
            earlier, change = change, (yield from bisect(evidence, case, row))
            if not change.is_sure or change.places != earlier.places:
                continue
            if mended := (yield from self._mended(case, row[change.places.stop - 1 :], guilty)):
                row = row[row.index(mended) :]
                change = yield from bisect(evidence, case, row)
                continue
            share = change.probability / earlier.probability
            place = place._replace(probability=min(1.0, place.probability * share))
            return (yield from self._convict(case, others, place, guilty))
        return (yield from self._acquit(case, others, row, change))

    def _mended(self, case: str, row: list[Version], guilty: Guilty) -> Search[Version | None]:
        """Find a good version after the bad first one: today's, or one that undid a guilty line.

        A bisection takes a case to stay broken, and so may find a break that is over.
        """
        names = [edit.final_path for edit in guilty.edits]
        undoing = _lines([edit.reversed() for edit in guilty.edits])
        for old, new in reversed([*pairwise(row)]):
            assert old.commit and new.commit
            is_due = new is row[-1]
            if names and not is_due:
                is_due = bool(undoing & _lines(self._source.edits(old.commit, new.commit, names)))
            if is_due and (yield from is_bad(self._evidence, case, new)) is False:
                return new
        return None

    def _inside_merges(self, case: str, place: _Place) -> Search[_Place]:
        """A merge stays the culprit where its branch alone is not bad, or was so from its start."""
        while len(place.suspects) == 1 and not place.suspects[0].patches:
            merge = place.suspects[0]
            parents = (self._source.git("rev-parse", f"{merge.commit}^@") or "").split()
            if len(parents) != 2 or place.before.commit not in parents:
                break
            fork = self._source.git("merge-base", *parents)
            if not fork:
                break
            other = parents[1] if parents[0] == place.before.commit else parents[0]
            branch = versions_between(self._source, fork, other)
            change = yield from bisect(self._evidence, case, branch)
            inner = _place_in(branch, change)
            if not inner:
                break
            place = inner._replace(probability=inner.probability * place.probability)
        return place

    def _edits(self, old: Version, new: Version) -> list[Edit]:
        assert old.commit and new.commit
        if not new.patches:
            return with_renames(self._source.edits(old.commit, new.commit))
        names = self._source.changed_since(old) | {edit.path for edit in new.patches[0]}
        return with_renames(self._source.edits_since(old.commit, names))

    def _convict(
        self, case: str, others: list[str], place: _Place, guilty: Guilty
    ) -> Search[set[str]]:
        suspects = self._authors(place, guilty.edits)
        commit = None if suspects[0].patches else suspects[0].commit
        named = {(edit.path, edit.start + n) for edit in guilty.edits for n in (0, len(edit.old))}
        along = [
            edit
            for edit in guilty.reverted
            if named.isdisjoint((edit.path, edit.start + n) for n in range(len(edit.old) + 1))
        ]
        subject = ""
        if commit:
            subject = self._source.git("log", "-1", "--format=%s", commit) or ""
        candidates = []
        if len(suspects) > 1:
            candidates = [each.commit for each in suspects if each.commit and not each.patches]
        culprit = Culprit(
            cases=[case],
            commit=commit,
            probability=round(min(place.probability / len(suspects), 0.9999), 4),
            hunks=list(_hunks(guilty.edits)),
            subject=redact(subject),
            candidates=candidates,
            confirmed=bool(guilty.reverted),
            reverted_with=list(_hunks(along)),
        )
        self._result.culprits.append(culprit)
        if guilty.reverted and (mended := self._reverted_today(place.suspects[-1], guilty)):
            still_bad = yield from is_bad(self._evidence, case, mended)
            if still_bad is not None:
                culprit.fixes_today = not still_bad
        pair = [guilty.without, guilty.within]
        alike = yield from together(
            {
                each: bisect(self._evidence, each, pair, sure=_SAME_CULPRIT, only=1)
                for each in others
            }
        )
        culprit.cases += [each for each, change in alike.items() if change.is_at(1)]
        self._join_if_known(culprit)
        return {*culprit.cases}

    def _join_if_known(self, latest: Culprit) -> None:
        """List a culprit once, even if cases that start from different commits each lead to it."""
        for earlier in self._result.culprits[:-1]:
            if replace(latest, cases=earlier.cases, probability=earlier.probability) == earlier:
                earlier.cases += latest.cases
                earlier.probability = min(earlier.probability, latest.probability)
                self._result.culprits.pop()
                return

    def _authors(self, place: _Place, guilty: list[Edit]) -> Sequence[Version]:
        """Of commits that trials cannot tell apart, return those that wrote a guilty line."""
        if len(place.suspects) == 1:
            return place.suspects
        lines = _lines(guilty)
        steps = pairwise([place.before, *place.suspects])
        authors = [new for old, new in steps if lines & _lines(self._edits(old, new))]
        return authors or place.suspects

    def _reverted_today(self, culprit: Version, guilty: Guilty) -> Version | None:
        if culprit == self._row[-1]:
            return guilty.without
        assert culprit.commit
        names = {edit.final_path for edit in guilty.reverted}
        later = self._source.edits_since(culprit.commit, names)
        reverts = []
        for edit in guilty.reverted:
            revert = carried_over(edit.reversed(), later)
            if revert is None:
                return None
            reverts.append(revert)
        return self._row[-1].plus(reverts)

    def _acquit(
        self, case: str, others: list[str], row: list[Version], change: Change
    ) -> Search[set[str]]:
        """No version is the culprit. What holds for one case is likely to hold for the others."""
        places = change.places
        reason: Reason = "cannot_tell"
        detail, cases = "", [case]
        if change.is_at(0) or change.is_at(len(row)):
            if places.start:
                reason, end = "passes_today", row[-1]
            else:
                reason, end = "old_code_fails", row[0]
            bad = yield from together({each: is_bad(self._evidence, each, end) for each in others})
            cases += [each for each in others if bad[each] is (not places.start)]
        elif change.is_sure:
            end = row[-1] if places.stop > len(row) else row[0]
            name = "today's code" if end is row[-1] else f"the good commit {end.label[:9]}"
            problem = self._evidence.problems.get(end.label, "too many versions do not run")
            detail = f"{name} cannot be judged in a checkout: {problem:.300}"
            if not self._evidence.loads(end):
                cases += others
        else:
            detail = "it is too noisy to tell"
            if 0 < places.start < len(row):
                likeliest = row[places.start]
                name = "the uncommitted edits" if likeliest.patches else likeliest.label[:9]
                detail += f"; the likeliest is {name}, at {change.probability:.2f}"
        for earlier in self._result.unexplained:
            if (earlier.reason, earlier.detail) == (reason, redact(detail)):
                earlier.cases += cases
                break
        else:
            self._result.unexplained.append(Unexplained(cases, reason, redact(detail)))
        return {*cases}


def _place_in(row: Sequence[Version], change: Change) -> _Place | None:
    start, stop = change.places.start, change.places.stop
    if change.is_sure and start > 0 and stop <= len(row):
        return _Place(row[start - 1], row[start:stop], change.probability)
    return None


def _lines(edits: Sequence[Edit]) -> set[tuple[str, bool, bytes]]:
    return {
        (edit.path, is_new, line)
        for edit in edits
        for is_new, lines in ((False, edit.old), (True, edit.new))
        for line in lines
        if line.strip()
    }


def _hunks(edits: Sequence[Edit]) -> Iterator[Hunk]:
    for edit in sorted(edits, key=lambda edit: (edit.path, edit.start, edit.new_start)):
        rows = [
            sign + line.decode(errors="replace").rstrip("\r\n")
            for sign, lines in (("-", edit.old), ("+", edit.new))
            for line in lines
        ]
        if edit.is_move:
            rows = [f"renamed from {edit.path}"]
        elif edit.modes and edit.old == edit.new:
            rows = ["mode {} -> {}".format(*(mode or "absent" for mode in edit.modes))]
        elif any("\0" in row for row in rows):
            rows = ["a binary file"]
        elif len(rows) > _MOST_DIFF_LINES:
            rows[_MOST_DIFF_LINES:] = [f"and {count(len(rows) - _MOST_DIFF_LINES, 'more line')}"]
        yield Hunk(edit.final_path, edit.new_start + 1, redact("\n".join(rows)))
