"""The reader of JUnit XML, on each runner's dialect, and `compare` on such files."""

import re

import pytest

from goldgate.engine.runners.junit import read_junit
from goldgate.engine.runners.selection import Breadth, patterns_for
from goldgate.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(content):
        if isinstance(content, str):
            content = content.encode()
        (tmp_path / "report.xml").write_bytes(content)
        return read_junit(tmp_path / "report.xml")

    return read


def suite(inside, name="a", group="c"):
    return f'<testsuite><testcase classname="{group}" name="{name}">{inside}</testcase></testsuite>'


@pytest.mark.parametrize(
    ("inside", "kind", "reason"),
    [
        ("", "passed", ""),
        ('<failure type="AssertionError" message="429 is not 200"/>', "failed", "429 is not 200"),
        (
            "<failure>Error: expect(a).toBe(b)\n    at x.js:1</failure>",
            "failed",
            "expect(a).toBe(b)",
        ),
        ('<failure message="assert 1 == 2">def test():</failure>', "failed", "assert 1 == 2"),
        ('<failure message="Failed">a_test.go:9: got 1</failure>', "failed", "a_test.go:9: got 1"),
        ('<failure message="\x1b[31mred\x1b[0m"/>', "failed", "red"),
        ('<failure message="KeyError: 1"/>', "error", "KeyError: 1"),
        ('<error type="java.io.IOException" message="x"/>', "error", "java.io.IOException: x"),
        ('<failure type="ReferenceError" message="rateLimit is not defined"/>', "error", "rateL"),
        ('<failure type="Error" message="400 Bad schema"/>', "error", "400 Bad schema"),
        ('<failure type="Error" message="429 Slow down"/>', "outage", "429 Slow down"),
        ('<failure type="TypeError" message="fetch failed"/>', "outage", "fetch failed"),
        ('<failure message="openai.APIConnectionError: down"/>', "outage", "down"),
        ('<failure message="ConnectionRefusedError: [Errno 111]"/>', "outage", "111"),
        ('<error message="503 Down"/><failure message="wrong"/>', "failed", "wrong"),
        ('<flakyFailure message="wrong"/>', "failed", "wrong (it passed only when"),
        ('<flakyError message="broke"/>', "error", "broke (it passed only when"),
        ('<rerunFailure message="wrong"/>', "failed", "wrong"),
        ('<skipped/><failure message="wrong"/>', "failed", "wrong"),
        ('<skipped message="no key"/>', "skipped", "no key"),
        ('<skipped type="pytest.xfail" message="known"/>', "xfail", "known"),
        ('<skipped type="todo" message="later"/><failure message="x"/>', "xfail", "later"),
    ],
)
def test_each_dialects_outcome(read, inside, kind, reason):
    (test,) = read(suite(inside)).tests
    assert (test.id, test.outcome.kind) == ("c::a", kind)
    assert reason in test.outcome.reason


def test_a_status_counts_and_a_test_needs_no_class(read):
    cases = '<testcase name="a" status="notrun"/><testcase name="b" status="fail" time="nan"/>'
    tests = read(f"<testsuites><testsuite><testsuite>{cases}</testsuite></testsuite></testsuites>")
    assert [(t.id, t.outcome.kind, t.outcome.seconds) for t in tests.tests] == [
        ("a", "skipped", None),
        ("b", "failed", None),
    ]


def test_a_failed_teardown_in_pytest_is_no_second_test(read):
    first = '<testcase name="a"><failure message="wrong"/></testcase>'
    second = '<testcase name="a"><error message="failed on teardown with x"/></testcase>'
    (test,) = read(f"<testsuite>{first}{second}</testsuite>").tests
    assert test.outcome.reason == "wrong"


@pytest.mark.parametrize(
    "content",
    [
        suite("<failure/>", "a.test.ts", "a.test.ts"),
        suite("<failure/>", "a.test.js", "Test suite failed to run"),
        suite('<error message="collection failure">E  ImportError</error>', "test_a", ""),
        suite("<error/>", "[build failed]"),
        suite("<error/>", ""),
        '<testsuite errors="1"><testcase name="a"/></testsuite>',
        '<testsuite><error message="setup"/><testcase name="a"/></testsuite>',
        '<testsuites><testcase name="a"/><!-- fail 1 --></testsuites>',
    ],
)
def test_a_failure_outside_the_tests_is_a_problem(read, content):
    assert len(read(content).problems) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "shift_jis", "gb18030"])
def test_the_declared_encoding_is_used(read, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?>' + suite("", "返金")
    assert read(text.encode(encoding)).tests[0].id == "c::返金"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "is empty"),
        (suite("")[:-5], "cut short"),
        ("<html/>", "not JUnit"),
        ('<!DOCTYPE a [<!ENTITY b "c">]>' + suite("&b;"), "DOCTYPE"),
        (suite("", "é").encode("latin-1"), "cannot be read as utf-8"),
        ('<?xml version="1.0" encoding="none"?><testsuite/>', "cannot be read as none"),
        ("<testsuite>" * 200, "nested"),
    ],
)
def test_a_file_that_is_no_whole_report_is_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_patterns_match_their_names_alone_and_fit_a_command_line():
    names = [f"é (a|b)* [{number}] $ \\d {{1}}" for number in range(3000)]
    requests = list(patterns_for([f"c::{name}" for name in names], Breadth.OWN_NAME))
    assert len(requests) > 1
    assert sum(len(asked) for _, asked in requests) == len(names)
    assert all(len(pattern.encode()) < 31_000 for pattern, _ in requests)
    pattern, asked = requests[0]
    assert [f"c::{name}" for name in filter(re.compile(pattern).search, names)] == asked


def test_compare_reads_junit_files(project):
    def write(file, inside, names):
        cases = "".join(f'<testcase name="{name}">{inside}</testcase>\n' for name in names)
        project.write(file, f"<testsuite>{cases}</testsuite>")

    write("old.xml", "", range(12))
    write("new.xml", '<flakyFailure message="the wrong queue"/>', range(12))
    project.jsonl("old.jsonl", [{"id": number, "score": 1} for number in range(12)])
    project.jsonl("new.jsonl", [{"id": number, "score": 0} for number in range(12)])
    from_rows = project.run("compare", "old.jsonl", "new.jsonl")
    from_junit = project.run("compare", "old.xml", "new.xml")
    assert from_junit.out.split() == from_rows.out.replace(".jsonl", ".xml").split()
    assert "worse" in from_junit.out.lower()

    write("new.xml", "", ["a", "a"])
    assert (
        "new.xml:2: two tests have the id `a`" in project.run("compare", "old.xml", "new.xml").err
    )
