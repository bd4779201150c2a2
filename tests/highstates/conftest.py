import functools

import msgpack
import pytest
from support import highstates
from support.stories import Master

HOUR = 3600


@functools.cache
def _run(tree, number, run):
    return highstates.highstate(tree, number, run)


class Fleet(Master):
    """A master that remembers the highstates that it acknowledged."""

    def __init__(self, url, sent=None, **settings):
        super().__init__(url, step=0, **{"keep_jobs_seconds": 24 * HOUR} | settings)
        self.sent = {} if sent is None else sent

    def send(self, jid, minions, run=1, tree="web", **fields):
        """Each minion runs a job of its own, unless `jid` is a published one."""
        for number in minions:
            load = _run(tree, number, run) | {"jid": jid.format(number)} | fields
            load["tgt"] = load["id"]
            self.cache.save_return(msgpack.packb(load))
            self.sent[load["jid"], load["id"]] = msgpack.packb(load["return"])

    def room_for(self, *arguments, **fields):
        """What send() adds to the jobs' records."""
        before = self.cache.stats()["stored_bytes"]
        self.send(*arguments, **fields)
        return self.cache.stats()["stored_bytes"] - before

    def stored(self):
        """Each return as a new process reads it."""
        cache, found = Master(self.url).cache, {}
        for job in cache.jobs(limit=0, all=True):
            for row in cache.returns(job["jid"]):
                found[job["jid"], row["minion"]] = row
        return found

    def assert_holds(self, *prefixes):
        wanted = {key: sent for key, sent in self.sent.items() if key[0].startswith(prefixes or "")}
        found = {key: msgpack.packb(row["return"]) for key, row in self.stored().items()}
        assert found.keys() == wanted.keys()
        assert [key for key in wanted if found[key] != wanted[key]] == []

    def after(self, seconds):
        self.now += seconds
        self.cache.expire()


@pytest.fixture
def fleet():
    return Fleet
