"""One store over the three nodes of a Redis Cluster."""

import pytest
from support.daemon import wait_until
from support.highstates import highstate
from support.redis import Cluster
from support.steady import SteadyWriter
from support.stories import a_return

import jobcache


@pytest.fixture(scope="module")
def cluster():
    with Cluster(durable=True) as running:
        yield running


def keys_of(url, node):
    return node.command("KEYS", url.partition("prefix=")[2] + ":*")


def test_jobs_spread_over_the_nodes_by_one_connection_each(cluster):
    url = cluster.fresh_url()
    one_seed = f"redis+cluster://{cluster.nodes[1].address}?{url.partition('?')[2]}"
    for node in cluster.nodes:
        node.command("CONFIG", "RESETSTAT")
    with jobcache.Cache(one_seed, timeout=30) as cache:
        for number in range(300):
            cache.save_return(a_return(f"2026010112000000{number:04}", "a"))
        assert len(cache.jobs(limit=1000)) == 300
        for node in cluster.nodes:
            assert node.info("commandstats")["cmdstat_hello"].startswith("calls=1,")
            assert "errorstat_MOVED" not in node.info("errorstats")
            assert sum(b":job:" in key for key in keys_of(url, node)) > 70


def test_no_return_is_lost_while_a_slot_moves(cluster, tmp_path):
    url = cluster.fresh_url()
    source, target = cluster.nodes[0], cluster.nodes[2]
    with SteadyWriter(url, tmp_path) as master:
        master.advance(100)
        slot = source.command("CLUSTER", "KEYSLOT", keys_of(url, source)[0])
        reader = jobcache.Cache(url, timeout=30)
        known = {row["jid"] for row in reader.jobs(limit=1000)}
        with cluster.moving(slot, source, target) as move_keys:
            for _ in range(3):
                move_keys(2)
                master.advance(40)
            while move_keys(100):
                pass
            # The slot is still the source's, which sends every reader on with ASK.
            assert known <= {row["jid"] for row in reader.jobs(limit=1000)}
            assert "errorstat_ASK" in source.info("errorstats")
        assert known <= {row["jid"] for row in reader.jobs(limit=1000)}
        assert "errorstat_MOVED" in source.info("errorstats")
        master.advance(100)
    master.verify()
    assert source.command("CLUSTER", "COUNTKEYSINSLOT", slot) == 0


def test_no_return_is_lost_while_a_node_is_down(cluster, tmp_path, caplog):
    node = cluster.nodes[1]
    with SteadyWriter(cluster.fresh_url(), tmp_path) as master:
        node.daemon.kill()
        try:
            wait_until(lambda: "outage: " in caplog.text, "a write to that node")
            master.advance()
        finally:
            node.daemon.start()
    master.verify()


def test_no_return_is_lost_when_a_replica_takes_over(tmp_path):
    with Cluster(durable=True) as cluster:
        replicas = [cluster.add_replica(node) for node in cluster.nodes]
        with SteadyWriter(cluster.fresh_url() + "&replicas=1", tmp_path) as master:
            master.advance(60)
            cluster.nodes[0].daemon.kill()
            master.advance(60)
            replicas[0].command("CLUSTER", "FAILOVER", "TAKEOVER")
            cluster.add_replica(replicas[0])
        master.verify()


def test_a_cluster_node_under_a_plain_url_is_refused_with_advice(cluster):
    with pytest.raises(jobcache.InvalidError, match=r"start the URL with redis\+cluster://"):
        jobcache.Cache(cluster.nodes[0].url, timeout=30).new_jid()


@pytest.mark.parametrize("emptied", range(3))
def test_an_emptied_node_costs_no_highstate_that_another_node_holds(cluster, emptied):
    url = cluster.fresh_url()
    with jobcache.Cache(url, timeout=30) as cache:
        for number in range(24):
            load = highstate(("web", "apps")[number % 2], number % 4, 1)
            cache.save_return(load | {"jid": f"job{number}"})
    node = cluster.nodes[emptied]
    held = {key.decode().partition(":job:0:")[2] for key in keys_of(url, node)}
    for key in keys_of(url, node):
        node.command("DEL", key)
    with jobcache.Cache(url, timeout=30) as cache:
        others = {f"job{number}" for number in range(24)} - held
        assert 0 < len(others) < 24
        assert [jid for jid in others if not cache.returns(jid)] == []
        cache.expire(keep="forever")
    assert any(key.endswith(b":spares") for key in keys_of(url, node))
