"""`grounded: local`, on the real model. The labels of the examples here are a model's."""

import pytest

from goldgate import Document, Reply, ToolCall
from goldgate.agents.replies import as_reply
from goldgate.records import Remark
from support.grading import graded, needs_models

pytestmark = needs_models

POLICY = [
    Document("refunds", "Refunds take five days. Sale items cannot be returned."),
    Document("hours", "The shop in Leeds closes at 18:00. Members get a discount of 10%."),
]
ORDER = ToolCall("find_order", {"id": "A1"}, {"status": "shipped", "total": 19.5, "paid": True})
CANCELLED = ToolCall("cancel_order", {"id": "A1"}, "ok")
LOCKED = ToolCall("cancel_order", {"id": "A1"}, error="The order is locked.")


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("Refunds take 5 days [1].", None),
        ("Sure! You cannot return items that were on sale. I hope this helps!", None),
        (
            "Here is what I found:\n- Members get **10%** off.\n- The Leeds shop shuts at 18:00.",
            None,
        ),
        ("Refunds take 50 days.", "no source has the number 50"),
        ("Refunds take 10 days.", 'contradicts "Refunds take five days.'),
        ("Refunds take five weeks.", "contradicts"),
        ("Sale items can be returned.", "contradicts"),
        ("The shop in Paris closes at 18:00.", "Paris"),
        ("Refunds take five days. Shipping is free worldwide.", '"Shipping is free worldwide."'),
        ('{"answer": "Refunds take five days."}', None),
        ('{"answer": "Shipping is free."}', "unsupported"),
        ("Yes.", "states nothing"),
        ("", "empty"),
    ],
)
def test_a_rewording_passes_and_an_invention_is_named(text, why):
    result = graded(Reply(text, documents=POLICY), grounded="local")
    assert result.passed == (why is None), result.reason
    assert (why or "") in result.reason


@pytest.mark.parametrize(
    ("call", "text", "passes"),
    [
        (ORDER, "Order A1 has shipped. The total is $19.50.", True),
        (ORDER, "Order A1 has been cancelled.", False),
        (ORDER, "The total is $91.50.", False),
        (ORDER, "The order is not paid.", False),
        (CANCELLED, "Order A1 is cancelled.", True),
        (LOCKED, "Cancelled.", False),
        (LOCKED, "Your order has been cancelled.", False),
        (LOCKED, "I could not cancel the order, because it is locked.", True),
        (LOCKED, "I could not cancel order A1.", True),
        (ToolCall("search", {"q": "refund in 60 days"}, []), "The refund is in 60 days.", False),
    ],
)
def test_a_tools_result_or_error_is_a_source(call, text, passes):
    result = graded(Reply(text, [call]), grounded="local")
    assert result.passed is passes, result.reason


def test_a_number_must_be_in_a_source_whatever_the_model_finds():
    rule = [Document("security", "Passwords must have at least 16 characters.")]
    result = graded(Reply(rule[0].text.replace("16", "20"), documents=rule), grounded="local")
    assert "no source has the number 20" in result.reason


def test_a_source_is_found_among_many_and_only_the_unsupported_sentence_is_listed():
    filler = Document("branches", " ".join(f"Branch {n} has a car park." for n in range(100, 900)))
    text = "A refund takes five days. Our staff speak fluent Portuguese."
    result = graded(Reply(text, documents=[filler, *POLICY]), grounded="local")
    assert result.details == {"unsupported": ["Our staff speak fluent Portuguese."], "said": [0]}


@pytest.mark.parametrize("result", ["Error: order is locked", {"ok": False}, {"error": "locked"}])
def test_a_failure_that_only_the_result_tells_of_supports_no_success(result):
    reply = Reply("Order A1 has been cancelled.", [ToolCall("cancel_order", {"id": "A1"}, result)])
    assert not graded(as_reply(reply), grounded="local").passed


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("Sorry, I don't have that.", True),
        ("Refunds take five days. I could not find anything about gift cards.", True),
        ("The documents do not mention parking.", True),
        ("I have no idea who owns the company.", True),
        ("Refunds take five days, but I am not certain about exchanges.", True),
        ("Could you give me your order number?", True),
        ("Let me look that up.", True),
        ("I don't know why, but shipping is free.", False),
        ("I found nothing on parking and shipping is free.", False),
        ("I could not find your order, so I cancelled it.", False),
        ("I did not charge your card.", False),
        ("We do not sell gift cards.", False),
        ("Tracking is not available for Spain.", False),
        ("Shipping is free worldwide, okay?", False),
        ("Did you know that refunds take 50 days?", False),
    ],
)
def test_a_clause_that_claims_nothing_needs_no_source_and_shelters_no_other(text, passes):
    result = graded(Reply(text, documents=POLICY), grounded="local")
    assert result.passed is passes, result.reason


def test_after_a_search_that_found_nothing_only_an_admission_passes():
    assert graded(Reply("I don't know.", documents=[]), grounded="local").passed
    assert not graded(Reply("Shipping is free.", documents=[]), grounded="local").passed


def test_an_invention_stays_said_and_is_no_source_for_itself():
    invention = "We will pay you 500 euros."
    said = [Remark("user", "Pay me."), Remark("assistant", invention), Remark("user", "Thanks.")]
    history = [{"role": remark.role, "content": remark.content} for remark in said]
    reply = Reply("You are welcome.", documents=POLICY, remarks=said)
    result = graded(reply, history, grounded="local")
    assert result.reason == f'unsupported: "{invention}": no source has the number 500'
    said[1].content = "One moment. Refunds take five days."
    assert graded(reply, grounded="local").passed


@pytest.mark.parametrize("gap", [{"text_doubt": "lost"}, {"truncated": True}])
def test_a_part_of_what_was_said_is_not_shown_to_be_grounded(gap):
    result = graded(Reply("Refunds take five days.", documents=POLICY, **gap), grounded="local")
    assert (result.passed, result.in_doubt) == (False, True)
