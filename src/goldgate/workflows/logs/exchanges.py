"""The part of a conversation that makes a case: one question, its context, and what followed."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from msgspec import Struct

from goldgate.records import ToolCall
from goldgate.system.files.json import check_depth
from goldgate.traces.calls import Call
from goldgate.traces.dialects import Message
from goldgate.traces.results import OpenCalls
from goldgate.workflows.logs.conversations import Conversation


class Exchange(Struct, array_like=True):
    file: str
    line: int
    context: list[dict[str, Any]]
    """These chat messages came before, without the agent's own instructions."""
    question: Any
    answer: str
    calls: list[ToolCall]
    error: str | None
    """This says why the agent gave no answer."""


class Part:
    """A part is an exchange as a view of its conversation, which is cheap to make."""

    __slots__ = ("answer", "at", "calls", "error", "failed", "talk", "tools")

    def __init__(self, talk: Conversation, at: int, end: int) -> None:
        self.talk, self.at = talk, at
        self.error = talk.error if end == len(talk.messages) else None
        said = [each for each in talk.messages[at:end] if each.role == "assistant"]
        self.answer = next((each.text for each in reversed(said) if each.text.strip()), "")
        self.calls = [call for each in said for call in each.calls]
        self.tools = frozenset(call.name for call in self.calls)
        self.failed = frozenset(call.name for call in self.calls if call.error is not None)

    def exchange(self) -> Exchange:
        talk = self.talk
        question = talk.messages[self.at].text if talk.input is None else talk.input
        context = [*_chat(talk.messages[: self.at])]
        calls = [call.as_tool_call() for call in self.calls]
        return Exchange(
            str(talk.file), talk.line, context, question, self.answer, calls, self.error
        )


def parts_of(talk: Conversation) -> list[Part]:
    """List the exchanges, the most telling first: with an error, the most tools, the latest."""
    waiting = OpenCalls()
    batch: list[Call] = []
    asks = []
    for at, message in enumerate(talk.messages):
        batch += message.calls
        if message.results:
            waiting.add(batch)
            batch = []
            for result in message.results:
                waiting.answer(result)
        elif message.role == "user" and message.text.strip():
            asks.append(at)
    check_depth([talk.input, *(call.arguments for each in talk.messages for call in each.calls)])
    ends = [*asks[1:], len(talk.messages)]
    spans = list(zip(asks, ends, strict=False))
    if talk.is_row:
        spans = spans[-1:]
    parts = [Part(talk, at, end) for at, end in spans]
    return sorted(
        parts,
        key=lambda each: (
            bool(each.error),
            bool(each.failed),
            len(each.tools),
            bool(each.answer),
            each.at,
        ),
        reverse=True,
    )


def _chat(messages: list[Message]) -> Iterator[dict[str, Any]]:
    """Yield chat messages whose arguments and results are still values, to be masked as such."""
    ids = (f"call_{number}" for number in count(1))
    for message in messages:
        if message.role not in ("user", "assistant"):
            continue
        asked, answers = [], []
        for call in message.calls:
            if not call.has_outcome:
                continue  # A provider refuses a call that has no result.
            id = next(ids)
            function = {"name": call.name, "arguments": call.as_tool_call().arguments}
            asked.append({"id": id, "type": "function", "function": function})
            result = call.error if call.result is None else call.result
            answers.append({"role": "tool", "tool_call_id": id, "content": result})
        if asked:
            yield {"role": message.role, "content": message.text, "tool_calls": asked}
            yield from answers
        elif message.text:
            yield {"role": message.role, "content": message.text}
