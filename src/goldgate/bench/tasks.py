"""The two things that a model is asked: an issue's priority, and a story's points."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from goldgate.errors import InputError, suggest

TaskName = Literal["triage", "estimation"]
Label = str | int | float

PRIORITIES = ("Critical", "High", "Medium", "Low")
FIBONACCI = (1, 2, 3, 5, 8, 13, 21)
CALIBRATED = "calibrated"

PRIORITY_MAP = {
    **{name: name for name in PRIORITIES},
    "Blocker": "Critical",
    "Major": "High",
    "Minor": "Medium",
    "Trivial": "Low",
    # The two ends of Jira Cloud's default scheme.
    "Highest": "Critical",
    "Lowest": "Low",
}


@dataclass(frozen=True)
class Task:
    name: TaskName
    dataset_type: str
    field: str
    """The answer's key in the model's JSON."""
    prediction_key: str
    answers: tuple[Label, ...]
    """What a model may say, in order of size."""
    unreadable: Label
    """The prediction where a model gave no valid answer."""
    default_strategies: tuple[str, ...]
    reference: str
    """The baseline that every other condition is tested against."""
    instructions: str
    thinking: str
    """What the `cot` strategy asks the model to consider."""

    @property
    def strategies(self) -> tuple[str, ...]:
        """`calibrated` runs only when named, so that a stored run's command gives that run."""
        return (*self.default_strategies, CALIBRATED)

    def nearest_answer(self, label: Label) -> Label:
        """The label itself, or for points off the scale the closest that are on it."""
        return min(self.answers, key=lambda answer: self.distance(answer, label))

    def check_strategy(self, strategy: str) -> None:
        if strategy not in self.strategies:
            cause = f"`{strategy}` is no strategy for {self.name}"
            raise InputError(cause, suggest(strategy, self.strategies))

    def distance(self, one: Label, other: Label) -> float:
        """In points, or in classes, where Unknown is further from any class than another is."""
        if not isinstance(one, str) and not isinstance(other, str):
            return abs(one - other)
        if one in self.answers and other in self.answers:
            return abs(self.answers.index(one) - self.answers.index(other))
        return len(self.answers)


TRIAGE = Task(
    name="triage",
    dataset_type="jira-sr",
    field="priority",
    prediction_key="predicted_priority",
    answers=PRIORITIES,
    unreadable="Unknown",
    default_strategies=("zero-shot", "few-shot-3", "few-shot-6", "cot", "similar"),
    reference="keywords",
    instructions=(
        "You triage software issues. Choose the priority of the issue.\n"
        "Critical: a crash, data loss, a security hole, or a release is blocked.\n"
        "High: an important function is broken.\n"
        "Medium: a small fault or an improvement, or there is a workaround.\n"
        "Low: cosmetic, such as a typo, documentation or a cleanup."
    ),
    thinking="what is affected and how badly",
)

ESTIMATION = Task(
    name="estimation",
    dataset_type="tawos",
    field="story_points",
    prediction_key="predicted_sp",
    answers=FIBONACCI,
    unreadable=5,
    default_strategies=("zero-shot", "few-shot-3", "cot", "similar"),
    reference="median",
    instructions=(
        "You estimate the effort of software stories in story points: 1, 2, 3, 5, 8, 13 or 21.\n"
        "1 is a trivial change, 3 an ordinary task, 8 a large one, and 21 a project of its own."
    ),
    thinking="what has to be done and how much work that is",
)

TASKS: dict[str, Task] = {task.name: task for task in (TRIAGE, ESTIMATION)}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise InputError(f"`{name}` is no task", suggest(name, TASKS))
    return TASKS[name]


def priority_key(name: str) -> str:
    """A priority's name, whatever its case, width, spacing or closing full stop."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def priority_table(changes: Mapping[str, str] | None = None) -> dict[str, str]:
    """A tracker's priority names, as `priority_key` writes them, and the class of each."""
    classes = {name.casefold(): name for name in PRIORITIES}
    table = {}
    for name, target in (PRIORITY_MAP | dict(changes or {})).items():
        if (found := classes.get(target.strip().casefold())) is None:
            cause = f"`{name}` is mapped to `{target}`, which is no class"
            raise InputError(cause, f"use one of: {', '.join(PRIORITIES)}")
        table[priority_key(name)] = found
    return table
