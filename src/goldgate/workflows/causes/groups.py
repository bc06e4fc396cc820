"""Sort a run's failures into groups that fail alike, from what is stored and with no call.

Each failure is described in several ways, from exact to broad, which are its symptoms. Groups are
made from the commonest symptoms, level by level, and a case joins the earliest group that it fits.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from goldgate.baselines.steps import Departure, KeptStep, Steps, departures, usual_steps
from goldgate.gate.scores import CaseScores, is_known_failure
from goldgate.records import CheckResult, Trial
from goldgate.reports.case_blocks import is_test
from goldgate.reports.wording import one_line, value_text
from goldgate.store.results import CaseReport, Group, concern

_MOST_GROUPS = 50
_FEW = 20
_ALIKE = 0.65
"""Two replies are alike if this share of the longer one's words is in the other."""

_VALUE = re.compile(r""""(?:[^"\\]|\\.)*"|(?<!\w)'[^']*'|(?<![\w.])[-+]?\d(?:[\w,.-]*\w)?""")
_WORD = re.compile(r"[^\W\d_]+")
_TOKEN = re.compile(r"\w+")

Level = Literal[
    "error",  # The agent crashed in one place, or with one message but for its values.
    "error_type",  # It crashed with one kind of error.
    "step",  # It left the baseline's path at one step.
    "early_reply",  # It replied where the baseline took a further step.
    "no_answer",  # Its reply is empty, or cut off.
    "like_reply",  # Its replies have mostly the same words.
    "same_reply",
    "reason",  # A check failed for one reason.
    "near_miss",  # The reply differs in one way from the text that a check expects.
    "pattern",  # A check failed for one reason but for its values.
    "check",
]
_STEP_LEVELS: tuple[Level, ...] = ("step", "early_reply")
# What passing cases do as well explains nothing, such as a date among the arguments. So it takes
# this many failing cases with a symptom for each passing one.
_ODDS = {"step": 1, "early_reply": 1, "no_answer": 9, "like_reply": 9, "same_reply": 9}
_KINDS: dict[Level, Literal["error", "output", "check", "step"]] = {
    "error": "error",
    "error_type": "error",
    "step": "step",
    "early_reply": "step",
    "no_answer": "output",
    "like_reply": "output",
    "same_reply": "output",
}


class Symptom(NamedTuple):
    """A symptom is one way to describe a failure. Cases that share one can be a group."""

    level: Level
    text: str
    """This is empty for the group of the failures that are left when there are too many groups."""
    check: str = ""


class Failure(NamedTuple):
    """This is all that grouping needs of a case. Its last symptom is the broadest."""

    symptoms: list[Symptom]
    reply: str = ""
    """This is the start of its reply."""
    steps: dict[Symptom, Departure] = {}  # noqa: RUF012


class Grouping:
    """This learns the groups from a sample of the cases, and then puts each failure in one."""

    def __init__(
        self, steps_of: Callable[[str], Steps | None], histories: Mapping[str, CaseScores]
    ) -> None:
        """`histories` has, by id, the cases that may have failed a check in the baseline."""
        self._steps_of = steps_of
        self._histories = histories
        self._replies: dict[Symptom, frozenset[str]] = {}
        """These are the words of the first reply of each kind."""
        self._kind_of_reply = lru_cache(maxsize=1 << 12)(self._find_kind_of_reply)
        self._is_learning = True
        self._harmless: set[Symptom] = set()
        self._ranks: dict[Symptom, int] = {}
        self._summaries: dict[Symptom, str] = {}
        self._members: dict[Symptom, list[str]] = {}
        self._worst: dict[Symptom, float] = {}

    def learn(
        self, failing: Iterable[CaseReport], passing: Iterable[CaseReport], weight: float
    ) -> None:
        """Choose the groups. A passing case stands for `weight` times as many as a failing one."""
        sample = [self._describe(case, passed=False) for case in failing]
        self._is_learning = False
        seen = Counter(symptom for failure in sample for symptom in failure.symptoms)
        common = sorted(self._replies, key=lambda kind: -seen[kind])[:_MOST_GROUPS]
        self._replies = {kind: words for kind, words in self._replies.items() if kind in common}
        self._kind_of_reply.cache_clear()
        if any(symptom.level in _ODDS for symptom in seen):
            in_passing: Counter[Symptom] = Counter()
            for case in passing:
                in_passing.update(self._describe(case, passed=True).symptoms)
            for symptom, cases in in_passing.items():
                if weight * cases * _ODDS.get(symptom.level, 0) > seen[symptom]:
                    self._harmless.add(symptom)

        are_few = len(sample) <= _FEW
        least = 2 if are_few else 3
        left = [self._without_harmless(failure) for failure in sample]
        left = self._make_groups(left, ["error"], 1 if are_few else least)
        left = self._make_groups(left, ["error_type"], 1)
        # Two faults may end in one apology, and one refusal may come in the place of many calls.
        left = self._make_groups(left, ["step"], least)
        for reason in self._reasons_of_varied_replies(left, least):
            left = self._make_groups(left, ["early_reply", "no_answer"], least)
            left = self._make_group(left, reason)
        left = self._make_groups(left, ["early_reply", "no_answer", "like_reply"], least)
        # Equal values meet by chance, so only a good share of the rest makes a group.
        levels: list[Level] = ["same_reply", "reason", "near_miss", "pattern"]
        for level in levels:
            left = self._make_groups(left, [level], max(least, len(left) // 5))
        if len(left) <= _FEW:
            left = self._make_groups(left, _STEP_LEVELS, 1)
        self._make_groups(left, ["check"], 1)

    def add(self, case: CaseReport, case_id: str) -> Symptom:
        """Return what the case's group shares. The id is the caller's, so memory holds it once."""
        symptoms = self._without_harmless(self._describe(case, passed=False)).symptoms
        chosen = min(symptoms, key=lambda each: self._ranks.get(each, _MOST_GROUPS))
        if chosen not in self._ranks:
            chosen = symptoms[-1]
            if len(self._ranks) < _MOST_GROUPS:
                self._ranks[chosen] = len(self._ranks)
            else:
                chosen = Symptom(chosen.level, "")
        members = self._members.setdefault(chosen, [])
        # The first member is the example, so it is the surest failure.
        level = concern(case.status, case.finding, case.score, case.before)
        if level > self._worst.get(chosen, 0):
            self._worst[chosen] = level
            members.insert(0, case_id)
        else:
            members.append(case_id)
        return chosen

    def groups(self) -> dict[Symptom, Group]:
        """Return the groups by what they share, the largest first."""
        groups = {}
        for symptom, ids in sorted(self._members.items(), key=lambda item: -len(item[1])):
            summary = self._summaries.get(symptom) or _summary(symptom, [])
            groups[symptom] = Group(_KINDS.get(symptom.level, "check"), summary, ids)
        return groups

    def _make_groups(
        self, left: list[Failure], levels: Sequence[Level], least: int
    ) -> list[Failure]:
        """Make a group of the commonest symptom, again and again. Return the failures left over."""
        while len(self._ranks) < _MOST_GROUPS:
            counts = Counter(s for failure in left for s in failure.symptoms if s.level in levels)
            best = max(counts, key=lambda s: (counts[s], -levels.index(s.level)), default=None)
            if best is None or counts[best] < least:
                break
            left = self._make_group(left, best)
        return left

    def _make_group(self, left: list[Failure], symptom: Symptom) -> list[Failure]:
        members = [failure for failure in left if symptom in failure.symptoms]
        if not members or len(self._ranks) >= _MOST_GROUPS:
            return left
        self._ranks[symptom] = len(self._ranks)
        self._summaries[symptom] = _summary(symptom, members)
        return [failure for failure in left if symptom not in failure.symptoms]

    def _reasons_of_varied_replies(self, failures: list[Failure], least: int) -> list[Symptom]:
        """Return the reasons whose failures would be split up by the wording of their replies."""
        replies: defaultdict[Symptom, Counter[Symptom]] = defaultdict(Counter)
        for failure in failures:
            kinds = [symptom for symptom in failure.symptoms if symptom in self._replies]
            for symptom in failure.symptoms:
                if symptom.level == "reason":
                    replies[symptom].update(kinds)
        found = []
        for reason, counts in sorted(replies.items(), key=lambda item: -item[1].total()):
            if len(counts) < 2 or counts.total() < least:
                continue
            [(commonest, _), *others] = counts.most_common()
            words = self._replies[commonest]
            for kind, cases in others:
                # One reply may be the other with a greeting before it.
                shorter = min(len(words), len(self._replies[kind]))
                if cases >= least or len(words & self._replies[kind]) >= _ALIKE * shorter:
                    found.append(reason)
                    break
        return found

    def _without_harmless(self, failure: Failure) -> Failure:
        """Leave out what passing cases show too, and all but the first step that remains."""
        kept = [symptom for symptom in failure.symptoms if symptom not in self._harmless]
        later_steps = [symptom for symptom in kept if symptom.level in _STEP_LEVELS][1:]
        return failure._replace(symptoms=[each for each in kept if each not in later_steps])

    def _describe(self, case: CaseReport, *, passed: bool) -> Failure:
        graded = [trial for trial in case.trials if trial.score is not None]
        trial = next((each for each in graded if each.passed == passed), graded[0])
        failed = [check for check in trial.checks if not check.passed]
        if not passed:
            trial, failed = self._new_failure(case) or (trial, failed)
        if not trial.replied:
            return Failure(_error_symptoms(trial))

        steps = {}
        for departure in self._departures(case, trial):
            level: Level = "early_reply" if departure.new.kind == "reply" else "step"
            steps[Symptom(level, _in_words(departure))] = departure
        symptoms = list(steps)
        turn = next((check.turn for check in failed if check.turn), 0)
        reply = trial.turns[turn - 1] if 0 < turn <= len(trial.turns) else trial
        start = " ".join(reply.text[:400].split())
        if trial.truncated:
            symptoms.append(Symptom("no_answer", "the reply is cut off at the token limit"))
        elif is_test(case):
            pass  # What a test printed is no reply, and its assertion tells the cause.
        elif not start:
            symptoms.append(Symptom("no_answer", "the reply is empty"))
        else:
            if isinstance(reply.output, str):
                kind = self._kind_of_reply(frozenset(_WORD.findall(start.casefold())))
                if kind:
                    symptoms.append(kind)
            symptoms.append(Symptom("same_reply", start))
        if not passed:
            symptoms += _check_symptoms(case, trial, failed)
        return Failure(list(dict.fromkeys(symptoms)), start, steps)

    def _new_failure(self, case: CaseReport) -> tuple[Trial, list[CheckResult]] | None:
        """Return the first trial that fails otherwise than the baseline did, with those checks."""
        history = self._histories.get(case.id)
        if history is None:
            return None
        for trial in case.trials:
            if trial.score is None or trial.passed:
                continue
            new = []
            for check in trial.checks:
                if not check.passed and not is_known_failure(history, trial, check.name):
                    new.append(check)
            if new or not trial.replied:
                return trial, new
        return None

    def _departures(self, case: CaseReport, trial: Trial) -> Iterable[Departure]:
        if not case.before or (not trial.reports_tools and trial.documents == ()):
            return ()
        usual = self._steps_of(case.id)
        if usual is None and case.before.trial:  # An older baseline, whose run is still at hand.
            usual = usual_steps(case, [case.before.trial])
        return departures(case, trial, usual or ())

    def _find_kind_of_reply(self, words: frozenset[str]) -> Symptom | None:
        for symptom, other in self._replies.items():
            least = _ALIKE * max(len(words), len(other))
            if min(len(words), len(other)) >= least and len(words & other) >= least:
                return symptom
        if not (words and self._is_learning):
            return None
        symptom = Symptom("like_reply", str(len(self._replies)))
        self._replies[symptom] = words
        return symptom


def _error_symptoms(trial: Trial) -> list[Symptom]:
    if trial.error_type and trial.error_place:
        exact = f"{trial.error_type} at {trial.error_place}"
        return [Symptom("error", exact), Symptom("error_type", exact)]
    # Without a place, errors are alike if their messages are, as any program might word them.
    first_line = (trial.error or "no reply").strip().partition("\n")[0]
    lead, colon, rest = first_line.partition(": ")
    exact = one_line(lead + colon + _VALUE.sub("…", rest), 120)
    return [Symptom("error", exact), Symptom("error_type", trial.error_type or lead[:120])]


def _check_symptoms(case: CaseReport, trial: Trial, failed: list[CheckResult]) -> Iterator[Symptom]:
    for check in failed:
        reason = " ".join((check.cause or check.reason or "failed")[:400].split())
        yield Symptom("reason", reason, check.name)
        near_miss = _near_miss(case, trial, check)
        if near_miss:
            yield Symptom("near_miss", near_miss, check.name)
        yield Symptom("pattern", _VALUE.sub("…", reason), check.name)
    for check in failed:
        yield Symptom("check", check.name, check.name)
    if not failed:
        yield Symptom("check", "")


def _near_miss(case: CaseReport, trial: Trial, check: CheckResult) -> str | None:
    """Say how a reply differs from the text that a check expects, if one comes from the other."""
    if check.name not in ("equals", "decision") or check.name in case.must_fail:
        return None
    expected, output = case.expected, trial.output
    if check.turn and check.turn <= min(len(case.turns), len(trial.turns)):
        expected, output = case.turns[check.turn - 1].expected, trial.turns[check.turn - 1].output
    wanted = expected.get(check.name)
    if not isinstance(wanted, str) or not isinstance(output, str):
        return None
    wanted_words, given_words = _spaced_words(wanted), _spaced_words(output)
    if not wanted_words.strip() or not given_words.strip():
        return None
    if wanted_words == given_words:
        return "the reply differs only in capitals, spaces or punctuation"
    if wanted_words in given_words:
        return "the reply has more text around the expected one"
    if given_words in wanted_words:
        return "the reply has only a part of the expected text"
    return None


def _spaced_words(text: str) -> str:
    return f" {' '.join(_TOKEN.findall(text.casefold()))} "


def _in_words(departure: Departure, outcome: str = "") -> str:
    """Word a departure, with what the tool gave if there is one `outcome` to name."""
    tool = departure.new.tool
    match departure.kind:
        case "path":
            return f"{_action(departure.new)}, where the baseline {_action(departure.old)}"
        case "arguments":
            return f"calls {tool} with other arguments than the baseline"
        case "error" if outcome:
            return f"{tool} fails with {outcome}, where it works in the baseline"
        case "error":
            return f"{tool} fails, where it works in the baseline"
    if not tool:
        return "retrieves other documents than in the baseline"
    if outcome:
        return f"{tool} returns {outcome}, unlike in the baseline"
    return f"{tool} returns other results than in the baseline"


def _action(step: KeptStep) -> str:
    return {"reply": "replies", "documents": "retrieves"}.get(step.kind, f"calls {step.tool}")


def _summary(symptom: Symptom, members: Sequence[Failure]) -> str:
    """Return the most exact words that are true of all the members."""
    if not symptom.text:
        return "other errors" if symptom.level == "error_type" else "other failures"
    match symptom.level:
        case "step" | "early_reply":
            return _step_summary([member.steps[symptom] for member in members])
        case "like_reply" | "same_reply":
            replies = Counter(member.reply for member in members)
            lead = "the same reply" if len(replies) == 1 else "replies like"
            return f"{lead} {_quoted(replies.most_common(1)[0][0])}"
        case "error_type":
            errors = {member.symptoms[0].text for member in members}
            return errors.pop() if len(errors) == 1 else symptom.text
        case "error" | "no_answer":
            return symptom.text
    return _check_summary(symptom, members)


def _step_summary(steps: Sequence[Departure]) -> str:
    outcomes = Counter(_quoted(step.outcome) for step in steps if step.outcome is not None)
    text = _in_words(steps[0])
    if outcomes:
        outcome, cases = outcomes.most_common(1)[0]
        if cases == len(steps):
            text = _in_words(steps[0], outcome)
        else:
            text += f", such as {outcome}"
    if all(step.number == steps[0].number for step in steps):
        return f"at step {steps[0].number}, {text}"
    return text


def _check_summary(symptom: Symptom, members: Sequence[Failure]) -> str:
    name = symptom.check
    if symptom.level == "reason":
        return one_line(f"{name}: {symptom.text}", 120)
    by_level: defaultdict[Level, Counter[str]] = defaultdict(Counter)
    for member in members:
        for each in member.symptoms:
            if each.check == name:
                by_level[each.level][each.text] += 1
    if not by_level["reason"]:
        return f"{name} fails"

    def shared(level: Level) -> str | None:
        return next((text for text, n in by_level[level].items() if n == len(members)), None)

    text = shared("reason") or shared("near_miss")
    pattern = shared("pattern")
    if text is None and pattern:
        reasons = [each for each in by_level["reason"] if _VALUE.sub("…", each) == pattern]
        text = _with_shared_values(reasons)
    if text:
        return one_line(f"{name}: {text}", 120)
    example = by_level["reason"].most_common(1)[0][0]
    return f"{name} fails in various ways, such as: {one_line(example, 80)}"


def _with_shared_values(reasons: Sequence[str]) -> str | None:
    """Return reasons of one pattern as one, with `…` for the value in which they differ.

    If they differ in several values, the few words that are left would not name a cause.
    """
    columns = [set(each) for each in zip(*(_VALUE.findall(each) for each in reasons), strict=False)]
    if sum(len(values) > 1 for values in columns) > 1:
        return None
    shown = iter(min(values) if len(values) == 1 else "…" for values in columns)
    return _VALUE.sub(lambda found: next(shown, found[0]), reasons[0])


def _quoted(value: Any) -> str:
    text = one_line(value_text(value), 80)
    if isinstance(value, str) and not text.startswith("{"):
        return f'"{text}"'
    return text
