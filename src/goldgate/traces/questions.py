"""What an agent was asked, as its trace or a logged request tells it."""

from typing import Any

from goldgate.records import Reply
from goldgate.traces.conventions import flat_attributes, messages_shown_to, stated_kind
from goldgate.traces.dialects import Message, read_item, read_message
from goldgate.traces.spans import Span
from goldgate.traces.values import as_dict, as_list, decoded, first

_INPUT = ("input.value", "traceloop.entity.input", "ai.prompt")
_HOLDERS = ("messages", "contents", "body", "input", "inputs", "prompt", "question", "query")


def question_of(spans: list[Span]) -> list[Message]:
    """Return the conversation up to the question, or nothing if no span recorded one.

    The outermost input is the user's own, since a prompt may wrap it in documents and orders.
    """
    said: list[Message] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        fields = flat_attributes(span)
        if stated_kind(span, fields) not in ("agent", "model", None):
            continue
        prompt = _to_the_question(messages_shown_to(span))
        if not said:
            given = decoded(first(fields, *_INPUT))
            said = prompt or _to_the_question(messages_in(given))
            if not said and given not in (None, {}, []):
                said = [Message("user", Reply(given).text)]
        elif prompt and said[-1].text in prompt[-1].text:
            return [*prompt[:-1], said[-1]]  # The prompt has the earlier turns.
        if len(said) > 1 or (said and said is prompt):
            break
    return said


def messages_in(request: Any) -> list[Message]:
    """Return the messages of a request or of a function's arguments. A text is the user's."""
    if isinstance(request, str):
        return [Message("user", request)] if request.strip() else []
    fields = as_dict(request)
    if fields.keys() == {"args", "kwargs"}:  # As decorators record a Python call.
        given = [*as_list(fields["args"]), *as_dict(fields["kwargs"]).values()]
        return messages_in(fields["kwargs"]) or messages_in(given[0] if given else None)
    if message := read_message(request):
        return [message]
    if fields:
        held = first(fields, *_HOLDERS)
        # A text among other arguments is only a part of what was asked.
        is_whole = len(fields) == 1 or "model" in fields or not isinstance(held, str)
        return messages_in(decoded(held)) if is_whole or "system" in fields else []
    read = [read_message(_from_pair(item)) for item in as_list(request)]
    if not any(read):
        return []
    messages = [message or read_item(item) for message, item in zip(read, request, strict=True)]
    return [message for message in messages if message]


def _from_pair(item: Any) -> Any:
    """Return LangChain's `("user", "Hello")` as a message, and anything else as it is."""
    if len(as_list(item)) == 2:
        return {"role": item[0], "content": item[1]}
    return item


def _to_the_question(messages: list[Message]) -> list[Message]:
    users = [at for at, each in enumerate(messages) if each.role == "user" and each.text]
    return messages[: users[-1] + 1] if users else []
