"""From a list of messages, or one provider's response, to what the agent did.

The list is complete only if each message is, each result has its call, and the turn has an end.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from goldgate.records import Document, ModelUsage, Remark, Reply, Usage, total_usage
from goldgate.traces.calls import Call
from goldgate.traces.dialects import Message, read_item, read_message
from goldgate.traces.endings import Ending, ending_of, finish_of, is_cut_off
from goldgate.traces.results import OpenCalls
from goldgate.traces.summary import CUT_OFF, NO_COUNTS, Summary, only_model
from goldgate.traces.usage import read_usage
from goldgate.traces.values import as_dict, as_list, as_text

_CALL_ITEMS = ("function_call", "custom_tool_call", "mcp_call", "mcp_approval_request")
_NO_CALL = "a tool's result has no call, so something is missing"
# By the conventions of agent frameworks, a tool with such a name ends the agent's turn.
_CLOSING_TOOL = re.compile(
    r"(transfer|hand_?off|escalate)_to_\w+|final_(answer|result)\w*|finish|submit|end_conversation",
    re.IGNORECASE,
)


class Logged(NamedTuple):
    """What was asked, where the messages are a log. All of it counts, unless it has this input."""

    input: Any = None


def summarize_messages(
    trace: Any, asked: Any = None, whole: bool = False, ended: bool = False
) -> Summary | None:
    """Return what the agent did since it was `asked`, or else since the last user message.

    Earlier messages are earlier turns. Later ones in the user's role are the agent's own prompts.
    `whole` says that the messages are of this turn alone. `ended` says that the caller saw the run
    come to its end, so that the messages need not close with an answer.
    """
    messages = _read_all(trace)
    if not any(message.role == "assistant" for message in messages):
        return None
    turn = messages
    if not whole:
        turn = messages[_start(messages, asked) :]
    envelope = as_dict(trace)
    said = [message for message in turn if message.role == "assistant"]
    calls = _calls(turn)
    closing = _closing(turn)
    answer: Any = closing.text if closing else ""
    for call in calls:
        if call.id and call.id == turn[-1].accepts:
            answer = _accepted_answer(call)
    if any(message.accepts for message in turn):  # That tool is only how pydantic-ai answers.
        calls = [call for call in calls if not call.name.startswith("final_result")]

    # This stands for the list itself, and takes the doubts that belong to no single message.
    listing = Message("other")
    remarks, documents = _follow(turn, calls, closing, listing, isinstance(asked, Logged))
    is_one_response = isinstance(trace, dict) and "messages" not in trace
    if not said or not (ended or is_one_response or _has_ended(turn)):
        listing.doubt_all("the messages stop before the agent's answer")
    finish = said[-1].finish if said else ""
    if envelope.get("object") == "response":
        finish = finish_of(envelope) or finish
        if ending_of(finish) not in (Ending.NORMAL, Ending.UNSTATED, Ending.CUT_OFF):
            listing.doubt_all(f"the response ended with `{finish:.80}`, so it is not whole")
    if is_cut_off(finish):
        listing.text_doubt = CUT_OFF
    return Summary(
        tool_calls=[call.as_tool_call() for call in calls],
        answer=answer,
        usage=_usage(envelope, said),
        usage_by_call=[ModelUsage(each.model, each.usage) for each in said if each.usage],
        usage_doubt=_usage_doubt(envelope, said),
        model=only_model({message.model for message in said} | {as_text(envelope.get("model"))}),
        reasoning="\n".join(message.reasoning for message in said if message.reasoning) or None,
        truncated=is_cut_off(finish),
        documents=documents or None,
        remarks=remarks,
        text_doubt=_first(each.text_doubt for each in [*turn, listing]),
        calls_doubt=_first(each.calls_doubt for each in [*turn, listing]),
        is_one_response=is_one_response or _is_one_response(messages),
    )


def start_of_turn(trace: Any, asked: Any) -> int:
    """Return the place of the message with which the answer to `asked` begins."""
    return _start(_read_all(trace), asked)


def has_question(trace: Any, asked: Any) -> bool:
    """Return True if one of the user's messages holds the text that was asked."""
    return any(_asks(message, asked) for message in _read_all(trace))


def doubt_earlier_messages(reply: Reply, asked: Any) -> None:
    """Doubt a trial's first reply, in place, if the messages left out of it may be its own work.

    An agent that prompts itself again looks like a conversation. What comes before the input is
    surely an example or a memory only if the input is found, and found nowhere earlier.
    """
    messages = _read_all(reply.trace)
    start = _start(messages, asked)
    earlier = messages[:start]
    said = [message for message in earlier if message.role == "assistant"]
    if not said or as_list(asked):  # An input that is a list brings its own earlier turns.
        return
    if _asks(messages[start], asked) and not any(_asks(each, asked) for each in earlier):
        return
    doubt = (
        "the input does not show which of several user messages began this turn; "
        "return only this turn's messages, with the input word for word in the first alone"
    )
    if any(message.text or message.commentary for message in said):
        reply.text_doubt = reply.text_doubt or doubt
    has_stated_more = len(reply.tool_calls) > len(_calls(messages[start:]))
    if _calls(earlier) and not has_stated_more:
        reply.calls_doubt = reply.calls_doubt or doubt


def _asks(message: Message, asked: Any) -> bool:
    """Return True if this is a user's message with the input, or with a text among its fields."""
    texts = [as_text(each) for each in (asked, *as_dict(asked).values())]
    longest = max(texts, key=len)
    return message.role == "user" and bool(longest) and longest in message.text


def read_response(response: dict[str, Any]) -> Message | None:
    """Read one response of a provider as one message, also where it is a list of items."""
    if "output" in response:
        items = _read_all({"object": "response", "output": response["output"]})
        if response["output"] and not items:
            return None
        message = _joined(items, finish_of(response))
    else:
        # A model that was stopped early may leave even its content out.
        if isinstance(response.get("message"), dict):
            response = response | {"message": {"parts": None} | response["message"]}
        read = read_message(response, default_role="assistant")
        if not read:
            return None
        message = read
    waiting = OpenCalls()
    waiting.add(message.calls)
    for result in message.results:
        if not waiting.answer(result):
            message.doubt_all(_NO_CALL)
    return message


def _joined(items: list[Message], finish: str) -> Message:
    _mark_parallel_items(items)
    message = Message(
        "assistant",
        text="".join(item.text for item in items),
        calls=_calls(items),
        reasoning="\n\n".join(item.reasoning for item in items if item.reasoning),
        finish=finish,
        results=[result for item in items for result in item.results],
        commentary="\n".join(item.commentary for item in items if item.commentary),
        text_doubt=_first(item.text_doubt for item in items),
        calls_doubt=_first(item.calls_doubt for item in items),
    )
    if ending_of(finish) is Ending.UNKNOWN:
        message.doubt_all(f"the response ended with `{finish:.80}`, so it is not whole")
    elif not items and not is_cut_off(finish):
        message.doubt_all("the response has no output")
    return message


def _first(doubts: Iterable[str | None]) -> str | None:
    return next(filter(None, doubts), None)


def _read_all(trace: Any) -> list[Message]:
    """Return every message, or none at all if one of the items is no message."""
    is_response = as_dict(trace).get("object") == "response"
    items = as_list(trace)
    if is_response:
        items = as_list(trace.get("output"))
    elif isinstance(trace, dict):
        earlier = as_list(trace.get("automatic_function_calling_history"))
        items = as_list(trace.get("messages", [*earlier, trace]))
    read = [read_message(item) for item in items]
    # Any JSON may have a `type`, so an item without a role counts only in the company of messages.
    if is_response or any(read) or any(as_dict(item).get("type") in _CALL_ITEMS for item in items):
        read = [message or read_item(item) for message, item in zip(read, items, strict=True)]
    if not all(read):
        return []
    return [message for message in read if message]


def _start(messages: list[Message], asked: Any) -> int:
    """Return the place of the user's message with which the trial's turn begins."""
    users = [at for at, each in enumerate(messages) if each.role == "user"]
    if not users:
        return 0
    question = asked.input if isinstance(asked, Logged) else asked
    if as_list(question) and (last := read_message(question[-1])):
        question = last.text
    if same := [at for at in users if messages[at].text == question]:
        return same[-1]
    if isinstance(asked, Logged):
        # A prompt may wrap the question. A single word would be found by chance.
        if " " in as_text(question) and question in messages[users[-1]].text:
            return users[-1]
        return 0
    wrapped = [at for at in users if as_text(question) and question in messages[at].text]
    return (wrapped or users)[-1]


def _calls(turn: list[Message]) -> list[Call]:
    """Return the turn's calls. One that was approved first is listed twice, and counts once."""
    calls = [call for message in turn for call in message.calls]
    approved = {call.approval_id for call in calls if call.approval_id}
    return [call for call in calls if call.id not in approved]


def _accepted_answer(call: Call) -> Any:
    if as_dict(call.arguments).keys() == {"response"}:
        return call.arguments["response"]
    return call.arguments


def _usage(envelope: dict[str, Any], said: list[Message]) -> Usage | None:
    if envelope.get("automatic_function_calling_history") and len(said) > 1:
        return None  # google-genai keeps the counts of its last request alone.
    usage = total_usage(each.usage for each in said)
    if "output" in envelope or "messages" in envelope:
        return read_usage(envelope.get("usage")) or usage
    return usage


def _usage_doubt(envelope: dict[str, Any], said: list[Message]) -> str | None:
    """Return a doubt if the total leaves out a model's message.

    A message that names no model may be the framework's own, which took no tokens.
    """
    if read_usage(envelope.get("usage")) or not any(each.usage for each in said):
        return None
    if any(each.model and not each.usage for each in said):
        return NO_COUNTS
    return None


def _follow(
    turn: list[Message], calls: list[Call], closing: Message | None, listing: Message, is_log: bool
) -> tuple[list[Remark], list[Document]]:
    """Give each call its result and its turn, and gather what was said and found among them."""
    place_of = {id(call): place for place, call in enumerate(calls, 1)}
    questions = sum(message.role == "user" for message in turn)
    waiting = OpenCalls()
    remarks: list[Remark] = []
    documents: list[Document] = []
    batch: list[Call] = []
    made = number = 0
    _mark_parallel_items(turn)
    for message in turn:
        if message.role == "user":
            number += 1
            if number > 1 or (is_log and questions > 1):
                remarks.append(Remark("user", message.text, made))
        elif message.role == "assistant":
            if message.commentary:
                remarks.append(Remark("assistant", message.commentary, made))
            if message.text and (message is not closing or number < questions):
                remarks.append(Remark("assistant", message.text, made, message is closing))
        for call in message.calls:
            if questions > 1:
                call.turn = max(number, 1)
            made = place_of.get(id(call), made)
        batch += message.calls
        if message.results and batch:
            waiting.add(batch)
            batch = []
        for result in message.results:
            answered = waiting.answer(result)
            if not answered:
                listing.doubt_all(_NO_CALL)
            elif id(answered) in place_of and message.role != "assistant":
                answered.overlaps = made - place_of[id(answered)]
            if result.documents:
                remarks.append(Remark("retriever", len(result.documents), made))
                documents += result.documents
    return remarks, documents


def _mark_parallel_items(messages: list[Message]) -> None:
    """Note that the calls among the items of one response were asked for together."""
    later = 0
    for message in reversed(messages):
        if not message.is_item or message.role != "assistant":
            later = 0
            continue
        for call in message.calls:
            if not call.has_outcome:
                call.overlaps = later
        later += len(message.calls)


def _is_one_response(messages: list[Message]) -> bool:
    """Return True for a single message of the assistant's, or for the items of one response."""
    is_all_said = all(message.role in ("assistant", "other") for message in messages)
    whole_messages = sum(not message.is_item for message in messages)
    return is_all_said and not messages[-1].results and whole_messages <= 1


def _has_ended(turn: list[Message]) -> bool:
    """Return True if the messages themselves show that the agent had finished."""
    if _is_one_response(turn):
        return True  # It may well end by asking for tools.
    acts = [message for message in turn if message.role == "assistant" or message.results]
    while len(acts) > 1 and acts[-1].is_item and acts[-1].reasoning and acts[-2].text:
        acts.pop()
    if not acts:
        return False
    last = acts[-1]
    if last.role == "assistant" and not last.calls:
        return bool(last.text) or not (last.is_item or last.commentary)
    if last.ends_in_text and last.role == "assistant":
        return True
    asking = next((message for message in reversed(acts) if message.calls), last)
    return any(_CLOSING_TOOL.fullmatch(call.name) for call in asking.calls)


def _closing(turn: list[Message]) -> Message | None:
    """Return the message with the answer. If a tool returns directly, that is the tool's."""
    if turn[-1].role == "tool" and turn[-1].text:
        return turn[-1]
    end = max((at for at, each in enumerate(turn) if each.role == "assistant"), default=None)
    if end is None:
        return None
    # The items of one response follow one another, and its text need not be the last of them.
    while end > 0 and not turn[end].text and turn[end - 1].role == "assistant":
        end -= 1
    return turn[end]
