"""Questions about a fleet's highstates, and how they grow with its history."""

from __future__ import annotations

import json

import msgpack  # type: ignore
from jobcache import Cache

from .programs import COMMAND, cold_milliseconds, output_of
from .session import Session
from .stores import support
from .tables import Figure, milliseconds, print_table, times

RUNS = 50
PINGS_A_RUN = 4
FAILING = 16  # Of so many minions, one fails in each run but the first.
BATCH = 100
GOALS = {
    "minions": 1000,
    "states --failing": 1000,
    "history m00000": 100,
    "diff m00000": 100,
    "jobs --minion m00000": 100,
}


def _packed_states(run: int, fails: bool) -> bytes:
    """A recorded run, less its own failures."""
    states = support("highstates").highstate("web", 0, run + 1)["return"]
    for number, state in enumerate(states.values()):
        state["result"] = not (fails and number == 0)
    return bytes(msgpack.packb(states))


def _add_run(cache: Cache, minions: list[str], run: int) -> None:
    """A scheduled highstate on each minion, and pings that one more never answers."""
    states = [_packed_states(run, False), _packed_states(run, run > 0)]
    for start in range(0, len(minions), BATCH):
        returns = []
        for number, minion in enumerate(minions[start:start + BATCH], start):
            fields = {"jid": cache.new_jid(), "id": minion, "tgt": minion, "tgt_type": "glob"}
            rest = {"fun": "state.apply", "schedule": "hourly", "retcode": 0, "return": None}
            returns.append(msgpack.packb(fields | rest)[:-1] + states[number % FAILING == 0])
        cache.save_returns(returns)
    for _ in range(PINGS_A_RUN):
        ping = {"jid": cache.new_jid(), "fun": "test.ping"}
        cache.save_load(ping["jid"], {**ping, "tgt": "*", "arg": []}, [*minions, "silent"])
        cache.save_returns({**ping, "id": minion, "return": True} for minion in minions)


def _check(url: str, minions: list[str], runs: int) -> None:
    def ask(question: str, *fields: str) -> list[object]:
        lines = output_of(COMMAND, "--url", url, *question.split(), "--out", "json").splitlines()
        return [[json.loads(line)[field] for field in fields] for line in lines]

    for found, expected in (
        (ask("states --failing", "minions", "runs"), [[minions[::FAILING], runs - 1]]),
        (ask("minions --failed", "minion"), [[minion] for minion in minions[::FAILING]]),
        (ask("minions --silent", "minion", "missed"), [["silent", runs * PINGS_A_RUN]]),
        (ask("history m00000", "succeeded"), [[False]] * (runs - 1) + [[True]]),
    ):
        if found != expected:
            raise RuntimeError(f"the answer was {found}, and not {expected}")


def _measure(session: Session, backend: str) -> list[Figure]:
    count = session.scaled(1000 if backend == "redis" else 5000)
    minions = [f"m{number:05}" for number in range(count)]
    taken = []
    with session.fresh(backend) as store:
        for runs in (range(RUNS // 10), range(RUNS // 10, RUNS)):
            with Cache(store.url, timeout=600) as cache:
                for run in runs:
                    _add_run(cache, minions, run)
            store.settle()
            _check(store.url, minions, runs.stop)
            taken.append({words: cold_milliseconds(store.url, *words.split()) for words in GOALS})
    tenth, whole = taken
    figures = [Figure("minions in the fleet", count)]
    for words, goal in GOALS.items():
        figures.append(Figure(f"`{words}`", whole[words], milliseconds, at_most=goal))
        growth = whole[words] / tenth[words]
        figures.append(Figure(f"`{words}` against a tenth", growth, times, at_most=2))
    return figures


def highstate_questions(session: Session) -> None:
    """minions, states, history and diff at 5,000 minions with 50 highstates and 200 pings each."""
    print_table("Questions about highstates", session.each(lambda name: _measure(session, name)))
