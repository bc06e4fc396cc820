"""Tell a flaky case from a broken one, by retrying it while that could change its standing."""

from collections import Counter
from collections.abc import Mapping
from math import ceil, log
from typing import Literal

from goldgate.gate.scores import Marks, Pair, Tally, count_of, graded
from goldgate.stats.evidence import Count, beliefs, case_evidence

Standing = Literal["sound", "open", "flaky", "broken", "unknown"]
"""`sound` has not failed, `open` wants another trial, and `unknown` cannot have one."""

FAILURES_TO_BREAK = 10
"""A new or edited case is broken after this many. No other is called broken in fewer trials."""
FEWEST_AT_HAND = 3
"""The same, where no further trial can be had."""
ALONE, IN_COMPANY = 100, 10
"""The evidence, for each case that is watched, that shows one case broken, or each of several."""

_WATCHED_ABOVE = 0.6
_WORTH_A_RETRY = 0.06
_MOST_TRIALS = 30
_UNGRADED_RETRIES = 2


class Watch:
    """Which cases the baseline can vouch for one by one, and what their trials show."""

    def __init__(self, overall: Tally, left_out: Mapping[Count, int]) -> None:
        self.baseline = Counter(left_out)
        for pair, cases in overall.items():
            if pair.before:
                self.baseline[count_of(pair.before)] += cases
        self.beliefs = beliefs(self.baseline)
        watched = [count for count in self.baseline if count[0] > _WATCHED_ABOVE * sum(count)]
        self.size = sum(self.baseline[count] for count in watched)
        self.steady = not any(all(count) for count in self.baseline)
        """Whether every case did the same in all of its baseline trials."""
        self.most_trials = self._most_trials()
        self.guarded = {
            count
            for count in watched
            if not count[1] or self.evidence(count, (0, self.most_trials)) > ALONE * self.size
        }
        """The baseline counts of the cases that are broken if they stop passing."""

    def evidence(self, before: Count, now: Count) -> float:
        return case_evidence(self.beliefs[before], before[0] / sum(before), now)

    def standing(self, before: Count, marks: Marks, bar: float, fewest: int) -> Standing:
        """Of a guarded case, or with no trials `before`, of a new or edited one."""
        passes, failures = now = count_of(marks)
        trials = passes + failures
        if passes and not failures:
            return "sound"
        if not any(before):
            broken, is_open = not passes and failures >= FAILURES_TO_BREAK, not passes
        else:
            evidence = self.evidence(before, now) / self.size
            lost_most = _lost_most(before, now)
            # A case whose latest trial passed may be recovering, so it gets another.
            shown = evidence > bar and lost_most and trials >= fewest and not graded(marks)[-1][1]
            broken = shown or (not passes and failures >= self.most_trials)
            is_open = not passes or (evidence > _WORTH_A_RETRY * trials and passes < failures + 3)
        if broken:
            return "broken"
        if is_open and trials < self.most_trials and len(marks) - trials <= _UNGRADED_RETRIES:
            return "open"
        return "flaky" if passes else "unknown"

    def _most_trials(self) -> int:
        """A case that fails this often in a row is broken, however little its baseline shows.

        A large set with a short baseline needs more, or some case that passes a fifth of the time
        would get there by chance.
        """
        lucky = sum(
            cases * sum(weight for weight, _, _ in self.beliefs[count]) * 0.2 ** count[0]
            for count, cases in self.baseline.items()
            if not count[1]
        )
        return max(_MOST_TRIALS, ceil(log(1 + lucky / 0.01) / -log(0.8)))


def pooled_losses(overall: Tally, share: float) -> set[Pair]:
    """The cases that many runs together show to be broken, within a share of the false alarms."""
    watch = Watch(overall, {})
    return {
        pair
        for pair in overall
        if (before := count_of(pair.before)) in watch.guarded
        and len(pair.now) >= FEWEST_AT_HAND
        and _lost_most(before, now := count_of(pair.now))
        and watch.evidence(before, now) > ALONE * watch.size / share
    }


def _lost_most(before: Count, now: Count) -> bool:
    return 2 * now[0] * sum(before) < before[0] * sum(now)
