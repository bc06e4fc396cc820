"""The suite's HTTP requests. A case's text stays text in the URL, the headers and the body."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from html import escape as escape_markup
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from goldgate.errors import AgentFailure, InputError, Unavailable
from goldgate.providers.templates import as_text, fill, fill_text, placeholders
from goldgate.providers.transport import Response, Transport, raise_outages
from goldgate.records import Context
from goldgate.suite.spec import RequestSpec
from goldgate.system.files.json import encode
from goldgate.system.redaction import redact
from goldgate.traces.values import decoded

_CONTROL = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_STARTS_LIKE_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


class Request(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None


Observer = Callable[[Request, Response | None], None]
"""Is shown each request as it leaves, and again with its response."""


class RequestTemplate:
    """Raises InputError, when it is built, for a request that could never be sent."""

    def __init__(self, spec: RequestSpec, service: RequestSpec | None = None) -> None:
        """A request beside the `service`'s own may be a route, and shares its headers."""
        self._url = spec.url
        self._headers = dict(spec.headers)
        if service:
            home = origin(service.url)
            self._url = home + spec.url if spec.url.startswith("/") else spec.url
            # Credentials never travel to another host, such as the tracing backend.
            if origin(self._url) == home:
                own = {"content-type", *map(str.lower, spec.headers)}
                self._headers |= {k: v for k, v in service.headers.items() if k.lower() not in own}
        origin(self._url)
        _require_headers(self._headers)
        self._content_type = next(
            (value.lower() for key, value in spec.headers.items() if key.lower() == "content-type"),
            "",
        )
        self._body = _body_template(spec.body)
        self._method = (spec.method or ("GET" if spec.body is None else "POST")).upper()
        placeholders([self._url, self._headers, self._body])

    def fill(self, input: Any, context: Context) -> Request:
        url = fill_text(self._url, input, context, _escape_for_url)
        if url != self._url and _dot_segments(url) != _dot_segments(self._url):
            raise Unavailable("a URL's path cannot hold `.` or `..`; send it in the query or body")
        headers = {
            name: fill_text(value, input, context, _escape_for_header)
            for name, value in self._headers.items()
        }
        if self._body is None:
            return Request(self._method, url, headers, None)
        body, content_type = self._fill_body(input, context)
        if not self._content_type:
            headers["Content-Type"] = content_type
        return Request(self._method, url, headers, body)

    def _fill_body(self, input: Any, context: Context) -> tuple[bytes, str]:
        is_form = "x-www-form-urlencoded" in self._content_type
        if isinstance(self._body, str) and (is_form or "xml" in self._content_type):
            escape: Callable[[str], str] = _escape_for_url if is_form else escape_markup
            return fill_text(self._body, input, context, escape).encode(errors="replace"), ""
        value = fill(self._body, input, context)
        if is_form and isinstance(value, dict):
            fields = {name: as_text(item) for name, item in value.items()}
            return urlencode(fields, errors="replace").encode(), ""
        if isinstance(value, str) and "json" not in self._content_type:
            return value.encode(errors="replace"), "text/plain; charset=utf-8"
        return encode(value), "application/json"


async def send(transport: Transport, request: Request, observe: Observer | None = None) -> Response:
    """The response, unless it is an outage, for which the transport raises."""

    def read(response: Response) -> Response:
        if observe:
            observe(request, response)
        return raise_outages(response)

    if observe:
        observe(request, None)
    method, url, headers, body = request
    return await transport.exchange(method, url, read, headers=headers, body=body)


def require_success(response: Response) -> None:
    """Raise AgentFailure unless the status is 2xx."""
    if 300 <= response.status < 400:
        target = response.headers.get("Location", "").partition("?")[0]
        raise AgentFailure(response.describe(f"it redirects to {target}; name that URL instead"))
    if response.status >= 400:
        raise AgentFailure(response.describe())


def json_body(response: Response) -> Any:
    """The response's JSON. Raises ValueError, with the start of the body, where it is none."""
    try:
        return json.loads(response.text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        raise ValueError(f"it is not JSON: {response.describe()}") from None


def origin(url: str) -> str:
    """The URL up to its path. Raises InputError unless that is a fixed HTTP host."""
    if "{{" in "".join(re.split(r"[/?#]", url)[:3]):
        cause = "a URL's host has a placeholder, by which a case could send your keys anywhere"
        raise InputError(cause, "write the host out, or read it from a variable: ${HOST}")
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc}"
    raise InputError(f"`{redact(url):.100}` is no HTTP URL", "write it as http://host:port/path")


def _require_headers(headers: dict[str, str]) -> None:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise InputError(f"`{name}` is no header name", "write it like X-Api-Key")
        if _CONTROL.search(value):
            fix = "remove it; a variable that is read from a file often ends with one"
            raise InputError(f"the header `{name}` holds a line break or a control character", fix)


def _body_template(body: Any) -> Any:
    """JSON that is written as text is filled in as JSON, so that a quote in a case is safe."""
    template = decoded(body)
    if isinstance(template, str) and _STARTS_LIKE_JSON.match(template):
        fix = 'quote each placeholder, as in {"message": "{{input}}"}; a lone one keeps its type'
        raise InputError("`body` is not valid JSON", fix)
    return template


def _dot_segments(url: str) -> int:
    """Clients and servers resolve these, even when encoded, which would reach another route."""
    return sum(segment in (".", "..") for segment in urlsplit(url).path.split("/"))


def _escape_for_url(text: str) -> str:
    return quote(text, safe="", errors="replace")


def _escape_for_header(text: str) -> str:
    return _CONTROL.sub(lambda found: _escape_for_url(found[0]), text)
