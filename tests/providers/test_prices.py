import pytest

from goldgate.providers.prices import priced, priced_by_call
from goldgate.records import ModelUsage, Usage
from goldgate.suite.spec import ModelSpec, Price
from support.model_server import Fault, ModelServer

CASE = [{"input": "hi", "expected": "hi"}]
MILLION = 1_000_000


def cost(project, model, usage=f"{MILLION}, 0", **settings):
    source = f"""
    from goldgate import Reply, Usage
    def answer(text):
        return Reply(text, usage=Usage({usage}), model={model!r})
    """
    return project.suite(CASE, source, **settings).json("run")["usage"]["cost_usd"]


@pytest.mark.parametrize("key", ["gpt-4o-mini", "openai/gpt-4o-mini"])
def test_the_suites_price_covers_a_dated_id_and_wins_over_the_list(project, key):
    assert cost(project, "gpt-4o-mini-2024-07-18", prices={key: {"input": 7, "output": 0}}) == 7


def test_a_list_price_counts_cache_reads_and_writes(project):
    usage = "100_000, 1000, None, 80_000, 10_000"
    expected = (10_000 * 3 + 80_000 * 0.3 + 10_000 * 3.75 + 1000 * 15) / MILLION
    assert cost(project, "claude-sonnet-4-5-20250929", usage) == pytest.approx(expected)


@pytest.mark.parametrize("model", ["deepseek-r1", "gpt-oss-20b", "mistral:7b", "gpt-0-unlisted"])
def test_a_model_that_may_be_local_or_is_not_listed_has_no_price(project, model):
    assert cost(project, model) is None


def test_another_server_never_gets_the_providers_price(project, monkeypatch):
    with ModelServer("hi") as server:
        project.suite(CASE, agent=server.settings(name="gpt-4o-mini"))
        assert project.json("run")["usage"]["cost_usd"] is None
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        assert cost(project, "gpt-4o-mini") is None


def test_a_providers_own_address_gets_its_list_price():
    from goldgate.providers.prices import has_price

    models = ["openai/gpt-4o-mini", "gemini/gemini-2.5-flash", "ollama/gpt-4o-mini"]
    assert [has_price(ModelSpec(model=model), {}) for model in models] == [True, True, False]


def test_the_suite_may_price_cache_writes(project):
    counts = {"input_tokens": MILLION, "cache_creation_input_tokens": MILLION}
    reply = {"content": [{"type": "text", "text": "hi"}], "usage": counts}
    prices = {"scripted": {"input": 1, "output": 0, "cache_write": 2}}
    with ModelServer(Fault(200, reply)) as server:
        project.suite(CASE, agent=server.settings("anthropic"), prices=prices)
        usage = project.json("run")["usage"]
    assert (usage["cost_usd"], usage["cache_write_tokens"]) == (3, MILLION)


def test_many_short_calls_are_not_priced_as_one_long_one(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    model, call, total = "gpt-5.4", Usage(30_000, 500), Usage(300_000, 5000)
    right = 10 * priced(call, {}, model).cost_usd
    assert priced(total, {}, model).cost_usd > 1.5 * right
    calls = [ModelUsage("", call)] * 10
    assert priced_by_call(total, calls, {}, model).cost_usd == pytest.approx(right)


@pytest.mark.parametrize(
    ("millions", "model", "expected"),
    [(2, "", 11), (3, "small", 12), (3, "", None), (1, "small", 1)],
    ids=["two models", "more than the calls", "more, of no known model", "a smaller total"],
)
def test_each_call_has_its_own_models_price(millions, model, expected):
    prices = {"big": Price(input=10, output=0), "small": Price(input=1, output=0)}
    calls = [ModelUsage(name, Usage(MILLION, 0)) for name in prices]
    assert priced_by_call(Usage(millions * MILLION, 0), calls, prices, model).cost_usd == expected
