"""Controls and blame start from the code that made each case's own trials."""

import pytest

from support.history import TOPICS, case, change, start
from support.project import Project


def control(project, env=None):
    report = project.json("run", "--control", env=env)
    found = {key: report["control"][key] for key in ("change", "both") if report["control"][key]}
    return report["verdict"], found


def teach(project, topic):
    """Give the agent a new rule and a case for it, and accept that before it is committed."""
    change(project, "prompt.md", "- Always greet.", f"- Always {topic}.\n- Always greet.")
    project.jsonl("golden.jsonl", [case(each) for each in (*TOPICS, topic)])
    assert project.run("accept").code == 0


def culprits(project):
    result = project.json("blame")
    assert result["unexplained"] == []
    return {each["commit"]: each["cases"] for each in result["culprits"]}


def test_each_case_is_held_to_its_own_commit(project):
    start(project)
    change(project, "prompt.md", "Always refund", "Never refund")
    first = project.commit()
    teach(project, "thank")
    project.commit()
    change(project, "prompt.md", "Always thank", "Never thank")
    second = project.commit()
    assert control(project) == ("fail", {"change": ["refund", "thank"]})
    assert culprits(project) == {first: ["refund"], second: ["thank"]}


def test_a_check_that_kept_its_trials_keeps_their_commit(project):
    start(project)
    change(project, "prompt.md", "Always refund", "Never refund")
    guilty = project.commit()
    rows = [case(topic) for topic in TOPICS]
    rows[1]["expected"]["must_not_mention"] = ["sorry"]
    project.jsonl("golden.jsonl", rows)
    # One trial shows no clear loss, so the case is taken in with its old trials.
    assert project.json("accept", "--trials", 1)["still_worse"] == ["refund: must_mention"]
    assert (project / "baselines/accepted").is_dir()
    project.commit()
    assert control(project) == ("fail", {"change": ["refund"]})
    assert culprits(project) == {guilty: ["refund"]}


def test_blame_works_after_two_branches_acceptances_are_merged(project):
    start(project, dataset=".")
    for name in ("thank", "agree"):
        project.git("checkout", "-q", "-b", name, "main")
        project.jsonl(f"{name}.jsonl", [case("greet") | {"id": name}])
        assert project.run("accept").code == 0
        project.commit()
    project.git("merge", "-q", "--no-edit", "thank")
    change(project, "prompt.md", "Always greet", "Never greet")
    guilty = project.commit()
    assert project.run("run").code == 1
    assert {*culprits(project)[guilty]} == {"greet", "thank", "agree"}


@pytest.mark.parametrize("has_main_moved", [False, True])
def test_a_squash_merge_leaves_a_commit_to_compare_with(project, tmp_path_factory, has_main_moved):
    start(project)
    project.git("checkout", "-q", "-b", "feature")
    teach(project, "thank")
    project.commit()
    assert project.run("baseline", "update").code == 0
    project.commit()
    project.git("checkout", "-q", "main")
    if has_main_moved:
        project.write("helpers.py", "LIMIT = 1\n")
        project.commit()
    project.git("merge", "-q", "--squash", "feature")
    project.commit()
    clone = Project(tmp_path_factory.mktemp("clone"))
    clone.git("clone", "-q", "--single-branch", project.folder.as_uri(), ".")

    # Only the very code that was measured can show that a failure is the provider's.
    expected = ("fail", {}) if has_main_moved else ("inconclusive", {"both": ["thank"]})
    assert control(clone, {"PROVIDER_FORGETS": "thank"}) == expected
    change(clone, "prompt.md", "Always thank", "Never thank")
    guilty = clone.commit()
    assert control(clone) == ("fail", {"change": ["thank"]})
    assert culprits(clone) == {guilty: ["thank"]}
