"""Tell a check that was corrected since a baseline from an agent that got worse."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from goldgate.baselines.files import Baseline
from goldgate.checks.grader import Grader
from goldgate.gate.scores import CaseScores
from goldgate.gate.verdict import Decision
from goldgate.records import CheckResult, GoldenExample, Trial
from goldgate.suite.check_keys import CHECK_REVISION


class Corrections:
    def __init__(self, baseline: Baseline | None, checks: Callable[[str], Grader | None]) -> None:
        self._is_older = bool(baseline and baseline.check_revision < CHECK_REVISION)
        self._checks = checks
        self.found: dict[str, list[str]] = {}
        """By check, the cases that fail it and might have passed it in the baseline's time."""

    def add(self, scores: CaseScores, case: GoldenExample, trial: Trial) -> None:
        """Look at a failed trial. If the corrections alone could have failed it, the baseline's
        trials of its case no longer compare, and are dropped."""
        if not self._is_older or not any(passed for _, passed in scores.before):
            return
        failed = [result for result in trial.checks if not result.passed]
        if all(self._might_have_passed(case, trial, result) for result in failed):
            scores.before = ()
            for name in dict.fromkeys(result.name for result in failed):
                self.found.setdefault(name, []).append(case.id)

    def notes(self, decision: Decision) -> Iterator[str]:
        if self._is_older and decision.failures:
            yield (
                "The baseline was recorded by an earlier goldgate, which missed some kinds of tool "
                "call and of reasoning in a reply. If your agent is unchanged, it is the check "
                "that changed: record the baseline again with `goldgate baseline update`."
            )

    def _might_have_passed(self, case: GoldenExample, trial: Trial, result: CheckResult) -> bool:
        grader = self._checks(result.name)
        if grader is None or grader.passed_before is None:
            return False
        if result.turn:
            case = replace(case, expected=case.turns[result.turn - 1].expected)
        reply = trial.turns[result.turn - 1] if result.turn else trial
        return grader.passed_before(case, reply, case.expected[result.name])
