"""Describe the results of several suites on one page."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from msgspec import Struct, structs

from goldgate.errors import InputError
from goldgate.plurals import count
from goldgate.records import Verdict
from goldgate.reports.page import (
    VERDICT_TONES,
    Block,
    Bullets,
    Heading,
    Link,
    Outcome,
    Page,
    Text,
    within,
)
from goldgate.reports.wording import Row, table

_WORST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")


class Several(Struct):
    verdict: Verdict | None
    reasons: list[str]
    errors: dict[str, str]
    """This says what was wrong with each suite that could not be run."""
    suites: list[Any]
    """These are the results of the suites that ran."""


def describe_several(results: Mapping[str, Page | InputError]) -> Page:
    pages: dict[str, Page] = {}
    errors: dict[str, str] = {}
    verdicts: dict[str, Verdict | None] = {}
    summaries: dict[str, str] = {}
    rows: list[Row] = []
    for name, result in results.items():
        if isinstance(result, Page):
            pages[name] = result
            verdicts[name] = result.verdict
            summaries[name] = "; ".join(result.reasons) or result.title
            if result.verdict:
                tone = VERDICT_TONES[result.verdict]
                rows.append({"suite": name, "verdict": Text(result.verdict, tone)})
        else:
            errors[name] = summaries[name] = str(result)
            verdicts[name] = "inconclusive"
            rows.append({"suite": name, "verdict": Text("error", "warn")})
    verdict = next((each for each in _WORST_FIRST if each in verdicts.values()), None)
    reasons = [f"{name}: {summaries[name]}" for name in results if verdicts[name] == verdict]

    blocks: list[Block] = []
    if rows:
        blocks.append(table(rows))
    for name, page in pages.items():
        blocks += [Heading(f"Suite {name}"), Text(page.subtitle or page.title, "dim")]
        if page.reasons:
            blocks.append(Bullets(page.reasons))
        blocks += _linked_within(name, page.blocks)

    def outcomes() -> Iterator[Outcome]:
        for name, page in pages.items():
            for outcome in page.outcomes():
                yield replace(outcome, group=name + outcome.group.removeprefix(page.title))
        for name, error in errors.items():
            yield Outcome("gate", "error", error, group=name)

    data = Several(verdict, reasons, errors, [page.data for page in pages.values()])
    title = count(len(results), "suite")
    notes = [f"{name}: {note}" for name, page in pages.items() for note in page.notes]
    return Page(
        title=title,
        data=data,
        verdict=verdict,
        reasons=reasons,
        blocks=blocks,
        outcomes=outcomes,
        suites=list(pages.items()),
        notes=notes,
    )


def _linked_within(suite: str, part: Any) -> Any:
    """Return blocks, or any part of one, with links that lead to this suite's cases."""
    if isinstance(part, Link):
        return structs.replace(part, to=within(suite, part.to))
    if isinstance(part, Struct):
        fields = structs.asdict(part).items()
        return structs.replace(part, **{key: _linked_within(suite, each) for key, each in fields})
    if isinstance(part, list | tuple):
        return type(part)(_linked_within(suite, each) for each in part)
    return part
