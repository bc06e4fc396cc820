"""A folder's metadata over time: it lists the baselines and sets the gate's defaults."""

import json
from datetime import date

from goldgate.cases.folders import read_metadata


def test_a_new_baseline_keeps_the_old_one_and_both_are_listed(folders):
    commit = folders.commit()
    assert folders.run("baseline", "update", "--trials", 1).code == 0
    first = (folders / "baselines/v1.0.0.json").read_bytes()
    folders.write("wrong/Plan a login page", "")
    assert folders.run("baseline", "update", "--trials", 1).code == 0

    assert (folders / "baselines/v1.0.0.json").read_bytes() == first
    current = json.loads((folders / "baselines/current.json").read_text())
    assert (current["version"], current["scores"]["plan"]["overall"]) == ("1.1.0", 0.5)
    assert commit.startswith(current["commit"][:7])
    assert '"dataset_version": "2.10"' in json.dumps(current)
    today = str(date.today())
    assert read_metadata(folders / "golden").data["baselines"] == [
        {"version": "1.0.0", "date": today, "scores": {"plan": 1, "ship": 1, "overall": 1}},
        {"version": "1.1.0", "date": today, "scores": {"plan": 0.5, "ship": 1, "overall": 0.6667}},
    ]
    assert "ship: 1   # too few\n" in (folders / "golden/metadata.yaml").read_text()


def test_a_run_flags_the_agent_that_dropped_and_notes_the_one_that_rose(folders):
    broken = folders.write("wrong/Deploy to staging", "")
    assert folders.run("baseline", "update").code == 0
    broken.rename(folders / "wrong/Plan a login page")
    result = folders.run("run", "--format", "json", "-o", "summary.md")

    assert result.code == 1
    found = result.json["baseline"]
    assert [(each["value"], each["delta"]) for each in found["regressions"]] == [("plan", -0.5)]
    assert [(each["value"], each["delta"]) for each in found["improvements"]] == [("ship", 1)]
    assert result.json["provenance"]["dataset_version"] == "2.10"
    assert "plan/001-login" in (folders / "summary.md").read_text()


def test_quality_thresholds_are_the_gates_defaults_and_the_suite_wins(folders):
    folders.write("wrong/Deploy to staging", "")
    folders.write("golden/metadata.yaml", "quality_thresholds: {minimum_score: 0.60}")
    assert folders.run("run").code == 0
    assert folders.run("run", "--set", "gate.minimum_score=0.9").code == 1
