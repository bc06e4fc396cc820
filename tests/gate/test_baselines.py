import json

import pytest

import goldgate
from support.pausing import paused
from support.planned import cases, plan


def read(project, name="current"):
    return json.loads((project / f"baselines/{name}.json").read_text())


def test_a_baseline_records_eight_trials_of_each_case_one_case_a_line(planned):
    planned.setup(cases(2, "z", agent="router", skill="route") + cases(1, "a"))
    planned.write(".gitignore", "calls.log\n")
    commit = planned.commit()
    planned.baseline(env=plan(z1="PHF"))
    saved = read(planned)
    assert saved == read(planned, "v1.0.0")
    assert (saved["schema"], saved["commit"], saved["dirty"]) == (3, commit, False)
    assert saved["scores"] == {
        "default": {"overall": 1, "by_skill": {}},
        "router": {"overall": 0.59375, "by_skill": {"route": 0.59375}},
    }
    assert [case["id"] for case in saved["cases"]] == ["a0", "z0", "z1"]
    assert saved["cases"][2]["scores"] == [1, 0.5, 0, 0, 0, 0, 0, 0]
    lines = (planned / "baselines/current.json").read_text().splitlines()
    assert json.loads(lines[-3]) == saved["cases"][2]
    planned.write("notes.txt", "uncommitted")
    assert planned.baseline()["dirty"] is True


def test_versions_rise_and_are_never_overwritten(planned):
    planned.setup(1)
    made = [planned.baseline(*flags)["version"] for flags in ([], ["--version", "1.9.0"], [])]
    assert made == ["1.0.0", "1.9.0", "1.10.0"]
    refusal = planned.run("baseline", "update", "--version", "1.9.0")
    assert (refusal.code, planned.log()) == (2, [])
    listed = planned.json("baseline", "list")
    assert [each["version"] for each in listed["baselines"]] == made
    assert planned.json("baseline", "show", "--version", "1.9.0")["version"] == "1.9.0"


def test_a_current_file_with_no_version_file_is_kept(planned):
    old = planned.write("baselines/current.json", '{"version": "1.2.0", "scores": {"a": 0.9}}')
    content = old.read_bytes()
    assert planned.setup(1).baseline()["version"] == "1.3.0"
    assert (planned / "baselines/v1.2.0.json").read_bytes() == content


def test_from_run_calls_no_agent_and_leaves_retries_out(planned):
    planned.setup(40).baseline()
    planned.gate("-o", "report.json", env=plan(c0="FP"))
    planned.forget_calls()
    assert planned.run("baseline", "update", "--from-run", "report.json").code == 0
    assert (planned.log(), read(planned)["cases"][0]["passed"]) == ([], [False])


@pytest.mark.parametrize(("flags", "steps"), [(["--only", "id=c0"], "P"), ([], "U")])
def test_a_partial_run_is_no_baseline(planned, flags, steps):
    run = planned.setup(2).gate(*flags, env=plan(c1=steps))["run"]
    assert planned.run("baseline", "update", "--from-run", run).code == 2
    assert not (planned / "baselines").exists()


def test_an_update_that_met_an_outage_records_nothing_and_resumes(planned):
    assert planned.setup(2).run("baseline", "update", env=plan(c1="PPU")).code == 3
    assert not (planned / "baselines").exists()
    planned.forget_calls()
    assert planned.run("baseline", "update", "--resume").code == 0
    assert planned.calls() == {"c1": 6}


def test_a_branch_cannot_replace_the_baseline_it_is_held_against(planned):
    planned.setup(3).baseline("--outputs")
    planned.commit()
    planned.git("checkout", "-qb", "change")
    planned.baseline(env=plan(c0="F"))
    for run in (planned / ".goldgate").rglob("*.sqlite"):
        run.unlink()
    assert planned.gate(env=plan(c0="F"))["verdict"] == "pass"
    for reference in ("git:main", "1.0.0", "baselines/v1.0.0.json"):
        report = planned.gate("--baseline", reference, env=plan(c0="F"))
        assert report["baseline"]["broken"] == ["c0"]
        assert report["cases"][0]["before"]["output"] == "right answer"
    for reference in ("git:nowhere", "git:--help", "9.9.9"):
        assert planned.run("run", "--baseline", reference).code == 2


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"schema": 3', '"schema": 7', "format 7"),
        ('  "cases": [', '<<<<<<< HEAD\n  "cases": [', "conflict"),
        ('"passed":[true,', '"passed":[', "damaged"),
    ],
)
def test_a_newer_or_damaged_baseline_is_refused_before_any_call(planned, old, new, said):
    planned.setup(2).baseline()
    path = planned / "baselines/current.json"
    path.write_text(path.read_text().replace(old, new))
    refusal = planned.run("run")
    assert (refusal.code, planned.log()) == (2, [])
    assert "current.json" in refusal.err and said in refusal.err


def test_a_baseline_that_a_formatter_rewrote_still_gates(planned):
    planned.setup(2).baseline()
    rewritten = json.dumps(read(planned), indent=4, sort_keys=True).replace("\n", "\r\n")
    planned.write("baselines/current.json", rewritten.encode("utf-8-sig"))
    assert planned.gate(env=plan(c1="F"))["baseline"]["broken"] == ["c1"]


def test_dated_reports_are_kept_beside_the_latest(planned):
    planned.setup(1, reports="reports")
    runs = [planned.gate() for _ in range(2)]
    names = {f"{run['timestamp'][:10]}-{run['run'].partition('-')[2]}.json" for run in runs}
    assert {path.name for path in (planned / "reports").iterdir()} == {*names, "latest.json"}
    assert json.loads((planned / "reports/latest.json").read_text()) == runs[1]


def test_detect_regression_applies_the_plain_rule_to_each_agent():
    def scores(*values):
        return {"scores": {n: {"overall": v} for n, v in zip("abcd", values, strict=True)}}

    found = goldgate.detect_regression(scores(0.85, 0.82, 0.7, 0.99), scores(0.9, 0.9, 0.9, 0.9))
    assert found.has_regression and found["hasRegression"]
    assert [(each.agent, each.delta, each.severity) for each in found.regressions] == [
        ("b", -0.08, "warning"),
        ("c", -0.2, "critical"),
    ]
    assert [each.agent for each in found.improvements] == ["d"]
    assert "c 0.90 -> 0.70 (critical)" in found.summary
    assert not goldgate.detect_regression({"a": 0.7}, {"a": 0.9}, threshold=0.2).has_regression


def test_detect_regression_takes_a_report_and_a_file(planned, monkeypatch):
    planned.setup(4).baseline()
    monkeypatch.setenv("PLAN", plan(c0="F")["PLAN"])
    report = goldgate.run_suite(planned.folder)
    found = goldgate.detect_regression(report, planned / "baselines/current.json")
    assert [(each.agent, each.delta) for each in found.regressions] == [("default", -0.25)]


def test_another_suites_baseline_is_named(planned):
    planned.setup(2).baseline()
    planned.write("other.yaml", (planned / "goldgate.yaml").read_text())
    assert not planned.gate()["notes"]
    assert "recorded for goldgate.yaml" in planned.gate("other.yaml")["notes"][0]
    assert "recorded for goldgate.yaml" in planned.run("baseline", "update", "other.yaml").err


def test_a_run_that_a_cap_stopped_is_no_baseline(planned):
    planned.setup(4).gate("--trials", 3, "--max-calls", 6)
    refusal = planned.run("baseline", "update", "--from-run", "latest")
    assert refusal.code == 2 and "no baseline" in refusal.err
    assert planned.gate("--trials", 3, "--resume")["counts"]["skipped_trials"] == 0
    assert planned.run("baseline", "update", "--from-run", "latest").code == 0


def test_detect_regression_reads_a_reports_file(planned):
    planned.setup(2).baseline()
    planned.gate("-o", "now.json", env=plan(c0="F"))
    found = goldgate.detect_regression(planned / "now.json", planned / "baselines/current.json")
    assert [each.delta for each in found.regressions] == [-0.5]


def test_a_run_never_mixes_two_baselines(planned):
    planned.setup(3).baseline()
    with paused(planned, "open", "golden.jsonl", "run") as running:
        planned.baseline(env=plan(c0="F"))
    _, error = running.communicate()
    assert running.returncode == 2
    assert "baseline 1.0.0 was replaced while it was being read" in error
    assert planned.gate()["baseline"]["version"] == "1.1.0"
