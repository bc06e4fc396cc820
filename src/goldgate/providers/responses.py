"""What came of one HTTP request, and whose fault it is if that was not an answer."""

import re
from collections.abc import Mapping
from time import time
from urllib.parse import urlsplit

from msgspec import Struct

from goldgate.errors import AgentFailure, Refused, Unavailable
from goldgate.system.redaction import redact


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
    if response.status in (429, 502, 503, 504):
        raise Transient(response.describe(), response.retry_after_s, response.status == 429)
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
