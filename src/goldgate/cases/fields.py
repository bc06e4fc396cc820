"""Turn one row's fields into a case and its review, or say what is wrong with them."""

from collections.abc import Callable, Collection
from typing import Any, Literal

import msgspec

from goldgate.cases.rows import Row
from goldgate.errors import InputError, suggest
from goldgate.records import GoldenExample, Turn
from goldgate.suite.check_keys import ALIASES, CHECK_KEYS, takes_mapping
from goldgate.system.files.json import digest

ANY_REPLY = {"regex": r"(?#write a real check)\S"}
"""An import writes this where its source has nothing to check. No run passes on it."""
UNMARKED_ANY_REPLY = {"regex": r"\S"}
"""The imports of 0.2.0 wrote this, which a user may also have written on purpose."""
REVIEW_FIELD = "golden_review"
"""This field of a case says who added it and who reviewed it."""

ReviewStatus = Literal["proposed", "pending", "approved", "rejected"]
Prepare = Callable[[Any, bool], dict[str, Any]]
"""This turns a written `expected` into checks. The flag adds those that every case gets."""

_LABELS = frozenset(["agent", "skill", "scenario", "category", "difficulty", "description"])
_MOST_NAMES_SHOWN = 8


class FromLog(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """This is what a log showed, for the reviewer. It is not metadata, which the agent can see."""

    source: str
    conversations: int = 1
    """The case stands for this many logged conversations."""
    output: Any = None
    tools: list[str] = []
    error: str | None = None


class Review(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A review records where a case came from, and the last decision that a person made on it."""

    status: ReviewStatus
    author: str | None = None
    added: str | None = None
    from_run: str | None = None
    from_case: str | None = None
    """With `from_run`, this names the stored trial that the case was made from."""
    logged: FromLog | None = None
    editor: str | None = None
    reviewer: str | None = None
    date: str | None = None
    note: str | None = None
    content: str | None = None
    """This is a hash of what the reviewer saw. Without it, an approved case is pending."""
    was_proposed: bool = False
    """With a rejection, the case was a proposal. With an approval, it came from outside git."""

    @property
    def is_proposal(self) -> bool:
        """Return True if a machine made the case, and no person stands behind it."""
        return self.status == "proposed" or (self.was_proposed and self.status == "rejected")

    def status_of(self, content: str) -> ReviewStatus:
        """Return the status of the case, given the hash of its content today.

        An edit moves no case into the gate or out of it. It only makes an approval lapse.
        """
        if self.status == "approved" and self.content != content:
            return "pending"
        return self.status


def read_review(written: Any) -> Review:
    try:
        return msgspec.convert(written, Review, strict=False)  # YAML gives all of it as text.
    except msgspec.ValidationError as error:
        fix = "restore it, or remove it; `goldgate golden review` writes it"
        raise InputError(f"`{REVIEW_FIELD}` is damaged: {error}", fix) from error


def build_case(row: Row, case_id: str, prepare: Prepare) -> GoldenExample:
    """Make a case of a row that has only a case's own fields."""
    input = row.get("input")
    turns: tuple[Turn, ...] = ()
    if row.get("turns"):
        if input is not None and input != "":
            raise InputError("it has both `input` and `turns`", "make the input its first turn")
        input = None
        turns = _read_turns(row["turns"], prepare)
        expected = _checks_after_turns(row.get("expected"), turns[-1], prepare)
    elif input is None:
        raise _no_input(row)
    else:
        expected = prepare(row.get("expected"), True)

    metadata = row.get("metadata") or {}
    if type(metadata) is not dict:
        raise InputError("`metadata` is not a mapping", 'write it like {"team": "billing"}')
    labels = {}
    for name in row:
        if name in _LABELS:
            labels[name] = label(row, name)
    must_fail: tuple[str, ...] = ()
    if row.get("must_fail"):
        must_fail = _read_must_fail(row["must_fail"])
    return GoldenExample(
        case_id,
        input,
        expected,
        labels.get("category") or "general",
        labels.get("difficulty") or "medium",
        labels.get("agent"),
        labels.get("skill"),
        labels.get("scenario"),
        labels.get("description") or "",
        metadata,
        turns,
        must_fail,
    )


def label(row: Row, field: str) -> str | None:
    """Return a field that holds a name, as text. An empty one is None."""
    value = row.get(field)
    if value is None:
        return None
    if type(value) is str:
        return value.strip() or None
    if isinstance(value, dict | list):
        raise InputError(f"`{field}` is {value!r:.40}, not text", "give one name, in quotes")
    return str(value).lower()


def derive_id(row: Row) -> str:
    """Make an id from the agent and the input, so that it survives reordering and new checks."""
    said = row.get("input")
    turns = row.get("turns")
    if turns and isinstance(turns, list):
        said = []
        for turn in turns:
            if isinstance(turn, dict):
                said.append(turn.get("input"))
            else:
                said.append(turn)
    return digest([label(row, "agent"), said])


def as_checks(expected: Any, match: str) -> dict[str, Any]:
    """Return `expected` as a mapping of checks. A plain value stands for the check `match`."""
    if expected is None:
        return {}
    if type(expected) is not dict:
        return {match: expected}
    if takes_mapping(match) and expected and expected.keys().isdisjoint(CHECK_KEYS):
        return {match: expected}
    return expected


def awaits_check(case: GoldenExample, shared_checks: Collection[str]) -> bool:
    """Return True if an import gave the case its placeholder, and it has gained no real check.

    The suite's `shared_checks`, such as a limit on time, were not written with this case in mind.
    """
    if "regex" not in case.expected and not case.turns:
        return False
    names: set[str] = set()
    patterns: set[str] = set()
    for checks in (case.expected, *(turn.expected for turn in case.turns)):
        names.update(checks)
        pattern = checks.get("regex", [])
        if not isinstance(pattern, list):
            pattern = [pattern]
        patterns.update(str(each) for each in pattern)
    others = names - {"regex"}
    if patterns == {UNMARKED_ANY_REPLY["regex"]} and not others:
        return bool(case.metadata.get("needs_check")) or case.id.startswith("log-")
    return patterns == {ANY_REPLY["regex"]} and others.issubset(shared_checks)


def check_gradable(case: GoldenExample) -> None:
    """Refuse a case that no reply could fail, or whose `must_fail` names a check that it lacks."""
    if case.expected and not case.must_fail:
        return
    checks = set(case.expected)
    for turn in case.turns:
        checks.update(turn.expected)
    if not checks:
        fix = 'give it an `expected`, like {"must_mention": ["30 days"]}'
        if case.metadata:
            others = _some_names(case.metadata)
            fix += f", or name the field that holds it ({others}) under `columns` in the suite"
        raise InputError("it has nothing to check", fix)
    for name in case.must_fail:
        if name not in checks:
            cause = f"`must_fail` names `{name}`, which it does not check"
            raise InputError(cause, suggest(name, checks))


def _checks_after_turns(written: Any, last_turn: Turn, prepare: Prepare) -> dict[str, Any]:
    """Return a conversation's own checks, and those of the suite that its last turn lacks."""
    own = prepare(written, False)
    checks = {}
    for name, value in prepare(written, True).items():
        if name in own or name not in last_turn.expected:
            checks[name] = value
    return checks


def _read_turns(written: Any, prepare: Prepare) -> tuple[Turn, ...]:
    fix = 'write turns like [{"input": "Hello", "expected": {"must_mention": ["help"]}}]'
    if not isinstance(written, list):
        raise InputError("`turns` is not a list", fix)
    turns = []
    for number, turn in enumerate(written, 1):
        if isinstance(turn, str):
            turn = {"input": turn}
        if not isinstance(turn, dict) or turn.get("input") is None:
            raise InputError(f"turn {number} has no `input`", fix)
        unknown = sorted(turn.keys() - {"input", "expected"})
        if unknown:
            cause = f"turn {number} has the unknown key `{unknown[0]}`"
            raise InputError(cause, suggest(unknown[0], ["input", "expected"]))
        try:
            turns.append(Turn(turn["input"], prepare(turn.get("expected"), False)))
        except InputError as error:
            raise InputError(f"turn {number}: {error.cause}", error.fix) from error
    return tuple(turns)


def _read_must_fail(names: Any) -> tuple[str, ...]:
    if isinstance(names, str):
        names = [names]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError("`must_fail` is not a list of checks", 'write it like ["must_mention"]')
    return tuple(ALIASES.get(name) or name for name in names)


def _no_input(row: Row) -> InputError:
    others = row.get("metadata")
    if not others or not isinstance(others, dict):
        return InputError("it has no `input`", "add one, or `turns` for a conversation")
    first = next(iter(others))
    fix = f"add one, or name its field in the suite, like `columns: {{input: {first}}}`"
    return InputError(f"it has no `input`, only {_some_names(others)}", fix)


def _some_names(metadata: dict[str, Any]) -> str:
    return ", ".join(f"`{name}`" for name in list(metadata)[:_MOST_NAMES_SHOWN])
