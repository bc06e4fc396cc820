"""From a list of messages, or one provider's response, to what the agent did."""

from typing import Any, NamedTuple

from goldgate.records import Document, Remark, total_usage
from goldgate.traces.calls import Call, unknown_call
from goldgate.traces.dialects import Message, is_cut_off, read_item, read_message, wants_tools
from goldgate.traces.results import OpenCalls
from goldgate.traces.summary import Summary, only_model
from goldgate.traces.usage import read_usage
from goldgate.traces.values import as_dict, as_list, as_text

_CALL_ITEMS = ("function_call", "custom_tool_call", "mcp_call", "mcp_approval_request")


class Logged(NamedTuple):
    """What was asked, where the messages are a log. All of it counts, unless it has this input."""

    input: Any = None


def summarize_messages(trace: Any, asked: Any = None, whole: bool = False) -> Summary | None:
    """What the agent did since it was `asked`, or else since the last user message.

    Earlier messages are earlier turns. Later ones in the user's role are the agent's own prompts.
    With `whole`, the messages are known to be of this turn alone.
    """
    messages = _read_all(trace)
    if not any(message.role == "assistant" for message in messages):
        return None
    turn = messages[0 if whole else _start(messages, asked) :]
    said = [message for message in turn if message.role == "assistant"]
    calls = _calls(said)
    closing = _closing(turn)
    answer = closing.text if closing else ""
    if accepted := next((call for call in calls if call.id and call.id == turn[-1].accepts), None):
        wrapped = as_dict(accepted.arguments).keys() == {"response"}
        answer = accepted.arguments["response"] if wrapped else accepted.arguments
    if any(message.accepts for message in turn):  # That tool is only how pydantic-ai answers.
        calls = [call for call in calls if not call.name.startswith("final_result")]
    remarks, documents = _between(turn, calls, closing, isinstance(asked, Logged))
    envelope = as_dict(trace)
    usage = total_usage(each.usage for each in said)
    if envelope.get("automatic_function_calling_history") and len(said) > 1:
        usage = None  # google-genai keeps the counts of its last request alone.
    elif "output" in envelope or "messages" in envelope:
        usage = read_usage(envelope.get("usage")) or usage
    return Summary(
        tool_calls=[call.as_tool_call() for call in calls],
        answer=answer,
        usage=usage,
        model=only_model({message.model for message in said} | {as_text(envelope.get("model"))}),
        reasoning="\n".join(message.reasoning for message in said if message.reasoning) or None,
        truncated=bool(said and is_cut_off(said[-1].finish))
        or envelope.get("status") == "incomplete",
        documents=documents or None,
        remarks=remarks,
        text_doubt=None,
        calls_doubt=None,
    )


def _start(messages: list[Message], asked: Any) -> int:
    users = [at for at, each in enumerate(messages) if each.role == "user"]
    if isinstance(asked, Logged):
        question = asked.input
        if as_list(question) and (last := read_message(question[-1])):
            question = last.text
        # A prompt may wrap the question. A single word would be found by chance.
        is_wrapped = " " in as_text(question) and users and question in messages[users[-1]].text
        same = [at for at in users if messages[at].text == question]
        return max(same or (users if is_wrapped else users[:1]), default=0)
    same = [at for at in users if messages[at].text == asked]
    wrapped = [at for at in users if as_text(asked) and asked in messages[at].text]
    return max(same or wrapped or users, default=0)


def _calls(said: list[Message]) -> list[Call]:
    calls: list[Call] = []
    for message in said:
        hidden = not message.calls and wants_tools(message.finish)
        calls += [unknown_call(f"a stop for {message.finish}")] if hidden else message.calls
    approved = {call.approval_id for call in calls if call.approval_id}
    return [call for call in calls if call.id not in approved]


def _between(
    turn: list[Message], calls: list[Call], closing: Message | None, is_log: bool
) -> tuple[list[Remark], list[Document]]:
    """Give each call its result and its turn, and gather what was said and found among them."""
    kept = set(map(id, calls))
    asks = [message for message in turn if message.role == "user"]
    waiting = OpenCalls()
    remarks: list[Remark] = []
    documents: list[Document] = []
    batch: list[Call] = []
    made = number = 0
    for message in turn:
        if message.role == "user":
            number += 1
            if number > 1 or (is_log and len(asks) > 1):
                remarks.append(Remark("user", message.text, made))
        elif message.role == "assistant":
            if message.text and (message is not closing or number < len(asks)):
                remarks.append(Remark("assistant", message.text, made, message is closing))
            for place, call in enumerate(message.calls, 1):
                call.overlaps = len(message.calls) - place
                call.turn = max(number, 1) if len(asks) > 1 else None
                made += id(call) in kept
            batch += message.calls
        if message.results and batch:
            waiting.add(batch)
            batch = []
        for result in message.results:
            waiting.answer(result)
            if result.documents:
                remarks.append(Remark("retriever", len(result.documents), made))
                documents += result.documents
    return remarks, documents


def _closing(turn: list[Message]) -> Message | None:
    """Without a closing answer, as when a tool returns directly, the last message stands for it."""
    if turn[-1].role == "tool" and turn[-1].text:
        return turn[-1]
    end = max((at for at, each in enumerate(turn) if each.role == "assistant"), default=-1)
    # The items of one response follow one another, and its text need not be the last of them.
    while end > 0 and not turn[end].text and turn[end - 1].role == "assistant":
        end -= 1
    return turn[end] if end >= 0 else None


def _read_all(trace: Any) -> list[Message]:
    """Every message, or none where one of the items is no message."""
    is_response = as_dict(trace).get("object") == "response"
    if isinstance(trace, dict):
        earlier = as_list(trace.get("automatic_function_calling_history"))
        trace = trace.get("output" if is_response else "messages", [*earlier, trace])
    items = as_list(trace)
    read = [read_message(item) for item in items]
    # Any JSON may have a `type`, so an item without a role counts only in the company of messages.
    if is_response or any(read) or any(as_dict(item).get("type") in _CALL_ITEMS for item in items):
        read = [message or read_item(item) for message, item in zip(read, items, strict=True)]
    return [message for message in read if message] if all(read) else []
