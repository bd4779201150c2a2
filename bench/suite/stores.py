"""Empty stores, on servers that are started for the purpose."""

from __future__ import annotations

import contextlib
import importlib
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BACKENDS = ("file", "sqlite", "postgres", "redis")


def support(name: str) -> Any:
    """A module of tests/support, which has no types."""
    return importlib.import_module(f"support.{name}")


@dataclass(frozen=True)
class Store:
    backend: str
    url: str
    folder: Path  # Empty at first. A local store lies in it.
    server: Any = None

    def footprint(self) -> tuple[int, int]:
        """Bytes and inodes, as seen from outside: so it serves for any job cache."""
        if self.backend == "postgres":
            return int(self.server.sql(self.url, "SELECT pg_database_size(current_database())")), 0
        if self.backend == "redis":
            return int(self.server.info("memory")["used_memory"]), 0
        blocks = [entry.lstat().st_blocks for entry in self.folder.rglob("*")]
        return 512 * sum(blocks), len(blocks)

    def settle(self) -> None:
        """Writes out what earlier work left in memory, lest it slow what is measured next."""
        if self.backend == "postgres":
            self.server.sql(self.url, "CHECKPOINT")
        subprocess.run(["sync", "--file-system", self.folder], check=True)


class Stores(contextlib.ExitStack):
    """PostgreSQL's stores are databases of one server. Redis gets a server for each."""

    _postgres: Any = None

    @contextlib.contextmanager
    def fresh(self, backend: str, persistent_redis: bool = False) -> Iterator[Store]:
        with tempfile.TemporaryDirectory(prefix="jobcache-bench-") as name:
            folder = Path(name)
            if backend == "postgres":
                with self._database() as url:
                    yield Store(backend, url, folder, self._postgres)
            elif backend == "redis":
                with support("redis").Redis(durable=persistent_redis) as server:
                    yield Store(backend, server.url, folder, server)
            else:
                path = folder / ("jobs.db" if backend == "sqlite" else "jobs")
                yield Store(backend, f"{backend}://{path}", folder)

    @contextlib.contextmanager
    def _database(self) -> Iterator[str]:
        if self._postgres is None:
            self._postgres = self.enter_context(support("postgres").Postgres(durable=True))
        url = self._postgres.fresh_url()
        yield url
        name = url.rpartition("/")[2]
        self._postgres.sql(self._postgres.url(), f"DROP DATABASE {name} WITH (FORCE)")
