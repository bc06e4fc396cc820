"""Write the cases of the HTML page as the JSON that its script draws them from.

An entry is one case. It has a side for each run that the page shows, and a side has trials.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from goldgate.gate.findings import Loosened
from goldgate.gate.scores import DEFAULT_AGENT, STANDARD_FIELDS, field_value, label
from goldgate.records import CheckResult, Reply, Trial
from goldgate.reports import wording
from goldgate.reports.case_blocks import (
    STANDING_TONES,
    failure_reasons,
    input_text,
    is_test,
    remark,
    standing,
    telling_trial,
)
from goldgate.reports.failing_steps import failing_turn, output_at, steps_of, wanted_output
from goldgate.reports.failures import CONTROL_LIMIT, marker_line, rerun_options
from goldgate.reports.page import SUITE_LABEL, Page, Tone, within
from goldgate.reports.wording import command, one_line, printable, value_text
from goldgate.store.results import CaseReport, Control, Report, Touched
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
# A stored `tools` rule has these parts where the case says nothing of them.
_UNSAID: list[tuple[str, Any]] = [("calls", []), ("order", "any"), ("forbid", [])]
_LOOSENINGS = {
    "case_removed": "case removed",
    "check_removed": "check removed",
    "check_changed": "check changed",
    "gate": "gate setting loosened",
    "baseline": "baseline weakened",
}


class KeptAnswer(Trial, kw_only=True):
    """This is a trial of which only the last answer is known, as in a baseline's file."""


def in_script(value: Any) -> str:
    """Return JSON that is safe inside a `<script>` element."""
    return encode(value).decode().replace("<", "\\u003c")


def shown(value: Any) -> str:
    """Return a user's value as the text that a page shows."""
    if value is None:
        return ""
    return printable(value_text(value, indent=2))


def filled(**values: Any) -> Entry:
    """Return these values without the empty ones, which would only make the page larger."""
    return {name: value for name, value in values.items() if value not in (None, "", [], {})}


class CaseEntries:
    """Iterating gives the JSON of each of a page's entries, the worst first."""

    def __init__(self, page: Page, suite: str = "", first_group: int = 1) -> None:
        self._page = page
        self._suite = suite
        self._report: Report | None = None
        self._sliced: list[str] = []
        self._groups: dict[str, list[int]] = defaultdict(list)
        self._control: dict[str, str] = {}
        self._touched: dict[str, Touched] = {}
        if isinstance(page.data, Report):
            self._read_report(page.data, first_group)
        fields = dict.fromkeys([*STANDARD_FIELDS, "scenario", *self._sliced])
        self._fields = [field for field in fields if field != "overall"]
        self._standings = _between_sides([cases for _, cases in page.sides])
        self.total = len(self._standings) if page.sides else len(page.cases)

    def _read_report(self, report: Report, first_group: int) -> None:
        self._report = report
        self._sliced = [part.field for part in report.slices]
        self._sliced += [marker.field for marker in report.markers]
        for number, group in enumerate(report.groups, first_group):
            for case_id in group.cases:
                self._groups[case_id].append(number)
        if report.control:
            for finding in ("change", "both", "unclear"):
                self._control |= dict.fromkeys(getattr(report.control, finding), finding)
        if report.replay:
            self._touched = {each.case: each for each in report.replay.touched}

    def head(self) -> Entry:
        """Return what the entries share."""
        head = filled(
            total=self.total,
            tones=_BETWEEN_SIDES if self._page.sides else STANDING_TONES,
            sides=[shown(name) for name, _ in self._page.sides],
            limits={"cases": MOST_CASES, "megabytes": MOST_BYTES // 1_000_000},
        )
        if self._report:
            head |= self._findings(self._report)
        return head

    def _findings(self, report: Report) -> Entry:
        groups = []
        for group in report.groups:
            first = self._id(next(iter(group.cases), ""))
            groups.append(
                {"summary": shown(group.summary), "size": len(group.cases), "first": first}
            )
        markers = []
        for marker in report.markers:
            to = within(shown(self._suite), {f"by.{marker.field}": shown(marker.value)})
            markers.append({"text": shown(marker_line(marker)), "to": to})
        loosened = []
        if report.baseline:
            loosened = [self._loosened(each) for each in report.baseline.loosened[:MOST_CASES]]
        control = report.control and _control_note(report.control)
        return filled(groups=groups, markers=markers, loosened=loosened, control=control)

    def _loosened(self, change: Loosened) -> Entry:
        """Describe a change that awaits acceptance. A case's check is named `CASE: CHECK`."""
        what = _LOOSENINGS[change.kind]
        case_id = ""
        if change.edited:
            what, case_id = "case edited", change.name
        elif change.kind in ("check_removed", "check_changed"):
            case_id = change.name.rpartition(": ")[0]
        return filled(what=what, name=self._id(change.name), case=case_id and self._id(case_id))

    def __iter__(self) -> Iterator[str]:
        return self.at_most(MOST_CASES, MOST_BYTES)

    def at_most(self, cases: int, room: int) -> Iterator[str]:
        """Yield up to this many entries. Past `room` bytes, they have only what their rows show."""
        chosen = self._paired() if self._page.sides else _worst(self._page.cases, cases)
        for word, sides in chosen:
            encoded = in_script(self.entry(word, sides, whole=room > 0))
            room -= len(encoded)
            yield encoded

    def entry(self, word: str, sides: _Sides, *, whole: bool = True) -> Entry:
        present = [side for side in sides if side]
        # A side that has only scores lacks the case's text.
        case = max(reversed(present), key=lambda side: (bool(side.expected), _has_input(side)))
        rivals = present if self._page.sides else []
        turn = _turn_to_show(present, rivals)
        entry = filled(
            id=self._id(case.id),
            standing=word,
            edit=None if self._page.sides else case.edit,
            labels=self._labels(case),
            turn=turn,
            groups=self._groups.get(case.id),
            control=self._control.get(case.id),
            sides=[side and _side(side, rivals, turn, whole) for side in sides],
        )
        if _has_input(case) and not is_test(case):
            entry |= filled(input=_in_row(input_text(case)))
        if self._report and self._report.replay:
            entry["replay"] = "replayed" if case.is_replayed else "live"
        if not whole:
            return entry | {"cut": True}
        return entry | self._particulars(case, present)

    def _particulars(self, case: CaseReport, sides: Sequence[CaseReport]) -> Entry:
        """Return what only an open case shows, beside its trials."""
        user = case.simulated_user or {}
        entry = filled(
            description=shown(case.description),
            metadata=shown(case.metadata or None),
            user=[(shown(key), shown(value_text(value))) for key, value in user.items()],
        )
        if is_test(case):
            entry["isTest"] = True
        else:
            entry |= filled(expected=list(_expectations(case)))
        if _has_input(case) and not _shows_whole_input(case, sides):
            entry["asked"] = shown(input_text(case, indent=2))
        if not self._page.sides:
            entry |= filled(reference=_reference(case))
            if case.finding in ("broken", "failing", "flaky", "fixed") and case.before:
                entry["noEarlierOutput"] = not case.before.trial and case.before.output is None
        if touched := self._touched.get(case.id):
            entry["touched"] = filled(why=shown(touched.why), diff=shown(touched.diff))
        if self._report and self._report.suite:
            options = rerun_options(self._report, case)
            entry["rerun"] = printable(command(self._report, "run", *options))
        return entry

    def _id(self, case_id: str) -> str:
        return shown(within(self._suite, {"case": case_id})["case"])

    def _labels(self, case: CaseReport) -> dict[str, str]:
        example = case.example()
        values = {field: label(field_value(example, field)) for field in self._fields}
        if self._suite:
            values[SUITE_LABEL] = self._suite
        if "agent" in self._sliced:
            values["agent"] = case.agent or DEFAULT_AGENT
        return {shown(field): shown(value) for field, value in values.items() if value is not None}

    def _paired(self) -> Iterator[tuple[str, _Sides]]:
        ranks = list(_BETWEEN_SIDES)
        ids = sorted(self._standings, key=lambda each: ranks.index(self._standings[each]))
        found: dict[str, list[CaseReport | None]] = {}
        for case_id in ids[:MOST_CASES]:
            found[case_id] = [None] * len(self._page.sides)
        for index, (_, cases) in enumerate(self._page.sides):
            for case in cases:
                if case.id in found:
                    found[case.id][index] = case
        for case_id, sides in found.items():
            yield self._standings[case_id], sides


class SuitesEntries:
    """This has the entries of several suites as one list. They share a page's limits evenly."""

    def __init__(self, suites: Sequence[tuple[str, Page]]) -> None:
        self._parts: list[CaseEntries] = []
        self._head: Entry = {}
        for name, page in suites:
            part = CaseEntries(page, name, len(self._head.get("groups", ())) + 1)
            for key, value in part.head().items():
                if key in ("total", "groups", "markers", "loosened") and key in self._head:
                    self._head[key] += value
                else:
                    self._head[key] = value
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
    if control.both or control.unclear:
        note += f" {CONTROL_LIMIT}"
    return note


def _between_sides(sides: Sequence[Iterable[CaseReport]]) -> dict[str, str]:
    """Return, by each case's id, a word for how its scores differ between the sides."""
    scores: dict[str, list[float]] = {}
    first_hashes: dict[str, str] = {}
    edited = set()
    for case in chain(*sides):
        own = scores.setdefault(case.id, [])
        if case.score is not None:
            own.append(round(case.score, 6))
        if case.expected or case.turns:
            hashes = case.true_hashes()
            if first_hashes.setdefault(case.id, hashes) != hashes:
                edited.add(case.id)

    def word(case_id: str) -> str:
        own = scores[case_id]
        if case_id in edited:
            return "edited"
        if len(own) < len(sides):
            return "unpaired"
        if len(set(own)) == 1:
            return "same"
        if len(own) > 2:
            return "differs"
        return "worse" if own[1] < own[0] else "better"

    return {case_id: word(case_id) for case_id in scores}


def _worst(cases: Sequence[CaseReport], room: int) -> Iterator[tuple[str, _Sides]]:
    """Yield the worst cases that there is room for, in a few passes and without holding them."""
    sizes = Counter(standing(case) for case in cases)
    quotas = {}
    for word in STANDING_TONES:
        quotas[word] = min(room, sizes[word])
        room -= quotas[word]
    for tones in (("bad",), ("warn", "dim"), ("good",)):
        due = Counter({word: n for word, n in quotas.items() if STANDING_TONES[word] in tones})
        if not due.total():
            continue
        for case in cases:
            word = standing(case)
            if due[word]:
                due[word] -= 1
                yield word, [case]
                if not due.total():
                    break


def _in_row(text: str) -> str:
    return printable(one_line(text, _ROW_CHARACTERS))


def _has_input(case: CaseReport) -> bool:
    return case.input is not None or bool(case.turns)


def _shows_whole_input(case: CaseReport, sides: Sequence[CaseReport]) -> bool:
    """Return True if some side's transcript has every message of the case."""
    for side in sides:
        for trial in side.trials:
            if not isinstance(trial, KeptAnswer) and (trial.replied or not case.turns):
                return True
    return False


def _expectations(case: CaseReport) -> Iterator[tuple[str, str]]:
    parts = [(f"turn {number}, ", turn.expected) for number, turn in enumerate(case.turns, 1)]
    for lead, expected in [*parts, ("", case.expected)]:
        for key, value in expected.items():
            name = lead + key
            if key in case.must_fail:
                name += " (must fail)"
            if key == "tools" and isinstance(value, dict):
                value = {part: rule for part, rule in value.items() if (part, rule) not in _UNSAID}
            text = value_text(value)
            if isinstance(value, dict) and value:
                text = "; ".join(f"{part}: {encode(value[part]).decode()}" for part in value)
            yield shown(name), shown(text)


def _turn_to_show(sides: Sequence[CaseReport], rivals: Sequence[CaseReport]) -> int | None:
    """Return the first turn in which a side fails. Every side's row has its answer to that turn."""
    turns = []
    for side in sides:
        trial = telling_trial(side, rivals)
        if trial and (turn := failing_turn(side, trial)):
            turns.append(turn)
    return min(turns, default=None)


def _answer(case: CaseReport, trial: Trial, turn: int | None) -> str | None:
    """Return a trial's answer to a turn, or None if that was not kept."""
    if isinstance(trial, KeptAnswer) and turn not in (None, len(case.turns)):
        return None
    return Reply(output_at(trial, turn)).text


def _side(case: CaseReport, rivals: Sequence[CaseReport], turn: int | None, whole: bool) -> Entry:
    failed = {check.name for trial in case.trials for check in trial.checks if not check.passed}
    side = filled(
        status=case.status,
        remark=remark(case).text,
        score=case.score,
        before=case.before and case.before.score,
        failed=sorted(shown(name) for name in failed),
    )
    telling = telling_trial(case, rivals)
    if telling is None:
        return side | {"unkept": case.score is not None}
    side["shown"] = next(at for at, trial in enumerate(case.trials) if trial is telling)
    answer = _answer(case, telling, turn)
    if answer is None:
        side["unkept"] = True
    else:
        side |= filled(output=_in_row(answer))
    if not telling.passed:
        side |= filled(reason=_in_row("; ".join(failure_reasons(telling))))
    if whole:
        side["trials"] = _trials(case)
    return side


def _trials(case: CaseReport) -> list[Entry]:
    """Return the case's trials. One that repeats another's steps has that one's index for them."""
    trials = [_trial(case, trial) for trial in case.trials]
    if len(trials) > 1:
        firsts: dict[bytes, int] = {}
        for index, trial in enumerate(trials):
            first = firsts.setdefault(encode(trial["steps"]), index)
            if first != index:
                trial["steps"] = first
    return trials


def _reference(case: CaseReport) -> Entry | None:
    """Return what to set beside the case's trials: the baseline's, or else the expected output."""
    before = case.before
    if before and before.trial:
        return _trial(case, before.trial) | {"title": "Baseline"}
    trial = telling_trial(case)
    wanted = trial and wanted_output(case, trial)
    is_wanted_earlier = wanted and wanted.turn not in (None, len(case.turns))
    if before and before.output is not None and not is_wanted_earlier:
        state = "pass" if before.passed else "fail"
        return _one_answer(case, before.output) | {"title": "Baseline", "state": state}
    if wanted:
        return _one_answer(case, wanted.expected, wanted.turn) | {"title": "Expected"}
    return None


def _one_answer(case: CaseReport, answer: Any, turn: int | None = None) -> Entry:
    """Return a transcript of one answer. Turn 0 stands for the last turn, whichever that was."""
    step = Step("assistant", turn or len(case.turns), answer)
    return {"steps": [_step(step)], "partial": True}


def _trial(case: CaseReport, trial: Trial) -> Entry:
    entry = filled(number=trial.number, state=_state(trial), score=trial.score)
    if isinstance(trial, KeptAnswer):
        return entry | _one_answer(case, trial.output)
    steps = transcript(case, trial)
    if is_test(case):
        # What a test printed is no answer, and the test's name is no question.
        steps = [step for step in steps if step.kind not in ("user", "assistant")]
        entry |= filled(printed=shown(trial.output))
    thoughts = [reply.reasoning for reply in trial.turns or [trial]]
    if any(thoughts):
        entry["reasoning"] = [shown(thought) for thought in thoughts]
    if steps and not trial.replied:
        entry["stoppedIn"] = steps[-1].turn
    entry["steps"] = [_step(step) for step in steps]
    return entry | filled(
        error=shown(trial.error),
        checks=[_check(check, steps) for check in trial.checks],
        facts=shown(" · ".join(_facts(trial))),
        final=shown(trial.state),
        changes=shown(trial.diff),
    )


def _state(trial: Trial) -> str:
    if trial.score is None:
        return "ungraded"
    return "pass" if trial.passed else "fail"


def _facts(trial: Trial) -> Iterator[str]:
    if trial.is_replayed:
        yield "replayed"
    if trial.latency_s is not None:
        yield wording.seconds(trial.latency_s)
    if trial.first_token_s:
        yield f"first token after {wording.seconds(trial.first_token_s)}"
    if trial.usage:
        yield wording.tokens(trial.usage)
        yield f"cost {wording.dollars(trial.usage.cost_usd)}"
    if trial.model:
        yield trial.model
    if trial.truncated:
        yield "cut off at the token limit"


def _check(check: CheckResult, steps: Sequence[Step]) -> Entry:
    return filled(
        name=shown(check.name),
        turn=check.turn,
        passed=check.passed,
        inDoubt=check.in_doubt or None,
        score=check.score if check.score % 1 else None,
        reason=shown(check.reason),
        at=steps_of(check, steps),
    )


def _step(step: Step) -> Entry:
    entry: Entry = {"kind": step.kind, "turn": step.turn}
    if call := step.call:
        entry |= filled(name=shown(call.name), error=shown(call.error))
        entry |= filled(text=shown(value_text(call.arguments)), doubt=shown(call.arguments_doubt))
        if call.result is not None:
            entry["result"] = shown(call.result) or "(empty)"
    elif step.documents:
        entry["documents"] = [[shown(each.id), shown(each.text)] for each in step.documents]
    else:
        entry |= filled(text=shown(step.content))
        if not isinstance(step.content, str):
            entry["json"] = True
        if step.is_given:
            entry["given"] = True
    return entry
