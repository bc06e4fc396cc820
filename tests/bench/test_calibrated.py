"""The `calibrated` strategy, on a model that says High to everything and yet knows better."""

import csv
from math import log

import pytest

from goldgate import InputError
from goldgate.bench import TriageAgent, run_benchmark
from support.model_server import Say
from support.ollama import real_ollama
from support.tracker import CLASSES, issue_rows, labels_of, number_in, ollama_host, write_csv

COMMAND = ("bench", "triage", "issues.csv", "--model", "tiny", "--strategy", "calibrated")


def stubborn(request):
    number = number_in(request.last)
    if request.body["format"]["type"] == "string":
        said, right, answers = '"High"', CLASSES[number % 4], CLASSES
    else:
        said, right, answers = "5", labels_of(number)[1], (1, 2, 3, 5, 8)
    hint = 0.05 + 0.01 * (number % 7)
    shares = {str(each): 0.01 + hint * (each == right) for each in answers}
    shares[said.strip('"')] += 0.7
    top = [{"token": token, "logprob": log(share)} for token, share in shares.items()]
    token = {"token": said.strip('"'), "logprob": log(0.7), "top_logprobs": top}
    return Say(said, logprobs=[token])


@pytest.mark.parametrize(
    ("rows", "folds", "said"), [(80, None, "on no evaluated row"), (40, 5, "cross-fitted")]
)
def test_it_is_fitted_on_other_rows_and_says_which(project, monkeypatch, rows, folds, said):
    write_csv(project / "issues.csv", issue_rows(rows))
    with ollama_host(monkeypatch, stubborn) as server:
        report = project.json(*COMMAND, "--n-per-class", 10, "-o", "r.md")
    (condition,) = report["conditions"]
    assert condition["metrics"]["f1_macro"] > 0.9
    assert (condition["calibration"]["folds"], len(server.requests)) == (folds, rows)
    assert {*condition["calibration"]["training_ids"]}.isdisjoint(report["sample"]["ids"])
    assert said in (project / "r.md").read_text(encoding="utf-8")

    assert project.run("bench", "review", "sheet.csv", "--sample", 0).code == 0
    with (project / "sheet.csv").open(encoding="utf-8-sig") as sheet:
        chosen = {row["id"] for row in csv.DictReader(sheet)}
    least_sure = sorted(condition["predictions"], key=lambda each: (each["confidence"], each["id"]))
    assert chosen >= {each["id"] for each in least_sure[:8]}


def test_an_issues_own_label_never_shapes_its_prediction(tmp_path, monkeypatch):
    def predictions(rows):
        data = write_csv(tmp_path / "a.csv", rows)
        found = run_benchmark("estimation", data, ["tiny"], ["calibrated"], folder=tmp_path)
        return [(each.predicted, each.confidence) for each in found.conditions[0].predictions]

    rows = issue_rows(60)
    with ollama_host(monkeypatch, stubborn):
        true = predictions(rows)
        assert predictions([*rows[:47], *([*row[:4], 21] for row in rows[47:])]) == true
    assert [points for points, _ in true] == [row[4] for row in rows[47:]]


def test_an_agent_is_fitted_on_its_examples(monkeypatch):
    examples = [{"title": f"number{n}", "priority": CLASSES[n % 4]} for n in range(20)]
    with ollama_host(monkeypatch, stubborn) as server:
        agent = TriageAgent("tiny", "calibrated", examples=examples)
        found = [agent({"title": f"number{n}"})["predicted_priority"] for n in range(20, 24)]
    assert (found, len(server.requests)) == ([*CLASSES], 24)
    with pytest.raises(InputError, match="examples"):
        TriageAgent("tiny", "calibrated")


def test_a_server_with_no_log_probabilities_gives_no_scores(project, monkeypatch):
    write_csv(project / "issues.csv", issue_rows(40))
    with ollama_host(monkeypatch, {"priority": "High"}):
        result = project.run(*COMMAND)
    assert (result.code, "no log-probabilities" in result.err) == (3, True)


def test_a_real_ollama_gives_a_probability_for_each_class(monkeypatch):
    ollama = real_ollama()
    monkeypatch.setenv("OLLAMA_HOST", ollama.url)
    examples = [{"title": "Crash", "priority": "Critical"}, {"title": "Typo", "priority": "Low"}]
    prediction = TriageAgent(ollama.model, "calibrated", examples=examples)(
        {"title": "Data is lost"}
    )
    assert prediction["logprobs"].keys() == {*CLASSES}
    assert len({*prediction["logprobs"].values()}) > 1
