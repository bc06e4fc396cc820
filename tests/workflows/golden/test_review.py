"""`golden review`: who may decide, what is recorded, and which cases gate."""

import os
import pty
import subprocess
from datetime import date

import pytest

from goldgate.cases.cases import GoldenSet
from goldgate.errors import InputError
from goldgate.suite.suite import load_suite
from goldgate.workflows.golden.review import pending_cases, record_reviews
from support.cases import snapshot
from support.project import GOLDGATE

PENDING = {"golden_review": {"status": "pending", "author": "The Author"}}


def pending(project):
    return [entry.case.id for entry in pending_cases(load_suite(project.folder))]


def decide(project, decisions, reviewer="reviewer"):
    record_reviews(load_suite(project.folder), decisions, reviewer)


def test_a_second_person_approves_and_only_then_the_case_gates(project):
    project.suite([{"id": "old", "input": "a", "expected": "a"}], gate={"approved_only": True})
    project.run("golden", "add", "--id", "new", "--input", "b", "--output", "c", "--by", "author")
    assert [case["id"] for case in project.json("golden", "review")["pending"]] == ["new"]
    report = project.json("run")
    assert (report["verdict"], report["counts"]["cases"]) == ("pass", 1)
    assert "cases left out: 1 pending" in " ".join(report["notes"])

    project.git("init", "-q")
    project.git("config", "user.name", "reviewer")
    (review,) = project.json("golden", "review", "--approve", "new")["reviewed"]
    assert (review["reviewer"], review["date"]) == ("reviewer", str(date.today()))
    assert project.run("run").code == 1


@pytest.mark.parametrize(
    ("decisions", "reviewer", "said"),
    [
        ({"a": "approved"}, "the  author", "cannot approve it"),
        ({"a": "approved", "aa": "rejected"}, "reviewer", "there is no case `aa`"),
    ],
)
def test_a_refused_review_changes_nothing(project, decisions, reviewer, said):
    before = snapshot(project.suite([{"id": "a", "input": "a", "expected": "a"} | PENDING]))
    with pytest.raises(InputError, match=said):
        decide(project, decisions, reviewer)
    assert snapshot(project) == before


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("inputs/001-login.txt", "login", "logout"),
        ("outputs/001-login-intent.md", "login", "logout"),
        ("cases/001-login.yaml", "skill: intent", "skill: units"),
        ("cases/001-login.yaml", "skill: intent", "skill: intent, expected: {regex: a}"),
        ("cases/001-login.yaml", "skill: intent", "skill: intent, metadata: {user: admin}"),
    ],
)
def test_editing_an_approved_case_makes_it_pending(folders, name, old, new):
    decide(folders, {"plan/001-login": "approved"})
    assert pending(folders) == []
    path = folders / "golden/plan" / name
    path.write_text(path.read_text().replace(old, new))
    assert pending(folders) == ["plan/001-login"]


def test_other_line_ends_or_a_new_judge_are_no_edit(folders):
    decide(folders, {"ship/001-stage": "approved"})
    folders.write("golden/ship/outputs/001-stage-intent.md", b"Deploy to staging\r\n")
    folders.suite(dataset="golden", judge={"model": "ollama/any"})
    assert pending(folders) == []


def test_a_rejected_case_stays_on_file_but_leaves_the_set_and_its_counts(folders):
    top, own = folders / "golden/metadata.yaml", folders / "golden/plan/metadata.yaml"
    assert folders.run("golden", "review", "--reject", "plan/002-shop", "--note", "Vague").code == 0
    assert "note: Vague" in (folders / "golden/plan/cases/002-shop.yaml").read_text()
    assert "plan/002-shop" not in [case.id for case in GoldenSet(load_suite(folders.folder))]
    assert "plan: 1\n  total_examples: 2" in top.read_text()
    assert "intent: 1  # the main one" in own.read_text()

    decide(folders, {"plan/002-shop": "approved"})
    assert "plan: 2\n  total_examples: 3" in top.read_text()
    assert f"last_verified: {date.today()}" in own.read_text()


@pytest.mark.parametrize(
    ("name", "text", "kept"),
    [
        (
            "g.yaml",
            "- id: a  # one\n  input: x\n  expected: x\n\n# two\n"
            "- {id: b, input: y, expected: y}\n",
            "\n\n# two\n",
        ),
        (
            "g.json",
            '[\n {"id":"a", "input":"x", "expected":"x"},\n'
            ' {"id":"b", "input":"y", "expected":"y"}\n]',
            '{"id":"b", "input":"y"',
        ),
        (
            "g.csv",
            'ID, Input, Expected\na,"x\nx",x\n\nb,y,y\n',
            "ID, Input, Expected, golden_review\n",
        ),
    ],
)
def test_several_decisions_land_on_their_own_cases(project, name, text, kept):
    path = project.suite(dataset=name).write(name, text)
    decide(project, {"a": "approved", "b": "rejected"})
    entries = GoldenSet(load_suite(project.folder)).entries()
    assert [(each.case.id, each.status) for each in entries] == [
        ("a", "approved"),
        ("b", "rejected"),
    ]
    assert kept in path.read_text()


def test_on_a_terminal_it_asks_about_each_case(project):
    project.suite([{"id": name, "input": name, "expected": name} | PENDING for name in "abc"])
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"a\ns\nr\n")
    command = [*GOLDGATE, "golden", "review", "--by", "reviewer"]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    subprocess.run(command, cwd=project.folder, check=True, timeout=300, **streams)
    os.close(terminal)
    os.close(keyboard)
    entries = GoldenSet(load_suite(project.folder)).entries()
    assert [each.status for each in entries] == ["approved", "pending", "rejected"]
