import shutil

import pytest

from support.project import Project


@pytest.fixture(scope="module")
def no_installed_plugins():
    """Start each inner pytest with only the plugins that it names, since some import slowly."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        yield


@pytest.fixture
def gated(recorded, tmp_path):
    """Copy the module's `recorded` project, which has a baseline, for one test to change."""
    shutil.copytree(recorded.folder, tmp_path / "copy", ignore=shutil.ignore_patterns("*.pyc"))
    return Project(tmp_path / "copy")
