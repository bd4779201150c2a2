"""The room that highstates take, with all that a backend spends on them."""

from __future__ import annotations

import contextlib
import time

import msgpack  # type: ignore
from jobcache import Cache

from .session import Session, say
from .stores import Store, support
from .tables import Figure, print_table

RUNS = 24
WORKERS = 4
GOALS = {"published": 1500, "scheduled": 2500}


class _Site:
    """One store, and workers that each know only the bases that they have met."""

    def __init__(self, store: Store, origin: str, stack: contextlib.ExitStack) -> None:
        self.store, self.origin, self.now = store, origin, time.time() - RUNS * 3600
        self.workers = [
            stack.enter_context(Cache(store.url, clock=lambda: self.now, timeout=60))
            for _ in range(WORKERS)
        ]
        self.jid = self.workers[0].new_jid()
        self.empty = store.footprint()[0]

    def begin_run(self, minions: list[str]) -> None:
        self.now += 3600
        if self.origin == "published":
            self.jid = self.workers[0].new_jid()
            publish = {"cmd": "publish", "fun": "state.apply", "arg": [], "user": "root"}
            target = {"jid": self.jid, "tgt": "*", "tgt_type": "glob"}
            self.workers[0].save_load(self.jid, publish | target, minions)

    def save(self, number: int, load: dict[str, object], states: bytes) -> None:
        """As Salt does. The states are packed already, which takes longest."""
        worker = self.workers[number % WORKERS]
        self.now += 0.001
        fields = {name: value for name, value in load.items() if name != "return"}
        if self.origin == "published":
            del fields["schedule"], fields["pid"]
            fields["user"] = "root"
        else:
            self.jid = worker.new_jid()
            fields |= {"tgt": load["id"], "tgt_type": "glob", "arg": []}
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(self.now))
        fields |= {"jid": self.jid, "_stamp": f"{stamp}.{int(self.now * 1e6) % 10**6:06}"}
        worker.save_return(msgpack.packb(fields | {"return": None})[:-1] + states)
        if number % 100 == 0:
            found = self.workers[-1].returns(self.jid, str(load["id"]))[0]["return"]
            if msgpack.packb(found) != states:
                raise RuntimeError("a return came back changed")


def _measure(session: Session, tree: str, count: int) -> dict[tuple[str, str], float]:
    """Making the runs takes longer than storing them, so all stores are filled at once."""
    fleet = support("highstates")
    with contextlib.ExitStack() as stack:
        sites = [
            _Site(stack.enter_context(session.fresh(backend)), origin, stack)
            for backend in session.backends
            for origin in GOALS
        ]
        for run in range(RUNS):
            say(f"{tree}: run {run + 1} of {RUNS}")
            for site in sites:
                site.begin_run([fleet.minion_id(number) for number in range(count)])
            for number in range(count):
                load = fleet.highstate(tree, number, run)
                states = msgpack.packb(load["return"])
                for site in sites:
                    site.save(number, load, states)
        for site in sites:
            for worker in site.workers:
                worker.close()
            site.store.settle()
        grown = [site.store.footprint()[0] - site.empty for site in sites]
    return {
        (site.store.backend, site.origin): size / (RUNS * count) for site, size in zip(sites, grown)
    }


def highstates(session: Session) -> None:
    """Bytes a highstate, for 1,000 minions and 24 runs of each of two recorded state trees."""
    count = session.scaled(1000)
    found: dict[str, list[Figure]] = {backend: [] for backend in session.backends}
    for tree in support("highstates").TREES:
        for (backend, origin), size in _measure(session, tree, count).items():
            found[backend].append(Figure(f"{tree}, {origin}", round(size), at_most=GOALS[origin]))
    print_table(f"Bytes a highstate: {count:,} minions, {RUNS} runs", found)
