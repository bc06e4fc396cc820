"""`golden add`, from the agent's reply to the files on disk."""

import json
import shlex
import signal
import sys
from datetime import date
from pathlib import Path

import pytest

from goldgate.cases.editing import save
from goldgate.errors import StorageError
from support.cases import cases_in, snapshot
from support.planned import wait_until

ADD = ("golden", "add", "--by", "author")
PLAN = (*ADD, "--agent", "plan")


def editor(project, code):
    """An $EDITOR that runs this Python on `file`."""
    script = f"import os, pathlib, sys, time; file = pathlib.Path(sys.argv[1]); {code}"
    (project / ".goldgate").mkdir(exist_ok=True)
    command = shlex.join([sys.executable, "-S", "-c", script])
    return {"EDITOR": command, "VISUAL": command, "TMPDIR": str(project / ".goldgate")}


def test_an_edited_output_is_saved_counted_and_set_beside_the_baseline(folders):
    assert folders.run("baseline", "update", "--trials", 1).code == 0
    before = (folders / "golden/metadata.yaml").read_text()
    env = editor(folders, "file.write_text(file.read_text().upper())")
    labels = ("--skill", "units", "--scenario", "api-integration")
    added = folders.json(*PLAN, *labels, "--input", "Take payments", env=env)

    assert added["id"] == "plan/003-api-integration"
    assert (folders / "golden/plan/inputs/003-api-integration.txt").read_text() == "Take payments\n"
    assert (folders / "golden/plan/outputs/003-api-integration.md").read_text() == "TAKE PAYMENTS\n"
    counted = before.replace("    plan: 2", "    plan: 3").replace("examples: 3", "examples: 4")
    assert (folders / "golden/metadata.yaml").read_text() == counted != before
    assert (folders / "golden/plan/metadata.yaml").read_text() == (
        "agent: plan\nskill_coverage:\n  intent: 2  # the main one\n  units: 1\n"
        "scenario_coverage: {big_system: 1, api-integration: 1}\n"
    )
    impact = added["impact"]
    assert (impact["status"], impact["baseline"], impact["agent_score"]) == ("fail", "1.0.0", 1)
    assert impact["agent_score_with_case"] == pytest.approx(2 / 3)
    report = folders.json("run")
    assert (report["verdict"], report["baseline"]["added"]) == ("fail", [added["id"]])


def test_a_near_duplicate_is_added_with_a_warning(folders):
    result = folders.run(*PLAN, "--input", "Plan a log-in page!", "--no-edit")
    assert result.code == 0, result
    assert "near-duplicate" in result.err
    assert "`plan/001-login`" in result.err
    assert "The agent's reply passes it." in result.out
    assert f"last_updated: {date.today()}" in (folders / "golden/metadata.yaml").read_text()


def test_a_scenario_is_counted_under_the_spelling_that_the_metadata_has(folders):
    added = folders.run(*PLAN, "--scenario", "Big-System", "--input", "Hi", "--no-edit")
    assert added.code == 0, added
    assert "{big_system: 2}" in (folders / "golden/plan/metadata.yaml").read_text()
    assert folders.json("golden", "coverage")["agents"]["plan"]["scenarios"] == {"big_system": 2}


def test_the_first_case_starts_a_folder_with_its_metadata(project):
    project.suite(dataset="golden", match="equals")
    assert project.json(*PLAN, "--skill", "s", "--input", "Hi", "--no-edit")["id"] == "plan/001-hi"
    assert "total_examples: 1\n" in (project / "golden/metadata.yaml").read_text()
    assert project.json("golden", "validate")["problems"] == []


@pytest.mark.parametrize(
    ("name", "before"),
    [
        ("golden.jsonl", b'{"expected":"b",   "input":"caf\xe9"}\r\n\r\n'),
        ("golden.yaml", b"cases:\n    # Keep this one.\n    - {input: a, expected: b}  # old\n"),
    ],
)
def test_a_file_of_cases_only_grows(project, name, before):
    path = project.suite(dataset=name).write(name, before)
    result = project.run(*ADD, "--input", "no", "--output", "007", "--expect", "must_mention=007")
    assert result.code == 0, result
    assert path.read_bytes().startswith(before)
    new = cases_in(path)[1]
    assert (new.id, new.input) == ("002-no", "no")
    assert new.expected == {"equals": "007", "must_mention": ["007"]}


def test_a_table_keeps_its_separator_title_and_names_and_gains_columns(project):
    settings = {"columns": {"input": "text", "expected": "label"}, "match": "decision"}
    project.suite(dataset="g.csv", **settings)
    path = project.write("g.csv", b'My set\r\nText;Label\r\n"a\nb";x\r\n')
    assert project.run(*ADD, "--input", "=1;2", "--output", "y").code == 0
    assert path.read_bytes().startswith(b"My set\r\nText;Label;id;input_json;golden_review\r\n")
    assert b'\r\n"a\nb";x;;;\r\n;y;' in path.read_bytes()
    cases = cases_in(path, **settings)
    assert [(case.input, case.expected["decision"]) for case in cases] == [
        ("a\nb", "x"),
        ("=1;2", "y"),
    ]


def test_a_stored_trial_becomes_a_case_without_a_call(lines):
    run = lines.json("run")["run"]
    lines.write("agent.py", "def answer(text):\n    raise SystemExit\n")
    assert lines.json(*ADD, "--from-run", run, "--no-edit")["impact"]["status"] == "pass"
    row = json.loads((lines / "golden.jsonl").read_text().splitlines()[1])
    assert row["expected"] == {"equals": "Plan a login page"}
    assert (row["golden_review"]["from_run"], row["golden_review"]["from_case"]) == (run, "first")
    assert lines.json("golden", "validate")["problems"] == []


def test_a_failed_trial_keeps_the_check_that_caught_it_and_gives_no_output(project):
    checks = {"must_not_mention": ["never"], "regex": "e", "equals": "Soon"}
    project.suite([{"id": "a", "input": "never", "expected": checks}]).run("run")
    refused = project.run(*ADD, "--from-run", "latest", "--no-edit")
    assert refused.code == 2 and "failed its checks" in refused.err
    added = project.json(*ADD, "--from-run", "latest", "--output", "Today")
    assert added["impact"]["status"] == "fail"
    row = json.loads((project / "golden.jsonl").read_text().splitlines()[1])
    assert row["expected"] == {"equals": "Today", "must_not_mention": ["never"]}


def test_a_failure_of_the_agent_becomes_a_case_once_it_has_an_output(lines):
    impact = lines.json(*ADD, "--input", "crash", "--output", "Sorry")["impact"]
    assert impact["status"] == "fail"
    assert "no such tool" in impact["reason"]


@pytest.mark.parametrize(
    ("arguments", "edit", "said"),
    [
        (("--input", "Hi"), "sys.exit(1)", "nothing was added"),
        (("--input", "Hi"), "file.write_text('')", "the output is empty"),
        (("--input", "crash"), "", "the agent failed"),
        (("--input", "Hi", "--agent", "../up"), "", "cannot be a folder's"),
        (("--input", "Hi", "--id", "plan/001-login"), "", "is taken"),
    ],
)
def test_an_abort_or_a_refusal_changes_nothing(folders, arguments, edit, said):
    before = snapshot(folders)
    result = folders.run(*PLAN, *arguments, env=editor(folders, edit))
    assert result.code == 2
    assert said in result.err
    assert snapshot(folders) == before


def test_an_output_that_fails_its_own_checks_is_refused_but_not_lost(folders):
    before = snapshot(folders)
    env = editor(folders, "file.write_text('An hour of typing')")
    result = folders.run(*PLAN, "--input", "Hi", "--expect", "must_mention=refund", env=env)
    assert result.code == 2
    assert "fails `must_mention`" in result.err
    kept = result.err.split("--output-file ")[1].splitlines()[0]
    assert Path(kept).read_text() == "An hour of typing\n"
    assert snapshot(folders) == before


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_being_stopped_while_the_agent_works_changes_nothing(folders, how):
    source = (
        "import time\ndef answer(text):\n    open('.goldgate/busy', 'w')\n    time.sleep(600)\n"
    )
    folders.write("agent.py", source)
    (folders / ".goldgate").mkdir()
    before = snapshot(folders)
    with folders.start(*PLAN, "--input", "Hi", "--no-edit") as process:
        wait_until(lambda: (folders / ".goldgate/busy").exists() or process.poll() is not None)
        assert process.poll() is None, process.communicate()
        process.send_signal(how)
        assert process.wait(120) in (130, -signal.SIGKILL)
    assert snapshot(folders) == before


def test_a_save_that_fails_halfway_is_undone(folders, monkeypatch):
    before, move = snapshot(folders), Path.replace

    def full_disk(draft, target):
        if target.name == "last.txt":
            raise OSError("No space left on device")
        return move(draft, target)

    monkeypatch.setattr(Path, "replace", full_disk)
    names = ["golden/metadata.yaml", "golden/new/inputs/001.txt", "golden/last.txt"]
    with pytest.raises(StorageError, match="nothing was changed"):
        save({folders / name: "new" for name in names})
    assert snapshot(folders) == before


def test_a_workbook_is_never_written(project):
    result = project.suite(dataset="golden.xlsx").run(*ADD, "--input", "a", "--output", "b")
    assert result.code == 2
    assert "does not write workbooks" in result.err
