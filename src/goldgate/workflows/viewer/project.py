"""The project that the viewer shows. Nothing else is ever read for a request."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from goldgate.errors import InputError
from goldgate.reports.html_cases import shown
from goldgate.store.queries import open_report
from goldgate.store.results import CaseReport, Report
from goldgate.suite.suite import Suite
from goldgate.system.layout import STATE_FOLDER, RunFolder, run_folders


class Missing(InputError):
    """An address names what the project does not have."""


@dataclass(frozen=True)
class Project:
    suite_path: Path
    """As the command named it."""
    place: RunFolder
    suite: Callable[[], Suite]
    """It is read anew for each request, since its user may be editing it."""

    def runs(self) -> dict[str, Path]:
        """By id, the file of each run, oldest first. A link that leaves the store is no run."""
        store = (self.place.project / STATE_FOLDER).resolve()
        files = (file for place in run_folders(self.place.project) for file in place.files())
        inside = (file for file in files if file.resolve().is_relative_to(store))
        return {file.stem: file for file in sorted(inside, key=lambda file: file.stem)}

    def file_of(self, run: str) -> Path:
        if not (file := self.runs().get(run)):
            raise Missing(f"there is no run `{run}`", "it may have been pruned")
        return file

    def history(self, plan: str, last: int, until: str = "~") -> list[Report]:
        """The plan's last finished runs up to the one with this id, oldest first."""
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
    """`name` is the case's id as a page shows it."""
    if not (case := next((each for each in report.cases if shown(each.id) == name), None)):
        raise Missing(f"run {report.run} has no case `{name}`")
    return case
