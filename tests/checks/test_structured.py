import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate import InputError, Reply, ToolCall, Unavailable
from goldgate.checks.structured import find_json
from support.grading import graded, prepared

ORDER = {
    "type": "object",
    "required": ["id", "total"],
    "properties": {"id": {"pattern": "^A"}, "total": {"$ref": "#/$defs/money"}},
    "$defs": {"money": {"type": "number"}},
}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a"\\{}[],`\n '),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("k}"), inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize(
    "text",
    [
        '{"a": ", }"}',
        '```json\n{"a": ", }"}\n```',
        'Sure:\r\n```\r\n{"a": ", }"}\r\n```\r\nAnything else?',
        'As [1] says of {name}, it is {"a": ", }"} (or {} for none).',
        '```python\nx = {"a much longer": "dictionary"}\n```\n```json\n{"a": ", }"}\n```',
    ],
)
def test_json_is_read_unchanged_from_a_fence_or_a_sentence(text):
    assert find_json(text) == {"a": ", }"}


@given(VALUES, st.sampled_from(["{}", "Here: {} Bye.", "Here:\n```json\n{}\n```"]))
def test_any_object_is_found_as_it_was_written(value, frame):
    assert find_json(frame.format(json.dumps({"key": value}, indent=1))) == {"key": value}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I cannot.",
        '{"outer": {"a": 1}, "cut": "of',
        '{"bad": 1,, "inner": {"a": 1}}',
        "{'single': [1, 2]}",
        '{"a": NaN}',
        pytest.param("[" * 200_000, id="deep"),
    ],
)
def test_no_part_of_broken_json_is_taken_for_the_whole(text):
    assert "JSON" in graded(text, json={"a": 1}).reason
    assert not graded(text, schema={"type": ["object", "array"]}).passed


@pytest.mark.parametrize(
    ("wanted", "reply", "reason"),
    [
        ({"a": {"b": 1}}, {"a": {"b": 1.0, "c": 2}, "d": 3}, ""),
        ({"a": [{"b": 1}]}, {"a": ({"b": 1, "c": 2},)}, ""),
        ({"a": 1}, {"a": True}, "$.a: expected 1, got true"),
        ({"a": [False]}, {"a": [0]}, "$.a[0]: expected false, got 0"),
        ({"a": 1}, {"a": "1"}, '$.a: expected 1, got "1"'),
        ({"a": None, "b": 1}, {}, "$.a is missing; $.b is missing"),
        ({"a": [1]}, {"a": [1, 2]}, "$.a: expected [1], got [1, 2]"),
        ('{"a": 1}', [1], '$: expected {"a": 1}, got [1]'),
    ],
)
def test_json_compares_values_with_their_types(wanted, reply, reason):
    result = graded(reply, json=wanted)
    assert (result.passed, result.reason) == (not reason, reason)


def test_a_schema_failure_names_each_place():
    assert graded('Done: {"id": "A1", "total": 5}', schema=ORDER).passed
    reason = graded({"id": "B1", "total": "5"}, schema=ORDER).reason
    assert reason == '$.id: "B1" does not match /^A/; $.total: "5" is not of type \'number\''


def test_a_schema_may_name_an_older_draft():
    draft = "http://json-schema.org/draft-07/schema#"
    pair = {"$schema": draft, "items": [{"type": "string"}, {"type": "integer"}]}
    assert graded(["a", 1], schema=pair).passed
    assert not graded([1, "a"], schema=pair).passed


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef"])
def test_a_remote_reference_is_refused_and_never_fetched(keyword):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/order.json"
        with pytest.raises(InputError, match="not in this schema"):
            prepared(schema={"properties": {"a": {keyword: address}}})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_pattern_in_a_schema_has_a_time_limit():
    with pytest.raises(Unavailable, match="took over"):
        graded({"a": "a" * 80 + "!"}, schema={"properties": {"a": {"pattern": "^(a|aa)+$"}}})


@pytest.mark.parametrize(
    ("given", "wanted", "passes"),
    [
        (0.1 + 0.2, 0.3, True),
        (0.1 + 0.2 - 0.3, 0, True),
        (100_000.00 - 99_980.01, 19.99, True),
        (sum([0.1] * 10), 1, True),
        (0.301, 0.3, False),
        (1e-9, 0, False),
        (2e-15, 1e-15, False),
        (1_700_000_000.002, 1_700_000_000.001, False),
        (2**60 + 1, 2**60, False),
        (True, 1, False),
        (1.1, {"value": 1, "tolerance": 0.1}, True),
        (1.2, {"value": 1, "tolerance": 0.1}, False),
        ("1", {"value": 1, "tolerance": 0.1}, False),
        ({"value": 1, "tolerance": 0.1}, {"value": 1, "tolerance": 0.1}, True),
    ],
)
def test_every_comparison_of_numbers_allows_rounding_error_and_a_tolerance(given, wanted, passes):
    found, value = {"sum": given}, {"sum": wanted}
    reply = Reply(found, [ToolCall("pay", found, found)], trace=found, state=found)
    for check in ("json", "equals", "trace", "final_state"):
        assert graded(reply, **{check: value}).passed is passes, check
    for part in ("arguments", "result"):
        assert graded(reply, tools=[{"name": "pay", part: value}]).passed is passes, part


def test_an_empty_object_asks_for_an_empty_one():
    assert graded({"cart": {}, "id": 1}, json={"cart": {}}).passed
    assert graded({"cart": {"pen": 1}}, json={"cart": {}}).reason == "$.cart.pen is not expected"
    reply = Reply("x", [ToolCall("find", {"filter": {"id": 1}}, {"rows": 1})])
    assert not graded(reply, tools=[{"name": "find", "arguments": {"filter": {}}}]).passed
    assert not graded(reply, tools=[{"name": "find", "result": {}}]).passed


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("date", "2024-02-29", "2023-02-29"),
        ("date-time", "2024-02-29T10:00:00.5+01:00", "2024-02-29T10:00:00"),
        ("time", "10:00:00Z", "25:00:00Z"),
        ("duration", "P1Y2DT0.5S", "P1DT"),
        ("email", "a.b+c@example.com", "write to a@example.com"),
        ("hostname", "a-1.example.com", "a..example.com"),
        ("uri", "https://example.com/a%20b?c=d#e", "example.com/a"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", "123e4567"),
        ("ipv4", "192.0.2.1", "192.0.2.256"),
        ("ipv6", "::1", ":1"),
        ("regex", "a+", "(a"),
    ],
)
def test_a_schema_checks_the_format_of_a_text(name, right, wrong):
    schema = {"items": {"format": name}}
    assert graded(Reply([right, None, 5]), schema=schema).reason == ""
    assert f"is not a '{name}'" in graded(Reply([wrong]), schema=schema).reason


def test_a_format_of_another_tool_is_only_a_note():
    assert graded(Reply(["x"]), schema={"items": {"format": "password"}}).passed
