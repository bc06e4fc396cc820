"""What a provider's error means: wait and retry, stop the run, or fail this one call."""

import json
import re
from typing import Any

from goldgate.errors import AgentFailure, Refused, Unavailable
from goldgate.providers.chat import Completion
from goldgate.providers.endpoints import Endpoint
from goldgate.providers.transport import Response, Transient
from goldgate.records import Reply

# Statuses do not say enough: Gemini answers 400 to a wrong key, and Anthropic to an empty account.
_WRONG_KEY = re.compile(r"api[ _]key[ _](not valid|invalid|expired)|valid api key|invalid.api.key")
_NO_CREDIT = re.compile(
    r"insufficient.(quota|balance|credits)|credit balance|billing_(error|hard_limit|not_active)"
    r"|api usage limits|spend.limit|(budget|key) limit exceeded|per.?day"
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
_RETRY_DELAY = re.compile(r'"retrydelay":\s*"(\d+(?:\.\d+)?)s"')
# Fields in which an error repeats the prompt or the reply, whose words say nothing of the fault.
_ECHOES = ("failed_generation", "flagged_input", "input")


class Rejected(AgentFailure):
    """The provider will not take this one request, say for its length. Others may succeed."""


class Unexplained(Rejected):
    """The provider gives no reason that is known to lie with the prompt or the model."""


class Withheld(Rejected):
    """The provider stopped the reply, so what there is of it is no answer. It is still paid for."""

    def __init__(self, completion: Completion) -> None:
        super().__init__(f"the provider stopped the reply ({completion.withheld})")
        self.reply = Reply(completion.text, usage=completion.usage, model=completion.model)


class Unsupported(Refused):
    """The model does not take one of the request's settings."""


def explain(response: Response, endpoint: Endpoint, status: int | None = None) -> Exception:
    """The exception for an error reply. `status` is the one inside it, where HTTP said 200."""
    status = status or response.status
    said, message = _read(response)
    cause = response.describe(message)
    wait_s = response.retry_after_s
    if wait_s is None and (delay := _RETRY_DELAY.search(said)):
        wait_s = float(delay[1])
    if status >= 500 or status in (408, 409):
        return Transient(cause, wait_s, throttled=status == 529)
    if status == 402 and wait_s is not None:  # OpenRouter: too much is in flight for the balance.
        return Transient(cause, wait_s, throttled=True)
    # Gemini words its limit for a minute just as OpenAI words an empty account.
    passes_soon = wait_s is not None or _BY_THE_MINUTE.search(said)
    if status == 402 or _NO_CREDIT.search(said) or (_NO_QUOTA.search(said) and not passes_soon):
        return Refused(f"{cause}; the quota is used up: add credit or wait, then use --resume")
    if _TOO_LONG.search(said) or status == 413:
        if status == 429 or _BY_THE_MINUTE.search(said):
            return Unavailable(f"{cause}; this one request is over the account's rate limit")
        is_ollama = endpoint.protocol == "ollama"
        return Rejected(f"{cause}; shorten the prompt" + (", or raise `num_ctx`" * is_ollama))
    if status == 429:
        return Transient(cause, wait_s, throttled=True)
    if status in (400, 403) and (_FILTERED.search(said) or _BAD_REPLY.search(said)):
        return Rejected(cause)
    if fix := _fix(response, status, said, endpoint):
        return Refused(f"{cause}; {fix}")
    if _BAD_SETTING.search(said):
        return Unsupported(f"{cause}; remove that setting, or choose another model")
    return Unexplained(cause)


def _fix(response: Response, status: int, said: str, endpoint: Endpoint) -> str | None:
    """What to do about an error that every other call would meet too."""
    if status == 401 or _WRONG_KEY.search(said):
        if endpoint.has_key:
            return f"the key was refused: check {endpoint.key_source}"
        return f"it wants a key: set {endpoint.key_source}"
    if _CLOSED.search(said):
        return f"check the account behind {endpoint.key_source}"
    if status == 407:
        return "check the user and password in HTTP_PROXY"
    if _NO_MODEL.search(said) or (status == 404 and "model" in said):
        if endpoint.protocol == "ollama":
            return f"get the model with `ollama pull {endpoint.model}`"
        kind = "deployment" if endpoint.provider == "azure" else "model"
        return f"check that the {kind} `{endpoint.model}` exists, and that your key may use it"
    if status == 403:
        return f"check that {endpoint.key_source} may use `{endpoint.model}`"
    if status in (404, 405):
        return f"check the model's name, `{endpoint.model}`, and that `base_url` ends in its /v1"
    if 300 <= status < 400:
        return "it redirects, and keys do not follow redirects: give the final URL as `base_url`"
    return None


def _read(response: Response) -> tuple[str, str | None]:
    """All that the error says, in lower case, and its sentence, in any provider's shape."""
    try:
        found: Any = json.loads(response.body, object_hook=_without_echoes)
        said = json.dumps(found)
    except (ValueError, RecursionError):
        found, said = None, response.text
    if isinstance(found, list) and found:
        found = found[0]
    # OpenRouter's own message is only "Provider returned error", and `raw` has the rest.
    for path in (("error",), ("metadata", "raw"), ("message",)):
        inner = found
        for key in path:
            inner = inner.get(key) if isinstance(inner, dict) else None
        found = inner or found
    return said[:20_000].lower(), found if isinstance(found, str) else None


def _without_echoes(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in _ECHOES}
