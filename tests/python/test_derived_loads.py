"""A job that nobody published here takes its load from its earliest return."""

import pytest

from jobcache import Cache

START = 1_800_000_000


def store_pings(url, *pings):
    """Each ping is (seconds after START, jid, minion). Returns the cache and its clock."""
    now = [START]
    cache = Cache(url, clock=lambda: now[0])
    for seconds, jid, minion in pings:
        now[0] = START + seconds
        cache.save_return({"jid": jid, "id": minion, "fun": "test.ping", "return": True})
    return cache, now


def source_of_load(cache, jid):
    return cache.ask("salt.get_load", jid=jid)[0]["id"]


@pytest.mark.parametrize("gap, earliest", [(0.001, "web"), (-0.001, "db"), (60, "web")])
def test_the_earliest_return_gives_the_load_however_close_the_next(fresh_url, gap, earliest):
    cache, _ = store_pings(fresh_url("file"), (0, "a", "web"), (gap, "a", "db"))
    assert source_of_load(cache, "a") == earliest


def test_interleaved_jobs_each_get_their_own_load(fresh_url):
    cache, _ = store_pings(fresh_url("file"), (0, "a", "web"), (0.001, "b", "db"))
    assert [source_of_load(cache, jid) for jid in "ab"] == ["web", "db"]


def test_a_return_after_expiry_brings_nothing_back(fresh_url):
    cache, now = store_pings(fresh_url("file"), (0, "a", "web"))
    now[0] += 7200
    cache.expire(keep=60)
    cache.save_return({"jid": "a", "id": "db", "fun": "test.ping", "return": True})
    assert source_of_load(cache, "a") == "db"
