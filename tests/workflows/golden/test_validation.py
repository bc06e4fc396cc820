"""`golden validate` finds every problem in one pass, and `--fix` corrects only counts."""

from datetime import date
from pathlib import Path

from support.cases import snapshot


def assert_problems(result, wanted):
    assert result.code == 1, result
    problems = result.json["problems"]
    assert [(Path(each["file"]).name, each["line"]) for each in problems] == [
        (file, line) for file, line, _ in wanted
    ]
    for problem, (_, _, said) in zip(problems, wanted, strict=True):
        assert said in problem["message"]


def test_a_sound_set_passes_whatever_its_coverage(folders):
    result = folders.run("golden", "validate", "--format", "json")
    assert result.code == 0
    assert (result.json["cases"], result.json["version"], result.json["problems"]) == (
        3,
        "2.10",
        [],
    )


def test_every_problem_of_a_file_is_listed(project):
    project.suite().write(
        "golden.jsonl",
        """
        {"id": "a", "input": "one", "expected": "x"}
        {"id": "a", "input": "two", "expected": "x"}
        {"id": "c", "input": "one", "expected": "y"}
        {"id": "d", "input": "four", "expected": {"must_mention": []}}
        {"id": "e", "input": "five",
        {"id": "f", "input": "six", "expected": {"equals": "No", "must_mention": ["30 days"]}}
        {"id": "g", "input": "7", "expected": {"must_mention": ["a b"], "must_not_mention": ["b"]}}
        {"id": "h", "input": "one", "expected": "x"}
        """,
    )
    result = project.run("golden", "validate", "--format", "json")
    said = [
        "the id is repeated",
        "a duplicate of `a` with different expectations",
        "checks nothing",
        "not valid JSON",
        "its reference output fails `must_mention`",
        "must mention `a b` and must not mention `b`",
    ]
    assert_problems(result, [("golden.jsonl", line, text) for line, text in enumerate(said, 2)])
    assert result.json["warnings"] == ["golden.jsonl:8: case `h` has the same input as `a`"]


def test_every_problem_of_a_folder_is_listed_and_nothing_is_changed(folders):
    (folders / "golden/plan/outputs/002-shop-intent.md").unlink()
    folders.write("golden/ship/outputs/007-lost.md", "Done")
    folders.write("golden/ship/cases/001.yaml", "expected: {must_not_mention: [staging]}")
    before = snapshot(folders)
    wanted = [
        ("metadata.yaml", 8, "`statistics.by_agent.plan` is 2, but the cases give 1"),
        ("metadata.yaml", 9, "`statistics.total_examples` is 3, but the cases give 2"),
        ("002-shop.txt", 1, "orphan: no output"),
        ("metadata.yaml", 3, "`skill_coverage.intent` is 2, but the cases give 1"),
        ("001-stage-intent.md", 1, "fails `must_not_mention`"),
        ("007-lost.md", 1, "orphan: no input"),
    ]
    assert_problems(folders.run("golden", "validate", "--format", "json"), wanted)
    assert snapshot(folders) == before


def test_fix_corrects_the_counts_and_keeps_comments_order_and_line_ends(folders):
    path = folders / "golden/metadata.yaml"
    right = path.read_bytes().replace(b"\n", b"\r\n")
    path.write_bytes(right.replace(b"ship: 1", b"ship: 45").replace(b"examples: 3", b"examples: 0"))
    result = folders.run("golden", "validate", "--fix")
    assert result.code == 0, result
    assert "was 45, and is now 1" in " ".join(result.out.split())
    assert path.read_bytes() == right.replace(b"2025-03-20", str(date.today()).encode())


def test_counts_of_cases_that_carry_no_label_are_believed_while_they_can_be_true(folders):
    folders.write("golden/ship/metadata.yaml", "skill_coverage: {deploy: 1}")
    assert folders.run("golden", "validate").code == 0
    folders.write("golden/ship/metadata.yaml", "skill_coverage: {deploy: 2}")
    assert folders.run("golden", "validate").code == 1


def test_a_missing_data_set_is_a_wrong_suite(project):
    result = project.suite().run("golden", "validate")
    assert result.code == 2
    assert "goldgate.yaml:2: there is no file or folder" in result.err
