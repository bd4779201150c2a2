"""What a master does while its store is down."""

import multiprocessing
import os
import signal
import time

import pytest
from support.command import jobcache as command
from support.daemon import wait_until
from support.postgres import Postgres
from support.relay import Relay
from support.spooling import config_of, ping, stored
from support.steady import drain_fully
from support.stories import a_return

import jobcache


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
