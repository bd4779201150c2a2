"""The forecasts of `jobcache bench --fleet`, beside what then happens."""

from __future__ import annotations

import contextlib
import json
import subprocess

from .programs import COMMAND, Row
from .session import Session
from .stores import Store, support
from .tables import Figure, megabytes, print_table, seconds, times

SALT_TIMEOUT = 2
DELAY = 0.01
DISTANT = "redis, 10 ms away"

# So busy that a fleet which fits on one machine reaches a store's limit.
RESTLESS = {"highstate_every": "10s", "ping_every": "1s", "duration": "10s"}


def _answer(store: Store, url: str, **options: object) -> Row:
    (store.folder / "master").write_text(json.dumps({"timeout": SALT_TIMEOUT}))
    words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    line = [str(COMMAND), "-c", str(store.folder), "bench", url, "--fleet", "--out=json", *words]
    return dict(json.loads(subprocess.run(line, stdout=subprocess.PIPE).stdout))


def _limit(session: Session, name: str) -> list[Figure]:
    def answer(minions: float) -> Row:
        with contextlib.ExitStack() as stack:
            store = stack.enter_context(session.fresh("redis" if name == DISTANT else name))
            url, fleet = store.url, RESTLESS
            if name == DISTANT:
                relay = stack.enter_context(support("relay").Relay(store.server.port, DELAY))
                url, fleet = relay.relayed(url), {"writers": "2"}
            row = _answer(store, url, minions=round(minions), keep="1s", **fleet)
        return row

    few = 50 if name == DISTANT else 500
    most = few * answer(few)["headroom"]
    below, above = answer(0.75 * most), answer(1.5 * most)
    again = below["headroom"] * 0.75
    return [
        Figure("minions that it should hold", round(most)),
        Figure("the same, as a run 25% below tells it", again, times),
        Figure("longest wait, 25% below", below["max_ms"] / 1e3, seconds, at_most=SALT_TIMEOUT),
        Figure("longest wait, 50% above", above["max_ms"] / 1e3, seconds, at_least=SALT_TIMEOUT),
    ]


def _room(session: Session, backend: str) -> list[Figure]:
    minions, keep, every = session.scaled(300), 43_200, {"highstate": 1800, "ping": 600}
    with session.fresh(backend) as store:
        fleet = {f"{name}_every": f"{span}s" for name, span in every.items()}
        answer = _answer(store, store.url, minions=minions, keep=f"{keep}s", **fleet)
        forecast = answer["room_bytes"]
    with session.fresh(backend) as store:
        full_room = support("full_retention").full_room
        real = full_room(store.url, store.server, minions, every, keep, batch=minions)
    return [
        Figure("forecast", forecast, megabytes),
        Figure("the most that it took", real, megabytes),
        Figure("forecast against that", forecast / real, times, 0.75, 1.25),
    ]


def limits(session: Session) -> None:
    """The number of minions at which `bench --fleet` says that a store gives out, tried."""
    names = [*session.backends, *[DISTANT] * ("redis" in session.backends)]
    print_table("What gives out first", session.each(lambda name: _limit(session, name), names))


def disks(session: Session) -> None:
    """The room that `bench --fleet` forecasts, beside a store that ran for two retentions."""
    print_table("The room at full retention", session.each(lambda name: _room(session, name)))
