"""What `blame` and `--mutate` share: a plan that searches, and the result that it fills in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from goldgate.engine.experiment import Experiment
from goldgate.engine.plan import Plan
from goldgate.engine.scheduler import Progress
from goldgate.errors import InputError
from goldgate.suite.suite import Suite
from goldgate.workflows.causes.findings import Search
from goldgate.workflows.causes.searches import Evidence

Result = TypeVar("Result", bound=Search)


@dataclass(frozen=True)
class Workflow(Generic[Result]):
    plan: Plan
    evidence: Evidence
    result: Result
    finish: Callable[[], None] = lambda: None

    def run(self, experiment: Experiment, progress: Progress | None = None) -> Result:
        report = experiment.run(self.plan, progress)
        result = self.result
        result.run, result.agent_calls = report.run, self.evidence.calls
        result.usage, result.grading_usage = report.usage, report.grading_usage
        result.notes += report.notes
        if self.evidence.is_cut_short:
            result.stopped = report.reasons[0]
        elif report.verdict != "pass":
            result.notes += [f"{reason}." for reason in report.reasons]
        self.finish()
        return result


def refuse_fixed_agents(suite: Suite) -> None:
    if suite.agent_specs and all(spec.http or spec.recorded for spec in suite.agent_specs):
        raise InputError(
            "the agent is a deployed service or recorded outputs, so goldgate cannot see or run "
            "another version of it",
            "give a suite whose `python`, `command` or `model` agent runs from the repository",
        )
