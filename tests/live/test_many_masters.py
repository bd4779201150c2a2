"""A cluster of three masters, and a syndic."""

import shutil
from pathlib import Path

import pytest
from support.daemon import free_port
from support.salt_site import PATIENCE, Master, joining, minion_settings, needs_salt
from support.salt_site import salt_config, salt_release
from support.stories import objects

pytestmark = needs_salt

ADDRESSES = ["127.0.0.1", "127.0.0.2", "127.0.0.3"]


def start_cluster(site, drop_in, addresses=ADDRESSES, **settings):
    shared = {name: free_port() for name in ("publish_port", "ret_port", "cluster_pool_port")}
    shared |= {"cluster_id": "test", "cluster_pki_dir": str(site.folder / "pki")}
    (site.folder / "pki").mkdir()
    masters = []
    for address in addresses:
        own = {"interface": address, "cluster_peers": [a for a in addresses if a != address]}
        masters.append(Master(site, address, drop_in, **shared, **own, **settings))
        masters[0].wait_until_it_listens()  # It makes the cluster's keys.
    return masters


@pytest.mark.parametrize("backend", ["postgres", "redis", "file"])
def test_three_masters_agree_on_a_job_that_one_of_them_sent(site, fresh_url, backend):
    if salt_release() < 3007:
        pytest.skip("clusters came with Salt 3007")
    masters = start_cluster(site, salt_config(fresh_url(backend)))
    names = ["web01", "web02", "web03"]
    site.minions(dict(zip(names, masters)))
    masters[0].add_dead_minion("dead01", like="web01")

    jid = masters[0].finish("*", "test.echo", "hello")["jid"]
    calls = [
        ("jobs.list_jobs", {}),
        ("jobs.list_job", {"jid": jid}),
        ("jobs.lookup_jid", {"jid": jid, "missing": True}),
    ]
    first, second, third = (master.printed_by_runners(calls, "json") for master in masters)
    assert first == second == third
    listed, job, returns = objects(first)
    assert list(listed) == [jid] and listed[jid]["User"] == job["User"] != ""
    assert (job["Target"], job["Arguments"], job["Minions"]) == ("*", ["hello"], ["dead01", *names])
    assert returns == dict.fromkeys(names, "hello") | {"dead01": "Minion did not return"}
    assert len({row["master"] for row in masters[2].ask("show", jid)}) > 1
    assert masters[1].ask("status", jid)[0]["conflicting"] == []
    assert [master.errors() for master in masters] == [[], [], []]


def test_a_peers_trimmed_copy_of_a_large_return_neither_replaces_it_nor_conflicts(site, fresh_url):
    if salt_release() < 3007:
        pytest.skip("clusters came with Salt 3007")
    (site.folder / "engines").mkdir()
    shutil.copy(Path(__file__).with_name("peer_returns.py"), site.folder / "engines")
    drop_in = salt_config(fresh_url("file")).replace("- jobcache: {}", "- peer_returns: {}")
    own, peer = start_cluster(site, drop_in, ADDRESSES[:2], module_dirs=[str(site.folder)])
    site.minions({"web01": own}, max_event_size=10_000_000)  # Or the minion itself trims it.
    peer.wait_until(lambda: "listens for peers" in peer.log(), "the engine")

    jid = own.finish("web01", "cmd.run", "printf %02000000d 0")["jid"]
    peer.wait_until(lambda: "stored web01's VALUE_TRIMMED" in peer.log(), "the trimmed copy")
    own.wait_until(lambda: len(own.ask("show", jid)[0]["return"]) == 2_000_000, "the whole return")
    (status,) = peer.ask("status", jid)
    assert (status["exit_status"], status["conflicting"]) == (0, [])


def test_a_top_master_knows_the_minions_and_returns_behind_a_syndic(site):
    top = Master(site, "top", salt_config(), order_masters=True)
    upwards = {"syndic_master": "127.0.0.1", "syndic_master_port": top.settings["ret_port"]}
    lower = Master(site, "lower", salt_config(), syndic_log_file="syndic.log", **upwards)
    own = {"returner_dirs": minion_settings(None)["returner_dirs"]}
    own["publish_port"] = top.settings["publish_port"]  # Or it would take the lower master's.
    lower.configure("minion", joining(top) | own)
    site.minions({"web01": lower, "web02": lower})
    lower.add_dead_minion("dead01", like="web01")
    top.wait_until_it_listens()
    lower.start("salt-syndic")
    lower.wait_until(lambda: "Syndic successfully connected" in lower.log(), "the syndic")

    def relayed():
        """A syndic that has just connected may still miss a publish."""
        jid = top.publish("*", "test.echo", "hello")
        return lower.ask("wait", jid, "--grace", 20, "--timeout", 20)[0]["origin"] and jid

    jid = top.wait_until(relayed, "a job to pass the syndic")
    expected = ("--expect", "web01", "--expect", "web02", "--ignore", "dead*", "--ignore", "lower")
    top.ask("wait", jid, "--timeout", PATIENCE, *expected)
    for master in (top, lower):
        (status,) = master.ask("status", jid)
        assert (status["succeeded"], status["missing"]) == (["web01", "web02"], ["dead01"])
        assert status["origin"] == "published" and status["targets"] == ["*"]
        assert not status["reused"]
    job = top.runner("jobs.list_job", jid)
    assert job["Arguments"] == ["hello"] and job["Result"]["web02"]["return"] == "hello"
    assert top.errors() == lower.errors() == []
