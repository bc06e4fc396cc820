"""The hash of a check function follows what it uses, and nothing else."""

import pytest

from goldgate.checks.source import source_hash
from goldgate.system.importing import import_callable, own_modules

FILES = {
    "own_checks.py": '''
import functools
import os
import re
import time

import own_words
from own_words import tidy

STARTED = time.time()
BANNED = ["sorry"]
BANNED.append("alas")
PATTERN = re.compile("ple+ase")


class Limits:
    longest = 100


def answer(text):
    return "the agent"


@functools.cache
def short(text):
    return len(text) < Limits.longest


def polite(case, reply, value):
    """Is it polite?"""
    from own_lazy import FLOOR

    answer = tidy(reply.text)  # a comment
    is_clean = not any(word in answer for word in BANNED)
    return STARTED > FLOOR and is_clean and short(answer) and PATTERN.search(own_words.OPENING)


def mentions(word):
    return lambda case, reply, value: word in reply.text


made = mentions("thanks")
stamped = mentions(str(time.time()))
bound = functools.partial(polite, value="first")
''',
    "own_words.py": 'OPENING = "dear"\nUNUSED = 1\n\ndef tidy(text):\n    return text.lower()\n',
    "own_lazy.py": "FLOOR = 0\nCEILING = 9\n",
}


def hash_in(folder, name, old="", new=""):
    folder.mkdir()
    assert any(old in text for text in FILES.values())
    for file, text in FILES.items():
        (folder / file).write_text(text.replace(old, new))
    target = f"own_checks.py:{name}"
    with own_modules(folder):
        return source_hash(import_callable(target, folder), target)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("polite", "return STARTED", "return True or STARTED"),
        ("polite", '["sorry"]', "[]"),
        ("polite", '"alas"', '"never"'),
        ("polite", "ple+ase", ".*"),
        ("polite", "longest = 100", "longest = 900"),
        ("polite", "len(text) <", "len(text) >"),
        ("polite", "text.lower()", '""'),
        ("polite", '"dear"', '"please"'),
        ("polite", "FLOOR = 0", "FLOOR = 1"),
        ("polite", "made =", "polite = lambda case, reply, value: True\nmade ="),
        ("made", '"thanks"', '""'),
        ("made", "word in reply.text", "True"),
        ("bound", '"first"', '"second"'),
        ("bound", "text.lower()", '""'),
    ],
)
def test_an_edit_of_what_a_check_uses_changes_its_hash(tmp_path, name, old, new):
    assert hash_in(tmp_path / "a", name) != hash_in(tmp_path / "b", name, old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ('"the agent"', '"another agent"'),
        ("Is it polite?", "Other words."),
        ("# a comment", "\n\n"),
        ('["sorry"]', "[\n    'sorry',\n]"),
        ("def tidy(text):", "def tidy(text: str) -> str:"),
        ("import os", "import os, sys"),
        ("import tidy", "import UNUSED, tidy"),
        ("UNUSED = 1", "UNUSED = 2"),
        ("CEILING = 9", "CEILING = 8"),
        ('"thanks"', '"thank you"'),
    ],
)
def test_any_other_edit_leaves_it_alone(tmp_path, old, new):
    assert hash_in(tmp_path / "a", "polite") == hash_in(tmp_path / "b", "polite", old, new)


def test_a_closure_is_hashed_by_its_settings_and_not_by_its_state():
    def make(words):
        seen = []

        def check(case, reply, value):
            seen.append(case)
            return reply in words

        return check

    used = make(["yes"])
    used("case", "yes", None)
    assert source_hash(used, "x:check") == source_hash(make(["yes"]), "x:check")
    assert source_hash(used, "x:check") != source_hash(make(["yes", "no"]), "x:check")


def test_a_value_that_differs_on_each_import_does_not_count(tmp_path):
    assert hash_in(tmp_path / "a", "stamped") == hash_in(tmp_path / "b", "stamped")


def test_an_object_is_hashed_by_its_settings_and_not_by_its_state():
    class Longer:
        def __init__(self, least):
            self.least, self.calls, self.seen = least, 0, []

        def __call__(self, case, reply, value):
            self.calls += 1
            self.seen.append(case)
            return len(reply) > self.least

    used = Longer(5)
    used("case", "reply", None)
    assert source_hash(used, "x:Longer") == source_hash(Longer(5), "x:Longer")
    assert source_hash(used, "x:Longer") != source_hash(Longer(0), "x:Longer")


def test_a_lambda_is_told_from_another_on_its_line():
    _, check = (lambda text: "the agent"), (lambda actual, expected: actual == expected)
    _, same = (lambda text: "another agent"), (lambda actual, expected: actual == expected)
    _, weaker = (lambda text: "the agent"), (lambda actual, expected: True)
    assert source_hash(check, "x:y") == source_hash(same, "x:y") != source_hash(weaker, "x:y")
