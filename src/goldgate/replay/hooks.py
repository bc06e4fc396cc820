"""Hook the HTTP libraries that agents use, at their transports, with no change to the agent.

A library is hooked when it is imported, so an agent pays only for those that it uses. A live reply
is read whole before the agent gets it, also where it is a stream.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from importlib.machinery import ModuleSpec
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit

from goldgate.providers.client import Call
from goldgate.providers.transport import Response
from goldgate.replay import unseen
from goldgate.replay.keys import missing_key
from goldgate.replay.recorder import Tap, refusal
from goldgate.replay.requests import Request, model_route, read_body
from goldgate.system.redaction import NO_KEY

# These describe the bytes on the wire, and the agent is handed the decoded body.
_ABOUT_THE_WIRE = {"content-encoding", "content-length", "transfer-encoding", "connection"}


@cache
def install() -> None:
    """Hook this process. Outside a trial of a suite with `replay`, the hooks change nothing."""
    unseen.install()
    for name, hook in _HOOKS.items():
        if name in sys.modules:
            hook(sys.modules[name])
    sys.meta_path.insert(0, _HookingFinder())


@contextmanager
def intercept(request: Request) -> Iterator[Call | None]:
    """Yield the request's call, or None if it is to be sent as it is, and not recorded."""
    tap = unseen.current_tap()
    url = urlsplit(request.url)
    # Such a stream stays open, so it has no whole reply to record.
    listens = request.method == "GET" and request.headers.get("accept") == "text/event-stream"
    if isinstance(tap, Tap) and not listens:
        sent = tap.recorder.read(request, tap.caller)
        if sent:
            with tap.recorder.call(request, sent) as call:
                yield call
            return
    host = url.netloc.rpartition("@")[2]
    if tap is None and model_route(request.method, url, read_body(request.body)):
        why = unseen.notice_untied_call()
    elif listens and unseen.is_watched():
        why = unseen.notice(f"the agent keeps a stream from {host} open", host=host)
    else:
        why = unseen.notice_host(host, can_be_recorded=True)
    if why:
        yield refusal(why)
        return
    missing = missing_key(request)
    if missing:
        if isinstance(tap, Tap) and not unseen.is_housekeeping():
            tap.recorder.log.missing_key = missing
        yield refusal(missing, 401)
        return
    with unseen.tapped():
        yield None


def decoded_headers(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return a response's headers as they apply to its decoded body."""
    pairs = getattr(headers, "multi_items", headers.items)()
    return [(name, value) for name, value in pairs if value and name.lower() not in _ABOUT_THE_WIRE]


def _is_idle(headers: Mapping[str, str]) -> bool:
    """Return True if no trial could have made this request."""
    if NO_KEY in str(headers.get("authorization")):
        return False  # An SDK that takes the stand-in for a key would upload its traces with it.
    return not isinstance(unseen.current_tap(), Tap) and not unseen.is_watched()


def _hook_httpx(httpx: Any) -> None:
    """Hook httpx, or httpx2, which has the same interface."""
    send = httpx.HTTPTransport.handle_request
    send_async = httpx.AsyncHTTPTransport.handle_async_request

    def read(request: Any) -> Request:
        timeout_s = request.extensions.get("timeout", {}).get("read")
        headers = dict(request.headers.items())
        return Request(request.method, str(request.url), headers, request.content, timeout_s)

    def as_answer(request: Any, live: Any) -> Response:
        return Response(str(request.url), live.status_code, live.headers, live.content, 0.0)

    def as_response(answer: Response) -> Any:
        headers = decoded_headers(answer.headers)
        return httpx.Response(answer.status, headers=headers, stream=httpx.ByteStream(answer.body))

    @wraps(send)
    def handle_request(self: Any, request: Any) -> Any:
        if _is_idle(request.headers):
            return send(self, request)
        request.read()
        with intercept(read(request)) as call:
            if call is None:
                return send(self, request)
            if call.response is None:
                live = send(self, request)
                try:
                    live.read()
                finally:
                    live.close()
                call.response = as_answer(request, live)
            return as_response(call.response)

    @wraps(send_async)
    async def handle_async_request(self: Any, request: Any) -> Any:
        if _is_idle(request.headers):
            return await send_async(self, request)
        await request.aread()
        with intercept(read(request)) as call:
            if call is None:
                return await send_async(self, request)
            if call.response is None:
                live = await send_async(self, request)
                try:
                    await live.aread()
                finally:
                    await live.aclose()
                call.response = as_answer(request, live)
            return as_response(call.response)

    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request


def _hook_requests(adapters: Any) -> None:
    from urllib3 import HTTPResponse

    original = adapters.HTTPAdapter.send

    @wraps(original)
    def send(self: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        body = request.body or b""
        if isinstance(body, str):
            body = body.encode()
        if _is_idle(request.headers) or not isinstance(
            body, bytes
        ):  # A file's upload is noticed at its socket.
            return original(self, request, *arguments, **options)
        headers = {name.lower(): str(value) for name, value in request.headers.items()}
        timeout_s = options.get("timeout")
        if isinstance(timeout_s, tuple):
            _, timeout_s = timeout_s
        if not isinstance(timeout_s, int | float):
            timeout_s = None
        with intercept(Request(request.method, request.url, headers, body, timeout_s)) as call:
            if call is None:
                return original(self, request, *arguments, **options)
            received = None
            if call.response is None:
                live = original(self, request, *arguments, **options)
                call.response = Response(live.url, live.status_code, live.headers, live.content, 0)
                received = getattr(live.raw, "_original_response", None)  # This has the cookies.
            answer = call.response
        raw = HTTPResponse(
            BytesIO(answer.body),
            dict(decoded_headers(answer.headers)),
            answer.status,
            preload_content=False,
            original_response=received,
        )
        return self.build_response(request, raw)

    adapters.HTTPAdapter.send = send


def _hook_genai(api_client: Any) -> None:
    """Have Google's SDK use httpx, as it does wherever aiohttp is not installed."""
    api_client.has_aiohttp = False


def _hook_transformers(generation: Any) -> None:
    """Notice a generating model. goldgate's own checks import the library too, and only encode."""
    original = generation.GenerationMixin.generate

    @wraps(original)
    def generate(*arguments: Any, **options: Any) -> Any:
        unseen.notice(unseen.about_local_model("transformers"))
        return original(*arguments, **options)

    generation.GenerationMixin.generate = generate


def _hook_grpc(channels: Any) -> None:
    channels.Channel.__init__ = unseen.watching_native(channels.Channel.__init__, "gRPC")


def _hook_psycopg(psycopg: Any) -> None:
    base = psycopg.BaseConnection
    base.__init__ = unseen.watching_native(base.__init__, "psycopg")


def _hook_psycopg2(psycopg2: Any) -> None:
    psycopg2.connect = unseen.watching_native(psycopg2.connect, "psycopg2")


_HOOKS: dict[str, Callable[[Any], None]] = {
    "httpx": _hook_httpx,
    "httpx2": _hook_httpx,
    "requests.adapters": _hook_requests,
    "google.genai._api_client": _hook_genai,
    "transformers.generation.utils": _hook_transformers,
    "grpc._channel": _hook_grpc,
    "grpc.aio._channel": _hook_grpc,
    "psycopg": _hook_psycopg,
    "psycopg2": _hook_psycopg2,
}


class _HookingFinder:
    """This finds a library as the other finders would, and hooks it once it has been imported."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        if name not in _HOOKS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec and spec.loader:
                spec.loader = _HookingLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _HookingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        self._loader.exec_module(module)
        _HOOKS[module.__name__](module)
