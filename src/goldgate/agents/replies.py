"""Turn whatever an agent returned into a Reply of plain JSON values."""

import re
from collections.abc import AsyncIterator, Iterator
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from goldgate.errors import AgentFailure, InputError
from goldgate.records import Reply
from goldgate.suite.spec import AuditSpec
from goldgate.system.files.json import check_depth, encode, plain
from goldgate.traces.calls import failure_in, read_call
from goldgate.traces.reasoning import split_reasoning
from goldgate.traces.values import decoded

_SIZE_LIMITED_FIELDS = (
    "reasoning",
    "tool_calls",
    "trace",
    "prompt_audit",
    "model",
    "documents",
    "remarks",
)
_JSON_FIELDS = (
    *("reasoning", "tool_calls", "trace", "prompt_audit", "model"),
    *("usage", "truncated", "latency_s"),
)
_SHAPES = {
    "documents": list,
    "state": dict,
    "first_token_s": float,
    "text_doubt": str,
    "calls_doubt": str,
}
# Runs that 0.2.0 stored list a part that could not be read as a call with such a name.
_STAND_IN = re.compile("<unknown: (.*)>", re.DOTALL)
_size_limited_parts = attrgetter(*_SIZE_LIMITED_FIELDS)


def as_reply(value: Any, places: AuditSpec | None = None, asked: Any = None) -> Reply:
    """Return a new Reply, with reasoning apart from the answer, and with what its trace tells."""
    if type(value) is str and value.isascii():  # This is the usual reply, and needs no work.
        reply = Reply(value)
    else:
        reply = _convert(value, asked)
    if reply.trace is not None:
        from goldgate.traces.reading import complete_reply

        reply = complete_reply(reply, places or AuditSpec(), asked)
    if type(value) is not str:
        _refuse_deep(reply)
    _set_reasoning_apart(reply)
    return reply


def _set_reasoning_apart(reply: Reply) -> None:
    """Move what stands between reasoning tags out of all that the agent said."""
    thoughts = [reply.reasoning]
    for remark in reply.remarks:
        if remark.role == "assistant" and isinstance(remark.content, str):
            remark.content, thought = split_reasoning(remark.content)
            if not remark.is_output:
                thoughts.append(thought)
    if isinstance(reply.output, str):
        reply.output, thought = split_reasoning(reply.output)
        thoughts.append(thought)
    if any(thoughts):
        reply.reasoning = "\n\n".join(filter(None, thoughts))


def reply_from_fields(given: dict[str, Any], asked: Any = None) -> Reply:
    """Read a Reply that is written as a JSON object. The object's other fields are ignored."""
    fields = {key: given[key] for key in _JSON_FIELDS if given.get(key) not in (None, "")}
    # A file may well have a column of one of these names for another purpose.
    fields |= {key: given[key] for key, kind in _SHAPES.items() if type(given.get(key)) is kind}
    # An output that is a list of messages brings its own tool calls and usage.
    output = given.get("output")
    inner = Reply(None) if output is None else as_reply(output, asked=asked)
    if "tool_calls" in fields:
        inner.remarks = [each for each in inner.remarks if each.role == "assistant"] or ()
        inner.calls_doubt = None
    inner.provisional = tuple(name for name in inner.provisional if name not in fields)
    return read_stored(as_reply(replace(inner, **fields), asked=asked))


def read_stored(reply: Reply) -> Reply:
    """Bring the calls of a reply that an earlier release stored up to date, in place."""
    for place, call in reversed(list(enumerate(reply.tool_calls))):
        call.error = call.error or failure_in(call.result)
        stand_in = _STAND_IN.fullmatch(call.name)
        if stand_in:
            reply.calls_doubt = f"`{stand_in[1]}` may hide one; run the agent again"
            reply.tool_calls = [*reply.tool_calls[:place], *reply.tool_calls[place + 1 :]]
            for remark in reply.remarks:
                if remark.after > place:
                    remark.after -= 1
    return reply


def check_size(reply: Reply, limit: int) -> None:
    """Fail a reply of which any part is too large to keep."""
    output = reply.output
    # A character takes at most four bytes, so a short text need not be encoded to tell.
    if type(output) is not str or 4 * len(output) > limit:
        _check_part("output", output, limit)
    parts = _size_limited_parts(reply)
    if any(parts):
        for name, part in zip(_SIZE_LIMITED_FIELDS, parts, strict=True):
            if part:
                _check_part(name, part, limit)


def _check_part(name: str, part: Any, limit: int) -> None:
    size = len(part.encode()) if isinstance(part, str) else len(encode(part))
    if size > limit:
        raise AgentFailure(f"its {name} has {size:,} bytes; max_output_bytes is {limit:,}")


def _refuse_deep(reply: Reply) -> None:
    values = [value for call in reply.tool_calls for value in (call.arguments, call.result)]
    try:
        for part in (reply.output, reply.trace, reply.prompt_audit, reply.state, *values):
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
        fields = {"output": value.output}
        for name in Reply.__struct_fields__:
            given = getattr(value, name)
            # An empty tuple says nothing, and would come back as a list, which says "none".
            is_empty_tuple = type(given) is tuple and not given
            if given is not None and not is_empty_tuple:
                fields[name] = given
        if "tool_calls" in fields:
            fields["tool_calls"] = [_as_call(call) for call in value.tool_calls]
        if "documents" in fields:
            from goldgate.traces.results import read_document

            documents = plain(value.documents)
            if not isinstance(documents, list):
                raise TypeError("its `documents` are no list")
            fields["documents"] = [read_document(document) for document in documents]
        return msgspec.json.decode(encode(fields), type=Reply)
    except (msgspec.MsgspecError, RecursionError, OverflowError, TypeError) as error:
        raise AgentFailure(f"its reply cannot be read: {error}") from error


def _as_call(call: Any) -> Any:
    """Read a call in any dialect. Its error, or its result, may be the exception itself."""
    fields = {"name": call} if isinstance(call, str) else plain(call)
    if not isinstance(fields, dict):
        return fields
    if fields.get("name") == "":
        raise TypeError("one of its `tool_calls` has no name")
    for name in ("result", "error"):
        given = call.get(name) if isinstance(call, dict) else getattr(call, name, None)
        if isinstance(given, BaseException):
            fields["error"] = f"{type(given).__name__}: {given}".removesuffix(": ")
    read = read_call(fields)
    if not read:
        return fields
    if type(fields.get("turn")) is int:
        read.turn = fields["turn"]
    if "name" not in fields:
        return read.as_tool_call()
    # What is written in goldgate's own words stays as it is.
    own = {key: fields[key] for key in ("name", "result") if key in fields}
    if decoded(fields.get("arguments")) == read.arguments and read.arguments is not None:
        own["arguments"] = fields["arguments"]
    return replace(read.as_tool_call(), **own)


def _read_frameworks(value: Any, asked: Any) -> Any:
    """Read a framework's result, which may come alone, or as a Reply's output or trace."""
    if isinstance(value, Reply) and _is_json(value.output) and _is_json(value.trace):
        return value
    from goldgate.traces.frameworks import read_result

    if not isinstance(value, Reply):
        return read_result(value, asked) or value
    for name in ("output", "trace"):
        given = getattr(value, name)
        if _is_json(given):
            continue
        try:
            read = read_result(given, asked)
        except AgentFailure:
            if name == "output":
                raise
            continue  # A trace is never graded as the answer.
        if read:
            value = _completed(replace(value, **{name: None}), read)
    return value


def _completed(stated: Reply, read: Reply) -> Reply:
    """Add what was read to what was stated. A doubt comes only with the value that it is about."""
    absent = {key for key in Reply.__struct_fields__ if getattr(stated, key) in (None, ())}
    if stated.output is not None:
        absent.discard("text_doubt")
    if stated.reports_tools:
        absent.discard("calls_doubt")
    if stated.usage:
        absent -= {"usage_doubt", "usage_by_call"}
    reply = replace(stated, **{key: getattr(read, key) for key in absent})
    reply.provisional = tuple(name for name in reply.provisional if name in absent)
    reply.truncated = stated.truncated or read.truncated
    return reply


def _is_json(value: Any) -> bool:
    return value is None or type(value) in (str, dict, list)
