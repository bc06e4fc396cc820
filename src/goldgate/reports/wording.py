"""Write numbers, users' values, tables and commands in the way that every report shows them."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from goldgate.plurals import count, first_few
from goldgate.records import Usage
from goldgate.reports.page import Cell, Interval, Table
from goldgate.store.results import Report
from goldgate.system.files.json import encode
from goldgate.system.redaction import redact

# Control codes, what XML forbids, and the marks that reorder or break a line unseen.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


class Estimate(NamedTuple):
    """In a table, this figure is followed by a column for its 95% interval."""

    value: str
    interval: Cell


Row = Mapping[str, Cell | Estimate | None]
"""A row has its cells by the names of their columns."""


def table(rows: Iterable[Row]) -> Table:
    """Build a table from its rows. A column is left out if it is None or absent in every row."""
    rows = list(rows)
    columns = []
    lines: list[list[Cell]] = [[] for _ in rows]
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [row.get(name) for row in rows]
        if all(cell is None for cell in cells):
            continue
        has_intervals = any(isinstance(cell, Estimate) for cell in cells)
        columns.append(name)
        if has_intervals:
            columns.append("95% interval")
        for line, cell in zip(lines, cells, strict=True):
            if isinstance(cell, Estimate):
                line += [cell.value, cell.interval]
            elif has_intervals:
                line += [cell or "", ""]
            else:
                line.append(cell or "")
    return Table(columns, lines)


def printable(text: str) -> str:
    """Return the text without secrets, and with each control code spelt out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], redact(text).replace("\r\n", "\n"))


def value_text(value: Any, indent: int = 0) -> str:
    """Return text as it is, and any other value as JSON."""
    if isinstance(value, str):
        return value
    return msgspec.json.format(encode(value), indent=indent).decode()


def clip(text: str, limit: int) -> str:
    """Return the start of a long text. Secrets are masked first, as half of one is not found."""
    text = redact(text)
    if len(text) <= limit:
        return text
    return f"{text[:limit]}... ({count(len(text) - limit, 'more character')})"


def one_line(text: str, limit: int) -> str:
    text = " ".join(redact(text)[: limit * 20].split())
    if len(text) <= limit:
        return text
    return text[: limit - 3] + "..."


def some_of(names: Sequence[str], limit: int = 8) -> str:
    return first_few(names, limit, short_id)


def short_id(name: str, limit: int = 60) -> str:
    """Cut a long id in the middle, since ids often differ only at their ends."""
    name = " ".join(redact(name).split())
    if len(name) <= limit:
        return name
    test, bracket, parameters = name.partition("[")
    if "::" in test:  # A test's own name says more than its folders and its class.
        name = f"...{test.rpartition('::')[2]}{bracket}{parameters}"
        if len(name) <= limit:
            return name
        start = (limit - 3) * 2 // 3
    else:
        start = (limit - 3) // 3
    return f"{name[:start]}...{name[start + 3 - limit :]}"


def score(value: float | None) -> str:
    if value is None:
        return "-"
    return _unrounded(value, 2, 1)


def percent(rate: float | None) -> str:
    if rate is None:
        return "-"
    if rate in (0, 1):
        return f"{rate:.0%}"
    return _unrounded(rate * 100, 1, 100) + "%"


def percent_range(interval: tuple[float, float]) -> str:
    return f"{percent(interval[0])} to {percent(interval[1])}"


def rate_estimate(rate: float | None, interval: tuple[float, float]) -> Estimate:
    if rate is None:
        return Estimate("-", "-")
    low, high = interval
    drawn = Interval(percent_range(interval), "dim", low=low, value=rate, high=high)
    return Estimate(percent(rate), drawn)


def change(delta: float | None) -> str:
    if delta is None:
        return "-"
    if abs(delta) < 1e-9:
        return "0.00"
    sign = "+" if delta > 0 else "-"
    # The nudge rounds a half up, as the two scores beside it usually are.
    return sign + score(abs(delta) + 1e-12)


def p_value(p: float) -> str:
    return f"{p:.3g}" if p > 0 else "<1e-300"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    decimals = 2 if cost >= 1 else 4
    return "$" + _unrounded(cost, decimals, None)


def tokens(usage: Usage) -> str:
    return f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"


def seconds(duration: float) -> str:
    if duration < 1:
        return f"{duration * 1000:.0f} ms"
    if duration < 120:
        return f"{duration:.1f} s"
    return f"{duration / 60:.0f} min"


def _unrounded(value: float, decimals: int, top: float | None) -> str:
    """Add decimals until a value that is only near 0 or `top` does not look equal to it."""
    while decimals < 7 and round(value, decimals) in (0, top) and round(value, 9) not in (0, top):
        decimals += 1
    return f"{value:.{decimals}f}"


def suite_name(report: Report) -> str:
    """Return a short name for the run's suite. A `goldgate.yaml` is named after its folder."""
    if report.plan and not report.suite.endswith((".yaml", ".yml", ".json")):
        return report.plan
    path = Path(report.suite)
    if path.is_file():
        path = path.resolve()
    if path.stem == "goldgate":
        return path.parent.name or "goldgate"
    return path.stem.removesuffix(".goldgate") or "goldgate"


def command(report: Report, verb: str, *options: str) -> str:
    """Return a command on the run's suite, with the run's `--set` flags, quoted for a shell."""
    path = Path(report.suite or ".")
    if path.name == "goldgate.yaml":
        path = path.parent
    words = []
    if str(path).startswith("-"):
        words.append(f"./{path}")
    elif str(path) != ".":
        words.append(str(path))
    if verb != "view":
        for setting in report.overrides:
            words += ["--set", setting]
    words += options
    return " ".join(["goldgate", verb, *(_quote(word) for word in words)])


def _quote(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # Reports spell out control codes, and this form makes bash and zsh read them back.
    escaped = ""
    for char in word:
        if char.isprintable() and char not in "\\'":
            escaped += char
        else:
            escaped += "".join(f"\\x{byte:02x}" for byte in char.encode(errors="replace"))
    return f"$'{escaped}'"
