"""With a shipper, a burst of returns goes through the spool, and no worker waits for the store."""

import json
import subprocess
import time

import pytest
from support.command import clean_environment
from support.command import jobcache as command
from support.daemon import wait_until
from support.paths import COMMAND
from support.plugins import AS_SINK, skeleton
from support.relay import Relay
from support.stories import a_return

import jobcache

PING = {"fun": "test.ping", "arg": [], "tgt": "*", "user": "root"}
MINIONS = [f"minion{number:02}" for number in range(40)]


@pytest.fixture
def far(redis):
    """A Redis 40 ms away. `near` is a peer's view of the same store."""
    with Relay(redis.port, delay=0.04) as relay:
        url = redis.fresh_url()
        relay.url, relay.near = relay.relayed(url), jobcache.Cache(url, timeout=30)
        yield relay


def seen(cache, jid="job"):
    return len(cache.status(jid)[0]["succeeded"])


def burst(cache, minions=MINIONS):
    cache.save_load("job", PING | {"jid": "job"}, minions)
    for minion in minions:
        cache.save_return(a_return("job", minion))
        cache.save_end_time("job", "2026, Dec 25 08:45:01.661122")


def test_a_burst_is_deferred_and_an_isolated_write_is_not(far, worker):
    cache, shipper = worker(far.url), worker(far.url)
    shipper.ask("ship")
    burst(cache)
    assert seen(cache) == 40 and seen(far.near) < 10
    (status,) = far.near.status("job")
    assert status["state"] == "incomplete" and status["user"] == "root"

    before = far.round_trips
    assert shipper.ask("ship", budget=30)[0]["finished"]
    assert seen(far.near) == 40 and far.round_trips - before < 30  # Most are the follower's.

    def is_synchronous():
        time.sleep(0.5)
        shipper.ask("ship", budget=30)
        cache.save_return(a_return(jid := str(time.time()), "a"))
        return seen(far.near, jid) == 1

    wait_until(is_synchronous, "the burst to count as over")


@pytest.mark.parametrize(
    "setting, has_shipper, deferred",
    [("always", True, True), ("never", True, False), ("always", False, False),
     ("auto", False, False)],
)
def test_writes_are_deferred_only_by_the_setting_and_for_a_live_shipper(
    far, worker, setting, has_shipper, deferred
):
    shipper = worker(far.url)
    shipper.ask("ship")
    if not has_shipper:
        shipper.close()
    cache = worker(far.url, write_behind=setting)
    burst(cache, MINIONS[:4])
    assert seen(far.near) == (0 if deferred else 4)
    (spool,) = cache.stats()["spools"]
    assert (spool["shipper"], spool["age"] is not None) == (has_shipper, deferred)


def test_a_publish_does_not_wait_for_a_store_so_slow_that_salt_would_repeat_it(far, worker):
    cache, shipper = worker(far.url), worker(far.url)
    shipper.ask("ship")
    jid = cache.new_jid()
    far.delay = 0.7
    cache.save_load("earlier", PING, ["a"])
    before = far.round_trips
    cache.save_load(jid, PING, ["a"])
    assert far.round_trips == before
    far.delay = 0
    assert cache.status(jid)[0]["missing"] == ["a"]


@pytest.mark.parametrize(
    "turn",
    [
        lambda cache: cache.save_minions("job", ["b"]),
        lambda cache: cache.save_load("job", PING, ["b"]),
        lambda cache: cache.save_return(a_return("job", "unexpected", retcode=1)),
        lambda cache: cache.save_return(a_return("job", "a", "again", retcode=1)),
    ],
    ids=["roster", "slice", "failure", "conflict"],
)
def test_after_a_stall_nothing_waits_that_turns_a_job_from_green(far, worker, turn):
    cache, shipper, peer = worker(far.url), worker(far.url), far.near
    cache.save_load("job", PING, ["a"])
    cache.save_return(a_return("job", "a"))
    assert peer.status("job")[0]["state"] == "succeeded"
    shipper.ask("ship")
    far.delay = 0.6
    cache.save_load("stalled", PING, ["a"])
    far.delay = 0
    turn(cache)
    assert peer.status("job")[0]["state"] != "succeeded"


def test_only_the_first_failure_of_a_burst_waits_for_the_store(fresh_url, worker):
    url = fresh_url("file")
    cache, shipper = worker(url, write_behind="always"), worker(url)
    shipper.ask("ship")
    for minion in "abc":
        cache.save_return(a_return("job", minion, retcode=1))
    assert jobcache.Cache(url).status("job")[0]["failed"] == ["a"]


def test_what_a_dead_shipper_left_goes_with_later_writes(fresh_url, worker):
    url = fresh_url("file")
    cache, shipper = worker(url, write_behind="always"), worker(url)
    shipper.ask("ship")
    burst(cache)
    shipper.close()
    wait_until(lambda: cache.new_jid() and seen(jobcache.Cache(url)) == 40, "a drain in passing")


def test_a_job_that_is_still_being_written_is_sent_once(fresh_url, worker):
    url = fresh_url("file")
    cache, shipper = worker(url, write_behind="always"), worker(url)
    sent = shipper.ask("ship")[0]["drained"]
    for step in range(20):
        cache.save_returns(a_return("job", f"{minion}-{step}") for minion in MINIONS)
        sent += shipper.ask("ship", budget=30)[0]["drained"]
    assert seen(jobcache.Cache(url)) == 800 and sent == 800 + 20  # A derived load each time.


def test_a_burst_of_scheduled_returns_shares_its_claims_of_jids(far, worker):
    shipper = worker(far.url)
    shipper.ask("ship")
    caches = [worker(far.url, write_behind="always") for _ in range(2)]
    jids = [cache.new_jid() for _ in range(150) for cache in caches]
    assert len(set(jids)) == 300 and far.round_trips < 40


def test_a_deferred_return_of_a_nocache_job_reaches_no_store(fresh_url, worker):
    url = fresh_url("file")
    cache, shipper = worker(url, write_behind="always"), worker(url)
    shipper.ask("ship")
    cache.set_nocache("job")
    burst(cache)
    shipper.ask("ship", budget=30)
    assert cache.stats()["returns"] == 0 and cache.latest() == []


def test_drain_follow_ships_the_store_and_a_sink_beside_one_that_hangs(fresh_url, worker, tmp_path):
    hang = "static int hang() { pause(); return 0; }"
    skeleton(tmp_path / "plugins/hanging.so", f"{AS_SINK}, table.put = (void*)hang", hang)
    url, lines = fresh_url("file"), tmp_path / "out.jsonl"
    settings = {"mirrors": ["hanging://", f"jsonl://{lines}"], "write_behind": "always"}
    settings["plugin_dirs"] = [str(tmp_path / "plugins")]
    config = {"cachedir": str(tmp_path), "jobcache": {"url": url, **settings}}
    (tmp_path / "master").write_text(json.dumps(config))
    cache = worker(url, **settings)
    words = [COMMAND, "-c", tmp_path, "drain", "--follow"]
    with subprocess.Popen(words, env=clean_environment()) as shipper:
        try:
            wait_until(lambda: all(each["shipper"] for each in cache.stats()["spools"]), "a start")
            burst(cache)
            wait_until(lambda: lines.exists() and lines.read_text().count("\n") == 41, "the sink")
            assert seen(jobcache.Cache(url)) == 40
            assert [json.loads(line).get("minion") for line in lines.open()] == [None, *MINIONS]
            assert "running" in command("-c", tmp_path, "stats").stdout
        finally:
            shipper.kill()
    assert not any(each["shipper"] for each in cache.stats()["spools"])


@pytest.mark.parametrize(
    "statuses", ["REJECTED, UNAVAILABLE", "FAILED, FAILED", "REJECTED, REJECTED"]
)
def test_no_error_of_a_store_drops_a_write(fresh_url, worker, tmp_path, statuses):
    first, later = (f"JOBCACHE_PLUGIN_{name}" for name in statuses.split(", "))
    put = f"static int calls; static int put() {{ return calls++ ? {later} : {first}; }}"
    skeleton(tmp_path / "plugins/failing.so", "table.put = (void*)put", put)
    worker("failing://", plugin_dirs=[str(tmp_path / "plugins")]).save_return(a_return("job", "a"))
    url = fresh_url("file")
    assert worker(url).drain() == {"drained": 2, "rejected": 0, "finished": True}
    assert seen(jobcache.Cache(url)) == 1
