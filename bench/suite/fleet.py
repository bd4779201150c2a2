"""Questions about a fleet's highstates, and how they grow with its history."""

from __future__ import annotations

import datetime
import itertools
import json
import random
from collections.abc import Iterable

import msgpack  # type: ignore
from jobcache import Cache

from .programs import COMMAND, cold_milliseconds, output_of
from .session import Session
from .stores import Store, support
from .tables import Figure, milliseconds, print_table, times

RUNS = 50
TENTH = RUNS // 10
PINGS_A_RUN = 4
FAILING = 16  # Of so many minions, one fails.
BATCH = 250
GOALS = {
    "minions": 1000,
    "states --failing": 1000,
    "history m00000": 100,
    "diff m00000": 100,
    "jobs --minion m00000": 100,
}
# The questions read the payloads of the first minion alone. The others' runs are cut short, which
# fills a store far sooner, and padded to the room that a whole one takes.
FEW_STATES = 3
PADDING = 900


def _packed_states(run: int, fails: bool, whole: bool) -> bytes:
    """A recorded run, less its own failures."""
    states = support("highstates").highstate("web", 0, run + 1)["return"]
    if not whole:
        states = dict(itertools.islice(states.items(), FEW_STATES))
        states[next(reversed(states))]["changes"] = {"diff": random.randbytes(PADDING)}
    for number, state in enumerate(states.values()):
        state["result"] = not (fails and number == 0)
    return bytes(msgpack.packb(states))


class Fleet:
    """A store's minions, with a scheduled highstate and some pings in each run."""

    def __init__(self, store: Store, count: int) -> None:
        self.store = store
        self.minions = [f"m{number:05}" for number in range(count)]
        self.failed: list[bool] = []  # For each run, whether the failing minions did.

    def add_runs(self, failed: Iterable[bool]) -> None:
        with Cache(self.store.url, timeout=600) as cache:
            for fails in failed:
                self._add_highstates(cache, fails)
                for _ in range(PINGS_A_RUN):
                    self._add_ping(cache)
                self.failed.append(fails)
            cache.expire(keep="1d")  # As a master's upkeep would.
        self.store.settle()

    def _add_highstates(self, cache: Cache, fails: bool) -> None:
        run = len(self.failed)
        first = _packed_states(run, fails, True)
        others = [_packed_states(run, False, False), _packed_states(run, fails, False)]
        for start in range(0, len(self.minions), BATCH):
            returns, now = [], datetime.datetime.now(datetime.timezone.utc)
            for number, minion in enumerate(self.minions[start:start + BATCH], start):
                jid = f"{now + datetime.timedelta(microseconds=number - start):%Y%m%d%H%M%S%f}"
                fields = {"jid": jid, "id": minion, "tgt": minion, "tgt_type": "glob"}
                rest = {"fun": "state.apply", "schedule": "hourly", "retcode": 0, "return": None}
                states = others[number % FAILING == 0] if number else first
                returns.append(msgpack.packb(fields | rest)[:-1] + states)
            cache.save_returns(returns)

    def _add_ping(self, cache: Cache) -> None:
        """One more minion never answers."""
        ping = {"jid": cache.new_jid(), "fun": "test.ping"}
        cache.save_load(ping["jid"], {**ping, "tgt": "*", "arg": []}, [*self.minions, "silent"])
        start = msgpack.packb(ping | {"return": True, "id": None})[:-1]
        cache.save_returns(start + msgpack.packb(minion) for minion in self.minions)

    def check(self) -> None:
        def ask(question: str, *fields: str) -> list[object]:
            text = output_of(COMMAND, "--url", self.store.url, *question.split(), "--out", "json")
            return [[json.loads(line)[field] for field in fields] for line in text.splitlines()]

        count, failing, failed = len(self.minions), self.minions[::FAILING], self.failed[::-1]
        pings = [[{"expected": count + 1, "succeeded": count, "failed": 0, "missing": 1}]]
        jobs = [
            row
            for fails in failed
            for row in pings * PINGS_A_RUN
            + [[{"expected": 1, "succeeded": 1 - fails, "failed": int(fails), "missing": 0}]]
        ]
        for found, expected in (
            (ask("states --failing", "minions", "runs"), [[failing, failed.index(False)]]),
            (ask("minions --failed", "minion"), [[minion] for minion in failing]),
            (ask("minions silent", "minion", "missed"), [["silent", len(failed) * PINGS_A_RUN]]),
            (ask("history m00000", "succeeded"), [[not fails] for fails in failed[:50]]),
            (ask("jobs --minion m00000", "counts"), jobs[:50]),
        ):
            if found != expected:
                raise RuntimeError(f"the answer was {found}, and not {expected}")

    def timings(self) -> dict[str, float]:
        return {words: cold_milliseconds(self.store.url, *words.split()) for words in GOALS}


def figures_of(tenth: dict[str, float], *wholes: dict[str, float]) -> list[Figure]:
    figures = []
    for story, whole in zip((f"{RUNS - 1} failures in a row", f"{TENTH - 1} in a row"), wholes):
        for words, goal in GOALS.items():
            label, growth = f"`{words}`, {story}", whole[words] / tenth[words]
            figures.append(Figure(label, whole[words], milliseconds, at_most=goal))
            figures.append(Figure(f"{label}, against a tenth", growth, times, at_most=2))
    return figures


def _measure(session: Session, backend: str) -> list[Figure]:
    """The failures go back to the second run at first, and at last only as far as in the tenth."""
    start = [False] + [True] * (TENTH - 1)
    taken = []
    with session.fresh(backend) as store:
        fleet = Fleet(store, session.scaled(1000 if backend == "redis" else 5000))
        for failed in (start, [True] * (RUNS - TENTH), start):
            fleet.add_runs(failed)
            fleet.check()
            taken.append(fleet.timings())
    return [Figure("minions in the fleet", len(fleet.minions)), *figures_of(*taken)]


def highstate_questions(session: Session) -> None:
    """minions, states, history and diff at 5,000 minions with 50 highstates and 200 pings each."""
    print_table("Questions about highstates", session.each(lambda name: _measure(session, name)))
