"""Following the primary that the sentinels name."""

import contextlib

import pytest
from support.redis import Redis, Sentinel
from support.steady import SteadyWriter
from support.stories import a_return

import jobcache


def test_no_return_is_lost_in_a_failover_that_leaves_the_old_primary_running(tmp_path):
    with Sentinel(durable=True) as group:
        old = group.primary()
        with SteadyWriter(group.fresh_url() + "&replicas=1", tmp_path) as master:
            group.fail_over()
            master.advance()
            # As a sentinel would do, some seconds later.
            old.command("REPLICAOF", "127.0.0.1", group.primary().port)
            master.advance()
        master.verify()


def test_no_return_is_lost_when_the_primary_is_killed(tmp_path):
    with Sentinel(durable=True) as group:
        old = group.primary()
        with SteadyWriter(group.fresh_url() + "&replicas=1", tmp_path) as master:
            old.daemon.kill()
            master.advance()
            group.elect()
            master.advance()
            old.daemon.start()
            old.command("REPLICAOF", "127.0.0.1", group.primary().port)
        master.verify()


def test_one_working_sentinel_is_enough(shared_server):
    group = shared_server("sentinel")
    for sentinel in group.sentinels[:2]:
        sentinel.daemon.freeze()
    try:
        cache = jobcache.Cache(group.fresh_url(), timeout=4)
        assert cache.save_return(a_return("job", "a"))
    finally:
        for sentinel in group.sentinels[:2]:
            sentinel.daemon.thaw()


def test_sentinel_and_primary_take_the_same_password():
    with Redis("requirepass secret") as primary:
        monitor = f"sentinel monitor jobs 127.0.0.1 {primary.port} 1"
        with Redis("requirepass secret", monitor, program="redis-sentinel") as sentinel:
            url = f"redis+sentinel://:secret@{sentinel.address}/jobs/2"
            assert jobcache.Cache(url, timeout=30).save_return(a_return("job", "a"))
            assert jobcache.Cache(f"redis://:secret@{primary.address}/2", timeout=30).returns("job")
            with pytest.raises(jobcache.UnavailableError, match="wrong password"):
                jobcache.Cache(url.replace("secret", "guess"), timeout=30).new_jid()


def test_a_wrong_service_or_a_server_for_a_sentinel_is_named(shared_server):
    group = shared_server("sentinel")
    for url, cause in [
        (group.url + "typo", "knows no primary called 'jobstypo'"),
        (f"redis+sentinel://{group.servers[0].address}/jobs", "does not answer as a sentinel"),
    ]:
        with pytest.raises(jobcache.UnavailableError, match=cause):
            jobcache.Cache(url, timeout=30).new_jid()
    with pytest.raises(jobcache.InvalidError, match=r"redis\+sentinel://"):
        jobcache.Cache(group.sentinels[0].url, timeout=30).new_jid()


def test_sentinels_may_have_a_password_of_their_own_and_one_that_differs_hides_no_other():
    with Redis("requirepass secret") as primary, contextlib.ExitStack() as stack:
        monitor = f"sentinel monitor jobs 127.0.0.1 {primary.port} 1"
        odd, usual = (
            stack.enter_context(Redis(f"requirepass {word}", monitor, program="redis-sentinel"))
            for word in ("changed", "watchword")
        )
        url = "redis+sentinel://:secret@{}/jobs?sentinel_password=watchword"
        cache = jobcache.Cache(url.format(f"{odd.address},{usual.address}"), timeout=30)
        assert cache.save_return(a_return("job", "a"))
        with pytest.raises(jobcache.UnavailableError, match="wrong password") as refusal:
            jobcache.Cache(url.format(odd.address), timeout=30).returns("job")
        assert "watchword" not in str(refusal.value)
