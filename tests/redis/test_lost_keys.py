"""Keys that eviction, or someone's slip, has removed or overwritten."""

import pytest
from support.command import jobcache as command
from support.stories import Master

MINIONS = ["a", "b"]
JIDS = [f"job{number}" for number in range(8)]


@pytest.fixture
def store(shared_server, tmp_path):
    class Store:
        server = shared_server("redis")
        master = Master(server.fresh_url(), timeout=30)

        def harm(self, how, pattern):
            keys = self.server.command("KEYS", f"{self.master.url.partition('=')[2]}:*:{pattern}")
            assert keys
            for key in keys:
                self.server.command(*(("DEL", key) if how == "removed" else ("SET", key, "other")))

        def verify(self, *options):
            return command("--url", self.master.url, "verify", *options, cwd=tmp_path).returncode

    for jid in JIDS:
        Store.master.run(jid, dict.fromkeys(MINIONS, True))
    return Store()


@pytest.mark.parametrize("how", ["removed", "overwritten"])
@pytest.mark.parametrize("index", ["starts:0", "history"])
def test_an_index_is_rebuilt_from_the_jobs(store, how, index):
    cache = store.master.cache
    before = cache.jobs(), cache.latest(), cache.jobs(minion="a")
    store.harm(how, index)
    assert {row["state"] for row in cache.status(*JIDS)} == {"succeeded"}
    assert (store.verify(), store.verify("--repair"), store.verify()) == (1, 0, 0)
    assert (cache.jobs(), cache.latest(), cache.jobs(minion="a")) == before


@pytest.mark.parametrize("how", ["removed", "overwritten"])
@pytest.mark.parametrize("key", ["job:0:job7", "heads:0:3:job7"])
def test_a_damaged_job_harms_no_other_and_can_be_written_again(store, how, key):
    cache = store.master.cache
    store.harm(how, key)
    assert [row["state"] == "succeeded" for row in cache.status(*JIDS)] == [True] * 7 + [False]
    latest = cache.latest()
    assert ([row["jid"] for row in latest], latest.exit_status) == (["job6", "job6"], 3)
    assert (store.verify(), store.verify("--repair"), store.verify()) == (1, 0, 0)
    store.master.run("job7", dict.fromkeys(MINIONS, True))
    assert [row["state"] for row in cache.jobs()] == ["succeeded"] * 8
