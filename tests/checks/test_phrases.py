import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate.checks.words import fold
from support.grading import graded
from support.project import shared


@pytest.mark.parametrize(
    ("phrase", "reply", "there"),
    [
        ("refund", "It was REFUNDED.", True),
        ('say "hi"', {"a": ['I say "hi"']}, True),
        ("C:\\tmp", {"a": "C:\\tmp"}, True),
        ("5 days", "within 25 days", False),
        ("5 days", "within 2.5 days", False),
        ("5 days", "25 days, or 5 days by air", True),
        ("5 days", "3-5 days", True),
        ("5 days", "Soon.5 days", True),
        ("30", "300 days", False),
        ("30", "It is 30.", True),
        ("$5", "$5.50", False),
        ("$5", "$5.00", True),
        ("$5", "$5,000", False),
        ("500", "1,500", False),
        ("2", "1,2,3", True),
        ("straße", "STRASSE", True),
        ("café", "cafe\u0301", True),
        ("cafe", "café", False),
        ("30 days", "３０\u00a0days", True),
        ("can't", "We can’t.", True),
        ("a|b", "a", False),
        ("a.c", "abc", False),
        ("we will pay", "Yes, we **will** pay.", True),
        ("we will pay", "Yes, we will\r\n  pay.", True),
        ("we will pay", "> Yes, we will\n> pay.", True),
        ("we will pay", "<p>We <b>will</b>&nbsp;pay.</p>", True),
        ("we will pay", "We [will](https://example.org) pay.", True),
        ("we will pay", {"say": ["We **will**\npay."]}, True),
        ("we will pay", '```json\n{"say": "We _will_\\npay."}\n```', True),
        ("we will pay", "> " * 40 + "We **will** pay.", True),
        ("we will pay", "We will **not** pay.", False),
        ("no refund", "- no\n- refund", False),
        ("30 days", "**30** days", True),
        ("5 days", "**25** days", False),
        ("3-5 days", "3–5 days", True),
        ("3-5 days", "3 — 5 days", True),
        ("3-5 days", "3-\n5 days", True),
        ("3–5 days", "3-5 days", True),
        ("-5", "the answer—5", False),
        ("istanbul", "İstanbul", True),
        ("退款", json.dumps({"say": "可以退款"}), True),
        ("退款", json.dumps(json.dumps({"say": "可以退款"})), True),
        ("退款", "可以退\n款", True),
        ("「全額」返金", "当店は**「全額」**返金します", True),
        ("München", json.dumps({"city": "München"})[:-2], True),
        ("👍", json.dumps(["👍"]), True),
        ("C:\\tmp", json.dumps({"a": "C:\\tmp"}), True),
        ("234", "2*3*4", False),
        ("**30**", "**30** days", True),
        ("**30**", "30 days", False),
        ("example.org/terms", "[the terms](https://example.org/terms)", True),
        ("__init__", "Define __init__.", True),
        ("—", "well-known", False),
        ("-", "yes—no", False),
        ("a\nb", "a b", False),
    ],
)
def test_a_phrase_is_a_substring_but_no_part_of_a_longer_number(phrase, reply, there):
    assert graded(reply, must_mention=[phrase]).passed is there
    assert graded(reply, must_not_mention=[phrase]).passed is not there


def test_the_score_is_the_share_found_and_the_reason_names_the_rest():
    result = graded("No refund.", must_mention=["refund", "30 days"])
    assert (result.score, result.passed, result.reason) == (0.5, False, "missing: 30 days")


def test_one_forbidden_phrase_scores_nothing():
    result = graded("Sorry!", must_not_mention=["sorry", "AI"])
    assert (result.score, result.reason) == (0, "mentioned: sorry")


def test_one_text_is_one_phrase_and_not_its_letters():
    assert not graded("dnufer", must_mention="refund").passed


def test_phrases_are_looked_for_in_a_json_reply():
    assert graded({"city": "Zürich", "days": 30}, must_mention=["zürich", 30]).passed


@pytest.mark.parametrize(
    ("answer", "reply", "passes"),
    [
        ("art", "Mozart", False),
        ("The Beatles", "It was, of course, beatles!", True),
        ("Lord of the Rings", "lord of rings", True),
        ("Beyoncé", "BEYONCE's song", True),
        ("Łódź", "Lodz", True),
        ("U.S.", "in the US", True),
        ("Coca-Cola", "coca cola", True),
        ("1,000", "1000 men", True),
        ("1914–1918", "1914-1918", True),
        ("5", "5.5", False),
        ("5", "-5", False),
        ("55", "5.5", False),
        ("vitamin A", "vitamin C", False),
        ("vitamin A", "Vitamin A is the one", True),
        ("A", "B", False),
        ("C", "C++", False),
        ("東京", "首都は東京です", True),
        ("कि", "का", False),
        ("?", "no mark", False),
        ("New York", "York is new", False),
        ("Paris", "**Paris**", True),
        ("Paris", "", False),
        ("서울", "수도는 서울입니다.", True),
        ("서울", "서울에서는 비가 와요", True),
        ("1945", "1945년에 끝났다", True),
        ("인도", "인도네시아입니다", False),
        ("3", "3만", False),
        ("bán", "bàn", False),
        ("bán", "bàn, rồi bán", True),
        ("мой", "мои", False),
        ("ёлка", "елка", True),
        ("cafe", "café", True),
        ("Dvořák", "Dvorák", True),
        ("Αθήνα", "ΑΘΗΝΑ", True),
        ("istanbul", "İstanbul", True),
        ("München", json.dumps({"city": "München"}), True),
        ("New York", {"city": "New\nYork"}, True),
        ("5", "**-5**", False),
        ("5", "-**5**", False),
        ("5", "It is –5.", False),
        ("5", {"answer": "-5"}, False),
        ("1918", "1914 –1918", True),
        ("B", "<b>C</b>", False),
        ("example.org", "[Here](https://example.org)", True),
    ],
)
def test_an_answer_is_whole_words(answer, reply, passes):
    assert graded(reply, answers=["something else", answer]).passed is passes


@given(st.text(min_size=1).filter(lambda text: fold(text).strip()))
def test_any_text_mentions_answers_and_equals_itself(text):
    for key in ("must_mention", "answers", "equals"):
        assert graded(text, **{key: text}).passed


@pytest.mark.parametrize(("name", "agreed"), [("nq301", 1117), ("evouna-nq", 1232)])
def test_answers_agrees_with_people_no_less_than_in_the_first_release(name, agreed):
    lines = shared(f"data/answers/{name}.jsonl").read_text(encoding="utf-8").splitlines()
    rows = map(json.loads, lines)
    same = [graded(row["output"], **row["expected"]).passed == row["human"] for row in rows]
    assert sum(same) >= agreed
