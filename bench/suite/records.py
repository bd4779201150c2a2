"""What the minions' records save a question, and how fast the follower keeps them."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from .programs import started
from .schedule_writer import FAILING
from .scheduled_history import FEW_STATES, Filled, cost_and_growth, fill, histories, timed
from .session import Session
from .tables import Figure, megabytes, per_second, print_table, times

QUESTIONS = ("minions", "states --failing")
LINEAR = 13  # The most that ten times the input may cost.
# By the states of a run, the returns a second that a master delivers at best: see the section
# `master`, and there the cache `null`.
MASTER_RATES = {"pings": (0, 400), "whole highstates": (302, 270)}


def _check(store: Filled) -> None:
    store.expect_rows("minions", store.minions)
    store.expect_rows("minions --failed", len(range(0, store.minions, FAILING)))


def _questions(session: Session, backend: str) -> list[Figure]:
    stores = whole, _, *other = histories(session, backend)
    figures = [Figure("minions", whole.minions), Figure("scheduled highstates", whole.runs)]
    size = whole.store.footprint()[0]
    figures.append(Figure("room", size, megabytes))
    for theirs in other:
        room = size / theirs.store.footprint()[0]
        figures.append(Figure("room, against the other build", room, times, at_most=1.1))
    for store in (whole, *other):
        _check(store)
    for question in QUESTIONS:
        figures += timed(stores, question, growth=1.5, gain=8)
    for name, (states, delivered) in MASTER_RATES.items():
        with session.fresh(backend) as empty:
            rate = whole.minions / fill(empty, whole.minions, 2, states).upkeep_seconds[-1]
        label = f"{name} followed, against ten masters' {delivered} a second"
        figures.append(Figure(label, rate, per_second, at_least=10 * delivered))
    return figures


def questions(session: Session) -> None:
    """`minions`, `states --failing`, room and the follower, on 200,000 runs of 5,000 minions."""
    print_table("Questions by records", session.each(lambda name: _questions(session, name)))


def _peak_memory(store: Filled) -> int:
    """Of `minions`, as it waits to print. At its exit Linux would count this Python's too."""
    with started(*store.words("minions"), stdout=subprocess.PIPE, pipesize=4096) as process:
        assert process.stdout
        os.read(process.stdout.fileno(), 1)
        status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def _large_fleet(session: Session, backend: str) -> list[Figure]:
    minions = session.scaled(100_000, 2000)
    with session.fresh(backend) as one, session.fresh(backend) as other:
        whole, tenth = fill(one, minions, 1, FEW_STATES), fill(other, minions // 10, 1, FEW_STATES)
        _check(whole)
        figures = [Figure("minions", minions)]
        for question in QUESTIONS:
            figures += timed((whole, tenth), question, growth=LINEAR)
        memory = _peak_memory(whole)
        growth = memory / _peak_memory(tenth)
    long, short = (1000 * store.upkeep_seconds[0] for store in (whole, tenth))
    return [
        *figures,
        Figure("memory of `minions`", memory, megabytes),
        Figure("memory, against a tenth", growth, times, at_most=LINEAR),
        *cost_and_growth("draining a backlog of one run a minion", long, short, LINEAR),
    ]


def large_fleet(session: Session) -> None:
    """Time, memory and a follower's backlog at 100,000 minions, against 10,000."""
    print_table("Records of a large fleet", session.each(lambda name: _large_fleet(session, name)))
