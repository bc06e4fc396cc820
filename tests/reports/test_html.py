"""The HTML report, in a real browser."""

import json
import math
import random
import re
from dataclasses import replace
from itertools import combinations

import msgspec
import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import Select

from goldgate import GoldenExample, Reply, Suite, run_suite, update_baseline
from goldgate.baselines.files import BaselineFolder
from goldgate.engine.runners.runner import FoundTest, Outcome, trial_of
from goldgate.gate.findings import Loosened
from goldgate.records import CheckResult, Remark, ToolCall, Turn
from goldgate.reports import html_cases
from goldgate.reports.page import Page, Point, Scatter, Table, Trend
from goldgate.reports.run_page import describe_run
from goldgate.store.results import CaseReport, Replay, Touched
from goldgate.system.layout import RunFolder
from goldgate.traces.reading import complete_reply, read_trace_file
from goldgate.workflows.compare.page import describe_comparison
from goldgate.workflows.compare.sides import read_side
from support.browser import listed, one, press, texts, until, visit
from support.pages import AWKWARD, failed_case, page_of, rendered
from support.project import Project, shared

FAILING = ["cancel", "hours", "invoice-0", "invoice-1", "policy", "talk"]
RIGHT, WRONG = ".cell.verdict-good", ".cell.verdict-bad"


def show(browser, page, folder, view="", **screen):
    (folder / "page.html").write_text(rendered(page, "html"), encoding="utf-8")
    visit(browser, folder / "page.html", view, **screen)


def follow(browser, text):
    browser.find_element("link text", text).click()


def search(browser, query):
    one(browser, "#search").send_keys(Keys.CONTROL, "a", Keys.NULL, query)
    return listed(browser)


def test_the_first_screen_says_what_broke_and_why_and_each_name_is_a_link(browser, shop):
    visit(browser, shop / "b.html", height=800)
    assert one(browser, "h1").text.startswith("FAIL")
    assert "2 cases KeyError" in texts(browser, ".group h4")[0]
    assert sorted(texts(browser, ".group .names a")) == FAILING
    assert one(browser, ".group .names").rect["y"] < 700
    assert {"never", "14"} <= {*texts(browser, ".group .verdict-bad mark")}
    assert texts(browser, ".reasons p a")[0] == "cancel"
    assert "talk" in texts(browser, "[id^=section] .names a")
    follow(browser, "invoice-1")
    until(browser, "#case h2", ["invoice-1"])
    assert listed(browser) == ["invoice-0", "invoice-1"]


def test_a_control_runs_finding_is_beside_its_cases(browser, shop, project):
    report = json.loads((shop / "b.json").read_text())
    report["control"] = {"commit": "abc123", "change": ["talk"], "both": ["invoice-0", "invoice-1"]}
    project.write("r.json", json.dumps(report))
    project.run("report", "r.json", "-o", "r.html")
    visit(browser, project / "r.html")
    assert "now fails too" in one(browser, ".group").text and "abc123" in one(browser, "main").text
    follow(browser, "talk")
    until(browser, "#case", "so the change is the cause")


def test_several_suites_have_their_groups_and_cases_in_one_page(browser, project):
    for name, answer in (("a", "1 / 0"), ("b", "{}[text]")):
        source = f"def answer(text):\n    return text if text == 'ok' else {answer}\n"
        cases = [
            {"id": each, "input": each, "expected": each, "category": each} for each in ("ok", "x")
        ]
        Project(project / name).suite(cases, source)
    project.run("run", "a", "b", "-o", "both.html")
    visit(browser, project / "both.html")
    first, second = texts(browser, ".group h4")
    assert "ZeroDivisionError" in first and "KeyError" in second
    browser.find_elements("css selector", ".group .names a")[1].click()
    until(browser, "#case", "KeyError")
    assert listed(browser) == ["b/goldgate.yaml: x"]
    visit(browser, project / "both.html")
    browser.find_elements("css selector", ".table a")[-1].click()
    until(browser, ".case .name a", "b/goldgate.yaml: ")
    assert not any(each.startswith("a/") for each in listed(browser))


def test_the_page_makes_no_request(browser, shop):
    visit(browser, shop / "b.html", "#case=cancel")
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    sent = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
    urls = [each["request"]["url"] for each in sent if each["documentURL"].startswith("file:")]
    assert [url for url in urls if url[:5] != "data:"] == [(shop / "b.html").as_uri()]


def test_a_case_is_a_transcript_with_its_failing_step_marked_beside_the_baselines(browser, shop):
    visit(browser, shop / "b.html", "#case=cancel")
    assert texts(browser, ".heads b") == ["Baseline", "Trial 1"]
    assert texts(browser, ".step.user .text") == ["Cancel order 7."]
    steps = texts(browser, f"{WRONG} .step")
    told = ["Let me look.", "Leeds", "permission denied", "withdrawn", "did not work", "+closed"]
    assert all(words in step for words, step in zip(told, steps, strict=False))
    call, state = texts(browser, ".step.failed")
    assert "delete_account" in call and "Final state" in state
    assert "forbidden call" in texts(browser, ".step.tool.failed + .check")[0]
    assert "cancel_order" in texts(browser, f"{RIGHT} .tool")[1]
    left, right = (one(browser, f"{side} .tool").rect for side in (RIGHT, WRONG))
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]


def test_a_conversation_is_in_order_and_its_failing_turn_has_the_diff(browser, shop):
    visit(browser, shop / "b.html", "#case=talk")
    assert texts(browser, ".turn") == ["Turn 1", "Turn 2 failed", "Turn 3"]
    assert texts(browser, ".user .text") == ["I bought boots.", "How long have I?", "And delivery?"]
    assert texts(browser, ".step.failed .text") == ["You have 14 days."]
    assert (texts(browser, f"{RIGHT} mark"), texts(browser, f"{WRONG} mark")) == (["30"], ["14"])


def test_a_case_that_now_raises_has_its_before_and_one_with_none_what_is_expected(browser, shop):
    visit(browser, shop / "b.html", "#case=invoice-0")
    assert texts(browser, f"{RIGHT} .assistant .text") == ["Gladly, within days."]
    assert "KeyError" in one(browser, ".step.failed").text
    visit(browser, shop / "b.html", "#case=known")
    assert texts(browser, ".heads b")[0] == "Expected"
    assert texts(browser, "#case mark") == ["weeks", "days"]


def test_a_long_answer_is_whole_and_opens_at_its_one_changed_word(browser, shop):
    visit(browser, shop / "b.html", "#case=policy")
    assert texts(browser, "#case mark") == ["never"]
    assert texts(browser, ".failed .text")[0].endswith("599 allows a return within the period.")
    box, mark = one(browser, ".failed .text").rect, one(browser, "#case mark").rect
    assert box["y"] < mark["y"] < box["y"] + box["height"]
    assert search(browser, '"clause 599 allows"') == ["policy"]
    assert texts(browser, ".case mark") == ["Clause 599 allows"]


def test_the_marked_words_are_a_shortest_edit(browser, shop):
    def longest_common(ours, theirs):
        row = [0] * (len(theirs) + 1)
        for word in ours:
            above, row = row, [0]
            for at, other in enumerate(theirs):
                row.append(above[at] + 1 if word == other else max(above[at + 1], row[-1]))
        return row[-1]

    draw = random.Random(0)
    pairs = [[draw.choices("abc", k=draw.randrange(12)) for _ in "12"] for _ in range(500)]
    visit(browser, shop / "b.html")
    found = browser.execute_script("return arguments[0].map((two) => removals(...two))", pairs)
    for (ours, theirs), removed in zip(pairs, found, strict=True):
        kept = [word for at, word in enumerate(ours) if at not in removed]
        assert len(kept) == longest_common(kept, theirs) == longest_common(ours, theirs)


def test_trials_sit_side_by_side_each_with_its_own_output(browser, shop):
    visit(browser, shop / "b.html", "#case=hours")
    for chip in ("trial-1.2", "trial-0"):
        browser.find_element("id", chip).click()
    browser.refresh()
    assert texts(browser, ".heads b") == ["Trial 1", "Trial 2"]
    outputs = ["".join(text.split()) for text in texts(browser, ".assistant .text")]
    assert outputs == ['{"open":1}', '{"open":true}']


def test_every_view_is_a_link_that_survives_reload_and_back(browser, shop):
    def view():
        region = Select(one(browser, "[aria-label='Filter by region']")).first_selected_option
        controls = one(browser, "#search").get_property("value"), region.get_property("value")
        chips = texts(browser, "#standings [aria-pressed=true]")
        return controls, chips, listed(browser), texts(browser, "#case h2")

    visit(browser, shop / "b.html")
    follow(browser, "region eu")
    until(browser, ".case .name a", ["invoice-0", "parcel-0", "parcel-2"])
    views = [view()]
    for act in (
        lambda: one(browser, "#status-pass").click(),
        lambda: (one(browser, "th.name button").click(), views.append(view()), press(browser, " ")),
        lambda: search(browser, "gladly"),
        lambda: (follow(browser, "parcel-0"), until(browser, "#case h2", ["parcel-0"])),
    ):
        act()
        views.append(view())
    assert views[-1] == (("gladly", "eu"), ["pass 2"], ["parcel-2", "parcel-0"], ["parcel-0"])
    browser.refresh()
    for earlier in reversed(views):
        assert view() == earlier
        browser.back()
    assert one(browser, "#findings").is_displayed() and not one(browser, "#list").is_displayed()


def test_filters_combine_and_their_counts_follow_one_another(browser, shop):
    visit(browser, shop / "b.html", "#cases")
    assert "You have 14 days." in "".join(texts(browser, ".case .output"))
    for status in ("known", "pass"):
        one(browser, f"#status-{status}").click()
    assert listed(browser) == ["known", "parcel-0", "parcel-1", "parcel-2", "parcel-3"]
    assert texts(browser, "[aria-label='Filter by region'] option")[1:] == ["eu (2)", "us (2)"]
    Select(one(browser, "[aria-label='Filter by region']")).select_by_value("us")
    assert {"all 3", "known 0", "pass 2"} <= {*texts(browser, "#standings button")}
    visit(browser, shop / "b.html")
    follow(browser, "final_state")
    until(browser, ".case .name a", ["cancel"])


def test_search_reads_the_cases_words_and_none_of_the_pages(browser, shop):
    visit(browser, shop / "b.html", "#cases")
    assert search(browser, "LEEDS withdrawn") == ["cancel"]
    assert search(browser, "delivery boots") == search(browser, '"long have"') == ["talk"]
    assert search(browser, "invoice -invoice-0") == ["invoice-1"]
    assert search(browser, '"tools: forbidden"') == ["cancel"]
    assert search(browser, "parcel eu") == ["parcel-0", "parcel-2"]
    for query in ('"have long"', "broken", "assistant", "baseline", "goldgate", "tokens"):
        assert search(browser, query) == []


def test_a_case_is_found_and_opened_by_keyboard_alone(browser, shop):
    visit(browser, shop / "b.html")
    press(browser, "/", "parcel", Keys.DOWN, Keys.DOWN, Keys.ENTER)
    until(browser, "#case h2", ["parcel-1"])
    press(browser, "jjk")
    assert texts(browser, "#case h2") == ["parcel-2"]
    press(browser, Keys.ESCAPE)
    assert browser.switch_to.active_element.text == "parcel-2" and not texts(browser, "#case h2")


def test_a_comparison_opens_each_moved_case_to_both_answers(browser, shop):
    shop.run("compare", "a.json", "b.json", "-o", "c.html")
    visit(browser, shop / "c.html", "#status=worse")
    assert sorted(listed(browser)) == FAILING
    row = one(browser, ".case:has([href$=cancel])").text
    assert "It is cancelled." in row and "That did not work." in row
    follow(browser, "Overview")
    until(browser, "#tabs [aria-current]", "Overview")
    assert "Worse with B" in texts(browser, ".group h4")[0]
    assert texts(browser, ".group dd .bad")[0].startswith("B: ")
    one(browser, ".table [href='#case=talk']").click()
    until(browser, "#case mark", ["30", "14"])


def test_a_matrixs_variants_sit_side_by_side_and_on_a_chart(browser, project):
    source = """
        import os
        from goldgate import Reply, Usage

        def answer(text):
            size = int(os.environ["SIZE"])
            return Reply(f"{text} {'yes' if size >= int(text) else 'no'}", usage=Usage(1, 1, size))
    """
    project.suite([{"id": n, "input": n, "expected": f"{n} yes"} for n in "123"], source)
    done = project.run("matrix", "--vary", "env.SIZE=1,2,3", "-o", "m.html")
    assert done.code == 0, done
    visit(browser, project / "m.html")
    points = [each.rect for each in browser.find_elements("css selector", ".scatter .dot")]
    points.sort(key=lambda point: point["x"])
    assert len(points) == 3 and points[0]["y"] > points[1]["y"] > points[2]["y"]
    visit(browser, project / "m.html", "#case=2")
    assert sorted(texts(browser, ".assistant .text")) == ["2 no", "2 yes", "2 yes"]


def test_tables_sort_and_filter_in_the_address(browser, project):
    for name, score in (("a", 0), ("b", 1)):
        project.jsonl(f"{name}.jsonl", [{"id": f"q{n}", "score": score} for n in range(60)])
    project.run("compare", "a.jsonl", "b.jsonl", "-o", "page.html")
    visit(browser, project / "page.html")
    assert one(browser, "h1").text == "B is better than A"
    one(browser, "[placeholder='Filter 60 rows']").send_keys("q5")
    for _ in "12":
        one(browser, "section:last-child th button").click()
    browser.refresh()
    found = texts(browser, "#overview section:last-child tr:not([hidden]) td:first-child")
    assert found == [*(f"q{n}" for n in range(59, 49, -1)), "q5"]


def test_history_and_coverage_are_pictures(browser, shop):
    shop.run("history", "-o", "h.html")
    visit(browser, shop / "h.html")
    labels = " ".join(texts(browser, ".chart:first-child text"))
    assert "1.0" in labels and json.loads((shop / "b.json").read_text())["timestamp"][:10] in labels
    assert [t[-6:] for t in texts(browser, ".chart:first-child .failed title")] == ["failed"]
    shop.run("golden", "coverage", "-o", "v.html")
    visit(browser, shop / "v.html")
    bars = browser.find_elements("css selector", "section:last-child figure:first-child .bar i")
    assert [bar.rect["width"] > 100 for bar in bars] == [False] * 4 + [True]


def test_a_flat_low_score_is_drawn_at_its_tick(browser, tmp_path):
    trend = Trend("abc", {"low": [0.4] * 3, "high": [1.0] * 3})
    free = Scatter("cost", "score", [Point("only", 0, 0.5)])
    show(browser, Page(title="", data={}, blocks=[trend, free]), tmp_path)
    for chart, tick in ((1, "0.4"), (2, "1.0")):
        chart = one(browser, f".trends .chart:nth-child({chart})")
        label = next(t for t in chart.find_elements("tag name", "text") if t.text == tick)
        assert abs(chart.find_element("tag name", "circle").rect["y"] - label.rect["y"]) < 6


def luminance(colour):
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)[:3]]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_follows_the_colour_scheme_and_stays_legible(browser, shop, scheme):
    def paper():
        return luminance(one(browser, "section").value_of_css_property("background-color"))

    visit(browser, shop / "b.html", "#case=talk", scheme=scheme)
    assert (paper() > 0.5) == (scheme == "light")
    for selector in ("h2", ".dim", ".bad", ".good", ".warn", "main a"):
        ink = luminance(one(browser, selector).value_of_css_property("color"))
        assert (max(ink, paper()) + 0.05) / (min(ink, paper()) + 0.05) > 4.5
    one(browser, "#theme").click()
    browser.refresh()
    assert (paper() > 0.5) == (scheme == "dark")
    one(browser, "#theme").click()
    assert browser.execute_script("return localStorage.length") == 0


def test_nothing_spills_over_a_phones_screen_or_is_cut_by_it(browser, shop, tmp_path):
    spill = """return [...document.querySelectorAll("html, .table, .rows, .transcripts-frame")]
        .reduce((sum, node) => sum + node.scrollWidth - node.clientWidth, 0)"""
    for view in ("", "#cases", "#case=cancel"):
        visit(browser, shop / "b.html", view, width=360)
        assert browser.execute_script(spill) == 0
    for view in ("", "#cases", f"#case={'unbroken' * 60}"):
        show(browser, page_of("unbroken" * 60), tmp_path, view, width=360)
        assert browser.execute_script(spill) == 0


def test_without_scripts_the_worst_cases_are_still_there(browser, shop):
    visit(browser, shop / "b.html", scripts=False)
    assert "invoice-0" in one(browser, "#excerpt").text
    assert not one(browser, "#browser").is_displayed()


@pytest.mark.parametrize("text", AWKWARD[:3])
def test_users_text_stays_text(browser, tmp_path, text):
    def tags(text):
        show(browser, page_of(text), tmp_path)
        one(browser, ".group .names a").click()
        until(browser, "#case h2", [text])
        script = "return [...document.querySelectorAll('*:not(mark)')].map((node) => node.tagName)"
        return browser.execute_script(script)

    assert tags("TWO WORDS") == tags(text)
    assert browser.title == f"FAIL: {text}"
    assert listed(browser) == texts(browser, ".user .text") == [text]
    assert one(browser, "img").get_property("naturalWidth") == 1


def test_of_3000_cases_every_text_call_and_trial_can_be_opened_and_found(browser, tmp_path):
    cases = [failed_case(f"text {n}", f"case-{n}", "known") for n in range(3000)]
    last = cases[2900]
    last.finding, last.trials = "broken", [failed_case(f"take {n}").trials[0] for n in range(40)]
    for number, trial in enumerate(last.trials, 1):
        trial.number = number
    last.trials[-1].output = "filler " * 10_000 + "needle"
    last.trials[-1].tool_calls = [ToolCall(f"tool{n}") for n in range(150)]
    show(browser, Page(title="many", data={}, cases=cases), tmp_path, "#cases")
    assert listed(browser)[:2] == ["case-2900", "case-0"] and len(texts(browser, "*")) < 1000
    follow(browser, "Next")
    until(browser, "#showing", ["51 to 100 of 3,000"])
    assert browser.execute_script("return scrollY") == 0
    assert search(browser, "needle tool149") == ["case-2900"]
    follow(browser, "case-2900")
    until(browser, ".picker .side:last-child button:last-child", ["✗ 40"])
    browser.find_element("id", "trial-1.40").click()
    assert "needle" in texts(browser, "#case")[0] and "tool149" in texts(browser, "#case")[0]


def test_past_its_limits_the_page_keeps_the_worst_and_says_where_the_rest_is(
    browser, tmp_path, monkeypatch
):
    monkeypatch.setattr(html_cases, "MOST_CASES", 3)
    monkeypatch.setattr(html_cases, "MOST_BYTES", 10)
    cases = [failed_case("x", f"c{n}", "broken" if n == 8 else "known") for n in range(9)]
    show(browser, replace(page_of("x"), cases=cases), tmp_path, "#case=c8")
    assert listed(browser) == ["c8", "c0", "c1"] and texts(browser, ".step")
    assert "the worst 3 of 9 cases" in one(browser, "#limits").text
    press(browser, "j")
    assert "view --serve" in one(browser, "#case").text and not texts(browser, ".step")


def open_case(browser, name):
    browser.execute_script("route.go(route.to({case: arguments[0]}))", name)


TURNS = (Turn("One?"), Turn("Two?"), Turn("Three?"))
POLLS = [ToolCall("poll", {"job": 1}, result=state) for state in ("queued", "running", "done")]
STEP_CASES = [
    GoldenExample(
        "forbid", "Pay.", {"tools": {"forbid": [{"name": "pay", "arguments": {"to": "x"}}]}}
    ),
    GoldenExample("crash", None, {"must_mention": ["fine"]}, turns=TURNS),
    GoldenExample("early", None, {"must_not_mention": ["secret"]}, turns=TURNS),
    GoldenExample("aside", "Tell.", {"must_not_mention": ["secret"]}),
    GoldenExample("poll", "Wait.", {"must_mention": ["fine"]}),
    GoldenExample(
        "doubt", "Pay.", {"tools": {"forbid": [{"name": "pay", "arguments": {"to": "x"}}]}}
    ),
    GoldenExample("missing", "Look.", {"tools": ["look"]}),
    GoldenExample("wavers", "Say.", {"must_mention": ["fine"]}),
]


def steady(text, context):
    calls = {"poll": POLLS, "missing": [ToolCall("look", {})]}
    return Reply(f"fine {context.turn}", calls.get(context.case_id, []))


def faulty(text, context):
    match context.case_id, context.turn:
        case "forbid", _:
            payees = [*(f"shop {n}" for n in range(30)), "x", "bank"]
            return Reply("fine", [ToolCall("pay", {"to": to}) for to in payees])
        case "crash", 2:
            raise KeyError("lost")
        case "early", 1:
            return "a secret"
        case "aside", _:
            return Reply("fine", [ToolCall("look", {})], remarks=[Remark("assistant", "a secret")])
        case "poll", _:
            return Reply("late", [*POLLS[:2], *POLLS[1:]])
        case "doubt", _:
            return Reply("fine", [ToolCall("pay")])
        case "missing", _:
            return Reply("fine", [])
        case "wavers", _ if context.trial == 3:
            return "poor"
    return steady(text, context)


class Changed:
    """This is a baseline of a steady agent, and a run of one that goes wrong in many places."""

    def __init__(self, folder, keeps_run=True, outputs=False):
        self.folder = folder
        first = Suite.of(cases=STEP_CASES, agent=steady, folder=folder, trials=3)
        update_baseline(first, outputs=outputs)
        self.place = RunFolder(folder, "goldgate")
        if not keeps_run:
            for path in self.place.files():
                path.unlink()
        self.report = run_suite(Suite.of(cases=STEP_CASES, agent=faulty, folder=folder, trials=3))

    def compared(self, *names):
        baselines = BaselineFolder(self.folder / "baselines")
        sides = [read_side(name, self.place, lambda: baselines) for name in names]
        return describe_comparison(*sides, with_cases=True)


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    return Changed(tmp_path_factory.mktemp("changed"))


def test_only_the_step_that_broke_a_check_is_marked_and_the_page_jumps_to_it(
    browser, changed, tmp_path
):
    show(browser, describe_run(changed.report), tmp_path, "#case=forbid", height=600)
    assert texts(browser, ".step.failed .text") == ['{"to": "x"}']
    top = "return document.querySelector('.step.failed').getBoundingClientRect().top"
    assert 0 < browser.execute_script(top) < 500 < browser.execute_script("return scrollY")
    for name in ("early", "aside"):
        open_case(browser, name)
        assert texts(browser, ".step.failed .text") == ["a secret"]
    open_case(browser, "early")
    assert texts(browser, ".turn") == ["Turn 1 failed", "Turn 2", "Turn 3"]
    open_case(browser, "missing")
    assert (
        not texts(browser, ".step.failed") and "missing call" in one(browser, ".check.failed").text
    )


def test_a_crash_is_in_its_turn_a_doubt_is_no_fault_and_a_repeat_no_change(
    browser, changed, tmp_path
):
    show(browser, describe_run(changed.report), tmp_path, "#case=crash")
    order = texts(browser, ".turn, .step.failed .speaker")
    assert order == ["Turn 1", "Turn 2 failed", "Error", "Turn 3"]
    open_case(browser, "doubt")
    assert not texts(browser, "#case .failed")
    assert "tools is in doubt" in one(browser, ".check.doubt").text
    open_case(browser, "poll")
    assert not texts(browser, ".tool mark") and texts(browser, ".tool .pill") == ["only here"]


def test_a_result_that_names_no_step_marks_none(browser, tmp_path):
    case = failed_case("x")
    old = CheckResult(0, name="tools", details={"tools.forbid": ["x"]})
    case.trials[0].checks, case.trials[0].error = [old, CheckResult(0, name="own")], None
    show(browser, Page(title="", data={}, cases=[case]), tmp_path, "#case=x")
    assert not texts(browser, ".step.failed") and len(texts(browser, ".check.failed")) == 2


def test_a_comparison_sets_the_better_sides_best_trial_by_the_others_worst(
    browser, changed, tmp_path
):
    answers = ".assistant .text"
    show(browser, changed.compared("current", "latest"), tmp_path, "#case=wavers")
    assert texts(browser, answers) == ["fine 1", "poor"]
    show(browser, changed.compared("latest", "current"), tmp_path, "#case=wavers")
    assert texts(browser, answers) == ["poor", "fine 1"]
    show(browser, changed.compared("current", "current"), tmp_path, "#case=wavers")
    assert texts(browser, ".user .text") == ["Say."]


def test_a_baselines_one_kept_answer_stands_in_the_last_turn(browser, tmp_path):
    kept = Changed(tmp_path, keeps_run=False, outputs=True)
    show(browser, kept.compared("current", "latest"), tmp_path, "#case=early")
    order = texts(browser, f".turn, {RIGHT} .assistant .text")
    assert order == ["Turn 1 failed", "Turn 2", "Turn 3", "fine 3"]
    assert texts(browser, ".current .output .clip:not(.bad)") == ["(not kept)", "a secret"]
    open_case(browser, "poll")
    assert not texts(browser, ".tool .pill")
    show(browser, kept.compared("current", "current"), tmp_path, "#case=poll")
    assert "null" not in "".join(texts(browser, "#browser"))


def test_the_page_says_when_the_baseline_kept_no_output(browser, tmp_path):
    report = Changed(tmp_path, keeps_run=False).report
    show(browser, describe_run(report), tmp_path, "#case=poll")
    assert "baseline update --outputs" in one(browser, "#case .unkept").text


def test_unaccepted_changes_and_touched_requests_are_shown(browser, changed, tmp_path):
    changes = [Loosened("check_removed", "poll: regex"), Loosened("gate", "max_broken")]
    touched = Touched("poll", "-Be kind.\n+Be brief.", "its system prompt differs")
    findings = msgspec.structs.replace(changed.report.baseline, loosened=changes)
    report = msgspec.structs.replace(changed.report, baseline=findings, replay=Replay(0, [touched]))
    show(browser, describe_run(report), tmp_path)
    assert texts(browser, "#loosened dt") == ["check removed (1)", "gate setting loosened (1)"]
    follow(browser, "poll: regex")
    until(browser, "#case", "Awaits acceptance: check removed")
    assert texts(browser, ".request .good") == ["+Be brief.\n"]
    assert "its system prompt differs" in one(browser, "#case").text


def test_a_test_has_its_assertion_and_what_it_printed(browser, tmp_path):
    test = FoundTest("test_a.py::test_refund").as_case()
    outcome = Outcome(
        "failed", reason="assert 14 == 30\n +  where 14 = days()", output="asked twice"
    )
    trials = [trial_of(outcome, 1)]
    case = CaseReport(test.id, "fail", 0, 1, test.input, test.expected, "", "", trials)
    show(browser, Page(title="", data={}, cases=[case]), tmp_path)
    open_case(browser, test.id)
    assert texts(browser, ".check.failed .mono") == [outcome.reason]
    assert texts(browser, "#case .step") == ["Captured outputasked twice"]


SAMPLES = [
    *("traces/jaeger-helm-3.json", "traces/tempo-helm.json", "traces/otlp-genai-weather.json"),
    *("traces/otlp-openinference-rag.json", "traces/spans-genai-pydantic-ai.json"),
    *("traces/spans-openinference-math.json", "logs/atif-openhands.json", "logs/langfuse.json"),
    *("logs/langsmith.jsonl", "logs/vercel-ai-spans.json"),
]


def test_real_traces_are_drawn_whole_with_the_calls_at_fault_marked(browser, tmp_path):
    traces = {name: read_trace_file(shared(f"formats/{name}")) for name in SAMPLES}
    replies = {name: complete_reply(Reply(None, trace=traces[name])) for name in SAMPLES}
    cases = []
    for name, reply in replies.items():
        last = [call.name for call in reply.tool_calls[-1:]] or ["launch"]
        cases.append(GoldenExample(name, name, {"tools": {"forbid": last}}))
    suite = Suite.of(
        cases=cases, agent=lambda name: Reply(None, trace=traces[name]), folder=tmp_path
    )
    show(browser, describe_run(run_suite(suite)), tmp_path, width=360)
    assert sum(bool(reply.tool_calls) for reply in replies.values()) > 5
    for name, reply in replies.items():
        open_case(browser, name)
        called = [call.name for call in reply.tool_calls]
        assert texts(browser, ".tool .speaker b") == called
        assert texts(browser, ".step.failed .speaker b") == [c for c in called if c == called[-1]]
        assert html_cases.shown(reply.output) in texts(browser, ".assistant .text"), name
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360


def test_times_and_amounts_sort_by_value(browser, tmp_path):
    rows = [["1.3 s", "$2,340.00"], ["2 min", "unknown"], ["309 ms", "$99.00"]]
    page = Page(title="", data={}, blocks=[Table(["time", "cost"], rows)])
    show(browser, page, tmp_path, "#table0.sort=0")
    assert texts(browser, "td[data-column=time]") == ["309 ms", "1.3 s", "2 min"]
    one(browser, ".table th:last-child button").click()
    assert texts(browser, "td[data-column=cost]") == ["$99.00", "$2,340.00", "unknown"]


@pytest.mark.parametrize("width", [360, 1280])
def test_no_point_of_a_chart_hides_another(browser, tmp_path, width):
    points = [Point(f"v{n}", x, 1.0) for n, x in enumerate([2, 2, 2, 2.1, 3, 2340])]
    page = Page(title="", data={}, blocks=[Scatter("cost", "score", points)])
    show(browser, page, tmp_path, width=width)
    script = """return [...document.querySelectorAll(".tag")]
        .map((tag) => tag.getBoundingClientRect()).map(({x, y}) => [x, y])"""
    places = browser.execute_script(script)
    assert len(places) == 6 and min(math.dist(*two) for two in combinations(places, 2)) >= 20
    assert texts(browser, ".scatter li .dim")[-1].endswith("cost: 2,340")
