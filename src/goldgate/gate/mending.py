"""The gate of `run --failed`, which goes on until each case is shown to be mended or not.

One pass says little of a case that failed only at times. So each case has a sequential test between
two accounts of its new trials: that it passes as it should, and that it is as it was in the failed
run, whose few trials leave its pass rate uncertain. The test ends when one is 20 times likelier.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from goldgate.gate import reasons
from goldgate.gate.policy import Gate, Need
from goldgate.gate.reference import Reference
from goldgate.gate.scores import CaseScores, count_of
from goldgate.gate.verdict import Decision, Gaps
from goldgate.suite.spec import GateSpec

_CONVINCING = 20
_LEAST_TRIALS = 5
_MOST_TRIALS = 60
_MOST_OUTAGES = 1


class EarlierFailure(NamedTuple):
    """This is how a case did in the run that failed."""

    passes: int
    failures: int
    must_mend: bool
    """This is False for a failure that the gate tolerated, which then fails no run here either."""


def is_mended(earlier: EarlierFailure, usual: float, passes: int, failures: int) -> bool | None:
    """Tell from the new trials if a case passes at its `usual` rate again. None if they cannot."""
    evidence = usual**passes * (1 - usual) ** failures
    # The chance of these trials at the earlier rate follows Laplace's rule of succession.
    seen = earlier.passes + earlier.failures + 2
    for index in range(passes):
        evidence /= (earlier.passes + 1 + index) / (seen + index)
    for index in range(failures):
        evidence /= (earlier.failures + 1 + index) / (seen + passes + index)
    if evidence <= 1 / _CONVINCING:
        return False
    if evidence >= _CONVINCING and passes >= _LEAST_TRIALS:
        return True
    return None


def usual_rate(case: CaseScores, earlier: EarlierFailure) -> float:
    """Return the pass rate of the mended case: the baseline's, if it fell far below that."""
    passes, failures = count_of(case.before)
    if passes <= failures or not earlier.must_mend:
        return 1.0
    rate = passes / (passes + failures)
    if earlier.passes / (earlier.passes + earlier.failures) > rate / 2:
        return 1.0
    return rate


class MendingGate(Gate):
    """This gate first tests each earlier failure, and then holds the trials to the baseline."""

    def __init__(
        self,
        cases: Sequence[CaseScores],
        trials: int,
        fields: tuple[str, ...],
        settings: GateSpec,
        reference: Reference | None,
        earlier: Mapping[str, EarlierFailure],
    ) -> None:
        super().__init__(cases, trials, fields, settings, reference)
        self._earlier = earlier
        self._results: dict[int, bool | None] = {}
        """By position, this says if a case is mended."""

    def forecast(self) -> Iterator[tuple[int, int]]:
        for case, (usual, most) in zip(self.cases, super().forecast(), strict=True):
            if self._is_tested(case):
                earlier = self._earlier[case.id]
                rate = usual_rate(case, earlier)
                while usual < _MOST_TRIALS and not is_mended(earlier, rate, usual, 0):
                    usual += 1
                most = max(most, _MOST_TRIALS)
            yield usual, most

    def decide(self, gaps: Gaps) -> Decision:
        decision = super().decide(gaps)
        found: defaultdict[tuple[bool | None, bool], list[reasons.Passes]] = defaultdict(list)
        for position, result in sorted(self._results.items()):
            case = self.cases[position]
            passes, failures = count_of(case.marks[: self.trials_of(case)])
            counts_against = not result and self._earlier[case.id].must_mend
            if not passes and not counts_against:
                continue  # A tolerated case that only fails is no news, and misleads nobody.
            found[result, counts_against].append(reasons.Passes(case.id, passes, passes + failures))
        for (result, counts_against), cases in found.items():
            reason = reasons.Mended(cases, result)
            if result and decision.verdict == "pass" and not self._has_unmended():
                decision.successes.insert(0, reason)
            elif result:
                decision.notes.append(reason)
            elif not counts_against:
                decision.warnings.append(reason)
            elif result is None:
                decision.doubts.append(reason)
            else:
                decision.failures.insert(0, reason)
        self._keep_only_shown_gains(decision)
        # These few cases say nothing of what a run of the whole set could miss.
        decision.sensitivity = None
        return decision

    def _has_unmended(self) -> bool:
        return any(
            not result and self._earlier[self.cases[position].id].must_mend
            for position, result in self._results.items()
        )

    def _keep_only_shown_gains(self, decision: Decision) -> None:
        """Keep a case that passed most of its trials, and is not mended, from reading as fixed."""
        if decision.findings is None:
            return
        unmended = {self.cases[at].id for at, result in self._results.items() if not result}
        fixed = [case for case in decision.findings.fixed if case not in unmended]
        decision.findings.fixed = fixed
        decision.notes = [note for note in decision.notes if not isinstance(note, reasons.Better)]
        if fixed and decision.verdict == "pass":
            decision.notes.append(reasons.Better(fixed))

    def _is_tested(self, case: CaseScores) -> bool:
        """Return False for a case whose outputs are recorded, as no further trial can be had."""
        return case.id in self._earlier and not case.recorded

    def _first_needs(self) -> Iterator[Need]:
        yield from super()._first_needs()
        trials = self.trials
        waiting = [case for case in self.cases if self._is_tested(case)]
        while True:
            waiting = [case for case in waiting if self._needs_a_trial(case, trials)]
            if not waiting:
                return
            trials += 1
            yield Need(waiting, trials)
            for case in waiting:
                case.rounds = trials

    def _needs_a_trial(self, case: CaseScores, trials: int) -> bool:
        """Test the case on its first `trials` trials, and return True if that leaves it open."""
        marks = case.marks[:trials]
        outages = (case.outages & ((1 << trials) - 1)).bit_count()
        passes, failures = count_of(marks)
        if outages <= _MOST_OUTAGES:  # An error that comes back is the agent's own.
            failures -= outages
        earlier = self._earlier[case.id]
        result = is_mended(earlier, usual_rate(case, earlier), passes, failures)
        self._results[case.position] = result
        is_all_graded = len(marks) == trials and None not in marks
        return result is None and is_all_graded and trials < _MOST_TRIALS
