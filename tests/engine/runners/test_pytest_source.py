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
    "stand_in.py": "def answer(text): return 'brief'",
    "tests/data/wanted.txt": "the wanted reply",
    "tests/data/test_reply.snap": "its snapshot",
    "tests/data/unread.txt": "read by none",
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
                assert reply == (request.path.parent / "data/wanted.txt").read_text()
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
    "stand_in_for_the_agent": ("from ..agent import", "from ..stand_in import"),
    "data_file": ("the wanted reply", "any reply"),
    "snapshot": ("its snapshot", "another"),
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
    "unread_data_file": ("read by none", "still by none"),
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


def check_of_first_test(project):
    project.write("goldgate.yaml", "tests: {pytest: []}")
    project.write("agent.py", "def answer(): return 1")
    project.write("test_a.py", "import agent\ndef test_a(): assert agent.answer()")
    tests = CasesOfTests(load_suite(project.folder), lambda: None, None, may_run=False)
    try:
        return next(iter(tests)).expected
    finally:
        tests.runner.close()


@pytest.fixture(scope="module")
def plain_check(tmp_path_factory):
    return check_of_first_test(Project(tmp_path_factory.mktemp("plain")))


@pytest.mark.parametrize(
    ("file", "source", "changes"),
    [
        ("conftest.py", "import agent\nagent.answer = lambda: 1", True),
        ("conftest.py", "import os\nos.environ['FAKE_MODEL'] = '1'", True),
        ("conftest.py", "def pytest_itemcollected(item): item.runtest = int", True),
        ("test_b.py", "from unittest import mock\nmock.patch('agent.answer').start()", True),
        ("pytest.ini", "[pytest]\nfilterwarnings = error", True),
        ("conftest.py", "N = int('1')\ndef pytest_report_header(): return 'hello'", False),
        ("test_b.py", "print()\nclass TestB: pass\nTestB.__test__ = False", False),
    ],
)
def test_what_can_change_any_test_is_part_of_every_check(
    project, plain_check, file, source, changes
):
    project.write(file, source)
    assert (check_of_first_test(project) != plain_check) == changes


WITH_SETTINGS = """
    import os
    import pytest
    from agent import score

    LEAST = float(os.getenv("LEAST", "0.8"))

    @pytest.fixture
    def most(request):
        return request.config.getoption("--most")

    def expect_under(value, limit):
        assert value < limit

    def test_variable():
        assert score(os.environ.get("MODEL")) >= LEAST

    def test_option(most, request):
        expect_under(score(request.config.getoption("--model")), most * 2)
"""
OPTIONS = """
    def pytest_addoption(parser):
        parser.addoption("--most", type=float, default=1)
        parser.addoption("--model")
"""


def test_a_setting_is_part_of_a_check_only_if_an_assertion_compares_it(project):
    project.write("agent.py", "def score(model): return 0.9")
    project.write("test_it.py", WITH_SETTINGS)
    project.write("conftest.py", OPTIONS)
    project.write("goldgate.yaml", "tests: {pytest: []}")
    assert project.run("baseline", "update", "--trials", 3).code == 0

    project.write("goldgate.yaml", "tests: {pytest: [--model=other]}")
    assert project.run("run", env={"MODEL": "other"}).code == 0
    project.write("goldgate.yaml", "tests: {pytest: [--most=9]}")
    loosened = project.json("run", env={"LEAST": "0.1"})["baseline"]["loosened"]
    names = [each["name"] for each in loosened]
    assert names == ["test_it.py::test_variable: test", "test_it.py::test_option: test"]
