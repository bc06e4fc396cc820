"""The one reader of JUnit XML, for `tests: {command: ...}` and for `compare`.

The format has no standard. This reads what vitest, jest, Node's runner, pytest, Maven and Go's
converters write, and reports a failure wherever any of them records one.
"""

import codecs
import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from goldgate.engine.runners.runner import Outcome
from goldgate.errors import InputError
from goldgate.providers.causes import is_reported_outage
from goldgate.system.files.text import open_bytes

NODE_CLASS = "test"
"""Node's runner gives every test this class, and nests it in the suites that tell it apart."""
NESTING = " > "

_LARGEST_FILE = 128 << 20
_DEEPEST = 100
_LONGEST_REASON = 4000
_LONGEST_SECTION = 20_000
_WRITE_AGAIN = "have the test runner write its JUnit report again, to the end"

_DECLARED_ENCODING = re.compile(rb"\s*<\?xml[^>]{0,100}?encoding\s*=\s*[\"']([\w.:-]+)")
# XML forbids control characters, but runners pass on those that tests print, colours above all.
_COLOUR = re.compile(r"(?:\x1b|&#27;|&#x1[bB];)\[[\d;]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_LINE_BREAK = re.compile(r"[\t\n\r\x85\u2028\u2029]")

_SUITES = ("testsuites", "testsuite")
_FAILURES = ("failure", "error")
_RETRIED = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
_FAILED_STATUSES = {"fail", "failed", "failure", "error"}
_SKIPPED_STATUSES = {"notrun", "skip", "skipped", "disabled", "suppressed", "ignored", "pending"}
_SCRIPT = re.compile(r".+\.[cm]?[jt]sx?")
_NOT_LOADED = {"[build failed]", "[setup failed]", "TestMain", "initializationError", ""}
_EXCEPTION = re.compile(r"((?:[\w$]+\.)*\w*(?:Error|Exception))(?::|$)")
_NODE_CAUSE = re.compile(r"^ {2}cause: (\w*(?:Error|Exception))\b", re.MULTILINE)
_ASSERTION = re.compile(r"(?i)assert|comparison|expectation")
_NODE_LATE_ERROR = re.compile(r"\s*(?:Error|Warning): (.*asynchronous activity after the test.*)")
_NODE_TOTAL = re.compile(r"\s*(tests|fail|cancelled) (\d{1,9})\s*")


class ReportedTest(NamedTuple):
    id: str
    outcome: Outcome
    line: int
    places: tuple[str, ...]
    """Any of these may be the name of the test's file. The likeliest comes first."""


@dataclass
class JUnitReport:
    tests: list[ReportedTest] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """These failures belong to no test, such as that of a file which does not load."""
    times: list[datetime] = field(default_factory=list)
    """The suites say that they ran at these times."""


def read_junit(path: Path) -> JUnitReport:
    """Read a report, or raise InputError if it is not a whole JUnit file."""
    document = _Document(path)
    if document.root.tag not in _SUITES:
        cause = f"this is not JUnit XML, since it begins with <{document.root.tag}>"
        raise InputError(cause, "choose the test runner's JUnit reporter", path)
    reader = _Reader(document)
    reader.add_suite(document.root, ())
    reader.check_node_totals()
    reader.report.problems += document.late_errors
    return reader.report


class _Document:
    """This is a parsed file, with each element's line. Nothing in it can declare an entity."""

    def __init__(self, path: Path) -> None:
        self.lines: dict[Element, int] = {}
        self.totals: dict[str, int] = {}
        """Node's runner ends its report with these, as comments."""
        self.late_errors: list[str] = []
        """It also has a comment for each error that came after its test had ended."""
        self._path = path
        self._depth = 0
        self._builder = TreeBuilder()
        self._parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._builder.data
        parser.CommentHandler = self._comment
        parser.StartDoctypeDeclHandler = self._refuse_doctype
        text = _CONTROL.sub("\ufffd", _COLOUR.sub("", _text_of(path))).lstrip()
        if not text:
            raise InputError("the report is empty", _WRITE_AGAIN, path)
        try:
            parser.Parse(text, True)
        except expat.ExpatError as error:
            cause = f"the report is cut short, or is not XML: {expat.ErrorString(error.code)}"
            raise InputError(cause, _WRITE_AGAIN, path, error.lineno) from None
        self.root = self._builder.close()

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        line = self._parser.CurrentLineNumber
        self._depth += 1
        if self._depth > _DEEPEST:
            cause = f"the report is nested more than {_DEEPEST} deep"
            raise InputError(cause, _WRITE_AGAIN, self._path, line)
        self.lines[self._builder.start(tag.rpartition(":")[2], attributes)] = line

    def _end(self, tag: str) -> None:
        self._depth -= 1
        self._builder.end(tag.rpartition(":")[2])

    def _comment(self, text: str) -> None:
        total = _NODE_TOTAL.fullmatch(text)
        if total and self._depth == 1:
            self.totals[total[1]] = int(total[2])
        if late := _NODE_LATE_ERROR.match(text[:_LONGEST_REASON]):
            self.late_errors.append(late[1].strip())

    def _refuse_doctype(self, *_: object) -> None:
        cause = "the report has a DOCTYPE, which could declare entities"
        raise InputError(cause, "remove it", self._path, self._parser.CurrentLineNumber)


def _text_of(path: Path) -> str:
    """Decode the file as its byte order mark or its declaration says. expat knows few encodings."""
    with open_bytes(path) as stream:
        data = stream.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        cause = f"the report is larger than {_LARGEST_FILE >> 20} MB"
        raise InputError(cause, "have the runner leave out what passing tests print", path)
    encoding = "utf-8-sig"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif declared := _DECLARED_ENCODING.match(data):
        encoding = declared[1].decode()
    try:
        return data.decode(encoding)
    except (LookupError, UnicodeError) as error:
        cause = f"the report cannot be read as {encoding.removesuffix('-sig')}: {error}"
        fix = "save it in the encoding that its first line declares, or else in UTF-8"
        raise InputError(cause, fix, path) from None


class _Reader:
    def __init__(self, document: _Document) -> None:
        self.report = JUnitReport()
        self._document = document
        self._failed_tests = 0
        self._failed_suites = 0

    def add_suite(self, suite: Element, parents: tuple[Element, ...]) -> None:
        name = suite.get("name") or "the report"
        with suppress(ValueError):
            self.report.times.append(datetime.fromisoformat(suite.get("timestamp", "")))
        failed_before = self._failed_tests
        problems_before = len(self.report.problems)
        for child in suite:
            if child.tag in _SUITES:
                self.add_suite(child, (*parents, suite))
            elif child.tag == "testcase":
                self._add_test(child, (*parents, suite))
            elif child.tag in _FAILURES:
                self.report.problems.append(f"{name} failed outside its tests: {_message(child)}")

        counts_failures = any(_number(suite.get(key)) for key in ("failures", "errors"))
        if self._failed_tests > failed_before:
            self._failed_suites += bool(parents)
        elif counts_failures and len(self.report.problems) == problems_before:
            self.report.problems.append(f"{name} counts a failure that none of its tests shows")

    def check_node_totals(self) -> None:
        """Notice a test of Node's that failed after its subtests. Only the totals show that."""
        totals = self._document.totals
        failed = totals.get("fail", 0) + totals.get("cancelled", 0)
        if failed > self._failed_tests + self._failed_suites:
            self.report.problems.append("a test that has subtests failed outside them")

    def _add_test(self, case: Element, suites: tuple[Element, ...]) -> None:
        outcome = _outcome_of(case)
        has_failed = outcome.kind in ("failed", "error", "outage")
        if has_failed or "failure" in case.attrib:
            self._failed_tests += 1
        name, group = case.get("name", ""), case.get("classname", "")
        if has_failed and _stands_for_file(case):
            self.report.problems.append(f"{name or group} does not load: {outcome.reason}")
            return
        if not name.strip():
            self.report.problems.append(f"a test of {group or 'the report'} has no name")
            return

        if group == NODE_CLASS:
            # Only Node's suites have `disabled`. It escapes quotation marks twice.
            around = [suite.get("name", "") for suite in suites if "disabled" in suite.attrib]
            name = NESTING.join([*around, name]).replace("&quot;", '"')
        test_id = name.strip()
        if group.strip():
            test_id = f"{group.strip()}::{test_id}"
        test_id = _LINE_BREAK.sub(" ", test_id)

        tests = self.report.tests
        if tests and tests[-1].id == test_id and outcome.reason.startswith("failed on teardown"):
            # pytest reports a test twice if both it and its teardown fail.
            if tests[-1].outcome.kind in ("failed", "error"):
                return
            tests.pop()
        suite = suites[-1]
        places = (case.get("file"), suite.get("file"), group, suite.get("name"))
        line = self._document.lines[case]
        tests.append(ReportedTest(test_id, outcome, line, tuple(filter(None, places))))


def _stands_for_file(case: Element) -> bool:
    """Return True if a failed entry is how its runner says that a file or a class did not load."""
    name, group = case.get("name", ""), case.get("classname", "")
    if name in _NOT_LOADED or group == "Test suite failed to run":
        return True
    if group == NODE_CLASS:
        return "exitCode: " in case.findtext("failure", "") and bool(_SCRIPT.fullmatch(name))
    if group == name and " " not in name and _SCRIPT.fullmatch(name):
        return True
    return case.find("error[@message='collection failure']") is not None


def _outcome_of(case: Element) -> Outcome:
    failures = [child for child in case if child.tag in _FAILURES + _RETRIED]
    skipped = case.find("skipped")
    statuses = {case.get(key, "").lower() for key in ("status", "result")}
    if skipped is not None and skipped.get("type") in ("todo", "pytest.xfail"):
        outcome = Outcome("xfail", _message(skipped).removeprefix("true"))
    elif failures:
        outcomes = [_outcome_of_failure(failure) for failure in failures]
        # A failure stands, even if a service was down as well.
        outcome = min(outcomes, key=lambda each: each.kind == "outage")
    elif statuses & _FAILED_STATUSES:
        outcome = Outcome("failed", "the runner gave no reason")
    elif skipped is not None:
        outcome = Outcome("skipped", _message(skipped))
    elif statuses & _SKIPPED_STATUSES:
        outcome = Outcome("skipped")
    else:
        outcome = Outcome("passed")

    sections = [_text_within(failure) for failure in failures]
    for tag, title in (("system-out", "stdout"), ("system-err", "stderr")):
        printed = "\n".join(_text_within(each) for each in case.findall(tag)).strip()
        if printed:
            sections.append(f"Captured {title}:\n{printed}")
    outcome.output = "\n\n".join(filter(None, sections))
    outcome.seconds = _number(case.get("time"))
    return outcome


def _outcome_of_failure(failure: Element) -> Outcome:
    message = _message(failure) or "the runner gave no reason"
    exception = ""
    named = _EXCEPTION.match(message)
    found = (
        _EXCEPTION.fullmatch(failure.get("type", ""))
        or _NODE_CAUSE.search(failure.text or "")
        or named
    )
    if found:
        exception = found[1]
    words = message
    if named and named[1] == exception:
        words = message[named.end() :].strip()

    is_assertion = bool(_ASSERTION.search(exception)) or words.startswith("expect(")
    is_error = bool(exception) or failure.tag.lower().endswith("error")
    if is_assertion or not is_error:
        outcome = Outcome("failed", words or message)
    else:
        outcome = Outcome("error", ": ".join(filter(None, [exception, words])))
        if is_reported_outage(exception, words):
            outcome.kind = "outage"
    if failure.tag.startswith("flaky"):
        outcome.reason += " (it passed only when the runner tried it again)"
    return outcome


def _message(element: Element) -> str:
    """Return an element's message. Some runners give none, or a set phrase, beside the text."""
    message = element.get("message", "").strip()
    text = _text_within(element)
    if message in ("", "Failed") and text:
        message = re.split(r"\n\s+at ", text, maxsplit=1)[0]
    elif message == "collection failure" and text:
        message = text.splitlines()[-1].removeprefix("E ").strip()
    if element.get("type") == "testCodeFailure":
        message = message.replace("&quot;", '"')
    return message[:_LONGEST_REASON]


def _text_within(element: Element) -> str:
    text = "".join(element.itertext()).strip()
    if len(text) <= _LONGEST_SECTION:
        return text
    half = _LONGEST_SECTION // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters are not shown]\n{text[-half:]}"


def _number(text: str | None) -> float | None:
    try:
        number = float(text or "")
    except ValueError:
        return None
    if math.isfinite(number) and number >= 0:
        return number
    return None
