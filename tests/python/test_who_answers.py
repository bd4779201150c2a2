"""What the Salt extension adds to a master's own idea of a job. See also live/test_expected.py."""

import pytest
from support.relay import Relay
from support.replay import load_module
from support.stories import Master, a_return

import jobcache
from jobcache.saltext.bus import Listener

PING = {"cmd": "publish", "fun": "test.ping", "arg": [], "tgt": "*", "user": "root"}


def store_job(returner, ret):
    """Salt's calls for a return."""
    if ret["jid"] == "req":
        ret |= {"jid": returner.prep_jid(), "tgt": ret["id"], "tgt_type": "glob"}
        returner.save_load(ret["jid"], ret)
    returner.save_load(ret["jid"], ret)
    returner.returner(ret)
    return ret["jid"]


def state_of(opts, jid):
    return jobcache.Cache.from_config(opts).status(jid)[0]["state"]


@pytest.mark.parametrize(
    "jid, claim",
    [
        ("deploy-42", {"tgt": "evil"}),
        ("20261225100001000001", {"tgt": "evil"}),
        ("deploy-42", {"schedule": "nightly"}),
        ("deploy-42", {"Minions": ["evil"]}),
        ("deploy-42", {"tgt": "evil", "fun": "runner.manage.up"}),
    ],
)
def test_a_return_cannot_make_itself_all_that_a_coming_job_awaits(opts, jid, claim):
    returner = load_module("returners", opts | {"order_masters": False})
    assert state_of(opts, store_job(returner, a_return(jid, "evil") | claim)) == "incomplete"
    returner.save_load(jid, PING, ["a"])
    assert state_of(opts, store_job(returner, a_return(jid, "a"))) == "succeeded"
    assert state_of(opts, store_job(returner, a_return("req", "a"))) == "succeeded"


@pytest.mark.parametrize(
    "told",
    [
        {"all_minions": ["a", "b"], "tgt": ["a", "b", "dead"]},
        {"all_minions": "VALUE_TRIMMED", "tgt": ["a", "b", "dead"]},
        {"all_minions": "VALUE_TRIMMED", "tgt": "VALUE_TRIMMED"},
        "VALUE_TRIMMED",
    ],
)
def test_a_batch_is_whole_from_its_event_even_if_that_is_trimmed(opts, returner, told):
    returner.save_load("ping", PING | {"tgt": ["a", "b", "dead"], "tgt_type": "list"}, ["a", "b"])
    for minion in "ab":
        store_job(returner, a_return("ping", minion))
    Listener(opts).hear("salt/batch/job/new", {"state": told})
    returner.save_load("job", PING | {"tgt": ["a"], "tgt_type": "list"}, ["a"])
    store_job(returner, a_return("job", "a"))
    (row,) = jobcache.Cache.from_config(opts).status("job")
    assert (row["missing"], row["targets"]) == (["b", "dead"], ["a", "b", "dead"])


def test_a_trimmed_batch_without_its_ping_never_succeeds(opts, returner):
    Listener(opts).hear("salt/batch/job/new", {"state": "VALUE_TRIMMED"})
    returner.save_load("job", PING | {"tgt": ["a"], "tgt_type": "list"}, ["a"])
    assert state_of(opts, store_job(returner, a_return("job", "a"))) == "incomplete"


def test_a_top_master_closes_each_of_many_jobs_once_its_syndics_had_their_time(opts, url):
    opts |= {"jobcache.url": url, "order_masters": True, "master_job_cache": "jobcache"}
    returner = load_module("returners", opts | {"syndic_wait": 3600})
    jids = [f"job{number}" for number in range(40)]
    for jid in jids:
        returner.save_load(jid, PING, ["a"])
        store_job(returner, a_return(jid, "a"))
    returner.clean_old_jobs()
    peer = jobcache.Cache(url)
    assert {row["state"] for row in peer.status(*jids)} == {"incomplete"}
    load_module("returners", opts | {"syndic_wait": 0}).clean_old_jobs()
    assert {row["state"] for row in peer.status(*jids)} == {"succeeded"}


def test_no_peer_is_green_while_a_top_master_is_cut_off(shared_server, tmp_path):
    server = shared_server("redis")
    url = server.fresh_url()
    with Relay(server.port) as relay:
        top = Master(relay.relayed(url), id="top", cachedir=str(tmp_path))
        top.cache.save_roster("job", [], syndics="awaited")
        top.run("job", {"a": True})
    top.now += 1
    top.cache.save_minions("job", ["b"], "syndic")
    peer = Master(url)
    assert "syndics" in peer.cache.status("job")[0]["notes"][0]

    top = Master(url, now=top.now + 60, id="top", cachedir=str(tmp_path))
    top.cache.ask("salt.syndics_heard", wait=5)
    assert peer.cache.status("job")[0]["state"] == "incomplete"
    top.cache.drain()
    top.cache.ask("salt.syndics_heard", wait=5)
    assert peer.cache.status("job")[0]["missing"] == ["b"]
    peer.answer("job", "b")
    assert peer.cache.status("job")[0]["state"] == "succeeded"
