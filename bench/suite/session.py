"""What one run's sections share."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from .stores import Stores

T = TypeVar("T")


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Session(Stores):
    def __init__(self, backends: Sequence[str], scale: float) -> None:
        super().__init__()
        self.backends, self.scale = backends, scale
        self.failed = False  # By an error or a lost return. A missed goal is only shown.
        self.kept: dict[str, Any] = {}  # What one section leaves for another.

    def scaled(self, count: int, least: int = 10) -> int:
        return max(round(count * self.scale), least)

    def report_failure(self, name: str) -> None:
        """Of the exception that is being handled."""
        say(f"{name} failed: {traceback.format_exc()}")
        self.failed = True

    def each(
        self, measure: Callable[[str], T], names: Iterable[str] = (), at_once: bool = False
    ) -> dict[str, T]:
        """Measures each backend, or each of `names`. One that fails is reported and left out."""

        def attempt(name: str) -> T | None:
            say(name)
            try:
                return measure(name)
            except Exception:
                self.report_failure(name)
                return None

        names = list(names or self.backends)
        with ThreadPoolExecutor(len(names)) as pool:
            results = list(pool.map(attempt, names) if at_once else map(attempt, names))
        return {name: result for name, result in zip(names, results) if result is not None}
