"""The mixed workload for minutes, while things are killed."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .programs import COMMAND, started
from .session import Session
from .stores import Store, support
from .tables import Figure, Unit, megabytes, number, print_table

VICTIM = "writer-0"
SURVIVORS = {"writer-1", "reader", "expiry"}  # Only a long life shows a leak.
SAMPLES = 300
KILLS = 30
RESTARTS = 2


@dataclass(frozen=True)
class Sample:
    """Of the survivors together."""

    memory: int
    files: int


def _workers(bench: int) -> dict[str, int]:
    found = {}
    for pid in support("daemon").descendants(bench):
        with contextlib.suppress(OSError):
            found[Path(f"/proc/{pid}/comm").read_text().strip()] = pid
    return found


def _sample(pids: list[int]) -> Sample:
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
    memory = 1024 * sum(map(int, re.findall(r"^RssAnon:\s*(\d+)", statuses, re.MULTILINE)))
    return Sample(memory, sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids))


def _harass(bench: int, store: Store, duration: int) -> tuple[list[Sample], int]:
    """Gives the samples, and how often the server was restarted."""
    support("daemon").wait_until(lambda: _workers(bench).keys() >= SURVIVORS, "the workload")
    survivors = [pid for name, pid in _workers(bench).items() if name in SURVIVORS]
    began, samples, kills, restarts = time.monotonic(), [], 0, 0
    while (passed := (time.monotonic() - began) / duration) < 1:
        with contextlib.suppress(OSError, KeyError):  # A process may have just ended.
            samples.append(_sample(survivors))
            if passed * KILLS > kills + 0.5:
                os.kill(_workers(bench)[VICTIM], signal.SIGKILL)
                kills += 1
        if store.server and passed * (RESTARTS + 1) > restarts + 1:
            store.server.daemon.kill()
            store.server.daemon.start()
            restarts += 1
        time.sleep(duration / SAMPLES)
    return samples, restarts


def _flatness(
    label: str, samples: list[Sample], measure: Callable[[Sample], int], unit: Unit, slack: float
) -> list[Figure]:
    quarter = max(len(samples) // 4, 1)
    early = max(map(measure, samples[: 2 * quarter]))
    late = max(map(measure, samples[-quarter:]))
    return [
        Figure(f"{label}, first half", early, unit),
        Figure(f"{label}, growth by the last quarter", late - early, unit, at_most=slack),
    ]


def _soak(session: Session, backend: str, duration: int) -> list[Figure]:
    with session.fresh(backend, persistent_redis=True) as store:
        words = ("bench", store.url, "--workload", "mixed", "--duration", duration, "--out", "json")
        with started(COMMAND, *words, stdout=subprocess.PIPE) as bench:
            samples, restarts = _harass(bench.pid, store, duration)
            output = bench.communicate()[0]
    if bench.returncode not in (0, 1):
        raise subprocess.CalledProcessError(bench.returncode, bench.args)
    writes = json.loads(output.splitlines()[0])
    session.failed |= writes["lost"] > 0
    return [
        Figure("returns acknowledged", writes["count"]),
        Figure("writers killed", writes["restarts"]),
        Figure("servers killed and restarted", restarts),
        Figure("returns lost", writes["lost"], at_most=0),
        *_flatness("memory", samples, lambda sample: sample.memory, megabytes, 16e6),
        *_flatness("open files", samples, lambda sample: sample.files, number, 16),
    ]


def soak(session: Session) -> None:
    """Five minutes of the mixed workload on all backends at once, with kills and restarts."""
    duration = session.scaled(300, 5)
    found = session.each(lambda backend: _soak(session, backend, duration), at_once=True)
    print_table(f"{duration} seconds of kills and restarts", found)
