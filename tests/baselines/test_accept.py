"""`goldgate accept` measures only what it must, and its files merge in git."""

import json
import subprocess

import pytest

import goldgate
from support.planned import AGENT, cases, plan

TWO_CHECKS = {"must_mention": ["right"], "regex": "answer"}
EDIT_OF_C0 = {"kind": "check_changed", "name": "c0: must_mention"}


def accept(planned, *flags, env=None, code=0):
    planned.forget_calls()
    result = planned.run("accept", *flags, "--format", "json", env=env)
    assert result.code == code, result
    return result.json


def test_only_new_and_edited_cases_are_measured(planned):
    rows = cases(5)
    planned.setup(rows[:4]).baseline(env=plan(c0="F"))
    version = (planned / "baselines/current.json").read_bytes()
    rows[1]["input"] = "another question"
    rows[2]["id"] = "renamed"
    planned.jsonl("golden.jsonl", [rows[0], rows[1], rows[2], rows[4]])
    outcome = accept(planned, "--reason", "The old question was wrong.")
    assert planned.calls() == {"c1": 8, "c4": 8}
    assert (planned / "baselines/current.json").read_bytes() == version
    written = json.loads((planned / outcome["file"]).read_text())
    assert (written["reason"], written["removed"]) == ("The old question was wrong.", ["c2", "c3"])
    shown = planned.json("baseline", "show")
    assert (shown["case_count"], shown["score"], shown["failing"]) == (4, 0.75, ["c0"])
    found = planned.gate(env=plan(c0="F", renamed="F"))["baseline"]
    assert (found["broken"], found["added"], found["renamed"]) == (["renamed"], [], {})
    assert (accept(planned)["file"], planned.log()) == (None, [])


def test_a_case_that_holds_a_secret_is_known(planned):
    env = {"SHOP_API_KEY": "hunter2hunter2"}
    rows = cases(1, input="my key is hunter2hunter2", metadata={"key": "hunter2hunter2"})
    planned.setup(rows).baseline(env=env)
    assert planned.gate(env=env)["verdict"] == "pass"
    assert (accept(planned, env=env)["file"], planned.log()) == (None, [])


def test_another_cases_regression_is_not_taken_in(local):
    local.setup(3).baseline()
    local.setup(4).accept(env=plan(c0="F"))
    assert local.gate(env=plan(c0="F"))["baseline"]["broken"] == ["c0"]


def test_a_new_check_for_every_case_takes_in_no_regression_of_the_old_ones(planned):
    planned.setup(3).baseline()
    planned.setup(3, expected={"must_not_mention": ["sorry"]})
    assert accept(planned, env=plan(c0="F"), code=3)["still_worse"] == ["c0: must_mention"]
    assert planned.gate(env=plan(c0="F"))["baseline"]["broken"] == ["c0"]


def test_an_edited_check_that_falls_is_taken_in_only_with_its_case_named(planned):
    planned.setup(3).baseline()
    planned.setup(cases(3, expected={"must_mention": ["answer", "right", "right answer"]}))
    assert accept(planned, env=plan(c0="F"), code=3)["still_worse"] == ["c0: must_mention"]
    found = planned.gate(env=plan(c0="F"))["baseline"]
    assert (found["broken"], found["loosened"]) == (["c0"], [EDIT_OF_C0])
    accept(planned, "--case", "c0", env=plan(c0="F"))
    assert planned.gate(env=plan(c0="F"))["verdict"] == "pass"


THREE_OF_EIGHT = "PPPF"


@pytest.mark.parametrize(
    "edit",
    [
        {"expected": {"must_mention": ["right"]}},
        {"expected": {"regex": "right"}},
        {"input": "another question"},
        {"id": "new", "input": "another question"},
        {"id": "new", "expected": {"must_mention": ["right"]}},
    ],
    ids=["check", "check's name", "input", "id and input", "id and check"],
)
def test_an_edit_that_comes_with_a_loss_keeps_runs_from_passing_until_it_is_mended(local, edit):
    rows = cases(3)
    local.setup(rows).baseline()
    local.setup([rows[0] | edit, *rows[1:]])
    worse = plan(c0=THREE_OF_EIGHT, new=THREE_OF_EIGHT)
    with pytest.warns(UserWarning, match="not accepted: (c0|new)"):
        local.accept(worse)
    assert local.gate(worse)["verdict"] == "inconclusive"  # Its first trial passes.
    local.accept()
    assert local.gate()["verdict"] == "pass"


def test_a_failing_case_takes_the_place_of_a_passing_one_only_when_it_is_named(planned):
    rows = cases(3)
    planned.setup(rows).baseline(env=plan(c1="F"))
    failing = plan(new0="F")
    outcome = accept(planned.setup([rows[2], *cases(2, "new")]), env=failing, code=3)
    assert (outcome["refused"], outcome["not_removed"]) == (["new0"], ["c0"])
    assert outcome["loosened"] == [{"kind": "case_removed", "name": "c1"}]
    accept(planned, "--case", "new0", env=failing)
    accept(planned, env=failing)
    assert (planned.log(), planned.gate(env=failing)["verdict"]) == ([], "pass")


def test_a_removed_case_is_not_forgotten_when_another_takes_its_id(local):
    rows = cases(2)
    local.setup(rows).baseline()
    local.setup([rows[1] | {"id": "c0"}, rows[0] | {"id": "c1", "input": "another question"}])
    with pytest.warns(UserWarning, match="not accepted: c1"):
        local.accept(plan(c1=THREE_OF_EIGHT))
    assert local.gate()["verdict"] == "inconclusive"


def test_a_flaky_case_that_falls_by_chance_does_not_hold_up_its_edit(local):
    local.setup(2).baseline(plan(c0=THREE_OF_EIGHT))
    local.setup(cases(2, expected={"must_mention": ["right"]})).accept(plan(c0="PF"))
    report = local.gate()
    assert (report["verdict"], report["baseline"]["loosened"]) == ("pass", [])


def test_a_removed_check_costs_no_call_and_the_others_keep_their_trials(planned):
    planned.setup(cases(2, expected=TWO_CHECKS)).baseline(env=plan(c0="H"))
    accept(planned.setup(cases(2, expected={"must_mention": ["right"]})))
    assert (planned.log(), planned.json("baseline", "show")["score"]) == ([], 1)
    assert planned.gate(env=plan(c0="F"))["baseline"]["broken"] == ["c0"]


def test_a_named_case_is_recorded_as_it_is_and_nothing_else(planned):
    planned.setup(4).baseline()
    planned.setup(3)
    broken = plan(c0="F", c1="F")
    outcome = accept(planned, "--case", "c0", env=broken)
    assert (planned.calls(), outcome["loosened"]) == ({"c0": 8}, [])
    found = planned.gate(env=broken)["baseline"]
    assert (found["broken"], found["removed"]) == (["c1"], ["c3"])
    unknown = planned.run("accept", "--case", "c11")
    assert (unknown.code, "no case `c11`" in unknown.err) == (2, True)


def test_seven_fixed_cases_are_locked_in_for_their_own_calls(planned):
    failing = {f"c{number}": "F" for number in range(8)}
    planned.setup(40).baseline(env=plan(**failing))
    assert "goldgate accept --fixed" in planned.run("run").out
    outcome = accept(planned, "--fixed", env=plan(c7="F"))
    assert planned.calls() == dict.fromkeys(failing, 8)
    assert outcome["not_better"] == ["c7"]
    found = planned.gate(env=plan(**failing))
    assert found["verdict"] == "fail"
    assert {*found["baseline"]["broken"], *found["baseline"]["failing"]} == {*failing} - {"c7"}


def test_an_acceptance_cannot_leave_a_baseline_that_guards_nothing(planned):
    planned.setup(2).baseline()
    for command, steps in [(["--case", "c0", "--case", "c1"], plan("F")), ([], plan(c2="E"))]:
        refusal = planned.setup(3).run("accept", *command, env=steps)
        assert (refusal.code, "nothing was accepted" in refusal.err) == (2, True), refusal
    assert not (planned / "baselines/accepted").exists()


def test_an_acceptance_that_met_an_outage_resumes(planned):
    planned.setup(1).baseline()
    assert planned.setup(2).run("accept", env=plan(c1="PPU")).code == 3
    accept(planned, "--resume")
    assert planned.calls() == {"c1": 6}


def test_the_next_version_folds_the_acceptances_in(planned):
    planned.setup(2).baseline("--outputs")
    outcome = accept(planned.setup(3), "--reason", "One more.")
    (run,) = json.loads((planned / outcome["file"]).read_text())["runs"]
    planned.gate()
    assert planned.json("prune", "--keep", 1)["kept"][run] == "baseline"
    for file in (planned / ".goldgate").rglob("*.sqlite"):
        file.unlink()
    assert planned.gate(env=plan(c2="F"))["cases"][2]["before"]["output"] == "right answer"
    extended = planned.json("baseline", "extend", "--trials", 2)
    assert (extended["case_count"], list(extended["folded"].values())) == (3, ["One more."])
    assert not (planned / "baselines/accepted").exists()
    assert {case["before"]["trials"] for case in planned.gate()["cases"]} == {10}


def test_a_suite_in_python_accepts_too(tmp_path):
    def suite(count):
        rows = [{"id": f"c{n}", "input": f"q{n}", "expected": f"q{n}"} for n in range(count)]
        return goldgate.Suite.of(cases=rows, agent=lambda text: text, folder=tmp_path)

    goldgate.update_baseline(suite(3))
    assert goldgate.run_suite(suite(2)).verdict == "inconclusive"
    assert goldgate.accept(suite(2), reason="c2 is gone.").is_file()
    assert goldgate.run_suite(suite(2)).verdict == "pass"
    assert goldgate.accept(suite(2)) is None


@pytest.fixture
def team(planned):
    """A repository whose cases are in a folder, with metadata, and whose c0 is a known failure."""
    planned.write(".gitignore", "calls.log\n__pycache__\n")
    planned.suite(None, AGENT, dataset="cases")
    planned.write("cases/metadata.yaml", "version: 1.0.0\n")
    planned.jsonl("cases/c.jsonl", cases(4))
    planned.commit()
    planned.baseline("--outputs", env=plan(c0="F"))
    planned.commit()
    return planned


def branch(team, name, *command, added=0, env=None):
    team.git("checkout", "-q", "-b", name, "main")
    if added:
        team.jsonl(f"cases/{name}.jsonl", cases(added, name))
    result = team.run(*command, env=env)
    assert result.code == 0, result
    team.commit()


def test_two_branches_that_add_cases_merge_with_no_conflict_and_no_call(team):
    branch(team, "a", "accept", added=2)
    branch(team, "b", "accept", added=2)
    assert team.gate("--baseline", "git:main")["verdict"] == "pass"
    team.git("merge", "--no-edit", "a")
    assert (accept(team)["file"], team.log()) == (None, [])
    found = team.gate("--baseline", "git:HEAD", env=plan(a0="F", b1="F"))["baseline"]
    assert (found["broken"], found["added"], found["loosened"]) == (["a0", "b1"], [], [])


@pytest.mark.parametrize("steps", ["PF", "FP"])
def test_where_two_branches_accept_one_case_the_better_trials_stand(team, steps):
    branch(team, "a", "accept", "--case", "c0", env=plan(c0=steps[0]))
    branch(team, "b", "accept", "--case", "c0", env=plan(c0=steps[1]))
    team.git("merge", "--no-edit", "a")
    assert team.gate(env=plan(c0="F"))["baseline"]["broken"] == ["c0"]
    accept(team, "--case", "c0", env=plan(c0="F"))
    assert team.gate(env=plan(c0="F"))["verdict"] == "pass"


def test_an_acceptance_merges_with_another_branchs_new_version(team):
    branch(team, "a", "baseline", "update")
    branch(team, "b", "accept", "--case", "c0", "--case", "b0", added=1, env=plan(c0="F"))
    team.git("merge", "--no-edit", "a")
    found = team.gate(env=plan(c0="F", b0="F"))["baseline"]
    assert (found["version"], found["broken"], found["added"]) == ("1.1.0", ["b0", "c0"], [])


def test_two_new_versions_conflict_and_the_error_says_what_to_do(team):
    branch(team, "a", "baseline", "update", added=1)
    branch(team, "b", "baseline", "update", added=1)
    with pytest.raises(subprocess.CalledProcessError):
        team.git("merge", "a")
    assert "git checkout --theirs baselines" in " ".join(team.run("run").err.split())
    team.git("checkout", "--theirs", "baselines", "cases/metadata.yaml")
    accept(team)
    assert team.calls() == {"b0": 8}


def test_an_acceptance_does_not_make_history_forget_a_slide(planned):
    planned.setup(50).baseline()
    for night in range(3):
        failing = {(16 * night + n) % 50: n // 2 for n in range(16)}
        planned.run(
            "run", env=plan(**{f"c{case}": "P" * at + "FP" for case, at in failing.items()})
        )
    before = planned.json("history", "--check")
    accept(planned.setup(51))
    after = planned.json("history", "--check")
    assert (before["verdict"], after["verdict"], after["runs"]) == ("fail", "fail", before["runs"])
