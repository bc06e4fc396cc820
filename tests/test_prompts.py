import subprocess
import sys

import pytest

from goldgate import InputError, PromptCatalog

CATALOG = """\
version: 1.10
prompts:
  - name: planner
    version: 007
    resource: prompts/planner.md
  - {name: judge, version: v2, resource: prompts/judge.md}
"""
PLANNER = {"name": "planner", "version": "007", "resource": "prompts/planner.md"}
JUDGE = {"name": "judge", "version": "v2", "resource": "prompts/judge.md"}


@pytest.fixture
def load(project):
    project.write("prompts/planner.md", "Plan the café's menu.\n")
    project.write("prompts/judge.md", "Judge it.\n")
    return lambda text=CATALOG: PromptCatalog.load(project.write("prompts.yaml", text))


def test_the_audit_holds_names_versions_and_resources_and_nothing_else(load):
    catalog = load()
    assert catalog.audit() == {"version": "1.10", "prompts": [PLANNER, JUDGE]}
    assert catalog.audit("judge")["prompts"] == [JUDGE]
    assert catalog.text("planner") == "Plan the café's menu.\n"


def test_prompts_may_be_a_mapping_by_name(load):
    catalog = load("version: a\nprompts:\n  judge: {version: v2, resource: prompts/judge.md}\n")
    assert catalog.audit()["prompts"] == [JUDGE]


def test_a_hash_follows_the_text_but_not_its_encoding_or_line_ends(project, load):
    before = load().hashes()
    project.write("prompts/planner.md", "Plan the café's menu.\r\n".encode("utf-16"))
    project.write("prompts/judge.md", "Judge it well.\n")
    after = load().hashes()
    assert after["planner"] == before["planner"]
    assert after["judge"] != before["judge"]


def test_an_unknown_prompt_is_named_with_the_nearest(load):
    with pytest.raises(InputError, match="did you mean `planner`"):
        load().text("planer")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version: 1.10\n", "", ":1: the catalog has no `version`"),
        ("    version: 007\n", "", ":3: this prompt has no `version`"),
        ("007", "", ":4: `version` is empty"),
        ("resource: prompts/p", "resorce: prompts/p", "(?s):5: unknown key.*`resource`"),
        ("planner.md", "gone.md", ":5: cannot read `prompts/gone.md`"),
        ("name: judge", "name: planner", ":6: the prompt `planner` is listed twice"),
        (CATALOG, "version: 1\nprompts: []", ":2: `prompts` lists no prompt"),
        (CATALOG, "", "the catalog is no mapping"),
    ],
)
def test_a_wrong_catalog_is_refused_at_its_line(load, old, new, message):
    with pytest.raises(InputError, match=message):
        load(CATALOG.replace(old, new))


def test_a_prompts_file_that_is_no_text_is_refused_for_that(project, load):
    project.write("prompts/judge.md", b"PK\x03\x04")
    with pytest.raises(InputError, match=r"judge\.md: this is a zip archive"):
        load()


def test_importing_the_catalog_loads_no_library_and_no_engine():
    code = "import sys; from goldgate import PromptCatalog; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "goldgate.suite.prompts" in loaded
    assert not {"ruamel.yaml", "msgspec", "click", "asyncio", "goldgate.engine"} & set(loaded)
