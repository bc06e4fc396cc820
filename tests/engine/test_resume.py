import random
import signal

import pytest

from support.planned import AGENT, cases, essence, plan, wait_until


@pytest.mark.parametrize(
    ("stop", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_only_the_calls_in_flight_are_paid_for_again(planned, stop, code):
    process = planned.setup(10, concurrency=2).start("run", env=plan(c5="W", c6="W"))
    wait_until(lambda: len(planned.log()) == 7)
    process.send_signal(stop)
    process.communicate(timeout=60)
    assert process.returncode == code
    planned.forget_calls()
    report = planned.gate("--resume")
    assert (report["verdict"], report["counts"]["passed"]) == ("pass", 10)
    assert sorted(planned.calls()) == ["c5", "c6", "c7", "c8", "c9"]


def test_twenty_kills_at_random_moments_change_nothing(planned):
    flaky = {f"c{n}": "PPFPP" for n in range(4)}
    planned.setup(cases(60, agent="x") + cases(150, "d", agent="y"), concurrency=4)
    flags = ["--set", "gate.max_broken=5"]
    planned.baseline(*flags, "--trials", 5, env=plan(**flaky))
    env = plan(**dict.fromkeys(flaky, "FFP"), d1="FFFP", d2="F", d3="H")
    env |= {"DELAY": "0.02"}
    undisturbed = planned.gate(*flags, env=env)
    needed = undisturbed["counts"]["agent_calls"]
    assert any(case["rounds"] > 1 for case in undisturbed["cases"]), "it must reach further rounds"
    assert any(len(case["trials"]) > case["rounds"] for case in undisturbed["cases"]), "and retries"
    for run in (planned / ".goldgate").rglob(f"{undisturbed['run']}*"):
        run.unlink()
    planned.forget_calls()

    for moment in sorted(random.Random(7).sample(range(1, needed - 20), 20)):
        process = planned.start("run", "--resume", *flags, env=env)
        goal = max(moment, len(planned.log()) + 1)
        wait_until(lambda: len(planned.log()) >= goal)  # noqa: B023
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL

    assert essence(planned.gate("--resume", *flags, env=env)) == essence(undisturbed)
    assert len(planned.log()) <= needed + 20 * 4


def test_resume_redoes_just_the_ungraded_trials(planned):
    first = planned.setup(4).gate(env=plan(c1="U"))
    planned.forget_calls()
    second = planned.gate("--resume")
    assert (second["run"], second["verdict"], planned.calls()) == (first["run"], "pass", {"c1": 1})


def test_a_cap_on_calls_is_inconclusive_and_resumable(planned):
    report = planned.setup(10).gate("--max-calls", 4)
    assert (report["verdict"], len(planned.log())) == ("inconclusive", 4)
    assert planned.gate("--resume")["verdict"] == "pass"
    assert len(planned.log()) == 10


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda p: p.write("agent.py", AGENT + "# edited\n"), "agent.py"),
        (lambda p: p.write("helper.py", "LIMIT = 2\n"), "helper.py"),
        (lambda p: p.write("policy.txt", "60 days"), "policy.txt"),
        (lambda p: p.jsonl("golden.jsonl", cases(3, input="new")), "golden"),
        (lambda p: p.setup(3, timeout_s=5, reports="${PLACE:-out}"), "timeout_s"),
        (lambda p: p.commit(), "commit"),
        (lambda p: {"PLACE": "elsewhere"}, "PLACE"),
    ],
)
def test_resume_refuses_what_has_changed_by_name(planned, change, named):
    planned.setup(3, reports="${PLACE:-out}").write("policy.txt", "30 days")
    planned.commit()
    planned.gate("--max-calls", 1)
    env = change(planned)
    refusal = planned.run("run", "--resume", env=env if isinstance(env, dict) else None)
    assert (refusal.code, len(planned.log())) == (2, 1) and named in refusal.err


def test_a_run_that_is_still_going_cannot_be_resumed(planned):
    process = planned.setup(1).start("run", env=plan("W"))
    try:
        wait_until(planned.log)
        refusal = planned.run("run", "--resume")
    finally:
        process.kill()
        process.communicate()
    assert refusal.code == 2 and "still going" in refusal.err


def test_a_look_at_one_case_does_not_stand_in_the_way_of_a_resume(planned):
    capped = planned.setup(4).gate("--max-calls", 2)
    planned.gate("--only", "id=c0")
    assert planned.gate("--resume")["run"] == capped["run"]


def test_a_report_says_when_a_later_run_is_unfinished(planned):
    planned.setup(1).gate()
    process = planned.start("run", env=plan("W"))
    wait_until(lambda: len(planned.log()) == 2)
    process.kill()
    process.communicate()
    assert "has not finished" in planned.run("report").err


def test_resume_refuses_another_version_of_a_library_but_not_a_new_library(
    planned, tmp_path_factory
):
    site = tmp_path_factory.mktemp("site")
    installed = site / "shop_sdk-1.0.dist-info"
    installed.mkdir()
    env = {"PYTHONPATH": str(site)}
    planned.setup(3).gate("--max-calls", 1, env=env)
    upgraded = installed.rename(site / "shop_sdk-2.0.dist-info")
    refusal = planned.run("run", "--resume", env=env)
    assert refusal.code == 2 and "the library shop_sdk changed" in refusal.err

    upgraded.rename(installed)
    (site / "other-1.0.dist-info").mkdir()
    assert (planned.gate("--resume", env=env)["verdict"], len(planned.log())) == ("pass", 3)
    planned.baseline(env=env)
    assert "shop_sdk" not in (planned / "baselines/current.json").read_text()
