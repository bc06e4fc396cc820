"""goldgate keeps whatever is not to be committed in the project's `.goldgate/` folder."""

import os
from pathlib import Path
from typing import NamedTuple

STATE_FOLDER = ".goldgate"


def state_folder(project: Path) -> Path:
    """Make sure that the project's `.goldgate/` exists and that git ignores it, and return it."""
    folder = project / STATE_FOLDER
    ignore = folder / ".gitignore"
    if not ignore.exists() or not ignore.stat().st_size:  # A full disk leaves it empty.
        folder.mkdir(parents=True, exist_ok=True)
        ignore.write_text("*\n")
    return folder


class RunFolder(NamedTuple):
    """One plan's runs are kept in this folder, as `.goldgate/NAME/RUN.sqlite`."""

    project: Path
    name: str

    @property
    def path(self) -> Path:
        return self.project / STATE_FOLDER / self.name

    def files(self) -> list[Path]:
        """Return the runs' files, oldest first."""
        return sorted(self.path.glob("*.sqlite"))


def run_folders(project: Path) -> list[RunFolder]:
    """Return the folder of every plan that has a run in this project."""
    names = {file.parent.name for file in (project / STATE_FOLDER).glob("*/*.sqlite")}
    return [RunFolder(project, name) for name in sorted(names)]


def in_ci() -> bool:
    """Return True on a CI runner, whose `.goldgate/` is not there for its reports' readers."""
    values = [os.environ.get(name, "").lower() for name in ("CI", "TF_BUILD", "JENKINS_URL")]
    return any(value not in ("", "0", "false") for value in values)
