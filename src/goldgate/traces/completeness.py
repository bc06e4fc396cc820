"""Whether a trace of spans shows all that the agent did and said.

Spans get lost, hidden and cut on their way, and a trace rarely says so. So a trace is complete only
if something in it would have shown a call: models that recorded their output, or else spans of
tools. It must also agree with itself. A trace tells most steps several times, in a model's output,
a tool's span and later prompts, and a step that is told only in passing has lost its own span.

Each function here returns a doubt, which says what is missing and how to supply it, or None.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from goldgate.traces.calls import Call
from goldgate.traces.conventions import Kind, Operation
from goldgate.traces.dialects import Message, read_message
from goldgate.traces.summary import STATE_THE_CALLS, STATE_THE_TEXT

_EXPORT_IT_ALL = "export the whole trace, after the agent has finished"
_CAPTURE_CONTENT = "turn on content capture in your instrumentation"

# These are the signs by which a span in an unknown convention may be a tool's or a model's.
_KIND_ATTRIBUTE = re.compile(r"(kind|type|operation[._]name|operationid)$", re.IGNORECASE)
_TOOL_KIND = re.compile(r"tool|^\W*function\W*$", re.IGNORECASE)
_MODEL_KIND = re.compile(r"^\W*(llm|chat_?model|generation)\W*$", re.IGNORECASE)
_TOOL_WORD = re.compile(r"(?<![a-z])tool(?!kit|set|s[/_.]list)|Tool(?!s\b|kit|set)")
_LISTS_TOOLS = re.compile(r"list|load|mcp_tools|condition", re.IGNORECASE)
_MODEL_ATTRIBUTE = re.compile(
    r"gen_ai\.(request\.model|response\.|output\.|completion)|llm\.(model_name|output_messages)"
)
_MODEL_NAME = re.compile(
    r"(chat|text_completion|generate_content) \S+|\w+\.chat|Chat(?!Prompt)[A-Z]\w+|call_llm"
)
# A span's name like this is that of a class or a step, and not the one by which a tool is called.
_NO_TOOL_NAME = re.compile(r"^(tool)?$|Tool$|[ .]")
# A code agent's model writes its calls as code, after a thought.
_CODE_ACTION = re.compile(r"\s*Thought:.*?(<code>|```py)", re.DOTALL)
# LangGraph's supervisor writes this call into the history, though no model asked for it.
_HANDED_BACK = "transfer_back_to_"


@dataclass(slots=True)
class Reading:
    """This is what was read from a trace, for its completeness to be judged."""

    operations: list[Operation]
    """Each operation comes after its parent."""
    calls: list[Call]
    steps: dict[Operation, list[Message]]
    """For each model call, these are the steps of the turn that its prompt repeats."""
    said: list[str]
    """These are the answer and every remark."""
    answered_by: Operation | None
    unrecorded: list[Operation]
    """These are the model calls whose output no span recorded."""
    unrequested: list[Operation]
    """These are the tool spans that answer a request, by its id, which no model is seen to make."""
    is_live: bool
    """This is True if the spans were heard as they began, so that no export could lose any."""


class Doubts(NamedTuple):
    calls: str | None
    text: str | None
    lost_spans: str | None


def find_doubts(reading: Reading) -> Doubts:
    """Return why the trace may lack calls, why it may lack text, and why it may lack spans."""
    steps = list(reading.steps.values())
    lost = _unread_span(reading.operations) or _lost_request(reading, steps)
    if not reading.is_live:
        lost = _lost_parent(reading.operations) or lost or _lost_end(reading.operations)
    lost = lost or _lost_code_action(reading.operations)
    either = _dropped_content(reading.operations) or lost or _unrecorded_output(reading)
    return Doubts(
        calls=either or _calls_doubt(reading),
        text=either or _text_doubt(reading, steps),
        lost_spans=lost,
    )


def _named(operation: Operation) -> str:
    return f"the span `{operation.span.name:.60}`"


def _dropped_content(operations: list[Operation]) -> str | None:
    for operation in operations:
        attributes = operation.span.attributes
        if operation.span.dropped_content:
            return (
                f"{_named(operation)} dropped attributes or events; raise "
                "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT or OTEL_SPAN_EVENT_COUNT_LIMIT"
            )
        if operation.kind == "model" and attributes.get("anthropic.content.truncated"):
            return (
                f"{_named(operation)} cut its content; raise "
                "ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES"
            )
    return None


def _unrecorded_output(reading: Reading) -> str | None:
    if not reading.unrecorded:
        return None
    span = _named(reading.unrecorded[0])
    return f"{span} does not hold its model's whole output; {_CAPTURE_CONTENT}"


def of_kind(*kinds: Kind) -> Callable[[Operation], bool]:
    return lambda operation: operation.kind in kinds


def with_ancestors(
    operations: list[Operation], is_wanted: Callable[[Operation], bool]
) -> set[Operation]:
    """Return the wanted operations, and all that have one somewhere below them."""
    found: set[Operation] = set()
    for operation in reversed(operations):
        if operation in found or is_wanted(operation):
            found.add(operation)
            if operation.parent:
                found.add(operation.parent)
    return found


def with_descendants(
    operations: list[Operation], is_wanted: Callable[[Operation], bool]
) -> set[Operation]:
    """Return the wanted operations, and all that have one somewhere above them."""
    found: set[Operation] = set()
    for operation in operations:
        if operation.parent in found or is_wanted(operation):
            found.add(operation)
    return found


def _in_line_with(operations: list[Operation], kind: Kind) -> set[Operation]:
    return with_ancestors(operations, of_kind(kind)) | with_descendants(operations, of_kind(kind))


def _unread_span(operations: list[Operation]) -> str | None:
    """Find a span in an unknown convention that may be a call, and repeats no span near it."""
    near_tools = _in_line_with(operations, "tool")
    near_models = _in_line_with(operations, "model")
    for operation in operations:
        if operation.is_recognised:
            continue
        name, attributes = operation.span.name, operation.span.attributes
        kinds = [str(value) for key, value in attributes.items() if _KIND_ATTRIBUTE.search(key)]
        may_be_tool = any(_TOOL_KIND.search(kind) for kind in kinds)
        may_be_model = any(_MODEL_KIND.search(kind) for kind in kinds)
        if operation not in near_models and not _LISTS_TOOLS.search(name):
            may_be_tool |= any(_TOOL_WORD.search(words) for words in (name, *attributes))
            may_be_model |= any(_MODEL_ATTRIBUTE.match(key) for key in attributes)
            may_be_model |= bool(_MODEL_NAME.fullmatch(name))
        if (may_be_tool and operation not in near_tools) or (
            may_be_model and operation not in near_models
        ):
            return (
                f"{_named(operation)} may be a call, in a convention that is not read; "
                f"export gen_ai or OpenInference attributes, or {STATE_THE_CALLS}"
            )
    return None


def _lost_parent(operations: list[Operation]) -> str | None:
    """Find work whose parent is missing, since that parent's other children may be missing too.

    An agent that another service called has a parent in that service. Such a trace is whole if all
    its work hangs from one span, and that span is more than a single step.
    """
    if any(operation.span.lost_spans for operation in operations):
        return f"some steps of the trace are missing or cannot be read; {_EXPORT_IT_ALL}"
    working = with_ancestors(operations, of_kind("model", "tool"))
    tops = [each for each in operations if not each.parent]
    # A model's output names the tools that it asked for. With no model, any lost span may be one.
    if any(each.kind == "model" for each in operations):
        tops = [top for top in tops if top in working]
    for top in tops:
        if not top.span.parent_id or top.span.has_remote_parent:
            continue
        is_whole_run = top.kind in ("agent", "other") and not top.is_step
        if len(tops) > 1 or not is_whole_run:
            return f"the parent of {_named(top)} is not in the trace; {_EXPORT_IT_ALL}"
    return None


def _lost_end(operations: list[Operation]) -> str | None:
    """Find a run that stops while it is still under way."""
    for operation in operations:
        if operation.kind == "agent" and not operation.span.has_ended and not operation.result:
            return f"{_named(operation)} had not ended; {_EXPORT_IT_ALL}"
    inside = with_descendants(operations, of_kind("tool", "aside"))
    models = [each for each in operations if each.kind == "model" and each not in inside]
    if not models:
        return None
    last = max(reversed(models), key=lambda each: each.span.start)
    if not last.awaits_tools:
        return None
    # A run may end in a tool. Then the outermost agent has a result.
    outermost, above = None, last.parent
    while above:
        if above.kind == "agent":
            outermost = above
        above = above.parent
    if outermost and (outermost.result is not None or outermost.message):
        return None
    return f"the trace stops while a model waits for its tools; {_EXPORT_IT_ALL}"


def _lost_code_action(operations: list[Operation]) -> str | None:
    """Find a code agent whose last step ran no tool. It always ends in one, to give its answer."""
    speakers = [operation for operation in operations if operation.text]
    last = max(speakers, key=lambda each: each.span.end, default=None)
    if not last or not _CODE_ACTION.match(last.text):
        return None
    if any(each.call and each.span.start >= last.span.end for each in operations):
        return None
    return f"the code in {_named(last)} has no tool's span after it; trace the agent's tools too"


def _lost_request(reading: Reading, steps: list[list[Message]]) -> str | None:
    """Find a tool's span, call or result that points to a model's request which is not there."""
    if reading.unrequested and not reading.unrecorded:
        span = _named(reading.unrequested[0])
        return f"the model call that asked for {span} is not in the trace; {_EXPORT_IT_ALL}"
    requested = Counter(call.name for each in reading.operations for call in each.requests)
    known_names = requested | Counter(call.name for call in reading.calls)
    for messages in steps:
        asked = [call for message in messages for call in message.calls]
        handed_back = sum(call.name.startswith(_HANDED_BACK) for call in asked)
        for name in Counter(call.name for call in asked) - known_names:
            if not name.startswith(_HANDED_BACK):
                return f"a prompt shows a call to `{name:.60}` that has no span; {_EXPORT_IT_ALL}"
        results = sum(len(message.results) for message in messages)
        if results - handed_back > len(reading.calls):
            return f"a prompt shows a tool's result whose call has no span; {_EXPORT_IT_ALL}"
    return None


def _calls_doubt(reading: Reading) -> str | None:
    names = {call.name for call in reading.calls}
    requested = {call.name for each in reading.operations for call in each.requests}
    for operation in reading.operations:
        if _is_unnamed(operation, requested):
            return f"{_named(operation)} does not name its tool; set `gen_ai.tool.name`"
        if not operation.message:
            continue
        if operation.message.calls_doubt:
            return operation.message.calls_doubt
        if operation.awaits_tools and not operation.requests and operation.kind == "model":
            return f"{_named(operation)} stops for tools that it does not name; {_CAPTURE_CONTENT}"
        for call in operation.requests:
            # An MCP client may show its model a tool's name with the server's in front.
            if call.name not in names and not call.name.endswith(tuple(names)):
                return (
                    f"{_named(operation)} asks for `{call.name:.60}`, which other spans leave out "
                    f"or name otherwise; {STATE_THE_CALLS}"
                )
    if not any(operation.kind in ("model", "tool") for operation in reading.operations):
        return f"no span is a model's or a tool's; instrument them, or {STATE_THE_CALLS}"
    return None


def _is_unnamed(operation: Operation, requested: set[str]) -> bool:
    if not operation.call or operation.names_its_tool or operation.call.name in requested:
        return False
    return bool(_NO_TOOL_NAME.search(operation.call.name))


def _text_doubt(reading: Reading, steps: list[list[Message]]) -> str | None:
    if not reading.answered_by:
        return f"no span holds the agent's answer; {STATE_THE_TEXT}"
    inside = with_descendants(reading.operations, of_kind("tool", "aside"))
    speakers = [each for each in reading.operations if each.message and each not in inside]
    for speaker in speakers:
        if doubt := _doubt_of(speaker):
            return doubt
    for operation in reading.operations:
        is_later = operation.span.start >= reading.answered_by.span.end
        if operation.kind == "model" and operation.failed and is_later and operation not in inside:
            return f"the last model call failed, so the answer is not known; {STATE_THE_TEXT}"

    # Where a text is told twice, each copy must be within what was read.
    said = _squeezed("".join(reading.said))
    answer = reading.answered_by.text
    copies = [each.text for each in speakers if each.requests]
    copies += [each.text for each in speakers if answer and each.text.startswith(answer)]
    copies += [message.text for messages in steps for message in messages if message.calls]
    for text in set(copies).difference(reading.said, [""]):
        is_handed_back = text.startswith("Transferring back to ")
        if _squeezed(text) not in said and not is_handed_back:
            return f"a model's text is whole in one span and not in its own; {_EXPORT_IT_ALL}"
    return None


def _doubt_of(speaker: Operation) -> str | None:
    """Return the doubt about a span's text, given the reason for stopping that the span states."""
    if speaker.message and speaker.message.text_doubt:
        return speaker.message.text_doubt
    if speaker.failed and speaker.kind == "model":
        return f"{_named(speaker)} failed before its text was whole; {STATE_THE_TEXT}"
    if speaker.awaits_tools:
        return None
    stated = {"role": "assistant", "content": speaker.text, "finish_reason": speaker.finish}
    message = read_message(stated)
    return message.text_doubt if message else None


def _squeezed(text: str) -> str:
    return "".join(text.split())
