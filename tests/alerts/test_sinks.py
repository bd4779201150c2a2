"""Sinks: filtered, and fed in order by the shipper."""

import itertools
import json

import pytest
from support.command import jobcache as command
from support.stories import a_return, state
from support.webhook import Webhook

import jobcache


def waiting(master):
    return master.cache.stats()["spools"][1]["facts"]


def test_a_worker_only_queues_and_the_shipper_sends_in_order(master, ship, hook):
    one = master({"url": hook.url})
    one.publish("job", ["z", "a"], user="alice", tgt="web*")
    for minion in ("z", "a", "z"):
        one.now += 1
        one.answer("job", minion)
    one.cache.save_events([{"tag": "salt/auth", "data": {}}])
    assert hook.posts == [] and waiting(one) == 4
    ship(one)
    lines = hook.messages()
    assert [line.get("minion", line["kind"]) for line in lines] == ["load", "z", "a", "event"]
    assert {(line["user"], line["target"]) for line in lines[:3]} == {("alice", "web*")}
    assert len({line["id"] for line in lines}) == 4


@pytest.mark.parametrize(
    "when, queued, sent",
    [
        ({"outcome": "failed"}, 2, ["published/bad", "stranger/bad"]),
        ({"function": "cmd.*", "outcome": "succeeded"}, 1, ["published/good"]),
        ({"user": "alice"}, 2, ["published/good", "published/bad"]),
        ({"minion": "g*"}, 1, ["published/good"]),
        ({"origin": "foreign"}, 3, ["stranger/bad"]),  # A return cannot tell, but the store can.
    ],
)
def test_when_chooses_the_returns(master, ship, hook, when, queued, sent):
    one = master({"url": hook.url, "when": when})
    one.publish("published", ["good", "bad"], "cmd.run", user="alice")
    one.answer("published", "good", user="alice")
    one.answer("published", "bad", retcode=1, user="alice")
    one.answer("stranger", "bad", retcode=1, user="bob")
    assert waiting(one) == queued
    ship(one)
    assert [f"{line['jid']}/{line['minion']}" for line in hook.messages()] == sent


@pytest.mark.parametrize("write_behind", ["never", "always"])
def test_each_return_arrives_once_at_a_server_that_limits_the_rate_and_goes_down(
    master, ship, write_behind
):
    answers = itertools.cycle([200, 200, (429, {"Retry-After": "0"}), 200, 503])
    with Webhook(lambda body: next(answers)) as hook:
        pass
    mirror = {"url": hook.url, "when": {"outcome": "failed"}, "options": {"batch": 700}}
    one = master(mirror, write_behind=write_behind)
    ship(one)
    minions = [f"minion{number}" for number in range(5000)]
    for first in range(0, 5000, 100):
        one.now += 1
        one.cache.save_returns(a_return("job", each, retcode=1) for each in minions[first:][:100])
    one.cache.ask("ship", budget=60)
    assert not one.cache.ask("ship", destination=1)[0]["finished"] and waiting(one) == 5000
    with Webhook(hook.answer, port=hook.port) as hook:
        ship(one)
    assert sorted(line["minion"] for line in hook.messages()) == sorted(minions)
    assert [line["time"] for line in hook.messages()] == sorted(x["time"] for x in hook.messages())
    assert {post.status for post in hook.posts} == {200, 429, 503}


def test_a_message_that_is_refused_is_set_aside_and_can_be_sent_again(master, ship, hook, tmp_path):
    hook.answer = lambda body: 400 if '"bad"' in body else 200
    one = master({"url": hook.url, "send": ["returns"]})
    one.run("job", {"a": True, "bad": True, "c": True})
    ship(one)
    assert [line["minion"] for line in hook.messages()] == ["a", "c"]
    assert one.cache.stats()["spools"][1]["rejected"] == 1

    hook.answer = lambda body: 200
    one.cache.close()  # Or `drain` would leave the mirror to this shipper.
    config = {"cachedir": str(tmp_path / "one"), "jobcache.url": one.url}
    (tmp_path / "master").write_text(json.dumps(config | {"jobcache.mirrors": [{"url": hook.url}]}))
    assert command("-c", tmp_path, "drain", "--rejected").returncode == 0
    assert [line["minion"] for line in hook.messages()] == ["a", "c", "bad"]
    assert master({"url": hook.url}).cache.stats()["spools"][1]["rejected"] == 0


def test_a_webhook_that_refuses_everything_is_an_outage(master, ship, hook, caplog):
    hook.answer, hook.complaint = lambda body: 400, b'{"message":"Invalid webhook."}' + b" x" * 999
    one = master({"url": hook.url, "send": ["returns"]})
    for minion in "abcd":
        one.answer("job", minion)
        assert not one.cache.drain()["finished"]
    (line,) = caplog.messages
    assert line.startswith("mirror outage") and "Invalid webhook." in line and len(line) < 500
    hook.answer = lambda body: 200
    ship(one)
    assert [line["minion"] for line in hook.messages()] == list("abcd")
    assert one.cache.stats()["spools"][1]["rejected"] == 0


def test_drain_and_stats_say_why_a_mirror_waits(master, hook, tmp_path):
    hook.answer, hook.complaint = lambda body: 400, b"Invalid webhook."
    one = master({"url": hook.url, "send": ["returns"]})
    one.answer("job", "a")
    config = {"cachedir": str(tmp_path / "one"), "jobcache.url": one.url}
    (tmp_path / "master").write_text(json.dumps(config | {"jobcache.mirrors": [{"url": hook.url}]}))
    for words in ("drain", "stats"):
        assert "Invalid webhook." in command("-c", tmp_path, words).stdout


def test_refused_messages_hold_up_none_that_come_later(master, ship, hook):
    hook.answer = lambda body: 400 if '"bad' in body else 200
    one = master({"url": hook.url, "send": ["returns"]})
    for minion in ("bad1", "bad2", "good1", "good2"):
        one.answer("job", minion)
        one.cache.drain()
    ship(one)
    assert sorted(line["minion"] for line in hook.messages()) == ["good1", "good2"]
    assert one.cache.stats()["spools"][1]["rejected"] == 2


def test_a_chat_post_is_one_that_slack_shows_whole_and_says_what_it_left_out(master, ship, hook):
    options = {"format": "text", "batch": 1000}
    one = master({"url": hook.url, "send": ["returns"], "options": options})
    one.cache.save_returns(a_return("job", f"web{n:03}", "é" * 90, retcode=1) for n in range(100))
    states = {}
    for number in range(5):
        states |= state(f"s{number}", False, comment="&" * 200, number=number)
    one.answer("long", "db", states, 2, fun="state.apply")
    ship(one)
    texts = [line["text"] for line in hook.messages()]
    assert max(map(len, texts)) < 4000 and 3 < len(texts) < 15
    assert all("".join(texts).count(f"on web{n:03}:") == 1 for n in range(100))
    assert "more bytes are left out" in texts[-1]


def test_a_glob_of_states_takes_in_orchestrations(master, ship, hook):
    one = master({"url": hook.url, "when": {"function": "state.*"}, "send": ["jobs"]})
    one.run_runner("job", "runner.state.orch", success=False)
    ship(one)
    assert [line["jid"] for line in hook.messages()] == ["job"]


def test_workers_that_last_wrote_at_different_times_keep_one_order(master, ship, hook):
    workers = [master({"url": hook.url}) for _ in range(2)]
    for number, worker in enumerate([0, 1, 0, 1, 0, 1]):
        workers[worker].answer("job", f"minion{number}")
        if number == 0:
            ship(workers[0])
    ship(workers[0])
    assert [line["minion"] for line in hook.messages()] == [f"minion{n}" for n in range(6)]


def test_without_a_shipper_upkeep_feeds_the_mirror(master, hook):
    one = master({"url": hook.url, "send": ["jobs"]}, keep_jobs_seconds=3600)
    one.run("job", {"a": True})
    one.cache.upkeep()
    assert [line["succeeded"] for line in hook.messages()] == [True]


@pytest.mark.parametrize(
    "change, named",
    [
        ({"options": {"bacth": 5}}, "'bacth'"),
        ({"when": {"outcome": "fialed"}}, "'outcome' in 'when' in mirror 1"),
        ({"sned": ["jobs"]}, "did you mean 'send'"),
        ({"url": "nosuch://x"}, "nosuch"),
        ({"url": "file:///nowhere", "when": {"user": "root"}}, "are for sinks"),
    ],
)
def test_a_wrong_mirror_is_named_and_costs_the_store_nothing(tmp_path, hook, caplog, change, named):
    def opts(mirror):
        mirror = {"url": hook.url, "name": "alerts"} | mirror
        return {"cachedir": str(tmp_path), "keep_jobs_seconds": 3600, "jobcache.mirrors": [mirror]}

    cache = jobcache.Cache.from_config(opts(change), lenient=True)
    cache.save_return(a_return("job", "a"))
    cache.upkeep()
    assert named in caplog.text and "t0ken" not in caplog.text
    assert len(cache.returns("job")) == 1 and cache.expire()[-1]["jobs"] == 0
    (tmp_path / "master").write_text(json.dumps(opts(change)))
    done = command("-c", tmp_path, "doctor")
    assert done.returncode != 0 and named in " ".join((done.stdout + done.stderr).split())

    jobcache.Cache.from_config(opts({})).drain()
    assert [line["minion"] for line in hook.messages()] == ["a"]
