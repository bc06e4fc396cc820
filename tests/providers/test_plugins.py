import pytest

from support.model_server import ModelServer

CASE = [{"input": "hi", "expected": "hi"}]


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    """A server, with an installed package that adds it and two providers that are broken."""
    site = tmp_path_factory.mktemp("site")
    (info := site / "acme_models-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme-models\nVersion: 1\n")
    module = f"acme_{site.name}"
    (info / "entry_points.txt").write_text(
        f"[goldgate.providers]\nacme = {module}:ACME\ngone = {module}:GONE\nodd = {module}:URL\n"
    )
    with ModelServer("hi") as server:
        (site / f"{module}.py").write_text(
            f"import goldgate\nURL = {server.url!r}\nACME = goldgate.Provider(URL, ('ACME_KEY',))\n"
        )
        monkeypatch.syspath_prepend(site)
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
        monkeypatch.setenv("ACME_KEY", "dummy-acme-key")
        yield server


def test_an_installed_package_adds_a_provider(project, server):
    assert project.suite(CASE, agent={"model": "acme/small"}).run("run").code == 0
    (request,) = server.requests
    assert request.body["model"] == "small"
    assert request.headers["Authorization"] == "Bearer dummy-acme-key"


@pytest.mark.parametrize("name", ["gone", "odd"])
def test_a_broken_plugin_is_named_and_stops_only_the_suites_that_use_it(project, server, name):
    result = project.suite(CASE, agent={"model": f"{name}/small"}).run("run")
    assert (result.code, "acme-models" in result.err) == (2, True)
    assert project.suite(CASE, agent=server.settings()).run("run").code == 0
