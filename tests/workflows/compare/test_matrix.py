import json
from xml.etree import ElementTree

import pytest

from goldgate.errors import InputError
from goldgate.reports.page import Abridged, Scatter
from goldgate.store.queries import open_report
from goldgate.system.layout import RunFolder
from goldgate.workflows.compare.matrix.page import describe_matrix
from goldgate.workflows.compare.matrix.variants import variants_of
from support.model_server import ModelServer, Say
from support.pages import rendered
from support.project import Project

AGENT = """
    import os
    from goldgate import Reply, Unavailable, Usage

    MODELS = {"large": (0, 0.02), "medium": (2, 0.004), "small": (20, 0.001), "odd": (0, None)}

    def answer(n):
        model = os.environ["MODEL"]
        with open("calls.log", "a") as log:
            log.write(model + "\\n")
        if model not in MODELS:
            raise Unavailable("no such model")
        wrong, cost = MODELS[model]
        return Reply("no" if n < wrong else "yes", usage=Usage(10, 5, cost), model=model)
"""
CASES = [{"id": f"c{n}", "input": n, "expected": "yes"} for n in range(40)]
VARY = ("--vary", "env.MODEL=small,large,medium", "--set", "gate.regression_alert=0.15")


def calls(project):
    log = project / "calls.log"
    return len(log.read_text().split()) if log.exists() else 0


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A matrix that is stopped by its budget, and then resumed."""
    project = Project(tmp_path_factory.mktemp("models")).suite(CASES, AGENT)
    project.stopped = project.run("matrix", *VARY, "--max-calls", "50", "--format", "junit")
    project.calls_at_stop = calls(project)
    project.result = project.run("matrix", *VARY, "--resume", "-o", "m.json", "-o", "m.html")
    project.found = json.loads((project / "m.json").read_text())
    return project


def test_the_cheapest_that_is_within_the_alert_is_named_with_what_it_could_hide(models):
    small, large, medium = models.found["variants"]
    assert [each["score"] for each in (small, large, medium)] == [0.5, 1, 0.95]
    assert (medium["settings"], medium["models"]) == ({"env.MODEL": "medium"}, ["medium"])
    assert (medium["cost_usd"], medium["cost_per_trial_usd"]) == pytest.approx((0.16, 0.004))
    assert medium["latency_interval"][0] <= medium["latency_p95_s"]
    assert (small["against_best"]["worse"], medium["against_best"]["worse"]) == (True, False)
    # Bonett and Price's interval for 2 of 40 lost: 2/42 + 1.96 * sqrt(4 - 4/42) / 42.
    loss = pytest.approx(0.1398, abs=1e-4)
    assert models.found["best"] == large["run"]
    assert models.found["cheapest"] == {"run": medium["run"], "by": "cost", "possible_loss": loss}
    said = " ".join(models.result.out.split())
    assert "is MODEL=medium: $4.00 for 1,000 trials, against $20.00" in said
    assert "worse by up to 0.14" in said
    assert (models.result.code, max(map(len, models.result.out.splitlines())) <= 100) == (0, True)


def runs_of(models):
    place = RunFolder(models.folder, "goldgate")
    return [(v["settings"], open_report(place, v["run"])) for v in models.found["variants"]]


def test_a_variant_that_is_not_shown_to_be_near_the_best_is_not_chosen(models):
    page = describe_matrix(runs_of(models), "", 0.05)
    assert page.data.cheapest.run == page.data.best
    assert page.reasons[1].startswith("No cheaper variant is shown to be within 0.05")
    assert "MODEL=medium is cheaper" in page.reasons[2] and "up to 0.14" in page.reasons[2]
    assert "cheapest" not in rendered(page, "text")


@pytest.mark.parametrize(
    ("tolerance", "tagged"), [(0.15, "MODEL=medium (chosen)"), (0.9, "MODEL=small (cheapest)")]
)
def test_only_the_variant_that_costs_least_is_tagged_cheapest(models, tolerance, tagged):
    [table] = describe_matrix(runs_of(models), "", tolerance).blocks[0].whole
    tags = [f"{row[0]} {row[1].text}" for row in table.rows if row[1].tone == "good"]
    assert tags == ["MODEL=large (best)", tagged]


def test_on_few_cases_a_much_worse_variant_is_not_chosen(project):
    project.suite(CASES[:4], AGENT)
    found = project.json("matrix", "--vary", "env.MODEL=large,medium")
    large, medium = found["variants"]
    assert (medium["score"], medium["against_best"]["worse"]) == (0.5, False)
    assert (found["cheapest"]["run"], found["tolerance"]) == (large["run"], 0.05)


def test_one_budget_covers_all_variants_and_a_resume_repeats_no_call(models):
    assert (models.stopped.code, models.calls_at_stop, calls(models)) == (3, 50, 120)
    tests = ElementTree.fromstring(models.stopped.out).iter("testcase")
    states = {test.get("name"): [child.tag for child in test] for test in tests}
    assert states == {"MODEL=small": [], "MODEL=large": ["error"], "MODEL=medium": ["error"]}


def test_the_runs_stay_out_of_the_history_but_can_be_compared(models):
    assert not (models / ".goldgate/goldgate").exists()
    command = models.result.out.splitlines()[-1].split()
    found = models.json(*command[1:])
    a, b = found["sides"].values()
    assert (found["worse"], a["models"], b["models"]) == (["c0", "c1"], ["large"], ["medium"])
    assert (a["cost_per_trial_usd"], b["cost_per_trial_usd"]) == pytest.approx((0.02, 0.004))


def test_html_gets_the_answers_side_by_side_and_the_frontier(models):
    page = describe_matrix(runs_of(models), "", 0.15)
    first = [(name, cases[0].trials[0].output) for name, cases in page.sides]
    assert first == [("MODEL=small", "no"), ("MODEL=large", "yes"), ("MODEL=medium", "no")]
    drawn = [each for block in page.blocks if isinstance(block, Abridged) for each in block.whole]
    [scatter] = [each for each in drawn if isinstance(each, Scatter)]
    assert [(round(p.x, 6), p.y) for p in scatter.points] == [(20, 1), (4, 0.95), (1, 0.5)]


def test_neither_an_unknown_cost_nor_an_outage_counts_as_cheap(project):
    project.suite(CASES[:8], AGENT)
    result = project.run("matrix", "--vary", "env.MODEL=gone,odd,large", "--format", "json")
    gone, odd, large = result.json["variants"]
    assert (result.code, gone["complete"], odd["cost_per_trial_usd"]) == (3, False, None)
    assert result.json["cheapest"]["run"] == large["run"]


def test_a_files_text_is_a_value_and_a_dry_run_calls_nothing(project):
    text = "Keep ${THIS}, and $${that}.\n"
    project.write("a.txt", text)
    project.write("say.sh", 'echo run >> calls.log; printf %s "$SAID"')
    project.suite([{"input": "a", "expected": text}], agent={"command": ["sh", "say.sh"]})
    vary = ("--vary", "env.SAID=@a.txt,'b, c'", "--vary", "trials=1,2")
    assert (project.json("matrix", *vary, "--dry-run")["agent_calls"], calls(project)) == (6, 0)
    found = [
        (*v["settings"].values(), v["score"]) for v in project.json("matrix", *vary)["variants"]
    ]
    assert found == [("@a.txt", 1, 1), ("@a.txt", 2, 1), ("b, c", 1, 0), ("b, c", 2, 0)]


def test_each_prompt_reaches_the_model_as_its_file_has_it(project):
    prompts = {"a.md": "Be brief, and keep ${THIS}.", "b.md": "Say $${that}: yes"}
    for name, text in prompts.items():
        project.write(name, text)
    with ModelServer(Say("yes")) as server:
        project.suite([{"input": "a", "expected": "yes"}], agent=server.settings())
        assert project.run("matrix", "--vary", "agent.system=@a.md,@b.md").code == 0
        project.write("b.md", "Edited.")
        resumed = project.run("matrix", "--vary", "agent.system=@a.md,@b.md", "--resume")
    assert [each.body["messages"][0]["content"] for each in server.requests] == [*prompts.values()]
    assert (resumed.code, "cannot resume" in resumed.err) == (2, True)


def test_a_mistake_in_the_last_variant_costs_no_call(project):
    project.suite(CASES, AGENT)
    result = project.run("matrix", "--vary", "agent.python=agent.py:answer,agent.py:missing")
    assert (result.code, "missing" in result.err, calls(project)) == (2, True, 0)
    assert "--vary trails: unknown key" in project.run("matrix", "--vary", "trails=1,2").err


@pytest.mark.parametrize(
    ("flags", "values"),
    [
        (["k=0, 0.5,true"], [0, 0.5, True]),
        (["k=[a, b],{c: 'd,]', e: 1}"], [["a", "b"], {"c": "d,]", "e": 1}]),
        (["agent.system=Don't rush,It's fine"], ["Don't rush", "It's fine"]),
        (["agent.system=\"Yes, sir\",''", "agent.system='@home'"], ["Yes, sir", "", "@home"]),
        (["env.N=1,07"], ["1", "07"]),
    ],
)
def test_values_are_split_at_commas_outside_quotes_and_brackets(flags, values):
    assert [variant.choices[0].value for variant in variants_of(flags)] == values


def test_a_secret_that_is_varied_is_not_shown():
    variants = variants_of(["agent.api_key=first-key-123456,second-key-123456"])
    assert "key-123456" not in json.dumps([variant.settings for variant in variants])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["trials"], "no values"),
        (["trials=1"], "only one variant"),
        (["trials=1,2,"], "empty value"),
        (["trials=1,1"], "twice"),
        (["dataset=a.jsonl,b.jsonl"], "other cases"),
        (["agent.system=@nowhere.txt,a"], "nowhere.txt"),
        ([f"k{n}=1,2" for n in range(40)], "the most is 200"),
    ],
)
def test_bad_values_are_refused(flags, cause):
    with pytest.raises(InputError, match=cause):
        variants_of(flags)


def test_a_variant_that_raises_has_its_error_named(project):
    source = "import os\ndef answer(n):\n    return {'large': 'yes'}[os.environ['MODEL']]\n"
    result = project.suite(CASES[:3], source).run("matrix", "--vary", "env.MODEL=large,lrage")
    assert "MODEL=lrage: 3 trials ended in an error, such as KeyError: 'lrage'" in result.out
    assert "MODEL=large: " not in result.out
