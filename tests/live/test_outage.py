"""A master whose database goes away."""

from support.postgres import Postgres
from support.salt_site import Master, needs_salt, salt_config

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
