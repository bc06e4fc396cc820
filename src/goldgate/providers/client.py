"""The one model client, for agents, judges, skills and benchmarks."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import msgspec

from goldgate.errors import AgentFailure, Refused, Unavailable
from goldgate.providers import anthropic, ollama, openai_chat, openai_responses
from goldgate.providers.causes import status_within
from goldgate.providers.chat import Completion, Message, Question, assistant_message, text_of
from goldgate.providers.endpoints import NEWER_TOKEN_LIMIT, resolve
from goldgate.providers.faults import CutOff, Objection, Withheld, explain, objections
from goldgate.providers.prices import priced
from goldgate.providers.transport import Response, Transient, Transport
from goldgate.records import Reply
from goldgate.suite.spec import ModelSpec, Price
from goldgate.system.files.json import encode, plain
from goldgate.traces.endings import Ending, ending_of, finish_of
from goldgate.traces.reasoning import split_reasoning
from goldgate.traces.values import as_dict, decoded

_PROTOCOLS: dict[str, Any] = {
    "openai": openai_chat,
    "responses": openai_responses,
    "anthropic": anthropic,
    "ollama": ollama,
}
# What walking JSON of the wrong shape raises.
_MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


@dataclass(slots=True)
class Call:
    """This is a call in a suite with `replay`. Without a response, make it and fill that in."""

    response: Response | None = None
    refusal: str | None = None
    """This says why the call may not be made. The response is then an error with those words."""


class Recording(Protocol):
    """This records or replays the calls of the current trial."""

    @property
    def keeps_calls(self) -> bool:
        """Return True if every call has to be made, so that no cache may answer one."""

    def model_call(
        self, url: str, headers: Mapping[str, str], body: bytes, missing: str | None
    ) -> AbstractContextManager[Call]:
        """Open a call. `missing` says what a live one would lack, such as a key."""


recording: ContextVar[Recording | None] = ContextVar("recording", default=None)
"""Only the trials of a suite with `replay` set this."""

seed_offset: ContextVar[int] = ContextVar("seed_offset", default=0)
"""This is added to a model's `seed`, for trials that must not repeat one another."""


class _Wording(NamedTuple):
    """How a question is put to this server. Each refusal is met once, and then remembered."""

    protocol: str
    renamed: Mapping[str, str]
    schema_forms: tuple[str, ...]
    """Best first: in the protocol's field, as "any JSON" and words, or in words."""
    asks_for_reasoning: bool = True


class ModelClient:
    """This talks to one model.

    Messages have OpenAI's shape, whatever the provider's protocol.

    Building it raises InputError for wrong settings, and needs neither a key nor the network.
    """

    def __init__(
        self, spec: ModelSpec, *, timeout_s: float = 120, prices: Mapping[str, Price] | None = None
    ) -> None:
        self.spec = spec
        self.endpoint = resolve(spec)
        self._prices = prices or {}
        self._transport = Transport(
            timeout_s=timeout_s, retries=spec.retries, requests_per_minute=spec.requests_per_minute
        )
        protocol = self.endpoint.protocol
        forms: tuple[str, ...] = ("field", "json", "words")
        if protocol in ("anthropic", "ollama"):
            forms = ("field", "words")
        if protocol == "anthropic" and not self.endpoint.is_official:
            forms = ("both", "words")  # Ollama, for one, accepts the field and ignores it.
        self._wording = _Wording(protocol, self.endpoint.renamed, forms)
        self._first_wording = self._wording

    async def chat(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Mapping[str, Any]] = (),
        schema: Mapping[str, Any] | None = None,
        max_tokens: int | None = None,
        top_logprobs: int | None = None,
    ) -> Completion:
        """Return the model's next turn.

        The spec's `system`, `prompt` and `schema` are the caller's job.

        A tool is `{name, description, parameters}`, bare or in OpenAI's wrapper. A server may
        ignore `schema`, so validate the text. Raises Unavailable after retries; Refused for a wrong
        key, quota, model or setting; and the AgentFailures TimedOut and Rejected for this one call.
        `top_logprobs` asks Ollama for that many alternatives, at most 20, to each token.
        """
        seed = self.spec.seed
        if seed is not None and seed >= 0:  # A negative seed asks the server for a random one.
            seed += seed_offset.get()
        question = Question(
            model=self.endpoint.model,
            messages=messages,
            tools=[tool.get("function", tool) for tool in tools],
            schema=schema,
            temperature=self.spec.temperature,
            seed=seed,
            max_tokens=max_tokens or self.spec.max_tokens,
            num_ctx=self.spec.num_ctx,
            top_logprobs=top_logprobs,
        )
        recorder = recording.get()
        if recorder:
            completion = await self._ask_through(recorder, question)
        else:
            completion = await self._ask(question, Call())
        if completion.withheld:
            raise Withheld(completion)
        self._check_default_limit(question, completion)
        return completion

    async def _ask(self, question: Question, call: Call) -> Completion:
        """Ask until the server accepts a wording. The call is left with the last response."""
        if self.endpoint.missing:
            raise Refused(f"cannot call {self.spec.model}: {self.endpoint.missing}")

        def read(wording: _Wording, response: Response) -> Completion | None:
            call.response = response
            return self._read(question, wording, response)

        completion = None
        while completion is None:
            wording = self._wording
            call.response = None
            completion = await self._transport.exchange(
                "POST",
                self.endpoint.url(_PROTOCOLS[wording.protocol].PATH),
                partial(read, wording),
                headers=self.endpoint.headers,
                body=encode(self._write(question, wording)),
            )
        return completion

    async def _ask_through(self, recorder: Recording, question: Question) -> Completion:
        """Record or replay the question in its first wording, which no earlier call affects."""
        wording = self._first_wording
        url = self.endpoint.url(_PROTOCOLS[wording.protocol].PATH)
        body = encode(self._write(question, wording))
        with recorder.model_call(url, self.endpoint.headers, body, self.endpoint.missing) as call:
            if call.response is None:
                return await self._ask(question, call)
        if call.refusal:
            raise Unavailable(f"cannot call {self.spec.model}: {call.refusal}")
        if as_dict(decoded(call.response.text)).get("object") == "response":
            wording = wording._replace(protocol="responses")
        completion = self._read(question, wording, call.response)
        if completion is None:
            raise explain(call.response, self.endpoint)
        return completion

    async def digest(self) -> str | None:
        """The hash of the weights behind an Ollama model's name. None where it cannot be had."""
        if self.endpoint.protocol != "ollama":
            return None
        name = self.endpoint.model.lower()
        try:
            listing = await self._transport.request(
                "GET", self.endpoint.url("/api/tags"), headers=self.endpoint.headers, retries=0
            )
            models = json.loads(listing.body)["models"]
            digests = {each["name"].lower(): str(each["digest"]) for each in models}
        except (Unavailable, AgentFailure, ValueError, LookupError, TypeError, AttributeError):
            return None
        return digests.get(name) or digests.get(f"{name}:latest")

    async def close(self) -> None:
        await self._transport.close()

    def _write(self, question: Question, wording: _Wording) -> dict[str, Any]:
        form = wording.schema_forms[0] if question.schema is not None else None
        try:
            if form in ("both", "json", "words"):
                question = _with_schema_in_words(question, keep_field=form == "both")
            body: dict[str, Any] = _PROTOCOLS[wording.protocol].write(question)
        except _MISSHAPEN as error:
            raise Unavailable(
                "the messages are not in OpenAI's shape; give each a `role`, and a `content` "
                "that is text or a list of parts"
            ) from error
        if not wording.asks_for_reasoning:
            body.pop("include", None)
        for ours, theirs in wording.renamed.items():
            if ours in body:
                body[theirs] = body.pop(ours)
        more = {"response_format": {"type": "json_object"}} if form == "json" else {}
        more |= self.spec.extra_body
        is_responses = wording.protocol == "responses"
        extras = openai_responses.translate(more) if is_responses else more.items()
        for key, extra in extras:
            both_mappings = isinstance(extra, dict) and isinstance(body.get(key), dict)
            body[key] = body[key] | extra if both_mappings else extra
        return body

    def _reworded(self, question: Question, tried: _Wording, refused: set[Objection]) -> _Wording:
        """Another way to ask for the same thing, or the same one where there is none."""
        is_chat = tried.protocol == "openai"
        if Objection.CHAT_COMPLETIONS in refused and is_chat and not self.spec.api:
            return tried._replace(protocol="responses")
        if Objection.OLDER_TOKEN_LIMIT in refused and is_chat and question.max_tokens:
            return tried._replace(renamed={**tried.renamed, **NEWER_TOKEN_LIMIT})
        if Objection.ENCRYPTED_REASONING in refused:
            return tried._replace(asks_for_reasoning=False)
        if Objection.SCHEMA in refused and question.schema is not None:
            return tried._replace(schema_forms=tried.schema_forms[1:] or tried.schema_forms)
        return tried

    def _read(self, question: Question, wording: _Wording, response: Response) -> Completion | None:
        """None where the question is to be asked again, in another wording."""
        if response.status != 200:
            if (better := self._reworded(question, wording, objections(response))) != wording:
                if self._wording is wording:  # Or else a call beside this one has moved on.
                    self._wording = better
                return None
            if not isinstance(fault := explain(response, self.endpoint), CutOff):
                raise fault
            return Completion(
                text="",
                message=assistant_message("", ()),
                model=self.endpoint.model,
                truncated=True,
                latency_s=response.elapsed_s,
            )
        try:
            reply = _decode(response)
            if error := reply.get("error") or _choice_error(reply):
                # The rest of a reply repeats the request, whose words say nothing of the fault.
                if isinstance(error, dict):
                    response = msgspec.structs.replace(response, body=encode({"error": error}))
                raise explain(response, self.endpoint, status_within(error))
            completion: Completion = _PROTOCOLS[wording.protocol].read(reply)
        except _MISSHAPEN:
            kind = f"not a chat reply in the {wording.protocol} protocol"
            raise Transient(f"{response.describe()}; that is {kind}") from None
        completion.text, thought = split_reasoning(completion.text)
        completion.reasoning = completion.reasoning or thought
        completion.model = str(reply.get("model") or self.endpoint.model)
        completion.latency_s = response.elapsed_s
        if usage := completion.usage:
            completion.usage = priced(usage, self._prices, completion.model, self.endpoint)
        return completion

    def _check_default_limit(self, question: Question, completion: Completion) -> None:
        """A limit that goldgate chose must not count against the model."""
        is_stated = question.max_tokens or "max_tokens" in self.spec.extra_body
        if self.endpoint.protocol != "anthropic" or is_stated or not completion.truncated:
            return
        if not (completion.text or completion.tool_calls):
            error = Unavailable(
                f"the model used up the default of {anthropic.DEFAULT_MAX_TOKENS:,} tokens "
                "on thinking, before it answered; set a higher `max_tokens`"
            )
            error.reply = Reply("", usage=completion.usage, model=completion.model, truncated=True)
            raise error


def _decode(response: Response) -> Any:
    try:
        return msgspec.json.decode(response.body)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # A reply that is cut inside a character has a lone surrogate or a stray byte.
        return plain(json.loads(response.text))


def _choice_error(reply: dict[str, Any]) -> Any:
    """OpenRouter, Mistral and DeepSeek report a failure in mid-reply there, under HTTP 200."""
    choice = (reply.get("choices") or [{}])[0]
    return choice.get("error") or ending_of(finish_of(choice)) is Ending.BROKEN


def _with_schema_in_words(question: Question, keep_field: bool) -> Question:
    """The question with its schema in the system message, for a server that takes no schema."""
    request = f"Reply with only JSON that fits this JSON Schema: {json.dumps(question.schema)}"
    first, *rest = question.messages
    if first["role"] == "system":
        request = f"{text_of(first.get('content'))}\n\n{request}"
    else:
        rest.insert(0, first)
    messages = [{"role": "system", "content": request}, *rest]
    schema = question.schema if keep_field else None
    return msgspec.structs.replace(question, messages=messages, schema=schema)
