"""What each release stored opens, whole, in this one."""

import json

import pytest

from support.model_server import ModelServer
from support.skill_project import configure, roles
from support.stored_project import STORED, parrot, unpack


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda release: release.name)
def stored(request, tmp_path):
    return unpack(request.param, tmp_path / "project")


def assert_holds(now, then, path="$"):
    """A later release may add keys, and nothing else."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{path}.{key} is gone"
            assert_holds(now[key], value, f"{path}.{key}")
    elif isinstance(then, list):
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{path}[{index}]")
    else:
        assert now == then, path


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("verdict", ["pass", "fail", "inconclusive"])
def test_a_run_opens_from_the_store_and_from_its_report(stored, verdict):
    report = read(stored / f"runs/{verdict}.json")
    assert report["verdict"] == verdict
    for run in (report["run"], f"runs/{verdict}.json"):
        assert_holds(stored.json("report", "--run", run, "-o", "page.html"), report)
        assert "echo/002-second" in (stored / "page.html").read_text(encoding="utf-8")


def test_the_runs_can_be_listed_compared_and_regraded(stored):
    passed, failed = (read(stored / f"runs/{name}.json")["run"] for name in ("pass", "fail"))
    assert failed in stored.run("history", "--format", "json").out
    assert stored.json("compare", passed, failed)["worse"] == ["echo/001-first"]
    assert stored.json("regrade", "--run", failed)["baseline"]["broken"] == ["echo/001-first"]


def test_the_baseline_knows_every_case_and_still_gates(stored):
    (stored / ".goldgate").rename(stored / "elsewhere")
    report = stored.json("run", "-o", "report.txt", env={"BROKEN": "first"})
    findings = report["baseline"]
    assert findings["broken"] == ["echo/001-first"]
    for name in ("added", "removed", "changed", "prompts_changed"):
        assert findings[name] == [], name
    assert "- first" in (stored / "report.txt").read_text(encoding="utf-8")
    assert stored.json("compare", "1.0.0", "runs/pass.json")["n"] == 12


def test_the_golden_set_keeps_its_reviews(stored):
    assert_holds(stored.json("golden", "validate"), {"cases": 12, "problems": []})
    pending = stored.run("golden", "review").out
    assert "1 case pending review" in pending and "third" in pending


def test_the_benchmark_opens(stored):
    benchmark = read(stored / "bench.json")
    for run in ([], ["bench.json"]):
        assert_holds(stored.json("bench", "report", *run), benchmark)


def test_the_skill_history_goes_on(stored):
    (before,) = read(stored / ".skill-bench-history.json")
    with ModelServer(roles()) as server:
        configure(stored, server)
        result = stored.json("skill", "run", "greet", "--skill", "polite")
    assert result["evals"][0]["trend"]
    assert read(stored / ".skill-bench-history.json")[0] == before


@pytest.mark.parametrize(
    "release", sorted(STORED.glob("*/acting.yaml")), ids=lambda f: f.parent.name
)
def test_states_conversations_proposals_and_marked_verdicts_are_kept(release, tmp_path):
    stored = unpack(release.parent, tmp_path / "project")
    report = read(stored / "runs/acting.json")
    assert_holds(stored.json("report", "acting.yaml", "--run", report["run"]), report)
    assert stored.json("regrade", "acting.yaml")["baseline"]["broken"] == ["cancel"]
    assert "return a coat" in stored.run("golden", "review", "acting.yaml").out
    marked = stored.json("judge", "calibrate", "--suite", "acting.yaml", "--check", "tools")
    assert (marked["n"], marked["agreement"]) == (1, 1)
    assert stored.json("run", "acting.yaml")["verdict"] == "pass"
    (group,) = stored.json("run", "acting.yaml", env={"BROKEN": "yes"})["groups"]
    assert (group["kind"], group["cases"]) == ("step", report["groups"][0]["cases"])
    assert group["summary"] == (
        'at step 3, cancel fails with "locked", where it works in the baseline'
    )


@pytest.mark.parametrize(
    "release", sorted(STORED.glob("*/accepted.yaml")), ids=lambda f: f.parent.name
)
def test_acceptances_and_the_hashes_of_the_standard_are_kept(release, tmp_path):
    stored = unpack(release.parent, tmp_path / "project")
    report = stored.json("run", "accepted.yaml")
    assert (report["verdict"], report["baseline"]["added"]) == ("pass", [])
    shown = stored.json("baseline", "show", "accepted.yaml")
    assert (shown["case_count"], shown["acceptances"][0]["reason"]) == (3, "Tidied.")
    stored.write("picture.png", b"another")
    stored.write("own.py", (stored / "own.py").read_text().replace("200", "2000"))
    loosened = stored.json("run", "accepted.yaml")["baseline"]["loosened"]
    assert [each["name"] for each in loosened] == ["brief", "picture"]


@pytest.mark.parametrize(
    "release", sorted(STORED.glob("*/replayed.yaml")), ids=lambda f: f.parent.name
)
def test_recordings_still_replay_and_guard_each_part(release, tmp_path):
    stored = unpack(release.parent, tmp_path / "project")
    report = read(stored / "runs/replayed.json")
    with ModelServer(parrot) as server:
        env = {"MODEL_URL": server.url}
        assert_holds(stored.json("report", "replayed.yaml", env=env), report)
        unchanged = stored.json("run", "replayed.yaml", env=env)
        leaking = stored.json("run", "replayed.yaml", env=env | {"ENDING": " 4111"})
    assert (unchanged["verdict"], unchanged["replay"]["untouched"]) == ("pass", 4)
    assert (leaking["verdict"], leaking["baseline"]["broken"]) == ("fail", ["parts"])
    assert server.requests == []


@pytest.mark.parametrize(
    "release", sorted(STORED.glob("*/tests.yaml")), ids=lambda f: f.parent.name
)
def test_a_suite_of_tests_keeps_its_history_and_its_standard(release, tmp_path):
    stored = unpack(release.parent, tmp_path / "project")
    with ModelServer(parrot) as server:
        env = {"MODEL_URL": server.url}
        report = stored.json("run", "tests.yaml", env=env)
        assert (report["verdict"], report["replay"]["untouched"]) == ("pass", 2)
        assert server.requests == []
        source = (stored / "brief_tests.py").read_text(encoding="utf-8")
        stored.write("brief_tests.py", source.replace("20", "2000"))
        assert stored.json("run", "tests.yaml", env=env)["verdict"] == "inconclusive"
