import contextlib
import sqlite3

import pytest

from support.stories import Master, run_command, state


@pytest.fixture
def master(fresh_url):
    return Master(fresh_url("file"))


@pytest.fixture
def hostile():
    """Markup of every kind, what XML cannot hold, and a pattern's gap."""
    return "</script></title>]]><img src=x onerror=\"document.title='run'\">&lt;{}\x01\x1b\uffff"


@pytest.fixture
def orchestrated(master):
    """The orchestration "orch". `b` fails its first step, and `c` misses its second."""
    master.publish("orch", None, "runner.state.orchestrate", id="m", tgt="m")
    master.run("one", {"a": state("x"), "b": state("x", False, comment="no disk")}, "state.sls")
    master.publish("two", ["a", "c"], "state.sls")
    master.answer("two", "a", state("y", changes={"diff": "+more"}))
    steps = {
        f"salt_|-{name}_|-{name}_|-state": {"result": True, "changes": {}, "__jid__": jid}
        for name, jid in [("prepare", "one"), ("deploy", "two")]
    }
    master.run_runner("orch", "runner.state.orchestrate", {"data": {"m": steps}, "retcode": 0})
    return master


@pytest.fixture
def damaged(tmp_path):
    """Makes a store whose job "j" went well, and spoils a column of its last return."""

    def make(column, minions=2):
        master = Master(f"sqlite://{tmp_path}/jobs.db")
        master.run("j", {f"m{n:03}": state("x") for n in range(minions)}, "state.apply")
        master.cache.close()
        last = "kind = 3 AND key = (SELECT max(key) FROM facts WHERE kind = 3)"
        with contextlib.closing(sqlite3.connect(tmp_path / "jobs.db")) as database:
            database.executescript(f"UPDATE facts SET {column} = x'0102030400c0' WHERE {last}")
        return master

    return make


@pytest.fixture
def cut_off(tmp_path):
    """The command of a master whose Redis is not running, and whose spool has the good job "j"."""
    url = f"redis+unix://{tmp_path}/redis.sock"
    (tmp_path / "master").write_text(f"cachedir: {tmp_path}\njobcache.url: {url}\n")
    Master(url, cachedir=str(tmp_path)).run("j", {"a": state("x")}, "state.apply")
    return lambda *words: run_command("-c", tmp_path, *words)
