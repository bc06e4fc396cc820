import pytest

from support.project import Project
from support.viewer import copy_of, served

PROPOSED = [
    {
        "id": f"log-{n}",
        "input": [
            {"role": "assistant", "content": "Hello."},
            {"role": "user", "content": f"Swap size <b>{n}</b>?"},
        ],
        "expected": {"must_mention": ["swap"], "regex": "swap", "number": 12345678901234567890},
        "golden_review": {
            "status": "proposed",
            "logged": {"source": "chats.jsonl:3", "output": "We swap them.", "conversations": 9},
        },
    }
    for n in range(6)
]


@pytest.fixture(scope="module")
def viewer(shop, tmp_path_factory):
    """A server on a copy of the shop, with proposed cases. Each test keeps to cases of its own."""
    with served(copy_of(shop, Project(tmp_path_factory.mktemp("served")), PROPOSED)) as viewer:
        yield viewer


@pytest.fixture
def fresh(shop, project):
    return copy_of(shop, project, PROPOSED[:3])
