"""A return that there is no memory for still tells how its job ended."""

import os
import sys

import pytest
from support.command import run

import jobcache

WRITER = """
import os, resource, sys, msgpack, jobcache
url, form = sys.argv[1:]
cache = jobcache.Cache(url)
cache.save_load("job", {"fun": "cmd.run", "tgt": "*"}, ["a"])
answer = {"jid": "job", "id": "a", "fun": "cmd.run", "retcode": 3, "return": os.urandom(40 << 20)}
given = msgpack.packb(answer) if form == "bytes" else answer
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (20 << 20),) * 2)
cache.save_return(given)
"""


@pytest.mark.skipif("libasan" in open("/proc/self/maps").read(), reason="ASan aborts at the cap")
@pytest.mark.parametrize("form", ["map", "bytes"])
def test_under_a_memory_cap_the_outcome_is_kept(fresh_url, form):
    url = fresh_url("file")
    paths = {"PYTHONPATH": ":".join(sys.path)}
    done = run(sys.executable, "-c", WRITER, url, form, env=os.environ | paths)
    assert "Raise the master's memory limit" in done.stderr
    (row,) = jobcache.Cache(url).returns("job")
    assert (row["succeeded"], row["retcode"]) == (False, 3) and "out of memory" in row["return"]
