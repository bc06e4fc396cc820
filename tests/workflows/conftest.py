import pytest

# It echoes, but gets an input wrong while a file of that name is in `wrong/`.
AGENT = """
    from pathlib import Path

    def answer(text):
        if text == "crash":
            raise RuntimeError("no such tool")
        return "wrong" if Path("wrong", text).exists() else text
"""


@pytest.fixture
def folders(project):
    """A suite in the folder layout, with three cases and metadata that a person commented."""
    for name, text, details in [
        ("plan/001-login", "Plan a login page", "{skill: intent, category: happy_path}"),
        ("plan/002-shop", "Design an online shop", "{skill: intent, scenario: big_system}"),
        ("ship/001-stage", "Deploy to staging", None),
    ]:
        agent, stem = name.split("/")
        project.write(f"golden/{agent}/inputs/{stem}.txt", text + "\n")
        project.write(f"golden/{agent}/outputs/{stem}-intent.md", text + "\n")
        if details:
            project.write(f"golden/{agent}/cases/{stem}.yaml", details + "\n")
    project.write(
        "golden/metadata.yaml",
        """
        # Ask the team before removing a case.
        version: 2.10
        last_updated: 2025-03-20

        statistics:
          by_agent:
            ship: 1   # too few
            plan: 2
          total_examples: 3
        """,
    )
    project.write(
        "golden/plan/metadata.yaml",
        """
        agent: plan
        skill_coverage:
          intent: 2  # the main one
          units: 0
        scenario_coverage: {big_system: 1}
        """,
    )
    return project.suite(source=AGENT, dataset="golden", match="equals")


@pytest.fixture
def lines(project):
    """A suite with one case in JSONL."""
    case = {"id": "first", "input": "Plan a login page", "expected": {"must_mention": ["login"]}}
    return project.suite([case], AGENT)
