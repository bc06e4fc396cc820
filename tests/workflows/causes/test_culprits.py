"""`goldgate blame`, in real git repositories."""

import textwrap
from xml.etree import ElementTree

from support.history import (
    AGENT,
    PROMPT,
    change,
    start,
    unrelated_commits,
    untouched,
)

FILLER = "".join(f"Note {n}: be brief.\n\n\n" for n in range(11))


def blame(project, *arguments, env=None):
    assert project.run("run", env=env).code == 1
    with untouched(project):
        return project.run("blame", *arguments, "--format", "json", env=env)


def lines(culprit):
    return [(hunk["file"], hunk["line"], hunk["diff"]) for hunk in culprit["hunks"]]


def test_one_line_among_a_commits_twelve_hunks(project):
    start(project, prompt=FILLER.replace("Note 6", f"{PROMPT}\n\nNote 6"))
    unrelated_commits(project, 3)
    change(project, "prompt.md", "be brief", "be short")
    change(
        project,
        "prompt.md",
        PROMPT,
        "- Always greet. Smile.\n- Never refund.\n- Always escalate. Now.\n",
    )
    guilty = project.commit()
    assert project.git("show", "-U0").count("\n@@") == 12
    unrelated_commits(project, 4)

    done = blame(project, "-o", project.folder.parent / "blame.xml")
    (culprit,) = done.json["culprits"]
    assert done.code == 0 and done.json["agent_calls"] < 40
    assert (culprit["commit"], culprit["cases"]) == (guilty, ["refund"])
    assert lines(culprit) == [("prompt.md", 20, "-- Always refund.\n+- Never refund.")]
    assert culprit["probability"] > 0.97 and culprit["confirmed"] and culprit["fixes_today"]
    failure = ElementTree.parse(project.folder.parent / "blame.xml").find(".//failure")
    assert "prompt.md:20" in failure.get("message")
    assert [run["purpose"] for run in project.json("history")["runs"]] == ["baseline", "run"]
    assert project.json("report")["baseline"]["broken"] == ["refund"]


def test_a_pair_that_breaks_only_together_in_uncommitted_edits(project):
    source = """
        from pathlib import Path
        LIMIT = 500

        def answer(text):
            rules = Path("prompt.md").read_text()[:LIMIT]
            return "done" if f"- Always {text}." in rules else "no idea"
    """
    start(project, source)
    change(project, "agent.py", "500", "60")
    change(project, "agent.py", "no idea", "I cannot")
    project.git("add", "agent.py")
    change(project, "prompt.md", "- Always greet.", "Be polite to all.\n- Always greet.")
    project.write("notes/new.md", "Untracked.\n")
    (culprit,) = blame(project).json["culprits"]
    assert (culprit["commit"], culprit["cases"]) == (None, ["escalate"])
    assert lines(culprit) == [
        ("agent.py", 2, "-LIMIT = 500\n+LIMIT = 60"),
        ("prompt.md", 1, "+Be polite to all."),
    ]


def test_two_culprits_for_two_groups_around_commits_that_do_not_load(project):
    start(project)
    change(project, "prompt.md", "- Always greet.\n", "")
    change(project, "prompt.md", "- Always escalate.\n", "")
    change(project, "agent.py", "import os", "import os(")
    first = project.commit()
    unrelated_commits(project, 1)
    change(project, "agent.py", "import os(", "import os")
    project.commit()
    change(project, "agent.py", "rules = ", "rulez = ")
    project.commit()
    change(project, "agent.py", "rulez = ", "rules = ")
    project.commit()
    change(
        project, "agent.py", "    rules = ", "    {'greet': 1, 'escalate': 1}[text]\n    rules = "
    )
    second = project.commit()
    found = {
        each["cases"][0]: (each["commit"], [diff for _, _, diff in lines(each)])
        for each in blame(project).json["culprits"]
    }
    assert found == {
        "greet": (first, ["-- Always greet."]),
        "escalate": (first, ["-- Always escalate."]),
        "refund": (second, ["+    {'greet': 1, 'escalate': 1}[text]"]),
    }


def test_no_culprit_when_the_provider_moved(project):
    start(project)
    unrelated_commits(project, 5)
    done = blame(project, env={"PROVIDER_FORGETS": "greet refund"})
    assert (done.code, done.json["culprits"]) == (3, [])
    assert done.json["unexplained"] == [
        {"cases": ["greet", "refund"], "reason": "old_code_fails", "detail": ""}
    ]
    mended = project.run("blame")
    assert mended.code == 3 and "today's code passes" in mended.out


def test_a_noisy_case_on_a_merged_branch_and_a_search_that_is_resumed(project, tmp_path_factory):
    noisy = textwrap.dedent(AGENT).replace(
        '    return "done" if f"- Always {text}." in rules else "no idea"',
        "    fluke = Path(log).read_text().split().count(text) % 9 == 0\n"
        '    return "done" if (f"- Always {text}." in rules) != fluke else "no idea"',
    )
    calls = tmp_path_factory.mktemp("outside") / "calls"
    env = {"CALLS": str(calls)}
    start(project, noisy, env=env, concurrency=1)
    project.git("checkout", "-qb", "feature")
    unrelated_commits(project, 2)
    change(project, "prompt.md", "Always refund", "Never refund")
    guilty = project.commit()
    unrelated_commits(project, 1)
    project.git("checkout", "-q", "main")
    project.write("README", "Hello\n")
    project.commit()
    project.git("merge", "-q", "--no-ff", "feature", "-m", "Merge")
    assert project.run("run", env=env).code == 1
    calls.write_text("")

    assert project.json("blame", "--dry-run", env=env)["usual_calls"] > 0
    stopped = project.run("blame", "--max-calls", 4, "--format", "json", env=env)
    assert stopped.code == 3 and stopped.json["unexplained"][0]["reason"] == "not_reached"
    assert len(calls.read_text().splitlines()) == 4
    resumed = project.json("blame", "--resume", env=env)
    assert [each["commit"] for each in resumed["culprits"]] == [guilty]
    assert resumed["agent_calls"] == len(calls.read_text().splitlines())


def test_two_hunks_that_each_break_it_and_a_later_commit_that_does_too(project):
    start(project)
    change(project, "prompt.md", "Always refund", "Never refund")
    change(
        project,
        "agent.py",
        '"prompt.md").read_text()',
        '"prompt.md").read_text().replace("fu", "")',
    )
    guilty = project.commit()
    change(project, "agent.py", 'FORGETS", ""', 'FORGETS", "refund"')
    project.commit()
    (culprit,) = blame(project).json["culprits"]
    assert culprit["commit"] == guilty and culprit["confirmed"]
    assert [hunk["file"] for hunk in culprit["hunks"]] == ["agent.py", "prompt.md"]
    assert culprit["fixes_today"] is False


def test_a_setting_of_the_suite_file_with_no_run_or_baseline(project):
    project.write("say.sh", 'echo "$1"\n')
    project.jsonl("golden.jsonl", [{"id": "a", "input": "x", "expected": {"must_mention": ["hi"]}}])
    project.write("goldgate.yaml", "dataset: golden.jsonl\nagent:\n  command: [sh, say.sh, hi]\n")
    good = project.commit()
    change(project, "goldgate.yaml", "hi]", "bye]")
    project.commit()
    done = project.run("blame", "--case", "a", "--good", good)
    assert done.code == 0 and done.out.splitlines()[-3:] == [
        "goldgate.yaml:3:",
        "  -  command: [sh, say.sh, hi]",
        "  +  command: [sh, say.sh, bye]",
    ]


def test_what_cannot_be_searched_is_refused_with_the_fix(project):
    def refusal(*arguments):
        done = project.run("blame", *arguments)
        assert done.code == 2, done
        return done.err

    start(project)
    assert "no case got worse" in refusal()
    assert "did you mean `greet`" in refusal("--case", "great")
    assert "nowhere is no commit" in refusal("--case", "greet", "--good", "nowhere")
    project.git("checkout", "-q", "--orphan", "squashed")
    project.commit()
    assert "is no ancestor of HEAD" in refusal("--case", "greet", "--good", "main")


def test_an_outage_blames_nothing_and_is_resumed(project):
    start(project)
    change(project, "prompt.md", "Always refund", "Never refund")
    done = project.run("blame", "--case", "refund", env={"PROVIDER_IS_DOWN": "1"})
    assert done.code == 3 and "503" in done.out
    assert len(project.json("blame", "--case", "refund", "--resume")["culprits"]) == 1


def test_an_untracked_file_is_among_the_uncommitted_edits(project):
    start(project, AGENT.replace('"prompt.md"', 'max(map(str, Path().glob("prompt*.md")))'))
    project.write("prompt2.md", PROMPT.replace("refund", "smile"))
    change(project, "agent.py", "import os", "import os  # innocent")
    (culprit,) = blame(project).json["culprits"]
    assert {hunk["file"] for hunk in culprit["hunks"]} == {"prompt2.md"}


def test_the_line_in_a_file_that_was_renamed_with_it(project):
    start(project)
    project.git("mv", "prompt.md", "rules.md")
    change(project, "agent.py", "prompt.md", "rules.md")
    change(project, "rules.md", "Always refund", "Never refund")
    guilty = project.commit()
    unrelated_commits(project, 1)
    (culprit,) = blame(project).json["culprits"]
    assert lines(culprit) == [("rules.md", 2, "-- Always refund.\n+- Never refund.")]
    assert culprit["commit"] == guilty and culprit["confirmed"] and culprit["fixes_today"]


def test_a_break_that_was_undone_is_not_the_culprit(project):
    start(project)
    change(project, "prompt.md", "Always refund", "Never refund")
    project.commit()
    unrelated_commits(project, 5)
    change(project, "prompt.md", "Never refund", "Always refund")
    project.commit()
    assert project.run("run", "--set", "trials=2", env={"PROVIDER_FORGETS": "refund"}).code == 1
    found = project.json("blame")
    assert (found["culprits"], found["unexplained"][0]["reason"]) == ([], "passes_today")
    assert "had --set trials=2" in found["notes"][0]

    change(project, "agent.py", "in rules", "in rules.replace('refund', '')")
    guilty = project.commit()
    assert [each["commit"] for each in project.json("blame")["culprits"]] == [guilty]


def test_a_branch_that_took_its_baseline_from_a_merge(project):
    start(project)
    project.git("checkout", "-qb", "feature")
    change(project, "prompt.md", "Always refund", "Never refund")
    guilty = project.commit()
    project.git("checkout", "-q", "-")
    unrelated_commits(project, 1)
    good = project.git("rev-parse", "HEAD").strip()
    unrelated_commits(project, 1)
    project.git("checkout", "-q", "feature")
    project.git("merge", "-q", "--no-edit", "-")
    assert [each["commit"] for each in blame(project, "--good", good).json["culprits"]] == [guilty]
