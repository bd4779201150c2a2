"""The conformance suite on the backends that need a server. CTest runs it on file and SQLite."""

import os
import re
import subprocess

import pytest
from support.paths import BUILD
from support.postgres import Postgres
from support.redis import Sentinel
from support.stories import Master


def expect_every_promise_kept(url, but=""):
    run = subprocess.run(
        [BUILD / "bin" / "conformance_test", "--gtest_brief=1", f"--gtest_filter=-{but}"],
        env={**os.environ, "JOBCACHE_CONFORMANCE_URLS": url},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert run.returncode == 0, run.stdout
    assert int(re.search(r"PASSED +\] (\d+) tests", run.stdout)[1]) > 50


@pytest.mark.parametrize("kind", ["postgres", "redis", "cluster"])
def test_the_backend_keeps_every_promise(kind, fresh_url):
    expect_every_promise_kept(fresh_url(kind))


def partitioned_url(fresh_url):
    """An empty store whose facts an administrator has spread over four tables."""
    url = fresh_url("postgres")
    Master(url, timeout=30).answer("job", "web1")
    parts = [
        f"CREATE TABLE jobcache.part{n} PARTITION OF jobcache.stored_facts "
        f"FOR VALUES WITH (MODULUS 4, REMAINDER {n});"
        for n in range(4)
    ]
    Postgres.sql(
        url,
        "ALTER TABLE jobcache.stored_facts RENAME TO plain;"
        "CREATE TABLE jobcache.stored_facts (LIKE jobcache.plain INCLUDING ALL) "
        "PARTITION BY HASH (job);"
        "DROP TABLE jobcache.plain CASCADE; TRUNCATE jobcache.stored_jobs;" + "".join(parts),
    )
    return url


def test_postgres_keeps_every_promise_on_a_partitioned_table(fresh_url):
    expect_every_promise_kept(partitioned_url(fresh_url), but="*no_store_is_made")


def test_expiry_on_a_partitioned_table_takes_no_return_of_a_live_job(fresh_url):
    master = Master(partitioned_url(fresh_url), timeout=30)
    for number in range(14):
        master.now += 3600 if number == 7 else 0
        master.run(f"job{number}", {f"web{n}": True for n in range(10)})
    assert master.cache.expire(keep=1800)[-1]["jobs"] == 7
    assert [len(master.cache.returns(f"job{n}")) for n in range(7, 14)] == [10] * 7


def test_redis_keeps_every_promise_behind_sentinels_and_over_tls(certificates):
    with Sentinel(tls=certificates) as group:
        expect_every_promise_kept(group.fresh_url())
