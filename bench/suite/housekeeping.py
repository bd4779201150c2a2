"""Expiry and import."""

from __future__ import annotations

import json
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from .history import MINIONS, add_eras
from .programs import COMMAND, FOR_EVER_MS, cost_of, fill, measure, output_of, probe, started
from .programs import workload_words
from .session import Session
from .tables import Figure, megabytes, milliseconds, print_table, seconds, times

DAY = 86_400


def _backlog(session: Session) -> list[tuple[str, int, int]]:
    """A busy day: workload, minions and returns."""
    minions, few = session.scaled(MINIONS), session.scaled(1000)
    return [
        ("ping", minions, 48 * minions),
        ("highstate", few, 2 * few),
        ("scheduled", few, 20 * few),
    ]


def _expiry(session: Session, backend: str) -> list[Figure]:
    with session.fresh(backend) as store:
        for workload, minions, returns in _backlog(session):
            fill(store.url, workload, minions, returns, age=2 * DAY)
        store.settle()
        first, later = probe("idle_upkeep", store.url, 30 * DAY)
        alone = measure("write", store.url, "ping", writers=1, ms=session.scaled(2000, 50))

        words = workload_words("write", store.url, "ping", writers=1, ms=FOR_EVER_MS)
        with started(*words, stdout=subprocess.PIPE) as writer:
            time.sleep(0.5)
            elapsed = probe("upkeep_until_done", store.url, DAY)
            writer.send_signal(signal.SIGTERM)
            beside = json.loads(writer.communicate()[0])
    return [
        Figure("nothing due: a process's first round", first, milliseconds),
        Figure("nothing due: later rounds", later, milliseconds),
        Figure("all due: time to expire it", elapsed / 1000, seconds),
        Figure("all due: longest write meanwhile", beside["max_ms"], milliseconds, at_most=100),
        Figure("longest write without expiry", alone["max_ms"], milliseconds),
    ]


def expiry(session: Session) -> None:
    """clean_old_jobs with nothing due, and how long it holds up a writer with a day's backlog."""
    returns = sum(count for _, _, count in _backlog(session))
    found = session.each(lambda backend: _expiry(session, backend))
    print_table(f"Expiry of {returns:,} returns", found)


def _exports(session: Session, folder: Path) -> list[tuple[Path, int]]:
    """Of one era and of ten, each with its count of returns."""
    exports, returns = [], 0
    with session.fresh("file") as source:
        for eras in (1, 9):
            returns += add_eras(session, source.url, eras)
            exports.append((folder / f"{returns}.jsonl", returns))
            with exports[-1][0].open("w") as file:
                subprocess.run([COMMAND, "--url", source.url, "export"], stdout=file, check=True)
    return exports


def _import(session: Session, backend: str, exports: list[tuple[Path, int]]) -> list[Figure]:
    figures, elapsed = [], []
    for path, returns in exports:
        with session.fresh(backend) as store:
            store.settle()
            cost = cost_of(store.url, "import", path)
            stats = json.loads(output_of(COMMAND, "--url", store.url, "stats", "--out", "json"))
        if stats["returns"] != returns:
            raise RuntimeError(f"{stats['returns']} of {returns} returns were imported")
        elapsed.append(cost.seconds)
        figures += [
            Figure(f"{returns:,} returns: time", cost.seconds, seconds),
            Figure(f"{returns:,} returns: memory", cost.memory, megabytes, at_most=200e6),
        ]
    ratio = elapsed[1] / elapsed[0]
    return [*figures, Figure("time for ten times as many", ratio, times, at_most=13)]


def importing(session: Session) -> None:
    """Time and memory of importing 100,000 returns, and 1 million."""
    with tempfile.TemporaryDirectory(prefix="jobcache-bench-") as folder:
        made = session.each(lambda _: _exports(session, Path(folder)), ["export"])
        if made:
            found = session.each(lambda backend: _import(session, backend, made["export"]))
            print_table("Import", found)
