"""A master that stores returns without pause while a test breaks its store.

    with SteadyWriter(url, tmp_path) as master:
        server.daemon.kill()
        master.advance()
        server.daemon.start()
    master.verify()
"""

import contextlib
import itertools
import threading
import time

import jobcache
from support.daemon import wait_until
from support.stories import a_return

RETURNS_A_JOB = 10
# How far a busy machine may hold up a call. One that ignores its deadline never ends.
GRACE = 10


def drain_fully(cache):
    """Waits until the store and the mirrors are back, and have all that was spooled."""

    def finished():
        with contextlib.suppress(jobcache.UnavailableError):
            return cache.drain(1)["finished"]

    wait_until(finished, "the spool to drain")


class SteadyWriter:
    """Each worker is a thread with a cache, and so a connection, of its own. They share a spool in
    `folder`. `settings` are the caches'. Any error fails the test, unless `on_outage` is "fail".

    `acknowledged` lists (jid, minion), `refused` the errors, and `longest` is the slowest call.
    """

    def __init__(self, url, folder, workers=2, timeout=0.5, **settings):
        self.url, self.timeout = url, timeout
        self.settings = {"spool_dir": str(folder / "spool"), "timeout": timeout, **settings}
        self.acknowledged, self.refused, self.longest = [], [], 0
        self._calls = [0] * workers
        self._crashes = []
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._work, args=[n]) for n in range(workers)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        try:
            self.advance()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def cache(self):
        """Another process's view from the same master."""
        return jobcache.Cache(self.url, **self.settings)

    def advance(self, calls=20):
        """Waits until every worker has made so many more calls."""
        goals = [done + calls for done in self._calls]

        def reached():
            if self._crashes:
                raise self._crashes[0]
            return all(done >= goal for done, goal in zip(self._calls, goals))

        wait_until(reached, "the workers to go on")

    def verify(self, url=None):
        """After the block: drains, then reads as another master would, from `url` if given."""
        if self._crashes:
            raise self._crashes[0]
        assert self.longest < self.timeout + GRACE
        with self.cache() as cache:
            drain_fully(cache)
        with jobcache.Cache(url or self.url, timeout=60) as other:
            jids = sorted({jid for jid, _ in self.acknowledged})
            rows = [row for jid in jids for row in other.returns(jid)]
            stats = other.stats()
        stored = sorted((row["jid"], row["minion"]) for row in rows)
        # A refused call may have reached the store all the same.
        kept = sorted(filter(set(self.acknowledged).__contains__, stored))
        assert kept == sorted(self.acknowledged), set(self.acknowledged) - set(stored)
        assert 0 <= stats["returns"] - len(self.acknowledged) <= len(self.refused)
        assert all(row["return"] == f"{row['jid']} on {row['minion']}" for row in rows)
        assert stats["conflicts"] == 0

    def _work(self, worker):
        try:
            with self.cache() as cache:
                for number in itertools.count():
                    if self._stop.wait(0.002):
                        return
                    job, minion = divmod(number, RETURNS_A_JOB)
                    self._save(cache, f"steady-{job}", f"minion-{worker}-{minion}")
                    self._calls[worker] += 1
        except Exception as error:
            self._crashes.append(error)

    def _save(self, cache, jid, minion):
        start = time.monotonic()
        try:
            cache.save_return(a_return(jid, minion, f"{jid} on {minion}"))
            self.acknowledged.append((jid, minion))
        except jobcache.UnavailableError as error:
            if self.settings.get("on_outage") != "fail":
                raise
            self.refused.append(error)
        self.longest = max(self.longest, time.monotonic() - start)
