"""The viewer, in a real browser."""

import os

from selenium.webdriver import Keys

from support.browser import listed, one, press, texts, until, visit
from support.viewer import golden, run_id, served


def open_as(browser, name, address, view=""):
    visit(browser, address, view)
    one(browser, "#reviewer").send_keys(Keys.CONTROL, "a", Keys.NULL, name, Keys.ESCAPE)


def chord(browser, key):
    browser.switch_to.active_element.send_keys(Keys.CONTROL, key)


def refusals(browser):
    """The browser logs each request that was refused."""
    return [entry["message"].split("status of ")[1][:3] for entry in browser.get_log("browser")]


def test_by_keyboard_alone_cases_are_edited_approved_and_rejected_for_good(browser, fresh):
    before = golden(fresh)
    with served(fresh) as viewer:
        open_as(browser, "kim", viewer.address("/review"))
        assert "We swap them." in one(browser, "#case").text
        assert texts(browser, ".user .text") == ["Swap size <b>0</b>?"]
        press(browser, "e", Keys.TAB, Keys.END, " Please.", Keys.TAB, Keys.END, "\nsize")
        press(browser, Keys.TAB * 3, Keys.ENTER, Keys.DOWN, Keys.TAB, Keys.ENTER, "never")
        chord(browser, Keys.ENTER)
        until(browser, "#notice", "Saved in")
        assert texts(browser, ".wanted li") == ["swap", "size", "never"]
        press(browser, "a")
        until(browser, "#case h2", ["log-1"])
        press(browser, "r")
        until(browser, "#headline", "1 case to go")
    with served(fresh) as viewer:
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


def test_a_second_reviewer_is_shown_what_the_first_did_and_overwrites_nothing(browser, viewer):
    open_as(browser, "lee", viewer.address("/review"), "#case=log-0")
    seen = viewer.queue()["log-0"]["revision"]
    assert viewer.post("decide", case="log-0", seen=seen, decision="rejected")[0] == 200
    press(browser, "a")
    until(browser, "#notice", "changed meanwhile")
    assert "rejected by kim" in one(browser, "#case").text

    press(browser, "e", "Mine. ")
    edit = {"path": ["category"], "text": "sizes"}
    viewer.post("edit", case="log-0", seen=viewer.queue()["log-0"]["revision"], edits=[edit])
    for _ in "12":
        chord(browser, Keys.ENTER)
        until(browser, "form:not([aria-busy]) [role=alert]", "changed meanwhile")
    assert "Mine. " in one(browser, "dialog textarea").get_property("value")
    row = golden(viewer.project)["log-0"]
    assert (row["category"], row["input"][0]["content"]) == ("sizes", "Hello.")
    assert refusals(browser) == ["400"] * 3


def test_a_trial_becomes_a_case_that_its_author_cannot_approve(browser, viewer):
    open_as(browser, "kim", viewer.address("/run", id=run_id(viewer.project)), "#case=invoice-1")
    press(browser, "c", "It takes two days.")
    chord(browser, Keys.ENTER)
    until(browser, "#notice", "Added")
    name = one(browser, "#notice a").text
    row = golden(viewer.project)[name]
    assert (row["input"], row["expected"]) == ("invoice 1?", {"equals": "It takes two days."})
    one(browser, "#notice a").click()
    until(browser, "#case", "added by kim")
    press(browser, "a")
    until(browser, "#notice", "cannot approve it")
    assert refusals(browser) == ["400"] and not (viewer.project / "calls.log").exists()


def test_marked_verdicts_are_what_judge_calibrate_reads(browser, viewer):
    project, run = viewer.project, run_id(viewer.project)
    open_as(browser, "kim", viewer.address("/run", id=run))
    for case, key in (("talk", "y"), ("talk", "n"), ("parcel-0", "y"), ("cancel", "y")):
        visit(browser, viewer.address("/run", id=run), f"#case={case}")
        press(browser, key)
        until(browser, "#notice", "Saved in")
    browser.refresh()
    assert texts(browser, ".verdict [aria-pressed=true]") == ["Righty"]
    which = {"run": run, "case": "talk", "trial": 1, "turn": 2, "check": "must_mention"}
    for name, right in (("lee", True), ("max", True), ("max", None)):
        assert viewer.post("mark", **which, reviewer=name, right=right)[0] == 200
    found = project.json("judge", "calibrate", "--check", "must_mention")
    assert (found["n"], found["false_fail"], found["false_pass"]) == (3, 1, 0)
    assert found["disagreements"][0]["output"] == "You have 14 days."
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
    project.suite([{"id": each, "input": each, "expected": each} for each in "abc"], source)
    with served(project) as viewer:
        assert "/review" in viewer.link
        visit(browser, viewer.address("/"))
        with project.start("run") as run:
            try:
                until(browser, ".table", "under way")
                visit(browser, viewer.address("/run", id=texts(browser, ".table a")[0]), "#case=a")
                until(browser, ".case .name a", ["a"])
                project.write("b", "")
                until(browser, ".case .name a", ["a", "b"])
                assert "2 of 3" in texts(browser, ".stats")[0]
            finally:
                project.write("b", ""), project.write("c", "")
                run.communicate(timeout=60)
        until(browser, "h1", "PASS")
        until(browser, "#case h2", ["a"])


def test_a_case_that_the_page_had_no_room_for_is_fetched(browser, fresh):
    fresh.write("small/sitecustomize.py", """
        from goldgate.reports import html_cases
        html_cases.MOST_CASES, html_cases.MOST_BYTES = 8, 1
    """)  # fmt: skip
    path = os.pathsep.join([str(fresh / "small"), os.environ.get("PYTHONPATH", "")])
    with served(fresh, "--run", "latest", env={"PYTHONPATH": path}) as viewer:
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
    with served(project) as viewer:
        open_as(browser, "kim", viewer.link)
        shown = one(browser, "#case").text
        assert "3 earlier messages" in shown and "Send it on." in shown and "Where" not in shown
        press(browser, "e", Keys.TAB, Keys.END, " Now.")
        chord(browser, Keys.ENTER)
        until(browser, "#notice", "Saved in")
        press(browser, "a")
        until(browser, "#headline", "No case waits")
    [after] = golden(project).values()
    assert after["input"] == [*messages[:4], {"role": "user", "content": "Send it on. Now."}]
    assert project.run("run", "-o", "r.html").code == 0
    visit(browser, project / "r.html", "#cases")
    assert texts(browser, ".case .input") == ["Send it on. Now."]
