"""Limits on steps, time and cost stop the spending, and `--resume` goes on from there."""

import json

import pytest

from goldgate.errors import InputError
from goldgate.skills import evaluate_skill
from support.model_server import Fault, ModelServer, Say
from support.skill_project import RULE, configure, roles, write_project, writes_greeting

HISTORY = ".skill-bench-history.json"


def evaluate(project, **options):
    return evaluate_skill("greet", "polite", folder=project.folder, **options)


@pytest.mark.parametrize(
    ("limit", "calls"),
    [({"max_steps": 3}, 3), ({"max_trial_cost": 25}, 3), ({"max_trial_time": 60}, 2)],
)
def test_a_limit_stops_the_agent_and_its_work_is_still_judged(project, monkeypatch, limit, calls):
    from goldgate.providers.client import ModelClient

    async def slow_chat(*arguments, chat=ModelClient.chat, **options):
        completion = await chat(*arguments, **options)
        completion.latency_s = 30
        return completion

    monkeypatch.setattr(ModelClient, "chat", slow_chat)
    endless = Say(calls=[("write_file", {"path": "a", "content": "signed"})])
    with ModelServer(roles(lambda request: endless)) as server:
        write_project(project, server, prices={"scripted": {"input": 1e6, "output": 0}}, **limit)
        (trial,) = evaluate(project).evals[0].context.trials
    assert trial.evidence.stopped.startswith(*limit)
    assert (len(trial.evidence.steps), trial.total) == (calls, 100)


def test_the_cost_cap_covers_both_arms_and_resume_goes_on(project):
    with ModelServer(roles()) as server:
        write_project(project, server, trials=2, concurrency=1)
        with pytest.raises(InputError, match="needs the price of openai/scripted"):
            evaluate(project, max_cost=100)
        prices = {"scripted": {"input": 1e6, "output": 0}}
        configure(project, server, trials=2, concurrency=1, prices=prices)
        stopped = evaluate(project, max_cost=150)  # A trial costs 30, and 130 with the skill.
        assert stopped.verdict == "inconclusive" and len(server.requests) == 9
        assert stopped.reasons[-1] == "stopped at --max-cost 150, after $190; add --resume to go on"
        done = evaluate(project, max_cost=150, resume=True)
        assert done.verdict == "pass" and done.evals[0].extra.cost_usd == 100
        evaluate(project, resume=True)
        assert len(server.requests) == 12
        assert len(json.loads((project / HISTORY).read_text())) == 1
        project.write("skills/polite/SKILL.md", "Something else.")
        with pytest.raises(InputError, match="the skill changed"):
            evaluate(project, resume=True)


def test_resume_never_pairs_a_baseline_with_an_older_context_run(project):
    with ModelServer(roles()) as server:
        write_project(project, server)
        first = evaluate(project)
        server.steps = [Fault(503)]
        evaluate(project)
        server.steps = [roles()]
        resumed = evaluate(project, resume=True)
    assert resumed.verdict == "pass" and resumed.runs["context"] != first.runs["context"]


def test_what_a_failed_baseline_trial_spent_counts_towards_the_cap(project):
    with ModelServer(writes_greeting, Fault(400, "context length")) as server:
        write_project(project, server, prices={"scripted": {"input": 1e6, "output": 0}})
        report = evaluate(project, max_cost=10)
    assert (report.verdict, report.usage.cost_usd) == ("inconclusive", 10)
    assert not any(RULE in request.text for request in server.requests)
