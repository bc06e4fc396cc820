"""Mask what a pattern can tell is personal or secret, before a person reviews the case."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any

from goldgate.errors import InputError
from goldgate.records import Reply
from goldgate.system.files.json import check_depth
from goldgate.system.redaction import MASK, kind_of_name, redact
from goldgate.traces.values import decoded

MASKS = ("[email]", "[phone]", "[card]", "[key]", "[account]", "[id-number]", "[birth-date]")
UNCAUGHT = (
    "names, postal addresses, what people say of themselves, a number or a date with no word "
    "near it that says what it is, or a secret of an unknown form"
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
# People write secrets in sentences, where `redact` leaves them for fear of masking prose.
_NAMED_KEY = re.compile(
    r"""(?P<lead>(?:api[ _-]?key|(?:secret|access)[ _-]?key|secret|token"""
    r"""|pass(?:word|wd|code)|pwd)"""
    r"""(?: ?["']?[ \t]{0,3}[:=][ \t]{0,3}| is (?=\S{0,40}\d))["']?|bearer (?=\S{0,40}\d)"""
    r"""|authorization[ "':=]{1,7}(?:basic|token) )"""
    r"""(?!\[key])(?=[^\s"']{0,40}[^\sa-z"'.,)]|(?-i:[a-z]{0,40}[A-Z]))"""
    r"""(?:[^\s"',;&]|[,;&](?!\w{1,40}=)){5,}[^\s"',;&.)]""",
    re.IGNORECASE,
)
_SPOKEN_PASSWORD = re.compile(
    r"(?P<lead>pass(?:word|code|phrase)(?: ?[:=] ?| is ))"
    r"(?!(?:wrong|incorrect|invalid|expired|required|correct|reset|not|too|still|now|the|a|your"
    r"|my|being|no|locked|lost|changed|weak|missing|case-sensitive)\b)"
    r"[^\W_]{3,40}(?=[.,;!)]|$|\n| and | but )",
    re.IGNORECASE,
)
_KEY_WORDS = ("key", "secret", "token", "pass", "pwd", "bearer", "authorization")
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
_IBAN = re.compile(
    r"(?<![A-Za-z\d])[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?(?![A-Za-z\d])"
)
_SSN = re.compile(r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])", re.ASCII)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    rf"\d{{1,4}}[./-]\d\d?[./-]\d{{1,4}}|{_DAY} (?:of )?{_MONTH},? \d{{4}}"
    rf"|{_MONTH} {_DAY},? \d{{4}}"
)
_LONG_NUMBER = r"\d(?:[ -]?\d){4,25}[a-z\d]{0,14}|(?=(?:[a-z]{0,5}\d){5})[a-z\d]{6,34}"


def _after(words: str, value: str) -> re.Pattern[str]:
    """Return a pattern for a value that follows one of these words within a few characters."""
    lead = rf"(?<![a-z\[])(?:{words})(?![a-z])[^\d\n\[.?!]{{0,20}}?"
    return re.compile(rf"(?P<lead>{lead})(?<![a-z\d])(?:{value})(?!\w)", re.IGNORECASE)


_PINS = "pin|cv[vc]2?|otp|(?:security|verification|one.time) code"
_ACCOUNTS = "iban|(?:account|routing).?(?:number|no)|sort.?code"
_IDS = (
    "ssn|social.?security(?:.?number)?|passport(?:.?(?:number|no))?|(?:national|tax).?id"
    "|driver.{0,3}licen[cs]e(?:.?number)?|national.?insurance(?:.?number)?"
)
_BIRTHS = "dob|date.?of.?birth|birth.?(?:date|day)|born"
# Each kind has its mask, the words that name it as a key or in a sentence, and its form there.
_NAMED_NUMBERS = [
    (mask, re.compile(rf"(?:.*[_ .-])?(?:{words})", re.IGNORECASE), _after(words, value))
    for mask, words, value in [
        ("[key]", _PINS, r"\d{3,8}"),
        ("[account]", _ACCOUNTS, _LONG_NUMBER),
        ("[id-number]", _IDS, _LONG_NUMBER),
        ("[birth-date]", _BIRTHS, _DATE),
    ]
]
_NUMBER_WORDS: tuple[str, ...] = (
    "pin",
    "cv",
    "otp",
    "code",
    "iban",
    "account",
    "routing",
    "ssn",
    "social",
    "dob",
)
_NUMBER_WORDS += ("passport", "national", "tax", "driver", "birth", "born")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_PHONE_NAME = re.compile(r"phone|mobile|^tel$", re.IGNORECASE)
_CARD_NAME = re.compile(r"card|^pan$", re.IGNORECASE)
_NAMELESS = ("number", "value")


class Masker:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def value(self, value: Any, name: str = "") -> Any:
        """Return a masked copy of a JSON value, which stands under the key `name`."""
        if isinstance(value, dict):
            masked: dict[str, Any] = {}
            for at, (key, item) in enumerate(value.items(), 1):
                own = self.text(key)
                if name and (key in _NAMELESS or kind_of_name(name) == "cookie"):
                    inner = self.value(item, name)
                else:
                    inner = self.value(item, key)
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
                if _is_real(pattern, found[0])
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
    """Yield the patterns that might match. Quick looks spare most texts most of them."""
    lower = text.lower()
    if any(map(lower.__contains__, _KEY_WORDS)):
        yield "[key]", _NAMED_KEY
        yield "[key]", _SPOKEN_PASSWORD
    if "@" in text or "%40" in text:
        yield "[email]", _EMAIL
    digits = len(text.encode(errors="replace").translate(None, _NO_DIGITS))
    if digits > 6:
        yield "[account]", _IBAN
    if digits > 2 and any(map(lower.__contains__, _NUMBER_WORDS)):
        for mask, _, pattern in _NAMED_NUMBERS:
            yield mask, pattern
    if digits > 6 and _DIGITS.search(text):
        yield from (("[card]", _CARD), ("[id-number]", _SSN))
        yield from (("[phone]", _PHONE), ("[phone]", _NAMED_PHONE))


def _mask_by_name(name: str, text: str) -> str | None:
    if text and (mask := _mask_of_key(name[-80:])):
        return mask
    if len(text) < 6:
        return None
    if _PHONE_NAME.search(name) and _DIGITS.search(text) and len(text) < 25:
        return "[phone]"
    if _CARD.fullmatch(text) and (_CARD_NAME.search(name) or _is_card(text)):
        return "[card]"
    # A short `key` is more often a mapping's.
    if kind_of_name(name) or (name == "key" and len(text) > 19):
        return "[key]"
    return None


@lru_cache(maxsize=4096)
def _mask_of_key(name: str) -> str | None:
    """Return the mask for any value under this key, however short."""
    if kind_of_name(name) in ("secret", "cookie"):
        return "[key]"
    for mask, names, _ in _NAMED_NUMBERS:
        if names.fullmatch(_HUMP.sub("_", name)):
            return mask
    return None


def _is_real(pattern: re.Pattern[str], found: str) -> bool:
    """Return False for what has the form of a card or an IBAN, but not its check digits."""
    if pattern is _CARD:
        return _is_card(found)
    if pattern is _IBAN:
        # A word in capitals may follow it, and pass for its last group.
        return _is_iban(found) or _is_iban(found.rpartition(" ")[0])
    return True


def _is_iban(text: str) -> bool:
    text = text.replace(" ", "")
    number = "".join(str(int(each, 36)) for each in text[4:] + text[:4])
    return len(text) >= 15 and int(number) % 97 == 1


def _is_card(number: str) -> bool:
    """Return True if it is in groups, as a mistyped one is too, or ends in a card's check digit."""
    digits = [int(each) for each in reversed(number) if each.isdecimal()]
    total = sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])
    return not number.isdecimal() or total % 10 == 0
