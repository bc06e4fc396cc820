"""Whatever an agent returned, as a Reply of plain JSON values."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from goldgate.errors import AgentFailure, InputError
from goldgate.records import Reply
from goldgate.suite.service_spec import AuditSpec
from goldgate.system.files.json import check_depth, encode, plain
from goldgate.traces.reasoning import split_reasoning


def as_reply(value: Any, places: AuditSpec | None = None, asked: Any = None) -> Reply:
    """A new Reply, with reasoning apart from the answer, and with what its trace tells."""
    reply = Reply(value) if type(value) is str and value.isascii() else _convert(value, asked)
    if reply.trace is not None:
        from goldgate.traces.reading import complete_reply

        reply = complete_reply(reply, places or AuditSpec(), asked)
    if type(value) is not str:
        _refuse_deep(reply)
    if isinstance(reply.output, str):
        reply.output, thought = split_reasoning(reply.output)
        if thought:
            reply.reasoning = f"{reply.reasoning}\n\n{thought}" if reply.reasoning else thought
    return reply


def check_size(reply: Reply, limit: int) -> None:
    """Fail a reply of which any part is too large to keep."""
    output = reply.output
    if type(output) is not str or 4 * len(output) > limit:
        _check_part("output", output, limit)
    if reply.reasoning or reply.tool_calls or reply.trace or reply.prompt_audit or reply.model:
        for name in ("reasoning", "tool_calls", "trace", "prompt_audit", "model"):
            if part := getattr(reply, name):
                _check_part(name, part, limit)


def _check_part(name: str, part: Any, limit: int) -> None:
    size = len(part.encode()) if isinstance(part, str) else len(encode(part))
    if size > limit:
        raise AgentFailure(f"its {name} has {size:,} bytes; max_output_bytes is {limit:,}")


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
    try:
        if not isinstance(value, str):
            value = _read_frameworks(value, asked)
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


def _read_frameworks(value: Any, asked: Any) -> Any:
    """A framework's result may be returned alone, or as the output or the trace of a Reply."""
    if isinstance(value, Reply) and _is_json(value.output) and _is_json(value.trace):
        return value
    from goldgate.traces.frameworks import read_result

    if not isinstance(value, Reply):
        return read_result(value, asked) or value
    for name in ("output", "trace"):
        if _is_json(given := getattr(value, name)):
            continue
        try:
            read = read_result(given, asked)
        except AgentFailure:
            if name == "output":
                raise
            continue  # A trace is never graded as the answer.
        if read:
            value = replace(value, **{name: None})
            absent = [key for key in Reply.__struct_fields__ if getattr(value, key) in (None, ())]
            value = replace(value, **{key: getattr(read, key) for key in absent})
            value.truncated = value.truncated or read.truncated
    return value


def _is_json(value: Any) -> bool:
    return value is None or type(value) in (str, dict, list)
