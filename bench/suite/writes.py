"""What a write costs, beside the build in JOBCACHE_BENCH_BESIDE."""

from __future__ import annotations

import contextlib
import functools
import json
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from .programs import other_build, output_of
from .scheduled_history import OWN
from .session import Session
from .stores import Store
from .tables import Figure, per_second, print_table, times
from .through_salt import has_salt, ratio_by_turns, salt_workers, write_samples

TURNS = 12
RETURNS_IN_A_TURN = {"ping": 2000, "scheduled": 1000, "highstate": 300}

Turn = Callable[[], float]  # Writes for a moment, and gives the rate.


def _native(build: Path, store: Store, workload: str, session: Session) -> Turn:
    words = ("write", store.url, workload, "writers=1", f"ms={session.scaled(250, 100)}")
    program = build / "bin/jobcache-workload"
    return lambda: float(json.loads(output_of(program, *words))["per_second"])


def _through_salt(build: Path, store: Store, workload: str, stack: contextlib.ExitStack) -> Turn:
    count = RETURNS_IN_A_TURN[workload]
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jobcache-bench-")))
    samples = str(write_samples(folder, workload, count))
    call = stack.enter_context(salt_workers(store.backend, store, build / "bin/jobcache"))
    if workload == "scheduled":
        return lambda: float(call("schedule", samples, count, 60))
    call("take", samples, count)
    return lambda: float(call("job", 60)[1])


def _compare(session: Session, other: Path, in_salt: bool, backend: str) -> list[Figure]:
    figures = []
    for workload in RETURNS_IN_A_TURN:
        with contextlib.ExitStack() as stack:
            sides: list[tuple[Turn, list[float]]] = []
            for build in (OWN, other):
                store = stack.enter_context(session.fresh(backend))
                if in_salt:
                    sides.append((_through_salt(build, store, workload, stack), []))
                else:
                    sides.append((_native(build, store, workload, session), []))
                store.settle()
            for number in range(TURNS):
                for turn, rates in sides[::-1] if number % 2 else sides:
                    rates.append(turn())
        (_, ours), (_, theirs) = sides
        cost = ratio_by_turns(theirs, ours)
        figures.append(Figure(workload, statistics.median(ours), per_second))
        figures.append(Figure(f"{workload}: time, against the other", cost, times, at_most=1.1))
    return figures


def beside_another_build(session: Session) -> None:
    """Writes in turns with JOBCACHE_BENCH_BESIDE: natively, and with SALT_PYTHON as workers do."""
    if not (other := other_build()):
        return
    compare = functools.partial(_compare, session, other)
    print_table("Writes through the C++ API", session.each(functools.partial(compare, False)))
    if has_salt():
        print_table("Writes through Salt", session.each(functools.partial(compare, True)))
