import asyncio
import dataclasses
import threading

import pytest

from goldgate import (
    GoldenExample,
    InputError,
    ItemResult,
    Reply,
    all_of,
    any_of,
    criteria_match,
    decision_match,
    evaluate_golden_set,
    load_golden_set,
)

EXAMPLES = [
    GoldenExample("whole", "Refund in 30 days", {"must_mention": ["refund", "30 DAYS"]}),
    GoldenExample("half", "Refund soon", {"must_mention": ["refund", "30 days"]}),
]
RESULTS = [ItemResult("whole", 1.0, True), ItemResult("half", 0.5, False)]


async def async_echo(text):
    await asyncio.sleep(0)
    return text


def numbered(count):
    return [GoldenExample(str(each), str(each), {"decision": str(each)}) for each in range(count)]


def test_a_file_loads_as_frozen_examples_with_any_keys(project):
    first = {"id": "007", "input": " a ", "expected": {"tone": "warm", "must_mention": []}}
    second = {"id": "b", "input": "", "expected": {}, "category": "edge", "difficulty": "hard"}
    path = project.jsonl("set.jsonl", [first, second])
    path.write_text(path.read_text() + "\n  \n")
    examples = load_golden_set(str(path))
    assert examples == [GoldenExample(**first), GoldenExample(**second)]
    assert (examples[0].category, examples[0].difficulty) == ("general", "medium")
    with pytest.raises(dataclasses.FrozenInstanceError):
        examples[0].id = "other"


def test_an_empty_file_has_no_examples_and_a_pass_rate_of_zero(project):
    examples = load_golden_set(project.write("set.jsonl", ""))
    assert evaluate_golden_set(examples, str, criteria_match) == {"pass_rate": 0, "results": []}


def test_a_missing_or_broken_file_says_where(project):
    with pytest.raises(FileNotFoundError):
        load_golden_set(project / "gone.jsonl")
    with pytest.raises(ValueError, match=r"set\.jsonl:2"):
        load_golden_set(project.write("set.jsonl", '{"input": "a", "expected": {}}\n{"id"\n'))


def test_the_plain_matchers_keep_their_plain_rules():
    assert criteria_match("anything", {}) == 1
    assert criteria_match("REFUNDED in 3-5 days", {"must_mention": ["5 days", "refund"]}) == 1
    assert criteria_match("25 days", {"must_mention": ["5 days"]}) == 0
    assert criteria_match("dnufer", {"must_mention": "refund"}) == 0
    assert decision_match("deny", {"decision": "deny"}) == 1
    assert decision_match("Deny", {"decision": "deny"}) == decision_match("deny", {}) == 0


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("agent", [str, Reply, async_echo, lambda text: async_echo(text)])
def test_any_agent_is_scored_in_order_and_no_file_is_written(
    agent, concurrency, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)

    def evaluate():
        return evaluate_golden_set(iter(EXAMPLES), agent, criteria_match, concurrency=concurrency)

    async def in_a_notebook():
        return evaluate()

    assert evaluate() == asyncio.run(in_a_notebook()) == {"pass_rate": 0.5, "results": RESULTS}
    assert not list(tmp_path.iterdir())


def test_a_score_at_the_threshold_passes():
    assert evaluate_golden_set(EXAMPLES, str, criteria_match, 0.5)["pass_rate"] == 1


def test_calls_are_one_at_a_time_on_the_callers_thread_unless_asked():
    events = []

    def agent(text):
        events.append(("agent", threading.current_thread()))
        return text

    def matcher(actual, expected):
        events.append(("matcher", threading.current_thread()))
        return 1.0

    evaluate_golden_set(EXAMPLES, agent, matcher)
    assert events == [(name, threading.current_thread()) for name in ("agent", "matcher") * 2]


def test_async_calls_overlap_up_to_the_limit_on_one_loop():
    barrier, running, widths = asyncio.Barrier(3), set(), []

    async def agent(text):
        running.add(text)
        widths.append(len(running))
        await asyncio.wait_for(barrier.wait(), 60)
        running.remove(text)
        return text

    async def matcher(actual, expected):
        return decision_match(actual, expected)

    assert evaluate_golden_set(numbered(9), agent, matcher, concurrency=3)["pass_rate"] == 1
    assert max(widths) == 3


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("is_async", [False, True])
def test_an_agents_exception_is_raised_and_ends_the_calls(is_async, concurrency):
    calls = []

    def agent(text):
        calls.append(text)
        raise KeyError("no such customer")

    async def async_agent(text):
        return agent(text)

    chosen = async_agent if is_async else agent
    with pytest.raises(KeyError, match="no such customer"):
        evaluate_golden_set(numbered(50), chosen, decision_match, concurrency=concurrency)
    assert len(calls) <= concurrency


def test_a_conversation_is_refused_rather_than_passed_unchecked(project):
    path = project.jsonl("set.jsonl", [{"turns": [{"input": "a", "expected": {"equals": "b"}}]}])
    with pytest.raises(InputError, match="run_suite"):
        evaluate_golden_set(load_golden_set(path), str, criteria_match)


def scores_of(matcher, *outputs):
    expected = {"must_mention": ["refund", "30 days"], "decision": "refund"}
    examples = [GoldenExample(output, output, expected) for output in outputs]
    return [item.score for item in evaluate_golden_set(examples, str, matcher)["results"]]


async def async_decision(actual, expected):
    return decision_match(actual, expected)


@pytest.mark.parametrize("decision", [decision_match, async_decision])
def test_combined_matchers_give_the_least_and_the_greatest_score(decision):
    outputs = "refund", "refund in 30 days", "no"
    assert scores_of(all_of(criteria_match, decision), *outputs) == [0.5, 0, 0]
    assert scores_of(any_of(decision, criteria_match), *outputs) == [1, 1, 0]
    nested = all_of(any_of(decision, criteria_match), decision, criteria_match)
    assert scores_of(nested, *outputs) == [0.5, 0, 0]


@pytest.mark.parametrize("decision", [decision_match, async_decision])
@pytest.mark.parametrize("criteria", [criteria_match, all_of(criteria_match, criteria_match)])
def test_having_no_phrases_is_not_an_alternative_that_passes(criteria, decision):
    examples = [GoldenExample(text, text, {"decision": "deny"}) for text in ("deny", "allow")]
    for matcher in (any_of(criteria, decision), all_of(criteria, decision)):
        results = evaluate_golden_set(examples, str, matcher)["results"]
        assert [item.passed for item in results] == [True, False]
    assert evaluate_golden_set(examples, str, criteria)["pass_rate"] == 1


@pytest.mark.parametrize("key", ["must_metnion", "must_mentions", "mustMention"])
def test_a_misspelt_must_mention_is_refused(key):
    with pytest.raises(InputError, match="did you mean `must_mention`"):
        criteria_match("anything", {key: ["refund"]})
    assert criteria_match("anything", {"must_not_mention": ["refund"]}) == 1


def test_a_score_that_is_no_number_is_not_lost_among_the_others():
    [score] = scores_of(all_of(decision_match, lambda *_: float("nan")), "refund")
    assert not score >= 0


@pytest.mark.parametrize("matchers", [(), ([criteria_match],)])
def test_combining_needs_matchers(matchers):
    with pytest.raises(InputError, match="all_of takes matchers"):
        all_of(*matchers)


def test_a_combined_matcher_serves_as_a_suites_check(project):
    source = "from goldgate import *\nfits = any_of(criteria_match, decision_match)\n"
    project.write("own.py", source)
    cases = [{"input": text, "expected": {"fits": True, "must_mention": ["a"]}} for text in "ab"]
    report = project.suite(cases, checks={"fits": "own.py:fits"}).json("run")
    assert [case["trials"][0]["checks"][0]["score"] for case in report["cases"]] == [1, 0]
