"""Each block of a small store is zeroed in turn. No job turns green, and only its records go."""

import contextlib
import json
import shutil
import sqlite3

import pytest
from support.stories import Master, state

import jobcache

BLOCK = 4096
MINIONS = [f"web{number}" for number in range(6)]


def highstate(job, minion, result=True):
    states = {}
    for number in range(30):
        comment = f"File /etc/s{number} is in the correct state"
        states |= state(f"s{number}", comment=comment, duration=job + number / 7, number=number)
    return states | state("last", result, comment=f"{minion} ran job {job}", number=30)


def fill(url):
    """Of each four jobs one succeeds, and the others fail by a single record."""
    master = Master(url, step=3600)
    jids = [f"job{job:02}" for job in range(20)]
    for job, jid in enumerate(jids):
        master.run(jid, {minion: highstate(job, minion) for minion in MINIONS}, "state.apply")
        if job % 4 == 1:
            master.answer(jid, "web0", highstate(job, "web0", False), 2)
        if job % 4 == 2:
            master.answer(jid, "stray", highstate(job, "stray", False), 2)
        if job % 4 == 3:
            master.cache.save_minions(jid, ["absent"])
    master.cache.close()
    return jids


def green(cache, jids):
    rows = []
    for question in (lambda: cache.status(*jids), lambda: cache.jobs(limit=0)):
        rows += question()
    return {row["jid"] for row in rows if row["state"] == "succeeded"}


def returns_of(cache):
    lines = map(json.loads, cache.export())
    return {(x["jid"], x["minion"]): x["data"] for x in lines if x["kind"] == "return"}


def blocks_of_log(folder):
    """Each block, with the returns whose frames touch it."""
    (log,) = folder.glob("*.log")
    data, frames, at = log.read_bytes(), [], 0
    while at < len(data):
        fields, payload = (int.from_bytes(data[at + n:at + n + 4], "little") for n in (4, 8))
        frames.append((at, at + 20 + fields + payload, data[at + 20:at + 20 + fields]))
        at = frames[-1][1]
    for start in range(0, len(data), BLOCK):
        heads = [head for first, end, head in frames if first < start + BLOCK and end > start]
        yield log, start, min(BLOCK, len(data) - start), lambda jid, minion: any(
            jid.encode() in head and minion.encode() in head for head in heads
        )


def leaves_of_database(folder):
    """Each leaf page, with the returns that have a row or a payload on it."""
    path = folder / "jobs.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (size,) = database.execute("PRAGMA page_size").fetchone()
        leaves = database.execute(
            "SELECT name, pageno, ncell FROM dbstat WHERE pagetype = 'leaf' "
            "AND name NOT LIKE 'sqlite_%' ORDER BY name, path"
        ).fetchall()
        returns = "CAST(name AS TEXT), CAST(key AS TEXT)"
        joined = "facts LEFT JOIN jobs ON job = jobs.id"
        rows = {
            "facts": f"SELECT {returns} FROM {joined} ORDER BY job, kind, key",
            "blobs": f"SELECT {returns} FROM blobs b LEFT JOIN ({joined}) ON b.id IN "
            "(summary, payload) ORDER BY b.id",
        }
        rows = {table: database.execute(query).fetchall() for table, query in rows.items()}
    for table, page, cells in leaves:
        own, rows[table] = rows.get(table, [])[:cells], rows.get(table, [])[cells:]
        if table == "facts":  # The next row lies on an inner page, and is reached through this one.
            own, rows[table] = own + rows[table][:1], rows[table][1:]
        yield path, (page - 1) * size, size, lambda *held: held in own


@pytest.mark.parametrize("backend", ["file", "sqlite"])
def test_a_zeroed_block_turns_no_job_green_and_costs_only_what_it_held(backend, tmp_path):
    def url_of(folder):
        return f"file://{folder}" if backend == "file" else f"sqlite://{folder}/jobs.db"

    sound, hit, copy = (tmp_path / name for name in ("sound", "hit", "copy"))
    jids = fill(url_of(sound))
    with jobcache.Cache(url_of(sound)) as cache:
        were_green, returns = green(cache, jids), returns_of(cache)
        stats = cache.stats()
    assert were_green == set(jids[::4]) and stats["stored_bytes"] * 8 < stats["payload_bytes"]

    blocks = blocks_of_log(sound) if backend == "file" else leaves_of_database(sound)
    costs = []
    for path, start, size, held in blocks:
        for folder in (hit, copy):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(sound, hit)
        with open(hit / path.name, "r+b") as file:
            file.seek(start)
            file.write(bytes(size))

        with jobcache.Cache(url_of(hit)) as cache, jobcache.Cache(f"file://{copy}") as moved:
            still_green = green(cache, jids)
            assert still_green <= were_green, start
            moved.ask("import", source=url_of(hit))
            assert green(moved, jids) <= were_green, start
            left = returns_of(moved)
            assert left.items() <= returns.items(), start
            assert [lost for lost in returns.keys() - left.keys() if not held(*lost)] == [], start
            costs.append(len(returns) - len(left))
            cache.ask("verify", repair=True)
            assert green(cache, jids) <= were_green, start
            if backend == "file" and not any(held(jids[-4], minion) for minion in MINIONS):
                later = any(held(jid, minion) for jid in jids[-4:] for minion in MINIONS)
                assert later or jids[-4] in still_green & green(cache, jids), start
    assert len(costs) >= 8 and max(costs) > 0
