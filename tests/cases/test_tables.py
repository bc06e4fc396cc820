"""CSV, TSV and xlsx as people save them give the cases of the clean file, or a clear refusal."""

import csv
import datetime
import io

import openpyxl
import pytest

from goldgate.cases.columns import Columns
from goldgate.cases.editing import save, text_with_cases
from support.cases import cases_in, golden_set, refusal
from support.project import shared

HEADER = ["id", "input", "must_mention", "decision"]
ROWS = [["007", 'Où est "le" café, Zoë?\nVite; merci', "rue|5 €", "no"], ["b", "Hi", "", "1.10"]]
CLEAN = [
    ("007", ROWS[0][1], {"must_mention": ["rue", "5 €"], "decision": "no"}),
    ("b", "Hi", {"decision": "1.10"}),
]


def text_of(rows=(HEADER, *ROWS), delimiter=",", lineterminator="\n", **dialect):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter, lineterminator=lineterminator, **dialect).writerows(
        rows
    )
    return stream.getvalue()


def read(path, **settings):
    return [(case.id, case.input, case.expected) for case in cases_in(path, **settings)]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


SAVED = {
    "clean": text_of().encode(),
    "byte-order mark": text_of().encode("utf-8-sig"),
    "crlf": text_of().replace("\n", "\r\n").encode(),
    "excel": text_of(delimiter=";", lineterminator="\r\n").encode("cp1252"),
    "unicode text": text_of(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "separator hint": ("sep=;\n" + text_of(delimiter=";")).encode(),
    "all quoted": text_of(quoting=csv.QUOTE_ALL).encode(),
    "title": ("Golden set, March\n\n" + text_of()).encode(),
    "padded title": text_of([["Golden set", "", "", ""], HEADER, *ROWS]).encode(),
    "empty rows": text_of([[], HEADER, [""] * 4, ROWS[0], [], ROWS[1], [" "] * 4]).encode(),
    "header case": text_of([["ID", " Input ", "Must Mention", "DECISION"], *ROWS]).encode(),
    "empty column": text_of([[*row, ""] for row in (HEADER, *ROWS)]).encode(),
    "pandas index": text_of([["", *HEADER], [0, *ROWS[0]], [1, *ROWS[1]]]).encode(),
    "joined exports": text_of([HEADER, ROWS[0], HEADER, ROWS[1]]).encode(),
    "totals row": text_of([HEADER, *ROWS, ["Total", "", "", "2"]]).encode(),
    "code fence": f"```csv\n{text_of()}```\n".encode(),
}


@pytest.mark.parametrize("name", ["golden.csv", "golden.tsv"])
@pytest.mark.parametrize("how", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(project, how, name):
    assert read(project.write(name, SAVED[how])) == CLEAN


@pytest.mark.parametrize("how", SAVED)
def test_a_case_that_needs_a_new_column_is_added_however_it_was_saved(project, how):
    path = project.write("golden.csv", SAVED[how])
    row = {"id": "c", "input": "a;b,\tc", "expected": {"regex": "é"}}
    save({path: text_with_cases(path, [row], Columns())})
    assert read(path) == [*CLEAN, tuple(row.values())]


@pytest.mark.parametrize(
    ("text", "said", "line"),
    [
        ('input,expected\n"a\nb",c\nd,e,f\n', "has 3 cells, and the header has 2", 4),
        ("input,expected\na,b\nc\n", "has 1 cell, and the header has 2", 3),
        ('input,expected\na,b\n"c,d\ne,f\n', "never closed", 3),
        ("id,input,expected\nx,a,b\nx,c,d\n", "first used at line 2", 3),
        ("input,expected,Expected\na,b,c\n", "the column `expected` is repeated", 1),
        ("input,must_metnion\na,b\n", "did you mean `must_mention`?", 2),
        ('input,must_mention\na,"[a, b"\n', "not valid JSON", 2),
        pytest.param("input\n" + "," * 20_000, "over 16,384 cells", 2, id="too wide"),
        ("input,expected\na,\n", "nothing to check", 2),
        ("question,expected\na,b\n", "columns: {input: question}", 2),
    ],
)
def test_a_wrong_row_is_refused_with_its_line(project, text, said, line):
    error = refusal(project.write("golden.csv", text))
    assert said in str(error)
    assert error.line == line


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("a,b\ninput,expected\nc,d\n", "golden.csv:1: this row is above the header in line 2"),
        ("input,expected\n,d\n", "golden.csv:2: the input is empty"),
        ("input;number\npi;3,142\n", "the `,` of `number` 3,142 is read as marking thousands"),
        ("id,input,number\na,b,1\nTotal,,1\n", "golden.csv:3: this row of totals is not read"),
    ],
)
def test_a_doubtful_reading_is_said(project, text, note):
    golden = golden_set(project.write("golden.csv", text))
    assert len(list(golden)) == 1
    assert note in " ".join(golden.notes)


def test_numbers_are_read_as_a_spreadsheet_shows_them(project):
    text = "input;number;max_latency_s;max_tokens\na;1.200,5;2,5;1,000,000\n"
    (case,) = cases_in(project.write("golden.csv", text))
    assert case.expected == {"number": 1200.5, "max_latency_s": 2.5, "max_tokens": 1_000_000}


def test_a_cell_of_200_kb_with_quotes_and_line_breaks_is_read_whole(project):
    long = 'He said "a, b"\n' * 14_000
    path = project.write("golden.csv", text_of([["input", "expected"], [long, "x"]]).encode())
    assert cases_in(path)[0].input == long


def test_a_list_is_json_where_it_starts_with_a_bracket_and_else_split_on_bars(project):
    rows = [["input", "must_mention"], ["a", '["x|y", "z"]'], ["b", "x | y"], ["c", "['x', 'y']"]]
    cases = cases_in(project.write("golden.csv", text_of(rows)))
    assert [case.expected["must_mention"] for case in cases] == [["x|y", "z"], *[["x", "y"]] * 2]


def test_a_tsv_with_no_quoting_keeps_its_quotes(project):
    (case,) = cases_in(project.write("golden.tsv", 'input\texpected\n"Hi" he said\t5" nail\n'))
    assert (case.input, case.expected) == ('"Hi" he said', {"equals": '5" nail'})


def test_a_public_table_is_read_under_its_own_column_names():
    columns = {"input": "text", "expected": "category"}
    cases = cases_in(shared("data/intents/banking77-test.csv"), columns=columns, match="decision")
    assert len({case.id for case in cases}) == 3080
    assert len({case.expected["decision"] for case in cases}) == 77
    assert {(case.category, str(case.metadata)) for case in cases} == {("general", "{}")}


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(project):
    workbook(project / "g.xlsx", Notes=[["Read me"]], Cases=[["Title"], [], HEADER, *ROWS])
    assert read(project / "g.xlsx") == CLEAN


def test_two_sheets_of_cases_need_a_name(project):
    workbook(project / "g.xlsx", Old=[HEADER, ROWS[0]], New=[HEADER, ROWS[1]])
    assert "several sheets may hold the rows: Old, New" in refusal(project / "g.xlsx").cause
    assert read(project / "g.xlsx#New") == CLEAN[1:]


def test_workbook_cells_are_the_text_that_a_person_sees(project):
    rows = [[7, "a", 1.1, "edge"], [8, "b", datetime.date(2025, 1, 15)], [9, "c", True]]
    book = workbook(project / "g.xlsx", Cases=[["id", "input", "expected", "category"], *rows])
    sheet = book["Cases"]
    sheet["A2"].number_format, sheet["C2"].number_format = "000", "0.00"
    sheet.merge_cells("D2:D3")
    book.save(project / "g.xlsx")
    cases = cases_in(project / "g.xlsx")
    assert [(case.id, case.expected["equals"], case.category) for case in cases] == [
        ("007", "1.10", "edge"),
        ("8", "2025-01-15", "edge"),
        ("9", "true", "general"),
    ]


@pytest.mark.parametrize(("cell", "said"), [("=1+1", "never calculated"), ("#N/A", "the error")])
def test_a_workbook_cell_with_no_value_is_refused(project, cell, said):
    workbook(project / "g.xlsx", Cases=[["input", "expected"], ["a", cell]])
    error = refusal(project / "g.xlsx")
    assert said in error.cause
    assert error.line == 2


def test_a_damaged_workbook_is_refused(project):
    workbook(project / "g.xlsx", Cases=[HEADER, *ROWS])
    path = project.write("g.xlsx", (project / "g.xlsx").read_bytes()[:900])
    assert "cannot read it as an xlsx workbook" in refusal(path).cause
