"""The jsonl sink, as the mirror of a store."""

import json
import os
import shutil

import pytest
from support import plugins
from support.command import jobcache
from support.stories import NOON, Master, a_return, iso, objects


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log/jobs.jsonl"


@pytest.fixture
def master(fresh_url, log, tmp_path):
    mirrors = [f"jsonl://{log}"]
    return Master(fresh_url("file"), mirrors=mirrors, cachedir=str(tmp_path), id="m1", timeout=60)


def answer(master, *given, **more):
    master.answer(*given, **more)
    master.cache.drain()


def minions_in(path):
    return [row["minion"] for row in objects(path.read_text())]


def test_it_keeps_the_promises_of_a_sink_and_writers_never_mix_their_lines(log, tmp_path):
    status, breaches = plugins.check_plugin(tmp_path, f"jsonl://{log}")
    assert (status, set(breaches.values())) == (0, {None})
    minions = {row.get("minion") for row in objects(log.read_text())}
    assert {f"web{writer}{number:06}" for writer in range(8) for number in range(5)} <= minions


def test_a_load_a_return_and_an_event_each_become_one_private_line(master, log):
    master.publish("j1", ["web1"], key="a credential")
    answer(master, "j1", "web1", "two\nlines", retcode=1)
    master.cache.save_events([{"tag": "salt/auth", "data": {"act": "accept"}}])
    master.cache.drain()

    load, result, event = lines = objects(log.read_text())
    assert len({line.pop("id") for line in lines}) == 3
    common = {"time": iso(NOON + 1), "master": "m1"}
    job = common | {"jid": "j1", "function": "test.ping", "user": "root", "target": "*"}
    assert load.pop("data")["tgt"] == "*"
    assert load == job | {"kind": "load"}
    assert result.pop("data") == a_return("j1", "web1", "two\nlines", retcode=1)
    assert result == job | {"kind": "return", "minion": "web1", "succeeded": False}
    assert event == common | {"kind": "event", "tag": "salt/auth", "data": {"act": "accept"}}
    assert "credential" not in log.read_text()
    assert log.stat().st_mode & 0o077 == 0


def test_it_follows_every_kind_of_rotation_without_a_signal(master, log):
    answer(master, "j1", "first")
    rotated = log.rename(log.with_suffix(".1"))
    answer(master, "j1", "after moving")
    assert (minions_in(rotated), minions_in(log)) == (["first"], ["after moving"])
    os.truncate(log, 0)
    answer(master, "j1", "after truncating")
    assert minions_in(log) == ["after truncating"]
    shutil.rmtree(log.parent)
    answer(master, "j1", "after removing")
    assert minions_in(log) == ["after removing"]


def test_a_torn_line_does_not_spoil_the_next(master, log):
    answer(master, "j1", "web1")
    os.truncate(log, 30)
    answer(master, "j1", "web2")
    torn, whole = log.read_text().splitlines()
    assert (len(torn), json.loads(whole)["minion"]) == (30, "web2")


@pytest.mark.parametrize(
    "url, cause",
    [
        ("jsonl://jobs.jsonl", "three slashes"),
        ("jsonl://{folder}", "name a plain file"),
        ("jsonl://{folder}/jobs.jsonl?rotate=1", "unknown URL parameter 'rotate'"),
    ],
)
def test_a_wrong_url_is_named(tmp_path, url, cause):
    done = jobcache("check-plugin", url.format(folder=tmp_path))
    assert done.returncode != 0
    assert cause in done.stdout + done.stderr
    assert os.listdir(tmp_path) == []
