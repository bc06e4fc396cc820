"""Record a command's model calls, through a loopback address in the base-URL variables.

Each run of the command gets an address with a random part, which serves that trial alone and ends
with it. What follows the random part picks one of the addresses that the variables had before, so
a request can be forwarded nowhere else.

A command's other connections do not pass here. Node and Python are given a file from `watchers/`
to load, which reports them. In a replay, the proxy variables also lead to an address that refuses
a request to any other host. That stops the HTTP clients of other languages and of a sandbox.
"""

import asyncio
import json
import os
import secrets
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple
from urllib.parse import urlsplit

from aiohttp import web

from goldgate.errors import AgentFailure, Unavailable
from goldgate.providers.client import recording
from goldgate.providers.endpoints import resolve
from goldgate.providers.transport import Response, Transport
from goldgate.replay.hooks import decoded_headers, intercept
from goldgate.replay.recorder import Recorder, Tap
from goldgate.replay.requests import Request
from goldgate.replay.unseen import tapped
from goldgate.suite.settings import read_nearest_env_file
from goldgate.suite.spec import ModelSpec

_ANTHROPIC = "https://api.anthropic.com"
# Each is the address that the provider's SDK uses where the variable is not set.
_BASE_URLS = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "OPENAI_API_BASE": "",
    "AZURE_OPENAI_ENDPOINT": "",
    "ANTHROPIC_BASE_URL": _ANTHROPIC,
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    "GROQ_BASE_URL": "https://api.groq.com",
    "OLLAMA_HOST": "127.0.0.1",
}
_NOT_FORWARDED = {"host", "connection", "content-length", "transfer-encoding", "accept-encoding"}
_NOT_FORWARDED |= {"content-encoding", "expect", "keep-alive", "upgrade"}
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
_REFUSAL = b"HTTP/1.1 403 Not recorded\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
_WATCHERS = Path(__file__).with_name("watchers")
_LARGEST_BODY = 256 * 1024 * 1024


class _Client(NamedTuple):
    """This is one run of the command."""

    tap: Tap
    addresses: dict[str, str]
    """This gives the real address behind each variable."""


class Proxy:
    """This is the one server behind the addresses of a command's trials."""

    def __init__(self, folder: Path, timeout_s: float) -> None:
        # A command may load its own `.env`, which would not replace the variables set here.
        self._from_file = read_nearest_env_file(folder)
        self._transport = Transport(timeout_s=timeout_s, retries=0, max_bytes=_LARGEST_BODY)
        self._clients: dict[str, _Client] = {}
        self._runner: web.AppRunner | None = None
        self._starting = asyncio.Lock()
        self._url = ""

    @asynccontextmanager
    async def serving(
        self, environment: Mapping[str, str], is_confined: bool
    ) -> AsyncIterator[dict[str, str]]:
        """Yield the variables that send a command with this environment to the current trial."""
        tap = recording.get()
        assert isinstance(tap, Tap)
        await self._start()
        token = secrets.token_hex(16)
        addresses = _addresses(self._from_file | dict(environment), tap)
        variables = {name: f"{self._url}/{token}/{name}" for name in addresses}
        for name in ("NO_PROXY", "no_proxy"):
            listed = environment.get(name) or environment.get(name.swapcase())
            variables[name] = ",".join(filter(None, [listed, "127.0.0.1"]))
        self._clients[token] = _Client(replace(tap, watches=True), addresses)
        own = [urlsplit(self._url).netloc]
        async with AsyncExitStack() as stack:
            stack.callback(self._clients.pop, token)
            if tap.recorder.is_replay:
                own.append(await stack.enter_async_context(_refusing(tap.recorder, own[0])))
                variables |= dict.fromkeys(_PROXIES, f"http://{own[-1]}")
                variables |= dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1")
            if not is_confined:
                variables |= stack.enter_context(_watching(environment, tap.recorder, own))
            yield variables

    async def close(self) -> None:
        if self._runner:
            await self._runner.cleanup()
        await self._transport.close()

    async def _start(self) -> None:
        async with self._starting:
            if self._runner:
                return
            application = web.Application(client_max_size=_LARGEST_BODY)
            application.router.add_route("*", "/{token}/{name}{path:(/.*)?}", self._handle)
            runner = web.AppRunner(
                application, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
            )
            with tapped():  # The server's tasks inherit this context, and outlast this trial.
                await runner.setup()
                await web.TCPSite(runner, "127.0.0.1", 0).start()
            self._runner = runner
            self._url = f"http://127.0.0.1:{runner.addresses[0][1]}"

    async def _handle(self, incoming: web.Request) -> web.Response:
        token, name = incoming.match_info["token"], incoming.match_info["name"]
        client = self._clients.get(token)
        prefix = f"/{token}/{name}"
        rest = incoming.raw_path.removeprefix(prefix)
        is_under_prefix = incoming.raw_path.startswith(prefix) and rest[:1] in ("", "/", "?")
        if client is None or name not in client.addresses or not is_under_prefix:
            return web.Response(status=404, text="this address belongs to no running trial")
        address = client.addresses[name]
        if address == _ANTHROPIC and rest.startswith("/messages"):
            address += "/v1"  # Some clients take this variable to include the version.
        if rest.startswith("/"):
            address = address.rstrip("/")
        headers = {
            header.lower(): value
            for header, value in incoming.headers.items()
            if header.lower() not in _NOT_FORWARDED
        }
        request = Request(incoming.method, address + rest, headers, await incoming.read())
        try:
            with tapped(client.tap):
                answer = await self._answer(request)
        except (Unavailable, AgentFailure) as error:
            return web.json_response({"error": {"message": str(error)}}, status=502)
        return web.Response(
            status=answer.status, headers=decoded_headers(answer.headers), body=answer.body
        )

    async def _answer(self, request: Request) -> Response:
        with intercept(request) as call:
            if call and call.response:
                return call.response
            response = await self._transport.exchange(
                request.method,
                request.url,
                lambda response: response,
                headers=request.headers,
                body=request.body or None,
            )
            if call:
                call.response = response
            return response


@contextmanager
def _watching(
    environment: Mapping[str, str], recorder: Recorder, own: list[str]
) -> Iterator[dict[str, str]]:
    """Yield the variables that have a command report its connections, and then read those.

    `own` are goldgate's addresses, which it may reach.
    """
    mode = "replay" if recorder.is_replay else "live"
    script = json.dumps(str(_WATCHERS / "watch.cjs"), ensure_ascii=False)
    folders = [str(_WATCHERS), environment.get("PYTHONPATH")]
    with NamedTemporaryFile("r", prefix="goldgate-", encoding="utf-8") as report:
        try:
            yield {
                "GOLDGATE_WATCH": f"{','.join(own)} {mode} {report.name}",
                "NODE_OPTIONS": f"{environment.get('NODE_OPTIONS', '')} --require {script}",
                "PYTHONPATH": os.pathsep.join(filter(None, folders)),
            }
        finally:
            for address in dict.fromkeys(report.read().splitlines()):
                _doubt_host(recorder, address)


@asynccontextmanager
async def _refusing(recorder: Recorder, own: str) -> AsyncIterator[str]:
    """Yield the address of an HTTP proxy that stops the replay at any request.

    A client that ignores NO_PROXY, as undici's ProxyAgent does, may tunnel to the `own` address.
    """

    async def refuse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError):
            # The line is like `CONNECT host:443 HTTP/1.1`, or has a whole URL.
            _, target, _ = (await reader.readline()).decode("ascii", "replace").split(" ")
            if target == own:
                await _tunnel(reader, writer, own)
                return
            address = urlsplit(target).netloc if "://" in target else target
            _doubt_host(recorder, address.rpartition("@")[2])
            writer.write(_REFUSAL)

    with tapped():
        server = await asyncio.start_server(refuse, "127.0.0.1", 0)
    with closing(server):
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def _tunnel(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, address: str) -> None:
    """Grant a CONNECT whose first line has been read, and pass bytes until a side closes."""

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with closing(sink), suppress(OSError):
            while block := await source.read(1 << 16):
                sink.write(block)
                await sink.drain()

    while (await reader.readline()).strip():
        pass
    host, port = address.split(":")
    far_reader, far_writer = await asyncio.open_connection(host, port)
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


def _doubt_host(recorder: Recorder, address: str) -> None:
    host = address.removesuffix(":443").removesuffix(":80")
    why = (
        f"the agent reaches {host}, which is not recorded; have it take that URL "
        f"from a variable, and add it, as in `replay: {{hosts: [{host}]}}`"
    )
    recorder.doubt(why, hides_calls=True, host=host)


def _addresses(environment: dict[str, str], tap: Tap) -> dict[str, str]:
    """Return the address that each variable stands for: a provider's, or one on a listed host."""
    addresses = {name: environment.get(name) or usual for name, usual in _BASE_URLS.items()}
    if not environment.get("OPENAI_BASE_URL"):
        # The usual address must not win over the older variable, or clash with Azure's.
        if addresses["OPENAI_API_BASE"]:
            addresses["OPENAI_BASE_URL"] = addresses["OPENAI_API_BASE"]
        elif addresses["AZURE_OPENAI_ENDPOINT"]:
            del addresses["OPENAI_BASE_URL"]
    ollama = ModelSpec(model="ollama/any", base_url=addresses["OLLAMA_HOST"])
    addresses["OLLAMA_HOST"] = resolve(ollama).url("")
    for name, value in environment.items():
        if value.startswith(("http://", "https://")) and name.isidentifier():
            with suppress(ValueError):
                url = urlsplit(value)
                if tap.recorder.listed_host(url) and not url.query:
                    addresses[name] = value
    return {name: address for name, address in addresses.items() if address}
