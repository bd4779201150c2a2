"""Times calls of the Python binding in a process of their own: probe.py NAME URL [ARGUMENT]"""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections.abc import Callable

from jobcache import Cache


def milliseconds_of(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - began)


def cold_load(url: str, jid: str) -> float:
    """Loading the libraries and connecting count too, as they do for every `salt` command."""

    def load() -> None:
        if Cache(url).ask("salt.get_load", jid=jid)[0]["jid"] != jid:
            raise RuntimeError(f"job {jid} is not there")

    return milliseconds_of(load)


def idle_upkeep(url: str, keep: str) -> list[float]:
    """The first round, and the median of those that follow."""
    cache = Cache(url, keep_jobs_seconds=int(keep))
    first, *rest = (milliseconds_of(cache.upkeep) for _ in range(10))
    return [first, statistics.median(rest)]


def upkeep_until_done(url: str, keep: str) -> float:
    cache = Cache(url, keep_jobs_seconds=int(keep))

    def work() -> None:
        for _ in range(100):
            if cache.upkeep()["finished"]:
                return
        raise RuntimeError("upkeep never finishes")

    elapsed = milliseconds_of(work)
    if cache.jobs(until=f"{keep}s", limit=1):
        raise RuntimeError("upkeep left jobs that were due")
    return elapsed


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
