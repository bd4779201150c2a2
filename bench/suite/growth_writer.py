"""Fills a store and times the writes: growth_writer.py URL SHAPE_AS_JSON

It is a process of its own, since Linux counts a parent's peak memory as that of its children.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from jobcache import Cache

JID, MINION = "last", "web000000"


@dataclass(frozen=True)
class Shape:
    jobs: int = 2
    minions: int = 2
    states: int = 12  # Half of them fail, each with an error of its own.
    functions: int = 1  # With more, a job runs that many in place of a highstate.
    bytes: int = 10  # Of a state's diff.


def _states(shape: Shape, job: int) -> dict[str, Any]:
    states = {}
    for number in range(shape.states):
        size = shape.bytes if number == 0 else 10
        diff = "".join(f"+{line:08}\n" for line in range(size // 10))
        name = f"/etc/{number}.conf"
        states[f"file_|-state{number}_|-{name}_|-managed"] = {
            "__id__": f"state{number}",
            "__sls__": f"formula{number // 10}",
            "__run_num__": number,
            "name": name,
            "result": (number + job) % 2 == 0,
            "comment": f"About {name}",
            "changes": {"diff": diff} if number % 4 == 0 else {},
            "duration": number % 97 / 10,
        }
    return states


def _jobs(shape: Shape) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each job's jid, and the return that its minions give."""
    for job in range(shape.jobs):
        if shape.functions == 1:
            answer = {"fun": "state.highstate", "return": _states(shape, job), "retcode": 2}
        else:
            names = [f"module.function{number}" for number in range(shape.functions)]
            answer = {"fun": names} | {
                field: dict.fromkeys(names, value)
                for field, value in (("return", "done"), ("retcode", 1), ("success", True))
            }
        yield JID if job == shape.jobs - 1 else f"job{job}", answer


def _write(url: str, shape: Shape) -> dict[str, float]:
    """The seconds spent in each kind of call."""
    spent: dict[str, float] = {}

    def timed(call: Callable[..., object], *arguments: object) -> None:
        began = time.perf_counter()
        call(*arguments)
        spent[call.__name__] = spent.get(call.__name__, 0) + time.perf_counter() - began

    minions = [f"web{number:06}" for number in range(shape.minions)]
    with Cache(url, timeout=60, keep_jobs_seconds=3600) as cache:
        cache.new_jid()  # Creates the store.
        for jid, answer in _jobs(shape):
            load = {"fun": answer["fun"], "tgt": "*", "arg": [], "user": "root"}
            timed(cache.save_load, jid, load, minions)
            for minion in minions:
                timed(cache.save_return, answer | {"jid": jid, "id": minion})
            event = {"tag": f"salt/job/{jid}/ret", "data": answer | {"minions": minions}}
            timed(cache.save_events, [event])
        timed(cache.upkeep)
    return spent


if __name__ == "__main__":
    print(json.dumps(_write(sys.argv[1], Shape(**json.loads(sys.argv[2])))))
