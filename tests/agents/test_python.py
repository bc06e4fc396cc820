import pytest

from support.planned import cases, is_running, wait_until

ISOLATIONS = pytest.mark.parametrize("isolation", ["thread", "process"])


def trials(project, source, inputs=("hello",), expected=None, **settings):
    expected = expected or {"must_not_mention": ["refund"]}
    rows = [{"id": f"c{n}", "input": each, "expected": expected} for n, each in enumerate(inputs)]
    report = project.suite(rows, source, **settings).json("run")
    return [case["trials"][0] for case in report["cases"]]


@ISOLATIONS
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_the_context_has_the_metadata_and_never_the_expectation(project, kind, isolation):
    source = f"{kind} answer(text, context):\n    return [text, repr(context)]\n"
    rows = [{"id": "a", "input": {"n": 1}, "expected": "hidden", "tier": "gold"}]
    report = project.suite(rows, source, isolation=isolation).json("run")
    trial = report["cases"][0]["trials"][0]
    given, context = trial["output"]
    assert given == {"n": 1} and "hidden" not in context
    assert all(each in context for each in ("case_id='a'", "trial=1", "gold", trial["session_id"]))


@ISOLATIONS
def test_what_an_agent_prints_does_not_spoil_the_json(project, isolation):
    source = """
    import os, subprocess
    print("importing")
    def answer(text):
        print("thinking")
        os.write(1, b"raw")
        subprocess.run(["echo", "child"])
        return "done"
    """
    assert trials(project, source, isolation=isolation)[0]["output"] == "done"


@ISOLATIONS
def test_an_error_fails_the_trial_and_is_never_turned_into_a_pass(project, isolation):
    source = """
    import sys
    def answer(text):
        if text == "exit":
            sys.exit(0)
        if text == "stop":
            raise StopIteration
        return {"none": None, "stream": iter("a"), "large": "x" * 2000}[text]
    """
    inputs = ["raise", "exit", "stop", "none", "stream", "large"]
    found = trials(project, source, inputs, isolation=isolation, max_output_bytes=1000)
    assert [trial["score"] for trial in found] == [0] * 6
    assert found[0]["error"] == "KeyError: 'raise' (agent.py:7)"
    assert "max_output_bytes" in found[5]["error"]


@ISOLATIONS
def test_an_outage_is_ungraded_also_as_the_cause_of_another_error(project, isolation):
    source = """
    import goldgate
    class RateLimitError(Exception): pass
    class HttpError(Exception):
        def __init__(self, status): self.status_code = status
    def answer(text):
        errors = {"own": goldgate.Unavailable(), "rate": RateLimitError()}
        errors |= {"refused": ConnectionRefusedError(), "503": HttpError(503)}
        errors |= {"500": HttpError(500), "404": HttpError(404), "file": FileNotFoundError()}
        raise RuntimeError("the step failed") from errors[text]
    """
    inputs = ["own", "rate", "refused", "503", "500", "404", "file"]
    found = trials(project, source, inputs, isolation=isolation)
    assert [trial["score"] for trial in found] == [None] * 4 + [0] * 3


@pytest.mark.parametrize(
    "source",
    [
        "import time\ndef answer(text):\n    time.sleep(float(text))\n    return 'ok'\n",
        "import asyncio\nasync def answer(t):\n    return await asyncio.sleep(float(t), 'ok')\n",
    ],
)
@ISOLATIONS
def test_a_hung_call_times_out_and_the_run_goes_on(project, source, isolation):
    found = trials(project, source, ["600", "0"], timeout_s=1.5, concurrency=1, isolation=isolation)
    assert [trial["error"] for trial in found] == ["timed out after 1.5 s", None]


def test_an_isolated_agent_is_killed_with_its_children_and_may_crash(project):
    source = """
    import os, subprocess
    from pathlib import Path
    def answer(text):
        if text == "crash":
            os.kill(os.getpid(), 11)
        if text == "hang":
            child = subprocess.Popen(["sleep", "600"])
            Path(__file__).with_name("pids").write_text(f"{os.getpid()} {child.pid}")
            child.wait()
        return "ok"
    """
    inputs = ["crash", "hang", "fine"]
    found = trials(project, source, inputs, isolation="process", timeout_s=2, concurrency=1)
    assert [trial["score"] for trial in found] == [0, 0, 1] and "SIGSEGV" in found[0]["error"]
    pids = [int(pid) for pid in (project / "pids").read_text().split()]
    wait_until(lambda: not any(map(is_running, pids)), 10)


def test_reasoning_is_kept_and_is_not_the_answer(project):
    source = "def answer(text):\n    return '<think>maybe a refund</think>Denied.'\n"
    (trial,) = trials(project, source, expected={"must_mention": ["refund"]})
    assert (trial["score"], trial["output"], trial["reasoning"]) == (0, "Denied.", "maybe a refund")


def test_an_agent_that_changes_its_input_does_not_change_the_next_trials(project):
    source = "def answer(items):\n    items.append(1)\n    return str(len(items))\n"
    rows = [{"input": [0], "expected": "2"}]
    assert project.suite(rows, source).json("run", "--trials", 3)["score"] == 1


@ISOLATIONS
@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("def answr(text): ...\n", "did you mean `answr`"),
        ("def answer(text, more): ...\n", "answer(input, context)"),
        ("x = 1\nimport nowhere\n", "agent.py:2"),
        ("x = 1\ndef answer(:\n", "agent.py:2"),
    ],
)
def test_an_agent_that_cannot_be_loaded_is_refused(project, source, said, isolation):
    project.suite(cases(1), source, isolation=isolation)
    for flags in ([], ["--dry-run"]):
        refusal = project.run("run", *flags)
        assert refusal.code == 2 and said in refusal.err, refusal


def test_cases_go_to_the_agent_that_they_name(project):
    project.write("team/router.py", "from team.words import WORD\ndef route(t):\n    return WORD\n")
    project.write("team/words.py", "WORD = 'routed'\n")
    rows = [
        {"input": "a", "expected": "routed", "agent": "router"},
        {"input": "b", "expected": "b", "agent": "other"},
    ]
    project.suite(rows, agents={"router": {"python": "team.router:route"}})
    assert project.json("run")["counts"]["passed"] == 2


def test_any_folder_any_locale_and_any_text(project):
    text = "café {{ x }} {# y #} ${HOME} $(z) \u2028 \x00 \x1b[31m"
    project.write("mes évals/a b.py", "def answer(text):\n    return text\n")
    project.jsonl("mes évals/golden.jsonl", [{"input": text, "expected": "other"}])
    project.write(
        "mes évals/goldgate.yaml", "dataset: golden.jsonl\nagent: {python: a b.py:answer}"
    )
    env = {"LANG": "C", "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert project.json("run", "mes évals", env=env)["cases"][0]["trials"][0]["output"] == text
    assert project.run("run", "mes évals", env=env).code == 1


def test_a_reply_that_is_nested_too_deep_fails_its_trial(project):
    source = """
    def answer(depth):
        value = "http://user:password@host"
        for _ in range(depth):
            value = [value]
        return value
    """
    found = trials(project, source, [50, 600, 5000])
    assert [trial["score"] for trial in found] == [1, 0, 0]


@pytest.mark.parametrize(
    "body",
    [
        "return 'A refund. End with </think> always.'",
        "return Reply(None)",
        "try:\n        raise ConnectionRefusedError\n    except OSError:\n        return {}['bug']",
    ],
)
def test_what_only_looks_like_no_answer_or_an_outage_fails(project, body):
    source = f"from goldgate import Reply\ndef answer(text):\n    {body}\n"
    project.suite([{"input": "", "expected": {"must_not_mention": ["refund"]}}], source)
    assert project.run("run").code == 1


@pytest.mark.parametrize("indent", ["", "    "], ids=["on import", "in the call"])
def test_an_agent_may_change_the_working_directory(project, indent):
    project.write("work/answer.txt", "here")
    move = f"{indent}os.chdir(os.path.dirname(__file__) + '/work')\n"
    start, end = "def answer(text):\n", "    return open('answer.txt').read()\n"
    source = "import os\n" + (start + move if indent else move + start) + end
    project.suite([{"input": "", "expected": "here"}], source)
    assert project.run("baseline", "update").code == 0
    assert project.json("run", "-o", "report.json")["score"] == 1
    assert project.json("run", "--set", "isolation=process")["score"] == 1
    assert (project / "report.json").exists() and (project / "baselines/current.json").exists()


@pytest.mark.parametrize("environment", [None, "agent.py:shop"])
def test_a_call_that_timed_out_does_not_act_during_a_later_trial(project, environment):
    source = """
        import threading

        later_began, slow_ended = threading.Event(), threading.Event()
        done = []

        def shop():
            yield {}

        def answer(text):
            if text == "slow":
                try:
                    later_began.wait()
                    done.append("refund")
                finally:
                    slow_ended.set()
            later_began.set()
            slow_ended.wait()
            return f"did {done}"
    """
    settings = {"timeout_s": 1, "concurrency": 1, "environment": environment}
    slow, later = trials(project, source, ["slow", "later"], **settings)
    assert (slow["error"], later["output"]) == ("timed out after 1 s", "did []")
