"""Neither damage nor its repair makes a failure look like a success."""

import contextlib
import os
import sqlite3
import time

import pytest

from support.stories import NOON, Master, state

QUESTIONS = [["latest"], ["latest", "--highstate"], ["minions"], ["states", "--failing"]]


def exits(url, questions):
    done = [Master(url).command(*words) for words in questions]
    assert all("the store has" in each.stdout + each.stderr for each in done if each.returncode)
    return {each.returncode for each in done}


def spoil_sql(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(statement)


class Log:
    """A file store, and the bytes that the last `record()` added to it."""

    def __init__(self, tmp_path):
        self.url = f"file://{tmp_path}/jobs"
        self.master = Master(self.url)
        self.master.run("job1", {"a": state("x")}, "state.apply")
        (self.path,) = (tmp_path / "jobs").glob("*.log")
        self.backup = tmp_path / "backup"

    def record(self, write):
        self.begin = self.path.stat().st_size
        write(self.master)
        self.end = self.path.stat().st_size
        self.master.run("other", {"z": True})
        self.master.cache.close()
        self.backup.write_text(self.master.command("export").stdout)

    def spoil(self, at, count=1):
        data = bytearray(self.path.read_bytes())
        data[at:at + count] = bytes(byte ^ 0x55 for byte in data[at:at + count])
        self.path.write_bytes(data)

    def state(self, jid):
        with Master(self.url).cache as cache:
            return cache.status(jid)[0]["state"]


@pytest.mark.parametrize("kind", [1, 3], ids=["load", "return"])
def test_a_damaged_newest_run_is_not_passed_over_in_silence(tmp_path, kind):
    master = Master(f"sqlite://{tmp_path}/jobs.db")
    master.run("old", {"a": state("x")}, "state.apply")
    master.run("new", {"a": state("x", False)}, "state.apply")
    master.cache.close()
    assert exits(master.url, QUESTIONS) == {0}
    newest = f"kind = {kind} AND time = (SELECT max(time) FROM facts)"
    spoil_sql(tmp_path / "jobs.db", f"UPDATE facts SET summary = x'0102030400c0' WHERE {newest}")
    assert exits(master.url, QUESTIONS) == {3}


def test_nor_is_one_that_a_log_can_no_longer_index(tmp_path):
    log = Log(tmp_path)
    log.master.publish("job2", ["a"], "state.apply")
    log.record(lambda master: master.answer("job2", "a", state("x", False)))
    log.spoil(log.begin + 35)
    assert exits(log.url, QUESTIONS) == {3}
    with Master(log.url).cache as cache:
        assert [cache.latest().exit_status for _ in range(3)] == [3, 3, 3]


LOSSES = {
    "conflict": lambda master: master.answer("job1", "a", "differs"),
    "roster": lambda master: master.cache.save_minions("job1", ["b"]),
    "stray": lambda master: master.answer("job1", "stray", "failed", 1),
}


@pytest.mark.parametrize("where", ["head", "end"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_job_does_not_succeed_by_what_a_repair_leaves(tmp_path, loss, where):
    log = Log(tmp_path)
    log.record(LOSSES[loss])
    truth = log.state("job1")
    log.spoil(log.begin + 30 if where == "head" else log.end - 1)
    assert log.master.command("verify", "--repair").returncode == 0
    assert (log.state("job1"), log.state("other")) == ("incomplete", "succeeded")
    log.master.command("import", log.backup)
    with Master(log.url).cache as cache:
        (row,) = cache.status("job1")
    assert (row["state"], row["damaged"]) == (truth, False)


def test_a_late_return_does_not_make_up_for_a_lost_record(tmp_path):
    log = Log(tmp_path)
    log.master.cache.save_minions("job1", ["late"])
    log.record(LOSSES["conflict"])
    log.spoil(log.begin + 30)
    log.master.command("verify", "--repair")
    Master(log.url, now=2**32).answer("job1", "late")
    assert log.state("job1") == "incomplete"


def test_a_stray_failure_that_is_set_aside_leaves_a_trace(tmp_path):
    master = Master(f"sqlite://{tmp_path}/jobs.db")
    master.run("job1", {"a": True})
    LOSSES["stray"](master)
    master.cache.close()
    spoil_sql(
        tmp_path / "jobs.db",
        "UPDATE facts SET summary = x'0102030400c0' WHERE key = CAST('stray' AS BLOB)",
    )
    assert master.command("verify", "--repair").returncode == 0
    assert master.command("status", "job1").returncode == 3


@pytest.mark.parametrize("extent", ["the jid", "two records"])
def test_damage_in_an_unknown_job_puts_only_older_jobs_in_doubt(tmp_path, extent):
    log = Log(tmp_path)
    log.record(lambda master: [LOSSES[loss](master) for loss in ("roster", "conflict")])
    if extent == "the jid":
        log.spoil(log.begin + 20, 12)
    else:
        log.spoil(log.begin + 30, log.end - log.begin - 30)
    questions = [["status", "job1"], ["wait", "job1"], ["jobs"], *QUESTIONS]
    assert exits(log.url, questions) == {3}
    assert log.state("other") == "succeeded"
    assert log.master.command("verify", "--repair").returncode == 0
    assert exits(log.url, questions[:3]) == {3}
    later = Master(log.url, now=time.time() + 1)
    later.run("later", {"a": state("x"), "z": state("x")}, "state.apply")
    assert exits(log.url, [["status", "later"], ["jobs", "--limit", "1"], *QUESTIONS]) == {0}


@pytest.mark.parametrize("where", ["head", "end"])
def test_an_older_run_is_not_the_latest_because_a_repair_took_the_newer(tmp_path, where):
    log = Log(tmp_path)
    log.master.publish("job2", ["a"], "state.apply")
    log.record(lambda master: master.answer("job2", "a", state("x", False)))
    log.spoil(log.begin + 35 if where == "head" else log.end - 1)
    assert log.master.command("verify", "--repair").returncode == 0
    assert exits(log.url, QUESTIONS) == {3}
    log.master.command("import", log.backup)
    assert exits(log.url, QUESTIONS) == {0}


def test_restoring_one_of_two_lost_records_leaves_the_job_in_doubt(tmp_path):
    log = Log(tmp_path)
    log.record(lambda master: master.answer("job1", "b", state("x")))
    half, first = log.backup.read_text(), log.begin
    log.master = Master(log.url, now=NOON + 5)
    log.record(LOSSES["stray"])
    log.spoil(first + 30)
    log.spoil(log.begin + 30)
    log.master.command("verify", "--repair")
    log.backup.write_text(half)
    log.master.command("import", log.backup)
    assert log.state("job1") == "incomplete"


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("where", ["head", "end"])
def test_upkeep_does_not_tidy_damage_away(tmp_path, loss, where):
    log = Log(tmp_path)
    log.record(LOSSES[loss])
    log.spoil(log.begin + 30 if where == "head" else log.end - 1)
    past = Master(log.url, now=NOON - 10**8)
    past.run("old", {"z": os.urandom(1 << 20)})
    past.cache.close()
    keep = f"{int(time.time()) - NOON + 10**6}s"
    assert log.master.command("expire", "--keep", keep).returncode == 0
    assert not log.path.exists()
    assert (log.state("job1"), log.state("other")) == ("incomplete", "succeeded")
    assert log.master.command("verify").returncode == 0
    log.master.command("import", log.backup)
    assert log.master.command("status", "job1", "--out=json").stdout.count('"damaged":false') == 1
