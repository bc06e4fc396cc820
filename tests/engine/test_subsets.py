"""Runs of some of the cases that still keep the baseline."""

from support.planned import cases, plan

KNOWN = plan(c0="F")


def ids(report):
    return [case["id"] for case in report["cases"]]


def test_only_with_a_baseline_knows_the_known_failures(planned):
    planned.setup(10).baseline(env=KNOWN)
    some = ("--only", "id=c0", "--only", "id=c1")
    assert planned.gate(*some, env=KNOWN)["verdict"] == "fail"
    held = planned.gate(*some, "--baseline", "current", env=KNOWN)
    assert (held["verdict"], held["baseline"]["removed"]) == ("pass", [])
    worse = planned.gate(*some, "--baseline", "current", env=plan("F"))
    assert worse["baseline"]["broken"] == ["c1"]


def test_a_sample_covers_every_slice_and_follows_its_seed(planned):
    planned.setup(cases(40, "a", agent="large") + cases(1, "b", agent="small")).baseline()
    first = planned.gate("--sample", 5)
    assert (first["verdict"], len(ids(first)), ids(first)[-1]) == ("pass", 5, "b0")
    assert ids(planned.gate("--sample", 5)) == ids(first)
    assert ids(planned.gate("--sample", 5, "--seed", 1)) != ids(first)
    assert planned.gate("--sample", 5, env=plan(b0="F"))["baseline"]["broken"] == ["b0"]
    assert planned.run("baseline", "update", "--from-run", first["run"]).code == 2


def test_failed_runs_what_failed_last(planned):
    planned.setup(10).baseline(env=KNOWN)
    planned.gate(env=plan(c0="F", c7="F"))
    mended = planned.gate("--failed", env=KNOWN)
    assert (mended["verdict"], ids(mended)) == ("pass", ["c0", "c7"])
    planned.gate()
    nothing = planned.run("run", "--failed")
    assert (nothing.code, "no case failed" in nothing.err) == (2, True)


def test_a_sample_resumes(planned):
    planned.setup(20).baseline()
    assert planned.gate("--sample", 6, "--max-calls", 2)["verdict"] == "inconclusive"
    assert planned.gate("--sample", 6, "--resume")["verdict"] == "pass"
    assert len(planned.log()) == 6


def test_failed_leaves_out_a_suite_in_which_nothing_failed(planned):
    planned.setup(3).write("other.yaml", (planned / "goldgate.yaml").read_text())
    planned.run("run", "other.yaml")
    planned.run("run", env=KNOWN)
    again = planned.run("run", "goldgate.yaml", "other.yaml", "--failed")
    assert (again.code, "other.yaml is left out" in again.err) == (0, True), again
    assert planned.run("run", "goldgate.yaml", "other.yaml", "--failed").code == 2
