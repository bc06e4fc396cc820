"""Keep keys and passwords out of everything that goldgate stores or prints."""

import os
import re
from typing import Any

MASK = "[redacted]"

# Masking anything shorter would mangle ordinary text, and such a value is no real key.
_SHORTEST_SECRET = 6
# What local servers' manuals tell people to set where a client insists on a key.
_PLACEHOLDERS = {"ollama", "lm-studio", "not-needed", "unused", "anything", "placeholder"}
_SECRET_NAME = re.compile(
    r"(?:^|[_\-.])(?:api_?key|key|token|secret|password|passwd|pwd(?<!^pwd)|passphrase|credentials?"
    r"|authorization|cookie|pat)(?:$|[_\-.])",
    re.IGNORECASE,
)
# Their values are ordinary words, which a mask would cut out of ids and outputs.
_PLAIN_KEY = re.compile(r"(?:partition|sort|cache|foreign|routing|project|issue)[_\-.]key", re.I)
_HUMP = re.compile(r"(?<=[a-z\d])(?=[A-Z])")
_URL_PASSWORD = re.compile(r"(?<=://)([^/\s:@]*):([^/\s]+)@")
_secrets: list[str] = []


def is_secret_name(name: str) -> bool:
    """Whether a variable, header or query parameter is named like a secret."""
    return bool(_SECRET_NAME.search(_PLAIN_KEY.sub("", _HUMP.sub("_", name))))


def protect(secret: str | None) -> None:
    """Mask this value from now on. Of `Bearer abc`, the token alone is masked too."""
    if not secret or secret.lower().removeprefix("bearer ") in _PLACEHOLDERS:
        return
    scheme, _, token = secret.partition(" ")
    for value in (secret, token if scheme.lower() in ("bearer", "basic", "token") else ""):
        if len(value := value.strip()) >= _SHORTEST_SECRET and value not in _secrets:
            _secrets.append(value)
    _secrets.sort(key=len, reverse=True)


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


def protect_environment() -> None:
    """Mask the value of every environment variable that is named like a secret."""
    for name, value in os.environ.items():
        if is_secret_name(name):
            protect(value)
        elif "://" in value:
            protect_url(value)


def redact(text: str) -> str:
    """The text with every known secret, and any URL's password, masked."""
    for secret in _secrets:
        text = text.replace(secret, MASK)
    return _URL_PASSWORD.sub(rf"\1:{MASK}@", text) if "@" in text else text


def may_hold_secret(encoded_json: bytes) -> bool:
    """A quick test that spares most records the walk of `redact_value`."""
    if b"@" in encoded_json and b"://" in encoded_json:
        return True
    if not _secrets:
        return False
    text = encoded_json.decode()
    # JSON escapes quotes and backslashes, which would hide a secret that has one.
    return any(secret in text or '"' in secret or "\\" in secret for secret in _secrets)


def redact_value(value: Any) -> Any:
    """A JSON value with `redact` applied to each of its strings."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict):
        return {key: redact_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_value(item) for item in value]
    return value
