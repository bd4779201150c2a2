"""Replays the calls that a real Salt master made, through the returner module and without Salt.

    replay.py URL    stores them from two processes at once
"""

from __future__ import annotations

import datetime
import importlib.util
import multiprocessing
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import msgpack  # type: ignore[import]

import jobcache

Call = dict[str, Any]

DATA = Path(__file__).resolve().parents[1] / "data"
EXTENSION = Path(jobcache.__file__).parent / "saltext"


def load_module(kind: str, opts: dict[str, Any], name: str = "jobcache") -> ModuleType:
    """A fresh copy of the extension's module in the folder `kind`, set up as Salt's loader does."""
    path = EXTENSION / kind / f"{name}.py"
    spec = importlib.util.spec_from_file_location(f"salt.loaded.ext.{kind}.{name}", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module).update(__opts__=opts, __context__={})
    if "__init__" in vars(module):
        vars(module)["__init__"](opts)
    return module


def load_returner(url: str, **opts: Any) -> ModuleType:
    """The returner of a master that is configured as the recorded one was."""
    return load_module("returners", {"jobcache.url": url, "job_cache_store_endtime": True, **opts})


def _as_salt_decodes(code: int, data: bytes) -> Any:
    if code == 78:
        return datetime.datetime.strptime(data.decode(), "%Y%m%dT%H:%M:%S.%f")
    return msgpack.ExtType(code, data)


def read(name: str) -> list[Any]:
    """The values in a msgpack file of tests/data."""
    with open(DATA / name, "rb") as file:
        return list(msgpack.Unpacker(file, strict_map_key=False, ext_hook=_as_salt_decodes))


def recorded_calls() -> list[Call]:
    return read("calls-3007.msgpack")


def replay(returner: ModuleType, calls: Iterable[Call]) -> None:
    for call in calls:
        kwargs = call["kwargs"]
        if call["call"] == "prep_jid":
            kwargs = {**kwargs, "passed_jid": call["result"]}
        getattr(returner, call["call"])(*call["args"], **kwargs)


def answers(returner: ModuleType) -> dict[str, Any]:
    """All that Salt can ask, in the shape of the *.expected.msgpack files."""
    jobs = returner.get_jids()
    by_jid = ("get_load", "get_jid", "get_endtime")
    return {"get_jids": jobs} | {
        name: {jid: getattr(returner, name)(jid) for jid in jobs} for name in by_jid
    }


def as_screened(answers: Any, key: object = None) -> Any:
    """What local_cache answered for the recordings, less what jobcache leaves out by default."""
    if key == "pillar":
        return dict.fromkeys(answers, "**********")
    if isinstance(answers, list):
        return [as_screened(item) for item in answers]
    if not isinstance(answers, dict):
        return answers
    if str(answers.get("fun")).startswith("runner.jobs.") and key == "return":
        return "[jobcache: not stored: it repeats other jobs; see 'store' in jobcache.rules]"
    return {name: as_screened(item, name) for name, item in answers.items()}


def jid_of(call: Call) -> str | None:
    if call["call"] == "event_return":
        return None
    subject = call["result"] if call["call"] == "prep_jid" else call["args"][0]
    return str(subject["jid"] if call["call"] == "returner" else subject)


def _work(url: str, calls: list[Call]) -> None:
    replay(load_returner(url), calls)


def main(url: str) -> int:
    calls = recorded_calls()
    # Dealt by job, so that each job's calls keep their order.
    hands: list[list[Call]] = [[], []]
    for call in calls:
        hands[sum((jid_of(call) or "").encode()) % 2].append(call)
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=_work, args=(url, hand)) for hand in hands]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if any(worker.exitcode for worker in workers):
        return 1
    print(f"Replayed {len(calls)} recorded Salt calls from {len(workers)} processes.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
