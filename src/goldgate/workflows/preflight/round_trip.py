"""The steps of a preflight, in order, up to the first that fails, and what to do about that one."""

import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from goldgate.agents.http import HttpAgent, in_session
from goldgate.agents.http_request import (
    Request,
    RequestTemplate,
    json_body,
    require_success,
    send,
)
from goldgate.agents.python import FunctionAgent
from goldgate.checks.graders import Graders
from goldgate.checks.trace_values import differences_at_paths
from goldgate.engine.executor import Uses
from goldgate.engine.trials import TrialRunner
from goldgate.errors import AgentFailure, InputError, Refused, Unavailable
from goldgate.providers.transport import Response, TimedOut, Transport, public_url
from goldgate.records import Context, Reply
from goldgate.suite.spec import StepSpec, TraceSpec
from goldgate.suite.suite import Suite
from goldgate.traces.reading import find_object, search_trace
from goldgate.traces.values import first
from goldgate.workflows.preflight.bundle import Bundle
from goldgate.workflows.preflight.plan import Routes, make_plan
from goldgate.workflows.preflight.results import PreflightResult, StepResult

_SESSION_OF_TRACE = "diagnosis_session.session_id || session_id || sessionId"
_WHEN_ANSWERED = {
    "ready": "the service is up, but not ready: see what it waits for in its log, and run again",
    "chat": "compare the reply in the bundle with the chat's `output`",
    "trace": (
        "check that the service keeps a trace under the chat's session id, and the suite's "
        "`trace`; raise `trace.wait_s` if traces are exported late"
    ),
    "feedback": "compare the reply in the bundle with `preflight.feedback.expect`",
}


async def run_preflight(
    suite: Suite, *, base_url: str | None = None, session_id: str | None = None
) -> PreflightResult:
    """Go through the service once, and write the bundle, whatever the outcome."""
    graders = Graders(suite)
    try:
        plan = make_plan(suite, graders, base_url)
        try:
            trip = _RoundTrip(suite, plan, graders, session_id or str(uuid.uuid4()))
        except InputError as error:
            raise suite.place(error, "preflight") from error
        return await trip.run()
    finally:
        await graders.close()


class _RoundTrip:
    """Nothing is retried: a preflight is to say at once that something is down."""

    def __init__(self, suite: Suite, plan: Routes, graders: Graders, session_id: str) -> None:
        self._suite = suite
        self._plan = plan
        self._graders = graders
        self._context = Context(plan.case.id, 1, session_id, plan.case.metadata)
        self._agent = HttpAgent(plan.chat, suite, retries=0, observe=self._observe)
        self._transport = Transport(
            timeout_s=plan.settings.timeout_s, retries=0, max_bytes=suite.max_output_bytes
        )
        self._result = PreflightResult(base_url=public_url(plan.base_url), session_id=session_id)
        self._reply = Reply(None)
        self._response: Response | None = None
        self._steps = {
            "ready": self._side_step(plan.ready),
            "chat": self._chat,
            "trace": self._trace if plan.chat.trace else None,
            "checks": self._checks if plan.case.expected else None,
            "feedback": self._side_step(plan.feedback),
        }
        self._bundle = Bundle(suite, plan.settings.bundle, session_id)

    async def run(self) -> PreflightResult:
        try:
            for name, step in self._steps.items():
                self._result.steps.append(StepResult(name, "skipped" if step else "unset"))
                if step and self._result.verdict == "pass":
                    await self._take(step)
        finally:
            await self._agent.close()
            await self._transport.close()
        self._summarize()
        self._bundle.write(self._result)
        return self._result

    async def _take(self, step: Callable[[], Awaitable[str]]) -> None:
        result, outcome = self._result, self._result.steps[-1]
        started, self._response = monotonic(), None
        try:
            outcome.status, outcome.detail = "pass", await step()
        except (AgentFailure, Unavailable) as error:
            result.verdict = "fail" if isinstance(error, AgentFailure) else "inconclusive"
            outcome.status, outcome.detail = result.verdict, str(error)
            result.reasons = [f"{outcome.name}: {error}"]
            sent = self._bundle.holds(outcome.name)
            result.fix = _advise(outcome.name, error, sent, self._response, self._plan)
        outcome.seconds = round(monotonic() - started, 3)

    def _observe(self, request: Request, response: Response | None) -> None:
        self._response = response
        self._bundle.note(self._result.steps[-1].name, request, response)

    def _last_answer(self) -> str:
        return self._response.describe("") if self._response else "from the chat's reply"

    def _side_step(self, spec: StepSpec | None) -> Callable[[], Awaitable[str]] | None:
        if spec is None:
            return None
        template = RequestTemplate(spec, self._plan.chat)

        async def step() -> str:
            request = template.fill(self._plan.case.input, in_session(self._context))
            response = await send(self._transport, request, self._observe)
            require_success(response)
            try:
                body = json_body(response) if spec.expect else None
            except ValueError as error:
                raise AgentFailure(f"cannot read the reply: {error}") from error
            if problems := list(differences_at_paths(spec.expect, body)):
                raise AgentFailure(response.describe("; ".join(problems)))
            return self._last_answer()

        return step

    async def _chat(self) -> str:
        await self._agent.chat(self._reply, self._plan.case.input, self._context)
        self._result.session_id = in_session(self._context).session_id
        return self._last_answer()

    async def _trace(self) -> str:
        await self._agent.fetch_trace(self._reply, self._plan.case.input, self._context)
        source, session = self._plan.chat.trace, self._result.session_id
        if not self._reply.trace and isinstance(source, TraceSpec):
            wait = f"within {source.wait_s:g} s (last: {self._last_answer()})"
            raise AgentFailure(f"no trace of session {session} appeared {wait}")
        if not self._reply.trace:
            raise AgentFailure(f"the chat's reply has nothing at `trace: {source}`")
        if isinstance(owner := self._find(_SESSION_OF_TRACE), str) and owner != session:
            raise AgentFailure(f"it is the trace of session {owner:.80}, not of {session}")
        return self._last_answer()

    async def _checks(self) -> str:
        async def answered(input: Any) -> Reply:
            return self._reply

        case = self._plan.case
        runner = TrialRunner(FunctionAgent(answered), self._graders, self._suite)
        runner.load(Uses([case.agent], {*self._graders.used_by(case)}))
        trial = await runner.run(case, 1)
        checks = self._result.checks = trial.checks
        if trial.error and not checks:
            raise (Unavailable if trial.score is None else AgentFailure)(trial.error)
        if failed := [f"{each.name}: {each.reason}" for each in checks if not each.passed]:
            raise AgentFailure("; ".join(failed))
        return f"{len(checks)} of {len(checks)} passed"

    def _summarize(self) -> None:
        result, trace = self._result, self._reply.trace
        places, paths = self._suite.audit, self._plan.settings.summary
        gatekeeper = find_object(trace, places.gatekeeper_result) or {}
        result.output = self._reply.output
        result.service_verdict = self._find(paths.verdict)
        result.prompt_audit_version = (find_object(trace, places.prompt_audit) or {}).get("version")
        if paths.gatekeeper_rule_version:
            result.gatekeeper_rule_version = self._find(paths.gatekeeper_rule_version)
        else:
            names = ("rule_set_version", "rule_version", "rules_version", "version")
            result.gatekeeper_rule_version = first(gatekeeper, *names)

    def _find(self, path: str) -> Any:
        with suppress(ValueError):
            return search_trace(self._reply.trace, path)
        return None


def _advise(
    step: str, error: Exception, sent: bool, response: Response | None, plan: Routes
) -> str:
    """`response` is the step's last, or None where the service did not answer."""
    if step == "checks":
        return "read the answer and the trace in the bundle, then mend the service or the case"
    if isinstance(error, TimedOut):
        limit = "timeout_s" if step == "chat" else "preflight.timeout_s"
        return f"see in the service's log what it hangs on, or raise `{limit}`"
    if step == "trace" and isinstance(plan.chat.trace, str):
        return "compare the chat's reply in the bundle with its `trace`"
    if not sent or (response is None and isinstance(error, Refused)):
        return f"mend the {step} request in the suite, or the options, as the reason says"
    if response is None:
        return _when_unanswered(step, error, plan)
    if response.status in (401, 403):
        return "check the credentials in the chat's `headers`"
    if response.status == 429:
        return "wait for the service's rate limit to pass, and run again"
    if response.status >= 500 and step != "ready":
        return "look this session up in the service's log; the bundle holds the request"
    if 300 <= response.status < 500 and (step, response.status) != ("trace", 404):
        return f"check the {step} request's `url`, `method` and `body` in the suite, and --base-url"
    return _WHEN_ANSWERED[step]


def _when_unanswered(step: str, error: Exception, plan: Routes) -> str:
    if isinstance(error, AgentFailure):  # Only a reply that is too large to read fails so.
        return "have the route send less, or raise `max_output_bytes`"
    if step == "trace":
        return "check that the host of `trace.url` is up"
    start = f" with `{plan.settings.start}`" if plan.settings.start else ""
    home = public_url(plan.base_url)
    return f"start the service{start}, or pass --base-url if it is not at {home}"
