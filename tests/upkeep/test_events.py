import subprocess
import time

import pytest

import jobcache
from support.c_api import STOPPED, ask_in_c
from support.paths import COMMAND
from support.redis import Redis
from support.replay import load_returner, recorded_calls, replay
from support.stories import NOON, iso, objects

MINUTE, HOUR, DAY = 60, 3600, 86400


def event(tag, at, **data):
    return {"tag": tag, "data": data | {"_stamp": iso(at).rstrip("Z")}}


def tags(master, **filters):
    return [row["tag"] for row in master.cache.events(**filters)]


def test_an_event_is_stored_once_though_each_master_reports_it(site, url):
    first, second = site(url, now=NOON + 59), site(url, now=NOON + 61, id="master2")
    second.cache.save_events([event("salt/auth", NOON + 58, id=b"a", __peer_id="master1")])
    first.cache.save_events([event("salt/auth", NOON + 58, id="a")] * 2)
    first.cache.save_events([event("salt/auth", NOON + 57, id="a"), event("other", NOON + 58)])
    rows = second.cache.events(tag="salt/*")
    assert [row["time"] for row in rows] == [iso(NOON + 57), iso(NOON + 58)]
    assert rows[1] == event("salt/auth", NOON + 58, id="a") | {
        "time": iso(NOON + 58),
        "master": "master1",
    }
    assert (first.cache.stats()["events"], first.jids()) == (3, set())


def test_all_of_a_real_masters_events_come_back_in_order(site, url):
    master = site(url)
    calls = [call for call in recorded_calls() if call["call"] == "event_return"]
    for name in ("master1", "master2"):
        replay(load_returner(url, id=name), calls)
    sent = {(each["data"]["_stamp"], each["tag"]) for call in calls for each in call["args"][0]}
    assert [(row["data"]["_stamp"], row["tag"]) for row in master.cache.events()] == sorted(sent)


def test_the_command_chooses_events_by_tag_and_time(site):
    master = site(now=time.time())
    ages = {"salt/job/1/new": 3 * HOUR, "salt/job/2/new": HOUR, "salt/auth": 9, "salt/key": 5}
    master.cache.save_events(event(tag, master.now - age, n=age) for tag, age in ages.items())

    def shown(*words):
        rows = objects(master.command("events", "--out=json", *words).stdout)
        return [row["data"]["n"] for row in rows]

    assert shown() == list(ages.values())
    assert shown("--tag", "salt/job/*") == [3 * HOUR, HOUR]
    assert shown("--tag", "salt/job/*", "--tag", "*/key", "--since", "2h") == [HOUR, 5]
    assert shown("--since", iso(master.now - 7)) == [5]
    assert 'master1  salt/key  {"n":5,' in master.command("events").stdout
    done = master.command("events", "--since", "lately")
    assert done.returncode == 2 and "'lately'" in done.stderr


@pytest.mark.parametrize("settings, keep", [({}, DAY), ({"keep_events": "2h"}, 2 * HOUR)])
def test_events_expire_by_when_they_came_and_no_rule_shortens_that(site, url, settings, keep):
    master = site(url, rules=[{"keep": "1m"}], **settings)
    stamps = {"now": NOON, "clock behind": NOON - 99 * DAY, "clock ahead": NOON + 99 * DAY}
    master.cache.new_jid()
    master.after(0)
    master.cache.save_events([event(*each) for each in stamps.items()])
    master.after(HOUR)
    master.cache.save_events([{"tag": "later", "data": {}}])
    master.after(keep - HOUR)
    assert set(tags(master)) == {*stamps, "later"}
    master.after(MINUTE)
    assert tags(master) == ["later"]
    master.after(HOUR)
    assert tags(master) == []


def test_max_size_drops_the_oldest_events_too(site):
    master = site(max_size=2000)
    for minute in range(20):
        master.now += MINUTE
        master.cache.save_events([event(f"e{minute:02}", master.now)])
    master.after(MINUTE)
    left = tags(master)
    assert 0 < len(left) < 20 and left == [f"e{minute:02}" for minute in range(20)][-len(left):]


def test_a_malformed_event_is_refused_and_costs_no_other(site):
    master = site()
    with pytest.raises(jobcache.InvalidError, match="2 of 4 events"):
        master.cache.save_events([event("a", NOON), {"data": {}}, 7, {"tag": "b", "data": None}])
    assert sorted(tags(master)) == ["a", "b"]


def follow(master, steps, **filters):
    """Takes a step after each look, and follows until the event "end"."""
    seen = []

    def take(row):
        if row is not None:
            seen.append(row["tag"])
        elif steps:
            steps.pop(0)()
        else:
            return "end" in seen

    assert ask_in_c(master.opts, "events", take, follow=60, **filters) == STOPPED
    return seen


def test_follow_gives_each_new_event_once_however_old_its_time(site, url):
    master, late = site(url), site(url, now=NOON - HOUR, id="master2")
    late.cache.save_events(event("past", NOON - HOUR + n * MINUTE) for n in range(20))
    steps = [
        lambda: master.cache.save_events([event("new", NOON)]),
        lambda: late.cache.save_events([event("new", NOON), event("end", NOON - HOUR + 1)]),
    ]
    assert follow(master, steps) == ["new", "end"]


def test_follow_rides_out_an_outage_and_shows_what_is_drained_after_it(site):
    with Redis(durable=True) as server:
        url = server.fresh_url()
        follower, writer = site(url), site(url, now=NOON - HOUR, id="master2")
        follower.cache.save_events([event("too old", NOON - DAY), event("stored", NOON - 1)])

        def outage():
            server.daemon.kill()
            writer.cache.save_events([event("end", NOON - HOUR)])

        def recovery():
            server.daemon.start()
            assert writer.cache.drain()["finished"]

        assert follow(follower, [outage, recovery], since=iso(NOON - 2 * HOUR)) == ["stored", "end"]


def test_the_command_follows_into_a_pipe_even_before_the_store_exists(site):
    master = site(now=time.time())
    words = ["events", "--follow", "--since=1h", "--tag=a*", "--out=json"]
    command = [COMMAND, "--url", master.url, *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            time.sleep(0.1)
            for tag in ("a1", "a2"):
                master.cache.save_events([event("b", master.now), event(tag, master.now)])
                assert objects(process.stdout.readline().decode())[0]["tag"] == tag
        finally:
            process.kill()
