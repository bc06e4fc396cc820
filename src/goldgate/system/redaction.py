"""Keep keys and passwords out of everything that goldgate stores or prints.

A secret is *known* if the suite or the environment declares it, and then its value is masked
wherever it shows. Any other is *found*, by its shape or by the name that it stands under.

What is kept or shown goes through `redact` or `redact_value`, which mask both. What is hashed or
sent to a judge goes through `redact_known` or `redact_known_value`, since a hash and a verdict
must not depend on what a pattern takes for a secret.

Every pattern here starts at a fixed word or at the start of a word, and none goes back over what
it has read, so the time is linear in the text.
"""

import base64
import json
import os
import re
import string
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import quote, quote_plus, unquote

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

Span = tuple[int, int]
NameKind = Literal["secret", "doubtful", "cookie"]
"""A doubtful name, such as `token`, holds a secret only if its value looks random."""

# How the keys of well-known services begin.
_PREFIXES = (
    *("sk-", "sk_", "rk_", "gsk_", "xai-", "hf_", "r8_", "pplx-", "tvly-", "lsv2_", "nvapi-"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "npm_", "pypi-"),
    *("xoxb-", "xoxp-", "xoxa-", "xoxs-", "xapp-", "whsec_", "shpat_", "dop_v1_", "GOCSPX-"),
    *("ya29.", "SG.", "hvs."),
)
# These are spelt without separators, so that `api_key`, `apiKey` and `X-Api-Key` all end in one.
_SECRET_ENDINGS = (
    *("password", "passwd", "passphrase", "passcode", "secret", "apikey", "secretkey"),
    *("accesskey", "privatekey", "accountkey", "signingkey", "encryptionkey", "masterkey"),
    *("subscriptionkey", "apitoken", "authtoken", "accesstoken", "refreshtoken", "bearertoken"),
    *("sessiontoken", "securitytoken", "privatetoken", "bottoken"),
)
_DOUBTFUL_WORDS = {"key", "token", "pass", "pwd", "auth", "authorization", "credential"}
# A key or a token of these kinds identifies something, and opens nothing.
_PLAIN_KINDS = {
    *("partition", "sort", "cache", "foreign", "primary", "routing", "project", "issue", "row"),
    *("public", "publishable", "idempotency", "object", "s3", "file", "hash", "range", "unique"),
    *("page", "next", "continuation", "pagination", "cursor", "sync", "eos", "bos", "pad", "stop"),
}
_PLURALS = {"keys", "apikeys", "secrets", "passwords", "credentials", "cookies"}
_QUESTION_WORDS = {"is", "has", "need", "needs", "requires", "use", "show", "forgot"}
_QUERY_NAMES = re.compile(r"key|code|sig|.*signature", re.IGNORECASE)
# What stands in a secret's place in code, in manuals and in messages.
_STAND_INS = {
    *("none", "null", "true", "false", "undefined", "string", "bytes", "secretstr", "optional"),
    *("required", "missing", "invalid", "incorrect", "unset", "empty", "hidden", "redacted"),
    *("expired", "changed", "updated", "unchanged", "reset", "passed", "failed", "value"),
}

_WORDS = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_RUN = re.compile(r"[A-Za-z0-9]{8,}")
_PLACEHOLDER = re.compile(r"\$[{(A-Z_]|\{|<|%[(s]|\[\w+\]|[*xX•.]{3,}+$|(?i:your[ _-])")
_CODE = re.compile(r"[A-Za-z_][\w.]*+[(\[]|[A-Za-z_]++(?:\.[A-Za-z_]++)++$|[(\[]")

# In JSON that is quoted in a text, a line break is a backslash and a letter.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_PREFIXED = re.compile(
    rf"{_START}(?:(?:{'|'.join(map(re.escape, _PREFIXES))})[\w-]{{16,}}+(?:\.[\w-]{{16,}}+)*+"
    r"|A[KS]IA[A-Z\d]{16}\b|AIza[\w-]{30,}+|eyJ[\w-]{8,}+(?:\.[\w-]++){0,4}+)",
    re.ASCII,
)
# A key that was cut short has no last line, and then its body ends where its alphabet does.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----"
    r"(?:(?:(?:[^-]++|-(?!----)|-(?=-----END))*+)-----END [A-Z ]{0,40}-----"
    r"|(?:(?:\s|\\+[nr])*+-?[A-Za-z0-9+/=]{16,}+)++)"
)
_SCHEME = re.compile(rf"{_START}(?i:bearer) ++([\w+/=.~-]{{6,}}+)", re.ASCII)
_URL = re.compile(r"""://(?:([^/\s:@"']*+)(?::[^/\s@"']*+)?@)?([^\s"'<>?#\\]*+)""")
_WEBHOOK = re.compile(r"hook|api\.telegram\.org/bot", re.IGNORECASE)
_PATH_PART = re.compile(r"(?<=/)[\w:@-]{16,}+", re.ASCII)
_LOGINS = re.compile(
    r"""(?:\s-u|\s--user)[ =]["']?[\w.@-]{1,64}:(?!\d+\b)([^\s"'\\]++)"""  # As curl takes one.
    r"""|(?<=\w):([^\s:@"']{1,128}+)@(?:tcp|unix)\("""  # As Go's MySQL driver does.
)
_NAME = re.compile(
    r"(?<![\w.-])(?P<name>(?i:(?:api|access|secret|private) (?=key|token))?[\w.-]++)"
    r"(?:(?P<quote>\\*+[\"'`*]{0,2}+)(?P<sign>[ \t]*+(?:=>|:=|=(?!=)|:(?!//|:)|>)\**+[ \t]*+)"
    r"|(?<=\w) (?=[^\s-]))?",
    re.ASCII,
)
_FLAG = re.compile(r"--[a-z-]{0,20}(?:pass(?:word|phrase)?|key|token|secret) ")
_QUOTED = re.compile(
    r"""[bfr]?(?P<opening>\\*+(?P<mark>["'`]))"""
    r"""(?P<value>(?:(?!(?P=opening)|(?P=mark))(?:\\.|[^\\\n]))*+)"""
)
# Headers and variables also come as `["name", "value"]` and as `{"name": ..., "value": ...}`.
_PAIR = re.compile(
    r"""(?:[\[(]\s?b?\\*+["'](?P<first>[\w.-]{1,80}+)\\*+["'],\s?"""
    r"""|["'](?P<field>[\w.-]{1,80}+)\\*+["'],(?:\s|\\+n)*+\\*+["'][vV]alue\\*+["']:\s?)"""
)
_LIST_START = re.compile(r"\[(?:\s|\\+n)*+")
_LIST_GAP = re.compile(r"""\\*+["'],(?:\s|\\+n)*+""")
_BARE = re.compile(r"""(?:[^\s"'`,;&<\\]|[,;&](?![\w .-]{1,40}=|[\s"'\\]|$))++""")
_HEADER_SCHEME = re.compile(r"(?i:bearer|basic|token|digest|apikey|bot|key) ++")
_REST_OF_LINE = re.compile(r"""[^\n\r"'`\\]*+""")
_LINE_END = re.compile(r"""[ \t]*+(?:$|[\r\n#"'`]|\\[nr])""")

# The quick look reads a copy that is in lower case, without quotes or spaces, and in which `:` is
# the only sign between a name and its value.
_FOLD = bytes.maketrans(
    string.ascii_uppercase.encode() + b"=>,", string.ascii_lowercase.encode() + b":::"
)
_IGNORED = b"\\\"'`* \t"
_NAME_SIGNS = (
    *("key", "keys", "token", "secret", "secrets", "password", "passwords", "passwd", "pass"),
    *("passphrase", "passcode", "pwd", "auth", "authorization", "credential", "credentials"),
    *("cookie", "cookies", "sig", "signature", "?code", "&code"),
)
# A search is fastest from a fixed character, so these find a sign and then look back from it.
_LAST_LETTERS = "|".join(sorted({word[-2:] for word in _NAME_SIGNS}))
_WHOLE_NAMES = "|".join(f"(?<={re.escape(word)}:)" for word in _NAME_SIGNS)
_SIGN_OF_NAME = re.compile(f":(?<=(?:{_LAST_LETTERS}):)(?:{_WHOLE_NAMES})".encode())
# For a key's prefix it reads another copy, in which `-` also stands for `_` and `.`.
_DASHES = bytes.maketrans(b"_.", b"--")
_PREFIX_SIGNS = [re.sub("[_.]", "-", prefix) for prefix in _PREFIXES]
_PREFIX_ENDS = "".join({sign[-2] for sign in _PREFIX_SIGNS})
_SIGN_OF_PREFIX = re.compile(
    (
        f"-(?<=[{_PREFIX_ENDS} -]-)"
        r"(?:(?=[\w-]{16})(?:"
        + "|".join(f"(?<={sign})" for sign in _PREFIX_SIGNS)
        + r")|(?<=--)[a-z-]{0,20}(?:pass|key|token|secret|user)|(?<= -)u )"
    ).encode()
)
_SIGN_OF_FORM = re.compile(rb"A(?:[KS]IA|Iza|TE KEY)")
_J, _SLASH, _AT = b"J/@"


@dataclass
class _Known:
    secrets: frozenset[str] = frozenset()
    spellings: list[str] = field(default_factory=list)
    """These are the spellings of the secrets, longest first."""
    signs: dict[bytes, str] = field(default_factory=dict)
    """These bytes give each secret away in JSON."""
    names: set[str] = field(default_factory=set)
    environment: Any = None


_known = _Known()
_adding = threading.RLock()


def is_secret_name(name: str) -> bool:
    """Return True if a variable, header or query parameter is named like a secret."""
    return bool(_SECRET_NAME.search(_PLAIN_KEY.sub("", _HUMP.sub("_", name))))


def is_placeholder(key: str) -> bool:
    """Return True for a word that stands in for a key where a server needs none."""
    return key.lower().removeprefix("bearer ") in _PLACEHOLDERS


def protect(secret: str | None) -> None:
    """Mask this value from now on, with each key that it holds."""
    if not secret or is_placeholder(secret):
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
    signs = set(spellings)
    if _RANDOM_KEY.fullmatch(secret):
        signs = {secret[:_END], secret[-_END:]}
    encodings = set(_encodings_of(secret)) - spellings
    spellings |= encodings
    signs |= encodings
    # These are new collections, since another thread may be going through the old ones.
    with _adding:
        _known.spellings = sorted({*_known.spellings, *spellings}, key=lambda s: (-len(s), s))
        _known.signs = _known.signs | {_in_json(sign): secret for sign in signs}
        _known.secrets = _known.secrets | {secret}


def _encodings_of(secret: str) -> Iterator[str]:
    """Yield what the secret becomes in a URL, a page, nested JSON, hex and base64."""
    import html

    yield quote(secret)
    yield quote(secret, safe="")
    yield quote_plus(secret)
    yield html.escape(secret)
    escaped = json.dumps(secret)[1:-1]
    yield escaped.replace("/", "\\/")
    yield json.dumps(escaped)[1:-1]
    data = secret.encode()
    yield data.hex()
    yield data.hex().upper()
    # Base64 works on three bytes at a time, so in a longer text, such as `user:password`, a secret
    # has one of three spellings. Each has the characters that its own bits alone decide.
    for offset in range(3):
        first = (offset * 8 + 5) // 6
        end = (offset + len(data)) * 8 // 6
        yield base64.b64encode(bytes(offset) + data)[first:end].decode()
        yield base64.urlsafe_b64encode(bytes(offset) + data)[first:end].decode()
    # The `base64` program breaks its lines.
    for line in base64.encodebytes(data).decode().split():
        if len(line) >= _FRAGMENT:
            yield line


def _in_json(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False)[1:-1].encode()


def protect_url(url: str | None) -> None:
    """Mask a URL's password, and those query parameters that are named like secrets."""
    if not url:
        return
    if password := _URL_PASSWORD.search(url):
        # Also as it is sent, since a server's error may quote the request.
        protect(password[2])
        protect(unquote(password[2]))
        protect(base64.b64encode(unquote(f"{password[1]}:{password[2]}").encode()).decode())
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
        copy = dict(environment)  # Another thread may change it, or ask before this one is done.
        protect_variables({os.fsdecode(name): os.fsdecode(value) for name, value in copy.items()})
        _known.environment = copy
    return _known.secrets


def keep_readable(names: Iterable[str | None]) -> None:
    """Never mask these ids and labels, which identify a case even where they spell a secret."""
    secrets = known_secrets()
    for name in names:
        if name and (any(secret in name for secret in secrets) or secret_spans(name)):
            _known.names.add(name)


def needs_masking(encoded_json: bytes) -> bool:
    """Return False if this JSON surely holds no secret, which is quick to tell."""
    if may_hold_secret(encoded_json):
        return True
    return bool(known_secrets() and known_in(encoded_json))


def known_in(encoded_json: bytes) -> set[str]:
    """Return the known secrets that may show in this JSON, whole or in part."""
    known_secrets()
    return {secret for sign, secret in _known.signs.items() if encoded_json.find(sign) >= 0}


def redact(text: str) -> str:
    """Return the text with every secret masked, whether it is known or found."""
    redactor = Redactor(finds=True)
    return redactor.repeats_in(redactor.text(text))


def redact_known(text: str) -> str:
    """Return the text with only the known secrets, and any URL's password, masked."""
    return Redactor(finds=False).text(text)


@dataclass
class Redactor:
    """A redactor masks the texts of one record, and remembers the secrets that it finds in them."""

    finds: bool
    nearby: Collection[str] = ()
    """These known secrets show somewhere in the record, and so may be in any text in part."""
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
    names = sorted((name for name in list(_known.names) if name in text), key=len, reverse=True)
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


def may_hold_secret(text: bytes) -> bool:
    """Return False if the text, or any text in this JSON, surely has no secret of a known shape.

    This runs on every trial, and spares nearly all of them the real search.
    """
    folded = text.translate(_FOLD, _IGNORED)
    if _SIGN_OF_NAME.search(folded):
        return True
    if _SIGN_OF_PREFIX.search(text.translate(_DASHES)) or _SIGN_OF_FORM.search(text):
        return True
    if folded.find(b"bearer") >= 0:
        return True
    # To look for one byte takes a tenth of the time that a few do.
    if _J in text and b"eyJ" in text:
        return True
    has_url = _SLASH in text and b"://" in text
    if has_url and (_AT in text or b"hook" in folded or b"telegram" in folded):
        return True
    return _AT in text and (b"@tcp(" in text or b"@unix(" in text)


def secret_spans(text: str) -> list[Span]:
    """Return where the text has secrets, in order and without overlaps."""
    if not may_hold_secret(text.encode(errors="replace")):
        return []
    spans: list[Span] = []
    for start, end in sorted([*_by_form(text), *_in_urls(text), *_in_pairs(text), *_by_name(text)]):
        if spans and start <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        else:
            spans.append((start, end))
    return spans


@lru_cache(maxsize=4096)
def kind_of_name(name: str) -> NameKind | None:
    """Say what a field of this name holds. Its last word decides, so `token_count` holds none."""
    words = [word.lower() for word in _WORDS.findall(name[-80:])]
    if not words or not name[-1].isalpha() or words[0] in _QUESTION_WORDS:
        return None
    last = words[-1]
    if last in _PLURALS:
        last = last.removesuffix("s")
    if "".join([*words[:-1], last]).endswith(_SECRET_ENDINGS):
        return "secret"
    if last == "cookie":
        return "cookie"
    if last not in _DOUBTFUL_WORDS or _PLAIN_KINDS.intersection(words[-2:-1]):
        return None
    if last == "key" and len(words) == 1:
        return None
    # As a variable, `DB_PASS` or `SLACK_TOKEN` leaves no doubt. `PWD` is a folder.
    is_variable = name.isupper() and len(words) > 1
    if (is_variable and last in ("pass", "pwd", "token")) or name == "Pwd":
        return "secret"
    return "doubtful"


def is_secret_value(kind: NameKind, value: str) -> bool:
    """Return True if this whole value is a secret, where it stands under a name of this kind."""
    if len(value) < 4 or _PLACEHOLDER.match(value) or value.lower() in _STAND_INS:
        return False
    if kind == "secret":
        # `OPENAI_API_KEY` and `db_password` name a secret, and are none.
        is_name = value.replace("_", "").isalpha() and kind_of_name(value) is not None
        return not is_name
    if kind == "cookie" and "=" in value and "=[" not in value:
        return True
    if scheme := _HEADER_SCHEME.match(value):
        rest = value[scheme.end() :]
        is_word = rest.isalpha() and (rest.islower() or rest.istitle())
        return " " not in rest and not is_word and not _PLACEHOLDER.match(rest)
    return " " not in value and not value.startswith("/") and _looks_random(value)


def _looks_random(text: str) -> bool:
    """Return True if the text has a run of letters and digits that is no word and no number."""
    runs = _RUN.findall(text)
    return any(len(run) >= 20 or not (run.isalpha() or run.isdigit()) for run in runs)


def _by_form(text: str) -> Iterator[Span]:
    for found in _PREFIXED.finditer(text):
        if found[0].startswith("eyJ") and found[0].count(".") < 2 and ".eyJ" not in found[0]:
            continue  # It is some JSON in base64, and no signed token.
        if _looks_random(found[0]):
            yield found.span()
    for found in _PRIVATE_KEY.finditer(text):
        yield found.span()
    for found in _SCHEME.finditer(text):
        token = found[1].rstrip(".")
        if _looks_random(token):
            yield found.start(1), found.start(1) + len(token)
    for found in _LOGINS.finditer(text):
        group = found.lastindex or 0
        if is_secret_value("secret", found[group]):
            yield found.span(group)


def _in_urls(text: str) -> Iterator[Span]:
    """Find a key in the place of a user's name, as Sentry has it, and a webhook's random path."""
    for url in _URL.finditer(text):
        if url[1] and len(url[1]) >= 16 and _looks_random(url[1]):
            yield url.span(1)
        if hook := _WEBHOOK.search(text, url.start(2), url.end()):
            for part in _PATH_PART.finditer(text, hook.start(), url.end()):
                if _looks_random(part[0]):
                    yield part.span()


def _in_pairs(text: str) -> Iterator[Span]:
    """Find a value that follows its name as the next item, and not after a sign."""
    for found in _PAIR.finditer(text):
        kind = kind_of_name(found["first"] or found["field"])
        quoted = kind and _QUOTED.match(text, found.end())
        if kind and quoted and is_secret_pair(kind, quoted["value"], bool(found["field"])):
            yield quoted.span("value")


def is_secret_pair(kind: NameKind, value: str, is_labelled: bool = False) -> bool:
    """Return True if the item after a name is its secret value, and not one more name in a list."""
    is_word = value.replace("_", "").replace("-", "").isalpha()
    return is_secret_value(kind, value) and (is_labelled or not is_word)


def _by_name(text: str) -> Iterator[Span]:
    """Find the values in `name=value`, `"name": "value"`, `--name value` and `<name>value`."""
    at = 0
    while found := _NAME.search(text, at):
        at = found.end()
        name, sign = found["name"], found["sign"]
        before = text[found.start() - 1 : found.start()]
        if sign is None and not _FLAG.fullmatch(found[0]):
            continue
        if sign and sign.strip() == ">" and before != "<":
            continue
        kind = kind_of_name(name)
        if kind is None and before in ("?", "&") and _QUERY_NAMES.fullmatch(name):
            kind = "doubtful"
        if kind is None:
            continue
        if sign and kind == "secret":
            yield from _in_list(text, at)
        span, is_secret = _value_after(found, kind)
        if is_secret:
            yield span
        # A short value that is no secret may hold one. To read a long one again is quadratic.
        if is_secret or span[1] - span[0] > 200:
            at = span[1]


def _in_list(text: str, at: int) -> Iterator[Span]:
    """Find the secrets in a list of quoted texts that opens at this place."""
    gap = _LIST_START.match(text, at)
    while gap:
        quoted = _QUOTED.match(text, gap.end())
        if not quoted:
            break
        if is_secret_pair("secret", quoted["value"]):
            yield quoted.span("value")
        gap = _LIST_GAP.match(text, quoted.end())


def _value_after(named: re.Match[str], kind: NameKind) -> tuple[Span, bool]:
    """Return where the value of this name is, and whether it is a secret."""
    text, start = named.string, named.end()
    if quoted := _QUOTED.match(text, start):
        start = quoted.start("value")
        # Such a quote only ends the text that the name is in, as in `print("Password: ", name)`.
        if quoted["value"].startswith((",", "}", ")", " ")):
            return (start, start), False
        if text.startswith(quoted["opening"], quoted.end()):
            return quoted.span("value"), is_secret_value(kind, quoted["value"])
        cut = _BARE.match(text, start)
        if cut is None:
            return (start, start), False
        return cut.span(), is_secret_value(kind, cut[0])
    if named["quote"] and named["quote"][-1] in "\"'":
        return (start, start), False  # In JSON this is a number, a flag or a container.
    if kind == "cookie":
        line = _REST_OF_LINE.match(text, start)
        if line:
            starts_with_pair = "=" in line[0].partition(" ")[0]
            return line.span(), starts_with_pair and is_secret_value(kind, line[0])
    scheme = _HEADER_SCHEME.match(text, start)
    bare = _BARE.match(text, scheme.end() if scheme else start)
    if not bare or _PLACEHOLDER.match(bare[0]):
        return (start, start), False
    value = bare[0].rstrip(".)]}")
    span = (bare.start(), bare.start() + len(value))
    if not is_secret_value(kind, text[start : span[1]]):
        return span, False
    if scheme:
        return span, True
    if _CODE.match(bare[0]):
        return span, False
    if named["sign"] in ("=", ">", None) or _looks_random(value):
        return span, True
    # After a colon a sentence may go on, as in "Reset your password: click the link".
    if value.replace("-", "").replace("_", "").isalpha():
        is_setting = "-" not in named["name"].lstrip("-") and named["name"].lower() != "secret"
        return span, is_setting and bool(_LINE_END.match(text, span[1]))
    return span, len(value) >= 6
