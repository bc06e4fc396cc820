"""This is the schema of the suite file: everything that `goldgate.yaml` may say.

`SuiteFile` is the top level, and each other class is a section of it. Editors show a class's
docstring as the description of its section.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType, field, structs

from goldgate.errors import InputError
from goldgate.records import GoldenExample, Usage
from goldgate.registry import Registry
from goldgate.suite.paths import require_path
from goldgate.system.files.text import read_text

Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]


class Section(Struct, kw_only=True, forbid_unknown_fields=True):
    """A section is a mapping. To refuse one, raise `ValueError("cause; fix")` after its init."""


class ModelSpec(Section, kw_only=True):
    """This names a model as `provider/name`, and says how to call it."""

    model: str = ""
    system: str | None = None
    prompt: str | None = None
    base_url: str | None = None
    api_key: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    temperature: Annotated[float, Meta(ge=0)] | None = None
    seed: int | None = None
    max_tokens: Positive | None = None
    num_ctx: Positive | None = None
    schema: dict[str, Any] | None = None
    tools: list[dict[str, Any]] = field(default_factory=list)
    extra_body: dict[str, Any] = field(default_factory=dict)
    retries: Count = 4
    requests_per_minute: Annotated[float, Meta(gt=0)] | None = None
    # Unset, it is left out of the JSON that a stored run's settings are compared by.
    api: Literal["chat", "responses"] | UnsetType = UNSET


class JudgeSpec(ModelSpec, kw_only=True):
    """This model grades `rubric` and `reference`."""

    cache: bool = True


class Price(Section, kw_only=True):
    """A price is in US dollars for a million tokens."""

    input: Annotated[float, Meta(ge=0)]
    output: Annotated[float, Meta(ge=0)]
    cached_input: Annotated[float, Meta(ge=0)] | None = None
    cache_write: Annotated[float, Meta(ge=0)] | UnsetType = UNSET

    def cost(self, usage: Usage) -> float:
        """Return the cost in dollars. Cached tokens with no price of their own cost as input."""
        cached = min(usage.cached_input_tokens, usage.input_tokens)
        written = min(usage.cache_write_tokens, usage.input_tokens - cached)
        cached_price = write_price = self.input
        if self.cached_input is not None:
            cached_price = self.cached_input
        if self.cache_write is not UNSET:
            write_price = self.cache_write
        return (
            (usage.input_tokens - cached - written) * self.input
            + cached * cached_price
            + written * write_price
            + usage.output_tokens * self.output
        ) / 1e6


Spec = TypeVar("Spec", bound=ModelSpec)


def prompt_files(spec: ModelSpec, folder: Path) -> dict[str, Path]:
    """Return the file that each of `system` and `prompt` names with `file://`."""
    return {
        key: folder / text.removeprefix("file://").strip()
        for key, text in (("system", spec.system), ("prompt", spec.prompt))
        if text and text.startswith("file://")
    }


def with_prompts_read(spec: Spec, folder: Path) -> Spec:
    """Return the settings with each prompt file's text in place of its name."""
    texts = {key: read_text(path) for key, path in prompt_files(spec, folder).items()}
    return structs.replace(spec, **texts)


class SemanticSpec(Section, kw_only=True):
    """`similar` and `grounded: local` use these models, given as Hugging Face names or folders."""

    embedding_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    entailment_model: str = "cross-encoder/nli-deberta-v3-xsmall"


_EVALUATION = "diagnosis_session.self_evaluation.verifier_evaluation"
_PROMPT_AUDIT = f"{_EVALUATION}.prompt_audit"
_GATEKEEPER = f"{_EVALUATION}.gatekeeper_result"
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD")


def is_url(text: str) -> bool:
    """Return True for a URL, or a route on the service. Neither is a valid JMESPath."""
    return text.lower().startswith(("http://", "https://", "/"))


def _require_paths(*paths: str | None) -> None:
    try:
        for path in paths:
            if path is not None:
                require_path(path)
    except InputError as error:  # msgspec passes on only the text of a section's error.
        raise ValueError(f"{error.cause}; {error.fix}") from error


class RequestSpec(Section, kw_only=True):
    """A request's URL, headers and body may hold placeholders like `{{session_id}}`."""

    url: str
    method: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: Any = None

    def __post_init__(self) -> None:
        if self.method and self.method.upper() not in _METHODS:
            raise ValueError(f"`{self.method}` is no method; use one of {', '.join(_METHODS)}")


class TraceSpec(RequestSpec, kw_only=True):
    """This second request is repeated until the session's trace is there."""

    path: str | None = None
    """This is a JMESPath to the trace, where the reply wraps it."""
    until: str | None = None
    """This JMESPath into the trace holds once the trace is complete."""
    wait_s: Annotated[float, Meta(ge=0)] = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_paths(self.path, self.until)


class HttpSpec(RequestSpec, kw_only=True):
    """Each trial sends this. `output`, `session` and `trace` are JMESPaths into the reply."""

    output: str | None = None
    stream: str | None = None
    """This is a JMESPath to the text in each server-sent event, or in each line of JSON."""
    session: str | None = None
    """This is where the reply names its session, for a service that chooses the id itself."""
    trace: str | TraceSpec | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.trace, str) and is_url(self.trace):
            self.trace = TraceSpec(url=self.trace)
        if self.output and self.stream:
            raise ValueError("it has both `output` and `stream`; keep one of them")
        _require_paths(self.output, self.stream, self.session)
        if isinstance(self.trace, str):
            _require_paths(self.trace)


class AuditSpec(Section, kw_only=True):
    """These JMESPaths say where a trace holds its audit metadata."""

    prompt_audit: str = _PROMPT_AUDIT
    gatekeeper_result: str = _GATEKEEPER

    def __post_init__(self) -> None:
        # Every suite has this section, and checking its defaults would import jmespath.
        for path in (self.prompt_audit, self.gatekeeper_result):
            if path not in (_PROMPT_AUDIT, _GATEKEEPER):
                _require_paths(path)


class StepSpec(RequestSpec, kw_only=True):
    """A preflight's request needs a 2xx reply, with the values of `expect` at its JMESPaths."""

    expect: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_paths(*self.expect)


class SummarySpec(Section, kw_only=True):
    """These JMESPaths say where the trace holds what a preflight's summary shows."""

    verdict: str = f"{_EVALUATION}.verdict"
    gatekeeper_rule_version: str | None = None
    """This defaults to the Gatekeeper result's `rule_set_version`, `rule_version` or `version`."""

    def __post_init__(self) -> None:
        _require_paths(self.verdict, self.gatekeeper_rule_version)


class PreflightSpec(Section, kw_only=True):
    """A preflight is one round trip through a live service: readiness, chat, trace and feedback."""

    base_url: str | None = None
    """Routes are relative to this. It defaults to the scheme, host and port of the chat's URL."""
    ready: str | StepSpec | None = None
    chat: HttpSpec | None = None
    """The chat defaults to the request of the suite's `http` agent."""
    trace: str | TraceSpec | None = None
    """This defaults to the chat's own `trace`."""
    feedback: str | StepSpec | None = None
    case: str | None = None
    """This is the id of the golden case to send and check. It defaults to the service's first."""
    input: Any = None
    """This is sent in place of a golden case."""
    expected: dict[str, Any] = field(default_factory=dict)
    summary: SummarySpec = field(default_factory=SummarySpec)
    bundle: str | None = None
    """This folder gets one folder for each session. It defaults to `.goldgate/preflight`."""
    timeout_s: Seconds = 5
    """This limits readiness and feedback. The chat has the suite's `timeout_s`."""
    start: str | None = None
    """This command starts the service. It is shown when the service is down, and never run."""

    def __post_init__(self) -> None:
        if self.case is not None and self.input is not None:
            raise ValueError("it has both `case` and `input`; keep one of them")
        if isinstance(self.trace, str) and not is_url(self.trace):
            _require_paths(self.trace)


class WorkspaceSpec(Section, kw_only=True):
    """Each trial gets its own copy of this folder."""

    folder: str
    sandbox: bool = False
    """If true, bubblewrap confines the agent's command, and `command_passes`, to the copy."""
    network: bool = True
    """If true, a confined agent has the network. `command_passes` never has."""
    env: list[str] = field(default_factory=list)
    """A confined agent gets the variables that are named here, such as its key."""
    sandbox_paths: list[str] = field(default_factory=list)
    """Confined commands may read these files and folders too."""

    def __post_init__(self) -> None:
        if not self.sandbox and (self.env or self.sandbox_paths or not self.network):
            raise ValueError("only a sandbox limits what a command reaches; add `sandbox: true`")


class SimulatorSpec(ModelSpec, kw_only=True):
    """A `model` or a `python` function plays each case's `simulated_user`."""

    python: str | None = None

    def __post_init__(self) -> None:
        if bool(self.model) == bool(self.python):
            raise ValueError("give exactly one of `model` and `python`")
        if self.tools or self.schema or self.prompt:
            raise ValueError("a simulator takes no `prompt`, `tools` or `schema`; use `system`")


class SimulatedUser(msgspec.Struct):
    """goldgate reads these keys of a `simulated_user`. The rest is for the simulator."""

    goal: str = ""
    max_turns: Positive = 8


def with_user(case: GoldenExample, simulator: SimulatorSpec | None) -> GoldenExample:
    """Return the case with its `simulated_user`. With no simulator, that stays metadata."""
    if not simulator or case.metadata.get("simulated_user") in (None, ""):
        return case
    metadata = dict(case.metadata)
    user = _read_user(metadata.pop("simulated_user"), simulator)
    return replace(case, metadata=metadata, simulated_user=user)


def _read_user(written: Any, simulator: SimulatorSpec) -> dict[str, Any]:
    """Return a case's `simulated_user` as a mapping. A text alone is the goal."""
    fix = "write it like {goal: Cancel order A-1., facts: {email: kim@example.org}, max_turns: 8}"
    try:
        if isinstance(written, str) and written.lstrip().startswith("{"):
            written = msgspec.json.decode(written)
        elif isinstance(written, str):
            written = {"goal": written}
        user = msgspec.convert(written, SimulatedUser)
    except msgspec.DecodeError as error:
        raise InputError(f"`simulated_user` cannot be read: {error}", fix) from error
    if simulator.model and not user.goal.strip():
        raise InputError("`simulated_user` has no `goal`", fix)
    return dict(written)


def max_turns(user: dict[str, Any]) -> int:
    return msgspec.convert(user, SimulatedUser).max_turns


Isolation = Literal["thread", "process"]
AGENT_KINDS = Registry(
    "goldgate.agents",
    "agent kind",
    {
        "python": "goldgate.agents.python:python_agent",
        "command": "goldgate.agents.command:command_agent",
        "http": "goldgate.agents.http:http_agent",
        "model": "goldgate.agents.model:ModelAgent",
        "recorded": "goldgate.agents.recorded:recorded_agent",
    },
)


class AgentSpec(ModelSpec, kw_only=True):
    """The agent under test is one of `python`, `command`, `http`, `model` and `recorded`.

    A kind that a plugin adds is written like those, or as the one key of `plugin`.
    """

    python: str | None = None
    command: list[str] | None = None
    http: HttpSpec | None = None
    recorded: str | None = None
    plugin: dict[str, Any] = field(default_factory=dict)
    isolation: Isolation | None = None
    reply: Literal["text", "json"] = "text"
    """With `json`, a command prints a Reply or a list of messages."""
    otel: bool = False
    """If true, a Python agent's own OpenTelemetry spans are its trace."""

    def __post_init__(self) -> None:
        kinds = self._kinds()
        if len(kinds) != 1:
            found = " and ".join(kinds) or "no agent"
            raise ValueError(f"it names {found}; give exactly one of {', '.join(AGENT_KINDS)}")
        for name in ("isolation", "otel"):
            if getattr(self, name) and not self.python:
                raise ValueError(f"`{name}` is for Python agents; remove it")
        if self.reply == "json" and not self.command:
            raise ValueError("`reply` is for a `command` agent; remove it")
        unset = ModelSpec()
        for name in ModelSpec.__struct_fields__:
            if getattr(self, name) != getattr(unset, name) and not self.model:
                raise ValueError(f"`{name}` is for a `model` agent; remove it")

    @property
    def kind(self) -> str:
        return self._kinds()[0]

    def _kinds(self) -> list[str]:
        built_in = [kind for kind in AGENT_KINDS.built_in if getattr(self, kind)]
        return [*built_in, *self.plugin]


class GateSpec(Section, kw_only=True):
    """The gate says when a run fails the build."""

    regression_alert: Share = 0.05
    critical_drop: Share = 0.10
    by: list[str] = field(default_factory=lambda: ["agent"])
    max_broken: Count | None = 0
    max_ungraded: Count | None = 0
    confirm: bool = True
    minimum_score: Share | None = None
    minimum_pass_rate: Share | None = None
    approved_only: bool = False
    never_fail: list[str] = field(default_factory=list)
    max_increase: dict[Literal["cost_usd", "tokens", "latency_s"], Annotated[float, Meta(ge=0)]] = (
        field(default_factory=dict)
    )
    new_tools: Literal["warn", "fail", "ignore"] = "warn"


class CoverageSpec(Section, kw_only=True):
    """This says how many cases an agent should have, and on what."""

    minimum: Count | None = None
    target: Count | None = None
    skills: list[str] = field(default_factory=list)
    scenarios: list[str] = field(default_factory=list)


class ReplaySpec(Section, kw_only=True):
    """This says what is recorded beside the model calls, and what is no change of a request."""

    hosts: list[str] = field(default_factory=list)
    """These are the tools' services, each as `name` or `name:port`."""
    ignore: list[str] = field(default_factory=list)
    """Text that matches one of these regular expressions may differ from the recording's."""

    def __post_init__(self) -> None:
        for host in self.hosts:
            if not re.fullmatch(r"[\w.:\[\]-]+", host):
                raise ValueError(f"`{host}` is no host; write it like refunds.internal:8080")
        for pattern in self.ignore:
            try:
                re.compile(pattern)
            except re.error as error:
                cause = f"`{pattern}` is no regular expression ({error})"
                raise ValueError(f"{cause}; put a backslash before a literal sign") from error


class RunnerSpec(Section, kw_only=True):
    """Each of the project's own tests is a case. They run under `pytest`, or any `command`."""

    pytest: list[str] | None = None
    """These are pytest's own arguments, which choose the tests."""
    command: list[str] | None = None
    """This command runs tests, and writes JUnit XML to `{{report}}`."""

    def __post_init__(self) -> None:
        if (self.pytest is None) == (self.command is None):
            raise ValueError("give exactly one of `pytest` and `command`")


class SuiteFile(Section, kw_only=True):
    """A goldgate suite has a golden set, the agent to run on it, and the gate."""

    dataset: str | list[str] = field(default_factory=list)
    agent: AgentSpec | None = None
    agents: dict[str, AgentSpec] = field(default_factory=dict)
    tests: RunnerSpec | None = None
    environment: str | None = None
    """This generator or context manager, as `file.py:name`, is set up for each trial."""
    workspace: str | WorkspaceSpec | None = None
    simulator: SimulatorSpec | None = None
    env_file: str | None = None
    trials: Positive = 1
    concurrency: Positive = 8
    timeout_s: Seconds = 120
    isolation: Isolation = "thread"
    max_output_bytes: Positive = 16 * 1024 * 1024
    baselines: str = "baselines"
    reports: str | None = None
    gate: GateSpec = field(default_factory=GateSpec)
    columns: dict[str, str | list[str]] = field(default_factory=dict)
    match: str | None = None
    expected: dict[str, Any] = field(default_factory=dict)
    checks: dict[str, str] = field(default_factory=dict)
    judge: JudgeSpec | None = None
    semantic: SemanticSpec = field(default_factory=SemanticSpec)
    prices: dict[str, Price] = field(default_factory=dict)
    prompts: str | None = None
    audit: AuditSpec = field(default_factory=AuditSpec)
    preflight: PreflightSpec | None = None
    coverage: dict[str, CoverageSpec] = field(default_factory=dict)
    replay: bool | ReplaySpec = False

    @property
    def replay_spec(self) -> ReplaySpec | None:
        if isinstance(self.replay, ReplaySpec):
            return self.replay
        if self.replay is True:
            return ReplaySpec()
        return None


def suite_schema() -> bytes:
    """Return the suite file's JSON Schema, for editors."""
    schema: dict[str, Any] = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    schema |= msgspec.json.schema(SuiteFile)
    return msgspec.json.format(msgspec.json.encode(schema), indent=2) + b"\n"
