"""The one model client, for agents, judges, skills and benchmarks."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from goldgate.errors import AgentFailure, Refused, Unavailable
from goldgate.providers import anthropic, ollama, openai_chat
from goldgate.providers.chat import Completion, Message, Question, text_of
from goldgate.providers.endpoints import NEWER_TOKEN_LIMIT, resolve
from goldgate.providers.faults import Rejected, Unsupported, Withheld, explain
from goldgate.providers.transport import Response, Transient, Transport
from goldgate.suite.model_spec import ModelSpec, Price, price_of
from goldgate.system.files.json import encode, plain
from goldgate.traces.reasoning import split_reasoning

_PROTOCOLS: dict[str, Any] = {"openai": openai_chat, "anthropic": anthropic, "ollama": ollama}
# How a schema is sent, best first: in the protocol's field, as "any JSON" and words, or in words.
_SCHEMA_FORMS = {
    "openai": ("field", "json", "words"),
    "anthropic": ("field", "words"),
    "ollama": ("field", "words"),
}
_WANTS_NEWER_NAME = re.compile(r"[Uu]se \W?max_completion_tokens")
_ABOUT_SCHEMA = re.compile(r"response_format|json_schema|json_object|output_config|output format")
# What walking JSON of the wrong shape raises.
_MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_BROKEN_OFF = ("error", "insufficient_system_resource", "aborted")


class ModelClient:
    """Talks to one model. Messages have OpenAI's shape, whatever the provider's protocol.

    Building it raises InputError for wrong settings, and needs neither a key nor the network.
    """

    def __init__(
        self, spec: ModelSpec, *, timeout_s: float = 120, prices: Mapping[str, Price] | None = None
    ) -> None:
        self.spec = spec
        self.endpoint = resolve(spec)
        self._prices = prices or {}
        self._protocol = _PROTOCOLS[self.endpoint.protocol]
        self._url = self.endpoint.url(self._protocol.PATH)
        self._transport = Transport(
            timeout_s=timeout_s, retries=spec.retries, requests_per_minute=spec.requests_per_minute
        )
        # What the server turns out to take. Each refusal is paid for once, and then remembered.
        self._renamed = self.endpoint.renamed
        self._schema_forms = list(_SCHEMA_FORMS[self.endpoint.protocol])
        if self.endpoint.protocol == "anthropic" and not self.endpoint.is_official:
            self._schema_forms[0] = "both"  # Ollama, for one, accepts the field and ignores it.

    async def chat(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Mapping[str, Any]] = (),
        schema: Mapping[str, Any] | None = None,
        max_tokens: int | None = None,
        top_logprobs: int | None = None,
    ) -> Completion:
        """The model's next turn. The spec's `system`, `prompt` and `schema` are the caller's job.

        A tool is `{name, description, parameters}`, bare or in OpenAI's wrapper. A server may
        ignore `schema`, so validate the text. Raises Unavailable after retries; Refused for a wrong
        key, quota, model or setting; and the AgentFailures TimedOut and Rejected for this one call.
        `top_logprobs` asks Ollama for that many alternatives, at most 20, to each token.
        """
        if self.endpoint.missing:
            raise Refused(f"cannot call {self.spec.model}: {self.endpoint.missing}")
        question = Question(
            model=self.endpoint.model,
            messages=messages,
            tools=[tool.get("function", tool) for tool in tools],
            schema=schema,
            temperature=self.spec.temperature,
            seed=self.spec.seed,
            max_tokens=max_tokens or self.spec.max_tokens,
            num_ctx=self.spec.num_ctx,
            top_logprobs=top_logprobs,
        )
        while True:
            form = self._schema_forms[0] if schema is not None else None
            body = self._write(question, form)
            try:
                completion = await self._transport.exchange(
                    "POST", self._url, self._read, headers=self.endpoint.headers, body=encode(body)
                )
            except (Rejected, Unsupported) as error:
                if not self._concede(str(error), body, form):
                    raise
            else:
                if completion.withheld:
                    raise Withheld(completion)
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

    def _write(self, question: Question, form: str | None) -> dict[str, Any]:
        try:
            if form in ("both", "json", "words"):
                question = _with_schema_in_words(question, keep_field=form == "both")
            body: dict[str, Any] = self._protocol.write(question)
        except _MISSHAPEN as error:
            raise Unavailable(
                "the messages are not in OpenAI's shape; give each a `role`, and a `content` "
                "that is text or a list of parts"
            ) from error
        if form == "json":
            body["response_format"] = {"type": "json_object"}
        for ours, theirs in self._renamed.items():
            if ours in body:
                body[theirs] = body.pop(ours)
        for key, extra in self.spec.extra_body.items():
            both_mappings = isinstance(extra, dict) and isinstance(body.get(key), dict)
            body[key] = body[key] | extra if both_mappings else extra
        return body

    def _concede(self, refusal: str, body: dict[str, Any], form: str | None) -> bool:
        """Find another way to ask for the same thing. False where there is none."""
        sent_older_name = "max_tokens" in body and "max_tokens" not in self.spec.extra_body
        if sent_older_name and _WANTS_NEWER_NAME.search(refusal):
            self._renamed = {**self._renamed, **NEWER_TOKEN_LIMIT}
            return True
        if form not in (None, "words") and _ABOUT_SCHEMA.search(refusal):
            self._schema_forms = [each for each in self._schema_forms if each != form]
            return True
        return False

    def _read(self, response: Response) -> Completion:
        if response.status != 200:
            raise explain(response, self.endpoint)
        try:
            reply = _decode(response)
            if error := reply.get("error") or _choice_error(reply):
                code = error.get("code") if isinstance(error, dict) else None
                raise explain(response, self.endpoint, code if type(code) is int else 500)
            completion: Completion = self._protocol.read(reply)
        except _MISSHAPEN:
            kind = f"not a chat reply in the {self.endpoint.protocol} protocol"
            raise Transient(f"{response.describe()}; that is {kind}") from None
        completion.text, thought = split_reasoning(completion.text)
        completion.reasoning = completion.reasoning or thought
        completion.model = str(reply.get("model") or self.endpoint.model)
        completion.latency_s = response.elapsed_s
        if (usage := completion.usage) and self._prices:
            price = price_of(self._prices, self.spec.model, completion.model)
            if price:
                counts = usage.input_tokens, usage.output_tokens, completion.cached_tokens
                usage.cost_usd = price.cost(*counts)
        return completion


def _decode(response: Response) -> Any:
    try:
        return msgspec.json.decode(response.body)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # A reply that is cut inside a character has a lone surrogate or a stray byte.
        return plain(json.loads(response.text))


def _choice_error(reply: dict[str, Any]) -> Any:
    """OpenRouter, Mistral and DeepSeek report a failure in mid-reply there, under HTTP 200."""
    choice = (reply.get("choices") or [{}])[0]
    return choice.get("error") or choice.get("finish_reason") in _BROKEN_OFF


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
