"""jobcache and Salt's stock caches, called as a master calls them."""

from __future__ import annotations

import contextlib
import gzip
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .programs import COMMAND, FOR_EVER_MS, measure, output_of, started
from .session import Session, say
from .stores import BACKENDS, Store, support
from .tables import Figure, median_and_range, milliseconds, per_second, percent, print_table, times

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
PUBLISHED = ("ping", "highstate")
TURNS = 5
TURN_SECONDS = 2  # A slow cache would take minutes over a whole job.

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


def settings_of(cache: str, store: Store, command: Path = COMMAND) -> dict[str, Any]:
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
    ours = json.loads(output_of(command, *words))
    return {key: value for key, value in ours.items() if not key.startswith("engines")}


@contextlib.contextmanager
def salt_workers(
    cache: str, store: Store, command: Path = COMMAND, **more: object
) -> Iterator[Callable[..., Any]]:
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
            **settings_of(cache, store, command),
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


@dataclass
class Trial:
    """One cache, and what has been measured of it."""

    cache: str
    store: Store
    call: Callable[..., Any]
    figures: list[Figure] = field(default_factory=list)
    rates: dict[str, list[float]] = field(default_factory=dict)  # By workload, for each turn.
    returns: int = 0  # Of the present workload,
    footprint: tuple[int, int] = (0, 0)  # and before it.

    def begin(self, workload: str, samples: Path, count: int) -> None:
        self.call("take", str(samples), count)
        self.store.settle()
        self.rates[workload], self.returns, self.footprint = [], 0, self.store.footprint()

    def turn(self, workload: str, seconds: float) -> None:
        count, rate = self.call("job", seconds)
        self.returns += count
        self.rates[workload].append(rate)
        self.store.settle()

    def end(self, workload: str) -> None:
        self.figures.append(median_and_range(workload, self.rates[workload], per_second))
        if self.cache == NULL:
            return
        if self.cache != PGJSONB:  # It would take too long to complete a job.
            added, spent = self.call("read_back")
            self.returns += added
            self.figures.append(Figure(f"`get_jid` of a {workload}", spent, milliseconds))
        size, inodes = (now - then for now, then in zip(self.store.footprint(), self.footprint))
        self.figures.append(Figure(f"{workload}: bytes a return", size // self.returns))
        if not self.store.server:
            label = f"{workload}: inodes for 1,000 returns"
            self.figures.append(Figure(label, 1000 * inodes // self.returns))

    def schedule(self, samples: Path, count: int, seconds: float) -> None:
        if self.cache in (*BACKENDS, LOCAL_CACHE, SALT_CACHE):
            rate = self.call("schedule", str(samples), count, seconds)
            self.figures.append(Figure("scheduled jobs", rate, per_second))
        if self.cache in (*BACKENDS, LOCAL_CACHE):  # salt_cache would take minutes to fill.
            found = self.call("listings", count)
            self.figures += [
                Figure("`get_jids`", found["get_jids"], milliseconds),
                Figure("the last 50 jobs", found["last_50"], milliseconds),
                Figure("`clean_old_jobs`, nothing due", found["clean_old_jobs"], milliseconds),
            ]


def ratio_by_turns(ours: list[float], theirs: list[float]) -> float:
    """Each turn is set against its neighbour, which met the machine in the same state."""
    return statistics.median(one / other for one, other in zip(ours, theirs))


def _ratios(ours: Trial, trials: dict[str, Trial]) -> list[Figure]:
    rival, *goals = RIVALS[ours.cache]
    figures = []
    for workload, goal in zip(PUBLISHED, goals):
        share = 0.7 if (ours.cache, workload) == ("file", "ping") else None
        for other, text, unit, least in [
            (rival, "against its stock cache", times, goal),
            (SALT_CACHE, f"against {SALT_CACHE}", times, None),
            (NULL, f"share of {NULL}", percent, share),
        ]:
            if other in trials:
                ratio = ratio_by_turns(ours.rates[workload], trials[other].rates[workload])
                figures.append(Figure(f"{workload}, {text}", ratio, unit, least))
    if LOCAL_CACHE in trials:
        own, stock = ({f.label: f.value for f in t.figures} for t in (ours, trials[LOCAL_CACHE]))
        for label, least in READ_GOALS.items():
            ratio = stock[label] / own[label]
            figures.append(Figure(f"{label}, against {LOCAL_CACHE}", ratio, times, least))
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


def those_in_salt(*caches: str) -> list[str]:
    """Each once. 3008 adds salt_cache, and has moved the redis returner out into an extension."""
    script = "import importlib.util as u; print(u.find_spec('salt').origin)"
    salt = Path(output_of(os.environ["SALT_PYTHON"], "-I", "-c", script).strip()).parent
    found = []
    for cache in dict.fromkeys(caches):
        module = {STOCK_REDIS: "redis_return"}.get(cache, cache.strip("`"))
        if (salt / f"returners/{module}.py").exists():
            found.append(cache)
        else:
            say(f"left out: this Salt has no {module} returner")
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
    rivals = (RIVALS[backend][0] for backend in session.backends)
    caches = [*session.backends, *those_in_salt(LOCAL_CACHE, SALT_CACHE, *rivals), NULL]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jobcache-bench-")))

        def start(cache: str) -> Trial:
            store = stack.enter_context(store_for(session, cache))
            return Trial(cache, store, stack.enter_context(salt_workers(cache, store)))

        def for_all(step: Callable[..., None], *arguments: object) -> None:
            """A cache that fails takes no further part."""
            for cache, trial in list(trials.items()):
                try:
                    step(trial, *arguments)
                except Exception:
                    session.report_failure(cache)
                    del trials[cache]

        trials, seconds = session.each(start, caches), TURN_SECONDS * session.scale
        for workload, usual in RETURNS.items():
            say(workload)
            count = session.scaled(usual, 100)
            samples = write_samples(folder, workload, count)
            if workload not in PUBLISHED:
                for_all(Trial.schedule, samples, count, seconds)
                continue
            for_all(Trial.begin, workload, samples, count)
            for _ in range(TURNS):
                for_all(Trial.turn, workload, seconds)
            for_all(Trial.end, workload)
        # Before the clean-up, since removing local_cache's files can take a minute.
        ours = {name: trials[name] for name in session.backends if name in trials}
        stock = {name: trial for name, trial in trials.items() if name not in ours}
        for title, some in (("Through Salt", ours), ("Salt's stock caches", stock)):
            print_table(title, {name: trial.figures for name, trial in some.items()})
        print_table("How many times as fast", {n: _ratios(t, trials) for n, t in ours.items()})
