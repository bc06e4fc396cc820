import importlib.util
import json

import pytest
from scipy.stats import binomtest

from support.project import shared

# As (check, human): 4 agree on a pass, 3 on a fail; 1 false pass; 2 false fails.
OUTPUTS = [("Paris", True)] * 4 + [("Lyon", False)] * 3
OUTPUTS += [("not Paris", False), ("the capital", True), ("Lutetia", True)]
ROWS = [
    {"id": f"r{at}", "input": f"q{at}", "expected": {"answers": ["Rome", "Paris"]}}
    | {"output": output, "human": human}
    for at, (output, human) in enumerate(OUTPUTS)
]
FIGURES = ("n", "agreement", "kappa", "false_pass", "false_fail")


def calibrate(project, check, *options, rows=ROWS):
    project.jsonl("judged.jsonl", rows)
    return project.run("judge", "calibrate", "judged.jsonl", "--check", check, *options)


def figures(result):
    return [result[name] for name in FIGURES]


def test_it_gives_the_figures_and_the_rows_that_disagree_with_no_suite(project):
    run = calibrate(project, "answers", "--format", "json")
    result = run.json
    assert (run.code, figures(result)) == (0, pytest.approx([10, 0.7, 0.4, 1, 2]))
    assert (result["false_pass_rate"], result["false_fail_rate"]) == pytest.approx((1 / 4, 2 / 6))
    wilson = binomtest(7, 10).proportion_ci(method="wilson")
    assert result["agreement_interval"] == pytest.approx(list(wilson))
    assert result["kappa_interval"][0] < 0.4 < result["kappa_interval"][1]
    disagreeing = [(row["id"], row["line"], row["check"]) for row in result["disagreements"]]
    assert disagreeing == [("r7", 8, True), ("r8", 9, False), ("r9", 10, False)]


def test_the_text_shows_a_few_disagreements_of_each_kind(project):
    text = calibrate(project, "answers", "--show", "1").out
    for words in ("0.700", "1 of the 4 that people rejected", "not Paris", "and 1 more"):
        assert words in text
    assert "Lutetia" not in text


def test_copies_of_one_question_do_not_narrow_the_interval(project):
    once = calibrate(project, "answers", "--format", "json").json
    often = calibrate(project, "answers", "--format", "json", rows=ROWS * 20).json
    assert often["n"] == 200
    assert often["agreement_interval"] == pytest.approx(once["agreement_interval"])


@pytest.mark.parametrize(
    ("check", "false_pass"), [("equals", 0), ("must_mention", 1), ("regex", 1)]
)
def test_any_accepted_answer_serves_a_check_that_takes_one(project, check, false_pass):
    result = calibrate(project, check, "--format", "json").json
    assert (result["false_pass"], result["false_fail"]) == (false_pass, 2)


def test_kappa_is_null_where_everything_passes(project):
    result = calibrate(project, "answers", "--format", "json", rows=ROWS[:4]).json
    assert figures(result) == [4, 1, None, 0, 0]
    assert result["agreement_interval"][0] < 0.6


def test_a_spreadsheet_with_its_own_verdict_column_and_unjudged_rows(project):
    project.write("judged.csv", "Input;Output;Expected;Verdict\nq;5;5|five;Yes\nq;6;5;no\nq;7;5;\n")
    result = project.json("judge", "calibrate", "judged.csv", "--check=answers", "--human=verdict")
    assert (figures(result), result["unlabelled"]) == ([2, 1, 1, 0, 0], 1)


def test_a_table_may_hold_expected_as_json(project):
    project.write("judged.csv", 'output,expected,human\nfive,"{""answers"": [""five""]}",True\n')
    result = project.json("judge", "calibrate", "judged.csv", "--check", "answers")
    assert (result["n"], result["agreement"]) == (1, 1)


def test_a_first_row_that_nobody_judged_is_only_left_out(project):
    rows = [{"input": "q", "output": "Rome"}, *ROWS]
    result = calibrate(project, "answers", "--format", "json", rows=rows).json
    assert (result["n"], result["unlabelled"]) == (10, 1)


def test_an_own_check_sees_the_other_fields_but_not_the_verdict(project):
    source = """
        def earlier(case, reply, value):
            assert "human" not in case.metadata
            return case.metadata["judge"]
    """
    project.write("checks.py", source)
    rows = [row | {"judge": not row["human"]} for row in ROWS]
    options = ["--set", "checks.earlier=checks.py:earlier", "--format", "json"]
    result = calibrate(project, "earlier", *options, rows=rows).json
    assert (result["n"], result["agreement"]) == (10, 0)


def test_a_file_without_verdicts_names_the_likely_field(project):
    result = calibrate(project, "answers", rows=[{"output": "a", "humans": True}])
    assert result.code == 2
    assert "judged.jsonl:1: no row has a `human` verdict" in result.err
    assert "did you mean `humans`" in result.err


def test_an_own_check_comes_from_the_suite_and_ungraded_rows_can_be_resumed(project):
    source = """
        import os

        def exact(actual, expected):
            with open("asked", "a") as asked:
                asked.write(actual + "\\n")
            if actual == "Lutetia" and os.path.exists("down"):
                raise ConnectionError("the grader is down")
            return actual in expected["answers"]
    """
    project.write("checks.py", source)
    project.suite([{"input": "a", "expected": "a"}], checks={"exact": "checks.py:exact"})
    own_run = project.json("run")["run"]
    project.write("down", "")
    first = calibrate(project, "exact", "--format", "json")
    assert (first.code, first.json["n"], first.json["ungraded"]) == (3, 9, 1)
    assert "the grader is down" in first.json["errors"][0]

    for name in ("down", "asked"):
        (project / name).unlink()
    second = calibrate(project, "exact", "--resume", "--format", "json")
    assert (second.code, second.json["n"], second.json["agreement"]) == (0, 10, 0.8)
    assert (project / "asked").read_text() == "Lutetia\n"
    assert project.json("report")["run"] == own_run


@pytest.mark.parametrize(
    ("check", "change", "words"),
    [
        ("simlar", {}, "did you mean `similar`"),
        ("answers", {"human": "maybe"}, "judged.jsonl:2: the verdict 'maybe'"),
        ("answers", {"expected": {}}, "judged.jsonl:2: the row has nothing for `answers`"),
        ("schema", {}, "cannot stand in for `schema`"),
        ("rubric", {}, "judge"),
    ],
)
def test_bad_input_exits_2(project, check, change, words):
    result = calibrate(project, check, rows=[ROWS[0], ROWS[1] | change])
    assert result.code == 2
    assert words in result.err


def test_kappa_on_real_verdicts_is_scikit_learns(project):
    metrics = pytest.importorskip("sklearn.metrics")
    path = shared("data/answers/nq301.jsonl")
    result = project.json("judge", "calibrate", path, "--check", "answers")
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    disagreeing = {row["id"] for row in result["disagreements"]}
    check = [row["human"] != (row["id"] in disagreeing) for row in rows]
    human = [row["human"] for row in rows]
    assert result["kappa"] == pytest.approx(metrics.cohen_kappa_score(human, check))
    assert (result["n"], round(result["agreement"], 2)) == (1489, 0.75)


@pytest.mark.skipif(
    importlib.util.find_spec("sentence_transformers") is None,
    reason="the `semantic` extra is not installed",
)
def test_similar_agrees_with_people_more_than_whole_words_do(project):
    command = ["judge", "calibrate", shared("data/answers/evouna-nq.jsonl"), "--sample", "200"]
    similar, answers = (project.json(*command, "--check", key) for key in ("similar", "answers"))
    assert similar["n"] == answers["n"] == 200
    assert similar["agreement"] > answers["agreement"] + 0.03
