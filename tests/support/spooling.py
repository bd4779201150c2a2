"""Small jobs, and what the spool and the store then hold of them."""

import json
import random

from support.stories import a_return

import jobcache

PING = {"fun": "test.ping", "arg": [], "tgt": "*", "user": "root"}


def ping(cache, jid, expected=("a", "b"), answering=("a", "b")):
    cache.save_load(jid, PING | {"jid": jid}, expected)
    for minion in answering:
        cache.save_return(a_return(jid, minion))


def minions(cache, jid):
    return [row["minion"] for row in cache.returns(jid)]


def stored(url, jid):
    """Whose returns another master sees."""
    with jobcache.Cache(url, timeout=30) as other:
        return other.status(jid)[0]["succeeded"]


def backlog(cache):
    return cache.stats()["spools"][0]


def config_of(url, cachedir):
    (cachedir / "master").write_text(json.dumps({"cachedir": str(cachedir), "jobcache.url": url}))
    return cachedir


def noise(size):
    """Bytes that do not compress."""
    return random.Random(size).randbytes(size)
