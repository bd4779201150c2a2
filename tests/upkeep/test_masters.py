"""Expiry beside a master that is cut off, and beside a clock that is wrong."""

import time

import pytest

import jobcache
from support.stories import NOON, iso

MINUTE, HOUR, DAY = 60, 3600, 86400
YEAR = 365 * DAY
STARTER_RULES = [
    {"origin": "foreign", "keep": "5m"},
    {"function": ["test.ping", "saltutil.find_job"], "keep": "5m"},
    {"function": "state.*", "outcome": "failed", "keep": "30d"},
]


@pytest.fixture
def pair(site, url):
    """Two masters of one store that have both run upkeep."""
    one, two = (site(url, id=name, rules=STARTER_RULES) for name in ("one", "two"))
    one.run("earlier", {"a": True}, fun="cmd.run")
    one.after(0)
    two.after(0)
    return one, two


def test_a_job_is_not_foreign_while_a_cut_off_master_may_hold_its_publish(pair, dead_url):
    one, two = pair
    cut_off = jobcache.Cache.from_config(one.opts | {"jobcache.url": dead_url}, clock=lambda: NOON)
    cut_off.save_load("job", {"fun": "state.apply", "tgt": "*"}, ["a", "b"])
    two.answer("job", "a", retcode=2, fun="state.apply")
    two.answer("stranger", "a", fun="cmd.run")
    assert two.after(7 * MINUTE) == {"earlier", "job", "stranger"}

    one.now = two.now
    one.after(0)
    assert two.after(6 * MINUTE) == {"earlier", "job"}
    (status,) = two.cache.status("job")
    assert (status["failed"], status["missing"]) == (["a"], ["b"])


def test_a_master_that_is_gone_is_named_and_can_be_forgotten(pair, caplog):
    _, two = pair
    two.answer("stranger", "a", fun="cmd.run")
    assert "stranger" in two.after(4 * HOUR)
    assert "master 'one' was last heard of" in caplog.text
    with pytest.raises(jobcache.InvalidError, match="knows no master 'uno'"):
        two.cache.expire(forget_master="uno")
    two.cache.expire(forget_master="one")
    two.answer("another", "a", fun="cmd.run")
    assert two.after(6 * MINUTE) == {"earlier"}


@pytest.mark.parametrize("jump", [2 * HOUR, 14 * HOUR, 23 * HOUR, YEAR])
@pytest.mark.parametrize("knows", ["its last round", "its note"])
def test_a_jump_of_the_clock_makes_no_job_older(site, knows, jump, caplog):
    master = site()
    for hour in range(6):
        master.run(f"hour {hour}", {"a": True})
        before = master.after(HOUR)
    master.after(MINUTE)
    if knows == "its note":
        master = site(master.url, now=master.now)
    master.now += jump
    assert master.after(0) == before
    assert "really passed" in caplog.text and iso(master.now) in caplog.text
    master.run("afterwards", {"a": True})

    restarted = site(master.url, now=master.now)
    restarted.after(MINUTE)
    assert restarted.after(21 * HOUR) == {"hour 4", "hour 5", "afterwards"}
    assert restarted.after(3 * HOUR) == set()


def test_the_systems_clock_is_checked_against_the_uptime(site):
    before = site(now=time.time() - 50 * MINUTE, keep_jobs_seconds=10 * MINUTE)
    before.run("job", {"a": True})
    before.cache.upkeep()
    assert jobcache.Cache.from_config(before.opts).upkeep()["finished"]
    assert before.jids() == {"job"}


def test_a_first_upkeep_does_not_count_the_time_for_which_the_store_lay_idle(site, caplog):
    master = site()
    master.run("job", {"a": True})
    master.now += YEAR
    master.run("dated wrongly", {"a": True})
    assert "job" in master.after(23 * HOUR)
    assert not [line for line in caplog.records if line.levelname != "INFO"]
    assert master.after(2 * HOUR) == set()


def test_a_date_in_the_future_counts_from_when_upkeep_first_saw_it(site, url):
    master, wrong = site(url), site(url, now=NOON + 50 * YEAR, id="wrong")
    master.run("one late return", {"a": True})
    wrong.answer("one late return", "b")
    wrong.run("all of it", {"a": True})
    wrong.run("written again", {"a": True})
    wrong.cache.save_events([{"tag": "beacon", "data": {}}])
    assert len(master.after(23 * HOUR)) == 3 and master.cache.stats()["events"] == 1
    assert master.command("verify").returncode == 0
    wrong.now += 1
    wrong.answer("written again", "b")
    assert "all of it" not in master.after(2 * HOUR) and master.cache.stats()["events"] == 0
    assert "written again" in master.jids()
    assert master.after(DAY + HOUR) == set()


def test_a_master_whose_last_note_is_dated_in_the_future_is_forgotten_too(site):
    master = site()
    master.run("job", {"a": True})
    site(master.url, now=NOON + YEAR, id="gone").after(0)
    master.after(31 * DAY)
    with pytest.raises(jobcache.InvalidError, match="knows no master"):
        master.cache.expire(forget_master="gone")


def test_upkeep_goes_on_where_the_last_process_stopped(site):
    master = site(rules=[{"function": "test.*", "keep": "1h"}])
    for number in range(30):
        master.run(f"a{number:02}", {"a": ""}, "cmd.run")
    master.run("z", {"a": True})
    master.now += 3000
    master.cache.upkeep()
    master.now += 3000
    for _ in range(40):
        if site(master.url, now=master.now, **master.settings).cache.upkeep(budget=0)["finished"]:
            break
    assert len(master.jids()) == 30


def test_a_program_that_runs_upkeep_once_a_day_still_expires(site):
    first = site()
    first.run("job", {"a": True})
    for day in range(4):
        site(first.url, now=NOON + day * (DAY + MINUTE)).cache.upkeep()
    assert first.jids() == set()


def test_expire_by_hand_acts_after_a_jump(site):
    master = site()
    master.run("job", {"a": True})
    master.now += YEAR
    assert master.after(0) == {"job"}
    master.cache.expire()
    assert master.jids() == set()


def test_expiry_goes_by_the_slowest_clock_among_the_live_masters(site, caplog):
    ahead = site(id="ahead", keep_jobs_seconds=2 * HOUR)
    right = site(ahead.url, id="right", keep_jobs_seconds=7 * DAY)
    ahead.now += 14 * HOUR
    for hour in range(8):
        right.run(f"hour {hour}", {"a": True})
        right.after(HOUR)
        assert f"hour {hour}" in ahead.after(HOUR)
    assert "master 'right' has stopped, or its clock is behind" in caplog.text


def test_a_corrected_master_draws_todays_jids_again(site):
    master = site(now=NOON + YEAR)
    assert master.cache.new_jid().startswith("2027")
    master.now = NOON
    assert master.cache.new_jid().startswith("20260101")
