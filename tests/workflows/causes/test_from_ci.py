"""A failure in CI is carried to a fresh clone, by the commands that its report gives."""

import re
import shlex
import shutil

import pytest

from support.history import change, start
from support.project import REPOSITORY, Project

IN_CI = {"CI": "true"}


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    """This project's last commit broke `refund`, and its run in CI wrote the reports."""
    project = Project(tmp_path_factory.mktemp("runner"))
    start(project)
    change(project, "prompt.md", "Always refund", "Never refund")
    project.guilty = project.commit()
    project.reports = tmp_path_factory.mktemp("artifact")
    files = ["-o", project.reports / "report.json", "-o", project.reports / "report.md"]
    project.log = project.run("run", "--baseline", "git:HEAD~1", *files, env=IN_CI).out
    return project


@pytest.fixture
def laptop(runner, tmp_path):
    runner.git("clone", "-q", ".", str(tmp_path / "clone"))
    return Project(tmp_path / "clone")


def hints(text):
    return [shlex.split(line) for line in re.findall(r"^ *goldgate (.+)$", text, re.MULTILINE)]


def test_the_hints_of_the_log_and_the_summary_work_in_a_fresh_clone(runner, laptop):
    commands = hints(runner.log)
    assert commands == hints((runner.reports / "report.md").read_text())
    blame, verify = ["blame", "--run", "report.json"], ["run", "--failed", "--run", "report.json"]
    assert blame in commands and verify in commands
    shutil.copy(runner.reports / "report.json", laptop.folder)

    (culprit,) = laptop.json(*blame)["culprits"]
    assert (culprit["commit"], culprit["cases"]) == (runner.guilty, ["refund"])
    assert laptop.run("report").code == 2  # The suite itself was not run again.
    unmended = laptop.json(*verify)
    assert (unmended["verdict"], unmended["dirty"]) == ("fail", False)
    change(laptop, "prompt.md", "Never refund", "Always refund")
    mended = laptop.json(*verify)
    assert (mended["verdict"], [case["id"] for case in mended["cases"]]) == ("pass", ["refund"])


def test_without_a_json_report_no_hint_needs_the_runners_store(runner, laptop):
    commands = hints(runner.run("report", env=IN_CI).out)
    assert not {"--run", "--failed", "--resume"} & {word for each in commands for word in each}
    (blame,) = [each for each in commands if each[0] == "blame"]
    assert laptop.json(*blame)["culprits"][0]["commit"] == runner.guilty


def test_a_report_of_other_cases_is_refused(runner, project):
    project.suite([{"input": "a", "expected": "a"}]).commit()
    report = runner.reports / "report.json"
    refused = project.run("run", "--failed", "--run", report)
    assert (refused.code, "none of the cases that failed" in refused.err) == (2, True)
    assert "add --failed" in project.run("run", "--run", report).err


def test_the_skill_for_coding_agents_leads_from_a_red_run_to_a_green_one(laptop):
    skill = (REPOSITORY / "examples/fix-a-regression/SKILL.md").read_text()
    steps = re.findall(r"^## \d\. (\w+)\n(.*?)(?=^## )", skill, re.MULTILINE | re.DOTALL)
    assert [name for name, _ in steps] == ["Run", "Read", "Blame", "Fix", "Verify"]
    for name, text in steps:
        if name == "Fix":
            change(laptop, "prompt.md", "Never refund", "Always refund")
        for command, shown in re.findall(r"^\$ goldgate (.+)\n(.+)", text, re.MULTILINE):
            result = laptop.run(*shlex.split(command, comments=True))
            assert result.code == command.endswith("# exit 1"), result
            pattern = ".*".join(re.escape(part) for part in shown.split("..."))
            assert re.search(f"^{pattern}$", result.out, re.MULTILINE), result
    assert laptop.git("status", "--short") == "M prompt.md"


def test_a_run_that_a_limit_stopped_offers_resume_only_where_its_trials_stay(laptop):
    assert "add --resume" in laptop.run("run", "--max-calls", 1).out
    stopped = laptop.run("run", "--max-calls", 1, env=IN_CI).out
    assert "stopped at --max-calls 1" in stopped and "--resume" not in stopped


def test_blame_is_offered_for_a_baseline_that_was_recorded_outside_git(planned):
    planned.setup(3).baseline()
    planned.write(".gitignore", "calls.log\n__pycache__\n")
    planned.commit()
    change(planned, "agent.py", "right answer", "no idea")
    assert ["blame"] in hints(planned.run("run").out)
    assert planned.run("blame").code == 0
