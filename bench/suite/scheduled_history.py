"""Stores full of a fleet's scheduled runs, and questions that are timed on several in turns.

JOBCACHE_BENCH_BESIDE names the folder of another build to compare with, such as the last release.
"""

from __future__ import annotations

import functools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .programs import COMMAND, other_build, output_of, started
from .session import Session
from .stores import Store, support
from .tables import Figure, milliseconds, times

OWN = COMMAND.parents[1]
RUNS_A_MINION = 40
FEW_STATES = 12  # Questions read no list of states, and whole ones would take long to write.
TURNS = 11
SECONDS_FOR_TURNS = 3  # What has taken so long in all sits out the remaining turns.


@dataclass(frozen=True)
class Filled:
    store: Store
    build: Path
    minions: int
    runs: int
    upkeep_seconds: list[float]  # To catch up, after each run of the whole fleet.

    def words(self, question: str) -> list[str]:
        return [str(self.build / "bin/jobcache"), "--url", self.store.url, *question.split()]

    def ask(self, question: str) -> None:
        subprocess.run(self.words(question), stdout=subprocess.DEVNULL, check=True)

    def expect_rows(self, question: str, count: int) -> None:
        found = len(output_of(*self.words(question), "--out", "json").splitlines())
        if found != count:
            raise RuntimeError(f"`{question}` of {self.build} gave {found} rows, not {count}")


def fill(store: Store, minions: int, each: int, states: int, build: Path = OWN) -> Filled:
    """With `each` runs of every minion."""
    paths = (build / "lib/jobcache/python", support("paths").ROOT / "tests")
    library = {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "JOBCACHE_LIBRARY": str(build / "lib/libjobcache.so"),
    }
    writer = Path(__file__).with_name("schedule_writer.py")
    line = (sys.executable, writer, store.url, minions, minions * each, states)
    seconds = []
    with started(*line, env=os.environ | library, stdout=subprocess.PIPE) as process:
        for printed in process.stdout or ():
            seconds.append(float(printed))
            if store.backend == "postgres" and each >= RUNS_A_MINION:
                # Half an hour has passed for the fleet, but no time for autovacuum.
                store.server.sql(store.url, "VACUUM")
        if process.wait() != 0:
            raise RuntimeError(f"filling the store with {build} failed")
    store.settle()
    return Filled(store, build, minions, minions * each, seconds)


def histories(session: Session, backend: str) -> list[Filled]:
    """A whole history, a tenth of it, and the other build's whole one if there is such a build.
    They are filled once, for all the sections that want them."""
    name = f"scheduled runs on {backend}"
    if name not in session.kept:
        minions = session.scaled(1000 if backend == "redis" else 5000)
        plans = [(RUNS_A_MINION, OWN), (RUNS_A_MINION // 10, OWN)]
        if other := other_build():
            plans.append((RUNS_A_MINION, other))
        stores = [session.enter_context(session.fresh(backend)) for _ in plans]
        with ThreadPoolExecutor() as pool:
            fills = [
                pool.submit(fill, store, minions, each, FEW_STATES, build)
                for store, (each, build) in zip(stores, plans)
            ]
        session.kept[name] = [done.result() for done in fills]
    return list(session.kept[name])


def in_turns(calls: Sequence[Callable[[], object]]) -> list[float]:
    """The median milliseconds of each. They take turns, so that a busy moment costs all alike."""
    spent: list[list[float]] = [[] for _ in calls]
    for _ in range(TURNS):
        for call, seconds in zip(calls, spent):
            if sum(seconds) < SECONDS_FOR_TURNS:
                began = time.perf_counter()
                call()
                seconds.append(time.perf_counter() - began)
    return [1000 * statistics.median(seconds) for seconds in spent]


def cost_and_growth(label: str, whole: float, tenth: float, most: float) -> list[Figure]:
    growth = Figure(f"{label}, against a tenth", whole / tenth, times, at_most=most)
    return [Figure(label, whole, milliseconds), growth]


def timed(stores: Sequence[Filled], question: str, growth: float, gain: float = 0) -> list[Figure]:
    """From a new process, on stores as `histories` gives them."""
    whole, tenth, *other = in_turns([functools.partial(at.ask, question) for at in stores])
    faster = f"`{question}`, faster than the other build"
    return cost_and_growth(f"`{question}`", whole, tenth, growth) + [
        Figure(faster, theirs / whole, times, at_least=gain) for theirs in other
    ]
