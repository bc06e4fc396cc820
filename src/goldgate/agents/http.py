"""An agent behind HTTP: one request for each trial, and its trace from the reply or by session."""

import asyncio
import re
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple

from msgspec.structs import replace

from goldgate.agents.agent import Agent
from goldgate.agents.http_request import (
    Observer,
    Request,
    RequestTemplate,
    json_body,
    require_success,
    send,
)
from goldgate.agents.http_stream import read_events, read_streamed, search_events
from goldgate.errors import AgentFailure, InputError, Refused, Unavailable
from goldgate.providers.causes import tells_of_outage
from goldgate.providers.templates import as_text, placeholders
from goldgate.providers.transport import RETRIES, Response, Transport
from goldgate.records import Context, Reply
from goldgate.suite.paths import search
from goldgate.suite.spec import AgentSpec, HttpSpec, TraceSpec
from goldgate.suite.suite import Suite
from goldgate.traces.frameworks import read_result
from goldgate.traces.operations import shows_its_end
from goldgate.traces.reading import search_trace, summarize
from goldgate.traces.spans import is_empty_export, is_error_reply, read_spans
from goldgate.traces.values import as_dict, decoded, first

# A failed call often leaves no trace at all, so the wait for one is short.
_WAIT_AFTER_FAILURE_S = 1.0
_NOT_THERE_YET = (202, 204, 404)
_FIRST_PAUSE_S = 0.05
_LONGEST_PAUSE_S = 1.0
_SETTLING_S = 0.25
_SHORTEST_TIMEOUT_S = 5
_NO_END = (
    "the trace showed no finished root span within `wait_s`, so more spans may follow; "
    "put each request in one span, or say when the trace is complete with `until`"
)
_NO_TRACE = "no trace came with the response; check the agent's `trace`, or raise its `wait_s`"
_WEB_PAGE = re.compile(r"(?is)\ufeff?\s*(<!--.*?-->\s*)?<(!doctype html|html|head)\b")


@dataclass(slots=True)
class _Session:
    """What a conversation's next turn needs to know."""

    trial_id: str
    id: str
    traces: list[Any] = field(default_factory=list)

    def take_turn(self, reply: Reply) -> None:
        """A session's spans grow from turn to turn, and each turn answers only for its own."""
        if self.traces and (summary := summarize(reply.trace, self.traces)):
            summary.fill(reply)
        self.traces.append(reply.trace)


# A trial's turns share one task, so this lasts as long as the conversation and never piles up.
_current: ContextVar[_Session] = ContextVar("http_session")


def http_agent(spec: AgentSpec, suite: Suite) -> Agent:
    assert spec.http
    return HttpAgent(spec.http, suite)


class HttpAgent(Agent):
    keeps_time = True
    reads_files = False

    def __init__(
        self,
        spec: HttpSpec,
        suite: Suite,
        *,
        retries: int = RETRIES,
        observe: Observer | None = None,
    ) -> None:
        sends_input = placeholders([spec.url, spec.headers]) & {"input", "messages"}
        if spec.body is None and not sends_input and (spec.method or "").upper() != "GET":
            spec = replace(spec, body="{{input}}")
        self._spec = spec
        self._template = RequestTemplate(spec)
        self._observe = observe
        self._transport = Transport(
            timeout_s=suite.timeout_s,
            retries=retries,
            max_bytes=suite.max_output_bytes,
            resends_broken_streams=False,
        )
        self._traces = None
        if isinstance(spec.trace, TraceSpec):
            self._traces = TraceFetcher(spec.trace, spec, suite, observe)

    async def __call__(self, input: Any, context: Context) -> Reply:
        reply = Reply(None)
        try:
            await self.chat(reply, input, context)
        except AgentFailure as error:
            # The trace of a failure says most, and holds the audit of the prompts that failed.
            with suppress(Unavailable):
                await self.fetch_trace(reply, input, context, _WAIT_AFTER_FAILURE_S)
            error.reply = reply
            raise
        try:
            await self.fetch_trace(reply, input, context)
        except Unavailable as error:
            error.reply = reply
            raise
        return reply

    async def chat(self, reply: Reply, input: Any, context: Context) -> None:
        """Send the input. What the service said is in `reply` even where this raises."""
        request = self._template.fill(input, in_session(context))
        response = await send(self._transport, request, self._observe)
        reply.latency_s = response.elapsed_s
        spec = self._spec
        try:
            events = read_events(response, expected=bool(spec.stream))
            body = self._read_body(response) if events is None else None

            def find(path: str) -> Any:
                return search(path, body) if events is None else search_events(path, events)

            if spec.session and (named := find(spec.session)) is not None:
                _session(context).id = as_text(named)
            if isinstance(spec.trace, str):
                reply.trace = decoded(find(spec.trace))
            require_success(response)
            if events is not None:
                read_streamed(reply, events, spec.stream, response, with_calls=spec.trace is None)
            else:
                output = find(spec.output) if spec.output else body
                if not (spec.output and output):
                    _refuse_non_answer(response, is_output=not spec.output)
                reply.output = output
        except InputError:
            raise
        except ValueError as error:
            require_success(response)
            raise AgentFailure(f"cannot read the reply: {error}") from error
        if reply.output is None:
            where = f"nothing at `output: {spec.output}`" if spec.output else "no content"
            raise AgentFailure(f"the reply has {where}: {response.describe()}")
        if said := read_result(reply.output, input):
            for name in {*Reply.__struct_fields__} - {"trace", "latency_s", "first_token_s"}:
                setattr(reply, name, getattr(said, name))
            if reply.trace is None:
                reply.trace = said.trace
                if isinstance(spec.trace, str):
                    _doubt_provisional(reply, _NO_TRACE)
        if isinstance(spec.trace, str):
            _session(context).take_turn(reply)

    async def fetch_trace(
        self, reply: Reply, input: Any, context: Context, longest_wait_s: float = float("inf")
    ) -> None:
        """Put the session's trace in the reply, if the suite asks for a second request."""
        if not self._traces:
            return
        session = _session(context)
        wait_s = min(self._traces.spec.wait_s, longest_wait_s)
        stale = session.traces[-1] if session.traces else None
        fetched = await self._traces.fetch(input, in_session(context), stale, wait_s)
        if fetched is None:
            _doubt_provisional(reply, _NO_TRACE)
            return
        if not fetched.has_ended:
            _doubt_provisional(reply, _NO_END)
            # What the service stated in its answer does not depend on the trace.
            if not reply.reports_tools:
                reply.calls_doubt = reply.calls_doubt or _NO_END
            if not reply.usage:
                reply.usage_doubt = reply.usage_doubt or _NO_END
        reply.trace = fetched.trace
        session.take_turn(reply)

    async def close(self) -> None:
        await self._transport.close()
        if self._traces:
            await self._traces.close()

    def _read_body(self, response: Response) -> Any:
        spec = self._spec
        if spec.output or spec.session or isinstance(spec.trace, str):
            return json_body(response)
        with suppress(ValueError):
            if "json" in response.headers.get("Content-Type", "").lower():
                return json_body(response)
        return response.text


def _doubt_provisional(reply: Reply, why: str) -> None:
    """Doubt what one response told, since the trace that was to tell the rest is missing."""
    if "tool_calls" in reply.provisional:
        reply.calls_doubt = reply.calls_doubt or why
    if "usage" in reply.provisional:
        reply.usage_doubt = reply.usage_doubt or why


def _refuse_non_answer(response: Response, is_output: bool) -> None:
    """Raise if a body that came with a status of success is an error, a web page or nothing.

    `is_output` says that the whole body would be graded as the answer.
    """
    body = decoded(response.text.removeprefix("\ufeff"))
    if first(as_dict(body), "error", "errors"):
        if tells_of_outage(body):
            raise Unavailable(f"the reply is an error: {response.describe()}")
        fix = 'if that is the answer, say so with `output: "@"`'
        raise AgentFailure(f"the reply is an error; {fix}. {response.describe()}")
    if not is_output:
        return
    if not response.text.strip():
        raise AgentFailure(f"the reply has no content: {response.describe()}")
    is_html = "html" in response.headers.get("Content-Type", "").lower()
    if is_html and _WEB_PAGE.match(response.text):
        fix = "if a page is the answer, send it as text/plain or in JSON"
        cause = f"the reply is a web page, such as one to sign in; {fix}"
        raise AgentFailure(f"{cause}. {response.describe()}")


def _session(context: Context) -> _Session:
    session = _current.get(None)
    if session is None or session.trial_id != context.session_id:
        _current.set(session := _Session(context.session_id, context.session_id))
    return session


def in_session(context: Context) -> Context:
    """The context, with the session id that the service chose, if it chose one."""
    return replace(context, session_id=_session(context).id)


class _Fetched(NamedTuple):
    trace: Any
    has_ended: bool = True
    """This is False if nothing shows that the last batch of this turn's spans has come."""
    may_grow: bool = False
    """This is True for spans, if no `until` has said that they are complete."""


class TraceFetcher:
    def __init__(
        self, spec: TraceSpec, service: HttpSpec, suite: Suite, observe: Observer | None
    ) -> None:
        self.spec = spec
        self._template = RequestTemplate(spec, service)
        self._observe = observe
        # Polling is its own retry, and must not count against the chat's route.
        self._transport = Transport(
            timeout_s=min(suite.timeout_s, max(spec.wait_s, _SHORTEST_TIMEOUT_S)),
            retries=0,
            max_bytes=suite.max_output_bytes,
        )

    async def fetch(
        self, input: Any, context: Context, stale: Any, wait_s: float
    ) -> _Fetched | None:
        """Return the trace, or None if none came in time. Raise Unavailable if its route is down.

        `stale` is the trace as of the turn before, which is not yet this turn's.
        """
        request = self._template.fill(input, context)
        deadline = monotonic() + wait_s
        earlier = {span.fingerprint() for span in read_spans(stale)}
        pause = _FIRST_PAUSE_S
        latest: _Fetched | None = None
        while True:
            trace = outage = None
            try:
                trace = await self._ask(request)
            except (Refused, _Rejected):
                raise
            except (Unavailable, AgentFailure) as error:
                outage = error
            if latest and trace == latest.trace:
                if latest.has_ended:
                    return latest
            elif trace not in (None, stale) and self._is_complete(trace):
                latest = self._inspect(trace, earlier)
                if not latest.may_grow:
                    return latest
                # Another process may send its spans just after the root, so they must settle too.
                pause = max(pause, _SETTLING_S)
            if (left := deadline - monotonic()) <= 0:
                if outage and latest is None:
                    raise Unavailable(f"cannot fetch the trace: {outage}") from outage
                return latest
            await asyncio.sleep(min(pause, left))
            pause = min(pause * 2, _LONGEST_PAUSE_S)

    def _inspect(self, trace: Any, earlier: set[str]) -> _Fetched:
        """Tell how complete a trace is. `earlier` has the fingerprints of earlier turns' spans."""
        if self.spec.until:
            return _Fetched(trace)
        spans = read_spans(trace)
        if not spans:
            return _Fetched(trace)
        if earlier:
            spans = [span for span in spans if span.fingerprint() not in earlier]
        return _Fetched(trace, shows_its_end(spans), may_grow=True)

    async def close(self) -> None:
        await self._transport.close()

    async def _ask(self, request: Request) -> Any:
        response = await send(self._transport, request, self._observe)
        if response.status in _NOT_THERE_YET:
            return None
        if response.status >= 500:
            raise Unavailable(response.describe())
        if response.status >= 300:
            raise _Rejected(f"cannot fetch the trace: {response.describe()}")
        try:
            body = json_body(response) if response.body.strip() else None
            trace = decoded(search(self.spec.path, body)) if self.spec.path else body
        except ValueError as error:
            raise _Rejected(f"cannot read the trace: {error}") from error
        return None if not trace or is_empty_export(trace) or is_error_reply(trace) else trace

    def _is_complete(self, trace: Any) -> bool:
        try:
            return not self.spec.until or bool(search_trace(trace, self.spec.until))
        except ValueError:
            return False


class _Rejected(Unavailable):
    """An answer of the trace's route that asking again will not change."""
