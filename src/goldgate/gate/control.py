"""How fresh pairs of trials, one of the old code and one of the new, decide on a failed run.

The two trials of a pair are made in the same minutes, so a provider's bad hour falls on both.
A control can turn a failure into a doubt, but never into a pass.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal

from goldgate.gate import reasons
from goldgate.gate.policy import Gate
from goldgate.gate.scores import CaseScores, count_of, graded, status_of
from goldgate.gate.verdict import Decision, fails_without, is_confirmed, new_crashes
from goldgate.stats.bisection import Bisection, Rates
from goldgate.stats.evidence import Count, set_evidence

Outcome = Literal["both", "change", "neither"]
"""Both sides fail the case, only today's code does, or today's code passes it after all."""

MOST_PAIRS = 15
"""One case gets at most this many pairs of trials."""
# For each outcome: the fewest pairs, and the probability, that show it. To excuse a failure takes
# more than to leave it standing.
_SHOWN: dict[Outcome, tuple[int, float]] = {
    "both": (3, 0.998),
    "change": (2, 0.98),
    "neither": (2, 0.98),
}
_CONVINCING = 10
_PRESUMED = (2, 0)
"""The old code's passes and failures on a case that the baseline lacks."""


def suspects_of(gate: Gate, decision: Decision) -> list[CaseScores]:
    """Return the cases that a failed run's verdict rests on.

    A replayed case is none. It failed on the baseline's own replies, so no provider is to blame.
    """
    named = _crashed(gate, decision)
    named |= {case for _, case, _ in gate.breaches.never_fail | gate.breaches.new}
    if decision.findings:
        named.update(decision.findings.broken, decision.findings.failing)
    drops = {drop.key for drop in gate.moves.drops if is_confirmed(gate, drop)}

    def is_suspect(case: CaseScores) -> bool:
        now = case.marks[: case.rounds]
        if case.id in named:
            return True
        if not gate.reference:
            return status_of(graded(now)) == "fail"
        if not gate.misses and drops.isdisjoint(gate.slices_of(case)):
            return False
        passes, failures = count_of(now)
        passed, failed = count_of(case.before) if case.before else _PRESUMED
        return failures * passed > failed * passes

    return [case for case in gate.cases if not case.is_replayed and is_suspect(case)]


def _crashed(gate: Gate, decision: Decision) -> set[str]:
    """Return the cases whose crashes failed the run. A later trial that passes excuses none."""
    if any(isinstance(reason, reasons.Crashed) for reason in decision.failures):
        return {case.id for case in new_crashes(gate)}
    return set()


class Pairs:
    """This says which suspects need another pair of trials, and what the pairs so far show."""

    def __init__(
        self,
        gate: Gate,
        decision: Decision,
        suspects: Sequence[CaseScores],
        counts: Callable[[str], tuple[Count | None, Count | None]],
        by_loss: Mapping[str, Rates] | None = None,
    ) -> None:
        """`counts` gives a case's passes and failures in the control, for the old code and the
        new. They are None for a side that cannot be judged on it.

        Where `counts` goes only by what a known failure has lost, `by_loss` has that case's rates.
        """
        self._gate = gate
        self._decision = decision
        self._counts = counts
        self._rates = {}
        for case in suspects:
            good = count_of(case.before) if case.before else _PRESUMED
            bad = count_of(case.marks[: gate.trials_of(case)])
            if by_loss and case.id in by_loss:
                good, bad = by_loss[case.id]
            # What a baseline says of a case that it mostly failed cannot tell old code from new.
            if good[0] <= good[1]:
                good = (0, 0)
            self._rates[case.id] = Rates(good, bad)
        self._stands_without: dict[frozenset[str], bool] = {}

    def outcome(self, case: str) -> Outcome | None:
        chances = Bisection(self._counts(case), self._rates[case]).chances
        for (outcome, (fewest, sure)), chance in zip(_SHOWN.items(), chances, strict=True):
            if self._pairs(case) >= fewest and chance >= sure:
                return outcome
        return None

    def due(self) -> list[str]:
        """Return the cases that need a further trial.

        Each is first tried until its own outcome is clear. If no single case then settles the
        run, they go on together, since a slight decline of many shows only in their sum.
        """
        outcomes = {case: self.outcome(case) for case in self._rates}
        possible = [case for case in outcomes if self._can_go_on(case)]
        begun = [case for case in possible if self._pairs(case) < sum(self._counts(case)[0] or ())]
        if begun:
            return begun
        undecided = [case for case in possible if outcomes[case] is None]
        if undecided or "change" in outcomes.values():
            return undecided
        both = {case for case in outcomes if outcomes[case] == "both"}
        if self._old_does_better() or not self._stands(both):
            return []
        return [case for case in possible if case not in both]

    def weigh(self, commit: str, both: Sequence[str], unexcused: Collection[str]) -> None:
        """Have the decision take in the pairs.

        `both` lists the cases that the old code fails in the same way. `unexcused` has those for
        which the control shows nothing, whatever the old code did.
        """
        decision = self._decision
        change = [case for case in self._rates if self.outcome(case) == "change"]
        if change:
            decision.failures.append(reasons.ChangeBroke(change, commit))
        elif self._old_does_better():
            decision.failures.append(reasons.OldCodeDoesBetter(commit, *self._totals()))
        elif not decision.firm and not self._stands({*both, *self._alike(unexcused)}):
            decision.notes.append(reasons.WithoutControl(decision.failures))
            decision.failures = []
            if both:
                decision.doubts.insert(0, reasons.OldCodeFailsToo(list(both), commit, True))
            else:
                decision.doubts.insert(0, reasons.PairsAlike(commit, *self._totals()))
            return
        if both:
            decision.notes.append(reasons.OldCodeFailsToo(list(both), commit, False))

    def _alike(self, unexcused: Collection[str]) -> set[str]:
        """Return the suspects whose pairs ran to their end without telling the sides apart."""
        crashed = _crashed(self._gate, self._decision)
        broken = {self._gate.cases[position].id for position in self._gate.standings.broken}
        alike = set()
        for case in self._rates:
            old, new = self._counts(case)
            if old is None or new is None or case in unexcused or case in crashed:
                continue
            if case in broken and 2 * new[0] <= old[0]:
                continue  # The pairs agree with the run that it lost most of its passes.
            if self.outcome(case) == "neither" or self._pairs(case) >= MOST_PAIRS:
                alike.add(case)
        return alike

    def _stands(self, excused: Collection[str]) -> bool:
        key = frozenset(excused)
        if key not in self._stands_without:
            self._stands_without[key] = not key or fails_without(self._gate, key)
        return self._stands_without[key]

    def _can_go_on(self, case: str) -> bool:
        old, new = self._counts(case)
        return old is not None and new is not None and sum(new) < MOST_PAIRS

    def _pairs(self, case: str) -> int:
        return min(sum(side or ()) for side in self._counts(case))

    def _judged(self) -> list[tuple[Count, Count]]:
        counts = (self._counts(case) for case in self._rates)
        return [(old, new) for old, new in counts if old and new]

    def _old_does_better(self) -> bool:
        samples = []
        for sides in self._judged():
            old, new = ([1.0] * passes + [0.0] * failures for passes, failures in sides)
            samples.append(((old, new), 1))
        return set_evidence(samples) >= _CONVINCING

    def _totals(self) -> tuple[int, int, int]:
        """Return the number of pairs, the old code's passes and the new code's."""
        judged = self._judged()
        pairs = sum(sum(new) for _, new in judged)
        return pairs, sum(old[0] for old, _ in judged), sum(new[0] for _, new in judged)
