"""`goldgate report` and `goldgate view` show a stored run again."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread

import click

from goldgate.cli.output import (
    Output,
    results_stream,
    suite_argument,
    verbose_option,
    warn,
    warn_of,
    with_output,
)
from goldgate.engine.suites import read_suite_here
from goldgate.errors import InputError
from goldgate.reports.formats import write_page
from goldgate.reports.page import Page
from goldgate.reports.run_page import Reader, describe_run
from goldgate.store.queries import list_reports, open_report, unfinished_since
from goldgate.store.results import Report
from goldgate.suite.settings import SUITE_NAMES, find_suite
from goldgate.suite.suite import is_python_suite
from goldgate.system.files.text import replacing
from goldgate.system.layout import RunFolder, in_ci, run_folders, state_folder

_run_option = click.option(
    "--run",
    "reference",
    metavar="ID",
    help="A run's id, or a JSON report's path. Default: the latest run.",
)


@click.command()
@suite_argument
@_run_option
@verbose_option
@with_output
def report(suite_path: Path, reference: str | None, verbose: bool, output: Output) -> int:
    """Print or write a run's report again. Exits 0 whatever the verdict was."""
    output.show(_run_page(suite_path, reference, with_trend=output.wants("html")), verbose)
    return 0


@click.command()
@suite_argument
@_run_option
@click.option("--no-open", is_flag=True, help="Only print the page's path or address.")
@click.option("--serve", is_flag=True, help="Serve every stored run, and review, on this machine.")
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="For --serve. Default: a free one."
)
def view(
    suite_path: Path, reference: str | None, no_open: bool, serve: bool, port: int | None
) -> int:
    """Open a run's report in the browser."""
    if serve:
        return _serve(suite_path, reference, port or 0, no_open)
    if port is not None:
        raise click.UsageError("--port goes with --serve")
    page = _run_page(suite_path, reference, with_trend=True)
    # A report from elsewhere may call its run anything, and that must not become a path.
    name = "".join(char for char in page.data.run if char.isalnum() or char == "-")[:60]
    project = runs_of(suite_if_any(suite_path)).project
    path = (state_folder(project) / "pages" / f"{name}.html").resolve()
    with replacing(path) as file:
        write_page(page, "html", file)
    _print(bytes(path))
    if not no_open:
        _open(path.as_uri(), "The page is that one file; open it anywhere.")
    return 0


def _serve(path: Path, reference: str | None, port: int, no_open: bool) -> int:
    from goldgate.workflows.viewer.project import Project
    from goldgate.workflows.viewer.server import serve

    def announce(address: str) -> None:
        _print(address.encode())
        warn(
            "Serving on this machine only. Whoever has the link can review cases. Ctrl-C stops it."
        )
        if not no_open:  # A browser in the terminal returns only when it is closed.
            Thread(target=_open, args=(address, "Open the link yourself."), daemon=True).start()

    if _is_report(path) or (reference and _is_report(Path(reference))):
        raise InputError("--serve shows a project's stored runs", "view a JSON report without it")
    suite = suite_if_any(path)
    place = runs_of(suite)
    if not (is_python_suite(suite) or run_folders(place.project)):
        find_suite(path)  # With no run and no suite, there is nothing to show.
    project = Project(suite, place, partial(read_suite_here, suite, calls_here=False))
    first = open_run(place, reference).run if reference == "latest" else reference
    with suppress(KeyboardInterrupt):
        serve(project, port, first, announce)
    return 0


def _print(line: bytes) -> None:
    stream = results_stream()
    stream.write(line + b"\n")
    stream.flush()


def _open(address: str, advice: str) -> None:
    import webbrowser

    if not webbrowser.open(address):
        warn(f"No browser could be opened here. {advice}")


def suite_if_any(path: Path) -> Path:
    """Return the suite's file, or where it would be. A JSON report can be read in any folder."""
    if _is_report(path):
        path = Path()
    try:
        return path if is_python_suite(path) else find_suite(path)
    except InputError:
        if not path.is_dir():
            raise
        return path / SUITE_NAMES[0]


def runs_of(suite: Path) -> RunFolder:
    """Return where a suite's runs are stored. A suite file is not read for this."""
    if is_python_suite(suite):
        return read_suite_here(suite).runs
    return RunFolder(suite.parent, suite.stem)


def open_run(place: RunFolder, reference: str | None) -> Report:
    """Open a run, and warn if the latest one is asked for and a later one has not finished."""
    run = open_report(place, reference)
    if reference in (None, "latest") and (later := unfinished_since(place, run)):
        warn_of(f"run {later[-1]} has not finished, so this is the earlier run {run.run}")
    return run


def _is_report(path: Path) -> bool:
    return path.suffix.lower() == ".json" and path.is_file()


def _run_page(path: Path, reference: str | None, *, with_trend: bool) -> Page:
    if reference is None and _is_report(path):
        reference = str(path)
    suite = suite_if_any(path) if reference or is_python_suite(path) else find_suite(path)
    place = runs_of(suite)
    run = open_run(place, reference)
    if all(file.stem != run.run for file in place.files()):
        # Another machine's run, or another suite's, has no trend here.
        is_file = reference is not None and Path(reference).is_file()
        return describe_run(run, reader=Reader(reference, has_store=not is_file))
    if run.suite:
        run.suite = str(suite)  # The commands in the report are to work from this folder.
    reader = Reader()
    if in_ci():
        reader = Reader(has_store=False)
    elif any(file.stem > run.run for file in place.files()):
        reader = Reader(run.run)
    history = list_reports([place], None, warn_of) if with_trend else []
    return describe_run(run, history, reader)
