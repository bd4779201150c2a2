"""`send: [minions]`: one message for each change in a minion's condition."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.alerting import highstate, run
from support.stories import NOON, state

import jobcache

MINUTE, HOUR = 60, 3600
DOWN = "redis+unix:///nonexistent/socket"


def told(hook):
    """Since the last call."""
    lines, hook.posts[:] = hook.messages(), []
    return [(line["minion"], line["data"]["change"]) for line in lines]


def test_each_change_is_one_message_for_the_whole_cluster(url, master, ship, hook):
    mirror = {"url": hook.url, "send": ["minions"]}
    masters = [master(mirror, name, url) for name in ("one", "two", "three")]
    turns = itertools.cycle(masters)

    def after(step, seconds=MINUTE):
        step(next(turns))
        now = max(each.now for each in masters) + seconds
        for each in masters:
            each.now = now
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
    change = {"change": "failing", "correction": False}
    assert second["data"] == one.cache.ask("minions")[0] | change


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


def test_what_a_store_held_before_it_was_followed_sends_nothing(master, ship, hook):
    older = master(None, "older")
    run(older, "broken", "nginx")
    run(older, "dead")
    older.publish("ping", ["dead"])
    one = master({"url": hook.url, "send": ["minions"]}, now=older.now + HOUR)
    ship(one)
    assert told(hook) == [] and [row["silent"] for row in one.cache.ask("minions")] == [False, True]
    run(one, "broken")
    ship(one)
    assert told(hook) == [("broken", "recovered")]


def test_a_dry_run_neither_opens_nor_closes_an_alert(master, ship, hook):
    one = master({"url": hook.url, "send": ["minions"]})
    run(one, "broken", "nginx")
    one.now += 1
    for dry in (highstate("broken"), highstate("fine", "nginx")):
        one.cache.save_return(dry | {"fun_args": ["test=True"]})
    ship(one)
    assert told(hook) == [("broken", "failing")]


def test_an_import_silences_no_older_change_that_waits(master, ship, hook, fresh_url):
    one = master({"url": hook.url, "send": ["minions", "jobs"], "when": {"outcome": "failed"}})
    run(one, "web1")
    ship(one)
    run(one, "web1", "ntp")
    elsewhere = master(None, "elsewhere", fresh_url("file"), now=one.now + MINUTE)
    run(elsewhere, "old", "nginx")
    assert elsewhere.command("import", one.url).returncode == 0  # So it is in both.
    assert one.command("import", elsewhere.url).returncode == 0
    one.now += 2 * MINUTE
    ship(one)
    assert [(line["kind"], line.get("minion") or line["target"]) for line in hook.messages()] == [
        ("minion", "web1"),
        ("job", "web1"),
    ]


@pytest.mark.parametrize(
    "runs, expected",  # Capitals come late. Each message is a change and the place of its run.
    [
        ("pFp", ["failing 1", "recovered 2"]),
        ("pFFp", ["failing 1", "recovered 3"]),
        ("fPf", ["recovered 1", "failing 2"]),
        ("pFpf", ["failing 1", "recovered 2", "failing 3"]),
        ("pFf", []),
        ("fFp", []),
        ("Fp", ["failing 0", "recovered 1"]),
    ],
)
def test_a_spell_that_is_over_when_its_run_arrives_is_told_and_the_present_comes_last(
    master, ship, hook, runs, expected
):
    mirror = {"url": hook.url, "send": ["minions"]}
    one, cut_off = master(mirror), master(mirror, "two", DOWN)
    for place, letter in enumerate(runs):
        at = cut_off if letter.isupper() else one
        at.now = NOON + 10 * place
        run(at, "web1", *["nginx"] * (letter in "fF"))
        ship(one)
    told(hook)
    cut_off.cache.close()
    ship(master(mirror, "two", now=one.now), one)
    lines = hook.messages()
    assert [f"{line['data']['change']} {line['time'][17]}" for line in lines] == expected
    assert all(line["data"]["correction"] for line in lines)
    if "F" in runs and expected:
        assert lines[0]["data"]["causes"][0]["comment"] == "no such package"


def test_runs_that_a_peer_delivers_again_send_nothing(master, ship, hook):
    one, peer = master({"url": hook.url, "send": ["minions"]}), master(None, "peer")
    runs = [highstate("web1", *["nginx"] * (n % 3 == 0 or n > 90)) for n in range(120)]
    for at, start, messages in [(one, NOON, 61), (peer, NOON - 0.1, 0)]:
        for number, each in enumerate(runs):
            at.now = start + number
            at.cache.save_return(each)
        ship(one)
        assert len(told(hook)) == messages


@pytest.mark.parametrize("comes_back", [True, False])
def test_silence_waits_for_the_master_that_would_have_heard_but_not_for_ever(
    master, ship, hook, comes_back
):
    mirror = {"url": hook.url, "send": ["minions"]}
    one, two = master(mirror), master(mirror, "two")
    run(one, "ours")
    run(two, "theirs")
    ship(one, two)
    two.cache.close()
    one.publish("ping", ["ours", "theirs"])
    if comes_back:
        master(mirror, "two", DOWN, now=one.now).answer("ping", "theirs")

    def after(seconds):
        one.now += seconds
        ship(one)
        return [row["minion"] for row in one.cache.ask("minions") if row["silent"]]

    assert after(5 * MINUTE) == ["ours"] and told(hook) == [("ours", "silent")]
    assert after(50 * MINUTE) == ["ours"] and told(hook) == []
    if comes_back:
        ship(master(mirror, "two", now=one.now))
        assert after(2 * HOUR) == after(2 * HOUR) == ["ours"] and told(hook) == []
    else:
        assert after(15 * MINUTE) == ["ours", "theirs"]
        assert [line["data"]["unheard_master"] for line in hook.messages()] == ["two"]


def test_an_outage_of_the_whole_store_makes_no_minion_silent(master, ship, hook):
    mirror = {"url": hook.url, "send": ["minions"]}
    one, two = master(mirror), master(mirror, "two")
    run(two, "theirs")
    ship(one, two)
    two.cache.close()
    one.publish("ping", ["theirs"])
    master(mirror, "two", DOWN, now=one.now).answer("ping", "theirs")
    one.now += 5 * HOUR
    ship(one)
    ship(master(mirror, "two", now=one.now), one)
    assert told(hook) == []


def test_changes_keep_their_order_through_an_outage_of_the_sink(master, ship, hook):
    mirror = {"url": hook.url, "send": ["minions"]}
    one, two = master(mirror), master(mirror, "two")
    hook.answer = lambda body: 503
    for at, failing in [(one, ["nginx"]), (two, [])]:
        at.now = one.now + 1
        run(at, "web1", *failing)
        at.cache.drain()
    hook.answer = lambda body: 200
    two.cache.drain()
    ship(one, two)
    assert told(hook) == [("web1", "failing"), ("web1", "recovered")]


def test_a_peer_sends_what_a_dead_master_had_queued(master, ship, hook):
    mirror = {"url": hook.url, "send": ["minions"]}
    one = master(mirror)
    hook.answer = lambda body: 503
    run(one, "web1", "nginx")
    assert not one.cache.drain()["finished"]
    hook.answer = lambda body: 200
    ship(master(mirror, "two", now=one.now + 3 * MINUTE))
    assert told(hook) == [("web1", "failing")]


@pytest.mark.parametrize("by", ["forget", "forget --state", "a deleted key", "a lapse"])
def test_an_alert_that_ends_without_a_recovery_is_closed(master, ship, hook, by):
    one = master({"url": hook.url, "send": ["minions"]}, now=time.time() - MINUTE)
    run(one, "healthy")
    one.answer("deploy", "web1", state("app", False), 2, fun="state.sls", tgt="web1")
    one.cache.ask("accepted_keys", minions=["healthy", "web1"])
    ship(one)
    assert told(hook) == [("web1", "failing")]
    if by == "a deleted key":
        one.cache.ask("accepted_keys", minions=[])
    elif by == "a lapse":
        one.now += 31 * 24 * HOUR
    else:
        assert one.command(*by.split(), *["app"] * ("state" in by), "web1").returncode == 0
    ship(one)
    assert [line["succeeded"] for line in hook.messages()] == [False]
    assert told(hook) == [("web1", "forgotten")]
    one.now += 2 * MINUTE
    one.answer("again", "web1", state("app", False), 2, fun="state.sls", tgt="web1")
    ship(one)
    assert told(hook) == [("web1", "failing")]


@pytest.mark.parametrize("waits_in", ["the store", "the queue"])
def test_erase_takes_a_jobs_words_out_of_changes_that_wait(master, ship, hook, tmp_path, waits_in):
    mirror = {"url": hook.url, "send": ["minions"]}
    one = master(mirror)
    one.answer("secret", "web1", state("app", False, comment="hunter2"), 2, fun="state.sls")
    one.publish("ping", ["web1"])
    one.now += 2 * MINUTE
    hook.answer = lambda body: 503
    one.cache.ask("follow") if waits_in == "the store" else one.cache.drain()
    one.cache.ask("erase", jids=["secret"])
    hook.answer = lambda body: 200
    ship(one)
    assert "hunter2" not in str(hook.messages())
    if waits_in == "the store":
        assert told(hook) == [("web1", "failing"), ("web1", "silent")]


def test_a_condition_on_jobs_is_refused_for_a_mirror_of_minions(master, hook):
    with pytest.raises(jobcache.InvalidError, match="only 'minion' and 'outcome'"):
        mirror = {"url": hook.url, "send": ["minions"], "when": {"function": "state.*"}}
        jobcache.Cache.from_config({"cachedir": "/nonexistent", "jobcache.mirrors": [mirror]})
