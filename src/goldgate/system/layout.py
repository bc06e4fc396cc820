"""The layout of `.goldgate/`, where goldgate keeps whatever is not to be committed."""

from pathlib import Path
from typing import NamedTuple

STATE_FOLDER = ".goldgate"


def state_folder(project: Path) -> Path:
    """The project's `.goldgate/`, made ready for writing: it exists, and git ignores it."""
    folder = project / STATE_FOLDER
    ignore = folder / ".gitignore"
    if not ignore.exists() or not ignore.stat().st_size:  # A full disk leaves it empty.
        folder.mkdir(parents=True, exist_ok=True)
        ignore.write_text("*\n")
    return folder


class RunFolder(NamedTuple):
    """Where one plan's runs are kept: `.goldgate/NAME/RUN.sqlite`."""

    project: Path
    name: str

    @property
    def path(self) -> Path:
        return self.project / STATE_FOLDER / self.name

    def files(self) -> list[Path]:
        """The runs, oldest first."""
        return sorted(self.path.glob("*.sqlite"))


def run_folders(project: Path) -> list[RunFolder]:
    """Every plan that has a run in this project."""
    names = {file.parent.name for file in (project / STATE_FOLDER).glob("*/*.sqlite")}
    return [RunFolder(project, name) for name in sorted(names)]
