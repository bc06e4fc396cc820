"""What a `dataset` entry stands for: a file, a folder of files, or a folder of pairs."""

from collections.abc import Collection, Iterator
from pathlib import Path

from goldgate.cases.folders import visible
from goldgate.cases.metadata import METADATA_NAMES
from goldgate.cases.rows import FORMATS
from goldgate.suite.load import SUITE_NAMES
from goldgate.suite.spec import Suite


def case_files(folder: Path, skipped: Collection[Path] = ()) -> Iterator[Path]:
    """The files of cases in a folder and below it."""
    for path in visible(folder):
        if path.name in (*METADATA_NAMES, *SUITE_NAMES) or path.resolve() in skipped:
            continue
        if not path.is_dir():
            if path.suffix.lower() in FORMATS:
                yield path
        elif not path.is_symlink():
            yield from case_files(path, skipped)


def own_files(suite: Suite) -> set[Path]:
    """The suite's other files, which hold no cases even where they lie among them."""
    recorded = [agent.recorded for agent in [suite.agent, *suite.agents.values()] if agent]
    names = [suite.path.name, suite.baselines, suite.reports, suite.prompts, *recorded]
    return {(suite.folder / name).resolve() for name in [*names, labels_path(suite).name] if name}


def labels_path(suite: Suite) -> Path:
    """Where reviewers' labels of the checks' verdicts are kept."""
    name = suite.runs.name
    return suite.folder / ("labelled.jsonl" if name == "goldgate" else f"{name}.labelled.jsonl")
