"""Batches, orchestrations and killed jobs as real masters reported them: see live/record.py."""

import gzip
import hashlib
import os
import time
from pathlib import Path

import msgpack
import pytest
from support import replay
from support.paths import DATA
from support.salt_runs import VERDICTS

import jobcache
from jobcache.saltext.bus import Listener


def batch_file(opts, jid):
    digest = hashlib.sha256(jid.encode()).hexdigest()
    return Path(opts["cachedir"], "jobs", digest[:2], digest[2:], ".batch.p")


class Replay:
    """A master that lives through a recording again, at the recorded times."""

    def __init__(self, release, opts, engine=True):
        packed = gzip.decompress((DATA / f"runs-{release}.msgpack.gz").read_bytes())
        recording = msgpack.unpackb(packed, strict_map_key=False)
        self.jids, self.answers = recording["jids"], recording["answers"]
        self.calls = iter(sorted(recording["calls"], key=lambda call: call["time"]))
        self.opts, self.now = opts | {"job_cache_store_endtime": True}, 0
        self.cache = jobcache.Cache.from_config(self.opts, clock=lambda: self.now)
        self.returner = replay.load_module("returners", self.opts)
        self.listener = Listener(self.opts) if engine else None
        for host in (self.returner._host, *([self.listener._host] if engine else [])):
            host._cache = self.cache

    def play(self, until=lambda call: False):
        """Up to the first call that meets `until`, and with it."""
        for call in self.calls:
            self.now = call["time"]
            if call["call"] == "batch_file":
                path = batch_file(self.opts, call["args"][0])
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(msgpack.packb(call["args"][1]))
            elif call["call"] != "event":
                replay.replay(self.returner, [call])
            elif self.listener:
                self.listener.hear(*call["args"])
            if until(call):
                break
        return self

    def status(self, name, **arguments):
        return self.cache.status(self.jids[name], **arguments)[0]


each_release = pytest.mark.parametrize("release", [3006, 3007, 3008])
with_and_without_engine = pytest.mark.parametrize("engine", [True, False])


@each_release
@with_and_without_engine
def test_each_run_has_the_right_verdict(opts, release, engine):
    master = Replay(release, opts, engine).play()
    runs = {name: master.status(name, run=True) for name in VERDICTS}
    assert {name: (run["exit_status"], run["missing"]) for name, run in runs.items()} == VERDICTS
    assert master.status("killed")["killed"] == ["web02"]
    assert master.status("batch that halted", run=True)["exit_status"] == 3


@each_release
def test_salt_gets_the_answers_of_local_cache(opts, release):
    master = Replay(release, opts).play()
    ours, theirs = replay.answers(master.returner), master.answers
    assert ours["get_jid"] == theirs["get_jid"]
    batches = [jid for jid in theirs["get_jids"] if batch_file(opts, jid).exists()]
    for jid, job in theirs["get_jids"].items():
        differing = {key for key in job if ours["get_jids"][jid][key] != job[key]} - {"EndTime"}
        if job["Function"][:7] == "runner.":
            assert differing == {"Arguments"}
        else:
            assert differing <= ({"Target", "Target-type"} if jid in batches else set())


@each_release
def test_an_orchestration_is_active_with_its_arguments_from_its_start(opts, release):
    master = Replay(release, opts)
    jid = master.jids["orchestration"]
    master.play(until=lambda call: call["args"][:1] == [f"salt/run/{jid}/new"])
    (job,) = master.cache.active(function="runner.*")
    assert (job["jid"], master.returner.get_load(jid)["arg"][0]) == (jid, "whole")
    assert master.status("orchestration")["exit_status"] == 3
    assert master.play().status("orchestration")["exit_status"] == 0
    assert master.cache.active(function="runner.*") == []


@pytest.mark.parametrize(
    "more, data",
    [
        ({}, {"id": "web01"}),
        ({}, {"__peer_id": "master2"}),
        ({}, {"fun": "runner.jobcache.active"}),
        ({"runner_returns": False}, {}),
        ({"job_cache": False}, {}),
    ],
)
def test_no_runner_is_noted_whose_return_will_not_come_or_that_only_asks(opts, more, data):
    Listener(opts | more).hear("salt/run/1/new", {"fun": "runner.test.arg"} | data)
    Listener(opts).hear("salt/run/2/new", {"fun": "runner.test.arg"})
    assert [job["jid"] for job in jobcache.Cache.from_config(opts).jobs(all=True)] == ["2"]


@with_and_without_engine
@pytest.mark.parametrize("name", ["batch", "batch in the master"])
def test_a_3008_batch_is_held_to_the_whole_run_after_its_first_slice(opts, name, engine):
    master = Replay(3008, opts, engine)
    jid = master.jids[name]
    master.play(until=lambda call: call["call"] == "returner" and call["args"][0]["jid"] == jid)
    status = master.status(name)
    assert (status["exit_status"], len(status["succeeded"]), len(status["missing"])) == (3, 1, 1)
    assert jid in [job["jid"] for job in master.cache.jobs(target="web[*]")]
    assert master.play().status(name)["exit_status"] == 0


def test_upkeep_removes_the_folders_of_batches_that_are_over_and_nothing_else(opts, returner):
    states = {
        "finished": {"pending": [], "active": {}},
        "beside local_cache": {"pending": [], "active": {}},
        "halted": {"pending": ["b"], "active": {}, "halted": True},
        "abandoned": {"pending": ["b"], "active": {}},
        "waiting": {"pending": ["b"], "active": {}},
        "running": {"pending": [], "active": {"a": 1.0}},
        "unreadable": 7,
    }
    paths = {name: batch_file(opts, name) for name in states}
    for name, path in paths.items():
        path.parent.mkdir(parents=True)
        path.write_bytes(msgpack.packb(states[name]))
    paths["beside local_cache"].with_name(".load.p").touch()
    os.utime(paths["abandoned"], (time.time() - 2 * 86400,) * 2)
    returner.clean_old_jobs()
    left = {name: os.listdir(path.parent) for name, path in paths.items() if path.parent.exists()}
    kept = dict.fromkeys(["waiting", "running", "unreadable"], [".batch.p"])
    assert left == kept | {"beside local_cache": [".load.p"]}


def test_a_damaged_batch_file_is_logged_and_costs_the_publish_nothing(opts, returner, caplog):
    batch_file(opts, "job").parent.mkdir(parents=True)
    batch_file(opts, "job").write_bytes(b"\x85cut")
    returner.save_load("job", {"fun": "test.ping", "tgt": ["a"], "tgt_type": "list"}, ["a"])
    assert returner.get_load("job")["Minions"] == ["a"] and "batch 'job'" in caplog.text
