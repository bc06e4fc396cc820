"""The cases of the HTML page, as the JSON that its script builds the table from."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from goldgate.records import Reply, Trial
from goldgate.reports import wording
from goldgate.reports.case_blocks import (
    STANDING_TONES,
    failure_reasons,
    input_text,
    output_diff,
    remark,
    standing,
    telling_trial,
)
from goldgate.reports.diffs import diff_lines
from goldgate.reports.outcomes import command
from goldgate.reports.page import Page
from goldgate.reports.wording import clip, printable, value_text
from goldgate.store.results import CaseReport, Report
from goldgate.system.files.json import encode

MOST_CASES = 20_000
_MOST_TRIALS = 30
_MOST_TOOL_CALLS = 100
_RANKS = {word: rank for rank, word in enumerate(STANDING_TONES)}


def encoded_cases(page: Page) -> Iterator[str]:
    """One JSON object a case, which is safe inside a `<script>` element."""
    # The more cases, the less of each long text, so that the file stays one a browser can open.
    describer = _Describer(min(20_000, max(600, 10_000_000 // max(1, len(page.cases)))))
    for case in _worst(page.cases):
        entry = describer.case(case)
        if isinstance(page.data, Report):
            entry["rerun"] = printable(command(page.data, "run", "--only", f"id={case.id}"))
        yield encode(entry).decode().replace("<", "\\u003c")


def _worst(cases: Sequence[CaseReport]) -> Iterator[CaseReport]:
    """All cases, or of too many the worst, without holding them."""
    if len(cases) <= MOST_CASES:
        yield from cases
        return
    sizes = Counter(map(standing, cases))
    room, quotas = MOST_CASES, {}
    for word in _RANKS:
        quotas[word] = min(room, sizes[word])
        room -= quotas[word]
    for case in cases:
        if quotas[word := standing(case)]:
            quotas[word] -= 1
            yield case


def _filled(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, "", [])}


class _Describer:
    def __init__(self, limit: int) -> None:
        self.limit = limit

    def text(self, value: Any) -> str:
        return "" if value is None else printable(clip(value_text(value, indent=2), self.limit))

    def case(self, case: CaseReport) -> dict[str, Any]:
        word, trial = standing(case), telling_trial(case)
        trials = case.trials[:_MOST_TRIALS]
        if trial and trial not in trials:
            trials.append(trial)
        reasons = failure_reasons(trial) if word not in ("pass", "fixed") else []
        return _filled(
            id=self.text(case.id),
            standing=word,
            rank=_RANKS[word],
            tone=STANDING_TONES[word],
            remark=remark(case).text,
            edit=case.edit,
            score=case.score,
            before=case.before.score if case.before else None,
            agent=self.text(case.agent),
            category=self.text(case.category),
            difficulty=self.text(case.difficulty),
            skill=self.text(case.skill),
            scenario=self.text(case.scenario),
            description=self.text(case.description),
            metadata=self.text(case.metadata or None),
            input=self.text(input_text(case, indent=2)),
            expected=list(self.expectations(case)),
            reason=printable(wording.one_line("; ".join(reasons), 200)),
            diff=self.diff(case, trial) if trial else None,
            shown=trials.index(trial) if trial else None,
            trials=[self.trial(one, trials[:index]) for index, one in enumerate(trials)],
            more_trials=len(case.trials) - len(trials) or None,
        )

    def expectations(self, case: CaseReport) -> Iterator[tuple[str, str]]:
        turns = [(f"turn {n}, ", turn.expected) for n, turn in enumerate(case.turns, 1)]
        for lead, expected in [*turns, ("", case.expected)]:
            for key, value in expected.items():
                turned = " (must fail)" if key in case.must_fail else ""
                yield self.text(f"{lead}{key}{turned}"), self.text(value_text(value))

    def diff(self, case: CaseReport, trial: Trial) -> dict[str, Any] | None:
        if not (diff := output_diff(case, trial)):
            return None
        lines = diff_lines(diff.before, diff.after, lines=self.limit // 100, width=self.limit // 2)
        return {"labels": [diff.before_label, diff.after_label], "lines": lines}

    def trial(self, trial: Trial, earlier: Sequence[Trial]) -> dict[str, Any]:
        entry = self.reply(trial)
        twin = next((at for at, other in enumerate(earlier) if other.output == trial.output), None)
        if twin is not None and entry.pop("output", None):
            entry["same_output"] = twin
        checks = [
            _filled(
                name=self.text(f"turn {check.turn}, {check.name}" if check.turn else check.name),
                passed=check.passed,
                score=check.score,
                reason=self.text(check.reason),
            )
            for check in trial.checks
        ]
        return entry | _filled(
            number=trial.number,
            state="ungraded" if trial.score is None else "pass" if trial.passed else "fail",
            score=trial.score,
            error=self.text(trial.error),
            checks=checks,
            turns=[self.reply(turn) for turn in trial.turns],
        )

    def reply(self, reply: Reply) -> dict[str, Any]:
        calls = [
            (self.text(call.name), self.text(value_text(call.arguments)))
            for call in reply.tool_calls[:_MOST_TOOL_CALLS]
        ]
        if len(reply.tool_calls) > len(calls):
            calls.append(("...", f"and {len(reply.tool_calls) - len(calls):,} more"))
        facts = [
            None if reply.latency_s is None else wording.seconds(reply.latency_s),
            reply.usage and wording.tokens(reply.usage),
            reply.usage and f"cost {wording.dollars(reply.usage.cost_usd)}",
            reply.model,
            "cut off at the token limit" if reply.truncated else None,
        ]
        return _filled(
            output=self.text(reply.output),
            reasoning=self.text(reply.reasoning),
            tools=calls,
            facts=self.text(" · ".join(fact for fact in facts if fact)),
        )
