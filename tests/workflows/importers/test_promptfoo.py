import json

import pytest

from goldgate.workflows.importers.assertions import parse_cell, translate
from support.grading import graded
from support.project import shared


def counts(result):
    return result["tool"], result["cases"], result["assertions"], result["carried"]


def test_a_table_with_metadata(imported):
    result, cases = imported(shared("formats/promptfoo/csv-metadata/tests.csv"))
    assert counts(result) == ("promptfoo", 3, 3, 3)
    phrases = [case["expected"]["regex"] for case in cases]
    assert phrases == ["algorithm", "quantum", "temperature"]
    assert cases[1]["metadata"]["tags"] == ["physics", "advanced,theory", "quantum"]


def test_a_table_of_rubrics(imported):
    result, cases = imported(shared("formats/promptfoo/self-grading/tests.csv"))
    assert counts(result) == ("promptfoo", 10, 10, 10)
    assert all(list(case["input"]) == ["name", "question"] for case in cases)
    assert all(case["expected"]["rubric"].startswith("Do not mention") for case in cases)


def test_a_config_lists_its_prompts_and_providers_as_left(imported):
    result, cases = imported(shared("formats/promptfoo/getting-started"))
    assert counts(result) == ("promptfoo", 2, 2, 2)
    assert cases[0]["input"] == {"language": "French", "input": "Hello world"}
    assert [each["what"] for each in result["not_carried"]] == ["`prompts`", "`providers`"]


def test_default_assertions_reach_every_case(imported):
    result, cases = imported(shared("formats/promptfoo/gpt-4o-vs-4o-mini/promptfooconfig.yaml"))
    assert counts(result) == ("promptfoo", 15, 34, 34)
    assert sum(len(case["expected"]) for case in cases) == 34
    assert cases[-1]["expected"] == {"max_cost_usd": 0.002, "max_latency_s": 3}


@pytest.mark.parametrize(
    ("cell", "passing", "failing"),
    [
        ("Note: 1+1", "Note: 1+1", "Note: 1+1!"),
        ("equals: a", "a", "b"),
        ("contains:a, b", "a, b", "b, a"),
        ("contains: A b.", "xA b.x", "a b."),
        ("contains-all: a, b", "b a", "a"),
        ("contains-all: a, B", "B a", "a b"),
        ('contains-any: a.c, "x, y"', "x, y", "abc x A.C"),
        ("icontains-any: a.c,d", "A.C", "abc"),
        ("not-icontains: sorry", "yes", "Sorry"),
        ("not-contains-any: a,b", "c", "b"),
        ("not-contains-all: a,b", "a", "b\na"),
        ("starts-with: (a)", "(a) b", "b (a)"),
        ("not-starts-with: a", "ba", "ab"),
        ("not-equals: a", "ab", "a"),
        (r"regex:^\d+$", "12", "a12"),
        (r"not-regex:\d|z", "a\nb", "a\n1"),
        ("is-json", "[1]", "no"),
        ('is-json:{"required": ["a"]}', '{"a": 1}', '{"b": 1}'),
        ("contains-json", 'So: {"a": 1}', "5"),
    ],
)
def test_an_assertion_passes_and_fails_the_same_replies_as_a_check(cell, passing, failing):
    assertion = parse_cell(cell)
    key, value = translate(assertion["type"], assertion["value"], None)
    assert graded(passing, **{key: value}).passed
    assert not graded(failing, **{key: value}).passed


def passing(project, assertions, replies, **settings):
    """The import of a test with these assertions, and the replies that then pass a run."""
    project.suite([], **settings)
    tests = [{"vars": {"q": reply}, "assert": assertions} for reply in replies]
    result = project.json("golden", "import", project.write("p.json", json.dumps({"tests": tests})))
    cases = project.json("run")["cases"]
    return result, cases[0], [case["input"] for case in cases if case["status"] == "pass"]


def test_what_a_looser_check_loses_is_listed(project, imported):
    table = "q,__expected1,__expected2\na,is-json,similar(0.9): b\n"
    result, _ = imported(project.write("tests.csv", table))
    first, second = (each["what"] for each in result["not_carried"])
    assert "holds nothing else" in first and "threshold" in second


def contains(text, **more):
    return {"type": "contains", "value": text, **more}


def some_of(threshold, *members):
    return {"type": "assert-set", "threshold": threshold, "assert": list(members)}


XY = {"type": "contains-any", "value": ["x", "y"]}


@pytest.mark.parametrize(
    ("assertions", "passed", "carried"),
    [
        ([XY], ["x", "y", "xy", "xz", "yz", "xyz"], 1),
        ([XY, {"type": "icontains-any", "value": "Y,Z"}], ["y", "xy", "xz", "yz", "xyz"], 2),
        ([some_of(0.66, *map(contains, "xyz"))], ["xy", "xz", "yz", "xyz"], 3),
        (
            [some_of(0.6, contains("x", weight=3), *map(contains, "yz"))],
            ["x", "xy", "xz", "xyz"],
            3,
        ),
        ([some_of(0.6, *map(contains, "xy"), {"type": "python"})], ["xy", "xyz"], 2),
        ([XY, some_of(0.5, contains("z"), contains("w"))], ["xz", "yz", "xyz"], 3),
        ([some_of(0.5, some_of(1, XY, contains("z")), contains("w"))], ["xz", "yz", "xyz"], 3),
    ],
)
def test_alternatives_and_sets_with_a_threshold_become_any_of(project, assertions, passed, carried):
    replies = ["x", "y", "z", "xy", "xz", "yz", "xyz"]
    result, case, found = passing(project, assertions, replies)
    assert (found, result["carried"]) == (passed, carried * len(replies))
    assert "any_of" in case["expected"]


@pytest.mark.parametrize(
    ("given", "why"),
    [
        (some_of(0, contains("x")), "never fails"),
        (some_of("half", contains("x")), "not a number"),
        (some_of(0.9, contains("x"), {"type": "python"}), "do not reach"),
        (some_of(0.5, *map(contains, "abcdefghij")), "over 70 groups"),
    ],
)
def test_a_set_that_groups_cannot_stand_for_is_listed(project, given, why):
    result, case, _ = passing(project, [contains("q"), given], ["q"])
    assert (case["expected"], result["carried"]) == ({"regex": "q"}, 1)
    assert why in result["not_carried"][-1]["why"]


def test_a_suites_own_any_of_is_not_given_imported_groups(project):
    project.write("own.py", "def check(case, reply, value):\n    return True\n")
    assertions, own = [XY, some_of(0.5, contains("z"))], {"any_of": "own.py:check"}
    result, _, found = passing(project, assertions, ["x", "z"], checks=own)
    assert (found, result["carried"]) == (["x"], 2)


def test_code_is_listed_and_never_run(project, imported):
    project.write("trap.py", "open('ran', 'w').close()\n")
    config = """
        providers: [{id: openai, config: {apiKey: not-to-be-shown}}]
        tests:
          - vars: {q: a}
            assert:
              - {type: contains, value: a}
              - {type: python, value: "open('ran', 'w')"}
              - {type: equals, value: file://trap.py}
              - {type: equals, value: "{{ q | upper }}"}
              - {type: contains, value: b, transform: output.trim()}
              - {type: rouge-n, value: c}
              - {type: regex, value: "("}
              - {type: assert-set, threshold: 0.5, assert: [{type: python, value: d}]}
          - vars: {q: b}
            assert: [{type: javascript, value: "true"}]
          - vars: {q: file://trap.py}
          - file://trap.py:generate
          - https://example.org/tests.csv
    """
    result, cases = imported(project.write("promptfooconfig.yaml", config))
    assert cases == [{"input": "a", "expected": {"regex": "a"}}]
    assert counts(result) == ("promptfoo", 1, 9, 1)
    lines = sorted(each["line"] for each in result["not_carried"])
    assert lines == [1, *[3] * 7, 13, 13, 15, 16, 17]
    assert "not-to-be-shown" not in str(result)
    assert not (project / "ran").exists()


def test_files_references_variable_lists_and_scenarios_are_followed(project, imported):
    project.write("more/a.csv", "q,__expected1,__expected2\nc,grade: kind,llm-rubric: brief\n")
    project.write("long.txt", "from a file\n")
    config = """
        assertionTemplates:
          named: {type: contains, value: "{{ q }}"}
        defaultTest:
          assert: [{type: not-contains, value: oops}]
        tests:
          - vars: {q: [a, b]}
            assert: [{$ref: "#/assertionTemplates/named"}, {type: icontains, value: z}]
          - vars: {q: file://long.txt}
          - file://more/*.csv
        scenarios:
          - config: [{vars: {to: fr}}, {vars: {to: de}}]
            tests: [{vars: {q: d}, assert: [{type: equals, value: "{{to}}"}]}]
    """
    result, cases = imported(project.write("promptfooconfig.yaml", config))
    assert (result["not_carried"], result["carried"]) == ([], 14)
    assert all(case["expected"].pop("must_not_mention") == ["oops"] for case in cases)
    assert [(case["input"], case["expected"]) for case in cases] == [
        ("a", {"regex": "a", "must_mention": ["z"]}),
        ("b", {"regex": "b", "must_mention": ["z"]}),
        ("from a file", {}),
        ("c", {"rubric": "All of these must hold:\n- kind\n- brief"}),
        ({"to": "fr", "q": "d"}, {"equals": "fr"}),
        ({"to": "de", "q": "d"}, {"equals": "de"}),
    ]


def test_a_file_outside_the_project_is_not_read_into_a_case(project, imported, tmp_path_factory):
    private = tmp_path_factory.mktemp("elsewhere") / "private.txt"
    private.write_text("private")
    config = f"tests:\n- vars: {{q: 'file://{private}'}}\n- vars: {{q: a}}\n"
    result, cases = imported(project.write("promptfooconfig.yaml", config))
    assert [case["input"] for case in cases] == ["a"]
    assert "outside this folder" in result["not_carried"][0]["why"]


@pytest.mark.parametrize(
    "config",
    [
        "tests: [file://promptfooconfig.yaml, file://promptfooconfig.yaml]",
        "tests: [{$ref: '#/tests/0'}]",
        "tests: [5, {vars: 3}, {vars: {a: b}, assert: x}]",
        "prompts: [hello]",
    ],
)
def test_a_config_with_no_usable_test_exits_2_and_writes_nothing(project, config):
    result = project.run("golden", "import", project.write("promptfooconfig.yaml", config))
    assert result.code == 2
    assert "no case could be imported" in result.err
    assert not (project / "golden.jsonl").exists()


def test_special_columns_are_known_in_any_case_and_the_others_are_named(project, imported):
    table = "Q,Remarks,__METADATA:Tags[],__EXPECTED,__prefix\na,ok,x,icontains: b,Hi\n"
    result, [case] = imported(project.write("tests.csv", table))
    assert (case["expected"], case["metadata"]) == ({"must_mention": ["b"]}, {"Tags": ["x"]})
    assert "the agent's input is the mapping of `Q`, `Remarks`" in result["notes"]
    assert [each["what"] for each in result["not_carried"]] == ["`prefix`"]


def test_an_option_that_would_have_no_effect_is_refused(project):
    source = project.write("tests.csv", "q,__expected\na,b\n")
    result = project.run("golden", "import", source, "--match", "similar")
    assert result.code == 2
    assert "not for promptfoo" in result.err


def test_file_variables_start_at_the_configs_folder_and_may_use_each_other(project, imported):
    project.write("p/promptfooconfig.yaml", "tests: file://tests/all.yaml")
    project.write(
        "p/tests/all.yaml",
        """
        - vars: {text: "file://data/*.txt", q: why, ask: "Tell me {{q}}, {{ other }}"}
          assert: [{type: contains, value: "{{ask}}"}]
        """,
    )
    for name in "ab":
        project.write(f"p/data/{name}.txt", name)
    _, cases = imported("p")
    assert [case["input"] for case in cases] == [
        {"text": name, "q": "why", "ask": "Tell me why, {{ other }}"} for name in "ab"
    ]


def test_tool_used_becomes_the_tools_check(project, imported):
    project.write(
        "promptfooconfig.yaml",
        """
        tests:
          - vars: {q: hi}
            assert:
              - {type: "trajectory:tool-used", value: [find, send]}
              - {type: "trajectory:tool-used", value: {name: find, min: 2}}
              - {type: "not-trajectory:tool-used", value: delete}
              - {type: "trajectory:tool-used", value: {pattern: "search_*"}}
        """,
    )
    result, (case,) = imported("promptfooconfig.yaml")
    assert case["expected"] == {"tools": {"calls": ["find", "find", "send"], "forbid": ["delete"]}}
    assert (result["carried"], len(result["not_carried"])) == (3, 1)


def test_the_error_names_the_transform_that_blocks_every_assertion(project):
    tests = "".join(
        f"  - vars: {{q: q{n}}}\n    assert: [{{type: contains, value: a}}]\n" for n in range(5)
    )
    project.write(
        "promptfooconfig.yaml", f"defaultTest: {{options: {{transform: x}}}}\ntests:\n{tests}"
    )
    result = project.run("golden", "import", "promptfooconfig.yaml")
    assert (result.code, "what a `transform` makes" in result.err) == (2, True)
