"""How a spool is emptied, also when the store refuses a fact or the spool's disk is in trouble."""

import contextlib
import functools
import json
import multiprocessing
import re
import resource
import shutil
import signal

import pytest
from support.command import jobcache as command
from support.daemon import wait_until
from support.postgres import Postgres
from support.spooling import backlog, config_of, noise, ping, stored
from support.steady import drain_fully
from support.stories import a_return

import jobcache


def test_a_drain_that_is_killed_loses_and_doubles_nothing(redis, worker):
    url = redis.fresh_url()
    redis.daemon.stop()
    cache = worker(url)
    cache.save_returns(a_return(f"job{n % 150}", f"minion{n}") for n in range(3000))
    redis.daemon.start()
    other = jobcache.Cache(url, timeout=30)
    for goal in (1, 70):
        child = multiprocessing.get_context("fork").Process(target=cache.drain, args=[60])
        child.start()
        wait_until(lambda: len(other.jobs(limit=200)) >= goal, "the drain to get that far")
        child.kill()
        child.join()
    drain_fully(cache)
    stats = other.stats()
    assert (stats["jobs"], stats["returns"], stats["conflicts"]) == (150, 3000, 0)


@pytest.mark.parametrize("by", ["writes", "upkeep", "command", "ship"])
def test_the_spool_drains(redis, worker, tmp_path, by):
    url = redis.fresh_url()
    cache = worker(url, keep_jobs_seconds=3600)
    redis.daemon.stop()
    ping(cache, "job")
    cache.save_events([{"tag": "salt/auth", "data": {"id": "a"}}])
    redis.daemon.start()
    step = {
        "writes": cache.new_jid,
        "ship": lambda: cache.ask("ship"),
        "upkeep": cache.upkeep,
        "command": lambda: command("-c", config_of(url, tmp_path), "drain").check_returncode(),
    }[by]

    def drained():
        with contextlib.suppress(jobcache.UnavailableError):
            step()
        return not any((tmp_path / "jobcache-spool/store/queue").iterdir())

    wait_until(drained, "the drain")
    assert stored(url, "job") == ["a", "b"]
    assert [row["tag"] for row in jobcache.Cache(url, timeout=30).events()] == ["salt/auth"]
    assert backlog(cache)["facts"] == 0


def test_a_drain_goes_in_bounded_steps_and_gives_the_room_back(redis, worker, tmp_path):
    cache = worker(redis.fresh_url())
    redis.daemon.stop()
    cache.save_returns(a_return("job", f"minion{n}", noise(1000 + n)) for n in range(1000))
    redis.daemon.start()
    step = cache.drain(0)
    assert 0 < step["drained"] < 300 and not step["finished"]
    assert step["drained"] + cache.drain(60)["drained"] == 1001
    left = sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file())
    assert left < 100_000


def test_the_drain_command_fails_while_the_store_is_down(redis, worker, tmp_path):
    url = redis.fresh_url()
    redis.daemon.stop()
    ping(worker(url), "job")
    done = command("-c", config_of(url, tmp_path), "drain")
    assert done.returncode == 5 and "Connection refused" in done.stderr
    redis.daemon.start()
    done = command("-c", tmp_path, "drain", "--out", "json")
    assert json.loads(done.stdout) == {"drained": 4, "rejected": 0, "finished": True}


def test_a_fact_that_the_store_rejects_is_set_aside_and_blocks_nothing(
    server, worker, tmp_path, logged
):
    url = server.fresh_url()
    cache = worker(url)
    ping(cache, "first")
    server.daemon.stop()
    cache.save_return(a_return("job", "huge", noise(2 << 20)))
    ping(cache, "job", expected=["a", "huge", "z"], answering=["a", "z"])
    ping(cache, "last")
    server.daemon.start()
    if isinstance(server, Postgres):
        alter = "ALTER TABLE jobcache.stored_facts"
        server.sql(url, f"{alter} ADD CONSTRAINT small CHECK (length(payload) < 1e6)")
        relent = functools.partial(server.sql, url, f"{alter} DROP CONSTRAINT small")
    else:
        server.command("CONFIG", "SET", "proto-max-bulk-len", "1mb")
        relent = functools.partial(server.command, "CONFIG", "SET", "proto-max-bulk-len", "512mb")
    try:
        done = command("-c", config_of(url, tmp_path), "drain", "--out", "json")
        assert done.returncode == 1 and json.loads(done.stdout)["rejected"] == 1
        assert "return of 'huge' to job 'job' is set aside in" in done.stderr
        assert (stored(url, "job"), stored(url, "last")) == (["a", "huge", "z"], ["a", "b"])
        assert "the store refused it" in cache.returns("job", "huge")[0]["return"]

        # Outside an outage the caller learns of it too, and the rest of its write is kept.
        with pytest.raises(jobcache.FailedError):
            cache.save_returns([a_return("live", "a"), a_return("live", "huge", noise(2 << 20))])
        assert stored(url, "live") == ["a", "huge"]
    finally:
        relent()
    assert (backlog(cache)["facts"], backlog(cache)["rejected"]) == (0, 2)
    aside = f"file://{tmp_path}/jobcache-spool/store/rejected"
    assert command("-c", tmp_path, "import", aside).returncode == 0
    assert cache.returns("job", "huge")[0]["return"] == noise(2 << 20)
    shutil.rmtree(aside.removeprefix("file://"))
    assert backlog(cache)["rejected"] == 0


def test_a_return_that_a_healthy_redis_has_no_room_for_keeps_its_outcome_and_blocks_nothing(
    redis, worker, logged
):
    url = redis.fresh_url()
    cache = worker(url)
    ping(cache, "job", expected=["a", "huge", "z"], answering=["a"])
    room = int(re.search(r"used_memory:(\d+)", str(redis.command("INFO", "memory")))[1])
    redis.command("CONFIG", "SET", "maxmemory", room + (2 << 20))
    try:
        cache.save_return(a_return("job", "huge", noise(4 << 20), retcode=2))
        cache.save_return(a_return("job", "z"))
        drain_fully(cache)
    finally:
        redis.command("CONFIG", "SET", "maxmemory", 0)
    (status,) = jobcache.Cache(url, timeout=30).status("job")
    assert (status["succeeded"], status["failed"]) == (["a", "z"], ["huge"])
    assert backlog(cache)["rejected"] == 1
    assert any("'huge' to job 'job' is set aside" in line for line in logged())


def test_a_return_that_always_runs_into_the_statement_timeout_blocks_nothing(own_server, worker):
    server = own_server("postgres")
    url = server.fresh_url()
    ping(worker(url), "job", expected=["a", "huge", "z"], answering=["a"])
    slow = "CHECK (length(payload) < 1e6 OR pg_sleep(60) IS NOT NULL)"
    server.sql(url, f"ALTER TABLE jobcache.stored_facts ADD CONSTRAINT slow {slow}")
    cache = worker(f"{url}{'&' if '?' in url else '?'}options=-c%20statement_timeout%3D500")
    cache.save_return(a_return("job", "huge", noise(2 << 20), retcode=2))
    cache.save_return(a_return("job", "z"))
    drain_fully(cache)
    (status,) = jobcache.Cache(url, timeout=30).status("job")
    assert (status["succeeded"], status["failed"]) == (["a", "z"], ["huge"])
    assert backlog(cache)["rejected"] == 1


@pytest.mark.parametrize("harm", ["rename", "remove"])
def test_writes_follow_a_spool_that_is_moved_or_removed(redis, worker, tmp_path, harm):
    url = redis.fresh_url()
    cache = worker(url, cachedir=str(tmp_path / "cache"))
    redis.daemon.stop()
    cache.save_return(a_return("job", "before"))
    if harm == "rename":
        (tmp_path / "cache").rename(tmp_path / "old")
    else:
        shutil.rmtree(tmp_path / "cache")
    cache.save_return(a_return("job", "after"))
    redis.daemon.start()
    drain_fully(worker(url, cachedir=str(tmp_path / "cache")))
    assert stored(url, "job") == ["after"]
    assert [row["jid"] for row in cache.jobs()] == ["job"]


@pytest.mark.parametrize("place", [0, 12, 70_000, 80_000, 95_000])
def test_damage_in_the_spool_costs_one_return_at_most_and_is_reported(
    redis, worker, tmp_path, logged, place
):
    url = redis.fresh_url()
    cache = worker(url)
    redis.daemon.stop()
    cache.save_returns(a_return("job", f"minion{n:02}", noise(1000 + n)) for n in range(30))
    (file,) = (tmp_path / "jobcache-spool/store/queue").iterdir()
    content = bytearray(file.read_bytes())
    content[place] ^= 0x55
    file.write_bytes(content)
    redis.daemon.start()
    drain_fully(cache)
    whole = [row for row in cache.returns("job") if isinstance(row["return"], bytes)]
    assert all(row["return"] == noise(1000 + int(row["minion"][-2:])) for row in whole)
    assert len(whole) == (30 if place < 100 else 29)
    kept = list(file.parent.glob("damaged-*"))
    assert len(kept) == sum("damaged" in line for line in logged()) == 30 - len(whole)


def test_shipping_needs_no_room_on_the_spools_disk(redis, worker, tmp_path):
    def forbid_growth():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    url = redis.fresh_url()
    redis.daemon.stop()
    worker(url).save_returns(a_return("job", f"minion{n}", noise(1000 + n)) for n in range(600))
    redis.daemon.start()
    done = command("-c", config_of(url, tmp_path), "drain", preexec_fn=forbid_growth)
    assert done.returncode == 0 and len(stored(url, "job")) == 600
