"""The cases of the HTML page, as the JSON that its script draws them from.

An entry is one case. It has a side for each run that the page shows, and a side has trials.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from goldgate.gate.scores import DEFAULT_AGENT, STANDARD_FIELDS, field_value, label
from goldgate.records import CheckResult, Reply, Trial
from goldgate.reports import wording
from goldgate.reports.case_blocks import (
    STANDING_TONES,
    failure_reasons,
    input_text,
    remark,
    standing,
    telling_trial,
)
from goldgate.reports.failing_steps import failing_turn, output_at, steps_of, wanted_output
from goldgate.reports.failures import CONTROL_LIMIT, marker_line
from goldgate.reports.page import SUITE_LABEL, Page, Tone, within
from goldgate.reports.wording import command, one_line, printable, value_text
from goldgate.store.results import CaseReport, Control, Report
from goldgate.system.files.json import encode
from goldgate.traces.transcript import Step, transcript

MOST_CASES = 20_000
MOST_BYTES = 100_000_000
"""Once the entries are this large, the others have only what their rows show."""

Entry = dict[str, Any]
_Sides = Sequence[CaseReport | None]
_BETWEEN_SIDES: dict[str, Tone] = {
    "worse": "bad",
    "better": "good",
    "differs": "warn",
    "same": "dim",
    "edited": "dim",
    "unpaired": "dim",
}
_ROW_CHARACTERS = 200


def in_script(value: Any) -> str:
    """JSON that is safe inside a `<script>` element."""
    return encode(value).decode().replace("<", "\\u003c")


def shown(value: Any) -> str:
    return "" if value is None else printable(value_text(value, indent=2))


def filled(**values: Any) -> Entry:
    return {name: value for name, value in values.items() if value not in (None, "", [], {})}


class CaseEntries:
    """Iterating gives each entry's JSON, the worst first."""

    def __init__(self, page: Page, suite: str = "", first_group: int = 1) -> None:
        self._page, self._suite = page, suite
        self._report = report = page.data if isinstance(page.data, Report) else None
        sliced = [part.field for part in report.slices] if report else []
        sliced += [marker.field for marker in report.markers] if report else []
        fields = dict.fromkeys([*STANDARD_FIELDS, "scenario", *sliced])
        self._fields = [field for field in fields if field != "overall"]
        self._sliced_by_agent = "agent" in sliced
        self._groups: dict[str, list[int]] = defaultdict(list)
        for number, group in enumerate(report.groups if report else (), first_group):
            for case_id in group.cases:
                self._groups[case_id].append(number)
        control = report and report.control
        findings = ("change", "both", "unclear") if control else ()
        self._control = {each: name for name in findings for each in getattr(control, name)}
        self._standings = _between_sides([cases for _, cases in page.sides])
        self.total = len(self._standings) if page.sides else len(page.cases)

    def head(self) -> Entry:
        """What the entries share."""
        report, tones = self._report, _BETWEEN_SIDES if self._page.sides else STANDING_TONES
        return filled(
            total=self.total,
            tones=tones,
            sides=[shown(name) for name, _ in self._page.sides],
            groups=[
                {"summary": shown(each.summary), "size": len(each.cases), "first": self._id(first)}
                for each in (report.groups if report else ())
                for first in each.cases[:1] or [""]
            ],
            markers=[
                {"text": shown(marker_line(each)), "to": within(shown(self._suite), to)}
                for each in (report.markers if report else ())
                for to in [{f"by.{each.field}": shown(each.value)}]
            ],
            control=report and report.control and _control_note(report.control),
            limits={"cases": MOST_CASES, "megabytes": MOST_BYTES // 1_000_000},
        )

    def __iter__(self) -> Iterator[str]:
        return self.at_most(MOST_CASES, MOST_BYTES)

    def at_most(self, cases: int, room: int) -> Iterator[str]:
        for word, sides in self._paired() if self._page.sides else _worst(self._page.cases, cases):
            encoded = in_script(self.entry(word, sides, whole=room > 0))
            room -= len(encoded)
            yield encoded

    def entry(self, word: str, sides: _Sides, *, whole: bool = True) -> Entry:
        case = max(filter(None, reversed(sides)), key=lambda each: bool(each.expected))
        entry = filled(
            id=self._id(case.id),
            standing=word,
            edit=None if self._page.sides else case.edit,
            labels=self._labels(case),
            input=_in_row(input_text(case)),
            groups=self._groups.get(case.id),
            control=self._control.get(case.id),
            sides=[each and _side(each, whole) for each in sides],
        )
        if not whole:
            return entry | {"cut": True}
        unsaid = not case.trials or (case.turns and not case.trials[0].replied)
        can_rerun = self._report and self._report.suite
        return entry | filled(
            description=shown(case.description),
            metadata=shown(case.metadata or None),
            user=[(shown(k), shown(value_text(v))) for k, v in (case.simulated_user or {}).items()],
            asked=shown(input_text(case, indent=2)) if unsaid else None,
            expected=[*_expectations(case)],
            reference=None if self._page.sides else _reference(case),
            rerun=self._rerun(case) if can_rerun else None,
        )

    def _id(self, case_id: str) -> str:
        return shown(within(self._suite, {"case": case_id})["case"])

    def _rerun(self, case: CaseReport) -> str:
        assert self._report
        return printable(command(self._report, "run", "--only", f"id={case.id}"))

    def _labels(self, case: CaseReport) -> dict[str, str]:
        example = case.example()
        values = {field: label(field_value(example, field)) for field in self._fields}
        if self._suite:
            values[SUITE_LABEL] = self._suite
        if self._sliced_by_agent:
            values["agent"] = case.agent or DEFAULT_AGENT
        return {shown(field): shown(value) for field, value in values.items() if value is not None}

    def _paired(self) -> Iterator[tuple[str, _Sides]]:
        ranks = [*_BETWEEN_SIDES]
        ids = sorted(self._standings, key=lambda each: ranks.index(self._standings[each]))
        width = len(self._page.sides)
        found: dict[str, list[CaseReport | None]] = {id: [None] * width for id in ids[:MOST_CASES]}
        for index, (_, cases) in enumerate(self._page.sides):
            for case in cases:
                if case.id in found:
                    found[case.id][index] = case
        return ((self._standings[id], sides) for id, sides in found.items())


class SuitesEntries:
    """The entries of several suites as one list. The suites share a page's limits evenly."""

    def __init__(self, suites: Sequence[tuple[str, Page]]) -> None:
        self._parts: list[CaseEntries] = []
        self._head: Entry = {}
        for name, page in suites:
            part = CaseEntries(page, name, len(self._head.get("groups", ())) + 1)
            for key, value in part.head().items():
                is_summed = key in ("total", "groups", "markers") and key in self._head
                self._head[key] = self._head[key] + value if is_summed else value
            self._parts.append(part)
        self._head.pop("control", None)  # Each suite has its own commit.
        self.total: int = self._head["total"]

    def head(self) -> Entry:
        return self._head

    def __iter__(self) -> Iterator[str]:
        share = len(self._parts)
        for part in self._parts:
            yield from part.at_most(MOST_CASES // share, MOST_BYTES // share)


def _control_note(control: Control) -> str:
    note = f"The suspect cases were also run on commit {control.commit[:9]}."
    return f"{note} {CONTROL_LIMIT}" if control.both or control.unclear else note


def _between_sides(sides: Sequence[Iterable[CaseReport]]) -> dict[str, str]:
    """By id, how a case's scores differ between the sides."""
    scores: dict[str, list[float]] = defaultdict(list)
    hashes: dict[str, str] = {}
    edited = set()
    for case in chain(*sides):
        scores[case.id] += [] if case.score is None else [round(case.score, 6)]
        own = case.true_hashes() if case.expected or case.turns else None
        if own and hashes.setdefault(case.id, own) != own:
            edited.add(case.id)

    def word(own: list[float]) -> str:
        if len(own) < len(sides):
            return "unpaired"
        if len(set(own)) == 1:
            return "same"
        return "differs" if len(own) > 2 else "worse" if own[1] < own[0] else "better"

    return {id: "edited" if id in edited else word(own) for id, own in scores.items()}


def _worst(cases: Sequence[CaseReport], room: int) -> Iterator[tuple[str, _Sides]]:
    """All cases, or of too many the worst, in a few passes and without holding them."""
    sizes = Counter(map(standing, cases))
    quotas = {}
    for word in STANDING_TONES:
        quotas[word] = min(room, sizes[word])
        room -= quotas[word]
    for tones in (("bad",), ("warn", "dim"), ("good",)):
        due = Counter({word: n for word, n in quotas.items() if STANDING_TONES[word] in tones})
        left = due.total()
        for case in cases if left else ():
            if due[word := standing(case)]:
                due[word] -= 1
                yield word, [case]
                if not (left := left - 1):
                    break


def _in_row(text: str) -> str:
    return printable(one_line(text, _ROW_CHARACTERS))


def _expectations(case: CaseReport) -> Iterator[tuple[str, str]]:
    turns = [(f"turn {n}, ", turn.expected) for n, turn in enumerate(case.turns, 1)]
    for lead, expected in [*turns, ("", case.expected)]:
        for key, value in expected.items():
            turned = " (must fail)" if key in case.must_fail else ""
            parts = value.items() if isinstance(value, dict) else ()
            text = "; ".join(f"{name}: {encode(part).decode()}" for name, part in parts)
            yield shown(f"{lead}{key}{turned}"), shown(text or value_text(value))


def _side(case: CaseReport, whole: bool) -> Entry:
    trial = telling_trial(case)
    fails = trial and not trial.passed
    return filled(
        status=case.status,
        remark=remark(case).text,
        score=case.score,
        before=case.before and case.before.score,
        output=trial and _in_row(Reply(output_at(trial, failing_turn(case, trial))).text),
        reason=_in_row("; ".join(failure_reasons(trial))) if fails else None,
        failed=sorted({shown(c.name) for t in case.trials for c in t.checks if not c.passed}),
        shown=next((at for at, each in enumerate(case.trials) if each is trial), None),
        trials=_trials(case) if whole else None,
    )


def _trials(case: CaseReport) -> list[Entry]:
    trials = [_trial(case, trial) for trial in case.trials]
    firsts: dict[bytes, int] = {}
    for index, trial in enumerate(trials if len(trials) > 1 else ()):
        if (first := firsts.setdefault(encode(trial["steps"]), index)) != index:
            trial["steps"] = first  # Retries often repeat one another.
    return trials


def _reference(case: CaseReport) -> Entry | None:
    """What to set beside the case's trials: the baseline's, or else the output that is expected."""
    before, trial = case.before, telling_trial(case)
    if before and before.trial:
        return _trial(case, before.trial) | {"title": "Baseline"}
    last = max(1, len(case.turns), len(trial.turns) if trial else 0)
    wanted = trial and wanted_output(case, trial)
    if before and before.output is not None and not (wanted and (wanted.turn or last) < last):
        step = _step(Step("assistant", last, before.output))
        state = "pass" if before.passed else "fail"
        return {"title": "Baseline", "state": state, "steps": [step], "partial": True}
    if wanted:
        step = _step(Step("assistant", wanted.turn or last, wanted.expected))
        return {"title": "Expected", "steps": [step], "partial": True}
    return None


def _trial(case: CaseReport, trial: Trial) -> Entry:
    steps = transcript(case, trial)
    thoughts = [reply.reasoning for reply in trial.turns or [trial]]
    facts = [
        None if trial.latency_s is None else wording.seconds(trial.latency_s),
        trial.first_token_s and f"first token after {wording.seconds(trial.first_token_s)}",
        trial.usage and wording.tokens(trial.usage),
        trial.usage and f"cost {wording.dollars(trial.usage.cost_usd)}",
        trial.model,
        "cut off at the token limit" if trial.truncated else None,
    ]
    return {"steps": [*map(_step, steps)]} | filled(
        number=trial.number,
        state="ungraded" if trial.score is None else "pass" if trial.passed else "fail",
        score=trial.score,
        error=shown(trial.error),
        checks=[_check(check, steps) for check in trial.checks],
        reasoning=[*map(shown, thoughts)] if any(thoughts) else None,
        facts=shown(" · ".join(str(fact) for fact in facts if fact)),
        final=shown(trial.state),
        changes=shown(trial.diff),
    )


def _check(check: CheckResult, steps: Sequence[Step]) -> Entry:
    return filled(
        name=shown(check.name),
        turn=check.turn,
        passed=check.passed,
        score=check.score if check.score % 1 else None,
        reason=shown(check.reason),
        at=steps_of(check, steps),
    )


def _step(step: Step) -> Entry:
    parts: Mapping[str, Any]
    if call := step.call:
        result = None if call.result is None else shown(call.result) or "(empty)"
        arguments = shown(value_text(call.arguments))
        parts = filled(
            name=shown(call.name), text=arguments, result=result, error=shown(call.error)
        )
    elif step.documents:
        parts = {"documents": [[shown(each.id), shown(each.text)] for each in step.documents]}
    else:
        parts = filled(text=shown(step.content), json=not isinstance(step.content, str) or None)
    return {"kind": step.kind, "turn": step.turn, **parts}
