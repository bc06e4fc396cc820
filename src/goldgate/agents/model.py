"""A model and a prompt as the agent under test."""

from typing import Any

import msgspec

from goldgate.agents.agent import Agent
from goldgate.errors import InputError
from goldgate.providers.chat import Message
from goldgate.providers.client import ModelClient
from goldgate.providers.templates import as_text, fill_text, is_message_list, placeholders
from goldgate.records import Context, Reply
from goldgate.suite.spec import ModelSpec, with_prompts_read
from goldgate.suite.suite import Suite

_CARRY_THE_CASE = {"input", "messages", "metadata"}


class ModelAgent(Agent):
    """One call a turn. Tools are offered and the calls reported, but none is run."""

    keeps_time = True
    keeps_cost = True
    reads_files = False

    def __init__(self, spec: ModelSpec, suite: Suite) -> None:
        spec = with_prompts_read(spec, suite.folder)
        _check(spec)
        self._spec = spec
        self._prompt_retells = bool(placeholders(spec.prompt) & {"history", "messages"})
        self._client = ModelClient(spec, timeout_s=suite.timeout_s, prices=suite.prices)

    async def __call__(self, input: Any, context: Context) -> Reply:
        spec = self._spec
        messages = self.messages(input, context)
        completion = await self._client.chat(messages, tools=spec.tools, schema=spec.schema)
        return completion.as_reply()

    def messages(self, input: Any, context: Context) -> list[Message]:
        """What the model is sent. Earlier turns are worded just as they were when it got them."""
        messages: list[Message] = []
        if system := self._spec.system:
            messages.append({"role": "system", "content": fill_text(system, input, context)})
        if self._prompt_retells:
            content = fill_text(self._spec.prompt or "", input, context)
            return [*messages, {"role": "user", "content": content}]
        for index, earlier in enumerate(context.history):
            if earlier["role"] == "user":
                then = msgspec.structs.replace(context, turn=index // 2 + 1)
                messages += self._turn(earlier["content"], then)
            else:
                messages.append(earlier)
        return messages + self._turn(input, context)

    async def close(self) -> None:
        await self._client.close()

    def _turn(self, input: Any, context: Context) -> list[Message]:
        """A list of messages goes as it is, except that the prompt wraps its last question."""
        prompt = self._spec.prompt
        before: list[Message] = []
        if is_message_list(input):
            *before, last = input
            if not (prompt and last["role"] == "user" and isinstance(last.get("content"), str)):
                return [*before, last]
            input = last["content"]
        parts = input if isinstance(input, list) else [input]
        if images := [part for part in parts if _is_image(part)]:
            input = "\n".join(as_text(_words(part)) for part in parts if not _is_image(part))
        text = fill_text(prompt, input, context) if prompt else as_text(input)
        words = [{"type": "text", "text": text}] if text else []
        return [*before, {"role": "user", "content": [*words, *images] if images else text}]


def _is_image(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "image_url" and "image_url" in part


def _words(part: Any) -> Any:
    return part.get("text", "") if isinstance(part, dict) and part.get("type") == "text" else part


def _check(spec: ModelSpec) -> None:
    used = placeholders([spec.system, spec.prompt])
    if spec.prompt and not used & _CARRY_THE_CASE:
        fix = "put {{input}} where the case's input goes, or give these words as `system`"
        raise InputError("the `prompt` has no {{input}}, so every case would ask the same", fix)
    if spec.schema is not None:
        from goldgate.checks.schemas import Schemas

        try:
            Schemas().prepare(spec.schema)
        except InputError as error:
            raise InputError(f"`schema`: {error.cause}", error.fix) from error
    for tool in spec.tools:
        function = tool.get("function", tool)
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            fix = "write each as {name, description, parameters}"
            raise InputError("one of the `tools` has no `name`", fix)
