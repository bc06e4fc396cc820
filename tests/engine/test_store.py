import json
import resource
import sqlite3
import subprocess
from contextlib import closing

import pytest

from goldgate.errors import StorageError
from goldgate.store.database import storage_errors
from support.planned import cases, essence, plan
from support.project import GOLDGATE


def test_two_runs_at_once_both_succeed(planned):
    planned.setup(200)
    both = [planned.start("run", "--format", "json", env={"DELAY": "0.01"}) for _ in range(2)]
    reports = [json.loads(process.communicate()[0]) for process in both]
    assert [report["counts"]["passed"] for report in reports] == [200, 200]
    assert reports[0]["run"] != reports[1]["run"]
    for report in reports:
        assert planned.json("report", "--run", report["run"]) == report


def test_a_full_disk_is_goldgates_failure_and_harms_no_earlier_run(project):
    rows = cases(300, expected={"must_mention": ["x"]})
    project.suite(rows, "def answer(text):\n    return 'x' * 4000\n")
    earlier = project.json("run")
    full = subprocess.run(
        [*GOLDGATE, "run"],
        cwd=project.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000)),
    )
    assert full.returncode == 4
    assert "disk is full" in full.stderr and "Traceback" not in full.stderr
    assert project.json("report") == earlier
    assert essence(project.json("run", "--resume")) == essence(earlier)


def test_a_store_of_a_newer_format_is_refused_by_name(planned):
    planned.setup(1).gate()
    (path,) = (planned / ".goldgate").rglob("*.sqlite")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    for command in ("run", "report", "history"):
        refusal = planned.run(command)
        assert refusal.code == 2 and path.name in refusal.err and "format 99" in refusal.err


def test_the_store_ignores_itself(planned):
    planned.setup(1).write(".gitignore", "calls.log\n")
    planned.commit()
    assert planned.gate()["dirty"] is False
    assert planned.git("status", "--porcelain") == ""


@pytest.mark.parametrize(("count", "size"), [(100, 100_000), (2000, 5000)])
def test_a_set_too_large_to_hold_is_read_back_from_the_store(project, count, size):
    rows = [
        {"id": f"c{n}", "input": f"{n}!" + "x" * size, "expected": str(n)} for n in range(count)
    ]
    project.suite(rows, "def answer(text):\n    return text.partition('!')[0]\n")
    counts = project.json("run", "--trials", 2)["counts"]
    assert (counts["passed"], counts["agent_calls"]) == (count, 2 * count)


def test_secrets_reach_the_agent_and_no_file(project):
    secret = "sk-not-a-real-key-123"
    rows = [{"id": "a", "input": f"use {secret}", "expected": {"must_mention": [secret]}}]
    project.suite(rows, reports="reports")
    env = {"SHOP_API_KEY": secret}
    results = [
        project.run("baseline", "update", "--outputs", env=env),
        project.run(
            "run", "-o", "r.html", "-o", "r.md", "-o", "r.xml", "--format", "json", env=env
        ),
    ]
    assert results[1].json["counts"]["passed"] == 1
    assert all(secret not in result.out + result.err for result in results)
    files = [path for path in project.folder.rglob("*") if path.is_file()]
    assert [path.name for path in files if secret.encode() in path.read_bytes()] == ["golden.jsonl"]


def test_regrade_applies_todays_checks_and_calls_no_agent(planned):
    planned.setup(2).gate("-o", "first.json", env=plan(c1="H"))
    planned.forget_calls()
    planned.jsonl("golden.jsonl", cases(2, expected={"must_mention": ["right"]}))
    for flags in ([], ["--run", "first.json"]):
        report = planned.json("regrade", *flags)
        assert (report["verdict"], report["counts"]["agent_calls"]) == ("pass", 0)
    assert planned.log() == []


def test_regrade_never_grades_an_output_that_another_input_gave(planned):
    planned.setup(2).gate(env=plan(c1="E"))
    rows = cases(2)
    rows[0]["input"] = "another question"
    planned.jsonl("golden.jsonl", rows)
    assert [case["status"] for case in planned.json("regrade")["cases"]] == ["ungraded", "fail"]


def test_regrade_is_gated_on_the_trials_at_hand(planned):
    planned.setup(10).baseline()
    assert planned.gate("--max-calls", 10, env=plan(c0="F"))["verdict"] == "inconclusive"
    report = planned.json("regrade")
    assert report["verdict"] == "fail" and "trials at hand" in " ".join(report["notes"])


def test_a_regrade_does_not_pass_a_run_that_stopped_before_its_retries(planned):
    planned.setup(100).baseline()
    assert planned.gate("--max-calls", 100, env=plan(c0="F"))["verdict"] == "inconclusive"
    for _ in range(2):  # The second is a regrade of the first.
        report = planned.json("regrade")
        assert report["verdict"] == "inconclusive" and "stopped with" in report["reasons"][0]
    resumed = planned.gate("--resume", env=plan(c0="FP"))
    assert planned.json("regrade", "--run", resumed["run"])["verdict"] == "pass"


def test_a_urls_password_and_signature_are_masked_in_every_form(project):
    url = "http://bob:p%40ssword1@127.0.0.1:1/?sig=signed-1&code=billing"
    said = "p@ssword1 Ym9iOnBAc3N3b3JkMQ== signed-1 billing ollama"
    project.suite([{"input": said, "expected": "other"}])
    report = project.json("run", env={"SERVICE": url, "OPENAI_API_KEY": "ollama"})
    assert report["cases"][0]["trials"][0]["output"] == "[redacted] " * 3 + "billing ollama"


def test_a_regrade_does_not_take_a_masked_secret_for_a_mended_reply(project):
    rows = [{"id": "a", "input": "it is hunter2222", "expected": {"must_not_mention": ["hunter"]}}]
    env = {"dbPassword": "hunter2222"}
    project.suite(rows)
    assert project.run("run", env=env).code == 1
    again = project.run("regrade", env=env)
    assert again.code == 1 and "keep their earlier grades" in again.out
    assert project.run("regrade", "--set", "expected.regex=it", env=env).code == 3


def test_a_key_that_is_no_secret_stays_in_ids(project):
    project.suite([{"id": "customer-1", "input": "a", "expected": "a"}])
    assert project.json("run", env={"PARTITION_KEY": "customer"})["cases"][0]["id"] == "customer-1"


@pytest.mark.parametrize("file", ["golden.json", "baselines/current.json"])
def test_a_report_is_not_written_over_the_suites_own_files(project, file):
    project.write("golden.json", '[{"input": "a", "expected": "a"}]')
    project.suite(dataset="golden.json").run("baseline", "update")
    before = (project / file).read_bytes()
    assert project.run("run", "-o", file).code == 2
    assert (project / file).read_bytes() == before


def test_a_file_system_without_locks_is_named_and_not_taken_for_a_full_disk(tmp_path):
    error = sqlite3.OperationalError("locking protocol")
    error.sqlite_errorname = "SQLITE_PROTOCOL"
    with pytest.raises(StorageError) as raised, storage_errors(tmp_path / "run.sqlite"):
        raise error
    assert "network file systems" in str(raised.value)
    assert "free some space" not in str(raised.value)
