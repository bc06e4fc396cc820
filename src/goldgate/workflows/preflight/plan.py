"""What a preflight will send: its routes on the chosen host, and its one case."""

from dataclasses import dataclass, replace
from typing import TypeVar
from urllib.parse import urlsplit

from msgspec import structs

from goldgate.agents.http_request import origin
from goldgate.cases.cases import GoldenSet
from goldgate.checks.graders import Graders
from goldgate.errors import InputError, suggest
from goldgate.records import GoldenExample
from goldgate.suite.spec import HttpSpec, PreflightSpec, RequestSpec, StepSpec, TraceSpec, is_url
from goldgate.suite.suite import Suite
from goldgate.system.redaction import protect_url

R = TypeVar("R", bound=RequestSpec)


@dataclass(frozen=True)
class Routes:
    """Every URL here is absolute. A step that the suite does not set is None."""

    settings: PreflightSpec
    base_url: str
    case: GoldenExample
    ready: StepSpec | None
    chat: HttpSpec
    feedback: StepSpec | None


def make_plan(suite: Suite, graders: Graders, base_url: str | None) -> Routes:
    """Raises InputError before any request is sent."""
    settings = suite.preflight
    if settings is None:
        fix = "add one with the service's routes, as in `preflight: {ready: /health}`"
        raise InputError("the suite has no `preflight` section", fix, suite.path)
    if base_url:
        protect_url(base_url)
        origin(base_url)
    try:
        case = _case(suite, settings, graders)
        chat = _chat(suite, settings, case)
        if not (written := settings.base_url) and chat.url.startswith("/") and not base_url:
            raise InputError("the chat's URL has no host", "set `base_url`, or pass --base-url")
        written = written or (base_url if chat.url.startswith("/") else None) or origin(chat.url)
        routes = _Routes(written.rstrip("/"), (base_url or written).rstrip("/"))
        trace = routes.place(chat.trace) if isinstance(chat.trace, TraceSpec) else chat.trace
        return Routes(
            settings,
            routes.base,
            case,
            ready=routes.place_step(settings.ready),
            chat=structs.replace(routes.place(chat), trace=trace),
            feedback=routes.place_step(settings.feedback, "POST"),
        )
    except InputError as error:
        raise suite.place(error, "preflight") from error


@dataclass(frozen=True)
class _Routes:
    written: str
    base: str

    def place(self, spec: R) -> R:
        """Move a request to the base URL. One for another host, like a tracing backend, stays."""
        url = spec.url
        if url.startswith(self.written) and url[len(self.written) :][:1] in ("", "/", "?"):
            url = url[len(self.written) :]
        elif not url.startswith("/"):
            return spec
        # With `--base-url http://host/api`, a route that already says /api says it once.
        prefix = urlsplit(self.base).path
        home = origin(self.base) if url.startswith(f"{prefix}/") else self.base
        return structs.replace(spec, url=home + url)

    def place_step(self, step: str | StepSpec | None, method: str | None = None) -> StepSpec | None:
        if step is None:
            return None
        spec = StepSpec(url=step) if isinstance(step, str) else step
        return self.place(structs.replace(spec, method=spec.method or method))


def _chat(suite: Suite, settings: PreflightSpec, case: GoldenExample) -> HttpSpec:
    chat = settings.chat or _service_of(suite, case)
    if chat is None:
        fix = "give the suite an `http` agent, or set `preflight.chat: {url, body, output}`"
        raise InputError("there is no chat request to send", fix)
    trace = settings.trace or chat.trace
    if isinstance(trace, str) and is_url(trace):
        trace = TraceSpec(url=trace)
    return structs.replace(chat, trace=trace)


def _service_of(suite: Suite, case: GoldenExample) -> HttpSpec | None:
    agent = suite.agents.get(case.agent or "", suite.agent)
    return agent.http if agent else None


def _case(suite: Suite, settings: PreflightSpec, graders: Graders) -> GoldenExample:
    extra = graders.prepare(settings.expected)
    if settings.input is not None:
        return GoldenExample("preflight", settings.input, extra)
    if not suite.dataset:
        raise InputError("there is nothing to send", "set `preflight.input`, or add a `dataset`")
    ids = []
    for case in GoldenSet(suite, graders):
        # A negative fixture, or another agent's case, would say nothing of the service's health.
        fits = not case.must_fail and (settings.chat or _service_of(suite, case))
        if case.id == settings.case or (settings.case is None and fits):
            first = case.turns[0] if case.turns else case
            return replace(case, input=first.input, expected=first.expected | extra, turns=())
        ids.append(case.id)
    if settings.case is None:
        fix = "give the suite an `http` agent, or set `preflight.chat` and `preflight.input`"
        raise InputError("there is no case for a live service", fix)
    raise InputError(f"there is no case `{settings.case}`", suggest(settings.case, ids))
