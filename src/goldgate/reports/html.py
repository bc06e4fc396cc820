"""Write a page as one HTML file that needs nothing else and makes no request."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any, BinaryIO
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from goldgate.reports import axes, wording
from goldgate.reports.diffs import diff_lines
from goldgate.reports.html_cases import CaseEntries, SuitesEntries, in_script
from goldgate.reports.page import (
    VERDICT_TONES,
    Abridged,
    Block,
    Excerpt,
    Heading,
    Page,
    Stats,
    Text,
)
from goldgate.version import __version__

_SCRIPTS = ("page.js", "words.js", "transcript.js", "case.js", "case_list.js", "findings.js")


@dataclass(frozen=True)
class Site:
    """A server adds this to a page. Only such a page makes requests, and only to that server."""

    menu: Sequence[tuple[str, str, bool]]
    """Each item has its text, its address, and whether it is this page."""
    run_address: Callable[[str], str]
    style: str
    script: str
    data: Any
    """The server's `script` reads this."""


@dataclass
class _Section:
    """A section is a heading and the blocks that follow it."""

    title: str = ""
    blocks: list[Block] = field(default_factory=list)


def write(page: Page, stream: BinaryIO, site: Site | None = None) -> None:
    entries = SuitesEntries(page.suites) if page.suites else CaseEntries(page)
    script = "".join(_asset(name) + "\n" for name in _SCRIPTS)
    style = _asset("page.css")
    if site:
        script += site.script
        style += site.style
    else:
        script += "start();"

    # The warnings and the figures that open a page go above its sections.
    blocks = list(_in_full(page.blocks, bool(entries.total)))
    warnings = []
    while blocks and isinstance(blocks[0], Text) and blocks[0].tone == "warn":
        warnings.append(blocks.pop(0))
    stats = None
    if blocks and isinstance(blocks[0], Stats):
        stats = blocks.pop(0)

    def address(to: dict[str, str]) -> str | None:
        """Return the address of a link's view, or None if this page has no such view."""
        if "run" in to:
            return site.run_address(to["run"]) if site else None
        if not entries.total:
            return None
        query = urlencode({key: wording.printable(value) for key, value in to.items()})
        return f"#{query or 'cases'}"

    chunks = _template().generate(
        page=page,
        site=site,
        address=address,
        tone=VERDICT_TONES[page.verdict] if page.verdict else "none",
        warnings=warnings,
        stats=stats,
        sections=_sections([block for block in blocks if not isinstance(block, Excerpt)]),
        excerpts=[block for block in blocks if isinstance(block, Excerpt)],
        total=entries.total,
        head=Markup(in_script(entries.head() | {"site": site and site.data})),
        cases=map(Markup, entries),
        style=Markup(style),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
    for chunk in chunks:
        stream.write(chunk.encode())


def _asset(name: str) -> str:
    return files("goldgate.reports").joinpath("assets", name).read_text(encoding="utf-8")


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        finalize=_finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(diff_lines=diff_lines, axes=axes, in_full=_in_full)
    environment.filters.update(
        kind=lambda block: type(block).__name__,
        score=wording.score,
        one_line=wording.one_line,
        share=lambda value: f"{value * 100:.2f}%",
        base64=lambda content: b64encode(content).decode(),
    )
    return environment.get_template("page.html")


def _finalize(value: Any) -> Any:
    if isinstance(value, str) and not isinstance(value, Markup):
        return wording.printable(value)
    return value


def _in_full(blocks: Sequence[Block], has_cases: bool = False) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Abridged):
            yield from _in_full(block.whole, has_cases)
        elif isinstance(block, Excerpt) and not has_cases:
            yield from _in_full(block.blocks)
        else:
            yield block


def _sections(blocks: Sequence[Block]) -> list[_Section]:
    sections = [_Section()]
    for block in blocks:
        if isinstance(block, Heading):
            sections.append(_Section(block.text))
        else:
            sections[-1].blocks.append(block)
    return [section for section in sections if section.title or section.blocks]
