"""The suite's settings for an agent behind HTTP, for its preflight and for the audit of traces."""

from typing import Annotated, Any

from msgspec import Meta, field

from goldgate.errors import InputError
from goldgate.suite.paths import require_path
from goldgate.suite.section import Seconds, Section

_EVALUATION = "diagnosis_session.self_evaluation.verifier_evaluation"
_PROMPT_AUDIT = f"{_EVALUATION}.prompt_audit"
_GATEKEEPER = f"{_EVALUATION}.gatekeeper_result"
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD")


def is_url(text: str) -> bool:
    """Whether this is a URL, or a route on the service. Neither is a valid JMESPath."""
    return text.lower().startswith(("http://", "https://", "/"))


def _require_paths(*paths: str | None) -> None:
    try:
        for path in paths:
            if path is not None:
                require_path(path)
    except InputError as error:  # msgspec passes on only the text of a section's error.
        raise ValueError(f"{error.cause}; {error.fix}") from error


class RequestSpec(Section, kw_only=True):
    """An HTTP request. Its URL, headers and body may hold placeholders like `{{session_id}}`."""

    url: str
    method: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: Any = None

    def __post_init__(self) -> None:
        if self.method and self.method.upper() not in _METHODS:
            raise ValueError(f"`{self.method}` is no method; use one of {', '.join(_METHODS)}")


class TraceSpec(RequestSpec, kw_only=True):
    """A second request, which is repeated until the session's trace is there."""

    path: str | None = None
    """A JMESPath to the trace, where the reply wraps it."""
    until: str | None = None
    """A JMESPath into the trace that holds once the trace is complete."""
    wait_s: Annotated[float, Meta(ge=0)] = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_paths(self.path, self.until)


class HttpSpec(RequestSpec, kw_only=True):
    """A request for each trial. `output`, `session` and `trace` are JMESPaths into the reply."""

    output: str | None = None
    stream: str | None = None
    """A JMESPath to the text in each server-sent event, or in each line of JSON."""
    session: str | None = None
    """Where the reply names its session, for a service that chooses the id itself."""
    trace: str | TraceSpec | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.trace, str) and is_url(self.trace):
            self.trace = TraceSpec(url=self.trace)
        inline = self.trace if isinstance(self.trace, str) else None
        if self.output and self.stream:
            raise ValueError("it has both `output` and `stream`; keep one of them")
        _require_paths(self.output, self.stream, self.session, inline)


class AuditSpec(Section, kw_only=True):
    """Where a trace holds its audit metadata, as JMESPaths."""

    prompt_audit: str = _PROMPT_AUDIT
    gatekeeper_result: str = _GATEKEEPER

    def __post_init__(self) -> None:
        # Every suite has this section, and checking its defaults would import jmespath.
        paths = self.prompt_audit, self.gatekeeper_result
        _require_paths(*(path for path in paths if path not in (_PROMPT_AUDIT, _GATEKEEPER)))


class StepSpec(RequestSpec, kw_only=True):
    """A preflight's request. It needs a 2xx reply, with the values of `expect` at its JMESPaths."""

    expect: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_paths(*self.expect)


class SummarySpec(Section, kw_only=True):
    """Where the trace holds what a preflight's summary shows, as JMESPaths."""

    verdict: str = f"{_EVALUATION}.verdict"
    gatekeeper_rule_version: str | None = None
    """By default the Gatekeeper result's `rule_set_version`, `rule_version` or `version`."""

    def __post_init__(self) -> None:
        _require_paths(self.verdict, self.gatekeeper_rule_version)


class PreflightSpec(Section, kw_only=True):
    """One round trip through a live service: readiness, chat, trace and feedback."""

    base_url: str | None = None
    """What routes are relative to. By default the scheme, host and port of the chat's URL."""
    ready: str | StepSpec | None = None
    chat: HttpSpec | None = None
    """By default the request of the suite's `http` agent."""
    trace: str | TraceSpec | None = None
    """By default the chat's own `trace`."""
    feedback: str | StepSpec | None = None
    case: str | None = None
    """The id of the golden case to send and check. By default the service's first."""
    input: Any = None
    """What to send in place of a golden case."""
    expected: dict[str, Any] = field(default_factory=dict)
    summary: SummarySpec = field(default_factory=SummarySpec)
    bundle: str | None = None
    """The folder that gets one folder for each session. By default `.goldgate/preflight`."""
    timeout_s: Seconds = 5
    """For readiness and feedback. The chat has the suite's `timeout_s`."""
    start: str | None = None
    """The command that starts the service. It is shown when the service is down, and never run."""

    def __post_init__(self) -> None:
        if self.case is not None and self.input is not None:
            raise ValueError("it has both `case` and `input`; keep one of them")
        if isinstance(self.trace, str) and not is_url(self.trace):
            _require_paths(self.trace)
