import contextlib

import pytest
from support.daemon import wait_until
from support.stories import Master
from support.webhook import Webhook

import jobcache


@pytest.fixture
def hook():
    with Webhook() as server:
        yield server


@pytest.fixture
def store(fresh_url):
    return fresh_url("file")


@pytest.fixture
def master(store, tmp_path):
    """master(mirror, name): masters of one store."""

    def make(mirror, name="one", url=store, **settings):
        mirrors = [mirror] if mirror else []
        return Master(url, id=name, cachedir=str(tmp_path / name), mirrors=mirrors, **settings)

    return make


@pytest.fixture
def ship():
    """ship(*masters): as their engines, until the store and the mirror have all that waits."""

    def until_finished(*masters):
        def finished():
            with contextlib.suppress(jobcache.UnavailableError):
                tasks = [("ship", {}), ("follow", {}), ("ship", {"destination": 1})]
                steps = [each.cache.ask(name, **more) for each in masters for name, more in tasks]
                return all(step[0]["finished"] for step in steps)

        wait_until(finished, "the shipper")

    return until_finished
