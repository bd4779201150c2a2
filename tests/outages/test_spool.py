"""What a master does while its store is down, and how it catches up."""

import contextlib
import functools
import json
import multiprocessing
import os
import random
import re
import resource
import shutil
import signal
import time

import pytest
from support.command import jobcache as command
from support.daemon import wait_until
from support.postgres import Postgres
from support.relay import Relay
from support.steady import drain_fully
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


def test_a_job_runs_from_start_to_end_with_the_store_down(server, worker):
    url = server.fresh_url()
    server.daemon.stop()
    jid = worker(url).new_jid()
    ping(worker(url), jid, expected=["a", "b", "dead"])

    reader = worker(url)
    load = reader.ask("salt.get_load", jid=jid)
    assert load.partial and load[0]["Minions"] == ["a", "b", "dead"]
    returns = reader.returns(jid)
    assert returns.partial and [row["return"] for row in returns] == [True, True]
    listing = reader.jobs()
    assert listing.partial and [row["jid"] for row in listing] == [jid]
    (status,) = reader.status(jid)
    assert (status["state"], status["missing"]) == ("unreachable", ["dead"])

    server.daemon.start()
    drain_fully(reader)
    (status,) = jobcache.Cache(url, timeout=30).status(jid)
    assert (status["state"], status["succeeded"]) == ("incomplete", ["a", "b"])
    assert status["user"] == "root"


def test_what_neither_store_nor_spool_can_answer_is_an_error(server, worker, tmp_path):
    url = server.fresh_url()
    cache = worker(url)
    ping(cache, "before")
    server.daemon.stop()
    with pytest.raises(jobcache.UnavailableError):
        cache.jobs()
    ping(cache, "during")
    for jid in ("before", "never"):
        for question in ("returns", "summary", "salt.get_load", "salt.get_jid"):
            with pytest.raises(jobcache.UnavailableError, match=f"127.0.0.1:{server.port}"):
                cache.ask(question, jid=jid)
    for jid in ("before", "during", "never"):
        assert command("-c", config_of(url, tmp_path), "status", jid).returncode == 5
    shown = command("-c", tmp_path, "show", "during")
    assert shown.returncode == 5 and "test.ping" in shown.stdout


def test_reads_merge_spool_and_store_before_the_drain(redis, worker, tmp_path):
    url = redis.fresh_url()
    cache = worker(url)
    ping(cache, "both", answering=["a"])
    ping(cache, "stored")
    redis.command("CONFIG", "SET", "maxmemory", 1)  # Now it answers reads, and takes no writes.
    try:
        cache.save_return(a_return("both", "b"))
        cache.save_return(a_return("stored", "a", value="another"))
        ping(cache, "spooled")
        assert stored(url, "both") == ["a"]
        listing = cache.jobs()
        assert not listing.partial
        assert [row["jid"] for row in listing] == ["spooled", "stored", "both"]
        before = cache.status("both", "stored", "spooled")
        assert [row["state"] for row in before] == ["succeeded", "failed", "succeeded"]
        assert before[1]["conflicting"] == ["a"]
        with pytest.raises(jobcache.UnknownJobError):
            cache.returns("never")
    finally:
        redis.command("CONFIG", "SET", "maxmemory", 0)
    drain_fully(cache)
    assert jobcache.Cache(url, timeout=30).status("both", "stored", "spooled") == before


@pytest.mark.parametrize("on_outage", ["spool", "fail"])
def test_only_the_first_call_waits_for_a_frozen_server(server, worker, on_outage):
    def call(action):
        try:
            action()
        except jobcache.UnavailableError:
            assert on_outage == "fail"

    with Relay(server.port) as relay:
        url = relay.relayed(server.fresh_url())
        server.daemon.freeze()
        start = time.monotonic()
        reader = worker(url, timeout=0.3)
        for number in range(30):
            cache = worker(url, timeout=0.3, on_outage=on_outage)
            call(lambda: cache.save_return(a_return("job", f"minion{number}")))
            call(lambda: reader.returns("job"))
        # Each try is a new connection: the first, and each second a probe by a write and a read.
        assert 1 <= relay.connections <= 3 + 2 * (time.monotonic() - start)


def test_reads_work_as_soon_as_a_stopped_server_is_back(redis, worker):
    cache = worker(redis.fresh_url())
    ping(cache, "job", answering=["a"])
    redis.daemon.stop()
    cache.save_return(a_return("job", "b"))
    redis.daemon.start()
    answer = cache.returns("job")
    assert len(answer) == 2 and not answer.partial


def test_the_spool_outlives_a_master_that_is_killed(redis, worker):
    url = redis.fresh_url()
    redis.daemon.stop()

    def work():
        ping(worker(url), "job")
        os.kill(os.getpid(), signal.SIGKILL)

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    redis.daemon.start()
    drain_fully(worker(url))
    assert stored(url, "job") == ["a", "b"]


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


def test_a_store_that_is_merely_slow_comes_back(redis, worker, logged):
    with Relay(redis.port, delay=0.3) as relay:
        url = redis.fresh_url()
        cache = worker(relay.relayed(url), timeout=2)
        redis.daemon.stop()
        cache.save_return(a_return("job", "a"))
        redis.daemon.start()

        def recovered():
            cache.save_return(a_return("job", "b"))
            return logged("outage over") and stored(url, "job") == ["a", "b"]

        wait_until(recovered, "a probe")


def test_reading_changes_nothing(redis, worker, tmp_path):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    url = redis.fresh_url()
    redis.daemon.stop()
    with pytest.raises(jobcache.UnavailableError):
        worker(url).jobs()
    assert files() == {}
    ping(worker(url), "job")
    redis.daemon.start()
    before, reader = files(), worker(url, read_only=True)
    for cache in (reader, worker(url)):
        assert cache.status("job")[0]["exit_status"] == 0 and len(cache.jobs()) == 1
        assert cache.latest() and cache.stats()
    for write in (reader.new_jid, reader.drain, lambda: ping(reader, "other")):
        with pytest.raises(jobcache.InvalidError, match="read-only"):
            write()
    assert files() == before and stored(url, "job") == []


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


def test_a_spool_that_cannot_be_written_is_an_error_with_both_causes(redis, worker, tmp_path):
    (tmp_path / "jobcache-spool").write_text("in the way")
    redis.daemon.stop()
    with pytest.raises(jobcache.UnavailableError, match="refused.*jobcache-spool.*Not a directory"):
        ping(worker(redis.fresh_url()), "job")


def test_on_outage_fail_refuses_and_keeps_nothing(server, worker):
    url = server.fresh_url()
    cache = worker(url, on_outage="fail")
    server.daemon.stop()
    for write in (cache.new_jid, lambda: ping(cache, "job")):
        with pytest.raises(jobcache.UnavailableError, match="Connection refused"):
            write()
    server.daemon.start()
    ping(cache, "after")
    assert cache.drain()["drained"] == 0
    assert [row["jid"] for row in cache.jobs()] == ["after"]


def test_all_workers_together_log_one_line_at_the_start_and_one_at_the_end(server, worker, logged):
    url = server.fresh_url()
    workers = [worker(url) for _ in range(3)]
    server.daemon.stop()
    for number, cache in enumerate(workers * 3):
        ping(cache, f"job{number}")
        with pytest.raises(jobcache.UnavailableError):
            cache.drain()
    (start,) = logged()
    assert start.startswith(f"outage: {url}") and "Connection refused" in start
    server.daemon.start()
    for cache in workers:
        drain_fully(cache)
        ping(cache, "after")
    assert logged() == [start, f"outage over: {url} answers again"]


def test_a_wrong_password_is_named_and_never_shown(server, worker, tmp_path, logged):
    url = server.fresh_url()
    if isinstance(server, Postgres):
        server.sql(url, "CREATE ROLE salt SUPERUSER LOGIN PASSWORD 'correct-horse'")
    else:
        server.command("ACL", "SETUSER", "salt", "on", ">correct-horse", "~*", "+@all")
    scheme, place = url.split("://")[0], url[url.index("127.0.0.1"):]
    wrong, right = (f"{scheme}://salt:{word}@{place}" for word in ("hunter2", "correct-horse"))

    cache = worker(wrong)
    ping(cache, "job")
    with pytest.raises(jobcache.UnavailableError, match="wrong password") as raised:
        cache.returns("other")
    done = command("--url", wrong, "jobs")
    assert done.returncode == 5 and "wrong password" in done.stderr
    assert "wrong password" in logged("outage: ")[0]
    files = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert "hunter2" not in repr([logged(), raised.value, done.stderr, cache.stats(), files])

    drain_fully(worker(right))
    assert stored(url, "job") == ["a", "b"]
