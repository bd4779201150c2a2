"""What the PostgreSQL backend makes of a server that refuses, and what it asks of one."""

import os

import pytest
from support.daemon import wait_until
from support.postgres import as_user
from support.relay import Relay
from support.stories import Master, a_return

import jobcache


def before_each_fact(server, url, statement):
    server.sql(
        url,
        "CREATE OR REPLACE FUNCTION public.hinder() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN {statement}; RETURN NEW; END $$; CREATE OR REPLACE TRIGGER hinder BEFORE INSERT "
        "ON jobcache.stored_facts FOR EACH ROW EXECUTE FUNCTION public.hinder()",
    )


def test_an_error_that_proves_nothing_about_the_fact_is_an_outage(server, url):
    master = Master(url, timeout=30)
    master.answer("job", "a")
    # A transaction's timeout, the wraparound stop, a sequence that a restore left behind or that
    # has run out, the error by which a put starts again, and one that does not exist yet.
    for state in ("25P04", "54000", "23505", "2200H", "22P02", "ZZ999"):
        before_each_fact(server, url, f"RAISE 'no' USING ERRCODE = '{state}'")
        with pytest.raises(jobcache.UnavailableError, match=state):
            master.answer("job", "b")
    before_each_fact(server, url, "NULL")
    master.answer("job", "b")
    assert len(master.cache.returns("job")) == 2


def test_a_return_that_outlasts_statement_timeout_leaves_nothing_and_spoils_nothing(server, url):
    master = Master(url + "?options=-cstatement_timeout%3D1500", timeout=30)
    master.answer("job", "a")
    before_each_fact(server, url, "PERFORM pg_sleep(60) WHERE length(NEW.payload) > 1e6")
    with pytest.raises(jobcache.UnavailableError, match="statement timeout"):
        master.answer("other", "huge", os.urandom(2_000_000))
    master.answer("job", "b")
    assert server.sql(url, "SELECT jid, returned FROM jobcache.jobs") == "job|2"
    assert [job["jid"] for job in master.cache.jobs()] == ["job"]


def test_a_write_of_many_jobs_is_sent_whole_before_any_reply_is_awaited(server, url):
    with Relay(server.port) as relay:
        cache = jobcache.Cache(relay.relayed(url), timeout=1)
        cache.save_return(a_return("first", "a"))
        relay.deaf = True
        with pytest.raises(jobcache.UnavailableError, match="did not answer"):
            cache.save_returns(a_return(f"job{number}", "a") for number in range(500))
        count = "SELECT count(*) FROM jobcache.returns"
        wait_until(lambda: server.sql(url, count) == "501", "every transaction", seconds=20)


def test_reading_needs_no_right_but_select(server, url, role):
    Master(url, timeout=30).run("job", {"a": True})
    server.sql(
        url,
        f"GRANT USAGE ON SCHEMA jobcache TO {role}; "
        f"GRANT SELECT ON ALL TABLES IN SCHEMA jobcache TO {role}; "
        f"ALTER ROLE {role} SET default_transaction_read_only = on",
    )
    twice = as_user(url, f"{role}:sesame").replace("/store", f",127.0.0.1:{server.port}/store")
    cache = jobcache.Cache(twice, timeout=30, read_only=True)
    assert cache.status("job")[0]["state"] == "succeeded"
    assert len(cache.latest()) == len(cache.jobs()) == cache.stats()["returns"] == 1
