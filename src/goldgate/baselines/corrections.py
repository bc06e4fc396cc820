"""Tell a check that was corrected since a baseline from an agent that got worse."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from goldgate.baselines.files import Baseline
from goldgate.checks.grader import Grader
from goldgate.checks.graders import mean_score
from goldgate.gate.scores import TOLERANCE, CaseScores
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
        """Look at a failed trial. If the corrections alone put it below the baseline's trials of
        its case, those no longer compare, and are dropped."""
        if not self._is_older or not scores.before or trial.score is None:
            return
        if not any(passed or score > trial.score + TOLERANCE for score, passed in scores.before):
            return
        failed = [result for result in trial.checks if not result.passed]
        changed = [result for result in failed if self._passed_before(case, trial, result)]
        if changed and (
            len(changed) == len(failed) or self._was_no_worse(scores, trial.checks, changed)
        ):
            scores.before = ()
            for name in dict.fromkeys(result.name for result in changed):
                self.found.setdefault(name, []).append(case.id)

    def notes(self, decision: Decision) -> Iterator[str]:
        if self._is_older and decision.failures:
            yield (
                "The baseline was recorded by an earlier goldgate, which read a reply's text, "
                "reasoning and tool calls less well. If your agent is unchanged, it is the check "
                "that changed: record the baseline again with `goldgate baseline update`."
            )

    def _passed_before(self, case: GoldenExample, trial: Trial, result: CheckResult) -> bool:
        grader = self._checks(result.name)
        if grader is None or grader.passed_before is None:
            return False
        if result.turn:
            case = replace(case, expected=case.turns[result.turn - 1].expected)
        reply = trial.turns[result.turn - 1] if result.turn else trial
        passed = grader.passed_before(case, reply, case.expected[result.name])
        return passed is not None and passed != (result.name in case.must_fail)

    def _was_no_worse(
        self, scores: CaseScores, results: list[CheckResult], changed: list[CheckResult]
    ) -> bool:
        """For a trial that failed other checks too: whether the baseline has one as bad."""
        then = [CheckResult(1.0, False) if result in changed else result for result in results]
        most = mean_score(self._checks, then) + TOLERANCE
        return any(not passed and score <= most for score, passed in scores.before)
