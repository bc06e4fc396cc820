import pytest

from goldgate import InputError, Unavailable
from goldgate.bench import EstimationAgent, TriageAgent
from support.model_server import Fault, Say
from support.tracker import CLASSES, ollama_host

ISSUE = {"title": "Export fails", "description": "Since Monday."}


def test_a_triage_prediction_is_constrained_seeded_metered_and_advisory(monkeypatch):
    with ollama_host(monkeypatch, {"priority": "High"}) as server:
        prediction = TriageAgent("tiny:1b", "zero-shot").predict(ISSUE)

    (request,) = server.requests
    assert request.body["model"] == "tiny:1b"
    assert (request.body["options"]["seed"], request.body["options"]["temperature"]) == (42, 0)
    assert request.body["format"]["properties"]["priority"]["enum"] == list(CLASSES)
    assert (
        prediction.items()
        >= {
            "predicted_priority": "High",
            "raw_response": '{"priority": "High"}',
            "model": "tiny:1b",
            "strategy": "zero-shot",
            "advisory": True,
        }.items()
    )
    assert prediction["latency_s"] > 0
    assert prediction["emissions_gco2"] > 0


def test_no_reply_crashes_triage(monkeypatch):
    replies = {
        'Sure:\n```json\n{"priority": "low"}\n```': "Low",
        "Medium.": "Medium",
        '<think>{"priority": "Low"}</think>{"priority": "High"}': "High",
        "It is not Critical": "Unknown",
        '{"priority": "Urgent"}': "Unknown",
        '{"priority": ["High"]}': "Unknown",
        '{"reasoning": "Critical, since': "Unknown",
        "[" * 5000: "Unknown",
        "null": "Unknown",
        "": "Unknown",
    }
    with ollama_host(monkeypatch, *replies, Fault(400, {"error": "exceeds the context length"})):
        agent = TriageAgent("tiny:1b")
        assert [agent(ISSUE)["predicted_priority"] for _ in replies] == list(replies.values())
        assert agent(ISSUE).items() >= {"predicted_priority": "Unknown", "status": "error"}.items()


def test_an_estimate_off_the_scale_is_5_with_a_log_line(monkeypatch, caplog):
    valid = {'{"story_points": 13}': 13, '{"story_points": 8.0}': 8, "2": 2}
    invalid = ['{"story_points": 4}', '{"story_points": true}', "3 or 8", "-3"]
    story = ISSUE | {"acceptance_criteria": ["Runs nightly"]}
    with ollama_host(monkeypatch, *valid, *invalid) as server:
        agent = EstimationAgent("tiny:1b")
        points = [agent(story)["predicted_sp"] for _ in [*valid, *invalid]]

    assert points == [13, 8, 2, 5, 5, 5, 5]
    assert {type(each) for each in points} == {int}
    assert caplog.text.count("counts as 5") == len(invalid)
    assert "Acceptance criteria: Runs nightly" in server.requests[0].last


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("Ask jo.o'neil+x@mail.example.org.", "Ask [email]."),
        ("cc [~accountid:5b10:ab] and @jo.smith.", "cc [user] and [user]."),
        ("APP-7 follows APP-12, in UTF-8", "[issue] follows [issue], in UTF-8"),
        ("*Priority:* Blocker, [Minor]", "*[label], [label]"),
        ("### Priority\n\nBlocker\n||Priority|Minor|", "### [label] ||[label]|"),
        ("Major: see Priority - Low", "[label]: see [label]"),
        ("Story points: 8, or 13 story points", "[label], or [label]"),
        ("a critical path, {{ x }} ${HOME}", "a critical path, {{ x }} ${HOME}"),
        ("x" * 490 + " someone@example.org", "x" * 490 + " [email]"),
        ("y" * 600, "y" * 500),
    ],
)
def test_people_ids_and_labels_are_masked_before_prompting(monkeypatch, written, sent):
    with ollama_host(monkeypatch, "Low") as server:
        TriageAgent("tiny:1b")({"id": "APP-7", "title": "T", "description": written})
    assert server.requests[0].last == f"Title: T\nDescription: {sent}"


def test_cot_asks_for_the_reasoning_before_the_answer(monkeypatch):
    with ollama_host(monkeypatch, {"reasoning": "Not Critical.", "priority": "Low"}) as server:
        assert TriageAgent("tiny:1b", "cot")(ISSUE)["predicted_priority"] == "Low"
    assert list(server.requests[0].body["format"]["properties"]) == ["reasoning", "priority"]


def test_similar_shows_the_nearest_example_last(monkeypatch):
    titles = ["Login is slow", "Export fails at night", "Typo in footer", "Logo is blurry"]
    examples = [{"title": t, "priority": c} for t, c in zip(titles, CLASSES, strict=True)]
    with ollama_host(monkeypatch, "Low") as server:
        TriageAgent("tiny:1b", "similar", examples=examples)(ISSUE)
    shown = [message["content"] for message in server.requests[0].body["messages"]]
    assert shown[-3:-1] == ["Title: Export fails at night", '{"priority": "High"}']
    assert len(shown) == 8


def test_a_slow_call_is_credited_to_the_fallback(monkeypatch):
    def answer(request):
        return Say("High", delay_s=600) if request.body["model"] == "slow" else "Low"

    with ollama_host(monkeypatch, answer):
        prediction = TriageAgent("slow", fallback="quick", fallback_after_s=0.1)(ISSUE)
    assert (prediction["model"], prediction["predicted_priority"]) == ("quick", "Low")


def test_a_fallback_that_is_not_installed_means_waiting(monkeypatch, caplog):
    missing = Fault(404, {"error": "model 'quick' not found"})

    def answer(request):
        if request.body["model"] == "quick":
            return missing
        return Say("High", delay_s=0 if "No fallback" in caplog.text else 600)

    with ollama_host(monkeypatch, answer):
        prediction = TriageAgent("slow", fallback="quick", fallback_after_s=0.1)(ISSUE)
    assert (prediction["model"], prediction["predicted_priority"]) == ("slow", "High")


def test_a_missing_model_is_no_prediction(monkeypatch):
    missing = Fault(404, {"error": "model 'absent' not found"})
    with ollama_host(monkeypatch, missing), pytest.raises(Unavailable, match="absent"):
        TriageAgent("absent")(ISSUE)


def test_bad_settings_are_refused():
    with pytest.raises(InputError, match="`few-shot-6` is no strategy for estimation"):
        EstimationAgent("tiny:1b", "few-shot-6")
    with pytest.raises(InputError, match="no grid data for the country `Spain`"):
        TriageAgent("tiny:1b", country="Spain")
    with pytest.raises(InputError, match="no `title`"):
        TriageAgent("tiny:1b")({"description": "x"})
    with pytest.raises(InputError, match="give it a `priority`"):
        TriageAgent("tiny:1b", examples=[ISSUE])


def test_a_story_can_be_passed_by_either_name(monkeypatch):
    with ollama_host(monkeypatch, "8"):
        agent = EstimationAgent("tiny:1b")
        assert (
            agent.predict(story=ISSUE)["predicted_sp"]
            == agent.predict(issue=ISSUE)["predicted_sp"]
            == 8
        )
