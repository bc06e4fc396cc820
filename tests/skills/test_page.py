"""The report of `skill run` says why, and shows what agent and judge wrote as text."""

import json
from xml.etree import ElementTree

from support.model_server import ModelServer, Say
from support.skill_project import (
    RUN,
    by_share,
    needs_bubblewrap,
    roles,
    write_eval,
    write_project,
    writes_greeting,
)


def test_the_log_has_the_judges_reasons_and_the_page_every_trial(project):
    def judge(request):
        reason = "It is signed." if "+signed" in request.text else "No signature."
        return by_share(request) | {"overall_reasoning": reason}

    with ModelServer(roles(judge=judge)) as server:
        write_project(project, server, trials=2)
        result = project.run(*RUN, "-o", "r.html")
    log = " ".join(result.out.split())
    assert "judge on baseline No signature. judge on context It is signed." in log
    assert "+signed" not in log
    page = (project / "r.html").read_text()
    for shown in ("baseline trial 2", "50 of 100", "Wrote 7 bytes", "It is written.", "+signed"):
        assert shown in page


@needs_bubblewrap
def test_an_eval_whose_tests_failed_says_so(project):
    with ModelServer(roles()) as server:
        write_project(project, server)
        write_eval(project, test_command="echo 3 failures; false")
        result = project.run(*RUN)
    assert result.code == 3 and "tests failed in 1 of 1 context trials" in result.out
    assert "3 failures" in result.out


def test_what_agent_and_judge_write_stays_text_in_every_format(project):
    odd = "\0 \x1b[31m \ud800 ]]> </script><b>bold</b> | end"

    def agent(request):
        turn = writes_greeting(request)
        turn.calls = [*turn.calls, ("write_file", {"path": "odd", "content": odd})]
        return turn if len(turn.calls) > 1 else Say(odd)

    with ModelServer(roles(agent, lambda r: by_share(r) | {"overall_reasoning": odd})) as server:
        write_project(project, server)
        write_eval(project, minimum_delta=60)
        files = [word for kind in ("json", "xml", "md", "html") for word in ("-o", f"r.{kind}")]
        result = project.run(*RUN, *files, env={"LC_ALL": "C"})
    assert result.code == 1 and "\x1b" not in result.out and "| end" in result.out
    (trial,) = json.loads((project / "r.json").read_bytes())["evals"][0]["context"]["trials"]
    assert trial["answer"] == odd.replace("\ud800", "\ufffd")
    assert "under minimum_delta" in ElementTree.parse(project / "r.xml").find(".//failure").get(
        "message"
    )
    for name in ("r.md", "r.html"):
        text = (project / name).read_text(encoding="utf-8")
        assert "bold" in text and "<b>bold</b>" not in text


def test_skill_benchs_other_flags_are_taken_or_explained(project):
    with ModelServer(roles()) as server:
        write_project(project, server, trials=2)
        flags = ("--evals-dir", "evals", "--skill", "polite", "--summary", "--cache")
        result = project.run("skill", "run", *flags)
    assert (result.json["verdict"], len(server.requests)) == ("pass", 12)
    assert "--cache is ignored" in result.err
    refused = project.run("skill", "run", "greet", "--pack", "rails")
    assert refused.code == 2 and "`skill_sources`" in refused.err
