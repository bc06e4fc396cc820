import json

import jsonschema
import pytest
from ruamel.yaml import YAML

import goldgate
from goldgate.system.importing import split_target
from support.planned import AGENT, cases
from support.project import REPOSITORY

START = "dataset: golden.jsonl\nagent:\n  python: agent.py:answer\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (START + "trails: 3\n", ["goldgate.yaml:4", "did you mean `trials`"]),
        (START + "gate:\n  max_brokn: 1\n", ["goldgate.yaml:5", "`max_broken`"]),
        (START + "gate: {minimum_score: 80}\n", ["goldgate.yaml:4", "minimum_score"]),
        (START + "trials: 0\n", ["goldgate.yaml:4", "trials"]),
        (START + "dataset: other.jsonl\n", ["goldgate.yaml:4", "dataset"]),
        (START + "  command: [cat]\n", ["python and command"]),
        (START + "reports: ${NO_SUCH_PLACE}\n", ["goldgate.yaml:4", "NO_SUCH_PLACE"]),
        (START + "reports: golden.jsonl\n", ["goldgate.yaml:4", "is the file"]),
        (START + "baselines: golden.jsonl/old\n", ["goldgate.yaml:4", "Not a directory"]),
        (START + 'baselines: "a\\0"\n', ["goldgate.yaml:4", "cannot be used"]),
        (START + "expected: {must_metnion: [a]}\n", ["goldgate.yaml:4", "`must_mention`"]),
        (START.replace("golden", "silver"), ["silver.jsonl"]),
        ("dataset: golden.jsonl\n", ["no `agent`"]),
        ("- a\n", ["not a suite"]),
    ],
)
def test_a_wrong_suite_is_refused_before_any_call(planned, text, said):
    planned.setup(1).write("goldgate.yaml", text)
    refusal = planned.run("run")
    assert (refusal.code, refusal.out, planned.log()) == (2, "", [])
    assert all(each in refusal.err for each in [*said, "fix:"]), refusal


@pytest.mark.parametrize(
    "setting",
    ["trials=0", "gaet.confirm=false", "gate.max_brokn=1", "agent.python=x.py:f", "match=eqals"],
)
def test_a_wrong_override_is_blamed_on_its_flag(planned, setting):
    refusal = planned.setup(1).run("run", "--set", setting)
    assert refusal.code == 2 and "goldgate.yaml" not in refusal.err
    assert refusal.err.startswith(f"error: --set {setting.partition('=')[0]}: ")


def test_a_mistake_beside_an_override_is_blamed_on_its_line(planned):
    planned.setup(1).write("goldgate.yaml", START + "gate:\n  max_brokn: 1\n")
    assert "goldgate.yaml:5" in planned.run("run", "--set", "gate.confirm=false").err


@pytest.mark.parametrize(
    "expected", [{}, {"must_mention": []}, {"must_mention": [""]}, {"must_metnion": ["a"]}]
)
def test_a_last_case_that_checks_nothing_is_refused_before_any_call(planned, expected):
    refusal = planned.setup(cases(3) + cases(1, "empty", expected=expected)).run("run")
    assert (refusal.code, planned.log()) == (2, [])
    assert "golden.jsonl:4" in refusal.err and "empty0" in refusal.err
    assert not list(planned.folder.rglob("*.sqlite"))


def test_a_missing_suite_and_an_empty_set_are_refused(project):
    assert "goldgate init" in project.run("run").err
    assert project.suite([], AGENT).run("run").code == 2


def test_variables_and_overrides(project, monkeypatch):
    monkeypatch.setenv("TRIALS", "3")
    text = "trials: ${TRIALS}\nreports: ${UNSET:-out}/$${KEPT}\n"
    project.write("goldgate.yaml", START + text)
    suite = goldgate.load_suite(project.folder, {"gate.confirm": False})
    assert (suite.trials, suite.reports, suite.gate.confirm) == (3, "out/${KEPT}", False)


def test_a_windows_path_names_an_agent():
    assert split_target(r"C:\proj\agent.py:answer") == (r"C:\proj\agent.py", "answer")


def test_the_schema_takes_every_example_and_no_misspelt_key(project):
    schema = json.loads(project.run("schema").out)
    for path in (REPOSITORY / "examples").glob("*/goldgate.yaml"):
        jsonschema.validate(YAML(typ="safe").load(path), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"dataset": "a.jsonl", "gate": {"max_brokn": 1}}, schema)


def test_an_env_file_that_no_environment_could_hold_is_refused(project):
    project.suite([{"input": "hi", "expected": "hi"}], env_file=".env")
    project.write(".env", "FINE=a long enough line\nBAD=a\0b\n")
    result = project.run("run")
    assert (result.code, ".env:2" in result.err) == (2, True), result
