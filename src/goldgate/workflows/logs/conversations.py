"""A log's records as conversations, whichever software wrote them."""

import pickle
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from goldgate.cases.tables import loose
from goldgate.errors import InputError, OnProblem, suggest
from goldgate.records import Reply
from goldgate.traces.atif import as_messages, is_trajectory
from goldgate.traces.calls import Call, error_text, read_call
from goldgate.traces.dialects import Message, read_item, read_message
from goldgate.traces.operations import summarize_spans
from goldgate.traces.platforms import unquoted
from goldgate.traces.questions import messages_in, question_of
from goldgate.traces.results import read_result
from goldgate.traces.spans import Span, parts_by_trace, read_spans
from goldgate.traces.values import as_dict, as_list, as_text, decoded
from goldgate.workflows.logs.records import read_records
from goldgate.workflows.logs.times import Moment, oldest_first, read_moment, runs_backwards

# What logs call each field, as `loose` spells it, in the order of preference.
_NAMES = {
    "messages": (
        "messages",
        "conversation",
        "conversations",
        "history",
        "chathistory",
        "chat",
        "transcript",
        "dialog",
        "dialogue",
        "turns",
    ),
    "input": (
        "input",
        "inputs",
        "request",
        "requestbody",
        "question",
        "query",
        "prompt",
        "usermessage",
        "userinput",
        "userquery",
        "instruction",
        "human",
    ),
    "output": (
        "output",
        "outputs",
        "response",
        "responsebody",
        "answer",
        "completion",
        "reply",
        "assistantmessage",
        "assistantresponse",
        "botresponse",
        "assistant",
        "bot",
    ),
    "role": ("role", "from", "speaker", "sender", "author"),
    "content": ("content", "text", "value", "message", "utterance"),
    "session": (
        "conversationid",
        "sessionid",
        "threadid",
        "chatid",
        "session",
        "thread",
        "conversation",
    ),
    "tool_calls": ("toolcalls", "toolscalled"),
    "error": ("error", "exception", "errormessage"),
    "time": ("timestamp", "createdat", "created", "sentat", "time", "datetime", "ts", "date"),
}
_ROLES = {
    **dict.fromkeys(("user", "human", "customer", "client", "visitor"), "user"),
    **dict.fromkeys(("assistant", "ai", "bot", "chatbot", "gpt", "agent", "model"), "assistant"),
    "system": "system",
}
_LISTS = ("data", "items", "results", "records", "logs", "rows", "conversations", "sessions")
_PLAIN = {"role", "content"}
_USUAL = {*_PLAIN, "tool_calls", "tool_call_id", "name", "id", "timestamp", "created_at"}
_NO_ERROR = ("", "0", "false", "no", "none", "null")
_MOST_SHAPES = 1000
_EARLIER_ROWS = 10
_MOST_UNNAMED = 200


@dataclass(slots=True)
class Conversation:
    file: Path
    line: int
    messages: list[Message]
    error: str | None = None
    """This says why its last question got no answer."""
    input: Any = None
    """This is what was asked, where that is a JSON value and no message."""
    is_row: bool = False
    """This is True if the log records only its last question, and the rest is context."""


@dataclass
class LogReader:
    """This reads conversations from logs. `columns` has the log's own name for a field."""

    columns: Mapping[str, str]
    on_problem: OnProblem
    _shapes: dict[tuple[str, ...], dict[str, list[str]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in sorted(self.columns.keys() - _NAMES.keys()):
            raise InputError(f"a log has no field `{name}`", suggest(name, _NAMES))

    def read(self, path: Path) -> Iterator[Conversation]:
        """Yield a file's conversations. One that is spread over records waits on disk."""
        known = [*self.columns.values(), *(names[0] for names in _NAMES.values())]
        with closing(sqlite3.connect("")) as waiting:
            waiting.execute("CREATE TABLE parts (kind, key, day, seconds, part)")
            for line, value in read_records(path, known, self.on_problem):
                for record in _unwrapped(value):
                    try:
                        for each in self._sort(record, path, line):
                            if isinstance(each, Conversation):
                                yield each
                            else:
                                _keep(waiting, *each, line, self._time(record))
                    except (InputError, RecursionError) as error:
                        self._refuse(error, path, line)
            for kind, key, parts in _kept(waiting):
                try:
                    yield from _joined(kind, key, parts, path)
                except (InputError, RecursionError) as error:
                    self._refuse(error, path, parts[0][0])

    def _refuse(self, error: Exception, path: Path, line: int) -> None:
        cause = getattr(error, "cause", "it is nested too deep")
        self.on_problem(InputError(cause, getattr(error, "fix", ""), path, line))

    def _sort(
        self, record: Any, path: Path, line: int
    ) -> Iterator[Conversation | tuple[str, str, Any]]:
        """Yield the record's conversation, or its parts of some, each with its kind and its key."""
        if is_trajectory(record):
            record = as_messages(record)
        elif isinstance(record, list) and not any(parts_by_trace(record)):
            record = {"messages": record}
        fields = self._fields(as_dict(record))
        parts = list(parts_by_trace(record))
        asked, session = fields.get("input"), str(fields.get("session", ""))
        if parts and (asked is None or parts[0][1].get("id", ...) == record.get("id")):
            # Spans with no trace id belong together if they came together.
            own = "" if len(parts) == 1 else f"line {line}"
            yield from (("spans", trace_id or own, part) for trace_id, part in parts)
        elif "messages" in fields or asked is not None:
            if "observations" in record or "projectId" in record:  # A trace of Langfuse's.
                asked, fields["output"] = unquoted(asked), unquoted(fields.get("output"))
            said = self._messages(fields.get("messages", ()))
            talk = Conversation(path, line, said, _error(fields.get("error")))
            # Beside the messages, a `question` may be the next one, or a note on the whole.
            is_next = "output" in fields and not any(each.role == "user" for each in said[-1:])
            if asked is not None and (is_next or not said):
                _ask(talk, asked)
            talk.is_row = bool(said) and said[-1].role == "user" and "output" in fields
            if parts:
                said.append(_traced(read_spans(record), fields.get("output")))
            elif said and said[-1].role != "assistant":
                said += _answer(fields)
            if session and "messages" not in fields and len(said) <= 2 and not talk.input:
                yield "pairs", session, talk
            else:
                yield talk
        elif message := self._message(record):
            yield "messages", session, message
        else:
            found = ", ".join(list(map(str, as_dict(record)))[:8]) or "none"
            fix = "name its fields with --column input=NAME and --column output=NAME"
            raise InputError(f"it holds no conversation; its fields are: {found}", fix)

    def _time(self, record: Any) -> Moment | None:
        """Return when a record or a message was written, if it says so in a form that is known."""
        if type(record) is not dict or record.keys() <= _PLAIN:
            return None
        if "time" in self.columns:
            return read_moment(_at(record, self.columns["time"]))
        for key in self._keys_of(record).get("time", ()):
            if (moment := read_moment(record[key])) is not None:
                return moment
        return None

    def _keys_of(self, record: dict[str, Any]) -> dict[str, list[str]]:
        """Return the record's own keys for each field."""
        shape = tuple(record)
        if shape not in self._shapes:
            if len(self._shapes) > _MOST_SHAPES:
                self._shapes.clear()
            spelt = {loose(str(key)): key for key in record}
            self._shapes[shape] = {}
            for name, spellings in _NAMES.items():
                keys = [spelt[each] for each in spellings if each in spelt]
                if keys:
                    self._shapes[shape][name] = keys
        return self._shapes[shape]

    def _fields(self, record: dict[str, Any]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for name, keys in self._keys_of(record).items():
            for key in keys:
                value = record[key] if name == "content" else decoded(record[key])
                fits = isinstance(value, list) == (name == "messages")
                if value not in (None, "", []) and (fits or name not in ("messages", "session")):
                    fields.setdefault(name, value)
        for name, path in self.columns.items():
            if (value := _at(record, path)) not in (None, ""):
                fields[name] = decoded(value)
            else:
                fields.pop(name, None)
        if "input" in self.columns and "messages" not in self.columns:
            fields.pop("messages", None)
        return fields

    def _messages(self, items: Any) -> list[Message]:
        if not isinstance(items, list | tuple):
            items = [items]
        numbered = list(enumerate(items, 1))
        if items and self._time(items[-1]) is not None:
            numbered = oldest_first([(self._time(item), (at, item)) for at, item in numbered])
        messages = []
        for number, item in numbered:
            if message := self._message(item) or read_item(item):
                messages.append(message)
            elif "input" in (pair := self._fields(_as_pair(item))):
                messages += [Message("user", Reply(pair["input"]).text), *_answer(pair)]
            else:
                raise InputError(f"its message {number} has no role that is known")
        return messages

    def _message(self, item: Any) -> Message | None:
        if type(item) is not dict:
            return None
        if message := _usual_message(item):
            return message
        if not self.columns.keys() & _PLAIN and (message := read_message(item)):
            return message
        fields = self._fields(item)
        named = as_text(as_dict(fields.get("role")).get("role") or fields.get("role")).strip()
        role = _ROLES.get(named.lower(), named)
        if not role:
            return None
        usual = {"content": fields.get("content"), "tool_calls": fields.get("tool_calls")}
        return read_message(item | {"role": role} | usual)


def _keep(
    waiting: sqlite3.Connection, kind: str, key: str, part: Any, line: int, moment: Moment | None
) -> None:
    day, seconds = moment or (None, None)
    row = (kind, key, day, seconds, pickle.dumps((moment, (line, part))))
    waiting.execute("INSERT INTO parts VALUES (?, ?, ?, ?, ?)", row)


def _kept(waiting: sqlite3.Connection) -> Iterator[tuple[str, str, list[tuple[int, Any]]]]:
    """Yield each conversation's kind and key, and its parts in order, each with its line."""
    times = waiting.execute("SELECT day, seconds FROM parts WHERE day NOT NULL ORDER BY rowid")
    is_reversed = runs_backwards(map(Moment._make, times))
    waiting.execute("CREATE INDEX by_key ON parts (kind, key)")
    rows = waiting.execute("SELECT kind, key, part FROM parts ORDER BY kind, key, rowid")
    for (kind, key), group in groupby(rows, itemgetter(0, 1)):
        timed = [pickle.loads(part) for *_, part in group]
        if kind == "spans":  # Their own reader puts them in order.
            yield kind, key, [part for _, part in timed]
        else:
            yield kind, key, oldest_first(timed, is_reversed)


def _usual_message(item: dict[str, Any]) -> Message | None:
    """Read one of OpenAI's chat messages, the commonest kind, at a tenth of a dialect's cost."""
    role, text, listed = item.get("role"), item.get("content"), item.get("tool_calls")
    if not item.keys() <= _USUAL or not (type(text) is str or (listed and text is None)):
        return None
    if role == "tool":
        return Message(role, results=[read_result(item | {"id": None})])
    calls = [call for call in map(read_call, as_list(listed)) if call]
    if role not in ("user", "assistant", "system"):
        return None
    return Message(role, text or "", calls)


def _unwrapped(value: Any) -> list[Any]:
    """Return the records of an export that lists them under one key."""
    for key in sorted(as_dict(value).keys() & _LISTS):
        listed = as_list(value.get(key))
        inner = {loose(key) for key in as_dict(listed[0])} if listed else set()
        if inner & {*_NAMES["messages"], *_NAMES["input"]}:
            return listed
    return [value]


def _at(record: Any, path: str) -> Any:
    if path in record:
        return record[path]
    for key in path.split("."):
        fields = as_dict(decoded(record))
        record = next((fields[each] for each in fields if loose(str(each)) == loose(key)), None)
    return record


def _as_pair(item: Any) -> dict[str, Any]:
    """Read a turn that is a question with its answer."""
    if isinstance(item, list) and len(item) == 2:
        return {"input": item[0], "output": item[1]}
    return {"input": as_dict(item).get("user")} | as_dict(item)


def _error(value: Any) -> str | None:
    return None if str(value).strip().lower() in _NO_ERROR else error_text(value)


def _ask(talk: Conversation, asked: Any) -> None:
    if messages := messages_in(asked):
        talk.messages += messages
    else:
        talk.messages.append(Message("user", Reply(asked).text))
        talk.input = asked if isinstance(asked, dict | list) else None


def _answer(fields: dict[str, Any]) -> list[Message]:
    output = fields.get("output")
    output = decoded(as_dict(output).get("body", output))
    items = as_list(as_dict(output).get("messages") or as_dict(output).get("output") or output)
    if message := read_message(output):
        said = [message]
    elif any(map(read_message, items)) or as_dict(output).get("object") == "response":
        said = [each for item in items if (each := read_message(item) or read_item(item))]
        asked = max((at for at, each in enumerate(said) if each.role == "user"), default=-1)
        said = said[asked + 1 :]
    elif as_dict(output).keys() == {"error"}:
        said = []
    else:
        said = [Message("assistant", Reply(output).text)]
    listed = fields.get("tool_calls")
    names = [name.strip() for name in as_text(listed).replace("|", ",").split(",")]
    if said and not any(each.calls for each in said):
        said[-1].calls = [call for call in map(read_call, as_list(listed) or names) if call]
    return said


def _traced(spans: list[Span], output: Any = None) -> Message:
    summary = summarize_spans(spans)
    calls = [
        Call(each.name, each.arguments, result=each.result, error=each.error)
        for each in summary.tool_calls or ()
    ]
    return Message("assistant", Reply(summary.answer if output is None else output).text, calls)


def _joined(
    kind: str, key: str, parts: list[tuple[int, Any]], path: Path
) -> Iterator[Conversation]:
    line, values = parts[0][0], [part for _, part in parts]
    if kind == "messages":
        if not key and len(values) > _MOST_UNNAMED:
            cause = f"its {len(values):,} messages do not say which conversation they are of"
            raise InputError(cause, "name the field that does with --column session=NAME")
        yield Conversation(path, line, values)
    elif kind == "pairs":
        for at, talk in enumerate(values):
            earlier = (
                each for row in values[max(at - _EARLIER_ROWS, 0) : at] for each in row.messages
            )
            yield Conversation(path, talk.line, [*earlier, *talk.messages], talk.error, is_row=True)
    elif spans := read_spans(values):
        asked = question_of(spans)
        if not asked:
            raise InputError("its trace does not tell what was asked", "turn content capture on")
        talk = Conversation(path, line, [], is_row=True)
        talk.messages += asked
        talk.messages.append(_traced(spans))
        ids = {span.key[1] for span in spans}
        for root in (span.attributes for span in spans if span.parent_id not in ids):
            if root.get("otel.status_code") == "ERROR":
                talk.error = error_text(root.get("otel.status_description") or "the trace failed")
        yield talk
