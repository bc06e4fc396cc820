"""A tool call in any dialect, its arguments, and the rule for whether it failed."""

import ast
import re
import warnings
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import msgspec

from goldgate.records import Reply, ToolCall
from goldgate.traces.values import as_dict, as_text, decoded, first, word

_FAILED_STATUSES = (
    *("error", "failed", "denied", "interrupted", "retried", "skipped"),
    *("failure", "errored", "rejected", "cancelled", "canceled", "aborted", "timeout", "timed_out"),
    *("output-error", "output-denied", "outcome_failed"),
)
_PENDING_STATUSES = (
    *("pending", "queued", "started", "running", "inprogress", "waiting"),
    *("awaitingapproval", "pendingapproval", "approvalrequested", "requiresaction"),
)
# A call that never returned overlaps every later call, including those of later turns.
_ALL_LATER_CALLS = 1_000_000_000
_GRAPHQL_FIELDS = {"data", "errors", "extensions"}
# Many tools, and the frameworks that catch their exceptions, tell of a failure only in the first
# words of the result. A text that is merely about errors ("Error handling in Go") does not fit.
_FAILURE_IN_WORDS = re.compile(
    r"""\W*(
        ([\w.]*(error|exception)|failed)\s*([:\]]|-\s|$)
      | (tool|api|http|server|internal|validation|unexpected|fatal)\ (error|exception)\s*[:\d]
      | error\ (\d+\s*([:-]|$)|code\b|(executing|calling|invoking|running|while|in\ tool)\b)
      | an\ error\ occurred\b
      | traceback\ \(
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_LONGEST_REPR = 100_000


@dataclass(slots=True)
class Call:
    """A tool call while it is being read, with the id by which a trace may mention it again."""

    name: str
    arguments: Any = None
    """None means that the arguments are unknown. A text is parsed by `as_tool_call`."""
    id: str = ""
    approval_id: str = ""
    """This is the id under which approval for this same call was asked."""
    result: Any = None
    error: str | None = None
    turn: int | None = None
    arguments_doubt: str | None = None
    overlaps: int = 0
    step: int = 0
    """Calls of one message that have the same step were asked for together."""
    is_hosted: bool = False
    """This is True if the provider runs the tool, and the caller only hears of it."""
    is_pending: bool = False
    """This is True if the call's status says that it has not returned, and no result followed."""

    @property
    def has_outcome(self) -> bool:
        return self.result is not None or self.error is not None

    def settle(self, result: Any, failed: bool = False) -> None:
        """Record what the tool gave back. `failed` says that the trace marks it as a failure."""
        self.is_pending = False
        if failed:
            self.error = error_text(result or True)
        elif result is None:
            self.result = ""
        else:
            self.result = result
            self.error = failure_in(result)

    def as_tool_call(self) -> ToolCall:
        arguments, doubt = read_arguments(self.arguments)
        overlaps = self.overlaps
        if self.is_pending:
            overlaps = _ALL_LATER_CALLS
        return ToolCall(
            self.name,
            arguments,
            self.result,
            self.error or failure_in(self.result),
            self.turn,
            arguments_doubt=self.arguments_doubt or doubt,
            overlaps=overlaps,
        )


def mark_overlaps(calls: list[Call]) -> None:
    """Count, for each call of one message, the later calls that were asked for along with it."""
    for call, following in reversed(list(pairwise(calls))):
        if call.step == following.step:
            call.overlaps = following.overlaps + 1


def failure_in(result: Any) -> str | None:
    """Return the error that a tool's result tells of, or None if it reads as a success.

    This is the only rule for results. `Call` applies it, so a `ToolCall` that was read has failed
    exactly if it has an `error`.
    """
    value = decoded(result)
    if isinstance(value, str):
        if _FAILURE_IN_WORDS.match(value[:200]):
            return value
        return None
    if isinstance(value, list) and value and all(map(is_text_part, value)):
        return failure_in("\n".join(part["text"] for part in value))
    fields = as_dict(value)
    error = fields.get("error")
    # A number under this name is a measurement, such as a fit's error.
    if error is True or (error and isinstance(error, str | dict | list)):
        return error_text(error)
    if fields.keys() <= _GRAPHQL_FIELDS and _has_errors(fields):
        return error_text(fields["errors"])
    if fields.get("ok") is False or fields.get("success") is False:
        return error_text(fields)
    # A status of "failed" is left alone, since a tool may be reporting on a job that failed.
    if fields.get("status") == "error":
        return error_text(fields)
    if "content" in fields and first(fields, "isError", "is_error") is True:  # An MCP server.
        return error_text(fields)
    return None


def may_have_failed(result: Any) -> bool:
    """Return True if a result has `errors`, and does not say that the call succeeded.

    Beside other fields they may be the call's own, or data such as a linter's findings.
    """
    value = decoded(result)
    if isinstance(value, list) and value and all(map(is_text_part, value)):
        return any(may_have_failed(part["text"]) for part in value)
    fields = as_dict(value)
    if fields.get("ok") is True or fields.get("success") is True:
        return False
    return _has_errors(fields) and fields.get("status") not in ("ok", "success")


def _has_errors(fields: dict[str, Any]) -> bool:
    errors = fields.get("errors")
    # A number under this name is a statistic, such as a service's count of errors.
    return errors is True or (bool(errors) and isinstance(errors, str | dict | list))


def is_text_part(part: Any) -> bool:
    """Return True for a block of text, in which MCP and providers wrap a tool's result."""
    fields = as_dict(part)
    is_text = fields.get("type") in ("text", "input_text", "output_text") or len(fields) == 1
    return is_text and isinstance(fields.get("text"), str)


def read_arguments(given: Any) -> tuple[Any, str | None]:
    """Return a call's arguments as a JSON value, and the doubt if their text cannot be parsed.

    A text may hold JSON, or a Python `repr`. Any other text is a tool's free-form input.
    """
    if not isinstance(given, str):
        return given, None
    text = given.strip()
    if not text:
        return None, None
    if text.startswith(('"{', '"[')):  # Some gateways encode the arguments twice.
        try:
            text = msgspec.json.decode(text, type=str)
        except ValueError:
            text = text[1:]
    if not text.startswith(("{", "[")):
        return given, None
    value = decoded(text)
    if isinstance(value, str):
        value = _from_repr(text)
    if value is None:
        return given, "they are cut off, or are not valid JSON"
    return value, None


def _from_repr(text: str) -> Any:
    if len(text) > _LONGEST_REPR:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text)
        # This refuses the `...` that stands for what a shortened repr leaves out.
        return msgspec.json.decode(msgspec.json.encode(value))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, OverflowError):
        return None


def error_text(error: Any) -> str | None:
    """Return the words of an error that is given as a text, an object or a flag."""
    if error is True:
        return "the call failed"
    if not error:
        return None
    return Reply(error).text


def is_marked_failed(fields: dict[str, Any]) -> bool:
    """Return True if the envelope of a call or a result has a status or a flag of failure."""
    for key in ("status", "outcome", "state"):
        if as_text(fields.get(key)).lower() in _FAILED_STATUSES:
            return True
    if fields.get("success") is False or fields.get("ok") is False:
        return True
    return first(fields, "is_error", "isError") is True


def read_call(value: Any) -> Call | None:
    """Read a tool call that is a bare name or an object in any dialect. It must have a name."""
    if isinstance(value, str):
        value = {"name": value}
    outer = as_dict(value)
    fields = outer | as_dict(first(outer, "function", "custom"))
    name = as_text(first(fields, "name", "tool_name", "toolName", "tool"))
    arguments, doubt = read_arguments(first(fields, "arguments", "args", "input", "parameters"))
    # LangChain and pydantic-ai name a call to an MCP server after the server, not after the tool.
    if name == "remote_mcp":
        name = as_text(as_dict(fields.get("extras")).get("tool_name"))
    elif name.startswith("mcp_server") and "tool_name" in as_dict(arguments):
        name, arguments = as_text(arguments["tool_name"]), arguments.get("tool_args")
    if not name:
        return None
    call = Call(
        name,
        arguments,
        id=as_text(first(fields, "call_id", "tool_call_id", "id", "toolUseId", "toolCallId")),
        approval_id=as_text(fields.get("approval_request_id")),
        arguments_doubt=as_text(fields.get("arguments_doubt")) or doubt,
    )
    if type(fields.get("overlaps")) is int:
        call.overlaps = fields["overlaps"]
    if type(fields.get("step")) is int:
        call.step = fields["step"]

    # Some dialects keep the outcome with the call.
    result = fields.get("result")
    if result is None:
        result = fields.get("output")
    if error := first(fields, "error", "errorText", "exception"):
        call.settle(error, failed=True)
    elif is_marked_failed(fields):
        call.settle(result, failed=True)
    elif result is not None:
        call.settle(result)
    status = word(as_text(first(fields, "status", "state")))
    call.is_pending = call.error is None and status in _PENDING_STATUSES
    return call
