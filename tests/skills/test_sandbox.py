"""Each way out of the sandbox is closed. All targets are folders and listeners made here."""

import asyncio
import os
import random
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from goldgate.sandbox import changes
from goldgate.sandbox.changes import MAX_DIFF_CHARACTERS, find_changes
from goldgate.sandbox.confinement import Confinement, needed_to_run
from goldgate.sandbox.copies import Original
from goldgate.sandbox.files import StartingFile
from goldgate.sandbox.shell import Shell
from goldgate.skills.config import SkillSettings
from goldgate.skills.tools import Toolbox
from support.skill_project import needs_bubblewrap

START = {
    "app.py": StartingFile(b"one\ntwo\n"),
    "run.sh": StartingFile(b"#!/bin/sh\necho ran", True),
}
SECRET = "kept outside"


@pytest.fixture
def workspace():
    with Original(START).copy() as made:
        yield made


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "secret.txt").write_text(SECRET)
    return tmp_path


def confined(**options):
    return Shell(Confinement(shutil.which("bwrap"), **options))


def call(workspace, tool, arguments, shell=None, **settings):
    toolbox = Toolbox(workspace, shell or confined(), SkillSettings(**settings))
    return asyncio.run(toolbox.call(tool, arguments, 600))


def sh(workspace, command, shell=None, **settings):
    return call(workspace, "run_shell_command", {"command": command}, shell, **settings)


@pytest.mark.parametrize("way", ["dots", "absolute", "mount", "file link", "folder link"])
def test_file_tools_cannot_leave(workspace, outside, way):
    (workspace.folder / "file").symlink_to(outside / "secret.txt")
    (workspace.folder / "folder").symlink_to(outside)
    relative = os.path.relpath(outside / "secret.txt", workspace.folder)
    path = {
        "dots": relative,
        "absolute": str(outside / "secret.txt"),
        "mount": f"/project/{relative}",
        "file link": "file",
        "folder link": "folder/secret.txt",
    }[way]
    assert "is outside the project" in call(workspace, "read_file", {"path": path})
    assert "is outside the project" in call(workspace, "write_file", {"path": path, "content": "x"})
    assert (outside / "secret.txt").read_text() == SECRET


def test_a_dangling_link_or_a_sibling_with_the_same_prefix_gets_no_file(workspace, outside):
    (workspace.folder / "link").symlink_to(outside / "new.txt")
    for path in ("link", "../project-2/new.txt"):
        assert call(workspace, "write_file", {"path": path, "content": "x"}).startswith("Error")
    assert not (outside / "new.txt").exists()
    assert list(workspace.folder.parent.iterdir()) == [workspace.folder]


def test_a_link_that_appears_after_the_check_is_refused(workspace, outside, monkeypatch):
    (workspace.folder / "folder").symlink_to(outside)
    monkeypatch.setattr(os.path, "realpath", os.path.abspath)  # The check sees no link yet.
    assert call(workspace, "read_file", {"path": "folder/secret.txt"}).startswith("Error")


def test_paths_and_links_that_stay_inside_work(workspace):
    (workspace.folder / "alias").symlink_to("app.py")
    for path in ("alias", "/project/app.py", "./lib/../app.py"):
        assert call(workspace, "read_file", {"path": path}) == "one\ntwo\n"
    call(workspace, "write_file", {"path": "a/b/é.txt", "content": "é"})
    assert (workspace.folder / "a/b/é.txt").read_bytes() == "é".encode()


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("read_file", {"path": "absent"}, "absent: No such file"),
        ("read_file", {"path": "pipe"}, "Not a regular file"),
        ("read_file", {"path": "."}, "Not a regular file"),
        ("read_file", {"path": "a\0b"}, "bad path"),
        ("write_file", {"path": "app.py/x", "content": ""}, "Not a directory"),
        ("write_file", {"path": "a"}, "needs `content`"),
        ("write_file", '{"path": ', "not a JSON object"),
        ("delete_file", {}, "no tool `delete_file`"),
        ("run_shell_command", {"command": " "}, "empty"),
    ],
)
def test_a_wrong_call_is_an_observation(workspace, tool, arguments, said):
    os.mkfifo(workspace.folder / "pipe")
    observation = call(workspace, tool, arguments)
    assert observation.startswith("Error: ") and said in observation


@needs_bubblewrap
def test_commands_work_in_a_clean_repository(workspace):
    assert sh(workspace, "./run.sh; git status --short; git log --format=%s; pwd; exit 3") == (
        "Exit status: 3\nOutput:\nran\nStart\n/project"
    )


@needs_bubblewrap
def test_commands_see_no_host_files_home_or_environment(workspace, outside, home, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", SECRET)
    (home / "note").write_text(SECRET)
    for command in (
        f"cat {outside}/secret.txt",
        f"cat {home}/note ~/note",
        "env; cat /proc/1/environ",
    ):
        observation = sh(workspace, command)
        assert observation.startswith("Exit status") and SECRET not in observation
    assert SECRET in sh(workspace, f"cat {outside}/secret.txt", Shell(None))
    sh(workspace, f"echo x > {outside}/secret.txt; echo x > ../escaped")
    assert (outside / "secret.txt").read_text() == SECRET
    assert list(workspace.folder.parent.iterdir()) == [workspace.folder]


@needs_bubblewrap
def test_commands_have_no_capabilities(workspace):
    assert "CapEff:\t0000000000000000" in sh(workspace, "cat /proc/self/status")


@needs_bubblewrap
def test_a_shown_folder_is_read_only_and_the_project_in_it_is_covered(workspace, outside):
    (outside / "mine").mkdir()
    (outside / "mine" / "criteria.json").write_text("the rubric")
    shell = confined(shown=[outside], hidden=[outside / "mine"])
    said = sh(workspace, f"cd {outside}; cat secret.txt mine/criteria.json; touch new", shell)
    assert SECRET in said and "the rubric" not in said and "Read-only" in said


@needs_bubblewrap
@pytest.mark.parametrize("network", [False, True])
def test_commands_have_no_network(workspace, network):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket; socket.create_connection({listener.getsockname()})"
        shell = confined(
            shown=needed_to_run(Path(sys.executable), workspace.folder), network=network
        )
        said = sh(workspace, f'{sys.executable} -S -c "{code}"', shell)
    assert said == "Exit status: 0" if network else "ConnectionRefusedError" in said


@pytest.mark.parametrize("on_host", [pytest.param(False, marks=needs_bubblewrap), True])
def test_commands_are_limited_in_time_and_output(workspace, on_host):
    shell = Shell(None) if on_host else confined()
    assert "ran for over 0.2 s" in sh(workspace, "sleep 600", shell, max_execution_time=0.2)
    flood = sh(workspace, "yes", shell, max_execution_time=600)
    assert "printed over 16 MiB" in flood and len(flood) < 20_000
    long = sh(workspace, "seq 100000", shell)
    assert "Output:\n1\n2\n" in long and "bytes are not shown" in long and long.endswith("100000")


@needs_bubblewrap
def test_nothing_outlives_a_command(workspace):
    os.mkfifo(workspace.folder / "alive")
    reader = os.open(workspace.folder / "alive", os.O_RDONLY | os.O_NONBLOCK)
    assert sh(workspace, "exec 3>alive; setsid sleep 600 &") == "Exit status: 0"
    os.set_blocking(reader, True)
    with os.fdopen(reader) as pipe:
        assert pipe.read() == ""  # The end comes only once `sleep` is dead.


def test_host_execution_passes_no_variables(workspace, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", SECRET)
    said = sh(workspace, "env", Shell(None))
    assert "PATH=" in said and SECRET not in said


@pytest.mark.parametrize(
    "command",
    ["touch x", "echo; touch x", "echo\ntouch x", "echo $(touch x)", 'echo "`touch x`"', "./echo",
     "echo > x", "echo a | touch x", "echo --force"],
)  # fmt: skip
def test_only_allowed_commands_run(workspace, command):
    limits = {"allowed_commands": ["echo"], "command_argument_constraints": {"echo": ["--force"]}}
    said = sh(workspace, command, Shell(None), **limits)
    assert said.startswith("Error") or said.endswith("`touch x`")
    assert not (workspace.folder / "x").exists()
    assert sh(workspace, "echo 'a;b'", Shell(None), **limits).endswith("a;b")


def test_git_settings_that_the_agent_writes_never_run(outside):
    marker = outside / "ran"
    with Original(START).copy() as workspace:
        config = f'[core]\nfsmonitor = touch {marker}\n[filter "x"]\nclean = touch {marker}\n'
        workspace.write(".git/config", config.encode())
        workspace.write(".git/hooks/post-index-change", f"#!/bin/sh\ntouch {marker}".encode())
        (workspace.folder / ".git/hooks/post-index-change").chmod(0o755)
        workspace.write(".gitattributes", b"* filter=x -diff\n")
        workspace.write(".gitignore", b"new.py\n")
        workspace.write("new.py", b"hidden work\n")
        assert "+hidden work" in find_changes(START, workspace.folder).diff
        assert not marker.exists()
        subprocess.run(["git", "add", "-A"], cwd=workspace.folder, capture_output=True)
        assert marker.exists(), "the files above would run under git, or this test shows nothing"


def test_the_diff_has_new_edited_and_deleted_files_and_follows_no_link(workspace, outside):
    workspace.write("app.py", b"one\nthree\n")
    workspace.write("lib/new.py", b"fresh")
    workspace.write("lib/__pycache__/new.pyc", b"\0")
    workspace.write("logo.png", b"\0\1")
    (workspace.folder / "run.sh").unlink()
    (workspace.folder / "file").symlink_to(outside / "secret.txt")
    (workspace.folder / "folder").symlink_to(outside)
    os.mkfifo(workspace.folder / "pipe")
    files, diff = find_changes(START, workspace.folder)
    assert files == ["app.py", "file", "folder", "lib/new.py", "logo.png", "pipe", "run.sh"]
    assert "-two\n+three\n" in diff and "--- /dev/null\n+++ b/lib/new.py" in diff
    assert "+fresh" in diff and "-echo ran" in diff and SECRET not in diff


@pytest.mark.parametrize("window", [20_000, 8])
def test_git_can_apply_the_diff_to_get_the_agents_files(tmp_path, monkeypatch, window):
    monkeypatch.setattr(changes, "_MOST_ALIGNED_LINES", window)
    chance = random.Random(1)
    start, wanted = {}, {}
    for folder in ("before", "after"):
        (tmp_path / folder).mkdir()
    for name in map(str, range(100)):
        old = [f"{chance.randrange(30)}\n" for _ in range(chance.randrange(1, 60))]
        new = list(old)
        for _ in range(chance.randrange(4)):
            at = chance.randrange(len(new) + 1)
            new[at : at + chance.randrange(9)] = ["new\n"] * chance.randrange(1, 9)
        start[name], wanted[name] = StartingFile("".join(old).encode()), "".join(new)
        (tmp_path / "before" / name).write_bytes(start[name].content)
        (tmp_path / "after" / name).write_text(wanted[name])
    diff = find_changes(start, tmp_path / "after").diff
    subprocess.run(["git", "apply"], cwd=tmp_path / "before", input=diff.encode(), check=True)
    assert {name: (tmp_path / "before" / name).read_text() for name in wanted} == wanted


def test_a_line_that_is_added_to_a_long_file_is_the_whole_diff(tmp_path):
    lines = "".join(f"{number}\n" for number in range(50_000))
    (tmp_path / "long").write_text(f"first\n{lines}")
    diff = find_changes({"long": StartingFile(lines.encode())}, tmp_path).diff
    assert diff.endswith("+++ b/long\n@@ -1,3 +1,4 @@\n+first\n 0\n 1\n 2\n")


def test_a_huge_file_does_not_crowd_out_the_rest(workspace):
    workspace.write("a.log", b"noise\n" * 50_000)
    workspace.write("z.py", b"the work\n")
    diff = find_changes(START, workspace.folder).diff
    assert "+the work" in diff and "not shown" in diff and len(diff) < MAX_DIFF_CHARACTERS + 100


def test_clean_up_survives_errors_locks_and_depth_and_follows_no_link(outside, temporary):
    (outside / "secret.txt").chmod(0o400)
    with pytest.raises(KeyboardInterrupt), Original(START).copy() as workspace:
        workspace.write("locked/file", b"")
        (workspace.folder / "locked/link").symlink_to(outside / "secret.txt")
        (workspace.folder / "locked").chmod(0)
        subprocess.run(["mkdir", "-p", "d/" * 1500], cwd=workspace.folder, check=True)
        find_changes(START, workspace.folder)
        raise KeyboardInterrupt
    assert not any(temporary.iterdir())
    assert (outside / "secret.txt").stat().st_mode & 0o777 == 0o400
