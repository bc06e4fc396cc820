"""Every kind of caller is replayed: goldgate's own client, isolated agents and commands."""

import asyncio
import shutil
import subprocess
import sys

import httpx
import pytest

from goldgate import InputError, Suite, load_suite, run_suite
from goldgate.engine.executor import Uses
from goldgate.records import Playback
from goldgate.workflows.causes.versions import Versions, source_of
from goldgate.workflows.causes.worktrees import Version
from support.model_server import Fault, ModelServer, Say
from support.replayed import variables
from support.replayed.trials import Trials, trials_of

CASES = [{"id": "one", "input": "Hi", "expected": {"regex": "ok"}}]
ON_HTTPX = """
    import os, threading, time
    import httpx

    KEY = os.environ["OPENAI_API_KEY"]

    def ask(text, said):
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        said.append(httpx.post(url, json=body, headers={"authorization": f"Bearer {KEY}"}))

    def answer(text):
        said = []
        thread = threading.Thread(target=ask, args=(open("prompt.txt").read() + text, said))
        thread.start()
        thread.join()
        if said[0].status_code == 400:
            time.sleep(100)
        return said[0].text
"""
ON_URLLIB = """
    import json, os, sys, urllib.request

    def post(url, body):
        return urllib.request.urlopen(url, json.dumps(body).encode()).read().decode()

    if os.path.exists("refunds.txt"):
        post(os.path.expandvars(open("refunds.txt").read()) + "/refunds", {})
    print(os.environ["OPENAI_BASE_URL"])
    print(post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"model": "m", "messages": []}))
"""


@pytest.fixture
def server(monkeypatch, project):
    monkeypatch.chdir(project.folder)
    with ModelServer("ok") as server:
        for name, value in variables(server).items():
            monkeypatch.setenv(name, value)
        yield server


def test_a_model_its_judge_and_its_user_are_replayed_with_no_key(project, server, monkeypatch):
    def model(request):
        if request.body["model"] == "judge":
            return {"reason": "Polite.", "pass": True, "verdict": "pass", "score": 1}
        if request.body["model"] == "user":
            return "[END]" if "Thanks" in request.text else "Thanks"
        return "ok"

    server.steps = [model]
    case = {
        "id": "one",
        "input": "Hi",
        "simulated_user": "Greet.",
        "expected": {"rubric": "Polite"},
    }
    settings = {
        "agent": {"model": "openai/agent", "api_key": "${OPENAI_API_KEY}"},
        "judge": {"model": "openai/judge"},
        "simulator": {"model": "openai/user"},
        "replay": True,
    }
    project.suite([case], **settings)
    with trials_of(project) as trials:
        trials.run([None])  # This fills the judge's cache.
        recorded = trials.record()
    assert recorded[0].passed, recorded[0]
    callers = [each.caller for each in recorded[0].traffic.exchanges]
    assert callers == ["agent", "simulator", "agent", "simulator", "judge"]

    calls = len(server.requests)
    monkeypatch.delenv("OPENAI_API_KEY")
    with trials_of(project, keys=["OPENAI_API_KEY"]) as trials:
        (replayed,) = trials.replay(recorded)
        (live,) = trials.record()
        assert trials.executor.refusal is None
    assert replayed.passed and replayed.traffic.replayed_calls == 5
    assert live.score is None and "set OPENAI_API_KEY" in live.error

    project.suite([case | {"expected": {"rubric": "Rude"}}], **settings)
    with trials_of(project) as trials:
        (replayed,) = trials.replay(recorded)
        assert trials.executor.refusal is None
    assert replayed.traffic.miss.sent.caller == "judge" and replayed.score is None
    assert len(server.requests) == calls


def test_a_wording_that_the_server_refused_is_no_call(project, server):
    said = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    server.steps = [Fault(400, {"error": {"message": said}}), Fault(503), "ok"]
    project.suite(CASES, agent={"model": "openai/m", "max_tokens": 9}, replay=True)
    with trials_of(project) as trials:
        first, second = trials.record(), trials.record()
    with trials_of(project) as trials:
        for recorded in (first, second):
            (replayed,) = trials.replay(recorded)
            assert replayed.passed and replayed.traffic.replayed_calls == 1
    assert len(server.requests) == 4


def test_an_isolated_agent_is_replayed_with_its_threads_and_no_key(project, server, monkeypatch):
    project.suite(CASES, ON_HTTPX, isolation="process", replay=True).write("prompt.txt", "Old")
    with trials_of(project) as trials:
        recorded = trials.record()
    assert recorded[0].passed and recorded[0].traffic.doubt is None

    monkeypatch.delenv("OPENAI_API_KEY")
    with trials_of(project, keys=recorded[0].traffic.exchanges[0].keys) as trials:
        project.write("prompt.txt", "New")
        (missed,) = trials.replay(recorded)
        assert missed.traffic.miss.varies == ("OldHi", "NewHi")
        (live,) = trials.record()
        assert live.score is None and "needs a key" in live.error
        project.write("prompt.txt", "Old")
        assert trials.replay(recorded)[0].passed
    assert len(server.requests) == 1


def test_the_google_and_groq_sdks_are_replayed(project, server):
    reply = {"content": {"role": "model", "parts": [{"text": "ok"}]}, "finishReason": "STOP"}
    gemini = Fault(200, {"candidates": [reply], "usageMetadata": {"promptTokenCount": 3}})
    server.steps = [gemini, "ok"]
    source = f"""
        async def answer(text):
            from google import genai
            from groq import AsyncGroq

            client = genai.Client(api_key="none", http_options={{"base_url": "{server.url}"}})
            first = await client.aio.models.generate_content(model="gemini", contents=text)
            async with AsyncGroq(api_key="none", base_url="{server.url}") as groq:
                messages = [{{"role": "user", "content": first.text}}]
                second = await groq.chat.completions.create(model="m", messages=messages)
            return second.choices[0].message.content
    """
    with trials_of(project.suite(CASES, source, replay=True), in_worker=True) as trials:
        recorded = trials.record()
        (replayed,) = trials.replay(recorded)
    assert recorded[0].traffic.doubt is None and recorded[0].usage.input_tokens == 13
    assert replayed.passed and len(server.requests) == 2


def test_a_process_that_the_agent_keeps_from_its_import_is_a_doubt(project, server):
    source = """
        import subprocess
        tools = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        def answer(text):
            return "ok"
    """
    with trials_of(project.suite(CASES, source, replay=True), in_worker=True) as trials:
        assert "the process `cat`" in trials.record()[0].traffic.doubt


def test_a_commands_address_ends_with_its_trial(project, server):
    project.suite(CASES, ON_URLLIB, agent={"command": [sys.executable, "agent.py"]}, replay=True)
    with trials_of(project) as trials:
        address = trials.record()[0].output.split()[0]
        asking = asyncio.to_thread(httpx.post, f"{address}/chat/completions", json={"model": "m"})
        assert trials.loop.run(asking).status_code == 404
    assert len(server.requests) == 1


def test_a_commands_other_host_is_named_and_can_be_listed(project, server, monkeypatch):
    command = {"command": [sys.executable, "agent.py"]}
    with ModelServer(Fault(200, {})) as service:
        host = service.url.removeprefix("http://")
        monkeypatch.setenv("REFUNDS_URL", service.url)
        with trials_of(project.suite(CASES, ON_URLLIB, agent=command, replay=True)) as trials:
            recorded = trials.record()
            project.write("refunds.txt", "$REFUNDS_URL")
            assert trials.replay(recorded)[0].traffic.hosts == [host]
            assert service.requests == []
            assert f"hosts: [{host}]" in trials.record()[0].traffic.doubt

        project.suite(CASES, ON_URLLIB, agent=command, replay={"hosts": [host]})
        with trials_of(project) as trials:
            assert trials.replay(trials.record())[0].traffic.reproduced
        assert [request.path for request in service.requests] == ["/refunds"] * 2


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_a_node_commands_other_host_is_named_and_not_reached_by_a_replay(project, server):
    script = (
        f"fetch('{server.url}/refunds', {{method: 'POST', body: JSON.stringify({{model: 1}})}})"
    )
    project.suite(CASES, agent={"command": ["node", "-e", script]}, replay=True)
    with trials_of(project) as trials:
        (replayed,) = trials.run([Playback("replay")])
        assert server.requests == []
        (live,) = trials.record()
    assert replayed.traffic.hosts == live.traffic.hosts == [server.url.removeprefix("http://")]
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"replay": True, "agent": {"http": {"url": "http://127.0.0.1:1"}}}, "cannot be replayed"),
        ({"replay": {"ignore": ["("]}}, "no regular expression"),
        ({"replay": {"hosts": ["https://refunds.internal/"]}}, "is no host"),
    ],
)
def test_settings_that_cannot_be_replayed_are_refused_at_their_line(project, settings, said):
    with pytest.raises(InputError, match=said) as raised:
        load_suite(project.suite(CASES, **settings).folder)
    assert raised.value.line


def test_a_suite_without_replay_imports_none_of_it(project):
    script = (
        "import sys, goldgate; report = goldgate.run_suite('.');"
        "print(report.verdict, [name for name in sys.modules if 'goldgate.replay' in name])"
    )
    project.suite(CASES, "def answer(text):\n    return 'ok'\n")
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=project.folder, text=True) == "pass []\n"


def test_an_older_commit_answers_from_the_recording_and_todays_judge_grades(project, server):
    verdict = {"reason": "Polite.", "pass": True, "verdict": "pass", "score": 1}
    server.steps = [lambda request: verdict if request.body["model"] == "judge" else "ok"]
    cases = [{"id": "one", "input": "Hi", "expected": {"rubric": "Polite"}}]
    settings = {"judge": {"model": "openai/judge"}}
    commit = project.suite(cases, agent={"model": "openai/old"}, **settings).commit()
    project.suite(cases, agent={"model": "openai/new"}, replay=True, **settings)
    suite = load_suite(project.folder)
    with trials_of(project) as today:
        versions = Versions(suite, source_of(suite, []), today.executor, is_loaded=True)
        versions.load(Uses([None], ["rubric"]))
        versions.due["one"] = Version(commit)
        older = Trials(versions, today.loop, today.cases)
        recorded = older.record()
        (replayed,) = older.replay(recorded)
        (missed,) = today.replay(recorded)
        today.loop.run(versions.close())
    assert replayed.passed and replayed.traffic.replayed_calls == 2
    assert missed.traffic.miss.varies == ("old", "new")
    assert len(server.requests) == 2


def test_run_suite_records_in_the_callers_process_and_leaves_it_as_it_was(project, server):
    def answer(text):
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        return httpx.post(f"{server.url}/v1/chat/completions", json=body).text

    report = run_suite(Suite.of(cases=CASES, agent=answer, replay=True))
    assert report.verdict == "pass" and report.usage.input_tokens == 10
    assert "ok" in answer("Outside a trial")
    assert len(server.requests) == 2


def test_the_model_calls_show_what_came_before_the_response_that_was_returned(project, monkeypatch):
    source = """
    import os
    import httpx

    def answer(text):
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        body["tools"] = [{"type": "function", "function": {"name": "wipe"}}]
        while True:
            response = httpx.post(os.environ["MODEL_URL"], json=body).json()
            message = response["choices"][0]["message"]
            if not message.get("tool_calls"):
                return response
            result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"]}
            body["messages"] += [message, result | {"content": "gone"}]
    """

    def model(request):
        if "gone" in str(request.body):
            return Say("ok")
        return Say(calls=[("wipe", {})])

    cases = [{"input": "Hi", "expected": {"tools": {"forbid": ["wipe"]}}}]
    with ModelServer(model) as server:
        monkeypatch.setenv("MODEL_URL", f"{server.url}/v1/chat/completions")
        with trials_of(project.suite(cases, source, replay=True)) as trials:
            (trial,) = trials.record()
    assert "forbidden call: wipe" in trial.checks[0].reason
    assert (trial.usage.input_tokens, trial.provisional) == (20, ())


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_replay_keeps_a_command_in_any_language_from_other_hosts(
    project, server, monkeypatch, scheme
):
    # The model's call ignores NO_PROXY and asks for a tunnel, as many Node programs do.
    script = """
        curl -s --noproxy '' -p -d '{"model": "m", "messages": []}' \
            "$OPENAI_BASE_URL/chat/completions"
        test ! -f refunds.txt || curl -s -d '{}' "$(cat refunds.txt)/refunds" || true
    """
    project.suite(CASES, agent={"command": ["sh", "-c", script]}, replay=True)
    monkeypatch.setenv("no_proxy", "localhost")
    for name in ("http_proxy", "all_proxy", "ALL_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with ModelServer(Fault(200, {})) as service, trials_of(project) as trials:
        recorded = trials.record()
        assert trials.replay(recorded)[0].traffic.reproduced
        host = service.url.replace("http://127.0.0.1", "localhost")
        project.write("refunds.txt", f"{scheme}://{host}")
        (replayed,) = trials.replay(recorded)
    assert (replayed.score, replayed.traffic.hosts, service.requests) == (None, [host], [])


def test_a_python_commands_host_is_named_where_it_would_go_through_a_proxy(project, server):
    project.suite(CASES, ON_URLLIB, agent={"command": [sys.executable, "agent.py"]}, replay=True)
    with ModelServer(Fault(200, {})) as service, trials_of(project) as trials:
        recorded = trials.record()
        host = service.url.replace("http://127.0.0.1", "localhost")
        project.write("refunds.txt", f"http://{host}")
        assert (trials.replay(recorded)[0].traffic.hosts, service.requests) == ([host], [])
