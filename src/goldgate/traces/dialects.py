"""Read one message, in any of the dialects that providers, frameworks and span attributes use.

Each type of part is listed by what it is. A message is complete only if all of it was understood:
a part that is not listed, a field that could hold a call, or an ending that is not known to be
normal gives it a doubt. So a new dialect needs no code here in order to be safe.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from goldgate.records import Reply, Usage
from goldgate.traces.calls import Call, mark_overlaps, read_call
from goldgate.traces.endings import Ending, ending_of, finish_of, is_cut_off, wants_tools
from goldgate.traces.results import Result, read_result
from goldgate.traces.summary import STATE_THE_CALLS, STATE_THE_TEXT
from goldgate.traces.usage import read_usage
from goldgate.traces.values import as_dict, as_list, as_text, decoded, first, word

_ROLES = {
    "assistant": ("assistant", "ai", "aimessage", "aimessagechunk", "model", "response"),
    "user": ("user", "human", "humanmessage", "request"),
    "tool": ("tool", "toolmessage", "toolmessagechunk", "function", "functionmessage"),
    "system": ("system", "systemmessage", "developer"),
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names}

# Types and fields are written as `word` gives them, so that each dialect's spelling fits.
_TEXT = {"text", "outputtext", "inputtext", "refusal", "userprompt", "speech", "citationscontent"}
_THOUGHT = {"reasoning", "thinking", "thought", "reasoningcontent", "reasoningtext"}
_CALL = {
    *("toolcall", "tooluse", "functioncall", "customtoolcall", "invalidtoolcall", "toolcallchunk"),
    *("dynamictool", "toolinvocation"),
}
_HOSTED_CALL = {
    *("servertooluse", "servertoolcall", "servertoolcallchunk", "builtintoolcall"),
    *("mcptooluse", "mcpcall", "mcpapprovalrequest"),
}
_HOSTED_TOOLS = {
    *("web_search", "file_search", "tool_search", "code_interpreter", "image_generation"),
    *("clock", "video_metadata", "video_read"),
}
_CLIENT_TOOLS = {"computer", "shell", "local_shell", "apply_patch"}
_CODE = {"executablecode": "code_execution", "program": "program"}
_RESULT = (
    *("toolresult", "toolreturn", "calloutput", "toolcallresponse", "toolresponse"),
    *("functionresponse", "codeexecutionresult", "programoutput", "toolsearchoutput"),
    *("approvalresponse", "retryprompt", "retryfeedback", "toolerror"),
)
_INERT = {
    *("image", "imageurl", "inputimage", "audio", "inputaudio", "outputaudio", "video", "file"),
    *("inputfile", "document", "textplain", "blob", "uri", "inlinedata", "filedata", "source"),
    *("sourceurl", "sourcedocument", "searchresult", "containerupload", "audiotranscription"),
    *("redactedthinking", "redactedreasoning", "reasoningdeadline", "currenttimereminder"),
    *("compaction", "fallback", "cachepoint", "guardcontent", "stepstart", "configurationupdate"),
    *("mcplisttools", "mcptoollisting", "additionaltools", "tooladdition", "toolremoval"),
    "systemprompt",
}
# Gemini and Bedrock give a part no type, but one field for its content, beside such as these.
_ANNOTATIONS = ("thought", "signature", "metadata", "mediaresolution", "mediaprocessing", "index")
_USAGE = ("usage_metadata", "usageMetadata", "usage", "token_usage")
_CALL_LISTS = ("tool_calls", "toolCalls", "toolInvocations")
_TEXT_FIELDS = (
    *("text", "content", "refusal", "thinking", "reasoning", "reasoningText", "transcript"),
)
_BODY_FIELDS = {"content", "parts", "function_call", *_CALL_LISTS}
_READ_FIELDS = {
    *("content", "parts", "message", "choices", "candidates", "output", "audio", "refusal"),
    *("toolcalls", "invalidtoolcalls", "toolinvocations", "functioncall", "tooloutputs"),
    *("reasoning", "reasoningcontent", "thinking", "executedtools", "groundingmetadata"),
    *("urlcontextmetadata", "additionalkwargs", "automaticfunctioncallinghistory"),
    *("callsdoubt", "textdoubt"),
}
# These are known to describe a message, or to repeat what another field holds.
_INERT_FIELDS = {
    *("usage", "usagemetadata", "tokenusage", "usagebreakdown", "metrics", "logprobs", "timings"),
    *("metadata", "responsemetadata", "providermetadata", "providerdetails", "provideroptions"),
    *("annotations", "citations", "citationmetadata", "safetyratings", "tags", "labels"),
    *("toolcallchunks", "reasoningdetails", "thinkingblocks", "parsed", "sdkhttpresponse"),
    *("container", "contextmanagement", "attachments", "experimentalattachments", "artifact"),
    *("toolcallid", "longrunningtoolids", "actions", "tools", "toolchoice", "failedattempts"),
}
_NAMES_A_CALL = re.compile(r"tool(?!kit|tip)|function|(?<!trans)(?<!re)(?<!inter)action|calls?$")
_CALL_KEYS = {"name", "toolname", "toolcallname", "tool", "function", "action", "command"}
_ARGUMENT_KEYS = {"arguments", "args", "input", "parameters", "params"}
_IDENTIFIER = re.compile(r"[A-Za-z_][\w.-]*")
_PROSE = re.compile(r"[^\W\d]\S*\s+[^\W\d]|[^\x00-\x7f]")
_SHORTENED = re.compile(r"[\[<(][^\[<(]{0,30}truncated[^\]>)]{0,30}[\]>)]\W{0,4}$", re.IGNORECASE)


@dataclass(slots=True)
class Message:
    role: str
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    reasoning: str = ""
    usage: Usage | None = None
    model: str = ""
    finish: str = ""
    accepts: str = ""
    """This is the id of the call whose arguments pydantic-ai took as the run's answer."""
    results: list[Result] = field(default_factory=list)
    commentary: str = ""
    """This is what the model told the user on the way, and marked as no part of its answer."""
    ends_in_text: bool = False
    """This is True if the message has text that was written after all of its calls."""
    is_item: bool = False
    """This is True for a part that stands alone. Items that follow each other are one response."""
    text_doubt: str | None = None
    calls_doubt: str | None = None

    def doubt_text(self, why: str) -> None:
        self.text_doubt = self.text_doubt or f"{why}; {STATE_THE_TEXT}"

    def doubt_calls(self, why: str) -> None:
        self.calls_doubt = self.calls_doubt or f"{why}; {STATE_THE_CALLS}"

    def doubt_all(self, why: str) -> None:
        self.doubt_text(why)
        self.doubt_calls(why)


def read_message(value: Any, default_role: str = "") -> Message | None:
    """Return the message that this JSON value is, or None if it is no message."""
    fields = _without_envelope(as_dict(value))
    named = as_text(first(fields, "role", "type", "kind"))
    role = _ROLE_OF.get(named.lower()) or default_role
    if not role or fields.keys().isdisjoint(_BODY_FIELDS):
        return None
    if named in ("request", "response") and "parts" not in fields:
        return None
    about = as_dict(fields.get("response_metadata")) | fields
    counts = first(about, *_USAGE)
    if counts is None and "eval_count" in about:  # Ollama has its counts beside the message.
        counts = about
    message = Message(
        role,
        usage=read_usage(counts),
        model=as_text(first(about, "model_name", "model", "model_version", "modelVersion")),
        finish=finish_of(about),
        reasoning=as_text(first(fields, "reasoning_content", "reasoning", "thinking")),
        text_doubt=as_text(fields.get("text_doubt")) or None,
        calls_doubt=as_text(fields.get("calls_doubt")) or None,
    )
    raw = as_dict(fields.get("additional_kwargs"))
    parts = _parts_of(fields)
    _read_parts(message, parts + as_list(raw.get("tool_outputs")), _phase_of(fields))
    if role == "tool":
        _read_tool_message(message, fields)
        return message
    if named == "request":  # pydantic-ai sends prompts, results and instructions alike.
        message.role = "tool"
        if any(as_dict(part).get("part_kind") == "user-prompt" for part in parts):
            message.role = "user"
    listed = _listed_calls(message, fields)
    message.calls = _hosted_calls(message, raw | about) + _merged(message, listed)
    mark_overlaps(message.calls)
    if listed and "toolInvocations" not in fields:  # Only these may have run before the text.
        message.ends_in_text = False
    if role == "assistant":
        is_blank = all(as_dict(part).get("type") == "step-start" for part in parts)
        has_content = not is_blank or fields.get("content") == ""
        _doubt_unread_fields(message, raw | fields, has_content)
        _doubt_ending(message, named, as_dict(value) | fields)
        if not (has_content or message.calls or message.reasoning or is_cut_off(message.finish)):
            message.doubt_all("a message of the assistant's has neither content nor calls")
    elif not message.results and not message.calls:
        # A user's own attachments and fields tell nothing of what the agent did.
        message.text_doubt = as_text(fields.get("text_doubt")) or None
        if not any("tool" in word(key) for part in parts for key in as_dict(part)):
            message.calls_doubt = as_text(fields.get("calls_doubt")) or None
    return message


def read_item(value: Any) -> Message | None:
    """Read an item of OpenAI's Responses API, which is a part that stands alone, with no role."""
    kind = word(as_text(as_dict(value).get("type")))
    if not kind:
        return None
    message = Message("assistant", is_item=True)
    if kind.endswith(_RESULT) or kind in _INERT:
        message.role = "other"
    _read_parts(message, [value], "")
    return message


def could_hold_call(name: str, value: Any) -> bool:
    """Return True if a field that nobody reads has the name or the shape of a tool call."""
    value = decoded(value)
    if not value or not isinstance(value, str | list | dict):
        return False
    if _NAMES_A_CALL.search(word(name)) and not word(name).endswith(("id", "ids")):
        return True
    if isinstance(value, list) and all(_IDENTIFIER.fullmatch(as_text(each)) for each in value):
        return True  # Some agents list their tools by name alone.
    waiting = [value]
    while waiting:
        inner = waiting.pop()
        if isinstance(inner, dict):
            if _is_shaped_like_call(inner):
                return True
            waiting += inner.values()
        elif isinstance(inner, list):
            waiting += inner
    return False


def holds_prose(value: Any) -> bool:
    """Return True if the value has several words anywhere in it, unlike an id or a label."""
    waiting = [value]
    while waiting:
        inner = waiting.pop()
        if isinstance(inner, dict):
            waiting += inner.values()
        elif isinstance(inner, list):
            waiting += inner
        elif _PROSE.search(as_text(inner)[:1000]):
            return True
    return False


def _is_shaped_like_call(fields: dict[str, Any]) -> bool:
    keys = {word(str(key)) for key, value in fields.items() if value is not None}
    if keys & (_CALL_KEYS - {"name"}) or keys & _CALL or "toolcalls" in keys:
        return True
    if word(as_text(fields.get("type"))) in _CALL | _HOSTED_CALL:
        return True
    # People and files have names too, so a name counts only where it has arguments or stands alone.
    return "name" in keys and (bool(keys & _ARGUMENT_KEYS) or keys == {"name"})


def _without_envelope(fields: dict[str, Any]) -> dict[str, Any]:
    """Take a message out of a completion, a choice or one of LangChain's serialisers."""
    if choices := as_list(first(fields, "choices", "candidates")):
        choice = as_dict(choices[0])
        fields = fields | choice
        # A model that was stopped before its first word may have no message, or no content.
        if finish_of(choice) and not choice.get("delta"):
            empty = {"role": "assistant", "parts": choice.get("text")}
            fields = empty | fields | as_dict(choice.get("message"))
    if "stopReason" in fields:
        fields = fields | as_dict(fields.get("output"))
    if isinstance(fields.get("message"), dict) and "role" not in fields:
        return fields | as_dict(fields["message"])
    content = as_dict(fields.get("content"))
    if content.keys() & {"parts", "role"}:
        role = content.get("role") or fields.get("role")
        return fields | content | {"role": role, "content": None}
    if "lc" in fields and as_list(fields.get("id")):
        return {"type": fields["id"][-1]} | as_dict(fields.get("kwargs"))
    if fields.keys() == {"type", "data"}:
        return {"type": fields["type"]} | as_dict(fields["data"])
    return fields


def _parts_of(fields: dict[str, Any]) -> list[Any]:
    content = first(fields, "content", "parts", "refusal")
    if isinstance(content, str) and as_list(fields.get("parts")):
        content = fields["parts"]  # The Vercel AI SDK 4 has both, and only these hold the calls.
    content = content or as_dict(fields.get("audio")).get("transcript") or []
    if isinstance(content, list):
        return content
    if isinstance(content, dict) and not _is_part(content):
        return [Reply(content).text]
    return [content]


def _read_tool_message(message: Message, fields: dict[str, Any]) -> None:
    """Read the result of a message in the tool's role, whose content is the tool's own data."""
    message.text_doubt = message.calls_doubt = None
    message.calls = []
    if message.results:
        return
    own = fields | {"id": None}  # That id is the message's, not the call's.
    if "parts" in fields:
        own["parts"] = message.text
    message.results = [read_result(own)]


def _listed_calls(message: Message, fields: dict[str, Any]) -> list[Call]:
    """Read the calls that a message lists beside its parts."""
    raw = as_dict(fields.get("additional_kwargs"))
    listed = []
    for holder in (fields, raw):
        given = [first(holder, *_CALL_LISTS), holder.get("invalid_tool_calls")]
        for each in map(decoded, given):
            if isinstance(each, list):
                listed += each
            elif each:
                listed.append(each)
        if not listed and holder.get("function_call"):
            listed.append(holder["function_call"])
        if listed:
            break  # LangChain repeats them, as the provider sent them, in `additional_kwargs`.
    calls = []
    for each in listed:
        call = read_call(each)
        if call and _is_name(call.name):
            calls.append(call)
        else:
            message.doubt_calls("a call has no name")
    return calls


def _is_name(text: str) -> bool:
    return not text.lstrip().startswith(("[", "{"))  # This is a list of calls that was cut off.


def _hosted_calls(message: Message, about: dict[str, Any]) -> list[Call]:
    """Read the tools that Groq and Gemini ran themselves, and report beside the message."""
    calls = []
    for ran in map(as_dict, as_list(about.get("executed_tools"))):
        if call := read_call({"name": ran.get("type")} | ran):
            calls.append(call)
        else:
            message.doubt_calls("one of the `executed_tools` has no name")
    grounding = as_dict(first(about, "grounding_metadata", "groundingMetadata"))
    found = first(grounding, "grounding_chunks", "groundingChunks")
    if queries := first(grounding, "web_search_queries", "webSearchQueries"):
        calls.append(Call("google_search", {"queries": queries}, result=found or []))
    elif found:
        message.doubt_calls("`grounding_metadata` does not say which tool found its sources")
    if visited := first(about, "url_context_metadata", "urlContextMetadata"):
        calls.append(Call("url_context", result=visited))
    for place, call in enumerate(calls):
        call.is_hosted = True
        call.step = place - len(calls)  # Each had returned before the message was written.
    return calls


def _merged(message: Message, listed: list[Call]) -> list[Call]:
    """LangChain lists a client's call both among the parts and apart, and a server's only once."""
    places: dict[tuple[str, str], list[int]] = {}
    for place, call in reversed(list(enumerate(message.calls))):
        places.setdefault((call.name, call.id), []).append(place)
    calls = list(message.calls)
    last_step = max((call.step + call.is_hosted for call in calls), default=0)
    for call in listed:
        same = places.get((call.name, call.id)) or places.get((call.name, ""))
        same = same or places.get(("", call.id)) or places.get(("", ""))
        if same:
            place = same.pop()
            call.step = calls[place].step
            calls[place] = call
        else:
            call.step += last_step
            calls.append(call)
    return _named(message, calls)


def _named(message: Message, calls: list[Call]) -> list[Call]:
    if not all(call.name for call in calls):
        message.doubt_calls("a call has no name")
    return [call for call in calls if call.name]


def _doubt_unread_fields(message: Message, fields: dict[str, Any], has_content: bool) -> None:
    for name, value in fields.items():
        if not value or not isinstance(value, str | list | dict):
            continue
        known = word(name)
        if known in _READ_FIELDS or known in _INERT_FIELDS or name.startswith("__"):
            continue
        if could_hold_call(name, value):
            message.doubt_calls(f"the field `{name:.80}` is not read, and may hide one")
        # Content that is there, even as null, has not moved to another field.
        has_moved = not has_content and (isinstance(value, list) or "content" not in fields)
        if has_moved and holds_prose(value):
            message.doubt_text(f"a message has no content, and its `{name:.80}` is not read")


def _doubt_ending(message: Message, named: str, fields: dict[str, Any]) -> None:
    ending = ending_of(message.finish)
    if ending not in (Ending.NORMAL, Ending.UNSTATED, Ending.CUT_OFF):
        message.doubt_all(f"a message ended with `{message.finish:.80}`, so it is not whole")
    if wants_tools(message.finish) and not message.calls:
        message.doubt_calls(f"a stop for {message.finish} names no call")
    # These dialects use one shape for a whole response and for each piece of a stream.
    may_be_piece = "candidates" in fields or "chunk" in named.lower()
    is_unfinished = ending is Ending.UNSTATED and fields.get("chunk_position") != "last"
    # LangChain joins a stream that broke off into a message that names its provider and no more.
    is_broken_off = as_dict(fields.get("response_metadata")).keys() == {"model_provider"}
    if fields.get("partial") is True or (may_be_piece and is_unfinished) or is_broken_off:
        message.doubt_all("a message is only a piece of a stream")


def _read_parts(message: Message, parts: list[Any], phase: str) -> None:
    texts, commentary, thoughts = [], [], [message.reasoning]
    step = 0
    for item in parts:
        named, part = _typed(item)
        kind = word(named)
        if kind.endswith(_RESULT):
            _read_result_part(message, kind, part)
            step += 1
        elif kind in _THOUGHT:
            thoughts.append(_text_of(part))
        elif kind in _TEXT or kind == "commentary":
            text = _said_in(message, part)
            own_phase = _phase_of(part) or phase
            if own_phase == "analysis":
                thoughts.append(text)
            elif "commentary" in (kind, own_phase):
                commentary.append(text)
            else:
                texts.append(text)
                message.ends_in_text = message.ends_in_text or bool(text)
        elif kind == "stepstart":
            step += 1
            message.ends_in_text = False
        elif kind and kind not in _INERT and not named.startswith("data-"):
            call = _call_in(message, named, part)
            if call:
                call.step = step
                message.ends_in_text = False
                message.calls.append(call)
                if call.is_hosted and call.has_outcome:
                    step += 1
        elif not kind and not item:
            message.doubt_all("a message has an empty part")
    message.text = "".join(texts)
    message.commentary = "\n".join(filter(None, commentary))
    message.reasoning = "\n".join(filter(None, thoughts))
    if message.is_item:
        message.calls = _named(message, message.calls)


def _read_result_part(message: Message, kind: str, part: dict[str, Any]) -> None:
    # Anthropic and Gemini hand a tool's result back in a user message. It starts no turn.
    if message.role == "user":
        message.role = "tool"
    if part.get("content") == "Final result processed.":
        message.accepts = as_text(part.get("tool_call_id"))
    is_retry = kind.startswith("retry")
    if kind.endswith("approvalresponse") or (is_retry and not part.get("tool_name")):
        return  # Without a tool's name, a retry is about the answer.
    message.results.append(read_result(part, failed=is_retry or kind == "toolerror"))


def _said_in(message: Message, part: dict[str, Any]) -> str:
    text = _text_of(part)
    if not text and all(part.get(name) is None for name in _TEXT_FIELDS):
        message.doubt_text("a part of the type `text` has no text")
    elif _SHORTENED.search(text[-100:]):
        message.doubt_text("a text was shortened when it was recorded")
    return text


def _is_part(value: dict[str, Any]) -> bool:
    kind = word(_typed(value)[0])
    return "type" in value or kind in _TEXT | _CALL or kind.endswith(_RESULT)


def _typed(item: Any) -> tuple[str, dict[str, Any]]:
    """Return a part's type and its fields. An empty part has no type."""
    if not isinstance(item, dict):
        return "text", {"text": Reply(item).text}
    named = as_text(first(item, "type", "part_kind"))
    if named == "non_standard" and isinstance(item.get("value"), dict):
        return _typed(item["value"])
    if not named:
        given = [key for key, value in item.items() if value not in (None, "")]
        given = [key for key in given if not word(key).endswith(_ANNOTATIONS)]
        known = [key for key in given if word(key) in _CALL]
        known += [key for key in given if key in ("text", "content", "refusal")]
        named = next(iter(known + given), "")
    fields = item | as_dict(item.get(named))
    if named == "content":
        return "text", fields
    return named, fields


def _phase_of(fields: dict[str, Any]) -> str:
    """Return "analysis" for a thought, "commentary" for a remark on the way, or else ""."""
    if fields.get("thought") is True:
        return "analysis"
    labels = as_dict(first(fields, "extras", "provider_details")) | fields
    phase = first(labels, "phase", "channel")
    if phase in ("commentary", "analysis"):
        return str(phase)
    return ""


def _text_of(part: dict[str, Any]) -> str:
    body = first(part, *_TEXT_FIELDS)
    pieces = [*as_list(part.get("summary")), body, *as_list(body)]
    texts = []
    for piece in pieces:
        fields = as_dict(piece)
        texts.append(as_text(piece) or as_text(first(fields, "text", "value")))
    return "".join(texts)


def _call_in(message: Message, named: str, part: dict[str, Any]) -> Call | None:
    """Read a part that is neither text nor a result. A call whose name is missing has ""."""
    kind = word(named)
    call = read_call(part | as_dict(part.get("toolInvocation")))
    id = as_text(first(part, "call_id", "id", "toolCallId"))
    if kind in _CALL or kind in _HOSTED_CALL:
        tool_type = as_text(first(part, "tool_type", "toolType")).lower()
        call = call or Call(tool_type, part.get("args"), id)
        call.is_hosted = kind in _HOSTED_CALL or bool(tool_type)
        return call
    if kind in _CODE:
        return Call(_CODE[kind], {"code": part.get("code")}, id, is_hosted=True)
    if named.startswith("tool-") and "state" in part:  # A message of the Vercel AI SDK's UI.
        return read_call(part | {"name": named.removeprefix("tool-")}) or Call("")

    tool = named.removesuffix("_call")
    if tool != named and not call:
        given = {key: part[key] for key in ("queries", "code", "actions") if part.get(key)}
        call = Call(tool, first(part, "action", "arguments", "operation") or given or None, id)
    if not call or tool not in _HOSTED_TOOLS | _CLIENT_TOOLS:
        message.doubt_calls(f"a part of the unknown type `{named:.80}` may hide one")
        message.doubt_text(f"a part of the unknown type `{named:.80}` may hold more text")
    elif tool in _HOSTED_TOOLS:
        call.is_hosted = True
        # A provider often tells no more of its own tool's outcome than this status.
        if part.get("status") in ("completed", "failed") and not call.has_outcome:
            outcome = first(part, "results", "outputs") or {"status": part["status"]}
            call.settle(outcome, failed=part["status"] == "failed")
    return call
