"""`jobcache erase`, for a secret that no pattern finds."""

import pytest

from support.highstates import highstate
from support.inside import Files, inside, searchable
from support.moving import export_of
from support.stories import objects, state

SECRET = "Zq7-marked-secret"
JID, OTHER, PROBE = "20260101120000000001", "20260101120000000002", "20260101120000000003"


def leak(master):
    """The first run also makes the base of the second."""
    (failed,) = (states := state(SECRET, False, comment=SECRET)).values()
    failed["start_time"] = "12:00:00.123456"
    for jid, more, minion in [(JID, states, "a"), (OTHER, {}, "b")]:
        value = highstate("web", 0, 1)["return"] | more
        master.run(jid, {minion: value}, "state.apply", arg=[SECRET] * len(more))
    master.run(PROBE, {"a": {"jid": JID, "arg": [SECRET]}}, "saltutil.find_job", arg=[JID])
    events = {f"salt/job/{JID}/new": {"arg": [SECRET]}, "file.managed": failed}
    events |= {"custom": {"data": {"jid": JID, "a": SECRET}}, "kept": {"jid": OTHER}}
    master.cache.save_events({"tag": tag, "data": data} for tag, data in events.items())


def erase(master, *words):
    done = master.command("erase", *words, "--out=json")
    return done.returncode, objects(done.stdout)[0]


def test_a_job_goes_from_the_store_and_its_mirrors_with_all_that_repeats_it(
    site, url, fresh_url, tmp_path
):
    mirror = fresh_url("sqlite")
    master = site(url, mirrors=[mirror, f"jsonl://{tmp_path}/sink.jsonl"])
    leak(master)
    master.cache.drain()
    master.cache.upkeep()
    other = master.cache.returns(OTHER)

    before = [export_of(each) for each in (url, mirror)]
    status, planned = erase(master, JID, "--dry-run")
    assert [export_of(each).count(SECRET) for each in (url, mirror)] == [
        each.count(SECRET) for each in before
    ]
    assert all(SECRET in each for each in before)

    status, report = erase(master, JID)
    assert status == 0 and report == planned
    assert (report["jobs"], report["related"], report["events"]) == ([JID], [PROBE], 3)
    assert report["mirrors"] == [mirror] and "a sink keeps" in report["unreached"][0]
    assert not any(SECRET in export_of(each) for each in (url, mirror))
    assert SECRET.encode() not in searchable(Files(master.folder / "jobcache-spool"))
    assert SECRET not in master.command("states", "--failing").stdout
    assert master.jids() == {OTHER} and master.cache.returns(OTHER) == other
    assert [event["tag"] for event in master.cache.events()] == ["kept"]
    assert master.cache.stats()["events"] == 1
    assert master.command("verify").returncode == 0
    assert erase(master, JID)[0] == 4


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "redis"])
def test_text_that_highstates_share_goes_with_the_last_job_that_had_it(
    site, fresh_url, shared_server, kind
):
    master, value = site(url := fresh_url(kind)), highstate("web", 0, 1)["return"]
    for jid in "123":
        master.run(jid, dict.fromkeys("ab", value | state(SECRET)), "state.apply")
    master.run("4", dict.fromkeys("ab", value), "state.apply")
    assert erase(master, "1")[0] == 0 and SECRET in str(master.cache.returns("2"))
    assert SECRET.encode() in searchable(inside(url, shared_server))
    assert erase(master, "2", "3")[0] == 0
    assert SECRET.encode() not in searchable(inside(url, shared_server))
    assert [row["return"] for row in master.cache.returns("4")] == [value, value]


@pytest.mark.parametrize("down", ["store", "mirror"])
def test_in_an_outage_the_spool_is_cleared_and_the_rest_is_left_for_another_try(
    site, dead_url, down
):
    master = site(dead_url) if down == "store" else site(mirrors=[dead_url])
    leak(master)
    spool = Files(master.folder / "jobcache-spool")
    assert SECRET.encode() in searchable(spool)
    done = master.command("erase", JID)
    assert done.returncode == 5 and f"the {down}" in done.stdout.partition("Not reached")[2]
    assert SECRET.encode() not in searchable(spool)
    assert master.cache.status(OTHER)[0]["succeeded"] == ["b"]


def test_a_search_says_when_hidden_jobs_match_too(site):
    master = site()
    leak(master)
    done = master.command("jobs", "--grep", SECRET)
    assert PROBE not in done.stdout and "1 hidden job" in done.stderr and "--all" in done.stderr
    assert "hidden" not in master.command("jobs", "--grep", SECRET, "--all").stderr
    assert "hidden" not in master.command("jobs", "--grep", "nowhere at all").stderr
