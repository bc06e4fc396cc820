import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.http_service import HttpService
from support.model_server import Fault
from support.spans import AUDIT, GATEKEEPER, chat, evaluated, span

TRACE = evaluated(verdict="PASS", prompt_audit=AUDIT, gatekeeper_result=GATEKEEPER)
KEY = "key-12345678"
CASES = [
    {"id": "first", "input": "Why?", "expected": {"require_prompt_audit": True}},
    {"id": "second", "input": "How?", "expected": {"must_mention": ["pool"]}},
]


def routes():
    return {
        "/health": {"status": "UP"},
        "/chat": {"answer": f"The pool, says {KEY}."},
        "/traces/": TRACE,
        "/feedback": {"ok": True},
    }


@pytest.fixture
def service():
    with HttpService(routes()) as service:
        yield service


def write_suite(project, url, **changes):
    http = {
        "url": f"{url}/chat",
        "headers": {"Authorization": f"Bearer {KEY}"},
        "body": {"session": "{{session_id}}", "q": "{{input}}"},
        "output": "answer",
        "trace": {"url": url + "/traces/{{session_id}}", "wait_s": 0.1},
    }
    preflight = {
        "ready": {"url": "/health", "expect": {"status": "UP"}},
        "feedback": {"url": "/feedback", "body": {"session": "{{session_id}}", "useful": True}},
        "start": "make serve",
    }
    return project.suite(CASES, agent={"http": http}, preflight=preflight | changes)


def statuses(result):
    return [step["status"] for step in result.json["steps"]]


def test_it_goes_through_one_session_and_keeps_a_bundle_without_secrets(project, service):
    result = write_suite(project, service.url).run(
        "preflight", "--session-id", "demo-1", "--format", "json"
    )
    assert (result.code, statuses(result)) == (0, ["pass"] * 5)
    assert service.paths() == ["/health", "/chat", "/traces/demo-1", "/feedback"]
    assert service.calls[3].json == {"session": "demo-1", "useful": True}
    shown = ["session_id", "service_verdict", "gatekeeper_rule_version", "prompt_audit_version"]
    assert [result.json[key] for key in shown] == ["demo-1", "PASS", "rules-v1", "prompts-v1"]
    texts = [(project / path).read_text() for path in result.json["paths"]]
    _, asked, trace, _, summary = map(json.loads, texts)
    assert asked["request"]["body"] == {"session": "demo-1", "q": "Why?"}
    assert (trace["response"]["body"], summary) == (TRACE, result.json)
    assert KEY not in "".join(texts) + result.out
    assert (project / ".goldgate/.gitignore").exists()


def test_the_text_summary_names_the_versions_and_the_paths(project, service):
    result = write_suite(project, service.url, bundle="out").run("preflight", "--session-id", "s")
    for shown in ("session id: s", "verdict: PASS", "rules-v1", "prompts-v1", "out/s/summary.json"):
        assert shown in result.out


@pytest.mark.parametrize(
    ("route", "answer", "code", "passed", "fix"),
    [
        ("/health", Fault(503), 3, 0, "not ready"),
        ("/health", {"status": "DOWN"}, 1, 0, "not ready"),
        ("/chat", Fault(401), 3, 1, "credentials"),
        ("/chat", Fault(500), 1, 1, "service's log"),
        ("/chat", {"text": "hi"}, 1, 1, "`output`"),
        ("/traces/", Fault(404), 1, 2, "wait_s"),
        ("/traces/", TRACE | {"session_id": "another"}, 1, 2, "session id"),
        ("/traces/", evaluated(verdict="PASS"), 1, 3, "mend the service"),
        ("/feedback", Fault(400), 1, 4, "`body`"),
    ],
)
def test_it_stops_at_the_first_failing_step_and_says_what_to_do(
    project, service, route, answer, code, passed, fix
):
    service.routes[route] = answer
    result = write_suite(project, service.url).run("preflight", "--format", "json")
    failure = "fail" if code == 1 else "inconclusive"
    assert result.code == code
    assert statuses(result) == ["pass"] * passed + [failure] + ["skipped"] * (4 - passed)
    assert fix in result.json["fix"]
    assert service.paths()[-1].startswith(route)
    assert service.paths().count("/chat") <= 1


@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ({"feedback": "/feedback/{{metadata.user}}"}, "mend the feedback request"),
        ({"trace": "debug"}, "with its `trace`"),
    ],
)
def test_a_service_that_is_up_is_not_blamed_for_the_suite(project, service, changes, fix):
    assert fix in write_suite(project, service.url, **changes).json("preflight")["fix"]


def test_by_default_it_sends_the_services_first_case_that_should_pass(project, service):
    negative = CASES[0] | {"id": "gap", "must_fail": ["require_prompt_audit"]}
    cases = [CASES[0] | {"agent": "local"}, negative, CASES[1]]
    http = {"url": f"{service.url}/chat", "output": "answer"}
    local = {"local": {"python": "agent.py:answer"}}
    project.suite(cases, agent={"http": http}, agents=local, preflight={})
    assert project.run("preflight").code == 0
    assert [call.body for call in service.calls] == [b"How?"]


def test_the_checks_know_the_suites_prices(project, service):
    service.routes["/traces/"] = {"spans": [span("r"), chat("a", "r", gen_ai__request__model="m")]}
    http = {"url": f"{service.url}/chat", "trace": "/traces/{{session_id}}"}
    preflight = {"input": "Why?", "expected": {"max_cost_usd": 0.00001}}
    prices = {"m": {"input": 1, "output": 2}}
    project.suite(agent={"http": http}, preflight=preflight, prices=prices)
    assert "took $2e-05, over the budget" in project.json("preflight")["reasons"][0]


def test_a_service_that_hangs_is_given_up(project, service):
    service.routes["/health"] = service.hang
    result = write_suite(project, service.url, timeout_s=1).run("preflight", "-o", "steps.xml")
    assert result.code == 1
    assert "preflight.timeout_s" in result.out
    assert (
        ElementTree.parse(project / "steps.xml").find(".//testcase[@name='ready']/failure")
        is not None
    )


def test_a_failure_leaves_no_files_of_an_earlier_success(project, service):
    write_suite(project, service.url).run("preflight", "--session-id", "../a b")
    service.routes["/chat"] = Fault(500)
    bundle = project / project.json("preflight", "--session-id", "../a b")["bundle"]
    assert bundle.resolve().parent == (project / ".goldgate/preflight").resolve()
    assert sorted(path.name for path in Path(bundle).iterdir()) == [
        "1-ready.json",
        "2-chat.json",
        "summary.json",
    ]


def test_base_url_moves_every_route_of_the_service(project, service):
    with HttpService({f"/v2{route}": answer for route, answer in routes().items()}) as staging:
        write_suite(project, service.url, case="second")
        result = project.run("preflight", "--base-url", f"{staging.url}/v2/", "--session-id", "s")
    assert (result.code, service.calls) == (0, [])
    assert staging.paths() == ["/v2/health", "/v2/chat", "/v2/traces/s", "/v2/feedback"]
    assert staging.calls[1].json["q"] == "How?"


def test_a_suite_without_an_http_agent_sets_the_routes_itself(project, service):
    preflight = {
        "ready": "/health",
        "chat": {"url": "/chat", "output": "answer"},
        "trace": "/traces/{{session_id}}",
        "input": "Hello",
        "summary": {"verdict": "length(diagnosis_session)"},
    }
    project.suite(preflight=preflight)
    result = project.run("preflight", "--base-url", service.url, "--format", "json")
    assert statuses(result) == ["pass", "pass", "pass", "unset", "unset"]
    assert (service.calls[1].body, result.json["service_verdict"]) == (b"Hello", 1)


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"case": "secnod"}, [], "did you mean `second`"),
        ({"feedback": "/feedback/{{sesion_id}}"}, [], "did you mean `session_id`"),
        ({"bundle": "agent.py"}, [], "cannot keep the bundle"),
        ({}, ["--base-url", "localhost:8080"], "http://host:port"),
    ],
)
def test_a_wrong_setting_is_refused_before_any_request(
    project, service, changes, arguments, message
):
    result = write_suite(project, service.url, **changes).run("preflight", *arguments)
    assert (result.code, service.calls) == (2, [])
    assert message in result.err
