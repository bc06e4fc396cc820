"""Users' text stays text, and secrets stay out, in every format."""

import json
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from goldgate.reports import wording
from goldgate.reports.diffs import diff_lines
from goldgate.reports.formats import FORMATS
from goldgate.reports.page import Page, Table, Trend
from goldgate.system import redaction
from support.pages import AWKWARD, page_of, rendered

CONTROLS = "nul\x00 escape\x1b[2J return\r bidi\u202e lone\ud800 \uffff"
markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def structure(text):
    """What Markdown makes of a page: its markup, and its texts."""
    tokens = markdown.parse(rendered(page_of(text), "markdown"))
    leaves = [leaf for token in tokens for leaf in token.children or [token]]
    return [leaf.type for leaf in leaves], [leaf.content.replace("\u200b", "") for leaf in leaves]


@pytest.mark.parametrize("text", AWKWARD)
def test_markdown_shows_markup_as_it_was_written(text):
    kinds, texts = structure(text)
    plain_kinds, plain_texts = structure("WORD")
    assert kinds == plain_kinds
    for kind, shown, plain in zip(kinds, texts, plain_texts, strict=True):
        assert kind == "image" or shown == plain.replace("WORD", text)


@given(st.text("ab1 .)_*-+=#>|\\`[]<&!~:;", min_size=1, max_size=8).filter(str.strip))
def test_no_text_adds_markup_to_markdown(text):
    assert structure(text)[0] == structure("WORD")[0]


@pytest.mark.parametrize(
    "text",
    [
        "@octo",
        "@shop/admins",
        "a@shop.example",
        "#123",
        "shop/app#7",
        "GH-12",
        ":white_check_mark:",
    ],
)
def test_a_reply_in_a_comment_mentions_nobody_and_links_to_nothing(text):
    html = markdown.render(rendered(page_of(f"see {text}"), "markdown"))
    outside_code = re.sub(r"<pre>.*?</pre>", "", html, flags=re.DOTALL)
    assert text not in outside_code
    assert text in outside_code.replace("\u200b", "")


def test_a_line_break_does_not_end_a_markdown_row():
    page = Page(title="t", data={}, blocks=[Table(["a", "b"], [["one\n\ntwo", "three"]])])
    assert "<td>one<br><br>two</td>\n<td>three</td>" in markdown.render(rendered(page, "markdown"))


@pytest.mark.parametrize("text", [*AWKWARD, "two\nlines\tand a tab"])
def test_junit_gives_back_the_text(text):
    test = ElementTree.fromstring(rendered(page_of(text), "junit")).find("testsuite/testcase")
    assert (test.get("name"), test[0].get("message"), test[0].text) == (text, text, text)


@pytest.mark.parametrize("format", ["text", "markdown", "junit", "html"])
def test_control_codes_are_spelt_out(format):
    shown = rendered(page_of(CONTROLS), format)
    assert not set(shown) & set("\x00\x1b\r\u202e\uffff")
    assert "x1b" in shown
    if format == "junit":
        ElementTree.fromstring(shown)


@pytest.mark.parametrize("command", ["::error::x", "##[error]x", "##vso[task.complete]"])
def test_an_output_gives_no_orders_to_a_ci_runner(command):
    shown = rendered(page_of(f"{command}\n{command}"), "text")
    assert not re.search(r"^\s*::|##(vso)?\[", shown, re.MULTILINE)
    assert command in shown.replace("\\", "")


def test_markdown_leaves_alone_what_is_no_markup():
    page = Page(title="t", data={}, reasons=["Q&A dropped 0.90 -> 0.70"])
    assert "- Q&A dropped 0.90 -> 0.70" in rendered(page, "markdown")


def test_json_keeps_control_codes():
    kept = json.loads(rendered(page_of(CONTROLS), "json"))["text"]
    assert kept == CONTROLS.replace("\ud800", "\ufffd")


@pytest.mark.parametrize("format", list(FORMATS))
def test_a_secret_is_masked(format, monkeypatch):
    monkeypatch.setattr(redaction, "_known", redaction._Known())
    redaction.protect("hush_<1>*key*")
    shown = rendered(page_of("the key is hush_<1>*key*"), format)
    assert "hush" not in shown
    assert "redacted" in shown


@pytest.mark.parametrize(
    ("verdict", "children"), [("pass", []), ("fail", ["failure"]), ("inconclusive", ["error"])]
)
def test_junit_shows_the_verdict_of_a_page_without_tests(verdict, children):
    root = ElementTree.fromstring(rendered(Page(title="t", data={}, verdict=verdict), "junit"))
    assert [[child.tag for child in test] for test in root.iter("testcase")] == [children]


def test_text_columns_line_up_with_wide_characters():
    page = Page(title="t", data={}, blocks=[Table(["name", "n"], [["日本語", "1"], ["ab", "100"]])])
    assert rendered(page, "text").endswith("  name      n\n  日本語    1\n  ab      100\n")


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
@pytest.mark.parametrize("values", [[], [None], [0.0], [1.0, 1.0], [3.5, None, -2.0]])
def test_a_flat_or_empty_trend_is_drawn(format, values):
    trend = Trend([str(n) for n in range(len(values))], {"the series": values})
    assert "the series" in rendered(Page(title="t", data={}, blocks=[trend]), format)


def test_a_low_series_does_not_hide_the_drop_of_another():
    trend = Trend(["1", "2"], {"overall": [0.93, 0.82], "hard": [0.1, 0.1]})
    shown = rendered(Page(title="t", data={}, blocks=[trend]), "text")
    assert "overall  █▁" in shown
    assert "hard     ▅▅" in shown


@pytest.mark.parametrize("separator", [" ", "\n"])
def test_a_diff_finds_the_one_change_deep_in_a_long_output(separator):
    words = [f"w{n}" for n in range(50_000)]
    before = separator.join(words)
    lines = diff_lines(before, before.replace("w40000", "other"), lines=10, width=200)
    changed = {line.sign: line.text for line in lines}
    assert "w40000" in changed["-"] and "other" in changed["+"]
    assert sum(len(line.text) for line in lines) < 600


def test_a_figure_near_its_limit_does_not_look_like_it():
    assert [wording.score(x) for x in (0.9996, 0.001, 1, 0.5)] == [
        "0.9996",
        "0.001",
        "1.00",
        "0.50",
    ]
    assert [wording.percent(x) for x in (0.99999, 1)] == ["99.999%", "100%"]
    assert [wording.dollars(x) for x in (None, 0, 0.00002)] == ["unknown", "$0.0000", "$0.00002"]
