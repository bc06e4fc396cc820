"""What a provider's error means: wait and retry, stop the run, or fail this one call."""

import json
import re
from enum import Enum
from typing import Any

from goldgate.errors import AgentFailure, Refused, Unavailable
from goldgate.providers.causes import Cause, classify, words_of
from goldgate.providers.chat import Completion
from goldgate.providers.endpoints import Endpoint
from goldgate.providers.transport import Response, Transient

_RETRY_DELAY = re.compile(r'"retrydelay":\s*"(\d+(?:\.\d+)?)s"')


class Objection(Enum):
    """A part of a request that a server may refuse, and that can be asked for in another way."""

    CHAT_COMPLETIONS = (
        r"v1/responses|responses api|not a chat model|chatcompletion operation does not work"
    )
    OLDER_TOKEN_LIMIT = r"use \W{0,2}max_completion_tokens"
    ENCRYPTED_REASONING = r"encrypted content is not supported"
    SCHEMA = (
        r"response_format|json_schema|json_object|output_config|output format|text\.format"
        r"|compiled grammar|schema is too complex|grammar compilation"
    )


class Rejected(AgentFailure):
    """The provider will not take this one request, say for its length. Others may succeed."""


class Unexplained(Rejected):
    """The provider gives no reason that is known to lie with the prompt or the model."""


class Withheld(Rejected):
    """The provider stopped the reply, so what there is of it is no answer. It is still paid for."""

    def __init__(self, completion: Completion) -> None:
        super().__init__(f"the provider stopped the reply ({completion.withheld})")
        self.reply = completion.as_reply()


class CutOff(Rejected):
    """The reply reached its token limit, and the provider gives none of it."""


def objections(response: Response) -> set[Objection]:
    """What the server, in an error reply, says that it does not take."""
    said = words_of(response.text) if response.status in (400, 404, 413, 422) else ""
    return {each for each in Objection if re.search(each.value, said)}


def explain(response: Response, endpoint: Endpoint, status: int | None = None) -> Exception:
    """The exception for an error reply. `status` is the one inside it, where HTTP said 200."""
    said, text = words_of(response.text), response.describe(_sentence(response))
    wait_s = response.retry_after_s
    if wait_s is None and (delay := _RETRY_DELAY.search(said)):
        wait_s = float(delay[1])
    match cause := classify(status or response.status, said, wait_s is not None):
        case Cause.DOWN | Cause.THROTTLED:
            return Transient(text, wait_s, throttled=cause is Cause.THROTTLED)
        case Cause.OVER_LIMIT:
            return Unavailable(f"{text}; this one request is over the account's rate limit")
        case Cause.TOO_LONG:
            is_ollama = endpoint.protocol == "ollama"
            return Rejected(f"{text}; shorten the prompt" + (", or raise `num_ctx`" * is_ollama))
        case Cause.CUT_OFF:
            return CutOff(text)
        case Cause.FILTERED:
            return Rejected(text)
    if Objection.CHAT_COMPLETIONS in objections(response) and endpoint.protocol == "openai":
        return Refused(f"{text}; this model needs `api: responses`")
    if cause is Cause.UNKNOWN:
        return Unexplained(text)
    return Refused(f"{text}; {_fix(cause, endpoint)}")


def _fix(cause: Cause, endpoint: Endpoint) -> str:
    """What to do about an error that every other call would meet too."""
    key, model = endpoint.key_source, endpoint.model
    if cause is Cause.WRONG_KEY and not endpoint.has_key:
        return f"it wants a key: set {key}"
    if cause is Cause.NO_MODEL and endpoint.protocol == "ollama":
        return f"get the model with `ollama pull {model}`"
    kind = "deployment" if endpoint.provider == "azure" else "model"
    return {
        Cause.NO_CREDIT: "the quota is used up: add credit or wait",
        Cause.WRONG_KEY: f"the key was refused: check {key}",
        Cause.CLOSED_ACCOUNT: f"check the account behind {key}",
        Cause.PROXY: "check the user and password in HTTP_PROXY",
        Cause.NO_MODEL: f"check that the {kind} `{model}` exists, and that your key may use it",
        Cause.FORBIDDEN: f"check that {key} may use `{model}`",
        Cause.NO_PATH: f"check the model's name, `{model}`, and that `base_url` ends in its /v1",
        Cause.REDIRECT: "it redirects, and keys do not follow redirects: "
        "give the final URL as `base_url`",
        Cause.BAD_SETTING: "remove that setting, or choose another model",
    }[cause]


def _sentence(response: Response) -> str | None:
    """The error's message, in any provider's shape."""
    try:
        found: Any = json.loads(response.body)
    except (ValueError, RecursionError):
        return None
    if isinstance(found, list) and found:
        found = found[0]
    # OpenRouter's own message is only "Provider returned error", and `raw` has the rest.
    for path in (("error",), ("metadata", "raw"), ("message",)):
        inner = found
        for key in path:
            inner = inner.get(key) if isinstance(inner, dict) else None
        found = inner or found
    return found if isinstance(found, str) else None
