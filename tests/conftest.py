import gc
import os
from copy import deepcopy

import pytest
from hypothesis import settings

from goldgate.system import redaction
from support.browser import chromium
from support.planned import Planned
from support.project import Project
from support.shop import broken_shop

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Reports word their hints for CI where they find these. The tests keep their own note of it.
if os.environ.get("CI") == "true":
    os.environ["TESTS_IN_CI"] = "true"
for name in ("CI", "TF_BUILD", "JENKINS_URL"):
    os.environ.pop(name, None)


@pytest.fixture(autouse=True, scope="module")
def keep_garbage_collection_quick():
    """Libraries such as PyTorch bring millions of objects, which no collection need look at."""
    gc.freeze()


@pytest.fixture(autouse=True)
def forget_secrets(monkeypatch):
    """A secret that one test declares in this process is not masked in the next."""
    monkeypatch.setattr(redaction, "_known", deepcopy(redaction._known))


@pytest.fixture
def project(tmp_path):
    """An empty folder to write a suite in and to run goldgate on."""
    return Project(tmp_path)


@pytest.fixture
def planned(tmp_path):
    """A project whose agent follows a plan."""
    return Planned(tmp_path)


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A project whose latest run failed in several ways."""
    return broken_shop(Project(tmp_path_factory.mktemp("shop")))


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as driver:
        yield driver


@pytest.fixture
def browser(driver):
    """Chromium. A test fails if its pages log an error."""
    yield driver
    logged = driver.get_log("browser")
    driver.get("about:blank")
    assert logged == []
