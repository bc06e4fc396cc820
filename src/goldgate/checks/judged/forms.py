"""These are the shapes that a judge answers in. Each is read liberally, but a doubt is no pass."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeVar

from msgspec import Struct

_OPENING = re.compile(r'\{\s*"')
_FENCE = re.compile(r"```(?:json)?", re.IGNORECASE)
_MOST_OBJECTS = 200
T_co = TypeVar("T_co", covariant=True)

_REASON_KEYS = ("reason", "reasoning", "explanation", "rationale", "justification")
_SCALE_KEYS = ("max_score", "maxscore", "max", "out_of")
_VERDICT_KEYS = ("verdict", "final_verdict", "pass", "passed")
# These may hold anything, so they count only where they say pass or fail in so many words.
_VAGUE_KEYS = ("result", "grade", "decision")
_PASS_OR_FAIL = {"pass": True, "passed": True, "fail": False, "failed": False}
_YES_OR_NO = {
    "true": True,
    "yes": True,
    "correct": True,
    "false": False,
    "no": False,
    "incorrect": False,
}
_MARKED_WORD = r"[ \t*#`_\"]*+(pass|fail)(?:ed)?[ \t*`_\"]*+"
_LABELLED = re.compile(
    rf"(?:^|(?<=[.!] ))[*#_ ]{{0,9}}(?:final )?(?:verdict|result|grade)[*_]*+:{_MARKED_WORD}"
    r"(?=[.!\r]|$)",
    re.IGNORECASE | re.MULTILINE,
)
_ALONE = re.compile(rf"^{_MARKED_WORD}[.!*\r]*+$", re.IGNORECASE | re.MULTILINE)
_LEADING = re.compile(r"[*`]*+(?:verdict[*:\s]++)?(pass|fail)[*`]*+ ?[-–—:.,](?=\s)", re.IGNORECASE)
_DOUBT = re.compile(
    r"\bfail(?:s|ed|ing|ure)?\b|(?:\bnot|n't|\bno|\bcannot)\s+(?:\w+\s+)?pass", re.I
)
_NEGATION = re.compile(r"\b(?:no|not|none|never|false|incorrect|wrong|but|if|0)\b|n't", re.I)
_NUMBER = re.compile(r"\s*(-?\d{1,12}(?:\.\d+)?)\s*(?:(?:/|of|out of)\s*(\d+(?:\.\d+)?))?\s*")


class Unreadable(Exception):
    """The judge's answer holds no verdict to rely on. The message says why, and is shown to it."""


class Answer:
    """This splits a judge's answer into prose and JSON objects. All count, as two may disagree."""

    def __init__(self, text: str, quoted: Sequence[str]) -> None:
        self._shown = _squeezed("\0".join(quoted))
        self.objects: list[tuple[dict[str, Any], bool]] = []
        """This holds each outermost object, and whether the judge repeats it from the material."""
        prose = []
        position = 0
        for start, end, fields in _scan(text):
            self.objects.append((fields, self.repeats(text[start:end])))
            prose.append(text[position:start])
            position = end
        self.prose = _FENCE.sub(" ", "\n".join([*prose, text[position:]])).strip()

    def repeats(self, piece: str) -> bool:
        """Return True if this piece comes from the material, which may hold a verdict on itself."""
        return _squeezed(piece) in self._shown


def key(name: str) -> str:
    """Return a field's name in lower case, with underscores between its words."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if fields.setdefault(key(name), value) != value:
            raise Unreadable("it gives two values for one field")
    return fields


def _squeezed(text: str) -> str:
    return re.sub(r"[\s\\]+", "", text).casefold()


def _scan(text: str) -> Iterator[tuple[int, int, dict[str, Any]]]:
    decoder = json.JSONDecoder(object_pairs_hook=unique, strict=False)
    end = 0
    for _ in range(_MOST_OBJECTS):
        found = _OPENING.search(text, end)
        if not found:
            return
        try:
            fields, end = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError):
            # An object inside broken JSON may be a quotation, so nothing of it is trusted.
            raise Unreadable("its JSON is not valid") from None
        yield found.start(), end, fields
    raise Unreadable("it holds too many JSON objects")


class Form(Protocol[T_co]):
    @property
    def request(self) -> str:
        """Return the words that tell the judge how to answer."""

    @property
    def schema(self) -> dict[str, Any]: ...

    def read(self, text: str, quoted: Sequence[str] = ()) -> T_co:
        """Return the answer in `text`, or raise Unreadable. A repeat of `quoted` is no answer."""


class Opinion(Struct, frozen=True):
    passed: bool
    reason: str


class PassOrFail:
    """This form asks for a reason and then a verdict, so that the verdict can follow from it."""

    request = (
        'Answer with one JSON object and nothing else. It has "reason", a sentence or two, '
        'and then "verdict", which is "pass" or "fail".'
    )

    @property
    def schema(self) -> dict[str, Any]:
        verdict = {"type": "string", "enum": ["pass", "fail"]}
        return _closed(reason={"type": "string"}, verdict=verdict)

    def read(self, text: str, quoted: Sequence[str] = ()) -> Opinion:
        answer = Answer(text, quoted)
        found = [*_in_objects(answer), *_in_prose(answer)]
        if not found:
            raise Unreadable("it gives no verdict")
        if len({each.passed for each in found}) > 1:
            raise Unreadable("it says both pass and fail")
        decision = found[0]
        ends_in_fail = decision.reason.rstrip(" .!*").endswith("FAIL")
        if decision.passed and (ends_in_fail or _DOUBT.search(answer.prose)):
            raise Unreadable("it says pass, but also speaks of failing")
        return decision


class Unsupported:
    """This form asks for a verdict on numbered sentences, and the numbers of those that fail."""

    request = (
        "The reply's sentences are numbered. Answer with one JSON object and nothing else. It has "
        '"reason", a sentence or two, then "unsupported", a list of the numbers of the unsupported '
        'sentences, and then "verdict", which is "pass" if that list is empty, and else "fail".'
    )

    def __init__(self, sentences: int) -> None:
        self._sentences = sentences

    @property
    def schema(self) -> dict[str, Any]:
        number = {"type": "integer", "minimum": 1, "maximum": self._sentences}
        reason, verdict = PassOrFail().schema["properties"].values()
        numbers = {"type": "array", "items": number}
        return _closed(reason=reason, unsupported=numbers, verdict=verdict)

    def read(self, text: str, quoted: Sequence[str] = ()) -> tuple[Opinion, list[int]]:
        opinion = PassOrFail().read(text, quoted)
        named: set[str] = set()
        for fields, _ in Answer(text, quoted).objects:
            given = fields.get("unsupported") or []
            if not isinstance(given, list):
                given = [given]
            named.update(str(number) for number in given)
        if named and opinion.passed:
            raise Unreadable("it says pass, but also names an unsupported sentence")
        # A failure stands even where the judge misnumbers its sentence.
        return opinion, [each for each in range(1, self._sentences + 1) if str(each) in named]


def _in_objects(answer: Answer) -> Iterator[Opinion]:
    for fields, is_repeated in answer.objects:
        for name in (*_VERDICT_KEYS, *_VAGUE_KEYS):
            word = str(fields.get(name)).strip(" .!*").lower()
            passed = _PASS_OR_FAIL.get(word)
            if name in _VERDICT_KEYS and name in fields and passed is None:
                if word not in _YES_OR_NO:
                    raise Unreadable("its verdict is neither pass nor fail")
                passed = _YES_OR_NO[word]
            if passed is None or (passed and is_repeated):
                continue
            yield Opinion(passed, _reason(fields))


def _in_prose(answer: Answer) -> Iterator[Opinion]:
    prose = answer.prose
    said = [*_LABELLED.finditer(prose), *_ALONE.finditer(prose)]
    # "PASS: it is right" is a verdict, but "Pass: no" begins the same way.
    leading = _LEADING.match(prose)
    if leading and (leading[1].lower() == "fail" or not _NEGATION.search(prose)):
        said.append(leading)
    for found in said[:100]:
        passed = found[1].lower() == "pass"
        # A lone word is the judge's own, however often the material happens to have it too.
        if passed and not _ALONE.fullmatch(prose) and answer.repeats(found[0]):
            continue
        rest = f"{prose[: found.start()]} {prose[found.end() :]}"
        yield Opinion(passed, " ".join(rest.split()).strip("*.: "))


class Dimension(Struct, frozen=True):
    """This is one thing that a reply is scored on, from 0 to `max_score`."""

    name: str
    max_score: float
    description: str = ""


class Score(Struct, frozen=True):
    score: float
    max_score: float
    reasoning: str


class Scores(Struct, frozen=True):
    dimensions: dict[str, Score]
    overall_reasoning: str

    @property
    def total(self) -> float:
        return sum(mark.score for mark in self.dimensions.values())


class Scorecard:
    """This form asks for a score for each dimension, within bounds that the judge cannot move."""

    def __init__(self, dimensions: Sequence[Dimension]) -> None:
        self._dimensions = dimensions

    @property
    def request(self) -> str:
        lines = []
        for dimension in self._dimensions:
            line = f"- {dimension.name} (0 to {dimension.max_score:g})"
            if dimension.description:
                line += f": {dimension.description}"
            lines.append(line)
        return (
            "Score each of these dimensions within its range:\n" + "\n".join(lines) + "\n\n"
            'Answer with one JSON object and nothing else. It has "dimensions", which maps the '
            'name of each dimension to an object with "reasoning" (a sentence), "score" (a number) '
            'and "max_score" (the top of its range), and then "overall_reasoning" (a sentence).'
        )

    @property
    def schema(self) -> dict[str, Any]:
        marks = {each.name: _mark_schema(each.max_score) for each in self._dimensions}
        return _closed(dimensions=_closed(**marks), overall_reasoning={"type": "string"})

    def read(self, text: str, quoted: Sequence[str] = ()) -> Scores:
        names = {"dimensions", "scores", *(key(each.name) for each in self._dimensions)}
        found = [
            self._marks(fields)
            for fields, is_repeated in Answer(text, quoted).objects
            if names & fields.keys() and not is_repeated
        ]
        if not found:
            raise Unreadable("it gives no scores")
        if len({tuple(mark.score for mark in each.dimensions.values()) for each in found}) > 1:
            raise Unreadable("it gives two different sets of scores")
        return found[0]

    def _marks(self, fields: dict[str, Any]) -> Scores:
        given = fields.get("dimensions", fields.get("scores", fields))
        if isinstance(given, list):
            rows = [row for row in given if isinstance(row, dict)]
            given = unique([(str(row.get("name", row.get("dimension"))), row) for row in rows])
        if not isinstance(given, dict):
            raise Unreadable('its "dimensions" is not an object')
        marks = {each.name: _mark(each, given.get(key(each.name))) for each in self._dimensions}
        overall = fields.get("overall_reasoning")
        if not isinstance(overall, str):
            overall = _reason(fields)
        return Scores(marks, overall)


def _mark(dimension: Dimension, given: Any) -> Score:
    fields = given
    if not isinstance(given, dict):
        fields = {"score": given}
    number = _NUMBER.fullmatch(str(fields.get("score")))
    if not number:
        raise Unreadable(f"it gives no number as the score for {dimension.name}")
    score, top = float(number[1]), dimension.max_score
    if not 0 <= score <= top:
        raise Unreadable(f"it gives {score:g} for {dimension.name}, whose range is 0 to {top:g}")
    scales = [fields.get(name) for name in _SCALE_KEYS]
    for scale in (number[2], *scales):
        # 9 of the judge's own 100 is within a range of 10, and would read as nearly full marks.
        stated = _NUMBER.fullmatch(str(scale))
        if stated and float(stated[1]) != top:
            raise Unreadable(f"it scores {dimension.name} out of {stated[1]}, not out of {top:g}")
    return Score(_tidy(score), _tidy(top), _reason(fields))


def _mark_schema(top: float) -> dict[str, Any]:
    # Local servers enforce a range only on whole numbers. A small range needs its fractions.
    kind = "number"
    if top > 1 and top == int(top):
        kind = "integer"
    return _closed(
        reasoning={"type": "string"},
        score={"type": kind, "minimum": 0, "maximum": _tidy(top)},
        max_score={"type": kind, "enum": [_tidy(top)]},
    )


def _closed(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _tidy(number: float) -> float:
    if number == int(number):
        return int(number)
    return number


def _reason(fields: dict[str, Any]) -> str:
    for name in _REASON_KEYS:
        reason = fields.get(name)
        if isinstance(reason, str):
            return reason
    return ""
