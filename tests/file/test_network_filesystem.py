"""A file store where, as on NFS, a write succeeds and only the sync tells of a full disk."""

import os
import sys

from support.command import output_of
from support.plugins import compile_plugin

import jobcache

LIKE_NFS = """
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
int fstatfs(int fd, struct statfs* about) {
  memset(about, 0, sizeof *about);
  about->f_type = 0x6969;
  return 0;
}
int fdatasync(int fd) {
  errno = ENOSPC;
  return getenv("FULL") ? -1 : 0;
}
"""
WRITER = """
import os, sys, jobcache
cache = jobcache.Cache(sys.argv[1])
def answer(minion):
    try:
        print(cache.save_return({"jid": "job", "id": minion, "fun": "test.ping", "return": True}))
    except jobcache.Error as error:
        print(error)
answer("a")
os.environ["FULL"] = "1"
answer("b")
answer("b")
del os.environ["FULL"]
answer("c")
"""


def test_a_write_is_acknowledged_only_after_its_sync(tmp_path):
    url = f"file://{tmp_path}/jobs"
    preload = [os.environ.get("LD_PRELOAD", ""), compile_plugin(tmp_path / "nfs.so", LIKE_NFS)]
    environment = {"LD_PRELOAD": " ".join(map(str, preload)), "PYTHONPATH": ":".join(sys.path)}
    said = output_of(sys.executable, "-c", WRITER, url, env=os.environ | environment).splitlines()
    assert ["the disk is full" in line for line in said] == [False, True, True, False]
    assert [row["minion"] for row in jobcache.Cache(url).returns("job")] == ["a", "c"]
