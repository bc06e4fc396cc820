"""Why a service refused a call, from its status and its words, whichever client made the call.

This is the only list of outages, which are the faults that leave a trial ungraded.
"""

import json
import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

THROTTLED_STATUSES = {429, 498, 529}
"""Groq and Anthropic use the last two to say that they are out of capacity."""
PASSING_STATUSES = {408, 502, 503, 504, *THROTTLED_STATUSES}
"""From any service, these may pass. A 500 or a 409 may well be the agent's own doing."""
OUTAGE_STATUSES = {401, 402, 403, 407, *PASSING_STATUSES}

# An error that an agent's service relays has often lost all but its words.
_OUTAGE_IN_WORDS = re.compile(
    r"rate.?limit|throttl|too.?many.?requests|resource.exhausted|overloaded|service.?unavailable"
    r"|bad.?gateway|\b(server|api|authentication)_error|api(connection|timeout)error"
    r"|the server had an error"
)
_STATUS_IN_WORDS = re.compile(r"\b(?:code|status|status_code|http)\W{1,4}([45]\d\d)\b")
# Statuses do not say enough: Gemini answers 400 to a wrong key, and Anthropic to an empty account.
_WRONG_KEY = re.compile(r"api[ _]key[ _](not valid|invalid|expired)|valid api key|invalid.api.key")
_NO_CREDIT = re.compile(
    r"insufficient.(quota|balance|credits)|credit balance|billing_(error|hard_limit|not_active)"
    r"|api usage limits|spend.limit|(budget|key) limit exceeded"
)
_NO_QUOTA = re.compile(r"exceeded your current quota|quota\W+(\w+ ){0,2}(exhausted|exceeded)")
_BY_THE_MINUTE = re.compile(r"per.?min")
_CLOSED = re.compile(r"(organi[sz]ation|account|project) .{0,20}(disabled|deactivated|suspended)")
_NO_MODEL = re.compile(
    r"model_not_found|model.not.exist|invalid.model|not a valid model|decommissioned"
    r"|unknown.model|deploymentnotfound|model\W+\S+ (not found|does not exist)"
)
_TOO_LONG = re.compile(
    r"context.(length|window|size)|prompt (is )?too long|input token count|request too large"
)
_FILTERED = re.compile(r"content.(filter|policy|management)|moderation|flagged")
_BAD_REPLY = re.compile(r"tool_use_failed|json_validate_failed|output_parse_failed")
_BAD_SETTING = re.compile(
    r"unsupported.(parameter|value)|does not support|not supported|unknown (parameter|name|field)"
    r"|unrecognized request argument|extra_forbidden|extra inputs|temperature|top_[pk]"
    r"|max_(completion_)?tokens|max_?output_?tokens|tool.choice|reasoning_effort"
)
_BY_THE_DAY = re.compile(r"per.?day")
_CUT_OFF = re.compile(r"could not finish the message|output limit was reached")
_THROTTLED = re.compile(r"rate.?limit|throttl|too.?many.?requests|resource.exhausted|slow.?down")
_DOWN = re.compile(r"overloaded|server.?(error|exception)|unavailable|api_error|time.?out")
_BAD_REQUEST = re.compile(r"invalid|validation|policy|image")
# Fields in which an error repeats the prompt or the reply, whose words say nothing of the fault.
_ECHOES = ("failed_generation", "flagged_input", "input")

# An SDK that finds no key, or no reply in what it was sent, raises an error with only words.
SDK_GAVE_UP = re.compile(
    r"Missing credentials|api_key client option must be set|Could not resolve authentication"
    r"|No API key was provided|Missing key inputs|Set the `\w+` environment variable"
    r"|Invalid response from .{1,60} endpoint|null value for .choices"
)
# AWS answers 400 to these.
_AWS_OUTAGES = re.compile(r"(?i)throttl|ThroughputExceeded|ExpiredToken|UnrecognizedClient")
# By name, so that none of these libraries has to be imported: requests, httpx, aiohttp, urllib3,
# botocore, and the providers' SDKs.
OUTAGE_CLASSES = {
    "APIConnectionError",
    "ClientConnectionError",
    "ConnectError",
    "ConnectTimeout",
    "ConnectionError",
    "DefaultCredentialsError",
    "EndpointConnectionError",
    "NetworkError",
    "NewConnectionError",
    "NoCredentialsError",
    "RateLimitError",
    "RemoteProtocolError",
    "ServiceUnavailableError",
    "ThrottlingException",
}
# A report names an exception without its bases.
_OUTAGE_SUBCLASSES = {
    "APITimeoutError",
    "ClientConnectorError",
    "ConnectException",
    "ConnectionAbortedError",
    "ConnectionRefusedError",
    "ConnectionResetError",
    "UnknownHostException",
}
# These words only suggest an outage, so they excuse an error only if it does not come back.
_HINT_OF_OUTAGE = re.compile(
    r"(?i)(http|status|code|error)\W{1,3}(429|5[02]\d)\b|internal.?server.?error|bad gateway"
    r"|gateway time|(service|temporarily).?unavailable|overloaded|rate.?limit|too many requests"
    r"|connection (was )?(refused|reset|aborted|error)"
)
# The providers' SDKs begin a message with its status. Node names a network's faults by their codes.
_SDK_STATUS = re.compile(r"(?:Error code: )?([45]\d\d) ")
_NO_CONNECTION = re.compile(
    r"(fetch failed|Connection error\.|Request timed out\.)$|Cannot connect to API"
    r"|\w+ (ECONNREFUSED|ECONNRESET|ENOTFOUND|EAI_AGAIN|ENETUNREACH|EHOSTUNREACH)\b"
)


class Cause(Enum):
    DOWN = auto()
    THROTTLED = auto()
    NO_CREDIT = auto()
    OVER_LIMIT = auto()
    """This one request is larger than the account may send in a minute."""
    WRONG_KEY = auto()
    CLOSED_ACCOUNT = auto()
    PROXY = auto()
    NO_MODEL = auto()
    FORBIDDEN = auto()

    TOO_LONG = auto()
    CUT_OFF = auto()
    FILTERED = auto()
    BAD_SETTING = auto()
    NO_PATH = auto()
    REDIRECT = auto()
    UNKNOWN = auto()

    @property
    def is_outage(self) -> bool:
        """Whether the fault lies with the service or the account, and not with the request."""
        return self.value <= Cause.FORBIDDEN.value


def classify(status: int, said: str, names_a_wait: bool = False) -> Cause:
    """`said` is what `words_of` gives for the error's body."""
    if status in THROTTLED_STATUSES and status != 429:  # A 429 may also be an empty account.
        return Cause.THROTTLED
    if status >= 500 or status in (408, 409):
        return Cause.DOWN
    if status == 402 and names_a_wait:  # OpenRouter: too much is in flight for the balance.
        return Cause.THROTTLED
    # Gemini words its limit for a minute just as OpenAI words an empty account.
    by_the_minute = _BY_THE_MINUTE.search(said)
    if (
        status == 402
        or _NO_CREDIT.search(said)
        or (status in (403, 413, 429) and _BY_THE_DAY.search(said))
        or (_NO_QUOTA.search(said) and not (names_a_wait or by_the_minute))
    ):
        return Cause.NO_CREDIT
    if _TOO_LONG.search(said) or status == 413:
        return Cause.OVER_LIMIT if status == 429 or by_the_minute else Cause.TOO_LONG
    signs = (
        (Cause.THROTTLED, status == 429),
        (Cause.CUT_OFF, _CUT_OFF.search(said)),
        (Cause.FILTERED, status in (400, 403) and _is_about_content(said)),
        (Cause.WRONG_KEY, status == 401 or _WRONG_KEY.search(said)),
        (Cause.CLOSED_ACCOUNT, _CLOSED.search(said)),
        (Cause.PROXY, status == 407),
        (Cause.NO_MODEL, _NO_MODEL.search(said) or (status == 404 and "model" in said)),
        (Cause.FORBIDDEN, status == 403),
        (Cause.NO_PATH, status in (404, 405)),
        (Cause.REDIRECT, 300 <= status < 400),
        (Cause.BAD_SETTING, _BAD_SETTING.search(said)),
    )
    return next((cause for cause, shown in signs if shown), Cause.UNKNOWN)


def tells_of_outage(error: Any) -> bool:
    """Return True if an error in an agent's stream, or under HTTP 200, is not the agent's fault."""
    said = words_of(error)
    if any(int(status) in OUTAGE_STATUSES for status in _STATUS_IN_WORDS.findall(said)):
        return not _is_about_content(said)
    return bool(_OUTAGE_IN_WORDS.search(said) or _NO_CREDIT.search(said))


def is_reported_outage(exception: str, message: str) -> bool:
    """Return True for an outage that is known only by its exception's name and its message."""
    name = exception.rpartition(".")[2]
    if name in OUTAGE_CLASSES or name in _OUTAGE_SUBCLASSES or _NO_CONNECTION.match(message):
        return True
    status = _SDK_STATUS.match(message)
    if status:
        return classify(int(status[1]), words_of(message)).is_outage
    return bool(SDK_GAVE_UP.search(message))


def reads_like_outage(error: str) -> bool:
    """Return True if the words of an error that was graded as the agent's fault suggest an outage.

    Words prove nothing, so the gate excuses such an error only if it does not come back.
    """
    return bool(_HINT_OF_OUTAGE.search(error))


def is_aws_outage(response: Mapping[str, Any]) -> bool:
    """Judge an AWS error by its code alone, since its message may be about a tool's bucket."""
    code = str(response["Error"].get("Code"))
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode") or 0
    status = status if status >= 300 else status_within({"code": code})
    return bool(_AWS_OUTAGES.search(code)) or (status != 409 and classify(status, "").is_outage)


def status_within(error: Any, otherwise: int = 500) -> int:
    """The status that an error stands for, where it came inside a stream or under HTTP 200."""
    if not isinstance(error, Mapping):
        return otherwise
    if isinstance(error.get("error"), Mapping):
        error = error["error"]
    labels = [str(error.get(key)).lower() for key in ("code", "status_code", "status", "type")]
    if number := next((label for label in labels if re.fullmatch(r"[45]\d\d", label)), None):
        return int(number)
    kind = " ".join(labels)
    signs = (
        (429, _THROTTLED.search(kind)),
        (500, _DOWN.search(kind)),
        (401, "authentication" in kind),
        (403, "permission" in kind),
        (400, _BAD_REQUEST.search(kind) or _TOO_LONG.search(kind) or _is_about_content(kind)),
        (402, _NO_CREDIT.search(kind)),
    )
    return next((status for status, shown in signs if shown), otherwise)


def words_of(body: Any) -> str:
    """All that an error's body says of the fault, in lower case. It is text or a JSON value."""
    try:
        text = body if isinstance(body, str) else json.dumps(body, default=str)
        body = json.dumps(json.loads(text, object_hook=_without_echoes))
    except (ValueError, TypeError, RecursionError):
        body = body if isinstance(body, str) else ""
    return str(body[:20_000].lower())


def _is_about_content(said: str) -> bool:
    return bool(_FILTERED.search(said) or _BAD_REPLY.search(said))


def _without_echoes(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in _ECHOES}
