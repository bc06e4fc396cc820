"""A report is written from the store a case at a time, however many there are."""

import os
import subprocess
import sys

from goldgate.store.database import TRIAL_BITS, RunStore
from support.project import GOLDGATE

CASES = int(os.environ.get("GOLDGATE_TEST_CASES", "100000"))
# A child's peak starts from its parent's size, so a small process stands between it and pytest.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10), usage.ru_utime + usage.ru_stime)
"""


def peak_megabytes(project, *arguments):
    command = [sys.executable, "-c", PEAK, *GOLDGATE, *arguments]
    megabytes, seconds = subprocess.check_output(command, cwd=project.folder).split()
    print(f"goldgate {' '.join(arguments)}: {int(megabytes)} MB, {float(seconds):.1f} s of CPU")
    return int(megabytes)


def copy_the_case(project, count):
    """Much quicker than running as many."""
    with RunStore.open(max(project.folder.rglob("*.sqlite"))) as store:
        [(case, outcome, [trial])] = store.cases()
        store.add_cases((n, case) for n in range(1, count))
        store.add_outcomes((n, 0, outcome) for n in range(1, count))
        store.add_trials(((n << TRIAL_BITS) + 1, trial) for n in range(1, count))
        head = store.get("report")
        head["counts"].update(cases=count, passed=count)
        store.put("report", head)


def test_json_of_a_large_run_takes_no_more_memory_than_of_one_case(project):
    project.suite([{"input": "a", "expected": "a"}]).run("run")
    limit = peak_megabytes(project, "report", "--format", "json") + 15
    copy_the_case(project, CASES)
    assert peak_megabytes(project, "report", "-o", "large.json") < limit
    assert peak_megabytes(project, "report", "large.json", "-o", "again.json") < limit
    with (project / "again.json").open() as file:
        assert sum('"trials":[{' in line for line in file) == CASES
