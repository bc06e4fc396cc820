"""Installing as a user does: into a new environment, outside the checkout."""

import shutil
import subprocess
import sys

import pytest

from support.history import change, record_baseline, unrelated_commits
from support.project import REPOSITORY, Project
from support.viewer import served

SOURCE = REPOSITORY / "src"


@pytest.fixture(scope="module", autouse=True)
def outside_the_checkout():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield


def run(*command, cwd=None, code=0):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def install(folder, *arguments):
    run(sys.executable, "-m", "venv", "--without-pip", folder / "env")
    pip = [sys.executable, "-m", "pip", "--python", folder / "env/bin/python"]
    run(
        *pip, "install", "--quiet", "--no-compile", "-c", REPOSITORY / "constraints.txt", *arguments
    )
    return folder / "env/bin/goldgate"


def packages_of(goldgate):
    (packages,) = goldgate.parents[1].glob("lib/python*/site-packages")
    return packages


def start_blame_and_view(goldgate, folder):
    folder.mkdir()
    project = Project(folder, [goldgate])
    run(goldgate, "init", cwd=folder)
    assert project.json("run", "-o", folder.parent / "report.html")["counts"]["passed"] == 4
    assert "<style" in (folder.parent / "report.html").read_text(encoding="utf-8")

    record_baseline(project)
    change(project, "agent.py", "RETURN_DAYS = 30", "RETURN_DAYS = 14")
    culprit = project.commit()
    unrelated_commits(project, 2)
    assert project.json("run")["verdict"] == "fail"
    blamed = run(goldgate, "blame", cwd=folder)
    assert culprit[:7] in blamed and "agent.py:5" in blamed

    with served(project) as viewer:
        status, page = viewer.request(viewer.path("/run", id=project.json("report")["run"]))
    assert status == 200 and "last-day" in page


def replay_and_accept(goldgate, folder):
    shutil.copytree(REPOSITORY / "examples/replay", folder, ignore=shutil.ignore_patterns(".*"))
    project = Project(folder, [goldgate])
    report = project.json("run")
    assert (report["verdict"], report["replay"]["untouched"]) == ("pass", 4)

    project.write("goldgate.yaml", (folder / "goldgate.yaml").read_text() + "gate: {max_broken: 1}")
    assert project.json("run")["verdict"] == "inconclusive"
    run(goldgate, "accept", cwd=folder)
    assert project.json("run")["verdict"] == "pass"


def gate_tests(goldgate, folder):
    project = Project(folder, [goldgate])
    project.write("agent.py", "ANSWER = 'yes'")
    project.write(
        "tests/test_agent.py", "import agent\ndef test_it(): assert agent.ANSWER == 'yes'"
    )
    run(goldgate, "init", "--tests", "tests", cwd=folder)
    run(goldgate, "baseline", "update", cwd=folder)
    project.write("agent.py", "ANSWER = 'no'")
    assert project.json("run")["baseline"]["broken"] == ["tests/test_agent.py::test_it"]


def use_it(goldgate, folder):
    start_blame_and_view(goldgate, folder / "started")
    replay_and_accept(goldgate, folder / "replayed")
    gate_tests(goldgate, folder / "tested")


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    # By way of the source archive, so that this is checked too.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, REPOSITORY)
    return install(folder, next(folder.glob("*.whl")), "pytest")


def test_it_works_from_a_wheel(from_wheel, tmp_path):
    use_it(from_wheel, tmp_path)


def test_the_wheel_has_every_template_and_asset_and_nothing_heavy(from_wheel):
    packages = packages_of(from_wheel)
    files = [f for f in SOURCE.rglob("*") if f.is_file() and "__pycache__" not in f.parts]
    assert [file for file in files if not (packages / file.relative_to(SOURCE)).exists()] == []
    installed = {path.name for path in packages.iterdir()}
    assert installed.isdisjoint({"distributed", "matplotlib", "pandas", "sklearn", "torch"})


def test_each_missing_extra_gives_its_install_command(from_wheel, tmp_path):
    run(from_wheel, "init", cwd=tmp_path)
    issues = REPOSITORY / "examples/bench/issues.csv"
    for extra, arguments in {
        "semantic": ["run", "--set", "expected.similar=yes"],
        "cluster": ["run", "--cluster", "local"],
        "bench": ["bench", "triage", issues, "--baselines-only"],
    }.items():
        assert f"[{extra}]'" in run(from_wheel, *arguments, cwd=tmp_path, code=2)
    assert "bench" in run(from_wheel, "--help")


def test_it_works_from_a_git_url(from_wheel, tmp_path):
    if not (REPOSITORY / ".git").exists():
        pytest.skip("this is no git checkout")
    goldgate = install(tmp_path, "--no-deps", f"git+{REPOSITORY.as_uri()}")
    # The libraries are the wheel's. They come later on the path than this copy of goldgate.
    (packages_of(goldgate) / "libraries.pth").write_text(str(packages_of(from_wheel)))
    use_it(goldgate, tmp_path)
