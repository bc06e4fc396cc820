"""Whatever an agent returned, as a Reply of plain JSON values."""

import re
from collections.abc import AsyncIterator, Iterator
from typing import Any

import msgspec

from goldgate.errors import AgentFailure, InputError
from goldgate.records import Reply
from goldgate.suite.service_spec import AuditSpec
from goldgate.system.files.json import check_depth, encode, plain

_THOUGHT = re.compile(r"\A\s*<(think|thinking)>(.*?)(?:</\1>|\Z)", re.DOTALL)
# A reply that speaks of the closing tag in mid-sentence has no reasoning before it.
# The group is atomic because Python 3.11.2 misreads a possessive repeat with a lookahead.
_ONLY_NAMED = re.compile(r"(?>.*?(?=</?think>))(?<=[ `\"'])</think>[ `\"'.,]", re.DOTALL)


def as_reply(value: Any, places: AuditSpec | None = None, asked: Any = None) -> Reply:
    """A new Reply, with reasoning apart from the answer, and with what its trace tells."""
    reply = Reply(value) if type(value) is str and value.isascii() else _convert(value, asked)
    if reply.trace is not None:
        from goldgate.traces.reading import complete_reply

        reply = complete_reply(reply, places or AuditSpec(), asked)
    if type(value) is not str:
        _refuse_deep(reply)
    if isinstance(reply.output, str) and "think" in reply.output:
        _set_reasoning_apart(reply)
    return reply


def check_size(reply: Reply, limit: int) -> None:
    """Fail a reply that is too large to keep."""
    output = reply.output
    if type(output) is str and 4 * len(output) <= limit:
        return
    size = len(output.encode()) if isinstance(output, str) else len(encode(output))
    if size > limit:
        raise AgentFailure(f"its output has {size:,} bytes; max_output_bytes is {limit:,}")


def _refuse_deep(reply: Reply) -> None:
    arguments = [call.arguments for call in reply.tool_calls]
    try:
        for part in (reply.output, reply.trace, reply.prompt_audit, *arguments):
            check_depth(part)
    except InputError as error:
        raise AgentFailure(f"its reply is {error.cause}") from error


def _convert(value: Any, asked: Any) -> Reply:
    if value is None:
        raise AgentFailure("it returned None; return the answer")
    if isinstance(value, Iterator | AsyncIterator):
        raise AgentFailure("it returned a stream; join the pieces and return the whole answer")
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if not isinstance(value, str | Reply):
        from goldgate.traces.messages import reply_from_messages

        value = reply_from_messages(value, asked) or value
    try:
        if not isinstance(value, Reply):
            return Reply(plain(value))
        fields = {name: getattr(value, name) for name in Reply.__struct_fields__}
        if value.tool_calls is None or not value.reports_tools:
            del fields["tool_calls"]
        else:
            calls = value.tool_calls
            fields["tool_calls"] = [{"name": c} if isinstance(c, str) else c for c in calls]
        return msgspec.json.decode(encode(fields), type=Reply)
    except (msgspec.MsgspecError, RecursionError, OverflowError, TypeError) as error:
        raise AgentFailure(f"its reply cannot be read: {error}") from error


def _set_reasoning_apart(reply: Reply) -> None:
    text, thoughts = reply.output, []
    while thought := _THOUGHT.match(text):
        thoughts.append(thought[2].strip())
        text = text[thought.end() :]
    # Some templates open the tag in the prompt, and some models think in mid-answer.
    first, *rest = [text] if _ONLY_NAMED.match(text) else text.split("</think>")
    if rest:
        answer = []
        for index, piece in enumerate([first, *rest[:-1]]):
            said, opened, thought_text = piece.partition("<think>")
            if not opened and not index and not thoughts:
                said, thought_text = "", piece
            answer.append(said)
            thoughts.append(thought_text.strip())
        text = "".join(answer) + rest[-1]
    if thoughts:
        reply.output = text.strip()
        reply.reasoning = "\n\n".join(filter(None, [reply.reasoning, *thoughts]))
