import json
import re
import shutil
import subprocess
import sys

import nbformat
from nbclient import NotebookClient

from support.model_server import Fault
from support.ollama import real_ollama
from support.project import REPOSITORY
from support.tracker import CLASSES, issue_rows, ollama_host, right_answer, write_csv

TRIAGE = ("bench", "triage", "issues.csv", "--strategy", "zero-shot")


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_a_run_gives_json_and_a_report_that_regenerates_byte_for_byte(project, monkeypatch):
    write_csv(project / "issues.csv", [*issue_rows(60), ["APP-99", "Untriaged", "", "", ""]])
    with ollama_host(monkeypatch, "Hm.", right_answer) as server:
        server.digests["tiny:1b"] = "0123abcd"
        first = project.run(
            *TRIAGE, "--model", "tiny:1b", "--n-per-class", 5, "--format", "json", "-o", "a/r.md"
        )
    (project / "issues.csv").unlink()
    again = project.run("bench", "report", "-o", "b/r.md", "-o", "r.html", "-o", "r.json")

    assert (first.code, again.code) == (0, 0), (first, again)
    assert "warning: tiny:1b gave no valid answer" in first.err
    assert first.json["sample"]["class_counts"] == dict.fromkeys(CLASSES, 5)
    (condition,) = first.json["conditions"]
    assert (condition["model"], condition["strategy"]) == ("tiny:1b", "zero-shot")
    assert condition["metrics"].keys() >= {
        *("f1_macro", "f1_per_class", "precision", "recall", "wilcoxon_stat", "p_value", "effect_r")
    }
    assert files_in(project / "a") == files_in(project / "b")
    assert (project / "r.json").read_text(encoding="utf-8") == first.out
    report = (project / "a/r.md").read_text(encoding="utf-8")
    for part in ("H1 holds", "Left out: no priority", "0123abcd", first.json["sample"]["sha256"]):
        assert part in report
    figures = re.findall(r"!\[.*]\((.*)\)", report)
    assert [(project / "a" / name).read_bytes()[1:4] for name in figures] == [b"PNG"] * 2
    assert (project / "r.html").read_text(encoding="utf-8").count("data:image/png") == 2


def test_estimates_are_reviewed_and_checked_against_a_baseline(project, monkeypatch):
    write_csv(project / "issues.csv", issue_rows(40))
    with ollama_host(monkeypatch, {"story_points": 21}):
        result = project.json("bench", "estimation", *TRIAGE[2:], "--model", "tiny")
    assert project.run("bench", "review", "sheet.csv", "--sample", 0).code == 0
    sheet = (project / "sheet.csv").read_text(encoding="utf-8")
    (project / "sheet.csv").write_text(sheet.replace(",21,,", ",21,3,"), encoding="utf-8")
    result["conditions"][0]["metrics"]["mae"] += 0.01
    project.write("baseline.json", json.dumps(result))

    checked = project.run(
        "bench", "report", "--corrections", "sheet.csv", "--baseline", "baseline.json"
    )

    assert checked.code == 1, checked
    assert "tiny zero-shot: mae was 17.01 and is 17" in checked.out
    assert "People corrected 9 predictions" in checked.out


def test_a_missing_model_is_inconclusive_and_wrong_input_exits_2(project, monkeypatch):
    write_csv(project / "issues.csv", issue_rows(8))
    with ollama_host(monkeypatch, Fault(404, {"error": "model not found"})) as server:
        assert project.run(*TRIAGE, "--map", "P1").code == 2
        assert project.run(*TRIAGE, "--baseline", "absent.json").code == 2
        assert project.run("bench", "report", "issues.csv").code == 2
        assert not server.requests
        missing = project.run(*TRIAGE)
    assert missing.code == 3
    assert "llama3.1:8b" in missing.err


def test_codecarbon_makes_no_request_whatever_its_configuration_says(project):
    project.write(
        ".codecarbon.config",
        """
        [codecarbon]
        save_to_api = true
        save_to_file = true
        output_methods = api,csv
        api_endpoint = http://127.0.0.1:9
        emissions_endpoint = http://127.0.0.1:9
        electricitymaps_api_token = token
        use_national_grid_eso_api = true
        """,
    )
    script = """
import os, sys
from goldgate.bench.energy import EnergyMeter

def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print(event, arguments, flush=True)
        os._exit(1)  # Before the request is made, and past any handler of CodeCarbon's.

sys.addaudithook(forbid)
for country in (None, "GBR"):
    with EnergyMeter(country).measure() as energy:
        pass
    print(energy.emissions_gco2 > 0)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=project.folder, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "True\nTrue\n", "")
    assert [path.name for path in project.folder.iterdir()] == [".codecarbon.config"]


def test_the_notebook_runs(tmp_path, monkeypatch):
    shutil.copytree(REPOSITORY / "examples/bench", tmp_path / "examples/bench")
    (folder := tmp_path / "notebooks").mkdir()
    notebook = nbformat.read(REPOSITORY / "notebooks/bench.ipynb", as_version=4)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))

    with ollama_host(monkeypatch, {"priority": "High", "story_points": 3}):
        NotebookClient(notebook, startup_timeout=300).execute(cwd=folder)

    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    assert any("H1 does not hold" in data.get("text/markdown", "") for data in shown)
    assert sum("image/png" in data for data in shown) == 2


def test_a_real_model_gives_the_same_results_in_a_fresh_folder(project):
    ollama = real_ollama()
    command = (
        *("bench", "triage", REPOSITORY / "examples/bench/issues.csv", "--model", ollama.model),
        *("--strategy", "few-shot-3", "--strategy", "cot", "--n-per-class", 2, "--no-fallback"),
    )
    env = {"OLLAMA_HOST": ollama.url}
    first = project.json(*command, "-o", "baseline.json", "-o", "first.md", env=env)
    shutil.rmtree(project / ".goldgate")

    second = project.run(*command, "--baseline", "baseline.json", "--format", "json", env=env)
    project.run("bench", "report", "baseline.json", "-o", "again.md")

    assert second.code == 0, second
    assert second.json["reproduction"]["matches"]
    assert second.json["reproduction"]["notes"] == []
    for condition in first["conditions"]:
        assert re.fullmatch("[0-9a-f]{64}", condition["digest"])
        assert condition["metrics"]["unreadable_rate"] == 0
    assert (project / "again.md").read_bytes() == (project / "first.md").read_bytes()


def test_a_servers_error_is_not_scored_as_the_models_answer(project, monkeypatch):
    write_csv(project / "issues.csv", issue_rows(12))
    command = (*TRIAGE, "--model", "tiny:1b", "--model", "ollama/tiny:1b", "--n-per-class", 1)
    with ollama_host(monkeypatch, Fault(400, {"error": "something odd"})):
        assert project.run(*command).code == 3
    with ollama_host(monkeypatch, right_answer):
        (condition,) = project.json(*command, "--resume")["conditions"]
    assert condition["metrics"]["f1_macro"] == 1


def test_a_rerun_gives_the_same_report_above_time_and_energy(project, monkeypatch):
    write_csv(project / "issues.csv", issue_rows(60))
    command = ("bench", "estimation", "issues.csv", "--model", "tiny", "--strategy", "zero-shot")
    with ollama_host(monkeypatch, right_answer):
        for name in "ab":
            assert (
                project.run(*command, "--balanced", "--n-per-class", 3, "-o", f"{name}.md").code
                == 0
            )
    first, second = (
        (project / f"{n}.md").read_text(encoding="utf-8").split("# Time and energy") for n in "ab"
    )
    assert first[0] == second[0]
    assert first[1] != second[1]
    for part in ("In the file", "tiny zero-shot", "figures/confusion", "from all of issues.csv"):
        assert part in first[0]
