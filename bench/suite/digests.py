"""What the feed costs a write, and what the digests save a question.

JOBCACHE_BENCH_BESIDE names the folder of another build to compare with, such as the last release.
"""

from __future__ import annotations

import functools
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from .programs import COMMAND, milliseconds_of, other_build, output_of, probe
from .session import Session
from .tables import Figure, milliseconds, per_second, print_table, times

OWN = COMMAND.parents[1]
QUESTIONS = ("jobs --function pkg.upgrade", "jobs --user ann", "active", "stats")


def _costs(session: Session, backend: str, build: Path, jobs: int) -> dict[str, float]:
    """The milliseconds of each question and of a round of upkeep, and the store's bytes."""
    with session.fresh(backend) as store:
        writer = Path(__file__).with_name("schedule_writer.py")
        library = {
            "PYTHONPATH": str(build / "lib/jobcache/python"),
            "JOBCACHE_LIBRARY": str(build / "lib/libjobcache.so"),
        }
        line = [sys.executable, str(writer), store.url, "5000", str(jobs)]
        subprocess.run(line, env=os.environ | library, check=True)
        store.settle()
        repeats = range(5 if build == OWN else 1)
        costs = {
            question: statistics.median(
                milliseconds_of(build, store.url, question) for _ in repeats
            )
            for question in QUESTIONS
        }
        costs["bytes"] = store.footprint()[0]
        if build == OWN:
            costs["upkeep"] = probe("idle_upkeep", store.url, 0)[1]
        return costs


def _questions(session: Session, backend: str) -> list[Figure]:
    jobs = session.scaled(40_000 if backend == "redis" else 200_000, 1000)
    tenth, whole = (_costs(session, backend, OWN, count) for count in (jobs // 10, jobs))
    other = other_build()
    before = _costs(session, backend, other, jobs) if other else {}
    figures = [Figure("scheduled jobs", jobs)]
    for name in (*QUESTIONS, "upkeep"):
        figures.append(Figure(f"`{name}`", whole[name], milliseconds))
        growth = whole[name] / tenth[name]
        figures.append(Figure(f"`{name}`, against a tenth", growth, times, at_most=1.5))
        if name in before:
            gain = before[name] / whole[name]
            figures.append(Figure(f"`{name}`, faster than the other build", gain, times, 30))
    if before:
        room = whole["bytes"] / before["bytes"]
        figures.append(Figure("room, against the other build", room, times, at_most=1.1))
    return figures


def questions(session: Session) -> None:
    """Searches, `active` and `stats` on 200,000 scheduled jobs of 5,000 minions."""
    print_table("Questions by digests", session.each(lambda name: _questions(session, name)))


def _rate(session: Session, backend: str, build: Path, workload: str) -> float:
    with session.fresh(backend) as store:
        store.settle()
        words = ("write", store.url, workload, "writers=1", f"ms={session.scaled(1000, 200)}")
        return float(json.loads(output_of(build / "bin/jobcache-workload", *words))["per_second"])


def _writes(session: Session, backend: str, other: Path) -> list[Figure]:
    figures = []
    for workload in ("ping", "scheduled", "highstate"):
        pairs = [[_rate(session, backend, at, workload) for at in (OWN, other)] for _ in range(3)]
        cost = statistics.median(theirs / ours for ours, theirs in pairs)
        figures.append(Figure(workload, statistics.median(ours for ours, _ in pairs), per_second))
        figures.append(Figure(f"{workload}: time, against the other", cost, times, at_most=1.1))
    return figures


def writes(session: Session) -> None:
    """One worker's writes, in turns with the build in JOBCACHE_BENCH_BESIDE."""
    if other := other_build():
        found = session.each(functools.partial(_writes, session, other=other))
        print_table("Writes beside another build", found)
