import pytest

from goldgate import InputError, Reply, load_suite, run_suite
from support.grading import graded, prepared
from support.model_server import Fault, ModelServer, Say

EITHER = [{"must_mention": ["30", "days"]}, {"must_mention": ["month"], "regex": "^One"}]
JUDGED = [{"must_mention": ["30 days"]}, {"rubric": "Gives the limit."}]
UNMEASURED = {"max_tokens": 5}


def case(text, groups, **more):
    return {"id": text, "input": text, "expected": {"any_of": groups}, **more}


def statuses(project):
    return [each.status for each in run_suite(load_suite(project.folder)).cases]


@pytest.mark.parametrize(
    ("reply", "passed", "score"),
    [("30 days", True, 1), ("One month", True, 1), ("A month", False, 0.5), ("Never", False, 0)],
)
def test_one_whole_group_must_pass(reply, passed, score):
    result = graded(reply, any_of=EITHER)
    assert (result.passed, result.score) == (passed, score)


def test_a_failure_says_what_each_group_lacks():
    reason = graded("One day, 30 hours", any_of=EITHER).reason
    assert "(1) must_mention: missing: days" in reason
    assert "(2) must_mention: missing: month" in reason


def test_groups_nest_and_a_met_budget_does_not_raise_the_score():
    groups = [{"any_of": EITHER, "max_latency_s": 9}]
    assert graded(Reply("One month", latency_s=1), any_of=groups).passed
    assert graded(Reply("Never", latency_s=1), any_of=groups).score == 0


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        ([], "no list of groups"),
        ({"equals": "a"}, "no list of groups"),
        (["a"], "group 1 is"),
        ([{"equals": "a"}, {}], "group 2 checks nothing"),
        ([{"require_prompt_audit": False}], "group 1 checks nothing"),
        ([{"must_mentoin": ["a"]}], "group 1: unknown check"),
        ([{"equals": "a"}, {"regex": "("}], "group 2: `regex`"),
        ([{"equals": "a"}, {"rubric": "Kind."}], "needs a judge"),
    ],
)
def test_a_group_that_cannot_be_checked_is_refused(groups, cause):
    with pytest.raises(InputError, match=cause):
        prepared(any_of=groups)


def test_a_group_that_could_not_be_graded_decides_nothing(project):
    cases = [
        case("a", [UNMEASURED, {"equals": "a"}]),
        case("b", [UNMEASURED | {"equals": "b"}, {"equals": "a"}]),
        case("c", [UNMEASURED | {"equals": "a"}, {"equals": "a"}]),
        case("d", [UNMEASURED, {"equals": "a"}], must_fail=["any_of"]),
        case("e", [{"trace": {"a": 1}}], must_fail=["any_of"]),
    ]
    assert statuses(project.suite(cases)) == ["pass", "ungraded", "fail", "ungraded", "ungraded"]


def test_must_fail_turns_the_named_check_and_not_its_namesake_in_a_group(project):
    namesake = {"equals": "x", "any_of": [{"equals": "y"}]}
    cases = [
        case("a", [{"equals": "x"}], must_fail=["any_of"]),
        case("b", [{"equals": "b"}], must_fail=["any_of"]),
        {"input": "c", "expected": namesake, "must_fail": ["equals"]},
    ]
    assert statuses(project.suite(cases)) == ["pass", "fail", "fail"]


def test_a_judge_in_a_group_is_forecast_paid_for_and_named_in_the_baseline(project):
    verdict = Say('{"reason": "It does.", "verdict": "pass"}', tokens=(10**6, 0), model="judge-v3")
    with ModelServer(verdict) as server:
        project.suite(
            [case("30 days", JUDGED), case("a month", JUDGED)],
            judge=server.settings(cache=False),
            prices={"scripted": {"input": 2, "output": 1}},
        )
        assert project.json("run", "--dry-run")["usual_judge_calls"] == 2
        report = project.json("run")
        assert (report["verdict"], len(server.requests)) == ("pass", 1)
        assert report["grading_usage"]["cost_usd"] == 2
        assert project.run("baseline", "update").code == 0
        project.suite(judge=server.settings(name="other"))
        assert "The grader of `rubric` was" in " ".join(project.json("run")["notes"])


def test_a_judge_that_is_down_leaves_the_run_inconclusive_and_earlier_verdicts_paid(project):
    groups = [{"rubric": "Brief."}, {"rubric": "Kind."}]

    def judge(request):
        return Fault(500) if "Kind." in request.text else {"reason": "Long.", "verdict": "fail"}

    with ModelServer(judge) as server:
        project.suite([case("a", groups)], judge=server.settings(retries=0))
        result = project.run("run", "--format", "json")
    assert result.code == 3
    assert result.json["grading_usage"]["input_tokens"] >= 10


def test_a_model_in_a_group_is_set_up_before_any_call(project):
    source = "def answer(text):\n    open('called', 'w').close()\n    return text\n"
    (project / "empty").mkdir()
    models = {"embedding_model": "empty", "entailment_model": "empty"}
    project.suite([case("a", [{"equals": "a"}, {"similar": "b"}])], source, semantic=models)
    assert project.run("run").code == 2
    assert not (project / "called").exists()


def test_own_checks_run_in_groups_and_in_turns(project):
    project.write("own.py", "def short(case, reply, limit):\n    return len(reply.text) <= limit\n")
    project.jsonl("outputs.jsonl", [{"id": "ab", "output": "ab"}, {"id": "abc", "output": "abc"}])
    groups, own = [{"equals": "x"}, {"short": 2}], {"short": "own.py:short"}
    cases = [case("ab", groups), case("abc", groups)]
    project.suite(cases, checks=own, agent={"recorded": "outputs.jsonl"})
    assert [each["status"] for each in project.json("run")["cases"]] == ["pass", "fail"]
    talks = [{"turns": [{"input": each["input"], "expected": each["expected"]}]} for each in cases]
    assert statuses(project.suite(talks, checks=own)) == ["pass", "fail"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "- {input: '1.10', expected: {any_of: [{equals: x}, {equals: 1.10}]}}"),
        ("a.csv", 'input,expected.any_of\na,"[{""equals"": ""a""}]"'),
        ("a.csv", 'input,expected\na,"{""any_of"": [{""equals"": ""a""}]}"'),
    ],
)
def test_groups_are_read_from_yaml_and_from_tables(project, name, text):
    project.write(name, text + "\n")
    [result] = project.suite(dataset=name).json("run")["cases"][0]["trials"][0]["checks"]
    assert (result["name"], result["passed"]) == ("any_of", True)


def test_validation_holds_a_known_good_output_to_its_groups(project):
    project.suite([{"input": "a", "expected": {"equals": "Never", "any_of": EITHER}}])
    assert "fails `any_of`" in project.run("golden", "validate").out


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "- {input: a, expected: {any_of: [{limit: 5, other: 1}]}}"),
        ("a.csv", 'input,any_of\na,"[{""limit"": 5, ""other"": 1}]"'),
    ],
)
def test_a_suites_own_any_of_wins(project, name, text):
    project.write(name, text + "\n")
    own = "def check(case, reply, value):\n    return value == [{'limit': 5, 'other': 1}]\n"
    project.write("own.py", own)
    assert project.suite(dataset=name, checks={"any_of": "own.py:check"}).run("run").code == 0
