import pytest

from replayed import answer


@pytest.fixture
def longest():
    return 20


@pytest.mark.parametrize("question", ["one", "two"])
def test_it_is_brief(question, longest):
    assert len(answer(question)) <= longest, f"{question!r} got a long answer"
