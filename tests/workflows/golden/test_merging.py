"""Two git branches each add a case with `golden add` and accept it, and then they merge."""

import pytest

import goldgate

AGENT = "def answer(text): return text"


def in_folders(project):
    project.write("golden/plan/inputs/001-login.txt", "Plan a login page")
    project.write("golden/plan/outputs/001-login.md", "Plan a login page")
    project.write("golden/metadata.yaml", "version: 1.0.0\n")
    project.suite(source=AGENT, dataset="golden", match="equals")


def in_one_file(project):
    project.write(".gitattributes", "golden.jsonl merge=union\n")
    project.suite([{"input": "Plan a login page", "expected": "Plan a login page"}], AGENT)


@pytest.mark.parametrize("lay_out", [in_folders, in_one_file])
def test_two_branches_that_add_a_case_merge_with_no_conflict_and_no_call(project, lay_out):
    lay_out(project)
    project.write(".gitignore", "__pycache__\n")
    goldgate.update_baseline(project.folder)
    project.commit()
    for branch, text in [("a", "Plan a search"), ("b", "Plan the checkout")]:
        project.git("checkout", "-q", "-b", branch, "main")
        flags = ["--skill", branch, "--input", text, "--output", text, "--no-run"]
        assert "002-" in project.json("golden", "add", *flags)["id"]
        assert goldgate.accept(project.folder)
        project.commit()

    project.git("merge", "--no-edit", "a")
    assert project.json("golden", "validate")["problems"] == []
    assert goldgate.accept(project.folder) is None
    report = goldgate.run_suite(project.folder)
    assert (report.verdict, len(report.cases), report.baseline.added) == ("pass", 3, [])
