"""Fills a store with scheduled highstates: highstate_writer.py URL MINIONS RUNS STATES

Prints the seconds that upkeep then took to catch up. It runs in a process of its own, since it may
use the library of another build.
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
FAILING = 16  # Of so many minions, one fails in each run but its first.
CHANGING = 7  # Of so many runs, one changes a state.


def packed_states(count: int, fails: bool, changes: bool) -> bytes:
    """The start of a recorded run."""
    recorded = importlib.import_module("support.highstates").highstate("web", 0, 1)["return"]
    states = dict(itertools.islice(recorded.items(), count))
    for number, state in enumerate(states.values()):
        state["result"] = not (fails and number == 0)
        state["changes"] = {"diff": "+ new"} if changes and number == 1 else {}
    return bytes(msgpack.packb(states))


def fill(url: str, minions: int, runs: int, states: int) -> float:
    """They end now."""
    both = (False, True)
    values = {kind: packed_states(states, *kind) for kind in itertools.product(both, both)}
    step = INTERVAL / minions
    began = now = time.time() - runs * step
    cache = Cache(url, clock=lambda: now, timeout=60, keep_jobs_seconds=0)

    def scheduled(number: int) -> bytes:
        moment = datetime.datetime.fromtimestamp(began + number * step, datetime.timezone.utc)
        minion = f"web{number % minions:06}"
        fails = number % minions % FAILING == 0 and number >= minions
        fields = {"jid": f"{moment:%Y%m%d%H%M%S%f}", "id": minion, "tgt": minion}
        rest = {"fun": "state.apply", "schedule": "apply", "retcode": 2 * fails, "return": None}
        return bytes(msgpack.packb(fields | rest)[:-1]) + values[fails, number % CHANGING == 0]

    cache.save_return(scheduled(0))
    cache.upkeep()  # From here on a follower has a feed to read.
    for first in range(1, runs, BATCH):
        numbers = range(first, min(first + BATCH, runs))
        now = began + numbers.stop * step
        cache.save_returns(map(scheduled, numbers))
    start = time.perf_counter()
    while not cache.upkeep()["finished"]:
        pass
    return time.perf_counter() - start


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # Upkeep would tell of the clock's jump.
    print(fill(sys.argv[1], *map(int, sys.argv[2:5])))
