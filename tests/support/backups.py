"""Backups of a store by its backend's own means."""

import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from support.daemon import wait_until
from support.postgres import Postgres, program
from support.redis import Cluster, Redis, Sentinel

REDISES = {"redis": Redis, "sentinel": Sentinel, "cluster": Cluster}


@contextlib.contextmanager
def restorable_store(kind, fresh_url):
    """Gives a new store's URL, and a function that backs it up and returns one that restores it.
    No process may have a file or SQLite store open during either."""
    if kind in REDISES:
        with REDISES[kind]() as server:
            yield server.fresh_url(), lambda: _back_up_redis(server)
        return
    url = fresh_url(kind)
    with tempfile.TemporaryDirectory() as folder:
        back_up = _back_up_postgres if kind == "postgres" else _back_up_folder
        yield url, lambda: back_up(url, Path(folder) / "backup")


def _back_up_folder(url, copy):
    folder = Path(url.partition("://")[2]).parent
    shutil.copytree(folder, copy)

    def restore():
        shutil.rmtree(folder)
        shutil.copytree(copy, folder)

    return restore


def _back_up_postgres(url, dump):
    subprocess.run([program("pg_dump"), "-Fc", "-f", dump, "-d", url], check=True)

    def restore():
        Postgres.sql(url, "DROP SCHEMA jobcache CASCADE")
        subprocess.run([program("pg_restore"), "-d", url, dump], check=True)

    return restore


def _back_up_redis(server):
    nodes = getattr(server, "nodes", getattr(server, "servers", [server])[:1])
    for node in nodes:
        node.command("SAVE")
    dumps = [node.dump.read_bytes() for node in nodes]

    def restore():
        for node, dump in zip(nodes, dumps):
            node.daemon.kill()
            node.dump.write_bytes(dump)
            node.daemon.start()
        for node in getattr(server, "nodes", []):
            wait_until(lambda: b"cluster_state:ok" in node.command("CLUSTER", "INFO"), "a cluster")

    return restore
