"""`run --control`, and what it takes to run another version faithfully."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from goldgate.sandbox.confinement import find_bubblewrap
from support.history import (
    AGENT,
    PROMPT,
    TOPICS,
    case,
    change,
    record_baseline,
    start,
    untouched,
)
from support.http_service import HttpService
from support.project import Project

MOVED = {"PROVIDER_FORGETS": "greet"}


def control(project, *arguments, env=None):
    with untouched(project):
        done = project.run("run", "--control", *arguments, "--format", "json", env=env)
    lists = {key: value for key, value in (done.json["control"] or {}).items() if value}
    lists.pop("commit", None)
    return done.code, lists, " ".join([*done.json["warnings"], *done.json["notes"]])


def break_refunds(project, prompt="prompt.md"):
    change(project, prompt, "Always refund", "Never refund")


def test_your_change_or_the_old_code_fails_too(project, tmp_path_factory):
    calls = tmp_path_factory.mktemp("outside") / "calls"
    commit = start(project)
    assert control(project, env={"CALLS": str(calls)})[:2] == (0, {})
    assert len(calls.read_text().splitlines()) == len(TOPICS)

    assert control(project, env=MOVED)[:2] == (3, {"both": ["greet"]})
    latest = project.json("report")
    assert (latest["verdict"], latest["control"]["commit"]) == ("inconclusive", commit)

    break_refunds(project)
    calls.write_text("")
    found = control(project, env=MOVED | {"CALLS": str(calls)})
    assert found[:2] == (1, {"change": ["refund"], "both": ["greet"]})
    made = [line.split() for line in calls.read_text().splitlines()]
    is_old = [place != str(project.folder) for topic, place in made if topic == "refund"]
    assert is_old[-4:] == [True, False, True, False]
    assert [topic for topic, _ in made].count("escalate") == 1
    assert not any(Path(place).exists() for _, place in made if place != str(project.folder))

    stopped = control(project, "--max-calls", len(made) - 3, env=MOVED)
    assert stopped[0] == 1 and "add --resume" in stopped[2] and "both" not in stopped[1]
    assert control(project, "--resume", env=MOVED)[:2] == found[:2]


def test_what_must_never_fail_is_not_excused(project):
    start(project, gate={"never_fail": ["must_mention"]})
    assert control(project, env=MOVED)[:2] == (1, {"both": ["greet"]})


def test_a_drop_that_the_suspects_do_not_account_for_stands(project):
    check = "\n    def half(case, reply, value):\n        return ('done' in reply.text) / 2\n"
    partly = {"id": "partly", "input": "refund", "expected": {"half": True}}
    project.suite([case("greet"), partly], AGENT + check, checks={"half": "agent.py:half"})
    project.write("prompt.md", PROMPT)
    record_baseline(project)
    break_refunds(project)  # It lowers the score of a case that failed already.
    assert control(project, env=MOVED)[:2] == (1, {"both": ["greet"]})


def test_a_known_failure_is_judged_by_the_part_that_it_lost(project):
    partly = {"id": "partly", "input": "refund", "expected": {"must_mention": ["done", "zz"]}}
    project.suite([case("greet"), partly], AGENT).write("prompt.md", PROMPT)
    record_baseline(project)
    assert control(project, env={"PROVIDER_FORGETS": "refund"})[:2] == (3, {"both": ["partly"]})
    break_refunds(project)
    assert control(project)[:2] == (1, {"change": ["partly"]})


def test_the_old_code_is_graded_by_todays_checks(project):
    check = "\n    def polite(case, reply, value):\n        return 'done' in reply.text\n"
    start(project, AGENT + check, checks={"polite": "agent.py:polite"}, expected={"polite": True})
    change(project, "agent.py", "'done' in", "'please' in")
    code, lists, said = control(project)
    assert (code, lists) == (1, {"unclear": TOPICS})
    assert f"The old code fails {', '.join(TOPICS)} too" in said


def test_a_baseline_whose_code_cannot_be_had_excuses_nothing(project, tmp_path_factory):
    good = start(project)
    project.write("later.py", "")
    project.commit()
    clone = Project(tmp_path_factory.mktemp("clone"))
    clone.git("clone", "-q", "--depth", "1", project.folder.as_uri(), ".")
    code, lists, said = control(clone, env=MOVED)
    assert (code, lists) == (1, {"unclear": ["greet"]}) and "git fetch --unshallow" in said

    clone.git("fetch", "-q", "--unshallow")
    change(clone, "baselines/current.json", good, "f" * 40)
    assert control(clone, env=MOVED)[0] == 3  # The commit that added the baseline has its code.

    project.write("scratch.py", "")
    project.run("baseline", "update")
    code, _, said = control(project, env=MOVED)
    assert code == 1 and "dirty tree" in said
    assert control(project, "--control-ref", good, env=MOVED)[0] == 3
    assert project.run("run", "--control-ref", "nowhere").code == 2


@pytest.mark.parametrize("changed", ["requirements.txt", ".env"])
def test_a_change_that_the_control_cannot_see_is_not_excused(project, changed):
    project.write(".gitignore", ".env\n")
    project.write(".env", "PROVIDER_FORGETS=nothing\n")
    start(project, env_file=".env")
    project.write(changed, "PROVIDER_FORGETS=greet\n")
    code, lists, said = control(project, env=MOVED)
    assert (code, lists) == (1, {"unclear": ["greet"]}) and "cannot see a change in" in said


def test_old_code_that_crashes_in_its_own_way_is_not_failing_too(project):
    start(
        project,
        AGENT.replace("if log", "os.environ['OLD_KEY']\n        if log"),
        env={"OLD_KEY": "1"},
    )
    change(project, "agent.py", "os.environ['OLD_KEY']", "pass")
    break_refunds(project)
    code, lists, said = control(project)
    assert (code, lists) == (1, {"unclear": ["refund"]}) and "KeyError: 'OLD_KEY'" in said


LIBRARY = """
    from pathlib import Path

    def answer(text):
        assert Path(".env").read_text() and Path("data/index.bin").exists()
        Path("data/index.bin").write_text("rebuilt")
        return "done" if f"- Always {text}." in RULES else "no idea"

    RULES = '''%s'''
"""
EDITABLE_HOOK = """
    import sys
    from importlib.util import spec_from_file_location

    class Finder:
        def find_spec(name, path=None, target=None):
            if name == "shop":
                return spec_from_file_location(name, %r)

    sys.meta_path.append(Finder)
"""


def packaged(project, install):
    """A package under src/, an ignored virtual environment that has it, and ignored data."""
    project.write(".gitignore", ".env\n.venv\ndata/\n")
    project.write(".env", "KEY=1\n")
    project.write("data/index.bin", "rebuilt")
    module = project.write("src/shop/__init__.py", LIBRARY % PROMPT.replace("\n", " "))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    (site,) = project.folder.glob(".venv/lib/*/site-packages")
    if install == "path":
        (site / "shop.pth").write_text(f"{project / 'src'}\n")
    elif install == "hook":
        project.write(site / "shop_finder.py", EDITABLE_HOOK % str(module))
        (site / "shop.pth").write_text("import shop_finder\n")
    else:
        (site / "shop.py").unlink(missing_ok=True)
        project.write(site / "shop/__init__.py", module.read_bytes())
    return site


@pytest.mark.parametrize("install", ["path", "hook", "copy"])
def test_a_command_in_a_virtual_environment_never_runs_todays_package(project, install):
    site = packaged(project, install)
    program = "import shop; print(shop.answer(input()))"
    start(project, agent={"command": [".venv/bin/python", "-c", program]})
    break_refunds(project, "src/shop/__init__.py")
    if install == "copy":
        break_refunds(project, site / "shop/__init__.py")
    done = project.json("run", "--control")
    if install == "copy":
        assert done["verdict"] == "fail" and "pip install -e" in done["warnings"][0]
    else:
        assert done["control"]["change"] == ["refund"]


@pytest.mark.parametrize(("install", "sandbox"), [("path", False), ("copy", True)])
def test_an_isolated_or_sandboxed_python_never_runs_todays_package(project, install, sandbox):
    if sandbox and not find_bubblewrap()[0]:
        pytest.skip("bubblewrap is not usable here")
    site = packaged(project, install)
    project.write("repo/.env", "KEY=1\n")
    project.write("repo/data/index.bin", "rebuilt")
    project.write("repo/README", "")
    program = "import shop; print(shop.answer(input()))"
    agent = {"command": [".venv/bin/python", "-I", "-c", program]}
    start(project, agent=agent, workspace={"folder": "repo", "sandbox": sandbox})
    break_refunds(project, "src/shop/__init__.py")
    if install == "copy":
        break_refunds(project, site / "shop/__init__.py")
    done = project.json("run", "--control")
    assert done["verdict"] == "fail"
    if install == "copy":
        assert "pip install -e" in done["warnings"][0]
    else:
        assert done["control"]["change"] == ["refund"]


def test_a_python_agent_that_is_installed_in_editable_mode(project):
    packaged(project, "path")
    env = {"PYTHONPATH": os.pathsep.join([str(project / "src"), os.environ.get("PYTHONPATH", "")])}
    start(project, agent={"python": "shop:answer", "isolation": "process"}, env=env, concurrency=1)
    break_refunds(project, "src/shop/__init__.py")
    assert project.json("run", "--control", env=env)["control"]["change"] == ["refund"]


@pytest.mark.parametrize("how", ["absolute path", "ignored build"])
def test_todays_files_are_refused_under_an_old_commits_name(project, how):
    if how == "absolute path":
        start(
            project, AGENT.replace("Path(__file__).with_name(", f"Path({str(project.folder)!r}, ")
        )
    else:
        project.write(".gitignore", "agent.py\n")
        start(project)
    break_refunds(project)
    code, lists, said = control(project)
    assert (code, lists) == (1, {"unclear": ["refund"]})
    assert ("reads today's prompt.md" if how == "absolute path" else "git ignores") in said


def test_a_suite_in_python_in_a_subfolder(project):
    project.write("evals/agent.py", AGENT)
    project.write("evals/prompt.md", PROMPT)
    project.write(
        "evals/suites.py",
        f"""
        from agent import answer
        from goldgate import Suite
        suite = Suite.of(cases={[*map(case, TOPICS)]}, agent=answer, folder="evals")
        """,
    )
    project.commit()
    assert project.run("baseline", "update", "evals/suites.py:suite").code == 0
    break_refunds(project, "evals/prompt.md")
    assert control(project, "evals/suites.py:suite")[:2] == (1, {"change": ["refund"]})


def test_a_kill_leaves_nothing_behind(project, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    hang = f"if {str(scratch)!r} in __file__: Path('waiting').touch(); __import__('time').sleep(60)"
    start(project, AGENT.replace("if log", f"{hang}\n        if log"))
    break_refunds(project)

    def wait_until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    with untouched(project):
        running = project.start("run", "--control", env={"TMPDIR": str(scratch)})
        wait_until(lambda: any(scratch.rglob("waiting")))
        running.kill()
        running.communicate()
        wait_until(lambda: not any(scratch.iterdir()))
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_a_deployed_service_that_fails_both_sides_is_not_excused(project):
    with HttpService({"/chat": {"text": "done"}}) as service:
        start(project, agent={"http": {"url": f"{service.url}/chat", "output": "text"}})
        service.routes["/chat"] = {"text": "no idea"}
        code, lists, said = control(project)
    assert (code, lists) == (1, {"unclear": TOPICS})
    assert "cannot see a change in the deployed service" in said
    assert "cannot see or run another version" in project.run("blame").err


@pytest.mark.parametrize(
    ("new", "fault"), [("{}[text]", "KeyError"), ("'secret'", "must_not_mention")]
)
def test_a_failure_of_another_kind_than_the_old_codes_is_not_excused(project, new, fault):
    start(project, expected={"must_not_mention": ["secret"]})
    change(project, "agent.py", 'return "no idea"', f"return {new}")
    code, lists, said = control(project, env=MOVED)
    assert (code, lists) == (1, {"unclear": ["greet"]})
    assert f"only today's code fails with {fault}" in said


def test_a_new_case_that_never_passed_is_not_put_down_to_the_provider(project):
    start(project)
    project.suite([*map(case, [*TOPICS, "thank"])], AGENT)
    code, lists, said = control(project)
    assert (code, lists) == (1, {"unclear": ["thank"]})
    assert "not known to have ever passed" in said


def test_an_ignored_prompt_that_has_changed_is_not_excused(project):
    project.write(".gitignore", "prompt.md\n")
    start(project)
    break_refunds(project)
    code, lists, said = control(project)
    assert (code, lists) == (1, {"unclear": ["refund"]}) and "prompt.md, which git ignores" in said


def test_todays_suite_file_does_not_stand_in_for_a_renamed_one(project):
    start(project, agent={"command": ["echo", "done"]})
    project.git("mv", "goldgate.yaml", "evals.yaml")
    change(project, "evals.yaml", "done", "nope")
    code, lists, said = control(project, "evals.yaml")
    assert (code, lists) == (1, {"unclear": TOPICS}) and "has no evals.yaml" in said
    change(project, "evals.yaml", "nope", "done")
    project.commit()
    change(project, "evals.yaml", "done", "nope")
    assert control(project, "evals.yaml")[:2] == (1, {"change": TOPICS})
