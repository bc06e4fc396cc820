"""Reading YAML as plain values, and pointing at the line that is wrong."""

import json
from typing import Literal

import msgspec
import pytest

from goldgate.errors import InputError
from goldgate.suite.suite import load_suite
from goldgate.system.files.document import convert, parse_yaml

EXPLOSION = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


def test_words_dates_and_keys_stay_text():
    data = parse_yaml("a: no\nb: 2025-01-15\n007: 12:30\nd: true\ne: 1.10").data
    assert data == {"a": "no", "b": "2025-01-15", "007": "12:30", "d": True, "e": 1.1}


def test_a_path_that_holds_text_keeps_it_as_written():
    data = parse_yaml("a: 1.10\nb: 1.10", is_text=lambda path: path == ("a",)).data
    assert data == {"a": "1.10", "b": 1.1}


def test_json_with_escaped_emoji_is_read_as_json_reads_it():
    assert parse_yaml(json.dumps({"😀": "a😀", "half": "\ud83d"})).data == {
        "😀": "a😀",
        "half": "\ufffd",
    }


def test_a_merged_key_gives_way_to_the_mappings_own():
    data = parse_yaml("a: &base {x: 1, y: 2}\nb: {y: 3, <<: *base}").data
    assert data["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    ("text", "said", "line"),
    [
        ("a: 1\nb: 2\na: 3", "the key `a` is repeated", 3),
        ("a:\n\tb: 1", "indent with spaces", 2),
        ("a: 1\nb:\xa02\nc: 3", "no-break spaces", 3),
        ("a: {{input}}", "quote a value", 1),
        ('a: "C:\\users"', "single quotes", 1),
        ("a: 1\n---\nb: 2", "a second YAML document", 3),
        ("a: !!python/name:os.getcwd x", "is not supported", 1),
        ("```yaml\na: 1\n```", "remove the code fence", 1),
        ("a: &loop [*loop]", "nested over 100 deep", 1),
    ],
)
def test_a_mistake_is_named_with_its_line(text, said, line):
    with pytest.raises(InputError, match=said) as caught:
        parse_yaml(text)
    assert caught.value.line == line


@pytest.mark.parametrize(
    ("text", "said"),
    [("[" * 100_000, "nested over 100"), ("- " * 5000, "nested over 100"), (EXPLOSION, "aliases")],
    ids=["brackets", "dashes", "aliases"],
)
def test_a_file_that_would_never_finish_is_refused(text, said):
    with pytest.raises(InputError, match=said):
        parse_yaml(text)


def test_aliases_that_expand_too_far_are_refused_before_any_value_is_built():
    built = []
    with pytest.raises(InputError, match="aliases") as caught:
        parse_yaml("first: 1\n" + EXPLOSION, is_text=built.append)
    assert (built, caught.value.line) == ([], 8)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_suite_saved_on_windows_is_the_same_suite(project, encoding):
    text = "dataset: café.jsonl  \r\n\r\nagent:\r\n    command: [sh, 007]\r\ntrials: 2"
    suite = load_suite(project.write("goldgate.yaml", text.encode(encoding)))
    assert (suite.dataset, suite.agent.command, suite.trials) == ("café.jsonl", ["sh", "007"], 2)


class Part(msgspec.Struct, forbid_unknown_fields=True):
    size: int
    kind: Literal["thread", "process"] = "thread"


@pytest.mark.parametrize(
    ("text", "cause", "fix", "line"),
    [
        ("a:\n  size: 1\nb:\n  size: big", "`b.size` is 'big'", "give a whole number", 4),
        ("a:\n  size: 1\n  sise: 1", "unknown key `a.sise`", "did you mean `size`?", 3),
        ("a:\n  kind: thread", "`a` has no `size`", "add `size`", 1),
        ("a: {size: 1, kind: proces}", "`a.kind` cannot be 'proces'", "did you mean `process`?", 1),
    ],
)
def test_a_value_that_does_not_fit_its_record_is_named(text, cause, fix, line):
    with pytest.raises(InputError) as caught:
        convert(parse_yaml(text), dict[str, Part])
    assert (caught.value.cause, caught.value.fix, caught.value.line) == (cause, fix, line)
