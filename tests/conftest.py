"""Empty stores of every kind. A server starts when a test first needs it."""

import contextlib
import importlib
import os
import subprocess

import pytest
from support.certificates import Certificates
from support.paths import BUILD
from support.surroundings import make_ordinary

make_ordinary()

# The tests import the package from the source tree, which has no library beside it.
os.environ["JOBCACHE_LIBRARY"] = str(BUILD / "lib" / "libjobcache.so")

BACKENDS = ["file", "sqlite", "postgres", "redis"]
SERVERS = {
    "postgres": ("support.postgres", "Postgres"),
    "redis": ("support.redis", "Redis"),
    "sentinel": ("support.redis", "Sentinel"),
    "cluster": ("support.redis", "Cluster"),
}


@pytest.fixture(scope="session")
def shared_server():
    """shared_server(kind): the one server of that kind. Tests that break a server bring theirs."""
    running = {}
    with contextlib.ExitStack() as stack:

        def get(kind):
            if kind not in running:
                module, name = SERVERS[kind]
                server = getattr(importlib.import_module(module), name)()
                running[kind] = stack.enter_context(server)
            return running[kind]

        yield get


@pytest.fixture
def fresh_url(shared_server, tmp_path_factory):
    """fresh_url(kind): the URL of a store that does not exist yet."""

    def make(kind):
        if kind in SERVERS:
            return shared_server(kind).fresh_url()
        folder = tmp_path_factory.mktemp(kind)
        return {"file": f"file://{folder}/jobs", "sqlite": f"sqlite://{folder}/jobs.db"}[kind]

    return make


@pytest.fixture(params=BACKENDS)
def url(request, fresh_url):
    """Runs the test once on each of the four backends."""
    return fresh_url(request.param)


@pytest.fixture(params=[*BACKENDS, "sentinel", "cluster"])
def any_url(request, fresh_url):
    """As `url`, and on Redis Sentinel and Redis Cluster too."""
    return fresh_url(request.param)


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The prefix of an installation of the build, which was then moved. Do not change it."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder / "first"], check=True)
    return (folder / "first").rename(folder / "moved")
