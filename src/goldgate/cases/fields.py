"""Turn one row's fields into a case and its review, or say what is wrong with them."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from goldgate.cases.rows import Row
from goldgate.errors import InputError, suggest
from goldgate.records import GoldenExample, Turn
from goldgate.suite.check_keys import ALIASES, CHECK_KEYS, takes_mapping
from goldgate.system.files.json import digest

REVIEW_FIELD = "golden_review"
ReviewStatus = Literal["proposed", "pending", "approved", "rejected"]


class FromLog(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """What a log showed, for the reviewer. It is no metadata, since the agent is shown that."""

    source: str
    conversations: int = 1
    """How many logged conversations the case stands for."""
    output: Any = None
    tools: list[str] = []
    error: str | None = None


class Review(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    status: ReviewStatus
    author: str | None = None
    added: str | None = None
    from_run: str | None = None
    from_case: str | None = None
    """The run and the case whose stored trial this case was made from."""
    logged: FromLog | None = None
    editor: str | None = None
    reviewer: str | None = None
    date: str | None = None
    note: str | None = None
    content: str | None = None
    """A hash of what the reviewer saw. A case that no longer has it is pending again."""
    was_proposed: bool = False

    @property
    def is_proposal(self) -> bool:
        """Whether a machine made the case, and no person stands behind it."""
        return self.status == "proposed" or (self.was_proposed and self.status == "rejected")

    def status_of(self, content: str) -> ReviewStatus:
        """An edit neither brings a proposal into the gate nor takes an approved case out of it."""
        if self.content == content:
            return self.status
        return "proposed" if self.is_proposal else "pending"


def read_review(value: Any) -> Review:
    try:
        return msgspec.convert(value, Review, strict=False)  # YAML gives all of it as text.
    except msgspec.ValidationError as error:
        fix = "restore it, or remove it; `goldgate golden review` writes it"
        raise InputError(f"`{REVIEW_FIELD}` is damaged: {error}", fix) from error


Prepare = Callable[[Any, bool], dict[str, Any]]
"""Turns a written `expected` into checks. The flag adds those that the suite gives every case."""


def build_case(row: Row, case_id: str, prepare: Prepare) -> GoldenExample:
    get = row.get
    input, turns = get("input"), get("turns")
    if turns:
        if input is not None and input != "":
            raise InputError("it has both `input` and `turns`", "make the input its first turn")
        input, turns = None, _turns(turns, prepare)
        # Of the suite's checks, leave out those that the last turn gives for itself.
        own, whole = prepare(get("expected"), False), prepare(get("expected"), True)
        expected = {key: whole[key] for key in whole if key in own or key not in turns[-1].expected}
    elif input is None:
        raise _no_input(row)
    else:
        expected, turns = prepare(get("expected"), True), ()
    metadata = get("metadata") or {}
    if type(metadata) is not dict:
        raise InputError("`metadata` is not a mapping", 'write it like {"team": "billing"}')
    return GoldenExample(
        case_id,
        input,
        expected,
        ("category" in row and label(row, "category")) or "general",
        ("difficulty" in row and label(row, "difficulty")) or "medium",
        label(row, "agent") if "agent" in row else None,
        label(row, "skill") if "skill" in row else None,
        label(row, "scenario") if "scenario" in row else None,
        ("description" in row and label(row, "description")) or "",
        metadata,
        turns,
        _must_fail(row["must_fail"]) if get("must_fail") else (),
    )


def label(row: Row, field: str) -> str | None:
    """A field that is a name, as text. None where it is empty."""
    value = row.get(field)
    if type(value) is str:
        return value.strip() or None
    if isinstance(value, dict | list):
        raise InputError(f"`{field}` is {value!r:.40}, not text", "give one name, in quotes")
    return None if value is None else str(value).lower()


def derive_id(row: Row) -> str:
    """An id from the agent and the input, so that it survives reordering and new expectations."""
    turns = row.get("turns")
    if turns and isinstance(turns, list):
        said = [turn.get("input") if isinstance(turn, dict) else turn for turn in turns]
        return digest([label(row, "agent"), said])
    return digest([label(row, "agent"), row.get("input")])


def as_checks(expected: Any, match: str) -> dict[str, Any]:
    """`expected` as a mapping of checks. A plain value stands for the check `match`."""
    if type(expected) is not dict:
        return {} if expected is None else {match: expected}
    if takes_mapping(match) and expected and not expected.keys() & CHECK_KEYS.keys():
        return {match: expected}
    return expected


def check_gradable(case: GoldenExample) -> None:
    """Refuse a case that no reply could fail."""
    if case.expected and not case.must_fail:
        return
    keys = {*case.expected, *(key for turn in case.turns for key in turn.expected)}
    if not keys:
        fix = 'give it an `expected`, like {"must_mention": ["30 days"]}'
        if case.metadata:
            others = ", ".join(f"`{key}`" for key in list(case.metadata)[:8])
            fix += f", or name the field that holds it ({others}) under `columns` in the suite"
        raise InputError("it has nothing to check", fix)
    for key in case.must_fail:
        if key not in keys:
            raise InputError(
                f"`must_fail` names `{key}`, which it does not check", suggest(key, keys)
            )


def _turns(turns: Any, prepare: Prepare) -> tuple[Turn, ...]:
    fix = 'write turns like [{"input": "Hello", "expected": {"must_mention": ["help"]}}]'
    if not isinstance(turns, list):
        raise InputError("`turns` is not a list", fix)
    built = []
    for number, turn in enumerate(turns, 1):
        turn = {"input": turn} if isinstance(turn, str) else turn
        if not isinstance(turn, dict) or turn.get("input") is None:
            raise InputError(f"turn {number} has no `input`", fix)
        for key in sorted(turn.keys() - {"input", "expected"}):
            cause = f"turn {number} has the unknown key `{key}`"
            raise InputError(cause, suggest(key, ["input", "expected"]))
        try:
            built.append(Turn(turn["input"], prepare(turn.get("expected"), False)))
        except InputError as error:
            raise InputError(f"turn {number}: {error.cause}", error.fix) from error
    return tuple(built)


def _must_fail(value: Any) -> tuple[str, ...]:
    keys = [value] if isinstance(value, str) else value
    if not isinstance(keys, list) or not all(isinstance(key, str) for key in keys):
        raise InputError("`must_fail` is not a list of checks", 'write it like ["must_mention"]')
    return tuple(ALIASES.get(key) or key for key in keys)


def _no_input(row: Row) -> InputError:
    others = list(row["metadata"]) if isinstance(row.get("metadata"), dict) else []
    if not others:
        return InputError("it has no `input`", "add one, or `turns` for a conversation")
    found = ", ".join(f"`{name}`" for name in others[:8])
    fix = f"add one, or name its field in the suite, like `columns: {{input: {others[0]}}}`"
    return InputError(f"it has no `input`, only {found}", fix)
