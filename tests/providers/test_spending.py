"""What models cost a run: the report, `--dry-run` and `--max-cost`."""

import json

import msgspec
import pytest

from goldgate.records import Usage, total_usage
from support.chatting import chat
from support.model_server import Fault, ModelServer, Say

DOLLAR_A_CALL = {"scripted": {"input": 100_000, "output": 0}}
PASS = {"reason": "Fine.", "verdict": "pass"}


def cases(count, **expected):
    return [{"id": f"c{n}", "input": f"hello {n}", "expected": expected} for n in range(count)]


def test_a_cap_stops_the_run_as_inconclusive_and_resume_pays_for_no_case_twice(project):
    with ModelServer("hello") as server:
        rows = cases(5, must_mention=["hello"])
        project.suite(rows, agent=server.settings(), prices=DOLLAR_A_CALL, concurrency=1)
        stopped = project.run("run", "--max-cost", "2")
        assert (stopped.code, len(server.requests)) == (3, 2)
        assert "--max-cost" in stopped.out
        report = project.json("run", "--resume")
    assert (report["verdict"], report["usage"]["cost_usd"]) == ("pass", 5)
    assert len(server.requests) == 5


def test_a_judge_counts_towards_the_cap_and_its_cached_verdicts_do_not(project):
    with ModelServer(PASS) as server:
        rows = cases(4, rubric="Polite.")
        project.suite(rows, judge=server.settings(), prices=DOLLAR_A_CALL, concurrency=1)
        assert (project.run("run", "--max-cost", "2").code, len(server.requests)) == (3, 2)
        report = project.json("run", "--max-cost", "2")
    assert (report["verdict"], report["grading_usage"]["cost_usd"]) == ("pass", 2)


def test_an_unreadable_judge_is_paid_for_too(project):
    with ModelServer("Hmm.") as server:
        rows = cases(5, rubric="Polite.")
        project.suite(rows, judge=server.settings(), prices=DOLLAR_A_CALL, concurrency=1)
        report = project.json("run", "--max-cost", "3")
    assert (len(server.requests), report["grading_usage"]["cost_usd"]) == (4, 4)


def test_an_unknown_price_is_shown_as_unknown_and_cannot_keep_a_cap(project):
    with ModelServer("hello") as server:
        project.suite(cases(5, must_mention=["hello"]), agent=server.settings(), concurrency=1)
        result = project.run("run", "--max-cost", "2")
    assert (result.code, len(server.requests)) == (3, 1)
    assert "`prices`" in result.out
    assert "unknown" in result.out
    assert "$0" not in result.out


def test_a_dry_run_calls_nothing_and_prices_calls_as_the_latest_run_did(project):
    with ModelServer("hello") as server:
        project.suite(cases(3, equals="hello"), agent=server.settings(), prices=DOLLAR_A_CALL)
        before = project.json("run", "--dry-run")
        assert (before["usual_calls"], before["usual_cost_usd"], server.requests) == (3, None, [])
        project.run("run")
        after = project.json("run", "--dry-run", "--trials", "4")
    assert (after["usual_calls"], after["usual_cost_usd"], len(server.requests)) == (12, 12, 3)


def test_a_dry_run_counts_the_judges_calls(project):
    with ModelServer() as server:
        project.suite(cases(3, rubric="Polite.", reference="Hi."), judge=server.settings())
        plan = project.json("run", "--dry-run")
    assert (plan["usual_judge_calls"], plan["worst_judge_calls"], server.requests) == (6, 12, [])


@pytest.mark.parametrize("role", ["agent", "judge"])
def test_a_run_says_when_the_provider_serves_another_model_than_the_baselines(project, role):
    with ModelServer(Say(json.dumps(PASS), model="scripted-january")) as server:
        if role == "agent":
            project.suite(cases(1, must_mention=["Fine"]), agent=server.settings())
        else:
            project.suite(cases(1, rubric="Polite."), judge=server.settings(cache=False))
        assert project.run("baseline", "update").code == 0
        server.steps = [Say(json.dumps(PASS), model="scripted-june")]
        result = project.run("run")
    assert "scripted-january" in (project / "baselines/current.json").read_text()
    assert result.code == 0
    assert "scripted-january; now scripted-june" in " ".join(result.out.split())


@pytest.mark.parametrize(
    ("counts", "tokens"),
    [
        ({"prompt_tokens": 0, "completion_tokens": None}, None),
        ({"input_tokens": 7, "output_tokens": 2}, (7, 2)),
    ],
)
def test_counts_of_zero_are_unknown_and_other_names_are_read(counts, tokens):
    reply = {"choices": [{"message": {"content": "x"}}], "usage": counts}
    with ModelServer(Fault(200, reply)) as server:
        usage = chat(server.settings()).usage
    assert (usage and (usage.input_tokens, usage.output_tokens)) == tokens


def test_a_usage_names_its_cache_counts_only_where_it_has_some():
    plain = b'{"input_tokens":0,"output_tokens":0,"cost_usd":null}'
    assert msgspec.json.encode(Usage()) == plain
    assert msgspec.json.decode(plain, type=Usage) == Usage()
    total = total_usage([Usage(10, 1, None, 4, 2), Usage(5, 1, None, 1)])
    assert msgspec.json.decode(msgspec.json.encode(total), type=Usage) == Usage(15, 2, None, 5, 2)
