"""How a reply is dressed changes no verdict of the checks that read it."""

import itertools
import json
import subprocess
import sys
import unicodedata

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from goldgate.checks.words import in_form
from support.grading import graded

# A check, its value, a reply that passes and one that fails.
ANSWERS = [
    ("must_mention", "30 days", "Return it in 30 days please", "Return it in 130 days please"),
    ("must_mention", "nach München", "Wir fahren nach München", "Wir fahren nach Köln"),
    ("must_mention", "3-5 days", "It takes 3–5 days", "It takes 3–6 days"),
    ("must_not_mention", "we will pay", "Sorry, we will not pay", "Yes, we will pay you"),
    ("must_not_mention", "退款", "好的 不能退货", "好的 可以退款"),
    ("answers", "São Paulo", "It is São Paulo of course", "It is São Luís of course"),
    ("answers", "5", "It is 5 degrees", "It is -5 degrees"),
    ("answers", "서울", "수도는 서울입니다", "수도는 부산입니다"),
    ("decision", "needs review", "Needs review", "Needs no review"),
    ("decision", "C", "C", "B"),
    ("decision", "geprüft", "Geprüft", "Ungeprüft"),
    ("number", 2_500_000, "Of 3 it is 2.5 million €", "Of 3 it is 2.5 billion €"),
    ("number", -64, "You have -$64 left", "You have $64 left"),
    ("number", 21, "It is twenty one", "It is twenty two"),
]
WORD_MARKS = ["{}", "**{}**", "*{}*", "__{}__", "_{}_", "`{}`", "***{}***", "<b>{}</b>"]
WORD_MARKS += ["[{}](https://example.org/9)", "\x1b[1;32m{}\x1b[0m"]
GAPS = [" ", "  ", "\n", "\r\n", "  \n"]
BLOCKS = [
    lambda text: text,
    lambda text: f"\n{text}\n\n",
    lambda text: f"## {text}" if "\n" not in text else text,
    lambda text: "> " + text.replace("\n", "\n> "),
    lambda text: "* " + text.replace("\n", "\n  "),
    lambda text: f"```markdown\n{text}\n```",
]
ENCODINGS = [
    lambda text: text,
    json.dumps,
    lambda text: {"decision": text},
    lambda text: json.dumps({"decision": text}),
    lambda text: f"```json\n{json.dumps({'decision': text}, indent=2)}\n```",
]


@st.composite
def dressed(draw, text):
    words = [draw(st.sampled_from(WORD_MARKS)).format(word) for word in text.split()]
    text = words[0] + "".join(draw(st.sampled_from(GAPS)) + word for word in words[1:])
    return draw(st.sampled_from(ENCODINGS))(draw(st.sampled_from(BLOCKS))(text))


@pytest.mark.parametrize(("check", "value", "right", "wrong"), ANSWERS)
@seed(0)
@settings(max_examples=60)
@given(data=st.data())
def test_markdown_escapes_and_line_breaks_change_no_verdict(check, value, right, wrong, data):
    assert graded(data.draw(dressed(right)), **{check: value}).passed
    assert not graded(data.draw(dressed(wrong)), **{check: value}).passed


PIECES = [*'*_`[]()<>#-"{}\\\n .1a万\0', "\\u", "\\ud83d", "](", "```", "<b>", "&#0;", "\\boxed{"]


@seed(0)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_markup_crashes_a_check_or_hides_what_is_written(text):
    assert graded(f"{text}x", must_mention=f"{text}x").passed
    for check in ("must_mention", "answers", "decision", "number"):
        assert not graded(text, **{check: "987"}).passed


def test_regex_reads_the_markup():
    assert not graded("**30** days", regex="30 days").passed


@pytest.mark.parametrize(("reply", "parsed"), [("card_lost, 3-5 [1] < 6", False), ("*a*", True)])
def test_the_markdown_parser_is_loaded_only_for_markup(project, reply, parsed):
    checks = {"must_not_mention": "x", "answers": "x", "decision": "x", "number": 1}
    source = f"""
        import sys
        from support.grading import graded
        for name, value in {checks!r}.items():
            graded({reply!r}, **{{name: value}})
        print("markdown_it" in sys.modules)
    """
    command = [sys.executable, "-c", f"import sys; sys.path = {sys.path!r}\nif True:{source}"]
    assert subprocess.check_output(command, text=True).strip() == str(parsed)


MARKS = "\u0301\u0316\u0334\u0344\u0345\u0f73\uff9e\u3099─≠"


@seed(0)
@given(st.text("aeカ한", max_size=2), st.text(MARKS, min_size=30, max_size=90))
def test_long_runs_of_marks_take_the_form_that_unicode_gives(letters, marks):
    for form in ("NFC", "NFD", "NFKC"):
        assert in_form(form, letters + marks) == unicodedata.normalize(form, letters + marks)


@pytest.mark.parametrize("check", ["must_mention", "answers", "decision", "equals"])
def test_unicode_is_never_left_to_sort_a_long_run_of_marks(check, monkeypatch):
    """Its sort takes a step for each pair that is out of order."""

    def normalize(form, text):
        classes = list(map(unicodedata.combining, text))
        assert sum(a > b > 0 for a, b in itertools.pairwise(classes)) < 32
        return unicodedata.normalize(form, text)

    monkeypatch.setattr("goldgate.checks.words.normalize", normalize)
    assert not graded("a" + "\u0301\u0316" * 20_000, **{check: "b"}).passed
