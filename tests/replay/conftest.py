import pytest

from support.model_server import ModelServer
from support.replayed import shop_model, variables


@pytest.fixture
def server(monkeypatch):
    """Serve the shop's model, and point the SDKs' variables at it."""
    with ModelServer(shop_model) as server:
        for name, value in variables(server).items():
            monkeypatch.setenv(name, value)
        yield server
