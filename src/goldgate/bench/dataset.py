"""From an export to the issues that are evaluated, and those that may be learnt from."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from hashlib import file_digest, sha256
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct, to_builtins

from goldgate.bench.issues import Issue, LeftOut, read_issues
from goldgate.bench.tasks import PRIORITIES, TASKS, TRIAGE, Task, priority_table
from goldgate.errors import InputError, import_extra, suggest
from goldgate.system.files.text import open_bytes

if TYPE_CHECKING:
    import pandas

DEFAULT_PER_CLASS = 50
FILE_ORDER = "order in the file"
FOLDS = 5
_FEWEST_STORIES = 4  # With fewer, the split leaves nothing to train on.

Fold = tuple[list[Issue], list[Issue]]


class Sample(Struct, kw_only=True):
    """The flow of rows from the file to the evaluated sample."""

    file: str
    sha256: str
    dataset_type: str
    seed: int
    n_per_class: int | None
    rows: int
    left_out: list[LeftOut]
    usable: int
    class_distribution: dict[str, int]
    """Of the usable rows."""
    training: int
    ordered_by: str | None
    """What stands for time, where the rows were split in time."""
    priority_map: dict[str, str]
    short_classes: dict[str, int]
    """The classes with fewer rows than `n_per_class`, and how many each has."""
    class_counts: dict[str, int]
    ids: list[str]


@dataclass(frozen=True)
class Dataset:
    task: Task
    evaluated: list[Issue]
    training: list[Issue]
    sample: Sample

    @property
    def spare(self) -> list[Issue]:
        """The training rows, less those filed under the title of an evaluated issue."""
        evaluated = {issue.title.casefold() for issue in self.evaluated}
        return [issue for issue in self.training if issue.title.casefold() not in evaluated]


def load_dataset(
    dataset_path: str | PathLike[str],
    dataset_type: str,
    n_per_class: int | None = None,
    seed: int = 42,
    *,
    priority_map: Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
    balanced: bool = False,
) -> tuple["pandas.DataFrame", dict[str, Any]]:
    """The rows to evaluate, and an account of how they were chosen.

    `jira-sr` gives a balanced sample, of 50 a class by default. `tawos` gives the newest fifth
    of the stories, all of it by default, or with `balanced` such a sample of each point value.
    """
    tasks = {task.dataset_type: task for task in TASKS.values()}
    if dataset_type not in tasks:
        raise InputError(f"`{dataset_type}` is no type of data set", suggest(dataset_type, tasks))
    task = tasks[dataset_type]
    dataset = prepare_dataset(
        Path(dataset_path), task, n_per_class, seed, priority_map, columns, balanced
    )
    texts = ["id", "title", "description", *([] if task is TRIAGE else ["acceptance_criteria"])]
    frame = import_extra("pandas", "bench").DataFrame(
        {name: getattr(issue, name) for name in texts} | {task.field: issue.label}
        for issue in dataset.evaluated
    )
    return frame, to_builtins(dataset.sample)


def prepare_dataset(
    path: Path,
    task: Task,
    n_per_class: int | None = None,
    seed: int = 42,
    priority_map: Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
    balanced: bool = False,
) -> Dataset:
    if n_per_class is not None and n_per_class < 1:
        raise InputError(f"{n_per_class} issues a class is no sample", "ask for 1 or more")
    with open_bytes(path) as file:
        file_hash = file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    priorities = priority_table(priority_map) if task is TRIAGE else {}
    issues, left_out = read_issues(path, task, priorities, columns or {})
    if task is not TRIAGE and not balanced:
        issues, left_out = _without_undated(issues, left_out)
    _require_enough(path, task, issues, left_out)
    if task is TRIAGE:
        n_per_class, ordered_by = n_per_class or DEFAULT_PER_CLASS, None
        evaluated, training = draw(issues, n_per_class, seed)
    elif balanced:
        n_per_class, ordered_by = n_per_class or DEFAULT_PER_CLASS, None
        evaluated, training = _draw_on_the_scale(path, task, issues, n_per_class, seed)
    else:
        evaluated, training, ordered_by = _split_in_time(issues)
        if n_per_class:
            evaluated, _ = draw(evaluated, n_per_class, seed)
    counts = _count(task, evaluated)
    sample = Sample(
        file=path.name,
        sha256=file_hash,
        dataset_type=task.dataset_type,
        seed=seed,
        n_per_class=n_per_class,
        rows=len(issues) + len(left_out),
        left_out=left_out,
        usable=len(issues),
        class_distribution=_count(task, issues),
        training=len(training),
        ordered_by=ordered_by,
        priority_map=priorities,
        short_classes={name: n for name, n in counts.items() if n < (n_per_class or 0)},
        class_counts=counts,
        ids=[issue.id for issue in evaluated],
    )
    return Dataset(task, evaluated, training, sample)


def shuffle_key(seed: int, name: object) -> bytes:
    """A random order that no Python version, library or order of rows can change."""
    return sha256(f"{seed}:{name}".encode(errors="replace")).digest()


def folds_for(training: list[Issue], evaluated: list[Issue]) -> list[Fold]:
    """The issues to learn priorities from, each time with those that are then predicted.

    That is once, unless the sample took so much of a class that the rest could not teach it.
    No issue is ever learnt from in the fold that predicts it.
    """
    spare = Counter(issue.label for issue in training)
    if all(spare[issue.label] >= FOLDS for issue in evaluated):
        return [(training, evaluated)]
    by_class = sorted(evaluated, key=lambda issue: issue.label)
    return [
        ([*training, *(issue for at, issue in enumerate(by_class) if at % FOLDS != start)], asked)
        for start in range(FOLDS)
        if (asked := by_class[start::FOLDS])
    ]


def draw(issues: list[Issue], n_per_class: int, seed: int) -> tuple[list[Issue], list[Issue]]:
    drawn: list[Issue] = []
    rest: list[Issue] = []
    seen: Counter[object] = Counter()
    for issue in sorted(issues, key=lambda issue: shuffle_key(seed, issue.id)):
        seen[issue.label] += 1
        (drawn if seen[issue.label] <= n_per_class else rest).append(issue)
    return drawn, rest


def _draw_on_the_scale(
    path: Path, task: Task, stories: list[Issue], n_per_class: int, seed: int
) -> tuple[list[Issue], list[Issue]]:
    drawn, rest = draw(stories, n_per_class, seed)
    evaluated = [story for story in drawn if story.label in task.answers]
    rest += [story for story in drawn if story.label not in task.answers]
    if not evaluated or not rest:
        cause = f"{n_per_class} stories of each Fibonacci value would be "
        cause += "all that it has, with none left to train on" if evaluated else "none"
        raise InputError(cause, "ask for fewer a class, or for the split in time", path)
    return evaluated, rest


def _without_undated(
    stories: list[Issue], left_out: list[LeftOut]
) -> tuple[list[Issue], list[LeftOut]]:
    """A few missing dates must not mean the file's order, which in Jira is newest first."""
    dated = [story for story in stories if story.created is not None]
    if 2 * len(dated) <= len(stories):
        return stories, left_out
    undated = (story for story in stories if story.created is None)
    more = [LeftOut(story.line, story.id, "no readable creation date") for story in undated]
    return dated, sorted([*left_out, *more], key=lambda row: row.line)


def _split_in_time(stories: list[Issue]) -> tuple[list[Issue], list[Issue], str]:
    """The 60/20/20 split of Deep-SE's replications, whose off-by-one keeps figures comparable."""
    dated = all(story.created is not None for story in stories)
    if dated:
        stories = sorted(stories, key=lambda story: (story.created, len(story.id), story.id))
    train, validation = 60 * len(stories) // 100, 20 * len(stories) // 100
    ordered_by = "creation date" if dated else FILE_ORDER
    return stories[train + validation - 1 :], stories[: train - 1], ordered_by


def _count(task: Task, issues: Iterable[Issue]) -> dict[str, int]:
    counts = Counter(issue.label for issue in issues)
    return {str(name): counts[name] for name in (PRIORITIES if task is TRIAGE else sorted(counts))}


def _require_enough(path: Path, task: Task, issues: list[Issue], left_out: list[LeftOut]) -> None:
    needed = 1 if task is TRIAGE else _FEWEST_STORIES
    if len(issues) >= needed:
        return
    cause = f"it has {len(issues)} usable rows, and {task.name} needs at least {needed}"
    if reasons := Counter(row.reason for row in left_out).most_common(5):
        cause += "; left out: " + ", ".join(f"{reason} ({count})" for reason, count in reasons)
    unmapped = any("priority map" in row.reason for row in left_out)
    fix = "map each name to a class, as in --map P1=Critical" if unmapped else "export more issues"
    raise InputError(cause, fix, path)
