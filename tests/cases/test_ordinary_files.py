"""Files as people really save them are read, or the doubt is named."""

import json
import signal

import openpyxl
import pytest

from goldgate.bench import load_dataset


def notes_on(project, name, content, **settings):
    project.write(name, content)
    return project.suite(dataset=name, **settings).json("run")


def test_rows_may_leave_out_their_empty_last_cells(project):
    report = notes_on(project, "a.csv", "input,expected,category,skill\na,a\nb,b,x\nc,c,x,y\n")
    assert (report["verdict"], report["counts"]["cases"]) == ("pass", 3)
    assert "2 rows (line 2, 3)" in report["notes"][0]
    assert project.run("golden", "label", "--skill", "z=*").code == 0
    assert {case["skill"] for case in project.json("run")["cases"]} == {"z"}


@pytest.mark.parametrize(("numbers", "named"), [((1, 2, 3), True), ((1, 2, 4), False)])
def test_a_row_counter_called_number_is_named(project, numbers, named):
    rows = "".join(f"{n},q,q\n" for n in numbers)
    report = notes_on(project, "a.csv", f"Number,input,expected\n{rows}")
    assert any("counts the rows" in note for note in report["notes"]) is named
    mended = project.json("run", "--set", "columns.metadata=[number]")
    assert (mended["verdict"], mended["notes"]) == ("pass", [])


def test_a_first_line_of_meta_is_no_case(project):
    lines = [{"_meta": {"version": 2}}, {"input": "a", "expected": "a"}]
    report = notes_on(project, "a.jsonl", "\n".join(map(json.dumps, lines)))
    assert (report["verdict"], report["counts"]["cases"]) == ("pass", 1)
    assert "_meta" in report["notes"][0]


def test_recorded_outputs_in_a_spreadsheets_words(project):
    project.write(
        "out.csv",
        """
        ID,Output,Latency S,Truncated,Error,Tool calls
        a,yes,"0,5",FALSE,FALSE,find|send
        b,yes,2,TRUE,,[]
        c,,,,TRUE,
        """,
    )
    cases = [{"id": name, "input": name, "expected": "yes"} for name in "abc"]
    report = project.suite(cases, agent={"recorded": "out.csv"}).json("run")
    a, b, c = (case["trials"][0] for case in report["cases"])
    assert (a["passed"], a["latency_s"], len(a["tool_calls"])) == (True, 0.5, 2)
    assert (b["truncated"], c["error"]) == (True, "an error was recorded")


@pytest.mark.parametrize(("cell", "value"), [("1,250", 1250), ("1,25", 1.25), ("0,250", 0.25)])
def test_a_number_reads_alike_in_a_case_a_benchmark_and_a_comparison(project, cell, value):
    assert notes_on(project, "a.csv", f'input,number\n{value},"{cell}"\n')["verdict"] == "pass"
    stories = project.write(
        "b.csv", "Title,Points\n" + "".join(f't{n},"{cell}"\n' for n in range(9))
    )
    assert {*load_dataset(stories, "tawos")[0].story_points} == {value}
    project.write("c.csv", f'id,score\na,"{cell}"\n')
    assert project.json("compare", "c.csv", "c.csv")["a"] == value


def test_a_doubtful_number_that_a_workbook_holds_as_text_is_named(project):
    book = openpyxl.Workbook()
    for row in (["input", "number"], ["1.2", "1.200"], ["1.125", 1.125]):
        book.active.append(row)
    book.save(project / "a.xlsx")
    (note,) = project.suite(dataset="a.xlsx").json("run")["notes"]
    assert "1.200 is read as marking decimals" in note


@pytest.mark.parametrize("moves", [1, 2])
def test_the_set_opens_after_golden_add_is_killed_between_its_moves(project, moves):
    project.write("golden/bot/inputs/001-a.txt", "a")
    project.write("golden/bot/outputs/001-a.md", "a")
    project.suite(dataset="golden", match="equals")
    project.write(
        "killer/sitecustomize.py",
        f"""
        import os, sys
        moves = []
        def kill(event, arguments):
            if event == "os.rename" and "golden" in str(arguments[1]).split(os.sep):
                moves.append(1)
                if len(moves) > {moves}:
                    os.kill(os.getpid(), 9)
        sys.addaudithook(kill)
        """,
    )
    add = ("golden", "add", "--agent", "bot", "--input", "b", "--output", "b", "--by", "a")
    assert project.run(*add, env={"PYTHONPATH": str(project / "killer")}).code == -signal.SIGKILL
    report = project.json("run")
    assert (report["verdict"], report["counts"]["cases"]) == ("pass", 1)
    assert "was killed" in report["notes"][0]
    assert project.run(*add).code == 0
    assert project.json("run")["counts"]["passed"] == 2
