import json

import pytest

from goldgate import load_suite, run_suite
from support.model_server import ModelServer, Say

PASS = {"reason": "Fine.", "verdict": "pass"}
CASE = {"id": "a", "input": "hello", "expected": {"rubric": "Polite."}}


@pytest.fixture
def server():
    with ModelServer(PASS) as running:
        yield running


def calls(project, server, rows=(CASE,), provider="openai", trials=1, **judge):
    """How often a run asks the judge."""
    before = len(server.requests)
    project.suite(rows, judge=server.settings(provider, **judge), trials=trials)
    run_suite(load_suite(project.folder))
    return len(server.requests) - before


def entries(project):
    return list((project / ".goldgate/verdicts.cache").rglob("*.*"))


def test_the_same_reply_is_judged_once_within_a_run_and_across_runs(project, server):
    assert calls(project, server, trials=5) == 1
    report = run_suite(load_suite(project.folder))
    assert (report.verdict, len(server.requests), report.grading_usage.cost_usd) == ("pass", 1, 0)
    assert report.cases[0].trials[0].checks[0].model == "scripted"


def test_anything_that_could_change_the_verdict_asks_again(project, server):
    assert calls(project, server) == 1
    for case in (
        {"input": "hello!"},
        {"expected": {"rubric": "Brief."}},
        {"expected": {"reference": "Polite."}},
    ):
        assert calls(project, server, [CASE | case]) == 1, case
    for setting in (
        {"name": "other"},
        {"provider": "groq"},
        {"temperature": 0},
        {"seed": 0},
        {"max_tokens": 99},
        {"system": "Be strict."},
        {"extra_body": {"top_p": 0.5}},
        {"headers": {"X-Route": "canary"}},
        {"base_url": f"{server.url}/other/v1"},
    ):
        assert calls(project, server, **setting) == 1, setting


def test_what_cannot_change_it_does_not(project, server):
    assert calls(project, server, api_key="first-judge-key") == 1
    assert (
        calls(project, server, [CASE | {"id": "renamed"}], api_key="second-judge-key", retries=1)
        == 0
    )


def test_new_weights_under_an_ollama_name_ask_again(project, server):
    asked = []
    for digest in ("aaa", "aaa", "bbb"):
        server.digests = {"scripted:latest": digest}
        asked.append(calls(project, server, provider="ollama"))
    assert asked == [1, 0, 1]


def test_verdicts_of_a_model_that_the_provider_has_replaced_are_dropped(project, server):
    calls(project, server)
    server.steps = [Say(json.dumps(PASS), model="scripted-v2")]
    project.suite(
        [CASE | {"id": "new", "input": "hi"}, CASE], judge=server.settings(), concurrency=1
    )
    report = run_suite(load_suite(project.folder))
    assert [case.trials[0].checks[0].model for case in report.cases] == ["scripted-v2"] * 2


def test_an_unreadable_answer_is_not_kept(project, server):
    server.steps = ["Hmm.", "Hmm.", PASS]
    assert [calls(project, server) for _ in range(3)] == [2, 1, 0]


def test_the_cache_can_be_switched_off(project, server):
    assert calls(project, server, trials=3, cache=False) == 3
    assert entries(project) == []


@pytest.mark.parametrize("damage", [b"", b"\xff\x00", b'{"text": "junk", "model": "scripted"}'])
def test_a_damaged_entry_is_asked_again_and_mended(project, server, damage):
    calls(project, server)
    entries(project)[0].write_bytes(damage)
    assert [calls(project, server) for _ in range(2)] == [1, 0]


def test_a_cache_that_cannot_be_written_only_costs_calls(project, server):
    project.write(".goldgate/verdicts.cache", "a file in the folder's place")
    assert [calls(project, server) for _ in range(2)] == [1, 1]
    assert run_suite(load_suite(project.folder)).verdict == "pass"


def test_runs_at_the_same_time_share_it(project, server):
    rows = [CASE | {"id": str(number), "input": str(number)} for number in range(40)]
    project.suite(rows, judge=server.settings())
    runs = [project.start("run") for _ in range(3)]
    for run in runs:
        assert (run.communicate(), run.returncode)[1] == 0
    assert len(entries(project)) == 40
    assert calls(project, server, rows) == 0
