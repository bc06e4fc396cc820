"""Whose fault an exception from the user's agent is, and how to say it in one line."""

import errno
import socket
import traceback
from collections.abc import Iterator
from pathlib import Path

from goldgate.errors import AgentFailure, Unavailable
from goldgate.system.threads import Raised

_OUTAGE_STATUSES = {401, 429, 502, 503, 504}
_NO_ROUTE = {errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH}
_PROVIDER_PACKAGES = {"anthropic", "cohere", "google", "groq", "litellm", "mistralai", "ollama"}
_PROVIDER_PACKAGES |= {"openai", "openrouter"}
# By name, so that none of these libraries has to be imported: requests, httpx, aiohttp, urllib3,
# botocore, and the providers' SDKs.
_OUTAGE_CLASSES = {
    "APIConnectionError",
    "ClientConnectionError",
    "ConnectError",
    "ConnectTimeout",
    "ConnectionError",
    "EndpointConnectionError",
    "NetworkError",
    "NewConnectionError",
    "RateLimitError",
    "RemoteProtocolError",
    "ServiceUnavailableError",
    "ThrottlingException",
}
_BUGS = (ArithmeticError, AttributeError, LookupError, NameError, TypeError)
_OWN_CODE = Path(__file__).parents[1]


def is_outage(error: BaseException) -> bool:
    """Whether the error, or anything that caused it, is a service that could not be used."""
    if isinstance(error, AgentFailure):
        return False
    return any(map(_shows_outage, _causes(error, set())))


def describe(error: BaseException) -> str:
    """The error's type and message, and the last line of the user's code that it passed."""
    if isinstance(error, AgentFailure | Unavailable | Raised) and str(error):
        return str(error)[:4000]
    text = f"{type(error).__name__}: {str(error)[:4000]}".removesuffix(": ")
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(_OWN_CODE)
    ]
    # The first of these frames is the agent itself, so its folder is the user's code.
    home = Path(frames[0].filename).parent if frames else None
    for frame in reversed(frames):
        if Path(frame.filename).parent == home:
            return f"{text} ({Path(frame.filename).name}:{frame.lineno})"
    return text


def _causes(error: BaseException, seen: set[int]) -> Iterator[BaseException]:
    if id(error) in seen:
        return
    seen.add(id(error))
    yield error
    # A bug in the code that handles an outage is still a bug.
    is_own_fault = error.__suppress_context__ or isinstance(error, _BUGS)
    context = None if is_own_fault else error.__context__
    grouped = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in (error.__cause__, context, getattr(error, "reason", None), *grouped):
        if isinstance(cause, BaseException):
            yield from _causes(cause, seen)


def _shows_outage(error: BaseException) -> bool:
    if isinstance(error, Unavailable | socket.gaierror):
        return True
    if isinstance(error, OSError) and error.errno in _NO_ROUTE:
        return True
    classes = type(error).__mro__
    if any(each.__name__ in _OUTAGE_CLASSES for each in classes):
        return not isinstance(error, BrokenPipeError)
    status = _status(error)
    from_provider = any(each.__module__.partition(".")[0] in _PROVIDER_PACKAGES for each in classes)
    return status in _OUTAGE_STATUSES or (from_provider and 500 <= status < 600)


def _status(error: BaseException) -> int:
    if isinstance(error, SystemExit):
        return 0
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "status", "code"):
            if isinstance(status := getattr(holder, name, None), int):
                return status
    return 0
