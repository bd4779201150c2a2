"""What a master's upkeep does besides following the rules, and what it does when things fail."""

import contextlib
import json
import logging
import sqlite3
import time

import pytest

import jobcache
from support.redis import Redis
from support.replay import load_returner
from support.stories import a_return, objects

MINUTE, HOUR, DAY = 60, 3600, 86400

MISTAKES = [
    ({"rules": [{"keep": "5m"}, {"funtion": "test.*", "keep": "5m"}]}, "rule 2", "'funtion'"),
    ({"rules": [{"function": "test.*", "keep": "5 fortnights"}]}, "'keep'", "5 fortnights"),
    ({"rules": [{"keep": -1}]}, "'keep'", "-1"),
    ({"rules": [{"keep": True}]}, "'keep'", "true"),
    ({"rules": [{"keep": None}]}, "'keep'", "rule 1"),
    ({"rules": [{"function": [], "keep": 1}]}, "'function'", "rule 1"),
    ({"rules": [{"function": None, "keep": 1}]}, "'function'", "rule 1"),
    ({"rules": [{"origin": "elsewhere", "keep": 1}]}, "'origin'", "elsewhere"),
    ({"rules": [{"outcome": "bad", "keep": 1}]}, "'outcome'", "bad"),
    ({"rules": [{"store": "nothing"}]}, "'store'", "nothing"),
    ({"rules": [{"origin": "foreign", "store": "outcome"}]}, "'store'", "rule 1"),
    ({"rules": [{"function": "test.*"}]}, "sets nothing", "rule 1"),
    ({"rules": {"keep": 1}}, "jobcache.rules", "a list"),
    ({"max_size": "10 gallons"}, "jobcache.max_size", "10 gallons"),
    ({"max_size": -5}, "jobcache.max_size", "-5"),
    ({"max_sise": "1G"}, "max_sise", "max_size"),
    ({"abandon_after": "soon"}, "jobcache.abandon_after", "soon"),
    ({"keep_events": "1y2"}, "jobcache.keep_events", "1y2"),
]


@pytest.mark.parametrize("mistake, where, what", MISTAKES, ids=str)
def test_a_mistake_is_named_and_neither_erases_nor_loses(site, caplog, mistake, where, what):
    master = site()
    master.run("long overdue", {"a": True})
    with pytest.raises(jobcache.InvalidError) as refusal:
        jobcache.Cache(master.url, **mistake)
    assert where in str(refusal.value) and what in str(refusal.value)

    returner = load_returner(master.url, keep_jobs_seconds=1, jobcache=mistake)
    returner.returner(a_return("new", "a", "value"))
    returner.clean_old_jobs()
    assert master.jids() == {"long overdue", "new"}
    kept = "only the outcome" if where == "'store'" else "value"  # Privacy fails closed.
    assert kept in returner.get_jid("new")["a"]["return"]
    assert "nothing expires" in caplog.text and what in caplog.text

    config = {"jobcache": {"url": master.url} | mistake}
    (master.folder / "master").write_text(json.dumps(config))
    done = master.command("expire", "--keep=1s")
    assert (done.returncode, master.jids()) == (2, {"long overdue", "new"})


def test_the_digests_are_kept_while_a_mistake_stops_expiry(site, tmp_path):
    master = site(f"sqlite://{tmp_path}/jobs.db")
    master.run("j", {"a": True})
    assert not jobcache.Cache(master.url).upkeep()["finished"]
    with contextlib.closing(sqlite3.connect(tmp_path / "jobs.db")) as database:
        assert database.execute("SELECT 1 FROM facts WHERE kind = 20").fetchall()


def test_without_a_known_retention_nothing_is_assumed(site):
    master = site()
    master.run("j", {"a": True})
    with pytest.raises(jobcache.InvalidError, match="keep_jobs_seconds"):
        jobcache.Cache(master.url).expire()
    assert not jobcache.Cache(master.url).upkeep()["finished"]
    assert master.jids() == {"j"}


def test_clean_old_jobs_logs_and_never_raises_whatever_is_wrong(tmp_path, dead_url, caplog):
    caplog.set_level(logging.INFO)
    (tmp_path / "no database").write_text("x" * 9999)
    urls = [dead_url, "no URL", "nowhere://x", f"sqlite://{tmp_path}/no database"]
    for url in [*urls, f"file://{tmp_path}/no database/jobs", 7]:
        caplog.clear()
        returner = load_returner(url, keep_jobs_seconds=1, cachedir=str(tmp_path))
        assert returner.clean_old_jobs() is None
        assert caplog.text, url


def test_upkeep_makes_no_store_where_none_is(site, url):
    assert site(url, max_size=1).cache.upkeep()["finished"]
    assert site(url).command("jobs").returncode != 0


def test_a_round_with_nothing_due_costs_the_same_however_many_jobs_are_stored(site):
    settings = {"max_size": "4MiB", "rules": [{"function": "test.*", "keep": "5m"}]}
    with Redis() as server:

        def commands_of_a_round(jobs):
            master = site(server.fresh_url(), **settings)
            master.cache.save_returns(a_return(f"j{n}", "a", fun="cmd.run") for n in range(jobs))
            assert len(master.after(HOUR)) == jobs
            master.now += MINUTE
            server.command("CONFIG", "RESETSTAT")
            master.cache.upkeep()
            return int(server.info("stats")["total_commands_processed"])

        assert commands_of_a_round(1000) == commands_of_a_round(3000) < 300


def test_a_backlog_is_worked_off_over_several_rounds(site, url):
    master = site(url)
    master.cache.save_returns(a_return(f"j{number}", "a") for number in range(40))
    master.after(DAY - 1)
    master.now += 2
    left = [40]
    while not master.cache.upkeep(budget=0)["finished"] and len(left) < 200:
        left.append(len(master.jids()))
    assert left[1] > 0 and master.jids() == set()


def test_a_job_that_is_written_to_while_it_is_being_erased_stays_whole(site, url):
    master = site(url)
    master.cache.save_returns(a_return(f"j{number:03}", "a") for number in range(260))
    master.now += 2 * DAY
    # The first rows come when the first batch has gone, and the last jobs are judged already.
    master.cache.stream("expire", lambda row: master.answer("j256", "b"))
    assert [row["minion"] for row in master.cache.returns("j256")] == ["a", "b"]
    assert master.jids() == {"j256"}


def test_a_job_with_writes_in_the_spool_is_left_until_they_are_drained(site):
    with Redis(durable=True) as server:
        master = site(server.fresh_url())
        master.publish("j", ["a"])
        server.daemon.kill()
        master.now += 2 * DAY
        master.answer("j", "a")
        server.daemon.start()
        assert master.cache.expire()[-1]["jobs"] == 0
        assert master.cache.drain()["finished"] and master.after(MINUTE) == {"j"}
        assert master.cache.status("j")[0]["state"] == "succeeded"


def test_masters_that_differ_in_policy_are_warned_about_in_the_log_and_by_stats(site, url, caplog):
    now = time.time()
    rules = [{"function": "test.*", "keep": "5m"}]
    first, same = site(url, now=now, rules=rules), site(url, now=now, id="same", rules=rules)
    first.run("j", {"a": ""}, "cmd.run")
    first.after(0), same.after(0), first.after(0)
    assert not first.cache.stats()["policies_differ"] and "policy" not in caplog.text

    site(url, now=now, id="odd", keep_jobs_seconds=2 * DAY).after(0)
    assert "retention policy with master1, same" in caplog.text
    first.after(MINUTE), first.after(MINUTE)
    assert caplog.text.count("retention policy with odd") == 1
    assert "not a retention policy" in first.command("stats").stdout
    assert "jobcache_policies_differ 1\n" in first.command("stats", "--out=prometheus").stdout
    (stats,) = objects(first.command("stats", "--out=json").stdout)
    assert stats["policies"]["master1"]["rules"] == [{"function": ["test.*"], "keep": 300}]
    assert stats["policies"]["odd"]["keep"] == 2 * DAY

    first.after(3 * HOUR)  # The others have been retired.
    assert list(first.cache.stats()["policies"]) == ["master1"]


def test_a_policy_that_is_mended_ends_the_warning_at_once(site):
    first = site()
    first.run("j", {"a": True})
    first.after(0), site(first.url, id="other", max_size="1G").after(0)
    assert first.cache.stats()["policies_differ"]
    site(first.url, id="other").after(0)
    assert not first.cache.stats()["policies_differ"]


def test_past_max_size_the_oldest_finished_jobs_go_and_the_log_says_so(site, url, caplog):
    master = site(url, max_size="20KiB", rules=[{"function": "*", "keep": "forever"}])
    master.publish("unfinished", ["a"])
    jids = [f"j{number:02}" for number in range(60)]
    for jid in jids:
        master.now += 1
        master.run(jid, {"a": True, "b": True})
        if jid == "j10":
            assert len(master.after(0)) == 12 and not caplog.text
    other = site(url, now=master.now, id="master2", max_size="20KiB")
    doomed = other.cache.expire(dry_run=True)[:-1]
    left = master.after(MINUTE)
    gone = 61 - len(left)
    assert left == {"unfinished", *jids[gone:]}
    assert [(row["jid"], row["reason"]) for row in doomed] == [(j, "max_size") for j in jids[:gone]]
    assert 19 * 1024 < master.cache.stats()["size"] <= 20 * 1024
    assert f"over max_size (20.0 KiB): dropped the {gone} oldest finished jobs" in caplog.text
    assert other.after(MINUTE) == left


def test_max_size_never_drops_an_unfinished_job_and_says_why_it_is_exceeded(site, caplog):
    master = site(max_size=100)
    master.publish("j", ["a"])
    assert master.after(MINUTE) == {"j"}
    assert "unfinished jobs are never dropped" in caplog.text
    assert master.after(HOUR) == set()
