"""Numbers and users' values as every report shows them."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from goldgate.plurals import count, first_few
from goldgate.records import Usage
from goldgate.system.files.json import encode
from goldgate.system.redaction import redact

# Control codes, what XML forbids, and the marks that reorder or break a line unseen.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """The text without secrets, and with each control code spelt out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], redact(text).replace("\r\n", "\n"))


def value_text(value: Any, indent: int = 0) -> str:
    """Text as it is, and any other value as JSON."""
    if isinstance(value, str):
        return value
    return msgspec.json.format(encode(value), indent=indent).decode()


def clip(text: str, limit: int) -> str:
    """The start of a long text. Secrets are masked first, since half of one would go unseen."""
    text = redact(text)
    if len(text) <= limit:
        return text
    return f"{text[:limit]}... ({count(len(text) - limit, 'more character')})"


def one_line(text: str, limit: int) -> str:
    text = " ".join(redact(text)[: limit * 20].split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def some_of(names: Sequence[str], limit: int = 8) -> str:
    return first_few(names, limit, lambda name: one_line(name, 60))


def score(value: float | None) -> str:
    """Two decimals, or as many more as keep a score that is nearly 0 or 1 from looking it."""
    return "-" if value is None else _unrounded(value, 2, 1)


def percent(rate: float | None) -> str:
    if rate is None:
        return "-"
    return f"{rate:.0%}" if rate in (0, 1) else _unrounded(rate * 100, 1, 100) + "%"


def percent_range(interval: tuple[float, float]) -> str:
    return f"{percent(interval[0])} to {percent(interval[1])}"


def change(delta: float | None) -> str:
    if delta is None:
        return "-"
    # The nudge rounds a half up, as the two scores beside it usually are.
    return "0.00" if abs(delta) < 1e-9 else ("+" if delta > 0 else "-") + score(abs(delta) + 1e-12)


def p_value(p: float) -> str:
    return f"{p:.3g}" if p > 0 else "<1e-300"


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else "$" + _unrounded(cost, 2 if cost >= 1 else 4, None)


def tokens(usage: Usage) -> str:
    return f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"


def seconds(duration: float) -> str:
    if duration < 1:
        return f"{duration * 1000:.0f} ms"
    return f"{duration:.1f} s" if duration < 120 else f"{duration / 60:.0f} min"


def _unrounded(value: float, decimals: int, top: float | None) -> str:
    while decimals < 7 and round(value, decimals) in (0, top) and round(value, 9) not in (0, top):
        decimals += 1
    return f"{value:.{decimals}f}"
