"""What format 2 adds to the views: missing minions, the kind of run, and states."""

import tarfile

import pytest
from support.highstates import highstate
from support.paths import DATA
from support.postgres import as_user
from support.stories import Master, state


@pytest.fixture(params=["new", "upgraded"])
def master(request, server, url):
    """The one that is upgraded writes its jobs while the store still has format 1."""
    if request.param == "upgraded":
        with tarfile.open(DATA / "format-1.tar.xz") as archive:
            dump = next(each for each in archive if each.name.endswith("postgres.sql"))
            server.sql(url, archive.extractfile(dump).read().decode())
    return Master(url, timeout=30)


@pytest.fixture
def rows(server, url, role, master):
    """Asks as a role that may read only the views."""

    def ask(query):
        assert master.command("upgrade").returncode == 0
        server.sql(url, f"GRANT USAGE ON SCHEMA jobcache TO {role}")
        views = "jobcache.returns, jobcache.states, jobcache.missing"
        server.sql(url, f"GRANT SELECT ON {views} TO {role}")
        return sorted(server.sql(as_user(url, f"{role}:sesame"), query).splitlines())

    return ask


def test_the_missing_are_those_that_status_names(master, rows):
    master.publish("v-plain", ["a", 'dé"ad', "nul\0"])
    master.publish("v-list", ["a"], tgt=["a", "typo"], tgt_type="list")
    master.publish("v-syndic", ["a", "syndic", "both"])
    master.cache.save_minions("v-syndic", ["far"], "syndic")
    master.cache.save_minions("v-syndic", ["both"], "both")
    master.publish("v-killed", ["a", "b"])
    kill = {"fun": "saltutil.kill_job", "fun_args": ["v-killed"]}
    master.answer("kill", "b", "Signal 9 sent to job v-killed at pid 7", **kill)
    master.answer("v-scheduled", "a", schedule="s", tgt="a", tgt_type="glob")
    jids = ["v-plain", "v-list", "v-syndic", "v-killed", "v-scheduled"]
    for jid in jids[:-1]:
        master.answer(jid, "a")
    expected = [
        f"{status['jid']}|{minion}".replace("\0", r"\x00")
        for status in master.cache.status(*jids)
        for minion in status["missing"]
    ]
    assert len(expected) == 5
    assert rows("SELECT jid, minion FROM jobcache.missing WHERE jid LIKE 'v-%'") == sorted(expected)


def test_a_job_without_a_known_roster_has_a_row_without_a_minion(master, rows):
    master.answer("foreign", "a")
    unknown = rows("SELECT jid FROM jobcache.missing WHERE minion IS NULL")
    jobs = master.cache.jobs(limit=0, all=True, origin=["published", "foreign"])
    assert {job["jid"] for job in jobs} <= set(unknown) and "foreign" in unknown
    assert rows("SELECT DISTINCT kind FROM jobcache.returns WHERE jid <> 'foreign'") in (
        [],
        ["unknown"],
    )


def test_runs_show_their_kind_and_their_states(master, rows):
    states = state("fine") | state("new", changes={"diff": "+"}) | state('b"ad\0', False)
    master.run("v-high", {"a": states}, "state.apply")
    master.run("v-sls", {"a": state("fine")}, "state.apply", arg=["web"])
    master.run("v-dry", {"a": state("fine")}, "state.apply", arg=["test=True"])
    master.run("v-would", {"a": state("soon", None)}, "state.apply")
    master.run("v-ping", {"a": True})
    assert rows("SELECT jid, kind, states_pending FROM jobcache.returns WHERE jid ~ '^v-'") == [
        "v-dry|dry|0",
        "v-high|highstate|0",
        "v-ping|other|0",
        "v-sls|sls|0",
        "v-would|dry|1",
    ]
    assert rows("SELECT jid, minion, id, function, result FROM jobcache.states") == [
        r'v-high|a|b"ad\x00|file.managed|failed',
        "v-high|a|new|file.managed|changed",
        "v-would|a|soon|file.managed|pending",
    ]

    load = highstate("apps", 0, 0, "coded")
    master.cache.save_return(load)
    changed = [each for each in load["return"].values() if each["changes"]]
    assert rows("SELECT id, sls FROM jobcache.states WHERE jid = 'coded'") == sorted(
        f"{each['__id__']}|{each['__sls__']}" for each in changed
    )
