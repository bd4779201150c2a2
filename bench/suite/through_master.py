"""Real masters, whose store is near or far away, or which have a slow mirror."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import json
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from jobcache import Cache

from .programs import output_of
from .session import Session
from .stores import BACKENDS, Store, support
from .tables import Figure, median_and_range, per_second, percent, print_table, seconds
from .through_salt import LOCAL_CACHE, NULL, RETURNS, RIVALS, SALT_CACHE, has_salt, ratio_by_turns
from .through_salt import salt_workers, settings_of, store_for, those_in_salt, write_samples

DELAY = 0.04
MINIONS, WORKERS, ROUNDS = 4, 3, 3
RETURNS_A_MINION = {"ping": 500, "highstate": 125}
DISTANT_STOCK_FRACTION = 100  # They take up to a second for a return.
WEBHOOK_SECONDS = 0.3
CACHEDIR = "cache/master"

Rates = dict[tuple[str, str], list[float]]  # By cache and workload.


def rate_and_share(rates: Rates, cache: str, workload: str, goal: float | None) -> list[Figure]:
    rate = median_and_range(workload, rates[cache, workload], per_second)
    share = ratio_by_turns(rates[cache, workload], rates[NULL, workload])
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


def _master_of(
    session: Session, stack: contextlib.ExitStack, cache: str, delay: float
) -> tuple[Any, Store]:
    store = stack.enter_context(store_for(session, cache))
    settings, url = settings_of(cache, store), store.url
    if delay and store.server:
        relay = stack.enter_context(support("relay").Relay(store.server.port, delay))
        settings |= {key: relay.port for key in settings if key.endswith(".port")}
        url = relay.relayed(url)
    if cache in BACKENDS:
        return _start_master(stack, support("salt_site").salt_config(url, "--jobs-runner")), store
    if cache not in (LOCAL_CACHE, SALT_CACHE):
        return _start_master(stack, json.dumps(settings)), store
    # Its upkeep would remove the senders' jobs within a minute, since nobody published them.
    master = _start_master(stack, json.dumps(settings), keep_jobs_seconds=0)
    return master, dataclasses.replace(store, folder=master.root / CACHEDIR / "jobs")


def _listings(cache: str, master: Any, store: Store, samples: Path, count: int) -> list[Figure]:
    """Adds scheduled jobs to the store, then times `salt-run` with a listing and without."""
    with salt_workers(cache, store, cachedir=str(master.root / CACHEDIR)) as call:
        call("schedule", str(samples), count, 0)
        call("listings", count)

    def once(words: str) -> float:
        began = time.monotonic()
        output_of(*master.words("salt-run"), *words.split())
        return time.monotonic() - began

    return [Figure("scheduled jobs added", count)] + [
        Figure(f"`salt-run {words}`", statistics.median(once(words) for _ in range(3)), seconds)
        for words in ("jobs.list_jobs_filter 50", "test.arg")
    ]


def _measure(session: Session, caches: list[str], delay: float) -> dict[str, list[Figure]]:
    rates: Rates = defaultdict(list)
    lags: dict[str, float] = defaultdict(float)
    columns: dict[str, list[Figure]] = {cache: [] for cache in caches}

    def burst(cache: str, workload: str, samples: Path, turn: int) -> int:
        master, store = masters[cache]
        count = RETURNS_A_MINION[workload] if turn else 0
        slow = delay and cache not in (*BACKENDS, NULL)
        count = max(count // DISTANT_STOCK_FRACTION, 2) if slow else session.scaled(count, 2)
        prefix = f"{workload}-{turn}"
        words = master.senders(samples, prefix, MINIONS, 1, count)
        began, ended = map(float, output_of(*words).split())
        if cache in BACKENDS:
            with Cache(store.url, timeout=60) as peer:
                _await_returns(peer, [f"{prefix}-{n}" for n in range(count)], MINIONS)
        if turn:
            lags[cache] = max(lags[cache], time.time() - ended)
            rates[cache, workload].append(MINIONS * count / (ended - began))
        return MINIONS * count

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jobcache-bench-")))
        masters = {cache: _master_of(session, stack, cache, delay) for cache in caches}
        for workload, each in RETURNS_A_MINION.items():
            samples = write_samples(folder, workload, MINIONS * session.scaled(each))
            # This round is short and not counted: the masters' other processes are still starting.
            for cache in caches:
                burst(cache, workload, samples, 0)
            before = {cache: masters[cache][1].footprint() for cache in caches}
            sent = dict.fromkeys(caches, 0)
            # The masters take turns, so that a change in the machine's speed meets all alike.
            for turn in range(1, ROUNDS + 1):
                for cache in caches:
                    sent[cache] += burst(cache, workload, samples, turn)
            for cache, figures in columns.items():
                goal = 0.85 if cache in BACKENDS else None
                figures += rate_and_share(rates, cache, workload, goal)
                if delay or cache == NULL:
                    continue
                after = masters[cache][1].footprint()
                size, inodes = (now - then for now, then in zip(after, before[cache]))
                figures.append(Figure(f"{workload}: bytes a return", size // sent[cache]))
                figures.append(Figure(f"{workload}: inodes for {sent[cache]:,}", inodes))
        jobs = session.scaled(RETURNS["scheduled"], 100)
        scheduled = write_samples(folder, "scheduled", jobs)
        for cache, figures in columns.items():
            if cache in BACKENDS:
                figures.append(Figure("until a peer sees all", lags[cache], seconds, None, 2))
            if not delay and cache not in (NULL, SALT_CACHE):
                figures += _listings(cache, *masters[cache], scheduled, jobs)
    return columns


def near_stores(session: Session) -> None:
    """With SALT_PYTHON: real masters on each backend, on local_cache and on salt_cache."""
    if has_salt():
        caches = [*session.backends, *those_in_salt(LOCAL_CACHE, SALT_CACHE), NULL]
        print_table("Through a real master", _measure(session, caches, 0))


def distant_stores(session: Session) -> None:
    """With SALT_PYTHON: real masters whose store is 40 ms away, and Salt's own caches there."""
    if has_salt():
        ours = [name for name in session.backends if name in ("postgres", "redis")]
        caches = [*ours, *those_in_salt(*(RIVALS[name][0] for name in ours)), NULL]
        title = f"Through a real master, with the store {1000 * DELAY:.0f} ms away"
        print_table(title, _measure(session, caches, DELAY))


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
        for turn in range(2 * ROUNDS):  # As in _measure.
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
