"""How likely a model found each answer, from the alternatives to the tokens that it wrote."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import exp, fsum, log

from goldgate.bench.tasks import Label, Task
from goldgate.providers.chat import TokenChoice

ALTERNATIVES = 20
"""The most that Ollama lists for a token."""

_LEAST = 1e-30  # A probability that rounds to 0 has no logarithm.


def answer_logprobs(
    task: Task, answer: Label, tokens: Sequence[TokenChoice]
) -> dict[str, float] | None:
    """Each answer's log-probability among the answers. None where the server told none."""
    tokens = _from_answer(answer, tokens)
    if not tokens or not tokens[0].top_logprobs:
        return None
    names = [str(answer) for answer in task.answers]
    found = list(_begun(names, tokens))
    # An answer that is not listed is at most as likely as the last one that is.
    unlisted = exp(min(choice.logprob for choice in tokens[0].top_logprobs))
    shares = {
        name: max(fsum(share for each, share in found if each == name) or unlisted, _LEAST)
        for name in names
    }
    return {name: log(share / fsum(shares.values())) for name, share in shares.items()}


def _from_answer(answer: Label, tokens: Sequence[TokenChoice]) -> Sequence[TokenChoice]:
    """The tokens from the one in which the answer starts. A model may think before it answers."""
    texts = [choice.token.casefold() for choice in tokens]
    start = "".join(texts).rfind(str(answer).casefold())
    return () if start < 0 else tokens[sum(end <= start for end in accumulate(map(len, texts))) :]


def _begun(
    names: Sequence[str], tokens: Sequence[TokenChoice], before: str = ""
) -> Iterator[tuple[str, float]]:
    """The answer that each alternative to the first token begins, with its probability."""
    written, *later = tokens
    for choice in written.top_logprobs:
        text = (before + choice.token).lstrip(' \t\r\n":*').casefold()
        word, *after = re.split(r"\W", text, maxsplit=1)
        fitting = [
            name
            for name in names
            if name.casefold() == word or (word and not after and name.casefold().startswith(word))
        ]
        # The digit 1 begins both 1 and 13. What follows is known only for the written token.
        if len(fitting) > 1 and choice.token == written.token and later:
            for name, share in _begun(fitting, later, text):
                yield name, share * exp(choice.logprob)
        elif fitting:
            yield min(fitting, key=len), exp(choice.logprob)
