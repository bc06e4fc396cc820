"""Write a page as GitHub's Markdown, for a job summary or a pull request."""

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
    cell_text,
)
from goldgate.reports.text import in_reading_order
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
    return "\n\n".join(_block(block) for block in in_reading_order(blocks, verbose=True))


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
    if not label.strip():
        return ""
    return f"**{_escape(label)}:** "


def _table(table: Table) -> str:
    if not table.columns:
        return ""

    def row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    def cell(value: str | Text) -> str:
        text = _escape(cell_text(value))
        if text and isinstance(value, Text) and value.tone == "bad":
            return f"**{text}**"
        return text

    rule = ["---:" if table.numeric(column) else "---" for column in range(len(table.columns))]
    lines = [row(_escape(name) for name in table.columns), row(rule)]
    for cells in table.rows:
        lines.append(row(cell(value) for value in cells))
    return "\n".join(lines)


def _diff(diff: Diff) -> str:
    before = printable(diff.before_label).replace("\n", " ")
    after = printable(diff.after_label).replace("\n", " ")
    lines = [f"--- {before}", f"+++ {after}"]
    for line in diff_lines(diff.before, diff.after, lines=16, width=400):
        if line.sign == "@":
            lines.append(f"@@ {line.text} @@")
        else:
            lines.append(f"{line.sign} {line.text}")
    return _fenced("\n".join(lines), "diff")


def _fenced(text: str, language: str = "") -> str:
    longest = max((len(run) for run in re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def _escape(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", printable(text).strip())
    text = _ENTITY.sub("&amp;", text).replace("<", "&lt;").replace("\n", "<br>")
    text = _REFERENCE.sub(r"\g<0>&#8203;", text)
    return _OPENS_BLOCK.sub(r"\1\\", text)
