"""Whose fault an exception from the user's agent is, and how to say it in one line."""

import errno
import re
import socket
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from goldgate.errors import AgentFailure, Unavailable
from goldgate.providers.causes import (
    OUTAGE_CLASSES,
    OUTAGE_STATUSES,
    SDK_GAVE_UP,
    Cause,
    classify,
    is_aws_outage,
    status_within,
    words_of,
)
from goldgate.system.user_code import Raised

_NO_ROUTE = {errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH}
_MODEL_PACKAGES = re.compile(
    r"anthropic|botocore|cohere|google|groq|litellm|mistralai|ollama|openai|openrouter"
    r"|pydantic_ai|langchain_(?!core|community)\w+"
)
_HTTP_PACKAGES = re.compile(r"aiohttp|httpcore2?|httpx2?|requests|urllib3?")
_PLACED = re.compile(r"([\w.]+)(?::.*)? \(([^()\n]+:\d+)\)", re.DOTALL)
_EXCEPTION = re.compile(r"^\s*(?:.*: )?([\w.]*(?:Error|Exception))(?::|$)", re.MULTILINE)
_PYTHON_FRAME = re.compile(r'File "(?:[^"]*[/\\])?([^"/\\]+)", line (\d+)')
_OTHER_FRAME = re.compile(r"\b([\w-]+\.[a-z]{1,4}):(\d+)(?::\d+|:in )")
_OWN_CODE = Path(__file__).parents[1]


def is_outage(error: BaseException) -> bool:
    """Whether the error, or anything that caused it, is a service that could not be used."""
    if isinstance(error, AgentFailure):
        return False
    return any(map(_shows_outage, _causes(error, set())))


def describe(error: BaseException) -> str:
    """Return the error's type and message, and the last line of the user's code that it passed."""
    if _is_relayed(error):
        return str(error)[:4000]
    text = f"{type(error).__name__}: {str(error)[:4000]}".removesuffix(": ")
    place = _place_of(error)
    return f"{text} ({place})" if place else text


def origin_of(error: BaseException) -> tuple[str | None, str | None]:
    """Return the error's type and the file and line that raised it, as far as they are known."""
    if _is_relayed(error):
        return origin_in(str(error)[:4000])
    return type(error).__name__, _place_of(error)


def origin_in(printed: str) -> tuple[str | None, str | None]:
    """Return the type and the place of an error that another process printed."""
    placed = _PLACED.fullmatch(printed)
    if placed:
        return placed[1], placed[2]
    names = _EXCEPTION.findall(printed)
    frames = _PYTHON_FRAME.findall(printed) or _OTHER_FRAME.findall(printed)[:1]
    if names and frames:
        return names[-1], ":".join(frames[-1])
    return None, None


def _is_relayed(error: BaseException) -> bool:
    """Return True if the exception only carries a message about what went wrong elsewhere."""
    return isinstance(error, AgentFailure | Unavailable | Raised) and bool(str(error))


def _place_of(error: BaseException) -> str | None:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(_OWN_CODE)
    ]
    for frame in reversed(frames):
        # The first of these frames is the agent itself, so its folder is the user's code.
        if Path(frame.filename).parent == Path(frames[0].filename).parent:
            return f"{Path(frame.filename).name}:{frame.lineno}"
    return None


def _causes(error: BaseException, seen: set[int]) -> Iterator[BaseException]:
    if id(error) in seen:
        return
    seen.add(id(error))
    yield error
    # Code that meets an outage and then raises an error of its own has failed, unless it names
    # the outage as the cause. Clients wrap errors without saying so.
    raiser = _raising_package(error)
    wraps = _MODEL_PACKAGES.fullmatch(raiser) or _HTTP_PACKAGES.fullmatch(raiser)
    context = error.__context__ if wraps and not error.__suppress_context__ else None
    grouped = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in (error.__cause__, context, getattr(error, "reason", None), *error.args, *grouped):
        if isinstance(cause, BaseException):
            yield from _causes(cause, seen)


def _shows_outage(error: BaseException) -> bool:
    if isinstance(error, Unavailable | socket.gaierror):
        return True
    if isinstance(error, OSError) and error.errno in _NO_ROUTE:
        return True
    classes = type(error).__mro__
    if any(each.__name__ in OUTAGE_CLASSES for each in classes):
        return not isinstance(error, BrokenPipeError)
    packages = [_raising_package(error), *(each.__module__.partition(".")[0] for each in classes)]
    from_sdk = any(map(_MODEL_PACKAGES.fullmatch, packages))
    if from_sdk and SDK_GAVE_UP.search(str(error)[:4000]):
        return True
    response = getattr(error, "response", None)
    if isinstance(response, Mapping) and isinstance(response.get("Error"), Mapping):
        return is_aws_outage(response)
    status, body = _status(error), _body(error)
    if status < 300 and isinstance(body, Mapping):
        status = status_within(body, 500 if from_sdk else 0)
    if status < 300:
        return False
    cause = classify(status, words_of(body or str(error)))
    if from_sdk:
        return cause.is_outage
    if status in OUTAGE_STATUSES:
        return cause is not Cause.FILTERED
    # A provider that is called without its SDK is known by the shape of its errors.
    said = words_of(body)
    is_providers = said.lstrip("[").startswith(('{"error": {', '{"type": "error"'))
    return is_providers and cause in (Cause.WRONG_KEY, Cause.NO_CREDIT)


def _raising_package(error: BaseException) -> str:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return str(frames[-1].f_globals.get("__name__")).partition(".")[0] if frames else ""


def _status(error: BaseException) -> int:
    if isinstance(error, SystemExit):
        return 0
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "status", "code"):
            if isinstance(status := getattr(holder, name, None), int):
                return status if status < 600 else 0
    return 0


def _body(error: BaseException) -> Any:
    """What the service said, wherever its client keeps that. LangChain raises it as it came."""
    for body in (getattr(error, "body", None), getattr(error, "details", None)):
        if isinstance(body, Mapping):
            return body
    if error.args and isinstance(error.args[0], Mapping) and "message" in error.args[0]:
        return error.args[0]
    # `text` would read from the network, where requests or httpx has not yet done so.
    content = getattr(getattr(error, "response", None), "_content", None)
    return content[:20_000].decode(errors="replace") if isinstance(content, bytes) else None
