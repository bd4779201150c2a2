"""The Redis backend on one server: its URLs, its rights, and what the server may do to it."""

import multiprocessing
import os
import re

import pytest
from support.paths import ROOT
from support.redis import Redis
from support.relay import Relay
from support.steady import drain_fully
from support.stories import NOON, Master, a_return

import jobcache


@pytest.fixture
def redis():
    with Redis() as server:
        yield server


def store_a_job(url, jid="job"):
    master = Master(url, timeout=30)
    master.run(jid, {"a": True, "b": True})
    return master.cache


def jids(url):
    return [row["jid"] for row in jobcache.Cache(url, timeout=30).jobs()]


def test_a_unix_socket_and_a_port_reach_the_same_database(redis):
    store_a_job(f"redis+unix://{redis.socket}?db=3")
    assert jids(f"redis://{redis.address}/3") == ["job"]
    assert jids(f"redis://{redis.address}") == [] and redis.command("DBSIZE") == 0


def test_a_store_keeps_to_its_prefix(redis):
    redis.command("SET", "someone else's", "data")
    store_a_job(f"{redis.url}?prefix=one", "first")
    store_a_job(f"{redis.url}?prefix=one:two", "second")
    assert {key.split(b":")[0] for key in redis.command("KEYS", "*")} == {b"one", b"someone else's"}
    jobcache.Cache(f"{redis.url}?prefix=one", timeout=30, clock=lambda: NOON + 9999).expire(keep=1)
    assert jids(f"{redis.url}?prefix=one") == []
    assert jids(f"{redis.url}?prefix=one:two") == ["second"]
    assert redis.command("GET", "someone else's") == b"data"


def test_expiry_leaves_only_the_markers_the_feed_and_the_notes(redis):
    master = Master(redis.url, timeout=30)
    for number in range(20):
        master.run(f"job{number}", {f"minion{n}": True for n in range(50)})
    master.now += 9999
    master.cache.expire(keep=1)
    names = [key.split(b":")[2:] for key in redis.command("KEYS", "*")]
    assert {name[0] for name in names if name[1:2] != [b"2"]} == {b"format", b"feed"}


def test_the_documented_acl_is_enough_and_reading_needs_less(redis):
    page = (ROOT / "docs/backend-redis.md").read_text()
    words = re.search(r"ACL SETUSER [^`]*", page)[0].split()
    redis.command(*words)
    redis.command(*["reader" if w == "salt" else w for w in words if w != "+@write"])
    redis.command("ACL", "SETUSER", "default", "on", ">another")

    master = Master(f"redis://salt:secret@{redis.address}/1", timeout=30)
    master.run("job", {"a": True})
    reader = Master(f"redis://reader:secret@{redis.address}/1", timeout=30)
    assert reader.cache.status("job")[0]["state"] == "succeeded"
    assert len(reader.cache.latest()) == 1 and reader.cache.stats()["returns"] == 1
    with pytest.raises(jobcache.UnavailableError, match="ACL SETUSER"):
        reader.answer("job", "b")
    assert master.command("verify").returncode == 0
    master.now += 9999
    assert master.cache.expire(keep=1)[-1]["jobs"] == 1


def test_a_password_is_asked_for_and_may_be_percent_encoded():
    with Redis("requirepass p@ss/w%rd") as redis:
        with pytest.raises(jobcache.UnavailableError, match="needs a password"):
            jids(redis.url)
        store_a_job(f"redis://:p%40ss%2Fw%25rd@{redis.address}")
        assert jids(f"redis://default:p%40ss%2Fw%25rd@{redis.address}") == ["job"]
        assert jids(f"redis://p%40ss%2Fw%25rd@{redis.address}") == ["job"]


def test_a_user_may_have_no_password():
    with Redis("requirepass other", "user salt on nopass ~* +@all") as redis:
        store_a_job(f"redis://salt:@{redis.address}")
        assert jids(f"redis://other@{redis.address}") == ["job"]


@pytest.mark.parametrize(
    "url, advice",
    [
        ("redis://", "needs a host"),
        ("redis://{0}/zero", "the database in the URL must be a number"),
        ("redis://{0}/99", "refuses database 99"),
        ("redis://{0}?prefix=a*", "the prefix must be"),
        ("redis://{0}?prefx=a", "prefx"),
        ("redis://{0}?ssl_ca_certs=ca.pem", "unknown URL parameter 'ssl_ca_certs'"),
        ("rediss://{0}?ssl_keyfile=key.pem", "needs ssl_certfile"),
        ("rediss://{0}?ssl_cert_reqs=maybe", "must be required or none"),
        ("rediss+unix:///run/redis.sock", "unknown scheme"),
        ("redis://{0},{0}", "takes one host"),
        ("redis+unix://relative.sock", "absolute path"),
        ("redis+sentinel://{0}", "the primary's name"),
        ("redis+cluster://{0}/1", "only database 0"),
        ("redis+cluster://{0}", "runs in standalone mode"),
    ],
)
def test_a_wrong_url_is_refused_with_advice(shared_server, url, advice):
    with pytest.raises(jobcache.InvalidError, match=advice):
        store_a_job(url.format(shared_server("redis").address))


def test_a_full_server_spools_and_recovers_by_its_own_upkeep(redis, tmp_path, caplog):
    master = Master(redis.url, timeout=30, cachedir=str(tmp_path), keep_jobs_seconds=3600)
    for number in range(10):
        master.run(f"old{number}", {f"minion{n}": True for n in range(500)})
    redis.command("CONFIG", "SET", "maxmemory", int(redis.info("memory")["used_memory"]) - 400_000)
    master.now += 3590
    master.cache.upkeep()
    master.now += 60
    master.run("new", {"a": True})
    assert "is out of memory; raise its maxmemory" in caplog.text
    assert len(master.cache.returns("old0")) == 500 and "new" not in jids(redis.url)
    master.cache.upkeep(budget=60)
    drain_fully(master.cache)
    assert jids(redis.url) == ["new"]


def test_flushed_scripts_are_loaded_again(redis):
    cache = store_a_job(redis.url)
    assert len(cache.latest()) == 2
    redis.command("SCRIPT", "FLUSH")
    assert cache.save_return(a_return("job", "c"))
    assert len(cache.latest()) == 3


def test_a_connection_that_the_server_closed_is_replaced_unnoticed(redis, caplog):
    cache = store_a_job(redis.url)
    assert redis.command("CLIENT", "KILL", "TYPE", "normal") == 1
    assert cache.save_return(a_return("job", "c")) and not caplog.messages


def test_a_server_that_comes_back_empty_is_reported_once_and_used(redis, caplog):
    cache = store_a_job(redis.url)
    redis.daemon.kill()
    redis.daemon.start()
    for number in range(20):
        cache.save_return(a_return(f"job{number}", "a"))
    assert len(jids(redis.url)) == 20
    (line,) = caplog.messages
    assert "appendonly yes" in line


def test_a_newer_format_is_refused_even_by_a_connected_master(redis, tmp_path):
    connected = jobcache.Cache(redis.url, timeout=30, cachedir=str(tmp_path))
    connected.save_return(a_return("job", "a"))
    for marker in redis.command("KEYS", "*:format"):
        redis.command("HSET", marker, "format", 4)
    before = redis.info("persistence")["rdb_changes_since_last_save"]
    connected.save_return(a_return("job", "b"))  # It waits in the spool.
    with pytest.raises(jobcache.UnavailableError, match="format 4.*upgrade jobcache"):
        connected.drain()
    with pytest.raises(jobcache.FailedError, match="format 4.*upgrade jobcache"):
        jids(redis.url)
    assert redis.info("persistence")["rdb_changes_since_last_save"] == before


def test_a_replica_is_named_as_the_cause(redis):
    with Redis(f"replicaof 127.0.0.1 {redis.port}") as replica:
        with pytest.raises(jobcache.UnavailableError, match="read-only replica"):
            store_a_job(replica.url)


def test_a_worker_keeps_one_connection_and_a_return_is_one_round_trip(redis):
    with Relay(redis.port) as relay:
        cache = store_a_job(relay.relayed(redis.url))
        before = relay.round_trips
        for number in range(50):
            cache.save_return(a_return("job", f"minion{number}"))
            cache.save_return(a_return(f"scheduled{number}", "a"))
        cache.save_returns(a_return(f"job{n % 20}", f"minion{n}") for n in range(100))
        assert relay.round_trips - before == 101
        assert len(cache.returns("job")) == 52 and relay.connections == 1


def test_a_forked_worker_has_a_connection_of_its_own(redis):
    cache = store_a_job(redis.url)

    def work(name):
        for number in range(100):
            assert cache.save_return(a_return("job", f"{name}{number}"))

    child = multiprocessing.get_context("fork").Process(target=work, args=["child"])
    child.start()
    work("parent")
    child.join()
    assert child.exitcode == 0 and len(cache.returns("job")) == 202


def test_a_huge_job_is_read_in_pages_and_whole(redis):
    minions = [f"minion{number:05}" for number in range(13_000)]
    master = Master(redis.url, timeout=30)
    master.run("job", dict.fromkeys(minions, True))
    assert master.cache.status("job")[0]["succeeded"] == minions
    assert not redis.info("commandstats")["cmdstat_hscan"].startswith("calls=1,")


def test_a_server_that_blocks_config_and_script_serves_a_master(caplog):
    blocked = [f'rename-command {name} ""' for name in ("CONFIG", "SCRIPT")]
    with Redis(*blocked, durable=True) as redis:
        master = Master(redis.url, timeout=30)
        master.run("job", {"a": True})
        assert master.cache.status("job")[0]["state"] == "succeeded"
        assert len(master.cache.latest()) == 1 and master.command("verify").returncode == 0
        assert "Redis at" not in master.command("doctor").stdout
        master.now += 9999
        assert master.cache.expire(keep=1)[-1]["jobs"] == 1 and not caplog.messages


@pytest.mark.parametrize("denied", ["evalsha", "hset", "zadd", "hincrby", "hmget", "xadd"])
def test_a_denied_command_is_an_outage_and_leaves_nothing_behind(redis, denied):
    def size():
        return sum(int(redis.command("HGET", k, "bytes") or 0) for k in redis.command("KEYS", "*t"))

    redis.command("ACL", "SETUSER", "salt", "on", ">secret", "~*", "+@all")
    master = Master(f"redis://salt:secret@{redis.address}", timeout=30)
    master.run("job", {"a": True})
    before = size()
    redis.command("ACL", "SETUSER", "salt", f"-{denied}")
    for _ in range(5):
        try:
            master.answer("job", "b", bytes(range(256)))
        except jobcache.UnavailableError as error:
            assert "ACL SETUSER" in str(error)
    redis.command("ACL", "SETUSER", "salt", "+@all")
    master.answer("job", "b", bytes(range(256)))
    assert [row["minion"] for row in master.cache.returns("job")] == ["a", "b"]
    assert size() - before < 1000 and master.command("verify").returncode == 0


@pytest.mark.parametrize("denied", ["unlink", "rename", "zrem"])
def test_expiry_that_is_denied_a_command_leaves_the_job_whole(redis, denied):
    redis.command("ACL", "SETUSER", "salt", "on", ">secret", "~*", "+@all", f"-{denied}")
    master = Master(f"redis://salt:secret@{redis.address}", timeout=30)
    master.run("job", {"a": True})
    master.now += 9999
    with pytest.raises(jobcache.UnavailableError, match="ACL SETUSER"):
        master.cache.expire(keep=1)
    assert jids(redis.url) == ["job"] and master.command("verify").returncode == 0


def test_a_return_that_the_server_has_no_room_for_leaves_nothing_and_spoils_nothing():
    with Redis("maxmemory 8mb") as redis:
        master = Master(redis.url, timeout=30)
        master.run("job", {"a": True})
        keys = sorted(redis.command("KEYS", "*"))
        for jid in ("job", "other"):
            with pytest.raises(jobcache.UnavailableError, match="out of memory"):
                master.answer(jid, "huge", os.urandom(9_000_000))
        assert sorted(redis.command("KEYS", "*")) == keys
        master.answer("job", "b")
        assert [row["minion"] for row in master.cache.returns("job")] == ["a", "b"]
        assert master.command("verify").returncode == 0


def test_a_read_only_cache_changes_nothing(redis):
    store_a_job(redis.url)
    redis.command("DEL", *redis.command("KEYS", "*:format")[:3])
    before = redis.info("persistence")["rdb_changes_since_last_save"]
    cache = jobcache.Cache(redis.url, timeout=30, read_only=True)
    assert len(cache.returns("job")) == len(cache.latest()) == cache.stats()["returns"] == 2
    assert redis.info("persistence")["rdb_changes_since_last_save"] == before
