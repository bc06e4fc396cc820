"""`otel: true`: the spans that a Python agent emits during a call are that call's trace.

goldgate listens beside the agent's own exporters, and adds no span of its own. A context variable
tells whose a span is. That fails in a thread that was given no context, and in a worker task that
keeps the context of the call which started it while it serves later ones. A span that began there
is a stray: it may be any running trial's, so those trials cannot be graded.
"""

import asyncio
import inspect
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from itertools import count
from time import perf_counter
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import Decision, SamplingResult

from goldgate.agents.replies import as_reply
from goldgate.errors import InputError, Unavailable
from goldgate.records import Reply
from goldgate.system.files.json import plain
from goldgate.system.user_code import EventLoop
from goldgate.traces.conventions import read_operation
from goldgate.traces.operations import summarize_spans
from goldgate.traces.spans import read_spans
from goldgate.traces.summary import STATE_THE_CALLS

_NO_CONTEXT = (
    "began in a thread that has no context, so it may be any trial's; start that thread with "
    "contextvars.copy_context().run, or set `isolation: process`"
)
_SHARED_WORKER = (
    "began in a worker that outlives the call which started it, so it may be any trial's; run each "
    "job in its caller's context, as with asyncio.create_task(job, context=...)"
)
_PARTLY_TRACED = (
    "the spans show calls inside a tool, but lack some of those in the agent's result; "
    f"trace every tool, or {STATE_THE_CALLS}"
)
_POLL_S = 0.005


class _Stray(NamedTuple):
    span: Any
    cause: str
    kinds: tuple[str, ...] = ("model", "tool", "agent", "aside")
    """The span matters only if it turns out to be of one of these kinds."""


@dataclass(eq=False)
class _Call:
    """This is one call of the agent, with the spans that began during it."""

    number: int = field(default_factory=count().__next__)
    task: asyncio.Task[Any] | None = None
    has_returned: bool = False
    spans: list[Any] = field(default_factory=list)
    strays: list[_Stray] = field(default_factory=list)
    in_subtasks: "list[_SubtaskSpan]" = field(default_factory=list)
    """These began during this call in a task that this call, or another, had started."""


class _SubtaskSpan(NamedTuple):
    span: Any
    task: asyncio.Task[Any]
    owner: _Call
    running: list[_Call]


_current: ContextVar[_Call | None] = ContextVar("traced_call", default=None)
_open: set[_Call] = set()
_owner_of_span: dict[int, _Call] = {}
_heard: WeakSet[Any] = WeakSet()
_first_served: WeakKeyDictionary[asyncio.Task[Any], int] = WeakKeyDictionary()
_carries_context: WeakSet[asyncio.Task[Any]] = WeakSet()
"""These tasks have been seen in several calls' contexts, so they run each job in its caller's."""


class _Listener(SpanProcessor):
    def on_start(self, span: Any, parent_context: Any = None) -> None:
        running = list(_open)
        in_context = _current.get()
        call = in_context
        if span.parent:
            call = _owner_of_span.get(span.parent.span_id, in_context)
        if call is None and len(running) == 1 and not EventLoop.is_current():
            call = running[0]
        if call is None or call not in running:
            stray = _as_stray(span, call)
            for each in running:
                each.strays.append(stray)
            return
        call.spans.append(span)
        _owner_of_span[span.context.span_id] = call
        task = _running_task()
        if task is None or task is call.task:
            return
        if _first_served.setdefault(task, call.number) != call.number:
            _carries_context.add(task)
        # If the parent is another call's than the context, then the worker was handed that parent.
        if call is in_context and len(running) > 1:
            started = _SubtaskSpan(span, task, call, running)
            for each in running:
                each.in_subtasks.append(started)


def _as_stray(span: Any, ended_call: _Call | None) -> _Stray:
    if ended_call:
        return _Stray(span, _SHARED_WORKER, ("model", "tool"))
    if EventLoop.is_current():  # Judges and simulated users call their models here.
        return _Stray(span, _SHARED_WORKER, ("tool",))
    return _Stray(span, _NO_CONTEXT)


def _running_task() -> asyncio.Task[Any] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an agent so that it returns a Reply which has its spans."""
    _listen()

    async def finish(awaitable: Awaitable[Any], call: _Call, input: Any) -> Reply:
        call.task = _running_task()
        token = _current.set(call)
        started = perf_counter()
        try:
            value = await awaitable
            latency_s = round(perf_counter() - started, 6)
            _close(call)
            waited = await _wait_for_others_subtasks(call)
            reply = _with_spans(value, call, input)
            if waited and reply.latency_s is None:
                reply.latency_s = latency_s
            return reply
        except BaseException as error:
            _keep_spans(error, call)
            raise
        finally:
            _current.reset(token)

    def start(input: Any, **context: Any) -> Reply | Awaitable[Reply]:
        call = _Call()
        _open.add(call)
        token = _current.set(call)
        try:
            value = function(input, **context)
            if inspect.isawaitable(value):
                return finish(value, call, input)
            _close(call)
            return _with_spans(value, call, input)
        except BaseException as error:
            _keep_spans(error, call)
            raise
        finally:
            _current.reset(token)

    async def start_async(input: Any, **context: Any) -> Any:
        return await start(input, **context)  # type: ignore[misc]

    return wraps(function)(start_async if inspect.iscoroutinefunction(function) else start)


def _listen() -> None:
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(TracerProvider())
    provider: Any = trace.get_tracer_provider()
    if provider in _heard:
        return
    if isinstance(provider, TracerProvider):
        # Not the subclass's method: Phoenix's drops its own exporter when a processor is added.
        TracerProvider.add_span_processor(provider, _Listener())
    elif hasattr(provider, "add_span_processor"):
        provider.add_span_processor(_Listener())
    else:
        cause = f"the agent's {type(provider).__name__} lets nobody listen to its spans"
        raise InputError(cause, "use the OpenTelemetry SDK's TracerProvider, or remove `otel`")
    sdk_provider = getattr(provider, "provider", provider)  # Logfire wraps the SDK's.
    if sampler := getattr(sdk_provider, "sampler", None):
        _record_what_is_dropped(sampler)
    _heard.add(provider)


def _record_what_is_dropped(sampler: Any) -> None:
    """Make the sampler record, during a call, the spans that it would drop.

    Such a span reaches the listener, but stays unsampled, so the agent's exporters pass it over.
    The sampler is changed in place, because each tracer already holds a reference to it.
    """
    decide = sampler.should_sample

    def should_sample(*arguments: Any, **keywords: Any) -> Any:
        result = decide(*arguments, **keywords)
        if not _open or result.decision.is_recording():
            return result
        given = arguments[4] if len(arguments) > 4 else keywords.get("attributes")
        return SamplingResult(Decision.RECORD_ONLY, given, result.trace_state)

    sampler.should_sample = should_sample


def _close(call: _Call) -> None:
    """Stop listening for a call, and disown the spans of tasks that have outlived it."""
    if call.has_returned:
        return
    call.has_returned = True
    _open.discard(call)
    for span in call.spans:
        _owner_of_span.pop(span.context.span_id, None)
    disowned = set()
    for span, task, owner, running in call.in_subtasks:
        if owner is call and _may_be_shared(task):
            disowned.add(id(span))
            for each in running:
                each.strays.append(_Stray(span, _SHARED_WORKER, ("model", "tool")))
    call.spans = [span for span in call.spans if id(span) not in disowned]


async def _wait_for_others_subtasks(call: _Call) -> bool:
    """Wait until it is known whether a tool that ran in another call's task was run for this one.

    That task is a shared worker if it outlives its own call. A call whose models are traced need
    not wait, because their output names its tools. Return True if there was a wait.
    """
    pending = [each for each in call.in_subtasks if each.span.end_time and _is_undecided(each)]
    if not pending or any(_kind(span) == "model" for span in call.spans):
        return False
    pending = [each for each in pending if _kind(each.span) == "tool"]
    while any(_is_undecided(each) for each in pending):
        await asyncio.sleep(_POLL_S)
    return bool(pending)


def _is_undecided(started: _SubtaskSpan) -> bool:
    return _may_be_shared(started.task) and not started.owner.has_returned


def _may_be_shared(task: asyncio.Task[Any]) -> bool:
    return not task.done() and not task.cancelling() and task not in _carries_context


def _kind(span: Any) -> str:
    [read] = read_spans([_as_json(span)])
    return read_operation(read).kind


def _with_spans(value: Any, call: _Call, input: Any) -> Reply:
    call.in_subtasks = []  # They refer to other calls, which need not be kept in memory.
    for span, cause, kinds in call.strays:
        if _kind(span) in kinds:
            raise Unavailable(f"the span `{span.name}` {cause}")
    states_calls = isinstance(value, Reply) and value.reports_tools
    return _filled(as_reply(value, asked=input), call, states_calls)


def _keep_spans(error: BaseException, call: _Call) -> None:
    _close(call)
    call.in_subtasks = []
    if call.spans:
        with suppress(AttributeError):
            error.reply = _filled(Reply(None), call)  # type: ignore[attr-defined]


def _filled(reply: Reply, call: _Call, states_calls: bool = False) -> Reply:
    if not call.spans:
        return reply
    reply.trace = [_as_json(span) for span in call.spans]
    summary = summarize_spans(read_spans(reply.trace), is_live=True)
    if summary.has_nested_calls and not states_calls:
        # A framework's result leaves out what a sub-agent did inside a tool.
        traced = Counter(each.name for each in summary.tool_calls or ())
        if Counter(each.name for each in reply.tool_calls) <= traced:
            reply.tool_calls = ()
            reply.calls_doubt = None
        else:
            reply.calls_doubt = _PARTLY_TRACED
    return summary.fill(reply)


def _as_json(span: Any) -> Any:
    attributes = dict(span.attributes or {})
    if not span.status.is_ok:
        attributes["otel.status_code"] = "ERROR"
        attributes["otel.status_description"] = span.status.description or ""
    events = [
        {"name": each.name, "attributes": dict(each.attributes or {})} for each in span.events
    ]
    return plain(
        {
            "trace_id": f"{span.context.trace_id:032x}",
            "span_id": f"{span.context.span_id:016x}",
            "parent_span_id": span.parent and f"{span.parent.span_id:016x}",
            "name": span.name,
            "start_time_unix_nano": span.start_time,
            "end_time_unix_nano": span.end_time,
            "attributes": attributes,
            "events": events,
            "dropped_attributes_count": span.dropped_attributes,
            "dropped_events_count": span.dropped_events,
        }
    )
