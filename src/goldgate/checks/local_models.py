"""The local models that grade by meaning: loaded once, and asked in batches off the event loop."""

import asyncio
import logging
import os
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from math import inf
from typing import Any, Generic, NamedTuple, TypeVar, cast

from goldgate.errors import InputError, Refused, Unavailable, import_extra
from goldgate.suite.suite import Suite
from goldgate.system.user_code import ThreadPool

Item = TypeVar("Item", bound=Hashable)
Answer = TypeVar("Answer")

_BATCH_SIZE = 8
_SMALLEST_VOCABULARY = 100
_LEAST_PREMISE_TOKENS = 64
_NOT_LOADED = (OSError, ValueError, TypeError)  # A download that is half done gives any of them.
_LIBRARIES = ("sentence_transformers", "transformers", "huggingface_hub")
# The models are shared by the whole process, and their tokenizers are not thread-safe.
_IN_USE = threading.RLock()


class Inference(NamedTuple):
    """How likely it is that one text implies another, and that it denies it."""

    entails: float
    contradicts: float


_UNREAD = Inference(0.0, 0.0)


class LocalModels:
    """An embedding model and an entailment model, for the callers on one event loop."""

    def __init__(self, embedding_model: str, entailment_model: str) -> None:
        self._embedding_model = embedding_model
        self._entailment_model = entailment_model
        self._threads = ThreadPool()
        self.embed = _Batcher(self._embed, self._threads)
        self._inferences = _Batcher(self._infer, self._threads)

    @classmethod
    def of(cls, suite: Suite) -> "LocalModels":
        """Those that the suite names. A folder beside it wins over a model on the hub."""
        names = suite.semantic.embedding_model, suite.semantic.entailment_model
        folders = [suite.folder / name for name in names]
        return cls(*(str(f) if f.is_dir() else n for f, n in zip(folders, names, strict=True)))

    def load(self, *, embeds: bool = True) -> None:
        with _IN_USE:
            _labels(self._entailment_model)
            if embeds:
                _load("SentenceTransformer", self._embedding_model)

    def ready(self, suite: Suite, *, embeds: bool = True) -> None:
        """Load now, so that a missing extra or a wrong name costs no call to an agent."""
        try:
            self.load(embeds=embeds)
        except InputError as error:
            raise suite.place(error, "semantic") from error

    async def close(self) -> None:
        self._threads.close()

    def _embed(self, texts: list[str]) -> list[Any]:
        """A vector of length 1 for each text."""
        with _IN_USE:
            model = _load("SentenceTransformer", self._embedding_model)
            return list(model.encode(texts, normalize_embeddings=True, show_progress_bar=False))

    def _infer(self, pairs: list[tuple[str, str]]) -> list[Inference]:
        """Tell how far the first text of each pair implies or denies the second.

        The model would silently cut a pair that is too long for it. So it reads a long first text
        in overlapping parts, and the strongest finding among them counts.
        """
        with _IN_USE:
            entails, contradicts = _labels(self._entailment_model)
            model = _load("CrossEncoder", self._entailment_model)
            owners, readable = [], []
            for index, (premise, statement) in enumerate(pairs):
                for part in _parts_that_fit(model, premise, statement):
                    owners.append(index)
                    readable.append((part, statement))
            rows = model.predict(
                readable, batch_size=_BATCH_SIZE, apply_softmax=True, show_progress_bar=False
            )
        inferences = [_UNREAD] * len(pairs)
        for index, row in zip(owners, rows, strict=True):
            so_far = inferences[index]
            inferences[index] = Inference(
                max(so_far.entails, float(row[entails])),
                max(so_far.contradicts, float(row[contradicts])),
            )
        return inferences

    async def infer(self, pairs: Sequence[tuple[str, str]]) -> list[Inference]:
        """Return an inference for each pair of a premise and a statement."""
        inferences = await self._inferences(pairs)
        for (_, statement), inference in zip(pairs, inferences, strict=True):
            if inference is _UNREAD:
                raise Unavailable(
                    f"the sentence {statement!r:.60} is too long for the entailment model to read; "
                    "use a judge, or name a model with a longer context under `semantic`"
                )
        return inferences


def _parts_that_fit(model: Any, premise: str, statement: str) -> list[str]:
    """Split a premise until each part fits the model beside the statement.

    Return no part if the statement leaves too little room.
    """
    tokenizer = model.tokenizer
    limit = min(tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", inf))

    def size(part: str) -> int:
        return len(tokenizer(part, statement, truncation=False, verbose=False)["input_ids"])

    def split(text: str) -> list[str]:
        if size(text) <= limit:
            return [text]
        length = len(text) * 2 // 3
        return split(text[:length]) + split(text[-length:])

    if size(premise) <= limit:
        return [premise]
    if size(".") > limit - _LEAST_PREMISE_TOKENS:
        return []
    return split(premise)


class _Batcher(Generic[Item, Answer]):
    """Joins what callers ask while the model is busy into its next batch."""

    def __init__(self, compute: Callable[[list[Item]], list[Answer]], threads: ThreadPool) -> None:
        self._compute = compute
        self._threads = threads
        self._turn = asyncio.Lock()
        self._next: dict[Item, Answer | None] = {}

    async def __call__(self, items: Sequence[Item]) -> list[Answer]:
        batch = self._next
        batch.update(dict.fromkeys(items))
        async with self._turn:
            if batch is self._next:
                self._next = {}
            # The first of a batch's callers to get a turn computes it for all of them.
            if open_items := [item for item, answer in batch.items() if answer is None]:
                answers = await self._threads.call(self._compute, open_items)
                batch.update(zip(open_items, answers, strict=True))
        return [cast(Answer, batch[item]) for item in items]


@cache
def _labels(name: str) -> tuple[int, int]:
    """Where the model puts entailment and contradiction. Models differ in that."""
    labels = _load("CrossEncoder", name).config.id2label
    places = {str(label).lower(): int(place) for place, label in labels.items()}
    if not {"entailment", "contradiction"} <= places.keys():
        raise InputError(
            f"`{name}` is no entailment model: its labels are {', '.join(places)}",
            "name a cross-encoder with the labels entailment, contradiction and neutral",
        )
    return places["entailment"], places["contradiction"]


@cache
def _load(kind: str, name: str) -> Any:
    with _idle_threads_sleep():
        build = getattr(import_extra("sentence_transformers", "semantic"), kind)
    with _quiet():
        # A model that is on disk needs no network, and so stays the same from run to run.
        with suppress(*_NOT_LOADED):
            return _with_vocabulary(build(name, local_files_only=True))
        try:
            return _with_vocabulary(build(name))
        except _NOT_LOADED as error:
            cause = f"cannot load the model `{name}`: {str(error).strip().splitlines()[0]}"
            if _is_outage(error):
                raise Refused(f"{cause}; connect once to download it, or name a folder") from error
            fix = "under `semantic`, name a model on Hugging Face or a folder that holds one"
            raise InputError(cause, fix) from error


def _with_vocabulary(model: Any) -> Any:
    """Without its tokenizer's file a model still loads, and finds that all texts say the same."""
    if getattr(model.tokenizer, "vocab_size", _SMALLEST_VOCABULARY) < _SMALLEST_VOCABULARY:
        raise ValueError("its tokenizer has no vocabulary, so some of its files are missing")
    return model


def _is_outage(error: BaseException | None) -> bool:
    """Whether the hub could not be asked, as against saying that it has no such model."""
    while error is not None:
        if type(error).__name__ in ("LocalEntryNotFoundError", "OfflineModeIsEnabled"):
            return True
        error = error.__cause__
    return False


@contextmanager
def _idle_threads_sleep() -> Iterator[None]:
    """PyTorch's threads spin while they wait, which is several times slower beside a busy agent.

    OpenMP reads this setting as it is loaded, so the agent's own processes need not inherit it.
    """
    if "OMP_WAIT_POLICY" in os.environ:
        yield
        return
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    try:
        yield
    finally:
        del os.environ["OMP_WAIT_POLICY"]


@contextmanager
def _quiet() -> Iterator[None]:
    """No progress bars or advice while loading. The agent may use these libraries too."""
    bars = import_extra("transformers.utils.logging", "semantic")
    had_bars = bars.is_progress_bar_enabled()
    levels = {logger: logger.level for logger in map(logging.getLogger, _LIBRARIES)}
    with warnings.catch_warnings(action="ignore"):
        bars.disable_progress_bar()
        for logger in levels:
            logger.setLevel(logging.ERROR)
        try:
            yield
        finally:
            for logger, level in levels.items():
                logger.setLevel(level)
            if had_bars:
                bars.enable_progress_bar()
