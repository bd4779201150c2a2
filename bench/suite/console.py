"""The console's screens as the fleet grows, and what open browsers cost the store."""

from __future__ import annotations

import json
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
    """By pattern, the path of each screen that takes no more than a job and a minion."""
    names = {"jid": jid, "minion": "m000000"}
    paths = json.loads(server.get("/api/v1/openapi.json").text)["paths"]
    return {
        pattern: pattern.format(**names)
        for pattern, operation in paths.items()
        if not pattern.startswith("/api/")
        and all(each["name"] in names for each in operation["get"]["parameters"])
    }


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
        seen = tag
        for second in range(SECONDS_WATCHED):
            time.sleep(max(began + second + index / browsers - time.monotonic(), 0))
            seen = server.get("/", If_None_Match=seen).headers["ETag"]

    with ThreadPoolExecutor(BROWSERS) as pool:
        polls = pool.map(each_second, range(browsers))
        for second in range(1, SECONDS_WATCHED + 1):
            _highstate(cache, ["m000001"], False)
            time.sleep(max(began + second - time.monotonic(), 0))
        list(polls)
    return _work_of(store, server) - before


def _measure(session: Session, backend: str) -> list[Figure]:
    sizes = [session.scaled(5000), session.scaled(100_000)]
    figures, taken = [], []
    for count in sizes:
        with session.fresh(backend) as store, Cache(store.url, timeout=600, keep="1d") as cache:
            minions = [f"m{index:06}" for index in range(count)]
            jid = [_highstate(cache, minions, fails) for fails in (False, True)][-1]
            while not cache.upkeep(budget="1m")["finished"]:
                pass
            store.settle()
            server = support("serving").Server(store.folder / "serve", store.url, timeout=600)
            with server:
                screens = _screens(server, jid)
                first = _open(server, "/")[0]
                figures.append(Figure(f"the first request, at {count:,}", first, milliseconds))
                taken.append({p: [_open(server, screens[p]) for _ in range(5)] for p in screens})
                if count == sizes[0]:
                    one, many = (_watch(store, server, cache, each) for each in (1, BROWSERS))
                    label = f"the store's work for {BROWSERS} browsers, against one"
                    figures.append(Figure(label, many / max(one, 1), times, at_most=2))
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
