"""Whatever users' code does to its process, the command ends with a verdict."""

import os
import signal
import subprocess
import sys

import pytest

from support.planned import is_running, wait_until

CASES = [{"id": name, "input": name, "expected": name} for name in ("a", "bad", "c", "d")]


def errors(project, *arguments):
    """Each case's error, from a run in which only `bad` may fail."""
    result = project.run("run", "--format", "json", *arguments, timeout=120)
    found = {case["id"]: case["trials"][0]["error"] for case in result.json["cases"]}
    statuses = {case["id"]: case["status"] for case in result.json["cases"]}
    assert (result.code, statuses) == (1, {"a": "pass", "bad": "fail", "c": "pass", "d": "pass"})
    return found


ENDINGS = {
    "a tool exits under gather": (
        """
        import asyncio, sys
        async def tool(text):
            return sys.exit() if text == "bad" else text
        async def answer(text):
            return (await asyncio.gather(tool(text)))[0]
        """,
        "SystemExit",
    ),
    "os._exit": (
        """
        import os, time
        def answer(text):
            time.sleep(0.1)
            return os._exit(0) if text == "bad" else text
        """,
        "exited with 0",
    ),
    "a crash in native code": (
        """
        import ctypes, time
        def answer(text):
            time.sleep(0.1)
            return ctypes.string_at(0) if text == "bad" else text
        """,
        "SIGSEGV",
    ),
}
HANGS = {
    "to_thread": """
        import asyncio, time
        async def answer(text):
            await asyncio.to_thread(time.sleep, 600 if text == "bad" else 0)
            return text
        """,
    "an executor's job": """
        import time
        from concurrent.futures import ThreadPoolExecutor
        def answer(text):
            with ThreadPoolExecutor() as pool:
                pool.submit(time.sleep, 600 if text == "bad" else 0).result()
            return text
        """,
    "a blocked loop that ignores SIGTERM": """
        import signal, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        async def answer(text):
            time.sleep(600 if text == "bad" else 0)
            return text
        """,
    "native code that keeps the interpreter's lock": """
        import ctypes
        def answer(text):
            ctypes.PyDLL(None).sleep(600 if text == "bad" else 0)
            return text
        """,
    "a call that will not be cancelled": """
        import asyncio
        async def answer(text):
            while text == "bad":
                try:
                    await asyncio.sleep(600)
                except asyncio.CancelledError:
                    pass
            return text
        """,
}
AS_ALONE = {
    "a pool of processes": """
        import multiprocessing
        def same(text):
            return text
        def answer(text):
            with multiprocessing.Pool(1) as pool:
                return pool.map(same, [text])[0]
        """,
    "a process that is terminated": """
        import multiprocessing, time
        def answer(text):
            child = multiprocessing.Process(target=time.sleep, args=(600,))
            child.start()
            child.terminate()
            child.join()
            return text if child.exitcode == -15 else child.exitcode
        """,
    "a loop at import": """
        import asyncio
        async def load():
            return {}
        TOOLS = asyncio.run(load())
        async def answer(text):
            return text
        """,
    "a loop in a plain agent": """
        import asyncio
        async def same(text):
            return text
        def answer(text):
            return asyncio.get_event_loop().run_until_complete(same(text))
        """,
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_ending_the_process_fails_that_trial_alone(project, ending):
    source, said = ENDINGS[ending]
    assert said in errors(project.suite(CASES, source))["bad"]


@pytest.mark.parametrize("hang", HANGS)
def test_a_hang_fails_that_trial_alone_and_the_command_ends(project, hang):
    assert errors(project.suite(CASES, HANGS[hang], timeout_s=3))["bad"] == "timed out after 3 s"


@pytest.mark.parametrize("agent", AS_ALONE)
def test_an_agent_works_as_it_does_alone(project, agent):
    result = project.suite(CASES, AS_ALONE[agent], timeout_s=30, concurrency=1).run("run")
    assert result.code == 0, result


def test_a_check_that_ends_the_process_leaves_its_trial_ungraded(project):
    project.write("checks.py", "import os\ndef polite(case, reply, value):\n    os._exit(0)\n")
    project.suite(
        [{"input": "a", "expected": {"polite": 1}}], checks={"polite": "checks.py:polite"}
    )
    result = project.run("run")
    assert result.code == 3, result
    assert "check `polite` could not grade" in result.out


def test_an_import_that_ends_the_process_is_refused(project):
    result = project.suite(CASES, "import os\nos._exit(0)\n").run("run")
    assert (result.code, "exited with 0" in result.err) == (2, True), result


def test_a_base_exception_from_an_async_agent_is_no_verdict(project):
    source = "class Stop(BaseException): ...\nasync def answer(text):\n    raise Stop\n"
    assert project.suite(CASES, source).run("run").code == 3


@pytest.mark.parametrize("line", ["from .tools import same", "from shop.tools import same"])
@pytest.mark.parametrize("has_init", [True, False])
def test_an_agent_in_a_package_loads(project, line, has_init):
    project.write("shop/agent.py", f"{line}\ndef answer(text):\n    return same(text)\n")
    project.write("shop/tools.py", "def same(text):\n    return text\n")
    if has_init:
        project.write("shop/__init__.py", "")
    result = project.suite(CASES, agent={"python": "shop/agent.py:answer"}).run("run")
    assert result.code == 0, result


def test_a_check_sees_the_agents_own_module(project):
    project.write(
        "checks.py", "import agent\ndef saw(case, reply, value):\n    return value in agent.SEEN\n"
    )
    source = (
        "print('loading')\nSEEN = []\ndef answer(text):\n    SEEN.append(text)\n    return text\n"
    )
    project.suite(
        [{"input": "a", "expected": {"saw": "a"}}], source, checks={"saw": "checks.py:saw"}
    )
    result = project.run("run")
    assert (result.code, result.err.count("loading")) == (0, 1), result


def test_breakpoint_stops_in_the_agent(project):
    project.suite(CASES[:1], "def answer(text):\n    breakpoint()\n    return text\n")
    result = project.run("run", stdin="p text * 5\nc\n")
    assert (result.code, "'aaaaa'" in result.err) == (0, True), result


@pytest.mark.parametrize(
    "agent", [{"python": "agent.py:answer"}, {"command": [sys.executable, "agent.py"]}]
)
def test_a_killed_run_leaves_no_agent_behind(project, agent):
    source = """
        import os, pathlib, time
        def answer(text):
            pathlib.Path("pid.log").write_text(str(os.getpid()))
            time.sleep(600)
        if __name__ == "__main__":
            answer("")
    """
    run = project.suite(CASES[:1], source, agent=agent).start("run")
    wait_until(lambda: (project / "pid.log").exists() and (project / "pid.log").read_text())
    pid = int((project / "pid.log").read_text())
    run.send_signal(signal.SIGKILL)
    run.wait()
    try:
        wait_until(lambda: not is_running(pid), 30)
    finally:
        if is_running(pid):
            os.kill(pid, signal.SIGKILL)
        run.communicate()


def two_suites(project):
    """Each has its own `prompts.py`, and only the first is right."""
    for name, word in (("one", "right"), ("two", "wrong")):
        project.write(f"{name}/prompts.py", f"WORD = {word!r}\n")
        project.write(
            f"{name}/agent.py", "def answer(text):\n    import prompts\n    return prompts.WORD\n"
        )
        project.jsonl(f"{name}/golden.jsonl", [{"id": "a", "input": "?", "expected": "right"}])
        project.write(
            f"{name}/goldgate.yaml", "dataset: golden.jsonl\nagent: {python: agent.py:answer}\n"
        )


def python(project, *arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=project.folder, capture_output=True, text=True)


def test_two_suites_in_one_program_keep_their_own_modules(project):
    two_suites(project)
    script = "from goldgate import run_suite\n"
    script += "print(*(run_suite(s).verdict for s in ('one', 'two', 'one')))"
    assert python(project, "-c", script).stdout == "pass fail pass\n"


def test_two_suites_under_pytest_keep_their_own_modules(project):
    two_suites(project)
    assert "2 failed, 2 passed" in python(project, "-m", "pytest").stdout


def test_several_suites_run_apart_and_the_worst_verdict_decides(project):
    two_suites(project)
    result = project.run("run", "one", "two", "--format", "json")
    assert (result.code, [each["verdict"] for each in result.json["suites"]]) == (
        1,
        ["pass", "fail"],
    )
    project.write("two/agent.py", "import missing\n")
    result = project.run("run", "two", "one", "--format", "json")
    assert (result.code, [each["verdict"] for each in result.json["suites"]]) == (2, ["pass"])


def test_a_callers_mock_reaches_the_agent(project):
    project.write("provider.py", "def ask(text):\n    raise SystemError('a paid call')\n")
    project.suite(CASES, "import provider\ndef answer(text):\n    return provider.ask(text)\n")
    script = """
from unittest.mock import patch
from goldgate import run_suite
for _ in range(2):
    with patch("provider.ask", str):
        print(run_suite(".").verdict)
"""
    assert python(project, "-c", script).stdout == "pass\npass\n"


def test_setup_plan_calls_no_agent(planned):
    assert python(planned.setup(2), "-m", "pytest", "--setup-plan").returncode == 0
    assert not planned.calls()
