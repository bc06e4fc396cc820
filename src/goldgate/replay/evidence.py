"""Read an agent's tool calls and tokens from its model calls, where it reports none itself.

A model only asks for a tool. That the agent ran it shows when a later request has the result.
"""

from collections.abc import Sequence
from typing import Any

from goldgate.records import ModelUsage, Reply, ToolCall, total_usage
from goldgate.replay.recorder import ModelCall
from goldgate.replay.requests import read_body
from goldgate.traces.messages import summarize_messages
from goldgate.traces.streams import read_stream
from goldgate.traces.summary import NO_COUNTS, STATE_THE_CALLS, Summary, only_model
from goldgate.traces.usage import read_usage
from goldgate.traces.values import as_dict, as_list, as_text, decoded, first

_UNREAD = f"a model's reply could not be read; {STATE_THE_CALLS}"


def complete_from_calls(reply: Reply, calls: Sequence[ModelCall], unseen: str | None) -> None:
    """Fill in what the reply leaves out. `unseen` says why there may have been more calls."""
    # One response tells all of a run only if the run made one model call.
    partial = reply.provisional if len(calls) > 1 else ()
    if not calls or (reply.reports_tools and reply.usage and not partial):
        return
    requests = [as_dict(read_body(call.request)) for call in calls]
    responses = [read_body(call.response) for call in calls]
    summaries = [_summarize(response) for response in responses]
    if not reply.usage or "usage" in partial:
        _add_usage(reply, requests, summaries, unseen)
    # An agent that offers its model no tools may still run some, by its own code.
    offers_tools = any(first(request, "tools", "functions", "toolConfig") for request in requests)
    if not reply.reports_tools and offers_tools:
        reply.tool_calls, doubt = _tool_calls(requests, responses, summaries)
        reply.calls_doubt = reply.calls_doubt or unseen or doubt
    elif "tool_calls" in partial and offers_tools:
        made, _ = _tool_calls(requests, responses, summaries)
        reply.tool_calls = made + [call for call in reply.tool_calls if call not in made]
        doubts = [unseen, *(summary.calls_doubt for summary in summaries)]
        reply.calls_doubt = reply.calls_doubt or next(filter(None, doubts), None)


def _summarize(response: Any) -> Summary:
    if isinstance(response, dict):
        if first(response, "data", "embeddings", "embedding", "results", "error"):
            # This is an embedding, a ranking or an error, and none of those asks for a tool.
            return Summary(usage=read_usage(response.get("usage")), calls_doubt=None)
        return summarize_messages(response, whole=True, ended=True) or Summary(calls_doubt=_UNREAD)
    events = _events(response)
    summary = read_stream(events, lambda event: "").summary
    counts: dict[str, Any] = {}
    for _, event in events:  # Each event's counts are totals so far, and may be only some of them.
        fields = as_dict(event)
        fields = fields | as_dict(first(fields, "response", "message"))
        given = first(fields, "usage", "usageMetadata") or as_dict(fields.get("x_groq")).get(
            "usage"
        )
        if "eval_count" in fields:  # Ollama has its counts beside the message.
            given = fields
        counts |= {name: count for name, count in as_dict(given).items() if count is not None}
        summary.model = as_text(first(fields, "model", "modelVersion")) or summary.model
    summary.usage = read_usage(counts)
    return summary


def _events(response: Any) -> list[tuple[str, Any]]:
    """Return a stream's events, from server-sent events, lines of JSON, or one JSON array."""
    if isinstance(response, list):
        return [("", event) for event in response]
    text = as_text(response)
    if text.startswith("{"):
        return [("", decoded(line)) for line in text.split("\n") if line.strip()]
    from sseclient import SSEClient

    return [(event.event, decoded(event.data)) for event in SSEClient([text.encode()]).events()]


def _add_usage(
    reply: Reply, requests: list[dict[str, Any]], summaries: list[Summary], unseen: str | None
) -> None:
    by_call = []
    for request, summary in zip(requests, summaries, strict=True):
        if summary.usage:
            by_call.append(
                ModelUsage(summary.model or as_text(request.get("model")), summary.usage)
            )
    if not by_call:
        return
    reply.usage = total_usage(call.usage for call in by_call)
    reply.usage_by_call = by_call
    reply.model = reply.model or only_model({call.model for call in by_call})
    reply.usage_doubt = unseen
    if len(by_call) < len(summaries):
        reply.usage_doubt = NO_COUNTS


def _tool_calls(
    requests: list[dict[str, Any]], responses: list[Any], summaries: list[Summary]
) -> tuple[list[ToolCall], str | None]:
    """Return the calls that the agent is seen to have run, and why there may be others."""
    made = []
    doubt = None
    for place, summary in enumerate(summaries):
        doubt = doubt or summary.calls_doubt
        # This tool is only how pydantic-ai answers.
        asked = [
            call for call in summary.tool_calls or [] if not call.name.startswith("final_result")
        ]
        for later in requests[place + 1 :]:
            if all(call.has_outcome for call in asked):
                break
            _take_outcomes(asked, _added_messages(requests[place], responses[place], later))
        for call in asked:
            if call.has_outcome:
                made.append(call)
            elif not doubt:
                doubt = f"the model asked for `{call.name}`, and got no result; {STATE_THE_CALLS}"
    return made, doubt


def _added_messages(request: dict[str, Any], response: Any, later: dict[str, Any]) -> list[Any]:
    """Return the messages of a later request that may hold the reply to this one."""
    earlier, messages = _messages(request), _messages(later)
    if first(later, "previous_response_id", "conversation"):  # The provider keeps the history.
        if isinstance(response, str):
            events = _events(response)
            response = as_dict(events[-1][1]).get("response") if events else None
        return [*as_list(as_dict(response).get("output")), *messages]
    if len(messages) > len(earlier) and messages[: len(earlier)] == earlier:
        return messages[len(earlier) :]
    return messages


def _messages(request: dict[str, Any]) -> list[Any]:
    return as_list(first(request, "messages", "input", "contents"))


def _take_outcomes(asked: list[ToolCall], messages: list[Any]) -> None:
    summary = summarize_messages(messages, whole=True, ended=True)
    if not summary:
        return
    answered = [call for call in summary.tool_calls or [] if call.has_outcome]
    # The latest of equal calls are these, since earlier turns may have made them too.
    for call in reversed(asked):
        places = [place for place, other in enumerate(answered) if other == call]
        if places and not call.has_outcome:
            same = answered.pop(places[-1])
            call.result, call.error = same.result, same.error
