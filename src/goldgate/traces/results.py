"""What a tool gave back and what a retriever found, in any dialect."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

from goldgate.errors import InputError
from goldgate.records import Document, Reply
from goldgate.system.files.json import MAX_DEPTH, check_depth, digest
from goldgate.traces.calls import Call, failure_in, is_marked_failed, is_text_part
from goldgate.traces.values import as_dict, as_list, as_text, decoded, first

_CALL_ID = ("tool_call_id", "tool_use_id", "toolUseId", "toolCallId", "call_id", "id")
_VALUE = ("content", "parts", "output", "response", "result", "errorText")
_DOCUMENT_ID = ("id", "id_", "doc_id", "document_id", "chunk_id", "node_id")


@dataclass(slots=True)
class Result:
    """A tool's answer, with what names the call that it answers."""

    id: str
    name: str
    value: Any
    failed: bool
    documents: list[Document] = field(default_factory=list)

    def settle(self, call: Call) -> None:
        call.settle(self.value, self.failed)


def read_result(fields: dict[str, Any], failed: bool = False) -> Result:
    """Read the result that a tool's message, or a part of one, holds."""
    value, is_error = _unwrapped(first(fields, *_VALUE))
    if error := fields.get("error"):
        is_error = True
        if error is not True:
            value = error
    found = [each for each in as_list(fields.get("artifact")) if "page_content" in as_dict(each)]
    return Result(
        as_text(first(fields, *_CALL_ID)),
        as_text(first(fields, "name", "tool_name", "toolName")),
        value,
        failed or is_error or is_marked_failed(fields),
        [read_document(each) for each in found],
    )


def _unwrapped(given: Any) -> tuple[Any, bool]:
    """Return the tool's own value, out of MCP's or a provider's envelope, and a flag of failure.

    Only the envelope's marks are read here. `failure_in` judges the value itself.
    """
    value = _shallow(given)
    if isinstance(value, list) and value and all(map(is_text_part, value)):
        return _shallow("\n".join(part["text"] for part in value)), False
    if isinstance(value, list) and len(value) == 1 and as_dict(value[0]).keys() == {"json"}:
        return value[0]["json"], False
    fields = as_dict(value)
    flag = first(fields, "isError", "is_error")
    if "content" in fields and flag is not None:
        content, _ = _unwrapped(fields["content"])
        return content, flag is True
    kind = as_text(fields.get("type"))
    if fields.keys() == {"type", "value"} and kind in ("text", "json", "error-text", "error-json"):
        return _shallow(fields["value"]), kind.startswith("error")
    inner = as_dict(fields.get("data")) or fields
    if kind == "tool" and inner.get("tool_call_id"):
        result = read_result(inner)  # LangChain's instrumentation records the whole message.
        return result.value, result.failed
    if fields.keys() == {"error"} and failure_in(fields):  # This is Gemini's envelope.
        return fields["error"], True
    return value, kind.endswith("tool_result_error")


def _shallow(given: Any) -> Any:
    """JSON in a text is decoded, unless it is too deep to keep that way."""
    value = decoded(given)
    if value is not given and given.count("[") + given.count("{") >= MAX_DEPTH:
        try:
            check_depth(value)
        except InputError:
            return given
    return value


class OpenCalls:
    """The calls that still wait for their result. Ids repeat in real logs, and some have none."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, str], deque[Call]] = defaultdict(deque)

    def add(self, calls: list[Call]) -> None:
        """Wait for the calls of one step. Earlier ones under the same key stop waiting."""
        keyed = []
        for call in calls:
            keyed += [(("id", call.id), call), (("name", call.name), call), (("name", ""), call)]
        for key, _ in keyed:
            self._waiting[key].clear()
        for key, call in keyed:
            self._waiting[key].append(call)

    def answer(self, result: Result) -> Call | None:
        """Give the result to its call, and return that call. Return None if no call fits."""
        has_known_id = bool(result.id and self._waiting["id", result.id])
        candidates = self._waiting["name", result.name]
        if has_known_id:
            candidates = self._waiting["id", result.id]
        while candidates and candidates[0].has_outcome:
            candidates.popleft()
        for call in candidates:
            has_other_id = bool(call.id and result.id) and not has_known_id
            if not call.has_outcome and not has_other_id:
                result.settle(call)
                return call
        return None


def read_document(value: Any) -> Document:
    """Read a text, or an object as goldgate, LangChain, LlamaIndex or Haystack writes one."""
    fields = as_dict(value)
    fields = as_dict(first(fields, "node", "kwargs")) | fields
    content = value
    if isinstance(value, dict):
        content = first(fields, "text", "page_content", "pageContent", "content")
    text = Reply(content).text
    id = first(fields, *_DOCUMENT_ID)
    if id is None:
        about = as_dict(decoded(first(fields, "metadata", "meta")))
        id = first(about, *_DOCUMENT_ID, "source", "url")
    if id is None:
        id = digest(text)
    return Document(str(id), text)
