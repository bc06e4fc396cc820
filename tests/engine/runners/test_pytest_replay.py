"""A suite of pytest tests with `replay`."""

import pytest

from support.model_server import ModelServer

pytestmark = pytest.mark.usefixtures("no_installed_plugins")

AGENT = """
    import os
    import httpx

    KEY = os.environ["OPENAI_API_KEY"]
    GREETING = "Greet them."

    def ask(text):
        body = {"model": "scripted", "messages": [{"role": "user", "content": text}]}
        url = os.environ["MODEL_URL"] + "/v1/chat/completions"
        headers = {"Authorization": f"Bearer {KEY}"}
        reply = httpx.post(url, json=body, headers=headers, trust_env=False, verify=False)
        return reply.json()["choices"][0]["message"]["content"]
"""
TESTS = """
    import pytest
    import agent

    @pytest.fixture(scope="module")
    def greeting():
        return agent.ask(agent.GREETING)

    def test_greets(greeting):
        assert greeting == "ok"

    def test_goes_on(greeting):
        assert agent.ask("And then?") == greeting

    def test_answers():
        assert agent.ask("A question.") == "ok"
"""


def test_only_the_tests_that_a_change_touches_call_the_model(project):
    project.write("goldgate.yaml", "tests: {pytest: []}\nreplay: true\n")
    project.write("agent.py", AGENT)
    project.write("test_agent.py", TESTS)
    project.write(".gitignore", "__pycache__\n")
    project.commit()
    with ModelServer("ok") as server:
        no_key = {"MODEL_URL": server.url, "OPENAI_API_KEY": ""}
        env = no_key | {"OPENAI_API_KEY": "sk-scripted-0123456789"}
        assert project.run("baseline", "update", "--trials", 3, env=env).code == 0
        server.requests.clear()
        report = project.json("run", env=no_key)
        assert (report["verdict"], report["replay"]["untouched"]) == ("pass", 3)
        assert not server.requests

        project.write("agent.py", AGENT.replace("Greet them.", "Say hello."))
        report = project.json("run", env=env)
        assert report["verdict"] == "pass"
        touched = [each["case"] for each in report["replay"]["touched"]]
        assert touched == ["test_agent.py::test_greets", "test_agent.py::test_goes_on"]
        assert {request.last for request in server.requests} == {"Say hello.", "And then?"}

        project.write("agent.py", AGENT.replace('["content"]', '["content"].upper()'))
        server.requests.clear()
        assert project.run("run", env=no_key).code == 1
        blamed = project.run("blame", "--case", "test_agent.py::test_answers", env=no_key)
        assert "agent.py:12" in blamed.out
        assert not server.requests


IN_ORDER = """
    import agent

    orders = []

    def test_orders():
        orders.append(agent.ask(agent.GREETING))

    def test_cancels():
        assert agent.ask("Cancel it.") == "ok"
        assert orders

    def test_tells():
        agent.ask("A secret.")
        agent.remember("secret")

    def test_forgets():
        assert agent.ask(f"You know {agent.memory}.") == "ok"
        assert not agent.memory
"""
MEMORY = """
    memory = []
    def remember(text): pass
"""


def test_a_replay_is_judged_with_the_tests_before_it(project):
    project.write("goldgate.yaml", "tests: {pytest: []}\nreplay: true\n")
    project.write("agent.py", AGENT + MEMORY)
    project.write("test_agent.py", IN_ORDER)
    project.write(".gitignore", "__pycache__\n")
    project.commit()
    with ModelServer("ok") as server:
        env = {"MODEL_URL": server.url, "OPENAI_API_KEY": "sk-scripted-0123456789"}
        assert project.run("baseline", "update", "--trials", 3, env=env).code == 0
        project.write("agent.py", AGENT.replace("Greet them.", "Say hello.") + MEMORY)
        assert project.run("run", env=env).code == 0

        project.write("agent.py", AGENT + MEMORY.replace("pass", "memory.append(text)"))
        assert project.run("run", env=env).code == 1
        assert project.run("run", "--failed", env=env).code == 1
