"""Nothing from a log reaches a file that git tracks until a person approves it."""

import re
import shutil
import subprocess

import pytest

from goldgate.cases.cases import GoldenSet
from goldgate.suite.suite import load_suite
from goldgate.workflows.golden.editing import edit_case
from goldgate.workflows.golden.review import (
    find_cases,
    pending_cases,
    record_reviews,
    replace_review,
)
from goldgate.workflows.logs.importing import LogOptions, import_logs
from support.viewer import served

LOG = [
    {
        "input": "I am Quill Marrowby of 4 Larch Row. Where is my coat?",
        "output": "In Leeds, Quill.",
    },
    {"input": "Zebedee Thorne wants 2 refunds", "output": '{"refunds": 2, "paid": true}'},
]
OWN = {"id": "own", "input": "a", "expected": "a"}


def propose(project, tmp_path_factory, to=None):
    log = project.jsonl(tmp_path_factory.mktemp("logs") / "log.jsonl", LOG)
    suite = load_suite(project.folder)
    return import_logs(log, to, suite, LogOptions()), suite


def tracked_text(project):
    """The names and texts of all that `git add .` would take."""
    subprocess.run(["git", "init", "-q"], cwd=project.folder, check=True)
    command = ["git", "ls-files", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=project.folder, text=True).splitlines()
    return " ".join(name + (project / name).read_text(errors="replace") for name in names)


def test_only_what_was_approved_is_tracked_and_nothing_is_proposed_twice(project, tmp_path_factory):
    project.suite([OWN])
    before = tracked_text(project)
    _, suite = propose(project, tmp_path_factory)
    coat, refunds = pending_cases(suite)
    assert re.fullmatch("log-[0-9a-f]{12}", coat.case.id)
    edit_case(suite, coat.case.id, {"input": "Where is my coat?"}, "kim", coat.revision)
    edit = {"expected": {"must_mention": ["Leeds"]}}
    edit_case(suite, coat.case.id, edit, "kim", pending_cases(suite)[0].revision)
    record_reviews(suite, {refunds.case.id: "rejected"}, "kim", "It names Zebedee.")
    assert tracked_text(project) == before
    assert project.run("prune", "--keep", "0").code == 0

    record_reviews(suite, {coat.case.id: "approved"}, "kim")
    assert [case.input for case in GoldenSet(suite)] == ["a", "Where is my coat?"]
    assert not re.search("Quill|Marrowby|Larch|Zebedee", tracked_text(project))
    again, _ = propose(project, tmp_path_factory)
    assert (again.cases, again.already_there, pending_cases(suite)) == (0, 2, [])


@pytest.mark.parametrize("name", ["data/cases.jsonl", "cases.json", "cases.yaml", "cases.csv"])
def test_an_approval_holds_in_every_kind_of_file(project, tmp_path_factory, name):
    project.suite(dataset=name, columns={"input": "question"})
    _, suite = propose(project, tmp_path_factory)
    first, second = (entry.case.id for entry in pending_cases(suite))
    record_reviews(suite, {first: "approved", second: "rejected"}, "kim")
    # One call changes a case in the file, and adds another to it.
    record_reviews(suite, {first: "approved", second: "approved"}, "lee")
    entries = list(GoldenSet(suite).entries())
    assert [(each.status, each.review.reviewer) for each in entries] == [("approved", "lee")] * 2
    assert entries[1].case.expected == {"json": {"refunds": 2, "paid": True}}
    assert "question" in (project / name).read_text()


@pytest.mark.parametrize("name", ["cases.jsonl", "cases.json", "cases.yaml", "cases.csv"])
def test_an_approval_that_is_taken_back_takes_the_text_out_of_git(project, tmp_path_factory, name):
    project.suite(dataset=name)
    _, suite = propose(project, tmp_path_factory)
    coat, refunds = pending_cases(suite)
    both = [coat.case.id, refunds.case.id]
    record_reviews(suite, dict.fromkeys(both, "approved"), "kim")
    approved, _ = GoldenSet(suite).entries()
    replace_review(suite, coat.case.id, coat.review, approved.revision)
    assert "Marrowby" not in tracked_text(project) and "Zebedee" in tracked_text(project)
    assert [each.revision for each in pending_cases(suite)] == [coat.revision]

    # A second person has only the tracked file, and rejects both after an edit.
    record_reviews(suite, {coat.case.id: "approved"}, "kim")
    shutil.rmtree(project / ".goldgate")
    (located,) = find_cases(suite, [coat.case.id])
    edited = edit_case(suite, coat.case.id, {"skill": "coats"}, "lee", located.entry.revision)
    record_reviews(suite, dict.fromkeys(both, "rejected"), "lee", "It names Quill.")
    assert not re.search("Quill|Marrowby|Zebedee", tracked_text(project))
    (located,) = find_cases(suite, [coat.case.id])
    assert (located.entry.status, located.entry.case) == ("rejected", edited.case)

    # Undoing the rejection brings back an approval that had lapsed, and no valid one.
    replace_review(suite, coat.case.id, edited.review, located.entry.revision)
    assert [each.status for each in GoldenSet(suite).entries()] == ["pending"]


def test_proposals_are_found_for_a_file_in_a_folder_of_cases(project, tmp_path_factory):
    project.jsonl("cases/own.jsonl", [OWN])
    project.suite(dataset="cases")
    _, suite = propose(project, tmp_path_factory, project / "cases/logged.jsonl")
    assert len(list(GoldenSet(suite))) == 1
    record_reviews(suite, {each.case.id: "approved" for each in pending_cases(suite)}, "kim")
    assert len(list(GoldenSet(suite))) == 3


def test_the_page_reviews_proposals_where_they_wait(project, tmp_path_factory):
    project.suite([OWN])
    propose(project, tmp_path_factory)
    with served(project) as viewer:
        coat, refunds = viewer.queue().values()
        assert (coat["destination"], coat["logged"]["output"]) == ("golden.jsonl", LOG[0]["output"])
        edits = [{"path": ["input"], "text": "Where is my coat?"}]
        _, coat = viewer.post("edit", case=coat["key"], seen=coat["revision"], edits=edits)
        for entry, decision in ((coat, "approved"), (refunds, "rejected")):
            asked = {"case": entry["key"], "seen": entry["revision"], "decision": decision}
            assert viewer.post("decide", **asked)[1]["standing"] == decision
    assert "Where is my coat?" in tracked_text(project)
    assert not re.search("Marrowby|Zebedee", tracked_text(project))
