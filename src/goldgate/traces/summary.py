"""The one small model that every kind of trace is read into."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from goldgate.records import Document, ModelUsage, Remark, Reply, ToolCall, Usage

STATE_THE_TEXT = "return the answer itself, or state it in a Reply's `output`"
STATE_THE_CALLS = "state the calls in a Reply's `tool_calls`"
CUT_OFF = "the model stopped at its token limit; raise that limit"
NO_COUNTS = "a model's reply gave no token counts; for a stream, ask for its usage"
UNKNOWN_TEXT = f"nothing shows that the trace holds all that the agent said; {STATE_THE_TEXT}"
UNKNOWN_CALLS = f"nothing shows that the trace holds every call; {STATE_THE_CALLS}"


class Summary(Struct, kw_only=True):
    """What a trace tells. None is what it does not tell, as opposed to no call or no token."""

    tool_calls: list[ToolCall] | None = None
    answer: Any = None
    usage: Usage | None = None
    usage_by_call: list[ModelUsage] = []
    usage_doubt: str | None = None
    model_calls: int | None = None
    model: str | None = None
    """Set only where a single model made every call, so that one price applies."""
    reasoning: str | None = None
    truncated: bool = False
    documents: list[Document] | None = None
    remarks: list[Remark] = []
    text_doubt: str | None = UNKNOWN_TEXT
    """A reader sets this to None only if it has a reason to think that it saw all that was said."""
    calls_doubt: str | None = UNKNOWN_CALLS
    """A reader sets this to None only if it has a reason to think that it saw every call."""
    has_nested_calls: bool = False
    """This is True if a call was made inside a tool, as a sub-agent's is."""
    is_one_response: bool = False
    """This is True if nothing shows whether other responses came before the one that was read."""

    def fill(self, reply: Reply) -> Reply:
        """Complete the reply in place. What the agent stated itself wins, and is in no doubt."""
        if self.is_one_response:
            self._mark_provisional(reply)
        elif reply.provisional:
            self._drop_provisional(reply)
        if reply.documents == () and self.documents is not None:
            reply.documents = self.documents
        if not reply.reports_tools and self.tool_calls is not None:
            reply.tool_calls = self.tool_calls
            reply.calls_doubt = reply.calls_doubt or self.calls_doubt
            reply.remarks = reply.remarks or self.remarks or ()
        elif self.tool_calls is not None and _are_same(reply.tool_calls, self.tool_calls):
            reply.remarks = reply.remarks or self.remarks or ()
            for stated, traced in zip(reply.tool_calls, self.tool_calls, strict=True):
                _complete_call(stated, traced)
        elif not reply.remarks:
            reply.remarks = [each for each in self.remarks if each.role == "assistant"] or ()
        if reply.output is None:
            reply.output = self.answer
            reply.text_doubt = reply.text_doubt or self.text_doubt
        reply.usage_by_call = reply.usage_by_call or self.usage_by_call or ()
        if not reply.usage:
            reply.usage = self.usage
            reply.usage_doubt = reply.usage_doubt or self.usage_doubt
        reply.model = reply.model or self.model
        reply.reasoning = reply.reasoning or self.reasoning
        reply.truncated = reply.truncated or self.truncated
        return reply

    def _mark_provisional(self, reply: Reply) -> None:
        if not reply.reports_tools:
            reply.provisional += ("tool_calls",)
        if self.usage and not reply.usage:
            reply.provisional += ("usage",)

    def _drop_provisional(self, reply: Reply) -> None:
        """Clear what one response told, where this trace shows that the run was more than that."""
        has_more_calls = len(self.tool_calls or ()) > len(reply.tool_calls)
        if has_more_calls or len(self.usage_by_call) > 1:
            if "tool_calls" in reply.provisional and self.tool_calls is not None:
                reply.tool_calls = ()
            if "usage" in reply.provisional:
                reply.usage_doubt = reply.usage_doubt or self.usage_doubt
        if "usage" in reply.provisional and _tokens(self.usage) > _tokens(reply.usage):
            reply.usage = None
            reply.usage_by_call = ()


def _tokens(usage: Usage | None) -> int:
    if usage is None:
        return 0
    return usage.input_tokens + usage.output_tokens


def _are_same(stated: Sequence[ToolCall], traced: Sequence[ToolCall]) -> bool:
    if len(stated) != len(traced):
        return False
    for one, other in zip(stated, traced, strict=True):
        if one.name != other.name or (one != other and not one.arguments_doubt):
            return False
    return True


def _complete_call(stated: ToolCall, traced: ToolCall) -> None:
    if stated.arguments_doubt:
        stated.arguments, stated.arguments_doubt = traced.arguments, traced.arguments_doubt
    if not stated.has_outcome:
        stated.result, stated.error = traced.result, traced.error
    stated.overlaps = max(stated.overlaps, traced.overlaps)


def only_model(names: set[str]) -> str | None:
    named = names - {""}
    return named.pop() if len(named) == 1 else None
