"""`send: [jobs]`: each verdict is told once, soon, and corrected if it changes."""

import json

import pytest
from support.command import jobcache as command
from support.stories import a_return, state

import jobcache

HOUR = 3600
DOWN = "redis+unix:///nonexistent/socket"


def failures(hook, **more):
    return {"url": hook.url, "send": ["jobs"], "when": {"outcome": "failed"}} | more


def told(hook):
    """Since the last call."""
    lines, hook.posts[:] = hook.messages(), []
    keys = ("state", "failed", "missing", "correction")
    return [(line["jid"], *(line["data"][key] for key in keys)) for line in lines]


def texts(hook):
    return [line["text"].strip("`\n") for line in hook.messages()]


def pass_time(seconds, *masters):
    for each in masters:
        each.now += seconds


def test_three_masters_send_one_message_a_job(url, master, ship, hook):
    mirror = {"url": hook.url, "send": ["jobs"]}
    masters = one, two, three = [master(mirror, name, url) for name in ("one", "two", "three")]
    two.answer("failed", "a", state("nginx", False, comment="no such file"), 2, fun="state.apply")
    one.publish("failed", ["a", "b"], "state.apply", user="alice", tgt="web*")
    one.publish("unanswered", ["a", "dead"])
    three.answer("unanswered", "a")
    one.run("probe", {"a": {}}, "saltutil.find_job")
    ship(*masters)
    assert hook.messages() == []

    three.answer("failed", "b", state("nginx"), fun="state.apply")
    for hours in (0.1, 0.1, 1, 1):
        pass_time(hours * HOUR, *masters)
        ship(*masters)
    failed, unanswered = hook.messages()
    assert (failed["user"], failed["target"]) == ("alice", "web*")
    (group,) = failed["data"]["failures"]
    assert group["minions"] == ["a"] and "no such file" in json.dumps(group)
    assert told(hook) == [
        ("failed", "failed", ["a"], [], False),
        ("unanswered", "incomplete", [], ["dead"], False),
    ]


def test_a_dead_minion_delays_no_failure_and_failures_come_grouped(master, ship, hook):
    one = master(failures(hook))
    one.publish("job", ["a", "b", "c", "d", "dead"])
    for minion in "ab":
        one.answer("job", minion, retcode=1)
        one.now += 10
        ship(one)
    assert told(hook) == []
    one.now += 15
    ship(one)
    assert told(hook) == [("job", "incomplete", ["a", "b"], ["c", "d", "dead"], False)]

    for minion, retcode, expected in [
        ("c", 0, []),
        ("d", 1, [("job", "incomplete", ["a", "b", "d"], ["dead"], True)]),
    ]:
        one.answer("job", minion, retcode=retcode)
        one.now += 59
        ship(one)
        assert told(hook) == expected
    one.now += 2 * HOUR
    ship(one)
    assert told(hook) == []


def test_without_an_engine_the_next_upkeep_tells_of_a_failure(master, hook):
    one = master(failures(hook), keep_jobs_seconds=HOUR)
    one.publish("job", ["a", "dead"])
    one.answer("job", "a", retcode=1)
    one.cache.upkeep()
    assert told(hook) == [("job", "incomplete", ["a"], ["dead"], False)]


def test_a_failure_after_the_job_looked_complete_is_told_with_an_id_of_its_own(master, ship, hook):
    one = master({"url": hook.url, "send": ["jobs"]})
    one.run("job", {"a": True})
    ship(one)
    one.answer("job", "unexpected", retcode=1)
    ship(one)
    assert len({line["id"] for line in hook.messages()}) == 2
    assert told(hook) == [
        ("job", "succeeded", [], [], False),
        ("job", "failed", ["unexpected"], [], True),
    ]


def test_a_false_incomplete_is_taken_back_when_a_peer_ships_the_return(master, ship, hook):
    one, cut_off = master(failures(hook)), master(failures(hook), "two", DOWN)
    one.publish("job", ["a"])
    cut_off.answer("job", "a")
    one.now += HOUR
    ship(one)
    assert told(hook) == [("job", "incomplete", [], ["a"], False)]
    ship(master(failures(hook), "two", now=one.now), one)
    assert told(hook) == [("job", "succeeded", [], [], True)]


@pytest.mark.parametrize("by", ["itself", "a peer without the mirror"])
def test_no_job_expires_before_it_is_told(master, ship, hook, by):
    settings = {"keep_jobs_seconds": 24 * HOUR, "rules": [{"function": "test.*", "keep": "5m"}]}
    one = master(failures(hook), **settings)
    one.run("before", {"a": True})
    ship(one)
    one.cache.close()
    cut_off = master(failures(hook), url=DOWN, now=one.now)
    for number in range(30):
        cut_off.publish(f"job{number}", ["a"])
        cut_off.answer(f"job{number}", "a", retcode=number % 2)
    now = cut_off.now + 20 * 60
    master(None, now=now).cache.drain()

    one = master(failures(hook), now=now, **settings)
    expiring = one if by == "itself" else master(None, "two", now=now, **settings)
    assert expiring.cache.expire()[-1]["jobs"] == 16
    ship(one)
    assert told(hook) == [(f"job{n}", "failed", ["a"], [], False) for n in range(1, 30, 2)]
    assert expiring.cache.expire()[-1]["jobs"] == 15
    ship(one)
    assert told(hook) == []


def test_max_size_erases_no_job_before_it_is_told(master, ship, hook):
    one = master(failures(hook), keep_jobs_seconds=HOUR, max_size="1KB")
    for number in range(20):
        one.answer(f"job{number}", "a", "x" * 300, retcode=number % 2, tgt="a")
        one.now += 1
    one.cache.expire()
    ship(one)
    assert [each[0] for each in told(hook)] == [f"job{n}" for n in range(1, 20, 2)]
    one.cache.expire()
    assert len(one.cache.jobs()) < 5


def test_drain_does_not_wait_for_more_failures_and_the_text_has_the_jobs_state(master, hook):
    one = master(failures(hook, options={"format": "text"}))
    one.publish("job", ["a", "dead"], "cmd.run")
    one.answer("job", "a", "no such command", retcode=1)
    assert one.cache.stats()["spools"][1]["facts"] == 1
    assert one.cache.drain()["finished"]
    assert texts(hook) == [
        "cmd.run on *: incomplete, 1 failed (job job, by root)\n"
        "  no answer: dead\n  a: no such command"
    ]


def test_a_late_return_to_a_job_that_has_expired_is_news_only_if_it_failed(master, ship, hook):
    one = master(failures(hook))
    one.answer("fine", "a")
    one.answer("failed", "a", retcode=1)
    one.now += 2 * HOUR
    ship(one)
    assert told(hook) == [("failed", "incomplete", ["a"], [], False)]


def test_stats_counts_what_is_due_and_drain_sends_all_of_it(master, tmp_path):
    mirror = {"url": f"jsonl://{tmp_path}/alerts.jsonl", "send": ["jobs"]}
    one = master(mirror)
    jids = [f"job{number}" for number in range(1200)]
    one.cache.save_returns(a_return(jid, "a", retcode=1, tgt="a") for jid in jids)
    assert one.cache.stats()["spools"][1]["facts"] == 1200
    config = {"cachedir": str(tmp_path / "one"), "jobcache.url": one.url}
    (tmp_path / "master").write_text(json.dumps(config | {"jobcache.mirrors": [mirror]}))
    assert command("-c", tmp_path, "drain").returncode == 0
    lines = (tmp_path / "alerts.jsonl").read_text().splitlines()
    assert sorted(json.loads(line)["jid"] for line in lines) == sorted(jids)
    assert one.cache.stats()["spools"][1]["facts"] == 0


def test_history_sends_nothing(master, ship, hook, fresh_url):
    older = master(None, "older")
    older.answer("before the mirror", "a", retcode=1, tgt="a")
    one = master(failures(hook), now=older.now + 60)
    one.run("fine", {"a": True})
    ship(one)
    elsewhere = master(None, "elsewhere", fresh_url("file"), now=one.now + 60)
    elsewhere.answer("imported", "a", retcode=1, tgt="a")
    one.now += 120
    assert one.command("import", elsewhere.url).returncode == 0
    ship(one)
    assert told(hook) == [] and len(jobcache.Cache(one.url).jobs()) == 3


@pytest.mark.parametrize("dead", [[], ["dead"]])
def test_a_batch_tells_of_the_minions_that_it_skipped(master, ship, hook, dead):
    one = master(failures(hook, when={"function": "cmd.*", "outcome": "failed"}))
    one.publish("ping", ["a", "b", *dead], tgt="web*")
    for minion in "ab":
        one.answer("ping", minion)
    for minion in "ab":
        ship(one)
        assert told(hook) == []
        one.run(f"slice {minion}", {minion: "done"}, "cmd.run", tgt=[minion], tgt_type="list")
    for _ in range(2):
        ship(one)
        one.now += 2 * HOUR
    assert [(line["function"], line["target"]) for line in hook.messages()] == [
        ("cmd.run", "web*") for _ in dead
    ]
    assert told(hook) == [("ping", "incomplete", [], dead, False) for _ in dead]


def test_a_team_hears_only_of_jobs_that_failed_on_its_minions(master, ship, hook):
    one = master(failures(hook, when={"minion": "db*", "outcome": "failed"}))
    for jid, failing in [("theirs", "web1"), ("ours", "db1")]:
        one.publish(jid, ["db1", "web1"])
        for minion in ("db1", "web1"):
            one.answer(jid, minion, retcode=int(minion == failing))
    ship(one)
    assert [each[0] for each in told(hook)] == ["ours"]


DIFF = "--- \n+++ \n@@ -1 +1 @@\n-old\n+hunter2\n"


@pytest.mark.parametrize("send", ["jobs", "returns"])
@pytest.mark.parametrize(
    "fun, arg, value, said",
    [
        ("cmd.run", [], {}, "it failed with retcode 2, and its result is empty"),
        ("state.apply", [], ["Rendering SLS failed", "line 3"], "Rendering SLS failed; line 3"),
        ("state.apply", ["test=True"], state("x", False, comment="no source"), "would fail"),
        ("state.apply", [], state("x", changes={"diff": DIFF}), "retcode 2"),
        ("file.replace", [], DIFF, "holds a diff"),
    ],
)
def test_a_text_says_why_and_whether_it_was_dry_and_holds_no_diff(
    master, ship, hook, send, fun, arg, value, said
):
    one = master(failures(hook, send=[send], options={"format": "text"}))
    one.publish("job", ["db01"], fun, arg=arg)
    one.answer("job", "db01", value, 2, fun_args=arg)
    ship(one)
    (text,) = texts(hook)
    assert said in text and "hunter2" not in text and text.startswith("dry run") == bool(arg)


def test_a_job_is_dry_if_it_was_asked_to_be_and_not_for_one_dry_minion(master, ship, hook):
    one = master(failures(hook, options={"format": "text"}))
    one.publish("refused", ["a"], "state.apply", arg=["test=True"])
    one.answer("refused", "a", ['The function "state.apply" is running as PID 7'], 1)
    one.publish("real", ["a", "b"], "state.apply")
    one.answer("real", "a", state("x", None), fun_args=["test=True"])
    one.answer("real", "b", state("x", False), 2)
    ship(one)
    assert {text.partition(" on ")[0]: "(job real" in text for text in texts(hook)} == {
        "dry run of state.apply": False,
        "state.apply": True,
    }
