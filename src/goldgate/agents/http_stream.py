"""A reply that comes as server-sent events or as lines of JSON: its events, and its errors."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from goldgate.errors import AgentFailure, InputError, Unavailable
from goldgate.providers.causes import tells_of_outage
from goldgate.providers.transport import Response
from goldgate.records import Reply
from goldgate.suite.paths import search
from goldgate.traces.endings import Ending, ending_of
from goldgate.traces.streams import DONE, read_stream
from goldgate.traces.values import as_dict, as_list, as_text, decoded, first

_LINES_OF_JSON = re.compile(r"ndjson|jsonl|json-lines|stream\+json")
# Services often stream under the type of plain text.
_STARTS_LIKE_EVENTS = re.compile(
    r"\s*+(?:(?:event|id|retry|):.*+\s++)*+data:(?: ?[{\[]|.*+\r?\n\r?\n(?:data|event|id):)"
)
# The Vercel AI SDK 4 writes a letter or a digit before the JSON of each line.
_CODED_LINES = re.compile(r'(?:[0-9a-k]:(?:".*"|\{.*\}|\[.*\])\r?\n){2}|0:".*"\s*\Z')
_ERROR = re.compile(r"(?:^|[._-])(?:error|failed|exception)$", re.IGNORECASE)
_ABOUT_A_TOOL = re.compile(r"tool|_call", re.IGNORECASE)
# Clients drop an event that has no data, but it may still tell of an error or of the end.
_WITHOUT_DATA = re.compile(r"(\A|\n\r?\n)event: ?(error|end|done)(?=\r?\n\r?\n|\s*\Z)")
_USUAL_PATHS = (
    *("delta.text", "message.content", "delta", "token.text", "token", "content", "text"),
    *("response", "answer"),
)


class Event(NamedTuple):
    name: str
    text: str
    data: Any
    """This is the text as JSON, where it is an object or a list."""


def read_events(response: Response, expected: bool) -> list[Event] | None:
    """Return the stream's events, or None if the reply is no stream and none is `expected`."""
    kind = response.headers.get("Content-Type", "").lower()
    text = response.text.removeprefix("\ufeff")
    if _CODED_LINES.match(text):
        cause = f"the service answers in the Vercel AI SDK 4's protocol. {response.describe()}"
        raise InputError(cause, "have it answer with plain text, or with server-sent events")
    if "text/event-stream" in kind or _STARTS_LIKE_EVENTS.match(text):
        from sseclient import SSEClient

        text = _WITHOUT_DATA.sub(r"\g<0>\ndata: {}", text)
        sent = [(each.event, each.data) for each in SSEClient([text.encode()]).events()]
        return [Event(name, data, decoded(data)) for name, data in sent]
    if expected and (chunks := as_list(decoded(text))):  # Gemini streams one JSON array.
        return [Event("", Reply(chunk).text, chunk) for chunk in chunks]
    if expected or _LINES_OF_JSON.search(kind) or _starts_like_lines(text):
        lines = [line for line in text.split("\n") if line.strip()]
        if expected or len(lines) != 1:
            return [Event("", line, decoded(line)) for line in lines]
    return None


def read_streamed(
    reply: Reply, events: list[Event], path: str | None, response: Response, with_calls: bool
) -> None:
    """Put what the stream said and did in the reply. Raise if it broke or has no answer.

    `path` finds the text in events of no known dialect.
    """
    events = _unquoted(events)
    start = "it is empty"
    if events:
        start = f"its first event is {events[0].text}"
    start = response.describe(start)
    for event in events:
        _refuse_error(event, response)
        if path != "@" and isinstance(event.data, str) and event.text.lstrip().startswith("{"):
            raise AgentFailure(response.describe(f"an event is not valid JSON: {event.text}"))

    def find_text(data: Any) -> str:
        if path is None:
            return ""
        found = search(path, data)
        if path == "@" and isinstance(found, list):
            return Reply(found).text  # Plain text such as `[1]` is JSON by chance.
        pieces = found if isinstance(found, list) else [found]
        if any(piece is not None and not isinstance(piece, str) for piece in pieces):
            fix = f"try `{_advice(events)}`"
            raise AgentFailure(f"`stream: {path}` finds more than text; {fix}. {start}")
        return "".join(filter(None, pieces))

    stream = read_stream([(event.name, event.data) for event in events], find_text)
    summary = stream.summary
    ending = ending_of(stream.finish)
    is_silent = stream.first_text is None and not summary.tool_calls
    if is_silent and ending in (Ending.NORMAL, Ending.UNSTATED):
        if path is None:
            fix = f"give the `http` agent the path to the text in each event: `{_advice(events)}`"
            raise InputError(f"the service answers with a stream. {start}", fix)
        raise AgentFailure(f"no event has text at `stream: {path}`. {start}")
    if not with_calls:
        summary.tool_calls = None
    summary.fill(reply)
    if stream.first_text is not None:
        reply.first_token_s = _arrival_s(events[: stream.first_text + 1], response)
    if ending is Ending.WITHHELD:
        raise AgentFailure(f"the stream was stopped ({stream.finish}), so it has no whole answer")
    if ending is Ending.BROKEN:
        raise AgentFailure(f"the stream ended in a failure ({stream.finish})")


def search_events(path: str, events: list[Event]) -> Any:
    """Return what the path finds in the last event that has anything there."""
    found = (search(path, event.data) for event in reversed(events) if event.text != DONE)
    return next((each for each in found if each is not None), None)


def _arrival_s(events: list[Event], response: Response) -> float | None:
    """Return the time at which the last of these events had arrived."""
    end = 0
    for event in events:
        line = event.text.rpartition("\n")[2].encode()
        end = max(end, response.body.find(line, end) + len(line))
    return next((round(at, 6) for size, at in response.arrivals if size >= end), None)


def _starts_like_lines(text: str) -> bool:
    if not text.startswith("{"):
        return False
    lines = text.split("\n", 2)[:2]
    return len(lines) == 2 and all(isinstance(decoded(line), dict) for line in lines)


def _unquoted(events: list[Event]) -> list[Event]:
    """Decode JSON strings. One piece of plain text may be in quotes by chance, so all must be."""
    unquoted = []
    with suppress(ValueError):
        for event in events:
            if event.text.strip() != DONE:
                event = event._replace(data=msgspec.json.decode(event.text, type=str))
            unquoted.append(event)
        return unquoted
    return events


def _refuse_error(event: Event, response: Response) -> None:
    fields = as_dict(event.data)
    names = (event.name, *(as_text(fields.get(key)) for key in ("type", "event", "status")))
    if any(map(_ABOUT_A_TOOL.search, names)):
        return  # A tool's error is a step that the agent may recover from.
    choice = as_dict(next(iter(as_list(fields.get("choices"))), None))
    has_error = first(fields, "error", "errors", "errorCode", "error_code") or choice.get("error")
    if not has_error and not any(map(_ERROR.search, names)):
        return
    cause = response.describe(f"the stream has an error: {event.text}")
    # The rest of a response repeats the request, whose words say nothing of the fault.
    inner = as_dict(fields.get("response")) or choice
    error = event.data
    if inner:
        error = [inner.get("error"), fields.get("error")]
    if tells_of_outage(error):
        raise Unavailable(cause)
    raise AgentFailure(cause)


def _advice(events: list[Event]) -> str:
    """Return the setting that fits these events, or else an example of one."""
    for path in _USUAL_PATHS:
        if any(as_text(search(path, event.data)) for event in events[:50]):
            return f"stream: {path}"
    for event in events[:50]:
        for key, value in as_dict(event.data).items():
            if as_text(value) and key.isidentifier() and key not in ("type", "event", "id"):
                return f"stream: {key}"
    if events and isinstance(events[0].data, str):
        return 'stream: "@"'
    return "stream: delta.text"
