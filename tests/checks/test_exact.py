import pytest

from support.grading import graded


@pytest.mark.parametrize(
    ("wanted", "reply", "passes"),
    [
        ("deny", " DENY\n", True),
        ("needs review", "Needs   Review", True),
        ("deny", "do not deny", False),
        ("deny", {"decision": "Deny", "why": "late"}, True),
        ("deny", {"decision": "approve", "why": "deny"}, False),
        ("deny", 'Here:\n```json\n{"decision": "deny"}\n```', True),
        ("deny", {"decision": None}, False),
        (True, {"decision": True}, True),
        (3, {"decision": 3}, True),
        ("1.10", "1.1", False),
        *(("C", reply, True) for reply in ["**C**", "(C)", "$C$", "C.", "c)", "**(C)**.", "[C]"]),
        ("C", r"$\boxed{\text{C}}$", True),
        *(("C", reply, False) for reply in ["**B**", "C++", "C#", "C?", "(C) or (D)", "A, not C"]),
        ("deny", {"decision": "**Deny**"}, True),
        ("deny", "```\ndeny\n```", True),
        ("deny", "~~deny~~", False),
        ("deny", "- deny\n- approve", False),
        ("__label__a", "__label__a", True),
        ("follow-up", "Follow–up", True),
        ("iptal", "İPTAL", True),
        ("50k", ">50K", False),
        ("5", "- 5", False),
    ],
)
def test_a_decision_is_the_field_or_else_the_whole_text(wanted, reply, passes):
    assert graded(reply, decision=wanted).passed is passes


def test_a_wrong_decision_shows_both():
    assert graded({"decision": "ok"}, decision="deny").reason == 'expected "deny", got "ok"'


@pytest.mark.parametrize(
    ("wanted", "reply", "passes"),
    [
        ("café\nb", " cafe\u0301\r\nb\n", True),
        ("Paris", "paris", False),
        ("a b", "a  b", False),
        ("x2", "x²", False),
        ("Paris", "**Paris**", False),
        ("3-5", "3–5", False),
        (5, 5, True),
        ([1, {"a": 2}], '[1, {"a": 2}]', True),
        ({"a": 2}, {"a": 2, "b": 3}, False),
        ({"a": 2}, "no JSON", False),
    ],
)
def test_equals_forgives_only_form_line_ends_and_outer_spaces(wanted, reply, passes):
    assert graded(reply, equals=wanted).passed is passes


def test_long_texts_are_shown_where_they_part():
    start = "The same line.\n" * 40
    reason = graded(start + "ten days", equals=start + "two days").reason
    assert reason.startswith("line 41 differs")
    assert "two days" in reason
    assert "ten days" in reason
