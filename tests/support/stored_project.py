"""Write what this release stores into tests/release/stored/, for every later release to open.

PYTHONPATH=tests python -m support.stored_project [NAME]

The folder is named after the version, unless NAME tells it from an earlier format of that version.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from goldgate import __version__
from support.model_server import ModelServer
from support.project import REPOSITORY, Project
from support.skill_project import roles, write_project
from support.tracker import issue_rows, right_answer, write_csv
from support.viewer import served

STORED = REPOSITORY / "tests/release/stored"
# git ignores these, so they are kept under other names.
HIDDEN = {".goldgate": "store", ".skill-bench-history.json": "skill-history.json"}

AGENT = """
import os
from pathlib import Path

from goldgate import PromptCatalog, Reply, ToolCall, Unavailable, Usage

catalog = PromptCatalog.load(Path(__file__).with_name("prompts.yaml"))


def answer(question, context):
    if question == os.environ.get("OUTAGE"):
        raise Unavailable("the index is down")
    if question == "crash" or (question == "sometimes" and context.trial == 2):
        return None
    return Reply(
        "no idea" if question == os.environ.get("BROKEN") else question,
        tool_calls=[ToolCall("look_up", {"turn": context.turn})],
        usage=Usage(input_tokens=12, output_tokens=3, cost_usd=0.001),
        prompt_audit=catalog.audit(),
    )
"""
CASES = [
    {"id": "plain", "input": "Größe 返品", "expected": "Größe 返品", "skill": "sizes"},
    {"id": "partial", "input": "one", "expected": {"must_mention": ["one", "two"]}},
    {"id": "json", "input": {"decision": "deny"}, "expected": {"decision": "deny"}},
    {"id": "tools", "input": "find", "expected": {"tools": ["look_up"]}, "metadata": {"n": 1}},
    {"id": "flaky", "input": "sometimes", "expected": "sometimes"},
    {"id": "crash", "input": "crash", "expected": "crash", "category": "error_case"},
    {"id": "negative", "input": "a", "expected": {"regex": "b"}, "must_fail": ["regex"]},
    {"id": "talk", "turns": [{"input": "hi"}, {"input": "bye", "expected": "bye"}]},
    {"input": "no id", "expected": {"require_prompt_audit": True}},
]

ACTING = """
import os
from types import SimpleNamespace

from goldgate import Document, Reply, ToolCall


def shop():
    orders = {"first": "paid"}
    yield SimpleNamespace(orders=orders, state=lambda: dict(orders))


def customer(user, messages):
    return user["facts"]["order"] if "Which" in messages[-1]["content"] else None


def answer(text, context):
    if text not in context.env.orders:
        terms = Document("terms.md", "Orders can be cancelled.")
        return Reply("Which order?", tool_calls=[], documents=[terms])
    if os.environ.get("BROKEN"):
        return Reply("Cancelled.", [ToolCall("cancel", {"order": text}, error="locked")])
    context.env.orders[text] = "cancelled"
    return Reply("Cancelled.", [ToolCall("cancel", {"order": text}, result="ok")])
"""
ACTING_SUITE = """
dataset: acting.jsonl
baselines: acting-baselines
agent: {python: acting.py:answer}
environment: acting.py:shop
simulator: {python: acting.py:customer}
"""
ACTING_CASES = [
    {"id": "terms", "input": "May I cancel?", "expected": {"retrieved": ["terms.md"]}},
    {
        "id": "cancel",
        "input": "Cancel it.",
        "simulated_user": {"goal": "Cancel.", "facts": {"order": "first"}},
        "expected": {"final_state": {"first": "cancelled"}, "tools": {"no_errors": True}},
    },
]

OWN_CHECK = """
LONGEST = 200


def is_brief(text):
    return len(text) <= LONGEST


def brief(case, reply, value):
    \"\"\"The baseline holds a hash of this function, and of what it uses.\"\"\"
    return is_brief(f"{reply.text!s:.300}")


def answer(question):
    return "A picture." if isinstance(question, list) else question
"""
ACCEPTED_SUITE = """
dataset: accepted.jsonl
baselines: accepted-baselines
agent: {python: own.py:answer}
checks: {brief: own.py:brief}
"""
ACCEPTED_CASES = [
    {"id": "gone", "input": "gone", "expected": "gone"},
    {"id": "own", "input": "own", "expected": {"brief": True}, "metadata": {"tier": "free"}},
    {
        "id": "picture",
        "input": [{"type": "image_file", "path": "picture.png"}],
        "expected": {"must_mention": ["picture"]},
    },
]

REPLAYED_AGENT = """
import os

import httpx2


def answer(question):
    messages = [
        {"role": "system", "content": "Repeat the question. " * 40},
        {"role": "user", "content": question},
    ]
    body = {"model": "parrot", "messages": messages}
    reply = httpx2.post(os.environ["MODEL_URL"] + "/v1/chat/completions", json=body)
    return reply.json()["choices"][0]["message"]["content"] + os.environ.get("ENDING", "")
"""
REPLAYED_SUITE = """
dataset: replayed.jsonl
baselines: replayed-baselines
agents:
  code: {python: replayed.py:answer}
  prompt: {model: parrot, base_url: "${MODEL_URL}/v1", system: Repeat the question.}
replay: true
"""
REPLAYED_CASES = [
    {"id": "code", "agent": "code", "input": "Größe 返品", "expected": {"regex": "^Größe"}},
    {"id": "prompt", "agent": "prompt", "input": "hello", "expected": "hello"},
    {
        "id": "parts",
        "agent": "code",
        "input": "sorry",
        "expected": {"must_not_mention": ["sorry", "4111"]},
    },
]
TESTS = """
import pytest

from replayed import answer


@pytest.fixture
def longest():
    return 20


@pytest.mark.parametrize("question", ["one", "two"])
def test_it_is_brief(question, longest):
    assert len(answer(question)) <= longest, f"{question!r} got a long answer"
"""
TESTS_SUITE = """
tests: {pytest: [brief_tests.py]}
baselines: tests-baselines
replay: true
"""


def parrot(request):
    return request.last


def unpack(release, folder):
    """A release's project, as its user had it."""
    shutil.copytree(release, folder, dirs_exist_ok=True)
    for hidden, kept in HIDDEN.items():
        (folder / kept).rename(folder / hidden)
    return Project(folder)


def record(project):
    def run(command, code=0, **env):
        result = project.run(*command.split(), env=env)
        assert result.code == code, result

    datasets = ["golden.jsonl", "golden"]
    project.suite(CASES, AGENT, dataset=datasets, match="equals", prompts="prompts.yaml")
    project.write("prompts.yaml", "version: a\nprompts: [{name: b, version: c, resource: b.md}]\n")
    project.write("b.md", "Repeat the question.\n")
    project.write("golden/metadata.yaml", "version: 2.0.0\n")
    project.write("golden/echo/inputs/001-first.txt", "first\n")
    project.write("golden/echo/outputs/001-first.md", "first\n")
    run("golden add --agent echo --scenario second --input second --no-edit --by author")
    run("golden review --approve echo/002-second --by reviewer")
    run("golden add --to golden.jsonl --input third --no-edit --by author")
    run("baseline update --outputs")
    run("run -o runs/pass.json")
    run("run -o runs/fail.json", 1, BROKEN="first")
    run("run -o runs/inconclusive.json", 3, OUTAGE="find")

    project.write("acting.py", ACTING)
    project.write("acting.yaml", ACTING_SUITE)
    project.jsonl("acting.jsonl", ACTING_CASES)
    project.jsonl("log.jsonl", [{"question": "Can I return a coat?", "answer": "Within 30 days."}])
    run("golden import log.jsonl --from logs --to acting.yaml")
    run("baseline update acting.yaml")
    run("run acting.yaml -o runs/acting.json", 1, BROKEN="yes")
    with served(project, "acting.yaml") as viewer:
        failed = json.loads((project / "runs/acting.json").read_text())["run"]
        mark = {"run": failed, "case": "cancel", "trial": 1, "check": "tools", "right": True}
        assert viewer.post("mark", reviewer="reviewer", **mark)[0] == 200

    project.write("own.py", OWN_CHECK)
    project.write("picture.png", b"a picture")
    project.write("accepted.yaml", ACCEPTED_SUITE)
    project.jsonl("accepted.jsonl", ACCEPTED_CASES)
    run("baseline update accepted.yaml --trials 10 --outputs")
    _, own, picture = ACCEPTED_CASES
    stricter = own | {"expected": {"brief": True, "regex": "own"}}
    new = {"id": "new", "input": "new", "expected": "new"}
    project.jsonl("accepted.jsonl", [stricter, picture, new])
    run("accept accepted.yaml --reason Tidied.")

    project.write("replayed.py", REPLAYED_AGENT)
    project.write("replayed.yaml", REPLAYED_SUITE)
    project.jsonl("replayed.jsonl", REPLAYED_CASES)
    project.write("brief_tests.py", TESTS)
    project.write("tests.yaml", TESTS_SUITE)
    with ModelServer(parrot) as server:
        run("baseline update replayed.yaml", MODEL_URL=server.url)
        new = {"id": "new", "agent": "code", "input": "new", "expected": {"regex": "^new"}}
        project.jsonl("replayed.jsonl", [*REPLAYED_CASES, new])
        run("accept replayed.yaml --reason Added.", MODEL_URL=server.url)
        run("run replayed.yaml -o runs/replayed.json", 1, MODEL_URL=server.url, ENDING=" 4111")
        run("baseline update tests.yaml", MODEL_URL=server.url)

    write_csv(project / "issues.csv", issue_rows(24))
    with ModelServer(right_answer) as server:
        options = "--model tiny:1b --strategy zero-shot --n-per-class 2 -o bench.json"
        run(f"bench triage issues.csv {options}", OLLAMA_HOST=server.url)
    with ModelServer(roles()) as server:
        write_project(project, server)
        run("skill run greet --skill polite")
    for name in ("issues.csv", "log.jsonl", "skill-bench.json", ".goldgate/.gitignore"):
        (project / name).unlink()


if __name__ == "__main__":
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name) / "project"
        record(Project(folder))
        for hidden, kept in HIDDEN.items():
            (folder / hidden).rename(folder / kept)
        release = sys.argv[1] if len(sys.argv) > 1 else __version__
        skip = shutil.ignore_patterns("*.lock", "__pycache__", ".pytest_cache")
        shutil.copytree(folder, STORED / release, ignore=skip)
