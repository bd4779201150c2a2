import pytest


@pytest.fixture
def server(shared_server):
    return shared_server("postgres")


@pytest.fixture
def url(server):
    return server.fresh_url()


@pytest.fixture
def role(server, url):
    """The name of a role with no rights, whose password is "sesame"."""
    name = "role_" + url.rpartition("/")[2]
    server.sql(url, f"CREATE ROLE {name} LOGIN PASSWORD 'sesame'")
    return name
