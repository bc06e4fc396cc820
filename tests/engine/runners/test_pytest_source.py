"""Which edits change a pytest test's check, and what a parameter is known by."""

import json
import textwrap

import pytest

from goldgate.engine.runners.cases import CasesOfTests
from goldgate.suite.suite import load_suite
from support.project import Project

pytestmark = pytest.mark.usefixtures("no_installed_plugins")

FILES = {
    "__init__.py": "",
    "agent.py": """
        PROMPT = "Be brief."

        def answer(text):
            assert text
            return PROMPT + text
    """,
    "verify.py": """
        def expect_short(text):
            assert len(text) < 50
    """,
    "tests/__init__.py": "",
    "tests/helpers.py": """
        def is_polite(text):
            return "rude" not in text
    """,
    "tests/conftest.py": """
        import pytest

        @pytest.fixture
        def limit():
            return 10

        @pytest.fixture(autouse=True)
        def no_leaks():
            yield
            assert 1 + 1

        @pytest.fixture
        def by_name():
            return "asked for"

        @pytest.fixture
        def unused():
            return "spare"
    """,
    "tests/test_it.py": """
        import dataclasses, datetime
        import pytest
        from .. import agent
        from ..agent import answer
        from ..verify import expect_short
        from .helpers import is_polite

        WANTED = "brief"

        def setup_function():
            assert "ready"

        @dataclasses.dataclass
        class Row:
            text: str

        class Base:
            def check(self, reply):
                assert reply != "empty"

        class TestReplies(Base):
            @pytest.mark.parametrize("row", [Row("a"), Row("b")])
            def test_reply(self, row, limit, monkeypatch, request):
                request.getfixturevalue("by_name")
                # A comment.
                monkeypatch.setattr(agent, "PROMPT", "x")
                reply = answer(row.text)
                self.check(reply)
                expect_short(reply)
                assert is_polite(reply) and WANTED in reply

            def test_sibling(self):
                assert "sibling"

        @pytest.mark.parametrize("day", [datetime.date(2020, 1, 1), datetime.datetime.now()])
        def test_opaque(day): pass
    """,
}
CHANGES_THE_CHECK = {
    "assertion": (" and WANTED in reply", ""),
    "constant": ('WANTED = "brief"', 'WANTED = ""'),
    "helper": ('"rude" not in text', "True"),
    "helper_outside_the_tests": ("< 50", "< 5000"),
    "fixture": ("return 10", "return 11"),
    "fixture_by_name": ("asked for", "changed"),
    "autouse_fixture": ("assert 1 + 1", "pass"),
    "base_class": ('reply != "empty"', "True"),
    "setup_function": ('assert "ready"', "pass"),
    "decorator": ("def test_reply(", "@pytest.mark.usefixtures()\n            def test_reply("),
}
KEEPS_THE_CHECK = {
    "nothing": ("WANTED", "WANTED"),
    "prompt": ("Be brief.", "Be long."),
    "agent": ("return PROMPT + text", "return text"),
    "agents_imports": ('PROMPT = "', 'import json\n        PROMPT = "'),
    "comment": ("# A comment.", "# Another."),
    "sibling": ('assert "sibling"', "pass"),
    "unused_fixture": ('"spare"', '"other"'),
    "new_parameter": ('[Row("a"),', '[Row("new"), Row("a"),'),
}
OTHERS = {"parameter": ('Row("a")', 'Row("z")'), "opaque": ("2020", "2021")}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Collect a copy of the project for each edit, and return each copy's cases by their names."""
    project = Project(tmp_path_factory.mktemp("edits"))
    edits = CHANGES_THE_CHECK | KEEPS_THE_CHECK | OTHERS
    for name, (old, new) in edits.items():
        assert any(old in text for text in FILES.values()), name
        for file, text in FILES.items():
            project.write(f"copy_{name}/{file}", textwrap.dedent(text.replace(old, new)))
    project.write("goldgate.yaml", json.dumps({"tests": {"pytest": []}}))
    tests = CasesOfTests(load_suite(project.folder), lambda: None, None, may_run=False)
    found = {name: {} for name in edits}
    for case in tests:
        name = case.id.partition("/")[0].removeprefix("copy_")
        found[name][case.id.rpartition("::")[2]] = case
    tests.runner.close()
    return found


@pytest.mark.parametrize("edit", CHANGES_THE_CHECK | KEEPS_THE_CHECK)
def test_only_an_edit_to_what_the_test_rests_on_changes_its_check(cases, edit):
    before, after = (cases[each]["test_reply[row0]"] for each in ("nothing", edit))
    assert (before.expected != after.expected) == (edit in CHANGES_THE_CHECK)


def test_a_parameter_is_known_by_its_value_and_not_its_position(cases):
    def parameters(edit, name):
        return cases[edit][name].input["parameters"]

    before = parameters("nothing", "test_reply[row0]")
    assert parameters("new_parameter", "test_reply[row1]") == before
    assert parameters("new_parameter", "test_reply[row0]") != before
    assert parameters("parameter", "test_reply[row0]") != before


def test_a_parameter_that_is_no_plain_data_counts_as_it_is_written(cases):
    before, same, edited = (
        cases[edit]["test_opaque[day1]"] for edit in ("nothing", "comment", "opaque")
    )
    assert (before.expected, before.input["parameters"]) == (
        same.expected,
        same.input["parameters"],
    )
    assert before.expected != edited.expected
