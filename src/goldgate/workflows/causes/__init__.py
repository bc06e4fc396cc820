"""Finding out why a run failed: groups of failures, controls, blame and mutants."""

from dataclasses import replace
from typing import Any

from goldgate.engine.plan import Plan
from goldgate.store.results import Group, Marker


def with_diagnosis(plan: Plan) -> Plan:
    """Return a plan whose report groups its failures if the run does not pass."""

    def diagnose(*arguments: Any) -> tuple[list[Group], list[Marker]]:
        # A passing run never gets here, and so never pays for this import.
        from goldgate.workflows.causes.diagnosis import diagnose

        return diagnose(*arguments)

    return replace(plan, diagnose=diagnose)
