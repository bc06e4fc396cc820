"""Whom the viewer's server answers, and what it refuses. Each request goes to the test's own."""

import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.viewer import golden, run_id, served


def test_nothing_is_read_or_saved_without_the_token_the_host_and_the_origin(viewer):
    assert viewer.link.startswith(f"http://127.0.0.1:{viewer.port}/")
    seen = viewer.queue()["log-0"]["revision"]
    body = json.dumps({"case": "log-0", "seen": seen, "decision": "approved", "reviewer": "kim"})
    for path, sent in (("/review", None), ("/api/case", None), ("/api/decide", body)):
        for target, headers in (
            (path, {}),
            (f"{path}?token=", {}),
            (f"{path}?token={viewer.token[:-1]}%C3%A9", {}),
            (viewer.path(path), {"Host": f"shop.example:{viewer.port}"}),
            (viewer.path(path), {"Origin": "http://shop.example"}),
            (viewer.path(path), {"Origin": "http://127.0.0.1:1"}),
            (viewer.path(path), {"Origin": "null"}),
        ):
            status, text = viewer.request(target, sent, **headers)
            assert status == 403 and viewer.token not in text
    assert golden(viewer.project)["log-0"]["golden_review"]["status"] == "proposed"
    own = f"localhost:{viewer.port}"
    assert viewer.request(viewer.path("/"), Host=own, Origin=f"http://{own}")[0] == 200


def test_it_serves_no_file_but_the_projects_stored_runs(viewer, shop):
    store = viewer.project / ".goldgate/goldgate"
    (store / "linked.sqlite").symlink_to(max((shop / ".goldgate/goldgate").glob("*.sqlite")))
    for path in ("/agent.py", "/../agent.py", "/run/%2e%2e/golden.jsonl"):
        assert viewer.request(viewer.path(path))[0] == 404
    for run in (str(shop / "b.json"), "b.json", "../goldgate/linked", "linked", "*", ""):
        assert viewer.request(viewer.path("/run", id=run))[0] == 404
        assert viewer.request(viewer.path("/compare", a=run, b=run))[0] == 404
        assert viewer.request(viewer.path("/api/case", run=run, case="talk"))[0] == 404
        assert viewer.post("add", run=run, case="talk", trial=1)[0] == 404
    for page in ("/", "/history"):
        assert viewer.request(viewer.path(page))[1].count('href="/run?id=2') == 5
    (store / "linked.sqlite").unlink()


def test_of_reviewers_who_decide_at_once_one_wins_each_case_and_nothing_is_lost(viewer):
    queue = viewer.queue()

    def decide(case, name):
        fields = {"seen": queue[case]["revision"], "decision": "approved", "reviewer": name}
        return viewer.post("decide", case=case, **fields)[0], case, name

    with ThreadPoolExecutor(6) as pool:
        done = [*pool.map(decide, ["log-1", "log-2"] * 3, "abcdef")]
    rows = golden(viewer.project)
    saved = [(case, rows[case]["golden_review"]["reviewer"]) for case in ("log-1", "log-2")]
    assert sorted((case, name) for status, case, name in done if status == 200) == saved


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"path": ["expected", "regex"], "text": "("}, "`regex`"),
        ({"path": ["expected", "must_mentoin"], "text": "a"}, "did you mean `must_mention`"),
        ({"path": ["expected", "json"], "text": "{a", "kind": "json"}, "not valid JSON"),
        ({"path": ["golden_review", "status"], "text": "approved"}, "nothing to edit"),
        ({"path": [], "text": ""}, "nothing to edit"),
        ({"path": ["input", 1, "content"], "text": "key [redacted]"}, "masked secret"),
        ({"path": "input"}, "nothing was saved"),
    ],
)
def test_a_wrong_edit_is_explained_and_saves_nothing(viewer, edit, message):
    before, seen = golden(viewer.project), viewer.queue()["log-3"]["revision"]
    status, answer = viewer.post("edit", case="log-3", seen=seen, edits=[edit])
    assert status == 400 and message in answer["error"]
    assert golden(viewer.project) == before


def test_an_edit_keeps_the_marks_that_the_page_spells_out(project):
    said = "\u202bשלום\u202c \x1b C:\\root"
    case = {"id": "a", "input": said, "expected": "b", "golden_review": {"status": "proposed"}}
    with served(project.suite([case])) as viewer:
        entry = viewer.queue()["a"]
        [field] = entry["form"]["sections"][0]["messages"]
        field["text"] += "?"
        assert viewer.post("edit", case="a", seen=entry["revision"], edits=[field])[0] == 200
    assert golden(project)["a"]["input"] == said + "?"


def test_a_rule_for_tools_and_a_mapping_come_back_whole_from_their_boxes(project):
    arguments = {
        "n": 12345678901234567890,
        "code": "7",
        "to": "a b",
        "x": [1],
        "e": "",
        "r": "\u202b",
    }
    call = {"name": "pay", "arguments": arguments, "result": 0, "strict": True}
    tools = {
        "calls": [call],
        "forbid": [{"name": "wipe", "arguments_match": {"id": "^A"}}],
        "order": "exact",
        "only": ["pay", "find"],
        "before": {"pay": ["find", "ask"]},
        "no_errors": "^Error",
    }
    expected = {"tools": tools, "final_state": arguments}
    case = {"id": "a", "input": "a", "expected": expected, "golden_review": {"status": "pending"}}
    with served(project.suite([case])) as viewer:
        entry = viewer.queue()["a"]
        fields = entry["form"]["sections"][0]["checks"]
        assert [field["kind"] for field in fields] == ["tools", "fields"]
        edits = [*fields, {"path": ["expected", "regex"], "text": "a"}]
        assert viewer.post("edit", case="a", seen=entry["revision"], edits=edits)[0] == 200
    assert golden(project)["a"]["expected"] == expected | {"regex": "a"}


def test_each_act_is_undone_unless_someone_has_built_on_it(viewer):
    before = golden(viewer.project)

    def act(action, **fields):
        seen = viewer.queue()["log-5"]["revision"]
        status, answer = viewer.post(action, case="log-5", seen=seen, **fields)
        assert status == 200, answer
        return answer["undo"]

    which = {"run": run_id(viewer.project), "case": "talk", "trial": 1}
    undos = [
        act("edit", edits=[{"path": ["expected", "regex"], "text": None}]),
        act("decide", decision="rejected", note="No.", reviewer="lee"),
        act("decide", decision="approved"),
        act("reopen"),
        viewer.post("add", **which)[1]["undo"],
        viewer.post("mark", **which, turn=2, check="must_mention", right=True)[1]["undo"],
    ]
    assert viewer.queue()["log-5"]["standing"] == "proposed"
    for key in reversed(undos):
        assert viewer.post("undo", undo=key) == (200, {})
    assert golden(viewer.project) == before
    assert (viewer.project / "labelled.jsonl").read_text() == ""

    approval = act("decide", decision="approved")
    act("decide", decision="rejected", reviewer="lee")
    assert "changed meanwhile" in viewer.post("undo", undo=approval)[1]["error"]
    assert viewer.queue()["log-5"]["standing"] == "rejected"


@pytest.mark.parametrize(
    ("case", "fields", "message"),
    [
        ("parcel-0", {}, "would not catch the fault"),
        ("policy", {"edits": [{"path": ["expected", "must_not_mention"], "text": "x"}]}, "catch"),
        ("invoice-0", {"edits": [{"path": ["expected", "regex"], "text": "x"}]}, "mended agent"),
        ("parcel-0", {"edits": [{"path": ["expected", "tools"], "text": "x"}]}, "cannot grade"),
        ("policy", {"edits": [{"path": ["input"], "text": "Other?"}]}, "nothing to edit"),
    ],
)
def test_a_case_that_does_not_tell_wrong_from_right_is_not_saved(viewer, case, fields, message):
    before = golden(viewer.project)
    status, answer = viewer.post("add", run=run_id(viewer.project), case=case, trial=1, **fields)
    assert status == 400 and message in answer["error"]
    assert golden(viewer.project) == before


def test_a_new_case_is_tried_with_the_suites_own_checks(project):
    project.write("own.py", "def short(case, reply, most):\n    return len(reply.text) <= most\n")
    case = {"id": "a", "input": "Too long", "expected": {"short": 3}}
    run = project.suite([case], checks={"short": "own.py:short"}).json("run")["run"]
    with served(project) as viewer:
        which = {"run": run, "case": "a", "trial": 1}
        assert viewer.post("try", **which)[1]["trial"]["status"] == "fail"
        looser = {"path": ["expected", "short"], "text": "30", "kind": "cell"}
        assert "would not catch" in viewer.post("try", **which, edits=[looser])[1]["objection"]


def test_a_failed_reply_is_never_offered_as_the_answer(viewer):
    which = {"run": run_id(viewer.project), "trial": 1}
    _, known = viewer.post("start", case="known", **which)
    assert known["failed"] and "answer" not in known and "good" not in known
    _, policy = viewer.post("start", case="policy", **which)
    assert "never" in policy["trial"]["output"] and "never" not in policy["answer"]["text"]


def test_a_decision_needs_a_name(viewer):
    seen = viewer.queue()["log-3"]["revision"]
    status, answer = viewer.post(
        "decide", case="log-3", seen=seen, decision="approved", reviewer=" "
    )
    assert status == 400 and "give your name" in answer["error"]


def test_a_damaged_run_a_stopped_one_and_a_broken_suite_leave_the_rest_readable(fresh):
    store = fresh / ".goldgate/goldgate"
    (store / "damaged.sqlite").write_text("not a database " * 100)
    shutil.copy(store / f"{run_id(fresh)}.sqlite", store / "stopped.sqlite")
    with closing(sqlite3.connect(store / "stopped.sqlite")) as db, db:
        db.execute("DELETE FROM meta WHERE name = 'report'")
    (store.parent / "goldgate.blame").mkdir()
    shutil.copy(store / f"{run_id(fresh)}.sqlite", store.parent / "goldgate.blame/mixed.sqlite")
    assert "goldgate.blame" not in fresh.run("history", "--all").out
    fresh.write("goldgate.yaml", "datset: golden.jsonl")
    with served(fresh) as viewer:
        for path, query, status, text in (
            ("/", {}, 200, "this run is damaged"),
            ("/run", {"id": "stopped"}, 200, "--resume"),
            ("/run", {"id": run_id(fresh)}, 200, "FAIL"),
            ("/review", {}, 400, "did you mean `dataset`"),
        ):
            found, page = viewer.request(viewer.path(path, **query))
            assert found == status and text in page and "goldgate.blame" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--serve", "--port", "{port}"], "cannot listen on port"),
        (["--serve", "--run", "b.json"], "stored runs"),
        (["--port", "1"], "goes with --serve"),
    ],
)
def test_a_wrong_command_is_refused(viewer, options, message):
    done = viewer.project.run("view", "--no-open", *(o.format(port=viewer.port) for o in options))
    assert done.code == 2 and message in done.err
