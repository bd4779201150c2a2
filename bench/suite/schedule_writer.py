"""Fills a store with a fleet's scheduled jobs: schedule_writer.py URL MINIONS JOBS

It runs in a process of its own, since it may use the library of another build.
"""

from __future__ import annotations

import datetime
import sys
import time

from jobcache import Cache

INTERVAL = 1800  # Between a minion's runs, in seconds.
BATCH = 100
RARE_JOBS = 4


def jid_at(seconds: float) -> str:
    moment = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)
    return moment.strftime("%Y%m%d%H%M%S%f")


def scheduled(seconds: float, minion: str) -> dict[str, object]:
    outcome = {"return": True, "retcode": 0, "success": True}
    return {"jid": jid_at(seconds), "id": minion, "fun": "test.ping", "schedule": "up"} | outcome


def fill(url: str, minions: int, jobs: int) -> None:
    """They end now. A few published jobs lie among them, each of which one minion owes a return."""
    step = INTERVAL / minions
    began = now = time.time() - jobs * step
    cache = Cache(url, clock=lambda: now, timeout=60, keep_jobs_seconds=0)
    rare = {jobs // BATCH * number // RARE_JOBS * BATCH for number in range(RARE_JOBS)}
    for first in range(0, jobs, BATCH):
        if first in rare:
            jid = jid_at(now + step / 2)
            load = {"cmd": "publish", "jid": jid, "fun": "pkg.upgrade", "user": "ann", "tgt": "*"}
            cache.save_load(jid, load, ["web00000"])
        numbers = range(first, min(first + BATCH, jobs))
        now = began + numbers.stop * step
        cache.save_returns(scheduled(began + n * step, f"web{n % minions:05}") for n in numbers)
    while not cache.upkeep()["finished"]:
        pass


if __name__ == "__main__":
    fill(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
