"""A recording comes back as it was written, or not at all."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate.baselines.files import Place
from goldgate.baselines.recordings import (
    Packer,
    Recording,
    RecordingReader,
    RecordingWriter,
    Unreadable,
    remove_recordings,
    unpack,
)
from goldgate.records import Exchange
from goldgate.system.files.json import encode

KEYS = st.sampled_from(["part", "messages", "b", "a"])
VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=3) | st.just("long\n\u2028" * 30),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
CALLS = st.builds(lambda sent, got: Exchange("POST /chat", sent, got), VALUES, VALUES)
PROMPT = {"role": "system", "content": "Be brief. " * 20}


def conversation(topic, turns=3):
    messages, calls = [PROMPT], []
    for turn in range(turns):
        messages = [*messages, {"role": "user", "content": f"{topic} {turn}"}]
        calls.append(Exchange("POST /chat", {"messages": messages}, {"text": "ok"}))
    return Recording([calls])


@given(st.lists(st.lists(CALLS, max_size=3), max_size=2))
def test_any_calls_come_back_with_their_keys_in_order(trials):
    content = Packer("case", Recording(trials)).content
    assert encode(unpack(content, {}).trials) == encode(trials)


def test_a_conversation_takes_room_in_proportion_to_its_length():
    short, long = (len(Packer("case", conversation("a", n)).content) for n in (20, 200))
    assert long < 11 * short


def test_a_shared_part_is_checked_and_outlives_only_its_recordings(tmp_path):
    recordings = {name: conversation(name) for name in ("../one", "two")}
    writer = RecordingWriter(tmp_path, recordings.values())
    one, two = (writer.write(*each) for each in recordings.items())
    (shared,) = (tmp_path / "recordings/shared").iterdir()
    mine = tmp_path / "recordings/notes.jsonl"
    mine.write_text("{}")

    remove_recordings(tmp_path, {one})
    assert RecordingReader(Place(tmp_path)).read(one) == recordings["../one"]
    shared.write_text(json.dumps(PROMPT | {"content": "Be rude."}))
    for name in (one, two, "../current"):
        with pytest.raises(Unreadable):
            RecordingReader(Place(tmp_path)).read(name)
    remove_recordings(tmp_path, set())
    assert list((tmp_path / "recordings").iterdir()) == [mine]
