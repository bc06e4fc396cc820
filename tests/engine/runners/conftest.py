import pytest


@pytest.fixture(scope="module")
def no_installed_plugins():
    """Start each inner pytest with only the plugins that it names, since some import slowly."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        yield
