"""These are the records that every layer shares.

A case goes to an agent, and the agent's reply goes to the checks. Together that is one trial.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from msgspec import Struct

Verdict = Literal["pass", "fail", "inconclusive"]
Status = Literal["pass", "fail", "ungraded"]


@dataclass(frozen=True, slots=True)
class Turn:
    """A turn is one message of a conversation, with the checks that its reply must pass."""

    input: Any
    expected: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class GoldenExample:
    """This is one case. Each key of `expected` is a check. With `turns`, `input` is None."""

    id: str
    input: Any
    expected: dict[str, Any]
    category: str = "general"
    difficulty: str = "medium"
    agent: str | None = None
    skill: str | None = None
    scenario: str | None = None
    description: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    turns: tuple[Turn, ...] = ()
    must_fail: tuple[str, ...] = ()
    simulated_user: dict[str, Any] | None = None
    """This describes the user whom the suite's `simulator` plays after the case's own input."""


class Context(Struct, frozen=True):
    """This is what an agent may know about the trial. It never holds the case's `expected`."""

    case_id: str
    trial: int
    session_id: str
    metadata: dict[str, Any] = {}
    turn: int = 1
    history: Sequence[dict[str, Any]] = ()
    """These are the conversation's earlier turns, as `{role, content}` messages."""
    env: Any = None
    """This is what the suite's `environment` yielded for this trial."""
    workspace: str | None = None
    """This is the path of the trial's own copy of the suite's `workspace`."""


class ToolCall(Struct, omit_defaults=True, eq=False):
    """This is one call that the agent made to a tool. Calls are equal by name and arguments.

    The arguments and the outcome are unknown until they are given. Pass `{}` for a call that had
    no arguments.
    """

    name: str
    arguments: Any = None
    """Unknown arguments read as `{}`, and `arguments_doubt` tells them from none."""
    result: Any = None
    error: str | None = None
    turn: int | None = None
    """In a conversation, this is the turn of the call, counted from 1."""
    arguments_doubt: str | None = None
    """This says why the arguments are unknown or incomplete. It is None if they are whole."""
    overlaps: int = 0
    """This many of the calls that follow were asked for before this call had returned."""

    def __post_init__(self) -> None:
        if self.arguments is None:
            self.arguments = {}
            self.arguments_doubt = self.arguments_doubt or "they were not recorded"

    @property
    def has_outcome(self) -> bool:
        """Return True if the call's result or its error is known."""
        return self.result is not None or self.error is not None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ToolCall):
            return NotImplemented
        return (self.name, self.arguments) == (other.name, other.arguments)


class Document(Struct, omit_defaults=True):
    """A document is a text that the agent retrieved."""

    id: str
    text: str = ""


class Remark(Struct, omit_defaults=True):
    """A remark is a message other than the output. A retriever's is its count of documents."""

    role: Literal["user", "assistant", "retriever"]
    content: Any
    after: int = 0
    """This many of the reply's tool calls came before the remark."""
    is_output: bool = False
    """This marks the place of the output itself, in a log that goes on after it."""


class Usage(Struct, omit_defaults=True):
    """This counts tokens and their cost. A `cost_usd` of None is unknown, which is not 0."""

    # A default that comes from a factory is never omitted, so the JSON always has these three.
    input_tokens: int = msgspec.field(default_factory=int)
    output_tokens: int = msgspec.field(default_factory=int)
    cost_usd: float | None = msgspec.field(default_factory=lambda: None)
    cached_input_tokens: int = 0
    """This many of the input tokens were read from the provider's prompt cache."""
    cache_write_tokens: int = 0
    """This many of the input tokens were written to the provider's prompt cache."""


class ModelUsage(Struct):
    """This counts the tokens of one model call. `model` is empty if the call does not name it."""

    model: str
    usage: Usage


def total_usage(parts: Iterable[Usage | None]) -> Usage | None:
    """Add up the parts that are known. One unknown cost makes the total cost unknown."""
    known = [part for part in parts if part is not None]
    if not known:
        return None
    costs = [part.cost_usd for part in known if part.cost_usd is not None]
    return Usage(
        sum(part.input_tokens for part in known),
        sum(part.output_tokens for part in known),
        sum(costs) if len(costs) == len(known) else None,
        sum(part.cached_input_tokens for part in known),
        sum(part.cache_write_tokens for part in known),
    )


class Reply(Struct, omit_defaults=True):
    """A reply is an agent's answer, as text or a JSON value, with what it did on the way."""

    output: Any
    tool_calls: Sequence[ToolCall] = ()
    usage: Usage | None = None
    trace: Any = None
    prompt_audit: dict[str, Any] | None = None
    model: str | None = None
    """This is the model's id as the provider returned it."""
    reasoning: str | None = None
    truncated: bool = False
    """This is True if the model stopped at its token limit."""
    latency_s: float | None = None
    documents: Sequence[Document] = ()
    """The agent retrieved these, best first. An empty list says that it found nothing."""
    remarks: Sequence[Remark] = ()
    first_token_s: float | None = None
    """For a streamed reply, this is the time until its first text."""
    state: Any = None
    """This is the state of the trial's environment after the last turn."""
    diff: str | None = None
    """This is what the agent changed in its workspace, as a unified diff."""
    commands: "dict[str, CheckResult] | None" = None
    """This holds the result of each command that a check ran in the workspace."""
    text_doubt: str | None = None
    """This says why the agent may have said more than the output and the remarks hold."""
    calls_doubt: str | None = None
    """This says why the agent may have made more calls than `tool_calls` lists."""
    usage_by_call: Sequence[ModelUsage] = ()
    """These are the model calls that `usage` adds up. They serve to price it, and are not kept."""
    usage_doubt: str | None = None
    """This says why the agent may have spent more than `usage` counts, as when spans were lost."""
    provisional: tuple[str, ...] = ()
    """These fields were read from one response, which may be only the last of its run. A trace or
    the recorded model calls replace them if they show more. This is not kept."""

    @property
    def text(self) -> str:
        """Return the output if it is text, and otherwise its JSON."""
        output = self.output
        if isinstance(output, str):
            return output
        if output is None:
            return ""
        return msgspec.json.format(_encode(output), indent=0).decode()

    @property
    def reports_tools(self) -> bool:
        """Return False if the agent said nothing of tools. An empty list says it called none."""
        return self.tool_calls != ()


class CheckResult(Struct, omit_defaults=True):
    """This is a check's score from 0 to 1. Unless `passed` says otherwise, it passes at 1."""

    score: float
    passed: bool | None = None
    reason: str | None = None
    name: str = ""
    turn: int | None = None
    details: Any = None
    usage: Usage | None = None
    """For a check that asks a model, this is what the grading cost."""
    model: str | None = None
    in_doubt: bool = False
    """This is set if the check did not pass for want of evidence, and saw nothing wrong."""
    cause: str | None = None
    """If `reason` goes on to give context, this is the part that says what went wrong."""
    failed_parts: tuple[str, ...] = ()
    """A failed check that asks for several things names those that failed. Empty means all."""

    def __post_init__(self) -> None:
        if self.passed is None:
            self.passed = self.score >= 1
        if self.reason is None:
            self.reason = ""


Caller = Literal["agent", "judge", "simulator"]
"""This is who made a call. Every check counts as the judge."""


class Exchange(Struct, omit_defaults=True):
    """An exchange is one call to a model, or to a tool's service, with its answer.

    It holds no request header and no secret. A body is a JSON value, in which the order of keys
    matters, or else text. Bytes that are no text are a `data:` URL.
    """

    route: str
    """This is the method and the path, like `POST /chat/completions`."""
    request: Any = None
    response: Any = None
    status: int = 200
    headers: dict[str, str] = {}
    """These are the response's headers that a client acts on. No `content-type` means JSON."""
    caller: Caller = "agent"
    host: str = ""
    """This names the tool's service. It is empty for a model."""
    address: str = ""
    """This says where a model is served. It is the part of the URL that comes before the route."""
    hidden: str = ""
    """This is a hash of what counts in the request and is not kept, such as a beta header."""
    keys: tuple[str, ...] = ()
    """These are the names of the environment variables that held the call's key."""
    seconds: float = 0.0
    """The trial waited this long for the call, beyond its wait for the calls before it."""
    is_concurrent: bool = False
    """This is True if the call began while another was under way."""


class Playback(Struct):
    """This asks for a trial that is recorded, or for one that is replayed."""

    mode: Literal["record", "replay"]
    exchanges: list[Exchange] = []
    """A replay answers every call from these. A recorded trial answers only those to `hosts`."""

    def split(self) -> "tuple[Playback, Playback]":
        """Return the parts for answering and for grading, where two executors do those."""
        answering = [each for each in self.exchanges if each.caller != "judge"]
        grading = [each for each in self.exchanges if each.caller == "judge"]
        return Playback(self.mode, answering), Playback(self.mode, grading)


class Miss(Struct, omit_defaults=True):
    """A miss is the first difference between a replay's requests and the recorded ones."""

    recorded: Exchange | None = None
    """This is the nearest recorded call. It is None if the replay made a call too many."""
    sent: Exchange | None = None
    """This is the new request. It is None if a recorded call was not made."""
    varies: tuple[str, str] | None = None
    """This is the first text that differs, as it was recorded and as it was sent."""
    ignore: str | None = None
    """Where only something like a date or an id differs, this `ignore` pattern covers it."""
    headers: tuple[str, ...] = ()
    """These are the names of the new request's headers that count."""


class Traffic(Struct, omit_defaults=True):
    """This is what a trial of a suite with `replay` sent to models and other services."""

    exchanges: list[Exchange] = []
    """These are the calls of a trial that was asked to record them."""
    is_replay: bool = False
    miss: Miss | None = None
    doubt: str | None = None
    """This says why the recording must not be replayed, or why the replay proves nothing."""
    hosts: list[str] = []
    """The agent reached these hosts, and they are not recorded."""
    replayed_calls: int = 0
    live_calls: int = 0
    """Both counts are of calls to models."""

    @property
    def reproduced(self) -> bool:
        """Return True for a replay that made exactly the recorded calls, and no others."""
        return self.is_replay and self.miss is None and self.doubt is None

    def followed_by(self, grading: "Traffic | None") -> "Traffic":
        """Return the traffic of a trial that one executor answered and another graded."""
        if grading is None:
            return self
        return msgspec.structs.replace(
            self,
            exchanges=[*self.exchanges, *grading.exchanges],
            miss=self.miss or grading.miss,
            doubt=self.doubt or grading.doubt,
            replayed_calls=self.replayed_calls + grading.replayed_calls,
            live_calls=self.live_calls + grading.live_calls,
        )


class Trial(Reply, kw_only=True, omit_defaults=True):
    """A trial is one graded reply. Without a score it is ungraded, by no fault of the agent's."""

    number: int
    score: float | None
    passed: bool
    error: str | None
    latency_s: float | None
    checks: list[CheckResult]
    session_id: str = ""
    turns: list[Reply] = []
    grading_usage: Usage | None = None
    """This is what grading cost, beyond the usage that the results in `checks` carry."""
    replied: bool = True
    """This is False if the agent gave no reply, so that there is nothing to grade again."""
    simulator_usage: Usage | None = None
    """This is what the simulated user spent."""
    version: str | None = None
    """In a run that tries several versions of the agent, this names the trial's."""
    traffic: Traffic | None = None
    """Only a suite with `replay` has this."""
    error_type: str | None = None
    error_place: str | None = None
    """Where they are known, these are the class of the agent's error, and its `file:line`."""
    passes_alone: bool | None = None
    """For a test that has been tried without the tests before it, this says if it always passed."""

    @property
    def is_replayed(self) -> bool:
        """Return True if the trial replayed a recording, and so is no fresh evidence."""
        return self.traffic is not None and self.traffic.is_replay


_encode = msgspec.json.Encoder(enc_hook=str).encode


@dataclass
class Budget:
    """This is what an experiment may spend over all of its plans, and what it has spent."""

    max_calls: int | None = None
    max_cost: float | None = None
    calls: int = 0
    cost_usd: float | None = 0.0
    """This becomes None once any price is unknown."""
    non_trial_calls: int = 0
    """This many of the calls were not trials, such as the tests that ran before a retried one."""

    def spend(self, calls: int) -> str | None:
        """Count these calls, or say why they may not be made."""
        if self.max_calls is not None and self.calls + calls > self.max_calls:
            return f"stopped at --max-calls {self.max_calls}"
        if self.cost_usd is None:
            return "--max-cost cannot be kept, as a price is unknown; set it under `prices`"
        if self.max_cost is not None and self.cost_usd >= self.max_cost:
            return f"stopped at --max-cost {self.max_cost:g}, after ${self.cost_usd:.4g}"
        self.calls += calls
        return None

    def spend_outside_trials(self, calls: int) -> str | None:
        """Do as `spend` does, for calls that are not trials."""
        stop = self.spend(calls)
        if stop is None:
            self.non_trial_calls += calls
        return stop

    def pay(self, trial: Trial) -> None:
        """Add what a trial's agent, checks and simulated user cost."""
        checks = [result.usage for result in trial.checks]
        usage = total_usage([trial.usage, trial.grading_usage, trial.simulator_usage, *checks])
        if usage is None or self.cost_usd is None:
            return
        if usage.cost_usd is None:
            self.cost_usd = None
        else:
            self.cost_usd += usage.cost_usd
