"""Salt returners as mirrors: the guide's own, and Salt's `postgres`."""

import json
import re

from support.paths import ROOT
from support.postgres import SUPERUSER, Postgres
from support.salt_site import Master, needs_salt, salt_config
from support.salt_story import live_through
from support.webhook import Webhook

pytestmark = needs_salt

TABLES = """
CREATE TABLE jids (jid text PRIMARY KEY, load text);
CREATE TABLE salt_returns (fun text, jid text, return text, full_ret text, id text, success text);
CREATE TABLE salt_events (tag text, data text, master_id text);
"""


def test_the_guides_returner_alerts_once_a_job_and_postgres_fills_salts_tables(site):
    guide = (ROOT / "docs/plugins.md").read_text()
    refusals = [503, 429]
    with Postgres() as server, Webhook(lambda _: refusals.pop() if refusals else 200) as hook:
        url = server.fresh_url()
        server.sql(url, TABLES)
        database = {"host": "127.0.0.1", "port": server.port, "user": SUPERUSER}
        database["db"] = url.rpartition("/")[2]
        settings = {f"returner.postgres.{key}": value for key, value in database.items()}
        settings |= {"event_return": "jobcache", "jobcache.abandon_after": "20s"}
        mirrors = re.search("```yaml\n(.*?)```", guide, re.S)[1] + "  - returner://postgres\n"
        mirrors = re.sub("https://.*", hook.url, mirrors)
        master = Master(site, "master1", salt_config() + mirrors, **settings)
        (master.root / "states/_returners").mkdir()
        code = re.search("```python\n(.*?)```", guide, re.S)[1]
        (master.root / "states/_returners/alert.py").write_text(code)
        master.wait_until_it_listens()
        assert master.runner("saltutil.sync_returners") == ["returners.alert"]
        jobs = live_through(site, master)

        # Salt's returner only logs that its database is down.
        server.daemon.stop()
        jobs["outage"] = master.finish("web01", "test.true")
        master.wait_until(lambda: "could not connect" in master.log(), "the outage")
        server.daemon.start()

        def rows(columns, table):
            query = f"SELECT coalesce(json_agg(json_build_array({columns})), '[]') FROM {table}"
            return json.loads(server.sql(url, query))

        last = f"salt/job/{jobs['outage']['jid']}/ret/web01"
        master.wait_until(lambda: [last] in rows("tag", "salt_events"), "the last event")
        master.wait_until(lambda: len(hook.messages()) >= 2, "the alerts")
        loads = dict(rows("jid, load::json", "jids"))
        returns = rows("jid, id", "salt_returns")

    for job in jobs.values():
        answered = [minion for jid, minion in returns if jid == job["jid"]]
        assert sorted(answered) == sorted(job["succeeded"] + job["failed"])
        assert [loads[job["jid"]]["tgt"]] == job["targets"]
    dead = loads[jobs["dead"]["jid"]]
    assert (dead["fun"], dead["arg"][0], dead["user"]) == ("test.arg", 1.0, jobs["dead"]["user"])
    assert not any("key" in load or "return" in load for load in loads.values())
    assert hook.messages() == [
        {"jid": jobs["states"]["jid"], "failed": ["web01"], "missing": []},
        {"jid": jobs["dead"]["jid"], "failed": [], "missing": ["dead01"]},
    ]
    assert [line for line in master.errors() if "mirror outage: " not in line] == []
