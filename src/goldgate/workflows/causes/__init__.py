"""Find out why a run failed, by groups of failures, controls, blame and mutants."""

from typing import Any

from goldgate.store.results import Group, Marker


def diagnose(*arguments: Any) -> tuple[list[Group], list[Marker]]:
    """Group a run's failures. A passing run never calls this, and so never pays for the import."""
    from goldgate.workflows.causes.diagnosis import diagnose

    return diagnose(*arguments)
