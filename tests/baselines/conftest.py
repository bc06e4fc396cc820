import io
import json

import pytest

import goldgate
from goldgate.store.queries import write_report
from support.planned import Planned


class InProcess(Planned):
    """A planned project that is driven through the library, which starts no worker."""

    def __init__(self, folder, monkeypatch):
        super().__init__(folder)
        self._monkeypatch = monkeypatch

    def _call(self, function, env, options):
        self._monkeypatch.setenv("PLAN", (env or {}).get("PLAN", "{}"))
        self.forget_calls()
        return function(self.folder, **options)

    def baseline(self, env=None, **options):
        return self._call(goldgate.update_baseline, env, options)

    def accept(self, env=None, **options):
        return self._call(goldgate.accept, env, options)

    def gate(self, env=None, **options):
        stream = io.BytesIO()
        write_report(self._call(goldgate.run_suite, env, options), stream)
        return json.loads(stream.getvalue())


@pytest.fixture
def local(tmp_path, monkeypatch):
    return InProcess(tmp_path, monkeypatch)
