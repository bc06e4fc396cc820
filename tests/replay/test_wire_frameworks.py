"""Real frameworks are recorded and replayed with no change to the agent, at 32 trials at once."""

import pytest

from support.replayed import SHOP, change, write_agent
from support.replayed.trials import trials_of


def record(trials, server):
    recorded = trials.record()
    assert [(trial.error, trial.traffic.doubt) for trial in recorded] == [(None, None)] * 32
    assert all(trial.passed for trial in recorded)
    assert len(server.requests) == sum(trial.traffic.live_calls for trial in recorded) == 64
    # The agents return only text, so all of this comes from their model calls.
    refund = recorded[0]
    assert [(c.name, c.arguments) for c in refund.tool_calls] == [("refund", {"order": "A-0"})]
    assert refund.tool_calls[0].result == "A-0 is refunded"
    assert (refund.calls_doubt, refund.usage_doubt) == (None, None)
    assert (refund.usage.input_tokens, refund.usage.output_tokens) == (20, 10)
    return recorded


def missed(replayed):
    assert all(trial.score is None for trial in replayed if trial.traffic.miss)
    return [number for number, trial in enumerate(replayed) if not trial.traffic.reproduced]


@pytest.mark.parametrize("framework", ["langgraph", "agents_sdk", "pydantic_ai", "anthropic"])
def test_a_python_agent_misses_only_where_its_requests_change(project, server, framework):
    write_agent(project, framework, replay=True)
    with trials_of(project, in_worker=True) as trials:
        recorded = record(trials, server)

        replayed = trials.replay(recorded)
        assert missed(replayed) == []
        assert [trial.output for trial in replayed] == [trial.output for trial in recorded]
        assert all(trial.passed and trial.traffic.replayed_calls == 2 for trial in replayed)

        change(project, shouts=True)
        replayed = trials.replay(recorded)
        assert missed(replayed) == []
        assert all(trial.score is not None and not trial.passed for trial in replayed)

        change(project, **SHOP | {"refund": "denied"})
        replayed = trials.replay(recorded)
        assert missed(replayed) == list(range(0, 32, 4))
        assert replayed[0].traffic.miss.varies == ("refunded", "denied")

        change(project, **SHOP | {"prompt": "Be rude."})
        assert len(missed(trials.replay(recorded))) == 32
    assert len(server.requests) == 64


def test_a_node_agent_is_replayed_through_its_base_url_with_no_key(project, server, monkeypatch):
    write_agent(project, "node", replay=True)
    with trials_of(project) as trials:
        recorded = record(trials, server)
    assert server.requests[0].headers["Authorization"] == "Bearer test-key-0123456789"

    monkeypatch.setenv("OPENAI_API_KEY", "")
    keys = recorded[0].traffic.exchanges[0].keys
    change(project, refund="denied")
    with trials_of(project, keys=keys) as trials:
        del trials.cases[8:]  # Each trial starts Node, which is what this test costs.
        replayed = trials.replay(recorded[:8])
    assert missed(replayed) == [0, 4]
    assert sum(trial.passed for trial in replayed) == 6
    assert len(server.requests) == 64
