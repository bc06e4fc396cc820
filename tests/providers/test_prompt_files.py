from support.model_server import ModelServer

CASE = [{"input": "hi", "expected": "hi"}]


def test_an_agents_prompts_are_read_from_files_beside_the_suite(project):
    project.write("system.txt", "Be brief.")
    project.write("prompts/ask.txt", "Say {{input}}")
    with ModelServer("hi") as server:
        agent = server.settings(system="file://system.txt", prompt="file://prompts/ask.txt")
        assert project.suite(CASE, agent=agent).run("run").code == 0
    assert server.requests[0].text == "Be brief.\nSay hi"


def test_a_missing_file_is_named_before_any_call(project):
    with ModelServer("hi") as server:
        result = project.suite(CASE, agent=server.settings(system="file://gone.txt")).run("run")
    assert (result.code, "gone.txt" in result.err, server.requests) == (2, True, [])


def test_a_judge_is_asked_again_once_its_file_changes(project):
    with ModelServer({"reason": "Fine.", "verdict": "pass"}) as server:
        judge = server.settings(system="file://judge.txt")
        project.suite([{"input": "hi", "expected": {"rubric": "Polite."}}], judge=judge)
        for text in ("Be kind.", "Be kind.", "Be strict."):
            project.write("judge.txt", text)
            project.run("run")
    assert [each.text.splitlines()[0] for each in server.requests] == ["Be kind.", "Be strict."]
