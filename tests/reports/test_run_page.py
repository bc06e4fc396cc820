import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
import termios
from collections import Counter
from contextlib import suppress
from xml.etree import ElementTree

import pytest

from goldgate import GoldenExample, Reply, Suite, run_suite, update_baseline
from goldgate.gate.scores import OVERALL, Pair
from goldgate.gate.slices import least_decline
from goldgate.reports.replay import replay_blocks
from goldgate.reports.text import plain_text
from goldgate.reports.wording import short_id
from goldgate.store.results import Replay, Touched
from goldgate.suite.spec import GateSpec
from support import regression
from support.planned import cases as planned_cases
from support.planned import plan
from support.project import GOLDGATE


def line(text, start):
    return next(each.split() for each in text.splitlines() if each.strip().startswith(start))


def test_the_verdict_and_its_reason_come_first_and_last(regressed):
    lines = regressed.result.out.splitlines()
    assert lines[0] == f"FAIL  {regressed.folder.name}"
    assert lines[1] == "  - 1 case broke"
    assert lines[-1] == "FAIL  1 case broke"


def test_slices_stand_against_the_baseline_with_the_gates_explanation(regressed):
    assert "agent returns " not in regressed.result.out.replace("agent returns dropped", "")
    text = regressed.run("report", "--verbose").out
    row = "agent returns 1 0.00 1.00 -1.00 0% 0% to 79.3% regression"
    assert line(text, "agent returns") == row.split()
    assert line(text, "category edge_case") and line(text, "difficulty easy")
    drops = json.loads((regressed / "report.json").read_text())["baseline"]["regressions"]
    assert drops and all(drop["explanation"] in " ".join(text.split()) for drop in drops)


def test_every_kind_of_moved_case_is_named(regressed):
    moved = {
        "broken": regression.BROKEN_ID,
        "flaky": "flaky",
        "fixed": "fixed",
        "added": "brand-new",
        "changed": "solid-1",
        "removed": "solid-0",
    }
    for kind, name in moved.items():
        assert line(regressed.result.out, f"{kind} (1)")[2:] == name.split()


def test_a_broken_case_shows_its_reason_and_its_output_before_and_after(regressed):
    text = regressed.result.out
    assert re.search(r"it's broken  broken: passed 0 of \d+ trials \(baseline: 8 of 8\)", text)
    assert "must_mention: missing: approved" in text
    assert "- Your refund is approved as of today.\n" in text
    assert "+ Your refund is denied as of today.\n" in text
    assert "7 of 10 (2 newly failed, 1 failed in the baseline too)" in text
    assert "do not pass, besides 1 known failure" in text
    assert "known  known failure" not in text
    command = text.partition("If the change is meant, accept it:\n")[2].splitlines()[0]
    assert shlex.split(command) == ["goldgate", "accept", "--case", "it's broken"]


def test_a_missed_floor_is_not_to_be_accepted_with_a_new_baseline(project):
    regression.with_baseline(project, gate={"minimum_pass_rate": 0.95})
    result = project.run("run")
    assert (result.code, "known failure" in result.out) == (1, True)
    assert "baseline update" not in result.out


def test_an_unknown_cost_is_not_zero(regressed):
    assert line(regressed.result.out, "agent cost")[2] == "unknown"
    assert "$" not in regressed.result.out


@pytest.mark.parametrize("name", ["it's $(here) `too`", "tab\tand \x1b[31m", "a=b,c"])
def test_the_printed_command_reruns_that_one_case(project, name):
    cases = [{"id": name, "input": "a", "expected": "b"}, {"input": "c", "expected": "c"}]
    project.suite(cases)
    (project / "my suite").mkdir()
    for file in ("goldgate.yaml", "golden.jsonl", "agent.py"):
        (project / file).rename(project / "my suite" / file)
    text = project.run("run", "my suite", "--set", "trials=2").out
    command = text.split("Rerun one case:\n")[1].splitlines()[0]
    script = f'goldgate() {{ "$0" -m goldgate "$@" --format json; }}\n{command}'
    shell = ["bash", "-c", script, sys.executable]
    again = json.loads(subprocess.run(shell, cwd=project.folder, capture_output=True).stdout)
    assert [(case["id"], len(case["trials"])) for case in again["cases"]] == [(name, 2)]


def test_500_failures_with_long_outputs_stay_short(project):
    cases = [
        {"id": f"c{n}", "input": f"{n} " * 500, "expected": "no\n" * 50, "category": f"k{n % 90}"}
        for n in range(500)
    ]
    result = project.suite(cases, "def answer(text):\n    return (text + '\\n') * 40\n").run("run")
    assert re.search("Worst [2-4] of 500", result.out)
    assert "- expected  + got" in result.out
    assert len(result.out.splitlines()) < 100
    assert max(map(len, result.out.splitlines())) <= 100


def test_a_conversation_shows_the_turn_that_failed(project):
    turns = [{"input": word, "expected": {"must_mention": ["bye"]}} for word in ("hello", "bye")]
    text = project.suite([{"id": "talk", "turns": turns}]).run("run").out
    assert (line(text, "turn 1"), line(text, "output")[1:]) == (["turn", "1", "hello"], ["hello"])


def test_a_terminal_gets_colour_and_tables_that_fit_it(regressed):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    env = {"TERM": "xterm"}
    process = subprocess.Popen(
        [*GOLDGATE, "report", "--verbose"], cwd=regressed.folder, env=env, stdout=terminal
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as stream:
        while chunk := stream.read(4096):
            shown += chunk
    assert (process.wait(), b"\x1b[1;31mFAIL" in shown) == (0, True)
    text = re.sub("\x1b\\[[0-9;]*m", "", shown.decode())
    assert line(text, "agent returns")[-1] == "regression"
    assert max(map(len, text.splitlines())) <= 80


def test_repeats_and_classes_are_shown(project):
    cases = [{"input": word, "expected": {"decision": word}} for word in ("yes", "no")]
    source = "def answer(text, context):\n    return 'yes' if context.trial == 2 else text\n"
    text = project.suite(cases, source, trials=3).run("run", "--verbose").out
    assert line(text, "3 ") == ["3", "100%", "50.0%"]
    assert line(text, "class") == ["class", "cases", "precision", "recall", "F1"]


def test_an_outage_says_how_to_resume(project):
    source = "import goldgate\ndef answer(text):\n    raise goldgate.Unavailable('it is down')\n"
    project.suite([{"input": "a", "expected": "a"}], source)
    result = project.run("run", "-o", "report.xml")
    assert result.out.startswith("INCONCLUSIVE")
    assert "goldgate run --resume" in result.out
    assert "baseline update" not in result.out
    totals = ElementTree.parse(project / "report.xml").getroot().attrib
    assert (totals["errors"], totals["failures"]) == ("2", "0")


def test_colour_is_for_terminals_unless_forced_or_refused(regressed):
    assert "\x1b" not in regressed.result.out
    coloured = regressed.run("report", env={"FORCE_COLOR": "1"}).out
    assert "\x1b[31;7mdenied\x1b[0m" in coloured
    assert re.sub("\x1b\\[[0-9;]*m", "", coloured) == regressed.result.out
    assert "\x1b" not in regressed.run("report", env={"FORCE_COLOR": "1", "NO_COLOR": "1"}).out


def test_a_plain_run_loads_no_heavy_library(project):
    project.suite([{"input": "a", "expected": "a"}])
    log = project.run("run", env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    loaded = {entry.split("|")[-1].strip() for entry in log.splitlines()}
    assert "goldgate.reports.run_page" in loaded
    assert not loaded & {"rich", "jinja2", "scipy", "numpy", "aiohttp", "openpyxl"}


def test_a_reader_that_leaves_early_changes_neither_verdict_nor_files(project):
    project.suite([{"input": f"{n} " * 200, "expected": "b"} for n in range(300)])
    process = project.start("run", "--format", "json", "-o", "report.json")
    process.stdout.read(1)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 1)
    assert len(json.loads((project / "report.json").read_text())["cases"]) == 300


def test_junit_fails_only_what_the_gate_does_not_tolerate(regressed):
    suite = ElementTree.parse(regressed / "report.xml").find("testsuite")
    states = {test.get("name"): [child.tag for child in test] for test in suite}
    assert {name: tags for name, tags in states.items() if tags} == {
        regression.BROKEN_ID: ["failure"],
        "gate": ["failure"],
        "known": ["skipped"],
        "flaky": ["skipped"],
    }
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["11", "2", "2"]


def test_junit_has_no_failure_where_a_floor_is_met(project):
    cases = [{"input": str(n), "expected": str(n or "other")} for n in range(10)]
    result = project.suite(cases, gate={"minimum_score": 0.5}).run("run", "--format", "junit")
    totals = ElementTree.fromstring(result.out)[0].attrib
    assert (result.code, totals["failures"], totals["skipped"]) == (0, "0", "1")


def test_report_gives_the_same_again_from_the_store_or_from_json_alone(regressed, project):
    again = regressed.run("report")
    assert (again.code, again.out) == (0, regressed.result.out)
    shutil.copy(regressed / "report.json", project / "from-ci.json")
    for arguments in (["--run", "from-ci.json"], ["from-ci.json"]):
        printed = project.run("report", *arguments, "--format", "junit", "-o", "copy.json").out
        original = (regressed / "report.xml").read_text()
        assert printed == original.replace(regressed.folder.name, "goldgate")
    copy, original = (project / "copy.json").read_text(), (project / "from-ci.json").read_text()
    assert json.loads(copy) == json.loads(original)


def test_a_run_that_is_not_there_is_refused(regressed, project):
    assert regressed.run("report", "--run", "20200101-000000-0000").code == 2
    result = project.suite([]).run("view")
    assert (result.code, "no finished run" in result.err) == (2, True)


def test_view_hands_the_page_to_the_browser(regressed, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > "{tmp_path}/opened"\n')
    browser.chmod(0o755)
    result = regressed.run("view", env={"BROWSER": str(browser)})
    page = regressed / result.out.strip()
    assert result.code == 0
    assert (tmp_path / "opened").read_text().strip() == page.as_uri()
    assert page.read_text() == (regressed / "report.html").read_text()


def test_view_without_a_browser_says_where_the_page_is(regressed):
    bare = {"PATH": os.devnull}
    result = subprocess.run(
        [*GOLDGATE, "view"], cwd=regressed.folder, env=bare, capture_output=True, text=True
    )
    assert (result.returncode, "No browser" in result.stderr) == (0, True)
    assert (regressed / result.stdout.strip()).is_file()


def test_a_case_too_flaky_to_guard_is_named_when_recorded_and_a_guarded_one_when_it_fails(project):
    source = """
        import os

        def answer(text, context):
            wrong = {"never": range(9), "mostly": (2, 4, 6), "seldom": range(2, 9)}.get(text, ())
            if text == os.environ.get("BROKEN"):
                return "changed"
            return "no" if context.trial in wrong else "yes"
    """
    names = ["never", "mostly", "seldom", *"abcdef"]
    project.suite([{"id": name, "input": name, "expected": "yes"} for name in names], source)
    assert "Too flaky to guard (1): seldom." in project.run("baseline", "update").out
    text = project.run("run", env={"BROKEN": "mostly"}).out
    assert "besides 1 known failure" in text and "changed" in text
    assert re.search(r"mostly  broken: passed 0 of \d+ trials \(baseline: 5 of 8\)", text)


def test_a_failure_leads_with_its_cause_and_keeps_noise_for_verbose(regressed):
    text = regressed.result.out
    assert text.index(" group\n") < text.index("  passed ") < text.index("Cases that do not pass")
    assert "flaky  flaky: passed" not in text
    assert "flaky  flaky: passed" in regressed.run("report", "--verbose").out


def test_a_pass_is_a_dozen_lines_that_say_what_it_could_miss_and_what_to_lock_in(planned):
    rows = planned_cases(15, "a", agent="sales") + planned_cases(15, "b", agent="support")
    planned.setup(rows).baseline(env=plan(a0="F", a1="PF"))
    result = planned.run("run", env=plan(a1="F", b0="FP"))
    assert (result.code, len(result.out.splitlines()) <= 16) == (0, True), result
    assert "This pass would catch" in result.out
    assert "goldgate accept --fixed" in result.out
    assert "wrong" not in result.out
    verbose = planned.run("report", "--verbose").out
    assert "agent support" in verbose and "wrong" in verbose


def test_no_baseline_is_advised_while_a_column_is_in_doubt(project):
    project.write("golden.csv", "input,expected,retrieved\na,a,sorry\nb,c,sorry\n")
    result = project.suite(dataset="golden.csv").run("run")
    assert "retrieved" in " ".join(result.out.split("\n\n")[0].split())
    assert "baseline update" not in result.out


@pytest.mark.parametrize("size", range(40, 400, 40))
def test_advice_lowers_the_figure_that_a_pass_gives(size):
    passed, failed = (1.0, True), (0.0, False)
    for steady in (size // 4, size // 2, size - 5):
        whole = Counter({Pair((passed,) * 8, (passed,)): steady})
        whole[Pair((passed,) * 6 + (failed,) * 2, (passed,))] = size - steady
        decline, advice = least_decline({OVERALL: whole}, GateSpec(), [], 1)
        assert advice is None or f"{advice.decline:.0%}" != f"{decline:.0%}"


@pytest.mark.parametrize(
    ("before", "now", "warns"), [(0.1, 0.9, False), (2, 4, False), (2, 9, True)]
)
def test_a_slow_day_is_no_warning_about_the_agent(tmp_path, before, now, warns):
    def suite(seconds):
        golden = [GoldenExample(f"c{n}", n, {"equals": "yes"}) for n in range(20)]
        return Suite.of(
            cases=golden, agent=lambda _: Reply("yes", latency_s=seconds), folder=tmp_path
        )

    update_baseline(suite(before))
    assert bool(run_suite(suite(now)).warnings) is warns


def test_a_pass_names_what_it_took_for_noise(planned):
    planned.setup(5).baseline()
    assert "noise" not in planned.run("run").out
    result = planned.run("run", env=plan(c1="FP"))
    assert result.code == 0
    assert "Taken for noise: 1 flaky case (c1) and 1 drop (overall 1.00 -> " in result.out


def test_a_known_failure_is_not_given_as_the_cause_of_a_doubt(planned):
    planned.setup(4).baseline(env=plan(c0="F"))
    result = planned.setup(3).run("run", env=plan(c0="F"))
    assert result.code == 3
    assert "goldgate accept" in result.out and "c0" not in result.out


@pytest.mark.parametrize(
    ("is_pass", "ignore", "is_shown"),
    [(True, None, False), (True, "[0-9]+", True), (False, None, True)],
)
def test_a_requests_diff_takes_verbose_only_on_a_pass_with_nothing_to_judge(
    is_pass, ignore, is_shown
):
    touched = Touched("poll", "-Be kind.\n+Be brief.", "its prompt differs", ignore=ignore)
    blocks = list(replay_blocks(Replay(0, [touched]), is_pass))
    short = plain_text(blocks, verbose=False)
    assert "1 case (poll) could not be replayed: its prompt differs." in short
    # Without a key or a budget, a touched case never runs.
    assert "0 cases untouched and replayed, 1 touched." in short
    assert ("+Be brief." in short) == is_shown
    assert "+Be brief." in plain_text(blocks, verbose=True)


def test_a_long_node_id_keeps_its_tests_name():
    place = "tests/integration/support/test_routing.py::TestIncomingMessages::"
    assert short_id(f"{place}test_refund[a::b]") == "...test_refund[a::b]"
    cut = short_id(f"{place}test_refund[{'long ' * 20}end]")
    assert (cut.startswith("...test_refund["), cut.endswith("end]"), len(cut)) == (True, True, 60)
