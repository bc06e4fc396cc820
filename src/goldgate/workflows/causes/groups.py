"""Sort a run's failures into groups that fail alike, from what is stored and with no call."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from goldgate.baselines.steps import REPLIES, Steps, departures, usual_steps
from goldgate.records import Trial
from goldgate.store.results import CaseReport, Group, concern

_MOST_GROUPS = 50
_FEW = 20
_ALIKE = 0.65
"""The share of its words that the longer of two like replies has in common with the other."""

_PLACED = re.compile(r"([\w.]+)(?::.*)? \(([^()\n]+:\d+)\)", re.DOTALL)
_EXCEPTION = re.compile(r"^\s*(?:.*: )?([\w.]*(?:Error|Exception))(?::|$)", re.MULTILINE)
_PYTHON_FRAME = re.compile(r'File "(?:[^"]*[/\\])?([^"/\\]+)", line (\d+)')
_OTHER_FRAME = re.compile(r"\b([\w-]+\.[a-z]{1,4}):(\d+)(?::\d+|:in )")
_VALUE = re.compile(r""""(?:[^"\\]|\\.)*"|(?<!\w)'[^']*'|(?<![\w.])[-+]?\d(?:[\w,.-]*\w)?""")
_WORD = re.compile(r"[^\W\d_]+")


class Symptom(NamedTuple):
    """One way to describe a failure. Cases that share one can be a group."""

    level: Literal["error", "cause", "step", "stop", "like", "same", "miss", "pattern", "check"]
    """A `cause` is an `error` without its details, and a `pattern` a `miss` without its values.
    A `stop` is a reply in the place of a step."""
    text: str


_STEPS = ("step", "stop")
# What passing cases do as well explains nothing, such as a date among the arguments. So it takes
# this many failing cases with a symptom for each passing one.
_ODDS = {"step": 1, "stop": 1, "like": 9, "same": 9}

_KINDS: dict[str, Literal["error", "output", "check", "step"]] = {
    "error": "error",
    "cause": "error",
    "step": "step",
    "stop": "step",
    "like": "output",
    "same": "output",
}


class Signs(NamedTuple):
    """All that grouping needs of a case."""

    symptoms: list[Symptom]
    start: str = ""
    """Of its reply."""
    steps: dict[str, int] = {}  # noqa: RUF012
    """The number of the step that each `step` symptom is about."""


class Grouping:
    """Learns the groups from a sample of the failing and the passing cases, then takes each one."""

    def __init__(self, steps_of: Callable[[str], Steps | None]) -> None:
        self._steps_of = steps_of
        self._replies: dict[Symptom, frozenset[str]] = {}
        """The words of the first reply of each kind."""
        self._like = lru_cache(maxsize=1 << 12)(self._like_reply)
        self._learning = True
        self._usual: set[Symptom] = set()
        self._ranks: dict[Symptom, int] = {}
        self._summaries: dict[Symptom, str] = {}
        self._members: dict[Symptom, list[str]] = {}
        self._worst: dict[Symptom, float] = {}

    def learn(
        self, failing: Iterable[CaseReport], passing: Iterable[CaseReport], weight: float
    ) -> None:
        """Each of the passing cases stands for `weight` times as many as a failing one does."""
        sample = [self._signs(case, passed=False) for case in failing]
        self._learning = False
        seen = Counter(symptom for signs in sample for symptom in signs.symptoms)
        common = sorted(self._replies, key=seen.__getitem__, reverse=True)[:_MOST_GROUPS]
        self._replies = {s: words for s, words in self._replies.items() if s in common}
        self._like.cache_clear()
        if any(symptom.level in _ODDS for symptom in seen):
            benign = Counter(s for case in passing for s in self._signs(case, passed=True).symptoms)
            self._usual = {
                s for s in benign if weight * benign[s] * _ODDS.get(s.level, 0) > seen[s]
            }
        few = len(sample) <= _FEW
        least = 2 if few else 3
        left = self._cover([*map(self._telling, sample)], ("error",), 1 if few else least)
        left = self._cover(left, ("cause",), 1)
        # Two faults may end in one apology, and one refusal may come in the place of many calls.
        left = self._cover(left, ("step",), least)
        left = self._cover(left, ("stop", "like"), least)
        # Equal values meet by chance, so only a good share of the rest makes a group.
        for level in ("same", "miss", "pattern"):
            left = self._cover(left, (level,), max(least, len(left) // 5))
        if len(left) <= _FEW:
            left = self._cover(left, _STEPS, 1)
        self._cover(left, ("check",), 1)

    def add(self, case: CaseReport, case_id: str) -> Symptom:
        """Returns what its group shares. The id is the caller's, so that memory holds it once."""
        symptoms = self._telling(self._signs(case, passed=False)).symptoms
        chosen = min(symptoms, key=lambda each: self._ranks.get(each, _MOST_GROUPS))
        if chosen not in self._ranks:
            chosen = symptoms[-1]
            if len(self._ranks) < _MOST_GROUPS:
                self._ranks[chosen] = len(self._ranks)
            else:
                chosen = Symptom(chosen.level, "")
        members = self._members.setdefault(chosen, [])
        # The first is the example, so it is the surest failure.
        level = concern(case.status, case.finding, case.score, case.before)
        if level > self._worst.get(chosen, 0):
            self._worst[chosen] = level
            members.insert(0, case_id)
        else:
            members.append(case_id)
        return chosen

    def groups(self) -> dict[Symptom, Group]:
        """The largest first."""
        return {
            s: Group(_KINDS.get(s.level, "check"), self._summaries.get(s) or _summary(s, ()), ids)
            for s, ids in sorted(self._members.items(), key=lambda item: -len(item[1]))
        }

    def _cover(self, left: list[Signs], levels: Sequence[str], least: int) -> list[Signs]:
        """Make a group of the commonest symptom, again and again. Returns the cases left over."""
        while len(self._ranks) < _MOST_GROUPS:
            counts = Counter(s for signs in left for s in signs.symptoms if s.level in levels)
            best = max(counts, key=lambda s: (counts[s], -levels.index(s.level)), default=None)
            if best is None or counts[best] < least:
                break
            self._ranks[best] = len(self._ranks)
            self._summaries[best] = _summary(best, [each for each in left if best in each.symptoms])
            left = [signs for signs in left if best not in signs.symptoms]
        return left

    def _telling(self, signs: Signs) -> Signs:
        """Without what passing cases show too, and with only the first step that is left."""
        kept = [symptom for symptom in signs.symptoms if symptom not in self._usual]
        later = [symptom for symptom in kept if symptom.level in _STEPS][1:]
        return signs._replace(symptoms=[symptom for symptom in kept if symptom not in later])

    def _signs(self, case: CaseReport, *, passed: bool) -> Signs:
        """The last symptom is the broadest, and every failure has one."""
        graded = [trial for trial in case.trials if trial.score is not None]
        trial = next((each for each in graded if each.passed == passed), graded[0])
        if not trial.replied:
            kind = error_kind(trial.error or "no reply")
            return Signs([Symptom("error", kind), Symptom("cause", kind.partition(": ")[0])])
        steps = {text: number for number, text in self._departures(case, trial)}
        symptoms = [Symptom("stop" if text.startswith(REPLIES) else "step", text) for text in steps]
        turn = next((check.turn for check in trial.checks if check.turn and not check.passed), 0)
        reply = trial.turns[turn - 1] if 0 < turn <= len(trial.turns) else trial
        start = " ".join(reply.text[:400].split())
        if trial.truncated:
            symptoms.append(Symptom("like", "the reply is cut off at the token limit"))
        elif not start:
            symptoms.append(Symptom("like", "the reply is empty"))
        else:
            if isinstance(reply.output, str) and (like := self._like(_words(start))):
                symptoms.append(like)
            symptoms.append(Symptom("same", start))
        return Signs(
            [*dict.fromkeys([*symptoms, *(() if passed else _misses(trial))])], start, steps
        )

    def _departures(self, case: CaseReport, trial: Trial) -> Iterable[tuple[int, str]]:
        if not case.before or (not trial.reports_tools and trial.documents == ()):
            return ()
        usual = self._steps_of(case.id)
        if usual is None and case.before.trial:  # An older baseline, whose run is still at hand.
            usual = usual_steps(case, [case.before.trial])
        return departures(case, trial, usual or ())

    def _like_reply(self, words: frozenset[str]) -> Symptom | None:
        for symptom, other in self._replies.items():
            least = _ALIKE * max(len(words), len(other))
            if min(len(words), len(other)) >= least and len(words & other) >= least:
                return symptom
        if not (words and self._learning):
            return None
        symptom = Symptom("like", str(len(self._replies)))
        self._replies[symptom] = words
        return symptom


def error_kind(error: str) -> str:
    """The exception and its place, or else the message without its values."""
    if found := _PLACED.fullmatch(error):
        return f"{found[1]} at {found[2]}"
    names = _EXCEPTION.findall(error)
    frames = _PYTHON_FRAME.findall(error) or _OTHER_FRAME.findall(error)[:1]
    if names and frames:  # A command's traceback.
        return f"{names[-1]} at {':'.join(frames[-1])}"
    cause, colon, rest = error.strip().partition("\n")[0].partition(": ")
    return (cause + colon + _VALUE.sub("…", rest))[:120]


def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))


def _misses(trial: Trial) -> Iterator[Symptom]:
    failed = [check for check in trial.checks if not check.passed]
    for check in failed:
        reason = " ".join((check.reason or "failed")[:400].split()).partition(" (called: ")[0]
        yield Symptom("miss", f"{check.name}: {reason}")
        yield Symptom("pattern", f"{check.name}: {_VALUE.sub('…', reason)}")
    yield from (Symptom("check", check.name) for check in failed)
    if not failed:
        yield Symptom("check", "")


def _summary(symptom: Symptom, members: Sequence[Signs]) -> str:
    """The most exact words that are true of all the members."""
    level, text = symptom
    if not text:
        return "other errors" if level == "cause" else "other failures"
    if level in _STEPS:
        numbers = {signs.steps[text] for signs in members}
        return f"at step {numbers.pop()}, {text}" if len(numbers) == 1 else text
    if level == "same" or (level == "like" and text.isdigit()):
        starts = Counter(signs.start for signs in members)
        lead = "the same reply" if len(starts) == 1 else "replies like"
        start = _short(starts.most_common(1)[0][0])
        return f"{lead} {start}" if start.startswith("{") else f'{lead} "{start}"'
    if level == "cause" and len(errors := {signs.symptoms[0].text for signs in members}) == 1:
        return errors.pop()
    if level in ("error", "cause", "like", "miss"):
        return _short(text, 120)
    name = text.partition(": ")[0] if level == "pattern" else text
    by_level: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for signs in members:
        for each in signs.symptoms:
            if each.text.startswith(f"{name}: "):
                by_level[each.level][each.text] += 1
    for exact in ("miss", "pattern"):
        for words, times in by_level[exact].most_common(1):
            if times == len(members):
                return _short(words, 120)
    return f"{name} fails, in various ways" if members else f"{name} fails"


def _short(text: str, limit: int = 80) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."
