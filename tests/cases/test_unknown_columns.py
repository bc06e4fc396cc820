"""Right answers in a column that goldgate does not know never go unchecked in silence."""

import json
import re
import subprocess
import sys

import pytest

from support.cases import cases_in, golden_set, refusal

ANY_REPLY = {"regex": "."}
NAMES = ["expected_output", "ground_truth", "Expected Answer", "ideal", "correctAnswer", "answer"]


def notes_on(path, **settings):
    golden = golden_set(path, **settings)
    list(golden)
    return golden.notes


@pytest.mark.parametrize("name", [*NAMES, "Gold answer (EN)", "__expected", "reference_output"])
@pytest.mark.parametrize("file", ["g.csv", "g.jsonl", "g.yaml"])
def test_a_case_whose_only_answer_is_in_such_a_column_is_refused(project, name, file):
    text = f"input,{name}\n2+2,4\n" if "csv" in file else json.dumps({"input": "2+2", name: "4"})
    error = refusal(project.write(file, text), expected=ANY_REPLY)
    assert f"`{name}` looks like the right answer" in error.cause
    assert error.line == (2 if "csv" in file else 1)


@pytest.mark.parametrize(
    ("name", "own"), [("Expected Answer", ""), ("answer: final", "regex"), ("ideal", "expected")]
)
def test_each_line_that_is_offered_mends_the_suite(project, name, own):
    beside = {"": ("", ""), "regex": (",regex", ",."), "expected": (",expected", ",2+2")}[own]
    project.write("g.csv", f"input,{name}{beside[0]}\n2+2,4{beside[1]}\n")
    suite = "dataset: g.csv\nagent: {command: [cat]}\nexpected: {must_not_mention: [sorry]}\n"
    project.write("goldgate.yaml", suite)
    first = project.run("run", "--format", "json")
    assert first.code == (3 if own else 2), first
    said = " ".join(first.json["reasons"]) if own else first.err
    grading, keeping = re.findall("`(columns: .*?)`", said)
    for line, verdict in ((grading, "fail"), (keeping, "pass")):
        project.write("goldgate.yaml", suite + line)
        report = project.json("run")
        assert report["verdict"] == verdict
        assert "columns" not in " ".join(report["notes"])


def test_every_report_names_the_column(project):
    project.suite([{"input": "2+2", "expected": ANY_REPLY, "label": "4"}])
    files = ["r.json", "r.md", "r.html", "r.xml"]
    result = project.run("run", *(part for name in files for part in ("-o", name)))
    assert result.code == 0, result
    pytest_run = [sys.executable, "-m", "pytest", "-W", "error::pytest.PytestWarning"]
    tested = subprocess.run(pytest_run, cwd=project.folder, capture_output=True, text=True)
    assert tested.returncode == 0, tested.stdout
    texts = [result.out, tested.stdout, *((project / name).read_text() for name in files)]
    for command in ("golden validate", "run --dry-run", "baseline update", "report"):
        result = project.run(*command.split())
        texts.append(result.out + result.err)
    for text in texts:
        assert "columns: {metadata: [label]}" in " ".join(text.replace("\\", "").split())


def test_a_users_check_may_be_reading_the_column(project):
    project.write("mine.py", "def right(case, reply, value):\n    return 1\n")
    path = project.write("g.csv", "input,ideal,team\n2+2,4,a\n")
    (note,) = notes_on(path, checks={"right": "mine.py:right"}, expected={"right": True})
    assert "`ideal`" in note


@pytest.mark.parametrize(
    ("header", "name"),
    [("input,team", "label"), ("input,team", "target"), ("input,regex", "ground_truth")],
)
def test_no_run_passes_beside_a_likely_answer_that_nothing_reads(project, header, name):
    path = project.write("g.csv", f"{header},{name}\n2+2,.,4\n3+3,.,6\n")
    golden = golden_set(path, expected=ANY_REPLY)
    list(golden)
    (doubt,) = golden.doubts
    assert f"`columns: {{expected: {name}}}`" in doubt


@pytest.mark.parametrize("name", ["Antwort", "正解"])
def test_a_name_that_proves_nothing_is_noted_where_the_case_has_no_check(project, name):
    (note,) = notes_on(project.write("g.csv", f"input,{name}\n2+2,4\n3+3,6\n"), expected=ANY_REPLY)
    assert f"`columns: {{expected: {name}}}`" in note


def test_ordinary_columns_and_those_that_the_suite_explains_are_not_noted(project):
    path = project.write("g.csv", "input,expected,team,target_language,metadata.ideal\na,b,c,d,e\n")
    assert notes_on(path) == []
    path = project.jsonl("g.jsonl", [{"input": "a", "metadata": {"ideal": "b"}, "gt": None}])
    assert notes_on(path, expected=ANY_REPLY) == []
    project.suite(
        [{"id": "a", "input": "x", "output": "y", "label": "tag"}],
        agent={"recorded": "golden.jsonl"},
        expected=ANY_REPLY,
        gate={"by": ["label"]},
    )
    assert "columns" not in " ".join(project.json("run")["notes"])


def test_many_other_notes_do_not_crowd_it_out(project):
    rows = "".join(f"c{number},,x,\n" for number in range(40))
    notes = notes_on(project.write("g.csv", f"id,input,expected,label\n{rows}z,a,x,y\n"))
    assert "`label`" in notes[-1]


def test_a_listed_column_is_metadata_even_under_a_checks_name(project):
    path = project.write("g.csv", "Number,input,expected,must_metnion\n1,a,b,c\n")
    (case,) = cases_in(path, columns={"metadata": ["Number", "must_metnion", "absent"]})
    assert case.expected == {"equals": "b"}
    assert case.metadata == {"Number": "1", "must_metnion": "c"}
    assert "`columns.input` is a list" in refusal(path, columns={"input": ["a", "b"]}).cause


def test_checks_that_a_renamed_column_displaces_are_noted(project):
    path = project.jsonl("g.jsonl", [{"input": "a", "expected": ANY_REPLY, "ideal": "b"}])
    assert "`expected` is not read" in notes_on(path, columns={"expected": "ideal"})[0]
