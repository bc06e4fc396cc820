"""Read a request as an exchange, and say how two requests differ.

Whatever could change the answer is part of a request: its address, its route, its headers, and its
whole body with the order of its keys. Its key, its tracing and the version of its SDK are not.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from difflib import unified_diff
from typing import Any, NamedTuple
from urllib.parse import SplitResult

import msgspec
from rapidfuzz.distance import Postfix, Prefix

from goldgate.records import Exchange, Miss
from goldgate.system.files.json import digest, encode
from goldgate.system.redaction import is_secret_name

Patterns = Sequence[re.Pattern[str]]

# Other services have routes like `/messages` too, so these count only if the body names a model.
_MODEL_IN_BODY = re.compile(
    r"/(chat/completions|completions|responses(/compact|/input_tokens)?|messages(/count_tokens)?"
    r"|embeddings|moderations|rerank|interactions|images/generations|audio/speech"
    r"|api/(chat|generate|embed|embeddings))$"
)
_MODEL_IN_PATH = re.compile(
    r"/(deployments/[^/]+/(chat/completions|completions|embeddings)"
    r"|models/[^/]+:(\w*[gG]enerateContent|\w*[eE]mbedContents?|countTokens|\w*[pP]redict)"
    r"|model/[^/]+/(invoke|converse)[\w-]*|chat/completions|v1/moderations)$"
)
# These differ between two sendings of one request, or between two versions of a client.
_INCIDENTAL_HEADER = re.compile(
    r"host|connection|user-agent|accept-encoding|content-length|transfer-encoding|baggage"
    r"|sec-fetch-.*|x-stainless-.*|x-datadog-.*|(x-)?b3(-.*)?|newrelic"
    r"|.*(\bdate\b|timestamp|trace|request-id|correlation|idempotency).*"
)
# These say who calls a model, or with which library. Any other header may choose the model or the
# prompt, as a gateway's do.
_ABOUT_THE_CALLER = re.compile(
    r"accept(-language)?|content-type|(http-)?referer|x-title|x-server-timeout|x-fern-.*"
    r"|openai-(organization|project)|x-goog-(api-client|user-project)|x-amz-content-sha256"
    r"|amz-sdk-.*|.*user-?agent|.*(client|sdk)-(name|version)"
    r"|.*\b(session|conversation|thread|run|call|user)[-_]id"
)
# The system picks a port from this one upwards when a server or a tunnel asks for any free port.
_FIRST_FREE_PORT = 32768
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# A segment of a path that is this long may be an account's id or a key.
_LONG_SEGMENT = re.compile(r"[^/]{16,}")
_BINARY = "data:application/octet-stream;base64,"
_IGNORED = "{{ignored}}"
_SHOWN = 60
_LONGEST_LINE = 2000
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_WEEKDAY = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
# These fit text that changes by itself, the most specific first. A short number is not among them,
# since that is more likely a price or a limit that somebody changed.
_VARYING = (
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?",
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    r"\d{4}-\d\d-\d\d",
    rf"{_WEEKDAY}{_MONTH} \d\d?, \d{{4}}",
    rf"{_WEEKDAY}\d\d? {_MONTH} \d{{4}}",
    r"\d\d?[/.]\d\d?[/.]\d{4}",
    r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?",
    r"\b1\d{9,18}(?:\.\d+)?\b",
    r"0x[0-9a-f]{8,}",
    r"(?<![0-9a-f])[0-9a-f]{12,}",
)


class Request(NamedTuple):
    """This is a request as any HTTP library is about to send it."""

    method: str
    url: str
    headers: Mapping[str, str]
    """Their names are in lower case."""
    body: bytes
    timeout_s: float | None = None
    """The client waits this long for an answer, where that is known."""
    is_own: bool = False
    """This is True for goldgate's own client, which sends no stand-in for a key that is not set."""


def model_route(method: str, url: SplitResult, body: Any) -> str | None:
    """Return the route of a call to a model, or None for any other request."""
    if method != "POST" or not isinstance(body, dict):
        return None
    path = url.path.rstrip("/")
    found = _MODEL_IN_PATH.search(path)
    if not found and "model" in body:
        found = _MODEL_IN_BODY.search(path)
    if not found:
        return None
    return f"POST {found[0]}{_query(url, keeps_keys=False)}"


def model_address(url: SplitResult, route: str) -> str:
    """Return the host of a model's URL, and the path up to its route."""
    host = url.hostname or ""
    if host in _LOOPBACK:
        host = "localhost"
    is_any_free_port = host == "localhost" and (url.port or 0) >= _FIRST_FREE_PORT
    if url.port not in (None, 80, 443) and not is_any_free_port:
        host += f":{url.port}"
    route_path = route.removeprefix("POST ").partition("?")[0]
    prefix = url.path.rstrip("/").removesuffix(route_path)
    return host + _LONG_SEGMENT.sub(lambda found: digest(found[0])[:6], prefix)


def service_route(method: str, url: SplitResult) -> str:
    """Return the route of a call to a tool's service."""
    return f"{method} {url.path or '/'}{_query(url)}"


def _query(url: SplitResult, keeps_keys: bool = True) -> str:
    pairs = [pair for pair in url.query.split("&") if pair]
    if not keeps_keys:
        pairs = [pair for pair in pairs if not is_secret_name(pair.partition("=")[0])]
    if not pairs:
        return ""
    return "?" + "&".join(pairs)


def headers_that_count(headers: Mapping[str, str], is_model: bool) -> list[str]:
    """Return the headers that could change the answer.

    Of a service's key, only the presence counts. A model's key may be absent, as it is in a fork.
    """
    counted = []
    for name, value in headers.items():
        if _INCIDENTAL_HEADER.fullmatch(name):
            continue
        if is_model and (is_secret_name(name) or _ABOUT_THE_CALLER.fullmatch(name)):
            continue
        if is_secret_name(name):
            counted.append(name)
        else:
            counted.append(f"{name}: {value.partition('; boundary=')[0]}")
    return sorted(counted)


def without_ignored_headers(lines: Sequence[str], ignore: Patterns) -> list[str]:
    """Apply the patterns to each `name: value`. A header that is matched whole is dropped."""
    kept = []
    for line in lines:
        name = line.partition(":")[0]
        if _is_ignored_whole(line, ignore):
            continue
        if "beta" in name or "version" in name:  # A date here names a release.
            kept.append(line)
        else:
            kept.append(without_ignored(line, ignore))
    return kept


def read_body(body: bytes, as_json: bool = True) -> Any:
    """Return a body as an exchange holds it."""
    if not body:
        return None
    if as_json and body.lstrip()[:1] in (b"{", b"["):
        try:
            return msgspec.json.decode(body)
        except (ValueError, RecursionError):
            pass
    try:
        text = body.decode()
    except UnicodeDecodeError:
        return _BINARY + b64encode(body).decode()
    if text.startswith(_BINARY):
        return _BINARY + b64encode(body).decode()
    return text


def write_body(value: Any) -> bytes:
    """Return the bytes that `read_body` made this value from."""
    if value is None:
        return b""
    if not isinstance(value, str):
        return encode(value)
    if value.startswith(_BINARY):
        return b64decode(value.removeprefix(_BINARY))
    return value.encode()


def comparable(exchange: Exchange, ignore: Patterns = ()) -> bytes:
    """Return the request in a form that is equal for equal requests."""
    return encode(_what_counts(exchange, ignore))


def _what_counts(exchange: Exchange, ignore: Patterns) -> list[Any]:
    """Return a request's route, body and address, without the text that is ignored.

    Models and APIs are named after dates, and a pattern for today's date must not hide a change of
    those. So no pattern applies to a model's name or route, and only a whole match to its address.
    """
    route, request, address = exchange.route, exchange.request, exchange.address
    if not ignore:
        return [route, request, address]
    request = without_ignored(request, ignore)
    if exchange.host:
        return [without_ignored(route, ignore), request, address]
    if "model" in request:
        request["model"] = exchange.request["model"]
    if _is_ignored_whole(address, ignore):
        address = _IGNORED
    return [route, request, address]


def _is_ignored_whole(text: str, ignore: Patterns) -> bool:
    return any(pattern.fullmatch(text) for pattern in ignore)


def without_ignored(value: Any, ignore: Patterns) -> Any:
    """Return a copy of a JSON value with a marker in place of each match of a pattern."""
    if isinstance(value, str):
        for pattern in ignore:
            value = pattern.sub(_IGNORED, value)
        return value
    if isinstance(value, dict):
        return {key: without_ignored(item, ignore) for key, item in value.items()}
    if isinstance(value, list):
        return [without_ignored(item, ignore) for item in value]
    if type(value) in (int, float) and _is_ignored_whole(str(value), ignore):
        return _IGNORED
    return value


def miss_of(sent: Exchange, unused: Sequence[Exchange], ignore: Patterns) -> Miss:
    """Compare a request that has no recording with the nearest of the calls still to be made."""
    alike = [each for each in unused if (each.caller, each.host) == (sent.caller, sent.host)]
    if not alike:
        return Miss(None, sent)
    wanted = comparable(sent, ignore)
    # Of calls that agree with it equally far, `max` takes the one that was due first.
    recorded = max(alike, key=lambda each: Prefix.similarity(comparable(each, ignore), wanted))
    varies = _first_difference(recorded, sent, ignore)
    if varies is None:
        return Miss(recorded, sent)
    if varies == (recorded.address, sent.address):
        return Miss(recorded, sent, varies, "|".join(re.escape(address) for address in varies))
    return Miss(recorded, sent, _excerpts(*varies), _fitting_pattern(recorded, sent, ignore))


def _first_difference(old: Exchange, new: Exchange, ignore: Patterns) -> tuple[str, str] | None:
    """Return the first pair of texts that differ, or of larger parts if their shapes do."""
    return next(_differences(_what_counts(old, ignore), _what_counts(new, ignore)), None)


def _differences(old: Any, new: Any) -> Iterator[tuple[str, str]]:
    if isinstance(old, dict) and isinstance(new, dict) and list(old) == list(new):
        for key in old:
            yield from _differences(old[key], new[key])
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for before, after in zip(old, new, strict=True):
            yield from _differences(before, after)
    elif isinstance(old, str) and isinstance(new, str):
        if old != new:
            yield old, new
    elif encode(old) != encode(new):
        yield encode(old).decode(), encode(new).decode()


def _excerpts(old: str, new: str) -> tuple[str, str]:
    """Cut two texts down to the words in which they differ."""
    same_start = old[: Prefix.similarity(old, new)]
    start = max(same_start.rfind(sign) for sign in ' \n"') + 1
    start = max(start, len(same_start) - _SHOWN // 2)
    old, new = old[start:], new[start:]
    same_end = old[::-1][: Postfix.similarity(old, new)]
    end = max(0, *(same_end.rfind(sign) + 1 for sign in ' \n"'))
    return old[: len(old) - end][:_SHOWN], new[: len(new) - end][:_SHOWN]


def _fitting_pattern(old: Exchange, new: Exchange, ignore: Patterns) -> str | None:
    """Return a pattern under which the requests are equal, if only dates or ids differ."""
    needed = list(_VARYING)

    def is_enough(patterns: list[str]) -> bool:
        together = [*ignore, re.compile("|".join(patterns))]
        return comparable(old, together) == comparable(new, together)

    if not is_enough(needed):
        return None
    for pattern in reversed(_VARYING):
        others = [each for each in needed if each != pattern]
        if others and is_enough(others):
            needed = others
    return "|".join(needed)


def describe(miss: Miss) -> str:
    """Say in one line how a replay differed from its recording."""
    if miss.sent is None:
        assert miss.recorded
        return f"the {miss.recorded.caller} did not make the recorded call {_place(miss.recorded)}"
    whose = f"the {miss.sent.caller}'s call {_place(miss.sent)}"
    if miss.recorded is None:
        return f"{whose} is not in the recording"
    if miss.varies:
        old, new = miss.varies
        return f"{whose} has {new!r} where the recording has {old!r}"
    if miss.recorded.hidden != miss.sent.hidden:
        names = ", ".join(miss.headers) or "none that counts"
        return f"{whose} differs in a header (it has {names}), or in what looks like a secret"
    return f"{whose} comes before a call that it used to follow"


def diff(miss: Miss) -> str:
    """Return the recorded and the new request as a unified diff, with texts in their own lines."""
    lines = unified_diff(_lines(miss.recorded), _lines(miss.sent), "recorded", "sent", lineterm="")
    return "\n".join(line[:_LONGEST_LINE] for line in lines) or describe(miss)


def _place(exchange: Exchange) -> str:
    method, _, path = exchange.route.partition(" ")
    return f"{method} {exchange.host}{path}"


def _lines(exchange: Exchange | None) -> list[str]:
    if exchange is None:
        return []
    body = msgspec.json.format(encode(exchange.request), indent=2).decode()
    # A prompt is one string in JSON, and a diff of that whole string would show nothing.
    body = re.sub(r"\\.", lambda found: "\\n\n" if found[0] == "\\n" else found[0], body)
    method, _, path = exchange.route.partition(" ")
    return [f"{method} {exchange.host or exchange.address}{path}", *body.split("\n")]
