import json

import pytest

from goldgate import GoldenExample, Reply, Suite, Usage, run_suite, update_baseline
from goldgate.baselines.files import BaselineFolder
from goldgate.system.layout import RunFolder
from goldgate.workflows.compare.page import describe_comparison
from goldgate.workflows.compare.sides import read_side
from support import regression
from support.pages import rendered
from support.project import shared


def results(project, name, scores):
    project.jsonl(name, [{"id": key, "score": score} for key, score in scores])
    return name


@pytest.mark.parametrize(
    ("folder", "n", "passes", "lost", "gained", "p"),
    [
        ("no-difference", 50, (23, 24), 2, 3, 1.0),
        ("borderline", 50, (26, 35), 2, 11, 0.0224609375),
        ("clear-regression", 1000, (840, 511), 476, 147, 2.106e-41),
        ("clear-improvement", 500, (153, 241), 70, 158, 5.432e-09),
    ],
)
def test_real_model_versions_give_their_exact_figures(project, folder, n, passes, lost, gained, p):
    found = project.json("compare", *sorted(shared(f"data/runs/{folder}").iterdir()))
    assert (found["n"], len(found["worse"]), len(found["better"])) == (n, lost, gained)
    assert (found["a"], found["b"]) == (passes[0] / n, passes[1] / n)
    assert (found["test"], found["p_value"]) == ("mcnemar", pytest.approx(p, rel=2e-4, abs=0))
    low, high = found["interval"]
    assert low < found["delta"] < high
    assert (low < 0 < high) == (p > 0.05) == (found["detectable"] is not None)


def test_a_run_is_held_against_a_baseline_however_each_is_named(project):
    cases = regression.with_baseline(project)
    project.commit()
    cases[1]["input"] = "reworded"
    project.jsonl("golden.jsonl", [*cases[1:], regression.case("brand-new")])
    run = project.json("run", "-o", "run.json", env=regression.AFTER)["run"]
    names = [("1.0.0", run), ("current", "latest"), ("git:HEAD", "run.json")]
    first, *others = (project.json("compare", *pair) for pair in names)
    assert others == [first, first]
    assert project.json("compare", "baselines/v1.0.0.json", run) == first
    assert (first["worse"], first["better"]) == (["flaky", regression.BROKEN_ID], ["fixed"])
    left_out = [first[key] for key in ("only_in_a", "only_in_b", "changed")]
    assert (first["n"], left_out) == (8, [["solid-0"], ["brand-new"], ["solid-1"]])


def test_a_graded_run_does_not_differ_from_its_own_baseline(project):
    project.suite([{"input": "a", "expected": {"must_mention": ["a", "b", "c"]}}]).run("run")
    project.run("baseline", "update", "--from-run", "latest", "--allow-errors")
    found = project.json("compare", "current", "latest")
    assert (found["delta"], found["better"], found["worse"]) == (0, [], [])


def test_repeated_trials_are_averaged_and_ungraded_ones_left_out(project):
    a = results(project, "a.jsonl", [("x", 1), ("x", 0), ("x", None), (7, False), ("z", None)])
    project.write("b.csv", "ID;Score\nx;1\n7;true\nz;0\n")
    found = project.json("compare", a, "b.csv")
    assert (found["n"], found["a"], found["b"], found["test"]) == (2, 0.25, 1, "wilcoxon")
    assert (found["better"], found["ungraded"]) == (["7", "x"], ["z"])


def test_no_difference_comes_with_what_could_have_been_shown(project):
    same = results(project, "same.jsonl", [(n, n % 2) for n in range(50)])
    result = project.run("compare", same, same)
    assert result.out.startswith("No significant difference")
    assert "a change of 15.4 points" in " ".join(result.out.split())


def test_a_worse_b_is_said_plainly_and_still_exits_0(project):
    a, b = (results(project, f"{x}.jsonl", [(n, x) for n in range(9)]) for x in (1, 0))
    result = project.run("compare", a, b)
    assert (result.code, result.out.splitlines()[0]) == (0, "B is worse than A")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"id": "other", "score": 1}', "no id in common"),
        ('{"id": "x", "score": 1}\n{"id": "y", "scor": 1}', "b.jsonl:2: this row has no `score`"),
        ('{"id": "x", "score": "NaN"}', "b.jsonl:1: the score 'NaN' is not a number"),
        ('{"id": ["x"], "score": 1}', "b.jsonl:1: the id"),
        ('{"id": "x", "score": "1,2,3"}', "b.jsonl:1: the score '1,2,3' is not a number"),
        ('{"id": "x", "score": null}', "edited or ungraded"),
        ("", "b.jsonl: it holds no results"),
        (None, "b.jsonl: there is no such file"),
    ],
)
def test_results_that_cannot_be_paired_are_refused(project, content, message):
    if content is not None:
        project.write("b.jsonl", content)
    result = project.run("compare", results(project, "a.jsonl", [("x", 1)]), "b.jsonl")
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_a_baseline_without_cases_cannot_be_paired_with_a_result_file(project):
    project.write("old.json", '{"version": "1.0.0", "scores": {"router": {"overall": 0.9}}}')
    project.jsonl("new.jsonl", [{"id": "a", "score": 1}])
    result = project.run("compare", "old.json", "new.jsonl")
    assert (result.code, "only scores by agent" in result.err) == (2, True)


def test_a_spreadsheets_padding_and_decimal_commas_are_read(project):
    a = results(project, "a.jsonl", [("x", 0.5), ("y", 0.125), ("total", 1)])
    project.write("b.csv", "id;score\n x ;0,5\ny;0,125\ntotal;1\n")
    found = project.json("compare", a, "b.csv")
    assert (found["n"], found["delta"]) == (3, 0)


@pytest.mark.parametrize("last", ["Total,1.5", "Average:,0.75"])
def test_a_row_that_sums_up_is_not_taken_for_a_case(project, last):
    project.write("a.csv", f"id,score\nx,1\ny,0.5\n{last}\n")
    result = project.run("compare", "a.csv", "a.csv")
    assert (result.code, "a.csv:4: the row" in result.err) == (2, True)


def test_runs_also_give_their_repeats_and_classes(project):
    cases = [{"input": word, "expected": {"decision": word}} for word in ("yes", "no")]
    project.suite(cases, trials=2).run("run", "-o", "a.json")
    source = "def answer(text, context):\n    return 'yes' if context.trial == 1 else text\n"
    project.suite(cases, source, trials=2).run("run", "-o", "b.json")
    text = " ".join(project.run("compare", "a.json", "b.json", "-o", "both.json").out.split())
    assert "pass@2 (one passes) 100% 100% pass^2 (all pass) 100% 50.0%" in text
    assert "Classes whose F1 moved class A B change no 1.00" in text
    sides = json.loads((project / "both.json").read_text())["sides"]
    assert [sides[side]["repeats"][-1]["pass_hat_k"] for side in "ab"] == [1, 0.5]


def test_a_baselines_cost_latency_and_answers_stand_beside_a_runs(tmp_path):
    def suite(model, cost, seconds):
        def agent(n):
            return Reply(model, usage=Usage(1, 1, cost * n), latency_s=seconds * n, model=model)

        cases = [GoldenExample(f"c{n}", n, {"equals": "old"}) for n in range(1, 21)]
        return Suite.of(cases=cases, agent=agent, folder=tmp_path)

    update_baseline(suite("old", 0.002, 1))
    run_suite(suite("new", 0.001, 2))
    place, folder = RunFolder(tmp_path, "goldgate"), BaselineFolder(tmp_path / "baselines")
    sides = [read_side(name, place, lambda: folder) for name in ("current", "latest")]
    page = describe_comparison(*sides, with_cases=True)
    a, b = page.data["sides"].values()
    assert (a["cost_per_trial_usd"], b["cost_per_trial_usd"]) == pytest.approx((0.021, 0.0105))
    assert (a["latency_p95_s"], b["latency_p95_s"], b["latency_interval"][1]) == (19, 38, None)
    assert (a["models"], b["models"]) == (["old"], ["new"])
    assert "$10.50" in rendered(page, "text")
    shown = [(name, c[0].input, c[0].status, c[0].trials[0].output) for name, c in page.sides]
    assert shown == [("A", 1, "pass", "old"), ("B", 1, "fail", "new")]
