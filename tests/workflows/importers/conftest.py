import json

import pytest


@pytest.fixture
def imported(project):
    """Import a file, and return the command's JSON and the cases that it wrote."""

    def run(source, *options):
        result = project.json("golden", "import", source, *options)
        lines = (project / result["destination"]).read_bytes().splitlines()
        return result, [json.loads(line) for line in lines]

    return run
