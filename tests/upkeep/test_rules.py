"""How long a job is kept, and what of it."""

import random
from fnmatch import fnmatchcase

import pytest

from support.replay import load_returner, recorded_calls, replay
from support.stories import NOON, a_return, objects, state

MINUTE, HOUR, DAY = 60, 3600, 86400


def test_without_rules_a_job_goes_whole_once_its_newest_write_is_past_the_fallback(site, url):
    master = site(url)
    master.publish("slow", ["a", "b"])
    master.answer("slow", "a")
    master.run("quick", {"a": True})
    master.now += HOUR
    master.answer("slow", "b")
    assert master.after(DAY - HOUR) == {"slow", "quick"}
    assert master.after(1) == {"slow"}
    assert len(master.cache.returns("slow")) == 2
    assert master.after(HOUR) == set()
    assert [row["jid"] for row in master.cache.latest()] == ["slow", "slow"]


def test_age_goes_by_the_stored_time_and_not_by_the_digits_of_the_jid(site):
    master = site()
    jids = {"20010101000000000000", "20990101000000000000"}
    for jid in jids:
        master.run(jid, {"a": True})
    assert master.after(DAY - 1) == jids
    assert master.after(HOUR) == set()


def test_a_fallback_of_0_keeps_for_ever_all_that_no_rule_names(site):
    master = site(keep_jobs_seconds=0, rules=[{"function": "test.*", "keep": "5m"}])
    master.run("ping", {"a": True})
    master.run("command", {"a": ""}, "cmd.run")
    assert master.after(9999 * DAY) == {"command"}


def one_of_each(master):
    master.run("ping", {"a": True})
    master.run("alice's", {"a": ""}, "cmd.run", user="sudo_alice")
    master.run("several", {"a": {}}, ["cmd.run", "test.echo"])
    master.publish("failed", ["a", "b"], "cmd.run")
    master.answer("failed", "a")
    master.answer("failed", "b", "no", 1)
    master.publish("missing", ["a", "b"], "cmd.run")
    master.answer("missing", "a")
    master.answer("scheduled", "a", fun="mine.update", tgt="a", schedule="mine")
    master.answer("salt-call", "a", fun="grains.items", tgt="a")
    master.run_runner("runner", "runner.manage.up")
    master.answer("foreign", "a", fun="pkg.version")
    return master.jids()


@pytest.mark.parametrize(
    "conditions, matches",
    [
        ({"function": "test.*"}, "ping several"),
        ({"function": ["mine.update", "runner.*"]}, "scheduled runner"),
        ({"user": "sudo_*"}, "alice's"),
        ({"outcome": "failed"}, "failed missing"),
        ({"outcome": "succeeded", "function": "cmd.run"}, "alice's several"),
        ({"origin": "published"}, "ping alice's several failed missing"),
        ({"origin": "foreign"}, "foreign"),
        ({"origin": "scheduled"}, "scheduled"),
        ({"origin": ["salt-call", "runner"]}, "salt-call runner"),
        ({"function": "test.*", "user": "sudo_*"}, ""),
    ],
    ids=str,
)
def test_a_rule_takes_the_jobs_that_meet_all_its_conditions(site, conditions, matches):
    shorter = site(rules=[conditions | {"keep": "2h"}])
    assert one_of_each(shorter) - shorter.after(2 * HOUR + 1) == set(matches.split())
    longer = site(rules=[conditions | {"keep": "forever"}])
    one_of_each(longer)
    assert longer.after(999 * DAY) == set(matches.split())


def test_the_first_rule_that_matches_and_sets_keep_wins(site):
    master = site(
        rules=[
            {"function": "state.*", "store": "everything"},
            {"function": "state.*", "outcome": "failed", "keep": "30d"},
            {"function": "*.*", "keep": "5m"},
            {"function": "test.ping", "keep": "forever"},
        ]
    )
    master.run("bad", {"a": state("x"), "b": state("x", False)}, "state.apply")
    master.run("good", {"a": state("x")}, "state.apply")
    master.run("ping", {"a": True})
    assert master.after(5 * MINUTE) == {"bad", "good", "ping"}
    assert master.after(MINUTE) == master.after(29 * DAY) == {"bad"}
    assert master.after(DAY) == set()


def test_a_changed_rule_applies_to_the_jobs_that_are_stored(site):
    before = site()
    before.run("ping", {"a": True})
    assert before.after(HOUR) == {"ping"}
    assert site(before.url, rules=[{"keep": "5m"}]).after(HOUR) == set()


@pytest.mark.parametrize("settings, patience", [({}, HOUR), ({"abandon_after": "3h"}, 3 * HOUR)])
def test_a_short_rule_leaves_an_unfinished_job_until_it_is_abandoned(site, settings, patience):
    master = site(rules=[{"keep": "5m"}], **settings)
    master.publish("abandoned", ["a", "b"])
    master.publish("slow", ["a"])
    master.cache.save_load("salt-ssh", {"fun": "test.ping", "tgt": "*"})
    assert master.after(30 * MINUTE) == {"abandoned", "slow", "salt-ssh"}
    master.answer("slow", "a")
    assert master.after(5 * MINUTE) == {"abandoned", "slow", "salt-ssh"}
    assert master.after(MINUTE) == {"abandoned", "salt-ssh"}
    assert master.after(patience - 36 * MINUTE) == {"abandoned", "salt-ssh"}
    assert master.after(MINUTE) == set()


def test_an_unfinished_job_waits_no_longer_than_the_fallback(site):
    master = site(keep_jobs_seconds=600, rules=[{"keep": "1m"}])
    master.publish("j", ["a"])
    assert master.after(600) == {"j"}
    assert master.after(1) == set()


def test_returns_without_a_publish_have_a_grace_in_which_it_may_arrive(site, url):
    master = site(url, rules=[{"origin": "foreign", "keep": 1}])
    master.answer("ours", "a")
    master.answer("theirs", "a")
    assert master.after(4 * MINUTE) == {"ours", "theirs"}
    site(url, id="master2", now=NOON - 1).publish("ours", ["a"])  # As a drain would, late.
    assert master.after(2 * MINUTE) == master.after(20 * HOUR) == {"ours"}


def due(job, rules, fallback):
    """When a job may go, said as plainly as can be."""
    outcome = "failed" if job["failed"] or job["missing"] else "succeeded"
    for rule in rules:
        if (
            fnmatchcase(job["function"], rule.get("function", "*"))
            and rule.get("origin", job["origin"]) == job["origin"]
            and rule.get("outcome", outcome) == outcome
        ):
            patience = HOUR if job["missing"] else 300 if job["origin"] == "foreign" else 0
            return job["updated"] + max(rule["keep"], min(patience, fallback))
    return job["updated"] + fallback


def test_rounds_that_are_cut_short_never_erase_early_and_leave_nothing_overdue(site, url):
    rng = random.Random(url.partition(":")[0])
    rules = [
        {"origin": "foreign", "keep": 120},
        {"function": "state.*", "outcome": "failed", "keep": 8 * HOUR},
        {"function": "test.*", "keep": 300},
    ]
    masters = [site(url, keep_jobs_seconds=3 * HOUR, rules=rules) for _ in range(2)]
    jobs = {}
    for step in range(120):
        master = rng.choice(masters) if step % 3 == 0 else masters[step % 3 - 1]
        master.now = now = max(each.now for each in masters) + rng.choice([1, 60, 200, 900])
        jid, function = f"j{step}", rng.choice(["test.ping", "state.apply", "cmd.run"])
        origin, failed = rng.choice(["published", "published", "foreign"]), rng.random() < 0.3
        missing = origin == "published" and rng.random() < 0.4
        if origin == "published":
            master.publish(jid, ["a", "b"][:1 + missing], function)
        master.answer(jid, "a", state("x"), retcode=int(failed), fun=function)
        jobs[jid] = dict(
            function=function, origin=origin, failed=failed, missing=missing, updated=now
        )
        late = rng.choice(list(jobs))
        if jobs[late]["missing"]:
            master.answer(late, "b", state("x"), fun=jobs[late]["function"])
            jobs[late] |= {"missing": False, "updated": now}

        finished = master.cache.upkeep(budget=rng.choice([0, 100]))["finished"]
        left = master.jids()
        for jid, job in list(jobs.items()):
            if jid not in left:
                assert due(jobs.pop(jid), rules, 3 * HOUR) < now, job
            elif finished:
                assert due(job, rules, 3 * HOUR) + 300 >= now, job


def test_store_outcome_keeps_how_a_return_ended_and_judges_each_by_itself(site, url):
    master = site(
        url,
        rules=[
            {"function": "state.*", "keep": "2d"},
            {"user": "auditor", "store": "everything"},
            {"function": "state.*", "outcome": "succeeded", "store": "outcome"},
        ],
    )
    fine, broken = state("x", changes={"diff": "+"}), state("x", False)
    master.run("j", {"a": fine, "b": broken}, "state.apply")
    master.answer("j", "c", fine, user="auditor")
    a, b, c = master.cache.returns("j")
    assert (a["withheld"], a["succeeded"], a["states"]["changed"]) == ("by-rule", True, 1)
    assert "not stored" in a["return"]
    assert (b["return"], c["return"]) == (broken, fine)
    (status,) = master.cache.status("j")
    assert (status["succeeded"], status["failed"]) == (["a", "c"], ["b"])
    assert not master.cache.save_return(a_return("j", "a", fine, fun="state.apply"))
    assert master.cache.status("j")[0]["conflicting"] == []


def test_store_outcome_keeps_no_digest_that_would_let_a_guess_be_checked(site):
    master = site(rules=[{"function": "pillar.*", "store": "outcome"}])
    master.run("j", {"a": "hunter2", "b": "sesame"}, "pillar.get")
    lines = objects(master.command("export").stdout)[1:-1]
    a, b = (line["withheld"] for line in lines if line["kind"] == "return")
    assert a == b


@pytest.mark.parametrize("origin", ["scheduled", "salt-call", "runner"])
def test_store_outcome_by_origin_holds_for_a_real_masters_returns_and_events(site, origin):
    master = site(rules=[{"origin": origin, "store": "outcome"}])
    replay(load_returner(master.url, **master.opts), recorded_calls())
    origins = {row["jid"]: row["origin"] for row in master.cache.jobs(limit=0, all=True)}
    chosen = {jid for jid in origins if origins[jid] == origin}
    returns = [row for jid in origins for row in master.cache.returns(jid)]
    assert {row["jid"] for row in returns if "a rule" in str(row["return"])} == chosen != set()

    events = [row["data"] for row in master.cache.events() if "return" in row["data"]]
    events = [data for data in events if data.get("jid") in origins]
    withheld = ["a rule" in str(data["return"]) for data in events]
    assert withheld == [data["jid"] in chosen for data in events] and any(withheld)
