"""What the default masking adds to a highstate's write."""

from __future__ import annotations

import statistics
import time

import msgpack  # type: ignore
from jobcache import Cache

from .session import Session
from .stores import support
from .tables import Figure, percent, print_table

MINIONS = 20
SECRETS = 5  # States of a run that have a password in their comment.


def _packed_runs(jid: str, run: int, with_secrets: bool) -> list[bytes]:
    loads = [support("highstates").highstate("web", number, run, jid) for number in range(MINIONS)]
    for load in loads if with_secrets else []:
        for state in list(load["return"].values())[::50][:SECRETS]:
            state["comment"] = 'Command "login --user=ann --password=hunter2" run'
    return [msgpack.packb(load) for load in loads]


def _added(session: Session, backend: str, with_secrets: bool) -> float:
    """The two take turns with the same returns, so that a busy moment costs both alike."""
    with session.fresh(backend) as one, session.fresh(backend) as other:
        with Cache(one.url, timeout=60) as masking, Cache(
            other.url, timeout=60, secrets="keep"
        ) as keeping:
            spent: dict[Cache, list[float]] = {masking: [], keeping: []}
            for run in range(session.scaled(40, least=2)):
                for number, payload in enumerate(_packed_runs(f"j{run}", run + 1, with_secrets)):
                    for cache in (masking, keeping) if number % 2 else (keeping, masking):
                        began = time.perf_counter()
                        cache.save_return(payload)
                        spent[cache].append(time.perf_counter() - began)
            return statistics.median(spent[masking]) / statistics.median(spent[keeping]) - 1


def cost_of_defaults(session: Session) -> None:
    """A highstate's write under `secrets: mask`, beside `secrets: keep`."""

    def measure(backend: str) -> list[Figure]:
        return [
            Figure(label, _added(session, backend, with_secrets), percent, at_most=0.1)
            for label, with_secrets in [("as recorded", False), (f"{SECRETS} passwords", True)]
        ]

    print_table("What masking adds to a highstate's write", session.each(measure))
