"""What the digests save a question and upkeep, and what the feed costs a write."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jobcache import Cache

from .programs import other_build, output_of
from .schedule_writer import RARE_JOBS
from .scheduled_history import OWN, Filled, cost_and_growth, histories, in_turns, timed
from .session import Session
from .tables import Figure, per_second, print_table, times

SEARCHES = ("jobs --function pkg.upgrade", "jobs --user ann", "active")
# Every job is older than the fallback, and a rule keeps it.
RETENTION: dict[str, Any] = {"keep_jobs_seconds": 60, "rules": [{"function": "*", "keep": "30d"}]}
WRITING_TURNS = {"ping": 12, "scheduled": 12, "highstate": 4}


def _first_round(store: Filled, fallbacks: Iterator[int]) -> None:
    """Under a policy that differs from the last, so that the round must sweep all history."""
    settings: dict[str, Any] = RETENTION | {"keep_jobs_seconds": next(fallbacks)}
    with Cache(store.store.url, timeout=60, **settings) as cache:
        if not cache.upkeep()["finished"]:
            raise RuntimeError("a round of upkeep did not finish")


def _upkeep(whole: Filled, tenth: Filled) -> list[Figure]:
    stores = (whole, tenth)
    fallbacks = itertools.count(61)
    sweeps = in_turns([functools.partial(_first_round, store, fallbacks) for store in stores])
    with contextlib.ExitStack() as stack:
        caches = [Cache(store.store.url, timeout=60, **RETENTION) for store in stores]
        later = in_turns([stack.enter_context(cache).upkeep for cache in caches])
    return [
        *cost_and_growth("upkeep's first round, with a sweep", sweeps[0], sweeps[1], 1.5),
        *cost_and_growth("a later round", later[0], later[1], 1.5),
    ]


def _questions(session: Session, backend: str) -> list[Figure]:
    stores = whole, tenth, *_ = histories(session, backend)
    figures = [Figure("scheduled highstates", whole.runs)]
    for question in SEARCHES:
        whole.expect_rows(question, RARE_JOBS)
    for question in (*SEARCHES, "stats"):
        figures += timed(stores, question, growth=1.5, gain=30)
    return figures + _upkeep(whole, tenth)


def questions(session: Session) -> None:
    """Searches, `active`, `stats` and upkeep, on 200,000 scheduled runs of 5,000 minions."""
    print_table("Questions by digests", session.each(lambda name: _questions(session, name)))


def _writes(session: Session, backend: str, other: Path) -> list[Figure]:
    figures = []
    for workload, turns in WRITING_TURNS.items():
        rates: list[list[float]] = [[], []]
        with session.fresh(backend) as ours, session.fresh(backend) as theirs:
            ours.settle()
            writers = list(zip((OWN, other), (ours, theirs), rates))
            for _ in range(turns):
                for build, store, found in writers:
                    words = ("write", store.url, workload, "writers=1")
                    length = f"ms={session.scaled(250, 100)}"
                    row = output_of(build / "bin/jobcache-workload", *words, length)
                    found.append(json.loads(row)["per_second"])
                writers.reverse()
        cost = statistics.median(before / now for now, before in zip(*rates))
        figures.append(Figure(workload, statistics.median(rates[0]), per_second))
        figures.append(Figure(f"{workload}: time, against the other", cost, times, at_most=1.1))
    return figures


def writes(session: Session) -> None:
    """One worker's writes, in short turns with the build in JOBCACHE_BENCH_BESIDE."""
    if other := other_build():
        found = session.each(functools.partial(_writes, session, other=other))
        print_table("Writes beside another build", found)
