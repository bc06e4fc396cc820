"""Proposed cases, and edits of a case in the file where it stands."""

import json
import os
import pty
import subprocess
import sys

import pytest

from goldgate.cases.cases import GoldenSet
from goldgate.errors import InputError
from goldgate.store.queries import open_report
from goldgate.suite.suite import load_suite
from goldgate.workflows.golden.editing import edit_case, remove_case
from goldgate.workflows.golden.review import pending_cases, record_reviews
from goldgate.workflows.golden.trial_cases import save_case, starting_row
from support.cases import snapshot
from support.project import GOLDGATE

PROPOSED = {"golden_review": {"status": "proposed"}}


def entries(project):
    return {each.case.id: each for each in GoldenSet(load_suite(project.folder)).entries()}


def edit(project, case_id, **changes):
    seen = entries(project)[case_id].revision
    return edit_case(load_suite(project.folder), case_id, changes, "editor", seen)


def decide(project, case_id, decision):
    record_reviews(load_suite(project.folder), {case_id: decision}, "editor")


@pytest.mark.parametrize("name", ["golden.yaml", "golden.csv", "golden.json"])
def test_a_logs_cases_are_decided_on_in_a_file_of_any_format(project, name):
    asked = ["Where is order 1?", "Where is order 2?", "Can I swap a coat?"]
    project.jsonl("log.jsonl", [{"question": each, "answer": "30"} for each in asked])
    project.write("goldgate.yaml", f"dataset: {name}")
    assert project.run("golden", "import", "log.jsonl", "--from", "logs").code == 0
    first, second = pending_cases(load_suite(project.folder))
    assert (first.review.logged.conversations, first.review.logged.output) == (2, "30")
    decide(project, first.case.id, "approved")
    decide(project, second.case.id, "rejected")
    assert [(name, each.status) for name, each in entries(project).items()] == [
        (first.case.id, "approved")
    ]


def test_a_proposal_gates_nothing_until_one_person_approves_it(project):
    wrong = {"id": "log-1", "input": "b", "expected": "c"} | PROPOSED
    unsound = {"id": "other", "input": "c", "expected": {"reference": "needs a judge"}} | PROPOSED
    project.suite([{"id": "a", "input": "a", "expected": "a"}, wrong, unsound])
    assert project.run("baseline", "update").code == 0
    report = project.json("run")
    assert (report["verdict"], report["counts"]["cases"]) == ("pass", 1)
    assert "cases left out: 2 proposed" in " ".join(report["notes"])
    assert project.json("golden", "coverage")["cases"] == 1
    validation = project.json("golden", "validate")
    assert (validation["proposed"], [p["line"] for p in validation["problems"]]) == (1, [3])

    reviewed = project.json("golden", "review", "--approve", "log-*", "--by", "anyone")
    assert [each["id"] for each in reviewed["reviewed"]] == ["log-1"]
    assert project.run("run").code == 1
    assert "matches `log-*`" in project.run("golden", "review", "--reject", "log-*").err


def test_an_edit_moves_no_case_into_the_gate_or_out_of_it(project):
    project.suite([{"id": "a", "input": "a", "expected": "a"} | PROPOSED])
    assert edit(project, "a", expected="b").status == "proposed"
    decide(project, "a", "rejected")
    decide(project, "a", "rejected")
    assert edit(project, "a", expected="c").status == "rejected"
    decide(project, "a", "approved")
    assert edit(project, "a", expected="d").status == "pending"
    assert [case.expected for case in GoldenSet(load_suite(project.folder))] == [{"equals": "d"}]
    decide(project, "a", "rejected")
    assert [edit(project, "a", expected=text).status for text in "ed"] == ["rejected"] * 2


def test_a_proposal_joins_the_counts_when_it_is_approved(folders):
    folders.write("golden/ship/cases/002-x.yaml", json.dumps({"turns": ["a"]} | PROPOSED))
    edit(folders, "ship/002-x", expected={"regex": "a"})
    assert folders.run("golden", "validate").code == 0
    decide(folders, "ship/002-x", "approved")
    assert "total_examples: 4" in (folders / "golden/metadata.yaml").read_text()


@pytest.mark.parametrize(
    ("name", "text", "columns", "kept"),
    [
        (
            "g.jsonl",
            '{"id":"a","input":"x","expected":"x"}\n{"id":"b",  "input":"y","expected":"y"}\n',
            {},
            '"b",  ',
        ),
        (
            "g.jsonl",
            '{"id":"a","ask":{"text":"x","n":1},"want":"x","team":"t"}\n'
            '{"id":"b","ask":{"text":"y"},"want":"y"}\n',
            {"input": "ask.text", "equals": "want"},
            '"n": 1}',
        ),
        (
            "g.json",
            '{"cases": [{"id":"a","input":"x","expected":"x"},'
            '{"id":"b","input":"y","expected":"y"}]}',
            {},
            '{"cases": [',
        ),
        (
            "g.yaml",
            "- id: a  # one\n  input: x\n  expected:\n    equals: x\n# two\n"
            "- {id: b, input: y, expected: y}\n",
            {},
            "# one",
        ),
        (
            "g.csv",
            'ID;Question;equals;team\na;"x\nx";x;t\nb;y;y;t\n',
            {"input": "Question"},
            "ID;Question;equals;team;",
        ),
        ("g.tsv", "id\tinput\texpected\na\tx\tx\nb\ty\ty\n", {}, "b\ty\ty"),
    ],
)
def test_an_edit_lands_in_every_kind_of_file(project, name, text, columns, kept):
    path = project.suite(dataset=name, columns=columns).write(name, text)
    before = entries(project)
    checks = {"must_mention": ["007", "a|b"], "tools": {"calls": ["find"], "order": "any"}}
    edited = edit(project, "a", input='=1+1 "é"\nmore', expected=checks, skill="sums").case
    assert (edited.input, edited.expected, edited.skill) == ('=1+1 "é"\nmore', checks, "sums")
    assert edited.metadata == before["a"].case.metadata
    turns = [{"input": "hi"}, {"input": "bye", "expected": {"equals": "no"}}]
    talk = edit(project, "a", input=None, turns=turns, expected=None).case
    assert [turn.input for turn in talk.turns] == ["hi", "bye"]
    assert not talk.expected
    assert entries(project)["b"].case == before["b"].case
    assert kept in path.read_text()


def test_an_edit_lands_in_the_files_of_a_pair(folders):
    checks = {"equals": "Plan it", "must_mention": ["plan"]}
    edit(folders, "plan/001-login", input="Plan more", expected=checks, skill="units")
    plan = folders / "golden/plan"
    assert (plan / "inputs/001-login.txt").read_text() == "Plan more\n"
    assert (plan / "outputs/001-login-intent.md").read_text() == "Plan it\n"
    assert "intent: 1  # the main one\n  units: 1" in (plan / "metadata.yaml").read_text()
    other = edit(folders, "ship/001-stage", expected={"must_mention": ["a", "b"]})
    assert other.case.expected == {"must_mention": ["a", "b"]}
    assert folders.run("golden", "validate").code == 0


def test_a_case_with_no_id_keeps_the_one_that_its_old_input_gave_it(project):
    (case_id,) = entries(project.suite([{"input": "a", "expected": "a"}]))
    edit(project, case_id, input="b")
    assert entries(project)[case_id].case.input == "b"


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"expected": {"must_mentoin": ["a"]}}, "unknown check"),
        ({"expected": None}, "nothing to check"),
        ({"expected": {"equals": "a", "must_mention": ["b"]}}, "fails `must_mention`"),
        ({"golden_review": {"status": "approved"}}, "cannot be edited"),
        ({"input": {"a": 1}}, "cannot hold the new `input`"),
    ],
)
def test_a_refused_edit_changes_nothing(folders, changes, said):
    before = snapshot(folders)
    with pytest.raises(InputError, match=said):
        edit(folders, "plan/001-login", **changes)
    assert snapshot(folders) == before


def test_two_reviewers_cannot_overwrite_each_other(project):
    project.suite([{"id": name, "input": name, "expected": name} | PROPOSED for name in "ab"])
    suite, seen = load_suite(project.folder), {k: e.revision for k, e in entries(project).items()}
    edit(project, "a", expected="first")
    decide(project, "b", "rejected")
    for name in "ab":
        with pytest.raises(InputError, match="changed meanwhile"):
            edit_case(suite, name, {"expected": "second"}, "other", seen[name])
        with pytest.raises(InputError, match="changed meanwhile"):
            record_reviews(suite, {name: "approved"}, "other", seen=seen)


def test_a_stored_trial_becomes_a_pending_case_and_is_taken_out_again(folders):
    before = snapshot(folders)
    suite = load_suite(folders.folder)
    folders.run("run")
    report = open_report(suite.runs, "latest")
    case = next(iter(report.cases))
    saved = save_case(suite, starting_row(suite, report.run, case), "author")
    entry = entries(folders)[saved.case.id]
    assert (entry.status, entry.case.expected) == ("pending", case.expected)
    remove_case(suite, saved.case.id, entry.revision)
    assert snapshot(folders).keys() == before.keys()
    assert folders.run("golden", "validate").code == 0


@pytest.mark.parametrize(
    ("name", "start", "row", "between", "end"),
    [
        ("g.jsonl", "", '{"id":"@", "input":"x", "expected":"x"}', "\n", "\n"),
        ("g.json", '{"cases": [\n ', '{"id":"@", "input":"x", "expected":"x"}', ",\n ", "\n]}"),
        ("g.yaml", "# Mine\n", "- id: @\n  input: |\n    x\n    - y\n  expected: x", "\n", "\n"),
        ("g.yaml", "cases:\n", "  - {id: @, input: x, expected: x}  # It", "\n", "\n# End\n"),
        ("g.yaml", "[", "{id: @, input: x, expected: x}", ", ", "]\n"),
        ("g.yaml", "", "---\nid: @\ninput: x\nexpected: x", "\n", "\n"),
        ("g.csv", "ID;Input;Expected\r\n", '@;"x\r\ny";x', "\r\n", "\r\n"),
    ],
)
def test_a_case_is_taken_out_and_the_rest_stays_as_typed(project, name, start, row, between, end):
    def text(ids):
        return (start + between.join(row.replace("@", each) for each in ids) + end).encode()

    path = project.suite(dataset=name).write(name, text("abcd"))
    suite = load_suite(project.folder)
    for gone, left in (("b", "acd"), ("a", "cd"), ("d", "c")):
        remove_case(suite, gone, entries(project)[gone].revision)
        assert path.read_bytes() == text(left)
    remove_case(suite, "c", entries(project)["c"].revision)
    assert entries(project) == {}


def review_on_a_terminal(project, keys):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, keys)
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    env = os.environ | {"VISUAL": f"{sys.executable} editor.py"}
    command = [*GOLDGATE, "golden", "review", "--by", "reviewer"]
    subprocess.run(command, cwd=project.folder, env=env, check=True, timeout=300, **streams)
    os.close(terminal)
    os.close(keyboard)


def test_on_a_terminal_a_proposal_is_edited_and_approved(project):
    project.suite([{"id": "a", "input": "a", "expected": {"equals": "wrong"}} | PROPOSED])
    script = "import sys, pathlib; p = pathlib.Path(sys.argv[1])\n"
    project.write("editor.py", script + "p.write_text(p.read_text().replace('wrong', '007'))")
    review_on_a_terminal(project, b"e\na\n")
    entry = entries(project)["a"]
    assert (entry.status, entry.case.expected) == ("approved", {"equals": "007"})


def test_on_a_terminal_an_edit_is_saved_over_one_that_came_meanwhile(project):
    project.suite([{"id": "a", "input": "a", "expected": {"equals": "wrong"}} | PROPOSED])
    project.write("editor.py", """
        import pathlib, sys

        typed, cases = pathlib.Path(sys.argv[1]), pathlib.Path("golden.jsonl")
        typed.write_text(typed.read_text().replace("wrong", "mine"))
        cases.write_text(cases.read_text().replace('"input": "a"', '"input": "theirs"'))
    """)  # fmt: skip
    review_on_a_terminal(project, b"e\ny\nq\n")
    case = entries(project)["a"].case
    assert (case.input, case.expected) == ("theirs", {"equals": "mine"})
