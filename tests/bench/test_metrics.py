import csv
import random

import pytest
from scipy import stats
from sklearn.metrics import f1_score

from goldgate import InputError
from goldgate.bench import evaluate
from goldgate.stats.paired import holm
from support.project import shared
from support.tracker import CLASSES

TRUTH = [*CLASSES] * 25


def right_on(positions):
    return [CLASSES[(at + (at not in positions)) % 4] for at in range(len(TRUTH))]


def test_pumas_recorded_predictions_have_their_published_macro_f1():
    with shared("data/priority/puma-predictions.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    metrics, report = evaluate(
        [{"predicted_priority": row["prediction"]} for row in rows],
        [row["truth"] for row in rows],
        "triage",
    )
    assert metrics["f1_macro"] == pytest.approx(0.5867181235, abs=1e-10)
    assert metrics["accuracy"] == 0.61
    assert "| 0.587 " in report


def test_unknown_is_a_miss_and_no_fifth_class():
    metrics, _ = evaluate(["Critical", "High", "Medium", "Unknown"], CLASSES, "triage")
    assert metrics["f1_per_class"] == {"Critical": 1, "High": 1, "Medium": 1, "Low": 0}
    assert (metrics["f1_macro"], metrics["precision"], metrics["recall"]) == (0.75, 0.75, 0.75)
    assert metrics["unreadable_rate"] == 0.25


@pytest.mark.parametrize(
    ("model", "heuristic", "holds", "reason"),
    [
        (range(80), range(40), True, "beats the keyword heuristic"),
        (range(40), range(8), False, "0.400, under 0.55."),
        (range(80), range(2, 80), False, "does not differ significantly"),
        (range(60), range(100), False, "is worse than the keyword heuristic"),
        (range(80), range(80), False, "does not differ significantly"),
    ],
)
def test_h1_needs_the_f1_the_significance_and_the_better_side(model, heuristic, holds, reason):
    metrics, report = evaluate(right_on(model), TRUTH, "triage", baseline=right_on(heuristic))
    assert metrics["h1"] is holds
    assert reason in report


def test_a_changed_priority_map_applies_to_the_tracker_and_not_to_the_agent():
    changes = {"Critical": "High", "Major": "Medium", "Minor": "Low"}
    truth = ["Blocker", "Critical", "Major", "Minor"]
    for predictions in (CLASSES, truth):
        assert evaluate(predictions, truth, "triage", priority_map=changes)[0]["f1_macro"] == 1


def test_no_differing_pair_is_no_effect():
    metrics, _ = evaluate([3, 5], [2, 8], "estimation", baseline=[1, 11])
    assert (metrics["wilcoxon_stat"], metrics["p_value"], metrics["effect_r"]) == (0, 1, 0)
    assert metrics["intervals"]["effect_r"] == (0, 0)


@pytest.mark.parametrize("seed", range(3))
def test_absolute_errors_are_tested_as_scipy_tests_them(seed):
    draw = random.Random(seed)
    truth, predicted = ([draw.choice([1, 2, 3, 5, 8]) for _ in range(120)] for _ in range(2))
    errors = [abs(a - b) for a, b in zip(truth, predicted, strict=True)]
    expected = stats.wilcoxon(errors, [abs(points - 3) for points in truth], method="approx")

    metrics, _ = evaluate(predicted, truth, "estimation", baseline=[3] * 120)

    assert metrics["mae"] == pytest.approx(sum(errors) / 120)
    assert metrics["rmse"] == pytest.approx((sum(error**2 for error in errors) / 120) ** 0.5)
    assert metrics["wilcoxon_stat"] == expected.statistic
    assert metrics["p_value"] == pytest.approx(expected.pvalue)
    # Guessing at random is worse than the median, so r is negative, as scipy's two-sided Z is.
    assert metrics["effect_r"] == pytest.approx(expected.zstatistic / 120**0.5)


def test_the_interval_of_macro_f1_is_that_of_scipys_bootstrap():
    predicted = right_on(range(60))

    def macro_f1(rows):
        return f1_score([TRUTH[n] for n in rows], [predicted[n] for n in rows], average="macro")

    expected = stats.bootstrap(
        [range(100)], macro_f1, n_resamples=400, method="percentile", random_state=1
    )
    metrics, _ = evaluate(predicted, TRUTH, "triage")
    assert metrics["intervals"]["f1_macro"] == pytest.approx(expected.confidence_interval, abs=0.02)


def test_holm_steps_down_and_never_reorders():
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]


@pytest.mark.parametrize(
    ("predictions", "truth", "task", "message"),
    [
        (["Low"], ["Low", "High"], "triage", "1 predictions for 2"),
        ([], [], "triage", "nothing to evaluate"),
        (["Low"], ["P7"], "triage", "`P7` is not in the priority map"),
        ([{"priority": "Low"}], ["Low"], "triage", "no `predicted_priority`"),
        ([1], [1], "estimate", "mean `estimation`"),
    ],
)
def test_bad_input_is_refused(predictions, truth, task, message):
    with pytest.raises(InputError, match=message):
        evaluate(predictions, truth, task)


def test_three_inputs_are_tested_against_a_stated_constant():
    truth = ["High"] * 4 + ["Low", "Medium", "Critical"] * 2
    metrics, report = evaluate(truth, truth, "triage")
    assert metrics["p_value"] == pytest.approx(stats.wilcoxon([1] * 6).pvalue)
    assert (metrics["wilcoxon_stat"], metrics["effect_r"] > 0) == (0, True)
    assert "always High, the commonest true class" in report
    assert "always 3" in evaluate([1, 3, 8], [1, 3, 8], "estimation")[0]["baseline"]


def test_an_unknown_prediction_shows_scikit_learns_figure_beside_ours():
    truth = ["Critical", "High", "Medium", "Low"]
    metrics, report = evaluate(["Critical", "High", "High", "Unknown"], truth, "triage")
    figures = round(metrics["f1_macro"], 3), round(metrics["f1_macro_sklearn"], 3)
    assert figures == (0.417, 0.333)
    assert "0.333" in report
