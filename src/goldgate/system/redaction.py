"""Keep keys and passwords out of everything that goldgate stores or prints.

A secret is *known* if the suite or the environment declares it, and then its value is masked
wherever it shows. Any other is *found*, by its shape or by the name that it stands under.

What is kept or shown goes through `redact` or `redact_value`, which mask both. What is hashed or
sent to a judge goes through `redact_known` or `redact_known_value`, since a hash and a verdict
must not depend on what a pattern takes for a secret.
"""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from goldgate.system.secret_shapes import (
    NameKind,
    is_secret_value,
    may_hold_secret,
    secret_spans,
)

MASK = "[redacted]"
NO_KEY = "goldgate-no-key"
"""This stands in for a key that is not set, so that a replay can do without it."""

# Masking anything shorter would mangle ordinary text, and such a value is no real key.
_SHORTEST_SECRET = 6
# What local servers' manuals tell people to set where a client insists on a key.
_PLACEHOLDERS = {"ollama", "lm-studio", "not-needed", "unused", "anything", "placeholder", NO_KEY}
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
# So many of the secrets that are found in a record are also looked for in the rest of it.
_MOST_REPEATED = 50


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
    """Return True if a variable, header or query parameter is named like a secret."""
    return bool(_SECRET_NAME.search(_PLAIN_KEY.sub("", _HUMP.sub("_", name))))


def protect(secret: str | None) -> None:
    """Mask this value from now on, with each key that it holds."""
    if not secret or secret.lower().removeprefix("bearer ") in _PLACEHOLDERS:
        return
    tokens = re.findall(r"\b(?:bearer|basic|token) (\S+)", secret, re.IGNORECASE)
    values = [secret, *tokens]
    if "://" not in secret:
        values += [
            part for part in _PART.findall(secret) if len(part) > 19 or re.search(r"\d", part)
        ]
    for value in map(str.strip, values):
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
    """Mask each variable that is named like a secret, and the secrets inside the others."""
    for name, value in variables.items():
        if is_secret_name(name):
            protect(value)
        if "://" in value:
            protect_url(value)
            if "hook" in name.lower():  # Whoever has a webhook's path can post to it.
                path = value.partition("://")[2].partition("/")[2]
                if len(path) >= _END:
                    protect(value)
                    protect(path)
        if name != "PYTEST_CURRENT_TEST":  # This holds a test's parameters, and no setting.
            for start, end in secret_spans(value):
                protect(value[start:end])


def known_secrets() -> Collection[str]:
    """Return the known secrets. The environment is read again, since an agent may add to it."""
    # Comparing the raw mapping takes a microsecond, where reading `os.environ` takes a hundred.
    environment = getattr(os.environ, "_data", os.environ)
    if environment != _known.environment:
        _known.environment = dict(environment)
        protect_variables(dict(os.environ))
    return _known.secrets


def keep_readable(names: Iterable[str | None]) -> None:
    """Never mask these ids and labels, which identify a case even where they spell a secret."""
    secrets = known_secrets()
    for name in names:
        if name and (any(secret in name for secret in secrets) or secret_spans(name)):
            _known.names.add(name)


def needs_masking(encoded_json: bytes) -> bool:
    """Return False if this JSON surely holds no secret, which is quick to tell."""
    return may_hold_secret(encoded_json) or bool(known_in(encoded_json))


def known_in(encoded_json: bytes) -> set[str]:
    """Return the known secrets that may show in this JSON, whole or in part."""
    known_secrets()
    return {secret for sign, secret in _known.signs.items() if sign in encoded_json}


def redact(text: str) -> str:
    """Return the text with every secret masked, whether it is known or found."""
    redactor = Redactor(finds=True)
    return redactor.repeats_in(redactor.text(text))


def redact_known(text: str) -> str:
    """Return the text with only the known secrets, and any URL's password, masked."""
    return Redactor(finds=False).text(text)


@dataclass
class Redactor:
    """Masks the texts of one record, and remembers the secrets that it finds in them."""

    finds: bool
    nearby: Collection[str] = ()
    """The known secrets that show somewhere in the record, and so may be in any text in part."""
    found: list[str] = field(default_factory=list)

    def text(self, text: str) -> str:
        return _around_names(text, self._piece)

    def is_secret(self, kind: NameKind, value: str) -> bool:
        """Return True if this value of a field is a secret."""
        if not is_secret_value(kind, value):
            return False
        self._remember(value)
        if kind == "doubtful":
            self._remember(value.rpartition(" ")[2])  # This is the token after `Bearer`.
        return True

    def repeats_in(self, text: str) -> str:
        """Mask the secrets that were found, where a reply or a reason quotes one with no name."""
        if not self.found:
            return text
        return _around_names(text, self._repeats)

    def _piece(self, text: str) -> str:
        secrets = known_secrets()
        for spelling in _known.spellings:
            text = text.replace(spelling, MASK)
        text = _without_parts(text, secrets, self.nearby)
        if "@" in text:
            text = _URL_PASSWORD.sub(rf"\1:{MASK}@", text)
        if not self.finds:
            return text
        kept, at = [], 0
        for start, end in secret_spans(text):
            self._remember(text[start:end])
            kept += [text[at:start], MASK]
            at = end
        return "".join(kept) + text[at:]

    def _remember(self, secret: str) -> None:
        if len(secret) < _SHORTEST_SECRET or len(self.found) >= _MOST_REPEATED:
            return
        if secret not in self.found and secret not in MASK and secret.lower() not in _PLACEHOLDERS:
            self.found.append(secret)
            self.found.sort(key=len, reverse=True)

    def _repeats(self, text: str) -> str:
        for secret in self.found:
            text = text.replace(secret, MASK)
        return _without_parts(text, self.found)


def _around_names(text: str, change: Callable[[str], str]) -> str:
    """Change the text, except for the ids and labels in it that must stay readable."""
    names = sorted((name for name in _known.names if name in text), key=len, reverse=True)
    if not names:
        return change(text)
    pieces = re.split(rf"(?<![\w-])({'|'.join(map(re.escape, names))})(?![\w-])", text)
    pieces[::2] = map(change, pieces[::2])
    return "".join(pieces)


def _without_parts(text: str, secrets: Iterable[str], nearby: Collection[str] = ()) -> str:
    if len(text) > _LONGEST_CUT_TEXT:
        return text
    for secret in secrets:
        shows = secret in nearby or secret[:_END] in text or secret[-_END:] in text
        if shows and _RANDOM_KEY.fullmatch(secret):
            text = _without_fragments(text, secret)
    return text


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
