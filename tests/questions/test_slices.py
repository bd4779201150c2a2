"""Searches, `active` and `stats` go by digests, and answer as a reading of every job does."""

import collections
import random
import shutil

import pytest
from support.redis import Sentinel
from support.stories import Master, a_return

MINIONS = ["db1", "web1", "web2"]
FUNCTIONS = ["test.ping"] * 20 + ["cmd.run", "pkg.upgrade", "saltutil.find_job"]
USERS = ["root"] * 20 + ["ann"]
SEARCHES = [
    ({"function": "pkg.*"}, lambda job: job["functions"] == ["pkg.upgrade"]),
    ({"user": "ann"}, lambda job: job["user"] == "ann"),
    ({"origin": "published"}, lambda job: job["origin"] == "published"),
    ({"metadata": {"ticket": "7"}}, lambda job: job["metadata"] == {"ticket": "7"}),
    ({"failed": True}, lambda job: job["counts"]["failed"] > 0),
    ({"incomplete": True}, lambda job: job["state"] == "incomplete"),
]


def expect_the_answers_of_a_scan(cache):
    """A listing without conditions reads every job."""
    jobs = cache.jobs(all=True, limit=0)
    for conditions, passes in SEARCHES:
        assert cache.jobs(all=True, limit=0, **conditions) == list(filter(passes, jobs)), conditions
    waiting = [job["jid"] for job in jobs if job["counts"]["missing"]]
    assert [job["jid"] for job in cache.active(all=True)] == waiting
    returns = collections.Counter()
    for job in jobs:
        returns[job["functions"][0]] += job["counts"]["succeeded"] + job["counts"]["failed"]
    stats = cache.stats()
    assert stats["jobs"] == len(jobs)
    assert {row["function"]: row["returns"] for row in stats["functions"]} == returns
    assert stats["oldest"] == (jobs[-1]["started"] if jobs else None)


def write_jobs(master, rng, jids, count):
    for _ in range(count):
        master.now += rng.choice([0, 0, 0, 1, 1, 20, 20, 900] * 10 + [90_000])
        jids.append(jid := f"job{len(jids)}")
        extra = {"metadata": {"ticket": "7"}} if rng.random() < 0.03 else {}
        master.publish(jid, MINIONS, fun := rng.choice(FUNCTIONS), user=rng.choice(USERS), **extra)
        master.cache.save_returns(
            a_return(jid, minion, retcode=int(rng.random() < 0.01), fun=fun)
            for minion in MINIONS
            if rng.random() < 0.97
        )


def test_answers_are_those_of_a_scan_whenever_upkeep_ran(any_url):
    rng, jids = random.Random(24), []
    master = Master(any_url, step=0, timeout=60, keep_jobs_seconds=0)
    for _ in range(5):
        write_jobs(master, rng, jids, 70)
        if rng.random() < 0.8:
            master.cache.upkeep(budget=rng.choice([0, 60, 60]))
        now = master.now
        for jid in rng.sample(jids, 6):  # Late returns, some of which move their job's start back.
            master.now = now - rng.choice([0, 0, 200_000])
            master.answer(jid, rng.choice([*MINIONS, "stray"]), retcode=rng.choice([0, 1]))
        master.now = now
        expect_the_answers_of_a_scan(master.cache)
        master.cache.expire(keep=rng.choice([50_000, 500_000]))
        expect_the_answers_of_a_scan(master.cache)


def test_a_search_sees_what_waits_in_the_spool(tmp_path):
    url, cachedir = f"sqlite://{tmp_path}/jobs.db", str(tmp_path / "cachedir")
    master = Master(url, step=120, keep_jobs_seconds=0)
    for number in range(3):
        master.publish(f"job{number}", ["web1"])
    master.cache.upkeep()
    (tmp_path / "jobs.db-lock").unlink()
    (tmp_path / "jobs.db-lock").mkdir()  # Writes fail, and reads go on.
    spooling = Master(url, master.now, cachedir=cachedir)
    spooling.answer("job0", "web1", retcode=1)
    assert master.cache.jobs(failed=True) == []
    assert [job["jid"] for job in spooling.cache.jobs(failed=True)] == ["job0"]


@pytest.mark.parametrize("kind", ["file", "sqlite"])
def test_answers_follow_a_restore_from_backup(kind, tmp_path):
    rng, jids = random.Random(1), []
    url = f"{kind}://{tmp_path}/store/jobs"
    master = Master(url, step=0, keep_jobs_seconds=0)
    write_jobs(master, rng, jids, 40)
    master.cache.upkeep()
    write_jobs(master, rng, jids, 10)
    master.cache.close()
    shutil.copytree(tmp_path / "store", tmp_path / "backup")
    master = Master(url, master.now, step=0, keep_jobs_seconds=0)
    write_jobs(master, rng, jids, 40)
    master.cache.upkeep()
    shutil.rmtree(tmp_path / "store")
    (tmp_path / "backup").rename(tmp_path / "store")
    write_jobs(master, rng, jids, 10)
    assert master.cache.stats()["jobs"] == 60
    expect_the_answers_of_a_scan(master.cache)


def test_no_digest_is_trusted_after_a_redis_failover():
    with Sentinel() as group:
        master = Master(group.url + "?replicas=1", timeout=60, keep_jobs_seconds=0)
        for number in range(3):
            master.run(f"job{number}", {"web1": True})
        master.cache.upkeep()
        # As if the replica had missed this job, which neither the digests nor the feed can show.
        primary = group.primary()
        primary.command("DEL", *primary.command("KEYS", "*:job0"))
        assert master.cache.stats()["jobs"] == 3
        group.fail_over()
        assert Master(group.url, timeout=60).cache.stats()["jobs"] == 2


def test_a_repair_has_the_digests_made_anew(shared_server):
    server = shared_server("redis")
    master = Master(url := server.fresh_url(), timeout=60, keep_jobs_seconds=0)
    for number in range(3):
        master.run(f"job{number}", {"web1": True})
    master.cache.upkeep()
    server.command("DEL", *server.command("KEYS", url.partition("prefix=")[2] + ":*:job0"))
    master.command("verify", "--repair")
    assert master.cache.stats()["returns"] == 2
