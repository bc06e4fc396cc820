"""Keep keys and passwords out of everything that goldgate stores or prints."""

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

MASK = "[redacted]"

# Masking anything shorter would mangle ordinary text, and such a value is no real key.
_SHORTEST_SECRET = 6
# What local servers' manuals tell people to set where a client insists on a key.
_PLACEHOLDERS = {"ollama", "lm-studio", "not-needed", "unused", "anything", "placeholder"}
_SECRET_NAME = re.compile(
    r"(?:^|[_\-.])(?:keys?|pwd(?<!^pwd)|pat|(?:api|auth|access|bearer)_?tokens|auth[_\-.]headers?"
    r"|[a-z]*(?:apikeys?|token|secrets?|passwords?|passwd|passphrase)|credentials?|creds"
    r"|authorization|cookies?)(?:$|[_\-.])|(?:^|[_\-.])(?:pass|auth|pw)$",
    re.IGNORECASE,
)
# Their values are ordinary words, which a mask would cut out of outputs.
_PLAIN_KEY = re.compile(r"(?:partition|sort|cache|foreign|routing|project|issue)[_\-.]keys?", re.I)
_HUMP = re.compile(r"(?<=[a-z\d])(?=[A-Z])")
_URL_PASSWORD = re.compile(r"(?<=://)([^/\s:@]*):([^/\s]+)@")
# One key of a list, the token in a header, or a line of a private key.
_PART = re.compile(r"(?<![\w+/=.~-])[A-Za-z0-9+/][\w+/=.~-]{5,}", re.ASCII)
_RANDOM_KEY = re.compile(r"[A-Za-z0-9+][\w+/=.~-]{15,}", re.ASCII)
# A text that was shortened may hold only part of a key. Where this much of its start or its end
# shows, every run of `_FRAGMENT` of its characters is masked, in texts short enough to be cut.
_END = 12
_FRAGMENT = 8
_LONGEST_CUT_TEXT = 5000


@dataclass
class _Known:
    secrets: frozenset[str] = frozenset()
    spellings: list[str] = field(default_factory=list)
    """Of the secrets, longest first."""
    signs: dict[bytes, str] = field(default_factory=dict)
    """What gives each secret away in JSON."""
    names: set[str] = field(default_factory=set)
    environment: Any = None


_known = _Known()


def is_secret_name(name: str) -> bool:
    """Whether a variable, header or query parameter is named like a secret."""
    return bool(_SECRET_NAME.search(_PLAIN_KEY.sub("", _HUMP.sub("_", name))))


def protect(secret: str | None) -> None:
    """Mask this value from now on, with each key that it holds."""
    if not secret or secret.lower().removeprefix("bearer ") in _PLACEHOLDERS:
        return
    tokens = re.findall(r"\b(?:bearer|basic|token) (\S+)", secret, re.IGNORECASE)
    parts = [part for part in _PART.findall(secret) if len(part) > 19 or re.search(r"\d", part)]
    for value in map(str.strip, (secret, *tokens, *(() if "://" in secret else parts))):
        if len(value) >= _SHORTEST_SECRET and value not in _known.secrets:
            _add(value.encode(errors="replace").decode())


def _add(secret: str) -> None:
    # Errors and outputs often quote a value, which escapes its line breaks and quotes.
    quoted = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
    spellings = {secret, *(each[1:-1] for each in quoted)}
    signs = (secret[:_END], secret[-_END:]) if _RANDOM_KEY.fullmatch(secret) else spellings
    # New collections, since another thread may be going through the old ones.
    _known.secrets = _known.secrets | {secret}
    _known.spellings = sorted({*_known.spellings, *spellings}, key=lambda s: (-len(s), s))
    _known.signs = _known.signs | {_in_json(sign): secret for sign in signs}


def _in_json(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False)[1:-1].encode()


def protect_url(url: str | None) -> None:
    """Mask a URL's password, and those query parameters that are named like secrets."""
    if not url:
        return
    if password := _URL_PASSWORD.search(url):
        from base64 import b64encode
        from urllib.parse import unquote

        # Also as it is sent, since a server's error may quote the request.
        protect(password[2])
        protect(unquote(password[2]))
        protect(b64encode(unquote(f"{password[1]}:{password[2]}").encode()).decode())
    for name, value in re.findall(r"[?&]([^=&#]+)=([^&#]*)", url):
        # Signed URLs carry these. A short `code` is more likely a country's or a product's.
        signed = name.lower().endswith(("sig", "signature")) or (name == "code" and len(value) > 19)
        if signed or is_secret_name(name):
            protect(value)


def protect_variables(variables: Mapping[str, str]) -> None:
    """Mask the value of each that is named like a secret."""
    for name, value in variables.items():
        if is_secret_name(name):
            protect(value)
        if "://" in value:
            protect_url(value)


def known_secrets() -> Collection[str]:
    """Those of the environment as it is now are among them, since an agent may load its own."""
    # Comparing the raw mapping takes a microsecond, where reading `os.environ` takes a hundred.
    environment = getattr(os.environ, "_data", os.environ)
    if environment != _known.environment:
        _known.environment = dict(environment)
        protect_variables(dict(os.environ))
    return _known.secrets


def keep_readable(names: Iterable[str | None]) -> None:
    """Never mask these ids and labels, which identify a case even where they spell a secret."""
    secrets = known_secrets()
    _known.names.update(name for name in names if name and any(s in name for s in secrets))


def secrets_in(encoded_json: bytes) -> Collection[str] | None:
    """The secrets that may show in this JSON. None spares most records the work of masking."""
    known_secrets()
    found = {secret for sign, secret in _known.signs.items() if sign in encoded_json}
    return found if found or (b"@" in encoded_json and b"://" in encoded_json) else None


def redact(text: str, nearby: Collection[str] = ()) -> str:
    """The text with every known secret, and any URL's password, masked.

    `nearby` are the secrets that show elsewhere in the same record, and so may be here in part.
    """
    secrets = known_secrets()
    if names := sorted((name for name in _known.names if name in text), key=len, reverse=True):
        whole = re.split(rf"(?<![\w-])({'|'.join(map(re.escape, names))})(?![\w-])", text)
        if len(whole) > 1:
            return "".join(
                each if at % 2 else redact(each, nearby) for at, each in enumerate(whole)
            )
    for spelling in _known.spellings:
        text = text.replace(spelling, MASK)
    if len(text) <= _LONGEST_CUT_TEXT:
        for secret in secrets:
            shows = secret in nearby or secret[:_END] in text or secret[-_END:] in text
            if shows and _RANDOM_KEY.fullmatch(secret):
                text = _without_fragments(text, secret)
    return _URL_PASSWORD.sub(rf"\1:{MASK}@", text) if "@" in text else text


def _without_fragments(text: str, secret: str) -> str:
    kept, end = list[str](), 0
    for found in _fragments(secret).finditer(text):
        if found.start() > end or not kept:
            kept += [text[end : found.start()], MASK]
        end = found.start() + _FRAGMENT
    return "".join(kept) + text[end:]


@lru_cache(maxsize=64)
def _fragments(secret: str) -> re.Pattern[str]:
    runs = (secret[at : at + _FRAGMENT] for at in range(len(secret) - _FRAGMENT + 1))
    return re.compile(f"(?={'|'.join(map(re.escape, runs))})", re.IGNORECASE)
