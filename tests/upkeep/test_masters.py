"""Expiry beside a master that is cut off, and beside a clock that is wrong."""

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


@pytest.mark.parametrize("knows", ["its last round", "its note", "only the jobs"])
def test_expiry_holds_off_after_a_jump_of_the_clock(site, knows, caplog):
    master = site()
    master.run("job", {"a": True})
    if knows != "only the jobs":
        master.after(0)
    if knows != "its last round":
        master = site(master.url)
    master.now += YEAR
    master.run("dated wrongly", {"a": True})
    assert "job" in master.after(0)
    assert "automatic expiry waits" in caplog.text and iso(master.now) in caplog.text

    restarted = site(master.url, now=master.now)
    assert "job" in restarted.after(11 * HOUR)
    assert "job" not in restarted.after(2 * HOUR)


def test_a_program_that_runs_upkeep_once_a_day_still_expires(site):
    first = site()
    first.run("job", {"a": True})
    for day in range(3):
        site(first.url, now=NOON + day * (DAY + MINUTE)).cache.upkeep()
    assert first.jids() == set()


def test_expire_by_hand_acts_after_a_jump(site):
    master = site()
    master.run("job", {"a": True})
    master.now += YEAR
    assert master.after(0) == {"job"}
    master.cache.expire()
    assert master.jids() == set()


def test_expiry_holds_off_for_as_long_as_a_live_master_disagrees_about_the_day(site, caplog):
    ahead = site(id="ahead")
    right = site(ahead.url, id="right", keep_jobs_seconds=7 * DAY)
    right.run("job", {"a": True})
    ahead.now += YEAR
    for _ in range(8):
        assert right.after(6 * HOUR) == ahead.after(6 * HOUR) == {"job"}
    assert "the clock of master 'right' is over a day behind" in caplog.text


def test_a_corrected_master_draws_todays_jids_again(site):
    master = site(now=NOON + YEAR)
    assert master.cache.new_jid().startswith("2027")
    master.now = NOON
    assert master.cache.new_jid().startswith("20260101")
