"""Mask what a pattern can tell is personal or secret, before it is committed with the cases."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

from goldgate.errors import InputError
from goldgate.records import Reply
from goldgate.system.files.json import check_depth
from goldgate.system.redaction import MASK, is_secret_name, redact
from goldgate.traces.values import decoded

MASKS = ("[email]", "[phone]", "[card]", "[key]")
UNCAUGHT = (
    "names, postal addresses, dates of birth, account and ID numbers, a phone number of bare "
    "digits with no word such as `phone` near it, or a secret of an unknown form"
)

# Patterns read a plain copy of a text, as long as the text, in which these are ASCII.
_LOOKALIKES = str.maketrans(
    {chr(code + 0xFEE0): chr(code) for code in b"0123456789@.+-()"}
    | dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
)
_ESCAPE = re.compile(r"""\\[nrt]|\\(?=["'])""")

# Each pattern starts only at the start of a word, so that none takes quadratic time.
# A word's letters are not all of Unicode's, since Chinese puts no space before an address.
_LETTER = "a-zA-Z\u00c0-\u052f"
_EMAIL = re.compile(
    rf"(?<![{_LETTER}\d_.+%-])[{_LETTER}\d_.+%-]{{1,64}}(?:'[{_LETTER}\d_.+-]{{1,64}})?(?:@|%40)"
    rf"(?:[{_LETTER}\d-]{{1,63}}\.){{1,8}}[{_LETTER}]{{2,}}"
)
_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[^-]+|-(?!----))*+(?:-----END [A-Z ]*-----)?"
    r"|(?<![\w-])(?:(?:[srp]k|gsk|xai|hf|gh[pousr]|github_pat|glpat|xox[a-z]|lsv2|npm|pypi|whsec"
    r"|tvly|pplx|r8)"
    r"[-_](?=[\w-]{0,200}[\dA-Z])[\w-]{16,}|A[KS]IA[A-Z\d]{16}\b|AIza[\w-]{30,}|ya29\.[\w.-]{20,}"
    r"|SG\.[\w-]{16,}\.[\w-]{16,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    re.ASCII,
)
_KEY_MARK = re.compile(r"[-_.AJ][\w-]{8}", re.ASCII)
_NAMED_KEY = re.compile(
    r"""(?P<lead>(?:api[ _-]?key|(?:secret|access)[ _-]?key|secret|token"""
    r"""|pass(?:word|wd|code)|pwd)"""
    r"""(?: ?["']?[ \t]{0,3}[:=][ \t]{0,3}| is (?=\S{0,40}\d))["']?|bearer (?=\S{0,40}\d)"""
    r"""|authorization[ "':=]{1,7}(?:basic|token) )"""
    r"""(?!\[key])(?=[^\s"']{0,40}[^\sa-z"'.,)]|(?-i:[a-z]{0,40}[A-Z]))"""
    r"""(?:[^\s"',;&]|[,;&](?!\w{1,40}=)){5,}[^\s"',;&.)]""",
    re.IGNORECASE,
)
_KEY_WORDS = ("key", "secret", "token", "passw", "passcode", "pwd", "bearer", "authorization")
_NO_DIGITS = bytes(range(256)).translate(None, b"0123456789")
_DIGITS = re.compile(r"\d(?:[ ()./-]{0,3}\d){6}")
_CARD = re.compile(
    r"(?<!\w)(?<!\d[.-])"
    r"(?:[2-6]\d{12,18}|\d{4}([ .-]{1,3})\d{4}\1\d{4}\1\d{4}|3\d{3}([ -])\d{6}\2\d{4,5})"
    r"(?!\w|\.\d)",
    re.ASCII,
)
_PHONE = re.compile(
    r"(?<![\w+-])(?<!\d\.)(?:"
    r"\+[1-9](?:[ ().-]{0,2}\d){7,14}"  # With a country's code.
    r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"  # North American.
    r"|(?<![/.])(?!\d\d[.-]\d\d[.-]\d{4}\b)"  # No date,
    r"(?:(?:\(0\d{1,4}\)|0\d{1,4})[ .-]|0\d{2,4}/)\d(?:[ .-]?\d){5,8}"  # but a trunk prefix.
    r")(?!(?!x\d|ext)\w|[-.:]\d)",
    re.ASCII,
)
_NUMBER = r"(?!\d{4}-\d\d-\d\d)\(?\d(?:[ ().-]{0,2}\d){6,14}(?!\w)"
_NAMED_PHONE = re.compile(
    r"(?P<lead>(?<!\[)\b(?:(?:tele|cell)?phone|mobile|cell|tel|fax|whatsapp"
    r"|(?:call|text|reach|ring) (?:me|us)|my number)"
    rf"\b[^\d\n\[]{{0,20}}?){_NUMBER}(?:(?: or | ?/ ?){_NUMBER})*",
    re.IGNORECASE,
)
_PHONE_NAME = re.compile(r"phone|mobile|^tel$", re.IGNORECASE)
_CARD_NAME = re.compile(r"card|^pan$", re.IGNORECASE)
_SHORT_SECRET_NAME = re.compile(r"pin|cv[vc]2?|.*pass(word|wd|code)", re.IGNORECASE)
_NAMELESS = ("number", "value")


class Masker:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def value(self, value: Any, name: str = "") -> Any:
        """A JSON value. `name` is the key that it stands under."""
        if isinstance(value, dict):
            masked: dict[str, Any] = {}
            for at, (key, item) in enumerate(value.items(), 1):
                own = self.text(key)
                inner = self.value(item, name if name and key in _NAMELESS else key)
                masked[f"{own} {at}" if own in masked else own] = inner
            return masked
        if isinstance(value, list):
            return [self.value(item, name) for item in value]
        if value is None or type(value) is bool:
            return value
        # A data frame writes a column of whole numbers as floats.
        text = value if type(value) is str else str(value).removesuffix(".0")
        if (name or type(value) is not str) and (mask := _mask_by_name(name, text)):
            self.counts[mask] += 1
            return mask
        if type(value) is not str:
            return value
        if isinstance(parsed := decoded(value), dict | list):
            with suppress(InputError):  # What is nested too deep is only a text.
                check_depth(parsed)
                if (inner := self.value(parsed, name)) != parsed:
                    value = Reply(inner).text
        return self.text(value)

    def text(self, text: str) -> str:
        if len(text) < 6:
            return text
        if (redacted := redact(text)) != text:
            self.counts["[key]"] += redacted.count(MASK) - text.count(MASK)
            text = redacted.replace(MASK, "[key]")
        plain = text if text.isascii() else text.translate(_LOOKALIKES)
        plain = _ESCAPE.sub(lambda found: " " * len(found[0]), plain) if "\\" in plain else plain
        for mask, pattern in _patterns_for(plain):
            spans = [
                (found.end("lead") if found.lastgroup else found.start(), found.end())
                for found in pattern.finditer(plain)
                if pattern is not _CARD or _is_card(found[0])
            ]
            if spans:
                self.counts[mask] += len(spans)
                text, plain = _replaced(text, spans, mask), _replaced(plain, spans, mask)
        return text


def is_masked(text: str) -> bool:
    return "[" in text and any(mask in text for mask in MASKS)


def _replaced(text: str, spans: list[tuple[int, int]], mask: str) -> str:
    between = pairwise([(0, 0), *spans, (len(text), 0)])
    return mask.join(text[before[1] : after[0]] for before, after in between)


def _patterns_for(text: str) -> Iterator[tuple[str, re.Pattern[str]]]:
    """Quick looks spare most texts most patterns."""
    if _KEY_MARK.search(text):
        yield "[key]", _KEY
    lower = text.lower()
    if any(map(lower.__contains__, _KEY_WORDS)):
        yield "[key]", _NAMED_KEY
    if "@" in text or "%40" in text:
        yield "[email]", _EMAIL
    if len(text.encode(errors="replace").translate(None, _NO_DIGITS)) > 6 and _DIGITS.search(text):
        yield from (("[card]", _CARD), ("[phone]", _PHONE), ("[phone]", _NAMED_PHONE))


def _mask_by_name(name: str, text: str) -> str | None:
    if text and _SHORT_SECRET_NAME.fullmatch(name):
        return "[key]"
    if len(text) < 6:
        return None
    if _PHONE_NAME.search(name) and _DIGITS.search(text) and len(text) < 25:
        return "[phone]"
    if _CARD.fullmatch(text) and (_CARD_NAME.search(name) or _is_card(text)):
        return "[card]"
    # A `key` is often only a mapping's.
    return "[key]" if is_secret_name(name) and (name != "key" or len(text) > 19) else None


def _is_card(number: str) -> bool:
    """Whether it is in groups, as a mistyped one is too, or ends in a card's check digit."""
    digits = [int(each) for each in reversed(number) if each.isdecimal()]
    total = sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])
    return not number.isdecimal() or total % 10 == 0
