"""A case's fields in JSONL, JSON and YAML, and the mistakes that are refused before any call."""

import json

import pytest

from goldgate.cases.cases import read_examples
from goldgate.system.files.json import digest
from goldgate.system.files.text import MAX_LINE
from support.cases import cases_in, golden_set, refusal

ROWS = [
    {"id": "a", "input": "café", "expected": "x"},
    {"id": "b", "input": {"q": 1}, "expected": "y"},
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
YAML = "- {id: a, input: café, expected: x}\n- id: b\n  input: {q: 1}\n  expected: y\n"
SAVED = {
    "plain.jsonl": LINES.encode(),
    "windows.jsonl": LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "powershell.jsonl": LINES.encode("utf-16"),
    "notepad.jsonl": LINES.rstrip().encode("cp1252"),
    "lines.json": LINES.encode(),
    "list.jsonl": json.dumps(ROWS).encode(),
    "indented.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS).encode(),
    "list.json": json.dumps(ROWS, indent=2).encode("utf-16"),
    "wrapped.json": json.dumps({"name": "set", "cases": ROWS}).encode(),
    "list.yaml": YAML.encode(),
    "wrapped.yml": f"cases:\n{YAML}".replace("\n", "\r\n").encode("utf-8-sig"),
    "documents.yaml": LINES.replace("\n", "\n---\n").encode(),
    "unnamed.txt": LINES.encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_the_cases_are_the_same_however_the_file_was_saved(project, name):
    cases = cases_in(project.write(name, SAVED[name]))
    assert [(case.id, case.input, case.expected) for case in cases] == [
        ("a", "café", {"equals": "x"}),
        ("b", {"q": 1}, {"equals": "y"}),
    ]


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", name) for name in ("utf-8", "utf-16-le", "utf-16-be", "cp1252")]
    + [("\ufeff", name) for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")],
)
def test_a_set_in_any_encoding_that_was_ever_read_keeps_its_hashes(project, mark, encoding):
    text = (
        "input,expected\nWhere is the café?,Next to the façade\n"
        'Is it £5 until mañana?,"It’s 5 € – “naïve”, Zoë said"\n'
    )
    golden = golden_set(project.write("golden.csv", (mark + text).encode(encoding)))
    # Release 0.2.0 gives this hash for each of these files.
    assert digest([[case.id, case.input, case.expected] for case in golden]) == "c4812120b9c6"
    assert any("is read as cp1252" in note for note in golden.notes) == (encoding == "cp1252")


def test_yaml_keeps_ids_and_expected_text_as_written(project):
    text = """
        - {id: 007, input: 1.50, expected: {decision: no, must_mention: [010, true]}}
        - {id: 1e3, input: b, expected: {decision: 1.10, json: {n: 1.10}}}
    """
    first, second = cases_in(project.write("golden.yaml", text))
    assert (first.id, first.input, second.id) == ("007", "1.50", "1e3")
    assert first.expected == {"decision": "no", "must_mention": ["010", "true"]}
    assert second.expected == {"decision": "1.10", "json": {"n": 1.1}}


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('{"id": "x", "input": "b", "expected": {}}', "case `x`: it has nothing to check"),
        ('{"id": "x", "input": "b", "expected": {"must_mention": []}}', "checks nothing"),
        ('{"id": "x", "input": "b", "expected": {"must_mention": [""]}}', "checks nothing"),
        ('{"input": "b", "expected": {"must_metnion": ["a"]}}', "did you mean `must_mention`?"),
        ('{"id": "a", "input": "b", "expected": "c"}', "repeated; it is first used at line 1"),
        ('{"input": "b", "expected": "c", "expected": "d"}', "the key `expected` is repeated"),
        ('{"input": "b", "expected": "c", "must_fail": ["regex"]}', "which it does not check"),
        ('{"input": "b", "turns": ["c"], "expected": "d"}', "both `input` and `turns`"),
        ('{"turns": [{"input": "b", "expectd": "c"}]}', "did you mean `expected`?"),
        ('{"input": "b", "expected": "c"', "cut short"),
        ("<<<<<<< HEAD", "resolve the merge conflict"),
        ('"text"', "not a mapping"),
        ('{"expected": "c", "input": ' + "[" * 101 + "]" * 101 + "}", "nested over 100"),
        ('{"input": ' + "[" * 100_000, "nested over 100"),
    ],
    ids=lambda value: value[:50],
)
def test_a_wrong_case_is_refused_with_its_line(project, line, said):
    error = refusal(project.write("golden.jsonl", f"{LINES}\n{line}\n"))
    assert said in str(error)
    assert (error.file.name, error.line) == ("golden.jsonl", 4)


def test_json_and_yaml_errors_point_at_the_case(project):
    rows = [*ROWS, {"input": "c"}]
    assert refusal(project.write("golden.json", json.dumps(rows, indent=2))).line == 14
    assert refusal(project.write("golden.yaml", YAML + "- input: c\n")).line == 5


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.yaml", "a.csv"])
def test_an_empty_set_is_refused(project, name):
    assert refusal(project.write(name, "")).cause == "there are no cases"


def test_the_limit_on_a_line_is_for_jsonl_and_not_for_a_json_list(project):
    rows = [{"input": letter * (MAX_LINE // 2), "expected": "x"} for letter in "ab"]
    assert len(cases_in(project.write("golden.json", json.dumps(rows).encode()))) == 2
    assert "over 16 MiB" in refusal(project.jsonl("golden.jsonl", [{"input": rows}])).cause


def test_derived_ids_survive_reordering_and_new_expectations(project):
    def ids(*rows):
        return [case.id for case in cases_in(project.jsonl("golden.jsonl", rows))]

    a, b = {"input": "a", "expected": "x"}, {"input": "b", "expected": "x"}
    first, second = ids(a, b)
    assert ids(b, a | {"expected": "y"}, a) == [second, first, f"{first}-2"]
    assert ids(a | {"agent": "router"}) != [first]


def test_an_id_is_unique_across_the_files_of_a_folder(project):
    project.jsonl("golden/a.jsonl", ROWS)
    project.write("golden/more/b.csv", "id,input,expected\nb,c,d\n")
    error = refusal(project / "golden")
    assert (error.file.name, error.line) == ("b.csv", 2)
    assert error.cause.endswith("a.jsonl:2")


def test_reading_without_a_suite_takes_any_check_and_repeated_ids(project):
    path = project.jsonl("golden.jsonl", [{"id": "a", "input": "b", "expected": {"own": 1}}] * 2)
    assert [(case.id, case.expected) for case in read_examples(path)] == [("a", {"own": 1})] * 2


@pytest.mark.parametrize("name", ["g.json", "g.yaml"])
def test_a_second_list_of_cases_is_said_to_be_unread(project, name):
    project.write(name, json.dumps({"tests": ROWS[1:], "cases": ROWS[:1], "data": [1], "rows": []}))
    golden = golden_set(project.folder / name)
    assert [case.id for case in golden] == ["a"]
    assert golden.notes == [f"{project.folder / name}: `cases` is read, and `tests` is not"]


def test_other_fields_are_metadata_and_a_stray_check_is_said(project):
    golden = golden_set(project.jsonl("g.jsonl", [ROWS[0] | {"team": "x", "must_mention": ["y"]}]))
    assert next(iter(golden)).metadata == {"team": "x", "must_mention": ["y"]}
    assert "`must_mention` may be a check" in golden.doubts[0]


def test_the_suite_renames_fields_and_adds_checks_and_the_case_wins(project):
    rows = [{"vars": {"q": "a"}, "label": "no"}, {"vars": {"q": "b"}, "label": {"regex": "b"}}]
    columns = {"input": "vars.q", "expected": "label"}
    path = project.jsonl("golden.jsonl", rows)
    cases = cases_in(path, columns=columns, match="decision", expected={"regex": "."})
    assert [(case.input, case.expected) for case in cases] == [
        ("a", {"decision": "no", "regex": "."}),
        ("b", {"regex": "b"}),
    ]


def test_a_conversation_needs_no_field_for_the_renamed_input(project):
    path = project.jsonl("golden.jsonl", [{"turns": ["a", "b"], "expected": "c"}])
    assert len(cases_in(path, columns={"input": "text"})[0].turns) == 2


def test_an_input_reaches_the_agent_unchanged_in_an_ascii_locale(project):
    text = "{{ x }} {# x #} ${HOME} $(x) é\u2028end"
    row = json.dumps({"input": text, "expected": {"must_mention": ["end"]}}, ensure_ascii=False)
    project.suite(dataset="my cases/golden.jsonl").write("my cases/golden.jsonl", row.encode())
    report = project.json("run", env={"LANG": "C", "LC_ALL": "C"})
    assert report["cases"][0]["trials"][0]["output"] == text


def test_a_wrong_case_stops_the_run_before_any_call(project):
    source = "def answer(text):\n    open('called', 'w').close()\n"
    result = project.suite([*ROWS, {"id": "c", "input": "c"}], source).run("run")
    assert result.code == 2
    assert "golden.jsonl:3: case `c`: it has nothing to check" in result.err
    assert not (project / "called").exists()
