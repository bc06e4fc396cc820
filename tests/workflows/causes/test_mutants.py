"""`goldgate golden coverage --mutate`."""

import shlex
import sys

import pytest

from goldgate.workflows.causes.rules import rules_of
from support.history import AGENT, PROMPT, TOPICS, case, start, untouched
from support.model_server import ModelServer

MUTATE = ("golden", "coverage", "--mutate", "prompt.md")


def test_the_rules_that_no_case_misses_outside_git(project, tmp_path_factory):
    calls = tmp_path_factory.mktemp("outside") / "calls"
    cases = [*map(case, [*TOPICS, *(f"sing{n}" for n in range(12))])]
    prompt = f"# Rules\n\n{PROMPT}- Never swear.\n- " + " ".join(
        f"- Always sing{n}." for n in range(12)
    )
    project.suite(cases, AGENT).write("prompt.md", prompt.replace("\n", "\r\n").encode())
    with untouched(project):
        done = project.run(*MUTATE, "--check", "--format", "json", env={"CALLS": str(calls)})
    mutants = done.json["mutants"]
    assert done.code == 1
    assert [(each["line"], each["caught"], each["cases"]) for each in mutants] == [
        (3, True, ["greet"]),
        (4, True, ["refund"]),
        (5, True, ["escalate"]),
        (6, False, []),
        (7, True, ["sing0"]),
    ]
    # Only the whole prompt, and the mutant that no case catches, meet every case.
    assert calls.read_text().split().count("sing7") == 2
    assert project.run("report").code == 2
    _, *words = shlex.split(mutants[3]["command"])
    assert project.run(*words, "--no-edit", "--by", "test").code == 0
    assert "Guards prompt.md:6: - Never swear." in (project / "golden.jsonl").read_text()


def test_a_flaky_case_catches_nothing_and_a_stop_decides_nothing(project):
    source = """
        def answer(text, context):
            return "no idea" if text == "greet" and context.trial % 3 == 2 else "done"
    """
    start(project, source)
    stopped = project.run(*MUTATE, "--max-calls", 5, "--format", "json")
    assert (stopped.code, [each["caught"] for each in stopped.json["mutants"]]) == (3, [None] * 3)
    done = project.run(*MUTATE, "--resume")
    assert done.code == 0 and "3 of 3 rules can go with no case failing" in done.out
    assert "Does the agent read this file?" in done.out


def test_an_ignored_prompt_in_a_linked_folder_is_not_written_through(project):
    project.write(".gitignore", "private/\n")
    project.write("private/prompt.md", PROMPT)
    project.write("private/pyvenv.cfg", "")
    source = AGENT.replace('with_name("prompt.md")', 'parent.joinpath("private/prompt.md")')
    project.suite([case("refund")], source).commit()
    with untouched(project):
        found = project.json("golden", "coverage", "--mutate", "private/prompt.md")
    assert [each["caught"] for each in found["mutants"]] == [False, True, False]


def test_what_counts_as_a_rule():
    wrapped = "Offer a refund only where the order is under thirty days old and the\ncustomer asks."
    prompt = (
        '## Style\n<rules>\nBe brief, e.g. One line. Ask Dr. Lee. Say "Hi. Welcome." first.\n'
        f"{wrapped}\n---\n1. No jokes. None.\n   Not even puns.\n"
        "use metric\nuse euros\n```\na\n\nb\n```\n"
    )
    rules = [*rules_of(prompt)]
    assert [(rule.line, rule.text) for rule in rules] == [
        (3, "Be brief, e.g. One line."),
        (3, "Ask Dr. Lee."),
        (3, 'Say "Hi. Welcome." first.'),
        (4, wrapped.replace("\n", " ")),
        (7, "1. No jokes. None. Not even puns."),
        (9, "use metric"),
        (10, "use euros"),
        (11, "``` a b ```"),
    ]
    assert "Ask Dr. Lee.\nOffer" in prompt[: rules[2].start] + prompt[rules[2].end :]


def test_in_the_suite_file_only_the_prompt_is_mutated(project):
    with ModelServer(lambda asked: "done" if "Always greet" in asked.text else "no") as server:
        project.suite([case("greet")], AGENT).write(
            "goldgate.yaml",
            f"""
            dataset: golden.jsonl
            agent:
              model: openai/scripted
              base_url: {server.url}/v1
              system: |
                You are a clerk. Be kind.
                - Always greet.
              prompt: "Be brief. Answer {{{{input}}}}"
            """,
        )
        found = project.json("golden", "coverage", "--mutate", "goldgate.yaml")
    assert [(each["line"], each["text"], each["caught"]) for each in found["mutants"]][:4] == [
        (6, "You are a clerk.", False),
        (6, "Be kind.", False),
        (7, "- Always greet.", True),
        (8, "Be brief.", False),
    ]


@pytest.mark.parametrize("kind", ["python", "command"])
def test_a_mutant_that_cannot_run_is_not_judged(project, kind):
    source = """
        assert "refund" in open("prompt.md").read(), "the prompt is cut"
        def answer(text):
            return "done"
        print("done")
    """
    agents = {"python": "agent.py:answer", "command": [sys.executable, "agent.py"]}
    project.suite([case("greet")], source, agent={kind: agents[kind]})
    project.write("prompt.md", "- Always refund.\n")
    done = project.run(*MUTATE, "--check", "--format", "json")
    (mutant,) = done.json["mutants"]
    assert (done.code, mutant["caught"]) == (3, None)
    assert "the prompt is cut" in mutant["problem"]


def test_a_crash_on_one_case_alone_is_that_cases_catch(project):
    source = """
        def answer(text):
            assert text == "greet" or "refund" in open("prompt.md").read()
            return "done"
    """
    project.suite([case("greet"), case("refund")], source).write("prompt.md", "- Always refund.\n")
    (mutant,) = project.json(*MUTATE)["mutants"]
    assert (mutant["caught"], mutant["cases"]) == (True, ["refund"])
