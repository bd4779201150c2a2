"""What the digests save a question and upkeep."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

from jobcache import Cache

from .schedule_writer import RARE_JOBS
from .scheduled_history import Filled, cost_and_growth, histories, in_turns, timed
from .session import Session
from .tables import Figure, print_table

SEARCHES = ("jobs --function pkg.upgrade", "jobs --user ann", "active")
# Every job is older than the fallback, and a rule keeps it.
RETENTION: dict[str, Any] = {"keep_jobs_seconds": 60, "rules": [{"function": "*", "keep": "30d"}]}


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
