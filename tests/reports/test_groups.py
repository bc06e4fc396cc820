"""A red build says why: its failures in groups, and the fields that mark them out."""

import json
import random
import shutil
import sys
from xml.etree import ElementTree

import pytest

from goldgate import Document, GoldenExample, Reply, Suite, ToolCall, run_suite, update_baseline
from goldgate.errors import AgentFailure
from goldgate.reports.run_page import describe_run
from goldgate.store.results import Control
from support.pages import rendered
from support.project import Project

SHOP = """
    import os, uuid
    from goldgate import Reply, ToolCall

    def answer(order):
        n, currency, changed = order["n"], order["currency"], os.environ.get("CHANGED")
        calls = [ToolCall("find_order", {"n": n, "request": uuid.uuid4().hex})]
        if changed and n % 20 == 1:
            return {}[f"order {n}"]
        if changed and n % 20 == 2:
            but = "but " * (n % 3 == 0)
            return Reply(f"I am sorry, {but}I cannot help with order {n}.", tool_calls=calls)
        if changed and n % 20 == 3:
            return Reply(f"Order {n} costs 0 {currency}.", tool_calls=[ToolCall("search_web")])
        amount = n + 1000 * bool(changed and currency == "GBP")
        return Reply(f"Order {n} costs {amount} {currency}.", tool_calls=calls)
"""
ORDERS = range(120)


def currency(n):
    return "GBP" if n % 5 == 0 else ("USD", "EUR")[n % 7 % 2]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Four faults at once, met as in CI: with the committed baseline and no store."""
    draw = random.Random(0)
    cases = [
        {
            "id": f"c{n}",
            "input": {"n": n, "currency": currency(n)},
            "expected": {"must_mention": [f"costs {n} {currency(n)}"]},
            "category": draw.choice(["refund", "quote"]),
            "metadata": {"currency": currency(n), "tags": draw.sample("uvwxyz", 2)},
        }
        for n in ORDERS
    ]
    project = Project(tmp_path_factory.mktemp("shop")).suite(cases, SHOP)
    project.commit()
    assert project.run("baseline", "update", "--trials", "3").code == 0
    shutil.rmtree(project / ".goldgate")
    files = [word for kind in ("json", "md", "xml") for word in ("-o", f"report.{kind}")]
    project.result = project.run("run", *files, env={"CHANGED": "1"})
    project.report = json.loads((project / "report.json").read_text())
    return project


def test_each_fault_is_one_group(shop):
    found = {g["kind"]: (g["summary"], set(g["cases"])) for g in shop.report["groups"]}
    faults = {
        "check": ("must_mention: missing: costs … GBP, all with currency=GBP", 5, 0),
        "error": ("KeyError at agent.py:8", 20, 1),
        "output": ('replies like "I am sorry, I cannot help with order 2."', 20, 2),
        "step": ("at step 1, calls search_web, where the baseline calls find_order", 20, 3),
    }
    assert len(shop.report["groups"]) == 4
    assert found == {
        kind: (summary, {f"c{n}" for n in ORDERS if n % step == rest})
        for kind, (summary, step, rest) in faults.items()
    }


def test_only_the_field_that_marks_the_failures_out_is_named(shop):
    counts = {"cases": 24, "failed": 24, "other_cases": 96, "other_failed": 18}
    marker = {"field": "currency", "value": "GBP", "baseline_score": 1, "score": 0}
    assert shop.report["markers"] == [marker | counts]
    assert "currency=GBP fell 1.00 -> 0.00" in shop.result.out
    assert "category" not in shop.result.out
    assert any(part["field"] == "category" for part in shop.report["slices"])


def test_every_format_shows_an_example_of_each_group(shop):
    gate = ElementTree.parse(shop / "report.xml").find(".//testcase[@name='gate']/failure")
    markdown = (shop / "report.md").read_text().replace("\\", "")
    for text in (shop.result.out, markdown, gate.text):
        for group in shop.report["groups"]:
            assert group["summary"] in " ".join(text.split())
            assert f'"n": {group["cases"][0][1:]},' in text
        assert text.count('"currency":') == 4
    assert shop.run("report", "report.json").out == shop.result.out


def test_blame_is_offered_where_the_baseline_has_a_commit(shop, regressed):
    assert "goldgate blame\n" in shop.result.out
    assert "blame" not in regressed.result.out


def after_a_change(folder, agent, cases):
    """The report of `agent(input, changed)` against a baseline from before the change."""

    def suite(changed):
        return Suite.of(cases=cases, agent=lambda given: agent(given, changed), folder=folder)

    update_baseline(suite(False))
    return run_suite(suite(True))


def numbered(count, **metadata):
    return [
        GoldenExample(
            f"c{n}",
            n,
            {"must_mention": ["right"]},
            metadata={name: value(n) for name, value in metadata.items()},
        )
        for n in range(count)
    ]


def summaries(report):
    return [(group.summary, len(group.cases)) for group in report.groups]


def test_a_step_that_passing_cases_changed_too_is_passed_over(tmp_path):
    def agent(n, changed):
        broken = changed and n < 6
        calls = [
            ToolCall("calendar", {"day": "Tuesday" if changed else "Monday"}),
            ToolCall("pay", error="declined") if broken and n % 2 else ToolCall("pay", result=1),
        ]
        documents = [Document("old" if broken and not n % 2 else "policy")]
        return Reply("wrong" if broken else "right", tool_calls=calls, documents=documents)

    assert sorted(summaries(after_a_change(tmp_path, agent, numbered(20)))) == [
        ('at step 2, pay fails with "declined", where it works in the baseline', 3),
        ("at step 3, retrieves other documents than in the baseline", 3),
    ]


def test_a_step_on_which_the_baselines_trials_differed_is_not_blamed(tmp_path):
    turn = iter(range(10_000))

    def agent(n, changed):
        tool = "other" if changed else f"tool{next(turn)}"
        return Reply("" if changed else "right", tool_calls=[ToolCall("find"), ToolCall(tool)])

    assert summaries(after_a_change(tmp_path, agent, numbered(3))) == [("the reply is empty", 3)]


def test_a_baseline_without_steps_gets_them_from_its_run(tmp_path):
    def agent(n, changed):
        return Reply("no" if changed else "right", tool_calls=[ToolCall("find")] * (not changed))

    after_a_change(tmp_path, agent, numbered(2))
    file = tmp_path / "baselines/current.json"
    baseline = json.loads(file.read_text())
    assert all(case.pop("steps") for case in baseline["cases"])
    file.write_text(json.dumps(baseline))
    suite = Suite.of(cases=numbered(2), agent=lambda n: agent(n, True), folder=tmp_path)
    assert summaries(run_suite(suite)) == [("at step 1, replies, where the baseline calls find", 2)]
    shutil.rmtree(tmp_path / ".goldgate")
    assert summaries(run_suite(suite)) == [('the same reply "no"', 2)]


def test_known_failures_join_no_group_and_mark_no_field(tmp_path):
    def agent(n, changed):
        return "wrong" if n < 15 or (changed and n in (20, 31)) else "right"

    report = after_a_change(tmp_path, agent, numbered(40, old=lambda n: n < 15))
    assert ([group.cases for group in report.groups], report.markers) == ([["c20", "c31"]], [])


def test_nested_values_tags_and_twins_are_named_but_not_what_only_overlaps(tmp_path):
    cases = numbered(
        90,
        user=lambda n: {"plan": "free" if n < 10 else "paid"},
        tags=lambda n: ["all", *["trial"] * (n < 10), *["beta"] * (n >= 80)],
        region=lambda n: "eu" if n < 25 else "us",
    )
    suite = Suite.of(cases=cases, agent=lambda n: "right" * (10 <= n < 80), folder=tmp_path)
    report = run_suite(suite)
    named = {f"{marker.field}={marker.value}" for marker in report.markers}
    assert named == {"user.plan=free", "tags=trial", "tags=beta"}
    assert "tags=beta: 10 of its 10 cases fail" in rendered(describe_run(report), "text")


def test_more_failures_than_the_sample_are_all_grouped(tmp_path):
    async def agent(n):
        if n == 77:
            raise ZeroDivisionError
        return "right" if n % 4 == 0 else "" if n % 4 == 1 else f"Sorry, {n}."

    cases = numbered(3200, kind=lambda n: n % 4)
    report = run_suite(Suite.of(cases=cases, agent=agent, folder=tmp_path))
    assert [(group.kind, len(group.cases)) for group in report.groups] == [
        ("output", 1600),
        ("output", 799),
        ("error", 1),
    ]


def test_like_replies_are_found_behind_many_unlike_ones_and_unlike_errors_stay_few(tmp_path):
    def agent(n):
        words = " ".join("".join(random.Random(f"{n} {k}").sample("abcdefgh", 5)) for k in range(9))
        if n < 60:
            raise AgentFailure(f"HTTP 500: {words}")
        return words if n < 260 else f"I cannot help you with that, {words[:5]}."

    report = run_suite(Suite.of(cases=numbered(265), agent=agent, folder=tmp_path))
    found = [(group.kind, len(group.cases)) for group in report.groups]
    assert found == [("check", 200), ("error", 60), ("output", 5)]


def test_a_reply_that_is_right_for_other_cases_is_grouped_by_what_it_missed(tmp_path):
    cases = [GoldenExample(f"c{n}", n, {"decision": "no" if n < 4 else "yes"}) for n in range(9)]
    report = run_suite(Suite.of(cases=cases, agent=lambda n: "yes", folder=tmp_path))
    assert summaries(report) == [('decision: expected "no", got "yes"', 4)]


def test_a_pass_has_no_groups(tmp_path):
    suite = Suite.of(
        cases=numbered(9), agent=lambda n: "right" * n, folder=tmp_path, gate={"minimum_score": 0.5}
    )
    report = run_suite(suite)
    assert (report.verdict, report.counts.failed, report.groups) == ("pass", 1, [])


def test_a_commands_traceback_gives_the_place(project):
    project.write("main.py", "import sys\nn = int(input())\nprint({0: 1}[n] if n < 3 else [][n])")
    cases = [{"input": str(n), "expected": "1"} for n in range(5)]
    project.suite(cases, agent={"command": [sys.executable, "main.py"]})
    found = {group["summary"]: len(group["cases"]) for group in project.json("run")["groups"]}
    assert found == {"KeyError at main.py:3": 2, "IndexError at main.py:3": 2}


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("ValueError: two\nlines (in 3:4) (my agent.py:7)", "ValueError at my agent.py:7"),
        ("timed out after 2 s", "timed out after 2 s"),
        ('HTTP 500: no order 17 for "Kim"', "HTTP 500: no order … for …"),
        ("it exited 1: x\nTypeError: y\n    at f (/app/bot.js:5:3)", "TypeError at bot.js:5"),
    ],
)
def test_an_errors_kind_leaves_out_its_values(tmp_path, error, kind):
    def agent(n):
        raise AgentFailure(error)

    report = run_suite(Suite.of(cases=numbered(1), agent=agent, folder=tmp_path))
    assert summaries(report) == [(kind, 1)]


@pytest.mark.parametrize("cases", [4, 9, 30])
def test_failures_with_one_reason_are_not_split_by_their_greetings(tmp_path, cases):
    def agent(n):
        return ["", "Happy to help! ", "Thanks for asking. "][n % 3] + "We take invoice only."

    report = run_suite(Suite.of(cases=numbered(cases), agent=agent, folder=tmp_path))
    assert summaries(report) == [("must_mention: missing: right", cases)]


@pytest.mark.parametrize(
    ("reply", "summary"),
    [
        ("{}!".format, "equals: the reply differs only in capitals, spaces or punctuation"),
        ("{}, yes".format, "equals: the reply has more text around the expected one"),
        (lambda text: text.split()[0], "equals: the reply has only a part of the expected text"),
        (
            lambda text: text[::-1],
            'equals fails in various ways, such as: expected "red fox", got "xof der"',
        ),
    ],
)
def test_a_group_of_wrong_values_says_how_they_are_wrong(tmp_path, reply, summary):
    texts = ["red fox", "blue whale", "grey owl", "green frog"]
    cases = [GoldenExample(text, text, {"equals": text}) for text in texts]
    report = run_suite(Suite.of(cases=cases, agent=lambda text: reply(text), folder=tmp_path))
    assert summaries(report) == [(summary, 4)]


def test_a_group_names_what_a_tool_returned(tmp_path):
    def agent(n, changed):
        result = "503 Service Unavailable" if changed else f"order {n}"
        return Reply("sorry" if changed else "right", tool_calls=[ToolCall("find", {}, result)])

    summary = 'at step 1, find returns "503 Service Unavailable", unlike in the baseline'
    assert summaries(after_a_change(tmp_path, agent, numbered(4))) == [(summary, 4)]


@pytest.mark.parametrize("format", ["text", "markdown", "junit"])
def test_a_control_run_says_whose_fault_each_case_is(tmp_path, format):
    report = run_suite(Suite.of(cases=numbered(2), agent=str, folder=tmp_path))
    report.control = Control("abc1234567890", change=["c0"], both=["c1"])
    text = " ".join(rendered(describe_run(report), format).replace(":**", "").split())
    assert "your change (1) c0" in text and "the old code fails too (1) c1" in text
    assert "cannot see a change to a deployed service or an installed library" in text
