import pytest

from goldgate import load_golden_set

SAMPLES = [
    {"id": 1, "input": "a|b", "ideal": ["x|y", "007"]},
    {"id": 2, "input": "c", "ideal": "z"},
]


@pytest.mark.parametrize(
    ("arguments", "written"),
    [
        ("evals.jsonl", "golden.jsonl"),
        ("openai-evals evals.jsonl out.yaml", "out.yaml"),
        ("evals.jsonl --from openai --to new/out.csv", "new/out.csv"),
        ("evals.jsonl -o out.json", "out.json"),
    ],
)
def test_the_tool_and_the_destination_can_be_named_or_left_out(project, arguments, written):
    project.jsonl("evals.jsonl", SAMPLES)
    result = project.run("golden", "import", *arguments.split())
    assert f"Cases written to {written}: 2." in result.out
    cases = load_golden_set(project / written)
    assert [(case.id, case.input, case.expected["answers"]) for case in cases] == [
        ("1", "a|b", ["x|y", "007"]),
        ("2", "c", ["z"]),
    ]


def test_cases_join_the_suites_set_once_and_take_no_id_that_is_in_use(project):
    project.suite([{"id": "1", "input": "own", "expected": "own"}])
    before = (project / "golden.jsonl").read_text()
    project.jsonl("evals.jsonl", SAMPLES)
    first = project.json("golden", "import", "evals.jsonl")
    again = project.json("golden", "import", "evals.jsonl", ".")
    assert [(each["cases"], each["already_there"]) for each in (first, again)] == [(2, 0), (0, 2)]
    assert (project / "golden.jsonl").read_text().startswith(before)
    assert [case["id"] for case in project.json("run")["cases"]] == ["1", "evals-1", "2"]


def test_a_suite_of_any_name_is_told_from_a_file_of_cases(project):
    project.suite([{"id": "own", "input": "own", "expected": "own"}])
    suite = (project / "goldgate.yaml").rename(project / "support.yaml").read_text()
    project.write("more.yaml", "- {id: other, input: a, expected: a, dataset: mine}\n")
    project.jsonl("evals.jsonl", SAMPLES)
    for destination in ("support.yaml", "more.yaml"):
        assert project.json("golden", "import", "evals.jsonl", "--to", destination)["cases"] == 2
    assert (project / "support.yaml").read_text() == suite
    assert [case["id"] for case in project.json("run", "support.yaml")["cases"]] == [
        "own",
        "1",
        "2",
    ]


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("version https://git-lfs.github.com/spec/v1\n", [], "git lfs pull"),
        ('{"a": 1}\n', [], "add --from"),
        ("", [], "no cases"),
        ('{"input": "a", "ideal": "b"}\n{"input": \n', [], "evals.jsonl:2"),
        ('{"input": "a", "ideal": "b"}\n', ["--from", "promtfoo"], "did you mean `promptfoo`"),
        ('{"input": "a", "ideal": "b"}\n', ["--match", "equal"], "did you mean `equals`"),
        ('{"input": "a", "ideal": "b"}\n', ["evals.jsonl"], "its own source"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(project, content, options, words):
    project.write("evals.jsonl", content)
    result = project.run("golden", "import", "evals.jsonl", *options)
    assert result.code == 2
    assert words in result.err
    assert [path.name for path in project.folder.iterdir()] == ["evals.jsonl"]


def test_an_import_into_a_table_can_be_repeated(project):
    project.write("tests.csv", "q,__expected1,__expected2\na,cost(0.002),latency(3000)\n")
    runs = [project.json("golden", "import", "tests.csv", "cases.csv") for _ in range(2)]
    assert [(each["cases"], each["already_there"]) for each in runs] == [(1, 0), (0, 1)]
