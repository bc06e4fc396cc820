"""Write a page as text, for a terminal or a log."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import BinaryIO

from goldgate.reports.diffs import diff_lines
from goldgate.reports.page import (
    VERDICT_TONES,
    Abridged,
    Block,
    Bullets,
    Cell,
    Code,
    Detail,
    Diff,
    Excerpt,
    Fields,
    Figure,
    Heading,
    Interval,
    Page,
    Stats,
    Table,
    Text,
    Trend,
)
from goldgate.reports.wording import Row, one_line, printable, score, table

_ANSI_CODES = {"good": "32", "bad": "31", "warn": "33", "dim": "2", "bold": "1", "marked": "7"}
_ONE_SCREEN = 24
_LEAST_PROSE_WIDTH = 24
_BARS = "▁▂▃▄▅▆▇█"
_MOST_TREND_POINTS = 40
# GitHub's and Azure's runners obey these commands when they meet them in a log.
_RUNNER_COMMAND = re.compile(r"^\s*:(?=:)|#(?=#(?:vso)?\[)")


def write(
    page: Page, stream: BinaryIO, *, color: bool = False, width: int = 100, verbose: bool = True
) -> None:
    renderer = _Renderer(color, min(max(width, 40), 140), verbose)
    lines = [*renderer.header(page), "", *renderer.blocks(page.blocks)]
    if page.verdict and len(lines) > _ONE_SCREEN:
        # The end is what stays in view on a terminal, so the verdict is repeated there.
        reason = page.title
        if page.reasons:
            reason = one_line(page.reasons[0], renderer.width - 16)
        lines += ["", f"{renderer.verdict(page)}  {printable(reason)}"]
    stream.write(_join(lines).rstrip("\n").encode() + b"\n")


def plain_text(blocks: Sequence[Block], *, spaced: bool = False, verbose: bool = True) -> str:
    """Return blocks as text without colour, such as for a test's failure message."""
    renderer = _Renderer(color=False, width=100, verbose=verbose)
    return _join(renderer.blocks(blocks, spaced=spaced))


def in_reading_order(blocks: Iterable[Block], verbose: bool) -> Iterator[Block]:
    """Yield the blocks as text and Markdown show them, which can neither draw nor fold."""
    for block in blocks:
        match block:
            case Abridged():
                if verbose or not block.verbose:
                    yield from in_reading_order(block.short, verbose)
            case Excerpt():
                yield from in_reading_order(block.blocks, verbose)
            case Stats():
                yield _stats_as_fields(block)
            case Trend():
                yield _trend_as_table(block)
            case _:
                yield block


def _stats_as_fields(stats: Stats) -> Fields:
    rows = []
    for stat in stats.items:
        if stat.remark:
            rows.append((stat.label, f"{stat.value} ({stat.remark})"))
        else:
            rows.append((stat.label, stat.value))
    return Fields(rows)


def _trend_as_table(trend: Trend) -> Table:
    """Draw each series as a row of bars.

    All series share one scale, so that their moves compare, and it spans at least 0.1, since noise
    would look large on less. Each is drawn around its own middle, so a low one flattens no other.
    """
    span = 0.1
    for values in trend.series.values():
        known = [value for value in values if value is not None]
        if known:
            span = max(span, max(known) - min(known))
    rows: list[Row] = []
    for name, values in trend.series.items():
        values = values[-_MOST_TREND_POINTS:]
        known = [value for value in values if value is not None]
        bars = ""
        for value in values:
            if value is None:
                bars += " "
            else:
                height = 0.5 + (value - (min(known) + max(known)) / 2) / span
                bars += _BARS[round(height * 7)]
        rows.append(
            {
                "": name,
                "oldest to newest": bars,
                "first": score(next(iter(known), None)),
                "lowest": score(min(known, default=None)),
                "highest": score(max(known, default=None)),
                "last": score(next(reversed(known), None)),
            }
        )
    return table(rows)


def _join(lines: Iterable[str]) -> str:
    return "\n".join(_RUNNER_COMMAND.sub(r"\g<0>\\", line.rstrip(" ")) for line in lines)


@dataclass(frozen=True)
class _Renderer:
    """A renderer turns blocks into lines of a given width."""

    color: bool
    width: int
    verbose: bool

    def styled(self, text: str, *styles: str | None) -> str:
        codes = ";".join(_ANSI_CODES[style] for style in styles if style)
        if self.color and codes and text.strip():
            return f"\x1b[{codes}m{text}\x1b[0m"
        return text

    def verdict(self, page: Page) -> str:
        assert page.verdict
        return self.styled(page.verdict.upper(), "bold", VERDICT_TONES[page.verdict])

    def header(self, page: Page) -> Iterator[str]:
        title = self.styled(_single_line(page.title), "bold")
        if page.verdict:
            title = f"{self.verdict(page)}  {title}"
        yield title
        prefix = "  - " if len(page.reasons) > 1 else "  "
        for reason in page.reasons:
            yield from self.paragraph(prefix, reason)
        if page.subtitle:
            yield from self.paragraph("  ", Text(page.subtitle, "dim"))

    def blocks(self, blocks: Sequence[Block], *, spaced: bool = True) -> Iterator[str]:
        needs_space = False
        for block in in_reading_order(blocks, self.verbose):
            if spaced and needs_space:
                yield ""
            yield from self.block(block)
            is_introduction = isinstance(block, Text) and block.text.endswith(":")
            needs_space = not (is_introduction or isinstance(block, Heading))

    def block(self, block: Block) -> Iterator[str]:
        match block:
            case Heading(text):
                yield self.styled(_single_line(text), "bold")
            case Text():
                yield from self.paragraph("", block)
            case Bullets(items):
                for item in items:
                    yield from self.paragraph("  - ", item)
            case Table():
                yield from self.table(block)
            case Code(text):
                for line in printable(text).split("\n"):
                    yield f"  {line}"
            case Diff():
                yield from self.diff(block)
            case Figure(caption, file):
                yield from self.paragraph("", Text(f"{caption}: {file}", "dim"))
            case Fields(rows):
                column = max((_width(_single_line(label)) for label, _ in rows), default=0)
                for label, value in rows:
                    label = _single_line(label)
                    padding = " " * (column - _width(label))
                    yield from self.paragraph(f"  {label}{padding}  ", value, "dim")
            case Detail(title, remark, blocks):
                title = self.styled(_single_line(title), "bold")
                yield f"  {title}  {self.styled(_single_line(remark.text), remark.tone)}"
                inner = replace(self, width=self.width - 2)
                for line in inner.blocks(blocks, spaced=False):
                    yield f"  {line}"

    def paragraph(self, prefix: str, value: Cell, prefix_style: str | None = None) -> Iterator[str]:
        """Yield wrapped lines. The first starts with the prefix, and the rest line up with it."""
        value = _as_text(value)
        indent = " " * _width(prefix)
        prefix = self.styled(prefix, prefix_style)
        for part in printable(value.text).split("\n"):
            for line in _wrap(part, self.width - len(indent)):
                yield prefix + self.styled(line, value.tone)
                prefix = indent

    def table(self, table: Table) -> Iterator[str]:
        if not table.columns:
            return
        rows = [[Text(name, "dim") for name in table.columns]]
        rows += [[_as_text(cell) for cell in row] for row in table.rows]
        texts = [[_single_line(cell.text) for cell in row] for row in rows]
        widths = [max(_width(text) for text in column) for column in zip(*texts, strict=True)]
        indent = sum(widths[:-1]) + 2 * len(widths)
        room = self.width - indent
        if room < min(widths[-1], _LEAST_PROSE_WIDTH):
            narrower = _without_intervals(table)
            if narrower:
                yield from self.table(narrower)
                return
        is_numeric = [table.numeric(column) for column in range(len(widths))]
        for row, cells in zip(rows, texts, strict=True):
            # Prose in the last column wraps there. A figure or a name is never cut.
            further_lines: list[str] = []
            if room >= _LEAST_PROSE_WIDTH:
                cells[-1], *further_lines = _wrap(cells[-1], room)
            line = ""
            for column, text in enumerate(cells):
                padding = " " * (widths[column] - _width(text))
                text = self.styled(text, row[column].tone)
                if is_numeric[column]:
                    line += f"  {padding}{text}"
                else:
                    line += f"  {text}{padding}"
            yield line
            for line in further_lines:
                yield " " * indent + self.styled(line, row[-1].tone)

    def diff(self, diff: Diff) -> Iterator[str]:
        styles = {"-": diff.tones[0], "+": diff.tones[1]}
        old = self.styled(f"- {_single_line(diff.before_label)}", styles["-"])
        new = self.styled(f"+ {_single_line(diff.after_label)}", styles["+"])
        yield f"  {self.styled('output', 'dim')}  {old}  {new}"
        room = self.width - 12
        # A line of a short output may wrap onto three rows. That of a long one gets a single row.
        is_long = diff.before.count("\n") + diff.after.count("\n") > 2
        most_width = room if is_long else 3 * room
        for row in diff_lines(diff.before, diff.after, lines=8, width=most_width - 6):
            style = styles.get(row.sign, "dim")
            sign = {" ": "|", "@": ":"}.get(row.sign, row.sign)
            whole = ""
            is_changed: list[bool] = []
            for text, changed in row.spans:
                text = text.replace("\t", "    ")
                whole += text
                is_changed += [changed] * len(text)
            end = 0
            for line in _wrap(whole, room):
                start = whole.index(line, end)
                end = start + len(line)
                highlighted = self.highlight(line, is_changed[start:end], style)
                yield f"{' ' * 10}{self.styled(sign, style)} {highlighted}"

    def highlight(self, line: str, is_changed: list[bool], style: str) -> str:
        """Return the line in its style, with the characters that changed in reverse video."""
        parts = []
        start = 0
        for changed, run in groupby(is_changed):
            end = start + len(list(run))
            parts.append(self.styled(line[start:end], style, "marked" if changed else None))
            start = end
        return "".join(parts)


def _as_text(cell: Cell) -> Text:
    if isinstance(cell, Text):
        return cell
    return Text(cell)


def _without_intervals(table: Table) -> Table | None:
    """Return the table without its intervals, which a narrow terminal can best spare."""
    kept = []
    for column in range(len(table.columns)):
        if not any(isinstance(row[column], Interval) for row in table.rows):
            kept.append(column)
    if len(kept) == len(table.columns):
        return None
    rows = [[row[column] for column in kept] for row in table.rows]
    return Table([table.columns[column] for column in kept], rows)


def _wrap(text: str, width: int) -> list[str]:
    if len(text) <= width:
        return [text]
    width = max(20, width)
    # A path or an address stays whole, so that it can be copied.
    may_cut = not any("/" in word for word in text.split() if len(word) > width)
    lines = textwrap.wrap(text, width, break_long_words=may_cut, break_on_hyphens=False)
    return lines or [""]


def _single_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def _width(text: str) -> int:
    """Return how many columns a terminal gives the text."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
