"""jobcache and Salt's stock caches, called as a master calls them."""

from __future__ import annotations

import contextlib
import gzip
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .programs import COMMAND, FOR_EVER_MS, measure, output_of, started
from .session import Session, say
from .stores import BACKENDS, Store, support
from .tables import (
    Figure,
    Unit,
    median_and_range,
    milliseconds,
    per_second,
    percent,
    print_table,
    times,
)

NULL, LOCAL_CACHE, STOCK_REDIS, PGJSONB = "`null`", "`local_cache`", "Salt's `redis`", "`pgjsonb`"
SALT_CACHE = "`salt_cache`"
STORE_OF_STOCK = {STOCK_REDIS: "redis", PGJSONB: "postgres"}
STORE_OF_STOCK |= dict.fromkeys([NULL, LOCAL_CACHE, SALT_CACHE], "file")

# The stock cache that each backend replaces, and by how much it is to beat it: ping, highstate.
RIVALS = {
    "file": (LOCAL_CACHE, 10, 2.5),
    "sqlite": (LOCAL_CACHE, 5, 1.5),
    "postgres": (PGJSONB, 25, 50),
    "redis": (STOCK_REDIS, 3, 3),
}
READ_GOALS = {
    "`get_jid` of a ping": 10,
    "`get_jid` of a highstate": 1,
    "`get_jids`": 10,
    "the last 50 jobs": 200,
    "`clean_old_jobs`, nothing due": None,
}

RETURNS = {"ping": 5000, "highstate": 1000, "scheduled": 20_000}
JOBS = {"ping": 5, "highstate": 3}
PGJSONB_FRACTION = 25  # It would take many minutes over whole jobs.

NULL_RETURNER = '''
def prep_jid(nocache=False, passed_jid=None):
    return passed_jid or "20260302043000250000"
def save_load(jid, load, minions=None):
    return None
def get_load(jid):
    return {}
def returner(load):
    return None
'''


def store_for(session: Session, cache: str) -> contextlib.AbstractContextManager[Store]:
    return session.fresh(STORE_OF_STOCK.get(cache, cache))


def settings_of(cache: str, store: Store) -> dict[str, Any]:
    """The master's settings for that job cache. Makes what a stock cache expects to find."""
    if cache in (LOCAL_CACHE, SALT_CACHE):
        return {"master_job_cache": cache.strip("`")}
    if cache == NULL:
        (store.folder / "null.py").write_text(NULL_RETURNER)
        return {"master_job_cache": "null", "returner_dirs": [str(store.folder)]}
    if cache == STOCK_REDIS:
        given = {"host": "127.0.0.1", "port": store.server.port, "db": "0"}
        return {"master_job_cache": "redis", **{f"redis.{k}": v for k, v in given.items()}}
    if cache == PGJSONB:
        dump = gzip.decompress((support("paths").DATA / "pgjsonb-3007.sql.gz").read_bytes())
        store.server.sql(store.url, dump.decode())
        store.server.sql(store.url, "TRUNCATE jids, salt_returns, salt_events")
        given = {"host": "127.0.0.1", "port": store.server.port, "db": store.url.rpartition("/")[2]}
        given["user"] = support("postgres").SUPERUSER
        given = {f"returner.pgjsonb.{key}": value for key, value in given.items()}
        return {"master_job_cache": "pgjsonb", **given}
    words = ("salt-config", "--jobs-runner", "--url", store.url, "--out", "json")
    ours = json.loads(output_of(COMMAND, *words))
    return {key: value for key, value in ours.items() if not key.startswith("engines")}


@contextlib.contextmanager
def salt_workers(cache: str, store: Store, **more: object) -> Iterator[Callable[..., Any]]:
    """Yields a function that calls a method of in_salt.Master."""
    with tempfile.TemporaryDirectory(prefix="jobcache-bench-") as root:
        config = {
            "root_dir": "/",
            "id": "bench",
            "interface": "127.0.0.1",
            "master": "127.0.0.1",
            "skip_grains": True,
            "cachedir": str(store.folder),
            **{name: f"{root}/{name}" for name in ("pki_dir", "sock_dir", "extension_modules")},
            **settings_of(cache, store),
            **more,
        }
        Path(root, "master").write_text(json.dumps(config))
        words = (os.environ["SALT_PYTHON"], "-I", Path(__file__).with_name("in_salt.py"))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with started(*words, f"{root}/master", **pipes) as process:

            def call(*request: object) -> Any:
                assert process.stdin and process.stdout
                print(json.dumps(request), file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())

            yield call


def _measure(session: Session, cache: str, samples: Path) -> list[Figure]:
    figures = []
    with store_for(session, cache) as store, salt_workers(cache, store) as call:
        for workload, jobs in JOBS.items():
            fraction = PGJSONB_FRACTION if cache == PGJSONB else 1
            count = session.scaled(RETURNS[workload] // fraction)
            store.settle()
            before = store.footprint()
            found = call("fan_out", f"{samples}/{workload}/floor", count, jobs)
            size, inodes = (now - then for now, then in zip(store.footprint(), before))
            figures.append(median_and_range(workload, found["rates"], per_second))
            if cache != NULL:
                figures.append(Figure(f"{workload}: bytes a return", size // (count * jobs)))
            if cache != NULL and not store.server:
                figures.append(Figure(f"{workload}: inodes for {count * jobs:,} returns", inodes))
            if cache not in (NULL, PGJSONB):
                figures.append(Figure(f"`get_jid` of a {workload}", found["get_jid"], milliseconds))
        if cache in (*BACKENDS, LOCAL_CACHE, SALT_CACHE):
            count = session.scaled(RETURNS["scheduled"], 100)
            found = call("schedule", f"{samples}/scheduled/floor", count)
            figures += [
                Figure("scheduled jobs", found["rate"], per_second),
                Figure("`get_jids`", found["get_jids"], milliseconds),
                Figure("the last 50 jobs", found["last_50"], milliseconds),
                Figure("`clean_old_jobs`, nothing due", found["clean_old_jobs"], milliseconds),
            ]
    return figures


def ratios(backend: str, found: dict[str, list[Figure]]) -> list[Figure]:
    values = {(cache, each.label): each.value for cache in found for each in found[cache]}
    rival, *goals = RIVALS[backend]
    figures = []

    def compare(row: str, more: str, less: str, text: str, unit: Unit, goal: float | None) -> None:
        if (more, row) in values and (less, row) in values:
            ratio = values[more, row] / values[less, row]
            figures.append(Figure(f"{row}, {text}", ratio, unit, goal))

    for workload, goal in zip(JOBS, goals):
        compare(workload, backend, rival, "against its stock cache", times, goal)
        compare(workload, backend, SALT_CACHE, f"against {SALT_CACHE}", times, None)
    compare("ping", backend, NULL, f"share of {NULL}", percent, 0.7 if backend == "file" else None)
    for label, least in READ_GOALS.items():
        compare(label, LOCAL_CACHE, backend, f"against {LOCAL_CACHE}", times, least)
    return figures


def write_samples(folder: Path, workload: str, count: int) -> Path:
    """Gives a file of the fleet's returns, one after another, as the file floor leaves them."""
    minions = min(count, 1000) if workload == "scheduled" else count
    size = {"minions": minions, "returns": count, "writers": 1, "ms": FOR_EVER_MS}
    measure("floor", f"file://{folder}/{workload}", workload, **size)
    return folder / workload / "floor"


def has_salt() -> bool:
    if not (found := bool(os.environ.get("SALT_PYTHON"))):
        say("skipped: SALT_PYTHON does not name a Python that has Salt")
    return found


def salt_has(cache: str) -> bool:
    """3008 adds salt_cache, and has moved most returners out into extensions."""
    module = {STOCK_REDIS: "redis_return"}.get(cache, cache.strip("`"))
    script = f"import importlib.util as u; print(bool(u.find_spec('salt.returners.{module}')))"
    if not (found := output_of(os.environ["SALT_PYTHON"], "-I", "-c", script) == "True\n"):
        say(f"left out: this Salt has no {cache}")
    return found


def searches(session: Session) -> None:
    """With SALT_PYTHON: a filtered jobs.list_jobs, by our runner and by Salt's on local_cache."""
    if not has_salt():
        return
    count = session.scaled(RETURNS["scheduled"], 1000)

    def search(cache: str) -> dict[str, float]:
        with store_for(session, cache) as store, salt_workers(cache, store) as call:
            return dict(call("search", count))

    found = session.each(search, [*session.backends, LOCAL_CACHE])
    columns: dict[str, list[Figure]] = {cache: [] for cache in found}
    for cache, spent in found.items():
        for name, value in spent.items():
            columns[cache].append(Figure(f"`{name}`", value, milliseconds))
            if cache != LOCAL_CACHE and LOCAL_CACHE in found:
                ratio = found[LOCAL_CACHE][name] / value
                columns[cache].append(Figure(f"`{name}`, times as fast", ratio, times, 50))
    print_table(f"`jobs.list_jobs` for a hundredth of {count:,} jobs", columns)


def beside_stock_caches(session: Session) -> None:
    """With SALT_PYTHON: jobcache and Salt's stock caches, through Salt's store_job."""
    if not has_salt():
        return
    rivals = [LOCAL_CACHE, SALT_CACHE, *(RIVALS[backend][0] for backend in session.backends)]
    caches = [*session.backends, NULL, *filter(salt_has, dict.fromkeys(rivals))]
    with tempfile.TemporaryDirectory(prefix="jobcache-bench-") as samples:
        for workload, count in RETURNS.items():
            write_samples(Path(samples), workload, session.scaled(count, 100))
        found = session.each(lambda cache: _measure(session, cache, Path(samples)), caches)
    ours = [backend for backend in session.backends if backend in found]
    print_table("Through Salt", {backend: found[backend] for backend in ours})
    print_table("Salt's stock caches", {name: found[name] for name in found if name not in ours})
    print_table("How many times as fast", {backend: ratios(backend, found) for backend in ours})
