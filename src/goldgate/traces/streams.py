"""Assemble the events of a stream into messages, which are then read like any others.

The dialects are those of OpenAI's two APIs, Anthropic, Gemini and ADK, Ollama, the Vercel AI SDK
and AG-UI. In any other event, the user's path finds the text. A stream is complete only if it
has a closing event, and no event that could hold a call was left unread.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from goldgate.traces.dialects import could_hold_call, holds_prose
from goldgate.traces.endings import Ending, ending_of, finish_of, wants_tools
from goldgate.traces.messages import summarize_messages
from goldgate.traces.summary import Summary
from goldgate.traces.values import as_dict, as_list, as_text, decoded, first, word

Fields = dict[str, Any]
DONE = "[DONE]"

# Events are named as `word` gives them. The Vercel AI SDK and AG-UI share these tables.
_TEXT = {"textdelta", "textmessagecontent", "textmessagechunk"}
_CALL_STARTS = {"toolinputstart", "toolinputavailable", "toolinputerror", "toolcall"}
_CALL_STARTS |= {"toolcallstart", "toolcallchunk"}
_ARGUMENTS = {"toolinputdelta", "toolcallargs", "toolcallchunk"}
_RESULTS = {"tooloutputavailable", "toolresult", "toolcallresult"}
_FAILURES = {"tooloutputerror", "toolinputerror", "toolerror", "tooloutputdenied"}
_ABOUT_A_CALL = {"toolcallend", "toolinputend", "toolapprovalrequest"}
_INERT = {
    *("textstart", "textend", "textmessagestart", "textmessageend", "messagemetadata"),
    *("sourceurl", "sourcedocument", "finishstep", "runstarted", "stepstarted", "stepfinished"),
    *("statesnapshot", "statedelta", "activitysnapshot", "activitydelta"),
}
# A stream that opens like this has an event for every call, so that none means that none was made.
_TELLS_OF_CALLS = {"runstarted", "startstep", "messagestart", "response.created"}
_CLOSING = re.compile(
    r"(run|stream|message|response|chat|workflow)?\.?(done|end|ended|finish|finished|final"
    r"|complete|completed|stop|close)"
)
_THINKING = re.compile(r"reasoning|thinking|thought")
_NO_END = (
    "the stream has no closing event, so it may have been cut off; "
    'end it with `data: [DONE]` or {"type": "done"}'
)


@dataclass(slots=True)
class _Part:
    """This is a part of a message, with the pieces of its text or of its arguments so far."""

    fields: Fields
    pieces: list[str] = field(default_factory=list)
    is_whole: bool = False
    """This is True once an event has given the whole text, or has ended the call."""


@dataclass(slots=True)
class Stream:
    """This is what a stream said and did."""

    summary: Summary
    finish: str
    """This is the last reason that the stream gave for stopping."""
    first_text: int | None
    """This is the place of the first event that had text."""


def read_stream(events: Iterable[tuple[str, Any]], find_text: Callable[[Any], str]) -> Stream:
    """Read each event's name and data. `find_text` is asked about events of no known dialect."""
    assembly = _Assembly(find_text)
    first_text = None
    for place, (name, data) in enumerate(events):
        assembly.take(name, data)
        if first_text is None and assembly.has_text:
            first_text = place
    return Stream(assembly.summarize(), assembly.finish, first_text)


class _Assembly:
    """These are the messages of a stream so far. Later events find a part again by its key."""

    def __init__(self, find_text: Callable[[Any], str]) -> None:
        self.has_text = False
        self.finish = ""
        self._find_text = find_text
        self._messages: list[tuple[Fields, list[_Part]]] = []
        self._is_open = False
        self._texts: dict[Any, _Part] = {}
        self._calls: dict[Any, _Part] = {}
        self._last_call: Any = None
        self._answered: set[Any] = set()
        self._blocks = 0
        self._found: list[str] = []
        self._found_size = 0
        self._repeat: str | None = None
        self._is_closed = False
        self._tells_of_calls = False
        self._unread: list[tuple[str, Any]] = []
        self._text_doubt: str | None = None
        self._calls_doubt: str | None = None

    def take(self, name: str, data: Any) -> None:
        if isinstance(data, str) and data.strip() == DONE:
            self._is_closed = True
            return
        event = as_dict(data)
        label = _label_of(event) or name
        kind = word(label)
        self._tells_of_calls |= kind in _TELLS_OF_CALLS and bool(event)
        for read in (self._chunk, self._anthropic, self._responses, self._gemini, self._ui):
            if event and read(kind, event):
                return
        self._other(label, data)

    def summarize(self) -> Summary:
        messages = []
        for fields, parts in self._messages:
            if parts or len(fields) > 1:
                messages.append(fields | {"content": [_as_part(part) for part in parts]})
        summary = summarize_messages(messages, whole=True, ended=True)
        summary = summary or Summary(answer="", text_doubt=None, calls_doubt=None)
        for label, data in self._unread:
            self._doubt_unread(label, data)
        if not self._is_closed:
            self._doubt_all(_NO_END)
        summary.text_doubt = self._text_doubt or summary.text_doubt
        summary.calls_doubt = self._calls_doubt or summary.calls_doubt
        if self._tells_of_calls:
            summary.tool_calls = summary.tool_calls or []
        elif not summary.tool_calls:
            summary.tool_calls = None
        # A service that relays its model's events may relay only some of its model calls.
        summary.usage, summary.usage_by_call = None, []
        return summary

    # Each dialect's reader returns True if the event was one of its own.

    def _chunk(self, kind: str, event: Fields) -> bool:
        """Read a chunk of an OpenAI completion, or a line of Ollama's chat."""
        if "done" in event and "role" in as_dict(event.get("message")):
            self._delta(event["message"])
            if event["done"]:
                self._stop(finish_of(event), closes=True)
            return True
        if not isinstance(event.get("choices"), list):
            if event.get("object") == "chat.completion.chunk" and "usage" not in event:
                self._doubt_lost("a chunk has no `choices`")
            return False
        for choice in map(as_dict, event["choices"]):
            if choice.get("index"):
                continue  # Only the first of several samples is the reply.
            rest = {key: value for key, value in choice.items() if key not in ("delta", "text")}
            self._delta(as_dict(choice.get("delta")) or {"content": choice.get("text")})
            if "delta" not in choice and "text" not in choice:
                self._unread.append(("choices", rest))
                if not any(rest.values()):
                    self._doubt_lost("a chunk has no `delta`")
            if finish := finish_of(choice):
                self._stop(finish, closes=not wants_tools(finish))
                self._calls.clear()  # The next completion numbers its calls from 0 again.
        return True

    def _delta(self, delta: Fields) -> None:
        rest = dict(delta)
        rest.pop("role", None)
        for name in ("reasoning_content", "reasoning", "thinking"):
            self._think(rest.pop(name, None))
        for name in ("content", "refusal"):
            content = rest.pop(name, None)
            self._say(None, content)
            for part in as_list(content):
                self._add(as_dict(part))
        listed = as_list(rest.pop("tool_calls", None))
        if legacy := rest.pop("function_call", None):
            listed.append({"function": legacy})
        for each in map(as_dict, listed):
            function, key = as_dict(each.get("function")), str(each.get("index"))
            known = self._calls.get(key)
            is_repeat = known and each.get("id") and known.fields.get("id") == each["id"]
            name = as_text(function.get("name"))
            if known and name and _continues_name(known, each, name):
                known.fields["name"] += name
            elif name and not is_repeat:
                self._start_call(key, {"name": name, "id": each.get("id")})
            self._add_arguments(key, function.get("arguments"))
        if ran := as_list(rest.pop("executed_tools", None)):
            self._message()[0].setdefault("executed_tools", []).extend(ran)
        for name in ("reasoning_details", "thinking_blocks", "annotations", "citations"):
            rest.pop(name, None)
        if rest:
            self._unread.append(("delta", rest))

    def _anthropic(self, kind: str, event: Fields) -> bool:
        key, delta = ("block", str(event.get("index"))), as_dict(event.get("delta"))
        if kind == "messagestart" and "message" in event:
            self._end_message()
            self._blocks, self._is_closed = 0, False
        elif kind == "contentblockstart":
            self._start_block(key, event)
        elif kind == "contentblockdelta":
            if "text" in delta:
                self._say(key, delta["text"])
            elif "partial_json" in delta:
                self._add_arguments(key, delta["partial_json"])
            elif "thinking" in delta:
                self._think(delta["thinking"])
            elif delta.keys().isdisjoint(("signature", "citation")):
                self._doubt_lost("a `content_block_delta` has nothing that can be read")
        elif kind == "contentblockstop":
            if key in self._calls:
                self._calls[key].is_whole = True
        elif kind == "messagedelta" and "stop_reason" in delta:
            self._stop(finish_of(delta), closes=False)
        elif kind == "messagestop":
            self._is_closed = True
        else:
            return False
        return True

    def _start_block(self, key: Any, event: Fields) -> None:
        if event.get("index") != self._blocks:
            self._doubt_lost("the stream lacks one of its content blocks")
        self._blocks += 1
        self._calls.pop(key, None)
        self._texts.pop(key, None)
        block = as_dict(event.get("content_block"))
        kind = as_text(block.get("type"))
        if kind == "text":
            self._say(key, block.get("text"))
        elif kind.endswith("tool_use"):
            self._start_call(key, block)
        else:
            self._add(block)

    def _responses(self, kind: str, event: Fields) -> bool:
        if not kind.startswith("response."):
            return False
        topic, _, stage = kind.removeprefix("response.").rpartition(".")
        key = as_text(event.get("item_id")) or None
        if topic == "outputitem":
            self._item(as_dict(event.get("item")), is_done=stage == "done")
        elif topic in ("outputtext", "refusal") and stage == "delta":
            self._say(key, self._piece(event, "delta"))
        elif topic.startswith("reasoning") and stage == "delta":
            self._think(event.get("delta"))
        elif topic.endswith(("callarguments", "callinput")) and stage == "delta":
            self._add_arguments(key, event.get("delta"))
        elif not topic and stage in ("completed", "incomplete"):
            response = {"status": stage} | as_dict(event.get("response"))
            for item in as_list(response.get("output")):
                self._item(as_dict(item), is_done=True)
            self._stop(finish_of(response), closes=True)
        elif "call" in topic and key and key not in self._calls:
            self._doubt_lost(f"the event `{event.get('type')}` is about a call that never began")
        elif not topic and stage == "created":
            self._end_message()
            self._is_closed = False
        return True

    def _item(self, item: Fields, is_done: bool) -> None:
        key = as_text(first(item, "id", "call_id")) or None
        kind = as_text(item.get("type"))
        if kind == "message":
            if is_done:
                parts = map(as_dict, as_list(item.get("content")))
                self._recap(key, "".join(as_text(first(each, "text", "refusal")) for each in parts))
            if item.get("phase"):
                self._text_part(key).fields["phase"] = item["phase"]
        elif key and key in self._calls:
            self._calls[key].fields |= item
        elif kind != "reasoning" and (key or is_done):
            # The message reader knows which of the other items are calls.
            self._start_call(key, item, kind)

    def _gemini(self, kind: str, event: Fields) -> bool:
        """Read a chunk of Gemini's, or an event of ADK, which repeats its pieces as a whole."""
        candidate = as_dict(next(iter(as_list(event.get("candidates"))), None))
        is_adk = bool(event.keys() & {"invocationId", "invocation_id"})
        if not candidate and not is_adk:
            return False
        self._tells_of_calls |= is_adk
        holder = candidate or event
        is_piece = bool(candidate or event.get("partial"))
        parts = [as_dict(each) for each in as_list(as_dict(holder.get("content")).get("parts"))]
        if not parts:
            self._unread.append(("content", {"content": holder.get("content")} | holder))
        texts = []
        for part in parts:
            if part.get("thought") is True:
                self._think(part.get("text"))
            elif isinstance(part.get("text"), str):
                texts.append(part["text"])
        if is_piece:
            self._say(None, "".join(texts))
        else:
            self._recap(None, "".join(texts))
        others = [part for part in parts if not isinstance(part.get("text"), str)]
        if not event.get("partial"):
            for part in others:
                self._add(part)
        if grounding := first(holder, "groundingMetadata", "grounding_metadata"):
            self._message()[0]["grounding_metadata"] = grounding
        if candidate and finish_of(candidate):
            self._stop(finish_of(candidate), closes=True)
        elif not is_piece and parts:
            self._stop(finish_of(event), closes=not others)
            self._end_message()
        return True

    def _ui(self, kind: str, event: Fields) -> bool:
        """Read an event of the Vercel AI SDK or of AG-UI."""
        key = as_text(first(event, "toolCallId", "tool_call_id", "id", "messageId")) or None
        if kind in _TEXT and event.keys() & {"delta", "textDelta", "text", "messageId", "id"}:
            if kind == "textmessagechunk" and "delta" not in event:  # It may only open a message.
                self._unread.append(("TEXT_MESSAGE_CHUNK", event))
            else:
                self._say(key, self._piece(event, "delta", "textDelta", "text"))
        elif kind in _CALL_STARTS | _ARGUMENTS | _RESULTS | _FAILURES | _ABOUT_A_CALL:
            self._tool_event(kind, key, event)
        elif kind == "messagessnapshot":
            self._snapshot(as_list(event.get("messages")))
        elif kind == "startstep":
            self._end_message()
            self._is_closed = False
        elif kind == "abort":
            self._stop("abort", closes=True)
        elif kind in ("finish", "runfinished") and not self._find_text(event):
            self._stop(finish_of(event), closes=True)
        elif kind not in _INERT and not as_text(event.get("type")).startswith("data-"):
            return False
        return True

    def _tool_event(self, kind: str, key: Any, event: Fields) -> None:
        name = first(event, "toolName", "toolCallName", "name", "tool_name", "tool", "function")
        if kind == "toolcallchunk" and not key and not name:
            key = self._last_call
        is_open = key is not None and key in self._calls and key not in self._answered
        if kind in _CALL_STARTS and (name or not is_open):
            fields = {"name": name if isinstance(name, str) else None} | event
            fields.pop("type", None)
            if is_open:
                self._calls[key].fields |= fields
            else:
                self._start_call(key, fields)
        if key not in self._calls:
            self._doubt_lost("an event is about a call that never began")
        elif kind in _ARGUMENTS:
            self._add_arguments(key, first(event, "inputTextDelta", "delta"))
        elif kind in _ABOUT_A_CALL:
            self._calls[key].is_whole = True
        elif kind in _RESULTS | _FAILURES and not event.get("preliminary"):
            self._answer(key, event, failed=kind in _FAILURES)

    def _snapshot(self, messages: list[Any]) -> None:
        """Take from AG-UI's snapshot of the thread what the other events have not told."""
        turn = [as_dict(each) for each in messages]
        asked = [place for place, each in enumerate(turn) if each.get("role") == "user"]
        for message in turn[max(asked, default=-1) + 1 :]:
            role, key = message.get("role"), as_text(message.get("toolCallId"))
            if role == "tool" and key not in self._calls:
                self._doubt_lost("a snapshot has the result of a call that never began")
            elif role == "tool" and key not in self._answered:
                self._answer(key, message, failed=False)
            elif role == "assistant":
                self._recap(as_text(message.get("id")) or None, as_text(message.get("content")))
                for call in map(as_dict, as_list(message.get("toolCalls"))):
                    if as_text(call.get("id")) not in self._calls:
                        self._start_call(as_text(call.get("id")), call | {"type": "tool_call"})
                if message.get("content") is None and not message.get("toolCalls"):
                    self._doubt_lost("a snapshot's message has neither content nor calls")
                read = ("content", "toolCalls", "name")
                rest = {name: value for name, value in message.items() if name not in read}
                self._unread.append(("MESSAGES_SNAPSHOT", rest))
            elif role not in ("tool", "system", "developer", "reasoning", "activity"):
                self._unread.append(("MESSAGES_SNAPSHOT", message))
        if not messages:
            self._doubt_lost("a `MESSAGES_SNAPSHOT` has no messages")

    def _other(self, label: str, data: Any) -> None:
        """Read an event of no known dialect, in which only the user's path can find text."""
        event = as_dict(data)
        event = as_dict(event.get("result")) | event  # JSON-RPC, as in A2A.
        kind = word(label)
        closes, finish = _how_it_closes(kind, event)
        if _THINKING.search(kind):
            self._think(first(event, "delta", "text", "content") or data)
            return
        is_about_tools = "tool" in kind or "function" in kind
        text = "" if is_about_tools else self._find_text(data)
        if text:
            self._say_or_repeat(text, closes)
        if is_about_tools or not text or could_hold_call("", [_without_role(event)]):
            self._unread.append((label, data))
        if kind == "raw":
            # AG-UI relays a framework's own event, whose name may be the only sign of a call.
            relayed = decoded(event.get("event"))
            self._unread.append((_label_of(as_dict(relayed)) or label, relayed))
        if closes:
            self._stop(finish, closes=True)

    def _say_or_repeat(self, text: str, closes: bool) -> None:
        """Add a piece, unless it is a last event's repeat of all the pieces before it."""
        if self._repeat is not None:  # It was not the last after all.
            self._say_found(self._repeat)
            self._repeat = None
        may_repeat = len(text) == self._found_size and (closes or len(self._found) > 1)
        if may_repeat and text == "".join(self._found):
            self._repeat = text
        else:
            self._say_found(text)

    def _say_found(self, text: str) -> None:
        self._found.append(text)
        self._found_size += len(text)
        self._say(None, text)

    # What the dialects' readers do to the messages.

    def _message(self, role: str = "assistant") -> tuple[Fields, list[_Part]]:
        if not self._is_open or self._messages[-1][0]["role"] != role:
            self._end_message()
            self._messages.append(({"role": role}, []))
            self._is_open = True
        return self._messages[-1]

    def _end_message(self) -> None:
        self._is_open = False
        self._texts.pop(None, None)

    def _stop(self, finish: str, closes: bool) -> None:
        said = [each for each in self._messages[-2:] if each[0]["role"] == "assistant"]
        fields, parts = said[-1] if said else ({}, [])
        if finish:
            self.finish = fields["finish_reason"] = finish
        self._is_closed = closes
        # Some servers put a normal stop on every piece, so only a call or a fault ends a message.
        is_fault = ending_of(finish) not in (Ending.NORMAL, Ending.UNSTATED)
        has_calls = any(part.fields.get("type") not in ("text", "reasoning") for part in parts)
        if is_fault or has_calls or wants_tools(finish):
            self._end_message()

    def _add(self, fields: Fields, role: str = "assistant") -> _Part:
        part = _Part(fields)
        self._message(role)[1].append(part)
        self._is_closed = False
        return part

    def _text_part(self, key: Any) -> _Part:
        if key not in self._texts:
            part = self._add({"type": "text"})
            self._texts[key] = part
        return self._texts[key]

    def _piece(self, event: Fields, *names: str) -> str:
        if not any(isinstance(event.get(name), str) for name in names):
            self._doubt_lost(f"an event of the type `{event.get('type')}` has no text")
        return as_text(first(event, *names))

    def _say(self, key: Any, piece: Any) -> None:
        if not as_text(piece):
            return
        # Some servers give every step's text the same id.
        parts = self._message()[1]
        if key in self._texts and not any(part is self._texts[key] for part in reversed(parts)):
            del self._texts[key]
        self._text_part(key).pieces.append(piece)
        self.has_text, self._is_closed = True, False

    def _recap(self, key: Any, text: str) -> None:
        """Take the whole of a text that may have come in pieces before."""
        if not text:
            return
        if key not in self._texts:
            for part in self._texts.values():
                if "".join(part.pieces) == text:
                    return
            if None in self._texts:
                key = None
        part = self._text_part(key)
        streamed = "".join(part.pieces)
        if streamed not in text:  # The user saw these words too.
            self._add({"type": "commentary", "text": streamed})
        part.pieces, self.has_text = [text], True

    def _think(self, piece: Any) -> None:
        if not as_text(piece):
            return
        parts = self._message()[1]
        if not parts or parts[-1].fields.get("type") != "reasoning":
            self._add({"type": "reasoning"})
        parts[-1].pieces.append(piece)

    def _start_call(self, key: Any, fields: Fields, kind: str = "tool_call") -> None:
        part = self._add({"type": kind} | fields)
        self._calls[key], self._last_call = part, key
        self._answered.discard(key)

    def _add_arguments(self, key: Any, piece: Any) -> None:
        if key not in self._calls:
            self._doubt_lost("the stream has arguments for a call that never began")
        elif isinstance(piece, str):
            self._calls[key].pieces.append(piece)
        elif piece is not None:
            self._calls[key].fields["arguments"] = piece

    def _answer(self, key: Any, event: Fields, failed: bool) -> None:
        kind = "tool_error" if failed else "tool_result"
        self._add(event | {"type": kind}, role="tool")
        self._answered.add(key)

    def _doubt_all(self, doubt: str) -> None:
        self._text_doubt = self._text_doubt or doubt
        self._calls_doubt = self._calls_doubt or doubt

    def _doubt_lost(self, why: str) -> None:
        self._doubt_all(f"{why}; have the service send every event as it was made")

    def _doubt_unread(self, label: str, data: Any) -> None:
        named = f"the stream's event `{label:.80}`" if label else "an event of the stream"
        if could_hold_call(label, {"data": data}) or _has_call_field(as_dict(data)):
            fix = "give the `http` agent a `trace` that has the calls"
            self._calls_doubt = self._calls_doubt or f"{named} may hide one; {fix}"
        # A path that finds text is the user's word on where the text is.
        if not self._found and holds_prose(data):
            fix = "give `stream` a path that finds it, or leave the event out"
            self._text_doubt = self._text_doubt or f"{named} may hold more text; {fix}"


def _label_of(event: Fields) -> str:
    return as_text(event.get("type")) or as_text(event.get("event"))


def _how_it_closes(kind: str, event: Fields) -> tuple[bool, str]:
    """Return whether an event of no known dialect closes its stream, and the reason it gives."""
    closes = bool(_CLOSING.fullmatch(kind))
    closes |= any(event.get(key) is True for key in ("done", "final", "finished", "is_final"))
    # In an event of another kind, a status is that of a step or of the user's own data.
    status = as_text(as_dict(event.get("status")).get("state"))
    if closes or kind in ("", "message", "status"):
        status = status or as_text(event.get("status"))
    closes |= bool(_CLOSING.fullmatch(status))
    if ending_of(status) is Ending.UNKNOWN:
        status = ""
    finish = finish_of(event | {"status": status, "state": None, "done": None})
    return closes or bool(finish), finish


def _continues_name(call: _Part, piece: Fields, name: str) -> bool:
    """Return True if a piece of a call has the rest of its name, which OpenAI's client joins."""
    is_same_call = piece.get("index") is not None and not piece.get("id") and call.fields.get("id")
    has_arguments = any(call.pieces) or "arguments" in call.fields
    return bool(is_same_call) and not has_arguments and name != call.fields["name"]


def _without_role(event: Fields) -> Fields:
    return {key: value for key, value in event.items() if key not in ("name", "role")}


def _has_call_field(event: Fields) -> bool:
    return any(could_hold_call(name, value) for name, value in event.items())


def _as_part(part: _Part) -> Fields:
    joined = "".join(part.pieces)
    if part.fields.get("type") in ("text", "reasoning"):
        return {"text": joined} | part.fields
    if first(part.fields, "arguments", "args", "input"):
        return part.fields
    if joined:
        return part.fields | {"arguments": joined}
    if part.is_whole:
        return part.fields | {"arguments": {}}
    return part.fields
