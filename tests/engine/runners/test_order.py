"""A retry follows the tests that its first trial followed, and those runs are paid for."""

import pytest

from support.project import Project

pytestmark = pytest.mark.usefixtures("no_installed_plugins")

FILES = {
    ".gitignore": "__pycache__\ncalls\nflake\n",
    "goldgate.yaml": "tests: {pytest: [tests]}",
    "agent.py": """
        FORGETS = True
        CLOSES = True
        REPLY = "hello"
        history = []

        def answer(text):
            with open("calls", "a") as calls:
                calls.write(f"{text}\\n")
            if FORGETS:
                history.clear()
            history.append(text)
            return REPLY
    """,
    "tests/test_a.py": """
        import os
        import pytest
        import agent

        @pytest.fixture(scope="module")
        def orders():
            yield []
            assert agent.CLOSES

        def test_order(orders):
            orders.append(agent.answer("order"))

        def test_cancel(orders):
            agent.answer("cancel")
            if os.path.exists("flake"):
                os.remove("flake")
                assert 0
            assert orders

        def test_greeting():
            assert agent.answer("hi") == "hello"
    """,
    "tests/test_b.py": """
        import agent

        def test_privacy():
            agent.answer("who")
            assert agent.history == ["who"]
    """,
}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("recorded"))
    for name, text in FILES.items():
        project.write(name, text)
    project.commit()
    assert project.run("baseline", "update").code == 0
    project.commit()
    (project / "calls").unlink()
    return project


def change(project, old, new):
    project.write("agent.py", FILES["agent.py"].replace(old, new))


def calls(project):
    return (project / "calls").read_text().split()


def passes(report, name):
    (case,) = (case for case in report["cases"] if case["id"].endswith(name))
    return [trial["passed"] for trial in case["trials"]]


def test_a_failure_that_an_earlier_test_brings_out_is_no_flake(gated):
    change(gated, "FORGETS = True", "FORGETS = False")
    report = gated.json("run")
    assert report["verdict"] == "fail"
    assert not any(passes(report, "test_privacy"))
    assert report["counts"]["agent_calls"] == len(calls(gated))
    assert gated.json("run", "--control")["verdict"] == "fail"


def test_a_shared_fixture_that_fails_in_its_teardown_is_no_flake(gated):
    change(gated, "CLOSES = True", "CLOSES = False")
    assert gated.json("run")["verdict"] == "fail"


@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_flake_in_a_test_that_needs_an_earlier_one_is_only_a_flake(gated, concurrency):
    gated.write("flake", "")
    report = gated.json("run", "--concurrency", concurrency)
    assert report["verdict"] == "pass", report["reasons"]
    first, *retries = passes(report, "test_cancel")
    assert (first, set(retries)) == (False, {True})


def test_a_test_that_fails_alone_too_stops_costing_the_earlier_ones(gated):
    change(gated, '"hello"', '"bye"')
    report = gated.json("run")
    assert report["verdict"] == "fail"
    assert calls(gated).count("order") == 3 < len(passes(report, "test_greeting"))


def test_the_earlier_tests_stay_within_the_budget_and_a_resume_has_them_too(gated):
    change(gated, "FORGETS = True", "FORGETS = False")
    stopped = gated.run("run", "--max-calls", 6)
    assert (stopped.code, len(calls(gated))) == (3, 4)
    assert "--max-calls 6" in stopped.out
    assert not any(passes(gated.json("run", "--resume"), "test_privacy"))


def test_listing_keeps_to_the_budget_and_the_filters(gated):
    source = """
        import agent, pytest

        @pytest.mark.parametrize("n", range(3))
        def test_new(n):
            if not agent.answer("new"):
                pytest.skip()
    """
    gated.write("tests/test_c.py", source)
    refused = gated.run("run", "--max-calls", 2)
    assert refused.code == 2
    assert "3 new or edited tests" in refused.err
    assert gated.run("run", "--only", "file=tests/test_b.py").code == 0
    assert calls(gated) == ["who"]


def test_failed_and_only_give_a_test_the_earlier_ones_that_made_it_fail(gated):
    change(gated, "FORGETS = True", "FORGETS = False")
    assert gated.run("run").code == 1
    assert "agent.py:1" in gated.run("blame").out
    assert gated.run("run", "--only", "file=tests/test_b.py").code == 1
    assert gated.run("run", "--failed").code == 1
    change(gated, "FORGETS = True", "FORGETS = 1")
    assert gated.run("run", "--failed").code == 0


def test_a_failure_that_was_seen_alone_costs_no_other_test_to_blame_or_to_mend(gated):
    change(gated, '"hello"', '"bye"')
    assert gated.run("run").code == 1
    (gated / "calls").unlink()
    blamed = gated.json("blame")
    assert blamed["culprits"]
    change(gated, '"hello"', "'hello'")
    assert gated.run("run", "--failed").code == 0
    assert set(calls(gated)) == {"hi"}


def test_a_chosen_test_does_not_fail_for_want_of_an_earlier_one(gated):
    report = gated.json("run", "--only", "id=tests/test_a.py::test_cancel", "--trials", 2)
    assert passes(report, "test_cancel") == [True, True]
    assert report["counts"]["agent_calls"] == len(calls(gated))
    stopped = gated.run("run", "--only", "id=tests/test_a.py::test_cancel", "--max-calls", 2)
    assert stopped.code == 3


def test_blame_names_the_line_that_broke_a_test_which_needs_an_earlier_one(gated):
    gated.write(
        "tests/test_a.py", FILES["tests/test_a.py"].replace("orders\n", 'orders == ["hello"]\n')
    )
    assert gated.run("accept").code == 0
    gated.commit()
    change(gated, '"hello"', '"bye"')
    assert gated.run("run").code == 1
    assert "agent.py:3" in gated.run("blame", "--case", "tests/test_a.py::test_cancel").out


def test_a_chosen_test_that_flakes_gets_no_second_chance(gated):
    gated.write("tests/test_a.py", FILES["tests/test_a.py"].replace("assert orders", "pass"))
    gated.write("flake", "")
    assert gated.run("run", "--only", "id=tests/test_a.py::test_cancel").code == 1
    assert calls(gated) == ["cancel", "cancel"]
