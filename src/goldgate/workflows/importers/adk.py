"""The eval sets of Google's Agent Development Kit, whose cases are conversations."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from goldgate.cases.rows import read_rows
from goldgate.cases.tables import loose
from goldgate.workflows.importers.drafts import ImportedCase, Importing, Location, is_given
from goldgate.workflows.importers.samples import expect_answer


def read(path: Path, importing: Importing) -> Iterator[ImportedCase]:
    for line, eval_set in read_rows(path):
        place = Location(path, line)
        if not (cases := _list(eval_set, "eval_cases")):
            raise place.error("it has no `eval_cases`", "name a .test.json or .evalset.json file")
        for case in cases:
            turns = [_turn(each, place, importing) for each in _list(case, "conversation")]
            if not turns or not all(turn.input for turn in turns):
                why = "only a `conversation` whose user writes text can be replayed"
                importing.omit(place, "the case", why, _get(case, "eval_id"))
            else:
                yield _case(case, turns, importing)


def _case(case: Any, turns: list[ImportedCase], importing: Importing) -> ImportedCase:
    draft = turns[0]
    if len(turns) > 1:
        draft = ImportedCase(draft.place, None)
        draft.turns = [{"input": turn.input, "expected": turn.expected} for turn in turns]
        draft.assertions = sum(turn.assertions for turn in turns)
        draft.carried = sum(turn.carried for turn in turns)
    draft.id = _get(case, "eval_id")
    _add_rubrics(draft, case)
    if session := _get(case, "session_input"):
        draft.metadata["session_input"] = session
    if _get(case, "final_session_state"):
        draft.assertions += 1
        why = "the suite has no session; give it an `environment`, and check its `final_state`"
        importing.omit(draft.place, "`final_session_state`", why)
    return draft


def _turn(invocation: Any, place: Location, importing: Importing) -> ImportedCase:
    draft = ImportedCase(place, _text(_get(invocation, "user_content")))
    for part in _list(_get(invocation, "user_content"), "parts"):
        if _get(part, "inline_data") or _get(part, "file_data"):
            importing.omit(place, "a file in the user's message", "only its text is imported")
    if answer := _text(_get(invocation, "final_response")):
        match = importing.match or ("reference" if importing.has_judge else "similar")
        expect_answer(draft, match, [answer], importing)
    if (steps := _get(invocation, "intermediate_data")) is not None:
        events = _list(steps, "invocation_events")
        parts = (part for event in events for part in _list(_get(event, "content"), "parts"))
        calls = _list(steps, "tool_uses") or [_get(part, "function_call") for part in parts]
        wanted = [
            {"name": _get(call, "name"), "arguments": _get(call, "args") or {}, "strict": True}
            for call in filter(None, calls)
        ]
        draft.expect("tools", {"calls": wanted, "order": "exact"})
        importing.note("tools must get just the listed calls and arguments, as is ADK's default")
    _add_rubrics(draft, invocation)
    return draft


def _add_rubrics(draft: ImportedCase, owner: Any) -> None:
    for rubric in _list(owner, "rubrics"):
        if text := _get(_get(rubric, "rubric_content"), "text_property"):
            draft.expect("rubric", str(text))


def _text(content: Any) -> str:
    parts = (part for part in _list(content, "parts") if not _get(part, "thought"))
    return "\n".join(str(text) for part in parts if is_given(text := _get(part, "text")))


def _get(record: Any, name: str) -> Any:
    """ADK writes its fields in snake case or in camel case."""
    items = record.items() if isinstance(record, dict) else ()
    return next((value for key, value in items if loose(str(key)) == loose(name)), None)


def _list(record: Any, name: str) -> list[Any]:
    value = _get(record, name)
    return value if isinstance(value, list) else []
