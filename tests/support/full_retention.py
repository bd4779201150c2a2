"""Runs the made-up fleet past its retention, on a fast clock, and measures the store."""

import tempfile
import time
from pathlib import Path

import msgpack
from jobcache import Cache
from support.command import output_of
from support.paths import BUILD

EXPIRIES_IN_RETENTION = 10  # PostgreSQL is vacuumed at every other, as autovacuum would.


def one_job_of(workload, minions):
    """The jid and the packed returns."""
    with tempfile.TemporaryDirectory() as folder:
        sizes = (f"minions={minions}", f"returns={minions}", "writers=1", "ms=600000")
        output_of(BUILD / "bin/jobcache-workload", "floor", f"file://{folder}", workload, *sizes)
        with open(Path(folder) / "floor", "rb") as file:
            returns = list(msgpack.Unpacker(file))
    return returns[0], {each["id"]: msgpack.packb(each) for each in returns}


def room_of(url, server):
    """As the system sees it, not as the store tells it."""
    if url.startswith("postgres"):
        tables = "SELECT oid FROM pg_class WHERE relnamespace = 'jobcache'::regnamespace"
        sizes = f"SELECT sum(pg_total_relation_size(oid)) FROM ({tables} AND relkind = 'r') t"
        return int(server.sql(url, sizes))
    if url.startswith("redis"):
        memory = server.info("memory")
        return int(memory["used_memory"]) - int(memory["mem_clients_normal"])
    folder = Path(url.partition("://")[2]).parent
    return 512 * sum(entry.lstat().st_blocks for entry in folder.rglob("*"))


def full_room(url, server, minions, every, keep, retentions=2, batch=1):
    """The most that the store takes once it is full. `every` maps workloads to seconds."""
    jobs = {workload: one_job_of(workload, minions) for workload in every}
    before = room_of(url, server) if url.startswith("redis") else 0
    step, end = keep // EXPIRIES_IN_RETENTION, int(keep * retentions)
    epoch = now = int(time.time()) - end - step
    most = 0
    for number, start in enumerate(range(0, end, step)):
        with Cache(url, clock=lambda: now, timeout=60) as cache:
            for second in range(start, start + step):
                now = epoch + second
                for model, returns in (jobs[name] for name in every if second % every[name] == 0):
                    jid = cache.new_jid()
                    load = {"cmd": "publish", "jid": jid, "fun": model["fun"], "tgt": "*"}
                    cache.save_load(jid, load, list(returns))
                    old, new = model["jid"].encode(), jid.encode()
                    packed = [each.replace(old, new, 1) for each in returns.values()]
                    for first in range(0, minions, batch):
                        cache.save_returns(packed[first:][:batch])
            if start < keep:
                continue
            cache.expire(keep=keep)
        if url.startswith("postgres") and number % 2:
            server.sql(url, "VACUUM jobcache.stored_facts, jobcache.stored_jobs")
        most = max(most, room_of(url, server) - before)
    return most
