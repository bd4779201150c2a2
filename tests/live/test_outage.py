"""A master whose database goes away, or is slow."""

import subprocess

import msgpack
import pytest
from support.postgres import Postgres
from support.relay import Relay
from support.salt_site import PATIENCE, Master, needs_salt, salt_config
from support.stories import a_return

import jobcache

pytestmark = needs_salt


def test_salt_prints_results_with_the_database_down_and_the_engine_drains_them(site):
    with Postgres() as server:
        url = server.fresh_url()
        # With upkeep this rare and no further command, nothing but the engine can drain.
        master = Master(site, "master1", salt_config(url), loop_interval=3600)
        site.minions({"web01": master, "web02": master})
        before = master.finish("*", "test.true")
        assert before["state"] == "succeeded"

        server.daemon.stop()
        assert master.salt("*", "test.ping") == {"web01": True, "web02": True}
        (job,) = master.ask("jobs", "--function", "test.ping")
        master.wait_until(lambda: len(master.ask("show", job["jid"])) == 2, "both returns")
        assert master.runner("jobs.lookup_jid", job["jid"]) == {"web01": True, "web02": True}
        unknown = master.run("salt-run", "jobs.lookup_jid", before["jid"])
        assert "refused" in unknown.stdout + unknown.stderr

        server.daemon.start()
        elsewhere = jobcache.Cache(url, timeout=60)
        master.wait_until(lambda: elsewhere.status(job["jid"])[0]["exit_status"] == 0, "a drain")
        assert elsewhere.status(job["jid"])[0]["succeeded"] == ["web01", "web02"]
        master.wait_until(lambda: "outage over" in master.log(), "the end of the outage")
        assert [line for line in master.errors() if "outage: " not in line] == []


@pytest.mark.parametrize("backend", ["postgres", "redis"])
def test_behind_300_returns_to_a_slow_store_salt_publishes_once_and_prints_its_result(
    site, shared_server, fresh_url, backend
):
    url, runs = fresh_url(backend), site.folder / "runs"
    (site.folder / "sample").write_bytes(msgpack.packb(a_return("", "")))
    with Relay(shared_server(backend).port) as relay:
        master = Master(site, "master1", salt_config(relay.relayed(url)), **{"jobcache.timeout": 2})
        site.minions({"web01": master})
        assert master.finish("web01", "test.true")["state"] == "succeeded"

        burst = master.senders(site.folder / "sample", "burst", 1, 300, 1)
        with subprocess.Popen(burst, stdout=subprocess.PIPE) as senders:
            relay.delay = 1.5
            assert senders.stdout.readline()
            # With Salt's own timeout, after which its client would publish again.
            command = ("-t", 5, "web01", "cmd.shell", f"echo ran >> {runs}; echo done")
            assert master.salt(*command) == {"web01": "done"}
            assert senders.wait(PATIENCE) == 0

        peer, jids = jobcache.Cache(url, timeout=60), [f"burst-{n}" for n in range(300)]
        master.wait_until(lambda: all(job["succeeded"] for job in peer.status(jids)), "the burst")
        (job,) = master.wait_until(lambda: peer.jobs(function="cmd.shell"), "the job")
        master.wait_until(lambda: peer.status(job["jid"])[0]["exit_status"] == 0, "its return")
        assert master.log().count("Published command cmd.shell") == 1
        assert runs.read_text() == "ran\n"
