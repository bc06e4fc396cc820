"""The process behind `isolation: process`. It reads a call from a line, and answers on a line."""

import asyncio
import inspect
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from goldgate.agents.faults import describe, is_outage
from goldgate.agents.function import takes_context
from goldgate.agents.replies import as_reply, check_size
from goldgate.errors import InputError
from goldgate.records import Context, Reply
from goldgate.system.files.json import encode
from goldgate.system.processes import kill_group
from goldgate.system.user_code import enter_users_directory, import_callable


class Answer(msgspec.Struct):
    reply: Reply | None = None
    error: str | None = None
    outage: bool = False
    refusal: tuple[str, str, str | None, int | None] | None = None
    """The arguments of the InputError that importing the agent gave."""


def serve(target: str, folder: Path, max_output_bytes: int) -> None:
    # The agent may print, or read standard input, so the conversation moves off both.
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()

    def send(answer: Answer) -> None:
        answers.write(encode(answer) + b"\n")
        answers.flush()

    try:
        function = import_callable(target, folder)
        wants_context = takes_context(function)
    except InputError as error:
        file = str(error.file) if error.file else None
        send(Answer(refusal=(error.cause, error.fix, file, error.line)))
        return
    enter_users_directory(folder)
    send(Answer())
    loop = asyncio.new_event_loop()
    for line in calls:
        input, context = msgspec.json.decode(line, type=tuple[Any, Context])
        options = {"context": context} if wants_context else {}
        send(_call(function, input, options, loop, max_output_bytes))


def _call(
    function: Callable[..., Any],
    input: Any,
    options: dict[str, Any],
    loop: asyncio.AbstractEventLoop,
    max_output_bytes: int,
) -> Answer:
    try:
        started = time.perf_counter()
        value = function(input, **options)
        if inspect.isawaitable(value):
            value = loop.run_until_complete(value)
        latency_s = time.perf_counter() - started
        reply = as_reply(value, asked=input)
        check_size(reply, max_output_bytes)
    except BaseException as error:
        partial = getattr(error, "reply", None)
        kept = partial if isinstance(partial, Reply) else None
        return Answer(kept, describe(error), is_outage(error))
    if reply.latency_s is None:
        reply.latency_s = latency_s
    return Answer(reply)


def _end_with_parent(parent: int) -> None:
    """A run that is killed outright must not leave a hung agent behind."""
    while os.getppid() == parent:
        time.sleep(1)
    kill_group(os.getpid())


if __name__ == "__main__":
    serve(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
