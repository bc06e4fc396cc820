"""Write a page's outcomes as JUnit XML, which every CI system shows."""

import shutil
from collections import Counter
from collections.abc import Iterator
from html import escape
from tempfile import SpooledTemporaryFile
from typing import BinaryIO

from goldgate.reports.page import Outcome, Page
from goldgate.reports.wording import printable

_ELEMENTS = {"failed": "failure", "error": "error", "skipped": "skipped"}


def write(page: Page, stream: BinaryIO) -> None:
    states: Counter[str] = Counter()
    seconds = 0.0
    # The totals come first in the file, and the tests may be too many to hold.
    with SpooledTemporaryFile(max_size=8 << 20) as body:
        for outcome in _outcomes(page):
            states[outcome.state] += 1
            seconds += outcome.seconds
            body.write(_test_case(outcome, page.title).encode())
        totals = (
            f'name={_attribute(page.title)} tests="{states.total()}" failures="{states["failed"]}" '
            f'errors="{states["error"]}" time="{seconds:.3f}"'
        )
        stream.write(b'<?xml version="1.0" encoding="utf-8"?>\n')
        # Jenkins' schema allows `skipped` on a suite, and not on the list of suites.
        suite = f'<testsuite {totals} skipped="{states["skipped"]}">'
        stream.write(f"<testsuites {totals}>\n  {suite}\n".encode())
        body.seek(0)
        shutil.copyfileobj(body, stream)
    if notes := escape(printable("\n".join(page.notes)), quote=False):
        stream.write(f"    <system-out>{notes}</system-out>\n".encode())
    stream.write(b"  </testsuite>\n</testsuites>\n")


def _outcomes(page: Page) -> Iterator[Outcome]:
    """Yield the page's outcomes, and one for its verdict if they would not show it."""
    states = set()
    for outcome in page.outcomes():
        states.add(outcome.state)
        yield outcome
    message = "; ".join(page.reasons)
    if page.verdict == "fail" and "failed" not in states:
        yield Outcome("verdict", "failed", message)
    elif page.verdict == "inconclusive" and "error" not in states:
        yield Outcome("verdict", "error", message)
    elif not states:
        yield Outcome("verdict", "passed")


def _test_case(outcome: Outcome, title: str) -> str:
    opening = (
        f"    <testcase classname={_attribute(outcome.group or title)} "
        f'name={_attribute(outcome.name)} time="{outcome.seconds:.3f}"'
    )
    if outcome.state == "passed":
        return opening + "/>\n"
    element = _ELEMENTS[outcome.state]
    details = escape(printable(outcome.details or outcome.message), quote=False)
    return (
        f"{opening}>\n      <{element} message={_attribute(outcome.message)}>"
        f"{details}</{element}>\n    </testcase>\n"
    )


def _attribute(text: str) -> str:
    return '"' + escape(printable(text)).replace("\n", "&#10;").replace("\t", "&#9;") + '"'
