"""Make one trial: take the agent through a case's turns, and grade what it did.

A trial has a score if the agent answered, or failed by its own fault. An outage, or a fault of a
check, the environment or the simulated user, leaves the trial ungraded.
"""

import asyncio
import os
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

import msgspec

from goldgate.agents.agent import Agent
from goldgate.agents.kinds import Agents, agents_of
from goldgate.agents.python import FunctionAgent
from goldgate.agents.replies import as_reply, check_size
from goldgate.checks.grader import Grader
from goldgate.checks.graders import Graders, mean_score, run_check
from goldgate.engine.executor import Loaded, Uses
from goldgate.errors import AgentFailure, InputError, Refused, Unavailable
from goldgate.gate.scores import CaseScores, Recorded
from goldgate.providers.images import with_full_paths, with_images
from goldgate.records import (
    CheckResult,
    Context,
    GoldenExample,
    Playback,
    Remark,
    Reply,
    Trial,
    Usage,
    total_usage,
)
from goldgate.suite.spec import SuiteFile, max_turns
from goldgate.suite.suite import Suite
from goldgate.system.user_code import SIMULATOR, Overran, call_within, is_cancelled
from goldgate.traces.transcript import last_words, whole_conversation

if TYPE_CHECKING:
    from goldgate.agents.simulator import Simulator
    from goldgate.engine.environment import Environment, Environments
    from goldgate.replay.trial import Replayer


@dataclass(slots=True)
class _Conversation:
    """This is a trial in progress. A case without turns is a conversation of one turn."""

    inputs: list[Any]
    scripted_turns: int
    """The case gives this many of the inputs. The simulated user gives the rest."""
    replies: list[Reply] = field(default_factory=list)
    simulator_usage: list[Usage] = field(default_factory=list)
    is_agents_turn: bool = True
    user_fell_silent: bool = False

    def is_past_script(self) -> bool:
        """Return True if the next reply would answer the simulated user."""
        return len(self.replies) >= self.scripted_turns

    def is_answered(self) -> bool:
        """Return True if every input so far has its reply."""
        return len(self.replies) == len(self.inputs)


class TrialRunner:
    """This executor makes trials in the current process. Each worker has one inside."""

    def __init__(
        self,
        agents: Agent | Agents,
        graders: Graders | Mapping[str, Grader],
        settings: SuiteFile | None = None,
    ) -> None:
        """A caller that has no suite may pass `settings` for the limits, `prices` and `audit`."""
        self._agent_source = agents
        self._agents: dict[str | None, Agent] = {}
        self._graders = graders
        self._suite = settings or SuiteFile()
        self._folder = Path.cwd()
        if isinstance(settings, Suite):
            self._folder = settings.folder.absolute()
        self._environments: Environments | None = None
        self._simulator: Simulator | None = None
        self._replayer: Replayer | None = None
        self._session_prefix = _uuid_prefix()
        self._sessions = 0
        self._only_check: str | None = None
        self.refusal: str | None = None

    @classmethod
    def of(cls, suite: Suite) -> "TrialRunner":
        """Return a runner for the suite's own agents and checks."""
        return cls(agents_of(suite), Graders(suite), suite)

    def load(self, uses: Uses) -> Loaded:
        self._only_check = uses.only_check
        # The agents come first, so that a check which imports one finds it loaded.
        if self._suite.replay_spec:
            from goldgate.replay.trial import Replayer

            self._replayer = Replayer(self._suite.replay_spec, uses.keys, self._folder)
            with self._replayer.loading():
                self._load_agents(uses)
        else:
            self._load_agents(uses)
        calls_an_agent = not all(agent.recorded for agent in self._agents.values())
        if calls_an_agent and isinstance(self._suite, Suite):
            self._load_surroundings(self._suite)

        graders = {name: self._graders[name] for name in sorted(uses.checks)}
        for grader in graders.values():
            if grader.ready and uses.will_grade:
                grader.ready()
        identities = {name: each.identity for name, each in graders.items() if each.identity}
        if any(agent.recorded for agent in self._agents.values()):
            outputs = {name: agent.recorded for name, agent in self._agents.items()}
            return Loaded(identities, partial(_recorded_outputs, outputs))
        return Loaded(identities)

    def _load_agents(self, uses: Uses) -> None:
        for name in sorted(uses.agents, key=str):
            if isinstance(self._agent_source, Agent):
                self._agents[name] = self._agent_source
            else:
                self._agents[name] = self._agent_source(name)

    def _load_surroundings(self, suite: Suite) -> None:
        """Load the environment and the simulated user, if the suite has them."""
        if suite.environment or suite.workspace:
            from goldgate.engine.environment import Environments

            self._environments = Environments(suite)
        if suite.simulator:
            from goldgate.agents.simulator import simulator_of

            self._simulator = simulator_of(suite.simulator, suite)

    def abandon(self) -> None:
        """Tear down every open environment, because the process is about to end."""
        if self._environments:
            from goldgate.engine.environment import tear_down_now

            tear_down_now()

    async def close(self) -> None:
        if self._environments:
            await self._environments.close()
        if self._simulator:
            await self._simulator.close()
        for agent in dict.fromkeys(self._agents.values()):  # One agent may have several names.
            await agent.close()
        if isinstance(self._graders, Graders):
            await self._graders.close()
        if self._replayer:
            self._replayer.close()

    async def run(
        self,
        case: GoldenExample,
        number: int,
        replies: Sequence[Reply] | None = None,
        playback: Playback | None = None,
    ) -> Trial:
        if replies is not None:
            if self._replayer and playback:
                grade = partial(self._grade, case, number, replies)
                return await self._replayer.run(grade, number, playback, None)
            return await self._grade(case, number, replies)
        agent = self._agents[case.agent]
        self._sessions += 1
        session_id = f"{self._session_prefix}{self._sessions:012x}"
        # The agent gets a copy, so that changing it cannot change the next trial.
        metadata = deepcopy(case.metadata) if case.metadata else {}
        context = Context(case.id, number, session_id, metadata)
        if self._environments and not agent.recorded:
            trial = await self._run_in_environment(
                self._environments, agent, case, context, playback
            )
        else:
            trial = await self._make_trial(agent, case, context, None, playback)
        trial.session_id = session_id
        return trial

    async def _run_in_environment(
        self,
        environments: "Environments",
        agent: Agent,
        case: GoldenExample,
        context: Context,
        playback: Playback | None,
    ) -> Trial:
        # What an environment does to set itself up is no call of the agent's.
        unwatched = self._replayer.unwatched() if self._replayer else nullcontext()
        try:
            with unwatched:
                async with environments.open(context) as environment:
                    context = await environment.context_for(agent.in_process)
                    trial = await self._make_trial(agent, case, context, environment, playback)
        except Unavailable as error:
            self._note_refusal(error)
            return unanswered(context.trial, str(error))
        if environment.fault:
            # What a failed tear-down leaves behind may reach other trials, so a pass does not
            # count. A failure stands.
            trial.error = "; ".join(filter(None, [trial.error, str(environment.fault)]))
            if trial.passed:
                trial.grading_usage = total_usage(result.usage for result in trial.checks)
                trial.score = None
                trial.passed = False
                trial.checks = []
        return trial

    def _make_trial(
        self,
        agent: Agent,
        case: GoldenExample,
        context: Context,
        environment: "Environment | None",
        playback: Playback | None,
    ) -> Awaitable[Trial]:
        """Converse and grade. In a suite with `replay`, do so under a recorder."""
        if self._replayer is None:
            return self._converse_and_grade(agent, case, context, environment)
        make = partial(self._converse_and_grade, agent, case, context, environment)
        return self._replayer.run(make, context.trial, playback, context)

    async def _converse_and_grade(
        self, agent: Agent, case: GoldenExample, context: Context, environment: "Environment | None"
    ) -> Trial:
        inputs = _scripted_inputs(case)
        conversation = _Conversation(inputs, len(inputs))
        started = perf_counter()
        try:
            await self._converse(agent, case, context, environment, conversation)
        except BaseException as error:
            is_suites_fault = isinstance(error, InputError) and not isinstance(agent, FunctionAgent)
            if is_suites_fault or is_cancelled():
                raise
            trial = self._trial_of_error(error, context.trial, perf_counter() - started)
            await self._add_earlier_turns(trial, case, conversation)
        else:
            trial = await self._grade(case, context.trial, conversation.replies)
            if conversation.user_fell_silent and not trial.passed:
                trial = await self._left_waiting(case, trial, conversation.replies)
        if conversation.simulator_usage:
            trial.simulator_usage = total_usage(conversation.simulator_usage)
        return trial

    async def _converse(
        self,
        agent: Agent,
        case: GoldenExample,
        context: Context,
        environment: "Environment | None",
        conversation: _Conversation,
    ) -> None:
        """Take the agent through the case's turns, and then through the simulated user's."""
        inputs, replies = conversation.inputs, conversation.replies
        while True:
            message = inputs[len(replies)]
            farewell = None
            if conversation.is_past_script():
                farewell = last_words(message)
            reply = await self._ask(agent, farewell or message, context)
            if conversation.is_past_script():
                reply.remarks = [Remark("user", message), *reply.remarks]
            replies.append(reply)
            conversation.is_agents_turn = False

            if case.simulated_user is not None and conversation.is_answered() and not farewell:
                await self._ask_user(agent, case.simulated_user, context, conversation)
            is_last = conversation.is_answered()
            if environment and (is_last or len(replies) <= len(case.turns)):
                await environment.observe(reply, is_last)
            if is_last:
                return
            conversation.is_agents_turn = True
            history = _history(inputs, replies)
            context = msgspec.structs.replace(context, turn=len(replies) + 1, history=history)

    async def _ask(self, agent: Agent, input: Any, context: Context) -> Reply:
        """Call the agent once, and return its reply with its cost."""
        if type(input) is not str:  # Each of these returns a copy.
            if agent.reads_files:
                input = with_full_paths(input, self._folder)
            else:
                input = with_images(input, self._folder)
        if self._replayer:
            with self._replayer.calls_of("agent", agent.in_process) as turn:
                reply = await self._call(agent, input, context)
            turn.complete(reply, self._suite.timeout_s)
        else:
            reply = await self._call(agent, input, context)
        if reply.usage and reply.usage.cost_usd is None and not agent.keeps_cost:
            from goldgate.providers.prices import priced_by_call

            reply.usage = priced_by_call(
                reply.usage, reply.usage_by_call, self._suite.prices, reply.model or ""
            )
        reply.usage_by_call = reply.provisional = ()
        return reply

    async def _call(self, agent: Agent, input: Any, context: Context) -> Reply:
        """Call the agent under the time limit, and read what it returns."""
        started = perf_counter()
        if agent.keeps_time:
            value = await agent(input, context)
        else:
            try:
                value = await call_within(self._suite.timeout_s, None, agent, input, context)
            except Overran:
                if isinstance(agent, FunctionAgent):
                    agent.stop_abandoned()
                raise AgentFailure(f"timed out after {self._suite.timeout_s:g} s") from None
        latency_s = perf_counter() - started

        reply = as_reply(value, self._suite.audit, input)
        if reply.trace is not None and context.turn == 1 and not agent.recorded:
            from goldgate.traces.messages import doubt_earlier_messages

            doubt_earlier_messages(reply, input)
        check_size(reply, self._suite.max_output_bytes)
        if reply.latency_s is None and not agent.recorded:
            reply.latency_s = round(latency_s, 6)
        return reply

    async def _ask_user(
        self, agent: Agent, user: dict[str, Any], context: Context, conversation: _Conversation
    ) -> None:
        """Add the simulated user's next message to the conversation, if there is one."""
        if agent.recorded or not self._simulator:
            message = agent.next_input(context)
        elif len(conversation.replies) < max_turns(user):
            history = _history(conversation.inputs, conversation.replies)
            recording = self._replayer.calls_of("simulator") if self._replayer else nullcontext()
            with recording:
                message = await self._simulator.reply(user, history, conversation.simulator_usage)
        else:
            return
        if message == "":
            conversation.user_fell_silent = True
        elif message is not None:
            conversation.inputs.append(message)

    async def _grade(self, case: GoldenExample, number: int, replies: Sequence[Reply]) -> Trial:
        """Run the case's checks on the reply, or on each turn's and on the whole conversation."""
        parts = to_grade(case, replies)
        results: list[CheckResult] = []
        faults: list[tuple[str, Unavailable]] = []
        for asked, reply, turn in parts:
            for name, value in asked.expected.items():
                if self._only_check not in (None, name):
                    continue
                try:
                    result = await run_check(self._graders[name], name, asked, reply, value)
                except Unavailable as error:
                    self._note_refusal(error)
                    faults.append((name, error))
                else:
                    result.turn = turn
                    results.append(result)

        _, whole, _ = parts[-1]
        if faults:
            trial = self._partly_graded(whole, number, results, faults)
        else:
            score = mean_score(self._graders.__getitem__, results)
            passed = all(result.passed for result in results)
            trial = _trial(whole, number, score, passed, None, results)
        if whole is not replies[0]:
            trial.turns = list(replies)
            trial.remarks = ()
        return trial

    def _partly_graded(
        self,
        reply: Reply,
        number: int,
        results: list[CheckResult],
        faults: list[tuple[str, Unavailable]],
    ) -> Trial:
        """Return the trial of a reply that some checks could not grade. It never passes."""
        _, first_fault = faults[0]
        usage = [fault.usage for _, fault in faults]
        if all(result.passed for result in results):
            trial = _trial(reply, number, None, False, str(first_fault), [])
            usage += [result.usage for result in results]
        else:
            # It has failed whatever the other checks would say. Its score is the most it could be.
            unknown = [CheckResult(1.0, name=name) for name, _ in faults]
            score = mean_score(self._graders.__getitem__, results + unknown)
            trial = _trial(reply, number, score, False, str(first_fault), results)
        trial.grading_usage = total_usage(usage)
        return trial

    def _trial_of_error(self, error: BaseException, number: int, latency_s: float) -> Trial:
        """Return a failed trial for the agent's own error, or an ungraded one for an outage."""
        from goldgate.agents.faults import describe, is_outage, origin_of

        if isinstance(error, asyncio.CancelledError):
            error = AgentFailure("it was cancelled")
        elif not isinstance(error, Exception | SystemExit | BaseExceptionGroup):
            # A test runner raises these, and they say nothing of how the agent would have done.
            error = Unavailable(f"the agent was stopped by {describe(error)}")
        self._note_refusal(error)
        # The exception may carry what the agent had done so far, such as its trace.
        reply = Reply(None)
        partial_reply = getattr(error, "reply", None)
        if isinstance(partial_reply, Reply):
            with suppress(AgentFailure):
                reply = as_reply(partial_reply, self._suite.audit)
        reply.latency_s = round(latency_s, 6)
        score = None if is_outage(error) else 0.0
        trial = _trial(reply, number, score, False, describe(error), [])
        trial.replied = False
        trial.error_type, trial.error_place = origin_of(error)
        return trial

    async def _add_earlier_turns(
        self, trial: Trial, case: GoldenExample, conversation: _Conversation
    ) -> None:
        """Complete the trial of a conversation that an error cut short."""
        if not conversation.is_agents_turn:
            trial.latency_s = None
        elif conversation.is_past_script():
            trial.remarks = [Remark("user", conversation.inputs[-1]), *trial.remarks]
        trial.turns = conversation.replies
        await self._add_breaches(case, trial)
        if not case.turns:
            trial.usage = total_usage(reply.usage for reply in (trial, *conversation.replies))

    async def _left_waiting(
        self, case: GoldenExample, failed: Trial, replies: list[Reply]
    ) -> Trial:
        """Return an ungraded trial for an agent that might have passed, had its user answered."""
        trial = unanswered(failed.number, f"{SIMULATOR} said nothing")
        trial.turns = replies
        checks_usage = [result.usage for result in failed.checks]
        trial.grading_usage = total_usage([failed.grading_usage, *checks_usage])
        if not case.turns:
            trial.usage = failed.usage
        await self._add_breaches(case, trial)
        return trial

    async def _add_breaches(self, case: GoldenExample, trial: Trial) -> None:
        """Fail an unfinished trial for any prohibition that it had already broken."""
        from goldgate.checks.breaches import breaches_so_far

        for result in await breaches_so_far(self._graders, case, trial):
            if self._only_check in (None, result.name):
                trial.checks.append(result)
                trial.score = 0.0

    def _note_refusal(self, error: BaseException) -> None:
        if isinstance(error, Refused):
            self.refusal = self.refusal or str(error)


def unanswered(number: int, error: str, score: float | None = None) -> Trial:
    """Return a trial that has no reply. Without a score, that is not the agent's fault."""
    trial = _trial(Reply(None), number, score, False, error, [])
    trial.replied = False
    return trial


def to_grade(
    case: GoldenExample, replies: Sequence[Reply]
) -> list[tuple[GoldenExample, Reply, int | None]]:
    """Return the parts of a trial that checks grade: each turn, and last the whole conversation.

    A part is the case as its checks see it, the reply, and the turn's number if it is a turn.
    """
    if not case.turns and len(replies) == 1:
        return [(case, replies[0], None)]
    inputs = _scripted_inputs(case)
    for reply in replies[len(inputs) :]:  # These start with the simulated user's message.
        inputs.append(reply.remarks[0].content)

    def input_at(index: int) -> Any:
        # A check, and above all a judge, sees the conversation up to this turn.
        if index == 0:
            return inputs[0]
        return [*_history(inputs, replies[:index]), {"role": "user", "content": inputs[index]}]

    parts: list[tuple[GoldenExample, Reply, int | None]] = []
    for index, turn in enumerate(case.turns):
        asked = replace(case, input=input_at(index), expected=turn.expected)
        parts.append((asked, replies[index], index + 1))
    asked = replace(case, input=input_at(len(replies) - 1))
    parts.append((asked, whole_conversation(inputs, replies), None))
    return parts


def _scripted_inputs(case: GoldenExample) -> list[Any]:
    if case.turns:
        return [turn.input for turn in case.turns]
    return [case.input]


def _recorded_outputs(
    outputs: Mapping[str | None, Mapping[str, int] | None], case: CaseScores
) -> Recorded | None:
    """Return how many outputs exist for the case, or None if its agent is to be called."""
    agent_name = case.labels[0]
    counts = outputs.get(agent_name)
    if not counts:
        return None
    trials = counts.get(case.id, 1)
    return Recorded(trials, trials)


def _trial(
    reply: Reply,
    number: int,
    score: float | None,
    passed: bool,
    error: str | None,
    checks: list[CheckResult],
) -> Trial:
    """Return a trial that has every field of the reply."""
    fields = msgspec.structs.asdict(reply)
    if isinstance(reply, Trial):  # A trial that is graded again has fields of its own.
        fields = {name: fields[name] for name in Reply.__struct_fields__}
    return Trial(**fields, number=number, score=score, passed=passed, error=error, checks=checks)


def _history(inputs: Sequence[Any], replies: Sequence[Reply]) -> list[dict[str, Any]]:
    """Return the turns that have a reply, as `{role, content}` messages."""
    messages = []
    for input, reply in zip(inputs, replies, strict=False):
        messages.append({"role": "user", "content": deepcopy(input)})
        messages.append({"role": "assistant", "content": reply.text})
    return messages


def _uuid_prefix() -> str:
    """Return all but the last group of a random UUID. Services often demand that shape of id."""
    digits = os.urandom(10).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[12:15]}-8{digits[15:18]}-"
