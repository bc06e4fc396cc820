"""One question to an Ollama model: timed, metered, and handed to a fallback model when slow."""

import asyncio
import logging
import time
from collections.abc import Awaitable
from typing import Any, Literal, TypeVar

from msgspec import Struct, to_builtins

from goldgate.agents.agent import Agent
from goldgate.bench.energy import Energy, EnergyMeter
from goldgate.bench.logprobs import ALTERNATIVES, answer_logprobs
from goldgate.bench.prompting import Messages, Prompter, read_answer
from goldgate.bench.tasks import CALIBRATED, Label
from goldgate.errors import AgentFailure, Refused, Unavailable
from goldgate.providers.client import ModelClient
from goldgate.providers.faults import Unexplained
from goldgate.records import Context, Reply
from goldgate.suite.spec import ModelSpec
from goldgate.system.user_code import run_blocking

DEFAULT_MODELS = ("llama3.1:8b", "mistral:7b")
FALLBACK_MODEL = "phi3.5:3.8b"
FALLBACK_AFTER_S = 60.0
PATIENCE_S = 1800.0
"""How long a call may take where no fallback is waiting."""

# The schema keeps answers short. This leaves room for a model that thinks first.
_MAX_TOKENS = 1024
_CONTEXT_TOKENS = 8192
_LISTING_S = 30

T = TypeVar("T")
Status = Literal["ok", "unreadable", "timeout", "error"]

log = logging.getLogger("goldgate.bench")


class Attempt(Struct):
    """One model's go at one issue. Unless `status` is ok, `predicted` is the task's default."""

    model: str
    status: Status
    predicted: Label
    raw_response: str
    latency_s: float
    energy: Energy
    logprobs: dict[str, float] | None = None
    """Of each answer, for the `calibrated` strategy."""
    confidence: float | None = None


class Predictor(Agent):
    """Its input is the prompt itself, so a stored run shows exactly what the model was sent."""

    keeps_time = True

    def __init__(
        self,
        prompter: Prompter,
        meter: EnergyMeter,
        model: str,
        *,
        seed: int,
        fallback: str | None,
        fallback_after_s: float,
    ) -> None:
        self._prompter = prompter
        self._meter = meter
        self._model = model
        self._seed = seed
        self._calibrated = prompter.strategy == CALIBRATED
        # One model's calibration says nothing of another's answers.
        self._fallback = None if fallback == model or self._calibrated else fallback
        self._fallback_after_s = fallback_after_s
        self._clients: dict[str, ModelClient] = {}

    async def __call__(self, input: Any, context: Context) -> Reply:
        attempts = await self.ask(input)
        last = attempts[-1]
        return Reply(last.predicted, model=last.model, trace={"attempts": to_builtins(attempts)})

    async def ask(self, messages: Messages) -> list[Attempt]:
        """The model's attempt, and after it the fallback's, where the model took too long."""
        if self._fallback is None:
            return [await self._attempt(self._model, messages, PATIENCE_S)]
        first = await self._attempt(self._model, messages, self._fallback_after_s)
        if first.status != "timeout":
            return [first]
        try:
            return [first, await self._attempt(self._fallback, messages, PATIENCE_S)]
        except Refused as refusal:
            log.warning("No fallback, so %s is waited for: %s", self._model, refusal)
            self._fallback = None
            return await self.ask(messages)

    def during(self, work: Awaitable[T]) -> T:
        """Wait for work that asks this predictor. Its connections end with the event loop."""

        async def then_close() -> T:
            try:
                return await work
            finally:
                await self.close()

        return run_blocking(then_close())

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()

    async def _attempt(self, model: str, messages: Messages, limit_s: float) -> Attempt:
        task, client = self._prompter.task, self._client(model)
        schema, alternatives = self._prompter.schema, ALTERNATIVES if self._calibrated else None
        status: Status = "unreadable"
        with self._meter.measure() as energy:
            started = time.perf_counter()
            try:
                async with asyncio.timeout(limit_s):
                    reply = await client.chat(messages, schema=schema, top_logprobs=alternatives)
                text = reply.text
            except TimeoutError:
                status, text = "timeout", f"no answer in {limit_s:g} s"
            except Unexplained as error:  # The model never saw the issue, so it is not to blame.
                raise Unavailable(str(error)) from error
            except AgentFailure as failure:
                status, text = "error", str(failure)
            latency_s = time.perf_counter() - started
        answer = read_answer(task, text) if status == "unreadable" else None
        if answer is not None:
            logprobs = answer_logprobs(task, answer, reply.logprobs)
            if self._calibrated and logprobs is None:
                raise Refused(
                    f"the server gave no log-probabilities for {model}, and `{CALIBRATED}` needs "
                    "them; update Ollama, or choose another strategy"
                )
            return Attempt(model, "ok", answer, text, latency_s, energy, logprobs)
        log.warning(
            "%s gave no valid answer, which counts as %s: %r", model, task.unreadable, text[:120]
        )
        return Attempt(model, status, task.unreadable, text, latency_s, energy)

    def _client(self, model: str) -> ModelClient:
        if model not in self._clients:
            self._clients[model] = _connect(model, self._seed, PATIENCE_S)
        return self._clients[model]


def model_digest(model: str) -> str | None:
    """The hash of the weights behind the name. None where the server does not tell."""

    async def ask() -> str | None:
        client = _connect(model, 0, _LISTING_S)
        try:
            return await client.digest()
        finally:
            await client.close()

    return run_blocking(ask())


def _connect(model: str, seed: int, timeout_s: float) -> ModelClient:
    spec = ModelSpec(
        model=f"ollama/{model.removeprefix('ollama/')}",
        temperature=0,
        seed=seed,
        max_tokens=_MAX_TOKENS,
        num_ctx=_CONTEXT_TOKENS,
    )
    return ModelClient(spec, timeout_s=timeout_s)
