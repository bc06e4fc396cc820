"""A page is a result as headings, paragraphs and tables, before it is given a format.

Every string in a page is plain text, never markup.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

from goldgate.records import Verdict
from goldgate.store.results import CaseReport

Tone = Literal["good", "bad", "warn", "dim"]
VERDICT_TONES: dict[Verdict, Tone] = {"pass": "good", "fail": "bad", "inconclusive": "warn"}
SUITE_LABEL = "suite file"

_NUMBER = re.compile(r"[-+<]?\$?\d[\d,./]*(e[-+]?\d+)?( ?(%|m?s))?")


class Heading(Struct, frozen=True):
    text: str


class Text(Struct, frozen=True):
    """This is a paragraph, or a cell of a table that has a tone."""

    text: str
    tone: Tone | None = None


class Interval(Text, frozen=True, kw_only=True):
    """HTML also draws this cell of a table, on a scale from 0 to 1."""

    low: float
    value: float
    high: float


class Link(Text, frozen=True, kw_only=True):
    """HTML links this text to another view, if the page has that view.

    The keys of `to` are `case`, `status`, `check`, `by.FIELD`, or `run` for another run's page.
    """

    to: dict[str, str]


def within(suite: str, to: dict[str, str]) -> dict[str, str]:
    """Return a link's `to` for a page of several suites, whose cases may have the same ids."""
    if not suite:
        return to
    target = to | {f"by.{SUITE_LABEL}": suite}
    if "case" in to:
        target["case"] = f"{suite}: {to['case']}"
    return target


class Links(Text, frozen=True, kw_only=True):
    """This text sums up a list of links, which HTML shows in its place."""

    links: Sequence[Link]


class Bullets(Struct, frozen=True):
    items: Sequence[str]


Cell = str | Text


class Table(Struct, frozen=True):
    """This is a table as the formats read it. `wording.table` builds one from named cells."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def numeric(self, column: int) -> bool:
        """Return True if the column's cells look like numbers, and so are aligned right."""
        cells = [cell_text(row[column]) for row in self.rows]
        values = [cell for cell in cells if cell not in ("", "-", "n/a", "unknown")]
        return bool(values) and all(_NUMBER.fullmatch(value) for value in values)


def cell_text(cell: Cell) -> str:
    return cell.text if isinstance(cell, Text) else cell


class Code(Struct, frozen=True):
    """This is a command or an output, which is shown as it is."""

    text: str


class Diff(Struct, frozen=True):
    before: str
    after: str
    before_label: str = "before"
    after_label: str = "after"
    tones: tuple[Tone, Tone] = ("bad", "good")
    """These colour what is only before, and what is only after. The right side is green."""


class Trend(Struct, frozen=True):
    """A trend has series of values over the same labels, oldest first. None is a gap."""

    labels: Sequence[str]
    series: dict[str, Sequence[float | None]]
    times: Sequence[str] = ()
    """If the labels are the ids of runs, these are their ISO timestamps."""
    failed: Sequence[str] = ()
    """These labels are marked as failures."""


class Point(Struct, frozen=True):
    label: str
    x: float
    y: float
    interval: tuple[float, float] | None = None
    """The interval is around `y`."""
    marked: bool = False


class Scatter(Struct, frozen=True):
    """This plots labelled points, with a line through the marked ones.

    Only HTML draws them, so it belongs in the `whole` of an Abridged.
    """

    x_label: str
    y_label: str
    points: Sequence[Point]


class Bar(Struct, frozen=True):
    label: str
    value: int
    tone: Tone | None = None
    goals: dict[str, int] = {}


class Bars(Struct, frozen=True):
    """These are counts, in groups that each have a title and a scale. Only HTML draws them."""

    groups: Mapping[str, Sequence[Bar]]


class Figure(Struct, frozen=True):
    """HTML embeds this PNG. Markdown links to `file`, which the page's maker must write."""

    caption: str
    file: str
    png: bytes


class Fields(Struct, frozen=True):
    """These are values, each after its label."""

    rows: Sequence[tuple[str, Cell]]


class Detail(Struct, frozen=True):
    """This is one item at length, such as a failing case. HTML folds it under its title."""

    title: str
    remark: Text
    blocks: Sequence["Block"]


class Excerpt(Struct, frozen=True):
    """These are a few of the page's cases. HTML puts its table of all of them in this place."""

    blocks: Sequence["Block"]


class Abridged(Struct, frozen=True):
    """Text and Markdown show the short blocks, and HTML shows the whole ones in their place."""

    short: Sequence["Block"]
    whole: Sequence["Block"]
    verbose: bool = False
    """If this is set, a terminal shows the short blocks only with `--verbose`."""


class Stat(Struct, frozen=True):
    label: str
    value: str
    remark: str = ""


class Stats(Struct, frozen=True):
    """These are the headline figures."""

    items: Sequence[Stat]


Block = (
    Heading | Text | Bullets | Table | Code | Diff | Trend | Scatter | Bars | Figure
    | Fields | Stats | Detail | Excerpt | Abridged
)  # fmt: skip


@dataclass(frozen=True)
class Outcome:
    """An outcome is one test case of the JUnit report."""

    name: str
    state: Literal["passed", "failed", "error", "skipped"]
    message: str = ""
    details: str = ""
    group: str = ""
    seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Page:
    title: str
    data: Any
    """The JSON format writes this, which is a Struct or plain values."""
    verdict: Verdict | None = None
    reasons: Sequence[str] = ()
    subtitle: str = ""
    blocks: Sequence[Block] = ()
    outcomes: Callable[[], Iterable[Outcome]] = tuple
    cases: Sequence[CaseReport] = field(default_factory=tuple)
    """HTML lists these in its table of cases."""
    sides: Sequence[tuple[str, Sequence[CaseReport]]] = ()
    """HTML matches these labelled runs' cases by id and pairs them, in place of `cases`."""
    suites: Sequence[tuple[str, "Page"]] = ()
    """HTML lists these named pages' cases together, in place of `cases`."""
    notes: Sequence[str] = ()
    """These repeat the blocks' notes for JUnit, which shows no blocks."""
