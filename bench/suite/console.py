"""The console's screens as the fleet grows, and what open browsers cost the store."""

from __future__ import annotations

import contextlib
import json
import re
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgpack  # type: ignore
from jobcache import Cache

from .session import Session
from .stores import Store, support
from .tables import Figure, megabytes, milliseconds, number, print_table, times

FAILING = 16  # Of so many minions, one fails.
BATCH = 1000
ROUNDS = 13
RETURNS_BETWEEN = 3  # Written before each request.
TEAM = "m000*"  # A thousand minions, in a fleet of any size.
BROWSERS = 50
SECONDS_WATCHED = 4


def _publish(cache: Cache, minions: list[str]) -> str:
    jid = str(cache.new_jid())
    load = {"cmd": "publish", "fun": "state.apply", "tgt": "*", "tgt_type": "glob", "arg": []}
    cache.save_load(jid, load | {"jid": jid}, minions)
    return jid


def _answer(cache: Cache, jid: str, minions: list[str], may_fail: bool = True) -> None:
    state, job = support("stories").state, {"jid": jid, "fun": "state.apply"}
    good = job | {"return": state("motd") | state("nginx"), "retcode": 0}
    bad = job | {"return": state("motd") | state("nginx", False, comment="Broken"), "retcode": 2}
    for start in range(0, len(minions), BATCH):
        cache.save_returns(
            msgpack.packb((bad if may_fail and int(m[1:]) % FAILING == 0 else good) | {"id": m})
            for m in minions[start:start + BATCH]
        )


@dataclass
class _Fleet:
    """A highstate of the whole fleet, which a tenth has yet to answer, and a server of it."""

    store: Store
    cache: Cache
    server: Any
    jid: str
    out: list[str]

    def write_some(self) -> None:
        _answer(self.cache, self.jid, [self.out.pop() for _ in range(RETURNS_BETWEEN)])


@contextlib.contextmanager
def _fleet(session: Session, backend: str, count: int) -> Iterator[_Fleet]:
    serving = support("serving")
    with session.fresh(backend) as store, Cache(store.url, timeout=600) as cache:
        minions = [f"m{index:06}" for index in range(count)]
        _answer(cache, _publish(cache, minions[:1]), minions[:1], may_fail=False)
        # The last of these, the team's, answer while pages are asked for.
        out = [*minions[-count // 10:], *minions[500:1000]]
        jid = _publish(cache, minions)
        _answer(cache, jid, sorted(set(minions) - set(out)))
        cache.expire(keep="1d")  # As a master's upkeep would, it brings the records up to date.
        store.settle()
        access = [serving.token_grant(*it, True) for it in [("all", ["*"]), ("team", [TEAM])]]
        server = serving.Server(store.folder / "serve", store.url, access=access, timeout=600)
        with server:
            server.token = "all"
            yield _Fleet(store, cache, server, jid, out)


def _screens(fleet: _Fleet) -> dict[str, str]:
    """By pattern, a path of each screen: for the job, a failing minion and its failing state."""
    described = json.loads(fleet.server.get("/api/v1/openapi.json").text)["paths"]
    state = re.findall("href='/failures/([^'?#]+)", fleet.server.get("/failures").text)[0]
    names = {"jid": fleet.jid, "minion": "m000000", "state": state}
    return {path: path.format(**names) for path in described if not path.startswith("/api/")}


def _open(fleet: _Fleet, path: str, token: str = "all") -> tuple[float, int]:
    """Milliseconds and bytes."""
    began = time.perf_counter()
    page = fleet.server.get(path, token)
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
            _answer(cache, _publish(cache, ["m000001"]), ["m000001"])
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


def _medians(fleets: list[_Fleet], pattern: str, token: str, writing: bool) -> list[float]:
    """Of each fleet. They take turns, so that both meet the machine in the same mood."""
    paths = [_screens(fleet)[pattern] for fleet in fleets]
    taken: list[list[float]] = [[] for _ in fleets]
    for _ in range(ROUNDS):
        for fleet, path, own in zip(fleets, paths, taken):
            if writing:
                fleet.write_some()
            own.append(_open(fleet, path, token)[0])
    return [statistics.median(own) for own in taken]


def _measure(session: Session, backend: str) -> list[Figure]:
    sizes = [session.scaled(5000, 2000), session.scaled(100_000, 2000)]
    with contextlib.ExitStack() as stack:
        fleets = [stack.enter_context(_fleet(session, backend, count)) for count in sizes]
        figures = []

        def first(path: str, label: str, token: str = "all") -> None:
            for count, fleet in zip(sizes, fleets):
                ms = _open(fleet, path.format(jid=fleet.jid), token)[0]
                figures.append(Figure(f"{label}, at {count:,}", ms, milliseconds))

        def warm(pattern: str, label: str, token: str, writing: bool) -> None:
            small, large = _medians(fleets, pattern, token, writing)
            figures.append(Figure(f"{label}, at {sizes[1]:,}", large, milliseconds))
            ratio = large / small
            figures.append(Figure(f"{label}, against {sizes[0]:,}", ratio, times, at_most=2))

        first("/", "a new server's first request")
        first("/jobs/{jid}", "the first request for the job")
        screens = _screens(fleets[1])
        largest = max(_open(fleets[1], path)[1] for path in screens.values())
        figures.append(Figure("the largest first page, KB", largest / 1000, number, at_most=300))
        for pattern in screens:
            warm(pattern, f"`{pattern}` at rest", "all", writing=False)
        for fleet in fleets:
            fleet.write_some()
        first("/jobs", "the first listing once the job goes on")
        for pattern in screens:
            warm(pattern, f"`{pattern}` as returns come", "all", writing=True)
            for fleet in fleets:
                fleet.cache.ask("follow")  # As the engine would.
        for count, fleet in zip(sizes, fleets):
            peak = 1024 * _proc(fleet.server, "status", "VmHWM")
            figures.append(Figure(f"the server's peak memory, at {count:,}", peak, megabytes))

        first("/", "a team's first request", "team")
        for pattern in ["/", "/jobs", "/jobs/{jid}"]:
            warm(pattern, f"a team's `{pattern}` as returns come", "team", writing=True)
        figures.append(_browsers_against_one(fleets[0].store, fleets[0].server, fleets[0].cache))
    return figures


def screens_and_browsers(session: Session) -> None:
    """Each screen at 5,000 and 100,000 minions, 50 open browsers, and the server's memory."""
    print_table("The console", session.each(lambda name: _measure(session, name)))
