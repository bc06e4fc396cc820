"""An edit changes one value of a user's YAML, and no other character."""

import pytest

from goldgate.errors import InputError
from goldgate.system.files.yaml_edits import add_items, set_value


@pytest.mark.parametrize(
    ("before", "path", "value", "after"),
    [
        ("# top\nz:   1  # why\na: 'x'\n", ("z",), 2, "# top\nz:   2  # why\na: 'x'\n"),
        (
            "a:\n    x: 1 # one\n\n# next\nb: 2\n",
            ("a", "w"),
            2,
            "a:\n    x: 1 # one\n    w: 2\n\n# next\nb: 2\n",
        ),
        ("a: {x: 1}  # flow\n", ("a", "w"), 2, "a: {x: 1, w: 2}  # flow\n"),
        ("a:  # none yet\nb: 2\n", ("a", "x"), 1, "a:  # none yet\n  x: 1\nb: 2\n"),
        ("a: []\n", ("a", 0), {"x": 1}, "a:\n- x: 1\n"),
        ("a:\n  - x: 1\n# end\n", ("a", 1), {"x": 2}, "a:\n  - x: 1\n  - x: 2\n# end\n"),
        ("a: |\n  text\n# end\n", ("b",), "no", 'a: |\n  text\nb: "no"\n# end\n'),
        (
            "# top\n---\n- e:\n    a:\n      - 1\n\n# Refunds\n- e: [True, ~]\n",
            (0, "e"),
            {"b": "x"},
            "# top\n---\n- e:\n    b: x\n\n# Refunds\n- e: [True, ~]\n",
        ),
        ("a: 1", ("b",), "007", "a: 1\nb: '007'\n"),
        ("# only a comment", ("a",), 1, "# only a comment\na: 1\n"),
    ],
)
def test_the_rest_of_the_file_stays(before, path, value, after):
    assert set_value(before, path, value) == after


@pytest.mark.parametrize(
    ("before", "count", "after"),
    [
        ("- a: 1 # one\n", 1, "- a: 1 # one\n- b: 2\n- c: 3\n"),
        ("[{a: 1}]\n", 1, "[{a: 1}, b: 2, c: 3]\n"),
        ("a: 1\n---\na: 2\n", 2, "a: 1\n---\na: 2\n---\nb: 2\n---\nc: 3\n"),
        ("", 0, "- b: 2\n- c: 3\n"),
    ],
)
def test_items_are_added_in_the_style_of_the_list(before, count, after):
    assert add_items(before, (count,), [{"b": 2}, {"c": 3}]) == after


def test_an_edit_that_an_alias_would_spread_is_refused():
    with pytest.raises(InputError, match="without changing something else"):
        set_value("a: &counts {x: 1}\nb: *counts\n", ("a", "x"), 2)
