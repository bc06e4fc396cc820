"""A run replays the cases that a change did not touch, and makes the others live."""

import json
import re
import shutil
import sys
import warnings

import pytest

from goldgate import InputError, accept, run_suite, update_baseline
from support.model_server import ModelServer, Say
from support.project import Project
from support.replayed import SHOP, change, shop_cases, shop_model, variables

AGENT = """
import json, os, pathlib, random, time
import httpx

key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
client = httpx.Client(headers=key, verify=False)  # Loading certificates is slow.

def ask(messages):
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    tools = [{"type": "function", "function": {"name": n}} for n in ("order_status", "refund")]
    body = {"model": "scripted", "messages": messages, "tools": tools}
    reply = client.post(url, json=body).json()
    return reply["choices"][0]["message"]

def answer(text):
    shop = json.loads(pathlib.Path(__file__).with_name("shop.json").read_text())
    prompt = shop["prompt"].replace("NOW", str(time.time_ns()))
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": text}]
    while (message := ask(messages)).get("tool_calls"):
        call = message["tool_calls"][0]
        order = json.loads(call["function"]["arguments"])["order"]
        name = call["function"]["name"]
        if name == "refund" and "service" in shop:
            client.post(shop["service"], json={"model": "refund", "messages": []})
        result = f"{order} is {shop[name]}"
        messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": result}]
    if random.random() < shop.get("slips", 0):
        return "Sorry."
    if shop["shouts"] and shop.get("if", "") in message["content"]:
        return message["content"].upper()
    return message["content"]
"""
REFUNDS = ["order-0", "order-4"]


def write_shop(project, cases=None, **settings):
    if not (project / "shop.json").exists():
        change(project, **SHOP)
    project.suite(cases or shop_cases(8), AGENT, **{"replay": True} | settings)


def record(project, server, trials=3):
    """Record a baseline, and return its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        update_baseline(project.folder, trials=trials)
    server.requests.clear()
    return " ".join(str(each.message) for each in caught if each.category is UserWarning)


@pytest.fixture(scope="module")
def recorded_once(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("recorded"))
    write_shop(project)
    with ModelServer(shop_model) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in variables(server).items():
            patch.setenv(name, value)
        assert record(project, server) == ""
    return project


@pytest.fixture
def recorded(project, server, recorded_once):
    shutil.copytree(recorded_once.folder, project.folder, dirs_exist_ok=True)
    return project


def touched(report):
    return [each.case for each in report.replay.touched]


def recordings(project):
    return sorted((project / "baselines/recordings").rglob("*.json*"))


def test_an_untouched_run_spends_nothing_and_says_so(recorded, server):
    report = run_suite(recorded.folder, max_calls=0)
    assert report.reasons == ["no regression against baseline 1.0.0", "8 of 8 cases replayed"]
    assert (report.verdict, server.requests, report.counts.agent_calls) == ("pass", [], 0)
    assert (report.usage, report.sensitivity) == (None, None)
    assert (report.replay.replayed_calls, report.replay.live_calls) == (8 * 3 * 2, 0)

    live = run_suite(recorded.folder, live=True)
    assert (live.replay, live.counts.agent_calls, len(server.requests)) == (None, 8, 16)
    assert live.reasons == ["no regression against baseline 1.0.0"]


def test_one_reply_that_is_mishandled_fails_the_build_with_no_call(project, server):
    endings = iter(range(10**6))

    def varied(request):
        said = shop_model(request)
        if "A-1 " in said.text and next(endings) == 1:
            return Say(said.text + " Goodbye.")
        return said

    server.steps = [varied]
    write_shop(project)
    record(project, server)
    project.commit()
    change(project, **{"shouts": True, "if": "Goodbye"})
    result = project.run("run", "--control", "-o", "out.xml")
    assert (result.code, server.requests) == (1, [])
    assert "broken: passed 2 of 3 trials (baseline: 3 of 3)" in result.out
    assert "no provider has a part" in " ".join(result.out.split())
    assert "--only id=order-1 --baseline current" in result.out
    assert (project / "out.xml").read_text().count("<failure") == 2

    assert project.json("regrade")["baseline"]["broken"] == ["order-1"]
    culprit = project.json("blame")
    assert [each["cases"] for each in culprit["culprits"]] == [["order-1"]]
    assert (culprit["agent_calls"], server.requests) == (0, [])


def test_a_replay_shows_a_known_failure_that_loses_another_part(project, server):
    cases = shop_cases(2)
    cases[1]["expected"] = {"regex": ["never said", "shipped"]}
    write_shop(project, cases)
    record(project, server)
    assert run_suite(project.folder).verdict == "pass"
    change(project, **{"shouts": True, "if": "A-1 "})
    report = run_suite(project.folder)
    assert (report.verdict, report.baseline.broken, server.requests) == ("fail", ["order-1"], [])


def test_only_the_touched_cases_count_as_calls(recorded, server):
    change(recorded, refund="refunded in full")
    forecast = recorded.json("run", "--dry-run")
    assert (forecast["usual_calls"], forecast["replayed"], server.requests) == (2, 6, [])

    stopped = run_suite(recorded.folder, max_calls=1, concurrency=1)
    assert (stopped.verdict, len(server.requests)) == ("inconclusive", 2)
    with pytest.raises(InputError, match="--live"):
        run_suite(recorded.folder, resume=True, live=True)
    report = run_suite(recorded.folder, resume=True)
    assert (report.verdict, touched(report), len(server.requests)) == ("pass", REFUNDS, 4)
    assert (report.counts.agent_calls, report.usage.input_tokens) == (2, 40)
    assert re.search(r"^\+.*A-0 is refunded in full", report.replay.touched[0].diff, re.M)
    assert [len(case.trials) for case in report.cases][:2] == [1, 3]


def test_with_no_key_only_the_touched_cases_are_ungraded(recorded, server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    change(recorded, refund="refunded in full")
    report = recorded.json("run")
    assert [case["id"] for case in report["cases"] if case["status"] == "ungraded"] == REFUNDS
    assert (report["verdict"], report["counts"]["passed"]) == ("inconclusive", 6)
    assert server.requests == []


def test_an_agent_whose_own_code_is_random_goes_live(recorded, server):
    change(recorded, slips=0.5)
    report = run_suite(recorded.folder)
    # A case escapes only if its replays all pass, or one fails ten times over.
    assert len(report.replay.touched) >= 2
    assert all("results that vary" in each.why for each in report.replay.touched)
    assert "results that vary" in record(recorded, server)


def test_a_varying_text_is_named_and_ignoring_it_must_be_accepted(project, server):
    change(project, **SHOP | {"prompt": "The time is NOW today."})
    write_shop(project)
    warning = record(project, server)
    assert "8 cases (order-0, " in warning
    assert len(touched(run_suite(project.folder))) == 8

    pattern = re.search(r"replay: \{ignore: \['(.*)'\]\}", warning)[1]
    write_shop(project, replay={"ignore": [pattern]})
    server.requests.clear()
    report = run_suite(project.folder)
    assert (report.verdict, touched(report)) == ("inconclusive", [])
    assert "replay.ignore" in report.reasons[0]
    accept(project.folder)
    assert (run_suite(project.folder).verdict, server.requests) == ("pass", [])


def test_a_damaged_missing_or_foreign_recording_means_live(recorded):
    files = [path for path in recordings(recorded) if path.suffix == ".jsonl"]
    files[0].write_text(files[0].read_text().replace("Order A-0", "ORDER A-0"))
    files[1].unlink()
    shutil.copy(files[3], files[2])
    files[4].write_bytes(files[4].read_bytes().replace(b"\n", b"\r\n"))
    report = run_suite(recorded.folder)
    assert (report.verdict, touched(report)) == ("pass", ["order-0", "order-1", "order-2"])


def test_a_branch_cannot_swap_the_recordings_that_it_is_held_to(recorded, server):
    recorded.commit()
    change(recorded, refund="refunded in full")
    before = recordings(recorded)
    record(recorded, server)
    assert not any(path.exists() for path in before if "order-0" in path.name)
    assert len([path for path in recordings(recorded) if path.suffix == ".jsonl"]) == 8
    assert touched(run_suite(recorded.folder)) == []
    assert touched(run_suite(recorded.folder, baseline="git:HEAD")) == REFUNDS


def test_branches_that_accept_cases_merge_and_replay(recorded, server):
    recorded.commit()
    recorded.git("branch", "start")
    for branch, cases in (("one", ["order-1", "order-3"]), ("two", ["order-2", "order-3"])):
        recorded.git("checkout", "-b", branch, "start")
        accept(recorded.folder, cases=cases, trials=2)
        recorded.commit()
    recorded.git("merge", "one", "-m", "Merge")
    report = run_suite(recorded.folder)
    assert (report.verdict, touched(report)) == ("pass", [])
    assert [len(case.trials) for case in report.cases][:5] == [3, 2, 2, 2, 3]


def test_a_new_check_is_accepted_from_the_recordings(recorded, server):
    cases = shop_cases(9)
    for case in cases:
        case["expected"]["must_mention"] = ["order"]
    write_shop(recorded, cases)
    accept(recorded.folder, trials=3)
    assert len(server.requests) == 3 * 2  # Only the ninth case is new.
    change(recorded, shouts=True)
    report = run_suite(recorded.folder)
    assert (touched(report), len(report.baseline.broken)) == ([], 9)


def test_an_acceptance_that_makes_no_call_needs_no_key(recorded, server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    cases = shop_cases(7)
    cases[0]["expected"]["must_mention"] = ["order"]
    write_shop(recorded, cases)
    assert recorded.run("accept", "--trials", 3).code == 0
    assert (recorded.json("run")["verdict"], server.requests) == ("pass", [])


def test_accepting_a_check_does_not_record_a_regression_as_the_norm(recorded):
    cases = shop_cases(8)
    cases[0]["expected"]["must_mention"] = ["order"]
    write_shop(recorded, cases)
    change(recorded, refund="denied")
    with pytest.warns(UserWarning, match="order-0"):
        accept(recorded.folder, trials=3)
    assert run_suite(recorded.folder).baseline.broken == REFUNDS


def test_replayed_trials_are_no_fresh_evidence(recorded, server):
    report = run_suite(recorded.folder)
    with pytest.raises(InputError, match="no fresh evidence"):
        update_baseline(recorded.folder, from_run=report)
    assert recorded.run("baseline", "extend", "--from-run", report.run).code == 2
    check = recorded.json("history", "--check")
    assert (check["verdict"], check["runs"]) == ("inconclusive", [])

    assert recorded.run("baseline", "extend", "--trials", 1).code == 0
    assert len(server.requests) == 8 * 2
    report = run_suite(recorded.folder)
    assert (report.verdict, touched(report)) == ("pass", [])


def test_an_interrupted_baseline_keeps_the_calls_that_it_paid_for(project, server):
    write_shop(project)
    assert project.run("baseline", "update", "--trials", 2, "--max-calls", 5).code == 3
    assert project.run("baseline", "update", "--resume").code == 0
    assert len(server.requests) == 8 * 2 * 2
    assert touched(run_suite(project.folder)) == []


def test_a_service_is_reached_once_for_each_trial_until_it_is_recorded(project, server):
    with ModelServer() as service:
        host = service.url.removeprefix("http://")
        change(project, **SHOP, service=f"{service.url}/refunds")
        write_shop(project)
        assert host in record(project, server)
        assert len(service.requests) == 2 * 3
        result = project.run("run")
        assert f"replay: {{hosts: ['{host}']}}" in result.out
        assert len(service.requests) == 2 * 3 + 2

        write_shop(project, replay={"hosts": [host]})
        assert record(project, server) == ""
        service.requests.clear()
        change(project, prompt="You help.")
        report = run_suite(project.folder)
        assert (report.verdict, len(touched(report)), service.requests) == ("pass", 8, [])


def test_a_mutant_runs_live_only_on_the_cases_that_it_touches(project, server):
    change(project, **SHOP)
    project.write("refunds.txt", "Refund at once.\n")
    rules = 'pathlib.Path(__file__).with_name("refunds.txt").read_text()'
    source = AGENT.replace(
        "    messages = [", f"    prompt += {rules} * ('Refund' in text)\n    messages = ["
    )
    project.suite(shop_cases(8), source, replay=True)
    record(project, server)
    project.commit()
    result = project.json("golden", "coverage", "--mutate", "refunds.txt")
    assert json.dumps(result).count('"caught": false') == 1
    assert len(server.requests) == len(REFUNDS) * 2


def test_pytest_replays_unless_it_is_told_not_to(recorded, server):
    plugin = Project(recorded.folder, [sys.executable, "-m", "pytest", "-q", "-p", "no:xdist"])
    assert (plugin.run().code, server.requests) == (0, [])
    assert (plugin.run("--goldgate-live").code, len(server.requests)) == (0, 16)


def test_recordings_hold_no_key_and_each_long_message_once(project, server):
    prompt = "You help the customers of a shop, and you never promise what a tool did not say. " * 2
    change(project, **SHOP | {"prompt": prompt})
    write_shop(project)
    record(project, server)
    text = "".join(path.read_text() for path in recordings(project))
    assert (text.count(prompt), text.count("Where is order A-1?")) == (1, 1)
    assert "test-key" not in text
    assert "authorization" not in text.lower()
    assert touched(run_suite(project.folder)) == []


def test_the_model_starter_replays_its_agent_and_a_judge(project, server):
    assert project.run("init", "--agent", "model").code == 0
    project.write("golden.yaml", "- {id: hello, input: Hello, expected: {rubric: It greets.}}\n")
    with (project / "goldgate.yaml").open("a") as suite:
        suite.write("judge: {model: openai/judge}\n")

    def model(request):
        if request.body["model"] == "judge":
            return {"reason": "It does.", "pass": True}
        return "Hello."

    server.steps = [model]
    assert record(project, server) == ""
    no_key = {"OPENAI_API_KEY": "", "ANTHROPIC_API_KEY": ""}
    report = project.json("run", env=no_key)
    assert (report["verdict"], report["replay"]["replayed_calls"]) == ("pass", 3 * 2)

    project.write("prompt.md", "Be brief.")
    assert project.json("run", env=no_key)["verdict"] == "inconclusive"
    assert server.requests == []


def test_a_suite_without_replay_loads_none_of_its_code(project):
    project.suite([{"id": "a", "input": "a", "expected": "a"}])
    script = (
        "import sys, goldgate; from goldgate.reports.run_page import describe_run;"
        "goldgate.update_baseline('.'); describe_run(goldgate.run_suite('.'));"
        "print([name for name in sys.modules if 'replay' in name or '.recorded_' in name"
        " or name.endswith('.recordings')])"
    )
    assert Project(project.folder, [sys.executable, "-c", script]).run().out == "[]\n"
