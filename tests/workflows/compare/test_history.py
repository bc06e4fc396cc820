from support import regression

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


def test_a_suite_that_never_ran_has_an_empty_history(project):
    result = project.suite([]).run("history")
    assert (result.code, "No run is stored" in result.out) == (0, True)
