"""A git repository whose agent obeys the rules in its prompt."""

import shutil
from contextlib import contextmanager

AGENT = """
    import os
    from pathlib import Path

    def answer(text):
        if log := os.environ.get("CALLS"):
            with open(log, "a") as file:
                file.write(f"{text} {Path(__file__).parent}\\n")
        if text in os.environ.get("PROVIDER_FORGETS", ""):
            return "no idea"
        if os.environ.get("PROVIDER_IS_DOWN"):
            raise __import__("goldgate").Unavailable("503")
        rules = Path(__file__).with_name("prompt.md").read_text()
        return "done" if f"- Always {text}." in rules else "no idea"
"""
TOPICS = ["greet", "refund", "escalate"]
PROMPT = "".join(f"- Always {topic}.\n" for topic in TOPICS)


def case(topic):
    return {"id": topic, "input": topic, "expected": {"must_mention": ["done"]}}


_started = {}


def start(project, source=AGENT, prompt=PROMPT, env=None, **settings):
    """Commit the agent, and then its baseline. Returns the baseline's commit.

    Tests that start alike get copies of one repository, which spares recording it again.
    """
    key = repr([source, prompt, env, settings, sorted(project.folder.iterdir())])
    if key not in _started:
        cases = [case(topic) for topic in TOPICS]
        project.suite(cases, source, **settings).write("prompt.md", prompt)
        commit, kept = record_baseline(project, env), f"{project.folder}-start"
        _started[key] = commit, shutil.copytree(project.folder, kept, symlinks=True)
    else:
        shutil.copytree(_started[key][1], project.folder, dirs_exist_ok=True)
    return _started[key][0]


def record_baseline(project, env=None):
    commit = project.commit()
    assert (done := project.run("baseline", "update", env=env)).code == 0, done
    project.commit()
    return commit


def change(project, name, old, new):
    text = (project / name).read_text()
    assert old in text
    (project / name).write_text(text.replace(old, new))


def unrelated_commits(project, count):
    for _ in range(count):
        with (project / "NOTES").open("a") as notes:
            notes.write("more\n")
        project.commit()


@contextmanager
def untouched(project):
    """Nothing in the project changes, not even in `.git`, apart from the store."""

    def snapshot():
        files = (path for path in project.folder.rglob("*") if path.is_file())
        return {
            path: (path.read_bytes(), path.stat().st_mtime_ns)
            for path in files
            if {".goldgate", "__pycache__"}.isdisjoint(path.parts)
        }

    before = snapshot()
    yield
    assert snapshot() == before
