"""Servers that a test may break, and one master's view of them."""

import contextlib
import logging

import pytest
from support.postgres import Postgres
from support.redis import Redis

import jobcache


class OneStorePostgres(Postgres):
    """After a crash the server syncs every file of every database, so it gets no further ones."""

    def fresh_url(self):
        self.sql(self.url(), "DROP SCHEMA IF EXISTS jobcache CASCADE")
        return self.url()


@pytest.fixture(scope="session")
def own_server():
    """own_server(kind): a server that syncs each write to disk, and that no other folder uses."""
    running = {}
    with contextlib.ExitStack() as stack:

        def get(kind):
            if kind not in running:
                make = {"postgres": OneStorePostgres, "redis": Redis}[kind]
                running[kind] = stack.enter_context(make(durable=True))
            return running[kind]

        yield get


def lend(server):
    yield server
    server.daemon.thaw()
    if server.daemon.process.poll() is not None:
        server.daemon.start()


@pytest.fixture(params=["postgres", "redis"])
def server(request, own_server):
    """Runs the test on both. The server is brought back afterwards."""
    yield from lend(own_server(request.param))


@pytest.fixture
def redis(own_server):
    """For what the core does alone, whatever the backend."""
    yield from lend(own_server("redis"))


@pytest.fixture
def worker(tmp_path):
    """worker(url, **settings): a cache of the master whose cachedir is tmp_path. Its timeout is so
    long that only a broken server makes an outage."""
    with contextlib.ExitStack() as stack:

        def make(url, **settings):
            cache = jobcache.Cache(url, **{"cachedir": str(tmp_path), "timeout": 30, **settings})
            return stack.enter_context(cache)

        yield make


@pytest.fixture
def logged(caplog):
    """logged(text): the lines that caches have logged so far and that start so."""
    caplog.set_level(logging.INFO, "jobcache")
    return lambda start="": [line for line in caplog.messages if line.startswith(start)]
