"""What a store that is far away or down, or a slow mirror, costs a master."""

from __future__ import annotations

import contextlib
import importlib
import json
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from jobcache import Cache

from .programs import COMMAND, output_of, probe, started
from .session import Session, say
from .stores import support
from .tables import (
    Figure,
    median_and_range,
    megabytes,
    milliseconds,
    per_second,
    percent,
    print_table,
    seconds,
)
from .through_salt import NULL, has_salt, salt_workers, settings_of, store_for, write_samples

DELAY = 0.04
MINIONS, WORKERS, ROUNDS = 4, 3, 3
RETURNS_A_MINION = {"ping": 500, "highstate": 125}
SPOOLED = 640_000
WEBHOOK_SECONDS = 0.3

Rates = dict[tuple[str, str], list[float]]  # By cache and workload.


def _rate_and_share(rates: Rates, cache: str, workload: str, goal: float) -> list[Figure]:
    rate = median_and_range(workload, rates[cache, workload], per_second)
    share = rate.value / statistics.median(rates[NULL, workload])
    of_null = Figure(f"{workload}, share of {NULL}", share, percent, goal)
    return [rate] if cache == NULL else [rate, of_null]


def _await_returns(peer: Cache, jids: list[str], each: int) -> None:
    def all_are_there() -> bool:
        jids[:] = [job["jid"] for job in peer.status(jids) if len(job["succeeded"]) < each]
        return not jids

    support("daemon").wait_until(all_are_there, "a peer to see every return")


def _start_master(stack: contextlib.ExitStack, drop_in: str, **settings: object) -> Any:
    """With jobcache's default settings."""
    salt_site = support("salt_site")
    settings |= {"worker_threads": WORKERS, "log_level_logfile": "error", "jobcache.timeout": None}
    master = salt_site.Master(stack.enter_context(salt_site.Site()), "bench", drop_in, **settings)
    master.wait_until_it_listens()
    return master


def _far_master(session: Session, stack: contextlib.ExitStack, cache: str) -> tuple[Any, Cache]:
    """Also gives the cache of a peer, which lies near the store."""
    store = stack.enter_context(store_for(session, cache))
    if cache == NULL:
        drop_in = json.dumps(settings_of(cache, store))
    else:
        relay = stack.enter_context(support("relay").Relay(store.server.port, DELAY))
        drop_in = support("salt_site").salt_config(relay.relayed(store.url))
    return _start_master(stack, drop_in), Cache(store.url, timeout=60)


def _through_masters(session: Session, caches: list[str], samples: dict[str, Path]) -> None:
    rates: Rates = defaultdict(list)
    lags: dict[str, float] = defaultdict(float)
    with contextlib.ExitStack() as stack:
        masters = {cache: _far_master(session, stack, cache) for cache in caches}
        # The masters take turns, so that a change in the machine's speed meets all alike. The first
        # round is short and not counted: their other processes are still starting.
        for turn in range(ROUNDS + 1):
            for workload, count in RETURNS_A_MINION.items():
                count = session.scaled(count if turn else 0)
                for cache, (master, peer) in masters.items():
                    prefix = f"{workload}-{turn}"
                    words = master.senders(samples[workload], prefix, MINIONS, 1, count)
                    began, ended = map(float, output_of(*words).split())
                    if cache != NULL:
                        _await_returns(peer, [f"{prefix}-{n}" for n in range(count)], MINIONS)
                    if turn:
                        lags[cache] = max(lags[cache], time.time() - ended)
                        rates[cache, workload].append(MINIONS * count / (ended - began))
    columns: dict[str, list[Figure]] = {cache: [] for cache in caches}
    for cache, figures in columns.items():
        for workload in RETURNS_A_MINION:
            figures += _rate_and_share(rates, cache, workload, 0.85)
        if cache != NULL:
            figures.append(Figure("until a peer sees all, at worst", lags[cache], seconds, None, 2))
    print_table(f"Through a real master, with the store {1000 * DELAY:.0f} ms away", columns)


def _always_behind(session: Session, caches: list[str], pings: Path) -> None:
    rates: Rates = {}
    for cache in caches:
        with store_for(session, cache) as store, contextlib.ExitStack() as stack:
            if cache != NULL:
                config = {"jobcache.url": store.url, "cachedir": str(store.folder)}
                (store.folder / "master").write_text(json.dumps(config))
                stack.enter_context(started(COMMAND, "-c", store.folder, "drain", "--follow"))
            always = {"jobcache.write_behind": "always"}
            call = stack.enter_context(salt_workers(cache, store, **always))
            rates[cache, "ping"] = call("fan_out", str(pings), session.scaled(5000), 5)["rates"]
    columns = {cache: _rate_and_share(rates, cache, "ping", 0.45) for cache in caches}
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


def distant_stores(session: Session) -> None:
    """A worker in an outage; with SALT_PYTHON, masters whose store is 40 ms away."""
    _in_an_outage(session)
    if not has_salt():
        return
    caches = [*(name for name in session.backends if name in ("postgres", "redis")), NULL]
    with tempfile.TemporaryDirectory(prefix="jobcache-bench-") as folder:
        counts = {"ping": session.scaled(5000, 100), "highstate": session.scaled(500, 20)}
        samples = {name: write_samples(Path(folder), name, count) for name, count in counts.items()}
        say("through store_job")
        _always_behind(session, caches, samples["ping"])
        say("through masters")
        _through_masters(session, caches, samples)


def slow_mirror(session: Session) -> None:
    """With SALT_PYTHON: a real master's rate with and without a mirror to a slow webhook."""
    if not has_salt():
        return

    def answer(_body: str) -> int:
        time.sleep(WEBHOOK_SECONDS)
        return 200

    rates: dict[str, list[float]] = defaultdict(list)
    with contextlib.ExitStack() as stack:
        sample = Path(stack.enter_context(tempfile.TemporaryDirectory()), "sample")
        failed = support("stories").a_return("", "", "sh: 1: deploy: not found", 127, "cmd.run")
        sample.write_bytes(importlib.import_module("msgpack").packb(failed))
        hook = stack.enter_context(support("webhook").Webhook(answer))
        mirror = {"jobcache.mirrors": [{"url": hook.url, "when": {"outcome": "failed"}}]}
        drop_in = support("salt_site").salt_config()
        masters = {"without": _start_master(stack, drop_in)}
        masters["with the mirror"] = _start_master(stack, drop_in, **mirror)
        for turn in range(2 * ROUNDS):  # As in _through_masters.
            count = session.scaled(RETURNS_A_MINION["ping"] if turn else 0)
            for name, master in masters.items():
                words = master.senders(sample, f"failed-{turn}", MINIONS, 1, count)
                began, ended = map(float, output_of(*words).split())
                rates[name] += [MINIONS * count / (ended - began)] if turn else []
        if not hook.messages():
            raise RuntimeError("the mirror sent nothing")
    columns = {name: [median_and_range("returns", rates[name], per_second)] for name in masters}
    share = columns["with the mirror"][0].value / columns["without"][0].value
    columns["with the mirror"].append(Figure("share", share, percent, 0.9))
    print_table(f"Failed returns, mirrored to a webhook that takes {WEBHOOK_SECONDS} s", columns)
