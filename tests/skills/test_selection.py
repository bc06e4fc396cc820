"""Finding and reading skills and evals, in skill-bench's layout and in skill-creator's."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from goldgate.errors import InputError
from goldgate.skills import evaluate_skill
from goldgate.skills.config import load_config
from goldgate.skills.selection import select
from support.model_server import ModelServer
from support.project import REPOSITORY, shared
from support.skill_project import RULE, calls_once, configure, roles, write_eval, write_project


def chosen(project, evals=("greet",), skills=("polite",), notes=None):
    return select(load_config(project.folder), evals, skills, [] if notes is None else notes)


def copy_into(project, folder):
    """Only the contents, since the originals may be read-only."""
    for file in filter(Path.is_file, folder.rglob("*")):
        project.write(file.relative_to(folder), file.read_bytes())


def write_cases(project, *cases):
    text = json.dumps({"skill_name": "polite", "evals": cases}, indent=1)
    project.write("skills/polite/evals/evals.json", text)


def test_skill_benchs_own_project_runs_unchanged(project):
    copy_into(project, shared("formats/skill-bench"))
    listed = project.json("skill", "list")
    assert [s["name"] for s in listed["skills"]] == ["create-prd", "greeting-skill", "model-domain"]
    figures = ("max_total", "pass_threshold", "minimum_delta")
    assert [(len(e["dimensions"]), *map(e.get, figures)) for e in listed["evals"]] == [
        (5, 100, 70, 10),
        (13, 100, 70, 10),
        (5, 100, 70, 10),
    ]
    with ModelServer(roles()) as server:
        configure(project, server)
        for name, skills, used in (
            ("improve-greeting", "greeting-skill", "greeting-skill"),
            ("prd-structure-and-content-discipline", "create-prd", "create-prd"),
            ("skill-ddd-rails-modeling", (), "model-domain"),
        ):
            (found,) = evaluate_skill(name, skills, folder=project.folder).evals
            assert (found.skills, found.delta, found.verdict) == ([used], 50, "pass")


def test_skill_creators_files_run_unchanged(project):
    copy_into(project, shared("formats/skill-creator"))
    counts = {"site-architecture": [8, 7, 6, 6, 5, 3], "eval": [4, 3, 3, 3], "good-skill": [4]}
    assert len(project.json("skill", "list")["evals"]) == 11
    with ModelServer(roles()) as server:
        configure(project, server)
        for name, statements in counts.items():
            project.write(f"{name}/SKILL.md", RULE)  # The samples come without their skills.
            report = evaluate_skill(skills=name, folder=project.folder)
            assert [each.context_total for each in report.evals] == statements
            assert report.verdict == "pass"
    assert report.evals[0].name == "good-skill#0"


def test_the_example_loads_without_a_warning(project):
    copy_into(project, REPOSITORY / "examples/skill")
    notes = []
    assert len(chosen(project, (), ["strict-input"], notes)) == 3 and not notes


def test_skills_are_found_at_any_depth_and_an_ambiguous_name_lists_its_candidates(project):
    write_eval(project)
    project.write("skills/a/b/polite/SKILL.md", "first")
    assert "first" in chosen(project)[0].context
    project.write("more/polite/SKILL.md", "second")
    project.write("skill-bench.json", '{"skill_sources": {"more": "more"}}')
    with pytest.raises(InputError, match="skills/a/b/polite, more/polite"):
        chosen(project)
    assert "second" in chosen(project, skills=["more/polite/SKILL.md"])[0].context
    with pytest.raises(InputError, match="did you mean `polite`"):
        chosen(project, skills=["polit"])


def test_evals_are_named_by_name_path_folder_or_case(project):
    write_project(project)
    for name in ("a/same", "b/same", "b/deep"):
        write_eval(project, name)
    write_cases(project, *({"id": n, "prompt": "p", "expected_output": "o"} for n in (0, 1)))
    for names, found in (
        (["greet", "evals/greet/", "./evals/greet/task.md"], ["greet"]),
        (["deep"], ["deep"]),
        (["evals/b"], ["deep", "same"]),
        (["evals/a/same", "evals/b/same"], ["evals/a/same", "evals/b/same"]),
        (["polite"], ["polite#0", "polite#1"]),
        (["skills/polite/evals/evals.json#0"], ["polite#0"]),
    ):
        assert [each.eval.name for each in chosen(project, names)] == found
    assert len(chosen(project, ())) == 6
    for name, said in (
        ("same", "evals/a/same, evals/b/same"),
        ("gret", "`greet`"),
        ("polite#2", "id"),
    ):
        with pytest.raises(InputError, match=said):
            chosen(project, [name])


def test_without_criteria_the_usual_five_are_used_and_that_is_said(project):
    write_project(project)
    (project / "evals/greet/criteria.json").unlink()
    notes = []
    criteria = chosen(project, notes=notes)[0].eval.criteria
    assert [each.max_score for each in criteria.dimensions] == [30, 25, 20, 15, 10]
    assert "no criteria.json" in notes[0]


def test_unstated_thresholds_follow_the_highest_total(project):
    write_project(project)
    write_eval(project, dimensions=[{"name": "tone", "max_score": 20}])
    notes = []
    criteria = chosen(project, notes=notes)[0].eval.criteria
    assert (criteria.pass_threshold, criteria.minimum_delta) == (14, 2) and "14" in notes[0]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{\n"dimensions": [,]}', "json:2: not valid JSON"),
        ('{"dimensions": [\n\t{"name": "a", "max_score": 0}]}', "json:2: `dimensions.0.max_score`"),
        ('{"dimensions": [\n{"name": "a"}]}', "json:2: .* has no `max_score`"),
        (
            '{"checklist": [{"name": "A b", "max_score": 1},\n{"name": "a_b", "max_score": 1}]}',
            ":2: .*repeated",
        ),
        ('{\n"pass_treshold": 90}', "json:2: unknown key `pass_treshold`"),
        ('{"minimum_delta": "nan"}', "minimum_delta"),
        ("[]", "give a mapping"),
        ("", "it is empty"),
        ('/* two\nlines */ {"minimum_delta":\n"x"}', "json:2: `minimum_delta`"),
        ('{"checklist": [\n{"name": "a", "max_score": 1, "descripton": ""}]}', ":2: unknown key"),
    ],
)
def test_wrong_criteria_are_refused_with_their_line(project, text, said):
    write_project(project)
    project.write("evals/greet/criteria.json", text)
    with pytest.raises(InputError, match=said):
        chosen(project)


def test_comments_are_skipped_as_ruby_skips_them_and_strings_stay_whole(project):
    write_project(project)
    context = 'See http://a.test/*x*/ and "//b" \\'
    text = f'// A "note\n{{"context": {json.dumps(context)}, /* was 70 */ "pass_threshold": 80}}'
    project.write("evals/greet/criteria.json", text)
    criteria = chosen(project)[0].eval.criteria
    assert (criteria.context, criteria.pass_threshold) == (context, 80)


def test_a_misspelt_key_of_a_case_gets_a_warning_and_another_tools_key_none(project):
    write_project(project)
    write_cases(project, {"prompt": "p", "expected_output": "o", "asertions": ["a"], "name": "n"})
    notes = chosen(project, ["polite"])[0].eval.notes
    assert notes == ["the key `asertions` is ignored; did you mean `assertions`?"]


def test_a_task_brings_its_files_but_nothing_that_would_spoil_the_trial(project):
    write_project(project)
    inline = "=============== FILE: {} ===============\nx\n=============== END FILE ==============="
    write_eval(project, task=inline.format("inputs/a.txt"))
    for name in ("source/app.rb", ".git/config", "metadata.json", "source/criteria.json"):
        project.write(f"evals/greet/{name}", "{}")
    (project / "evals/greet/link").symlink_to(project / "skills/polite/SKILL.md")
    notes = []
    files = chosen(project, notes=notes)[0].eval.files
    assert sorted(files) == ["inputs/a.txt", "source/app.rb", "task.md"]
    assert files["inputs/a.txt"].content == b"x\n" and "link is left out" in notes[0]
    project.write("evals/greet/docs/copy.md", RULE)
    with pytest.raises(InputError, match="both arms would have it"):
        chosen(project)
    for name in ("../a", "/a", ".git/config"):
        write_eval(project, task="Task\n" + inline.format(name))
        with pytest.raises(InputError, match=r"task\.md:2: .* outside"):
            chosen(project)


def test_a_cases_files_come_from_the_skills_folder(project):
    write_project(project)
    project.write("skills/polite/evals/files/in.csv", "a,b")
    case = {"id": 1, "prompt": "p", "expectations": ["e"]}
    write_cases(project, case | {"files": ["evals", "SKILL.md"]})
    assert list(chosen(project, ["polite"])[0].eval.files) == ["evals/files/in.csv"]
    for wrong, said in (
        ({"files": ["../x"]}, "outside"),
        ({"files": ["absent"]}, "is not in"),
        ({"expectations": []}, "nothing to judge"),
    ):
        write_cases(project, case | wrong)
        with pytest.raises(InputError, match=f"evals.json:4: .*{said}"):
            chosen(project, ["polite"])


def test_a_case_may_say_task_and_name_its_files_from_beside_evals_json(project):
    write_project(project)
    project.write("skills/polite/evals/data/a.txt", "x")
    write_cases(project, {"task": "Tidy it.", "files": ["data/a.txt"], "assertions": ["Tidy."]})
    (found,) = chosen(project, ["polite"])
    assert (found.eval.task, list(found.eval.files)) == ("Tidy it.", ["data/a.txt"])


def test_the_context_is_escaped_xml_and_each_file_left_out_is_named(project):
    write_project(project)
    tricky = 'a < b && "</file></agent_context>" ]]>'
    project.write('skills/polite/docs/a"&.md', tricky)
    project.write("skills/polite/fits.txt", "x" * 51200)
    project.write("skills/polite/big.txt", "x" * 51201)
    project.write("skills/polite/tool.py", "print()")
    project.write("skills/polite/image.txt", b"PK\x03\x04")
    write_cases(project, {"prompt": "p", "expectations": ["the answer key"]})
    (project / "skills/polite/link.json").symlink_to(project / "evals/greet/criteria.json")
    notes = []
    root = ElementTree.fromstring(chosen(project, notes=notes)[0].context)
    texts = {file.get("path"): file.text.strip() for file in root}
    assert list(texts) == ["SKILL.md", "fits.txt", 'docs/a"&.md']
    assert {file.get("skill") for file in root} == {"polite"}
    assert texts['docs/a"&.md'] == tricky
    left_out = {note.split()[0].removeprefix("polite/") for note in notes}
    assert left_out == {"big.txt", "polite", "image.txt", "evals", "link.json"}


@pytest.mark.parametrize(("text", "said"), [(" ", "empty"), ("x" * 60_000, "over 50 KB")])
def test_a_skill_that_cannot_be_given_is_an_error_and_no_empty_trial(project, text, said):
    write_project(project)
    project.write("skills/polite/SKILL.md", text)
    with pytest.raises(InputError, match=said):
        chosen(project)


GREETING = {"prompt": "Write hello.txt.", "expectations": ["It is signed."]}


def test_a_bare_list_with_inline_files_and_named_assertions_runs(project):
    assertions = [
        {"name": "signed", "description": "It is signed.", "check": "python"},
        {"name": "short", "check": "It is one line."},
    ]
    files = [{"path": "src/é.txt", "content": "Größe"}, {"path": "evals/in.csv"}]
    case = {"prompt": "Greet.", "files": files, "assertions": assertions}
    project.write("skills/polite/evals/evals.json", json.dumps([case]))
    project.write("skills/polite/evals/in.csv", "a,b")
    reads = calls_once(*(("read_file", {"path": each["path"]}) for each in files))
    with ModelServer(roles(reads)) as server:
        write_project(project, server)
        (found,) = project.json("skill", "run", "polite#1")["evals"]
    assert list(found["descriptions"].values()) == ["It is signed.", "It is one line."]
    for arm in ("baseline", "context"):
        steps = found[arm]["trials"][0]["evidence"]["steps"]
        assert [step["observation"] for step in steps] == ["Größe", "a,b"]


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"files": [{"path": "../x", "content": ""}]}, ":2: .*outside"),
        ({"files": [{"content": "x"}]}, ":2: `1.files.0` has no `path`"),
        ({"assertions": [{"name": "signed", "pattern": "x"}]}, ":2: .*empty statement"),
    ],
)
def test_a_wrong_case_of_a_bare_list_is_refused_with_its_line(project, wrong, said):
    write_project(project)
    text = f"[{json.dumps(GREETING)},\n{json.dumps(GREETING | wrong)}]"
    project.write("skills/polite/evals/evals.json", text)
    with pytest.raises(InputError, match=said):
        chosen(project, ["polite"])


def test_bad_files_are_named_and_stop_neither_the_list_nor_another_eval(project):
    write_project(project)
    write_cases(project, GREETING)
    project.write("skills/other/SKILL.md", b"PK\x03\x04\0\0")
    project.write("skills/other/evals/evals.json", '{"evals": [\n{"query": "q"}]}')
    project.write("evals/blank/task.md", " ")
    result = project.run("skill", "list", "--format", "json")
    assert [each["name"] for each in result.json["evals"]] == ["greet", "polite#1"]
    assert [each["name"] for each in result.json["skills"]] == ["other", "polite"]
    places = [error.partition(": ")[0] for error in result.json["errors"]]
    assert places[:2] == ["skills/other/SKILL.md", "evals/blank/task.md"]
    assert places[2].endswith("other/evals/evals.json:2") and result.code == 2
    assert "has no `prompt`" in " ".join(project.run("skill", "list").out.split())
    assert project.json("skill", "run", "polite#1")["evals"][0]["name"] == "polite#1"
    assert project.run("skill", "run", "--all", "--skill", "polite").code == 2


def test_each_name_that_the_list_prints_runs_that_eval(project):
    write_project(project)
    project.write("skills/titled/SKILL.md", "---\nname: Titled One\n---\nBe brief.")
    for folder, name, case in (
        ("skills/polite/evals", "greet", 1),  # Also the name of an eval's folder.
        ("skills/titled/evals", "acme/polite", "a#1"),
        ("evals/loose", "Titled One", 1),
    ):
        written = {"skill_name": name, "evals": [GREETING | {"id": case}]}
        project.write(f"{folder}/evals.json", json.dumps(written))
    listed = [each for each in project.json("skill", "list")["evals"] if each["skill"]]
    assert [each["name"] for each in listed] == ["Titled One#1", "greet#1", "acme/polite#a#1"]
    found = [evaluate_skill(each["name"], folder=project.folder).evals[0] for each in listed]
    assert [each.path for each in found] == [each["path"] for each in listed]
    assert [each.skills for each in found] == [["titled"], ["polite"], ["titled"]]
    assert project.json("skill", "run", "Titled One")["evals"][0]["name"] == "Titled One#1"


def test_no_agent_gets_an_earlier_report(project):
    names = ["out.md", "out.json", "out.xml", "out.html"]
    with ModelServer(roles()) as server:
        write_project(project, server)
        flags = [f"--output={name}" for name in names]
        printed = project.run("skill", "run", "greet", "--skill", "polite", *flags).out
    reports = {name: (project / name).read_bytes() for name in names} | {"out.txt": printed}
    for folder in ("skills/polite", "evals/greet"):
        project.write(f"{folder}/notes.md", "A PASS: skill matters.")
        for name, content in reports.items():
            project.write(f"{folder}/{name}", content)
    (pairing,) = chosen(project)
    assert set(pairing.eval.files) == {"task.md", "notes.md"}
    assert "notes.md" in pairing.context and 'path="out.' not in pairing.context
    assert not pairing.files
