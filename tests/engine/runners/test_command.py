"""`tests: {command: ...}`, with a scripted runner, Node's own runner and vitest."""

import json
import os
import shutil
import sys

import pytest

from goldgate.engine.runners.command import CommandRunner
from goldgate.engine.runners.order import History
from goldgate.engine.runners.runner import Job, Place
from goldgate.errors import InputError
from goldgate.suite.suite import read_suite
from support.project import REPOSITORY

VITEST = REPOSITORY / ".tools" / "vitest" / "node_modules"
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
needs_vitest = pytest.mark.skipif(not VITEST.is_dir(), reason="`.ci/run` installs vitest")

# It logs the ids that it is asked for, and then does what `mode` says.
SCRIPT = """
    import os, sys, time
    report = sys.argv[1]
    ids = open(sys.argv[2]).read().split() if sys.argv[2:] else []
    print(*ids, file=open("log", "a"))
    number = len(open("log").readlines())
    mode = open("mode").read() if os.path.exists("mode") else ""
    inside = dict.fromkeys("abc", f"<system-out>run {number}</system-out>")
    if mode == "skip":
        inside["a"] = "<skipped/>"
    if mode == "fail":
        inside["a"] = "<failure message='wrong'/>"
    names = ids or list(inside)
    if mode == "gone":
        names.remove("a")
    if mode == "twice":
        names.append("a")
    stamp = "2001-01-01T00:00:00" if mode == "cached" else ""
    cases = "".join(f"<testcase name='{name}'>{inside[name]}</testcase>" for name in names)
    text = f"<testsuite timestamp='{stamp}'>{cases}</testsuite>"
    if mode == "folder":
        os.mkdir(report)
        report += "/TEST-a.xml"
    if mode != "missing":
        with open(report, "w") as file:
            file.write({"cut": text[:-9], "empty": ""}.get(mode, text))
    if mode == "old":
        os.utime(report, (1, 1))
    if mode == "hang":
        time.sleep(60)
    if mode == "killed":
        os.kill(os.getpid(), 9)
    print("last words")
    sys.exit(mode in ("exit", "fail"))
"""
COMMAND = [sys.executable, "-S", "runner.py", "{{report}}", "{{ids}}"]


def write_suite(project, command, **settings):
    project.write("goldgate.yaml", json.dumps({"tests": {"command": command}} | settings))


def runner_of(project, command=COMMAND, **settings):
    project.write("runner.py", SCRIPT)
    write_suite(project, command, **settings)
    place = Place(project.folder.resolve(), dict(os.environ))
    suite = read_suite(project / "goldgate.yaml", {})
    return CommandRunner(suite, place, 1, History(suite))


def listed(runner):
    return runner.list_tests(lambda test: True, may_run=True)


def run(runner, *ids):
    return dict(runner.run([Job(each) for each in ids]))


@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        ("missing", "wrote no report. It printed:\nlast words"),
        ("empty", "is empty"),
        ("cut", "cut short"),
        ("old", "from an earlier run"),
        ("cached", "from an earlier run"),
        ("exit", "exited with 1, though no test failed"),
        ("killed", "SIGKILL"),
    ],
)
def test_a_run_that_cannot_be_trusted_passes_nothing(project, mode, cause):
    runner = runner_of(project)
    listed(runner)
    project.write("mode", mode)
    outcome = run(runner, "a")["a"]
    assert outcome.kind == "vanished"
    assert cause in outcome.reason
    with pytest.raises(InputError, match=cause):
        listed(runner)


def test_a_command_that_hangs_is_stopped(project):
    project.write("mode", "hang")
    outcome = run(runner_of(project, timeout_s=0.3), "a")["a"]
    assert (outcome.kind, outcome.reason) == ("vanished", "the command timed out after 0.3 s")


def test_a_batch_is_one_run_of_the_tests_that_are_wanted(project):
    project.write("mode", "folder")
    runner = runner_of(project)
    listed(runner)
    assert list(run(runner, "a", "c")) == ["a", "c"]
    assert len(run(runner, "a", "b", "c")) == 3
    assert (project / "log").read_text() == "\na c\n\n"
    project.write("mode", "twice")
    assert run(runner, "a")["a"].kind == "vanished"


def test_results_that_were_not_asked_for_are_used_once_and_in_order(project):
    runner = runner_of(project, COMMAND[:-1])
    outputs = [run(runner, each)[each].output[-5:] for each in "aabbb"]
    assert outputs == ["run 1", "run 2", "run 1", "run 2", "run 3"]


def test_what_a_command_cannot_do_is_refused(project):
    with pytest.raises(InputError, match="has no `"):
        runner_of(project, COMMAND[:3])
    with pytest.raises(InputError, match="cannot be replayed"):
        runner_of(project, replay=True)
    with pytest.raises(InputError, match="dry run"):
        runner_of(project).list_tests(lambda test: True, may_run=False)
    assert not (project / "log").exists()


def test_the_gate_on_a_test_that_fails_or_vanishes(project):
    runner_of(project)
    assert "known by name alone" in project.run("baseline", "update").err
    for mode, code in {"": 0, "twice": 2, "skip": 3, "gone": 3}.items():
        project.write("mode", mode)
        assert project.run("run").code == code, mode
    assert project.run("accept").code == 0
    assert project.run("run").code == 0


def test_a_budget_stops_the_retries_and_resume_finishes_them(project):
    runner_of(project)
    project.run("baseline", "update")
    project.write("mode", "fail")
    log = (project / "log").read_text()
    refused = project.run("run", "--max-calls", 2)
    assert (refused.code, (project / "log").read_text()) == (2, log)
    assert "raise --max-calls to 3" in refused.err
    assert project.json("run", "--only", "id=b")["counts"]["agent_calls"] == 3
    assert project.run("run", "--max-calls", 3).code == 3
    assert project.run("run", "--resume").code == 1


def test_results_that_nobody_asked_for_count_against_the_budget(project):
    runner_of(project, COMMAND[:-1])
    project.run("baseline", "update", "--trials", 3)
    project.write("mode", "fail")
    project.write("log", "")
    assert project.run("run", "--max-calls", 8).code == 3
    assert (project / "log").read_text() == "\n\n"


AGENT = """
    export function route(message) {
      if (message.includes("refund")) return "billing";
      return "support";
    }
"""
TESTS = r"""
    import assert from "node:assert";
    import { appendFileSync } from "node:fs";
    import { describe, test } from "RUNNER";
    import { route } from "./agent.mjs";

    const ran = (name) => process.env.LOG && appendFileSync(process.env.LOG, name + " ");
    describe("refunds", () => {
      test("are routed", () => {
        ran("refunds");
        console.log("asking the agent");
        assert.equal(route("a refund"), "billing");
      });
    });
    describe("crashes", () => {
      test("are routed", () => { ran("crashes"); assert.equal(route("a crash"), "support"); });
    });
    test(`"odd" 'é' (a|b)* $HOME {{ids}} <&>\t\\d`, () => { ran("odd"); });
    test("two\nlines", () => { ran("lines"); });
    test.skip("needs a GPU", () => {});
"""
ODD = "\"odd\" 'é' (a|b)* $HOME {{ids}} <&> \\d"
NODE_COMMAND = ["node", "--test", "--test-reporter=junit", "--test-name-pattern={{pattern}}"]
NODE_COMMAND += ["--test-reporter-destination={{report}}"]
VITEST_COMMAND = ["node", str(VITEST / "vitest" / "vitest.mjs"), "run", "--pool=threads"]
VITEST_COMMAND += ["--reporter=junit", "--outputFile={{report}}", "-t", "{{pattern}}"]


def write_javascript(project, module):
    project.write("agent.mjs", AGENT)
    project.write("agent.test.mjs", TESTS.replace("RUNNER", module))


@needs_node
def test_nodes_runner_is_asked_for_odd_names_and_subtests(project, monkeypatch):
    monkeypatch.setenv("LOG", str(project / "ran"))
    write_javascript(project, "node:test")
    parent = 'import { test } from "node:test"; test("parent", (t) => t.test("child", () => {}));'
    project.write("parent.test.mjs", parent)
    runner = runner_of(project, NODE_COMMAND)
    assert list(listed(runner).left_out) == ["test::needs a GPU"]
    project.write("ran", "")
    outcomes = run(runner, f"test::{ODD}", "test::parent > child")
    assert [each.kind for each in outcomes.values()] == ["passed", "passed"]
    assert set((project / "ran").read_text().split()) == {"odd"}

    (lines,) = [test.id for test in listed(runner).tests if "lines" in test.id]
    assert run(runner, lines)[lines].kind == "passed"
    project.write("parent.test.mjs", 'import "./absent.mjs";')
    with pytest.raises(InputError, match=r"parent\.test\.mjs does not load"):
        listed(runner)


@needs_node
def test_a_failure_that_an_earlier_test_brings_out_is_not_retried_alone(project):
    source = """
        import assert from "node:assert";
        import { test } from "node:test";

        const history = [];
        test("first", () => { history.push("a secret"); });
        test("second", () => { assert.deepEqual(history, []); });
    """
    project.write("order.test.mjs", source)
    runner = runner_of(project, NODE_COMMAND)
    listed(runner)
    assert [run(runner, "test::second")["test::second"].kind for _ in range(3)] == ["failed"] * 3


@needs_node
def test_nodes_runner_is_gated_and_blamed(project):
    write_javascript(project, "node:test")
    write_suite(project, NODE_COMMAND)
    project.commit()
    assert project.run("baseline", "update", "--trials", 3).code == 0
    project.commit()
    project.write("agent.mjs", AGENT.replace('"refund"', '"refunds"'))
    report = project.json("run", "--control")
    assert report["verdict"] == "fail"
    assert report["control"]["change"] == ["test::refunds > are routed"]
    assert "agent.mjs:2" in project.run("blame").out


@needs_node
@needs_vitest
def test_vitest_is_gated(project, monkeypatch):
    write_javascript(project, "vitest")
    (project / "node_modules").symlink_to(VITEST)
    write_suite(project, VITEST_COMMAND)
    assert project.run("baseline", "update", "--trials", 3).code == 0
    project.write("agent.mjs", AGENT.replace('"refund"', '"refunds"'))
    report = project.json("run", env={"LOG": str(project / "ran")})
    assert report["verdict"] == "fail"
    (case,) = [case for case in report["cases"] if case["status"] == "fail"]
    assert case["id"] == "agent.test.mjs::refunds > are routed"
    assert case["category"] == "agent.test.mjs"
    assert "'support' == 'billing'" in case["trials"][0]["checks"][0]["reason"]
    assert "asking the agent" in case["trials"][0]["output"]
    assert (project / "ran").read_text().split().count("crashes") == 1

    monkeypatch.setenv("LOG", str(project / "ran"))
    project.write("ran", "")
    run(runner_of(project, VITEST_COMMAND), f"agent.test.mjs::{ODD}", "agent.test.mjs::two lines")
    assert (project / "ran").read_text() == "odd lines "


RETRIED_AND_UNHANDLED = """
    import { expect, test } from "vitest";

    let tries = 0;
    test("flaky", { retry: 2 }, () => { expect(++tries).toBe(2); });
    test.fails("meant to fail", { retry: 1 }, () => { expect(1).toBe(2); });
    test("known", () => { expect(1).toBe(2); });
    test("careless", async () => {
      if (process.env.CARELESS) Promise.reject(new Error("lost"));
      await new Promise((done) => setTimeout(done, 10));
    });
"""


@needs_node
@needs_vitest
def test_vitest_hides_neither_a_retry_nor_an_unhandled_error(project, monkeypatch):
    project.write("agent.test.mjs", RETRIED_AND_UNHANDLED)
    (project / "node_modules").symlink_to(VITEST)
    filtered = ["env", "-u", "GOLDGATE_UNHANDLED_ERRORS", *VITEST_COMMAND]
    flaky, *others = listed(runner_of(project, filtered)).outcomes.values()
    assert (flaky.kind, "expected 1 to be 2" in flaky.reason) == ("failed", True)
    assert [each.kind for each in others] == ["passed", "failed", "passed"]
    monkeypatch.setenv("CARELESS", "1")
    with pytest.raises(InputError, match="not handled by any test: lost"):
        listed(runner_of(project, VITEST_COMMAND))


@needs_node
def test_a_failing_test_of_nodes_does_not_hide_a_late_error(project):
    source = """
        import { test } from "node:test";
        test("known", () => { throw new Error("wrong"); });
        test("careless", () => { setTimeout(() => Promise.reject(new Error("lost")), 20); });
    """
    project.write("late.test.mjs", source)
    with pytest.raises(InputError, match="Error: lost"):
        listed(runner_of(project, NODE_COMMAND))


@needs_node
def test_a_weakened_assertion_waits_to_be_accepted_and_a_new_test_does_not(project):
    write_javascript(project, "node:test")
    write_suite(project, NODE_COMMAND)
    assert project.run("baseline", "update", "--trials", 1).code == 0
    source = (project / "agent.test.mjs").read_text()
    source += 'const n = 1; test("new", () => assert.ok(n));'
    project.write("agent.test.mjs", source.replace('equal(route("a crash"), "support")', "ok(1)"))
    loosened = project.json("run")["baseline"]["loosened"]
    assert loosened == [{"kind": "check_changed", "name": "test::crashes > are routed: test"}]


def test_a_baseline_that_knows_tests_by_name_alone_holds_until_it_is_replaced(project):
    runner_of(project)
    assert project.run("baseline", "update", "--trials", 1).code == 0
    # The scripted runner names no file, so its tests are looked for in this one.
    project.write("agent.test.js", 'test("a", () => { expect(1).toBe(1) })')
    assert project.run("run").code == 0
    assert project.run("baseline", "update", "--trials", 1).code == 0
    project.write("agent.test.js", 'test("a", () => {})')
    assert project.run("run").code == 3
