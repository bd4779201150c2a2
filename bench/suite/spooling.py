"""What a write costs a worker when it goes to the spool, and how long a backlog takes."""

from __future__ import annotations

import contextlib
import json
import tempfile
from pathlib import Path

from .programs import COMMAND, probe, started
from .session import Session
from .stores import support
from .tables import Figure, megabytes, milliseconds, print_table, times
from .through_master import Rates, rate_and_share
from .through_salt import NULL, TURN_SECONDS, TURNS, has_salt, salt_workers, store_for
from .through_salt import write_samples

SPOOLED = 640_000


def _always_behind(session: Session, caches: list[str], pings: Path) -> None:
    rates: Rates = {}
    for cache in caches:
        with store_for(session, cache) as store, contextlib.ExitStack() as stack:
            if cache != NULL:
                config = {"jobcache.url": store.url, "cachedir": str(store.folder)}
                (store.folder / "master").write_text(json.dumps(config))
                stack.enter_context(started(COMMAND, "-c", store.folder, "drain", "--follow"))
            always = {"jobcache.write_behind": "always"}
            call = stack.enter_context(salt_workers(cache, store, COMMAND, **always))
            call("take", str(pings), session.scaled(5000))
            rates[cache, "ping"] = [call("job", TURN_SECONDS)[1] for _ in range(TURNS)]
    columns = {cache: rate_and_share(rates, cache, "ping", 0.45) for cache in caches}
    print_table("Through `store_job`, with `write_behind: always` and a shipper", columns)


def _in_an_outage(session: Session) -> None:
    url = f"redis://127.0.0.1:{support('daemon').free_port()}/0"
    columns = {}
    for count in (0, session.scaled(SPOOLED, 1000)):
        with tempfile.TemporaryDirectory(prefix="jobcache-bench-") as cachedir:
            probe("fill_spool", url, cachedir, count)
            mean, longest, memory = probe("write_in_outage", url, cachedir)
        columns[f"{count:,} returns spooled"] = [
            Figure("a write, mean", mean, milliseconds),
            Figure("a write, longest", longest, milliseconds),
            Figure("peak memory", memory, megabytes),
        ]
    print_table("A worker in an outage", columns)


def alert_backlog(session: Session) -> None:
    """Sending a backlog of job messages, and one of ten times the size."""
    few = session.scaled(4000)

    def drain(backend: str, count: int) -> float:
        with session.fresh(backend) as store:
            return float(probe("drain_alerts", store.url, store.folder / "cache", count))

    def figures(backend: str) -> list[Figure]:
        short, long = drain(backend, few), drain(backend, 10 * few)
        return [
            Figure(f"{few:,} messages", short, milliseconds),
            Figure(f"{10 * few:,} messages", long, milliseconds),
            Figure("growth", long / short, times, at_most=13),
        ]

    print_table("Draining a backlog of alerts", session.each(figures))


def spooled_writes(session: Session) -> None:
    """A worker in an outage; with SALT_PYTHON, also `write_behind: always`."""
    _in_an_outage(session)
    if not has_salt():
        return
    caches = [*(name for name in session.backends if name in ("postgres", "redis")), NULL]
    with tempfile.TemporaryDirectory(prefix="jobcache-bench-") as folder:
        pings = write_samples(Path(folder), "ping", session.scaled(5000, 100))
        _always_behind(session, caches, pings)
