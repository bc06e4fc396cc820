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
