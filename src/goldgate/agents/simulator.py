"""The simulated user, who answers the agent. It is given the talk so far, and never `expected`."""

import inspect
import re
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any, Protocol

from goldgate.errors import AgentFailure, InputError, Refused, Unavailable
from goldgate.records import Usage
from goldgate.suite.spec import SimulatorSpec, with_prompts_read
from goldgate.suite.suite import Suite, load_function
from goldgate.system.user_code import SIMULATOR, ThreadPool, call_helper
from goldgate.traces.transcript import END

_ENDS = re.compile(r"\[\s*END\s*\]|^\W*END\W*$")
_ROLE = (
    "You play a person who is talking to an AI agent. Write only that person's next message, in "
    "a sentence or two, and never the agent's part. Give a fact when the agent asks for it. If "
    "you are asked for something that is not below, say that you do not know. Once your goal is "
    f"met, or the agent has made clear that it cannot be, reply with {END} and nothing else, "
    f"not even thanks. Never add {END} to a message that the agent has yet to act on."
)
# Some providers refuse a conversation that the model itself opens.
_GREETING = {"role": "user", "content": "Hello. How can I help?"}
_Messages = Sequence[dict[str, Any]]


class Simulator(Protocol):
    async def reply(self, user: dict[str, Any], messages: _Messages, spent: list[Usage]) -> Any:
        """Return the user's next message, or None to end the conversation.

        A message that ends in `END` is the user's last. An empty one is a model's silence. Any
        fault raises Unavailable.
        """

    async def close(self) -> None: ...


def simulator_of(spec: SimulatorSpec, suite: Suite) -> Simulator:
    try:
        return _Function(spec.python, suite) if spec.python else _Model(spec, suite)
    except InputError as error:
        raise suite.place(error, "simulator") from error


class _Function:
    def __init__(self, target: str, suite: Suite) -> None:
        function = load_function(suite, target)
        try:
            inspect.signature(function).bind("user", "messages")
        except TypeError as error:
            fix = "define it as (user, messages), returning the next message or None"
            raise InputError(f"`{target}` cannot be the simulator: {error}", fix) from error
        self._threads = ThreadPool()
        is_async = inspect.iscoroutinefunction(function)
        self._function = function if is_async else partial(self._threads.call, function)
        self._timeout_s = suite.timeout_s

    async def reply(self, user: dict[str, Any], messages: _Messages, spent: list[Usage]) -> Any:
        arguments = deepcopy((user, messages))
        said = await call_helper(self._timeout_s, SIMULATOR, self._function, *arguments)
        if said is not None and not (isinstance(said, str) and said.strip()):
            raise Unavailable(f"{SIMULATOR} returned {said!r:.60}; return a message, or None")
        return said

    async def close(self) -> None:
        self._threads.close()


class _Model:
    def __init__(self, spec: SimulatorSpec, suite: Suite) -> None:
        from goldgate.providers.client import ModelClient

        self._spec = with_prompts_read(spec, suite.folder)
        self._client = ModelClient(self._spec, timeout_s=suite.timeout_s, prices=suite.prices)

    async def reply(self, user: dict[str, Any], messages: _Messages, spent: list[Usage]) -> Any:
        from goldgate.providers.templates import as_text

        about = [f"Your {key}: {as_text(each)}" for key, each in user.items() if key != "max_turns"]
        system = "\n\n".join(filter(None, [_ROLE, self._spec.system, "\n".join(about)]))
        turned = [
            {
                "role": "assistant" if each["role"] == "user" else "user",
                "content": as_text(each["content"]).strip() or "(silence)",
            }
            for each in messages
        ]
        try:
            said = await self._client.chat(
                [{"role": "system", "content": system}, _GREETING, *turned]
            )
        except Refused as error:
            raise Refused(f"{SIMULATOR}: {error}") from error
        except (AgentFailure, Unavailable) as error:
            spent += filter(None, [error.reply and error.reply.usage])
            raise Unavailable(f"{SIMULATOR} failed: {error}") from error
        spent += filter(None, [said.usage])
        text = _ENDS.sub("", said.text).strip()
        if _ENDS.search(said.text):
            # Models often confirm and leave in one breath, and the agent must hear the answer.
            has_words = any(character.isalnum() for character in text)
            return f"{text} {END}" if has_words else None
        if said.truncated:
            raise Unavailable(f"{SIMULATOR} was cut off; raise its `max_tokens`")
        return text

    async def close(self) -> None:
        await self._client.close()
