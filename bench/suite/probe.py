"""Times calls of the Python binding in a process of their own: probe.py NAME URL [ARGUMENT]"""

from __future__ import annotations

import functools
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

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


def _ping(job: str, number: int) -> dict[str, object]:
    return {"jid": job, "id": f"web{number:04}", "fun": "test.ping", "return": True, "retcode": 0}


def fill_spool(url: str, cachedir: str, count: str) -> None:
    cache = Cache(url, cachedir=cachedir)
    for job in range(int(count) // 1000):
        cache.save_returns(_ping(f"filler-{job}", number) for number in range(1000))


def drain_alerts(url: str, cachedir: str, count: str) -> float:
    """The time to send a backlog of so many failed jobs."""
    path = Path(cachedir, "alerts.jsonl")
    cache = Cache(url, cachedir=cachedir, mirrors=[{"url": f"jsonl://{path}", "send": ["jobs"]}])
    failure = {"retcode": 1, "tgt": "web0000"}
    for first in range(0, int(count), 500):
        jobs = range(first, min(first + 500, int(count)))
        cache.save_returns(_ping(f"alert-{job:07}", 0) | failure for job in jobs)
    elapsed = milliseconds_of(lambda: cache.drain(3600))
    if len(path.read_text().splitlines()) != int(count):
        raise RuntimeError("the drain did not send one message for each job")
    return elapsed


def write_in_outage(url: str, cachedir: str) -> list[float]:
    """A write's mean and longest time, over several tries of the store, and the peak memory."""
    cache, spent = Cache(url, cachedir=cachedir), []
    for number in range(3000):
        spent.append(milliseconds_of(functools.partial(cache.save_return, _ping("job", number))))
        time.sleep(0.001)
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return [statistics.mean(spent), max(spent), 1024 * int(peak)]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
