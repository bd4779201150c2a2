"""Has a release write a store of each kind and a spool, and keeps them with its answers.

    JOBCACHE_BUILD=BUILD PYTHONPATH=tests:BUILD/lib/jobcache/python \\
        python3 -m releases.record tests/data/format-N.tar.xz

Run it once, with a build of that release. The archive never changes afterwards.
"""

import contextlib
import datetime
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import jobcache
import msgpack
from releases.answers import answers_of, ask, contents_of
from support.command import output_of
from support.highstates import highstate
from support.postgres import Postgres, program
from support.redis import Redis
from support.stories import NOON, Master, a_return, objects, state

# A mirror's spool goes by its URL, so these are the same in any folder that a process works in.
MIRRORS = ["file:///proc/self/cwd/mirrors/jobs", "jsonl:///proc/self/cwd/mirrors/lines.jsonl"]
ALERTS = {"url": "jsonl:///proc/self/cwd/mirrors/alerts.jsonl", "send": ["jobs"]}

LARGE_FLEET = 2300  # Enough for a file store to seal a segment and to write an index.

# {"jid": "odd", "id": "web02", "return": [1.5 in 32 bits, 1 in 16 bits, a string that is no UTF-8]}
UNUSUAL = b"\x83\xa3jid\xa3odd\xa2id\xa5web02\xa6return\x93\xca\x3f\xc0\0\0\xcd\0\x01\xa2\xff\xfe"


def tell_story(url, fleet, **settings):
    """Every kind of fact, of origin and of encoding, with verdicts that are beyond doubt."""
    rules = [{"function": "pillar.items", "store": "outcome"}]
    settings |= {"job_cache_store_endtime": True, "redact": ["*password*"], "rules": rules}
    master = Master(url, id="master1", timeout=60, **settings)
    cache, web = master.cache, ["web01", "web02"]

    master.run(jid := cache.new_jid(), dict.fromkeys(web, True), metadata={"ticket": 7})
    cache.save_end_time(jid, "2026, Jan 01 12:00:01.500000")
    cache.new_jid()  # Never used.
    master.run("fleet", {f"m{number:04}": True for number in range(fleet)})

    states = {key: value for n in range(40) for key, value in state(f"s{n}", number=n).items()}
    master.publish("deploy", [*web, "db01"], "state.apply", arg=["web"], tgt="web*", user="ann")
    master.answer("deploy", "web01", states | state("motd", changes={"diff": "+hello\n"}))
    master.answer("deploy", "web02", states | state("nginx", False, comment="no unit"), 2)
    master.run("probe", {"db01": {"jid": "deploy", "pid": 41}}, "saltutil.find_job", arg=["deploy"])

    for minion, run in [(2, 1), (3, 1), (2, 5)]:  # Coded against a base. The last one fails.
        master.now += 1
        cache.save_return(highstate("web", minion, run, f"highstate-{minion}-{run}"))
    master.publish("killed", ["web01"], "test.sleep", arg=[600])
    said = {"web01": "Signal 9 sent to job killed at pid 7"}
    master.run("kill", said, "saltutil.kill_job", arg=["killed"])

    master.publish("list", ["web01"], tgt=["web01", "typo"], tgt_type="list")
    master.publish("syndic", ["syndic1"])
    cache.save_minions("syndic", ["far01", "far02"], "syndic1")
    master.answer("syndic", "far01")
    master.run("conflict", {"web01": "first"}, "cmd.run", arg=["date"])
    master.now += 1
    master.answer("conflict", "web01", "second")
    master.run("reused", {"web01": True})
    master.publish("reused", ["web01"], "test.version")
    cache.set_nocache("nocache")
    master.run("nocache", {"web01": True})
    master.run("withheld", {"web01": {"a": "secret"}}, "pillar.items")
    master.run("masked", {"web01": {"db_password": "secret"}}, "config.items")
    master.run_runner("runner", "runner.manage.up", web)
    master.now += 1
    master.answer("scheduled", "web02", 0.25, fun="status.loadavg", schedule="load")
    master.now += 1
    master.answer("foreign", "web02")

    odd = [2.0, -0.0, float("inf"), 2**64 - 1, b"\0\xff", "é\0\n", {1: "one", "1": None}]
    odd += [datetime.datetime(2026, 1, 1, 12), msgpack.ExtType(5, b"five")]
    master.publish("odd", web, "test.arg")
    master.answer("odd", "web01", odd)
    cache.save_return(UNUSUAL)
    cache.save_events([{"tag": "salt/auth", "data": {"id": "web01", "act": "accept"}}])
    cache.close()


def fill(url, fleet=10):
    """The store also gets an erased job, and a master's note."""
    master = Master(url, now=NOON - 7200, id="master1", timeout=60, keep_jobs_seconds=3600)
    master.run("expired", {"web01": True})
    master.now = NOON
    assert master.cache.upkeep()["finished"] and master.cache.jobs() == []
    tell_story(url, fleet)
    master.now += 600
    master.cache.upkeep()  # It may add facts of its own.
    master.cache.close()
    stats = ask({"jobcache.url": url}, "stats")
    return contents_of(url) | {"stats": stats}


def record_stores(folder, postgres):
    url = postgres.fresh_url()
    found = {"file": fill(f"file://{folder}/file", LARGE_FLEET), "postgres": fill(url)}
    found["sqlite"] = fill(f"sqlite://{folder}/sqlite/jobs.db")
    dump = output_of(program("pg_dump"), "--no-owner", "-d", url)
    lines = [line for line in dump.splitlines() if "restrict " not in line]  # Older psql lacks it.
    (folder / "postgres.sql").write_text("\n".join(lines))
    with Redis() as redis:
        found["redis"] = fill(redis.url)
        redis.command("SAVE")
        shutil.copy(redis.socket.with_name("dump.rdb"), folder / "redis.rdb")
    return found


def master_config(url, cachedir, mirrors=MIRRORS):
    settings = {"url": url, "mirrors": mirrors, "timeout": 60}
    return {"id": "master1", "cachedir": str(cachedir), "jobcache": settings}


def record_spool(folder, postgres):
    """The store rejects one return and then goes down. Neither mirror ever works."""
    cachedir, url = folder / "cachedir", postgres.fresh_url()
    Path("mirrors").write_text("in the way")
    master = Master(url, now=NOON - 60, id="master1", cachedir=str(cachedir), mirrors=MIRRORS)
    master.cache.new_jid()
    postgres.sql(url, "ALTER TABLE jobcache.stored_facts ADD CHECK (key <> 'refused')")
    with contextlib.suppress(jobcache.FailedError):
        master.cache.save_return(a_return("rejected", "refused", "set aside"))
    master.cache.close()
    postgres.daemon.stop()
    tell_story(url, LARGE_FLEET, cachedir=str(cachedir), mirrors=MIRRORS)

    copy = shutil.copytree(cachedir, Path("cachedir").resolve())
    down = master_config(url, copy)
    found = {"waiting": answers_of(down), "spools": ask(down, "stats")["rows"][0]["spools"]}
    Path("mirrors").unlink()
    Path("mirrors").mkdir()
    url = f"file://{Path.cwd()}/store"
    assert ask(master_config(url, copy), "drain")["rows"][0]["finished"]
    return found | {
        "drained": contents_of(url),
        "mirror": contents_of(MIRRORS[0]),
        "lines": objects(Path("mirrors/lines.jsonl").read_text()),
    }


def record_watched_jobs(folder):
    """A master stops before it has told a mirror of two jobs that are in its store."""
    settings = {"id": "master1", "cachedir": str(folder / "cachedir"), "mirrors": [ALERTS]}
    master = Master(f"file://{folder}/store", **settings)
    master.publish("failed", ["web01"])
    master.answer("failed", "web01", False, 1)
    master.publish("abandoned", ["web01"])
    master.cache.close()


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main(archive):
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), Postgres() as server:
        folder = Path(scratch, "release")
        answers = record_stores(folder, server) | {"spool": record_spool(folder, server)}
        record_watched_jobs(folder / "watching")
        (folder / "answers.json").write_text(json.dumps(answers))
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
