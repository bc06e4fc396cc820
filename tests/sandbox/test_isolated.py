"""A Python that is started with -I, -E or -S is redirected to the copy like any other."""

import asyncio
import shlex
import subprocess
import sys

import pytest

from goldgate.sandbox import redirect
from goldgate.sandbox.confinement import Confinement, find_bubblewrap
from goldgate.sandbox.isolated import with_hooks
from goldgate.sandbox.shell import Shell

PYTHON = sys.executable
QUOTED = shlex.quote(PYTHON)
DESCRIBE = """
import os, sys
def annotated(x: int): ...
own_folder = os.path.abspath(sys.path[0]) == os.getcwd()
print(__name__, sys.argv[1:], sys.flags, sys.warnoptions, own_folder, annotated.__annotations__)
sys.exit(7)
"""


@pytest.fixture
def copy(tmp_path):
    """Return a copy whose `show.py` imports from the original by its absolute path."""
    original, copy = tmp_path / "original", tmp_path / "copy"
    for folder in (original, copy):
        folder.mkdir()
        (folder / "place.py").write_text(f"print({folder.name!r})")
    show = f"import sys; sys.path.insert(0, {str(original)!r}); import place"
    scripts = {
        "show.py": show,
        "tool": f"#!{PYTHON} -E\n{show}",
        "run.sh": f'#!/usr/bin/env bash\ncd "$(dirname "${{BASH_SOURCE[0]}}")"\n{QUOTED} -I "$1"',
    }
    for name, text in scripts.items():
        (copy / name).write_text(text)
        (copy / name).chmod(0o755)
    redirect.write_hooks(tmp_path / "hooks", original, copy, changed=[original / "place.py"])
    return copy


def run(command, copy, shell=None, input=b""):
    shell = shell or Shell(None)
    return asyncio.run(shell.run(command, copy, 60, input=input, hooks=copy.parent / "hooks"))


@pytest.mark.parametrize(
    "command",
    [
        [PYTHON, "-I", "show.py"],
        [PYTHON, "-W", "error", "-uSm", "show"],
        ["env", "A=1", PYTHON, "-E", "-c", "import show"],
        ["./tool"],
        ["bash", "-euo", "pipefail", "-c", f"true && A=1 {QUOTED} -I - < show.py"],
        ["sh", "-c", f'PYTHON={QUOTED}; echo "$("$PYTHON" -I show.py)"'],
        ["sh", "-c", f"true <<A\nA\nsh <<B\n{QUOTED} -I show.py\nB"],
        ["./run.sh", "show.py"],
        [PYTHON, "-c", "import subprocess, sys; subprocess.run([sys.executable, '-I', 'show.py'])"],
    ],
)
def test_an_isolated_python_imports_from_the_copy(copy, command):
    result = run(command, copy)
    assert (result.output, result.errors) == ("copy\n", "")


@pytest.mark.parametrize(
    "arguments",
    [
        ["-I", "describe.py", "-S", "a b"],
        ["-EsWignore", "-m", "describe", "-c"],
        ["-S", f"-c{DESCRIBE}", "x"],
        ["-E"],
        ["-I", "--version"],
    ],
)
def test_the_program_sees_the_options_and_arguments_that_it_was_given(copy, arguments):
    (copy / "describe.py").write_text(DESCRIBE)
    command = [PYTHON, *arguments]
    plain = subprocess.run(
        command, cwd=copy, env={"LANG": "C.UTF-8"}, input=DESCRIBE, text=True, capture_output=True
    )
    result = run(command, copy, input=DESCRIBE.encode())
    assert (result.exit_code, result.output) == (plain.returncode, plain.stdout)


@pytest.mark.parametrize(
    "command",
    [
        ["python", "-m", "pytest", "-E", "prod"],
        ["docker", "run", "image", "python", "-I", "a.py"],
        ["sh", "-c", "exec docker run image \\\n python -I a.py"],
        ["sh", "-c", "echo 'first; python -I a.py'"],
        ["sh", "-c", "cat > run.sh <<'END'\npython -I a.py\nEND"],
    ],
)
def test_other_commands_stay_as_they_are(command):
    assert with_hooks(command, ".", "hooks") == command


def test_a_sandbox_can_neither_change_the_hooks_nor_be_handed_a_script_of_the_host(copy):
    program, _ = find_bubblewrap()
    if not program:
        pytest.skip("bubblewrap is not usable here")
    shell = Shell(Confinement(program))
    (copy.parent / "private.sh").write_text("echo private; python -I a.py")
    (copy / "link.sh").symlink_to(copy.parent / "private.sh")
    assert run(["sh", "link.sh"], copy, shell).output == ""
    edit = run(["sh", "-c", 'echo >> "$PYTHONPATH/sitecustomize.py"'], copy, shell)
    assert "Read-only" in edit.errors
