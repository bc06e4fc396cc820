"""Write what this release stores into tests/release/stored/, for every later release to open.

PYTHONPATH=tests python -m support.stored_project [NAME]

The folder is named after the version, unless NAME tells it from an earlier format of that version.
"""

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

    write_csv(project / "issues.csv", issue_rows(24))
    with ModelServer(right_answer) as server:
        options = "--model tiny:1b --strategy zero-shot --n-per-class 2 -o bench.json"
        run(f"bench triage issues.csv {options}", OLLAMA_HOST=server.url)
    with ModelServer(roles()) as server:
        write_project(project, server)
        run("skill run greet --skill polite")
    for name in ("issues.csv", "skill-bench.json", ".goldgate/.gitignore"):
        (project / name).unlink()


if __name__ == "__main__":
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name) / "project"
        record(Project(folder))
        for hidden, kept in HIDDEN.items():
            (folder / hidden).rename(folder / kept)
        shutil.copytree(
            folder, STORED / [*sys.argv, __version__][1], ignore=shutil.ignore_patterns("*.lock")
        )
