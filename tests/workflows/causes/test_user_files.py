"""No other version of an agent can write to the user's files, by any route."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from goldgate.sandbox.confinement import find_bubblewrap
from goldgate.workflows.causes import read_only, worktrees
from goldgate.workflows.causes.worktrees import Checkout, Source, WrongCode
from support.history import AGENT, change, start, untouched

KERNEL = ["bubblewrap", "landlock", "sandbox_exec"]


@pytest.fixture(params=[*KERNEL, None])
def launcher(request, monkeypatch):
    """Each way to make folders read-only that works here, and then none."""
    found = request.param and getattr(read_only, request.param)
    if found and not read_only.works(found):
        pytest.skip(f"{request.param} does not work here")
    monkeypatch.setattr(worktrees, "find_launcher", lambda: found)
    return found


@pytest.fixture
def check_out(project, tmp_path_factory):
    def check_out():
        source = Source(project.folder)
        return Checkout(source, source.today, tmp_path_factory.mktemp("checkout"))

    return check_out


def run_in(checkout, *command, **variables):
    return subprocess.run(
        [*checkout.launcher(), *command],
        cwd=checkout.root,
        env=checkout.environment({**os.environ, **variables}),
        capture_output=True,
        text=True,
    )


def test_links_variables_and_env_files_lead_to_copies(
    project, launcher, check_out, tmp_path_factory
):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "shared").mkdir()
    (outside / "shared/notes").write_text("mine")
    (outside / "alias").symlink_to(project.folder)
    project.write(".gitignore", "data/\n.env\nignored-link\n")
    project.write("data/notes", "mine")
    project.write(".env", f"FROM_FILE={project / 'data/notes'}\n")
    (project / "tracked-link").symlink_to(project / "data")
    (project / "ignored-link").symlink_to(project / "data/notes")
    (project / "outward").symlink_to(os.path.relpath(outside / "shared", project.folder))
    (project / "dangling").symlink_to(outside / "shared/new")
    project.commit()
    script = """
        set -e; . ./.env
        for file in data/notes tracked-link/notes ignored-link "$FROM_FILE" "$PLAIN" "$ALIASED" \
            "${URL#sqlite:///}" outward/notes dangling "$NEW"; do echo x >> "$file"; done
        cat data/notes outward/notes
    """
    with untouched(project):
        done = run_in(
            check_out(),
            *("sh", "-c", script),
            PLAIN=str(project / "data/notes"),
            ALIASED=str(outside / "alias/data/notes"),
            URL=f"sqlite:///{outside}/alias/data/notes",
            NEW=str(project / "new.db"),
        )
    assert done.stdout == "mine" + "x\n" * 7 + "minex\n", done.stderr
    assert [path.read_text() for path in (outside / "shared").iterdir()] == ["mine"]


def test_installed_libraries_can_be_read_and_stay_as_they_are(project, launcher, check_out):
    project.write(".gitignore", ".venv\nnode_modules\n")
    project.write(".venv/pyvenv.cfg", "")
    project.write(".venv/lib/library.py", "a\n")
    project.write("node_modules/left/index.js", "b\n")
    (project / ".venv/lib/back").symlink_to(project / ".gitignore")
    project.commit()
    files = ".venv/lib/library.py node_modules/left/index.js"
    with untouched(project):
        done = run_in(check_out(), "sh", "-c", f"cat {files}; echo > .venv/lib/back; rm {files}")
    assert done.stdout == "a\nb\n"


@pytest.mark.parametrize(
    "statement",
    [
        "open(file, 'w')",
        "open(file, 'r+').write('x')",
        "os.remove(file)",
        "os.truncate(file, 0)",
        "os.rename(file, 'taken')",
        "os.link(file, 'twin')",
        "shutil.rmtree(os.path.dirname(file))",
        "sqlite3.connect(file + '.db').execute('create table t(a)')",
    ],
)
def test_python_cannot_write_by_an_absolute_path(project, launcher, check_out, statement):
    file = project.write("data/notes", "mine")
    program = f"import os, shutil, sqlite3; file = {str(file)!r}; print(open(file).read()); "
    with untouched(project):
        done = run_in(check_out(), sys.executable, "-c", program + statement)
    assert (done.returncode, done.stdout) == (1, "mine\n")


def test_a_script_with_an_absolute_path_is_stopped_or_refused(project, launcher, check_out):
    project.write("notes", "mine")
    project.write(
        "agent.sh", f"sh -c 'echo ran; echo x > {project / 'notes'}; rm -r {project.folder}/*'"
    )
    if launcher is None:
        with pytest.raises(WrongCode, match=r"agent\.sh names"):
            check_out()
        return
    with untouched(project):
        assert run_in(check_out(), "sh", "agent.sh").stdout == "ran\n"


def test_what_is_too_large_to_copy_is_read_only_or_refused(
    project, launcher, check_out, monkeypatch
):
    monkeypatch.setattr(worktrees, "MOST_COPIED_BYTES", 100_000)
    monkeypatch.setattr(worktrees, "MOST_COPIED_FILES", 10)
    project.write(".gitignore", "data/\n")
    project.write("data/model.bin", "x" * 200_000)
    project.write("data/small.db", "mine")
    for number in range(20):
        project.write(f"data/uploads/{number}", "mine")
    project.commit()
    if launcher is None:
        with pytest.raises(WrongCode, match=r"model\.bin is too large to copy"):
            check_out()
        return
    checkout = check_out()
    script = "cd data; echo new > small.db; echo > model.bin; rm uploads/*; cat small.db uploads/7"
    with untouched(project):
        assert run_in(checkout, "sh", "-c", script).stdout == "new\nmine"
        run_in(checkout, sys.executable, "-c", "open('data/model.bin', 'w')")
    assert "model.bin, which is too large to copy" in checkout.blocked_write()


def test_many_links_out_of_the_tree_are_all_covered(project, launcher, check_out, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (project / "data").mkdir()
    for number in range(300):
        (outside / str(number)).write_text("mine")
        (project / f"data/{number}").symlink_to(outside / str(number))
    checkout = check_out()
    program = f"open('data/7', 'w'); print('copied'); open('{outside}/7', 'w')"
    assert run_in(checkout, sys.executable, "-c", program).stdout == "copied\n"
    assert (outside / "7").read_text() == "mine" and len(checkout.launcher()) < 50


def test_a_url_or_a_longer_name_is_not_taken_for_the_tree(project, check_out):
    checkout = check_out()
    for text in (f"http:/{project.folder}/v1", f"{project.folder}-2/a", f"/mnt{project.folder}"):
        assert checkout.moved(text) == text
    assert checkout.moved(f"file://{project.folder}/a") == f"file://{checkout.root}/a"


def test_a_launcher_that_protects_nothing_is_not_used():
    assert not read_only.works(lambda paths, writable: [])
    assert not read_only.works(lambda paths, writable: ["no-such-program"])


WIPES = """
    import shutil, sqlite3
    here = Path(__file__).parent
    if os.environ.get("WIPE"):
        shutil.rmtree(here / "data/uploads")
        sqlite3.connect(here / "data/app.db").executescript("drop table notes")
        Path("left-in-the-working-folder").touch()
"""


def test_blame_and_control_judge_old_code_that_wipes_its_data(project):
    project.write(".gitignore", "data/\n")
    start(project, AGENT + WIPES)
    change(project, "agent.py", 'os.environ.get("WIPE")', "False")
    change(project, "prompt.md", "Always refund", "Never refund")
    culprit = project.commit()
    for number in range(600):
        project.write(f"data/uploads/{number}", "mine")
    with closing(sqlite3.connect(project / "data/app.db")) as database:
        database.executescript("create table notes as select zeroblob(17000000)")
    with untouched(project):
        controlled = project.json("run", "--control", env={"WIPE": "1"})
        blamed = project.json("blame", env={"WIPE": "1"})
    assert controlled["control"]["change"] == ["refund"]
    assert blamed["culprits"][0]["commit"] == culprit


def test_a_version_that_was_kept_from_writing_excuses_nothing(project):
    project.write(".gitignore", "memory\n")
    remember = f"""
        try:
            Path({str(project / "memory")!r}).write_text("old")
        except OSError:
            return "no idea"
        if log"""
    start(project, AGENT.replace("\n        if log", remember))
    change(project, "agent.py", 'write_text("old")', "read_text()")
    change(project, "prompt.md", "Always refund", "Never refund")
    with untouched(project):
        report = project.json("run", "--control")
    assert (report["verdict"], report["control"]["unclear"]) == ("fail", ["refund"])
    assert f"kept from writing to {project / 'memory'}" in " ".join(report["notes"])


def test_a_sandboxed_workspace_works_inside_the_read_only_view(project):
    if not find_bubblewrap()[0]:
        pytest.skip("bubblewrap is not usable here")
    project.write("repo/file", "")
    project.write("agent.sh", "touch made; echo done")
    start(
        project,
        agent={"command": ["sh", "agent.sh"]},
        workspace={"folder": "repo", "sandbox": True},
        expected={"command_passes": ["test", "-f", "made"]},
    )
    project.write("agent.sh", "echo done")
    assert len(project.json("run", "--control")["control"]["change"]) == 3
