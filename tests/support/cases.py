"""Read a golden set as a run does, and tell whether a command changed a user's files."""

from pathlib import Path

import pytest

from goldgate.cases.cases import GoldenSet
from goldgate.checks.graders import Graders
from goldgate.errors import InputError
from goldgate.suite.suite import Suite


def golden_set(path, **settings):
    suite = Suite(path=Path(path).parent / "goldgate.yaml", dataset=str(path), **settings)
    return GoldenSet(suite, Graders(suite))


def cases_in(path, **settings):
    return list(golden_set(path, **settings))


def refusal(path, **settings):
    """The error that reading this set gives."""
    with pytest.raises(InputError) as caught:
        cases_in(path, **settings)
    return caught.value


def snapshot(project):
    """Every file and folder of the user's, with its bytes."""
    return {
        str(path.relative_to(project.folder)): path.is_file() and path.read_bytes()
        for path in project.folder.rglob("*")
        if not {".goldgate", "__pycache__", ".git"} & set(path.parts)
    }
