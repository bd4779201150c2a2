"""Mirrors get a copy of each write, and their troubles stay theirs."""

import json
import time

import pytest
from support.daemon import wait_until
from support.relay import Relay
from support.steady import GRACE, SteadyWriter, drain_fully
from support.stories import a_return

import jobcache

PING = {"fun": "test.ping", "arg": [], "tgt": "*", "user": "root"}


def run_a_job(cache, jid="job"):
    cache.save_load(jid, PING | {"jid": jid}, ["a", "b", "dead"])
    cache.save_returns([a_return(jid, "a"), a_return(jid, "b", retcode=1)])
    cache.save_return(a_return(jid, "a"))


def picture(url, jid="job"):
    with jobcache.Cache(url, timeout=30) as cache:
        return [cache.status(jid), cache.returns(jid), cache.jobs(), cache.events()]


def lines_in(path):
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    return [(line["kind"], line.get("minion")) for line in lines]


def test_a_mirror_that_is_a_store_gives_the_same_answers(url, worker, fresh_url):
    primary = fresh_url("file")
    cache = worker(primary, mirrors=[url])
    run_a_job(cache)
    cache.save_return(a_return("job", "a", value="another"))
    cache.save_events([{"tag": "salt/auth", "data": {"id": "a"}}])
    assert picture(url) == picture(primary)
    assert picture(url)[0][0]["conflicting"] == ["a"]


def test_a_sink_is_told_each_thing_once(worker, fresh_url, tmp_path):
    cache = worker(fresh_url("file"), mirrors=[f"jsonl://{tmp_path}/out.jsonl"])
    run_a_job(cache)
    cache.set_nocache("secret")
    cache.save_return(a_return("secret", "c"))
    cache.save_events([{"tag": "salt/auth", "data": {"id": "a"}}])
    expected = [("load", None), ("return", "a"), ("return", "b"), ("event", None)]
    assert lines_in(tmp_path / "out.jsonl") == expected


def test_a_broken_sink_catches_up(worker, fresh_url, tmp_path, logged):
    (tmp_path / "logs").write_text("in the way")
    cache = worker(fresh_url("file"), mirrors=[f"jsonl://{tmp_path}/logs/out.jsonl"])
    run_a_job(cache)
    assert len(logged("mirror outage: ")) == 1 and not cache.returns("job").partial
    assert not cache.drain(0.1)["finished"]
    (tmp_path / "logs").unlink()
    (tmp_path / "logs").mkdir()
    drain_fully(cache)
    expected = [("load", None), ("return", "a"), ("return", "b")]
    assert lines_in(tmp_path / "logs/out.jsonl") == expected
    assert len(logged("outage over: ")) == 1


@pytest.mark.parametrize("harm, cure", [("kill", "start"), ("freeze", "thaw")], ids=lambda n: n)
def test_a_mirror_catches_up_under_steady_writes(redis, fresh_url, tmp_path, harm, cure):
    mirror = redis.fresh_url()
    with SteadyWriter(fresh_url("file"), tmp_path, mirrors=[mirror]) as master:
        getattr(redis.daemon, harm)()
        master.advance()
        getattr(redis.daemon, cure)()
        master.advance()
    master.verify()
    master.verify(mirror)


def test_frozen_mirrors_share_one_deadline_and_are_not_waited_for_again(redis, worker, fresh_url):
    with Relay(redis.port) as relay:
        frozen = [relay.relayed(redis.fresh_url()) for _ in range(5)]
        healthy = fresh_url("sqlite")
        primary = fresh_url("file")
        cache = worker(primary, mirrors=[*frozen, healthy], timeout=0.3)
        redis.daemon.freeze()
        start = time.monotonic()
        cache.save_return(a_return("job", "first"))
        assert time.monotonic() - start < 0.3 + GRACE
        wait_until(lambda: relay.connections, "the relay to count")
        assert relay.connections == 1
        for number in range(30):
            cache.save_return(a_return("job", f"minion{number}"))
        assert relay.connections <= len(frozen) * (1 + time.monotonic() - start)
        redis.daemon.thaw()
        drain_fully(cache)
        assert all(picture(mirror) == picture(primary) for mirror in [*frozen, healthy])


def test_mirrors_are_written_while_the_store_is_down(redis, worker, fresh_url):
    primary, mirror = redis.fresh_url(), fresh_url("file")
    cache = worker(primary, mirrors=[mirror])
    redis.daemon.stop()
    run_a_job(cache)
    copy = picture(mirror)
    redis.daemon.start()
    drain_fully(cache)
    assert picture(primary) == copy == picture(mirror)


@pytest.mark.parametrize(
    "mirror, cause", [("nosuch://x", "nosuch"), ("redis://:hunter2@127.0.0.1:1?hue=red", "hue")]
)
def test_a_mirror_that_can_never_work_fails_no_write(worker, fresh_url, logged, mirror, cause):
    cache = worker(fresh_url("file"), mirrors=[mirror], on_outage="fail")
    run_a_job(cache)
    assert len(cache.returns("job")) == 2
    (line,) = logged()
    assert line.startswith("mirror outage: ") and cause in line and "hunter2" not in line
    assert [spool["facts"] for spool in cache.stats()["spools"]] == [0, 4]


def test_an_item_that_is_no_url_does_not_stop_the_other_mirrors(tmp_path, fresh_url, logged):
    mirror = fresh_url("file")
    opts = {"cachedir": str(tmp_path), "jobcache.mirrors": ["/var/log/jobs.jsonl", mirror]}
    with jobcache.Cache.from_config(opts, lenient=True) as cache:
        run_a_job(cache)
    assert len(picture(mirror)[1]) == 2
    (line,) = logged()
    assert "jobcache.mirrors" in line and "a list of URLs" in line


def test_a_mirror_with_a_full_spool_misses_writes_and_says_so_once(worker, fresh_url, logged):
    mirrors = ["nosuch://x", fresh_url("file")]
    cache = worker(fresh_url("file"), mirrors=mirrors, spool_max_size=1)
    run_a_job(cache)
    assert len(cache.returns("job")) == 2
    (line,) = logged("a mirror is missing writes")
    assert "jobcache.spool_max_size" in line
