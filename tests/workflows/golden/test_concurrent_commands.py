"""Commands that read or change one golden set at the same time."""

import subprocess
import time
from contextlib import suppress

import pytest

from support.pausing import paused

ADD = ("golden", "add", "--by", "author", "--agent", "plan", "--no-edit", "--input")


def give_time(*processes):
    """Let commands finish, unless they wait for the paused one."""
    deadline = time.monotonic() + 4
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))


def assert_all_succeed(*processes):
    printed = [process.communicate() for process in processes]
    assert [process.returncode for process in processes] == [0] * len(processes), printed


def assert_five_cases(project):
    names = sorted(path.name[:3] for path in (project / "golden/plan/inputs").iterdir())
    assert names == ["001", "002", "003", "004"]
    assert "total_examples: 5" in (project / "golden/metadata.yaml").read_text()


def test_two_people_who_add_at_once_get_two_numbers(folders):
    assert_all_succeed(folders.start(*ADD, "One"), folders.start(*ADD, "Two"))
    assert_five_cases(folders)


def test_no_command_sees_a_case_that_is_half_saved(folders):
    commands = [("run",), ("golden", "validate"), (*ADD, "Two")]
    with paused(folders, "replace", "inputs", *ADD, "One") as adding:
        assert (folders / "golden/plan/cases/003-one.yaml").exists()
        others = [folders.start(*command) for command in commands]
        give_time(*others)
    assert_all_succeed(adding, *others)
    assert_five_cases(folders)


def test_a_case_is_not_saved_between_the_listing_of_its_folders(folders):
    with paused(folders, "iterdir", "outputs", "golden", "coverage") as reading:
        adding = folders.start(*ADD, "One")
        give_time(adding)
    assert_all_succeed(reading, adding)


@pytest.mark.parametrize(
    "change",
    [(*ADD, "One"), ("golden", "review", "--by", "reviewer", "--reject", "ship/001-stage")],
)
def test_validate_does_not_count_the_cases_before_their_metadata_is_saved(folders, change):
    with paused(folders, "replace", "golden", *change) as changing:
        validating = folders.start("golden", "validate")
        give_time(validating)
    assert_all_succeed(changing, validating)


def test_a_run_in_progress_does_not_hold_up_a_new_case(folders):
    with paused(folders, "open", "inputs", "run") as running:
        assert folders.run(*ADD, "One", timeout=120).code == 0
    assert_all_succeed(running)
