"""What the minions' records save a question, and how fast the follower keeps them.

JOBCACHE_BENCH_BESIDE names the folder of another build to compare with, such as the last release.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
from pathlib import Path

from .highstate_writer import FAILING
from .programs import COMMAND, cost_of, milliseconds_of, other_build, output_of
from .session import Session
from .stores import Store, support
from .tables import Figure, megabytes, milliseconds, per_second, print_table, times

OWN = COMMAND.parents[1]
QUESTIONS = ("minions", "states --failing")
FEW_STATES = 12  # Questions read no list of states, and whole ones would take long to write.
ALL_STATES = 302
MASTER_RATE = 1000 / 3.8  # Salt spends 3.8 ms of a worker on each highstate's return.


def _fill(store: Store, build: Path, minions: int, runs: int, states: int) -> float:
    """Gives the seconds that upkeep took to catch up."""
    paths = (build / "lib/jobcache/python", support("paths").ROOT / "tests")
    library = {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "JOBCACHE_LIBRARY": str(build / "lib/libjobcache.so"),
    }
    writer = Path(__file__).with_name("highstate_writer.py")
    line = [str(word) for word in (sys.executable, writer, store.url, minions, runs, states)]
    seconds = float(subprocess.check_output(line, env=os.environ | library))
    store.settle()
    return seconds


def _costs(session: Session, backend: str, build: Path, *size: int) -> dict[str, float]:
    """The milliseconds of each question, the seconds of catching up, and the store's bytes."""
    minions, runs = size
    with session.fresh(backend) as store:
        costs = {"backlog": _fill(store, build, minions, runs, FEW_STATES)}
        words = ("--url", store.url, "minions", "--failed", "--out", "json")
        failing = len(output_of(build / "bin/jobcache", *words).splitlines())
        if failing != len(range(0, minions, FAILING)):
            raise RuntimeError(f"{failing} of {minions} minions are said to fail")
        for question in QUESTIONS:
            tries = [milliseconds_of(build, store.url, question) for _ in range(5)]
            costs[question] = statistics.median(tries)
        if build == OWN:
            costs["memory"] = cost_of(store.url, "minions").memory
        return costs | {"bytes": store.footprint()[0]}


def _questions(session: Session, backend: str) -> list[Figure]:
    minions = session.scaled(1000 if backend == "redis" else 5000)
    runs = 40 * minions
    tenth, whole = (_costs(session, backend, OWN, minions, count) for count in (runs // 10, runs))
    other = other_build()
    before = _costs(session, backend, other, minions, runs) if other else {}
    figures = [Figure("minions", minions), Figure("scheduled highstates", runs)]
    for name in QUESTIONS:
        growth = whole[name] / tenth[name]
        figures.append(Figure(f"`{name}`", whole[name], milliseconds))
        figures.append(Figure(f"`{name}`, against a tenth", growth, times, at_most=1.5))
        if before:
            gain = before[name] / whole[name]
            figures.append(Figure(f"`{name}`, faster than the other build", gain, times, 8))
    growth = whole["backlog"] / tenth["backlog"]
    figures.append(Figure("draining the backlog, against a tenth", growth, times, at_most=13))
    if before:
        room = whole["bytes"] / before["bytes"]
        figures.append(Figure("room, against the other build", room, times, at_most=1.1))
    with session.fresh(backend) as store:
        rate = 2 * minions / _fill(store, OWN, minions, 2 * minions, ALL_STATES)
    figures.append(Figure("whole highstates folded", rate, per_second, at_least=10 * MASTER_RATE))
    return figures


def questions(session: Session) -> None:
    """`minions`, `states --failing` and the follower, on 200,000 highstates of 5,000 minions."""
    print_table("Questions by records", session.each(lambda name: _questions(session, name)))


def _large_fleet(session: Session, backend: str) -> list[Figure]:
    minions = session.scaled(100_000, 100)
    tenth, whole = (_costs(session, backend, OWN, n, 2 * n) for n in (minions // 10, minions))
    figures = [Figure("minions", minions), Figure("memory", whole["memory"], megabytes)]
    figures += [Figure(f"`{name}`", whole[name], milliseconds) for name in QUESTIONS]
    for name in (*QUESTIONS, "memory", "backlog"):
        growth = whole[name] / tenth[name]
        figures.append(Figure(f"{name}, against a tenth", growth, times, at_most=13))
    return figures


def large_fleet(session: Session) -> None:
    """The same at 100,000 minions, against 10,000."""
    print_table("Records of a large fleet", session.each(lambda name: _large_fleet(session, name)))
