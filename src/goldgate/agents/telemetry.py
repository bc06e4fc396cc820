"""`otel: true`: the spans that a Python agent emits during a call are that call's trace.

goldgate listens beside the agent's own exporters, and adds no span of its own.
"""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from goldgate.agents.replies import as_reply
from goldgate.errors import InputError, Unavailable
from goldgate.records import Reply
from goldgate.system.files.json import plain
from goldgate.system.user_code import EventLoop
from goldgate.traces.conventions import read_operation
from goldgate.traces.spans import read_spans


@dataclass(eq=False)
class _Call:
    spans: list[ReadableSpan] = field(default_factory=list)
    strays: list[ReadableSpan] = field(default_factory=list)
    """Those that may be this call's or another's."""


_current: ContextVar[_Call | None] = ContextVar("traced_call", default=None)
_open: set[_Call] = set()
_owners: dict[int, _Call] = {}
"""By the id of each span of the open calls."""
_heard: WeakSet[Any] = WeakSet()


class _Listener(SpanProcessor):
    def on_start(self, span: Any, parent_context: Any = None) -> None:
        call = (span.parent and _owners.get(span.parent.span_id)) or _current.get()
        if call is None and not EventLoop.is_current():  # A thread that was given no context.
            calls = [*_open]
            call = calls[0] if len(calls) == 1 else None
            for each in () if call else calls:
                each.strays.append(span)
        if call and call in _open:
            call.spans.append(span)
            _owners[span.context.span_id] = call


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """The agent, giving a Reply that has its spans."""
    _listen()

    async def finish(awaitable: Awaitable[Any], call: _Call, input: Any) -> Reply:
        token = _current.set(call)
        try:
            return _with_spans(await awaitable, call, input)
        except BaseException as error:
            _keep_spans(error, call)
            raise
        finally:
            _close(call)
            _current.reset(token)

    def start(input: Any, **context: Any) -> Reply | Awaitable[Reply]:
        _open.add(call := _Call())
        token = _current.set(call)
        try:
            value = function(input, **context)
            if inspect.isawaitable(value):
                return finish(value, call, input)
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
    _heard.add(provider)


def _with_spans(value: Any, call: _Call, input: Any) -> Reply:
    spans = _close(call)
    for stray in read_spans([*map(_as_json, call.strays)]):
        if read_operation(stray).kind != "other":
            raise Unavailable(
                f"the span `{stray.name}` began in a thread that has no context, so it may be any "
                "trial's; start that thread with contextvars.copy_context().run, "
                "or set `isolation: process`"
            )
    reply = as_reply(value, asked=input)
    reply.trace = spans or reply.trace
    return reply


def _keep_spans(error: BaseException, call: _Call) -> None:
    if spans := _close(call):
        with suppress(AttributeError):
            error.reply = Reply(None, trace=spans)  # type: ignore[attr-defined]


def _close(call: _Call) -> list[dict[str, Any]]:
    _open.discard(call)
    spans, call.spans = call.spans, []
    for span in spans:
        _owners.pop(span.context.span_id if span.context else 0, None)
    return [*map(_as_json, spans)]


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
            "end_time_unix_nano": span.end_time or span.start_time,
            "attributes": attributes,
            "events": events,
        }
    )
