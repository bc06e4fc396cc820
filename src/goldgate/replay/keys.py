"""Let a replay run with no key. SDKs refuse to be built without one, so they get a stand-in."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from goldgate.replay.requests import Request
from goldgate.suite.settings import read_nearest_env_file
from goldgate.system.redaction import NO_KEY, is_secret_name

# This is how Python and JavaScript write a variable that is not set.
_UNSET = ("", "none", "undefined")


@contextmanager
def stand_in_keys(names: Collection[str], folder: Path) -> Iterator[None]:
    """Give each of these variables the stand-in, for the block, unless it has a value."""
    # An agent may load its own `.env`, which would not replace a variable that is set.
    from_file = read_nearest_env_file(folder)
    before = {}
    for name in names:
        if is_secret_name(name) and not os.environ.get(name) and not from_file.get(name):
            before[name] = os.environ.get(name)
            os.environ[name] = NO_KEY
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def key_variables(request: Request) -> tuple[str, ...]:
    """Return the names of the environment variables whose values the request has as its keys."""
    values = [*request.headers.values(), *dict(parse_qsl(urlsplit(request.url).query)).values()]
    sent = {value.rpartition(" ")[2] for value in values} - {""}
    names = [name for name, value in os.environ.items() if value.strip() in sent]
    return tuple(sorted(filter(is_secret_name, names)))


def has_key(request: Request) -> bool:
    """Return True if the request has anything in a key's place, be it only the stand-in."""
    fields = [*request.headers.items(), *parse_qsl(urlsplit(request.url).query)]
    for name, value in fields:
        is_given = value.lower().removeprefix("bearer").strip() not in _UNSET
        if is_given and name != "cookie" and is_secret_name(name):
            return True
    return bool(key_variables(request))


def missing_key(request: Request) -> str | None:
    """Say which key is missing, if the request has the stand-in in its place."""
    if NO_KEY not in request.url and not any(NO_KEY in each for each in request.headers.values()):
        return None
    names = " or ".join(key_variables(request)) or "its variable"
    return f"a live call needs a key; set {names}"
