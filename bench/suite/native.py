"""Writing without Salt."""

from __future__ import annotations

import statistics
from dataclasses import dataclass

from .programs import BATCH, Row, measure
from .session import Session
from .tables import Figure, megabytes, milliseconds, per_second, percent, print_table

REPEATS = 3
CROWDS = (1, 2, 4, 8, 32)


@dataclass(frozen=True)
class Case:
    label: str
    workload: str
    writers: int = 2
    batch: int = 1
    most_returns: int = 2_000_000  # Keeps a fast floor from filling the disk or the memory.


ONE_WRITER = Case("ping, one writer", "ping", writers=1)
PING = Case("ping", "ping")
HIGHSTATE = Case("highstate", "highstate", most_returns=4000)
BATCHED = Case(f"ping in batches of {BATCH}", "ping", batch=BATCH)
SCHEDULED = Case("scheduled job", "scheduled")


def _once(session: Session, backend: str, verb: str, case: Case, ms: int) -> Row:
    with session.fresh(backend) as store:
        store.settle()
        limits = {"ms": session.scaled(ms, 50), "returns": case.most_returns}
        shape = {"writers": case.writers, "batch": case.batch}
        return measure(verb, store.url, case.workload, **shape, **limits)


def _median(rows: list[Row], key: str) -> float:
    return float(statistics.median(row[key] or 0 for row in rows))


def _rates(session: Session, backend: str) -> tuple[list[Figure], list[Figure]]:
    share_goal = 0.4 if backend == "file" else 0.6
    batch_goal = 100_000 if backend in ("file", "sqlite") else 30_000
    rates, costs = [], []
    for case in (ONE_WRITER, PING, HIGHSTATE, BATCHED, SCHEDULED):
        ours, floors = [], []
        for _ in range(min(session.scaled(REPEATS, 1), REPEATS)):
            ours.append(_once(session, backend, "write", case, 1000))
            if case is not SCHEDULED:
                floors.append(_once(session, backend, "floor", case, 1000))
        rate = _median(ours, "per_second")
        rates.append(Figure(case.label, rate, per_second, batch_goal if case is BATCHED else None))
        if floors:
            floor = _median(floors, "per_second")
            goal = share_goal if case in (ONE_WRITER, PING) else None
            rates.append(Figure(f"{case.label}: floor", floor, per_second))
            rates.append(Figure(f"{case.label}: share of the floor", rate / floor, percent, goal))
        if case in (PING, HIGHSTATE, SCHEDULED):
            costs += [
                Figure(f"{case.label}: p50", _median(ours, "p50_ms"), milliseconds),
                Figure(f"{case.label}: p99", _median(ours, "p99_ms"), milliseconds),
                Figure(f"{case.label}: bytes", _median(ours, "bytes_per_return")),
                Figure(f"{case.label}: writer's memory", _median(ours, "peak_memory"), megabytes),
            ]
    return rates, costs


def beside_the_floor(session: Session) -> None:
    """Single and batched writes, beside the bare floor of each store."""
    found = session.each(lambda backend: _rates(session, backend))
    print_table("Native writes", {backend: rates for backend, (rates, _) in found.items()})
    print_table("What one return costs", {backend: costs for backend, (_, costs) in found.items()})


def _crowds(session: Session, backend: str) -> list[Figure]:
    rows = [_once(session, backend, "write", Case("", "ping", count), 2000) for count in CROWDS]
    crowd, best = rows[-1], max(row["per_second"] for row in rows)
    least = min(crowd["counts"]) / statistics.mean(crowd["counts"])
    return [
        *(Figure(f"{n} writing", row["per_second"], per_second) for n, row in zip(CROWDS, rows)),
        Figure("32: share of the best rate", crowd["per_second"] / best, percent, at_least=0.5),
        Figure("32: slowest writer's share of the mean", least, percent, at_least=0.25),
        Figure("32: longest write", crowd["max_ms"], milliseconds),
        Figure("32: writes that timed out", crowd["retries"], at_most=0),
    ]


def many_writers(session: Session) -> None:
    """From 1 to 32 writer processes: their total rate, and whether any starves."""
    print_table("Many writers", session.each(lambda backend: _crowds(session, backend)))
