"""Runs the programs that do the work."""

from __future__ import annotations

import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .stores import support

COMMAND: Path = support("paths").COMMAND
WORKLOAD = COMMAND.with_name("jobcache-workload")
BATCH = 250
FOR_EVER_MS = 86_400_000

Row = dict[str, Any]


@contextlib.contextmanager
def started(*words: object, **options: Any) -> Iterator[subprocess.Popen[str]]:
    """A program that does not outlive the block."""
    with subprocess.Popen([str(word) for word in words], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(*words: object) -> str:
    return subprocess.check_output([str(word) for word in words], text=True)


def workload_words(verb: str, url: str, workload: str, **numbers: int) -> list[object]:
    return [WORKLOAD, verb, url, workload, *(f"{name}={value}" for name, value in numbers.items())]


def measure(verb: str, url: str, workload: str, **numbers: int) -> Row:
    """bench/workload/main.cpp has the verbs and the numbers."""
    return dict(json.loads(output_of(*workload_words(verb, url, workload, **numbers))))


def fill(url: str, workload: str, minions: int, returns: int, age: int = 0) -> Row:
    batch = 10 if workload == "highstate" else BATCH
    size = {"minions": minions, "returns": returns, "batch": batch, "ms": FOR_EVER_MS}
    return measure("write", url, workload, age=age, **size)


def newest_job(url: str, function: str) -> str:
    words = ("jobs", "--function", function, "--limit", 1, "--out", "json")
    return str(json.loads(output_of(COMMAND, "--url", url, *words))["jid"])


def probe(*words: object) -> Any:
    """What probe.py finds, in a new process."""
    return json.loads(output_of(sys.executable, Path(__file__).with_name("probe.py"), *words))


@dataclass(frozen=True)
class Cost:
    seconds: float
    memory: int  # At its peak. Linux counts this Python's too, so it is never less than that.


def cost_of(
    url: str, *words: object, verdicts: bool = False, output: Path = Path(os.devnull)
) -> Cost:
    """Of one jobcache command, from its start to its exit. It must succeed, but with `verdicts` it
    may tell of failed and missing minions."""
    began = time.perf_counter()
    line = (COMMAND, "--url", url, *words)
    with output.open("w") as file, started(*line, stdout=file, stderr=subprocess.PIPE) as process:
        assert process.stderr
        notes = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in ((0, 1, 3) if verdicts else (0,)):
        raise RuntimeError(f"jobcache {words[0]} exited with {process.returncode}: {notes}")
    return Cost(elapsed, usage.ru_maxrss * 1024)


def cold_milliseconds(url: str, *words: object) -> float:
    return 1000 * statistics.median(cost_of(url, *words).seconds for _ in range(5))


def other_build() -> Path | None:
    """The build to compare with, such as the last release's."""
    folder = os.environ.get("JOBCACHE_BENCH_BESIDE")
    return Path(folder) if folder else None
