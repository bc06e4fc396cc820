"""Through the command line, a build pays only for the cases that its change touched."""

import re
import shutil

import pytest

from support.model_server import Fault, ModelServer
from support.ollama import real_ollama
from support.project import REPOSITORY, Project
from support.replayed import FRAMEWORKS, SHOP, change, shop_model, variables, write_agent


def refactor(project):
    """Rename a variable of the agent, whichever language it is in."""
    for file, old, new in (("shop.py", "text", "reply"), ("agent.mjs", "client", "openai")):
        if (project / file).exists():
            project.write(file, re.sub(rf"\b{old}\b", new, (project / file).read_text()))


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_build_calls_the_model_only_where_requests_change(project, framework):
    write_agent(project, framework, replay=True)
    refunds = [f"order-{number}" for number in range(0, 32, 4)]
    with ModelServer(shop_model) as server:
        env = variables(server)
        recorded = project.run("baseline", "update", "--trials", 1, env=env)
        assert (recorded.code, len(server.requests)) == (0, 64), recorded
        assert "did not reproduce" not in recorded.err

        # A framework takes seconds to import, so one build has three changes. Neither the refactor
        # nor the bug in handling a reply costs a call, and the changed tool costs only its cases'.
        server.requests.clear()
        refactor(project)
        change(project, shouts=True, refund="refunded in full")
        report = project.json("run", "--max-calls", len(refunds), env=env)
        assert [each["case"] for each in report["replay"]["touched"]] == refunds
        assert (report["verdict"], len(report["baseline"]["broken"])) == ("fail", 24)
        assert len(server.requests) == report["replay"]["live_calls"] == 2 * len(refunds)

        # Against one trial of each case, a confirmation would take hundreds of calls.
        server.requests.clear()
        change(project, **SHOP | {"prompt": "Be rude."})
        report = project.json("run", "--sample", 4, "--set", "gate.confirm=false", env=env)
        assert (report["verdict"], report["replay"]["untouched"]) == ("fail", 0)
        assert len(server.requests) == report["counts"]["agent_calls"] == 4


def test_a_real_models_replies_are_replayed(tmp_path):
    ollama = real_ollama()
    skip = shutil.ignore_patterns("baselines", ".goldgate")
    shutil.copytree(REPOSITORY / "examples/replay", tmp_path / "shop", ignore=skip)
    project = Project(tmp_path / "shop")
    env = {"SHOP_MODEL_URL": f"{ollama.url}/v1", "SHOP_MODEL_KEY": "ollama"}
    source = (project / "agent.py").read_text().replace("smollm2:135m", ollama.model)

    def build(old, new):
        assert old in source
        project.write("agent.py", source.replace(old, new))
        report = project.json("run", env=env)
        return report["verdict"], [each["case"] for each in report["replay"]["touched"]], report

    project.write("agent.py", source)
    assert project.run("baseline", "update", "--trials", 3, env=env).code == 0

    verdict, touched, report = build("facts", "relevant")
    assert (verdict, touched, report["replay"]["live_calls"]) == ("pass", [], 0)
    verdict, touched, report = build(".strip()", ".strip()[:3]")
    assert (verdict, touched, report["replay"]["live_calls"]) == ("fail", [], 0)
    _, touched, _ = build("7 euros", "7 euros in all")
    assert touched == ["delivery"]
    verdict, touched, _ = build("{' '.join(facts)}", "Be polite.")
    assert (verdict, len(touched)) == ("fail", 4)


def test_a_cluster_records_and_replays(project):
    pytest.importorskip("distributed")
    source = """
    import os
    import httpx

    KEY = os.environ["OPENAI_API_KEY"]

    def answer(text):
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        reply = httpx.post(url, json=body, headers={"authorization": f"Bearer {KEY}"})
        return reply.json()["choices"][0]["logprobs"]["content"][0]["token"]
    """
    # Masking this reply as any other stored value would take its `token` for a secret.
    word = "internationalization1"
    logprobs = {"content": [{"token": word, "logprob": -0.1}]}
    said = Fault(200, {"choices": [{"message": {"content": "ok"}, "logprobs": logprobs}]})
    cases = [{"id": name, "input": name, "expected": {"regex": word}} for name in ("a", "b")]
    project.suite(cases, source, replay=True)
    with ModelServer(said) as server:
        env = variables(server)
        recorded = project.run("baseline", "update", "--trials", 2, "--cluster", "local", env=env)
        assert (recorded.code, len(server.requests)) == (0, 4), recorded
        assert "did not reproduce" not in recorded.err

        project.write("agent.py", source.replace(": text}", ": text.replace('b', 'c')}"))
        report = project.json("run", "--cluster", "local", env=env | {"OPENAI_API_KEY": ""})
    assert [each["case"] for each in report["replay"]["touched"]] == ["b"]
    assert (report["verdict"], report["counts"]["passed"]) == ("inconclusive", 1)
    assert len(server.requests) == 4
