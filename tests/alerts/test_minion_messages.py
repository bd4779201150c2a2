"""`send: [minions]`: one message for each change in a minion's condition."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.stories import a_return, state

import jobcache

MINUTE, HOUR = 60, 3600
JIDS = map("run{}".format, itertools.count())


def highstate(minion, *failing, comment="no such package"):
    states = {}
    for number, name in enumerate(("nginx", "ntp")):
        states |= state(name, name not in failing, comment=comment, number=number)
    retcode = 2 if failing else 0
    return a_return(next(JIDS), minion, states, retcode, "state.highstate", tgt=minion, fun_args=[])


def run(master, minion, *failing, **more):
    master.now += 1
    master.cache.save_return(highstate(minion, *failing, **more))


def told(hook):
    """Since the last call."""
    lines, hook.posts[:] = hook.messages(), []
    return [(line["minion"], line["data"]["change"]) for line in lines]


@pytest.fixture
def chat(master, ship, hook):
    """A master, and a call that lets time pass and gives the posts."""
    one = master({"url": hook.url, "send": ["minions"], "options": {"format": "text"}})

    def posts_after(seconds):
        ship(one)
        one.now += seconds
        ship(one)
        lines, hook.posts[:] = hook.messages(), []
        return [line["text"].strip("`\n") for line in lines]

    return one, posts_after


def test_each_change_is_one_message_for_the_whole_cluster(url, master, ship, hook):
    mirror = {"url": hook.url, "send": ["minions"]}
    masters = [master(mirror, name, url) for name in ("one", "two", "three")]
    turns = itertools.cycle(masters)

    def after(step, seconds=MINUTE):
        step(next(turns))
        for each in masters:
            each.now = max(each.now for each in masters) + seconds / 3
        ship(*masters)
        return told(hook)

    assert after(lambda at: run(at, "web1")) == []
    assert after(lambda at: run(at, "web1", "nginx")) == [("web1", "failing")]
    assert after(lambda at: run(at, "web1", "nginx")) == []
    assert after(lambda at: run(at, "web1", "nginx", "ntp")) == [("web1", "failing")]
    assert after(lambda at: run(at, "web1", "ntp")) == []
    assert after(lambda at: run(at, "web1")) == [("web1", "recovered")]
    assert after(lambda at: at.publish("job", ["web1"], "cmd.run")) == []
    assert after(lambda at: None, 2 * HOUR) == [("web1", "silent")]
    assert after(lambda at: None, 2 * HOUR) == []
    assert after(lambda at: run(at, "web1", "ntp")) == [("web1", "back"), ("web1", "failing")]


def test_masters_that_all_follow_and_tell_at_once_send_each_message_once(url, master, ship, hook):
    mirror = {"url": hook.url, "send": ["minions", "jobs"], "options": {"batch": 100}}
    masters = [master(mirror, name, url) for name in ("one", "two", "three")]

    def work(each):
        for number in range(10):
            run(each, f"web{masters.index(each)}-{number}", "nginx")
            ship(each)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, masters))
    ship(*masters)
    lines = [(line["kind"], line["jid"]) for line in hook.messages()]
    assert len(lines) == len(set(lines)) == 60


def test_a_message_has_the_row_of_minions_and_the_causes(master, ship, hook):
    one = master({"url": hook.url, "send": ["minions"]})
    run(one, "web1", "ntp")
    run(one, "web1", "nginx", "ntp")
    ship(one)
    first, second = hook.messages()
    assert (second["kind"], second["succeeded"]) == ("minion", False)
    assert first["id"] != second["id"]
    causes = [(each["id"], each["new"], each["comment"]) for each in second["data"].pop("causes")]
    assert causes == [("nginx", True, "no such package"), ("ntp", False, "no such package")]
    assert second["data"] == one.cache.ask("minions")[0] | {"change": "failing"}


def test_changes_wait_in_the_store_for_a_master_that_has_the_mirror(master, ship, hook):
    one = master({"url": hook.url, "send": ["minions"], "when": {"minion": ["db*"]}})
    run(one, "db1")
    ship(one)
    other = master(None, "other", now=one.now, keep_jobs_seconds=MINUTE)
    for failing in (["ntp"], [], ["nginx"]):
        for minion in ("db1", "web1"):
            run(other, minion, *failing)
        other.now += HOUR
        other.cache.expire()
    assert other.cache.jobs() == [] and one.cache.stats()["spools"][1]["facts"] == 3
    one.now = other.now
    ship(one)
    assert told(hook) == [("db1", "failing"), ("db1", "recovered"), ("db1", "failing")]


def test_imported_history_sends_nothing(master, ship, hook, fresh_url):
    elsewhere = master(None, "elsewhere", fresh_url("file"))
    run(elsewhere, "old", "nginx")
    one = master({"url": hook.url, "send": ["minions"]})
    run(one, "web1")
    ship(one)
    assert one.command("import", elsewhere.url).returncode == 0
    one.now += MINUTE
    run(one, "web1", "ntp")
    ship(one)
    assert told(hook) == [("web1", "failing")]


def test_a_condition_on_jobs_is_refused_for_a_mirror_of_minions(master, hook):
    with pytest.raises(jobcache.InvalidError, match="only 'minion' and 'outcome'"):
        mirror = {"url": hook.url, "send": ["minions"], "when": {"function": "state.*"}}
        jobcache.Cache.from_config({"cachedir": "/nonexistent", "jobcache.mirrors": [mirror]})


def test_in_chat_300_minions_that_break_for_one_cause_make_one_post(chat):
    one, posts_after = chat
    for first in range(0, 300, 100):
        one.cache.save_returns(highstate(f"web{n:03}", "nginx") for n in range(first, first + 100))
        assert posts_after(5) == []
    run(one, "db1", "nginx", comment="the disk is full")
    many, other = posts_after(15)
    assert many.startswith("300 minions: failing") and "nginx: no such package" in many
    assert "web000, web001" in many and " more\n" in many
    assert other.startswith("db1: failing") and "the disk is full" in other

    for straggler in ("late1", "late2"):
        run(one, straggler, "nginx")
        assert posts_after(MINUTE) == []
    (late,) = posts_after(10 * MINUTE)
    assert "for the same cause as before\n  late1, late2\n  nginx" in late


def test_in_chat_a_minion_that_flaps_is_damped_and_said_to(chat):
    one, posts_after = chat
    posts = []
    for number in range(9):
        run(one, "web1", *["nginx"] * (1 - number % 2))
        posts += posts_after(30 * MINUTE)
    assert [post.split()[1] for post in posts] == ["failing", "recovered"] * 2
    assert ["flapping" in post for post in posts] == [False, False, False, True]

    run(one, "web1", "nginx", "ntp")
    assert len(posts_after(MINUTE)) == 1, "another state is news"
    (steady,) = posts_after(2 * HOUR)
    assert steady.startswith("web1: failing") and "no longer flapping" in steady
