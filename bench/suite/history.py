"""Stores that hold a long history or a large job."""

from __future__ import annotations

import statistics
from dataclasses import dataclass

from .programs import FOR_EVER_MS, cold_milliseconds, cost_of, fill, measure, newest_job, probe
from .session import Session
from .stores import Store
from .tables import Figure, megabytes, milliseconds, per_second, percent, print_table, times

# An era has 10,000 jobs and nearly 100,000 returns.
MINIONS = 5000
PINGS_IN_ERA = 18
JOBS_IN_ERA = 10_000
A_MINION = "proxy000002.z2.example.net"


@dataclass
class History:
    store: Store
    returns: int = 0
    first_ping: str = ""
    last_ping: str = ""


def add_eras(session: Session, url: str, eras: int = 1) -> int:
    """Ends with a ping, so that the newest jobs are of both kinds. Counts the returns."""
    minions = session.scaled(MINIONS)
    parts = [
        ("ping", (eras * PINGS_IN_ERA - 1) * minions),
        ("scheduled", eras * session.scaled(JOBS_IN_ERA - PINGS_IN_ERA)),
        ("ping", minions),
    ]
    return sum(fill(url, workload, minions, returns)["count"] for workload, returns in parts)


def _history(session: Session, backend: str, eras: int) -> History:
    """Filled once, for all the sections that want it."""
    name = f"{eras} eras on {backend}"
    if name not in session.kept:
        history = History(session.enter_context(session.fresh(backend)))
        for _ in range(eras):
            history.returns += add_eras(session, history.store.url)
            history.last_ping = newest_job(history.store.url, "test.ping")
            history.first_ping = history.first_ping or history.last_ping
        history.store.settle()
        session.kept[name] = history
    found: History = session.kept[name]
    return found


def _questions(session: Session, backend: str) -> list[Figure]:
    tenth, whole = (_history(session, backend, eras) for eras in (1, 10))
    figures = []
    for label, command in [
        (f"`status` of {session.scaled(MINIONS):,} minions", "status {}"),
        ("the last 50 `jobs`", "jobs"),
    ]:
        small, large = (
            cold_milliseconds(at.store.url, *command.format(at.last_ping).split())
            for at in (tenth, whole)
        )
        figures.append(Figure(label, large, milliseconds, at_most=50))
        figures.append(Figure(f"{label}, against a tenth", large / small, times, at_most=2))
    for label, question in [
        ("`jobs --minion`", ["jobs", "--minion", A_MINION]),
        ("`latest`", ["latest"]),
    ]:
        elapsed = cold_milliseconds(whole.store.url, *question)
        figures.append(Figure(label, elapsed, milliseconds, at_most=500))
    return figures


def questions(session: Session) -> None:
    """Commands on 100,000 jobs and 1 million returns, and on a tenth of that."""
    title = f"Commands on {session.scaled(100_000):,} jobs and {session.scaled(10**6):,} returns"
    print_table(title, session.each(lambda backend: _questions(session, backend)))


def _single_writes(session: Session, history: History) -> tuple[float, int]:
    """Their rate, and how far a writer's memory grows."""
    minions = session.scaled(MINIONS)
    returns = minions * {"file": 20, "sqlite": 6}.get(history.store.backend, 2)
    url = history.store.url
    rows = [
        measure("write", url, "ping", minions=minions, returns=returns, ms=FOR_EVER_MS)
        for _ in range(3)
    ]
    history.returns += 3 * returns
    rate = statistics.median(row["per_second"] for row in rows)
    return rate, max(row["peak_memory"] for row in rows)


def _large(session: Session, backend: str) -> list[Figure]:
    with session.fresh(backend) as empty:
        idle = measure("write", empty.url, "ping", returns=0)["idle_memory"]
    in_memory = backend == "redis"
    small = _history(session, backend, 1 if in_memory else 10)
    before, _ = _single_writes(session, small)

    large = _history(session, backend, 10)
    if not in_memory:
        large.returns += sum(add_eras(session, large.store.url, 10) for _ in range(9))
        large.store.settle()
    size = large.returns
    after, memory = _single_writes(session, large)
    loads = [probe("cold_load", large.store.url, large.first_ping) for _ in range(5)]
    return [
        Figure("returns stored", size),
        Figure("size", large.store.footprint()[0], megabytes),
        Figure("ping, at a tenth of that", before, per_second),
        Figure("ping", after, per_second),
        Figure("share of the rate that is left", after / before, percent, at_least=0.8),
        Figure("writer's memory above an idle one's", memory - idle, megabytes, at_most=64e6),
        Figure("cold `get_load`", statistics.median(loads), milliseconds, at_most=20),
    ]


def ten_times_the_size(session: Session) -> None:
    """Writes and a cold read at 10 million returns (1 million on Redis)."""
    print_table("A large store", session.each(lambda backend: _large(session, backend)))


def _payloads(session: Session, backend: str, minions: int) -> list[Figure]:
    with session.fresh(backend) as store:
        fill(store.url, "highstate", minions, minions)
        jid = newest_job(store.url, "state.apply")
        figures = []
        for command in ("show", "summary", "wait --returns"):
            cost = cost_of(store.url, *command.split(), jid)
            figures.append(Figure(f"`{command}`: memory", cost.memory, megabytes, at_most=200e6))
            figures.append(Figure(f"`{command}`: time", 1000 * cost.seconds, milliseconds))
        return figures


def streaming_payloads(session: Session) -> None:
    """Memory and time of show, summary and wait --returns on 10,000 highstates."""
    minions = session.scaled(10_000)
    found = session.each(lambda backend: _payloads(session, backend, minions))
    print_table(f"A job of {minions:,} highstates", found)
