"""The console's screens as the fleet grows, and what open browsers cost the store."""

from __future__ import annotations

import contextlib
import json
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgpack  # type: ignore
from jobcache import Cache

from .session import Session
from .stores import Store, support
from .tables import Figure, megabytes, milliseconds, number, print_table, times

FAILING = 16  # Of so many minions, one fails.
BATCH = 1000
BROWSERS = 50
SECONDS_WATCHED = 6


def _highstate(cache: Cache, minions: list[str], fails: bool) -> str:
    jid, state = cache.new_jid(), support("stories").state
    job = {"jid": jid, "fun": "state.apply"}
    cache.save_load(jid, job | {"tgt": "*", "tgt_type": "glob", "arg": []}, minions)
    good = job | {"return": state("motd") | state("nginx"), "retcode": 0}
    bad = job | {"return": state("motd") | state("nginx", False, comment="Broken"), "retcode": 2}
    for start in range(0, len(minions), BATCH):
        cache.save_returns(
            msgpack.packb((bad if fails and index % FAILING == 0 else good) | {"id": minion})
            for index, minion in enumerate(minions[start:start + BATCH], start)
        )
    return str(jid)


def _screens(server: Any, jid: str) -> dict[str, str]:
    """By pattern, a path of each screen: for this job, a failing minion, or else a link to it."""
    described = json.loads(server.get("/api/v1/openapi.json").text)["paths"]
    paths = {
        pattern: pattern.replace("{jid}", jid).replace("{minion}", "m000000")
        for pattern in described
        if not pattern.startswith("/api/")
    }
    pages = "".join(server.get(path).text for path in paths.values() if "{" not in path)
    for pattern, path in paths.items():
        if "{" in path:
            paths[pattern] = re.findall(f"href='({path.partition('{')[0]}[^'?#]+)", pages)[0]
    return paths


def _open(server: Any, path: str) -> tuple[float, int]:
    began = time.perf_counter()
    page = server.get(path)
    if page.status != 200:
        raise RuntimeError(f"{path} gave status {page.status}: {page.text}")
    return 1000 * (time.perf_counter() - began), len(page.text.encode())


def _proc(server: Any, file: str, field: str) -> int:
    words = Path(f"/proc/{server.process.pid}/{file}").read_text().split()
    return int(words[words.index(f"{field}:") + 1])


def _work_of(store: Store, server: Any) -> int:
    """A count of what the store was asked: commands, transactions, or reads of its files."""
    if store.backend == "redis":
        return int(store.server.info("stats")["total_commands_processed"])
    if store.backend == "postgres":
        counted = "SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()"
        return int(store.server.sql(store.url, counted))
    return _proc(server, "io", "syscr")


def _watch(store: Store, server: Any, cache: Cache, browsers: int) -> int:
    """The store's work while so many browsers show the first page, and a job comes each second."""
    tag = server.get("/").headers["ETag"]
    began, before = time.monotonic(), _work_of(store, server)

    def each_second(index: int) -> None:
        headers = {"Authorization": f"Bearer {server.token}", "If-None-Match": tag}
        with contextlib.closing(server.connect()) as connection:
            for second in range(SECONDS_WATCHED):
                time.sleep(max(began + second + index / browsers - time.monotonic(), 0))
                connection.request("GET", "/", headers=headers)
                reply = connection.getresponse()
                reply.read()
                headers["If-None-Match"] = reply.headers["ETag"]
            time.sleep(max(began + SECONDS_WATCHED + 0.5 - time.monotonic(), 0))

    with ThreadPoolExecutor(BROWSERS) as pool:
        polls = pool.map(each_second, range(browsers))
        for second in range(1, SECONDS_WATCHED + 1):
            _highstate(cache, ["m000001"], False)
            time.sleep(max(began + second - time.monotonic(), 0))
        work = _work_of(store, server) - before
        list(polls)
    return work


def _browsers_against_one(store: Store, server: Any, cache: Cache) -> Figure:
    """Less what the writer and the server's one watch cost, which no browser adds to."""
    if store.backend == "postgres":
        _watch(store, server, cache, 1)  # Its counters lag, and now hold the work before.
    none, one, many = (_watch(store, server, cache, count) for count in (0, 1, BROWSERS))
    label = f"the store's work for {BROWSERS} browsers, against one"
    return Figure(label, (many - none) / max(one - none, 1), times, at_most=2)


def _measure(session: Session, backend: str) -> list[Figure]:
    sizes = [session.scaled(5000), session.scaled(100_000)]
    figures, taken = [], []
    for count in sizes:
        with session.fresh(backend) as store, Cache(store.url, timeout=600) as cache:
            minions = [f"m{index:06}" for index in range(count)]
            jid = [_highstate(cache, minions, fails) for fails in (False, True)][-1]
            cache.expire(keep="1d")  # As a master's upkeep would, it brings the records up to date.
            store.settle()
            server = support("serving").Server(store.folder / "serve", store.url, timeout=600)
            with server:
                first = _open(server, "/")[0]
                screens = _screens(server, jid)
                figures.append(Figure(f"the first request, at {count:,}", first, milliseconds))
                taken.append({p: [_open(server, screens[p]) for _ in range(5)] for p in screens})
                if count == sizes[0]:
                    figures.append(_browsers_against_one(store, server, cache))
                peak = 1024 * _proc(server, "status", "VmHWM")
                figures.append(Figure(f"the server's peak memory, at {count:,}", peak, megabytes))
    for pattern, opened in taken[1].items():
        small, large = (statistics.median(ms for ms, _ in each[pattern]) for each in taken)
        figures += [
            Figure(f"`{pattern}` at {sizes[1]:,}", large, milliseconds),
            Figure(f"`{pattern}`, against {sizes[0]:,}", large / small, times, at_most=2),
            Figure(f"`{pattern}`, KB", opened[0][1] / 1000, number, at_most=300),
        ]
    return figures


def screens_and_browsers(session: Session) -> None:
    """Each screen at 5,000 and 100,000 minions, 50 open browsers, and the server's memory."""
    print_table("The console", session.each(lambda name: _measure(session, name)))
