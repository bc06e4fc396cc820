"""The project that the viewer shows. Nothing else is ever read for a request."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from goldgate.errors import InputError
from goldgate.reports.html_cases import shown
from goldgate.store.queries import open_report
from goldgate.store.results import CaseReport, Report
from goldgate.suite.suite import Suite
from goldgate.system.layout import STATE_FOLDER, RunFolder, run_folders


class Missing(InputError):
    """An address names what the project does not have."""


class Request(Struct, kw_only=True):
    """Every act names a case, and is signed by the person who does it."""

    case: str
    reviewer: str

    def __post_init__(self) -> None:
        self.reviewer = " ".join(self.reviewer.split())
        if not self.reviewer:
            raise ValueError("give your name at the top of the page")


class Done(NamedTuple):
    """This is the result of an act."""

    answer: dict[str, Any]
    undo: Callable[[], object] | None = None
    """This takes the act back. It raises InputError if someone has built on it since."""


@dataclass(frozen=True)
class Project:
    suite_path: Path
    """This is the path as the command gave it."""
    place: RunFolder
    suite: Callable[[], Suite]
    """The suite is read anew for each request, since its user may be editing it."""

    def runs(self) -> dict[str, Path]:
        """Return each run's file by id, oldest first. A link that leaves the store is no run."""
        store = (self.place.project / STATE_FOLDER).resolve()
        files = (file for place in run_folders(self.place.project) for file in place.files())
        inside = (file for file in files if file.resolve().is_relative_to(store))
        return {file.stem: file for file in sorted(inside, key=lambda file: file.stem)}

    def file_of(self, run: str) -> Path:
        file = self.runs().get(run)
        if file is None:
            raise Missing(f"there is no run `{run}`", "it may have been pruned")
        return file

    def history(self, plan: str, last: int, until: str = "~") -> list[Report]:
        """Return the plan's last finished runs up to the one with this id, oldest first."""
        reports: list[Report] = []
        for file in reversed(self.runs().values()):
            if file.parent.name == plan and file.stem <= until and len(reports) < last:
                with suppress(InputError):  # It is damaged, or has not finished.
                    reports.append(self.report_at(file))
        return reports[::-1]

    def report(self, run: str) -> Report:
        return self.report_at(self.file_of(run))

    def report_at(self, file: Path) -> Report:
        place = RunFolder(self.place.project, file.parent.name)
        report = open_report(place, file.stem)
        if report.suite and place == self.place:
            report.suite = str(self.suite_path)  # Its commands are to work from this folder.
        return report


def case_of(report: Report, name: str) -> CaseReport:
    """Return the case whose id a page shows as `name`."""
    for case in report.cases:
        if shown(case.id) == name:
            return case
    raise Missing(f"run {report.run} has no case `{name}`")
