import json

import pytest
import yaml
from hypothesis import given, strategies

from goldgate.skills import CATEGORIES, TEMPLATE_TYPES, evaluate_skill, render_template
from goldgate.skills.criteria import read_criteria
from support.skill_project import write_eval


@pytest.mark.parametrize("kind", TEMPLATE_TYPES)
def test_each_category_has_a_template_of_its_own(kind):
    texts = {render_template(kind, category, {"skill_name": "mine"}) for category in CATEGORIES}
    assert len(texts) == 11
    assert all("mine" in text and "{{" not in text for text in texts)
    assert "Rails" not in render_template(kind)


@pytest.mark.parametrize("category", CATEGORIES)
def test_template_criteria_load_as_they_are(project, category):
    notes = []
    path = project.write("criteria.json", render_template("criteria_json", category))
    assert read_criteria(path, notes).max_total == 100 and not notes


@given(strategies.text() | strategies.sampled_from(['"', "\\1", "{{other}}", "\n"]))
def test_any_value_stays_itself_and_keeps_json_valid(value):
    variables = {"skill_name": value, "other": "never"}
    context = json.loads(render_template("criteria_json", "api", variables))["context"]
    assert context == f"Judges a Rails JSON API, for {value}."


def test_an_unknown_type_or_category_is_refused():
    with pytest.raises(ValueError, match="did you mean `task_md`"):
        render_template("task")
    with pytest.raises(ValueError, match="did you mean `policy`"):
        render_template("task_md", "../policy")


def test_scaffolds_run_as_they_are_and_overwrite_nothing(project):
    for command in (
        ("skill", "init", "--mock"),
        ("skill", "new", "rails/tidy", "--template", "active_record_model"),
        ("eval", "new", "first", "--skill", "tidy"),
    ):
        assert project.run(*command).code == 0
        assert "exists already" in project.run(*command).err
    assert "default_scope" in (project / "skills/rails/tidy/SKILL.md").read_text()
    assert project.json("skill", "run", "first")["evals"][0]["skills"] == ["tidy"]
    assert project.run("eval", "new", "../out").code == 2
    assert project.run("skill", "init", "--openai", "--force").code == 0
    assert json.loads((project / "skill-bench.json").read_text()) == {
        "provider": "openai",
        "max_execution_time": 30,
        "config": {"api_key": None, "model": "gpt-4o"},
    }


@pytest.mark.parametrize(
    ("given", "folder"),
    [("My_Skill", "my-skill"), ("Team/_a--b.v2_", "Team/a-b-v2"), ("404", "404")],
)
def test_a_new_skill_gets_a_name_that_agents_accept_and_runs_as_typed(project, given, folder):
    assert project.run("skill", "new", given).out == f"Wrote skills/{folder}/SKILL.md\n"
    name = folder.rpartition("/")[2]
    front_matter = (project / f"skills/{folder}/SKILL.md").read_text().split("---")[1]
    assert yaml.safe_load(front_matter)["name"] == name
    write_eval(project)
    report = evaluate_skill("greet", given.rpartition("/")[2], folder=project.folder)
    assert report.evals[0].skills == [name]


@pytest.mark.parametrize("name", ["_", "a" * 65, "Old_Skill"])
def test_a_name_that_cannot_be_mended_or_is_taken_writes_nothing(project, name):
    old = project.write("skills/Old_Skill/SKILL.md", "Be brief.")
    assert project.run("skill", "new", name).code == 2
    assert list(project.folder.rglob("SKILL.md")) == [old]
