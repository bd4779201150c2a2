"""The conformance suite on the backends that need a server. CTest runs it on file and SQLite."""

import os
import re
import subprocess

import pytest
from support.paths import BUILD
from support.redis import Sentinel


def expect_every_promise_kept(url):
    run = subprocess.run(
        [BUILD / "bin" / "conformance_test", "--gtest_brief=1"],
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


def test_redis_keeps_every_promise_behind_sentinels_and_over_tls(certificates):
    with Sentinel(tls=certificates) as group:
        expect_every_promise_kept(group.fresh_url())
