"""The real Ollama that `.ci/ollama` starts. Call `real_ollama()` at the top of a test."""

import os
from dataclasses import dataclass

import pytest


@dataclass(frozen=True)
class Ollama:
    url: str
    model: str

    def settings(self, protocol="ollama", **more):
        """A suite's `agent` or `judge`, over the protocol `ollama`, `openai` or `anthropic`."""
        return {"model": f"{protocol}/{self.model}", "base_url": f"{self.url}/v1"} | more


def real_ollama():
    """The server and its small model. Without them the test skips, except in CI, where it fails."""
    url, model = os.environ.get("GOLDGATE_TEST_OLLAMA"), os.environ.get("GOLDGATE_TEST_MODEL")
    if url and model:
        return Ollama(url, model)
    reason = "no real Ollama: run `source .ci/ollama` in bash first"
    if os.environ.get("TESTS_IN_CI"):
        pytest.fail(reason)
    pytest.skip(reason)
