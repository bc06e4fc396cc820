import ir_measures
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ir_measures import RR, P, R, SetP, SetR, nDCG

from goldgate import InputError, Reply
from goldgate.agents.replies import as_reply
from goldgate.records import Document
from support.grading import graded, prepared

IDS = st.sampled_from([f"d{number}" for number in range(12)])


def found(*ids):
    return Reply("x", documents=[Document(id) for id in ids])


@given(
    st.dictionaries(IDS, st.integers(0, 3), min_size=1).filter(lambda each: any(each.values())),
    st.lists(IDS, min_size=1, max_size=15),
    st.none() | st.integers(1, 14),
    st.booleans(),
)
def test_the_scores_are_those_of_ir_measures(grades, ranking, k, is_graded):
    ids = grades if is_graded else [id for id in grades if grades[id]]
    qrels = {"q": grades if is_graded else dict.fromkeys(ids, 1)}
    run = {"q": {id: float(-ranking.index(id)) for id in ranking}}
    measures = [R @ k, P @ k, RR @ k, nDCG @ k] if k else [SetR, SetP, RR, nDCG]
    theirs = ir_measures.calc_aggregate(measures, qrels, run)
    for metric, measure in zip(["recall", "precision", "mrr", "ndcg"], measures, strict=True):
        result = graded(found(*ranking), retrieved={"ids": ids, "k": k, "metric": metric})
        assert result.score == pytest.approx(theirs[measure], abs=1e-9), metric
        assert result.passed == (theirs[measure] > 0.999999)


def test_a_failure_names_what_was_missed_and_where_it_stood():
    result = graded(found("a", "b", "c"), retrieved={"ids": ["a", "c", "z"], "k": 2})
    assert result.reason == 'recall@2 is 0.333, needs 1: missed "c" at rank 3, "z"; got "a", "b"'


def test_ids_in_one_text_are_split_as_in_a_cell():
    assert prepared(retrieved="b | a") == prepared(retrieved=["a", "b"])


def test_it_passes_at_its_threshold_and_keeps_its_score():
    result = graded(found("a", "7"), retrieved={"ids": [7], "metric": "MRR", "threshold": 0.5})
    assert (result.passed, result.score) == (True, 0.5)


@pytest.mark.parametrize("metric", ["recall", "precision", "mrr", "ndcg"])
def test_nothing_found_scores_0_and_nothing_reported_never_passes(metric):
    assert graded(found(), retrieved={"ids": ["a"], "metric": metric}).score == 0
    result = graded("x", retrieved={"ids": ["a"], "metric": metric, "threshold": 0})
    assert not result.passed
    assert "reported no documents" in result.reason


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([], "checks nothing"),
        (True, "names no document"),
        ({"k": 5}, "no `ids`"),
        ({"ids": ["a"], "k": 0}, "whole number"),
        ({"ids": ["a"], "k": 2.5}, "whole number"),
        ({"ids": ["a"], "metric": "recal"}, "did you mean `recall`"),
        ({"ids": ["a"], "threshold": 80}, "from 0 to 1"),
        ({"ids": {"a": 0}}, "a grade above 0"),
    ],
)
def test_a_wrong_rule_is_refused(value, message):
    with pytest.raises(InputError, match=message):
        prepared(retrieved=value)


def test_documents_with_no_ids_are_named_as_the_cause():
    result = graded(as_reply(Reply("x", documents=["d1"])), retrieved=["d1"])
    assert (result.passed, "have no ids" in result.reason) == (False, True)


def test_a_ranking_is_in_doubt_where_a_search_may_have_been_lost():
    lost = "a span was lost"
    reply = Reply("x", documents=[Document("d1")], calls_doubt=lost, usage_doubt=lost)
    assert graded(reply, retrieved=["d1"]).passed
    assert graded(reply, retrieved={"ids": ["d1"], "metric": "precision"}).in_doubt
