"""Whatever goldgate writes, in any format, it reads back as the same cases."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from goldgate.cases.columns import Columns
from goldgate.cases.editing import pair_texts, save, text_with_cases, text_with_field
from goldgate.cases.fields import build_case
from support.cases import golden_set

AWKWARD = [
    *["no", "007", "1.10", "null", "~", "=1+1", "-5", "a|b", "[x]", '["a"]', "{a}", "# x", "- a"],
    *['"', "'", ",", ";", "\t", "\n", "\r\n", "\r", " ", "\\", ": ", "---", "```", "sep=", "Total"],
    *["\u2028", "\x85", "\ufeff", "\x00", "\x1b", "é", "😀", "{{ x }}", "${HOME}", "input", "1,5"],
]
texts = st.lists(st.sampled_from(AWKWARD) | st.text("abXY 12:-?ß中", max_size=6), max_size=4).map(
    "".join
)
phrases = st.tuples(texts, st.sampled_from(["x", "no", "7"]), texts).map("".join)
names = st.text("abc019._- é", min_size=1, max_size=6).map(lambda name: f"n{name}1")
numbers = st.integers(-(10**9), 10**9) | st.floats(-1e9, 1e9)
values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
mappings = st.dictionaries(texts, values, min_size=1, max_size=3)
checks = st.fixed_dictionaries(
    {},
    optional={
        "equals": phrases,
        "decision": phrases | st.sampled_from(["no", "1.10", "007"]),
        "must_mention": st.lists(phrases, min_size=1, max_size=3),
        "number": numbers,
        "json": mappings,
        "max_latency_s": st.floats(0.001, 1e4),
    },
).filter(bool)
labels = {
    "category": names,
    "skill": names | st.just("007"),
    "description": phrases,
    "metadata": mappings,
}
single = st.fixed_dictionaries({"input": texts | mappings, "expected": checks}, optional=labels)
turns = st.lists(
    st.fixed_dictionaries({"input": texts, "expected": checks}), min_size=1, max_size=2
)
rows = st.lists(
    single | st.fixed_dictionaries({"turns": turns}, optional=labels), min_size=1, max_size=3
)
# Shrinking a failure through real files takes minutes.
unshrunk = settings(max_examples=40, phases=[Phase.generate], report_multiple_bugs=False)
REVIEW = {"status": "pending", "author": 'A "quoted", name'}


def assert_reads_back(path, written):
    golden = golden_set(path)
    cases = list(golden)
    assert cases == [build_case(row, row["id"], golden.prepare) for row in written]
    entries = list(golden.entries())
    save(text_with_field(entries[0], 0, "golden_review", REVIEW, golden.columns, {}))
    assert list(golden) == cases
    assert [entry.status for entry in golden.entries()] == ["pending"] + [None] * (len(cases) - 1)


@pytest.mark.parametrize("suffix", ["jsonl", "json", "yaml", "csv", "tsv"])
@unshrunk
@given(rows)
def test_cases_survive_being_written_appended_to_and_reviewed(suffix, rows):
    rows = [{"id": f"00{number}", **row} for number, row in enumerate(rows)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"golden.{suffix}"
        for batch in filter(None, (rows[:1], rows[1:])):
            save({path: text_with_cases(path, batch, Columns())})
        assert_reads_back(path, rows)


@unshrunk
@given(rows, phrases.map(lambda text: "a" + text.replace("\r", "") + "z"))
def test_cases_survive_the_folder_layout(rows, output):
    with tempfile.TemporaryDirectory() as folder:
        root, written = Path(folder) / "golden", []
        for number, row in enumerate(rows):
            save(pair_texts(root / "router", f"00{number}-x", row, output))
            expected = {"similar": output, **row.get("expected", {})}
            written += [
                row | {"id": f"router/00{number}-x", "agent": "router", "expected": expected}
            ]
        assert_reads_back(root, written)
