"""The conformance suite on the backends that need a server. CTest runs it on file and SQLite."""

import os
import re
import subprocess

import pytest
from support.paths import BUILD


@pytest.mark.parametrize("kind", ["postgres", "redis", "sentinel", "cluster"])
def test_the_backend_keeps_every_promise(kind, fresh_url):
    run = subprocess.run(
        [BUILD / "bin" / "conformance_test", "--gtest_brief=1"],
        env={**os.environ, "JOBCACHE_CONFORMANCE_URLS": fresh_url(kind)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert run.returncode == 0, run.stdout
    assert int(re.search(r"PASSED +\] (\d+) tests", run.stdout)[1]) > 50
