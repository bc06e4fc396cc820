"""A project with a skill and an eval, and a scripted model that plays both agent and judge."""

import json
import os
import re

import pytest

from goldgate.sandbox.confinement import find_bubblewrap
from support.model_server import Say

RUN = ("skill", "run", "greet", "--skill", "polite")
HISTORY = ".skill-bench-history.json"
RULE = "Always sign the greeting with a heron."
CRITERIA = {
    "context": "Rubric that only the judge may read.",
    "dimensions": [
        {"name": "correctness", "max_score": 75},
        {"name": "skill_adherence", "max_score": 25},
    ],
}

# CI never skips the sandbox's tests.
needs_bubblewrap = pytest.mark.skipif(
    not os.environ.get("TESTS_IN_CI") and not find_bubblewrap()[0],
    reason="bubblewrap is not usable",
)


def write_eval(project, name="greet", task="Write hello.txt.", **criteria):
    project.write(f"evals/{name}/task.md", task)
    project.write(f"evals/{name}/criteria.json", json.dumps(CRITERIA | criteria, indent=2))


def configure(project, server, provider="openai", **settings):
    config = {"model": "scripted", "base_url": f"{server.url}/v1", "retries": 0}
    settings = {"provider": provider, "config": config, "trials": 1} | settings
    project.write("skill-bench.json", json.dumps(settings, indent=2))


def write_project(project, server=None, **settings):
    project.write("skills/polite/SKILL.md", RULE)
    write_eval(project)
    if server:
        configure(project, server, **settings)


def is_judge(request):
    return "<final_answer>" in request.text


def dimensions_of(request):
    """The names and highest scores that the judge is asked for."""
    found = re.findall(r"^- (.+?) \(0 to ([\d.]+)\)", request.text, re.MULTILINE)
    return {name: float(top) for name, top in found}


def marks(**scores):
    dimensions = {name: {"score": score, "reasoning": "why"} for name, score in scores.items()}
    return {"dimensions": dimensions, "overall_reasoning": "all in all"}


def by_share(request):
    """Full marks where the work shows the skill, and else half."""
    share = 1 if "+signed" in request.text else 0.5
    return marks(**{name: top * share for name, top in dimensions_of(request).items()})


def writes_greeting(request):
    if any(message["role"] == "assistant" for message in request.body["messages"]):
        return Say("It is written.")
    skilled = "<agent_context>" in request.text
    arguments = {"path": "hello.txt", "content": "signed\n" if skilled else "plain\n"}
    return Say(calls=[("write_file", arguments)], tokens=(110 if skilled else 10, 5))


def calls_once(*calls):
    """An agent that makes these tool calls, and then answers."""
    return lambda request: Say("Done.") if len(request.body["messages"]) > 2 else Say(calls=calls)


def roles(agent=writes_greeting, judge=by_share):
    """A step for ModelServer."""
    return lambda request: judge(request) if is_judge(request) else agent(request)
