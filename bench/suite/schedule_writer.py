"""Fills a store with a fleet's scheduled runs: schedule_writer.py URL MINIONS RUNS STATES

The runs are highstates, or with no states pings. Upkeep catches up whenever each minion has run
once more, and the seconds that it took are printed. This is a process of its own, since it may use
the library of another build.
"""

from __future__ import annotations

import datetime
import importlib
import itertools
import logging
import sys
import time

import msgpack  # type: ignore
from jobcache import Cache

INTERVAL = 1800  # Between a minion's runs, in seconds.
BATCH = 100
FAILING = 16  # Of so many minions, one fails in each highstate.
CHANGING = 7  # Of so many highstates, one changes a state.
RARE_JOBS = 4  # They are published, and each lacks a return.


def jid_at(seconds: float) -> str:
    return f"{datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc):%Y%m%d%H%M%S%f}"


def packed_result(count: int, fails: bool, changes: bool) -> bytes:
    """The start of a recorded highstate."""
    recorded = importlib.import_module("support.highstates").highstate("web", 0, 1)["return"]
    states = dict(itertools.islice(recorded.items(), count))
    for number, state in enumerate(states.values()):
        state["result"] = not (fails and number == 0)
        state["changes"] = {"diff": "+ new"} if changes and number == 1 else {}
    return bytes(msgpack.packb(states or True))


def fill(url: str, minions: int, runs: int, states: int) -> None:
    """They end now."""
    both = (False, True)
    results = {kind: packed_result(states, *kind) for kind in itertools.product(both, both)}
    function = "state.apply" if states else "test.ping"
    step = INTERVAL / minions
    began = now = time.time() - runs * step
    cache = Cache(url, clock=lambda: now, timeout=60, keep_jobs_seconds=0)
    rare = [runs * number // RARE_JOBS for number in range(RARE_JOBS)]

    def scheduled(number: int) -> bytes:
        minion = f"web{number % minions:06}"
        fails = states > 0 and number % minions % FAILING == 0
        fields = {"jid": jid_at(began + number * step), "id": minion, "tgt": minion}
        rest = {"fun": function, "schedule": "usual", "retcode": 2 * fails, "return": None}
        return bytes(msgpack.packb(fields | rest)[:-1]) + results[fails, number % CHANGING == 0]

    def publish(number: int) -> None:
        jid = jid_at(began + (number + 0.5) * step)
        load = {"cmd": "publish", "jid": jid, "fun": "pkg.upgrade", "user": "ann", "tgt": "*"}
        cache.save_load(jid, load, ["web000000"])

    cache.new_jid()
    cache.upkeep()  # From here on a follower has a feed to read.
    for turn in range(0, runs, minions):
        for first in range(turn, turn + minions, BATCH):
            numbers = range(first, min(first + BATCH, turn + minions))
            now = began + numbers.stop * step
            cache.save_returns(map(scheduled, numbers))
            for number in rare:
                if number in numbers:
                    publish(number)
        start = time.perf_counter()
        while not cache.upkeep()["finished"]:
            pass
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # Upkeep would tell of the clock's jump.
    fill(sys.argv[1], *map(int, sys.argv[2:5]))
