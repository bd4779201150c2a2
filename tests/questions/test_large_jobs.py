"""Upkeep counts a large job's returns for listings, which never go by a stale count."""

import subprocess
import sys

import pytest

from support.moving import export_of
from support.stories import Master, a_return

MINIONS = [f"m{number:03}" for number in range(300)]


def counts(master, **conditions):
    return [(job["state"], *job["counts"].values()) for job in master.cache.jobs(**conditions)]


def counted(url, expected=MINIONS):
    master = Master(url)
    master.publish("large", expected)
    master.cache.save_returns(a_return("large", minion) for minion in MINIONS)
    master.cache.expire(keep="1d")
    return master


def test_a_listing_follows_whatever_joins_a_job_after_upkeep(url):
    master = counted(url, [*MINIONS, "late"])
    for write, expected in [
        (lambda: None, ("incomplete", 301, 300, 0, 1)),
        (lambda: master.answer("large", "late"), ("succeeded", 301, 301, 0, 0)),
        (lambda: master.answer("large", "stray", retcode=1), ("failed", 301, 301, 1, 0)),
        (lambda: master.cache.save_minions("large", ["far"]), ("incomplete", 302, 301, 1, 1)),
    ]:
        write()
        for _ in ("before upkeep", "after it"):
            assert counts(master) == counts(master, minion="m007") == [expected]
            assert counts(master, failed=True) == [expected] * (expected[3] > 0)
            assert counts(master, incomplete=True) == [expected] * (expected[4] > 0)
            master.now += 1
            master.cache.expire(keep="1d")
    assert counts(master, minion="stray") == counts(master, minion="str*") == [expected]
    assert counts(master, minion="nobody*") == []


@pytest.mark.parametrize("first", [True, "VALUE_TRIMMED"])
def test_a_listing_sees_a_failure_take_the_place_of_a_success(fresh_url, first):
    master = Master(fresh_url("file"))
    master.run("large", dict.fromkeys(MINIONS, True) | {"m000": first})
    master.cache.expire(keep="1d")
    master.now -= 0.5
    master.answer("large", "m000", "broken", retcode=1)
    assert counts(master) == [("failed", 300, 299, 1, 0)]


def test_a_listing_reads_no_return_of_a_counted_job_until_a_repair_has_dropped_one(fresh_url):
    master = Master(url := fresh_url("sqlite"), keep_jobs_seconds=3600)
    master.publish("large", MINIONS)
    for some in (MINIONS[:9], MINIONS[9:280], MINIONS[280:], [], []):
        master.cache.save_returns(a_return("large", minion) for minion in some)
        assert master.cache.upkeep()["finished"]
        master.now += 60
    damage = "UPDATE facts SET time = time + 1 WHERE kind = 3 AND key = CAST('m001' AS BLOB)"
    script = f"import sqlite3, sys\nwith sqlite3.connect(sys.argv[1]) as db: db.execute({damage!r})"
    subprocess.run([sys.executable, "-c", script, url.removeprefix("sqlite://")], check=True)
    assert counts(master) == [("succeeded", 300, 300, 0, 0)]
    assert master.cache.status("large")[0]["damaged"]
    master.command("verify", "--repair")
    master.answer("large", "stray")
    assert counts(master) == [("incomplete", 300, 300, 0, 1)]


def test_digests_are_not_exported_and_keep_no_job_longer(fresh_url):
    master = Master(fresh_url("file"), keep_jobs_seconds=100)
    master.run("large", dict.fromkeys(MINIONS, True))
    master.now += 90
    master.cache.expire()
    assert "jobcache: slice" not in export_of(master.url)
    master.now += 20
    master.cache.expire()
    assert counts(master) == []
