"""One call to a model, in the same terms whatever the protocol."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from goldgate.records import Remark, Reply, ToolCall, Usage
from goldgate.traces.endings import Ending, ending_of
from goldgate.traces.messages import read_response

Message = dict[str, Any]
"""OpenAI's shape: `role` and `content`, with `tool_calls` or `tool_call_id` where they apply."""


class Question(Struct, kw_only=True):
    """What a protocol puts in a request. A setting that is None is not sent."""

    model: str
    messages: Sequence[Message]
    tools: Sequence[Mapping[str, Any]] = ()
    """Each is `{name, description, parameters}`."""
    schema: Mapping[str, Any] | None = None
    temperature: float | None = None
    seed: int | None = None
    max_tokens: int | None = None
    num_ctx: int | None = None
    top_logprobs: int | None = None


class TokenChoice(Struct):
    """A generated token, and the likeliest ones for its place, with natural-log probabilities."""

    token: str
    logprob: float
    top_logprobs: Sequence["TokenChoice"] = ()


class RequestedCall(Struct):
    """A tool call that the model asks for. `arguments` stays text where it is not valid JSON."""

    id: str
    name: str
    arguments: Any

    @property
    def object(self) -> dict[str, Any]:
        """The arguments, for a protocol that takes nothing but an object."""
        return self.arguments if isinstance(self.arguments, dict) else {}

    def result(self, content: str) -> Message:
        """The message that answers this call."""
        return {"role": "tool", "tool_call_id": self.id, "content": content}

    def as_openai(self) -> dict[str, Any]:
        text = self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)
        function = {"name": self.name, "arguments": text}
        return {"id": self.id, "type": "function", "function": function}


class Completion(Struct, kw_only=True):
    text: str
    message: Message
    """The assistant's turn, to append to the conversation as it is."""
    reasoning: str | None = None
    tool_calls: Sequence[RequestedCall] = ()
    usage: Usage | None = None
    model: str = ""
    """The id that the provider returned, or else the one that was asked for."""
    truncated: bool = False
    withheld: str | None = None
    """The provider's word for why it stopped the reply, where that was not the model's choice."""
    latency_s: float = 0.0
    made_calls: Sequence[ToolCall] = ()
    """These are the `tool_calls`, together with the calls that the provider ran itself."""
    commentary: str = ""
    """This is what the model told the user on the way to its answer."""
    text_doubt: str | None = None
    calls_doubt: str | None = None
    logprobs: Sequence[TokenChoice] = ()
    """One for each generated token, in order. Empty unless they were asked for and given."""

    def as_reply(self) -> Reply:
        reply = Reply(
            self.text,
            list(self.made_calls),
            self.usage,
            model=self.model,
            reasoning=self.reasoning,
            truncated=self.truncated,
            latency_s=self.latency_s,
            text_doubt=self.text_doubt,
            calls_doubt=self.calls_doubt,
        )
        if self.commentary:
            reply.remarks = [Remark("assistant", self.commentary)]
        return reply


def read_completion(reply: dict[str, Any]) -> Completion:
    """Read a reply of any protocol as others' responses are read. Raise ValueError if it is none.

    Each protocol adds its token counts, and what it needs back in the next request.
    """
    said = read_response(reply)
    if said is None or ending_of(said.finish) is Ending.BROKEN:
        raise ValueError("no reply")
    requested = []
    for call in said.calls:
        if not call.is_hosted:
            arguments = {} if call.arguments is None else call.arguments
            requested.append(RequestedCall(call.id or _new_id(), call.name, arguments))
    completion = Completion(
        text=said.text,
        message=assistant_message(said.text, requested),
        reasoning=said.reasoning or None,
        tool_calls=requested,
        truncated=ending_of(said.finish) is Ending.CUT_OFF,
        made_calls=[call.as_tool_call() for call in said.calls],
        commentary=said.commentary,
        text_doubt=said.text_doubt,
        calls_doubt=said.calls_doubt,
    )
    # A prompt that fills the context leaves no room for a first word, whatever the limit is.
    had_no_room = said.finish == "model_context_window_exceeded" and not said.text
    if had_no_room or ending_of(said.finish) is Ending.WITHHELD:
        completion.withheld = said.finish
    return completion


def assistant_message(text: str, calls: Sequence[RequestedCall]) -> Message:
    message: Message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [call.as_openai() for call in calls]
    return message


def calls_in(message: Mapping[str, Any]) -> list[RequestedCall]:
    """Return the calls of a message that is about to be sent. One that has no id is given one."""
    calls = []
    for call in message.get("tool_calls") or ():
        function = call.get("function") or call
        arguments = function.get("arguments") or {}
        if isinstance(arguments, str):
            try:
                arguments = json.loads(arguments)
            except (ValueError, RecursionError):
                arguments = function["arguments"]
        calls.append(RequestedCall(call.get("id") or _new_id(), str(function["name"]), arguments))
    return calls


def text_of(content: Any) -> str:
    """A message's text, whether its content is text or a list of parts."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise TypeError("a message's content is neither text nor a list of parts")
    return "".join(part if isinstance(part, str) else part.get("text") or "" for part in content)


def tokens(counts: Mapping[str, Any], name: str) -> int:
    """A count from a reply. One that no call could have used makes the reply malformed."""
    count = int(counts.get(name) or 0)
    if not 0 <= count < 2**31:
        raise ValueError(name)
    return count


def inline_image(part: Mapping[str, Any]) -> tuple[str, str] | None:
    """The media type and base64 data of an `image_url` part that holds a `data:` URL."""
    found = re.match(r"data:([^;,]+);base64,", url := image_url(part))
    return (found[1], url[found.end() :]) if found else None


def image_url(part: Mapping[str, Any]) -> str:
    image = part["image_url"]
    return str(image["url"] if isinstance(image, dict) else image)


def _new_id() -> str:
    from secrets import token_hex

    return token_hex(5)[:9]  # Mistral takes nine letters or digits, and the others take anything.
