"""What goldgate makes of submodules, and of a repository that git does not trust."""

import pytest

from goldgate.system import processes
from goldgate.system.git import inspect_work_tree
from goldgate.workflows.causes.worktrees import Checkout, Source
from support.history import AGENT, PROMPT, TOPICS, case, change, record_baseline, start
from support.project import Project


@pytest.fixture
def library(project, tmp_path_factory):
    """The project's submodule `lib`, which holds the prompt."""
    origin = Project(tmp_path_factory.mktemp("library"))
    origin.write("prompt.md", PROMPT)
    origin.write("other.md", "")
    origin.write(".gitignore", "data\n")
    origin.commit()
    source = AGENT.replace('with_name("prompt.md")', 'parent.joinpath("lib/prompt.md")')
    project.suite([case(topic) for topic in TOPICS], source).commit()
    allowed = ("-c", "protocol.file.allow=always")
    project.git(*allowed, "submodule", "add", "-q", str(origin.folder), "lib")
    return Project(project / "lib")


def test_an_edit_in_a_submodule_bars_a_resume_and_is_found_by_blame(project, library):
    record_baseline(project)
    library.write("prompt.md", PROMPT + "- Be kind.\n")
    assert project.run("run").code == 0
    change(library, "prompt.md", "Always refund", "Never refund")
    resumed = project.run("run", "--resume")
    assert resumed.code == 2 and "lib/prompt.md" in resumed.err
    assert project.run("run").code == 1
    (culprit,) = project.json("blame")["culprits"]
    assert [(hunk["file"], hunk["line"]) for hunk in culprit["hunks"]] == [("lib/prompt.md", 2)]


def test_a_submodules_commits_edits_and_data_are_part_of_today(project, library, tmp_path_factory):
    project.commit()
    project.git("config", "submodule.lib.ignore", "all")
    library.write("prompt.md", "committed")
    library.commit()
    (library / "other.md").unlink()
    library.write("new.md", "new")
    library.write("data", "ignored")
    tree = inspect_work_tree(project.folder, [])
    assert {path.name for path in tree.modified} == {"lib", "prompt.md", "other.md"}
    assert tree.untracked == [library / "new.md"]
    source = Source(project.folder)
    copy = Checkout(source, source.today, tmp_path_factory.mktemp("checkout")).root / "lib"
    files = {path.name: path.read_text() for path in copy.glob("[!.]*")}
    assert files == {"prompt.md": "committed", "new.md": "new", "data": "ignored"}


def test_a_repository_of_another_user_gets_gits_own_message(project):
    start(project)
    foreign = {
        "GIT_TEST_ASSUME_DIFFERENT_OWNER": "1",
        "GIT_CONFIG_GLOBAL": "/dev/null",
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    assert project.run("run", env=foreign).code == 0
    for command in (["baseline", "update"], ["run", "--baseline", "git:HEAD"]):
        done = project.run(*command, env=foreign)
        assert done.code == 2 and "safe.directory" in done.err and "fetch-depth" not in done.err


def test_a_scratch_folder_needs_no_posix_shell(monkeypatch):
    monkeypatch.setattr(processes, "_SHELL", "/no/such/shell")
    with processes.scratch_folder() as folder:
        (folder / "file").touch()
    assert not folder.exists()
