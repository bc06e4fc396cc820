"""The solved issues that a few-shot prompt shows."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any

from goldgate.bench.dataset import shuffle_key
from goldgate.bench.issues import Issue
from goldgate.bench.tasks import TRIAGE, Label, Task
from goldgate.errors import import_extra

# Invented and model-labelled. They stand in, without an id, where the data has no issue to spare.
_STAND_INS: dict[str, list[tuple[Label, str, str]]] = {
    "triage": [
        ("Critical", "Journal is wiped on restart", "Committed entries are gone after a reboot."),
        ("High", "Scheduled exports never start", "Jobs stay queued until someone runs them."),
        ("Medium", "List forgets its sort order", "Going back resets it. Sorting again works."),
        ("Low", "Stray full stop in the footer", "The last line ends in two full stops."),
        ("Critical", "Any token opens the admin API", "The signature is not checked at all."),
        ("High", "Uploads over 10 MB are rejected", "The documented limit is 100 MB."),
        ("Medium", "Timeout message omits the host", "It is hard to tell which peer was slow."),
        ("Low", "Rename a misleading local variable", "It is called count and holds a list."),
    ],
    "estimation": [
        (1, "Change the label of the save button", "It should read Save draft."),
        (3, "Filter the order list by date", "Add two fields to the form and to the query."),
        (8, "Sign in through the company directory", "Needs a new flow and account linking."),
    ],
}


class Examples:
    """Chooses among issues that are not evaluated, and whose label a model could give."""

    def __init__(self, task: Task, past: Sequence[Issue], seed: int) -> None:
        self._task = task
        self._seed = seed
        usable = (issue for issue in past if issue.label in task.answers)
        self._past = sorted(usable, key=lambda issue: shuffle_key(seed, issue.id))

    def fixed(self, count: int) -> list[Issue]:
        """The same examples for every issue, taking the classes in turn."""
        return self._in_turn[:count]

    def similar(self, issue: Issue, count: int) -> list[Issue]:
        """The nearest by TF-IDF, the very nearest last. Newer issues are passed over."""
        nearest: list[Issue] = []
        for at in self._by_likeness(issue):
            other = self._past[at]
            newer = issue.created and other.created and other.created >= issue.created
            if not newer and other.text != issue.text:
                nearest.append(other)
            if len(nearest) == count:
                break
        return [*self._stand_ins[: count - len(nearest)], *reversed(nearest)]

    @cached_property
    def _in_turn(self) -> list[Issue]:
        known = [*self._past, *self._stand_ins]
        if self._task is TRIAGE:
            labels = sorted(self._task.answers, key=lambda label: shuffle_key(self._seed, label))
        else:
            counts = Counter(issue.label for issue in known)
            labels = [label for label, _ in counts.most_common()]
        by_label = [[issue for issue in known if issue.label == label][:2] for label in labels]
        return [issue for turn in zip_longest(*by_label) for issue in turn if issue]

    @property
    def _stand_ins(self) -> list[Issue]:
        return [Issue("", title, text, label) for label, title, text in _STAND_INS[self._task.name]]

    def _by_likeness(self, issue: Issue) -> Sequence[int]:
        if self._index is None:
            return ()
        vectorizer, vectors = self._index
        likeness = (vectors @ vectorizer.transform([issue.text]).T).toarray().ravel()
        # Rounded, so that a last digit that differs between machines cannot reorder a tie.
        order: Sequence[int] = (-likeness.round(9)).argsort(kind="stable")
        return order

    @cached_property
    def _index(self) -> tuple[Any, Any] | None:
        text = import_extra("sklearn.feature_extraction.text", "bench")
        vectorizer = text.TfidfVectorizer(sublinear_tf=True)
        try:
            return vectorizer, vectorizer.fit_transform([issue.text for issue in self._past])
        except ValueError:  # There is no issue, or no word in any.
            return None
