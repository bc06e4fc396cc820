"""The messages and the JSON Schema that a strategy sends, and the reading of the answer."""

import json
from dataclasses import dataclass
from typing import Any

from goldgate.bench.examples import Examples
from goldgate.bench.issues import Issue
from goldgate.bench.masking import excerpt
from goldgate.bench.tasks import CALIBRATED, TRIAGE, Label, Task
from goldgate.checks.structured import find_json

Messages = list[dict[str, Any]]

DESCRIPTION_CHARS = 500
TITLE_CHARS = 300
REASONING_CHARS = 240
_FIXED_EXAMPLES = {"few-shot-3": 3, "few-shot-6": 6}
_SIMILAR_EXAMPLES = 3


@dataclass(frozen=True)
class Prompter:
    task: Task
    strategy: str
    examples: Examples
    description_chars: int = DESCRIPTION_CHARS

    def __post_init__(self) -> None:
        self.task.check_strategy(self.strategy)

    @property
    def schema(self) -> dict[str, Any]:
        """A server generates the keys in this order, so the reasoning comes before the answer."""
        if self.strategy == CALIBRATED:
            # With no key to spell out first, the answer's tokens are the model's own, and fewer.
            return _answer_schema(self.task)
        properties = {self.task.field: _answer_schema(self.task)}
        if self.strategy == "cot":
            properties = {
                "reasoning": {"type": "string", "maxLength": REASONING_CHARS}
            } | properties
        return {
            "type": "object",
            "properties": properties,
            "required": list(properties),
            "additionalProperties": False,
        }

    def examples_for(self, issue: Issue) -> list[Issue]:
        if self.strategy == "similar":
            return self.examples.similar(issue, _SIMILAR_EXAMPLES)
        return self.examples.fixed(_FIXED_EXAMPLES.get(self.strategy, 0))

    def messages(self, issue: Issue) -> Messages:
        messages = [{"role": "system", "content": self._system}]
        # A server caches a prefix that repeats. Similar issues differ from call to call and are
        # paid for each time, so they show their titles alone.
        chars = 0 if self.strategy == "similar" else self.description_chars
        for example in self.examples_for(issue):
            answer = json.dumps({self.task.field: example.label})
            messages.append({"role": "user", "content": _show(example, chars)})
            messages.append({"role": "assistant", "content": answer})
        return [*messages, {"role": "user", "content": _show(issue, self.description_chars)}]

    @property
    def _system(self) -> str:
        task = self.task
        if self.strategy == CALIBRATED:
            what = "priority" if task is TRIAGE else "number"
            return f"{task.instructions}\nReply with the {what} alone."
        if self.strategy == "cot":
            return (
                f"{task.instructions}\nThink step by step: first say briefly {task.thinking}, "
                f'then decide. Reply in JSON: {{"reasoning": ..., "{task.field}": ...}}'
            )
        return f'{task.instructions}\nReply in JSON: {{"{task.field}": ...}}'


def read_answer(task: Task, reply: str) -> Label | None:
    """The answer in a reply, or None where there is no valid one. Prose is never guessed at."""
    from jsonschema import Draft202012Validator

    answers = {str(answer).casefold(): answer for answer in task.answers}
    # A server that ignores the schema may send the answer alone.
    if (bare := reply.strip().removesuffix(".").strip('"*').casefold()) in answers:
        return answers[bare]
    try:
        found = find_json(reply)
    except ValueError:
        return None
    answer = found.get(task.field) if isinstance(found, dict) else None
    if isinstance(answer, str):
        answer = answers.get(answer.strip().casefold())
    if not Draft202012Validator(_answer_schema(task)).is_valid(answer):
        return None
    return task.answers[task.answers.index(answer)]  # JSON's 5.0 is the integer 5.


def _answer_schema(task: Task) -> dict[str, Any]:
    return {"type": "string" if task is TRIAGE else "integer", "enum": list(task.answers)}


def _show(issue: Issue, chars: int) -> str:
    parts = (
        ("Title", issue.title, TITLE_CHARS),
        ("Description", issue.description, chars),
        ("Acceptance criteria", issue.acceptance_criteria, chars),
    )
    return "\n".join(
        f"{name}: {excerpt(text, issue, limit)}" for name, text, limit in parts if text and limit
    )
