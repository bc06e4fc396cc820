"""The viewer, in a real browser."""

import json
import os
from contextlib import contextmanager

from selenium.webdriver import ActionChains, Keys

from support.browser import listed, one, press, texts, until, visit
from support.model_server import ModelServer
from support.shop import AFTER, AGENT
from support.viewer import golden, run_id, served

MENDED = {"MENDED": "1"}


@contextmanager
def serving(browser, project, *options, **settings):
    """Serve the project, and leave its page before the server goes, since the page keeps asking."""
    with served(project, *options, **settings) as viewer:
        try:
            yield viewer
        finally:
            browser.get("about:blank")


@contextmanager
def second_tab(browser):
    """Open another tab, and yield the handles of the first and of that one."""
    first = browser.current_window_handle
    browser.switch_to.new_window("window")
    second = browser.current_window_handle
    try:
        yield first, second
    finally:
        browser.switch_to.window(second)
        browser.close()
        browser.switch_to.window(first)


def open_as(browser, name, address, view=""):
    visit(browser, address, view)
    one(browser, "#reviewer").send_keys(Keys.CONTROL, "a", Keys.NULL, name, Keys.ESCAPE)


def confirm(browser):
    until(browser, "form[aria-busy]", [])
    browser.switch_to.active_element.send_keys(Keys.CONTROL, Keys.ENTER)


def choose(browser, key):
    """Choose an act by its key, and confirm it."""
    until(browser, ".decision :disabled", [])
    press(browser, key)
    confirm(browser)


def button(browser, text, within="body"):
    return one(browser, within).find_element("xpath", f".//button[starts-with(., '{text}')]")


def value(browser, selector):
    return one(browser, selector).get_property("value")


def refusals(browser):
    """The browser logs each request that was refused."""
    return [entry["message"].split("status of ")[1][:3] for entry in browser.get_log("browser")]


def review_of(project, case_id):
    return golden(project)[case_id]["golden_review"]


def save_new_case(browser):
    """Save the case whose proof is in view, and return its id."""
    until(browser, "dialog .primary span", ["Save"])
    confirm(browser)
    until(browser, "#notice", "Added")
    return one(browser, "#notice a").text


def status_of(project, case_id, env=None):
    [case] = project.json("run", "--only", f"id={case_id}", env=env)["cases"]
    return case["status"]


def test_by_keyboard_alone_cases_are_edited_approved_and_rejected_for_good(browser, fresh):
    before = golden(fresh)
    with serving(browser, fresh) as viewer:
        open_as(browser, "kim", viewer.address("/review"))
        assert "We swap them." in one(browser, "#case").text
        assert texts(browser, ".user .text") == ["Swap size <b>0</b>?"]
        press(browser, "e", Keys.END, " Please.", Keys.TAB, Keys.END, "\nsize")
        assert "We swap them." in one(browser, "dialog").text
        press(browser, Keys.TAB * 3, Keys.ENTER, Keys.DOWN, Keys.TAB, Keys.ENTER, "never")
        confirm(browser)
        until(browser, ".wanted li", ["swap", "size", "never"])
        until(browser, "dialog", [])
        choose(browser, "a")
        until(browser, "#case h2", ["log-1"])
        choose(browser, "r")
        until(browser, "#headline", "1 case to go")
    with serving(browser, fresh) as viewer:
        visit(browser, viewer.address("/review"))
        assert texts(browser, ".case .pill") == ["proposed", "approved", "rejected"]
        assert listed(browser) == ["log-2", "log-0", "log-1"]
    after = golden(fresh)
    edited, review = after.pop("log-0"), after.pop("log-1")["golden_review"]
    assert edited["input"][1] == {"role": "user", "content": "Swap size <b>0</b>? Please."}
    assert edited["expected"] == {
        "must_mention": ["swap", "size"],
        "number": 12345678901234567890,
        "must_not_mention": ["never"],
    }
    assert (review["status"], review["reviewer"]) == ("rejected", "kim")
    assert after.items() <= before.items() and not (fresh / "calls.log").exists()
    ran = [case["id"] for case in fresh.json("run")["cases"]]
    assert [name for name in ran if name.startswith("log")] == ["log-0"]


def test_no_slip_decides_and_a_decision_is_undone_with_its_note(browser, fresh):
    before = golden(fresh)
    with serving(browser, fresh) as viewer:
        visit(browser, viewer.address("/review"))
        button(browser, "Approve").click()
        until(browser, "#notice", "Give your name")
        press(browser, "kim", Keys.ESCAPE, "a bad area", Keys.ENTER, "really")
        browser.refresh()
        assert (value(browser, "#note"), golden(fresh)) == (" bad area\nreally", before)

        # The second click comes late enough to find the next case's button under it.
        place = button(browser, "Approve").rect
        click = {"x": place["x"] + 9, "y": place["y"] + 9, "button": "left"}
        for count in (1, 2):
            for kind in ("mousePressed", "mouseReleased"):
                event = click | {"type": kind, "clickCount": count}
                browser.execute_cdp_cmd("Input.dispatchMouseEvent", event)
            until(browser, "#case h2", ["log-1"])
            until(browser, ".decision :disabled", [])
        assert review_of(fresh, "log-0")["note"] == "bad area\nreally"
        browser.refresh()
        until(browser, "#headline", "2 cases to go")
        ActionChains(browser).double_click(one(browser, "#undo")).perform()
        until(browser, "#notice", "Undone: the approval of log-0")
        assert (value(browser, "#note"), golden(fresh)) == (" bad area\nreally", before)


def test_two_reviewers_sign_apart_see_each_other_and_lose_no_typing(browser, viewer):
    project, address = viewer.project, viewer.address("/review")
    open_as(browser, "kim", address, "#case=log-4")
    with second_tab(browser) as (kim, lee):
        visit(browser, address, "#case=log-4")
        assert value(browser, "#reviewer") == ""
        open_as(browser, "lee", address, "#case=log-4")
        press(browser, "e", Keys.END, " Lee's.", Keys.ESCAPE)
        until(browser, ".unsaved", "not saved")
        browser.refresh()
        press(browser, "e")

        browser.switch_to.window(kim)
        browser.refresh()
        press(browser, "e", Keys.END, " Kim's.")
        one(browser, "[name=category]").send_keys("sizes")
        confirm(browser)
        until(browser, "dialog", [])
        one(browser, "#note").send_keys("Too vague", Keys.ESCAPE)
        choose(browser, "r")
        until(browser, "#notice", "log-4 is rejected by kim")
        visit(browser, address, "#case=log-4")

        browser.switch_to.window(lee)
        until(browser, "#headline", "kim 1")
        confirm(browser)
        until(browser, "[role=alert]", "changed meanwhile: rejected by kim")
        assert "Kim's." in one(browser, ".conflict").text
        confirm(browser)
        until(browser, "dialog", [])
        row = golden(project)["log-4"]
        assert (row["category"], row["input"][1]["content"][-7:]) == ("sizes", " Lee's.")
        assert viewer.queue()["log-4"]["standing"] == "rejected"

        # Kim has not seen that edit, so the page warns, and she cannot approve it yet.
        browser.switch_to.window(kim)
        until(browser, "#changed", "last edited by lee")
        assert "Lee's." not in one(browser, "#case").text
        one(browser, "#note").send_keys("Better", Keys.ESCAPE)
        choose(browser, "a")
        until(browser, "#notice", "changed meanwhile")
        assert "Lee's." in one(browser, "#case").text and value(browser, "#note") == "Better"
        choose(browser, "a")
        until(browser, "#notice", "log-4 is approved by kim")
        assert set(refusals(browser)) == {"400"}
    review = review_of(project, "log-4")
    assert (review["reviewer"], review["editor"]) == ("kim", "lee")
    assert review["note"] == "Better\nEarlier, kim: Too vague"


def test_a_failed_trial_with_json_becomes_a_case_that_the_mended_agent_passes(browser, project):
    source = """
        import os

        def answer(text):
            return {"refund": {"days": 30 if "MENDED" in os.environ else 14}, "code": "007"}
    """
    project.suite([{"id": "days", "input": "Days?", "expected": {"regex": "30"}}], source)
    assert project.run("baseline", "update", env=MENDED).code == 0
    assert project.run("run").code == 1
    with serving(browser, project, "--run", "latest") as viewer:
        open_as(browser, "kim", viewer.link, "#case=days")
        press(browser, "c")
        until(browser, ".proof", "✓ The new case passes on the good reply")
        assert "✓ The new case fails on this trial.\nregex" in one(browser, ".proof").text
        button(browser, "Require this answer", ".reply:not(.failed)").click()
        boxes = browser.find_elements("css selector", ".pair input")
        typed = [box.get_property("value") for box in boxes]
        assert typed == ["refund", '{"days": 30}', "code", "007"]
        confirm(browser)
        name = save_new_case(browser)
        one(browser, "#notice a").click()
        until(browser, "#case", "added by kim")
        choose(browser, "a")
        until(browser, "#notice", "cannot approve it")
        assert refusals(browser) == ["400"]
    wanted = {"regex": "30", "json": {"refund": {"days": 30}, "code": "007"}}
    assert golden(project)[name]["expected"] == wanted
    assert (status_of(project, name), status_of(project, name, MENDED)) == ("fail", "pass")


def test_a_failed_trial_with_tools_and_state_keeps_the_checks_that_caught_it(browser, fresh):
    with serving(browser, fresh) as viewer:
        open_as(browser, "kim", viewer.address("/run", id=run_id(fresh)), "#case=cancel")
        button(browser, "Make a case of it").click()
        until(browser, ".proof", "✓ The new case passes on the good reply")
        assert texts(browser, "dialog textarea") == []
        offered = " ".join(texts(browser, "[aria-label='The check to add'] option"))
        assert "(retrieved)" in offered and "judge" not in offered and "command" not in offered

        button(browser, "Add a tool that it must call").click()
        press(browser, "find_order", Keys.TAB, Keys.ENTER, "id", Keys.TAB, "8")
        one(browser, ".call .tick").click()
        one(browser, ".tools > .tick").click()
        for tool in ("find_order", "cancel_order"):
            button(browser, "Add an allowed tool").click()
            press(browser, tool)
        confirm(browser)
        until(browser, "[role=alert]", "a mended agent might fail it")
        one(browser, ".call [aria-label=Value]").send_keys(Keys.BACKSPACE, "7")
        confirm(browser)
        name = save_new_case(browser)
    assert not (fresh / "calls.log").exists()
    assert golden(fresh)[name]["expected"] == {
        "tools": {
            "calls": [{"name": "find_order", "arguments": {"id": 7}, "strict": True}],
            "forbid": ["delete_account"],
            "only": ["find_order", "cancel_order"],
        },
        "final_state": {"status": "cancelled"},
    }
    fresh.write("agent.py", AGENT.replace('context.case_id == "cancel"', '"Cancel" in text'))
    assert (status_of(fresh, name, AFTER), status_of(fresh, name)) == ("fail", "pass")


def test_a_wrong_reply_that_passed_needs_a_judged_check_that_catches_it(browser, project):
    source = """
        import os

        def answer(text):
            return "Gladly." if "MENDED" in os.environ else "Go away."
    """

    def judge(request):
        is_rude = "Go away." in request.text and "kind" in request.text
        return {"reason": "Its tone decides.", "verdict": "fail" if is_rude else "pass"}

    with ModelServer(judge) as server:
        case = {"id": "tone", "input": "Help?", "expected": {"rubric": "It is short."}}
        project.suite([case], source, judge=server.settings())
        assert project.run("run").code == 0
        with serving(browser, project, "--run", "latest") as viewer:
            open_as(browser, "kim", viewer.link, "#case=tone")
            choose(browser, "n")
            until(browser, "#notice", "calibrate --check rubric")
            button(browser, "Make a case of it").click()
            until(browser, ".judgement", "This reply is wrong")
            one(browser, ".judgement label").click()
            assert not button(browser, "Require this answer").is_displayed()
            confirm(browser)
            until(browser, "[role=alert]", "would not catch the fault")
            one(browser, "[name='expected.rubric']").send_keys(" It is kind.")
            confirm(browser)
            until(browser, ".proof", "fails on this trial. rubric: Its tone decides.")
            name = save_new_case(browser)
        assert (status_of(project, name), status_of(project, name, MENDED)) == ("fail", "pass")
    assert json.loads((project / "labelled.jsonl").read_text())["human"] is False


def test_marks_on_one_verdict_count_once_and_a_disagreement_is_shown(browser, viewer):
    project, run = viewer.project, run_id(viewer.project)
    open_as(browser, "kim", viewer.address("/run", id=run))
    for case, key in (("talk", "y"), ("talk", "n"), ("parcel-0", "y"), ("cancel", "y")):
        visit(browser, viewer.address("/run", id=run), f"#case={case}")
        choose(browser, key)
        until(browser, "#notice", "Saved in")
    browser.refresh()
    press(browser, "no way", Keys.ENTER, Keys.ESCAPE)
    assert texts(browser, ".verdict [aria-pressed=true]") == ["Righty"]

    which = {"run": run, "case": "talk", "trial": 1, "turn": 2, "check": "must_mention"}
    for name, right in (("lee", False), ("max", True), ("max", None)):
        assert viewer.post("mark", **which, reviewer=name, right=right)[0] == 200
    found = project.json("judge", "calibrate", "--check", "must_mention")
    assert (found["n"], found["false_fail"], found["false_pass"]) == (2, 1, 0)
    assert found["disagreements"][0]["output"] == "You have 14 days."

    visit(browser, viewer.address("/run", id=run), "#case=talk")
    assert viewer.post("mark", **which, reviewer="lee", right=True)[0] == 200
    until(browser, ".verdict", "Reviewers disagree, so this verdict is not counted. lee: right")
    found = project.json("judge", "calibrate", "--check", "must_mention")
    assert (found["n"], found["disputed"], found["unlabelled"]) == (1, ["talk"], 0)
    assert project.json("judge", "calibrate", "--check", "tools")["agreement"] == 1
    other = project.run("judge", "calibrate", "--check", "equals")
    assert other.code == 2 and "no row is about `equals`" in other.err


def test_every_run_opens_and_two_compare(browser, viewer):
    visit(browser, viewer.link)
    runs = [run_id(viewer.project, name) for name in ("b.json", "a.json")]
    assert texts(browser, ".table a")[-3:-1] == runs
    browser.find_element("xpath", "//button[.='Compare']").click()
    until(browser, ".group .names", "talk")
    for name, selector, shown in (
        ("Coverage", ".bars", "happy_path"),
        ("History", ".chart", "overall"),
        (runs[1], "h1", "PASS"),
    ):
        browser.find_element("link text", name).click()
        until(browser, selector, shown)


def test_a_run_under_way_is_followed_to_its_verdict(browser, project):
    source = """
        import os, time

        def answer(text):
            while text != "a" and not os.path.exists(text):
                time.sleep(0.02)
            return text
    """
    cases = [{"id": each, "input": each, "expected": each, "skill": each} for each in "abcd"]
    project.suite(cases, source)
    project.write("b", "")
    with serving(browser, project) as viewer:
        assert "/review" in viewer.link
        visit(browser, viewer.address("/"))
        with project.start("run") as run:
            try:
                until(browser, ".table", "under way")
                visit(browser, viewer.address("/run", id=texts(browser, ".table a")[0]), "#cases")
                until(browser, ".case .name a", ["a", "b"])
                one(browser, "[aria-label='Filter by skill']").send_keys(Keys.HOME)
                project.write("c", "")
                until(browser, ".case .name a", ["a", "b", "c"])
                assert "3 of 4" in texts(browser, ".stats")[0]
                assert browser.switch_to.active_element.accessible_name == "Filter by skill"
                browser.find_element("link text", "a").click()
            finally:
                project.write("c", ""), project.write("d", "")
                run.communicate(timeout=60)
        until(browser, "h1", "PASS")
        until(browser, "#case h2", ["a"])


def test_a_case_that_the_page_had_no_room_for_is_fetched(browser, fresh):
    fresh.write("small/sitecustomize.py", """
        from goldgate.reports import html_cases
        html_cases.MOST_CASES, html_cases.MOST_BYTES = 8, 1
    """)  # fmt: skip
    path = os.pathsep.join([str(fresh / "small"), os.environ.get("PYTHONPATH", "")])
    with serving(browser, fresh, "--run", "latest", env={"PYTHONPATH": path}) as viewer:
        for case in ("known", "parcel-3"):
            visit(browser, viewer.link, f"#case={case}")
            until(browser, ".assistant .text", "Gladly, within days.")
        assert "parcel-3" not in listed(browser)


def test_a_logged_conversation_reads_as_messages_and_keeps_its_calls(browser, project):
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "In Leeds."},
        {"role": "assistant", "content": "It is in Leeds."},
        {"role": "user", "content": "Send it on."},
    ]
    case = {"id": "a", "input": messages, "expected": "Sent."}
    source = "def answer(messages):\n    return 'Sent.'\n"
    project.suite([case | {"golden_review": {"status": "proposed"}}], source)
    with serving(browser, project) as viewer:
        open_as(browser, "kim", viewer.link)
        shown = one(browser, "#case").text
        assert "3 earlier messages" in shown and "Send it on." in shown and "Where" not in shown
        press(browser, "e", Keys.END, " Now.")
        confirm(browser)
        until(browser, "#case", "Send it on. Now.")
        choose(browser, "a")
        until(browser, "#headline", "No case waits")
    [after] = golden(project).values()
    assert after["input"] == [*messages[:4], {"role": "user", "content": "Send it on. Now."}]
    assert project.run("run", "-o", "r.html").code == 0
    visit(browser, project / "r.html", "#cases")
    assert texts(browser, ".case .input") == ["Send it on. Now."]
