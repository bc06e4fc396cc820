"""The blind judge: one prompt for both arms, which names neither."""

from collections.abc import Mapping

import msgspec

from goldgate.checks.grader import Grader
from goldgate.checks.judged.forms import Score, Scorecard, Scores
from goldgate.checks.judged.judge import Judge
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.skills.report import Evidence
from goldgate.skills.selection import Pairing

CHECK = "criteria"

_INSTRUCTIONS = (
    "You are the judge of an agent's work on a task. Score the work itself: the diff, the result "
    "of any tests, and the final answer where the task asks for one. A claim that the diff does "
    "not bear out earns nothing, and neither does length. The skill is there to score against; "
    "whether the agent mentions it is of no weight."
)


class CriteriaCheck:
    """The check of every trial. With no judge, which is the mock, nothing earns a point."""

    def __init__(
        self, judge: Judge | None, pairings: Mapping[str, Pairing], *, sees_skill: bool
    ) -> None:
        self._sees_skill = sees_skill
        self._judge = judge
        self._pairings = pairings

    def grader(self) -> Grader:
        return Grader(self._check, identity=self._judge.identity if self._judge else "")

    async def _check(self, case: GoldenExample, reply: Reply, value: object) -> CheckResult:
        pairing = self._pairings[case.id]
        criteria = pairing.eval.criteria
        if self._judge is None:
            zeros = {each.name: Score(0, each.max_score, "") for each in criteria.dimensions}
            return CheckResult(0, details=msgspec.to_builtins(Scores(zeros, "")))
        instructions = "\n\n".join(filter(None, [_INSTRUCTIONS, criteria.context]))
        material = _material(pairing, reply)
        if not self._sees_skill:
            del material["skill"]
        judgement = await self._judge.ask(instructions, material, Scorecard(criteria.dimensions))
        marks = judgement.answer
        return CheckResult(
            min(1.0, marks.total / criteria.max_total),
            passed=round(marks.total, 6) >= criteria.pass_threshold,
            reason=marks.overall_reasoning,
            details=msgspec.to_builtins(marks),
            usage=judgement.usage,
            model=judgement.model,
        )


def _material(pairing: Pairing, reply: Reply) -> dict[str, str]:
    evidence = msgspec.convert(reply.trace, Evidence)
    material = {
        "task": pairing.eval.task.strip(),
        "skill": pairing.context,
        "final_answer": reply.text.strip() or "(none)",
        "changes": evidence.diff.rstrip() or "(no file was changed)",
    }
    if evidence.tests and evidence.tests.passed is not None:
        material["test_run"] = f"$ {evidence.tests.command}\n{evidence.tests.output}"
    return material
