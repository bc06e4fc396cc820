"""JMESPath costs a suite nothing unless the suite has a path."""


def test_a_suite_with_no_paths_does_not_import_jmespath(project):
    source = "def answer(text):\n    return [{'role': 'assistant', 'content': text}]\n"
    project.suite([{"input": "hi", "expected": "hi"}], source)
    result = project.run("run", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.code == 0 and "msgspec" in result.err and "jmespath" not in result.err
