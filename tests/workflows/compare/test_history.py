import pytest

from support import regression
from support.planned import cases, plan

# Each case's results over four runs.
AGENT = """
    import os
    RESULTS = {"steady": "1111", "wavering": "1010", "lapsed": "1100", "never": "0000"}
    def answer(text):
        return "approved" if RESULTS[text][int(os.environ["RUN"])] == "1" else "no"
"""


def test_the_trend_goes_by_slice_and_only_wavering_is_flaky(project):
    names = {"steady": "a", "wavering": "a", "lapsed": "b", "never": "b"}
    project.suite([regression.case(name, agent=agent) for name, agent in names.items()], AGENT)
    runs = [project.json("run", env={"RUN": str(n)})["run"] for n in range(4)]
    partial = project.json("run", "--only", "id=steady", env={"RUN": "0"})["run"]
    regrade = project.json("regrade", "--run", runs[0])["run"]

    history = project.json("history")
    assert [run["run"] for run in history["runs"]] == [*runs, partial, regrade]
    assert history["trend_runs"] == runs
    trends = {
        part["value"]: part["scores"] for part in history["slices"] if part["field"] == "agent"
    }
    assert trends == {"a": [1, 0.5, 1, 0.5], "b": [0.5, 0.5, 0, 0]}
    assert history["flakiest"] == [
        {"id": "wavering", "runs": 4, "mixed_runs": 0, "flips": 3, "trials": 4, "passed": 2}
    ]
    text = project.run("history").out
    assert "agent a  █▁█▁" in text
    assert len(project.json("history", "--last", "2")["runs"]) == 2
    assert "did you mean `agent`" in project.run("history", "--by", "agnet").err


def test_a_case_that_broke_and_was_mended_is_not_flaky(project):
    regression.with_baseline(project)
    project.run("run", env=regression.AFTER)
    project.run("run")
    flaky = [case["id"] for case in project.json("history")["flakiest"]]
    assert flaky[0] == "flaky"
    assert regression.BROKEN_ID not in flaky


def test_an_edited_case_starts_afresh(project):
    for n, wanted in enumerate("aba"):
        project.suite([{"id": "x", "input": "a", "expected": wanted}])
        assert project.run("run").code == n % 2
    assert project.json("history")["flakiest"] == []


def test_a_flaky_cases_id_is_whole(project):
    name = "tests/agent/test_refunds.py::TestPartialRefunds::test_with_a_coupon[gift-card-2]"
    source = "def answer(text, context):\n    return str(context.trial)\n"
    project.suite([{"id": name, "input": "a", "expected": "1"}], source, trials=2).run("run")
    assert name in project.run("history", "-o", "h.html").out
    assert name in (project / "h.html").read_text()


def test_a_suite_that_never_ran_has_an_empty_history(project):
    result = project.suite([]).run("history")
    assert (result.code, "No run is stored" in result.out) == (0, True)


def check(project):
    found = project.json("history", "--check")
    return found["verdict"], found["broken"], len(found["runs"])


def change_code(project, number):
    project.write("agent.py", f"{(project / 'agent.py').read_text()}\n# Change {number}.\n")


@pytest.mark.parametrize("code_changes", [False, True])
def test_a_red_run_of_a_case_that_has_turned_flaky_counts(planned, code_changes):
    planned.setup(30).baseline()
    for night, (steps, verdict) in enumerate([("F", "fail"), ("F", "fail"), ("FP", "pass")]):
        if code_changes:
            change_code(planned, night)
        assert planned.gate(env=plan(c1=steps))["verdict"] == verdict
    assert check(planned) == ("fail", ["c1"], 3)


def test_only_a_change_of_the_code_shows_that_a_fault_was_fixed(planned):
    planned.setup(10).baseline()
    planned.gate(env=plan(c1="F"))
    planned.gate()
    assert check(planned)[2] == 2
    planned.baseline()
    planned.gate(env=plan(c1="F"))
    change_code(planned, 1)
    planned.gate()
    assert check(planned) == ("pass", [], 1)


def test_a_case_that_passes_its_retries_is_not_called_broken(planned):
    planned.setup(60).baseline("--trials", "20")
    for _ in range(3):
        assert planned.gate(env=plan(c1="FP"))["verdict"] == "pass"
    assert check(planned)[1] == []


def test_pruning_changes_no_verdict(planned):
    planned.setup(60, gate={"confirm": False}).baseline()
    for _ in range(6):
        planned.gate(env=plan(c1="F"))
    partial = planned.gate("--only", "id=c0")["run"]
    assert planned.json("prune", "--keep", "0")["deleted"] == [partial]
    assert check(planned) == ("fail", ["c1"], 6)
    planned.baseline()
    assert len(planned.json("prune", "--keep", "0")["deleted"]) == 6


def test_a_check_keeps_its_history_when_another_is_added_and_accepted(planned):
    planned.setup(10).baseline()
    planned.gate(env=plan(c1="F"))
    planned.setup(10, expected={"must_not_mention": ["sorry"]})
    assert planned.run("accept").code == 0
    assert check(planned) == ("fail", ["c1"], 1)


def test_a_check_that_dies_behind_a_known_failure_is_found(planned):
    rows = cases(40, expected={"must_mention": ["right"], "regex": "answer"})
    planned.setup(rows).baseline(env=plan(c1="H"))
    planned.gate(env=plan(c1="F"))
    assert check(planned) == ("fail", ["c1"], 1)


def test_runs_from_before_an_acceptance_was_merged_are_not_held_to_it(planned):
    planned.setup(60).baseline(env=plan(c1="F"))
    assert planned.run("accept", "--case", "c1").code == 0
    (planned / "baselines/accepted").rename(planned / "on-a-branch")
    assert planned.gate("--trials", "12", env=plan(c1="F"))["verdict"] == "pass"
    (planned / "on-a-branch").rename(planned / "baselines/accepted")
    planned.gate()
    assert check(planned) == ("pass", [], 2)


def test_a_run_that_cannot_be_read_may_have_shown_a_decline(planned):
    planned.setup(3).baseline()
    planned.gate("-o", "nights/1/goldgate-report-1/report.json")
    planned.write(".goldgate/goldgate/29990101-000000-0000.sqlite", "no database" * 100)
    assert check(planned)[0] == "inconclusive"
    assert planned.json("history", "--check", "--report", "nights")["verdict"] == "pass"
