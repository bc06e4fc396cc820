"""One trial: call the agent, tell an outage from a failure, and grade the reply."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import chain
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
    Remark,
    Reply,
    ToolCall,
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


class TrialRunner:
    """The executor that runs trials in this process. A worker and a cluster have one inside."""

    def __init__(
        self,
        agents: Agent | Agents,
        graders: Graders | Mapping[str, Grader],
        settings: SuiteFile | None = None,
    ) -> None:
        """Of `settings` that are no whole suite, it reads the limits, `prices` and `audit`."""
        self._agent_for: Agents = (lambda name: agents) if isinstance(agents, Agent) else agents
        self._agents: dict[str | None, Agent] = {}
        self._graders = graders
        self._suite = settings or SuiteFile()
        self._folder = settings.folder.absolute() if isinstance(settings, Suite) else Path.cwd()
        self._environments: Environments | None = None
        self._simulator: Simulator | None = None
        self._session_prefix = _uuid_prefix()
        self._sessions = 0
        self._only_check: str | None = None
        self.refusal: str | None = None

    @classmethod
    def of(cls, suite: Suite) -> "TrialRunner":
        return cls(agents_of(suite), Graders(suite), suite)

    def load(self, uses: Uses) -> Loaded:
        self._only_check = uses.only_check
        # The agents first, so that a check which imports one finds it loaded.
        for name in sorted(uses.agents, key=str):
            self._agents[name] = self._agent_for(name)
        suite = self._suite
        if isinstance(suite, Suite) and not all(each.recorded for each in self._agents.values()):
            if suite.environment or suite.workspace:
                from goldgate.engine.environment import Environments

                self._environments = Environments(suite)
            if suite.simulator:
                from goldgate.agents.simulator import simulator_of

                self._simulator = simulator_of(suite.simulator, suite)
        graders = {name: self._graders[name] for name in sorted(uses.checks)}
        for grader in graders.values():
            if grader.ready and uses.will_grade:
                grader.ready()
        outputs = {name: agent.recorded for name, agent in self._agents.items() if agent.recorded}
        identities = {name: each.identity for name, each in graders.items() if each.identity}
        return Loaded(identities, partial(_recorded, outputs) if outputs else None)

    def abandon(self) -> None:
        """The process is about to end at once."""
        if self._environments:
            from goldgate.engine.environment import tear_down_now

            tear_down_now()

    async def close(self) -> None:
        for helper in (self._environments, self._simulator):
            if helper:
                await helper.close()
        for agent in {id(each): each for each in self._agents.values()}.values():
            await agent.close()
        if isinstance(self._graders, Graders):
            await self._graders.close()

    async def run(
        self, case: GoldenExample, number: int, replies: Sequence[Reply] | None = None
    ) -> Trial:
        if replies is not None:
            return await self._grade(case, number, replies)
        agent = self._agents[case.agent]
        self._sessions += 1
        session_id = f"{self._session_prefix}{self._sessions:012x}"
        # Copies, so that an agent which changes its arguments cannot change the next trial's.
        context = Context(
            case.id, number, session_id, deepcopy(case.metadata) if case.metadata else {}
        )
        if self._environments and not agent.recorded:
            trial = await self._in_environment(self._environments, agent, case, context)
        else:
            trial = await self._play(agent, case, context, None)
        trial.session_id = session_id
        return trial

    async def _in_environment(
        self, environments: "Environments", agent: Agent, case: GoldenExample, context: Context
    ) -> Trial:
        try:
            async with environments.open(context) as environment:
                context = await environment.context_for(agent.in_process)
                trial = await self._play(agent, case, context, environment)
        except Unavailable as error:
            self._note_refusal(error)
            return unanswered(context.trial, str(error))
        if environment.fault:
            # What it left behind may have reached other trials. A failure stands all the same.
            trial.error = "; ".join(filter(None, [trial.error, str(environment.fault)]))
            if trial.passed:
                trial.grading_usage = total_usage(each.usage for each in trial.checks)
                trial.score, trial.passed, trial.checks = None, False, []
        return trial

    async def _play(
        self, agent: Agent, case: GoldenExample, context: Context, environment: "Environment | None"
    ) -> Trial:
        """Take the agent through the case's turns, and then through the simulated user's."""
        inputs = [turn.input for turn in case.turns] or [case.input]
        scripted, user = len(inputs), case.simulated_user
        replies: list[Reply] = []
        spent: list[Usage] = []
        started = perf_counter()
        is_agents_turn = True
        fell_silent = False
        try:
            while True:
                message = inputs[len(replies)]
                farewell = last_words(message) if len(replies) >= scripted else None
                reply = await self._ask(agent, farewell or message, context)
                if len(replies) >= scripted:
                    reply.remarks = [Remark("user", inputs[-1]), *reply.remarks]
                replies.append(reply)
                is_agents_turn = False
                if user is not None and len(replies) == len(inputs) and not farewell:
                    said = await self._next_input(agent, user, context, inputs, replies, spent)
                    fell_silent = said == ""
                    if said is not None and not fell_silent:
                        inputs.append(said)
                is_last = len(replies) == len(inputs)
                if environment and (is_last or len(replies) <= len(case.turns)):
                    await environment.observe(reply, is_last)
                if is_last:
                    break
                history, is_agents_turn = _history(inputs, replies), True
                context = msgspec.structs.replace(context, turn=len(replies) + 1, history=history)
        except BaseException as error:
            is_suites_fault = isinstance(error, InputError) and not isinstance(agent, FunctionAgent)
            if is_suites_fault or is_cancelled():
                raise
            trial = self._without_reply(error, context.trial, perf_counter() - started)
            if not is_agents_turn:
                trial.latency_s = None
            elif len(replies) >= scripted:
                trial.remarks = [Remark("user", inputs[-1]), *trial.remarks]
            trial.turns = replies
            await self._add_breaches(case, trial)
            if not case.turns:
                trial.usage = total_usage(each.usage for each in (trial, *replies))
        else:
            trial = await self._grade(case, context.trial, replies)
            if fell_silent and not trial.passed:
                trial = await self._left_waiting(case, trial, replies)
        if spent:
            trial.simulator_usage = total_usage(spent)
        return trial

    async def _left_waiting(
        self, case: GoldenExample, failed: Trial, replies: list[Reply]
    ) -> Trial:
        """Return an ungraded trial for an agent that might have passed, had its user answered."""
        trial = unanswered(failed.number, f"{SIMULATOR} said nothing")
        trial.turns = replies
        trial.grading_usage = total_usage([failed.grading_usage, *(c.usage for c in failed.checks)])
        if not case.turns:
            trial.usage = failed.usage
        await self._add_breaches(case, trial)
        return trial

    async def _add_breaches(self, case: GoldenExample, trial: Trial) -> None:
        """A call that broke a rule stays made, whoever cut the trial short after it."""
        if "tools" in case.must_fail or self._only_check not in (None, "tools"):
            return
        # A tool's error may be the very outage that left the trial ungraded.
        kept = ["forbid", "before", *["no_errors"] * (trial.score is not None)]
        made = [reply.tool_calls for reply in (*trial.turns, trial)]
        parts: list[tuple[Mapping[str, Any], Sequence[ToolCall], int | None]] = [
            (turn.expected, calls, number)
            for number, (turn, calls) in enumerate(zip(case.turns, made, strict=False), 1)
        ]
        for expected, calls, turn in [*parts, (case.expected, [*chain(*made)], None)]:
            rule = expected.get("tools")
            if not calls or not isinstance(rule, dict) or "forbid" not in rule:
                continue
            rule = {"calls": [], "order": "any"} | {key: rule[key] for key in kept if key in rule}
            with suppress(Unavailable):
                reply = Reply(None, calls)
                result = await run_check(self._graders["tools"], "tools", case, reply, rule)
                if isinstance(result.details, dict) and result.details.get("calls"):
                    result.turn, trial.score = turn, 0.0
                    trial.checks.append(result)

    async def _next_input(
        self,
        agent: Agent,
        user: dict[str, Any],
        context: Context,
        inputs: list[Any],
        replies: list[Reply],
        spent: list[Usage],
    ) -> Any:
        if agent.recorded or not self._simulator:
            return agent.next_input(context)
        if len(replies) >= max_turns(user):
            return None
        return await self._simulator.reply(user, _history(inputs, replies), spent)

    async def _grade(self, case: GoldenExample, number: int, replies: Sequence[Reply]) -> Trial:
        """Grade the reply to a case, or those to each of its turns."""
        parts = to_grade(case, replies)
        whole = parts[-1][1]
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
        passed = all([result.passed for result in results])  # noqa: C419
        unpaid = [error.usage for _, error in faults]
        if not faults:
            trial = _trial(
                whole, number, mean_score(self._graders.__getitem__, results), passed, None, results
            )
        elif passed:
            trial = _trial(whole, number, None, False, str(faults[0][1]), [])
            trial.grading_usage = total_usage([*unpaid, *(each.usage for each in results)])
        else:
            # It has failed whatever the other checks would say. Its score is the most it could be.
            unknown = [CheckResult(1.0, name=name) for name, _ in faults]
            score = mean_score(self._graders.__getitem__, [*results, *unknown])
            trial = _trial(whole, number, score, False, str(faults[0][1]), results)
            trial.grading_usage = total_usage(unpaid)
        if whole is not replies[0]:
            trial.turns, trial.remarks = list(replies), ()
        return trial

    async def _ask(self, agent: Agent, input: Any, context: Context) -> Reply:
        if type(input) is not str:
            resolve = with_full_paths if agent.reads_files else with_images
            input = resolve(input, self._folder)  # A copy, too.
        started = perf_counter()
        if agent.keeps_time:
            value = await agent(input, context)
        else:
            try:
                value = await call_within(self._suite.timeout_s, None, agent, input, context)
            except Overran:
                raise AgentFailure(f"timed out after {self._suite.timeout_s:g} s") from None
        latency_s = perf_counter() - started
        reply = as_reply(value, self._suite.audit, input)
        check_size(reply, self._suite.max_output_bytes)
        if reply.latency_s is None and not agent.recorded:
            reply.latency_s = round(latency_s, 6)
        if reply.usage and reply.usage.cost_usd is None and not agent.keeps_cost:
            from goldgate.providers.prices import priced_by_call

            reply.usage = priced_by_call(
                reply.usage, reply.usage_by_call, self._suite.prices, reply.model or ""
            )
        reply.usage_by_call = ()
        return reply

    def _without_reply(self, error: BaseException, number: int, latency_s: float) -> Trial:
        from goldgate.agents.faults import describe, is_outage

        if isinstance(error, asyncio.CancelledError):
            error = AgentFailure("it was cancelled")
        elif not isinstance(error, Exception | SystemExit | BaseExceptionGroup):
            # Such as a test runner's own, which says nothing of how the agent would have done.
            error = Unavailable(f"the agent was stopped by {describe(error)}")
        self._note_refusal(error)
        # What the agent got as far as, such as its trace, may come with its exception.
        so_far = getattr(error, "reply", None)
        try:
            reply = (
                as_reply(so_far, self._suite.audit) if isinstance(so_far, Reply) else Reply(None)
            )
        except AgentFailure:
            reply = Reply(None)
        reply.latency_s = round(latency_s, 6)
        trial = _trial(reply, number, None if is_outage(error) else 0.0, False, describe(error), [])
        trial.replied = False
        return trial

    def _note_refusal(self, error: BaseException) -> None:
        if isinstance(error, Refused):
            self.refusal = self.refusal or str(error)


def unanswered(number: int, error: str, score: float | None = None) -> Trial:
    """A trial that has no reply. Without a score, that is not the agent's fault."""
    trial = _trial(Reply(None), number, score, False, error, [])
    trial.replied = False
    return trial


def _recorded(outputs: Mapping[str | None, Mapping[str, int]], case: CaseScores) -> Recorded | None:
    if (counts := outputs.get(case.labels[0])) is None:
        return None
    trials = counts.get(case.id, 1)
    return Recorded(trials, trials)


def to_grade(
    case: GoldenExample, replies: Sequence[Reply]
) -> list[tuple[GoldenExample, Reply, int | None]]:
    """Each turn and then the whole, as the case that its checks see, its reply and its number."""
    if not case.turns and len(replies) == 1:
        return [(case, replies[0], None)]
    inputs = [turn.input for turn in case.turns] or [case.input]
    inputs += [reply.remarks[0].content for reply in replies[len(inputs) :]]

    def up_to(index: int) -> Any:
        """A check, and above all a judge, sees the conversation up to this turn."""
        said = [*_history(inputs, replies[:index]), {"role": "user", "content": inputs[index]}]
        return said if index else inputs[0]

    parts: list[tuple[GoldenExample, Reply, int | None]] = [
        (replace(case, input=up_to(index), expected=turn.expected), replies[index], index + 1)
        for index, turn in enumerate(case.turns)
    ]
    whole = whole_conversation(inputs, replies)
    return [*parts, (replace(case, input=up_to(len(replies) - 1)), whole, None)]


def _trial(
    reply: Reply,
    number: int,
    score: float | None,
    passed: bool,
    error: str | None,
    checks: list[CheckResult],
) -> Trial:
    return Trial(
        reply.output,
        reply.tool_calls,
        reply.usage,
        reply.trace,
        reply.prompt_audit,
        reply.model,
        reply.reasoning,
        reply.truncated,
        latency_s=reply.latency_s,
        documents=reply.documents,
        remarks=reply.remarks,
        first_token_s=reply.first_token_s,
        state=reply.state,
        diff=reply.diff,
        commands=reply.commands,
        text_doubt=reply.text_doubt,
        calls_doubt=reply.calls_doubt,
        number=number,
        score=score,
        passed=passed,
        error=error,
        checks=checks,
    )


def _history(inputs: Sequence[Any], replies: Sequence[Reply]) -> list[dict[str, Any]]:
    return [
        {"role": role, "content": content}
        for input, reply in zip(inputs, replies, strict=False)
        for role, content in (("user", deepcopy(input)), ("assistant", reply.text))
    ]


def _uuid_prefix() -> str:
    """All but the last group of a random UUID, since services often demand that shape."""
    digits = os.urandom(10).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[12:15]}-8{digits[15:18]}-"
