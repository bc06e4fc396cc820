"""A logged exchange as a proposed case, with checks of what happened in it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from goldgate.cases.fields import ANY_REPLY, REVIEW_FIELD, FromLog, Review
from goldgate.cases.rows import Row
from goldgate.checks.words import fold, mentions
from goldgate.records import Reply
from goldgate.system.files.json import digest
from goldgate.traces.values import decoded
from goldgate.workflows.importers.drafts import ImportedCase, Importing, Location
from goldgate.workflows.importers.samples import expect_answer
from goldgate.workflows.logs.exchanges import Exchange
from goldgate.workflows.logs.masking import Masker, is_masked

_SHORT_ANSWER = 3
_MOST_PHRASES = 3
_SHOWN = 2000
_FIGURE = re.compile(r"(?<![\w\[.,:/-])(?=[\w.,:/-]{0,30}\d)\w(?:[\w.,:/-]{0,30}\w)?(?![\w\]])")
_NAME = re.compile(r"[A-Z](?<=[a-z\d,] .)[a-z]{2,}(?: [A-Z][a-z]{2,})?\b")
_LONG_WORD = re.compile(r"(?<![\w\['’])[^\W\d_]{4,}(?![\w\]'’])")
_WORD = re.compile(r"\w+")
_LIST_NUMBER = re.compile(r"^\W*\d+[.)] ", re.MULTILINE)
# Manners, and long words that say little: another good answer may well do without them.
_FILLER = re.compile(
    "about|additional|(any|every|some)thing|apolog.*|assist(ance)?|because|before"
    "|could|details|following|further|inconvenience"
    "|information|otherwise|please|provided?|questions|should|thanks?|that|there"
    "|these|this|those|understand|welcome|wh(at|en|ere|ether|ich)|will|with|would"
    "|your|have|from|here|know|like|need|hello|sorry|.*ly|.*ever|already|regarding|appears|seems"
)


def propose(
    logged: Exchange, conversations: int, importing: Importing, as_turns: bool, masker: Masker
) -> Row:
    """Return the exchange as a row, with checks that its logged answer would pass.

    The answer stands for the check `importing.match`, or else its key phrases are checked.
    """
    question, answer = masker.value(logged.question), masker.value(logged.answer)
    context = [_as_sent(masker, message) for message in logged.context]
    asked = [message["content"] for message in context if message["role"] == "user"]
    text = Reply(question).text
    expected = {} if logged.error else _of_answer(answer, text, logged, importing)
    if any(call.name.strip() for call in logged.calls):
        words = _WORD.findall(fold(" ".join([*asked, text])))
        expected["tools"] = [*_of_calls(logged, f" {' '.join(words)} ")]
    expected = expected or dict(ANY_REPLY)
    if as_turns and asked:
        turns: list[Row] = [{"input": each} for each in asked]
        said: Row = {"turns": [*turns, {"input": question, "expected": expected}]}
    elif context and not as_turns:
        said = {"input": [*context, {"role": "user", "content": text}], "expected": expected}
    else:
        said = {"input": question, "expected": expected}
    failures = (f"{call.name}: {call.error}" for call in logged.calls if call.error is not None)
    error = logged.error or next(failures, None)
    origin = FromLog(
        f"{Path(logged.file).name}:{logged.line}",
        max(conversations, 1),
        answer[:_SHOWN] or None,
        [call.name for call in logged.calls],
        masker.value(error)[:_SHOWN] if error else None,
    )
    row: Row = {"id": f"log-{digest([context, question])}"}
    if error:
        row["category"] = "error_case"
    return row | said | {REVIEW_FIELD: msgspec.to_builtins(Review("proposed", logged=origin))}


def _as_sent(masker: Masker, message: dict[str, Any]) -> dict[str, Any]:
    message["content"] = Reply(masker.value(message["content"])).text
    for call in message.get("tool_calls", ()):
        call["function"]["arguments"] = Reply(masker.value(call["function"]["arguments"])).text
    return message


def _of_calls(logged: Exchange, asked: str) -> Iterator[Any]:
    """Yield each tool once, with the arguments that the user gave. Others may rightly differ."""
    for name in dict.fromkeys(call.name for call in logged.calls if call.name.strip()):
        calls = [call for call in logged.calls if call.name == name]
        call = next((each for each in calls if each.error is None), None)
        given = {}
        if call and isinstance(call.arguments, dict):
            given = Masker().value(call.arguments)
        kept = {key: value for key, value in given.items() if _is_stated(value, asked)}
        yield {"name": name, "arguments": kept} if kept else name


def _is_stated(value: Any, asked: str) -> bool:
    if type(value) not in (str, int, float) or is_masked(text := fold(str(value)).strip()):
        return False
    is_value = 0 < len(text.split()) <= _SHORT_ANSWER  # A longer one is the agent's own wording.
    return is_value and " ".join(["", *_WORD.findall(text), ""]) in asked


def _of_answer(answer: str, question: str, logged: Exchange, importing: Importing) -> Row:
    value = decoded(answer)
    if not answer.strip():
        return {}
    if match := importing.match:
        draft = ImportedCase(Location(Path(logged.file)), None)
        expect_answer(draft, match, [value if match == "json" else answer], importing)
        if draft.expected:  # Or else the check cannot take this answer.
            return draft.expected
    if isinstance(value, dict):
        plain = {
            key: item
            for key, item in value.items()
            if not isinstance(item, dict | list) and not is_masked(str(item))
            if len(str(item).split()) <= _SHORT_ANSWER
        }
        if plain:
            return {"json": plain}
    words = answer.split()
    if (
        len(words) <= _SHORT_ANSWER
        and len(answer) < 30
        and re.search(r"\w", answer)
        and not is_masked(answer)
    ):
        return {"answers": [" ".join(words).rstrip(".!?")]}
    found = fold(" ".join(Reply(call.result).text for call in logged.calls))
    phrases = _key_phrases(answer[:_SHOWN], fold(question), found)
    return {"must_mention": phrases} if phrases else {}


def _key_phrases(answer: str, asked: str, found: str) -> list[str]:
    """Figures and names, first those that a tool gave, or else the longest words.

    What the question holds is left out, since an agent that only repeats it would pass.
    """
    text, whole = _LIST_NUMBER.sub("", answer), fold(answer)

    def new(candidates: list[str]) -> list[str]:
        folded = {fold(each): each for each in candidates}
        return [each for key, each in folded.items() if key not in asked and mentions(whole, key)]

    figures = _FIGURE.findall(" ".join(word for word in text.split() if not word.isalpha()))
    if facts := new([*figures, *_NAME.findall(text)]):
        facts = [each for each in facts if mentions(found, fold(each))] or facts
        facts = [each for each in facts if len(each) > 2] or facts  # A lone 1 is found anywhere.
        distinct = [each for at, each in enumerate(facts[:10]) if each not in " ".join(facts[:at])]
        return distinct[:_MOST_PHRASES]
    words = [word for word in new(_LONG_WORD.findall(text)) if len(word) < 25]
    words = [word for word in words if not _FILLER.fullmatch(word.lower())]
    return sorted(words, key=len, reverse=True)[:2]
