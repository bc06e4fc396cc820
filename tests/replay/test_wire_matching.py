"""A replay is as true as a live trial about a change, and never does what it cannot see."""

import asyncio
import gzip
import http.client
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from uuid import uuid4

import aiohttp
import httpx
import pytest
import requests

from goldgate import Suite
from goldgate.replay.requests import describe, diff
from goldgate.replay.unseen import watching_native
from goldgate.system.files.json import encode
from goldgate.system.redaction import NO_KEY
from support.model_server import Fault, ModelServer, Say
from support.replayed.trials import trials_of

KEY = "sk-test-4f9Xq2Lm8Zr7Tb1Nc6Vd3Hs5"
client = httpx.Client()


class Agent:
    """Its behaviour is whatever `act` is at the moment."""

    def __init__(self, server):
        self.server = server
        self.act = lambda context: self.ask()

    def __call__(self, text, context):
        return self.act(context)

    def post(self, text="Hi", headers=None, **more):
        body = {"model": "m", "messages": [{"role": "user", "content": text}]} | more
        return client.post(f"{self.server.url}/v1/chat/completions", json=body, headers=headers)

    def ask(self, *arguments, **options):
        return self.post(*arguments, **options).json()["choices"][0]["message"]["content"]


@pytest.fixture
def agent():
    with ModelServer("ok") as server:
        yield Agent(server)


@pytest.fixture
def service():
    with ModelServer(Fault(200, '{"amount":  10.50}')) as server:
        server.host = server.url.removeprefix("http://")
        yield server


@pytest.fixture
def trials_with(agent, tmp_path):
    @contextmanager
    def opened(replay=True, expected=None, **settings):
        cases = [{"id": "one", "input": "Hi", "expected": expected or {"regex": "ok"}}]
        suite = Suite.of(cases=cases, agent=agent, replay=replay, folder=tmp_path, **settings)
        with trials_of(suite) as trials:
            yield trials

    return opened


@pytest.fixture
def trials(trials_with):
    with trials_with() as trials:
        yield trials


def replay_after(trials, agent, before, after):
    """Record one behaviour and replay another. Check that the replay sent nothing."""
    agent.act = before
    recorded = trials.record()
    assert recorded[0].traffic.doubt is None
    calls = len(agent.server.requests)
    agent.act = after
    (replayed,) = trials.replay(recorded)
    assert len(agent.server.requests) == calls
    return replayed


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"text": "Hi"}, {"text": "Hi "}),
        ({"model": "m"}, {"model": "n"}),
        ({"temperature": 0}, {"temperature": 0.1}),
        ({"store": 1}, {"store": True}),
        ({}, {"tools": []}),
        ({"schema": {"why": 1, "answer": 2}}, {"schema": {"answer": 2, "why": 1}}),
        ({}, {"headers": {"anthropic-beta": "context-1m"}}),
        ({"headers": {"OpenAI-Beta": "v1"}}, {"headers": {"OpenAI-Beta": "v2"}}),
        ({}, {"headers": {"x-portkey-provider": "other"}}),
        ({"headers": {"x-prompt-candidate": "1"}}, {"headers": {"x-prompt-candidate": "2"}}),
        ({"text": "password=hunter2-a7x"}, {"text": "password=hunter2-b8y"}),
    ],
)
def test_any_difference_is_a_miss_even_if_the_agent_swallows_it(trials, agent, before, after):
    def swallowing(context):
        agent.post(**after)
        return agent.post(**before).text + "ok"

    replayed = replay_after(trials, agent, lambda _: agent.ask(**before), swallowing)
    assert replayed.traffic.miss.sent and not replayed.traffic.reproduced
    assert (replayed.score, replayed.passed) == (None, False)


def test_versions_keys_free_ports_and_our_session_id_are_no_difference(trials, agent):
    agent.server.steps = [lambda request: f"ok {request.last}"]

    def ask_as(version):
        headers = {"x-stainless-package-version": version, "authorization": f"Bearer {version}"}
        for name in ("cookie", "traceparent", "x-amz-date", "x-session-id", "openai-project"):
            headers[name] = version
        return lambda context: agent.ask(context.session_id, headers)

    def elsewhere(context):
        agent.server.url = "http://localhost:65000"
        return ask_as("2")(context)

    replayed = replay_after(trials, agent, ask_as("1"), elsewhere)
    assert replayed.traffic.reproduced
    assert replayed.output == f"ok {replayed.session_id}"


def asking_at(agent, url):
    def act(context):
        agent.server.url = url
        return agent.ask()

    return act


@pytest.mark.parametrize(
    ("base", "address"),
    [
        ("{url}/other", "localhost/other/v1"),
        ("http://localhost:8000", "localhost:8000/v1"),
        ("http://me:pw@other.invalid", "other.invalid/v1"),
    ],
)
def test_another_address_is_a_miss_unless_both_are_ignored(trials_with, agent, base, address):
    before = asking_at(agent, agent.server.url)
    after = asking_at(agent, base.format(url=agent.server.url))
    with trials_with({"ignore": [r"\d+", "other"]}) as trials:
        miss = replay_after(trials, agent, before, after).traffic.miss
    assert miss.varies == ("localhost/v1", address)
    assert f"+POST {address}/chat/completions" in diff(miss)
    with trials_with({"ignore": [miss.ignore]}) as trials:
        assert replay_after(trials, agent, before, after).traffic.reproduced


def test_a_key_in_an_address_is_not_kept(trials, agent):
    agent.act = asking_at(agent, f"{agent.server.url}/4f9Xq2Lm8Zr7Tb1Nc6")
    (trial,) = trials.record()
    assert trial.traffic.exchanges and b"4f9Xq2" not in encode(trial.traffic)


@pytest.mark.parametrize("place", ["model", "anthropic-beta", "anthropic-version", "api-version"])
def test_a_pattern_for_dates_hides_no_change_of_a_release(trials_with, agent, place):
    def released(date):
        def act(context):
            values = {place: f"v-{date}"}
            url = f"{agent.server.url}/v1/chat/completions?api-version={values.get('api-version')}"
            headers = {name: values[name] for name in values if name.startswith("anthropic")}
            body = {"model": values.get("model", "m"), "messages": []}
            return client.post(url, json=body, headers=headers).text

        return act

    with trials_with({"ignore": [r"\d{4}-\d\d-\d\d"]}) as trials:
        replayed = replay_after(trials, agent, released("2024-08-06"), released("2024-11-20"))
    assert replayed.traffic.miss and replayed.traffic.miss.ignore is None


def test_a_header_that_differs_is_named_and_can_be_ignored(trials_with, agent):
    def tagged(context):
        return agent.ask(headers={"x-build": uuid4().hex})

    with trials_with() as trials:
        assert "(it has x-build)" in replay_after(trials, agent, tagged, tagged).error
    with trials_with({"ignore": ["x-build: .*"]}) as trials:
        assert replay_after(trials, agent, tagged, lambda _: agent.ask()).traffic.reproduced


def test_a_session_template_that_is_left_unfilled_is_a_miss(trials, agent):
    replayed = replay_after(
        trials, agent, lambda c: agent.ask(c.session_id), lambda _: agent.ask("{{session_id}}")
    )
    assert replayed.traffic.miss


def test_a_call_too_few_or_too_many_is_a_miss(trials, agent):
    once, twice = lambda _: agent.ask(), lambda _: agent.ask() + agent.ask()
    fewer = replay_after(trials, agent, twice, once)
    assert "did not make the recorded call POST /chat/completions" in fewer.error
    assert replay_after(trials, agent, once, twice).traffic.miss.recorded is None


def test_a_miss_does_not_wait_for_the_agents_back_off(trials, agent):
    released = threading.Event()

    def retrying(context):
        agent.post("Other")
        released.wait(60)
        return "woke"

    replayed = replay_after(trials, agent, lambda _: agent.ask(), retrying)
    released.set()
    assert replayed.traffic.miss and replayed.output is None


def test_calls_on_a_pool_of_threads_match_in_any_order(trials, agent):
    agent.server.steps = [lambda request: f"ok {request.last}"]
    with ThreadPoolExecutor(4) as pool:
        replayed = replay_after(
            trials,
            agent,
            lambda _: " ".join(pool.map(agent.ask, "abcd")),
            lambda _: " ".join(pool.map(agent.ask, "dcba")),
        )
    assert replayed.traffic.reproduced
    assert replayed.output == "ok d ok c ok b ok a"


def test_a_retried_outage_is_no_call_and_gzip_is_kept_as_text(trials, agent):
    whole = {"choices": [{"message": {"role": "assistant", "content": "ok"}}]}
    zipped = Fault(200, gzip.compress(encode(whole)), {"Content-Encoding": "gzip"})
    in_stream = 'data: {"error": {"type": "overloaded_error"}}\n\n'
    agent.server.steps = [Fault(429), Fault(200, in_stream), zipped]

    def retrying(context):
        while b"choices" not in (response := agent.post()).content:
            pass
        return response.text

    agent.act = retrying
    recorded = trials.record()
    assert [each.response for each in recorded[0].traffic.exchanges] == [whole]
    (replayed,) = trials.replay(recorded)
    assert replayed.traffic.reproduced and replayed.passed


def test_an_outage_that_the_agent_swallows_leaves_its_trial_ungraded(trials, agent):
    agent.server.steps = [Fault(503)]
    agent.act = lambda _: "Sorry." if agent.post().is_error else "ok"
    (trial,) = trials.record()
    assert trial.score is None and "HTTP 503" in trial.error
    assert "got no answer" in trial.traffic.doubt


def test_a_replay_is_as_slow_as_its_recording_for_a_latency_check(trials, agent):
    agent.server.steps = [Say("ok", delay_s=0.2)]
    assert replay_after(trials, agent, agent.act, agent.act).latency_s >= 0.2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2026-01-31", "2026-02-01"),
        ("2026-01-31T10:00:01.5", "2026-01-31T10:00:07.25"),
        ("Friday, January 30, 2026", "Monday, February 2, 2026"),
        (f"{uuid4()} at 9:41", f"{uuid4()} at 10:02"),
    ],
    ids=["date", "time", "words", "two kinds"],
)
def test_the_pattern_for_text_that_varies_makes_the_replay_reproduce(trials_with, agent, old, new):
    def saying(text):
        return lambda _: agent.ask(f"Be brief.\nIt is {text} here.")

    with trials_with() as trials:
        miss = replay_after(trials, agent, saying(old), saying(new)).traffic.miss
    assert miss.varies[0] in old and miss.varies[1] in new
    assert f"\n-It is {old} here." in diff(miss) and "-Be brief" not in diff(miss)
    with trials_with({"ignore": [miss.ignore]}) as trials:
        assert replay_after(trials, agent, saying(old), saying(new)).traffic.reproduced
        edited = replay_after(trials, agent, saying(old), saying(f"not {new}")).traffic.miss
    assert edited.ignore is None


def test_no_pattern_is_offered_for_a_changed_limit(trials, agent):
    miss = replay_after(
        trials, agent, lambda _: agent.ask("up to 100 EUR"), lambda _: agent.ask("up to 150 EUR")
    ).traffic.miss
    assert miss.ignore is None
    assert describe(miss).endswith("has '150' where the recording has '100'")


def test_a_request_with_a_secret_is_masked_and_still_matches(trials, agent, monkeypatch):
    def holding(key):
        def act(context):
            monkeypatch.setenv("SHOP_API_KEY", key)
            return agent.ask(
                f"Use {key}, password=hunter2-a7x", {"x-api-key": key, "x-own": "mine"}
            )

        return act

    agent.act = holding(KEY)
    recorded = trials.record()
    stored = encode(recorded[0].traffic).decode()
    assert not any(text in stored for text in (KEY, "hunter2", "mine"))
    assert recorded[0].traffic.exchanges[0].keys == ("SHOP_API_KEY",)
    agent.act = holding(KEY[:8] + KEY[:7:-1])
    assert trials.replay(recorded)[0].traffic.reproduced


@pytest.mark.parametrize("headers", [{}, {"authorization": "Bearer None"}])
def test_a_call_that_has_lost_its_key_is_not_replayed(trials, agent, monkeypatch, headers):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    replayed = replay_after(
        trials,
        agent,
        lambda _: agent.ask(headers={"authorization": f"Bearer {KEY}"}),
        lambda _: agent.ask(headers=headers),
    )
    assert replayed.score is None and "had SHOP_API_KEY" in replayed.traffic.doubt


def test_a_reply_with_a_secret_reaches_the_agent_whole_and_is_not_kept(trials, agent, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    agent.server.steps = [f"ok {KEY}"]
    (trial,) = trials.record()
    assert trial.output == f"ok {KEY}"
    assert trial.traffic.exchanges == [] and "secret" in trial.traffic.doubt


@pytest.mark.parametrize("layout", ["{}", "data: {}\n\n"], ids=["whole", "streamed"])
def test_a_token_with_its_log_probability_is_no_secret(trials, agent, layout):
    def doubt_about(content):
        logprobs = {"content": [{"token": "internationalization1", "logprob": -1}]}
        reply = {"choices": [{"message": {"content": content}, "logprobs": logprobs}]}
        agent.server.steps = [Fault(200, layout.format(encode(reply).decode()))]
        agent.act = lambda _: agent.post().text
        return trials.record()[0].traffic.doubt

    assert doubt_about("ok") is None
    assert "secret" in doubt_about(f"ok {KEY}")


def test_an_async_stream_is_replayed_in_its_events(trials, agent):
    async def stream(text):
        body = {"model": "m", "messages": [{"role": "user", "content": text}], "stream": True}
        url = f"{agent.server.url}/v1/chat/completions"
        async with (
            httpx.AsyncClient(verify=False) as own,
            own.stream("POST", url, json=body) as reply,
        ):
            return "|".join([line async for line in reply.aiter_lines() if line])

    agent.act = lambda _: asyncio.run(stream("Hi"))
    recorded = trials.record()
    (replayed,) = trials.replay(recorded)
    assert replayed.traffic.reproduced and replayed.output == recorded[0].output
    assert replayed.output.count("data: ") > 1
    agent.act = lambda _: asyncio.run(stream("Ho"))
    assert trials.replay(recorded)[0].traffic.miss and len(agent.server.requests) == 1


def test_a_native_connection_is_a_doubt_while_it_is_open(trials, agent):
    opened = []

    class Connection:
        closed = False

        def __init__(self):
            opened.append(self)

    Connection.__init__ = watching_native(Connection.__init__, "a driver")
    plain = agent.act

    def connecting(context):
        Connection()
        return agent.ask()

    assert "a driver" in replay_after(trials, agent, plain, connecting).traffic.doubt
    assert opened == []
    assert "a driver" in trials.record()[0].traffic.doubt
    agent.act = plain
    assert "a driver" in trials.record()[0].traffic.doubt
    opened[0].closed = True
    assert trials.record()[0].traffic.doubt is None


def on_bare_thread(agent, service):
    thread = threading.Thread(target=agent.post)
    thread.start()
    thread.join()


def by_urllib(agent, service):
    urllib.request.urlopen(service.url, b"{}").close()


def by_aiohttp(agent, service):
    async def post():
        async with aiohttp.ClientSession() as session:
            (await session.post(service.url, json={})).close()

    asyncio.run(post())


def by_child(agent, service):
    subprocess.run([sys.executable, "-S", "-c", ""], check=True)


def by_httpx(agent, service):
    client.post(f"{service.url}/refunds", json={})


@pytest.mark.parametrize(
    ("unseen", "said"),
    [
        (on_bare_thread, "bare thread"),
        (by_urllib, "use httpx or requests"),
        (by_aiohttp, "use httpx or requests"),
        (by_child, "runs the process `python"),
        (by_httpx, "replay: {hosts: [127.0.0.1:"),
    ],
)
def test_what_cannot_be_recorded_is_a_doubt_and_a_replay_refuses_it(
    trials, agent, service, unseen, said
):
    def act(context):
        try:
            unseen(agent, service)
        except OSError:
            return agent.post().text
        return agent.ask()

    replayed = replay_after(trials, agent, agent.act, act)
    assert said in replayed.traffic.doubt and replayed.score is None
    assert service.requests == []
    (live,) = trials.record()
    assert live.passed and said in live.traffic.doubt
    assert live.traffic.hosts == [service.host] * len(service.requests)


def test_the_stand_in_for_a_key_is_never_sent(trials, agent, service):
    def post(context):
        return client.post(service.url, json={}, headers={"authorization": f"Bearer {NO_KEY}"}).text

    agent.act = post
    (trial,) = trials.record()
    assert trial.score is None and "needs a key" in trial.error
    assert "needs a key" in post(None)
    assert service.requests == []


def test_a_connection_that_an_earlier_trial_opened_is_noticed(trials, agent, service):
    connection = http.client.HTTPConnection(service.host)

    def act(context):
        connection.request("POST", "/refunds", b"{}")
        connection.getresponse().read()
        return agent.ask()

    agent.act = act
    with closing(connection):
        assert [trials.record()[0].traffic.hosts for _ in range(2)] == [[service.host]] * 2


def test_an_agent_that_answers_from_its_own_cache_is_never_replayed(trials, agent):
    agent.act = lambda _: "ok"
    recorded = trials.record()
    assert "no model call" in recorded[0].traffic.doubt
    assert not trials.replay(recorded)[0].traffic.reproduced


def test_an_environments_own_calls_are_not_the_agents(trials_with, agent, service):
    def environment():
        by_urllib(agent, service)
        yield {}

    with trials_with(environment=environment) as trials:
        assert replay_after(trials, agent, agent.act, agent.act).traffic.reproduced
    assert len(service.requests) == 2


@pytest.mark.parametrize("library", [httpx, requests])
def test_a_listed_host_is_replayed_and_answers_live_trials(trials_with, agent, service, library):
    def refunding(order, prompt):
        def act(context):
            said = library.post(f"{service.url}/refunds", json={"order": order}).text
            return agent.ask(f"{prompt} {said}") + said

        return act

    with trials_with({"hosts": [service.host]}) as trials:
        agent.act = refunding(1, "Old")
        recorded = trials.record()
        (replayed,) = trials.replay(recorded)
        assert replayed.traffic.reproduced and replayed.output == 'ok{"amount":  10.50}'

        agent.act = refunding(1, "New")
        (live,) = trials.record(recorded[0].traffic.exchanges)
        assert (len(service.requests), len(agent.server.requests)) == (1, 2)
        assert trials.replay([live])[0].traffic.reproduced

        agent.act = refunding(2, "New")
        trials.record(recorded[0].traffic.exchanges)
        assert len(service.requests) == 2


def test_a_live_trial_that_skips_a_write_is_not_told_of_its_effect(trials_with, agent, service):
    def status():
        return client.get(service.url).text + agent.ask()

    def refund_and_status(context):
        client.post(service.url, json={})
        service.digests["refunded"] = "yes"
        return status()

    with trials_with({"hosts": [service.host]}) as trials:
        agent.act = refund_and_status
        exchanges = trials.record()[0].traffic.exchanges
        service.digests.clear()
        agent.act = lambda _: status()
        assert "refunded" not in trials.record(exchanges)[0].output
        agent.act = lambda _: client.post(service.url, json={}).text + status()
        assert "refunded" in trials.record(exchanges)[0].output
    assert len(service.requests) == 1


def test_a_time_limit_that_the_recorded_call_would_break_is_a_doubt(trials_with, agent):
    agent.server.steps = [Say("ok", delay_s=0.3)]
    body = {"model": "m", "messages": []}

    def within(limit_s):
        return lambda _: (
            client.post(f"{agent.server.url}/messages", json=body, timeout=limit_s).text
        )

    with trials_with() as trials:
        agent.act = within(30)
        recorded = trials.record()
        agent.act = within(0.1)
        assert "client's time limit" in trials.replay(recorded)[0].traffic.doubt
    recorded[0].traffic.exchanges[0].seconds = 25
    with trials_with(timeout_s=20) as trials:
        agent.act = within(30)
        assert "`timeout_s`" in trials.replay(recorded)[0].traffic.doubt


def test_a_services_headers_and_the_order_of_its_writes_count(trials_with, agent, service):
    def calling(*methods, tenant="a"):
        def act(context):
            for method in methods:
                headers = {"x-tenant": tenant, "idempotency-key": str(uuid4())}
                body = {} if method == "POST" else None
                client.request(method, service.url, json=body, headers=headers)
            return agent.ask()

        return act

    before = calling("POST", "GET")
    with trials_with({"hosts": ["127.0.0.1"]}) as trials:
        assert replay_after(trials, agent, before, before).traffic.reproduced
        assert "used to follow" in replay_after(trials, agent, before, calling("GET", "POST")).error
        other = calling("POST", "GET", tenant="b")
        assert "in a header" in replay_after(trials, agent, before, other).error


def test_a_tool_that_was_only_asked_for_is_in_doubt(trials_with, agent):
    agent.server.steps = [Say("ok", calls=[("refund", {})])]
    agent.act = lambda _: agent.ask(tools=[{"type": "function", "function": {"name": "refund"}}])
    with trials_with(expected={"tools": ["refund"]}) as trials:
        (trial,) = trials.record()
    assert not trial.passed and "asked for `refund`" in trial.calls_doubt


def test_an_agent_that_offers_no_tools_has_not_said_that_it_called_none(trials):
    (trial,) = trials.run([None])
    assert not trial.reports_tools and trial.usage.input_tokens == 10
    assert (trial.traffic.exchanges, trial.traffic.live_calls) == ([], 1)
