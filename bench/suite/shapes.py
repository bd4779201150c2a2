"""Jobs of shapes that once cost more than their size."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from .programs import COMMAND, cold_milliseconds, cost_of, output_of
from .session import Session
from .tables import Figure, megabytes, milliseconds, print_table, times


def _store(url: str, lines: Iterable[dict[str, Any]]) -> None:
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
        file.flush()
        output_of(COMMAND, "--url", url, "import", file.name)


def _batch(jid: str, slices: int) -> Iterator[dict[str, Any]]:
    """As Salt 3008 runs it, a minion at a time."""
    for number in range(slices):
        minion = f"web{number:05}"
        yield {"kind": "minions", "jid": jid, "time": "2026-01-01", "minions": [minion]}
        yield {"jid": jid, "id": minion, "fun": "test.ping", "return": True, "retcode": 0}


def _shapes(session: Session, backend: str) -> list[Figure]:
    slices = session.scaled(20_000)
    deep: Any = [0] * 1_000_000
    for _ in range(499):
        deep = [deep]
    with session.fresh(backend) as store:
        _store(store.url, [*_batch("tenth", slices // 10), *_batch("whole", slices)])
        _store(store.url, [{"jid": "deep", "id": "web01", "return": deep}])
        tenth, whole = (cold_milliseconds(store.url, "status", jid) for jid in ("tenth", "whole"))
        memory = max(
            cost_of(store.url, "show", "deep", "--out", form).memory for form in ("table", "yaml")
        )
    return [
        Figure(f"`status` of {slices:,} slices", whole, milliseconds),
        Figure("against a tenth of them", whole / tenth, times, at_most=12),
        Figure("`show` of 1 MB, 500 deep: memory", memory, megabytes, at_most=100e6),
    ]


def awkward_jobs(session: Session) -> None:
    """status of a batch of 20,000 slices, and show of a return nested 500 deep."""
    print_table("Awkward jobs", session.each(lambda backend: _shapes(session, backend)))
