"""Mirrors get a copy of each write, and their troubles stay theirs."""

import json

import pytest
from support.relay import Relay
from support.steady import SteadyWriter, drain_fully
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
    assert jobcache.Cache(url, timeout=30).jobs() == [], "a worker wrote to the mirror"
    drain_fully(cache)
    assert picture(url) == picture(primary)
    assert picture(url)[0][0]["conflicting"] == ["a"]


def test_a_sink_is_told_each_thing_once(worker, fresh_url, tmp_path):
    cache = worker(fresh_url("file"), mirrors=[f"jsonl://{tmp_path}/out.jsonl"])
    run_a_job(cache)
    cache.set_nocache("secret")
    cache.save_return(a_return("secret", "c"))
    cache.save_events([{"tag": "salt/auth", "data": {"id": "a"}}])
    drain_fully(cache)
    expected = [("load", None), ("return", "a"), ("return", "b"), ("event", None)]
    assert lines_in(tmp_path / "out.jsonl") == expected


def test_a_broken_sink_catches_up(worker, fresh_url, tmp_path, logged):
    (tmp_path / "logs").write_text("in the way")
    cache = worker(fresh_url("file"), mirrors=[f"jsonl://{tmp_path}/logs/out.jsonl"])
    run_a_job(cache)
    assert not cache.drain(0.1)["finished"]
    assert len(logged("mirror outage: ")) == 1 and not cache.returns("job").partial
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


def test_no_write_reaches_for_a_mirror_and_a_frozen_one_starves_no_other(redis, worker, fresh_url):
    with Relay(redis.port) as relay:
        frozen, healthy = relay.relayed(redis.fresh_url()), fresh_url("sqlite")
        primary = fresh_url("file")
        cache = worker(primary, mirrors=[frozen, healthy], timeout=0.3)
        redis.daemon.freeze()
        run_a_job(cache)
        assert relay.connections == 0
        assert not cache.drain(0.1)["finished"] and picture(healthy) == picture(primary)
        redis.daemon.thaw()
        drain_fully(cache)
        assert picture(frozen) == picture(primary)


def test_mirrors_are_written_while_the_store_is_down(redis, worker, fresh_url):
    primary, mirror = redis.fresh_url(), fresh_url("file")
    cache = worker(primary, mirrors=[mirror])
    redis.daemon.stop()
    run_a_job(cache)
    with pytest.raises(jobcache.UnavailableError):
        cache.drain()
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
    assert len(cache.returns("job")) == 2 and not cache.drain()["finished"]
    (line,) = logged()
    assert line.startswith("mirror outage: ") and cause in line and "hunter2" not in line
    assert [spool["facts"] for spool in cache.stats()["spools"]] == [0, 4]


def test_an_item_that_is_no_url_does_not_stop_the_other_mirrors(tmp_path, fresh_url, logged):
    mirror = fresh_url("file")
    opts = {"cachedir": str(tmp_path), "jobcache.mirrors": ["/var/log/jobs.jsonl", mirror]}
    with jobcache.Cache.from_config(opts, lenient=True) as cache:
        run_a_job(cache)
        drain_fully(cache)
    assert len(picture(mirror)[1]) == 2
    (line,) = logged()
    assert "jobcache.mirrors" in line and "a list of URLs" in line


def test_a_mirror_with_a_full_spool_misses_writes_and_says_so_once(worker, fresh_url, logged):
    mirrors = ["nosuch://x"]
    cache = worker(fresh_url("file"), mirrors=mirrors, spool_max_size=1)
    run_a_job(cache)
    assert len(cache.returns("job")) == 2
    (line,) = logged("a mirror is missing writes")
    assert "jobcache.spool_max_size" in line
