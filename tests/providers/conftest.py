import os

import pytest

from goldgate.providers import transport
from goldgate.providers.endpoints import PROVIDERS


@pytest.fixture(autouse=True)
def no_keys_proxies_or_long_waits(monkeypatch):
    for provider in map(PROVIDERS.load, PROVIDERS.built_in):
        for name in filter(None, (*provider.key_variables, provider.url_variable)):
            monkeypatch.delenv(name, raising=False)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(transport, "FIRST_BACKOFF_S", 0.001)
