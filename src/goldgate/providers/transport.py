"""HTTP with retries and pacing, for model providers and HTTP agents alike."""

import asyncio
import random
import re
from collections.abc import Callable, Mapping, Sequence
from time import monotonic, time
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urljoin, urlsplit

from msgspec import Struct

from goldgate.errors import AgentFailure, Refused, Unavailable
from goldgate.providers.causes import PASSING_STATUSES, THROTTLED_STATUSES
from goldgate.providers.pacing import Pace
from goldgate.system.redaction import redact

if TYPE_CHECKING:
    import aiohttp

T = TypeVar("T")

RETRIES = 4
FIRST_BACKOFF_S = 0.4
LONGEST_BACKOFF_S = 30
LONGEST_WAIT_S = 600
# A throttled request keeps its retries while the server serves others, this many times.
_FORGIVEN_THROTTLES = 8
# After this many requests in a row have used up their retries, the server is taken to be down.
_DOWN_AFTER = 8
# No limit by the minute lasts this long.
_SHUT_OUT_S = 90
_MOST_REDIRECTS = 3


class TimedOut(AgentFailure):
    """The server took the request, and did not answer in time."""


class Transient(Unavailable):
    """A fault that another attempt may not meet. A `read` function raises it to get a retry."""

    def __init__(self, cause: str, wait_s: float | None = None, throttled: bool = False) -> None:
        super().__init__(cause)
        self.wait_s = wait_s
        self.throttled = throttled


class Response(Struct):
    url: str
    status: int
    headers: Mapping[str, str]
    body: bytes
    elapsed_s: float
    """The time of this attempt alone, without waits and earlier attempts."""
    arrivals: Sequence[tuple[int, float]] = ()
    """For each piece of the body, how many bytes had come with it, and after what time."""

    @property
    def text(self) -> str:
        charset = re.search(r"charset=\"?([\w-]+)", self.headers.get("Content-Type", ""), re.I)
        try:
            return self.body.decode(charset[1] if charset else "utf-8", "replace")
        except (LookupError, UnicodeError):
            return self.body.decode(errors="replace")

    @property
    def retry_after_s(self) -> float | None:
        """How long the server asks to be left alone."""
        for name, unit in (("Retry-After-Ms", 0.001), ("Retry-After", 1)):
            if re.fullmatch(r"\d+(\.\d+)?", value := self.headers.get(name, "").strip()):
                return float(value) * unit
        from email.utils import mktime_tz, parsedate_tz

        try:
            date = parsedate_tz(value)
            return max(0.0, mktime_tz(date) - time()) if date else None
        except (ValueError, OverflowError):
            return None

    def describe(self, detail: str | None = None) -> str:
        """One line for an error message, with the start of the body unless `detail` is given."""
        # Masked before it is cut, or half of a key could survive.
        words = " ".join(redact(self.text if detail is None else detail)[:2000].split())
        words = words if len(words) <= 400 else f"{words[:400]}..."
        return f"HTTP {self.status} from {public_url(self.url)}" + (f": {words}" if words else "")


def public_url(url: str) -> str:
    """The URL without its user, password and query, which may hold secrets."""
    parts = urlsplit(url)
    return redact(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")


def raise_outages(response: Response) -> Response:
    """The response, unless its status says that the fault is not the agent's."""
    if response.status == 401:
        raise Refused(f"{response.describe()}; check the credentials in `headers`")
    if response.status in PASSING_STATUSES:
        is_throttled = response.status in THROTTLED_STATUSES
        raise Transient(response.describe(), response.retry_after_s, is_throttled)
    return response


def explain_failure(error: Exception, url: str, proxy: str | None, timeout_s: float) -> Exception:
    """What a request that got no response means."""
    import aiohttp

    if isinstance(error, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
        return Refused("the URL is not valid; write it as http://host:port/path")
    place = public_url(url) + (f" through the proxy {public_url(proxy)}" if proxy else "")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return Refused(
            f"the certificate of {place} is not trusted ({error.certificate_error}); "
            "name its authority's PEM file in SSL_CERT_FILE"
        )
    if isinstance(error, aiohttp.ClientHttpProxyError) and error.status in (403, 407):
        fix = "check the user and password in HTTPS_PROXY, or add the host to NO_PROXY"
        return Refused(f"cannot reach {place}: it answers HTTP {error.status}; {fix}")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return Transient(f"cannot connect to {place}: it does not answer")
    if isinstance(error, TimeoutError):
        return TimedOut(f"timed out: {place} gave no reply within {timeout_s:g} s")
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        cause = "connection refused" if refused else error.strerror or error.os_error
        return Transient(f"cannot connect to {place}: {cause}; is the server running?")
    if isinstance(error, aiohttp.ClientError | OSError):
        return Transient(f"the connection to {place} broke ({type(error).__name__})")
    return Refused(f"cannot send a request to {place}: {redact(str(error))}")


class Transport:
    """One pool of connections, opened by the first request, for one event loop.

    `timeout_s` limits each attempt, so waiting out a rate limit is never a time-out. Without
    `resends_broken_streams`, a reply that breaks off in mid-stream is the server's own crash.
    """

    def __init__(
        self,
        *,
        timeout_s: float,
        retries: int = RETRIES,
        requests_per_minute: float | None = None,
        max_bytes: int = 16 * 1024 * 1024,
        resends_broken_streams: bool = True,
    ) -> None:
        self._resends_broken_streams = resends_broken_streams
        self._timeout_s = timeout_s
        self._retries = retries
        self._max_bytes = max_bytes
        self._pace = Pace(requests_per_minute)
        self._session: aiohttp.ClientSession | None = None
        self._routes: dict[str, dict[str, Any]] = {}
        self._served = 0
        self._last_served = monotonic()
        self._given_up_in_a_row = 0

    async def request(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        retries: int | None = None,
    ) -> Response:
        """Return the response, but for a 401 (Refused) or a passing outage (retried)."""
        return await self.exchange(
            method, url, raise_outages, headers=headers, body=body, retries=retries
        )

    async def exchange(
        self,
        method: str,
        url: str,
        read: Callable[[Response], T],
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        retries: int | None = None,
    ) -> T:
        """Return what `read` makes of the response.

        Raises Unavailable, Refused or TimedOut.

        A connection that fails is retried, and so is a response for which `read` raises Transient.
        """
        retries = self._retries if retries is None else retries
        attempts = forgiven = 0
        served = self._served
        while True:
            await self._pace.enter()
            started = monotonic()
            try:
                result = read(await self._fetch(method, url, headers, body))
            except Transient as error:
                fault = error
                self._heed(fault, started)
            else:
                self._served += 1
                self._last_served = monotonic()
                self._given_up_in_a_row = 0
                self._pace.speed_up()
                return result
            finally:
                self._pace.leave()
            attempts += 1
            if fault.throttled and retries and self._served > served:
                forgiven = min(forgiven + 1, _FORGIVEN_THROTTLES)
            served = self._served
            is_down = self._given_up_in_a_row >= _DOWN_AFTER and not fault.throttled
            if attempts - forgiven > retries or is_down:
                self._given_up_in_a_row += 1
                tried = f" (tried {attempts} times)" if attempts > 1 else ""
                raise Unavailable(f"{fault}{tried}")
            await asyncio.sleep(_backoff_s(attempts - forgiven, fault))

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def _heed(self, fault: Transient, started: float) -> None:
        """Slow down for a server that throttles, or stop where waiting for it is hopeless."""
        later = "so run again later"
        if (fault.wait_s or 0) > LONGEST_WAIT_S:
            raise Refused(f"{fault}; it asks for a wait of {fault.wait_s:.0f} s, {later}") from None
        if not fault.throttled:
            return
        if self._given_up_in_a_row >= _DOWN_AFTER and started - self._last_served > _SHUT_OUT_S:
            raise Refused(f"{fault}; it has stopped serving any request, {later}") from None
        self._pace.slow_down(started, fault.wait_s or 0)

    async def _fetch(
        self, method: str, url: str, headers: Mapping[str, str] | None, body: bytes | None
    ) -> Response:
        """Follow only a redirect that keeps the method and the host: another would get the key."""
        response = await self._send(method, url, headers, body)
        kept_method = (301, 302, 303, 307, 308) if method == "GET" else (307, 308)
        for _ in range(_MOST_REDIRECTS):
            if response.status not in kept_method or "Location" not in response.headers:
                break
            target = urljoin(response.url, response.headers["Location"])
            if _origin(target) != _origin(url):
                break
            response = await self._send(method, target, headers, body)
        return response

    async def _send(
        self, method: str, url: str, headers: Mapping[str, str] | None, body: bytes | None
    ) -> Response:
        session = self._session or self._open()
        route: dict[str, Any] = {}
        is_streaming = False
        try:
            route = self._route(url)
            started = monotonic()
            async with session.request(
                method, url, headers=headers, data=body, allow_redirects=False, **route
            ) as response:
                is_streaming = response.status < 300 and response.content_length is None
                content, arrivals = bytearray(), []
                while chunk := await response.content.readany():
                    content += chunk
                    arrivals.append((len(content), monotonic() - started))
                    if len(content) > self._max_bytes:
                        limit = f"{self._max_bytes:,} bytes"
                        raise AgentFailure(f"the reply of {public_url(url)} is over {limit}")
        except (AgentFailure, Unavailable):
            raise
        except Exception as error:
            fault = explain_failure(error, url, route.get("proxy"), self._timeout_s)
            # A web framework has no other way to tell of an exception once it has sent its status.
            if is_streaming and isinstance(fault, Transient) and not self._resends_broken_streams:
                cause = f"the stream of {public_url(url)} broke off, as when its service crashes"
                fault = AgentFailure(f"{cause}; see the service's log")
            raise fault from error
        elapsed_s = monotonic() - started
        return Response(url, response.status, response.headers, bytes(content), elapsed_s, arrivals)

    def _open(self) -> "aiohttp.ClientSession":
        import aiohttp

        from goldgate.version import __version__

        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            # Connecting gives up first: a host that never answers is an outage, not a slow agent.
            timeout=aiohttp.ClientTimeout(self._timeout_s, connect=min(15, self._timeout_s * 0.9)),
            # A cookie would carry state from one trial into the next.
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"goldgate/{__version__}"},
        )
        return self._session

    def _route(self, url: str) -> dict[str, Any]:
        """Proxy and certificates, once a host: aiohttp's `trust_env` costs a thread a request."""
        origin = _origin(url)
        if (route := self._routes.get(origin)) is None:
            from goldgate.providers.network import proxy_for, trusted_certificates

            context = trusted_certificates() if url.lower().startswith("https:") else None
            route = self._routes[origin] = {"proxy": proxy_for(url), "ssl": context or True}
        return route


def _origin(url: str) -> str:
    return "/".join(url.split("/", 3)[:3])


def _backoff_s(failures: int, fault: Transient) -> float:
    if fault.wait_s is not None:
        return fault.wait_s + random.uniform(0, min(1, fault.wait_s / 4))
    # Rate limits are counted by the minute, so they are given longer to pass.
    growth = 3 if fault.throttled else 2
    ceiling = min(FIRST_BACKOFF_S * growth ** min(failures - 1, 10), LONGEST_BACKOFF_S)
    return random.uniform(ceiling / 2, ceiling)
