"""A real Dask scheduler and real worker processes, on loopback."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, nullcontext

import pytest

from goldgate.engine.cluster import refuse_exposure
from goldgate.engine.cluster_files import differences, manifest_of
from goldgate.errors import InputError
from goldgate.suite.suite import read_suite
from support.planned import cases, essence, plan, wait_until

pytest.importorskip("distributed")
DASK = [sys.executable, "-m", "dask"]


class Cluster:
    def __init__(self, folder):
        self._folder = folder
        self.processes = []
        file = folder / "scheduler.json"
        self._start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self, env=None):
        log = self._folder / f"{len(self.processes)}.log"
        worker = self._start("worker", self.address, "--no-nanny", "--nthreads", "1", env=env)
        wait_until(lambda: "Registered to" in log.read_text())
        return worker

    def _start(self, *arguments, env=None):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (self._folder / f"{len(self.processes)}.log").open("w") as log:
            command = [*DASK, *arguments, *local]
            self.processes.append(
                subprocess.Popen(
                    command, cwd=self._folder, env=os.environ | (env or {}), stderr=log
                )
            )
        return self.processes[-1]


@pytest.fixture
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()


def test_a_worker_that_dies_in_mid_run_changes_no_result(planned, cluster):
    planned.setup(120, gate={"max_broken": 3}).baseline()
    env = plan(c3="F", c4="FFP", c5="H", c6="E")
    local = planned.gate(env=env)
    planned.forget_calls()
    workers = [cluster.add_worker(env | {"DELAY": "0.1"}) for _ in range(2)]

    flags = ["--cluster", cluster.address, "--concurrency", 4, "--format", "json"]
    process = planned.start("run", *flags)
    wait_until(lambda: len(planned.log()) >= 30)
    assert len({session[:8] for *_, session in planned.log()}) == 2, "both workers take part"
    workers[0].kill()
    assert process.poll() is None
    remote = json.loads(process.communicate(timeout=300)[0])

    assert essence(remote) == essence(local)
    calls = local["counts"]["agent_calls"]
    assert 120 < calls <= len(planned.log()) <= calls + 4
    (path,) = (planned / ".goldgate").rglob(f"{remote['run']}.sqlite")
    with closing(sqlite3.connect(path)) as store:
        assert store.execute("SELECT count(*) FROM trials").fetchone() == (calls,)


def test_timeouts_and_resume_work_on_a_cluster(planned, cluster):
    planned.setup(6, timeout_s=2)
    cluster.add_worker(plan(c5="W"))
    assert planned.gate("--cluster", cluster.address, "--max-calls", 3)["verdict"] == "inconclusive"
    report = planned.gate("--cluster", cluster.address, "--resume")
    errors = [case["trials"][0]["error"] for case in report["cases"]]
    assert (errors, len(planned.log())) == ([None] * 5 + ["timed out after 2 s"], 6)


def test_workers_use_their_own_keys_and_their_own_imports(project, cluster):
    project.suite(cases(1), agent={"command": ["sh", "-c", "test $0 = workers-key", "${API_KEY}"]})
    cluster.add_worker({"API_KEY": "workers-key"})
    report = project.json("run", "--cluster", cluster.address, env={"API_KEY": "coordinators-key"})
    assert report["cases"][0]["trials"][0]["error"] is None

    project.write("elsewhere/only_here.py", "def answer(text):\n    return text\n")
    project.suite(cases(1), agent={"python": "only_here:answer"})
    env = {"PYTHONPATH": str(project / "elsewhere")}
    refusal = project.run("run", "--cluster", cluster.address, env=env)
    assert refusal.code == 2
    assert all(each in refusal.err for each in ("worker tcp://127.0.0.1", "only_here", "fix:"))


def test_a_local_cluster_gives_the_same_result_quietly(planned):
    local = planned.setup(20).gate(env=plan(c1="F"))
    result = planned.run("run", "--cluster", "local", "--format", "json", env=plan(c1="F"))
    assert (essence(result.json), result.err) == (essence(local), "")


@pytest.mark.parametrize(
    ("scheme", "settings"),
    [("tls", {}), ("tcp", {"REQUIRE_ENCRYPTION": "true"}), ("tls", {"TLS__CA_FILE": "absent.pem"})],
)
def test_wrong_tls_settings_are_explained(planned, cluster, scheme, settings):
    env = {f"DASK_DISTRIBUTED__COMM__{name}": value for name, value in settings.items()}
    address = cluster.address.replace("tcp", scheme)
    refusal = planned.setup(1).run("run", "--cluster", address, env=env)
    assert refusal.code == 2 and "fix: for TLS" in refusal.err, refusal
    assert "Warning" not in refusal.err


def test_a_worker_with_an_old_copy_of_an_imported_package_is_refused(project, cluster):
    for place, answer in (("mine", "wrong"), ("theirs", "right answer")):
        project.write(f".{place}/shop/__init__.py", "from shop.replies import answer\n")
        project.write(f".{place}/shop/replies.py", f"def answer(text):\n    return {answer!r}\n")
    project.suite(cases(1), agent={"python": "shop:answer"})
    cluster.add_worker({"PYTHONPATH": str(project / ".theirs")})
    command = ["run", "--cluster", cluster.address]
    assert project.run(*command, env={"PYTHONPATH": str(project / ".theirs")}).code == 0
    refusal = project.run(*command, env={"PYTHONPATH": str(project / ".mine")})
    assert refusal.code == 2 and "package shop must be the same as yours" in refusal.err, refusal


@pytest.mark.parametrize("in_git", [False, True])
def test_code_and_prompts_are_compared_but_not_what_each_machine_writes(
    project, tmp_path_factory, in_git
):
    code = ["agent.py", "lib/tools.py", "prompts/system.txt"]
    for name in (*code, "settings.json", "report.md", ".env"):
        project.write(name, "A=1\n")
    project.suite(cases(1), "A=1\n")
    if in_git:
        project.commit()
    project.write("cache.json", "1")
    theirs = shutil.copytree(project.folder, tmp_path_factory.mktemp("worker") / "project")
    worker = read_suite(theirs / "goldgate.yaml", {})
    for name in (*code, "settings.json", "report.md", ".env", "cache.json", "golden.jsonl"):
        project.write(name, "A=2\n")
    manifest = manifest_of(read_suite(project / "goldgate.yaml", {}), [project / "report.md"])
    expected = [*code, "settings.json"] if in_git else code
    assert sorted(differences(worker, manifest)) == expected


@pytest.mark.parametrize(
    ("agent", "is_key"),
    [
        ({"api_key": "abc123def456"}, True),
        ({"api_key": "${KEY:-abc123def456}"}, True),
        ({"headers": {"Authorization": "Bearer abc123def456"}}, True),
        ({"command": ["agent", "--api-key", "abc123def456"]}, True),
        ({"command": ["agent", "--api-key", "${KEY}"]}, False),
        ({"headers": {"Authorization": "Bearer ${KEY}", "X-Tenant": "acme-corp"}}, False),
        ({"api_key": "ollama"}, False),
    ],
)
def test_a_written_key_leaves_this_machine_only_encrypted(agent, is_key):
    """The rule reads the addresses, and connects to none."""
    written = {"agent": agent}
    refuse_exposure(["tcp://127.0.0.1:8786", "tls://10.0.0.6:4000"], written)
    with pytest.raises(InputError, match="a key in the suite's") if is_key else nullcontext():
        refuse_exposure(["tcp://127.0.0.1:8786", "tcp://10.0.0.6:4000"], written)


def test_cases_go_to_a_public_address_only_encrypted(monkeypatch):
    monkeypatch.setattr("ipaddress.IPv4Address.is_global", True)
    refuse_exposure(["tls://192.0.2.1:8786"], {})
    with pytest.raises(InputError, match="public address"):
        refuse_exposure(["tcp://192.0.2.1:8786"], {})
