import os
import time

import pytest

from goldgate import Suite, run_suite

AGENT = """
    import os, time

    def answer(text):
        if os.environ.get("HANG"):
            open("hanging.log", "w").close()
            time.sleep(60)
        return text
"""
CASES = [{"id": word, "input": word, "expected": word} for word in "abc"]


@pytest.fixture
def suite(project):
    return project.suite(CASES, AGENT)


def quick_runs(project, times, name="goldgate"):
    suite = Suite.of(name=name, cases=CASES, agent=lambda text: text, folder=project.folder)
    return [run_suite(suite).run for _ in range(times)]


def stored(project):
    return {path.stem for path in project.folder.glob(".goldgate/*/*.sqlite")}


def make_old(project):
    for path in project.folder.glob(".goldgate/*/*"):
        os.utime(path, (0, 0))


def test_only_the_latest_and_a_baselines_runs_stay(suite):
    old, also_old, named, *rest = quick_runs(suite, 6)
    others = quick_runs(suite, 3, "goldgate.nightly")
    assert suite.run("baseline", "update", "--from-run", named).code == 0
    page = suite.write(f".goldgate/pages/{old}.html", "page")
    planned = suite.json("prune", "--keep", "2", "--dry-run")
    assert (len(stored(suite)), page.exists()) == (9, True)
    done = suite.json("prune", "--keep", "2")
    assert done == planned | {"dry_run": False}
    assert done["kept"] == {named: "baseline", rest[0]: "history"} | dict.fromkeys(
        rest[1:], "recent"
    )
    assert (stored(suite), page.exists()) == ({named, *rest, *others}, False)
    assert (done["deleted"], done["other_suites"]) == ([old, also_old], ["goldgate.nightly"])
    assert len([*suite.folder.glob(".goldgate/goldgate/*")]) == 4


def test_a_baseline_on_another_branch_keeps_its_run_and_a_damaged_one_stops_all(suite):
    named, _ = quick_runs(suite, 2)
    suite.commit()
    suite.git("switch", "-qc", "feature")
    suite.run("baseline", "update", "--from-run", named)
    suite.commit()
    suite.write("baselines/v1.0.0.json", "<<<<<<< ours")
    assert (suite.run("prune", "--keep", "0").code, len(stored(suite))) == (2, 2)
    suite.git("switch", "-qf", "main")
    assert suite.json("prune", "--keep", "0")["kept"] == {named: "baseline"}


def test_what_resume_would_take_up_stays_with_its_whole_experiment(suite):
    matrix = ("matrix", "--vary", "env.V=1,2")
    replaced = suite.json("run", "--max-calls", "1")["run"]
    stopped = suite.json("run", "--max-calls", "2")["run"]
    variants = [each["run"] for each in suite.json(*matrix, "--max-calls", "4")["variants"]]
    assert suite.json("prune", "--keep", "0")["deleted"] == []
    make_old(suite)
    assert suite.json("prune", "--keep", "0")["deleted"] == [replaced]
    assert stored(suite) == {stopped, *variants}
    assert suite.run(*matrix, "--resume", "--max-calls", "2").code == 0
    assert suite.json("prune", "--keep", "1")["deleted"] == []
    assert sorted(suite.json("prune", "--keep", "0")["deleted"]) == variants


def test_a_run_that_is_under_way_or_cannot_be_read_stays(suite):
    process = suite.start("run", env={"HANG": "1"})
    try:
        while not (suite / "hanging.log").exists():
            assert process.poll() is None
            time.sleep(0.05)
        quick_runs(suite, 1)
        suite.write(".goldgate/goldgate/20200101-000000-0000.sqlite", "no database" * 100)
        make_old(suite)
        found = suite.json("prune", "--keep", "0")
    finally:
        process.terminate()
        process.communicate()
    assert (sorted(found["kept"].values()), len(found["deleted"])) == (["running", "unreadable"], 1)
