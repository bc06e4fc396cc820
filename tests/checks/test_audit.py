import json

import pytest

from goldgate import InputError, Reply
from support.grading import graded, prepared
from support.spans import AUDIT, GATEKEEPER, RULE, evaluated, span

ALL_FOUR = {
    "requirePromptAudit": True,
    "expectedPromptAuditVersion": "prompts-v1",
    "expectedPromptVersions": {"planner": "planner-v1"},
    "requireGatekeeperRules": True,
}
COMPLETE = evaluated(prompt_audit=AUDIT, gatekeeper_result=GATEKEEPER)


def traced(**evaluation):
    return Reply("x", trace=evaluated(**evaluation))


@pytest.mark.parametrize("key", ALL_FOUR)
def test_each_passes_only_with_its_metadata_in_its_place(key):
    check = {key: ALL_FOUR[key]}
    misplaced = {"prompt_audit": AUDIT, "gatekeeper_result": GATEKEEPER}
    assert graded(Reply("x", trace=COMPLETE), **check).passed
    assert (
        "the trace has nothing at diagnosis_session."
        in graded(Reply("x", trace=misplaced), **check).reason
    )
    assert "no trace" in graded(Reply(COMPLETE), **check).reason


@pytest.mark.parametrize("version", [None, "", " ", {}, True])
def test_an_audit_needs_a_version(version):
    result = graded(traced(prompt_audit=AUDIT | {"version": version}), require_prompt_audit=True)
    assert (result.passed, result.reason) == (False, "prompt_audit.version is missing")


def test_another_audit_version_is_named():
    result = graded(traced(prompt_audit=AUDIT), expected_prompt_audit_version="prompts-v10")
    assert result.reason == 'prompt_audit.version: expected "prompts-v10", got "prompts-v1"'


@pytest.mark.parametrize(
    "versions",
    [
        {"planner": "planner-v1", "verifier": "v2", "critic": "v1"},
        [
            {"name": "planner", "version": "planner-v1"},
            {"name": "verifier", "version": "v2"},
            {"critic": "v1"},
        ],
        "planner=planner-v1|verifier=v2|critic=v1",
    ],
)
def test_each_wrong_or_absent_prompt_is_named(versions):
    result = graded(traced(prompt_audit=AUDIT), expected_prompt_versions=versions)
    assert result.reason.split("; ", 1) == [
        'prompt_audit.prompts: verifier: expected "v2", got "verifier-v1"',
        'prompt_audit.prompts has no critic; expected version "v1"',
    ]


def test_a_version_counts_only_under_its_own_name():
    versions = {"planner": "verifier-v1"}
    assert not graded(traced(prompt_audit=AUDIT), expected_prompt_versions=versions).passed


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ([RULE, RULE | {"enabled": False}], ""),
        (None, "gatekeeper_result.rules is missing"),
        ([], "gatekeeper_result.rules is empty"),
        ({"a": RULE}, "gatekeeper_result.rules is not a list"),
        (
            [RULE, {"id": "b", "enabled": True}],
            "gatekeeper_result.rules[1] has no default_severity",
        ),
        (["evidence"], "gatekeeper_result.rules[0] has no id, enabled, default_severity"),
    ],
)
def test_gatekeeper_rules_need_their_three_fields(rules, reason):
    result = graded(traced(gatekeeper_result={"rules": rules}), require_gatekeeper_rules=True)
    assert (result.passed, result.reason) == (not reason, reason)


def test_an_audit_in_the_reply_needs_no_trace():
    assert graded(Reply("x", prompt_audit=AUDIT), require_prompt_audit=True).passed


@pytest.mark.parametrize(
    "expected",
    [
        {"expected_prompt_versions": ["planner"]},
        {"expected_prompt_versions": [{"name": "planner"}]},
        {"expected_prompt_versions": [{"a": "1"}, {"a": "2"}]},
        {"expected_prompt_audit_version": ""},
        {"require_prompt_audit": "maybe"},
    ],
)
def test_a_value_that_cannot_be_checked_is_refused(expected):
    with pytest.raises(InputError):
        prepared(**expected)


@pytest.mark.parametrize("empty", [{}, []])
def test_no_listed_versions_ask_for_nothing_and_are_no_check_alone(project, empty):
    project.jsonl("outputs.jsonl", [{"id": "a", "output": "x", "trace": COMPLETE}])
    case = {"id": "a", "input": "?", "expectedPromptVersions": empty}
    project.suite([case | {"requirePromptAudit": True}], agent={"recorded": "outputs.jsonl"})
    [trial] = project.json("run")["cases"][0]["trials"]
    assert [(c["name"], c["passed"]) for c in trial["checks"]] == [("require_prompt_audit", True)]
    project.jsonl("golden.jsonl", [case])
    alone = project.run("run")
    assert (alone.code, "it has nothing to check" in alone.err) == (2, True)


def test_a_negative_fixture_passes_only_while_the_gap_is_caught(project):
    traces = {"closed": COMPLETE, "gap": evaluated(verdict="LOW_CONFID"), "no gap": COMPLETE}
    project.jsonl(
        "outputs.jsonl", [{"id": k, "output": "x", "trace": v} for k, v in traces.items()]
    )
    cases = [{"id": id, "input": id, **ALL_FOUR} for id in traces]
    for case in cases[1:]:
        case["must_fail"] = list(ALL_FOUR)
    report = project.suite(cases, agent={"recorded": "outputs.jsonl"}).json("run")
    assert [case["status"] for case in report["cases"]] == ["pass", "pass", "fail"]
    assert [len(case["trials"][0]["checks"]) for case in report["cases"]] == [4, 4, 4]


def test_the_suite_may_say_that_the_audit_is_in_a_span(project):
    trace = [span("a"), span("b", prompt_audit=json.dumps(AUDIT), gate=json.dumps(GATEKEEPER))]
    project.jsonl("outputs.jsonl", [{"id": "a", "output": "x", "trace": trace}])
    places = {
        "prompt_audit": "spans[].attributes.prompt_audit | [0]",
        "gatekeeper_result": "spans[].attributes.gate | [0]",
    }
    case = {"id": "a", "input": "?", "expected": ALL_FOUR}
    report = project.suite([case], agent={"recorded": "outputs.jsonl"}, audit=places).json("run")
    assert report["verdict"] == "pass"
    assert report["cases"][0]["trials"][0]["prompt_audit"] == AUDIT
