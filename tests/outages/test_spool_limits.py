"""A spool that fills up, and one whose shipper is stopped."""

import fcntl
import json
import random
import shutil
import struct
import time

import pytest
from support.command import jobcache as command
from support.steady import drain_fully
from support.stories import a_return

import jobcache


def test_the_default_cap_follows_the_free_disk(worker, fresh_url, tmp_path):
    store, mirror = worker(fresh_url("file"), mirrors=["nosuch://x"]).stats()["spools"]
    free = shutil.disk_usage(tmp_path).free
    assert (store["cap"], mirror["cap"]) == pytest.approx((free / 2, free / 4), rel=0.2)


def test_near_its_cap_a_spool_keeps_outcomes_and_says_so_before_it_refuses(
    redis, worker, tmp_path, logged
):
    url = redis.fresh_url()
    cache = worker(url, spool_max_size="200KB")
    for outages, jid in enumerate(["first outage", "second outage"], 1):
        redis.daemon.stop()
        kept = []
        with pytest.raises(jobcache.UnavailableError, match="refused.*jobcache.spool_max_size"):
            for number in range(1000):
                value = random.Random(number).randbytes(10_000)
                cache.save_return(a_return(jid, f"minion{number:03}", value, retcode=number % 2))
                kept.append(f"minion{number:03}")
        whole = sum(isinstance(row["return"], bytes) for row in cache.returns(jid))
        assert 10 < whole <= 16 and len(kept) > 150
        assert cache.stats()["spools"][0]["outcomes_only"] == len(kept) - whole
        assert len(logged("only the outcomes of returns are kept")) == outages
        config = {"cachedir": str(tmp_path), "jobcache.url": url}
        (tmp_path / "master").write_text(json.dumps(config))
        for asked in ("doctor", "stats"):
            said = " ".join(command("-c", tmp_path, asked).stdout.split())
            assert "returns kept only their outcome" in said

        redis.daemon.start()
        drain_fully(cache)
        (status,) = jobcache.Cache(url, timeout=30).status(jid)
        assert (status["succeeded"], status["failed"]) == (kept[::2], kept[1::2])
        assert "the spool was nearly full" in cache.returns(jid, kept[-1])[0]["return"]


@pytest.mark.parametrize("byte", [0, 1], ids=["writer", "shipper"])
def test_what_a_stopped_process_holds_is_shipped_once_its_lease_has_run_out(
    redis, worker, tmp_path, byte
):
    url = redis.fresh_url()
    cache, peer = worker(url), jobcache.Cache(url, timeout=30)
    redis.daemon.stop()
    cache.save_return(a_return("job", "a"))
    redis.daemon.start()
    (path,) = (tmp_path / "jobcache-spool/store/queue").iterdir()
    with path.open("r+b", buffering=0) as held:
        fcntl.fcntl(held, fcntl.F_OFD_SETLK, struct.pack("hhqqi", fcntl.F_WRLCK, 0, byte, 1, 0))
        assert not cache.drain(0)["finished"] and peer.jobs() == []

        cache = worker(url, timeout=1)  # Its lease is 10 s, which the file now says are over.
        held.seek(1024)
        held.write(struct.pack("q", int((time.monotonic() - 11) * 1e6)))
        drain_fully(cache)
        assert len(peer.returns("job")) == 1 and path.exists()
    drain_fully(cache)
    assert not path.exists() and peer.stats()["conflicts"] == 0
