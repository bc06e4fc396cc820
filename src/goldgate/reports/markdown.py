"""A page as GitHub's Markdown, for a job summary or a pull request."""

import re
from collections.abc import Iterable, Sequence
from typing import BinaryIO
from urllib.parse import quote

from goldgate.reports.diffs import diff_lines
from goldgate.reports.page import (
    Block,
    Bullets,
    Code,
    Detail,
    Diff,
    Fields,
    Figure,
    Heading,
    Page,
    Table,
    Text,
    Trend,
    cell_text,
    in_short,
)
from goldgate.reports.trends import trend_table
from goldgate.reports.wording import printable

_MARKS = {"pass": "✅", "fail": "❌", "inconclusive": "⚠️"}
# Markup anywhere; an underscore that could stress a word; what would turn an address into a link.
_MARKUP = re.compile(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ENTITY = re.compile(r"&(?=\\?#|\w+;)")
# GitHub finds mentions, addresses, issues and emoji in the rendered text, where a backslash is
# gone. A space of no width keeps them text.
_REFERENCE = re.compile(r"@(?=\S)|#(?=\d)|\bGH-(?=\d)|(?<!\w):(?=[\w\\+-]{1,40}:)", re.IGNORECASE)
_OPENS_BLOCK = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=>|[-+=](?:[-=\s]|$)))")


def write(page: Page, stream: BinaryIO) -> None:
    verdict = ""
    if page.verdict:
        verdict = f"{_MARKS[page.verdict]} {page.verdict.upper()}: "
    opening: list[Block] = []
    if page.reasons:
        opening.append(Bullets(page.reasons))
    if page.subtitle:
        opening.append(Text(page.subtitle))
    body = _blocks([*opening, *page.blocks])
    stream.write(f"## {verdict}{_escape(page.title)}\n\n{body}\n".encode())


def _blocks(blocks: Sequence[Block]) -> str:
    return "\n\n".join(map(_block, in_short(blocks)))


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"### {_escape(text)}"
        case Text(text):
            return _escape(text)
        case Bullets(items):
            return "\n".join(f"- {_escape(item)}" for item in items)
        case Table():
            return _table(block)
        case Trend():
            return _table(trend_table(block))
        case Code(text):
            return _fenced(printable(text))
        case Diff():
            return _diff(block)
        case Figure(caption, file):
            return f"![{_escape(caption)}]({quote(file)})"
        case Fields(rows):
            return "\n".join(f"- {_bold(label)}{_escape(cell_text(cell))}" for label, cell in rows)
        case Detail(title, remark, blocks):
            return f"#### {_escape(title)}\n\n{_blocks([remark, *blocks])}"
    raise TypeError(f"not a block: {block!r}")


def _bold(label: str) -> str:
    return f"**{_escape(label)}:** " if label.strip() else ""


def _table(table: Table) -> str:
    def row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    def cell(value: str | Text) -> str:
        text = _escape(cell_text(value))
        return f"**{text}**" if text and isinstance(value, Text) and value.tone == "bad" else text

    rule = ("---:" if table.numeric(column) else "---" for column in range(len(table.columns)))
    body = (row(map(cell, cells)) for cells in table.rows)
    return "\n".join([row(map(_escape, table.columns)), row(rule), *body])


def _diff(diff: Diff) -> str:
    labels = (
        printable(label).replace("\n", " ") for label in (diff.before_label, diff.after_label)
    )
    lines = ["--- {}\n+++ {}".format(*labels)]
    for line in diff_lines(diff.before, diff.after, lines=16, width=400):
        lines.append(f"@@ {line.text} @@" if line.sign == "@" else f"{line.sign} {line.text}")
    return _fenced("\n".join(lines), "diff")


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def _escape(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", printable(text).strip())
    text = _ENTITY.sub("&amp;", text).replace("<", "&lt;").replace("\n", "<br>")
    text = _REFERENCE.sub(r"\g<0>&#8203;", text)
    return _OPENS_BLOCK.sub(r"\1\\", text)
