"""Regression tests for AI agents.

The names in `__all__` are the public API. Each is imported on first use, so that an agent which
only wants `PromptCatalog` or `Reply` does not pay for the engine.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from goldgate.version import __version__ as __version__

if TYPE_CHECKING:
    from goldgate.api import accept, run_suite, update_baseline
    from goldgate.checks.grader import Check
    from goldgate.errors import InputError, Unavailable
    from goldgate.evaluation import (
        ItemResult,
        Matcher,
        all_of,
        any_of,
        criteria_match,
        decision_match,
        evaluate_golden_set,
        load_golden_set,
        semantic_match,
    )
    from goldgate.providers.endpoints import Provider
    from goldgate.records import (
        CheckResult,
        Context,
        Document,
        GoldenExample,
        Reply,
        ToolCall,
        Usage,
    )
    from goldgate.store.results import Report
    from goldgate.suite.prompts import PromptCatalog
    from goldgate.suite.suite import Suite, load_suite
    from goldgate.workflows.compare.regression import detect_regression

__all__ = [
    "Check",
    "CheckResult",
    "Context",
    "Document",
    "GoldenExample",
    "InputError",
    "ItemResult",
    "Matcher",
    "PromptCatalog",
    "Provider",
    "Reply",
    "Report",
    "Suite",
    "ToolCall",
    "Unavailable",
    "Usage",
    "accept",
    "all_of",
    "any_of",
    "criteria_match",
    "decision_match",
    "detect_regression",
    "evaluate_golden_set",
    "load_golden_set",
    "load_suite",
    "run_suite",
    "semantic_match",
    "update_baseline",
]

_HOMES = {
    "checks.grader": ("Check",),
    "store.results": ("Report",),
    "api": ("accept", "run_suite", "update_baseline"),
    "errors": ("InputError", "Unavailable"),
    "evaluation": (
        "ItemResult",
        "Matcher",
        "all_of",
        "any_of",
        "criteria_match",
        "decision_match",
        "evaluate_golden_set",
        "load_golden_set",
        "semantic_match",
    ),
    "workflows.compare.regression": ("detect_regression",),
    "suite.prompts": ("PromptCatalog",),
    "providers.endpoints": ("Provider",),
    "records": (
        "CheckResult",
        "Context",
        "Document",
        "GoldenExample",
        "Reply",
        "ToolCall",
        "Usage",
    ),
    "suite.suite": ("Suite", "load_suite"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"goldgate.{module}"), name)
    raise AttributeError(f"module 'goldgate' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
