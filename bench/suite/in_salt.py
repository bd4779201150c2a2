"""Plays a Salt master's workers, with no daemon: in_salt.py CONFIG_FILE

Runs in Salt's Python. Each line of input is a JSON list of a method of Master and its arguments,
and is answered by a line of JSON.
"""

from __future__ import annotations

import importlib
import json
import math
import mmap
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

Load = dict[str, Any]

WORKERS = 2


def salt(name: str) -> Any:
    return importlib.import_module(f"salt.{name}")


def seconds_of(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def returns_in(path: str, count: int) -> list[Load]:
    with open(path, "rb") as file:
        unpacker = importlib.import_module("msgpack").Unpacker(file, raw=False)
        return [next(unpacker) for _ in range(count)]


def in_workers(
    store: Callable[[Load], object], loads: list[Load], seconds: float = math.inf
) -> list[Load]:
    """Gives the loads for which the time ran out."""
    stored, end, workers = mmap.mmap(-1, len(loads) + 1), time.monotonic() + seconds, []
    for first in range(WORKERS):
        workers.append(os.fork())
        if workers[-1] == 0:
            try:
                for number in range(first, len(loads), WORKERS):
                    store(loads[number])
                    stored[number] = 1
                    if time.monotonic() > end:
                        break
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
    if any([os.waitpid(pid, 0)[1] for pid in workers]):
        raise RuntimeError("a worker failed")
    return [load for number, load in enumerate(loads) if not stored[number]]


def fill(store: Callable[[Load], object], loads: list[Load]) -> None:
    """For what is not timed. Salt 3008 would sync each file."""
    with mock.patch("os.fsync", lambda _: None):
        in_workers(store, loads)


class Master:
    def __init__(self, config_file: str) -> None:
        self._opts = salt("config").master_config(config_file)
        self._minion = salt("minion").MasterMinion(self._opts, states=False, rend=False)
        self._store_job = salt("utils.job").store_job
        self._loads: list[Load] = []  # The returns of each job to come.
        self._unsent: list[Load] = []  # Those for which the last job's time ran out.

    def _function(self, name: str) -> Any:
        return self._minion.returners.get(f"{self._opts['master_job_cache']}.{name}")

    def _store(self, load: Load) -> None:
        self._store_job(self._opts, load, mminion=self._minion)

    def _store_scheduled_directly(self, load: Load) -> None:
        """As store_job does, but a stock cache need not search all keys for the target."""
        load["jid"] = self._function("prep_jid")(nocache=False)
        self._function("save_load")(load["jid"], load, [load["id"]])
        self._function("returner")(load)

    def _timed(self, loads: list[Load], seconds: float) -> tuple[int, float]:
        """Stores returns for at most so long. How many, and how fast."""
        began = time.perf_counter()
        self._unsent = in_workers(self._store, loads, seconds)
        count = len(loads) - len(self._unsent)
        return count, count / (time.perf_counter() - began)

    def _milliseconds(self, name: str, *arguments: object) -> float:
        function = self._function(name)
        return 1000 * statistics.median(seconds_of(lambda: function(*arguments)) for _ in range(3))

    def take(self, path: str, count: int) -> None:
        """The first `count` returns in that file will answer each job."""
        self._loads = returns_in(path, count)

    def job(self, seconds: float) -> tuple[int, float]:
        """Publishes a job and stores its returns, for at most so long. How many, and how fast."""
        loads = self._loads
        jid = self._function("prep_jid")(nocache=False, passed_jid=None)
        publish = {key: loads[0][key] for key in ("fun", "user")}
        publish.update(cmd="publish", jid=jid, arg=[], tgt="*", tgt_type="glob")
        self._function("save_load")(jid, publish, [load["id"] for load in loads])
        for load in loads:
            load["jid"] = jid
        return self._timed(loads, seconds)

    def read_back(self) -> tuple[int, float]:
        """Completes the last job and checks it. How many returns that added, and get_jid's time."""
        fill(self._function("returner"), self._unsent)
        jid = self._loads[0]["jid"]
        stored = self._function("get_jid")(jid)
        if any(stored[load["id"]]["return"] != load["return"] for load in self._loads):
            raise RuntimeError("a return came back changed")
        added = len(self._unsent)
        del stored, self._loads[:], self._unsent[:]  # They would slow Python's collector.
        return added, self._milliseconds("get_jid", jid)

    def schedule(self, path: str, count: int, seconds: float) -> float:
        """Stores jobs that minions started, for at most so long. How fast."""
        loads = returns_in(path, count)
        keys = Path(self._opts["pki_dir"], "minions")
        keys.mkdir(parents=True, exist_ok=True)
        for load in loads:
            load["jid"] = "req"
            (keys / load["id"]).touch()
        return self._timed(loads, seconds)[1]

    def listings(self, count: int) -> dict[str, float]:
        """Completes the `count` scheduled jobs, and times the calls that look at all jobs."""
        fill(self._store_scheduled_directly, self._unsent)
        del self._unsent[:]
        # Salt's own jids can collide between two workers.
        if len(self._function("get_jids")()) < 0.99 * count:
            raise RuntimeError("jobs are missing from get_jids")
        return {
            "get_jids": self._milliseconds("get_jids"),
            "last_50": self._milliseconds("get_jids_filter", 50),
            "clean_old_jobs": self._milliseconds("clean_old_jobs"),
        }

    def search(self, count: int) -> dict[str, Any]:
        """Scheduled jobs, and the `jobs` runner's searches for a hundredth of them."""
        loads = [
            {"cmd": "_return", "jid": "req", "id": f"web{number % 100}", "schedule": "bench"}
            | {"fun": "test.ping" if number % 100 else "state.apply", "return": True, "retcode": 0}
            for number in range(count)
        ]
        fill(self._store, loads[: -count // 100])
        recently = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(time.time() + 1))
        time.sleep(1)
        fill(self._store, loads[-count // 100:])
        list_jobs = salt("loader").runner(self._opts)["jobs.list_jobs"]
        filters = {"search_function": "state.*", "search_target": "web7", "start_time": recently}
        found = {}
        for name, value in filters.items():
            if not 0.9 < 100 * len(list_jobs(**{name: value})) / count < 1.1:
                raise RuntimeError(f"{name} did not find a hundredth of the jobs")
            seconds = [seconds_of(lambda: list_jobs(**{name: value})) for _ in range(3)]
            found[name] = 1000 * statistics.median(seconds)
        return found


if __name__ == "__main__":
    master = Master(sys.argv[1])
    for line in sys.stdin:
        method, *given = json.loads(line)
        print(json.dumps(getattr(master, method)(*given)), flush=True)
